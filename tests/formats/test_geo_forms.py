import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from sigmeta.formats.read import read_datasets
from sigmeta.utils.errors import InputError
from tests.geo_files import (
    assert_transposed_close,
    compress_text,
    format_family_file,
    format_platform_file,
    format_series_matrix,
    load_cohort_entry,
    make_alternating_labels,
    make_log_values,
    make_probe_values,
    save_file,
)

VALUES = make_probe_values()
MATRIX = format_series_matrix(VALUES)


@given(
    arrays(float, array_shapes(min_dims=2, max_dims=2), elements=st.floats(allow_infinity=False)),
    st.sampled_from(["{}", "00{}", "{}.0", "1e{}", "AFFX-r2/{}_at", "#{}", "5' UTR {}"]),
)
def test_series_matrix_preserves_values_and_ids(tmp_path_factory, numbers, row_name):
    values = make_log_values(*numbers.shape, row_name=row_name)
    values[:] = numbers
    path = save_file(tmp_path_factory.mktemp("geo") / "m.txt.gz", format_series_matrix(values))
    [dataset] = read_datasets([path])
    assert list(dataset.values.columns) == list(values.index)
    np.testing.assert_array_equal(dataset.values, numbers.T)


def test_multi_batch_table_preserves_order_and_reports_late_error(tmp_path):
    values = make_probe_values(rows=700, samples=300)
    text = format_series_matrix(values)
    assert_transposed_close(read_datasets([save_file(tmp_path / "m.txt", text)])[0].values, values)
    broken = text.replace(f'"700_at"\t{values.loc["700_at", "GSM1"]}', '"700_at"\t1.2.3')
    with pytest.raises(InputError, match=r"row '700_at', column 'GSM1': '1\.2\.3' is not a number"):
        read_datasets([save_file(tmp_path / "m.txt", broken)])


@pytest.mark.parametrize(
    "content",
    [
        MATRIX.replace("\n", "\r\n").encode("utf-8-sig"),
        MATRIX.replace('"', "").replace("\n", "\t\t\n").encode(),
        MATRIX.replace("A series", "30 µg" + "x" * 2**21).encode("latin-1"),
        MATRIX.replace("\n\n", "\n!series_table_begin\nID\tage\n!series_table_end\n").encode(),
        MATRIX.rstrip().encode(),
        compress_text(MATRIX[:500]) + compress_text(MATRIX[500:]),
    ],
    ids=[
        "windows",
        "spreadsheet",
        "long latin-1 line",
        "clinical table",
        "no last newline",
        "bgzip",
    ],
)
def test_series_matrix_is_read_in_any_saved_form(tmp_path, content):
    [dataset] = read_datasets([save_file(tmp_path / "misnamed.csv", content)])
    assert_transposed_close(dataset.values, VALUES)
    assert list(dataset.fields["label"]) == make_alternating_labels(VALUES)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (compress_text(MATRIX)[:-30], "truncated or damaged"),
        (
            compress_text(MATRIX)[:-8] + bytes(4) + compress_text(MATRIX)[-4:],
            "truncated or damaged",
        ),
        (b"<!DOCTYPE html><html>Checking your browser</html>", "web page"),
        (MATRIX.replace('"GSM2"', '"GSM1"'), "repeats the sample names 'GSM1'"),
        (
            MATRIX.replace('"12_at"\t', '"12_at"\t1\t'),
            "row '12_at' has 7 values under a header of 6",
        ),
        (MATRIX.replace('\t"label: normal"', "", 1), "has 5 cells for 6 samples"),
        (MATRIX.replace('"GSM2"', '"GSM9"', 1), "name different samples"),
        (MATRIX.replace('"GPL1"\t"GPL1"', '"GPL1"\t"GPL2"'), "mixes the platforms"),
        (MATRIX.replace("\t", ","), "is not tab-separated"),
        (MATRIX + MATRIX, "content after !series_matrix_table_end"),
        (format_platform_file(VALUES.index), "give it as `annotation`"),
    ],
    ids=lambda value: value if len(value) < 50 and isinstance(value, str) else "",
)
def test_corrupt_file_is_rejected_with_its_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read_datasets([save_file(tmp_path / "m.txt", content)])


@pytest.mark.parametrize(
    "text", [MATRIX, format_family_file(GPL1=VALUES)], ids=["matrix", "family"]
)
def test_file_truncated_at_any_offset_is_rejected(tmp_path, text):
    for end in range(80, len(text) - 2, 23):
        with pytest.raises(InputError, match="truncated"):
            load_cohort_entry(
                save_file(tmp_path / "m.txt", text[:end]).parent, "none", expression="m.txt"
            )


def test_parts_are_concatenated_and_missing_part_is_rejected(tmp_path):
    metadata_lines = [("platform_id", "GPL1"), ("sample_id", " ".join(VALUES.columns))]
    save_file(
        tmp_path / "GSE1_series_matrix-1.txt.gz",
        format_series_matrix(VALUES.iloc[:, :4], series=metadata_lines),
    )
    with pytest.raises(InputError, match=r"comes in parts.*lack 2 samples"):
        load_cohort_entry(tmp_path, "none", geo="GSE1")
    reordered = VALUES.iloc[::-1, 4:]
    save_file(
        tmp_path / "GSE1_series_matrix-2.txt.gz",
        format_series_matrix(reordered, series=metadata_lines),
    )
    [cohort] = load_cohort_entry(tmp_path, "none", geo="GSE1")
    assert_transposed_close(cohort.expression, VALUES)
    assert list(cohort.samples["label"]) == make_alternating_labels(VALUES)


