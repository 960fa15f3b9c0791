"""The error that all calibrated scores of a new cohort share, estimated from left-out cohorts."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from sigmeta.utils.arrays import Floats, Ints

PRIOR_COHORT_COUNT = 2  # the weight of an assumed standard deviation against left-out cohorts


@dataclass(frozen=True)
class HeldOutScores:
    """The training samples' calibrated scores in the tuning folds."""

    scores: Floats  # (samples,), or (samples, classes) for three or more classes
    cohort: Ints  # (samples,) cohort indices
    # Returns the change in each cohort's mean score if it is aligned as a new cohort, without its
    # own profile. None if scores need no alignment. It is called only if the outcome needs it.
    compute_shifts: Callable[[], Floats] | None = None
    platform_deviation: float = 0.0  # of a shift, for each unit of `AlignedBatch.mismatch`

    def get_left_out_shifts(self) -> Floats:
        """Return a shift for each cohort index, or none if there is only one cohort."""
        if len(np.unique(self.cohort)) < 2:
            return np.empty(0)
        return self.compute_shifts() if self.compute_shifts else np.zeros(self.cohort.max() + 1)

    def compute_cohort_means(self, values: Floats) -> Floats:
        """Return the mean of `values` (samples,) by cohort index, with NaN for an absent cohort."""
        with np.errstate(invalid="ignore"):
            return np.bincount(self.cohort, values) / np.bincount(self.cohort)

    def compute_within_deviation(self, values: Floats) -> float:
        """Return the pooled standard deviation of `values` (samples,) within cohorts."""
        residuals = values - self.compute_cohort_means(values)[self.cohort]
        degrees_of_freedom = max(len(values) - len(np.unique(self.cohort)), 1)
        return float(np.sqrt(residuals @ residuals / degrees_of_freedom))


class AnchorEstimate(NamedTuple):
    """What anchoring established about one laboratory's scores."""

    scores: Floats  # the anchor samples' final scores
    standard_error: float  # of their offset; NaN if no outcome or case mix was given
    mismatch: float  # of the anchor batch's alignment
    factor: float  # the multiplier of the unanchored scores
    outcome_count: int = 0  # the samples whose known outcomes gave the offset


@dataclass(frozen=True)
class LevelError:
    """The standard deviation of a shift that is common to a cohort, on the calibrated scale."""

    deviation: float  # in a new cohort
    platform_deviation: float = 0.0  # for each unit of mismatch
    anchored_deviation: float | None = None  # replaces both, in an anchored model

    @classmethod
    def fit(cls, errors: Floats, prior_deviation: float, platform_deviation: float = 0.0) -> Self:
        """Pool the left-out cohorts' `errors` with `prior_deviation`. NaN errors are ignored."""
        errors = errors[np.isfinite(errors)]
        sum_of_squares = PRIOR_COHORT_COUNT * prior_deviation**2 + errors @ errors
        deviation = np.sqrt(sum_of_squares / (PRIOR_COHORT_COUNT + len(errors)))
        return cls(float(deviation), platform_deviation)

    def compute_deviation(self, mismatch: float = 0.0) -> float:
        """Return the standard deviation for a batch. An unfamiliar platform can only raise it."""
        if self.anchored_deviation is not None:
            return self.anchored_deviation
        return max(self.deviation, self.platform_deviation * mismatch)

    def apply_anchor(self, estimate: AnchorEstimate) -> Self:
        """Return a copy for one laboratory. Without outcomes, the deviation does not decrease."""
        deviation = estimate.standard_error
        if np.isnan(deviation):
            deviation = replace(self, anchored_deviation=None).compute_deviation(estimate.mismatch)
        return replace(self, anchored_deviation=float(deviation))
