"""Assay design, anchoring, prediction and export, on simulated data."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from sigmeta import InputError, anchor, evaluate_cohorts, export, load_model, predict, save_model
from tests.exports.runners import assert_same_predictions, run_r_export, run_workbook_export
from tests.factories import (
    OUTCOMES,
    SIGNAL_GENE_COUNT,
    fit_without_last_cohort,
    make_expression_frame,
    make_synthetic_study,
    simulate_ct_values,
)
from tests.workflow.cli_helpers import run_sigmeta

OUTCOME_CLASSES = OUTCOMES | {"odd names": ('=a"\\', "β'); stop(#")}
FAST_SETTINGS = {
    "methods": ["m_elastic_net"],
    "lambda1_count": 5,
    "evaluation": {"folds": 3, "panel_sizes": []},
}


def make_assay_study(outcome_type):
    return make_synthetic_study(
        (48, 48, 60), classes=OUTCOME_CLASSES[outcome_type], effect=2, validation=1
    )


def evaluate_assay(study, **assay):
    y = study.samples[study.outcome.truth_columns].squeeze()
    return evaluate_cohorts(
        make_expression_frame(study),
        y,
        study.cohorts,
        validation="C2",
        assay={"genes": 8} | assay,
        **FAST_SETTINGS,
    )


@cache
def get_cached_results(outcome_type):
    return evaluate_assay(make_assay_study(outcome_type))


def simulate_laboratory_data(outcome_type):
    """Return the assay model, and the last cohort's Ct values and outcomes."""
    study, model = make_assay_study(outcome_type), get_cached_results(outcome_type).models["assay"]
    rows = study.cohorts == "C2"
    ct_values = simulate_ct_values(
        make_expression_frame(study, rows)[model.genes], np.random.default_rng(0)
    )
    return model, ct_values, study.samples[rows].set_index("sample")


@pytest.mark.parametrize("outcome_type", OUTCOMES)
def test_assay_selects_planted_genes_and_predicts_only_after_anchoring(outcome_type):
    tables, (model, ct_values, sheet) = (
        get_cached_results(outcome_type).tables,
        simulate_laboratory_data(outcome_type),
    )
    assert tables["assay"]["role"].tolist() == ["target"] * 8 + ["reference"] * 3
    planted = tables["assay"]["gene"] < f"G{SIGNAL_GENE_COUNT:04}"
    assert planted[:8].sum() >= 5 and not planted[8:].any()
    estimate = tables["estimate"].query("evaluation == 'validation'")["estimate"]
    assert estimate.iloc[1] > estimate.iloc[0] - 0.06
    validation_predictions = tables["predictions"].query(
        "method == 'assay' and evaluation == 'validation'"
    )
    for table in (validation_predictions, model.predict(-ct_values)):
        assert table[model.outcome.prediction_columns].isna().all(axis=None)
        assert table.filter(like="score").notna().all(axis=None)
        assert table["note"].str.contains("sigmeta anchor").all()

    with pytest.raises(InputError, match="case mix"):
        anchor(model, -ct_values[:12])
    predictions = anchor(model, -ct_values[:12], sheet).predict(-ct_values[12:]).join(sheet)
    if "label" in predictions:
        assert (predictions["predicted"] == predictions["label"]).mean() > 0.9
    elif "value" in predictions:
        assert (predictions["predicted"] - predictions["value"]).mean() == pytest.approx(0, abs=3)
    else:
        assert 0.25 < (predictions["risk"] > 0).mean() < 0.75
        assert {"high", "low"} <= set(predictions["risk_group"])


def test_anchoring_accepts_single_class_batch_or_explicit_case_mix():
    model, ct_values, sheet = simulate_laboratory_data("two classes")
    skewed_rows = [*range(0, 18, 2), 1]
    for anchored_model in (
        anchor(model, -ct_values[:20:2], sheet),
        anchor(model, -ct_values.iloc[skewed_rows], case_mix=["a=90%"]),
    ):
        assert (
            anchored_model.predict(-ct_values[20:])["predicted"] == sheet["label"][20:]
        ).mean() > 0.9
    with pytest.raises(InputError, match="wrong way round"):
        anchor(model, ct_values[:16], sheet)


