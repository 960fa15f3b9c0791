"""The table operating_points.tsv, for one method and evaluation."""

from typing import Any

import numpy as np
import pandas as pd

from sigmeta.evaluation.forecasts import compute_patient_weights, group_by_cohort
from sigmeta.outcomes import BinaryOutcome, Outcome
from sigmeta.stats.diagnostic_accuracy import (
    Interval,
    estimate_ppv,
    estimate_rate,
    estimate_sensitivities,
)
from sigmeta.stats.meta_analysis import RandomEffectsModel
from sigmeta.stats.metrics import Z_95
from sigmeta.utils.arrays import Floats, Ints

MODEL_CUTOFF = "cut-off"  # the value of the column `fixed` for the calls that `predict` makes
_FIXED_RATES = (0.7, 0.8, 0.9, 0.95)
_RATE_PRIOR_SD = 0.05  # between cohorts; it decides the pooled CI when cohorts are few

type _Point = tuple[str, float]  # the columns `fixed` and `target`
type _Rates = tuple[Interval, Interval]  # sensitivity and specificity


def has_operating_point(outcome: Outcome) -> bool:
    """Return whether calls are cut for a stated sensitivity or specificity, not at even odds."""
    return isinstance(outcome, BinaryOutcome) and outcome.operating_point is not None


def tabulate_operating_points(predictions: pd.DataFrame, outcome: BinaryOutcome) -> pd.DataFrame:
    """Return accuracy at the model's cut-off, and at fixed points of each cohort's ROC curve.

    Rows `all` have the mean of the cohorts' rates. A cohort of one class has only its one rate at
    the model's cut-off.
    """
    rates: dict[_Point, dict[str, _Rates]] = {}
    counts = {}
    for cohort, rows in group_by_cohort(predictions):
        weights = compute_patient_weights(rows, outcome)
        counts[cohort] = np.bincount(outcome.encode_response(rows), weights, 2).round().astype(int)
        for point, pair in _estimate_cohort_rates(rows, outcome).items():
            rates.setdefault(point, {})[cohort] = pair
    table_rows = []
    for (fixed, target), cohorts in sorted(rates.items(), key=lambda item: item[0][0]):
        counts["all"] = np.sum([counts[cohort] for cohort in cohorts], axis=0)
        sensitivity, specificity = (
            Interval(target, target, target) if name == fixed else pool_rates(np.array(intervals))
            for name, intervals in zip(
                ("sensitivity", "specificity"), zip(*cohorts.values(), strict=True), strict=True
            )
        )
        for cohort, pair in (cohorts | {"all": (sensitivity, specificity)}).items():
            keys = {"cohort": cohort, "fixed": fixed, "target": target}
            table_rows.append(keys | _build_row(*pair, counts[cohort], outcome.prevalence))
    return pd.DataFrame(table_rows)


def pool_rates(intervals: Floats) -> Interval:
    """Return the mean of the cohorts' rates. `intervals` is (cohorts, rate and 95% limits).

    Inverse-variance weights would favour rates of 1, so the cohorts count equally. The limits
    combine each cohort's own (Zou's MOVER method) with the variance between cohorts.
    """
    rates, low, high = intervals[np.isfinite(intervals[:, 0])].T
    if not len(rates):
        return Interval()
    variances = ((high - low) / (2 * Z_95)) ** 2 + 1e-12
    tau_squared = RandomEffectsModel.fit_with_prior(rates, variances, _RATE_PRIOR_SD).tau_squared
    lower_margin, upper_margin = (
        np.sqrt(np.mean((limits - rates) ** 2 + Z_95**2 * tau_squared) / len(rates))
        for limits in (low, high)
    )
    mean = float(rates.mean())
    return Interval(mean, max(mean - lower_margin, 0.0), min(mean + upper_margin, 1.0))


def _estimate_cohort_rates(rows: pd.DataFrame, outcome: BinaryOutcome) -> dict[_Point, _Rates]:
    positive, weights = outcome.encode_response(rows) == 1, compute_patient_weights(rows, outcome)
    rates: dict[_Point, _Rates] = {}
    stated_rate = outcome.operating_point.rate if outcome.operating_point else np.nan
    if rows["called"].all():
        is_correct = (rows["predicted"] == rows["label"]).to_numpy()
        rates[MODEL_CUTOFF, stated_rate] = (
            estimate_rate(is_correct[positive], weights[positive]),
            estimate_rate(is_correct[~positive], weights[~positive]),
        )
    if positive.all() or not positive.any():
        return rates
    scores = outcome.get_ranking_scores(rows).astype(float)
    targets = sorted({*_FIXED_RATES, *([stated_rate] if outcome.operating_point else [])})
    for target, sensitivity, specificity in zip(
        targets,
        estimate_sensitivities(positive, scores, weights, targets),
        estimate_sensitivities(~positive, -scores, weights, targets),
        strict=True,
    ):
        rates["specificity", target] = sensitivity, Interval(target, target, target)
        rates["sensitivity", target] = Interval(target, target, target), specificity
    return rates


def _build_row(
    sensitivity: Interval,
    specificity: Interval,
    class_counts: Ints,
    prevalence: float | None,
) -> dict[str, Any]:
    control_count, case_count = class_counts
    prevalence = prevalence or case_count / (case_count + control_count)
    return {
        "cases": case_count,
        "controls": control_count,
        **sensitivity.build_columns("sensitivity"),
        **specificity.build_columns("specificity"),
        "prevalence": prevalence,
        **estimate_ppv(sensitivity, specificity, prevalence).build_columns("ppv"),
        **estimate_ppv(specificity, sensitivity, 1 - prevalence).build_columns("npv"),
    }
