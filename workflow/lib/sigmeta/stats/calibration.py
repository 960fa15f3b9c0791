"""Calibration statistics and net benefit of one cohort's predictions.

In each class, `predicted` and `weights` have shape (rows,). The weights of one patient's rows sum
to 1, so that standard errors count patients.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, ndtr, stdtr, stdtrit
lazy from scipy.optimize import brentq

from sigmeta.stats.absolute_risk import compute_censoring_weights, estimate_risk_interval
from sigmeta.stats.diagnostic_accuracy import Interval, estimate_rate
from sigmeta.stats.metrics import Z_95
from sigmeta.stats.survival import estimate_log_hazard_ratios
from sigmeta.utils.arrays import Floats, Mask

_MIN_PROBABILITY = 1e-15  # keeps log-odds and log hazards finite
_MAX_INTERCEPT = 80.0  # brackets the root for any log-odds that _MIN_PROBABILITY allows
_MAX_NEWTON_ITERATIONS = 100
_NEWTON_TOLERANCE = 1e-9  # in log-odds for each standard deviation of the predictions
_TIE_TOLERANCE = 1e-12  # absorbs rounding error where a probability equals a threshold
_MIN_PREDICTION_RANGE = 1e-9  # below it, predictions are constant and have no slope


@dataclass(frozen=True)
class Calibration:
    """Calibration statistics. Perfect predictions have a `slope` of 1 and an `intercept` of 0."""

    observed: Interval
    intercept: Interval  # calibration in the large, at a slope of 1
    slope: Interval
    p: float = np.nan  # two-sided, for equal predicted and observed means
    brier: float = np.nan


@dataclass(frozen=True)
class ClassForecast:
    """Predicted probabilities of one class, and whether each row is of that class."""

    predicted: Floats
    weights: Floats
    positive: Mask

    def estimate_observed(self, rows: Mask) -> Interval:
        """Return the class's fraction of `rows`."""
        return estimate_rate(self.positive[rows], self.weights[rows])

    def assess_calibration(self) -> Calibration:
        """Fit logistic regressions on the log-odds, and apply the score test of the intercept."""
        weights, log_odds = self.weights, logit(_clip_probabilities(self.predicted))
        intercept = brentq(
            lambda shift: weights @ (self.positive - expit(log_odds + shift)),
            -_MAX_INTERCEPT,
            _MAX_INTERCEPT,
        )
        information, null_information = (
            weights @ (expit(values) * expit(-values))
            for values in (log_odds + intercept, log_odds)
        )
        residuals = self.positive - self.predicted
        return Calibration(
            estimate_rate(self.positive, weights),
            Interval.build_symmetric(intercept, Z_95 / np.sqrt(information)),
            _fit_logistic_slope(log_odds, self.positive, weights),
            _compute_count_p_value(float(weights @ residuals), float(null_information)),
            float(np.average(residuals**2, weights=weights)),
        )

    def compute_net_benefit(self, thresholds: Floats, treat_all: bool = False) -> Floats:
        """Return the net benefit, (thresholds,), of treating predictions >= each threshold."""
        is_treated = (self.predicted >= thresholds[:, None] - _TIE_TOLERANCE) | treat_all
        gains = (self.positive - thresholds[:, None]) / (1 - thresholds[:, None])
        return (is_treated * gains) @ self.weights / self.weights.sum()


@dataclass(frozen=True)
class SurvivalForecast:
    """Predicted risks by `time`, with one row for each patient. `y` is (rows, time and event)."""

    predicted: Floats
    y: Floats
    time: float
    log_hazard_ratios: Floats

    @property
    def weights(self) -> Floats:
        """A weight of 1 for each patient."""
        return np.ones(len(self.y))

    def estimate_observed(self, rows: Mask) -> Interval:
        """Return the Kaplan-Meier risk of `rows`."""
        return estimate_risk_interval(self.y[rows], self.time)

    def assess_calibration(self) -> Calibration:
        """Return the Cox slope, and the log hazard ratio that equates the two mean risks."""
        (slope,), (variance,) = estimate_log_hazard_ratios(self.log_hazard_ratios[:, None], self.y)
        slope_interval = Interval.build_symmetric(slope, Z_95 * np.sqrt(variance))
        observed = estimate_risk_interval(self.y, self.time)
        if np.isnan(observed.estimate):
            return Calibration(observed, Interval(), slope_interval)
        hazards = -np.log1p(-_clip_probabilities(self.predicted))

        def solve_intercept(risk: float) -> float:
            return brentq(
                lambda shift: np.expm1(-hazards * np.exp(shift)).mean() + risk,
                -_MAX_INTERCEPT,
                _MAX_INTERCEPT,
            )

        weights = compute_censoring_weights(self.y, self.time)
        has_event = (self.y[:, 0] <= self.time) & (self.y[:, 1] == 1)
        effective_count = 1 / float(weights @ weights)
        return Calibration(
            observed,
            Interval(*map(solve_intercept, observed)) if 0 < observed.estimate < 1 else Interval(),
            slope_interval,
            _compute_count_p_value(
                effective_count * (observed.estimate - float(self.predicted.mean())),
                effective_count * float(np.mean(np.exp(-hazards) * -np.expm1(-hazards))),
            ),
            float(weights @ (has_event - self.predicted) ** 2),
        )

    def compute_net_benefit(self, thresholds: Floats, treat_all: bool = False) -> Floats:
        """Return the net benefit, (thresholds,), from the treated patients' Kaplan-Meier risk.

        It is NaN if the cohort's follow-up ends before `time`.
        """
        if np.isnan(estimate_risk_interval(self.y, self.time).estimate):
            return np.full(len(thresholds), np.nan)
        # With events before censoring at tied times, the product over rows is Kaplan-Meier's.
        order = np.lexsort((-self.y[:, 1], self.y[:, 0]))
        is_treated = (self.predicted[order] >= thresholds[:, None]) | treat_all
        at_risk = is_treated[:, ::-1].cumsum(axis=1)[:, ::-1]
        is_event = is_treated & (self.y[order, 1] == 1) & (self.y[order, 0] <= self.time)
        risk = 1 - np.prod(1 - is_event / np.maximum(at_risk, 1), axis=1)
        return is_treated.mean(axis=1) * (risk - thresholds) / (1 - thresholds)