def test_held_out_samples_do_not_affect_assay():
    study = make_assay_study("two classes")
    study.X[96:] = np.random.default_rng(0).permuted(study.X[96:], axis=0)
    pd.testing.assert_frame_equal(
        evaluate_assay(study).tables["assay"], get_cached_results("two classes").tables["assay"]
    )
    noise = evaluate_assay(make_synthetic_study((40, 40, 40), genes=1500, effect=0)).tables[
        "estimate"
    ]
    assert noise.query("method == 'assay'")["estimate"].mean() == pytest.approx(0.5, abs=0.1)


def test_assay_uses_explicit_references_and_substitute():
    study, references = make_assay_study("two classes"), ["G0100", "g0101"]
    first = evaluate_assay(study, references=references).tables["assay"]
    second = evaluate_assay(study, references=references, substitute=first["gene"][0]).tables[
        "assay"
    ]
    assert second["gene"].tolist() == [
        first["substitute"][0],
        *first["gene"][1:8],
        "G0100",
        "G0101",
    ]
    with pytest.raises(InputError, match="'GAPDH', which the training cohorts do not"):
        evaluate_assay(study, references="GAPDH")


@pytest.mark.parametrize("form", ["arrays", "log ratios"])
@pytest.mark.parametrize("outcome_type", OUTCOMES)
def test_anchored_score_is_independent_of_batch(tmp_path, outcome_type, form):
    study = make_assay_study(outcome_type)
    model, X = (
        fit_without_last_cohort(study, "m_elastic_net").predictor_,
        make_expression_frame(study)[96:],
    )
    sheet = study.samples.set_index("sample")
    if form == "log ratios":
        X = (X - X.iloc[0])[1:]
        with pytest.raises(InputError, match="case mix"):
            anchor(model, X[1:])
    save_model(anchor(model, X[:12], sheet if form == "log ratios" else None), tmp_path / "own.npz")
    anchored_model = load_model(tmp_path / "own.npz")
    batch_predictions = anchored_model.predict(X[12:])
    assert anchored_model.predict(X[:11:-1])[::-1].equals(
        batch_predictions
    ) and anchored_model.predict(X[20:21]).equals(batch_predictions[8:9])
    assert (
        anchored_model.outcome.compute_metrics(batch_predictions.join(sheet))[
            anchored_model.outcome.primary_metric
        ]
        > 0.65
    )
    if "label" in sheet:
        assert (
            batch_predictions["predicted"] == sheet["label"][batch_predictions.index]
        ).mean() > 0.85
    with pytest.raises(InputError, match="Add `assay"):
        export(anchored_model, tmp_path / "own.csv")


def add_ct_errors(ct_values):
    """Add an undetected target and reference, a drifted reference, a missing value and a typo."""
    ct_values = ct_values[12:24].round(4).astype(object)
    ct_values.iloc[0, 0] = ct_values.iloc[1, -1] = "Undetermined"
    ct_values.iloc[2, -2] += 12
    ct_values.iloc[3, 1] = None
    ct_values.iloc[4, 2] -= 19
    return ct_values


