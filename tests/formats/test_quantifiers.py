"""Folders and archives of a file for each sample."""

import io
import tarfile

import numpy as np
import pandas as pd
import pytest

from sigmeta import InputError, read_expression
from sigmeta.formats.read import read_datasets
from tests.geo_files import (
    assert_transposed_close,
    compress_text,
    format_sample_sheet,
    load_cohort_entry,
    save_file,
)

GENES = {"ENSG00000146648": "EGFR", "ENSG00000136997": "MYC", "ENSG00000141510": "TP53"}
SAMPLES = ["S1", "S2", "S10", "S11"]
# Two transcripts of each gene.
READS = pd.DataFrame(np.random.default_rng(0).integers(9, 900, (6, 4)), columns=SAMPLES)
READS.index = [f"ENST0000000000{position}.2" for position in range(6)]
GENE_OF = np.repeat(list(GENES), 2)
COUNTS = READS.groupby(GENE_OF, sort=False).sum()
EXPECTED = np.log2(COUNTS / COUNTS.sum() * 1e6 + 1).rename(index=GENES)
TX2GENE = "".join(f"{name[:-2]}\t{gene}\n" for name, gene in zip(READS.index, GENE_OF, strict=True))


def format_rows(row, counts, start="", end=""):
    genes = GENE_OF if len(counts) == 6 else counts.index
    rows = zip(counts.index, genes, counts, strict=True)
    body = "".join(row.format(id=i, gene=g, n=n, few=n // 30) + "\n" for i, g, n in rows)
    return (start + body + end).replace(" ", "\t")


SALMON = "Name Length EffectiveLength TPM NumReads\n"
STAR = "N_unmapped 9 9 9\nN_multimapping 7 7 7\nN_noFeature 5 900 5\nN_ambiguous 1 1 1\n"
RSEM = "length effective_length expected_count TPM FPKM"
FORMS = {
    "{}/quant.sf": lambda s: format_rows("{id} 900 700.5 3.25 {n}.000", READS[s], SALMON),
    "{}_quant/quant.sf.gz": lambda s: format_rows(
        "{id}|{gene}.1|-|-| 9 7.5 3.2 {n}", READS[s], SALMON
    ),
    "{}/abundance.tsv": lambda s: format_rows(
        "{id} 900 700.5 {n} 3.25", READS[s], "target_id length eff_length est_counts tpm\n"
    ),
    "{}.genes.results": lambda s: format_rows(
        "{id}.4 T1,T2 9.5 7.5 {n}.00 1.5 2.5", COUNTS[s], f"gene_id transcript_id(s) {RSEM}\n"
    ),
    "{}.isoforms.results": lambda s: format_rows(
        "{id} {gene} 9 7.5 {n}.00 1.5 2.5 50", READS[s], f"transcript_id gene_id {RSEM} IsoPct\n"
    ),
    "{}ReadsPerGene.out.tab": lambda s: format_rows("{id} 7 {few} {n}", COUNTS[s], STAR),
    "{}/ReadsPerGene.out.tab": lambda s: format_rows("{id} {n} 40 41", COUNTS[s], STAR),
    "{}_R1_trimmed.htseq.txt": lambda s: format_rows(
        "{id} {n}", COUNTS[s], end="__no_feature 800\n"
    ),
    "{}.featureCounts.txt": lambda s: format_rows(
        "{id} 1;1 5;9 7;11 +;+ 300 {n}",
        COUNTS[s],
        "#Program:featureCounts\nGeneid Chr Start End Strand Length /data/x.bam\n",
    ),
    "{}.counts.csv": lambda s: COUNTS[s].to_csv(index_label="gene"),
}


def write_quantifier_directory(directory, form):
    directory.mkdir()
    for sample in SAMPLES:
        save_file(directory / form.format(sample), FORMS[form](sample))
    save_file(directory / "S1.bam", b"\x00\x01")
    save_file(directory.parent / "sheet.csv", format_sample_sheet(READS))
    save_file(directory.parent / "map.tsv", TX2GENE)
    return directory


@pytest.mark.parametrize("form", FORMS)
def test_quantifier_directory_gives_gene_counts(tmp_path, form):
    write_quantifier_directory(tmp_path / "runs", form)
    needed = {"annotation": "map.tsv"} if form in ("{}/quant.sf", "{}/abundance.tsv") else {}
    [cohort] = load_cohort_entry(tmp_path, expression="runs", samples="sheet.csv", **needed)
    actual = cohort.expression.set_axis(cohort.fields["sample"])
    assert_transposed_close(actual.loc[SAMPLES], EXPECTED)


def test_transcripts_require_gene_map_which_may_be_in_directory(tmp_path):
    directory = write_quantifier_directory(tmp_path / "runs", "{}/quant.sf")
    with pytest.raises(InputError, match=r"counts transcripts.*tx2gene"):
        read_expression(directory)
    save_file(directory / "tx2gene.tsv", TX2GENE)
    assert_transposed_close(read_expression(directory)[0].loc[SAMPLES], EXPECTED)
    one = read_expression(directory / "S2/quant.sf", directory / "tx2gene.tsv")[0]
    assert_transposed_close(one, EXPECTED[["S2"]])


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("S2.genes.results", FORMS["{}.genes.results"]("S2").rsplit("ENSG", 1)[0], "differ in"),
        ("S2.genes.results", FORMS["{}.genes.results"]("S2")[:-9], "truncated"),
        ("S2.genes.results", "", "empty, damaged"),
        (
            "S2.genes.results",
            FORMS["{}.genes.results"]("S2").replace(".00", "x", 1),
            "not a number",
        ),
        ("S5ReadsPerGene.out.tab", FORMS["{}ReadsPerGene.out.tab"]("S2"), "RSEM and STAR"),
    ],
    ids=["a row short", "cut in a row", "empty", "a word", "two programs"],
)
def test_directory_with_invalid_file_is_rejected(tmp_path, name, text, cause):
    directory = write_quantifier_directory(tmp_path / "runs", "{}.genes.results")
    save_file(directory / name, text)
    with pytest.raises(InputError, match=cause):
        read_expression(directory)


