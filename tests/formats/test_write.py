import numpy as np
import pandas as pd

from sigmeta.formats.write import write_table


def test_numbers_have_six_digits_and_missing_values_none(tmp_path):
    frame = pd.DataFrame(
        {"gene": ["007", None], "n": [1234567, 2], "x": [-1 / 3, np.nan], "mixed": [2 / 3, "all"]},
        index=["unused", "index"],
    )
    write_table(frame, tmp_path / "new" / "t.tsv")
    text = (tmp_path / "new" / "t.tsv").read_text()
    assert text == "gene\tn\tx\tmixed\n007\t1234567\t-0.333333\t0.666667\n\t2\t\tall\n"


def test_text_is_never_a_formula(tmp_path):
    formulas, harmless = ["=1+1", " @SUM(A1)", "+cmd", "-2+3"], ["ER+", "-1", "-", 'a\t"b"']
    frame = pd.DataFrame({"=name": formulas + harmless})
    write_table(frame, tmp_path / "t.tsv")
    actual = pd.read_csv(tmp_path / "t.tsv", sep="\t").to_dict("list")
    assert actual == {"'=name": [f"'{cell}" for cell in formulas] + harmless}
    assert frame["=name"][0] == "=1+1"
