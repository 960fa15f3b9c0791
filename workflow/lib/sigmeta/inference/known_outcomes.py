"""Checking a new batch's known outcomes against the model that they anchor or evaluate."""

from typing import get_args

import numpy as np
import pandas as pd
from scipy.special import pdtr, pdtrc, stdtrit

from sigmeta.config.cohort import TimeUnit
from sigmeta.model.predictor import Predictor
from sigmeta.outcomes import Continuous, Outcome, Survival
from sigmeta.outcomes.arguments import infer_outcome
from sigmeta.scoring.calibrators import LinearCalibrator
from sigmeta.utils.arrays import Floats
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import format_list
from sigmeta.utils.validation import format_sample_names

_MAX_HAZARD_RATIO = 4.0  # between a batch and training; months differ from years by 12
_SIGNIFICANCE_LEVEL = 0.05  # one-sided, for a batch whose hazard ratio is exactly that maximum
_MAX_FOLLOW_UP_RATIO = 6.0  # between a batch's 90th percentile of time and the model's last time
# Weeks are 4.35 times months, so a longer follow-up and a lower hazard are also tested together.
_JOINT_FOLLOW_UP_RATIO, _JOINT_HAZARD_RATIO = 3.0, 2.0
_MAX_VALUE_RATIO = 4.0  # between a continuous outcome and the model's; months are 12 times years
_MIN_SPREAD_RATIO = 0.5  # of outcomes to predictions; calibrated predictions give at least 1
_MIN_VALUE_COUNT = 4  # leaves two degrees of freedom for a slope


def select_outcomes(
    outcomes: pd.DataFrame | pd.Series, samples: pd.Index, outcome: Outcome
) -> pd.DataFrame:
    """Return the known outcomes of `samples`, paired by name and in the model's time unit.

    The result's index holds positions in `samples`.
    """
    if isinstance(outcomes, pd.Series):
        outcomes = outcomes.to_frame(outcome.truth_columns[0])
    if absent := [
        name for name in outcome.truth_columns if name not in getattr(outcomes, "columns", [])
    ]:
        raise InputError(
            f"`outcomes` has no column {format_list(absent)}. Give a data frame with the columns "
            f"{format_list(outcome.truth_columns)} and X's sample names as its index."
        )
    if outcomes.index.equals(samples):
        table = outcomes.reset_index(drop=True)
    else:
        names, outcome_names = format_sample_names(samples), format_sample_names(outcomes.index)
        is_used = outcome_names.isin(names)
        table = outcomes.set_axis(outcome_names)[is_used]
        if len(repeated := table.index[table.index.duplicated()]):
            raise InputError(
                f"`outcomes` has two rows for {format_list(repeated)}. Keep one of each."
            )
        table = table.astype(object).reindex(names).reset_index(drop=True)
    table = table.dropna(subset=outcome.truth_columns).infer_objects()
    if table.empty:
        return table
    y = table[outcome.truth_columns]
    if classes := getattr(outcome, "classes", None):
        y = y.convert_dtypes().astype(str)
    truth = infer_outcome(y, classes)[1].set_axis(table.index)
    units = table.get("time_unit", pd.Series("", table.index)).fillna("")
    if units.nunique() > 1 or units.iloc[0] not in ("", *get_args(TimeUnit)):
        raise InputError(
            f"`outcomes` has the `time_unit` {format_list(units.unique())}. Use one of "
            f"{format_list(get_args(TimeUnit))} in all rows."
        )
    truth = truth.assign(time_unit=units, cohort="batch", role="validation")
    check_time_unit(truth, outcome)
    return outcome.harmonise_samples(truth)


