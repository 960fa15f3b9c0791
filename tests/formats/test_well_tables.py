"""qPCR exports with a row for each well, as text and as workbooks."""

import re

import numpy as np
import pandas as pd
import pytest

from sigmeta import InputError, read_expression
from tests.instrument_files import (
    CFX,
    CURVES,
    EXPECTED_CT,
    RESULTS,
    SUMMARY,
    read_instrument_file,
)


def test_task_column_overrides_a_sample_name_that_resembles_a_standard(tmp_path):
    names = ["EXP-01", "STD-01", "std 2", "Stdlib", "NTC"]
    wells = pd.DataFrame({"Sample Name": names, "Target Name": "ACTB", "CT": 25.1})
    assert (
        list(read_instrument_file(tmp_path, wells.assign(Task="UNKNOWN").to_csv()).index)
        == names[:4]
    )
    assert list(read_instrument_file(tmp_path, wells.to_csv()).index) == ["EXP-01", "Stdlib"]
    notes = read_expression(tmp_path / "run.txt")[1]["source"]
    assert all(f"'{name}'" in notes for name in ["STD-01", "std 2", "NTC"])


def test_each_block_of_wells_is_read_with_its_header(tmp_path):
    text = (
        "[Results]\nSample,Target,Cq\nP1,ACTB,20\nP1,ACTB,21\n"
        "[Replicate Group Result]\nSample,Target,Cq Mean\nP1,ACTB,20.9\n"
        "[Results]\nTarget,Sample,Cq\nACTB,P2,22\nCq,Sample,Target\n23,P3,ACTB\n"
        "[Plate 3]\nSample,Target,Cq\nP4,ACTB,24\n"
    )
    assert (-read_instrument_file(tmp_path, text))["ACTB"].to_dict() == {
        "P1": 20.5,
        "P2": 22,
        "P3": 23,
        "P4": 24,
    }


def get_ct_values(path, **options):
    return (-read_expression(path, **options)[0]).round(3)


def write_workbook(path, worksheets):
    with pd.ExcelWriter(path) as writer:
        for name, text in worksheets.items():
            rows = pd.Series(text.splitlines()).str.split(",", expand=True)
            rows.to_excel(writer, sheet_name=name, header=False, index=False)
    return path


PREAMBLE = "Block Type,96-Well Block\nExperiment Name,run 1\n\n"
FOOTER = "\nAnalysis Type,Singleplex\nReference Sample,P1\n"


@pytest.mark.parametrize("worksheet", ["Results", "Primary_result", "Technical Analysis Result"])
def test_quantstudio_workbook_is_read_from_its_results_worksheet(tmp_path, worksheet):
    worksheets = {"Amplification Data": CURVES, "Replicate Group Result": SUMMARY}
    path = write_workbook(tmp_path / "run.xlsx", worksheets | {worksheet: PREAMBLE + RESULTS})
    assert get_ct_values(path).to_dict("index") == EXPECTED_CT
    assert f"worksheet '{worksheet}'" in read_expression(path)[1]["source"]
    assert get_ct_values(path, worksheet="Replicate Group Result").loc["P1", "CXCL9"] == 27.3


def test_wells_take_precedence_over_the_summary_worksheet(tmp_path):
    worksheets = {"Technical Analysis Result": SUMMARY, "Results": RESULTS}
    assert (
        get_ct_values(write_workbook(tmp_path / "a.xlsx", worksheets)).to_dict("index")
        == EXPECTED_CT
    )


@pytest.mark.parametrize(
    "worksheets",
    [
        {"Results": RESULTS, "Results (2)": RESULTS},
        {"Raw Data": "gene,S1,S2\nA,1,2\nB,3,4", "Results": "gene,S1,S2\nA,5,6\nB,7,8"},
    ],
)
def test_workbook_with_two_candidate_worksheets_is_rejected(tmp_path, worksheets):
    with pytest.raises(InputError, match="--worksheet"):
        read_expression(write_workbook(tmp_path / "run.xlsx", worksheets))


