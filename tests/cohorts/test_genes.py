import gzip
import runpy

import numpy as np
import pandas as pd
import pytest

from sigmeta.cohorts.annotation import Annotation, map_genes
from sigmeta.cohorts.gene_sets import match_gene_sets, read_gene_list
from sigmeta.cohorts.load import read_expression
from sigmeta.utils.errors import InputError
from sigmeta.utils.install import ROOT
from tests.geo_files import (
    assert_transposed_close,
    format_platform_file,
    format_series_matrix,
    make_log_values,
    make_probe_values,
    save_file,
)


def make_annotation(**columns):
    return Annotation(pd.DataFrame(columns, dtype=str), "table.tsv")


@pytest.mark.parametrize(
    ("cell", "gene"),
    [
        (" Tp53 ", "TP53"),
        ("C1ORF21", "C1orf21"),
        ("HLA-A /// HLA-A", "HLA-A"),
        ("EGFR /// ---", "EGFR"),
        ("TP53|7157", "TP53"),
        ("ENSG00000141510.17", "TP53"),
        ("ENSG00000141510.17|TP53", "TP53"),
        ("ENSG00000182378.14_PAR_Y", "PLCXD1"),
        ("ENSG00000141510_at", "TP53"),
        ("ENSMUSG00000059552.3", "ENSMUSG00000059552"),
        ("LOC7157", "TP53"),
        ("7157", "7157"),
        ("SFRS8", "SFSWAP"),
        ("SFRS8 /// SFSWAP", "SFSWAP"),
        ("SEPT2", "SEPTIN2"),
        ("MARCH1", "MARCHF1"),
        ("DDR1 /// MIR4640", "DDR1"),
        ("RPL13A /// SNORD32A /// LOC100133177", "RPL13A"),
        ("MIR155 /// MIR155HG", "MIR155HG"),
        ("SAMD11 /// OTTHUMG00000040719 /// RP11-54O7.3", "SAMD11"),
        ("MIR21 /// MIR22", None),
        ("DDR1 /// TP53 /// MIR21", None),
        ("RP11-34P13.7", "RP11-34P13.7"),
        *((name, name) for name in ["OCT4", "NKX2-1", "MIR21"]),
        *((name, None) for name in ["A///B", "A; B", "---", "NA", ""]),
    ],
)
def test_row_is_kept_only_if_it_maps_to_one_gene(cell, gene):
    assert map_genes([cell, "MYC"], None)[0] == [gene, "MYC"]


@pytest.mark.parametrize("date", ["2-Sep", "Mar-01", "1-Mar-20", "2020-03-01", "3/1/2020", "43891"])
def test_dates_are_reported_and_never_guessed(date):
    genes, note = map_genes([date, "MYC", "APC"], None)
    assert genes == [None, "MYC", "APC"]
    assert f"date: '{date}'" in note


def test_probes_of_a_gene_are_averaged_after_the_log_and_skip_missing_values(tmp_path):
    logs = make_probe_values(rows=5, samples=3)
    logs.iloc[0, 0] = np.nan
    symbols = ["B", "b", "A", "A /// B", "---"]
    expression, notes = read_expression(
        save_file(tmp_path / "x.csv", (2**logs).to_csv()),
        save_file(tmp_path / "GPL1.txt.gz", format_platform_file(logs.index, Symbol=symbols)),
    )
    assert_transposed_close(
        expression, pd.DataFrame({"A": logs.iloc[2], "B": logs.iloc[:2].mean()}).T
    )
    assert "3 of 5 rows (60%)" in notes["genes"]
    assert "no gene: 1. Dropped for naming several: 1." in notes["genes"]


def test_symbols_are_found_in_gene_assignment():
    cells = [
        "NM_1 // TP53 // p53, tumour // 17p // 7157 /// ENST1 // TP53 // p53 // --- // 7157",
        "NM_2 // A // a // 1p // 1 /// NM_3 // B // b // 1p // 2",
        "---",
    ]
    table = make_annotation(ID=["1", "2", "3"], gene_assignment=cells)
    assert map_genes(["1", "2", "3"], table)[0] == ["TP53", None, None]


def test_ensembl_and_entrez_columns_are_detected():
    table = make_annotation(
        GeneID=["7157", "1956"], Symbol=["TP53", "EGFR"], Ensembl=["ENSG1.2", "ENSG2"]
    )
    for ids in (["ENSG2.9", "ENSG1"], ["1956.0", "7157"], ["egfr", "TP53"]):
        assert map_genes(ids, table)[0] == ["EGFR", "TP53"]


def test_probe_listed_under_two_genes_is_dropped():
    table = make_annotation(probe=["007", "007", "7", "7"], symbol=["A", "B", "C", "C"])
    assert map_genes(["007", "7"], table)[0] == [None, "C"]


def test_missing_symbol_column_lists_columns_and_accepts_setting():
    table = make_annotation(
        ID=["x1y"], GENE=["22059"], GENE_NAME=["tumour protein"], Alias=["Trp53"]
    )
    with pytest.raises(InputError, match=r"'GENE_NAME', 'Alias'.*`symbol_column`"):
        map_genes(["x1y"], table)
    assert map_genes(["x1y"], table, "alias")[0] == ["TRP53"]


def test_annotation_of_other_platform_is_rejected():
    with pytest.raises(InputError, match=r"does not describe these rows.*Illumina"):
        map_genes(["ILMN_1", "ILMN_2"], make_annotation(probe=["1_at"], symbol=["A"]))


def test_table_may_include_symbol_column(tmp_path):
    genes, values = make_log_values(), make_log_values(row_name="ENSG{}.4")
    values.insert(0, "gene_name", genes.index)
    assert_transposed_close(
        read_expression(save_file(tmp_path / "x.csv", values.to_csv()))[0], genes
    )


