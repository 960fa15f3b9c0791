"""Testing whether new samples come from the platform that a model was anchored to."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import chndtrix

from sigmeta.preprocessing.moments import (
    compute_observed_mean,
    compute_observed_moments,
    fill_missing_with_zero,
)
from sigmeta.utils.arrays import Floats, Mask

MAX_RESIDUAL = 4.0  # standard deviations; clipping there keeps one gene from rejecting a sample
TOLERATED_SHIFT = 0.6  # RMS over genes, in units of `scale`: what case mix and runs may add
SIGNIFICANCE_LEVEL = 0.001  # for a sample or a batch whose shift is exactly the tolerated one
_MIN_DIMENSION = 4.0  # bounds the critical value where a few anchor samples differ widely

_ADVICE = "Check the platform and --scale, or anchor the model to a batch of this platform."
SAMPLE_MISMATCH_NOTE = f"Its values are unlike the anchor samples'. {_ADVICE}"
BATCH_MISMATCH_NOTE = f"Its batch's gene means differ significantly from the anchor's. {_ADVICE}"


@dataclass(frozen=True)
class AnchorProfile:
    """The distribution of the anchor samples' aligned values. Missing values are NaN."""

    mean: Floats  # (genes,), NaN for a gene that is not tested
    scale: Floats  # (genes,)
    outcome_basis: Floats  # (genes, directions), orthonormal: a shift along it is case mix
    dimension: float  # the effective number of independent genes
    sample_count: int
    max_value: float  # the median over anchor samples of the highest log2 value

    @classmethod
    def fit(cls, Z: Floats, min_scale: Floats, outcome_effects: Floats, X: Floats) -> Self:
        """Fit to `Z`, the aligned form of the (samples, genes) log2 values `X`.

        `outcome_effects` (genes, directions) spans the changes that the outcome causes.
        """
        max_value = float(np.median(np.nanmax(X, axis=1)))
        mean, scale = compute_observed_moments(Z)
        scale = np.maximum(scale, min_scale)
        is_tested = np.isfinite(mean) & (scale > 0)
        mean, scale = np.where(is_tested, mean, np.nan), np.where(is_tested, scale, 1.0)
        vectors, singular_values, _ = np.linalg.svd(
            outcome_effects * is_tested[:, None], full_matrices=False
        )
        basis = vectors[:, singular_values > 1e-8 * singular_values.max(initial=0)]
        # A chi-square variable with k degrees of freedom has a log variance of about 2 / k.
        squares = _compute_mean_squares(_clip_residuals(Z, mean, scale), basis)
        log_variance = np.log(squares + 1e-12).var(ddof=1) + 1e-12
        dimension = min(max(2 / log_variance, _MIN_DIMENSION), is_tested.sum() - basis.shape[1])
        return cls(mean, scale, basis, float(max(dimension, 1)), len(Z), max_value)

    def estimate_dimension(self, Z: Floats) -> float:
        """Return Satterthwaite's tr(C)^2 / tr(C^2), where C is the covariance of the residuals.

        `Z` holds the anchor's samples. Both terms are unbiased for normal values. This suits a few
        genes, whose dimension may be 2 or less because they are correlated.
        """
        residuals = fill_missing_with_zero(_clip_residuals(Z, self.mean, self.scale))
        residuals -= residuals @ self.outcome_basis @ self.outcome_basis.T
        gram, count = residuals @ residuals.T, len(Z)
        squared_trace, trace_of_square = np.trace(gram) ** 2, np.sum(gram**2)
        numerator = count * squared_trace - 2 * trace_of_square
        denominator = max((count - 1) * trace_of_square - squared_trace, 1e-12)
        return float(np.clip(numerator / denominator, 1, self.degrees_of_freedom))

    def describe_mismatches(self, Z: Floats) -> list[str]:
        """Return for each row of `Z` why it must not be scored, or an empty string.

        Each sample is tested alone, and then the mean of those that pass.
        """
        residuals = _clip_residuals(Z, self.mean, self.scale)
        passes: Mask = _compute_mean_squares(residuals, self.outcome_basis) <= self.compute_limit(1)
        batch_note = ""
        if passes.sum() > 1:
            batch_mean = compute_observed_mean(residuals[passes])[None]
            [square] = _compute_mean_squares(batch_mean, self.outcome_basis)
            if square > (limit := self.compute_limit(int(passes.sum()))):
                batch_note = (
                    f"{BATCH_MISMATCH_NOTE} The difference is {square**0.5:.2g} standard "
                    f"deviations, and at most {limit**0.5:.2g} is expected."
                )
        return [batch_note if passed else SAMPLE_MISMATCH_NOTE for passed in passes]

    @property
    def degrees_of_freedom(self) -> int:
        """The degrees of freedom of a sample that has every tested gene."""
        return max(int(np.isfinite(self.mean).sum()) - self.outcome_basis.shape[1], 1)

    def compute_limit(self, batch_size: int) -> float:
        """Return the critical mean square of a batch's mean residuals (noncentral chi-square)."""
        variance = 1 / batch_size + 1 / self.sample_count
        noncentrality = self.dimension * TOLERATED_SHIFT**2 / variance
        quantile = chndtrix(1 - SIGNIFICANCE_LEVEL, self.dimension, noncentrality)
        return float(quantile * variance / self.dimension)


def _clip_residuals(Z: Floats, mean: Floats, scale: Floats) -> Floats:
    return np.clip((Z - mean) / scale, -MAX_RESIDUAL, MAX_RESIDUAL)


def _compute_mean_squares(residuals: Floats, outcome_basis: Floats) -> Floats:
    """Return each row's mean square over the observed genes, excluding `outcome_basis`."""
    degrees_of_freedom = np.isfinite(residuals).sum(axis=1) - outcome_basis.shape[1]
    residuals = fill_missing_with_zero(residuals.copy())
    squares = np.sum(residuals**2, axis=1) - np.sum((residuals @ outcome_basis) ** 2, axis=1)
    return squares.clip(0) / np.maximum(degrees_of_freedom, 1)
