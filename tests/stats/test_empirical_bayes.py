import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from sigmeta.stats.empirical_bayes import pool_effects
from sigmeta.stats.fdr import adjust_p_values
from sigmeta.stats.linear_models import LinearFit, fit_variance_prior


def simulate_effects(means, cohort_count, tau_scale):
    rng = np.random.default_rng(0)
    variances = rng.uniform(0.02, 0.2, (cohort_count, 1)) * np.ones_like(means)
    taus = abs(rng.normal(0, tau_scale, len(means)))
    return rng.normal(means, np.sqrt(variances + taus**2)), variances, taus


@pytest.mark.parametrize("cohort_count", [2, 3, 7])
@pytest.mark.parametrize("tau_scale", [0, 0.25, 1])
def test_intervals_cover_and_false_discovery_rate_holds(cohort_count, tau_scale):
    means = np.where(np.arange(5000) < 1000, 1 + 2 * tau_scale, 0)
    effects, variances, taus = simulate_effects(means, cohort_count, tau_scale)
    pooled = pool_effects(effects, variances)
    assert 0.935 < np.mean((pooled.ci_lower < means) & (means < pooled.ci_upper)) < 0.965
    assert np.mean(means[adjust_p_values(pooled.p) <= 0.05] == 0) < 0.075
    assert pooled.tau.mean() == pytest.approx(taus.mean(), abs=0.06)
    assert_allclose((pooled.weights * effects).sum(axis=0), pooled.effect, atol=1e-12)


def test_limit_of_the_interval_has_p_of_five_percent():
    effects, variances, _ = simulate_effects(np.zeros(200), 3, 1)
    pooled = pool_effects(effects, variances)
    for limits in (pooled.ci_lower, pooled.ci_upper):
        assert_allclose(pool_effects(effects - limits, variances).p, 0.05, atol=1e-6)


def test_adjusted_p_values_equal_scipy_and_skip_nan():
    p = np.random.default_rng(0).random(50).round(2) ** 3
    expected = np.append(np.nan, stats.false_discovery_control(p))
    assert_allclose(adjust_p_values(np.append(np.nan, p)), expected)


def test_equal_variances_give_an_infinite_prior():
    assert fit_variance_prior(np.full(10, 2.0), np.full(10, 4.0)) == (2, np.inf)


def test_normal_variance_is_finite_and_monotonic_where_p_underflows():
    t, ones = np.linspace(0, 100, 201), np.ones(201)
    z = t / np.sqrt(LinearFit(t, ones, ones, 2000 * ones).compute_normal_variance())
    assert (np.diff(z) > 0).all() and 55 < z[-1] < 65
