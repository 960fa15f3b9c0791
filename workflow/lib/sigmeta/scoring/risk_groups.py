"""Risk groups that a cohort's unknown score shift is unlikely to reverse."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtri

from sigmeta.scoring.level_error import AnchorEstimate, HeldOutScores, LevelError
from sigmeta.utils.arrays import Floats

MAX_REVERSAL_PROBABILITY = 0.05  # that the shift, or the slope's sign, reverses a group
# The assumed standard deviation of a cohort's true mean score, in deviations within a cohort.
CASE_MIX_RATIO = 0.5
_CRITICAL_Z_SCORE = -ndtri(MAX_REVERSAL_PROBABILITY)
_UNREACHABLE_LIMIT = 1e9  # a log hazard ratio; it is finite so that exported formulas can hold it


@dataclass(frozen=True)
class RiskGroupLimits:
    """A patient is high risk above the shift's upper bound, and low risk below its lower bound."""

    score_deviation: float  # within a cohort
    shift: LevelError
    anchored_limits: tuple[float, float] | None = None
    is_prognostic: bool = True  # if not, every patient is indeterminate

    @classmethod
    def fit(cls, held_out: HeldOutScores, z_score: float) -> Self:
        """Fit to the tuning folds' scores, whose Cox slope has this `z_score`.

        The prior shift is their deviation within a cohort.
        """
        deviation = held_out.compute_within_deviation(held_out.scores)
        shifts = held_out.get_left_out_shifts()
        shift = LevelError.fit(shifts, deviation, held_out.platform_deviation)
        return cls(deviation, shift, is_prognostic=bool(z_score > _CRITICAL_Z_SCORE))

    def compute_limits(self, scores: Floats, mismatch: float = 0.0) -> tuple[float, float]:
        """Return the scores below which a batch's patients are low risk, and above which high.

        The batch's mean score is the sum of the shift, its case mix and sampling error. The limits
        are the shift's posterior bounds, extended to include 0. A few platforms shift far more
        than the prior allows, so they also bound a shift of nearly all of a large batch's median.
        """
        if not self.is_prognostic:
            return -_UNREACHABLE_LIMIT, _UNREACHABLE_LIMIT
        if self.anchored_limits:
            return self.anchored_limits
        shift_variance = self.shift.compute_deviation(mismatch) ** 2
        if not (len(scores) and shift_variance):
            return 0.0, 0.0
        other_variance = self.score_deviation**2 * (CASE_MIX_RATIO**2 + 1 / len(scores))
        weight = shift_variance / (shift_variance + other_variance)
        median = float(np.median(scores)) * (1 - 1 / len(scores))
        estimates = [weight * float(scores.mean()), median]
        return _bound_shift(estimates, np.sqrt(shift_variance * (1 - weight)))

    def apply_anchor(self, estimate: AnchorEstimate) -> Self:
        """Return a copy whose limits are fixed, so that they depend on no later batch."""
        if np.isnan(estimate.standard_error):
            unanchored = replace(self, anchored_limits=None)
            limits = unanchored.compute_limits(estimate.scores, estimate.mismatch)
        else:
            limits = _bound_shift([0.0], estimate.standard_error)
        return replace(self, anchored_limits=limits)


def _bound_shift(estimates: list[float], deviation: float) -> tuple[float, float]:
    margin = _CRITICAL_Z_SCORE * deviation
    return float(min(min(estimates) - margin, 0)), float(max(max(estimates) + margin, 0))
