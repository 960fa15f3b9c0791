"""95% intervals for one patient's predicted value or log hazard ratio."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import chdtri, stdtrit

from sigmeta.scoring.level_error import (
    PRIOR_COHORT_COUNT,
    AnchorEstimate,
    HeldOutScores,
    LevelError,
)
from sigmeta.stats.metrics import Z_95
from sigmeta.utils.arrays import Floats

# The assumed standard deviation of a new cohort's log hazard at equal scores: a ratio of two.
PRIOR_HAZARD_DEVIATION = float(np.log(2))
# The assumed coefficient of variation of the hazard's Weibull shape between cohorts.
_PRIOR_SHAPE_VARIATION = 0.25
# Of the one-sided test that an anchor's residuals exceed training's. A false positive can make an
# anchored interval wider than an unanchored one.
_RESIDUAL_ALPHA = 0.01
PSEUDO_EVENT_COUNT = 0.5  # keeps a log hazard finite where there is no event


@dataclass(frozen=True)
class ValueInterval:
    """The prediction interval of a continuous outcome."""

    residual_margin: float  # the half-width within a training cohort
    level_error: LevelError
    anchored_margin: float | None = None  # replaces `residual_margin`, after anchoring by outcomes

    @classmethod
    def fit(cls, values: Floats, held_out: HeldOutScores) -> Self:
        """Fit to the training `values`. The prior shift is their own deviation within a cohort."""
        residuals, shifts = values - held_out.scores, held_out.get_left_out_shifts()
        errors = held_out.compute_cohort_means(residuals)[: len(shifts)] - shifts
        prior_deviation = held_out.compute_within_deviation(values)
        count = len(values)
        margin = stdtrit(max(count - 2, 1), 0.975) * np.sqrt(1 + 2 / count)
        return cls(
            float(margin * held_out.compute_within_deviation(residuals)),
            LevelError.fit(errors, prior_deviation, held_out.platform_deviation),
        )

    def compute_margin(self, mismatch: float = 0.0) -> float:
        """Return the interval's half-width for a batch of this `mismatch`."""
        shift_margin = Z_95 * self.level_error.compute_deviation(mismatch)
        return float(np.hypot(self.anchored_margin or self.residual_margin, shift_margin))

    def apply_anchor(self, estimate: AnchorEstimate) -> Self:
        """Return a copy with the anchor's error, and its residuals if they exceed training's."""
        margin = None
        if count := estimate.outcome_count:
            deviation = np.sqrt(count) * estimate.standard_error
            critical_ratio = np.sqrt(chdtri(count - 1, _RESIDUAL_ALPHA) / (count - 1))
            if deviation > critical_ratio * self.residual_margin / Z_95:
                margin = float(Z_95 * deviation)  # the test already biases `deviation` upward
        level_error = self.level_error.apply_anchor(estimate)
        return replace(self, level_error=level_error, anchored_margin=margin)


@dataclass(frozen=True)
class RiskInterval:
    """The interval of a patient's log hazard ratio against the training baseline."""

    # At each horizon, the log cumulative hazard's variance from sampling and from its shape.
    baseline_variances: tuple[float, ...]
    slope_variance: float  # the sampling variance of the calibration slope
    level_error: LevelError  # at the last horizon

    @classmethod
    def fit(cls, events: Floats, expected_events: Floats, held_out: HeldOutScores) -> Self:
        """Fit to the training samples' observed and expected event counts, (samples, horizons)."""
        if not events.shape[1]:
            return cls((), 0.0, LevelError(PRIOR_HAZARD_DEVIATION))
        shifts = held_out.get_left_out_shifts()
        membership = held_out.cohort == np.arange(len(shifts))[:, None]
        observed, expected = membership @ events, membership @ expected_events
        # Each cohort's log ratio of observed to expected events, less that of the other cohorts.
        observed_pair, expected_pair = (
            np.array([counts, counts.sum(axis=0) - counts]) + PSEUDO_EVENT_COUNT
            for counts in (observed, expected)
        )
        cohort_ratios, other_ratios = np.log(observed_pair / expected_pair)
        is_measured = expected[:, -1] > 0
        log_ratios = (cohort_ratios - other_ratios)[is_measured]
        sampling_variances = np.sum(1 / observed_pair, axis=0)[is_measured]
        event_counts = events.sum(axis=0).clip(PSEUDO_EVENT_COUNT)
        shape_variances = _estimate_shape_variances(log_ratios, sampling_variances, event_counts)
        score_variance = held_out.compute_within_deviation(held_out.scores) ** 2
        errors = log_ratios[:, -1] - shifts[is_measured]
        return cls(
            tuple((1 / event_counts + shape_variances).tolist()),
            float(1 / (event_counts[-1] * score_variance)) if score_variance else 0.0,
            LevelError.fit(errors, PRIOR_HAZARD_DEVIATION, held_out.platform_deviation),
        )

    def compute_level_variances(self, mismatch: float = 0.0) -> Floats:
        """Return the variance of the log hazard at a score of 0, (horizons,)."""
        return np.array(self.baseline_variances) + self.level_error.compute_deviation(mismatch) ** 2

    def compute_margins(self, scores: Floats, mismatch: float = 0.0) -> Floats:
        """Return the interval's half-width for a batch's `scores`, (horizons, samples)."""
        level_variances = self.compute_level_variances(mismatch)[:, None]
        return Z_95 * np.sqrt(level_variances + self.slope_variance * scores**2)

    def apply_anchor(self, estimate: AnchorEstimate) -> Self:
        """Return a copy with the anchor's error in place of a new cohort's hazard.

        Only outcomes measure that hazard, so a stated case mix does not narrow the interval.
        """
        if not estimate.outcome_count:
            estimate = estimate._replace(standard_error=np.nan)
        return replace(self, level_error=self.level_error.apply_anchor(estimate))


def _estimate_shape_variances(
    log_ratios: Floats, sampling_variances: Floats, event_counts: Floats
) -> Floats:
    """Return the variance between cohorts of the log hazard by each horizon, given the last's.

    No anchor removes it. The first two arguments are (cohorts, horizons), and the last (horizons,).
    """
    prior_deviations = _PRIOR_SHAPE_VARIATION * np.log(event_counts[-1] / event_counts)
    excess = (
        (log_ratios - log_ratios[:, -1:]) ** 2 - sampling_variances + sampling_variances[:, -1:]
    )
    sum_of_squares = PRIOR_COHORT_COUNT * prior_deviations**2 + excess.sum(axis=0).clip(0)
    return sum_of_squares / (PRIOR_COHORT_COUNT + len(log_ratios))
