"""The cut-off between two classes that gives a stated sensitivity or specificity."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtr, stdtrit
lazy from scipy.optimize import brentq

from sigmeta.config.outcome import OperatingPoint
from sigmeta.scoring.level_error import AnchorEstimate, HeldOutScores, LevelError
from sigmeta.utils.arrays import Floats, Ints

# The assumed standard deviation of a new cohort's shift, in standard deviations within a class.
# The calibrator has already removed the part of the shift that it can estimate without labels.
PRIOR_SHIFT_RATIO = 0.5
# Once the other class has this rate, moving the cut-off further costs much and gains nothing.
SATURATED_RATE = 0.99
_QUANTILE_COUNT = 200
_MIN_DEVIATION = 1e-6  # log-odds: a model with no genes gives every sample one score


@dataclass(frozen=True)
class OperatingCutoff:
    """Each class's held-out log-odds and a normal shift, of which the cut-off is a quantile."""

    target: OperatingPoint
    quantiles: Floats  # (2, quantiles) of the negative and the positive class
    level_error: LevelError
    factor: float = 1.0  # by which anchoring scales the scores

    @classmethod
    def fit(cls, target: OperatingPoint, y: Ints, held_out: HeldOutScores) -> Self:
        """Fit to the tuning folds' log-odds. `y` is 1 for the positive class and 0 otherwise."""
        class_scores = [held_out.scores[y == label] for label in (0, 1)]
        within_deviation = replace(held_out, cohort=y).compute_within_deviation(held_out.scores)
        quantiles = [
            _compute_predictive_quantiles(scores, within_deviation, max(len(y) - 2, 1))
            for scores in class_scores
        ]
        level_error = LevelError.fit(
            held_out.get_left_out_shifts(), PRIOR_SHIFT_RATIO * within_deviation
        )
        return cls(target, np.array(quantiles), level_error)

    @cached_property
    def log_odds(self) -> float:
        """The cut-off, for equally likely classes. A higher score is called positive."""
        # A specificity is the sensitivity of the negated scores for the other class.
        sign = 1 if self.target.metric == "sensitivity" else -1
        other_scores, scores = sign * self.factor * self.quantiles[::sign]
        saturation = max(self._find_shifted_quantile(other_scores, SATURATED_RATE), 0)
        return sign * min(self._find_shifted_quantile(scores, 1 - self.target.rate), saturation)

    def _find_shifted_quantile(self, scores: Floats, level: float) -> float:
        deviation = max(self.level_error.compute_deviation(), _MIN_DEVIATION)
        return float(
            brentq(
                lambda cutoff: ndtr((cutoff - scores) / deviation).mean() - level,
                scores.min() - 10 * deviation,
                scores.max() + 10 * deviation,
            )
        )

    def apply_anchor(self, estimate: AnchorEstimate) -> Self:
        """Return a copy that allows for the anchor's error in place of a new cohort's shift."""
        return replace(
            self, level_error=self.level_error.apply_anchor(estimate), factor=estimate.factor
        )


def _compute_predictive_quantiles(
    scores: Floats, deviation: float, degrees_of_freedom: int
) -> Floats:
    """Return evenly spaced quantiles of a new sample's score, from its class's `scores`.

    A new score is below all n of `scores` with probability 1 / (n + 1), and likewise above.
    Those tails are extrapolated by Student's t, scaled by the standard `deviation`.
    """
    levels = (np.arange(_QUANTILE_COUNT) + 0.5) / _QUANTILE_COUNT
    tail_probability = 1 / (len(scores) + 1)
    observed_levels = levels.clip(tail_probability, 1 - tail_probability)
    excess = stdtrit(degrees_of_freedom, levels) - stdtrit(degrees_of_freedom, observed_levels)
    tails = deviation * np.sqrt(1 + 1 / len(scores)) * excess
    return np.quantile(scores, observed_levels, method="weibull") + tails
