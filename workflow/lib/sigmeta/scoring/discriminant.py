"""A linear discriminant on held-out class scores, constrained to increase with those scores."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import null_space

from sigmeta.scoring.slopes import MIN_STANDARDISED_SLOPE
from sigmeta.utils.arrays import Floats

# The smallest eigenvalue of the covariance, as a fraction of the mean variance, and of the class
# means, as a fraction of their largest. It keeps both matrices well conditioned.
_MIN_EIGENVALUE_RATIO = 0.05
_MIN_VARIANCE_RATIO = 1e-4  # of the mean squared class mean, for folds that separate perfectly
# Between two classes' log-odds and the difference of their scores: half the variance is shared.
_MIN_CORRELATION = np.sqrt(0.5)
_STEP_COUNT = 10  # from the observed moments to the constrained ones


def fit_monotone_discriminant(
    means: Floats, residuals: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """Return class means (classes, scores) and axes that whiten the within-class covariance.

    `means` and `residuals` are the observed ones, and `weights` sum to 1. The result is the first
    step from the observed moments toward the constrained ones at which the log-odds are monotone.
    """
    basis = null_space(np.ones((1, len(means))))
    covariance = (residuals @ basis).T * weights @ (residuals @ basis)
    ridge = max(
        _MIN_EIGENVALUE_RATIO * np.diag(covariance).mean(),
        _MIN_VARIANCE_RATIO * np.mean(means**2),
    )
    covariance += (ridge or 1.0) * np.eye(len(covariance))
    total_covariance = basis @ covariance @ basis.T + means.T @ means / len(means)
    for step_means, step_covariance in _interpolate_moments(basis.T @ means @ basis, covariance):
        variances, directions = np.linalg.eigh(step_covariance)
        means, axes = basis @ step_means @ basis.T, basis @ directions / np.sqrt(variances)
        if _is_monotone(axes @ (means @ axes).T, total_covariance):
            break
    return means, axes


def _interpolate_moments(means: Floats, covariance: Floats) -> Iterator[tuple[Floats, Floats]]:
    final_means, final_covariance = _make_monotone_moments(means, covariance)
    for fraction in np.linspace(0, 1, _STEP_COUNT + 1):
        yield (
            means + fraction * (final_means - means),
            covariance + fraction * (final_covariance - covariance),
        )


def _make_monotone_moments(means: Floats, covariance: Floats) -> tuple[Floats, Floats]:
    """Return symmetric positive definite means, and a covariance that is proportional to them.

    The discriminant, inverse(covariance) @ means.T, is then a positive multiple of the identity.
    """
    separations, directions = np.linalg.eigh((means + means.T) / 2)
    minimum = max(
        _MIN_EIGENVALUE_RATIO * separations.max(),
        MIN_STANDARDISED_SLOPE * np.sqrt(np.diag(covariance).mean()),
    )
    means = directions * np.maximum(separations, minimum) @ directions.T
    return means, means * np.trace(covariance) / np.trace(means)


def _is_monotone(slopes: Floats, score_covariance: Floats) -> bool:
    """Return whether `slopes` (scores, classes) make every class's odds follow its own score.

    A class's score must raise its odds against each other class. The scores are correlated, so
    each pair's log-odds must also correlate with the difference of the pair's scores.
    """
    first, second = np.nonzero(~np.eye(len(slopes), dtype=bool))
    differences = np.eye(len(slopes))[first] - np.eye(len(slopes))[second]
    log_odds = differences @ slopes.T
    covariances = np.vecdot(log_odds @ score_covariance, differences)
    variances = [np.vecdot(rows @ score_covariance, rows) for rows in (log_odds, differences)]
    return bool(
        (slopes[first, first] > slopes[first, second]).all()
        and (covariances > _MIN_CORRELATION * np.sqrt(variances[0] * variances[1])).all()
    )
