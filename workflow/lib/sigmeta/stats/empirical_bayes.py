"""Random-effects meta-analysis of many features, with a shared prior on their heterogeneity.

A few cohorts cannot estimate one gene's between-cohort standard deviation, tau, and a test that
treats the estimate as known calls too many genes. All genes together can estimate its distribution.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, softmax

from sigmeta.stats.metrics import Z_95
from sigmeta.utils.arrays import Floats

# In units of a standardised effect. Neighbours differ by a factor of 1.3.
_TAU_GRID = np.append(0, np.geomspace(0.02, 6.4, 23))
# One pseudo-feature with an exponential tau of this mean keeps the prior of a few gene sets from
# collapsing to one value. Beside thousands of genes it is negligible.
_PSEUDO_FEATURE_MEAN_TAU = 0.25
_EM_ITERATION_COUNT = 200  # fixed, so that results are continuous in the data
_QUANTILE_TOLERANCE = 1e-4  # in probability, before a last Newton step, which squares the error
_MAX_QUANTILE_ITERATION_COUNT = 60  # enough for bisection alone
_TAIL_PROBABILITY = 0.025  # on each side of the interval


@dataclass(frozen=True)
class PooledEffects:
    """Posterior summaries, each (features,). The interval excludes 0 exactly if `p` < 0.05."""

    effect: Floats
    ci_lower: Floats
    ci_upper: Floats
    p: Floats
    tau: Floats
    weights: Floats  # (cohorts, features): each cohort's fraction of `effect`


def pool_effects(effects: Floats, variances: Floats) -> PooledEffects:
    """Pool `effects` (cohorts, features), which are NaN where a cohort has no estimate.

    Each feature needs one estimate. Its mean has a flat prior, and is averaged over the posterior
    of its tau. If no feature has two estimates, tau is 0.
    """
    is_observed = np.isfinite(effects)
    effects = np.where(is_observed, effects, 0)
    variances = np.where(is_observed, variances, np.inf)
    is_replicated = is_observed.sum(axis=0) > 1
    taus = _TAU_GRID if is_replicated.any() else _TAU_GRID[:1]

    means, precisions, log_likelihoods = np.empty((3, len(taus), effects.shape[1]))
    for index, tau in enumerate(taus):
        weights = 1 / (variances + tau**2)
        precisions[index] = weights.sum(axis=0)
        means[index] = (weights * effects).sum(axis=0) / precisions[index]
        # The restricted likelihood, in which the mean is integrated out.
        terms = np.log(np.where(is_observed, weights, 1)) - weights * (effects - means[index]) ** 2
        log_likelihoods[index] = (terms.sum(axis=0) - np.log(precisions[index])) / 2

    likelihoods = softmax(log_likelihoods, axis=0)
    prior = _fit_tau_prior(likelihoods[:, is_replicated]) if is_replicated.any() else np.ones(1)
    posterior = likelihoods * prior[:, None]
    posterior /= posterior.sum(axis=0)

    errors = precisions**-0.5
    effect = (posterior * means).sum(axis=0)
    # Summing the smaller tail keeps the precision of small p values.
    tail = (posterior * ndtr(-np.where(effect < 0, -means, means) / errors)).sum(axis=0)
    cohort_weights = np.zeros_like(effects)
    for tau, scale in zip(taus, posterior / precisions, strict=True):
        cohort_weights += scale / (variances + tau**2)
    return PooledEffects(
        effect=effect,
        ci_lower=_find_lower_limits(posterior, means, errors),
        ci_upper=-_find_lower_limits(posterior, -means, errors),
        p=2 * np.minimum(tail, 1 - tail),
        tau=(posterior * taus[:, None]).sum(axis=0),
        weights=cohort_weights,
    )


def _fit_tau_prior(likelihoods: Floats) -> Floats:
    """Return the probability of each tau, by EM on `likelihoods` (taus, features)."""
    upper_edges = np.append((_TAU_GRID[1:] + _TAU_GRID[:-1]) / 2, np.inf)
    pseudo_counts = -np.diff(np.exp(-upper_edges / _PSEUDO_FEATURE_MEAN_TAU), prepend=1)
    likelihoods, prior = np.ascontiguousarray(likelihoods), pseudo_counts
    for _ in range(_EM_ITERATION_COUNT):
        counts = prior * (likelihoods @ (1 / (prior @ likelihoods))) + pseudo_counts
        prior = counts / counts.sum()
    return prior


def _find_lower_limits(weights: Floats, means: Floats, errors: Floats) -> Floats:
    """Return the 2.5% quantile of each column's normal mixture, by safeguarded Newton steps."""
    quantiles = means - Z_95 * errors
    lower, upper = quantiles.min(axis=0) - errors[0], quantiles.max(axis=0) + errors[0]
    limits, active = (weights * quantiles).sum(axis=0), np.arange(means.shape[1])
    for _ in range(_MAX_QUANTILE_ITERATION_COUNT):
        current = limits[active]
        z = (current - means) / errors
        excess = (weights * ndtr(z)).sum(axis=0) - _TAIL_PROBABILITY
        density = (weights * np.exp(-(z**2) / 2) / errors).sum(axis=0) / np.sqrt(2 * np.pi)
        lower, upper = np.where(excess < 0, current, lower), np.where(excess < 0, upper, current)
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            proposal = current - excess / density
        is_bracketed = (lower <= proposal) & (proposal <= upper)
        limits[active] = np.where(is_bracketed, proposal, (lower + upper) / 2)
        is_active = ~is_bracketed | (abs(excess) > _QUANTILE_TOLERANCE)
        if not is_active.any():
            break
        active, lower, upper = active[is_active], lower[is_active], upper[is_active]
        weights, means, errors = (a.compress(is_active, axis=1) for a in (weights, means, errors))
    return limits