@pytest.fixture(params=OUTCOME_CLASSES)
def anchored(request, tmp_path):
    """Return the path of a CLI-anchored model, Ct values with errors, and their predictions."""
    model, ct_values, sheet = simulate_laboratory_data(request.param)
    save_model(model, tmp_path / "assay.npz")
    ct_values[:12].to_csv(tmp_path / "batch.csv")
    sheet[model.outcome.truth_columns].to_csv(tmp_path / "sheet.csv")
    options = "--scale", "ct", "--samples", "sheet.csv", "--output", "lab.npz"
    assert "may be off by" in run_sigmeta(tmp_path, "anchor", "assay.npz", "batch.csv", *options)
    add_ct_errors(ct_values).to_csv(tmp_path / "new.csv")
    predictions = predict(tmp_path / "lab.npz", tmp_path / "new.csv").drop(
        columns=model.outcome.truth_columns
    )
    assert predictions.filter(like="score").iloc[:, 0].isna().tolist() == [
        False,
        *[True] * 4,
        *[False] * 7,
    ]
    assert predictions["note"][:5].str.contains("undetected|reference|no value|is far from").all()
    add_ct_errors(ct_values)[1:2].to_csv(tmp_path / "one.csv")
    assert (
        predict(tmp_path / "lab.npz", tmp_path / "one.csv")["note"].item() == predictions["note"][1]
    )
    return tmp_path / "lab.npz", add_ct_errors(ct_values), predictions


def test_each_export_equals_predict(anchored, tmp_path):
    model, ct_values, expected = anchored
    export(model, tmp_path / "assay.csv")
    table = pd.read_csv(tmp_path / "assay.csv")
    weights, level = table.filter(like="weight"), -ct_values[5:].astype(float)
    level = level.sub(level[table["gene"][table["role"] == "reference"]].mean(axis=1), axis=0)
    scores = (
        level.to_numpy() @ weights[:11].to_numpy()
        + weights[table["role"] == "intercept"].to_numpy()
    )
    assert scores == pytest.approx(expected.filter(like="score")[5:].to_numpy(), abs=1e-9)
    assert table["note"].str.contains("Trained on 96 samples from C0 and C1. .*Validation").any()

    for run_export in (run_r_export, run_workbook_export):
        assert_same_predictions(run_export(load_model(model), ct_values, tmp_path), expected)


@pytest.mark.parametrize("anchored", ["two classes"], indirect=True)
def test_evaluate_excludes_anchor_samples(anchored, tmp_path):
    simulate_laboratory_data("two classes")[1].to_csv(tmp_path / "all.csv")
    options = "all.csv", "--samples", "sheet.csv", "--output"
    assert "12 samples" in run_sigmeta(tmp_path, "evaluate", "lab.npz", *options, "lab")
    run_sigmeta(tmp_path, "evaluate", "assay.npz", *options, "plain", "--scale", "ct")
    anchored_row, unanchored = (
        pd.read_table(tmp_path / directory / "performance.tsv").iloc[0]
        for directory in ("lab", "plain")
    )
    assert (anchored_row["n"], unanchored["n"]) == (48, 60) and anchored_row["accuracy"] > 0.9
    assert unanchored["auc"] > 0.95 and "accuracy" not in unanchored


def test_anchoring_accepts_previous_gene_symbol():
    model, ct_values, sheet = simulate_laboratory_data("two classes")
    ct_values.columns = genes = np.array([*model.genes[:-1], "VEGFD"])
    model = replace(model, genes=genes, aligner=replace(model.aligner, genes=genes))
    current, previous = (
        anchor(model, -values, sheet)
        for values in (ct_values, ct_values.rename(columns={"VEGFD": "FIGF"}))
    )
    np.testing.assert_array_equal(previous.aligner.max_deviation, current.aligner.max_deviation)


def test_delta_ct_requires_explicit_scale(tmp_path):
    model, ct_values, _ = simulate_laboratory_data("two classes")
    ct_values.sub(ct_values.iloc[:, -3:].mean(axis=1), axis=0).to_csv(tmp_path / "delta.csv")
    with pytest.raises(InputError, match="State --scale"):
        predict(model, tmp_path / "delta.csv")
    scores = predict(model, tmp_path / "delta.csv", scale="ct")["score"]
    assert scores.tolist() == pytest.approx(model.predict(-ct_values)["score"].tolist())
