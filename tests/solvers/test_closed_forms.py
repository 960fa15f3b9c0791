import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import differential_evolution, minimize
from scipy.special import gammaln
from scipy.stats import f_oneway

from sigmeta.solvers.moments import compute_separation_ratios
from sigmeta.solvers.precisions import _find_optimal_alpha, estimate_shrunken_precisions
from sigmeta.solvers.shrinkage import Shrinkage, shrink_centroids


def shrink_differences(d, kind, threshold):
    return shrink_centroids(np.array([d], float), kind.value, float(threshold), np.ones(len(d)))[0]


def test_closed_forms_match_reference_values():
    np.testing.assert_allclose(
        shrink_differences([3, -2, 0.5], Shrinkage.ALP, 2 * 3), [1.5, -1.5, 0.5]
    )
    np.testing.assert_allclose(
        shrink_differences([3, -2, 0.5], Shrinkage.AHP, 1), [2.858377, -1.787565, 0], atol=1e-6
    )
    variance = np.array([0.5, 1, 2, 4])
    precision, alpha = estimate_shrunken_precisions(variance, 5.0)
    assert _find_optimal_alpha(np.log(variance) - np.log(variance).mean(), 1.0, 5.0) == 0.439
    assert alpha == 0.704
    np.testing.assert_allclose(1 / precision, [1.469704, 1.804408, 2.215336, 2.719847], atol=1e-6)


@pytest.mark.parametrize("kind", list(Shrinkage))
def test_zero_difference_stays_zero(kind):
    assert (
        not shrink_differences([0, 0, 0], kind, 0).any()
        and not shrink_differences([0, 0, 0], kind, 1).any()
    )
    np.testing.assert_allclose(shrink_differences([2, 0, -1], kind, 0), [2, 0, -1])


@pytest.mark.parametrize("seed", range(20))
def test_alp_and_ahp_match_general_optimisers(seed):
    rng = np.random.default_rng(seed)
    d, threshold = rng.normal(0, 2, rng.integers(2, 6)), rng.exponential(4)
    max_difference = abs(d).max()
    # The last variable bounds every |mu_k|.
    bounded = minimize(
        lambda v: ((d - v[:-1]) ** 2).sum() / 2 + threshold / max_difference * v[-1],
        np.append(d, max_difference),
        constraints={"type": "ineq", "fun": lambda v: np.append(v[-1] - v[:-1], v[-1] + v[:-1])},
        tol=1e-13,
    )
    np.testing.assert_allclose(
        shrink_differences(d, Shrinkage.ALP, threshold), bounded.x[:-1], atol=1e-5
    )

    def compute_hierarchical_objective(fraction):
        return ((d - d * fraction) ** 2).sum() / 2 + 2 * np.sqrt(
            threshold / max_difference * fraction.sum()
        )

    search = differential_evolution(
        compute_hierarchical_objective, [(0, 1)] * len(d), seed=0, tol=1e-4
    )
    assert compute_hierarchical_objective(
        shrink_differences(d, Shrinkage.AHP, threshold) / d
    ) == pytest.approx(min(search.fun, compute_hierarchical_objective(0 * d)), rel=1e-5)


@given(st.integers(0, 99))
def test_genes_shrink_to_zero_at_theoretical_thresholds(seed):
    d = np.random.default_rng(seed).normal(0, 2, 4)
    limit = abs(d).max() * abs(d).sum()
    assert (
        shrink_differences(d, Shrinkage.ALP, 0.999 * limit).any()
        and not shrink_differences(d, Shrinkage.ALP, 1.001 * limit).any()
    )
    assert not shrink_differences(d, Shrinkage.AHP, 2 * abs(d).max() * (d @ d) ** 2 / 27).any()


@given(seed=st.integers(0, 99), genes=st.integers(2, 30), degrees_of_freedom=st.integers(3, 30))
def test_bisection_finds_grid_minimum_risk_and_is_scale_invariant(seed, genes, degrees_of_freedom):
    v, alpha = np.random.default_rng(seed).lognormal(0, 1, genes), np.linspace(0, 1, 1001)

    def compute_h_factor(p, t):
        return (degrees_of_freedom / 2) ** t * np.exp(
            p * (gammaln(degrees_of_freedom / 2) - gammaln(degrees_of_freedom / 2 + t / p))
        )

    log_variance, c = (
        np.log(v) - np.log(v).mean(),
        compute_h_factor(genes, -1) ** alpha * compute_h_factor(1, -1) ** (1 - alpha),
    )
    risk = c * np.exp(np.outer(alpha, log_variance)).mean(axis=1) / compute_h_factor(
        1, -alpha / genes
    ) ** (genes - 1) / compute_h_factor(1, alpha - 1 - alpha / genes) - np.log(c)
    assert _find_optimal_alpha(log_variance, 1.0, float(degrees_of_freedom)) == pytest.approx(
        alpha[risk.argmin()]
    )
    assert (
        estimate_shrunken_precisions(v, float(degrees_of_freedom))[1]
        == estimate_shrunken_precisions(1000 * v, float(degrees_of_freedom))[1]
    )


@pytest.mark.parametrize("degrees_of_freedom", [1.0, 2.0, 3.0])
def test_precisions_are_finite_with_few_samples_and_a_constant_gene(degrees_of_freedom):
    precision, alpha = estimate_shrunken_precisions(np.array([0.0, 1, 2, 3, 4]), degrees_of_freedom)
    assert np.isfinite(precision).all() and (alpha == 1 or degrees_of_freedom > 2)


def test_separation_matches_anova_ratio_and_ranks_constant_gene_last():
    X, y, rows = (
        np.random.default_rng(0).normal(9, 1, (20, 700)),
        np.arange(20) % 3,
        np.arange(2, 20),
    )
    X[:, -1] = 0.1
    ratio = compute_separation_ratios(X, y, rows, 3)
    expected = f_oneway(*(X[rows][y[rows] == k, :-1] for k in range(3))).statistic * 2 / 15
    np.testing.assert_allclose(ratio[:-1], expected, rtol=1e-8)
    assert ratio.argmin() == 699
