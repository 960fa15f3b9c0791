"""Survival statistics. `y` has the columns time and event, and may have a third for strata."""

import re
from typing import Any

import numpy as np
import pandas as pd

from sigmeta.stats.metrics import Z_95
from sigmeta.utils.arrays import Floats, Ints, Mask
from sigmeta.utils.errors import InputError
lazy from sigmeta.solvers.risk_sets import count_concordant_pairs, fit_univariate_cox_models

_MAX_COX_ITERATIONS = 50
_COX_STEP_TOLERANCE = 1e-7  # in log hazard ratio per standard deviation of a column


def parse_survival_target(y: Any) -> Floats:
    """Return `y` as a validated array (samples, 2 or 3) of time, event and optionally stratum.

    Time and event are identified by column name, by a boolean event column as in scikit-survival's
    records, or else by that order.
    """
    table = pd.DataFrame(y).infer_objects()
    names = [str(name).lower() for name in table.columns]
    event_columns = [
        index for index, name in enumerate(names) if re.search("event|status|dead|death$", name)
    ]
    event_columns = [
        index for index in event_columns if not re.search("time|day|month|year", names[index])
    ]
    time_columns = [
        index for index, name in enumerate(names) if re.search("time|day|month|year", name)
    ]
    boolean_columns = [
        index for index, dtype in enumerate(table.dtypes) if pd.api.types.is_bool_dtype(dtype)
    ]
    if (event_columns or boolean_columns)[:1] == [0] or time_columns[:1] == [1]:
        table = table.iloc[:, np.argsort(np.arange(len(names)) != 1, kind="stable")]
    values = table.apply(pd.to_numeric, errors="coerce").to_numpy(float)
    if problem := _describe_invalid_target(values):
        raise InputError(
            f"`y` {problem}. Pass the columns time and event, by those names or in that order, "
            "without missing values. A time is 0 or more. An event is 1, censoring is 0, and at "
            "least one event is required."
        )
    return values


def _describe_invalid_target(values: Floats) -> str | None:
    """Return why `values` (samples, columns) is not a valid survival target, or None if it is."""
    if values.shape[1] not in (2, 3):
        return f"has a column count of {values.shape[1]}, but 2 (or 3 with strata) is expected"
    if (is_invalid := ~np.isfinite(values).all(axis=1)).any():
        return (
            f"has a missing, infinite or non-numeric value in {is_invalid.sum()} of "
            f"{len(values)} rows"
        )
    time, event = values[:, 0], values[:, 1]
    if len(invalid_events := event[~np.isin(event, (0, 1))]):
        return f"has the event value {invalid_events[0]:g}"
    if not event.any():
        return f"has no event in its {len(values)} rows"
    return f"has the negative time {time.min():g}" if (time < 0).any() else None


def _get_strata(y: Floats) -> Floats:
    return y[:, 2] if y.shape[1] > 2 else np.zeros(len(y))


def compute_concordance(y: Floats, risk: Floats) -> float:
    """Return Harrell's C over the pairs within each stratum; NaN if no pair is comparable."""
    concordant, comparable = _count_pairs(y, risk).sum(axis=1)
    return concordant / comparable if comparable else np.nan


def compute_concordance_influence(y: Floats, risk: Floats) -> Floats:
    """Return each sample's contribution to the error of the concordance, (samples,)."""
    concordant, comparable = _count_pairs(y, risk)
    return 2 * (concordant - concordant.sum() / comparable.sum() * comparable) / comparable.sum()


def compute_concordance_interval(y: Floats, risk: Floats, patient: Ints) -> tuple[float, float]:
    """Return a 95% CI for the concordance, computed on the logit scale.

    `patient` (samples,) holds integer codes. Influence is summed within each patient.
    """
    if not 0 < (c := compute_concordance(y, risk)) < 1:
        return (np.nan, np.nan) if np.isnan(c) else (0.0, 1.0)
    standard_error = np.linalg.norm(np.bincount(patient, compute_concordance_influence(y, risk)))
    margin = Z_95 * standard_error / (c * (1 - c))
    return 1 / (1 + (1 / c - 1) * np.exp(margin)), 1 / (1 + (1 / c - 1) * np.exp(-margin))


