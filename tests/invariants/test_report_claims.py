"""The report claims no more than the held-out samples show."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from sigmeta import evaluate_cohorts
from sigmeta.evaluation.estimates import pool_cohort_metrics
from sigmeta.outcomes import make_class_outcome
from sigmeta.reporting.study_page import render_study_page
from tests.factories import OUTCOMES, SIGNAL_GENE_COUNT, make_expression_frame, make_synthetic_study

SETTINGS = {
    "methods": ["m_elastic_net"],
    "lambda1_count": 5,
    "evaluation": {"scheme": "none", "panel_sizes": []},
}


def evaluate_study(study, **options):
    y = study.samples[study.outcome.truth_columns].squeeze().set_axis(study.samples["sample"])
    return evaluate_cohorts(make_expression_frame(study), y, study.cohorts, **SETTINGS | options)


def render_text(results):
    page = render_study_page(results._summary, [], {}, results._config, 1)
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page)).split())


@pytest.mark.parametrize("kind", OUTCOMES)
def test_gain_counts_its_samples_and_excludes_a_comparator_deficit(kind):
    study = make_synthetic_study((60, 60, 60), classes=OUTCOMES[kind])
    class_index = np.arange(180) % max(len(OUTCOMES[kind] or ()), 2)
    slope = np.repeat([8, -8, np.nan], 60)
    age = 50 + slope * class_index + np.random.default_rng(0).normal(0, 8, 180)
    results = evaluate_study(study, covariates=pd.DataFrame({"age": age}))
    [row] = results.tables["added_value"].itertuples()
    assert row.clinical < study.outcome.chance
    assert row.gain == pytest.approx(row.combined - study.outcome.chance)
    assert (row.cohorts, row.samples, row.cohort_names) == (2, 120, "C0, C1")
    text = render_text(results)
    assert "2 of 3 unseen cohorts (C0, C1; 120 of 180 samples)" in text
    assert "a significant gain" not in text


@pytest.mark.parametrize("kind", OUTCOMES)
def test_comparisons_use_validation_and_left_out_cohorts(kind):
    study = make_synthetic_study((42, 42, 42, 42), classes=OUTCOMES[kind], effect=1.5, validation=1)
    # G0299 follows the outcome in the validation cohort only.
    is_validation = study.cohorts == "C3"
    study.X[is_validation, -1] = study.X[is_validation, 1:SIGNAL_GENE_COUNT:6].mean(axis=1)
    weights = [0, 1, 0] if kind == "several classes" else [1]
    signature = pd.DataFrame([weights], columns=study.outcome.coefficient_columns).assign(
        gene="G0299"
    )
    results = evaluate_study(
        study, validation="C3", signatures={"published": signature}, assay={"genes": 3}
    )
    comparison = results.tables["comparison"].query("evaluation == 'unseen'").set_index("method")
    assert set(comparison.index) == {"assay", "published"}
    assert (comparison[["cohorts", "samples"]] == [4, 168]).all(axis=None)
    assert comparison.loc["published", "high"] < 0
    estimates = results.tables["estimate"].query("evaluation == 'unseen'").set_index("method")
    differences = estimates["estimate"] - estimates.loc["m_elastic_net", "estimate"]
    assert comparison["difference"].to_dict() == pytest.approx(differences[1:].to_dict())
    assert set(results.tables["random_sets"]["evaluation"]) == {"unseen"}
    assert "4 unseen cohorts (168 samples)" in render_text(results)


def test_rank_among_random_sets_is_not_extreme_on_noise():
    ranks = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        # A shared factor makes all random sets score alike.
        X = rng.normal(8, 2, 300) + rng.normal(0, 0.5, (90, 300))
        X += rng.normal(size=(90, 1)) * rng.normal(0, 0.6, 300)
        results = evaluate_cohorts(X, np.arange(90) % 2, np.arange(90) // 30, **SETTINGS)
        [estimate] = results.tables["estimate"].itertuples()
        ranks.append((results.tables["random_sets"]["estimate"] < estimate.estimate).sum())
        if estimate.low <= 0.5:
            assert "of 100 random" not in render_text(results)
    assert sum(rank < 3 or rank > 97 for rank in ranks) <= 1


@settings(max_examples=15)
@given(st.integers(0, 99), st.integers(3, 8))
def test_prediction_interval_includes_one_if_half_of_the_cohorts_reach_it(seed, cohort_count):
    rng, outcome, measures = np.random.default_rng(seed), make_class_outcome("ab"), []
    for index in range(cohort_count):
        y = np.arange(rng.integers(16, 50)) % 2
        scores = rng.normal(size=len(y)) + y * (2 if index % 2 else 20)
        measures.append(outcome.compute_metric_interval(y, scores, np.arange(len(y))))
    assert pool_cohort_metrics(np.array(measures), outcome).prediction_upper == 1


def test_prediction_interval_of_moderate_cohorts_excludes_one():
    assert (
        pool_cohort_metrics(
            np.array([[0.75, 0.65, 0.83]] * 6), make_class_outcome("ab")
        ).prediction_upper
        < 0.95
    )


def get_audit(results, name):
    return results.tables["audits"].set_index("audit").loc[name]


@pytest.mark.parametrize("kind", ["two classes", "several classes"])
def test_cohort_with_low_sensitivity_fails_despite_a_high_auc(kind):
    study = make_synthetic_study((42, 42, 42), classes=OUTCOMES[kind], effect=2.5, validation=1)
    assert get_audit(evaluate_study(study, validation="C2"), "Failing cohorts")[
        ["worrying", "applied"]
    ].tolist() == [False, True]
    # Most samples of class b in C2 get the expression of class a.
    rows = np.flatnonzero((study.cohorts == "C2") & (study.samples["label"] == "b"))[2:]
    study.X[rows] = 0.8 * study.X[rows - 1] + 0.2 * study.X[rows]
    audit = get_audit(evaluate_study(study, validation="C2"), "Failing cohorts")
    assert audit["worrying"] and re.search(
        rf"[23] of {len(rows) + 2} 'b' samples in C2", audit["text"]
    )


@pytest.mark.parametrize("kind", OUTCOMES)
def test_audits_of_held_out_calls_do_not_pass_on_noise(kind):
    results = evaluate_study(make_synthetic_study(classes=OUTCOMES[kind], effect=0))
    failing = get_audit(results, "Failing cohorts")
    assert failing["worrying"] or not failing["applied"]
    assert not get_audit(results, "Mislabelled samples")["applied"]


@pytest.mark.parametrize("kind", ["two classes", "several classes"])
@settings(max_examples=2, phases=[Phase.generate])
@given(seed=st.integers(0, 99), row=st.integers(0, 99))
def test_changed_label_is_named_and_kept(kind, seed, row):
    study = make_synthetic_study((36, 36, 36), classes=OUTCOMES[kind], effect=3, seed=seed)
    label = study.samples.loc[row - 1 if row else 1, "label"]
    study.samples.loc[row, "label"] = label
    results = evaluate_study(study)
    audit = get_audit(results, "Mislabelled samples")
    assert audit["worrying"] and re.findall(r"S\d+", audit["text"]) == [f"S{row}"]
    predictions = results.tables["predictions"].query("evaluation != 'training'")
    assert predictions["label"].tolist() == study.samples["label"].tolist()


def test_label_audit_passes_on_correct_labels_and_needs_held_out_calls():
    study = make_synthetic_study(effect=3)
    audit = get_audit(evaluate_study(study), "Mislabelled samples")
    assert audit["applied"] and not audit["worrying"]
    results = evaluate_study(study, evaluation={"scheme": "none", "leave_one_cohort_out": False})
    assert not get_audit(results, "Mislabelled samples")["applied"]
