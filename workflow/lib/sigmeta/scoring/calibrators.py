"""From a scorer's raw scores to calibrated ones: log-odds, class scores or risks."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
from scipy.special import log_softmax

from sigmeta.scoring.alignment import AlignedBatch
from sigmeta.scoring.score_scale import ScoreScale
from sigmeta.stats.metrics import count_labels_by_score
from sigmeta.utils.arrays import Array, Floats


class ScoreCalibrator(Protocol):
    """Converts raw scores to calibrated scores."""

    def calibrate_scores(self, scores: Floats, aligned: AlignedBatch) -> Floats:
        """Calibrate the raw `scores` of the batch `aligned`."""


@dataclass(frozen=True)
class CutoffCalibrator:
    """Subtracts a threshold, so that `score` maps to log-odds of 0."""

    score: float = 0.0

    @classmethod
    def fit_youden_cutoff(cls, scores: Floats, y: Array) -> Self:
        """Fit the threshold that maximises Youden's index; on ties, the range's midpoint."""
        values, negative_counts, positive_counts = count_labels_by_score(y == 1, scores)
        if len(values) == 1:
            return cls(float(values[0]))
        youden_index = (
            negative_counts.cumsum() * positive_counts.sum()
            - positive_counts.cumsum() * negative_counts.sum()
        )[:-1]
        best = np.flatnonzero(youden_index == youden_index.max())
        return cls(float(values[best[0]] + values[best[-1] + 1]) / 2)

    def calibrate_scores(self, scores: Floats, aligned: AlignedBatch) -> Floats:
        return scores - self.score


@dataclass(frozen=True)
class TemperatureCalibrator:
    """Temperature scaling of multiclass scores, fitted on the tuning folds."""

    factor: float

    @classmethod
    def fit(cls, scores: Floats, y: Array, weights: Floats | float = 1.0) -> Self:
        """Select the factor that minimises the weighted cross-entropy of `scores`."""
        # Label smoothing keeps the factor finite when the folds have no errors.
        target = (len(y) * np.eye(scores.shape[1])[y] + 1) / (len(y) + scores.shape[1])
        target *= np.reshape(weights, (-1, 1))

        factors = np.exp(np.linspace(-9, 3, 121))
        # NumPy sums far faster over a first axis than over a short last one.
        log_probabilities = log_softmax(factors[:, None] * scores.T[:, None].copy(), axis=0).clip(
            -30
        )
        return cls(float(factors[np.einsum("kfi,ik->f", log_probabilities, target).argmax()]))

    def calibrate_scores(self, scores: Floats, aligned: AlignedBatch) -> Floats:
        return self.factor * scores


@dataclass(frozen=True)
class LinearCalibrator:
    """A risk or value that is linear in the score.

    A platform shift is confounded with case mix, so none is estimated from a batch's scores.
    """

    slope: float
    intercepts: Floats  # for each training cohort, and then for a new one
    batch_centred_mean: float  # the mean prediction of a batch-centred cohort

    @classmethod
    def fit(cls, scale: ScoreScale, slope: float, means: Floats) -> Self:
        """Fit intercepts so that each cohort's mean prediction equals its entry in `means`."""
        overall_mean = float(means[scale.cohort].mean())
        new_cohort_intercept = overall_mean - slope * scale.new_cohort_means[scale.cohort].mean()
        return cls(
            slope, np.append(means - slope * scale.cohort_means, new_cohort_intercept), overall_mean
        )

    def calibrate_scores(self, scores: Floats, aligned: AlignedBatch) -> Floats:
        if aligned.is_batch_centred:
            return self.batch_centred_mean + self.slope * (scores - scores.mean())
        cohort = -1 if aligned.cohort is None else aligned.cohort
        return self.slope * scores + self.intercepts[cohort]
