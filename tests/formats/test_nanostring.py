"""NanoString RCC files and tables of code classes."""

import numpy as np
import pandas as pd
import pytest

from sigmeta import InputError, read_expression
from tests.instrument_files import (
    format_rcc,
    read_instrument_file,
)


def test_nanostring_drops_controls_and_housekeeper_at_background(tmp_path):
    expected = pd.DataFrame({"CXCL9": [6, 3.0], "ACTB": [10, np.nan]}, ["P1", "P2"])
    assert (
        read_instrument_file(tmp_path, format_rcc(64, 1024), "P1.RCC").to_dict()
        == expected[:1].to_dict()
    )
    (tmp_path / "P2.RCC").write_text(format_rcc(8, 11))
    from_directory = read_expression(tmp_path)[0]
    table = read_instrument_file(
        tmp_path,
        "Code Class,Name,Accession,P1.RCC,P2.RCC\nEndogenous,CXCL9,NM_1,64,8\n"
        "Housekeeping,ACTB,NM_2,1024,11\nPositive,POS_A,E1,9000,9000\nNegative,NEG_A,E2,8,8\n"
        "Negative,NEG_B,E3,12,12\n",
    )
    for actual in (from_directory, table):
        pd.testing.assert_frame_equal(actual, expected, check_like=True, check_names=False)


def test_plexset_lane_gives_one_sample_per_probe_set(tmp_path):
    rows = "".join(
        f"Endogenous{number}s,CXCL9,NM_1,{2**number}\nHousekeeping{number}s,ACTB,NM_2,512\n"
        for number in range(1, 9)
    )
    text = f"<Code_Summary>\nCodeClass,Name,Accession,Count\n{rows}</Code_Summary>\n"
    expression = read_instrument_file(tmp_path, text, "lane.RCC")
    assert expression["CXCL9"].to_dict() == {f"lane_{number}": number for number in range(1, 9)}
    assert list(expression["ACTB"]) == [9] * 8
    pd.testing.assert_frame_equal(read_expression(tmp_path)[0], expression, check_like=True)


def test_real_plexset_lane_has_eight_samples(real_data):
    expression, _ = read_expression(real_data / "instruments/plexset_01_01.RCC")
    assert expression.shape == (8, 72)
    assert 2 ** expression.loc["plexset_01_01_1", "SOX2"] == pytest.approx(7476)


def test_rcc_file_truncated_at_any_offset_is_rejected(tmp_path):
    text = format_rcc(64, 1024)
    for offset in range(1, text.index("</Code_Summary>") + len("</Code_Summary"), 3):
        with pytest.raises(InputError):
            read_instrument_file(tmp_path, text[:offset], "P1.RCC")


PROBES = ["Endogenous,CXCL9,64,8", "Housekeeping,ACTB,512,256", "Positive,A,9,9", "Positive,B,9,9"]
NUMBERED_PROBES = "".join(f"{number},{probe}\n" for number, probe in enumerate(PROBES, 1))


@pytest.mark.parametrize(
    "text",
    [
        "Code.Class,Name,P1,P2\n" + NUMBERED_PROBES,
        "X,Code.Class,Name,P1,P2\n" + NUMBERED_PROBES,
        "File name,,a,b\nSample ID,,P1,P2\nCode Class,Name,594,282\n" + "\n".join(PROBES),
        "File name,,P1,P2\nSample ID,,01,01\nCode Class,Name,,\n" + "\n".join(PROBES),
    ],
    ids=["row names from R", "row numbers", "RCC Collector", "repeated sample IDs"],
)
def test_nanostring_table_layouts(tmp_path, text):
    assert read_instrument_file(tmp_path, text).to_dict("index") == {
        "P1": {"CXCL9": 6, "ACTB": 9},
        "P2": {"CXCL9": 3, "ACTB": 8},
    }
