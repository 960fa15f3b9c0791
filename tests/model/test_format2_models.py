"""Models that commit 6c82337 saved give the predictions that it gave."""

from pathlib import Path

import pandas as pd
import pytest

from sigmeta import load_model, predict, save_model

MODEL_DIRECTORY = Path(__file__).with_name("format2")
MODEL_PATHS = sorted(MODEL_DIRECTORY.glob("*.npz"))


def predict_stored_input(model_path, name):
    outcome, *variants = name.split("_")
    if "assay" in variants:
        return predict(model_path, MODEL_DIRECTORY / f"{outcome}_ct.tsv", scale="ct")
    sheet = MODEL_DIRECTORY / f"{outcome}_covariates.tsv" if "combined" in variants else None
    return predict(model_path, MODEL_DIRECTORY / f"{outcome}_expression.tsv", samples=sheet)


def assert_stored_predictions(model_path, name):
    expected = pd.read_csv(MODEL_DIRECTORY / f"{name}.tsv", sep="\t")
    actual = predict_stored_input(model_path, name)
    assert list(actual["note"] != "") == list(expected.pop("note").notna())
    pd.testing.assert_frame_equal(actual[expected.columns], expected, check_dtype=False, rtol=1e-6)


def test_all_stored_models_are_present():
    assert len(MODEL_PATHS) == 25


@pytest.mark.parametrize("path", MODEL_PATHS, ids=lambda path: path.stem)
def test_format_2_model_gives_stored_predictions(path):
    assert_stored_predictions(path, path.stem)


@pytest.mark.parametrize("path", MODEL_PATHS, ids=lambda path: path.stem)
def test_format_2_model_gives_stored_predictions_after_saving_again(path, tmp_path):
    save_model(load_model(path), tmp_path / "model.npz")
    assert_stored_predictions(tmp_path / "model.npz", path.stem)
