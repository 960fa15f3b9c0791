import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sigmeta.cohorts.load import read_expression
from sigmeta.formats.read import read_datasets
from sigmeta.utils.errors import InputError
from tests.geo_files import (
    assert_transposed_close,
    format_sample_sheet,
    load_cohort_entry,
    make_alternating_labels,
    make_log_values,
    save_file,
)

VALUES = make_log_values()
CSV, SHEET = VALUES.to_csv(), format_sample_sheet(VALUES)


def read_table_values(tmp_path, content):
    return read_datasets([save_file(tmp_path / "table.txt", content)])[0].values


@st.composite
def draw_saved_file(draw, frame):
    """A frame as some program or person might have saved it."""
    separator = draw(st.sampled_from("\t;,"))
    text = frame.to_csv(
        sep=separator,
        decimal=draw(st.sampled_from(".,")),
        quoting=draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
        index_label=draw(st.sampled_from([None, "", "ID", False])),
    )
    lines = text.splitlines()
    if draw(st.booleans()):
        lines = [line + separator for line in lines]
    lines.insert(draw(st.integers(1, len(lines))), draw(st.sampled_from(["", " ", separator * 2])))
    title = draw(st.sampled_from([[], ["# made by a tool, version 2"], ["Study 7", ""]]))
    ending = draw(st.sampled_from(["\n", "\r\n", "\r"]))
    return ending.join(title + lines).encode(draw(st.sampled_from(["utf-8", "utf-8-sig"])))


@given(st.data(), st.integers(2, 14), st.integers(4, 14), st.booleans())
def test_cohort_is_independent_of_file_format(tmp_path_factory, data, rows, samples, in_rows):
    directory, values = tmp_path_factory.mktemp("tables"), make_log_values(rows, samples)
    values.iloc[1, -1] = np.nan
    fields = pd.DataFrame(
        {"label": make_alternating_labels(values), "site": "Bern"}, values.columns
    )
    save_file(directory / "x.csv", data.draw(draw_saved_file(values.T if in_rows else values)))
    save_file(
        directory / "s.csv", data.draw(draw_saved_file(fields.sample(frac=1, random_state=rows)))
    )
    [cohort] = load_cohort_entry(directory, expression="x.csv", samples="s.csv")
    assert_transposed_close(cohort.expression, values)
    assert list(cohort.samples["label"]) == make_alternating_labels(values)


@pytest.mark.parametrize(
    "text",
    [
        VALUES.to_csv(sep=" ", quoting=csv.QUOTE_NONNUMERIC, index_label=False),
        CSV.replace(",", " , "),
        VALUES.reset_index().to_csv(),
        VALUES.reset_index().iloc[:, [1, 2, 3, 4, 5, 6, 0]].to_csv(index=False),
        VALUES.assign(Description="a, b", Entrez_Gene_Id=780, Length=5000).to_csv(),
        VALUES.assign(**{"GSM1.Detection Pval": 0.01}).to_csv(),
        "#1.2\n12\t6\n" + VALUES.to_csv(sep="\t", index_label="Name"),
        ",a,a,a,b,b,b\n" + CSV,
        "".join(f",,{line}\n" for line in CSV.splitlines()),
        CSV + "Total,1,2,3,4,5,6\nValues are log2\n",
    ],
    ids=[
        "R with spaces", "stray spaces", "row numbers", "names last", "other columns", "Illumina",
        "GCT", "two headers", "margin", "footer",
    ],
)  # fmt: skip
def test_surrounding_text_is_not_read_as_values(tmp_path, text):
    assert_transposed_close(read_table_values(tmp_path, text), VALUES)


def test_gene_named_like_heading_is_not_header(tmp_path):
    values = VALUES.rename(index={"GENE12": "IDS"})
    assert_transposed_close(read_table_values(tmp_path, values.to_csv(index_label="")), values)


def test_excel_and_parquet_keep_ids_as_text(tmp_path):
    values = VALUES.set_axis(pd.Index(range(780, 792), name="gene"))
    with pd.ExcelWriter(tmp_path / "x.xlsx") as book:
        pd.DataFrame({"Notes": ["made in May"]}).to_excel(book, sheet_name="About", index=False)
        values.to_excel(book, sheet_name="Values", startrow=2, startcol=1)
    values.set_axis(values.index.astype(str)).to_parquet(tmp_path / "named.parquet")
    values.rename(index=str).T.to_parquet(tmp_path / "rows.parquet")
    values.to_parquet(tmp_path / "range.parquet")
    for path in tmp_path.iterdir():
        assert_transposed_close(read_datasets([path])[0].values, values.rename(index=str))