@pytest.mark.parametrize("separator", ["\t", ",", ";"])
@pytest.mark.parametrize("curves", ["", CURVES], ids=["short", "late results"])
def test_quantstudio_text_is_read_after_a_long_preamble(tmp_path, separator, curves):
    preamble = "* Block Type = 96-Well Block\n" + "* Calibration ROX is expired = No\n" * 60
    text = f"{preamble}\n[Amplification Data]\n{curves}\n[Results]\n{RESULTS}"
    actual = -read_instrument_file(tmp_path, text.replace(",", separator))
    assert actual.round(9).to_dict("index") == EXPECTED_CT


def test_concatenated_exports_are_both_read_and_run_settings_are_not_wells(tmp_path):
    export = PREAMBLE + RESULTS + FOOTER
    actual = -read_instrument_file(tmp_path, export + export.replace(",P", ",Q"))
    assert list(actual.index) == ["P1", "P2", "Q1", "Q2"]
    assert actual.loc["Q2"].to_dict() == EXPECTED_CT["P2"]
    assert "Singleplex" not in read_expression(tmp_path / "run.txt")[1]["source"]


def test_well_without_a_ct_is_named_although_it_resembles_a_header_or_a_comment(tmp_path):
    text = (
        "Sample,Well,Detector,Task,Ct\nSample,A1,B,Target,\n# 1,A2,B,Target,\nP1,A3,B,Target,21\n"
    )
    assert list(read_instrument_file(tmp_path, text).index) == ["P1"]
    assert "'Sample' (B A1), '# 1' (B A2)" in read_expression(tmp_path / "run.txt")[1]["source"]


def test_standards_do_not_replace_omitted_samples(tmp_path):
    text = "Sample,Target,Task,Omit,Ct\n800,ACTB,STANDARD,false,24\nP1,ACTB,UNKNOWN,true,25\n"
    with pytest.raises(InputError, match="no well with a sample"):
        read_instrument_file(tmp_path, text)


def test_nan_is_missing_where_the_table_has_undetermined(tmp_path):
    text = "Sample,Target,Ct\nP1,A,Undetermined\nP1,B,NaN\nP2,A,20\nP2,B,21\n"
    actual = -read_instrument_file(tmp_path, text)
    np.testing.assert_array_equal(actual, [[40, np.nan], [20, 21]])


def test_cfx_workbook_has_an_empty_cell_for_an_undetected_cq(tmp_path):
    wells = CFX.replace(",", ".").replace(";", ",").replace("NaN", "")
    wells += ",B01,SYBR,ACTB,NRT-01,P1,18.9\n,B02,SYBR,ACTB,Pos Ctrl-01,P2,19.5\n"
    path = write_workbook(tmp_path / "run.xlsx", {"0": wells, "Run Information": "a,1\nb,2\nc,3"})
    assert get_ct_values(path).to_dict("index") == EXPECTED_CT


def test_lightcycler_96_calls_and_exclusions(tmp_path):
    text = (
        "Position,Sample Name,Gene Name,Cq,Call,Excluded,Sample Type\n"
        "A1,P1,ACTB,20,Positive,Unchecked,Unknown\nA2,P1,ACTB,20.8,Positive,Checked,Unknown\n"
        "A3,P1,ACTB,20.6,Invalid,Unchecked,Unknown\nA4,P1,GZMB,-,Negative,Unchecked,Unknown\n"
        "A5,P1,ACTB,20.4,Positive,Unchecked,Negative control\n"
        "A6,Sample 6,None,-,Negative,Unchecked,Unknown\n"
    )
    actual = -read_instrument_file(tmp_path, text)
    assert actual.to_dict("index") == {"P1": {"ACTB": 20, "GZMB": 40}}
    notes = read_expression(tmp_path / "run.txt")[1]["source"]
    assert sorted(re.findall(r"\bA\d\b", notes)) == ["A2", "A3", "A5", "A6"]
