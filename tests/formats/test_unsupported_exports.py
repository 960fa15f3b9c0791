"""Instrument files that are refused, because a reader would misread them."""

import pytest

from sigmeta import InputError, read_expression
from tests.instrument_files import CURVES, RESULTS, WIDE, format_rcc, read_instrument_file


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (format_rcc(64, 1024) + format_rcc(8, 11), "2 <Code_Summary> sections"),
        ("Code Class,Name,S1,S2\n,ACTB,100,200\n,GZMB,10,20\n", "'Code Class'.*empty"),
        ("Chip Run Filename,a.bml\nID,Name,rConc,Value\nS1,P1,1,30\nS2,P2,2,31\n", "BioMark"),
    ],
    ids=["concatenated RCC files", "empty code classes", "BioMark"],
)
def test_file_that_would_be_misread_is_rejected(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_instrument_file(tmp_path, text)


PLATE_GRID = ",1,2,3,4,5,6,7,8,9,10,11,12\n" + "".join(
    f"{row}{',25.5' * 12}\n" for row in "ABCDEFGH"
)
UNSUPPORTED_FILES = {
    "LightCycler 480": "Include,Color,Pos,Name,Cp\nTrue,255,A1,Sample 1,16.1\nTrue,255,A2,S2,17\n",
    "RDML": '<?xml version="1.0"?>\n<rdml version="1.2">\n</rdml>\n',
    "headed Target": "Well,Sample,Ct\nA1,P1,20\nA2,P2,21\n",
    "headed Sample or Target": "No.,Name,Type,Ct,Rep. Ct\n1,P1,Unknown,20,20\n2,P2,Unknown,21,21\n",
    "headed Sample among": "group,gene,cq\na,ACTB,20\nb,ACTB,21\n",
    "headed Ct": "Well,Fluor,Target,Sample,Tm\nA1,FAM,ACTB,P1,80\nA2,FAM,ACTB,P2,81\n",
    "by cycle": CURVES,
    "plate grid": PLATE_GRID,
    "without a header": "1,A1,P1,ACTB,Target,20\n2,A2,P2,ACTB,Target,21\n",
    "side by side": "Sample,Target,Ct,Sample,Target,Ct\nP1,ACTB,20,P2,ACTB,21\n",
    "second table of wells": RESULTS + "Pos,Name,Cp\nA1,P3,20\n",
    "different separators": RESULTS * 2 + RESULTS.replace(",", "\t"),
    "has 4 cells": "Sample,Target,Ct\nP1,ACTB,20.5\nP2,ACTB,21,5\n",
    "has 5 cells": WIDE.replace("P2,28,", "P2,28,5,"),
    "truncated": RESULTS.removesuffix("9.0,1\n"),
    "Biological Set Name": (
        "Well,Fluor,Target,Content,Sample,Biological Set Name,Cq\n"
        "A1,FAM,ACTB,Unkn,P1,day 1,20\nA2,FAM,ACTB,Unkn,P1,day 2,21\n"
    ),
    "no column of names": "A,B,C\n20.15,Undetermined,25.1\n21.25,30.2,26.1\n",
    "several samples": "Target,Ct\nA,20\nB,Undetermined\nA,23\nB,30\nA,24\nB,33\n",
    "none headed Name": "CodeClass,S1,S2\nEndogenous,10,20\nHousekeeping,30,40\n",
    "second header": "Code Class,Name,1\nEndogenous,A,9\nCode Class,Name,2\nEndogenous,A,20\n",
}


@pytest.mark.parametrize("message", UNSUPPORTED_FILES)
def test_unsupported_instrument_file_is_rejected_with_its_cause(tmp_path, message):
    with pytest.raises(InputError) as error:
        read_instrument_file(tmp_path, UNSUPPORTED_FILES[message])
    assert message in str(error.value).replace(str(tmp_path), "")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("stepone_std.rdml", "is an RDML file"),
        ("BioMark_sample.csv", "is a Fluidigm BioMark export"),
        ("LightCycler_sample.txt", "LightCycler 480 export, which names no target"),
    ],
)
def test_real_unsupported_export_is_rejected_by_name(real_data, name, message):
    with pytest.raises(InputError, match=message):
        read_expression(real_data / "instruments" / name)