def test_workbook_with_two_tables_is_rejected(tmp_path):
    with pd.ExcelWriter(tmp_path / "x.xlsx") as book:
        for name in ("raw", "normalised"):
            VALUES.to_excel(book, sheet_name=name)
    with pytest.raises(InputError, match="sheets 'raw', 'normalised'"):
        read_datasets([tmp_path / "x.xlsx"])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234", "7,5"], [1.234, 7.5]),
        (["1,234", "7.5"], [1234, 7.5]),
        (["1.234", "7,5"], [1234, 7.5]),
        (["1,234", "7,500"], [1.234, 7.5]),
        (["1.234,567", "12"], [1234.567, 12]),
        (["1,234,567", "123"], [1234567, 123]),
        (["1 234,5", "\u22122"], [1234.5, -2]),
        (["1,5E-03", " NA "], [0.0015, np.nan]),
        (["#DIV/0!", "-Inf"], [np.nan, -np.inf]),
    ],
)
def test_number_separator_is_inferred_from_other_cells(tmp_path, cells, expected):
    actual = read_table_values(tmp_path, "gene;a;b\nG1;{};{}\n".format(*cells))
    np.testing.assert_array_equal(actual["G1"], expected)


def test_decimal_commas_do_not_alter_names_or_admit_a_late_point(tmp_path):
    text = "gene;a;b\n" + "".join(f"G.{row},x;{row},5;NA\n" for row in range(200))
    actual = read_table_values(tmp_path, text)
    assert actual.loc["a"].to_dict() == {f"G.{row},x": row + 0.5 for row in range(200)}
    assert actual.loc["b"].isna().all()
    with pytest.raises(InputError, match="mixes decimal commas"):
        read_table_values(tmp_path, text + "G200;1.5;2\n")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("gene\ta\tb\nG1\t1,234\t567\n", "'1,234' may have decimals or thousands"),
        ("gene\ta\tb\nG1\t7.125\t8,5\nG2\t6.250\t9.000\n", "mixes decimal commas"),
        ("gene\ta\tb\nG1\t7,125\t8.5\nG2\t6,250\t9,000\n", "mixes decimal commas"),
        ("gene\ta\tb\nG1\t1.234\t567\n", "'1.234' may have decimals or thousands"),
        ("gene\ta\tb\nG1\t1,5\t2.5\n", "mixes decimal commas"),
        (CSV.replace("GSM2", "gsm1 "), "repeats the sample names"),
        (CSV + "GENE99,<5,1,2,3,4,5\n", "row 'GENE99', column 'GSM1': '<5' is not a number"),
        (CSV[:-20], "row 'GENE21' does not have the header's 7 cells"),
        (CSV + "GENE99,1,2,3,4,5,6,7\n", "has 8 cells, but the header has 7"),
        (CSV.replace("GENE12", '"GENE12'), "line 4: a quote is never closed"),
        (CSV.replace(",GSM6", ""), "Name every column"),
        (VALUES.stack().rename_axis(["gene", "sample"]).to_csv(header=["value"]), "long form"),
        (CSV.replace("GSM3", ""), "column of values with no name"),
        (VALUES.to_csv(header=False), "seems to have no header"),
        (VALUES.to_csv(index=False), "no column of IDs"),
        (CSV.encode("utf-16"), "UTF-16"),
        (SHEET, "give a sample sheet as `samples`"),
        (b"PK\x03\x04broken", "not a workbook"),
        (b"PAR1\x15broken", "not a Parquet table"),
        ("", "empty"),
    ],
    ids=range(20),
)
def test_invalid_table_is_rejected(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        read_table_values(tmp_path, content)


def test_samples_match_by_id_and_unmatched_are_reported(tmp_path):
    names = ["X1.a", "B ", "007", "GSM5_liver.CEL.gz", "E", "stray"]
    save_file(tmp_path / "x.csv", VALUES.set_axis(names, axis=1).to_csv())
    rows = "sample,label\ne,normal\nGSM5,tumour\n7,tumour\n007,normal\nb,tumour\n1-a,normal\n"
    save_file(tmp_path / "s.csv", rows)
    [cohort] = load_cohort_entry(tmp_path, expression="x.csv", samples="s.csv")
    assert cohort.samples["label"].to_dict() == dict(
        zip(map(str.strip, names[:5]), make_alternating_labels(VALUES), strict=False)
    )
    assert "does not list them: 'stray'" in cohort.notes["source"]
    assert "not among the values: '7'" in cohort.notes["source"]


@pytest.mark.parametrize(
    "content",
    [
        "Colon study, 2024\n" + SHEET.replace("sample", "array"),
        SHEET.replace("sample,", ""),
        SHEET.replace("\n", ",Zürich\n").encode("cp1252"),
    ],
    ids=["title as wide as the table", "R's short header", "not UTF-8"],
)
def test_two_column_sheet_header_is_detected(tmp_path, content):
    save_file(tmp_path / "x.csv", CSV)
    save_file(tmp_path / "s.csv", content)
    [cohort] = load_cohort_entry(tmp_path, expression="x.csv", samples="s.csv")
    assert list(cohort.samples["label"]) == make_alternating_labels(VALUES)


def test_numbered_samples_are_not_matched_to_row_numbers(tmp_path):
    values = VALUES.set_axis(["3", "1", "2", "6", "4", "5"], axis=1)
    fields = pd.DataFrame(
        {"sample": values.columns, "label": make_alternating_labels(values)}, range(1, 7)
    )
    save_file(tmp_path / "x.csv", values.to_csv())
    save_file(tmp_path / "s.csv", fields.to_csv())
    [cohort] = load_cohort_entry(tmp_path, expression="x.csv", samples="s.csv")
    assert list(cohort.samples["label"]) == make_alternating_labels(values)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (SHEET.replace("GSM", "S"), r"No sample of the expression table \('GSM1'.*has 'S1'"),
        (SHEET + "GSM1,tumour\n", "repeats the sample names 'GSM1'"),
        (SHEET.replace("GSM2,tumour", "GSM2,tumour, late"), "put quotes around"),
    ],
    ids=["other IDs", "two labels", "bare comma"],
)
def test_mismatched_sheet_is_rejected(tmp_path, rows, cause):
    save_file(tmp_path / "x.csv", CSV)
    save_file(tmp_path / "s.csv", rows)
    with pytest.raises(InputError, match=cause):
        load_cohort_entry(tmp_path, expression="x.csv", samples="s.csv")


