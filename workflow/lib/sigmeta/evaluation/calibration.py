"""The tables calibration.tsv and prediction_intervals.tsv, for one method and evaluation."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from sigmeta.evaluation.forecasts import build_forecasts, build_key_columns, group_by_cohort
from sigmeta.outcomes import Continuous, Outcome, Survival
from sigmeta.stats.absolute_risk import estimate_risk_interval
from sigmeta.stats.calibration import Forecast, ValueForecast
from sigmeta.stats.diagnostic_accuracy import Interval
from sigmeta.stats.meta_analysis import RandomEffectsModel
from sigmeta.stats.metrics import Z_95

# Assumed standard deviations between cohorts, which decide the pooled CI when cohorts are few.
_SLOPE_PRIOR_SD = 0.25
_INTERCEPT_PRIOR_SD = 0.5  # in log-odds, log hazard, or standard deviations of the outcome

type Row = dict[str, Any]


def tabulate_calibration(predictions: pd.DataFrame, outcome: Outcome) -> pd.DataFrame:
    """Return a row for each cohort and class or time, and rows `all` that pool the cohorts."""
    rows_by_key: dict[str | float, list[Row]] = defaultdict(list)
    for cohort, cohort_rows in group_by_cohort(predictions):
        for key, forecast in build_forecasts(cohort_rows, outcome).items():
            keys = {"cohort": cohort, **build_key_columns(key, outcome)}
            rows_by_key[key].append(keys | _summarise_forecast(forecast))
    return pd.DataFrame(
        [row for rows in rows_by_key.values() for row in (*rows, _pool_calibration(rows))]
    )


def _summarise_forecast(forecast: Forecast) -> Row:
    calibration = forecast.assess_calibration()
    return {
        "n": round(forecast.weights.sum()),
        "predicted": np.average(forecast.predicted, weights=forecast.weights),
        "observed": calibration.observed.estimate,
        **calibration.intercept.build_columns("intercept"),
        "p": calibration.p,
        **calibration.slope.build_columns("slope"),
    } | (
        {"observed_sd": forecast.observed_sd}
        if isinstance(forecast, ValueForecast)
        else {"brier": calibration.brier}
    )


def _pool_calibration(rows: list[Row]) -> Row:
    """Pool slopes and intercepts by random effects, and weight the means by patient count."""
    pooled: Row = rows[0] | {"cohort": "all"}
    if len(rows) == 1:
        return pooled
    observed_rows = [row for row in rows if np.isfinite(row["observed"])] or rows
    pooled |= {"n": sum(row["n"] for row in observed_rows), "p": np.nan}
    for name in pooled.keys() & {"predicted", "observed", "brier", "observed_sd"}:
        values = np.array(
            [(row[name], row["n"]) for row in observed_rows if not np.isnan(row[name])]
        )
        pooled[name] = np.average(values[:, 0], weights=values[:, 1]) if len(values) else np.nan
    intercept_prior_sd = _INTERCEPT_PRIOR_SD * pooled.get("observed_sd", 1)
    for name, prior_sd in {"intercept": intercept_prior_sd, "slope": _SLOPE_PRIOR_SD}.items():
        intervals = np.array([[row[name + end] for end in ("", "_low", "_high")] for row in rows])
        estimates, low, high = intervals[intervals[:, 2] > intervals[:, 1]].T
        interval = Interval()
        if len(estimates):
            variances = ((high - low) / (2 * Z_95)) ** 2
            model = RandomEffectsModel.fit_with_prior(estimates, variances, prior_sd)
            limits = model.compute_confidence_interval(model.mean, model.compute_standard_error())
            interval = Interval(model.mean, *limits)
        pooled |= interval.build_columns(name)
    return pooled


def tabulate_interval_coverage(predictions: pd.DataFrame, outcome: Outcome) -> pd.DataFrame:
    """Return the `coverage` and mean `width` of the 95% prediction intervals in each cohort.

    A patient's true risk is unobserved, so for survival `coverage` is 1 if the cohort's
    Kaplan-Meier risk is between its mean limits, and else 0. Rows `all` are means over cohorts.
    """
    rows_by_key: dict[str | float, list[Row]] = defaultdict(list)
    for cohort, cohort_rows in group_by_cohort(predictions):
        for key, row in _measure_coverage(cohort_rows, outcome).items():
            if np.isfinite(row["coverage"] + row["width"]):
                keys = {"cohort": cohort, **build_key_columns(key, outcome)}
                rows_by_key[key].append(keys | row)
    for rows in rows_by_key.values():
        means = pd.DataFrame(rows).filter(["coverage", "width", "observed_sd"]).mean().to_dict()
        rows.append(rows[0] | means | {"cohort": "all", "n": sum(row["n"] for row in rows)})
    return pd.DataFrame([row for rows in rows_by_key.values() for row in rows])


def _measure_coverage(rows: pd.DataFrame, outcome: Outcome) -> dict[str | float, Row]:
    results: dict[str | float, Row] = {}
    if isinstance(outcome, Survival):
        patients = outcome.average_by_patient(rows)
        for time, column in outcome.absolute_risk_columns.items():
            low, high = (patients[f"{column}_{end}"].mean() for end in ("low", "high"))
            risk = estimate_risk_interval(outcome.encode_response(patients), time).estimate
            coverage = np.nan if np.isnan(risk) else float(low <= risk <= high)
            results[time] = {"n": len(patients), "coverage": coverage, "width": high - low}
    elif isinstance(outcome, Continuous):
        forecast = build_forecasts(rows, outcome)[""]
        assert isinstance(forecast, ValueForecast)
        low, high = (rows[f"predicted_{end}"].to_numpy(float) for end in ("low", "high"))
        is_covered = (low <= forecast.values) & (forecast.values <= high)
        results[""] = {
            "n": round(forecast.weights.sum()),
            "coverage": np.average(is_covered, weights=forecast.weights),
            "width": np.average(high - low, weights=forecast.weights),
            "observed_sd": forecast.observed_sd,
        }
    return results
