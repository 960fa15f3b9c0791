"""qPCR exports after concatenation, editing and resaving."""

import zipfile

import numpy as np
import pandas as pd
import pytest

from sigmeta import InputError, read_expression

HEADER = "Well,Sample,Target,Ct\n"
FIRST_RUN = "A1,S1,ACTB,20\nA2,S1,GZMB,25\nA3,S1,CXCL9,28\nA4,S1,GBP1,24\n"
OTHER_PATIENT = "A1,S1,ACTB,20.4\nA2,S1,GZMB,26.5\nA3,S1,CXCL9,26.4\nA4,S1,GBP1,24.9\n"
REPLICATE_RUN = "A1,S1,ACTB,20.2\nA2,S1,GZMB,25.4\nA3,S1,CXCL9,27.8\nA4,S1,GBP1,24\n"
MATRIX = "Sample,ACTB,GZMB,CXCL9,GBP1\nS1,20,25,28,24\n"


def read_ct_values(directory, text, **options):
    (path := directory / "run.csv").write_text(text)
    return -read_expression(path, scale="ct", **options)[0]


def join_runs(layout, second_run):
    """Return `FIRST_RUN` and `second_run` as one file. Other layouts are a column's heading."""
    if layout == "two headers":
        return HEADER + FIRST_RUN + HEADER + second_run.replace("A1", "B1")
    if layout == "one header":
        return HEADER + FIRST_RUN + second_run
    if layout == "matrix":
        ct_cells = [row.rpartition(",")[2] for row in second_run.splitlines()]
        return MATRIX + MATRIX.replace("20,25,28,24", ",".join(ct_cells))
    rows = FIRST_RUN.replace("\n", ",1\n") + second_run.replace("\n", ",2\n").replace("\nA", "\nB")
    return HEADER.replace("\n", f",{layout}\n") + rows


RUN_LAYOUTS = ["two headers", "one header", "matrix", "Plate", "Experiment Name"]


@pytest.mark.parametrize("layout", RUN_LAYOUTS)
def test_sample_name_in_two_discordant_runs_is_rejected(tmp_path, layout):
    with pytest.raises(InputError, match=r"'S1' in several runs"):
        read_ct_values(tmp_path, join_runs(layout, OTHER_PATIENT))


@pytest.mark.parametrize("layout", RUN_LAYOUTS)
def test_concordant_runs_are_averaged(tmp_path, layout):
    actual = read_ct_values(tmp_path, join_runs(layout, REPLICATE_RUN))
    assert actual.loc["S1", "GZMB"] == pytest.approx(25.2)


def test_runs_may_differ_by_a_constant(tmp_path):
    second_run = MATRIX.replace("20,25,28,24", "20.8,25.8,28.8,24.8")
    assert read_ct_values(tmp_path, MATRIX + second_run).loc["S1", "GZMB"] == pytest.approx(25.4)


def test_sample_may_have_its_targets_on_two_plates(tmp_path):
    text = HEADER + FIRST_RUN + HEADER + "A1,S1,ACTB,20.8\nA2,S1,CD4,31\n"
    assert read_ct_values(tmp_path, text).loc["S1", ["ACTB", "CD4"]].tolist() == [20.4, 31]


@pytest.mark.parametrize("heading", ["Sample ID", "Patient", "Time point", "Dilution"])
def test_sample_name_with_two_values_of_an_identifying_column_is_rejected(tmp_path, heading):
    with pytest.raises(InputError, match=f"'S1'.* several values of '{heading}'"):
        read_ct_values(tmp_path, join_runs(heading, REPLICATE_RUN))


@pytest.mark.parametrize(
    "export",
    [
        "Sample,Target,Ct\nS1,ACTB,20\nS1,GZMB,25\n",
        '"Sample","Target","Ct"\n"S1","ACTB",20\n"S1","GZMB",25\n',
        "Sample,ACTB,GZMB\nS1,20,25\n",
    ],
    ids=["wells", "quoted", "matrix"],
)
def test_concatenated_exports_with_byte_order_marks_are_read(tmp_path, export):
    actual = read_ct_values(tmp_path, f"\ufeff{export}\ufeff{export.replace('S1', 'S2')}")
    assert actual["GZMB"].to_dict() == {"S1": 25, "S2": 25}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + FIRST_RUN.strip() + HEADER + FIRST_RUN.replace("S1", "S2"), "line break"),
        ("Gene,1,2\nACTB,20,21\nGZMB,25,26\nGene,3,4\nACTB,20.5,21\nGZMB,25,26\n", "second header"),
        (",1,2\nACTB,20,21\nGZMB,25,26\n,3,4\nACTB,20.5,21\nGZMB,25,26\n", "second header"),
        ("Sample,Target,Ct,Reference,Ct\nS1,GZMB,25,ACTB,24.2\n", "side by side"),
        ("Sample,Target,Ct,Target.1,Ct.1\nS1,GZMB,25,ACTB,24.2\n", "side by side"),
        ("Sample,Target,Omit,Ct\nS1,ACTB,,20\nS1,ACTB,bubble,20.9\n", "'Omit' has 'bubble'"),
        ("Sample,Target,Omit,Ct\nS1,ACTB,ONWAAR,20\nS1,ACTB,WAAR,20.9\n", "'Omit' has 'ONWAAR'"),
    ],
    ids=[
        "no final newline", "numbered samples", "no corner", "reference Ct", "two targets",
        "free text", "Dutch Excel",
    ],
)  # fmt: skip
def test_edited_export_that_would_be_misread_is_rejected(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_ct_values(tmp_path, text)


@pytest.mark.parametrize(
    "text",
    [
        "Sample,Target,Ct (1),Ct (2)\nS1,ACTB,20,20.4\n",
        "Sample,Target,Ct,Ct rep 2\nS1,ACTB,20,20.4\n",
        "Sample,Target,Ct 1,Tm 1,Ct 2,Tm 2\nS1,ACTB,20,80,20.4,80\n",
        "Sample,ACTB,ACTB.1\nS1,20,20.4\n",
        "Sample,Target,Omit,Ct\nS1,ACTB,ONWAAR,20\nS1,ACTB,ONWAAR,20.4\n",
    ],
)
def test_every_replicate_is_used(tmp_path, text):
    assert read_ct_values(tmp_path, text).to_dict() == {"ACTB": {"S1": pytest.approx(20.2)}}


def test_large_workbook_with_a_renamed_worksheet_is_read_as_wells(tmp_path):
    wells = pd.DataFrame({"Sample": "S1", "Target": ["ACTB", "GZMB"], "Ct": [20, 25]})
    wells.to_excel(path := tmp_path / "run.xlsx", sheet_name="Plate 1", index=False)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("xl/media/image1.png", np.random.default_rng(0).bytes(6 * 2**20))
    assert read_expression(path)[0].loc["S1"].tolist() == [-20, -25]
