"""Inference for a stratified Cox model: Wald statistics and a test of proportional hazards."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sigmeta.stats.survival import compute_risk_set_moments, estimate_kaplan_meier, fit_cox_model
from sigmeta.utils.arrays import Floats, Mask

# In log hazard ratio per standard deviation of a column. Above it the likelihood is monotone, as
# for a category without events, and the estimate is infinite.
MAX_STANDARD_ERROR = 10
# The variance, relative to a standardised column's, below which a direction is rounding error.
_RANK_TOLERANCE = 1e-8


@dataclass(frozen=True)
class CoxFit:
    """A Cox model with Efron's ties, as R's `coxph` fits it. Each vector has a value per column.

    A column that the strata and earlier columns determine, or whose estimate is infinite, has NaN
    in `coefficients` and `standard_errors`.
    """

    coefficients: Floats
    standard_errors: Floats
    # The score vector and its covariance, for the standardised columns' interactions with time.
    interaction_scores: Floats
    interaction_covariance: Floats

    @classmethod
    def fit(cls, X: Floats, y: Floats) -> Self:
        """Fit `X` (samples, columns) to `y` (samples, 3): time, event and stratum."""
        column_count = X.shape[1]
        coefficients, standard_errors, scores = np.full((3, column_count), np.nan)
        covariance = np.full((column_count, column_count), np.nan)
        Z, scale = _standardise_within_strata(X, y[:, 2])
        is_fitted = _mask_independent_columns(Z)
        if is_fitted.any() and y[:, 1].any():
            Z, scale = Z[:, is_fitted], scale[is_fitted]
            beta, errors = fit_cox_model(Z, y)
            is_finite = errors < MAX_STANDARD_ERROR
            coefficients[is_fitted] = np.where(is_finite, beta / scale, np.nan)
            standard_errors[is_fitted] = np.where(is_finite, errors / scale, np.nan)
            if is_finite.any():
                scores[is_fitted], covariance[np.ix_(is_fitted, is_fitted)] = (
                    _compute_interaction_scores(Z, y, beta)
                )
        return cls(coefficients, standard_errors, scores, covariance)

    def compute_proportional_hazards_statistic(self, columns: Mask) -> tuple[float, int]:
        """Return the chi-square and degrees of freedom of R's `cox.zph` for the masked `columns`.

        Columns without a coefficient are not tested. The statistic is NaN if it is undefined.
        """
        is_tested = columns & np.isfinite(self.coefficients)
        scores = self.interaction_scores[is_tested]
        covariance = self.interaction_covariance[np.ix_(is_tested, is_tested)]
        if not len(scores) or np.linalg.eigvalsh(covariance)[0] < _RANK_TOLERANCE:
            return np.nan, len(scores)
        return float(scores @ np.linalg.solve(covariance, scores)), len(scores)


def _standardise_within_strata(X: Floats, strata: Floats) -> tuple[Floats, Floats]:
    """Return `X` centred in each stratum and scaled to unit variance, and each column's scale."""
    centred = np.zeros(X.shape)
    for stratum_mask in strata == np.unique(strata)[:, None]:
        # Subtracting a row first makes a constant column exactly 0.
        shifted = X[stratum_mask] - X[stratum_mask][0]
        centred[stratum_mask] = shifted - shifted.mean(axis=0)
    scale = np.where(centred.any(axis=0), centred.std(axis=0), 1)
    return centred / scale, scale


def _mask_independent_columns(Z: Floats) -> Mask:
    """Return a mask of the columns that are not linear combinations of earlier ones."""
    correlation = Z.T @ Z / len(Z)
    ranks = [
        np.linalg.matrix_rank(correlation[:count, :count], _RANK_TOLERANCE, hermitian=True)
        for count in range(1, Z.shape[1] + 1)
    ]
    return np.diff(ranks, prepend=0) > 0


def _compute_interaction_scores(Z: Floats, y: Floats, beta: Floats) -> tuple[Floats, Floats]:
    """Return the score vector of the columns times g(t), and its covariance given `beta`.

    This is Grambsch and Therneau's test. g is one minus the left-continuous Kaplan-Meier estimate
    of all strata together, centred over the events.
    """
    event_times, means, second_moments = compute_risk_set_moments(Z, y, beta)
    times, survival = estimate_kaplan_meier(y)
    transformed = 1 - np.append(1, survival[:-1])
    event_weights = transformed[np.searchsorted(times, event_times)]
    sample_weights = transformed[np.searchsorted(times, y[:, 0])] - event_weights.mean()
    event_weights -= event_weights.mean()
    scores = (sample_weights * y[:, 1]) @ Z - event_weights @ means
    variances = second_moments.reshape(-1, len(beta), len(beta))
    variances = variances - means[:, :, None] * means[:, None]
    main, cross, interaction = (
        np.tensordot(event_weights**power, variances, 1) for power in range(3)
    )
    return scores, interaction - cross @ np.linalg.pinv(main, hermitian=True) @ cross
