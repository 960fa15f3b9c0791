"""One cohort's held-out predictions, in the form that calibration and net benefit take."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from sigmeta.outcomes import BinaryOutcome, Outcome, Survival
from sigmeta.outcomes.classes import ClassOutcome
from sigmeta.stats.calibration import ClassForecast, Forecast, SurvivalForecast, ValueForecast
from sigmeta.utils.arrays import Floats

_MIN_PROBABILITY = 1e-300  # keeps Bayes' rule defined if a cohort lacks the predicted class


def compute_patient_weights(rows: pd.DataFrame, outcome: Outcome) -> Floats:
    """Return weights, (rows,), that sum to 1 over each patient's samples and CV repeats.

    A patient with samples of several classes, such as paired tissues, counts once in each.
    """
    units = pd.factorize(rows["patient"])[0]
    if isinstance(outcome, ClassOutcome):
        units = units * len(outcome.classes) + outcome.encode_response(rows)
    return 1 / np.bincount(units)[units]


def convert_class_probabilities(rows: pd.DataFrame, outcome: Outcome, fractions: Floats) -> Floats:
    """Return the probabilities, (rows, classes), for class `fractions`, by Bayes' rule."""
    probabilities = outcome.get_ranking_scores(rows).astype(float)
    if isinstance(outcome, BinaryOutcome):
        prevalence = outcome.prevalence or 0.5
        probabilities = np.column_stack(
            [(1 - probabilities) / (1 - prevalence), probabilities / prevalence]
        )
    odds = probabilities.clip(_MIN_PROBABILITY) * fractions
    return odds / odds.sum(axis=1, keepdims=True)


def build_forecasts(rows: pd.DataFrame, outcome: Outcome) -> dict[str | float, Forecast]:
    """Return the forecasts in one cohort's `rows`, by time, by class, or else under "".

    Class probabilities are converted to the cohort's own class fractions, so a cohort of one class
    has no forecast.
    """
    if isinstance(outcome, Survival):
        patients = outcome.average_by_patient(rows)
        y, risk = outcome.encode_response(patients), patients["risk"].to_numpy(float)
        return {
            time: SurvivalForecast(patients[column].to_numpy(float), y, time, risk)
            for time, column in outcome.absolute_risk_columns.items()
            if patients[column].notna().all()
        }
    y, weights = outcome.encode_response(rows), compute_patient_weights(rows, outcome)
    if not isinstance(outcome, ClassOutcome):
        return {"": ValueForecast(outcome.get_ranking_scores(rows), weights, y[:, 0])}
    counts = np.bincount(y, weights, len(outcome.classes))
    if np.count_nonzero(counts) < 2:
        return {}
    probabilities = convert_class_probabilities(rows, outcome, counts)
    if isinstance(outcome, BinaryOutcome):
        return {"": ClassForecast(probabilities[:, 1], weights, y == 1)}
    return {
        outcome.classes[index]: ClassForecast(probabilities[:, index], weights, y == index)
        for index in np.flatnonzero(counts)
    }


def build_key_columns(key: str | float, outcome: Outcome) -> dict[str, str | float]:
    """Return the table columns that identify the forecast `key` of `build_forecasts`."""
    if isinstance(outcome, Survival):
        return {"time": key, "unit": outcome.unit or ""}
    return {"class": key} if key else {}


def group_by_cohort(predictions: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield each cohort's name and rows, in order of first appearance."""
    for name, rows in predictions.groupby("cohort", sort=False):
        yield str(name), rows
