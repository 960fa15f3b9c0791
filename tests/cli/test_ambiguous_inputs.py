"""`--worksheet`, `--scale log10` and the size limits in the commands on saved models."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from sigmeta import InputError, evaluate_cohorts, load_model, predict, save_model
from sigmeta.cli.main import app
from tests.factories import make_expression_frame, make_synthetic_study

STUDY = make_synthetic_study(genes=120)
IS_NEW = STUDY.cohorts == "C2"
NEW_VALUES = make_expression_frame(STUDY, IS_NEW)
NEW_LABELS = STUDY.samples.set_index("sample").loc[NEW_VALUES.index, ["label"]]


@pytest.fixture(scope="module")
def assay_model():
    return evaluate_cohorts(
        make_expression_frame(STUDY, ~IS_NEW).assign(CRP=1.0),
        STUDY.samples["label"][~IS_NEW].to_numpy(),
        STUDY.cohorts[~IS_NEW],
        ignore="CRP",
        assay={"genes": 6},
        evaluation={"scheme": "none", "leave_one_cohort_out": False, "panel_sizes": []},
    ).models["assay"]


@pytest.mark.parametrize(
    "command",
    [
        "inspect x.xlsx",
        "predict model.npz x.xlsx --output output.tsv",
        "anchor model.npz x.xlsx --samples x.xlsx --worksheet samples=clinic --output output.npz",
        "evaluate model.npz x.xlsx --samples x.xlsx --worksheet samples=clinic --output output",
    ],
)
def test_worksheet_option_selects_table(tmp_path, monkeypatch, assay_model, command):
    monkeypatch.chdir(tmp_path)
    save_model(assay_model, "model.npz")
    with pd.ExcelWriter("x.xlsx") as writer:
        for name, table in {"old": NEW_VALUES[:2], "new": NEW_VALUES, "clinic": NEW_LABELS}.items():
            table.to_excel(writer, sheet_name=name)
    assert "--worksheet NAME" in str(CliRunner().invoke(app, command).exception)
    assert CliRunner().invoke(app, f"{command} --worksheet new").exception is None


def test_assay_panel_in_log10_requires_scale(tmp_path, assay_model):
    panel = NEW_VALUES[assay_model.genes] + 3
    panel.to_csv(tmp_path / "log2.csv")
    (panel * np.log10(2)).to_csv(tmp_path / "log10.csv")
    with pytest.raises(InputError, match="`scale: log10`"):
        predict(assay_model, tmp_path / "log10.csv")
    pd.testing.assert_frame_equal(
        predict(assay_model, tmp_path / "log10.csv", scale="log10"),
        predict(assay_model, tmp_path / "log2.csv"),
    )


def test_model_with_huge_array_header_is_rejected(tmp_path):
    path = tmp_path / "model.npz"
    np.savez(path, format_version=2, description=json.dumps({"array": "x"}))
    with zipfile.ZipFile(path, "a") as archive, archive.open("x.npy", "w") as member:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**15,)}
        np.lib.format.write_array_header_1_0(member, header)
    with pytest.raises(InputError, match="is damaged"):
        load_model(path)
