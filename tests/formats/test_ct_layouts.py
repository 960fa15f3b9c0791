"""Ct tables whose rows, headings or cells could be assigned to the wrong sample or target."""

import numpy as np
import openpyxl
import pytest

from sigmeta import InputError, read_expression
from tests.formats.test_edited_exports import read_ct_values

WELLS = "Sample,Target,Ct\nP1,ACTB,20\nP2,ACTB,21\n"
MATRIX_ROWS = "ACTB,18.1,19.2\nGZMB,25.3,26.4\n"
MERGED_ROWS = "ACTB,18.1,18.3,19.1,19.3\nGZMB,25.1,25.3,26.1,26.3\n"
MERGED_CT_VALUES = {"P1": {"ACTB": 18.2, "GZMB": 25.2}, "P2": {"ACTB": 19.2, "GZMB": 26.2}}


@pytest.mark.parametrize("header", ["GENE,103,104", "Target,13,14", ",103,104", "Plate 2,23,24"])
def test_second_matrix_with_another_corner_heading_is_rejected(tmp_path, header):
    with pytest.raises(InputError, match="second header"):
        read_ct_values(tmp_path, f"Gene,101,102\n{MATRIX_ROWS}{header}\n{MATRIX_ROWS}")


@pytest.mark.parametrize(
    "text",
    [
        WELLS + "[Results]\nPatient,Target,Ct\nP3,ACTB,22\n",
        WELLS + "[Amplification Data]\nWell,Cycle,Rn\n1,1,0.5\nCq,Patient,Primer\n22,P3,CD4\n",
        "Well,Name,Target,Ct\nA1,P3,ACTB,22\n" + WELLS,
        WELLS + "[Plate 2]\nP3,ACTB,22\n",
        WELLS + "[Plate 2]\nP1,GZMB,Undetermined\n",
        "P3,GZMB,22.5\n" + WELLS,
    ],
    ids=["second header", "after curves", "first header", "no header", "new target", "first row"],
)
def test_wells_outside_a_block_are_rejected(tmp_path, text):
    with pytest.raises(InputError, match=r"second table of wells|no header"):
        read_ct_values(tmp_path, text)


def test_other_rows_with_possible_ct_values_are_counted(tmp_path):
    text = f"Cycles,40\n{WELLS}[Plate 2]\nValue,Patient,Primer\n22.5,P3,CD4\n23.5,P4,CD4\n"
    assert list(read_ct_values(tmp_path, text).index) == ["P1", "P2"]
    assert "2 rows in [Plate 2]" in read_expression(tmp_path / "run.csv")[1]["source"]


@pytest.mark.parametrize(
    "text",
    [
        "Well,Sample,Target 1,Ct 1,Target 2,Ct 2\nA1,P1,GZMB,20,ACTB,21\nA2,P2,GZMB,21,ACTB,22\n",
        "Sample,Target,Ct 1,Reference,Ct 2\nP1,GZMB,20,ACTB,21\n",
        "Sample,Target,Reference gene,Ct,Ct\nP1,GZMB,ACTB,20,21\n",
    ],
)
def test_two_targets_in_one_row_are_rejected(tmp_path, text):
    with pytest.raises(InputError, match="side by side"):
        read_ct_values(tmp_path, text)


@pytest.mark.parametrize(
    "text",
    [
        "Gene,P1,,P2,\n" + MERGED_ROWS,
        "Run 7\n,P1,,P2,\n" + MERGED_ROWS,
        "Gene,P1,,P2\n" + MERGED_ROWS,
        "Sample,ACTB,,GZMB,\nP1,18.1,18.3,25.1,25.3\nP2,19.1,19.3,26.1,26.3\n",
        "Sample,ACTB,,,GZMB,,\nP1,18.2,,,25.2,,\nP2,19.1,19.2,19.3,26.1,26.2,26.3\n",
        "Sample,ACTB,GZMB\nP1,18.1,25.1\n,18.3,25.3\nP2,19.1,26.1\n,19.3,26.3\n",
    ],
    ids=["samples", "title", "short header", "genes", "sparse first row", "first column"],
)
def test_merged_heading_names_all_its_replicates(tmp_path, text):
    assert read_ct_values(tmp_path, text).round(9).to_dict("index") == MERGED_CT_VALUES


