"""The names in a saved model are a file format, whatever the classes are called in Python."""

from dataclasses import fields, make_dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from sigmeta import load_model, predict, save_model
from sigmeta.model.stored_names import STORED_TYPES

FORMAT_1_DIRECTORY = Path(__file__).with_name("format1")


def test_stored_names_are_unchanged():
    lines = Path(__file__).with_name("stored_names.txt").read_text().splitlines()
    expected = {name: set(field_names) for name, *field_names in map(str.split, lines)}
    assert {name: set(attributes) for name, (_, attributes) in STORED_TYPES.items()} == expected


def test_every_attribute_has_a_stored_name():
    for stored_class, attributes in STORED_TYPES.values():
        assert sorted(attributes.values()) == sorted(field.name for field in fields(stored_class))


def test_renaming_a_class_and_its_attribute_changes_no_file(monkeypatch, tmp_path):
    path = Path(__file__).with_name("format2") / "binary_assay.npz"
    save_model(model := load_model(path), tmp_path / "expected.npz")
    renamed_class = make_dataclass(
        "Threshold",
        ["value"],
        namespace={"calibrate_scores": lambda self, scores, aligned: scores - self.value},
    )
    monkeypatch.setitem(STORED_TYPES, "Cutoff", (renamed_class, {"score": "value"}))
    save_model(renamed_model := load_model(path), tmp_path / "actual.npz")
    assert renamed_model.calibrator == renamed_class(model.calibrator.score)
    with np.load(tmp_path / "actual.npz") as actual, np.load(tmp_path / "expected.npz") as expected:
        assert actual["description"] == expected["description"]


@pytest.mark.parametrize(
    "path", sorted(FORMAT_1_DIRECTORY.glob("*.npz")), ids=lambda path: path.stem
)
def test_format_1_model_gives_stored_predictions_after_saving_again(path, tmp_path):
    save_model(load_model(path), tmp_path / "model.npz")
    expected = pd.read_table(path.with_suffix(".tsv"), dtype={"predicted": str})
    actual = predict(tmp_path / "model.npz", FORMAT_1_DIRECTORY / "new.tsv")
    pd.testing.assert_frame_equal(actual[expected.columns], expected, rtol=1e-5)