@dataclass(frozen=True)
class ValueForecast:
    """Predicted and true values of a continuous outcome."""

    predicted: Floats
    weights: Floats
    values: Floats

    @property
    def observed_sd(self) -> float:
        """The standard deviation of `values`, or NaN for one patient."""
        return _compute_sd(self.values, self.weights)

    def estimate_observed(self, rows: Mask) -> Interval:
        """Return the mean value of `rows`."""
        return _estimate_mean(self.values[rows], self.weights[rows])

    def assess_calibration(self) -> Calibration:
        """Return the mean residual with its t-test, and the least-squares slope."""
        weights, count = self.weights, self.weights.sum().round()
        residuals = self.values - self.predicted
        intercept, slope = _estimate_mean(residuals, weights), Interval()
        if count > 2 and np.ptp(self.predicted) > _MIN_PREDICTION_RANGE:
            x, y = (v - np.average(v, weights=weights) for v in (self.predicted, self.values))
            estimate = float(weights @ (x * y) / (weights @ x**2))
            variance = weights @ (y - estimate * x) ** 2 / (count - 2) / (weights @ x**2)
            slope = Interval.build_symmetric(estimate, stdtrit(count - 2, 0.975) * variance**0.5)
        error = _compute_sd(residuals, weights) / np.sqrt(count)
        p = 2 * stdtr(count - 1, -abs(intercept.estimate) / error) if error > 0 else np.nan
        return Calibration(_estimate_mean(self.values, weights), intercept, slope, p)


type Forecast = ClassForecast | SurvivalForecast | ValueForecast


def _clip_probabilities(probabilities: Floats) -> Floats:
    return probabilities.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)


def _compute_count_p_value(difference: float, variance: float) -> float:
    """Return the two-sided p-value of observed minus expected events, continuity-corrected."""
    return float(2 * ndtr(-max(abs(difference) - 0.5, 0) / np.sqrt(variance)))


def _compute_sd(values: Floats, weights: Floats) -> float:
    count, deviations = weights.sum().round(), values - np.average(values, weights=weights)
    return float(np.sqrt(weights @ deviations**2 / (count - 1))) if count > 1 else np.nan


def _estimate_mean(values: Floats, weights: Floats) -> Interval:
    count = weights.sum()
    margin = stdtrit(count - 1, 0.975) * _compute_sd(values, weights) / np.sqrt(count)
    return Interval.build_symmetric(float(np.average(values, weights=weights)), margin)


def _fit_logistic_slope(log_odds: Floats, positive: Mask, weights: Floats) -> Interval:
    """Return the maximum likelihood slope with Wald's limits; NaN if the classes are separated."""
    cases, controls = log_odds[positive], log_odds[~positive]
    if min(cases.max() - controls.min(), controls.max() - cases.min()) < _MIN_PREDICTION_RANGE:
        return Interval()
    design = np.column_stack([np.ones(len(log_odds)), log_odds - log_odds.mean()])
    design[:, 1] /= (scale := log_odds.std())
    beta = np.zeros(2)
    for _ in range(_MAX_NEWTON_ITERATIONS):
        fitted = expit(design @ beta)
        covariance = np.linalg.pinv(design.T * (weights * fitted * (1 - fitted)) @ design)
        step = covariance @ (weights * (positive - fitted) @ design)
        if abs(step).max() < _NEWTON_TOLERANCE:
            return Interval.build_symmetric(beta[1] / scale, Z_95 * covariance[1, 1] ** 0.5 / scale)
        beta += step / max(abs(step).max() / (1 + abs(beta).max()), 1)
    return Interval()
