"""Tables of Ct values with samples on one axis and targets on the other."""

import numpy as np
import pytest

from sigmeta import InputError
from tests.instrument_files import (
    WIDE,
    read_instrument_file,
)


def test_discordant_wells_give_missing_value_and_outlier_is_reported(tmp_path):
    actual = read_instrument_file(tmp_path, WIDE.replace("24.6", "29.6"))
    assert actual.isna().sum(axis=None) == 1 and np.isnan(actual.loc["P1", "CXCL9"])
    with pytest.raises(InputError, match="sample 'P2', target 'GZMB': '3l' is not a Ct"):
        read_instrument_file(tmp_path, WIDE.replace(",31,", ",3l,"))


def test_wide_table_is_read_past_a_section_line(tmp_path):
    text = WIDE + "[Plate 8]\nSample,CXCL9,GZMB,ACTB\nP3,20,21,22\n"
    assert list(read_instrument_file(tmp_path, text).index) == ["P1", "P2", "P3"]


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        ("Gene,Ct\nACTB,20\nGZMB,25\n", (1, 2)),
        ("Gene,CT,KO\nACTB,20,21\nACTB,20.2,21.2\nGZMB,25,26\nGZMB,25.2,26.2\n", (2, 2)),
        ("Well,Sample,CP,ACTB\nA1,P1,Undetermined,20\nA2,P2,30,21\n", (2, 2)),
        ("ACTB,GZMB\nP1,20,Undetermined\nP2,21,\n", (2, 2)),
    ],
    ids=["one sample", "sample named CT", "gene named CP", "row names from R"],
)
def test_ct_matrix_that_resembles_an_export_is_read(tmp_path, text, shape):
    expression = read_instrument_file(tmp_path, text, scale="ct", known_genes=["ACTB", "GZMB"])
    assert expression.shape == shape
