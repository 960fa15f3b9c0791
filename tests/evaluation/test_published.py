"""Published signatures as comparators, and the absence of empty tables."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import zscore
from sklearn.metrics import roc_auc_score

from sigmeta.model.predictor import get_score_columns
from sigmeta.reporting.figures.published import compute_curve
from tests.evaluation.test_baselines import evaluate_study
from tests.factories import OUTCOMES, make_synthetic_study


@pytest.mark.parametrize("outcome_kind", OUTCOMES)
def test_published_signature_has_scores_cohort_rows_and_curves(outcome_kind):
    study = make_synthetic_study((36, 36, 36), classes=OUTCOMES[outcome_kind], validation=1)
    outcome, metric = study.outcome, study.outcome.primary_metric
    weights = np.random.default_rng(0).normal(size=(3, len(outcome.coefficient_columns)))
    signature = pd.DataFrame(weights, columns=outcome.coefficient_columns)
    study.X[study.cohorts == "C2", -1] = np.nan
    signatures = {
        "known": signature.assign(gene=study.genes[:3]),
        "partial": signature[:1].assign(gene=study.genes[-1]),
    }
    results = evaluate_study(
        study, validation="C2", signatures=signatures, evaluation={"folds": 2, "panel_sizes": []}
    )
    tables = results.tables
    assert all(map(len, tables.values())) and "permutations" not in tables

    validation = tables["predictions"].query("evaluation == 'validation'").groupby("method")
    known, partial = validation.get_group("known"), validation.get_group("partial")
    scores = known[get_score_columns(outcome)].to_numpy()
    assert scores == pytest.approx(zscore(study.X[72:, :3], ddof=1) @ weights)
    assert known[outcome.prediction_columns].isna().all(axis=None)
    assert partial[get_score_columns(outcome)].isna().all(axis=None) and partial["note"].all()

    performance = tables["performance"].set_index(["method", "evaluation", "cohort"])
    expected = outcome.compute_discrimination(outcome.encode_response(known), scores.squeeze())
    assert performance.loc["known", "validation", "C2"][[metric, "n", "genes"]].tolist() == (
        pytest.approx([expected, 36, 3])
    )
    assert performance.loc["partial", "validation", "C2"]["n"] == 0

    estimates = tables["estimate"].set_index(["method", "evaluation"])["estimate"]
    comparison = tables["comparison"].query("method == 'known'").set_index("evaluation")
    assert set(comparison.index) == {"cv", "leave_one_cohort_out", "validation", "unseen"}
    differences = estimates["known"] - estimates["m_elastic_net"]
    assert comparison["difference"].to_dict() == pytest.approx(differences.to_dict())

    panels = results.figures["published_signatures"].axes
    assert [len(axes.get_legend().texts) for axes in panels] == [3, 3, 2]
    assert panels[2].get_legend().texts[1].get_text() == f"{expected:.2f}"


@pytest.mark.parametrize("classes", [("a", "b"), ("a", "b", "c")])
def test_area_under_roc_curve_equals_auc(classes):
    study = make_synthetic_study((90,), classes=classes)
    y = study.outcome.encode_response(study.samples)
    is_binary = len(classes) == 2
    scores = study.X[:, 1] if is_binary else study.X[:, :3]
    x, sensitivity = compute_curve(y, scores, study.outcome)
    expected = roc_auc_score(y if is_binary else np.eye(3)[y], scores)
    assert np.trapezoid(sensitivity, x) == pytest.approx(expected, abs=0.005)


def test_study_without_held_out_samples_has_no_empty_table(tmp_path):
    study = make_synthetic_study((40,), classes=())
    signature = pd.DataFrame({"gene": study.genes[:2], "weight": 1.0})
    results = evaluate_study(study, signatures={"known": signature})
    assert all(map(len, results.tables.values())) and "estimate" not in results.tables
    results.write_report(tmp_path / "report.html")
    assert "Samples analysed" in (tmp_path / "report.html").read_text()
