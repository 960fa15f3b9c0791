"""Files that hold two tables, values in another log base, and inputs past a limit."""

import numpy as np
import pandas as pd
import pytest
from isal import igzip
from openpyxl import load_workbook

from sigmeta import InputError, read_expression
from sigmeta.cohorts.genes import normalise_gene_symbol
from sigmeta.config.load import read_yaml
from sigmeta.formats.read import read_annotation, read_sheet
from tests.geo_files import (
    assert_transposed_close,
    load_cohort_entry,
    make_alternating_labels,
    make_log_values,
    save_file,
)

VALUES = make_log_values(rows=30, samples=8)
SAMPLE_SHEET = pd.DataFrame(
    {"label": make_alternating_labels(VALUES), "site": "Bern"}, VALUES.columns
)


@pytest.mark.parametrize("id_headings", [("sample",) * 2, ("", ""), ("", "ID"), ("ID", "sample")])
@pytest.mark.parametrize(
    "table",
    [VALUES, VALUES.T, VALUES.set_axis(range(1, 9), axis=1)],
    ids=["genes in rows", "samples in rows", "numbered samples"],
)
def test_second_header_in_another_order_is_rejected(tmp_path, table, id_headings):
    first, second = id_headings
    text = table[:4].to_csv(index_label=first) + table.iloc[4:, ::-1].to_csv(index_label=second)
    with pytest.raises(InputError, match="second header"):
        read_expression(save_file(tmp_path / "x.csv", text))


@pytest.mark.parametrize("table", [VALUES, VALUES.T])
def test_identical_second_header_is_skipped(tmp_path, table):
    text = table[:4].to_csv(index_label="ID") + table[4:].to_csv(index_label="id")
    assert_transposed_close(read_expression(save_file(tmp_path / "x.csv", text))[0], VALUES)


def test_same_genes_under_two_headers_are_rejected(tmp_path):
    with pytest.raises(InputError, match="two tables"):
        read_expression(save_file(tmp_path / "x.csv", VALUES.to_csv() + (VALUES + 1).to_csv()))


def test_second_batch_of_numbered_samples_is_rejected(tmp_path):
    numbered = VALUES.set_axis(range(8), axis=1).rename_axis(None)
    text = numbered.iloc[:, :4].to_csv() + numbered.iloc[:, 4:].to_csv()
    with pytest.raises(InputError, match="'4' where the first has '0'"):
        read_expression(save_file(tmp_path / "x.csv", text))


def test_side_by_side_batches_of_same_genes_are_rejected(tmp_path):
    batches = [batch.reset_index(names="") for batch in (VALUES.T[:4], VALUES.T[4:])]
    text = pd.concat(batches, axis=1).to_csv(index=False)
    with pytest.raises(InputError, match="two tables"):
        read_expression(save_file(tmp_path / "x.csv", text))


def test_repeated_id_heading_of_any_name_is_a_header(tmp_path):
    text = "barcode,label\nS1,a\nS2,b\nbarcode,site\nS3,Bern\n"
    with pytest.raises(InputError, match="second header"):
        read_sheet(save_file(tmp_path / "s.csv", text), VALUES.columns)


def test_narrower_first_table_is_not_a_title(tmp_path):
    text = VALUES.iloc[:5, :3].to_csv() + VALUES.iloc[:, 3:].to_csv()
    with pytest.raises(InputError, match="second header"):
        read_expression(save_file(tmp_path / "x.csv", text))


@pytest.mark.parametrize("second_heading", ["ID", "Name", ""])
@pytest.mark.parametrize("table", [VALUES, VALUES.T])
def test_side_by_side_tables_need_equal_ids(tmp_path, table, second_heading):
    def write_tables(right):
        parts = table.iloc[:, :4].reset_index(names="ID"), right.reset_index(names=second_heading)
        return save_file(tmp_path / "x.csv", pd.concat(parts, axis=1).to_csv(index=False))

    assert_transposed_close(read_expression(write_tables(table.iloc[:, 4:]))[0], VALUES)
    with pytest.raises(InputError, match="second ID column"):
        read_expression(write_tables(table.iloc[::-1, 4:]))


@pytest.mark.parametrize("second_heading", ["sample", "Sample ID", ""])
def test_sample_sheet_with_second_header_is_rejected(tmp_path, second_heading):
    text = SAMPLE_SHEET[:4].to_csv(index_label="sample")
    text += SAMPLE_SHEET.iloc[4:, ::-1].to_csv(index_label=second_heading)
    with pytest.raises(InputError, match="second header"):
        read_sheet(save_file(tmp_path / "s.csv", text), VALUES.columns)


def test_side_by_side_sample_sheets_are_rejected(tmp_path):
    text = "sample,age,sample,label\nS1,50,S2,a\nS2,60,S1,b\n"
    with pytest.raises(InputError, match="second ID column"):
        read_sheet(save_file(tmp_path / "s.csv", text), VALUES.columns)


