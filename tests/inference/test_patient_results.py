"""Operating points, prevalence, prediction intervals and risk groups, on synthetic cohorts."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError
from scipy.stats import norm

from sigmeta import InputError, SignatureModel, anchor, load_model, predict, save_model
from sigmeta.config.outcome import OperatingPoint
from sigmeta.config.study import StudyConfig
from sigmeta.outcomes import BinaryOutcome, Survival
from sigmeta.scoring.level_error import AnchorEstimate, HeldOutScores
from sigmeta.scoring.operating_point import PRIOR_SHIFT_RATIO

SETTINGS = {"lambda1_count": 6, "tuning_folds": 3, "views": ("zscore",), "max_genes": 40}
GENE_COUNT, SIGNAL_GENE_COUNT = 250, 15
BASELINE = np.random.default_rng(0).normal(8, 2, GENE_COUNT)


def simulate_cohort(rng, signal, signal_offset=0.0):
    """Return log values on a platform that shifts each gene, and the signal genes together."""
    values = BASELINE + rng.normal(0, 0.5, GENE_COUNT) + rng.normal(size=(len(signal), GENE_COUNT))
    values[:, :SIGNAL_GENE_COUNT] += 0.5 * (signal[:, None] + signal_offset)
    return pd.DataFrame(values).rename(columns="G{}".format, index="S{}".format)


def simulate_outcome(kind, rng, signal):
    if kind == "survival":
        time = rng.exponential(30 * np.exp(-0.8 * signal))
        return pd.DataFrame({"time": time.clip(0, 60), "event": (time < 60) * 1})
    if kind == "continuous":
        return pd.DataFrame({"value": 50 + 10 * signal + rng.normal(0, 5, len(signal))})
    return pd.DataFrame({"label": np.where(signal + rng.normal(0, 0.7, len(signal)) > 0, "b", "a")})


@cache
def fit_model(kind, seed=0, cohort_count=3, metric=None):
    rng = np.random.default_rng(seed)
    signals = rng.normal(size=(cohort_count, 60))
    X = pd.concat([simulate_cohort(rng, signal) for signal in signals], ignore_index=True)
    y = simulate_outcome(kind, rng, signals.ravel()).squeeze()
    model = SignatureModel(operating_point=metric and {metric: 0.9}, **SETTINGS)
    return model.fit(X, y, np.repeat(np.arange(cohort_count), 60))


def simulate_new_cohort(kind, seed, size=100, signal_offset=0.0):
    rng = np.random.default_rng([seed, 1])
    X = simulate_cohort(rng, signal := rng.normal(size=size), signal_offset)
    return X, simulate_outcome(kind, rng, signal).set_axis(X.index), signal


@pytest.mark.parametrize(("metric", "sign"), [("sensitivity", 1), ("specificity", -1)])
def test_cutoff_equals_the_normal_quantile_with_the_shift_variance(metric, sign):
    deviates, y = norm.ppf((np.arange(2000) + 0.5) / 2000), np.repeat([0, 1], 2000)
    scores, shifts = np.r_[deviates - 1, deviates + 1], np.array([1.0, -2.0])
    outcome = BinaryOutcome(("a", "b"), operating_point=OperatingPoint(metric, 0.9))
    fitted = outcome.fit_to_held_out(y, HeldOutScores(scores, np.arange(4000) % 2, lambda: shifts))
    shift_variance = (2 * 0.5**2 + 1 + 4) / 4
    expected = sign * (1 - norm.ppf(0.9) * np.sqrt(1 + shift_variance))
    assert fitted.cutoff == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("cohort_count", [1, 3])
@pytest.mark.parametrize(("metric", "label"), [("sensitivity", "b"), ("specificity", "a")])
def test_operating_point_holds_in_new_cohorts_and_after_anchoring(metric, label, cohort_count):
    rates = []
    for seed in range(5):
        model = fit_model("two classes", seed, cohort_count, metric)
        X, outcomes, _ = simulate_new_cohort("two classes", seed, 80)
        anchored = anchor(model.predictor_, X[:20], outcomes[:20])
        calls = model.predict(X[20:]), anchored.predict(X[20:])["predicted"]
        rates.append([np.mean(call[outcomes["label"][20:] == label] == label) for call in calls])
    assert all(0.86 < rate < 0.98 for rate in np.mean(rates, axis=0))


def test_interfaces_agree_on_cutoff_and_prevalence(tmp_path):
    model = fit_model("two classes", metric="sensitivity")
    X = simulate_new_cohort("two classes", 0)[0]
    save_model(model, tmp_path / "model.npz")
    X.T.to_csv(tmp_path / "new.csv")
    balanced, rare = (
        predict(tmp_path / "model.npz", tmp_path / "new.csv", prevalence=prevalence)
        for prevalence in (None, 0.05)
    )
    assert list(balanced["predicted"]) == list(rare["predicted"]) == list(model.predict(X))
    assert list(model.decision_function(X) > 0) == list(balanced["predicted"] == "b")
    assert ((balanced["probability"] < 0.5) & (balanced["predicted"] == "b")).any()
    probability = balanced["probability"]
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], probability, atol=1e-6)
    np.testing.assert_allclose(
        rare["probability"], 0.05 * probability / (0.05 * probability + 0.95 * (1 - probability))
    )


@pytest.mark.parametrize(("metric", "label"), [("sensitivity", 1), ("specificity", 0)])
def test_operating_point_holds_for_single_samples_of_separable_classes(metric, label):
    rng, y = np.random.default_rng(0), np.arange(120) % 2
    X = pd.concat([simulate_cohort(rng, 8 * y[:60] - 4) for _ in range(2)], ignore_index=True)
    model = SignatureModel(operating_point={metric: 0.9}, **SETTINGS)
    model.fit(X, y, np.arange(120) // 60)
    samples = [simulate_cohort(rng, np.array([8 * label - 4])) for _ in range(20)]
    calls = [model.predict(sample)[0] for sample in samples]
    assert np.mean(np.equal(calls, label)) >= 0.85
    assert calls == [
        int(model.predictor_.predict(sample)["predicted"].item()) for sample in samples
    ]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"operating_point": {"sensitivity": 90}}, "For 90%, give 0.9"),
        ({"operating_point": {"sensitivity": 0.9, "specificity": 0.9}}, "Give either"),
        ({"operating_point": {}}, "Give either"),
        ({"prevalence": 0}, "between 0 and 1"),
        ({"prevalence": 0.1, "classes": ["a", "b", "c"]}, "`prevalence` does not apply"),
    ],
)
def test_invalid_decision_keys_are_refused(keys, message):
    study = {"name": "s", "classes": ["a", "b"], "cohorts": [{"name": "c", "expression": "x"}]}
    with pytest.raises(ValidationError, match=message):
        StudyConfig(**study | keys)


@pytest.mark.parametrize(
    ("kind", "prevalence", "message"),
    [("survival", 0.1, "applies to two classes"), ("two classes", 5, "For 5%, give 0.05")],
)
def test_invalid_prevalence_is_refused_by_predict(kind, prevalence, message):
    with pytest.raises(InputError, match=message):
        predict(fit_model(kind).predictor_, "unread.csv", prevalence=prevalence)


@pytest.mark.parametrize("cohort_count", [1, 3])
def test_value_intervals_cover_shifted_cohorts_and_narrow_after_anchoring(cohort_count):
    coverages = []
    for seed, offset in enumerate([-1.2, -0.6, 0, 0.6, 1.2]):
        model = fit_model("continuous", seed, cohort_count).predictor_
        X, outcomes, _ = simulate_new_cohort("continuous", seed, 120, offset)
        tables = model.predict(X[20:]), anchor(model, X[:20], outcomes[:20]).predict(X[20:])
        values = outcomes["value"][20:]
        coverages.append([values.between(t.predicted_low, t.predicted_high).mean() for t in tables])
        width, anchored_width = ((t.predicted_high - t.predicted_low).mean() for t in tables)
        assert anchored_width < 0.9 * width
    unanchored_coverage, anchored_coverage = np.mean(coverages, axis=0)
    assert unanchored_coverage > 0.93 and 0.9 < anchored_coverage < 0.985


def test_risk_intervals_cover_the_true_risk_and_narrow_after_anchoring():
    coverages = []
    for seed, offset in enumerate([-1.0, 0.0, 1.0]):
        model = fit_model("survival", seed).predictor_
        X, outcomes, signal = simulate_new_cohort("survival", seed, 100, offset)
        time, column = [*model.outcome.absolute_risk_columns.items()][1]
        table, anchored = (m.predict(X) for m in (model, anchor(model, X[:40], outcomes[:40])))
        true_risk = pd.Series(-np.expm1(-time * np.exp(0.8 * signal) / 30), X.index)
        coverages.append(true_risk.between(table[f"{column}_low"], table[f"{column}_high"]).mean())
        assert table[column].between(table[f"{column}_low"], table[f"{column}_high"]).all()
        width, anchored_width = (
            t[f"{column}_high"] - t[f"{column}_low"] for t in (table, anchored)
        )
        assert anchored_width.mean() < 0.8 * width.mean()
    assert np.mean(coverages) > 0.9


def test_only_outcomes_narrow_a_risk_interval():
    model = fit_model("survival").predictor_
    X, outcomes, _ = simulate_new_cohort("survival", 0, 60)
    by_case_mix, by_outcomes = anchor(model, X, case_mix=["training"]), anchor(model, X, outcomes)
    deviation, case_mix_deviation, outcome_deviation = (
        m.outcome.interval.level_error.compute_deviation()
        for m in (model, by_case_mix, by_outcomes)
    )
    assert outcome_deviation < deviation <= case_mix_deviation


@pytest.mark.parametrize("offset", [-2.5, 0.0, 2.5])
def test_platform_shift_puts_no_cohort_in_one_risk_group(offset):
    X, _, signal = simulate_new_cohort("survival", 0, 100, offset)
    groups = fit_model("survival").predictor_.predict(X)["risk_group"]
    fractions = groups.value_counts(normalize=True).drop("indeterminate")
    assert fractions.max() < 0.6 and fractions.sum() > 0.15
    is_reversed = np.where(signal > 0, groups == "low", groups == "high")
    assert is_reversed.sum() < 0.15 * (groups != "indeterminate").sum()


@pytest.mark.parametrize("has_outcomes", [True, False])
@pytest.mark.parametrize("kind", ["survival", "continuous"])
def test_anchored_results_depend_on_no_batch_and_survive_saving(kind, has_outcomes, tmp_path):
    X, outcomes, _ = simulate_new_cohort(kind, 0, 60)
    model, outcomes = fit_model(kind).predictor_, outcomes[:30] if has_outcomes else None
    expected = anchor(model, X[:30], outcomes).predict(X[30:])
    save_model(anchor(anchor(model, X[30:]), X[:30], outcomes), tmp_path / "model.npz")
    loaded = load_model(tmp_path / "model.npz")
    actual = pd.concat([loaded.predict(X[row : row + 1]) for row in range(30, 60)])
    pd.testing.assert_frame_equal(actual, expected)


def fit_survival_outcome(time, scores, horizons, cohort=0):
    """Return a survival outcome with follow-up to 60, and its response."""
    cohort = np.broadcast_to(cohort, len(time))
    y = np.c_[time.clip(0, 60), time < 60, cohort]
    return Survival(times=horizons).fit_to_held_out(y, HeldOutScores(scores, cohort)), y


def simulate_weibull_times(rng, scores, shape):
    return 60 * (rng.exponential(size=len(scores)) * np.exp(-scores)) ** (1 / shape)


@pytest.mark.parametrize("shape", [0.4, 3])
@pytest.mark.parametrize("horizons", [(60.0,), (3.0, 12.0, 60.0)])
def test_anchoring_on_training_outcomes_gives_no_offset(horizons, shape):
    scores = (rng := np.random.default_rng(0)).normal(size=400)
    outcome, y = fit_survival_outcome(simulate_weibull_times(rng, scores, shape), scores, horizons)
    assert outcome.estimate_offset(scores, y)[0] == pytest.approx(0, abs=0.02)


@pytest.mark.parametrize("log_shape_deviation", [0, 0.25])
def test_anchored_risk_intervals_cover_an_early_horizon(log_shape_deviation):
    rng, is_covered = np.random.default_rng(0), []
    for _ in range(100):
        scores, shapes = rng.normal(0, 0.7, (5, 100)), rng.lognormal(0, log_shape_deviation, 5)
        times = np.array([*map(simulate_weibull_times, [rng] * 5, scores, shapes, strict=True)])
        cohort = np.repeat(np.arange(4), 100)
        outcome, _ = fit_survival_outcome(times[:4].ravel(), scores[:4].ravel(), (2, 60), cohort)
        y = np.c_[times[4].clip(0, 60), times[4] < 60, np.zeros(100)]
        offset, error = outcome.estimate_offset(scores[4], y)
        anchored = outcome.apply_anchor(AnchorEstimate(scores[4] + offset, error, 0, 1))
        row = anchored.make_prediction_columns(offset).iloc[0]
        true_risk = -np.expm1(-((2 / 60) ** shapes[4]))
        is_covered.append(row["risk_by_2_low"] <= true_risk <= row["risk_by_2_high"])
    assert np.mean(is_covered) >= 0.85


def test_risk_before_the_first_event_has_an_upper_limit_above_the_rule_of_three():
    scores = (rng := np.random.default_rng(0)).normal(0, 0.3, 100)
    outcome, _ = fit_survival_outcome(5 + simulate_weibull_times(rng, scores, 1), scores, (3, 60))
    row = outcome.make_prediction_columns(np.zeros(1)).iloc[0]
    assert row["risk_by_3"] < 0.01 and row["risk_by_3_high"] > 3 / 100


def test_scores_unrelated_to_survival_give_no_risk_group():
    rng, has_groups = np.random.default_rng(0), []
    for _ in range(40):
        scores = rng.normal(0, 0.01, 100)
        outcome, _ = fit_survival_outcome(simulate_weibull_times(rng, 0 * scores, 1), scores, (60,))
        anchored = outcome.apply_anchor(AnchorEstimate(scores, 0.001, 0, 1))
        groups = [
            fitted.make_prediction_columns(scores).risk_group for fitted in (outcome, anchored)
        ]
        has_groups.append(np.any(np.array(groups) != "indeterminate"))
        assert has_groups[-1] != (
            "indeterminate" in " ".join(outcome.list_caveats(np.array(["C"])))
        )
    assert np.mean(has_groups) <= 0.15


@pytest.mark.parametrize("rate", [0.9, 0.99])
def test_operating_point_holds_on_average_with_a_class_of_five(rate):
    rng, y, rates = np.random.default_rng(0), np.repeat([0, 1], [30, 5]), []
    outcome = BinaryOutcome(("a", "b"), operating_point=OperatingPoint("sensitivity", rate))
    for _ in range(300):
        held_out = HeldOutScores(rng.normal(y - 0.5), np.zeros(len(y), int))
        cutoff = outcome.fit_to_held_out(y, held_out).cutoff
        rates.append(norm.sf(cutoff, 0.5, np.hypot(1, PRIOR_SHIFT_RATIO)))
    assert 0.5 < (1 - np.mean(rates)) / (1 - rate) < 1.5


def test_anchored_value_intervals_cover_a_laboratory_with_larger_residuals():
    model, coverages = fit_model("continuous").predictor_, []
    for seed in range(4):
        X, outcomes, _ = simulate_new_cohort("continuous", seed, 90)
        outcomes["value"] += np.random.default_rng(seed).normal(0, 12, 90)
        table = anchor(model, X[:30], outcomes[:30]).predict(X[30:])
        values = outcomes["value"][30:]
        coverages.append(values.between(table.predicted_low, table.predicted_high).mean())
    assert np.mean(coverages) > 0.9


def test_anchored_model_without_genes_predicts_the_mean_of_its_anchor():
    X, outcomes, _ = simulate_new_cohort("continuous", 0, 60)
    model = SignatureModel(settings={"lambda1": [100.0]}, **SETTINGS).fit(X[:40], outcomes[:40])
    assert model.signature_.empty
    table = anchor(model.predictor_, X[40:], outcomes[40:]).predict(X[:3])
    np.testing.assert_allclose(table["predicted"], outcomes["value"][40:].mean())


def test_sample_that_an_anchor_rejects_has_no_score_for_calls():
    X, outcomes, _ = simulate_new_cohort("two classes", 0, 40)
    model = anchor(fit_model("two classes", metric="sensitivity").predictor_, X, outcomes)
    X.iloc[0] += np.random.default_rng(1).normal(0, 4, GENE_COUNT)
    is_unscored = np.isnan(model.compute_scores(X))
    assert is_unscored.any()
    np.testing.assert_array_equal(np.isnan(model.compute_scores(X, for_calls=True)), is_unscored)