@pytest.mark.parametrize("form", ["matrices", "family"])
def test_each_listed_platform_is_a_cohort_and_none_is_implicit(tmp_path, form):
    platforms = {"GPL1": VALUES, "GPL2": make_probe_values(rows=9, samples=4, first=20, seed=1)}
    if form == "family":
        save_file(tmp_path / "GSE1_family.soft.gz", format_family_file(**platforms))
    for name, values in platforms.items() if form == "matrices" else []:
        save_file(
            tmp_path / f"GSE1-{name}_series_matrix.txt.gz",
            format_series_matrix(values, platform=name),
        )
        save_file(tmp_path / f"{name}.annot.gz", format_platform_file(values.index, name))

    with pytest.raises(InputError, match="several platforms: 'GPL1', 'GPL2'"):
        load_cohort_entry(tmp_path, geo="GSE1")
    cohorts = load_cohort_entry(
        tmp_path, geo="GSE1", platform=["GPL2", "GPL1"], expect={"tumour": 5}
    )
    assert [cohort.name for cohort in cohorts] == ["c-GPL2", "c-GPL1"]
    for cohort, name in zip(cohorts, ["GPL2", "GPL1"], strict=True):
        genes = platforms[name].rename(index=lambda probe: f"GENE{probe[:2]}")
        assert_transposed_close(cohort.expression, genes)


def test_single_local_file_does_not_imply_single_platform(tmp_path):
    both = [("platform_id", "GPL1"), ("platform_id", "GPL2")]
    save_file(
        tmp_path / "GSE1-GPL1_series_matrix.txt.gz", format_series_matrix(VALUES, series=both)
    )
    with pytest.raises(InputError, match="several platforms"):
        load_cohort_entry(tmp_path, "none", geo="GSE1")


def test_mismatched_platform_is_rejected(tmp_path):
    save_file(tmp_path / "GSE1_series_matrix.txt.gz", MATRIX)
    with pytest.raises(InputError, match=r"no samples on 'GPL2'.*'GPL1'"):
        load_cohort_entry(tmp_path, "none", geo="GSE1", platform="GPL2")


def test_family_file_preserves_unmatched_quote_and_numeric_ids(tmp_path):
    values = make_log_values(row_name="0{}")
    text = format_family_file(GPL1=values).replace("GENE012", '"GENE012')
    [dataset] = read_datasets([save_file(tmp_path / "f.soft", text)])
    assert_transposed_close(dataset.values[values.index], values)
    assert list(dataset.annotation["ID"]) == list(values.index)


def test_gds_file_gives_values_and_subsets(tmp_path):
    table = VALUES.assign(**{"Gene title": "a title"})
    table.insert(0, "IDENTIFIER", "X")
    subsets = "".join(
        f"^SUBSET = GDS1_{position}\n!subset_description = {name}\n!subset_type = disease state\n"
        f"!subset_sample_id = {','.join(VALUES.columns[position::2])}\n"
        for position, name in enumerate(["normal", "tumour"])
    )
    rows = table.to_csv(sep="\t", index_label="ID_REF")
    save_file(tmp_path / "GPL1.annot.gz", format_platform_file(VALUES.index))
    save_file(
        tmp_path / "GDS1.soft.gz",
        f"^DATASET = GDS1\n!dataset_platform = GPL1\n{subsets}^DATASET = GDS1\n"
        "#GSM1 = Value for GSM1: first; src: colon\n"
        f"!dataset_table_begin\n{rows}!dataset_table_end\n",
    )
    [cohort] = load_cohort_entry(tmp_path, geo="GDS1", label_field="disease_state")
    assert_transposed_close(cohort.expression, make_log_values())
    assert list(cohort.samples["label"]) == make_alternating_labels(VALUES)
    assert list(cohort.fields.loc["GSM1", ["title", "source_name"]]) == ["first", "colon"]


@pytest.mark.parametrize("named_by", ["accession", "title"])
def test_rna_seq_series_labels_its_count_table(tmp_path, named_by):
    titles = [f"biopsy {i}" for i in range(6)]
    lines = [("title", titles), ("source_name_ch1", make_alternating_labels(VALUES))]
    save_file(
        tmp_path / "GSE1_series_matrix.txt.gz", format_series_matrix(VALUES[:0], lines, kind="SRA")
    )
    with pytest.raises(InputError, match=r"raw_counts.*`expression`"):
        load_cohort_entry(tmp_path, geo="GSE1", label_field="source_name")

    counts = (2 ** make_log_values()).astype(int)
    counts = counts.set_axis(titles, axis=1) if named_by == "title" else counts
    save_file(tmp_path / "counts.csv", counts.iloc[:, ::-1].to_csv())
    [cohort] = load_cohort_entry(
        tmp_path, geo="GSE1", expression="counts.csv", label_field="source_name"
    )
    expected = pd.Series(make_alternating_labels(counts), counts.columns)
    assert cohort.samples["label"].to_dict() == expected.to_dict()
    assert cohort.expressed is not None
