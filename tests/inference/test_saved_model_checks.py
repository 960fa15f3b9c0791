"""What a saved model checks: training samples, the anchor's platform and the time unit."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from sigmeta import InputError, anchor, evaluate_cohorts, load_model, predict, save_model
from sigmeta.cli.main import app
from sigmeta.cohorts.cohort import Cohort
from sigmeta.config.cohort import CohortConfig
from sigmeta.evaluation.external_validation import score_cohort
from sigmeta.inference.reading import get_outcome_keys
from tests.exports.runners import run_r_export
from tests.factories import OUTCOMES, make_expression_frame, make_synthetic_study

FORMAT_2_DIRECTORY = Path(__file__).parents[1] / "model/format2"
METHODS = ["m_elastic_net", "assay"]


@cache
def train_models(kind):
    """Return the models of rows 0 to 95, and the values and outcomes of all 196 rows."""
    study = make_synthetic_study((48, 48, 100), classes=OUTCOMES[kind], effect=2)
    X, outcomes = (
        make_expression_frame(study),
        study.samples.set_index("sample")[study.outcome.truth_columns],
    )
    results = evaluate_cohorts(
        X[:96],
        outcomes[:96].squeeze(),
        study.cohorts[:96],
        methods=METHODS[:1],
        lambda1_count=8,
        assay={"genes": 8},
        evaluation={"scheme": "none", "panel_sizes": [], "leave_one_cohort_out": False},
    )
    return results.models, X, outcomes


def evaluate_frame(model, X, outcomes):
    samples = outcomes.loc[X.index].assign(patient=X.index, split="train", time_unit="")
    cohort = Cohort("new", X, samples, pd.DataFrame(index=X.index), {}, "new", True)
    entry = CohortConfig(name="new", expression="X", **get_outcome_keys(model.outcome))
    return score_cohort(model, "model", cohort, entry)


def run_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output


def get_model_genes(model):
    return model.genes if model.is_assay else model.signature["gene"]


@pytest.mark.parametrize("change", ["rounded", "sample offsets", "cut", "batch corrected"])
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", OUTCOMES)
def test_changed_training_samples_are_recognised(kind, method, change):
    models, X, outcomes = train_models(kind)
    model, rng = models[method], np.random.default_rng(0)
    if change == "batch corrected":
        X = (X[:48] - X[:48].mean()) * rng.uniform(0.7, 1.4, X.shape[1]) + X[96:].mean()
        with pytest.raises(InputError, match="Nothing is left to score"):
            evaluate_frame(model, X.round(3), outcomes)
        return
    X = X.iloc[[3, 50, 51, *range(96, 136)]]
    X = {
        "rounded": X.round(2),
        "sample offsets": X + rng.normal(size=(len(X), 1)),
        "cut": X[get_model_genes(model)].round(2),
    }[change]
    scores = evaluate_frame(model, X, outcomes)
    assert list(scores.files["predictions"]["sample"]) == list(X.index[3:])
    assert scores.findings[0].is_warning


@pytest.mark.parametrize("method", METHODS)
def test_new_samples_pass_and_changed_anchor_samples_do_not(method):
    models, X, outcomes = train_models("two classes")
    finding = evaluate_frame(models[method], X[96:], outcomes).findings[0]
    assert not finding.is_warning and (finding.is_applied or method == "assay")
    anchored = anchor(models[method], X[96:104], outcomes)
    scores = evaluate_frame(anchored, X[96:].round(2), outcomes)
    assert list(scores.files["predictions"]["sample"]) == list(X.index[104:])


def test_training_samples_are_recognised_after_a_monotone_transformation():
    models, X, outcomes = train_models("two classes")
    X = X.iloc[[3, 50, *range(96, 136)]].rank(axis=1, pct=True)
    scores = evaluate_frame(models["m_elastic_net"], X, outcomes)
    assert list(scores.files["predictions"]["sample"]) == list(X.index[2:])


def test_audit_is_not_applied_with_too_few_genes():
    study = make_synthetic_study((48, 48, 40), effect=2)
    X, outcomes = make_expression_frame(study), study.samples.set_index("sample")[["label"]]
    model = evaluate_cohorts(
        X[:96],
        outcomes["label"][:96],
        study.cohorts[:96],
        methods=METHODS[:1],
        lambda1_count=3,
        assay={"genes": 2, "references": 1},
        evaluation={"scheme": "none", "panel_sizes": [], "leave_one_cohort_out": False},
    ).models["assay"]
    assert not evaluate_frame(model, X[96:], outcomes).findings[0].is_applied
    with pytest.raises(InputError, match="Nothing is left to score"):
        evaluate_frame(model, X[:48], outcomes)


def test_report_of_an_older_model_does_not_claim_unseen_samples(tmp_path):
    expression = FORMAT_2_DIRECTORY / "binary_expression.tsv"
    stored = pd.read_table(FORMAT_2_DIRECTORY / "binary.tsv")
    stored.assign(label=stored["predicted"])[["sample", "label"]].to_csv(
        tmp_path / "sheet.csv", index=False
    )
    options = "--samples", tmp_path / "sheet.csv", "--output", tmp_path / "report"
    output = run_command("evaluate", FORMAT_2_DIRECTORY / "binary.npz", expression, *options)
    audits = pd.read_table(tmp_path / "report/audits.tsv", index_col="audit")
    assert not audits["applied"]["Samples from training"]
    for text in (output, (tmp_path / "report/report.html").read_text()):
        assert "external validation" not in text and "no part in training" not in text
        assert "may include training samples" in text


@pytest.mark.parametrize("method", METHODS)
def test_saved_model_has_no_sample_name_or_value(tmp_path, method):
    models, X, outcomes = train_models("two classes")
    save_model(anchor(models[method], X[96:108], outcomes), tmp_path / "model.npz")
    with np.load(tmp_path / "model.npz") as stored:
        for array in stored.values():
            if array.dtype.kind == "f":
                assert not np.isin(array, X.to_numpy()).any()
            else:
                assert not any(f"S{number}" in str(array.tolist()) for number in (1, 9))


def test_anchor_text_has_no_name_of_an_unusable_sample():
    models, X, outcomes = train_models("two classes")
    X = X[96:108].copy()
    X.iloc[0] = np.nan
    text = anchor(models["assay"], X, outcomes).anchor.text
    assert "S96" not in text and "1 sample" in text


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", OUTCOMES)
def test_anchored_model_scores_only_samples_like_its_anchor(kind, method):
    models, X, outcomes = train_models(kind)
    anchored, X = anchor(models[method], X[96:116], outcomes), X[116:]
    class_count = max(len(OUTCOMES[kind] or ()), 2)
    for similar in (X, X[::class_count], X[1::class_count], X[:1]):
        assert anchored.assess_samples(similar).scored.all()
    other_platform = X + np.random.default_rng(1).normal(0, 2.2, X.shape[1])
    assessment = anchored.assess_samples(other_platform)
    assert not assessment.scored.any() and (assessment.notes != "").all()


def test_one_sample_of_another_platform_does_not_affect_other_rows():
    models, X, _ = train_models("two classes")
    anchored, X = anchor(models["m_elastic_net"], X[96:116]), X[116:].copy()
    X.iloc[0] += np.random.default_rng(1).normal(0, 3, X.shape[1])
    assert list(anchored.assess_samples(X).scored) == [False, *[True] * 79]
    assert "unlike the anchor" in anchored.predict(X[:1])["note"].item()


@pytest.mark.parametrize("kind", ["two classes", "several classes"])
def test_r_export_rejects_the_samples_that_predict_rejects(tmp_path, kind):
    models, X, outcomes = train_models(kind)
    anchored, X = anchor(models["assay"], X[96:116], outcomes), X[116:][models["assay"].genes]
    X.iloc[:, :8] += np.random.default_rng(1).normal(size=(80, 8)) * np.linspace(0, 4, 80)[:, None]
    expected = anchored.predict(X)
    assert expected["note"].str.contains("unlike the anchor").any()
    np.testing.assert_allclose(
        run_r_export(anchored, X, tmp_path).filter(like="score"), expected.filter(like="score")
    )


@pytest.mark.parametrize("row_count", [1, 40])
def test_assay_anchored_on_counts_refuses_log_counts(tmp_path, row_count):
    models, X, outcomes = train_models("two classes")
    X = X[models["assay"].genes]
    save_model(models["assay"], tmp_path / "assay.npz")
    np.exp2(X[96:108]).round().to_csv(tmp_path / "anchor.csv")
    outcomes.to_csv(sheet := tmp_path / "sheet.csv")
    options = "--samples", sheet, "--output", (path := tmp_path / "lab.npz")
    run_command("anchor", tmp_path / "assay.npz", tmp_path / "anchor.csv", *options)
    X[108:][:row_count].to_csv(log_path := tmp_path / "log.csv")
    with pytest.raises(InputError, match="--scale"):
        predict(path, log_path)
    with pytest.raises(InputError, match="--scale"):
        run_command("evaluate", path, log_path, "--samples", sheet, "--output", tmp_path / "report")
    assert predict(path, log_path, scale="log")["probability"].notna().all()


@pytest.mark.parametrize("factor", [1 / 30, 1 / 12, 12, 30])
@pytest.mark.parametrize("method", METHODS)
def test_times_in_another_unit_are_refused(tmp_path, method, factor):
    models, X, outcomes = train_models("survival")
    model, X, outcomes = models[method], X[96:136], outcomes.assign(time=outcomes["time"] * factor)
    save_model(model, tmp_path / "model.npz")
    X.T.to_csv(tmp_path / "values.csv")
    outcomes.to_csv(tmp_path / "sheet.csv")
    arguments = tmp_path / "model.npz", tmp_path / "values.csv", "--samples", tmp_path / "sheet.csv"
    with pytest.raises(InputError, match="time_unit"):
        anchor(model, X, outcomes)
    with pytest.raises(InputError, match="time_unit"):
        run_command("anchor", *arguments, "--output", tmp_path / "lab.npz")
    with pytest.raises(InputError, match="time_unit"):
        run_command("evaluate", *arguments, "--output", tmp_path / "report")


@pytest.mark.parametrize("method", METHODS)
def test_weeks_for_months_are_refused(method):
    models, X, outcomes = train_models("survival")
    model, last_time = models[method], models[method].outcome.times[-1]
    # Follow-up ends just after the model's last time, so in weeks it is under six times as long.
    is_followed = outcomes["time"] <= 1.2 * last_time
    time = outcomes["time"].where(is_followed, 1.2 * last_time)
    outcomes = outcomes.assign(time=time, event=outcomes["event"].where(is_followed, 0))
    for function in (anchor, evaluate_frame):
        assert function(model, X[96:], outcomes)
        with pytest.raises(InputError, match="so their unit may be another"):
            function(model, X[96:], outcomes.assign(time=time * 4.35))


def test_stated_time_unit_is_refused_by_a_model_without_one():
    models, X, outcomes = train_models("survival")
    with pytest.raises(InputError, match=r"'weeks'.*no unit"):
        anchor(models["assay"], X[96:136], outcomes.assign(time_unit="weeks"))


@pytest.mark.parametrize("function", [anchor, evaluate_frame])
@pytest.mark.parametrize("method", METHODS)
def test_values_in_another_unit_are_refused(method, function):
    models, X, outcomes = train_models("continuous")
    for factor in (1 / 12, 12, 365):
        with pytest.raises(InputError, match="unit"):
            function(models[method], X[96:136], outcomes * factor)
    shuffled = outcomes.sample(frac=1, random_state=0).set_axis(outcomes.index)
    for valid in (outcomes, outcomes + outcomes.std(), shuffled):
        assert function(models[method], X[96:136], valid)


def test_stated_time_unit_is_converted(tmp_path):
    models, X, outcomes = train_models("survival")
    model, X = models["m_elastic_net"], X[96:136]
    model = replace(model, outcome=replace(model.outcome, unit="months"))
    in_years = outcomes.assign(time=outcomes["time"] / 12)
    save_model(model, tmp_path / "model.npz")
    X.T.to_csv(tmp_path / "values.csv")
    in_years.to_csv(tmp_path / "sheet.csv")
    options = "--samples", tmp_path / "sheet.csv", "--output", tmp_path / "lab.npz"
    run_command(
        "anchor", tmp_path / "model.npz", tmp_path / "values.csv", *options, "--time-unit", "years"
    )
    expected = anchor(model, X, outcomes).compute_scores(X)
    for anchored in (
        anchor(model, X, in_years.assign(time_unit="years")),
        load_model(tmp_path / "lab.npz"),
    ):
        np.testing.assert_allclose(anchored.compute_scores(X), expected, atol=1e-6)


def test_anchor_checks_outcomes_from_python():
    models, X, outcomes = train_models("two classes")
    model, X, outcomes = models["assay"], X[96:116], outcomes[96:116]
    with_missing = outcomes.copy()
    with_missing.iloc[:4] = None
    np.testing.assert_array_equal(
        anchor(model, X, with_missing).compute_scores(X),
        anchor(model, X, outcomes[4:]).compute_scores(X),
    )
    for invalid, message in [
        (outcomes.replace("b", "B"), "'B'"),
        (pd.concat([outcomes, outcomes[:1]]), "'S96'"),
        (outcomes.rename(columns={"label": "state"}), "'label'"),
    ]:
        with pytest.raises(InputError, match=message):
            anchor(model, X, invalid)