def _count_pairs(y: Floats, risk: Floats) -> Floats:
    return count_concordant_pairs(y[:, 0], y[:, 1], _get_strata(y), np.array(risk, float))


def compute_martingale_residuals(y: Floats) -> Floats:
    """Return each sample's event indicator minus its stratum's cumulative hazard at its time."""
    residuals = y[:, 1].copy()
    for stratum_mask in _get_strata(y) == np.unique(_get_strata(y))[:, None]:
        times, time_index = np.unique(y[stratum_mask, 0], return_inverse=True)
        hazard = np.bincount(time_index, y[stratum_mask, 1]) / count_at_risk(
            y[stratum_mask, 0], times
        )
        residuals[stratum_mask] -= hazard.cumsum()[time_index]
    return residuals


def mask_above_median(y: Floats, values: Floats) -> Mask:
    """Return a mask of the samples whose value is above the median of their stratum."""
    strata = _get_strata(y)
    medians = {stratum: np.median(values[strata == stratum]) for stratum in np.unique(strata)}
    return values > np.array([medians[stratum] for stratum in strata])


def compute_logrank_statistic(y: Floats, group: Mask) -> float:
    """Return the two-group log-rank chi-square, stratified; 0 if its variance is 0."""
    excess = variance = 0.0
    for stratum in np.unique(_get_strata(y)):
        stratum_mask = _get_strata(y) == stratum
        (time, event), in_group = y[stratum_mask, :2].T, group[stratum_mask]
        times, event_counts = np.unique(time[event == 1], return_counts=True)
        at_risk = count_at_risk(time, times)
        group_fraction = count_at_risk(time[in_group], times) / at_risk
        excess += event[in_group].sum() - event_counts @ group_fraction
        variance += np.sum(
            event_counts
            * group_fraction
            * (1 - group_fraction)
            * (at_risk - event_counts)
            / np.maximum(at_risk - 1, 1)
        )
    return excess**2 / variance if variance else 0.0


def count_at_risk(time: Floats, query_times: Floats) -> Ints:
    """Return the number of samples whose `time` is at least each of `query_times`."""
    return len(time) - np.searchsorted(np.sort(time), query_times)


def estimate_kaplan_meier(y: Floats) -> tuple[Floats, Floats]:
    """Return the distinct times, and the Kaplan-Meier survival probability just after each."""
    times, time_index = np.unique(y[:, 0], return_inverse=True)
    return times, np.cumprod(1 - np.bincount(time_index, y[:, 1]) / count_at_risk(y[:, 0], times))


def compute_kaplan_meier_band(y: Floats) -> Floats:
    """Return the lower and upper 95% limits, (2, times), at the times of `estimate_kaplan_meier`.

    They use Greenwood's variance on the log(-log) scale.
    """
    times, survival = estimate_kaplan_meier(y)
    event_counts = np.bincount(np.searchsorted(times, y[:, 0]), y[:, 1])
    at_risk = count_at_risk(y[:, 0], times)
    with np.errstate(divide="ignore", invalid="ignore"):
        standard_error = np.sqrt(
            np.cumsum(event_counts / at_risk / (at_risk - event_counts))
        ) / -np.log(survival)
        return survival ** np.exp(Z_95 * standard_error * np.array([[1], [-1]]))


def evaluate_step_function(
    times: Floats, values: Floats, query_times: Floats, initial_value: float = 1.0
) -> Floats:
    """Evaluate at `query_times` the right-continuous step function given by `times` and `values`.

    It equals `initial_value` before the first of `times`.
    """
    return np.append(initial_value, values)[np.searchsorted(times, query_times, "right")]


def compute_dynamic_auc(y: Floats, risk: Floats, time: float) -> float:
    """Return the probability that a sample with an event by `time` outscores one still at risk.

    This is Uno's estimator: each event is weighted by the inverse probability of being uncensored.
    """
    cases, controls = (y[:, 0] <= time) & (y[:, 1] == 1), y[:, 0] > time
    if not cases.any() or not controls.any():
        return np.nan
    times, time_index = np.unique(y[:, 0], return_inverse=True)
    at_censoring_risk = count_at_risk(y[:, 0], times) - np.bincount(time_index, y[:, 1])
    censoring_survival = np.cumprod(
        1 - np.bincount(time_index, 1 - y[:, 1]) / np.maximum(at_censoring_risk, 1)
    )
    case_concordance = (1 + np.sign(risk[cases, None] - risk[controls])).mean(axis=1) / 2
    return float(np.average(case_concordance, weights=1 / censoring_survival[time_index[cases]]))


