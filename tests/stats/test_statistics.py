import numpy as np
import pytest
from scipy.stats import norm, ttest_ind
from sklearn.metrics import roc_auc_score

from sigmeta.stats import survival
from sigmeta.stats.metrics import (
    compute_auc,
    compute_auc_interval,
    compute_permutation_p_value,
    compute_standardised_differences,
)
from tests.real_studies import load_beer_groups
from tests.reference.dersimonian_laird import pool_random_effects
from tests.reference.inputs import load_reference_result, make_regression_data

X, BLOCK, BINARY_Y, _, SURVIVAL_Y = make_regression_data()
RISK = X[:, 0].round(1)


def test_auc_with_ties_matches_scikit_learn():
    assert compute_auc(BINARY_Y == 1, RISK) == pytest.approx(roc_auc_score(BINARY_Y, RISK))


@pytest.mark.parametrize("separation", [0, 1, 3])
def test_auc_interval_covers_true_value(separation):
    rng, positive = np.random.default_rng(0), np.arange(40) < 15
    ci_lower, ci_upper = np.transpose(
        [
            compute_auc_interval(
                compute_auc(positive, rng.normal(size=40) + separation * positive), 15, 25
            )
            for _ in range(600)
        ]
    )
    true_auc = norm.cdf(separation / np.sqrt(2))
    assert (
        np.mean((ci_lower <= true_auc) & (true_auc <= ci_upper)) > 0.93
        and (ci_upper - ci_lower).min() > 0.05
        and (ci_upper - ci_lower).max() < 0.4
    )


def test_concordance_interval_covers_chance():
    rng = np.random.default_rng(0)
    ci_lower, ci_upper = np.transpose(
        [
            survival.compute_concordance_interval(SURVIVAL_Y, rng.normal(size=120), np.arange(120))
            for _ in range(600)
        ]
    )
    assert np.mean((ci_lower < 0.5) & (ci_upper > 0.5)) == pytest.approx(0.95, abs=0.03)


def test_survival_statistics_agree_with_lifelines():
    actual = (
        survival.compute_concordance(SURVIVAL_Y, RISK),
        survival.compute_logrank_statistic(
            SURVIVAL_Y, survival.mask_above_median(SURVIVAL_Y, RISK)
        ),
    )
    np.testing.assert_allclose(actual, load_reference_result("lifelines"))
    np.testing.assert_allclose(
        survival.estimate_kaplan_meier(SURVIVAL_Y)[1],
        load_reference_result("kaplan_meier"),
        atol=1e-12,
    )


def test_concordance_is_stratified_by_cohort():
    y = np.column_stack([SURVIVAL_Y, BLOCK])
    assert survival.compute_concordance(y, RISK + 100 * BLOCK) == survival.compute_concordance(
        y, RISK
    )


def test_hazard_ratios_agree_with_coxph():
    np.testing.assert_allclose(
        np.ravel(survival.estimate_log_hazard_ratios(X[:, :5], SURVIVAL_Y)),
        load_reference_result("coxph"),
        rtol=1e-6,
    )
    assert np.isnan(
        survival.estimate_log_hazard_ratios(
            np.column_stack([X[:, 0] * 0, SURVIVAL_Y[:, 1]]), SURVIVAL_Y
        )
    ).all()


def test_hazard_ratios_agree_with_coxph_on_beers_cohort(real_data):
    np.testing.assert_allclose(
        np.ravel(survival.estimate_log_hazard_ratios(*load_beer_groups(real_data))),
        load_reference_result("beer"),
        rtol=1e-6,
    )


def test_standardised_difference_follows_from_the_t_statistic():
    cases, controls = (BINARY_Y == 1).sum(), (BINARY_Y == 0).sum()
    d = ttest_ind(X[BINARY_Y == 1], X[BINARY_Y == 0]).statistic * np.sqrt(1 / cases + 1 / controls)
    np.testing.assert_allclose(
        compute_standardised_differences(X, BINARY_Y == 1)[0], d * (1 - 3 / (4 * 120 - 9))
    )


def test_random_effects_match_manual_calculation():
    # Q = 8 on one degree of freedom, so the variance between cohorts is 7.
    assert pool_random_effects(np.array([0.0, 4]), np.ones(2)) == pytest.approx((2, 4, 7 / 8))
    assert pool_random_effects(np.array([1.0, 1.1]), np.ones(2)) == pytest.approx((1.05, 0.5, 0))


def test_permutation_p_value_is_never_zero():
    assert (
        compute_permutation_p_value(1.0, np.zeros(99)) == 0.01
        and compute_permutation_p_value(0.0, np.zeros(99)) == 1
    )


def test_adjusted_stratified_cox_model_matches_r():
    actual = survival.fit_cox_model(X[:, :3], np.column_stack([SURVIVAL_Y, BLOCK]))
    assert np.transpose(actual).ravel() == pytest.approx(
        load_reference_result("coxph_adjusted"), rel=1e-6
    )


def test_baseline_hazard_and_kaplan_meier_band_match_r():
    times = np.array([1.0, 4, 9])
    assert survival.estimate_baseline_hazard(SURVIVAL_Y, X[:, 0] / 2, times) == pytest.approx(
        load_reference_result("baseline")
    )
    steps = survival.estimate_kaplan_meier(SURVIVAL_Y)[0]
    band = [
        survival.evaluate_step_function(steps, band_limit, times)
        for band_limit in survival.compute_kaplan_meier_band(SURVIVAL_Y)
    ]
    assert np.ravel(band) == pytest.approx(load_reference_result("kaplan_meier_band"))


def test_time_dependent_auc_matches_scikit_survival():
    actual = [survival.compute_dynamic_auc(SURVIVAL_Y, RISK, time) for time in (1, 4, 9)]
    assert actual == pytest.approx(load_reference_result("dynamic_auc"))