@pytest.mark.parametrize(
    ("name", "kind"), [("ENSG{}", "Ensembl"), ("{}", "Entrez"), ("{}_at", "Affy")]
)
def test_unannotated_ids_are_reported_by_type(tmp_path, name, kind):
    path = save_file(tmp_path / "x.csv", make_log_values(row_name=name).to_csv())
    assert kind in read_expression(path)[1]["genes"]
    with pytest.raises(InputError, match=kind):
        read_expression(path, known_genes=["TP53"])


@pytest.fixture(scope="module")
def hgnc():
    return pd.read_csv(ROOT / "resources/genes.tsv.gz", sep="\t", skiprows=1, dtype=str)


def test_approved_symbol_takes_precedence_and_ambiguous_symbol_is_listed(hgnc):
    old = hgnc.assign(old=hgnc["previous"].str.upper().str.split("|")).explode("old").dropna()
    old = old[old["old"].str.isalnum() & ~old["old"].str.contains("ORF")]
    is_reused = old["old"].isin(hgnc["symbol"])
    is_ambiguous = old.groupby("old")["symbol"].transform("nunique") > 1
    names = [*old["old"][is_reused][:20], *old["old"][is_ambiguous & ~is_reused][:5]]
    genes, note = map_genes(names, None)
    assert genes == names
    assert all(f"'{name}'" in note for name in names[20:]) and f"'{names[0]}'" not in note


@pytest.mark.parametrize("form", ["{}", "{}_at", "{}.0"])
@pytest.mark.parametrize("size", [8, 5000])
def test_entrez_ids_need_no_annotation(hgnc, form, size):
    sampled_genes = hgnc.dropna(subset="entrez").sample(size, random_state=1)
    assert map_genes([*map(form.format, sampled_genes["entrez"])], None)[0] == list(
        sampled_genes["symbol"]
    )


@pytest.mark.parametrize(
    "numbers",
    [
        range(1, 4),
        range(1, 2309),
        np.random.default_rng(0).choice(45000, 3000, replace=False) + 1,
        range(7892501, 7900000, 3),
    ],
    ids=["three rows", "all rows", "filtered rows", "a platform's own"],
)
@pytest.mark.parametrize("form", ["{}", "{}_at"])
def test_other_numbers_are_not_treated_as_entrez_ids(numbers, form):
    names = [form.format(number) for number in numbers]
    assert map_genes(names, None)[0] == names


def test_genes_of_other_organism_are_not_renamed(tmp_path):
    names = ["Sept2", "Figf", "Actb"]
    assert map_genes(names, None)[0] == ["SEPT2", "FIGF", "ACTB"]
    assert map_genes([name.lower() for name in names], None)[0] == ["SEPTIN2", "VEGFD", "ACTB"]
    values = make_log_values(3).set_axis([name.upper() for name in names])
    path = save_file(
        tmp_path / "m.txt", format_series_matrix(values, [("organism_ch1", ["Sus scrofa"] * 6)])
    )
    assert list(read_expression(path)[0]) == ["ACTB", "FIGF", "SEPT2"]


def test_clariom_and_brainarray_platforms_yield_genes():
    record = "NM_1 // RefSeq // Homo sapiens carrier (mitochondrial), 3 ({}), variant 1, mRNA // 1"
    cells = [
        f"{record.format('SAMD11')} /// ENST1 // ENSEMBL // sterile (alpha), motif // 1",
        f"{record.format('TP53')} /// {record.format('EGFR')}",
        "--normgene->exon",
    ]
    clariom = make_annotation(ID=["TC1", "TC2", "TC3"], SPOT_ID=["Coding"] * 3, second=cells)
    clariom.table.columns = ["ID", "SPOT_ID", "SPOT_ID"]
    assert map_genes(["TC1", "TC2", "TC3"], clariom)[0] == ["SAMD11", None, None]
    ids = ["7157_at", "1956_at", "4609_at"]
    brainarray = make_annotation(ID=ids, ORF=[name[:-3] for name in ids], Description=["a b"] * 3)
    assert map_genes(ids, brainarray)[0] == ["TP53", "EGFR", "MYC"]
    agilent = make_annotation(ID=["a", "b", "c"], ENTREZ_GENE_ID=["7157", "1956", "4609"])
    assert map_genes(["c", "a"], agilent)[0] == ["MYC", "TP53"]


def test_gene_lists_match_study_by_any_alias(tmp_path):
    sets = {"old": ["FIGF", "TP53", "X"], "new": ["SFSWAP"]}
    expected = {"old": ["TP53", "VEGFD", "X"], "new": ["SFRS8"]}
    assert match_gene_sets(sets, ["VEGFD", "TP53", "SFRS8"]) == expected
    path = save_file(tmp_path / "genes.txt", "figf\nENSG00000141510\n")
    assert read_gene_list(path, ["VEGFD", "TP53", "MYC"]) == ["VEGFD", "TP53"]


def test_gene_table_is_rebuilt_from_either_hgnc_format(real_data):
    build_table = runpy.run_path(ROOT / "resources/make_gene_table.py")["gene_table"]
    shipped = gzip.decompress((ROOT / "resources/genes.tsv.gz").read_bytes())
    assert (
        gzip.decompress(build_table(real_data / "hgnc/hgnc_2024.tsv.gz", "2024-07-23")) == shipped
    )
    row = b"A1BG-AS1\tNCRNA00181|A1BGAS|A1BG-AS\t503538\tENSG00000268895\n"
    assert row in gzip.decompress(build_table(real_data / "hgnc/complete_set_head.txt.gz", "2019"))
