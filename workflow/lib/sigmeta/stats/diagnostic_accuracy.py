"""Sensitivity, specificity and predictive values, each with a 95% confidence interval."""

from typing import NamedTuple

import numpy as np

from sigmeta.stats.metrics import Z_95
from sigmeta.utils.arrays import Floats, Mask

_RATE_TOLERANCE = 1e-9  # absorbs rounding error where a rate equals a vertex of the ROC curve


class Interval(NamedTuple):
    """An estimate and its 95% confidence limits. All are NaN if it is undefined."""

    estimate: float = np.nan
    low: float = np.nan
    high: float = np.nan

    @classmethod
    def build_symmetric(cls, estimate: float, margin: float) -> Interval:
        """Return `estimate` with limits at a distance of `margin`."""
        return cls(estimate, estimate - margin, estimate + margin)

    @property
    def complement(self) -> Interval:
        """The interval of 1 minus the estimate."""
        return Interval(1 - self.estimate, 1 - self.high, 1 - self.low)

    def build_columns(self, name: str) -> dict[str, float]:
        """Return the fields under the column names `name`, `name_low` and `name_high`."""
        return {name: self.estimate, f"{name}_low": self.low, f"{name}_high": self.high}


def compute_wilson_interval(rate: float, count: float) -> Interval:
    """Return Wilson's score interval for a `rate` observed in `count` trials."""
    margin = Z_95 * np.sqrt(max(count * rate * (1 - rate), 0) + Z_95**2 / 4)
    low, high = (count * rate + Z_95**2 / 2 + np.array([-margin, margin])) / (count + Z_95**2)
    return Interval(rate, np.clip(low, 0, rate), np.clip(high, rate, 1))


def estimate_rate(is_success: Mask, weights: Floats) -> Interval:
    """Return the weighted mean of `is_success`. The sum of `weights` is the number of trials."""
    if not len(weights):
        return Interval()
    return compute_wilson_interval(
        float(np.average(is_success, weights=weights)), float(weights.sum())
    )


def compute_roc_curve(
    positive: Mask, scores: Floats, weights: Floats | None = None
) -> tuple[Floats, Floats]:
    """Return the false and true positive rates, (distinct scores + 1,), from (0, 0) to (1, 1)."""
    score_index = np.unique(-scores, return_inverse=True)[1]
    weights = np.ones(len(scores)) if weights is None else weights
    false_counts, true_counts = (
        np.append(0, np.bincount(score_index, weights * mask).cumsum())
        for mask in (~positive, positive)
    )
    return false_counts / false_counts[-1], true_counts / true_counts[-1]


def estimate_sensitivities(
    positive: Mask, scores: Floats, weights: Floats, specificities: list[float]
) -> list[Interval]:
    """Return the ROC curve's sensitivity at each of `specificities`, interpolating across ties.

    The limits add two errors in quadrature: the cases' binomial error, and the cut-off's, which is
    the controls' binomial error mapped through the curve. The arrays have shape (samples,).
    """
    if positive.all() or not positive.any():
        return [Interval()] * len(specificities)
    false_rates, true_rates = compute_roc_curve(positive, scores, weights)
    case_count, control_count = float(weights @ positive), float(weights @ ~positive)
    intervals = []
    for specificity in specificities:
        query = np.array(compute_wilson_interval(1 - specificity, control_count), float)
        # The tolerance selects the top of a vertical segment.
        on_curve = np.interp(query + _RATE_TOLERANCE, false_rates, true_rates).round(7)
        binomial = np.array(compute_wilson_interval(on_curve[0], case_count), float)
        errors = np.hypot(on_curve - on_curve[0], binomial - on_curve[0])
        intervals.append(Interval(*np.clip(on_curve[0] + errors * [0, -1, 1], 0, 1)))
    return intervals


def estimate_ppv(sensitivity: Interval, specificity: Interval, prevalence: float) -> Interval:
    """Return the positive predictive value at a known `prevalence`, by Bayes' rule.

    The limits are those of the likelihood ratio, by the method of variance estimates recovery.
    Exchanging the classes gives the negative predictive value.
    """
    false_rate = specificity.complement
    true_fraction = prevalence * sensitivity.estimate
    positive_fraction = true_fraction + (1 - prevalence) * false_rate.estimate
    if not positive_fraction > 0:
        return Interval()
    odds = prevalence / (1 - prevalence)
    low_odds = odds * _compute_lower_ratio_limit(sensitivity, false_rate)
    inverse_high_odds = _compute_lower_ratio_limit(false_rate, sensitivity) / odds
    return Interval(
        true_fraction / positive_fraction, low_odds / (1 + low_odds), 1 / (1 + inverse_high_odds)
    )


def _compute_lower_ratio_limit(numerator: Interval, denominator: Interval) -> float:
    """Return the lower 95% limit of the ratio of two independent rates."""
    product = numerator.estimate * denominator.estimate
    numerator_term = numerator.low * (2 * numerator.estimate - numerator.low)
    denominator_term = denominator.high * (2 * denominator.estimate - denominator.high)
    root = product + np.sqrt(max(product**2 - numerator_term * denominator_term, 0))
    return numerator_term / root if root else 0.0
