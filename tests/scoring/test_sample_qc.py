"""Quality control of new samples that differ from the training data."""

import numpy as np
import pandas as pd
import pytest

from sigmeta import InputError, SignatureModel, predict, read_expression
from tests.factories import fit_without_last_cohort, make_expression_frame, make_synthetic_study
from tests.real_studies import load_study, make_colorectal_config

STUDY = make_synthetic_study((40, 40, 30), genes=600, effect=2)
X_NEW, LABELS = (
    make_expression_frame(STUDY, STUDY.cohorts == "C2"),
    STUDY.samples["label"].to_numpy()[80:],
)
RNG = np.random.default_rng(0)


@pytest.fixture(scope="module")
def model():
    return fit_without_last_cohort(STUDY, max_genes=12).predictor_


def predict_from_file(model, directory, values, **read_options):
    values.T.to_csv(directory / "new.csv", index_label="gene")
    return predict(model, directory / "new.csv", **read_options).set_index("sample")


def test_valid_samples_have_no_note(model):
    assert (model.predict(X_NEW)["note"] == "").all()


@pytest.mark.parametrize("genes", [600, 12])
def test_delta_ct_requires_explicit_scale(model, tmp_path, genes):
    ct_values = 7 - X_NEW.iloc[:, :genes]
    with pytest.raises(InputError, match="--scale ct"):
        predict_from_file(model, tmp_path, ct_values)
    assert (
        np.mean(predict_from_file(model, tmp_path, ct_values, scale="ct")["predicted"] == LABELS)
        > 0.9
    )


@pytest.mark.parametrize("linear", [False, True])
@pytest.mark.parametrize(
    "corrupt_row",
    [
        lambda row: 0 * row,
        lambda row: np.nan * row,
        lambda row: RNG.permutation(row),
        lambda row: row.max() + row.min() - row,
        lambda row: np.where(np.arange(600) < 20, row, np.nan),
    ],
    ids=["all zero", "empty", "shuffled", "upside down", "sparse"],
)
def test_corrupt_array_affects_only_its_row(model, tmp_path, corrupt_row, linear):
    values = 2**X_NEW if linear else X_NEW.copy()
    expected = predict_from_file(model, tmp_path, values[1:])
    values.iloc[0] = corrupt_row(values.iloc[0].to_numpy())
    predictions = predict_from_file(model, tmp_path, values)
    assert (
        predictions["note"].iloc[0]
        and predictions[["predicted", "probability"]].iloc[0].isna().all()
    )
    pd.testing.assert_frame_equal(predictions[1:], expected)


def test_unscored_sample_has_no_predicted_class():
    values = X_NEW.copy()
    values.iloc[0] = 0
    calls = fit_without_last_cohort(STUDY).predict(values)
    assert calls[0] is None and np.mean(calls[1:] == LABELS[1:]) > 0.9


def test_shuffled_gene_names_give_note_and_low_confidence(model):
    predictions = model.predict(X_NEW.set_axis(RNG.permutation(X_NEW.columns), axis=1))
    assert (
        predictions["note"].str.contains("names").all()
        and predictions["probability"].between(0.25, 0.75).all()
    )


def test_synovium_is_flagged_and_colon_on_another_platform_is_not(real_data):
    study = load_study(real_data, make_colorectal_config(real_data))
    model = (
        SignatureModel()
        .fit(make_expression_frame(study), study.samples["label"], study.cohorts)
        .predictor_
    )
    synovium = predict(
        model, real_data / "mirror/GSE55235_series_matrix.txt.gz", real_data / "mirror/GPL96.txt.gz"
    )
    assert synovium["note"].str.contains("another tissue").all()
    assert synovium["probability"].between(0.25, 0.75).all()
    for name in ("GSE4045", "TCGA_COAD"):
        colon = read_expression(real_data / f"benchmark/expression/{name}.tsv.gz")[0]
        assert (model.predict(colon)["note"] != "").mean() < 0.05


def test_panel_with_unverifiable_direction_requires_explicit_scale(model, tmp_path):
    centred = (X_NEW.mean() - X_NEW).iloc[:, :12]
    with pytest.raises(InputError, match="whether higher means more"):
        predict_from_file(model, tmp_path, centred)
    assert (
        np.mean(predict_from_file(model, tmp_path, centred, scale="ct")["predicted"] == LABELS)
        > 0.9
    )


def test_failed_qpcr_sample_is_not_scored(model, tmp_path):
    ct_values = 35 - X_NEW.iloc[:, :12]
    ct_values.iloc[0, 1:] = 40
    predictions = predict_from_file(model, tmp_path, ct_values, scale="ct")
    assert list(predictions["predicted"].isna()) == [True] + [False] * 29
