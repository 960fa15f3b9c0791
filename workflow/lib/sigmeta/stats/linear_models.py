"""A linear model for each gene, with the moderated variances of limma (Smyth 2004)."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import digamma, ndtri, polygamma, stdtr

from sigmeta.utils.arrays import Floats, Ints, Mask, select_masked_columns
from sigmeta.utils.threads import make_row_chunks

# A regressor is collinear if less than this fraction of its norm is left by the preceding ones.
COLLINEARITY_TOLERANCE = 1e-7
_MIN_RELATIVE_VARIANCE = 1e-5  # of the median variance; limma's offset, which keeps logs finite
_MIN_T_STATISTIC = 1e-3  # below it, t / z is evaluated here, since it is 0 / 0 at t = 0
_TRIGAMMA_ITERATION_COUNT = 50  # Newton's method converges in far fewer


@dataclass(frozen=True)
class LinearFit:
    """One regressor's fit to each gene. All arrays are (genes,), and NaN where not estimable."""

    slope: Floats
    unscaled_variance: Floats  # the slope's variance divided by `residual_variance`
    residual_variance: Floats
    degrees_of_freedom: Floats

    def shrink_variances(self) -> Self:
        """Return the fit with the posterior variances and total degrees of freedom of `eBayes`."""
        is_fitted = np.isfinite(self.residual_variance)
        if is_fitted.sum() < 2:
            return self
        prior_variance, prior_degrees = fit_variance_prior(
            self.residual_variance[is_fitted], self.degrees_of_freedom[is_fitted]
        )
        total_degrees = self.degrees_of_freedom + prior_degrees
        weight = self.degrees_of_freedom / total_degrees
        return replace(
            self,
            residual_variance=weight * self.residual_variance + (1 - weight) * prior_variance,
            degrees_of_freedom=np.minimum(total_degrees, np.nansum(self.degrees_of_freedom)),
        )

    def compute_normal_variance(self) -> Floats:
        """Return the variance with which a normal test of `slope` has the t test's p value.

        To first order it is Hedges' variance, which grows with the standardised effect.
        """
        variance = self.unscaled_variance * self.residual_variance
        variance = np.where(variance > 0, variance, np.nan)
        t = np.maximum(abs(self.slope) / np.sqrt(variance), _MIN_T_STATISTIC)
        degrees = self.degrees_of_freedom
        z = -ndtri(stdtr(degrees, -t))
        # Where the p value underflows, use Wallace's (1959) approximation.
        z = np.where(np.isinf(z), np.sqrt((degrees - 0.5) * np.log1p(t**2 / degrees)), z)
        return variance * (t / z) ** 2


def fit_variance_prior(variances: Floats, degrees_of_freedom: Floats) -> tuple[float, float]:
    """Return the scale and degrees of freedom of the variances' prior, as limma's `fitFDist`."""
    variances = np.maximum(variances, _MIN_RELATIVE_VARIANCE * (np.median(variances) or 1))
    half_degrees, index = np.unique(degrees_of_freedom / 2, return_inverse=True)
    log_variances = np.log(variances) + (np.log(half_degrees) - digamma(half_degrees))[index]
    excess_variance = log_variances.var(ddof=1) - polygamma(1, half_degrees)[index].mean()
    if excess_variance <= 0:
        return float(variances.mean()), np.inf
    half_prior = _invert_trigamma(excess_variance)
    scale = np.exp(log_variances.mean() + digamma(half_prior) - np.log(half_prior))
    return float(scale), 2 * half_prior


def _invert_trigamma(value: float) -> float:
    """Solve trigamma(x) = `value` by Newton's method on the reciprocal, which is nearly linear."""
    x = 0.5 + 1 / value
    for _ in range(_TRIGAMMA_ITERATION_COUNT):
        trigamma = polygamma(1, x)
        x += trigamma * (1 - trigamma / value) / polygamma(2, x)
    return float(x)


def fit_linear_models(Y: Floats, design: Floats, blocks: Ints | None = None) -> LinearFit:
    """Regress each column of `Y` (rows, genes) on `design` (rows, regressors), omitting NaN.

    The result describes the last regressor. Each of the sorted `blocks` (rows,) has an intercept;
    by default there is one. Collinear regressors are dropped from left to right, so the last is
    not estimable if the others determine it.
    """
    blocks = np.zeros(len(Y), int) if blocks is None else blocks
    results = np.full((4, Y.shape[1]), np.nan)
    for chunk in make_row_chunks(Y.shape[1], len(Y)) if len(Y) else []:
        is_observed = ~np.isnan(Y[:, chunk])
        is_complete = is_observed.all(axis=0)
        # Complete genes share one mask, and so one orthogonal basis.
        for genes, mask in (
            (is_complete, np.ones((len(Y), 1), bool)),
            (~is_complete, is_observed[:, ~is_complete]),
        ):
            if genes.any():
                values = select_masked_columns(Y[:, chunk], genes)
                results[:, chunk][:, genes] = _fit_masked_columns(values, mask, design, blocks)
    return LinearFit(*results)


def _fit_masked_columns(Y: Floats, mask: Mask, design: Floats, blocks: Ints) -> Floats:
    """Return the fields of `LinearFit` as rows. `mask` is (rows, genes) or (rows, 1)."""
    _, block_starts, block_index = np.unique(blocks, return_index=True, return_inverse=True)
    block_sizes = _sum_blocks(mask.astype(float), block_starts)

    def centre_blocks(values: Floats) -> Floats:
        values = np.where(mask, values, 0)
        means = _sum_blocks(values, block_starts) / np.maximum(block_sizes, 1)
        return (values - means[block_index]) * mask

    residuals, basis = centre_blocks(Y), list[Floats]()
    degrees = block_sizes.sum(axis=0) - np.count_nonzero(block_sizes, axis=0)
    for regressor in design.T:  # modified Gram-Schmidt
        direction = centre_blocks(regressor[:, None])
        for previous in basis:
            direction -= previous * _compute_column_products(previous, direction)
        norm = np.sqrt(_compute_column_products(direction, direction))
        is_independent = norm > COLLINEARITY_TOLERANCE * np.linalg.norm(regressor)
        norm = np.where(is_independent, norm, np.inf)
        basis.append(direction / norm)
        projection = _compute_column_products(basis[-1], residuals)
        residuals -= basis[-1] * projection
        degrees -= is_independent
    variance = _compute_column_products(residuals, residuals) / np.maximum(degrees, 1)
    fields = np.broadcast_arrays(projection / norm, norm**-2, variance, degrees)
    return np.where(is_independent & (degrees > 0), fields, np.nan)


def _sum_blocks(values: Floats, block_starts: Ints) -> Floats:
    if len(block_starts) == 1:  # several times as fast as `reduceat`
        return values.sum(axis=0, keepdims=True)
    return np.add.reduceat(values, block_starts)


def _compute_column_products(first: Floats, second: Floats) -> Floats:
    return np.einsum("ij,ij->j", first, second)
