"""A permutation check of the t test's tails, for a response with a few extreme rows.

A t test of skewed genes is accurate, or conservative, if the rows have similar leverage. With a
small class against a large one, a few outliers decide it, and its small p values are too small.
"""

from dataclasses import replace

import numpy as np
from scipy.special import bdtrc, stdtrit

from sigmeta.stats.linear_models import COLLINEARITY_TOLERANCE, LinearFit
from sigmeta.utils.arrays import Floats, Mask

# Under permutation, the t statistic's excess kurtosis is about the gene's times the response's
# divided by the row count. Below this last factor the check is skipped: always if each of two
# classes has over 21% of the rows, or 100 rows.
_MIN_RESPONSE_KURTOSIS_PER_ROW = 0.01
_PERMUTATION_COUNT = 200
_FAMILYWISE_ERROR_RATE = 0.05  # the nominal fraction of permutations that call any gene
_CHECK_ERROR_RATE = 0.01  # the probability of correcting a t test that is exact
_MIN_TAIL_COUNT = 5  # null statistics beyond the most extreme quantile that is estimated
_MAX_TAIL_PROBABILITY = 0.05  # on each side; the correction is constant nearer the centre
_QUANTILE_COUNT = 12


def calibrate_tails(fit: LinearFit, Y: Floats, design: Floats) -> LinearFit:
    """Return `fit`, with larger variances if permutations show that its t tests are liberal.

    `fit` is that of `Y` (rows, genes) on `design` (rows, regressors), whose last column is the
    response. The null distribution is pooled over genes, and each sign is corrected separately.
    """
    response = design[:, -1]
    is_fitted = fit.residual_variance > 0
    if not is_fitted.any() or not _has_heavy_tails(response):
        return fit
    degrees = float(np.median(fit.degrees_of_freedom[is_fitted])) - 1
    if degrees < 1 or len(design) < design.shape[1] + 3:
        return fit
    null = _compute_null_statistics(fit, Y, design, is_fitted)
    limit = -stdtrit(degrees, _FAMILYWISE_ERROR_RATE / 2 / null.shape[1])
    call_count = np.count_nonzero(abs(null).max(axis=1) > limit)
    if bdtrc(call_count - 1, len(null), _FAMILYWISE_ERROR_RATE) > _CHECK_ERROR_RATE:
        return fit

    null = np.sort(null, axis=None)
    spacing = np.geomspace(_MAX_TAIL_PROBABILITY * null.size, _MIN_TAIL_COUNT, _QUANTILE_COUNT)
    ranks = spacing.round().astype(int)
    nominal_quantiles = -stdtrit(degrees, ranks / null.size)
    with np.errstate(divide="ignore", invalid="ignore"):
        t = fit.slope / np.sqrt(fit.unscaled_variance * fit.residual_variance)
    factors = np.ones_like(t)
    for is_in_tail, null_quantiles in ((t < 0, -null[ranks - 1]), (t > 0, null[-ranks])):
        quantiles = np.maximum(null_quantiles, nominal_quantiles)
        # Outside the estimated quantiles, the factor is that of the nearest.
        magnitudes = abs(t[is_in_tail]).clip(quantiles[0], quantiles[-1])
        factors[is_in_tail] = magnitudes / np.interp(magnitudes, quantiles, nominal_quantiles)
    return replace(fit, residual_variance=fit.residual_variance * factors**2)


def _has_heavy_tails(response: Floats) -> bool:
    squares = (response - response.mean()) ** 2
    excess_kurtosis = (squares**2).mean() / squares.mean() ** 2 - 3
    return bool(excess_kurtosis / len(response) > _MIN_RESPONSE_KURTOSIS_PER_ROW)


def _compute_null_statistics(fit: LinearFit, Y: Floats, design: Floats, is_fitted: Mask) -> Floats:
    """Return (permutations, fitted genes) t statistics of a permuted response added to `design`.

    The real response stays in the model, so that true effects do not widen the null distribution.
    """
    residuals = Y[:, is_fitted] - np.outer(design[:, -1], fit.slope[is_fitted])
    residuals -= np.nanmean(residuals, axis=0)
    observed_fractions = np.isfinite(residuals).mean(axis=0)
    np.nan_to_num(residuals, copy=False)

    # Ordering the rows by their values makes the result independent of the patients' names.
    order = np.argsort(np.einsum("ij,ij->i", residuals, residuals), kind="stable")
    permuted = np.empty((len(design), _PERMUTATION_COUNT))
    permuted[order] = np.random.default_rng(0).permuted(
        design[order, -1:].repeat(_PERMUTATION_COUNT, axis=1), axis=0
    )
    full_design = np.column_stack([np.ones(len(design)), design])
    permuted -= full_design @ np.linalg.lstsq(full_design, permuted)[0]
    norms = np.linalg.norm(permuted, axis=0)
    is_independent = norms > COLLINEARITY_TOLERANCE * np.linalg.norm(design[:, -1])
    directions = permuted[:, is_independent] / norms[is_independent]

    degrees = fit.degrees_of_freedom[is_fitted]
    correlations = directions.T @ residuals
    correlations /= np.sqrt(degrees * fit.residual_variance[is_fitted] * observed_fractions)
    unexplained_fractions = np.maximum(1 - correlations**2, np.finfo(float).eps)
    return correlations * np.sqrt((degrees - 1) / unexplained_fractions)
