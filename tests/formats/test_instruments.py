"""What the instrument readers have in common, and real exports."""

import numpy as np
import pytest

from sigmeta import InputError
from sigmeta.formats.read import read_datasets
from tests.instrument_files import CFX, EXPECTED_CT, SUMMARY, WELLS, WIDE, read_instrument_file

QUANTSTUDIO = (
    "* Block Type = 96-Well Block (0.2mL)\n* Chemistry = TAQMAN\n\n[Results]\n"
    "Well\tOmit\tSample Name\tTarget Name\tTask\tC\u0442\tCt Mean\n"
    + "".join(
        f"{position}\tfalse\t{s}\t{g}\tUNKNOWN\t{ct}\t1\n"
        for position, (s, g, ct) in enumerate(WELLS)
    )
    + "20\ttrue\tP2\tACTB\tUNKNOWN\t19.8\t1\n21\tfalse\tmix\tACTB\tNTC\t38\t\n22\tfalse\t\t\t\t\t\n"
    + "\nAnalysis Type\tSingleplex\n"
    + "[Amplification Data]\nWell\tCycle\tTarget Name\tRn\n1\t1\tACTB\t3\n"
)
NAMES_IN_LAST_COLUMN = (
    "CXCL9,GZMB,ACTB,Sample\n24.5,Undetermined,18,P1\n28,31,19,P2\n52.5,31,37,Total\n"
)
TRANSPOSED = (
    "gene\tP1\tP1\tP2\nCXCL9\t24.4\t24.6\t28\nGZMB\tUndetermined\tNo Ct\t31\nACTB\t18\t18\t19\n"
)


@pytest.mark.parametrize("text", [QUANTSTUDIO, CFX, WIDE, TRANSPOSED, NAMES_IN_LAST_COLUMN])
def test_ct_files_give_one_value_for_each_sample_and_gene(tmp_path, text):
    actual = -read_instrument_file(tmp_path, text)
    assert actual.round(9).to_dict("index") == EXPECTED_CT


@pytest.mark.parametrize(
    "text",
    [
        "Sample;Target;Ct\nP1;ACTB;24,301\nP1;ACTB;24,303\n",
        "Sample,Target,Ct 1,Ct 2\nP1,ACTB,24.301,24.303\n",
        "Sample,Target,C?,C? Mean\nP1,ACTB,24.302,30\n",
        "Sample,Target,Ct\nP\u00a01,ACTB,24.301\nP 1,ACTB,24.303\n",
        SUMMARY.replace("P2,ACTB,19\n", "") + "Sample,Target,Ct\nP1,CXCL9,24.302\n",
        "[Plate 1]\nSample,Target,Ct\nP1,A,24.301\n[Plate 2]\nSample,Target,Ct\nP1,A,24.303\n",
        "Sample,Target,Ct\nP1,ACTB,24.302\nSample,Target,Delta Ct\nP1,ACTB,24\n",
        "Sample,Target,Task,Ct\n800,ACTB,STANDARD,24.302\n,ACTB,NTC,Undetermined\n",
        "Gene,P1\nACTB,24.301\nACTB,24.303\nTotal,Undetermined\n",
    ],
    ids=[
        "decimal comma", "replicate columns", "ANSI heading", "no-break space", "summary first",
        "replicate plates", "table without Ct", "only standards", "total row",
    ],
)  # fmt: skip
def test_layout_variation_gives_one_mean_ct(tmp_path, text):
    np.testing.assert_allclose(read_instrument_file(tmp_path, text), [[-24.302]])


@pytest.mark.parametrize(("first", "second"), [("a1", "A1"), ("12", "12.0")])
@pytest.mark.parametrize(
    "template",
    [
        "Sample,Target,Ct\n{},ACTB,20\n{},ACTB,20.5\n",
        "Sample,A,B\n{},20,Undetermined\n{},20.5,30\n",
    ],
    ids=["wells", "matrix"],
)
def test_similar_sample_names_are_not_merged(tmp_path, template, first, second):
    with pytest.raises(InputError, match=f"'{first}', '{second}'"):
        read_instrument_file(tmp_path, template.format(first, second))


@pytest.mark.parametrize(
    ("pattern", "shape", "sample", "gene", "expected"),
    [
        ("*example08.xlsx", (6, 7), "13May2022-Rh-1", "TJP-1 Rhesus", 26.776),
        ("*example11.xlsx", (5, 2), "6400", "RNaseP", 25.572),
        ("*example04.txt", (2, 1), "5K", "RNase P", 27.211),
        ("*test04.txt", (1, 1), "800", "RNaseP", (30.155 + 30.2) / 2),
        ("*example05.txt", (4, 1), "Lung", "TGF-B", 30.147),
        ("*example06.txt", (2, 2), "Lung", "TGF-B", 30.149),
        ("071415*", (26, 1), "m1", "IH", 31.281),
        ("CFX*", (47, 3), "1-SI1", "PYY", 31.815),
        ("SDS*", (1, 191), "Sample01", "Gene1", 11.704),
        ("username*", (6, 3), "control.condition 1", "gene.of.interest.1", 28.028),
        ("cal.exp*", (96, 1), "Sample 1", "None", 27.83),
        ("example.RCC", (1, 340), "example", "COL1A1", 47179),
        ("SKMEL2*", (1, 192), "SKMEL2-DMSO-8h-R1_04", "TP53", 347),
        ("GSE117751*", (42, 451), "GSM3308226", "ABCB1", 96),
        ("mRNA_TCDD.txt", (25, 54), "HW1D.a", "Ahrr", 10),
    ],
)
def test_real_export_has_expected_value(real_data, pattern, shape, sample, gene, expected):
    [dataset] = read_datasets(list((real_data / "instruments").glob(pattern)))
    assert dataset.values.shape == shape
    assert dataset.values.loc[sample, gene] == pytest.approx(expected, abs=1e-3)
