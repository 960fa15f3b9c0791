"""The slope of a calibration: always positive, and near zero unless held-out scores support it."""

import numpy as np

from sigmeta.utils.arrays import Floats

# Change in a calibrated score (log-odds, log hazard ratio, or standard deviations of the outcome)
# for each standard deviation of the raw score. It preserves the order and claims almost nothing.
MIN_STANDARDISED_SLOPE = 0.01
_MAX_Z_SCORE = 10.0  # the Bayes factor is then under 1e-20; an infinite value would give NaN


def shrink_slope(slope: float, z_score: float, score_deviation: float) -> float:
    """Return `slope` times the evidence for it, and at least the minimum slope.

    `z_score` is the estimate divided by its standard error. The multiplier is 1 minus the smallest
    Bayes factor for a zero slope against any normal prior with mean 0: it is 0 up to a `z_score`
    of 1, 0.55 at 2, and 0.95 at 3. `score_deviation` is the standard deviation of the scores.
    """
    z_score = float(np.clip(z_score, 1, _MAX_Z_SCORE))
    shrunk_slope = slope * (1 - z_score * np.exp((1 - z_score**2) / 2))
    return float(max(shrunk_slope, MIN_STANDARDISED_SLOPE / (score_deviation or 1)))


def compute_z_score(scores: Floats, targets: Floats, fitted_mean_count: int = 1) -> float:
    """Return the t statistic of the least-squares slope between two centred arrays of one shape.

    A second axis holds classes, whose columns sum to zero in each row.
    """
    norm_product = np.linalg.norm(scores) * np.linalg.norm(targets)
    correlation = np.vdot(scores, targets) / (norm_product or 1)
    contrast_count = scores.shape[1] - 1 if scores.ndim > 1 else 1
    degrees_of_freedom = max((len(scores) - fitted_mean_count) * contrast_count - 1, 1)
    return float(correlation * np.sqrt(degrees_of_freedom / max(1 - correlation**2, 1e-12)))
