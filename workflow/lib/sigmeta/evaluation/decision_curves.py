"""The table decision_curve.tsv, for one method and evaluation."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import pandas as pd

from sigmeta.evaluation.forecasts import (
    build_forecasts,
    build_key_columns,
    compute_patient_weights,
    group_by_cohort,
)
from sigmeta.outcomes import BinaryOutcome, Outcome, Survival
from sigmeta.stats.calibration import ClassForecast, Forecast, ValueForecast
from sigmeta.utils.arrays import Floats

# Threshold probabilities, in finer steps where a triage test operates.
THRESHOLDS = np.r_[1:10, 10:100:5] / 100

type _Curves = dict[str, Floats]  # net benefit, (thresholds,), by column name


def tabulate_decision_curves(
    predictions: pd.DataFrame, variants: Mapping[str, pd.DataFrame], outcome: Outcome
) -> pd.DataFrame:
    """Return net benefit by cohort, time and threshold, for two classes or survival.

    `variants` has the predictions of the models with covariates, by column name. All curves of a
    row are from the same patients, so `all` weights by patient count the cohorts that have the most
    curves.
    """
    if not isinstance(outcome, BinaryOutcome | Survival):
        return pd.DataFrame()
    results: dict[str | float, dict[str, tuple[int, _Curves]]] = defaultdict(dict)
    for cohort, rows in group_by_cohort(predictions):
        for key, result in _compute_cohort_curves(rows, variants, outcome).items():
            results[key][cohort] = result
    tables = []
    for key, cohorts in results.items():
        names = max((curves.keys() for _, curves in cohorts.values()), key=len)
        counts, pooled = zip(
            *(pair for pair in cohorts.values() if pair[1].keys() == names), strict=True
        )
        cohorts["all"] = (
            sum(counts),
            {
                name: np.average([curves[name] for curves in pooled], axis=0, weights=counts)
                for name in names
            },
        )
        tables += [
            pd.DataFrame(
                {"cohort": cohort, **build_key_columns(key, outcome), "n": count}
                | {"threshold": THRESHOLDS}
                | dict.fromkeys(["net_benefit", "treat_all", *variants], np.nan)
                | curves
            )
            for cohort, (count, curves) in cohorts.items()
        ]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()


def _compute_cohort_curves(
    rows: pd.DataFrame, variants: Mapping[str, pd.DataFrame], outcome: Outcome
) -> dict[str | float, tuple[int, _Curves]]:
    """Return the patient count and the curves of each forecast in one cohort's `rows`."""
    models = {"net_benefit": rows}
    shared = rows.index
    for table in variants.values():
        shared = shared.intersection(table.index)
    if len(shared):
        models = {
            name: table[table.index.isin(shared)]
            for name, table in (models | dict(variants)).items()
        }
    results: dict[str | float, tuple[int, _Curves]] = {}
    for name, table in models.items():
        for key, forecast in _build_population_forecasts(table, outcome).items():
            assert not isinstance(forecast, ValueForecast)
            curve = forecast.compute_net_benefit(THRESHOLDS)
            if name == "net_benefit" and np.isfinite(curve).all():
                treat_all = forecast.compute_net_benefit(THRESHOLDS, treat_all=True)
                results[key] = round(forecast.weights.sum()), {"treat_all": treat_all}
            if key in results:
                results[key][1][name] = curve
    return results


def _build_population_forecasts(
    rows: pd.DataFrame, outcome: Outcome
) -> dict[str | float, Forecast]:
    """Return one cohort's forecasts. A stated `prevalence` replaces its own class fractions."""
    forecasts = build_forecasts(rows, outcome)
    if not (forecasts and isinstance(outcome, BinaryOutcome) and outcome.prevalence):
        return forecasts
    y, weights = outcome.encode_response(rows), compute_patient_weights(rows, outcome)
    fractions = np.array([1 - outcome.prevalence, outcome.prevalence])
    weights = weights * (fractions * weights.sum() / np.bincount(y, weights))[y]
    return {"": ClassForecast(outcome.get_ranking_scores(rows).astype(float), weights, y == 1)}
