"""The tables that evaluate what `predict` reports for a patient, beyond the order of scores."""

from collections import defaultdict
from collections.abc import Mapping

import pandas as pd

from sigmeta.evaluation.calibration import tabulate_calibration, tabulate_interval_coverage
from sigmeta.evaluation.decision_curves import tabulate_decision_curves
from sigmeta.evaluation.operating_points import tabulate_operating_points
from sigmeta.outcomes import BinaryOutcome, Outcome

_KEYS = ["method", "evaluation"]


def build_prediction_tables(
    predictions: pd.DataFrame, variants: Mapping[str, pd.DataFrame], outcome: Outcome
) -> dict[str, pd.DataFrame]:
    """Return the non-empty tables by file name, for each method and held-out evaluation.

    `predictions` has the scored rows, and `variants` those of the models with covariates.
    """
    parts: dict[str, dict[tuple[str, str], pd.DataFrame]] = defaultdict(dict)
    held_out = predictions[predictions["evaluation"] != "training"]
    for (method, evaluation), rows in held_out.groupby(_KEYS, sort=False):
        calls = rows[rows["called"]]
        variant_calls = {
            name: table[
                (table["method"] == method) & (table["evaluation"] == evaluation) & table["called"]
            ]
            for name, table in variants.items()
        }
        tables = {
            "calibration": tabulate_calibration(calls, outcome),
            "prediction_intervals": tabulate_interval_coverage(calls, outcome),
            "decision_curve": tabulate_decision_curves(calls, variant_calls, outcome),
        }
        if isinstance(outcome, BinaryOutcome):
            tables = {"operating_points": tabulate_operating_points(rows, outcome)} | tables
        for name, table in tables.items():
            if len(table):
                parts[name][str(method), str(evaluation)] = table
    return {
        name: pd.concat(tables, names=_KEYS).reset_index(_KEYS).reset_index(drop=True)
        for name, tables in parts.items()
    }