def test_merged_cells_of_a_workbook_name_their_replicates(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Gene", "P1", None, "P2"], ["ACTB", 18, 19, 20, 21], ["GZMB", 25, 25, 26, 26]]:
        book.active.append(row)
    book.active.merge_cells("B1:C1")
    book.active.merge_cells("D1:E1")
    book.save(path := tmp_path / "run.xlsx")
    assert read_expression(path, scale="ct")[0]["ACTB"].to_dict() == {"P1": -18.5, "P2": -20.5}


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("Gene,P1,,,P2\n", "without a name"),
        ("Run 7,,,,\n", "without a name"),
        ("CD4,Undetermined,30.15,31.25,31.35\n", "no header"),
        (",P1,,P2,\nGene,1,2,1,2\n", "two header rows"),
    ],
)
def test_matrix_with_ambiguous_column_names_is_rejected(tmp_path, header, message):
    with pytest.raises(InputError, match=message):
        read_ct_values(tmp_path, header + MERGED_ROWS)


def test_table_without_a_ct_column_is_rejected(tmp_path):
    with pytest.raises(InputError, match="no column of numbers"):
        read_ct_values(tmp_path, "Well,Sample,Target\nA1,P1,ACTB\nA2,P1,ACTB\nA3,P2,GZMB\n")


def test_wells_under_unknown_headings_are_not_a_matrix(tmp_path):
    text = "Patient,Primer,Value\nP1,ACTB,20\nP1,GZMB,25\nP2,ACTB,20.5\nP2,GZMB,Undetermined\n"
    with pytest.raises(InputError, match="differ like several"):
        read_ct_values(tmp_path, text)


@pytest.mark.parametrize("other_cell", ["21", "Undetermined"])
@pytest.mark.parametrize("cell", ["N/A", "NaN"])
def test_not_available_is_missing_in_a_plain_table(tmp_path, cell, other_cell):
    actual = read_ct_values(tmp_path, f"{WELLS}P1,GZMB,{cell}\nP2,GZMB,{other_cell}\n")
    assert np.isnan(actual.loc["P1", "GZMB"])


@pytest.mark.parametrize("other_cell", ["21", "NaN"])
def test_empty_cfx_cq_depends_on_no_other_row(tmp_path, other_cell):
    text = (
        "Fluor,Content,Sample,Target,Cq,Cq Mean\nFAM,Unkn,P1,ACTB,,0\nFAM,Unkn,P1,GZMB,,25\n"
        f"FAM,Unkn,P2,ACTB,20,20\nFAM,Unkn,P2,GZMB,{other_cell},0\n"
    )
    np.testing.assert_array_equal(read_ct_values(tmp_path, text).loc["P1"], [40, np.nan])


@pytest.mark.parametrize("other_cell", ["21", "Undetermined"])
def test_matrix_drops_controls_and_keeps_names_like_standards(tmp_path, other_cell):
    text = f"Sample,ACTB,GZMB\nSTD-01,18,25\nBlank,36,37\nP3,19,{other_cell}\n"
    assert list(read_ct_values(tmp_path, text).index) == ["STD-01", "P3"]


@pytest.mark.parametrize("alias", ["IL8", "cxcl8"])
def test_aliases_of_one_gene_are_replicates(tmp_path, alias):
    text = f"Sample,{alias},CXCL8,ACTB\nP1,25,40,18\nP2,25,30,18\nP3,25,25.5,18\n"
    for cell in ("40", "Undetermined"):
        actual = read_ct_values(tmp_path, text.replace("40", cell))
        np.testing.assert_array_equal(actual["CXCL8"], [25, np.nan, 25.25])


@pytest.mark.parametrize("status", ["No Amp", "NO_AMP"])
def test_cq_of_a_well_that_did_not_amplify_is_undetected(tmp_path, status):
    text = (
        f"Sample,Target,Amp Status,Cq\nP1,ACTB,Amp,20\nP1,GZMB,{status},12.3\n"
        "P1,CD4,Inconclusive,38\n"
    )
    assert read_ct_values(tmp_path, text).loc["P1"].to_dict() == {"ACTB": 20, "CD4": 38, "GZMB": 40}
