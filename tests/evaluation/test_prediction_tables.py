"""Calibration, operating points, net benefit and risk groups, against R and scikit-learn."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, softmax
from sklearn.metrics import brier_score_loss, confusion_matrix, precision_score

from sigmeta.config.outcome import OperatingPoint
from sigmeta.evaluation.audits.labels import score_labels
from sigmeta.evaluation.audits.predictions import audit_predictions
from sigmeta.evaluation.audits.unseen_cohorts import audit_unseen_cohorts
from sigmeta.evaluation.prediction_tables import build_prediction_tables
from sigmeta.evaluation.tables import tabulate_performance
from sigmeta.outcomes import BinaryOutcome, Continuous, MulticlassOutcome, Survival
from sigmeta.stats.diagnostic_accuracy import (
    compute_wilson_interval,
    estimate_ppv,
    estimate_sensitivities,
)
from tests.reference.inputs import load_reference_result, make_regression_data

X, _, CASE, VALUE, FOLLOW_UP = make_regression_data()
SCORE, CASE = X[:, 0].round(1), CASE.astype(int)
BINARY, SURVIVAL = BinaryOutcome(("a", "b")), Survival(times=(4.5,))
THRESHOLDS = [0.1, 0.3, 0.5, 0.7]


def make_rows(cohort="C", **columns):
    rows = pd.DataFrame(columns).assign(method="m", evaluation="validation", cohort=cohort)
    names = [f"{cohort}{index}" for index in rows.index]
    return rows.assign(patient=names, sample=names, called=True, scored=True, split="s", genes=5)


def make_class_rows(score=SCORE, case=CASE, prevalence=0.5, cutoff=0, cohort="C"):
    return make_rows(
        cohort,
        label=np.where(case, "b", "a"),
        predicted=np.where(score > cutoff, "b", "a"),
        probability=expit(score + logit(prevalence)),
    )


def make_survival_rows(score=SCORE, y=FOLLOW_UP, hazard=0.4):
    risks = {
        f"risk_by_4.5{end}": -np.expm1(-hazard * np.exp(score + shift))
        for end, shift in {"": 0, "_low": -1, "_high": 1}.items()
    }
    groups = np.select([score > 0.5, score < -0.5], ["high", "low"], "indeterminate")
    return make_rows(time=y[:, 0], event=y[:, 1], risk=score, risk_group=groups, **risks)


def make_value_rows(score=SCORE, value=VALUE):
    return make_rows(
        value=value, predicted=score, predicted_low=score - 3, predicted_high=score + 3
    )


def build_tables(rows, outcome, **variants):
    tables = outcome.make_tables(rows, pd.DataFrame())
    tables = {
        name: table.assign(method="m", evaluation="validation") for name, table in tables.items()
    }
    return tables | build_prediction_tables(rows, variants, outcome)


def get_finding(rows, outcome, audit):
    findings = audit_predictions(build_tables(rows, outcome), "m", outcome)
    return next(finding for finding in findings if finding.audit == audit)


def assert_matches_reference(values, name):
    assert np.ravel(values).tolist() == pytest.approx(load_reference_result(name), abs=1e-6)


def list_interval_columns(name):
    return [name, f"{name}_low", f"{name}_high"]


@pytest.mark.parametrize("prevalence", [None, 0.05])
def test_calibration_uses_the_cohorts_prevalence_and_net_benefit_the_stated_one(prevalence):
    outcome = BinaryOutcome(("a", "b"), prevalence=prevalence)
    tables = build_tables(make_class_rows(prevalence=prevalence or 0.5), outcome)
    row, probability = tables["calibration"].iloc[0], expit(SCORE + logit(CASE.mean()))
    columns = list_interval_columns("intercept") + list_interval_columns("slope")
    assert_matches_reference(row[columns], "logistic_calibration")
    assert row["brier"] == pytest.approx(brier_score_loss(CASE, probability))
    prevalence = prevalence or CASE.mean()
    for row in tables["decision_curve"].itertuples():
        is_treated = expit(SCORE + logit(prevalence)).round(12) >= row.threshold
        (_, false_rate), (_, true_rate) = confusion_matrix(CASE, is_treated, normalize="true")
        cost = (1 - prevalence) * row.threshold / (1 - row.threshold)
        assert row.net_benefit == pytest.approx(prevalence * true_rate - cost * false_rate)
        assert row.treat_all == pytest.approx(prevalence - cost)
        assert row.n == len(CASE)


def test_operating_points_agree_with_proc_and_caret():
    outcome = BinaryOutcome(("a", "b"), prevalence=0.05)
    table = build_tables(make_class_rows(prevalence=0.05), outcome)["operating_points"]
    points = table.query("cohort == 'C'").set_index("fixed")
    rates = [points.loc["specificity", "sensitivity"], points.loc["sensitivity", "specificity"]]
    assert_matches_reference(rates, "roc_coordinates")
    assert_matches_reference(
        points.loc["cut-off", ["sensitivity_low", "sensitivity_high"]], "wilson"
    )
    assert_matches_reference(points.loc["cut-off", ["ppv", "npv"]], "predictive_values")
    row = build_tables(make_class_rows(), BINARY)["operating_points"].iloc[0]
    expected = [CASE.mean(), *precision_score(CASE, SCORE > 0, average=None)]
    assert row[["prevalence", "npv", "ppv"]].tolist() == pytest.approx(expected)


def test_sensitivity_and_ppv_intervals_have_nominal_coverage():
    rng, positive, hits = np.random.default_rng(0), np.arange(120) < 50, []
    for _ in range(400):
        scores = rng.logistic(size=120) + 2.5 * positive
        (sensitivity,) = estimate_sensitivities(positive, scores, np.ones(120), [0.9])
        rates = (compute_wilson_interval(rng.binomial(50, p) / 50, 50) for p in (0.8, 0.9))
        ppv = estimate_ppv(*rates, 0.05)
        hits.append(
            (
                sensitivity.low <= expit(2.5 - logit(0.9)) <= sensitivity.high,
                ppv.low <= 0.04 / (0.04 + 0.095) <= ppv.high,
            )
        )
    assert np.mean(hits, axis=0) == pytest.approx([0.95, 0.95], abs=0.035)


def test_continuous_calibration_agrees_with_r_and_coverage_counts_values():
    tables = build_tables(make_value_rows(), Continuous())
    columns = [*list_interval_columns("intercept"), "p", *list_interval_columns("slope")]
    assert_matches_reference(tables["calibration"].iloc[0][columns], "linear_calibration")
    actual = tables["prediction_intervals"].iloc[-1][["coverage", "width", "observed_sd"]]
    expected = [np.mean(abs(VALUE - SCORE) <= 3), 6, VALUE.std(ddof=1)]
    assert actual.tolist() == pytest.approx(expected)
    legacy_rows = make_value_rows().assign(predicted_low=np.nan, predicted_high=np.nan)
    assert "prediction_intervals" not in build_tables(legacy_rows, Continuous())


def test_survival_tables_agree_with_r():
    tables = build_tables(make_survival_rows(), SURVIVAL)
    columns = ["observed", "intercept", *list_interval_columns("slope"), "brier"]
    assert_matches_reference(tables["calibration"].iloc[0][columns], "survival_calibration")
    curve = tables["decision_curve"].query("cohort == 'C'").set_index("threshold")
    assert_matches_reference(curve["net_benefit"][THRESHOLDS], "survival_net_benefit")
    ratio = tables["hazard_ratios"].query("risk == 'high against low risk group'").iloc[0]
    assert_matches_reference(ratio[["hazard_ratio", "low", "high"]], "risk_group_hazard_ratio")
    sizes, horizon = tables["risk_groups"].iloc[0], tables["horizons"].iloc[0]
    assert (sizes["n_high"], sizes["n_low"]) == (sum(SCORE > 0.5), sum(SCORE < -0.5))
    assert horizon["auc_low"] < horizon["auc"] < horizon["auc_high"]
    limits = 1 - np.reshape(load_reference_result("kaplan_meier_band"), (2, 3))[::-1, 1]
    assert horizon[["observed_low", "observed_high"]].tolist() == pytest.approx(limits)


def test_multiclass_probabilities_are_converted_to_the_classes_present():
    probabilities = softmax(np.column_stack([0 * SCORE, SCORE, X[:, 1]]), axis=1)
    columns = {f"probability_{name}": p for name, p in zip("abc", probabilities.T, strict=True)}
    rows = make_rows(label=np.where(CASE, "b", "a"), **columns)
    table = build_tables(rows, MulticlassOutcome(("a", "b", "c")))["calibration"]
    assert set(table["class"]) == {"a", "b"}
    columns = list_interval_columns("intercept") + list_interval_columns("slope")
    assert_matches_reference(table[table["class"] == "b"].iloc[0][columns], "logistic_calibration")


@pytest.mark.parametrize(
    ("rows", "outcome"),
    [
        (make_class_rows(), BINARY),
        (make_survival_rows(), SURVIVAL),
        (make_value_rows(), Continuous()),
    ],
)
def test_repeated_rows_of_a_patient_change_no_table(rows, outcome):
    expected = build_tables(rows, outcome)
    actual = build_tables(pd.concat([rows, rows[:70], rows[:20][::-1]]), outcome)
    assert actual.keys() == expected.keys()
    for name, table in expected.items():
        pd.testing.assert_frame_equal(actual[name], table, atol=1e-6)


def test_cohorts_are_compared_separately_and_one_class_gives_its_rate():
    controls = make_class_rows(np.full(40, -1.0), np.zeros(40), cohort="controls")
    rows = pd.concat([make_class_rows(), make_class_rows(SCORE + 4, cohort="D"), controls])
    tables = build_tables(rows.reset_index(drop=True), BINARY)
    points = tables["operating_points"].set_index(["cohort", "fixed"]).sort_index()
    expected = load_reference_result("roc_coordinates")[:4]
    assert points.loc[("all", "specificity"), "sensitivity"].tolist() == pytest.approx(
        expected, abs=1e-6
    )
    (row,) = points.loc["controls"].itertuples()
    assert row.specificity == 1 and np.isnan([row.sensitivity, row.ppv, row.npv]).all()
    slopes = tables["calibration"].set_index("cohort")["slope"]
    assert slopes.to_dict() == pytest.approx(dict.fromkeys(["C", "D", "all"], slopes["C"]))
    assert build_tables(controls, BINARY).keys() == {"operating_points"}


def test_pooled_sensitivity_is_the_mean_of_the_cohorts():
    cohorts = [
        make_class_rows(np.where(np.arange(27) < count, 1.0, -1.0), np.ones(27), cohort=str(count))
        for count in (15, 27)
    ]
    row = build_tables(pd.concat(cohorts, ignore_index=True), BINARY)["operating_points"].iloc[-1]
    assert row["cohort"] == "all" and row["sensitivity"] == pytest.approx(42 / 54)
    assert 0.4 < row["sensitivity_low"] < 0.65 and 0.9 < row["sensitivity_high"] <= 1


def test_pooled_decision_curves_use_only_cohorts_with_covariates():
    rows = pd.concat([make_class_rows(), make_class_rows(-SCORE, cohort="D")], ignore_index=True)
    table = build_tables(rows, BINARY, clinical=make_class_rows(X[:, 1]))["decision_curve"]
    curves = {name: group.set_index("threshold") for name, group in table.groupby("cohort")}
    expected = build_tables(make_class_rows(X[:, 1]), BINARY)["decision_curve"].query(
        "cohort == 'C'"
    )
    assert curves["all"]["clinical"].tolist() == pytest.approx(expected["net_benefit"].tolist())
    assert curves["all"]["net_benefit"].tolist() == pytest.approx(
        curves["C"]["net_benefit"].tolist()
    )
    assert curves["D"]["clinical"].isna().all()


@pytest.mark.parametrize(("shift", "factor"), [(0, 1), (1.5, 1), (0, 4)])
@pytest.mark.parametrize("kind", ["classes", "survival", "continuous"])
def test_only_miscalibrated_predictions_raise_a_warning(kind, shift, factor):
    rng, case = np.random.default_rng(0), np.arange(150) % 2
    truth = rng.normal(case - 0.5)
    score, times = shift + factor * truth, rng.exponential(4.5 / 0.4 * np.exp(-truth))
    rows, outcome = {
        "classes": (make_class_rows(score, case), BINARY),
        "survival": (make_survival_rows(score, np.c_[times.clip(0, 9), times < 9]), SURVIVAL),
        "continuous": (make_value_rows(score, rng.normal(truth)), Continuous()),
    }[kind]
    finding = get_finding(rows, outcome, "Calibration")
    assert finding.is_applied and finding.is_warning == ((shift, factor) != (0, 1))
    small_finding = get_finding(rows[:6], outcome, "Calibration")
    assert small_finding.is_warning or not small_finding.is_applied


def test_separated_classes_have_no_slope():
    row = build_tables(make_class_rows(80.0 * CASE - 40), BINARY)["calibration"].iloc[0]
    assert np.isnan(row["slope"]) and row["brier"] == pytest.approx(0)


def test_nearly_empty_risk_group_raises_a_warning():
    assert not get_finding(make_survival_rows(), SURVIVAL, "Risk groups").is_warning
    finding = get_finding(make_survival_rows(SCORE + 9), SURVIVAL, "Risk groups")
    assert finding.is_warning and "120 high and 0 low of 120" in finding.text


def test_operating_point_fails_by_its_stated_rate_only():
    outcome = BinaryOutcome(("a", "b"), operating_point=OperatingPoint("sensitivity", 0.9))
    rows = make_class_rows(cutoff=np.quantile(SCORE[CASE == 1], 0.02))
    finding = get_finding(rows, outcome, "Operating point")
    assert finding.is_applied and not finding.is_warning
    tables = SimpleNamespace(performance=tabulate_performance(rows, outcome), predictions=rows)
    assert audit_unseen_cohorts(tables, "m", BINARY).is_warning
    assert not audit_unseen_cohorts(tables, "m", outcome).is_warning
    rows = make_class_rows(cutoff=np.quantile(SCORE[CASE == 1], 0.3))
    assert get_finding(rows, outcome, "Operating point").is_warning


def test_label_audit_does_not_depend_on_prevalence():
    outcome = BinaryOutcome(("a", "b"), prevalence=0.02)
    pd.testing.assert_frame_equal(
        score_labels(make_class_rows(SCORE + 0.01, prevalence=0.02), outcome),
        score_labels(make_class_rows(SCORE + 0.01), BINARY),
    )
