"""Real files against pandas and GEOparse, which share no code with our table readers."""

import gzip
import io
import re

import GEOparse
import numpy as np
import pandas as pd
import pytest

from sigmeta.cohorts.annotation import Annotation, map_genes
from sigmeta.cohorts.load import read_expression
from sigmeta.cohorts.scale import detect_scale
from sigmeta.formats.read import read_annotation, read_datasets
from sigmeta.utils.errors import InputError
from tests.geo_files import assert_transposed_close, load_cohort_entry

pytestmark = pytest.mark.filterwarnings("ignore::pandas.errors.DtypeWarning")


def read_with_geoparse(path, kind):
    return GEOparse.get_GEO(filepath=str(path), geotype=kind, silent=True)


def read_with_pandas(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", errors="replace") as file:
        text = "".join(line for line in file if line[0] not in "!^#")
    return pd.read_csv(io.StringIO(text), sep="\t", index_col=0, dtype={0: str})


@pytest.mark.parametrize(
    ("name", "scale", "field", "value", "count"),
    [
        ("mirror/GSE33126", "linear", "t=tumor; n=normal", "T", 9),
        ("mirror/GSE10714", "linear", "Biopsy", "Hyperplastic polyp", 11),
        ("mirror/GSE55235", "linear", "disease state", "osteoarthritis", 1),
        ("mirror/GSE55457", "linear", "clinical status", "rheumatoid arthritis", 13),
        ("mirror/GSE14520-GPL571", "log", "Tissue", "Liver Tumor Tissue", 22),
        ("forms/GSE42872", "log", "cell line", "A375", 6),
    ],
)
def test_series_matrices_are_read(real_data, name, scale, field, value, count):
    path = real_data / f"{name}_series_matrix.txt.gz"
    [dataset] = read_datasets([path])
    assert_transposed_close(dataset.values, read_with_pandas(path))
    assert detect_scale(dataset).kind == scale
    assert (dataset.fields[field] == value).sum() == count


@pytest.mark.parametrize(
    ("name", "is_truncated"),
    [
        ("GSE11017.soft.gz", True),
        ("GSE1623_family.soft.txt.gz", False),
        ("GSE44625.soft.gz", True),
        ("GSE5091_family.soft.gz", True),
        ("GSE8294_family.soft.gz", True),
    ],
)
def test_family_files_are_read(real_data, tmp_path, name, is_truncated):
    path = real_data / "forms" / name
    [dataset] = read_datasets([path])
    # GEOparse recognises record types in upper case only.
    copy = tmp_path / "GSE.soft"
    text = gzip.decompress(path.read_bytes())
    copy.write_bytes(text.replace(b"^sample", b"^SAMPLE").replace(b"^series", b"^SERIES"))
    samples = read_with_geoparse(copy, "GSE").gsms
    assert list(dataset.values.index) == list(samples)
    for accession, sample in samples.items():
        expected = sample.table.set_index("ID_REF")["VALUE"].rename(index=str).dropna()
        actual = dataset.values.loc[accession].dropna()
        assert actual.to_dict() == pytest.approx(expected.to_dict(), rel=1e-12)
        assert dataset.fields.loc[accession, "title"] == sample.metadata["title"][0]
    assert ("rows were cut" in " ".join(dataset.notes)) == is_truncated


def test_data_set_and_single_sample_are_read(real_data):
    path = real_data / "forms/GDS507.soft.gz"
    [dataset], expected = read_datasets([path]), read_with_geoparse(path, "GDS")
    assert_transposed_close(
        dataset.values, expected.table.set_index("ID_REF").drop(columns="IDENTIFIER")
    )
    for field in ("disease state", "individual"):
        assert dataset.fields[field].to_dict() == expected.columns[field].to_dict()

    path = real_data / "forms/GSM11805.txt.gz"
    expected = read_with_pandas(path)[["VALUE"]].set_axis(["GSM11805"], axis=1)
    assert_transposed_close(read_datasets([path])[0].values, expected)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("GSE99709_series_matrix.txt.gz", "RNA-seq"),
        ("GSE30521.soft.gz", "0 of the 18,708 rows"),
        ("GSE105845_family.soft", "without the records of 2 of the 2 samples"),
        ("GSE5091_family.soft.gz", "no column of gene symbols"),
        ("GPL4133.txt", "holds no samples"),
    ],
)
def test_unusable_files_are_rejected_with_cause(real_data, name, cause):
    with pytest.raises(InputError, match=cause):
        read_expression(real_data / "forms" / name)


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("mirror/GPL96.txt.gz", "Gene Symbol"),
        ("mirror/GPL97.annot.gz", "Gene symbol"),
        ("forms/GPL4133.txt", "GENE_SYMBOL"),
    ],
)
def test_platform_files_are_read(real_data, name, column):
    cells = read_with_pandas(real_data / name)[column].fillna("")
    annotation = Annotation(read_annotation(real_data / name), name)
    genes, _ = map_genes(list(cells.index), annotation, is_human=False)
    name_sets = [{part.strip().upper() for part in cell.split("///")} for cell in cells]
    secondary_gene_pattern = r"(MIR(?!.*HG$)(LET)?\d|SNOR[AD]|LOC\d).*|[^.]*\d[^.]*\.\d+"
    name_sets = [
        {part for part in name_parts if not re.fullmatch(secondary_gene_pattern, part)}
        or name_parts
        for name_parts in name_sets
    ]
    expected = [min(parts) if len(parts) == 1 else "" for parts in name_sets]
    assert [(gene or "").upper() for gene in genes] == expected


def test_series_by_accession_matches_manual_parsing(real_data):
    mirror = real_data / "mirror"
    labels = {"normal": "healthy control", "tumour": "rheumatoid arthritis"}
    [cohort] = load_cohort_entry(
        mirror, geo="GSE55235", labels=labels, exclude="*osteo*", expect={"normal": 10}
    )
    logs = np.log2(read_with_pandas(mirror / "GSE55235_series_matrix.txt.gz").clip(lower=1))
    expected = logs.groupby(read_with_pandas(mirror / "GPL96.txt.gz")["Gene Symbol"]).mean()
    genes = ["TP53", "MMP1", "C1orf54"]
    assert_transposed_close(cohort.expression[genes], expected.loc[genes, cohort.samples.index])


@pytest.mark.parametrize(
    ("name", "scale"), [("golub", "linear"), ("khan", "log"), ("vantveer", "log")]
)
def test_classic_tables_with_negative_values_are_read(real_data, name, scale):
    path = real_data / "tables" / name / "expression.tsv.gz"
    [dataset] = read_datasets([path])
    assert_transposed_close(dataset.values, read_with_pandas(path))
    assert detect_scale(dataset).kind == scale