@pytest.mark.parametrize("field", ["label", "relapse"])
def test_outcome_column_among_genes_is_a_field(tmp_path, field):
    save_file(
        tmp_path / "x.csv", VALUES.T.assign(**{field: [0, 1] * 3}).to_csv(index_label="sample")
    )
    labels = {"normal": "0", "tumour": "1"}
    [cohort] = load_cohort_entry(tmp_path, expression="x.csv", label_field=field, labels=labels)
    assert_transposed_close(cohort.expression, VALUES)
    assert list(cohort.samples["label"]) == make_alternating_labels(VALUES)


def test_gene_is_kept_when_sheet_field_has_same_name(tmp_path):
    save_file(tmp_path / "x.csv", CSV)
    save_file(tmp_path / "s.csv", SHEET.replace("label", "GENE10"))
    [cohort] = load_cohort_entry(
        tmp_path, expression="x.csv", samples="s.csv", label_field="GENE10"
    )
    assert_transposed_close(cohort.expression, VALUES)


def test_empty_sample_is_dropped_and_empty_gene_is_kept(tmp_path):
    values = VALUES.assign(GSM6=np.nan)
    values.loc["GENE10"] = np.nan
    expression, notes = read_expression(save_file(tmp_path / "x.csv", values.to_csv()))
    assert_transposed_close(expression, values.iloc[:, :5])
    assert "no values: 'GSM6'" in notes["source"]


@pytest.mark.parametrize("shape", [(12, 1), (3, 8), (1, 1)])
@pytest.mark.parametrize("in_rows", [False, True])
def test_orientation_is_inferred_from_known_genes(tmp_path, shape, in_rows):
    values = make_log_values(*shape)
    path = save_file(tmp_path / "x.csv", (values.T if in_rows else values).to_csv(index_label=""))
    assert_transposed_close(read_expression(path, known_genes=["GENE10", "TP53"])[0], values)


@given(st.integers(0, 99), st.sampled_from("\t,;"), st.sampled_from([0, 2, 3, 9]))
def test_fast_and_fallback_readers_agree(tmp_path_factory, seed, delimiter, digits):
    rng = np.random.default_rng(seed)
    values = (make_log_values(40, 5, seed=seed) ** rng.choice([1, 4])).round(digits)
    values = values.mask(rng.random(values.shape) < 0.1)
    table = values.assign(Title="a b").reset_index()[["gene", "Title", *values]]
    text = table.to_csv(
        sep=delimiter,
        index=False,
        na_rep=rng.choice(["", "NA"]),
        quoting=csv.QUOTE_NONNUMERIC if seed % 2 else csv.QUOTE_MINIMAL,
    )
    for footer in ("", "A footnote\n"):
        assert_transposed_close(
            read_table_values(tmp_path_factory.mktemp("t"), text + footer), values
        )