def _compute_efron_sums(y: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Return each event's time and the sum of `values` over its risk set, with Efron's ties.

    `y` holds one stratum. `values` is (samples, columns), and the sums are (events, columns).
    """
    times, time_index = np.unique(y[:, 0], return_inverse=True)
    time_sums, event_sums = np.zeros((2, len(times), values.shape[1]))
    np.add.at(time_sums, time_index, values)
    np.add.at(event_sums, time_index, values * y[:, 1:2])
    event_index = np.sort(time_index[y[:, 1] == 1])
    tie_fraction = (
        np.arange(len(event_index)) - np.searchsorted(event_index, event_index)
    ) / np.bincount(event_index, minlength=1)[event_index]
    return times[event_index], time_sums[::-1].cumsum(axis=0)[::-1][event_index] - tie_fraction[
        :, None
    ] * event_sums[event_index]


def estimate_baseline_hazard(y: Floats, risk: Floats, query_times: Floats) -> Floats:
    """Return the cumulative hazard at `query_times` for a log hazard ratio of 0, ignoring strata.

    `risk` holds each sample's log hazard ratio. The result is NaN after the last observed time.
    """
    times, sums = _compute_efron_sums(y, np.exp(risk)[:, None])
    return np.where(
        query_times <= y[:, 0].max(),
        evaluate_step_function(times, np.cumsum(1 / sums), query_times, 0.0),
        np.nan,
    )


def compute_risk_set_moments(X: Floats, y: Floats, beta: Floats) -> tuple[Floats, Floats, Floats]:
    """Return each event's time, and the hazard-weighted moments of `X` over its risk set.

    The shapes are (events,), (events, columns) for the means, and (events, columns ** 2) for the
    raw second moments. Events are sorted by stratum and time, and ties follow Efron's method.
    """
    strata = _get_strata(y)
    squares = (X[:, :, None] * X[:, None]).reshape(len(X), -1)
    terms = np.exp(X @ beta)[:, None] * np.column_stack([np.ones(len(X)), X, squares])
    parts = [
        _compute_efron_sums(y[stratum_mask], terms[stratum_mask])
        for stratum_mask in strata == np.unique(strata)[:, None]
    ]
    times, sums = map(np.concatenate, zip(*parts, strict=True))
    means, second_moments = np.split(sums[:, 1:] / sums[:, :1], [X.shape[1]], axis=1)
    return times, means, second_moments


def fit_cox_model(X: Floats, y: Floats, ridge: float = 1e-9) -> tuple[Floats, Floats]:
    """Fit a stratified Cox model with Efron's ties; return coefficients and standard errors.

    `X` (samples, columns) must have only a few columns, which are standardised.
    """
    column_count = X.shape[1]
    beta = np.zeros(column_count)
    for _ in range(_MAX_COX_ITERATIONS):
        _, means, second_moments = compute_risk_set_moments(X, y, beta)
        information = (
            second_moments.sum(axis=0).reshape(column_count, column_count) - means.T @ means
        )
        covariance = np.linalg.inv(information + ridge * np.eye(column_count))
        step = covariance @ (y[:, 1] @ X - means.sum(axis=0) - ridge * beta)
        beta += step / max(abs(step).max(initial=0), 1)
        if abs(step).max(initial=0) < _COX_STEP_TOLERANCE:
            break
    return beta, np.sqrt(abs(np.diag(covariance)))


def estimate_log_hazard_ratios(X: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Return each column's univariate Cox coefficient, with Efron's ties, and its variance.

    `X` is (samples, genes). Both results are NaN where the estimate is infinite or undefined.
    """
    order = np.argsort(-y[:, 0], kind="stable")
    centred = np.ascontiguousarray((X - X.mean(axis=0))[order].T, float)
    effect, variance = fit_univariate_cox_models(centred, y[order, 0], y[order, 1])
    return effect, variance