def check_time_unit(samples: pd.DataFrame, outcome: Outcome) -> None:
    """Refuse times that cannot be converted to the model's unit and seem to be in another.

    The event count is compared with the baseline hazard's expectation by a Poisson test.
    """
    if not isinstance(outcome, Survival) or not outcome.times:
        return
    if not outcome.unit and (stated_units := sorted(set(samples["time_unit"]) - {""})):
        raise InputError(
            f"The times are in {format_list(stated_units)}, and the model has no unit to convert "
            "them to. Give the study's cohorts a `time_unit` and rerun it, or give the times in "
            "training's unit, with no unit in the sheet or in --time-unit."
        )
    if not outcome.baseline[-1] > 0:
        return
    if outcome.unit and (samples["time_unit"] != "").all():
        return
    time, event_count = samples["time"].to_numpy(float), int(samples["event"].sum())
    last_time, follow_up = outcome.times[-1], np.quantile(time, 0.9)
    hazard = np.interp(time, [0, *outcome.times], [0, *outcome.baseline])
    expected_count = np.sum(hazard * np.maximum(time / last_time, 1))  # extrapolated linearly
    excess_p = pdtrc(event_count - 1, expected_count * _MAX_HAZARD_RATIO) if event_count else 1.0
    deficit_p = pdtr(event_count, expected_count / _MAX_HAZARD_RATIO)
    is_too_short = excess_p < _SIGNIFICANCE_LEVEL or follow_up < last_time / _MAX_FOLLOW_UP_RATIO
    # Few events alone are a low-risk batch, and long follow-up alone an early choice of `times`.
    is_too_long = deficit_p < _SIGNIFICANCE_LEVEL and follow_up > last_time * _MAX_FOLLOW_UP_RATIO
    early_event_count = samples["event"].to_numpy(float)[time <= last_time].sum()
    is_too_long |= (
        follow_up > last_time * _JOINT_FOLLOW_UP_RATIO
        and pdtr(early_event_count, hazard.sum() / _JOINT_HAZARD_RATIO) < _SIGNIFICANCE_LEVEL
    )
    if not (is_too_short or is_too_long):
        return
    advice = (
        "State their unit, in a column time_unit or with --time-unit."
        if outcome.unit
        else "The model's study states no unit. Convert the times to training's unit, or give the "
        "study's cohorts a `time_unit`, rerun it, and state this batch's with --time-unit."
    )
    raise InputError(
        f"Times reach about {follow_up:.3g}, and the model's run to {last_time:g} "
        f"{outcome.unit or 'in an unknown unit'}. They have {event_count} events where training's "
        f"hazard gives {expected_count:.3g}, so their unit may be another. {advice}"
    )


def check_value_unit(samples: pd.DataFrame, scores: Floats, model: Predictor) -> None:
    """Refuse a continuous outcome that seems to be a multiple of the one that `model` predicts.

    A platform shifts the `scores` of `samples`. Another unit scales both mean and spread.
    """
    if not isinstance(model.outcome, Continuous) or len(scores) < _MIN_VALUE_COUNT:
        return
    values, decision = samples["value"].to_numpy(float), model.calibrator
    if not np.ptp(values) or not np.ptp(scores):
        return
    expected_mean = float(scores.mean())
    if isinstance(decision, LinearCalibrator) and not model.adjustment:
        expected_mean = decision.batch_centred_mean
    quantile = stdtrit(len(values) - 2, 1 - _SIGNIFICANCE_LEVEL)
    spread_ratio, correlation = values.std() / scores.std(), np.corrcoef(values, scores)[0, 1]
    correlation_error = np.sqrt(max(1 - correlation**2, 0) / (len(values) - 2))
    min_slope = spread_ratio * (correlation - quantile * correlation_error)
    # A weak model's shrunken predictions also give a steep slope, but with the right magnitude.
    max_magnitude = _MAX_VALUE_RATIO * np.hypot(expected_mean, scores.std())
    is_too_steep = min_slope > _MAX_VALUE_RATIO and np.sqrt(np.mean(values**2)) > max_magnitude
    mean, margin = abs(values.mean()), quantile * values.std(ddof=1) / np.sqrt(len(values))
    has_one_sign = np.quantile(values * np.sign(expected_mean), 0.1) >= 0
    is_too_large = (
        has_one_sign and mean - margin > max_magnitude and spread_ratio > _MAX_VALUE_RATIO
    )
    is_too_small = (
        mean + margin < abs(expected_mean) / _MAX_VALUE_RATIO and spread_ratio < _MIN_SPREAD_RATIO
    )
    if is_too_steep or is_too_large or is_too_small:
        raise InputError(
            f"The outcome has a mean of {values.mean():.3g} and a standard deviation of "
            f"{values.std():.3g}, where the model predicts {expected_mean:.3g} and "
            f"{scores.std():.3g}, so its unit may be another. Convert `value` to training's unit. "
            "If it is in that unit, the model does not cover these samples: train on similar ones."
        )