def make_archive(files):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as tar:
        for name, raw in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(raw)
            tar.addfile(member, io.BytesIO(raw))
    return content.getvalue()


def test_geo_raw_archive_must_be_complete_and_extracts_within_directory(tmp_path):
    names = [f"GSM1{sample[1:]}_{sample}" for sample in SAMPLES]
    files = {
        f"../{name}.txt.gz": compress_text(FORMS["{}_R1_trimmed.htseq.txt"](sample))
        for name, sample in zip(names, SAMPLES, strict=True)
    }
    path = save_file(tmp_path / "GSE1_RAW.tar", make_archive(files))
    assert_transposed_close(read_expression(path)[0].loc[names], EXPECTED.set_axis(names, axis=1))
    for size in (2048, 2100, 2600):
        with pytest.raises(InputError, match="not a whole"):
            read_expression(save_file(path, make_archive(files)[:size]))
    with pytest.raises(InputError, match=r"GSE1_RAW.tar holds no file.*CEL"):
        read_expression(save_file(path, make_archive({"GSM1.CEL.gz": compress_text("[CEL]")})))


def test_salmon_transcript_sums_match_pandas(real_data):
    directory = real_data / "rna_seq/salmon_refseq"
    table = pd.read_csv(directory / "ERR188021/quant.sf.gz", sep="\t")
    genes = pd.read_csv(directory / "tx2gene.csv", index_col=0)["GENEID"]
    sums = table["NumReads"].groupby(table["Name"].str.split(".").str[0].map(genes)).sum()
    actual = read_expression(directory)[0].loc["ERR188021"]
    counts = (2**actual - 1) * table["NumReads"].sum() / 1e6
    same = sums.index.intersection(counts.index)
    # A few genes also take in the reads of a name that they once had.
    assert len(same) > 20000 and np.isclose(counts[same], sums[same]).mean() > 0.997
    assert counts.sum() == pytest.approx(sums.sum())


@pytest.mark.parametrize(
    ("directory", "column", "options"),
    [
        ("rsem", "expected_count", {}),
        ("star", 2, {"header": None, "skiprows": 4}),
        ("htseq", 1, {"header": None, "skipfooter": 5, "engine": "python"}),
    ],
)
def test_real_files_of_other_quantifiers_are_read(real_data, directory, column, options):
    [path] = (real_data / "rna_seq" / directory).iterdir()
    expected = pd.read_csv(path, sep="\t", index_col=0, **options)[column]
    for input_path in (path, path.parent):
        actual = read_datasets([input_path])[0].values.iloc[0]
        assert actual.to_dict() == expected.to_dict()


def test_featurecounts_table_matches_sheet_by_sample_name(real_data, tmp_path):
    rows = "".join(f"{kind}_{n},{label}\n" for n in "123" for kind, label in LABELS.items())
    save_file(tmp_path / "s.csv", "sample,label\n" + rows)
    path = real_data / "rna_seq/featurecounts/featureCounts.txt"
    [cohort] = load_cohort_entry(tmp_path, expression=path, samples="s.csv")
    assert list(cohort.samples["label"]) == ["normal"] * 3 + ["tumour"] * 3


LABELS = {"HBR": "normal", "UHR": "tumour"}


def test_columns_match_by_name_and_invalid_first_count_is_not_header(tmp_path):
    table = pd.read_csv(io.StringIO(FORMS["{}.genes.results"]("S1")), sep="\t").iloc[:, ::-1]
    path = save_file(tmp_path / "S1.genes.results", table.to_csv(index=False))
    assert_transposed_close(read_expression(path)[0], EXPECTED[["S1"]])
    text = FORMS["{}_R1_trimmed.htseq.txt"]("S1").replace("\t", "\tabout ", 1)
    with pytest.raises(InputError, match="is not a number"):
        read_expression(save_file(tmp_path / "S1.txt", text))


def test_transcript_files_are_read_when_some_samples_lack_gene_files(tmp_path):
    directory = write_quantifier_directory(tmp_path / "runs", "{}.isoforms.results")
    for sample in SAMPLES[:3]:
        save_file(directory / f"{sample}.genes.results", FORMS["{}.genes.results"](sample))
    assert_transposed_close(read_expression(directory)[0].loc[SAMPLES], EXPECTED)