@pytest.mark.parametrize(
    "text",
    [
        "Name,my study\nDate,May\n" + VALUES.to_csv(),
        "#1.3\n30,8,0,2\n"
        + VALUES.to_csv().replace("\n", "\ndose" + ",1" * 8 + "\nsample_id" + ",a" * 8 + "\n", 1),
    ],
    ids=["title", "GCT fields"],
)
def test_rows_that_resemble_a_header_are_accepted(tmp_path, text):
    assert_transposed_close(read_expression(save_file(tmp_path / "x.csv", text))[0], VALUES)


def test_transcript_map_without_header_is_accepted(tmp_path):
    text = "".join(f"ENST0{index},ENSG01,TP53,TP53-20{index}\n" for index in range(4))
    assert len(read_annotation(save_file(tmp_path / "map.csv", text))) == 4


def test_gene_names_are_unicode_normalised():
    assert normalise_gene_symbol("Ge\u0308ne") == normalise_gene_symbol("G\u00ebne")


def write_workbook(path, hidden=(), **tables):
    with pd.ExcelWriter(path) as writer:
        for name, table in tables.items():
            table.to_excel(writer, sheet_name=name)
        for name in hidden:
            writer.book[name].sheet_state = "hidden"
    return path


def test_hidden_worksheet_is_read_only_by_name(tmp_path):
    today = VALUES.iloc[:, :1]
    path = write_workbook(tmp_path / "x.xlsx", ["archive"], today=today, archive=VALUES)
    expression, notes = read_expression(path)
    assert_transposed_close(expression, today)
    assert "'archive'" in notes["source"]
    assert_transposed_close(read_expression(path, worksheet="archive")[0], VALUES)
    write_workbook(path, ["archive"], empty=pd.DataFrame(), archive=VALUES)
    with pytest.raises(InputError, match=r"'archive'.*`worksheet"):
        read_expression(path)


def test_two_visible_tables_require_worksheet(tmp_path):
    path = write_workbook(tmp_path / "x.xlsx", today=VALUES.iloc[:3, :1], archive=VALUES)
    with pytest.raises(InputError, match=r"'today', 'archive'.*`worksheet"):
        read_expression(path)
    with pytest.raises(InputError, match="no worksheet 'other'"):
        read_expression(path, worksheet="other")
    with pytest.raises(InputError, match="not a workbook"):
        read_expression(save_file(tmp_path / "x.csv", VALUES.to_csv()), worksheet="today")


@pytest.mark.parametrize(
    "worksheet",
    [
        {"samples": "clinic", "annotation": "probes"},
        ["samples=clinic", "annotation=probes", "log2"],
    ],
)
def test_one_workbook_supplies_every_file(tmp_path, worksheet):
    probes = pd.DataFrame({"symbol": VALUES.index + "X"}, VALUES.index)
    write_workbook(tmp_path / "x.xlsx", clinic=SAMPLE_SHEET, log2=VALUES, probes=probes)
    files = dict.fromkeys(["expression", "samples", "annotation"], "x.xlsx")
    with pytest.raises(InputError, match="--worksheet samples=NAME"):
        load_cohort_entry(tmp_path, **files)
    [cohort] = load_cohort_entry(tmp_path, **files, worksheet=worksheet)
    assert_transposed_close(cohort.expression, VALUES.set_axis(probes["symbol"]))
    assert list(cohort.samples["label"]) == make_alternating_labels(VALUES)


@pytest.mark.parametrize(
    ("scale", "factor", "gene_count"), [("log10", np.log10(2), 80), ("ln", np.log(2), 3000)]
)
def test_other_log_base_requires_scale(tmp_path, scale, factor, gene_count):
    log2_values = make_log_values(gene_count, 3).sort_index() - 1
    path = save_file(tmp_path / "x.csv", (log2_values * factor).to_csv())
    with pytest.raises(InputError, match=f"`scale: {scale}`"):
        read_expression(path)
    assert_transposed_close(read_expression(path, scale=scale)[0], log2_values)
    assert_transposed_close(read_expression(path, scale="log2")[0], log2_values * factor)


@pytest.mark.parametrize("cell", ["A1048576", "XFD1048576"])
def test_distant_cell_is_rejected_before_allocation(tmp_path, cell):
    path = write_workbook(tmp_path / "x.xlsx", values=VALUES)
    workbook = load_workbook(path)
    workbook.active[cell] = " "
    workbook.save(path)
    with pytest.raises(InputError, match=r"A1:[A-Z]+1048576"):
        read_expression(path)


@pytest.mark.parametrize(("mebibytes", "limit"), [(250, "bytes in one line"), (8, "columns")])
def test_oversized_row_is_rejected(tmp_path, mebibytes, limit):
    path = save_file(tmp_path / "x.gz", igzip.compress(b"1," * 2**19, 1) * mebibytes)
    with pytest.raises(InputError, match=f"past the limit of .* {limit}"):
        read_expression(path)


@pytest.mark.parametrize(
    "text",
    [
        "a: " + "[" * 2000 + "]" * 2000,
        "a: &a [*a]",
        "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}]\n" for i in range(2000)),
        "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(30)),
    ],
    ids=["nesting", "cycle", "alias chain", "alias expansion"],
)
def test_oversized_config_is_rejected(tmp_path, text):
    with pytest.raises(InputError, match="past the limit"):
        read_yaml(save_file(tmp_path / "config.yaml", text))
