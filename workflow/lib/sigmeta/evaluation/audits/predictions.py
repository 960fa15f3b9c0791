"""Audits of what `predict` reports: its calibration, its operating point and its risk groups."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.special import ndtri

from sigmeta.config.outcome import OperatingPoint
from sigmeta.evaluation.findings import Finding
from sigmeta.evaluation.operating_points import MODEL_CUTOFF, pool_rates
from sigmeta.evaluation.tables import select_strongest_evaluation
from sigmeta.outcomes import BinaryOutcome, Outcome, Survival
from sigmeta.stats.metrics import Z_95
from sigmeta.utils.display_labels import format_horizon

_CALIBRATION_ALPHA = 0.01  # of each two-sided test; a study has several for each cohort
# A significant error must also be large, or every large cohort would be miscalibrated.
_MAX_ODDS_RATIO = 1.5  # between the observed and the mean predicted probability
_MAX_BIAS = 0.5  # in standard deviations of a continuous outcome
_MAX_SLOPE_FACTOR = 2.0  # the slope must be above it, or below its reciprocal
_MIN_CALIBRATION_PATIENT_COUNT = 30  # the test then detects an error of 0.25 in half the cohorts
_MAX_RATE_SHORTFALL = 0.2  # a pass requires the lower 95% limit to be within this of the target
_MIN_GROUP_FRACTION = 0.05  # of a cohort's patients; a smaller risk group is nearly empty
_ANCHOR_ADVICE = "Recalibrate with `sigmeta anchor` before using the predictions in a new cohort."
_SLOPE_ADVICE = "Use the scores to rank samples there, not as absolute predictions."


def audit_predictions(
    tables: Mapping[str, pd.DataFrame], method: str, outcome: Outcome
) -> list[Finding]:
    """Audit `method` in `tables`, taking each cohort from its strongest held-out evaluation."""

    def select_rows(name: str) -> pd.DataFrame:
        table = tables.get(name, pd.DataFrame(columns=["method", "evaluation", "cohort"]))
        is_selected = (table["method"] == method) & (table["cohort"] != "all")
        return select_strongest_evaluation(table[is_selected])

    findings = [audit_calibration(select_rows("calibration"))]
    if isinstance(outcome, BinaryOutcome) and (point := outcome.operating_point):
        findings.append(audit_operating_point(select_rows("operating_points"), point))
    if isinstance(outcome, Survival):
        findings.append(audit_risk_groups(select_rows("risk_groups")))
    return findings


def audit_calibration(table: pd.DataFrame) -> Finding:
    """Warn of cohorts in calibration.tsv whose mean prediction or slope is clearly wrong."""
    audit = "Calibration"
    if table.empty:
        return Finding.report_not_applied(
            audit, "No held-out cohort has predictions and outcomes that can be compared."
        )
    predicted, observed, slope = table["predicted"], table["observed"], table["slope"]
    if "observed_sd" in table:
        is_large = table["intercept"].abs() > _MAX_BIAS * table["observed_sd"]
    else:
        odds = observed * (1 - predicted), predicted * (1 - observed)
        is_large = np.maximum(*odds) > _MAX_ODDS_RATIO * np.minimum(*odds)
    slope_z = Z_95 * (slope - 1).abs() / (table["slope_high"] - slope)
    is_biased = is_large & (table["p"] < _CALIBRATION_ALPHA)
    has_wrong_slope = (slope_z > -ndtri(_CALIBRATION_ALPHA / 2)) & ~slope.between(
        1 / _MAX_SLOPE_FACTOR, _MAX_SLOPE_FACTOR
    )
    digits = ".3g" if "observed_sd" in table else ".2f"
    problems = [
        f"{row['cohort']} (predicted {row['predicted']:{digits}}, observed "
        f"{row['observed']:{digits}}{_describe_forecast(row)})"
        for _, row in table[is_biased].sort_values("p").drop_duplicates("cohort").iterrows()
    ] + [
        f"{row['cohort']} (slope {row['slope']:.2f}{_describe_forecast(row) * ('class' in row)}, "
        f"95% CI {row['slope_low']:.2f} to {row['slope_high']:.2f})"
        for _, row in table[has_wrong_slope].drop_duplicates("cohort").iterrows()
    ]
    if problems:
        advice = _ANCHOR_ADVICE if is_biased.any() else _SLOPE_ADVICE
        return Finding(audit, True, f"Miscalibrated in {'; '.join(problems)}.", advice=advice)
    is_testable = table["p"].notna() & (table["n"] >= _MIN_CALIBRATION_PATIENT_COUNT)
    return Finding.report_no_detection(
        audit,
        "No held-out cohort has a large error in its mean prediction or calibration slope at "
        f"p < {_CALIBRATION_ALPHA}.",
        is_testable.groupby(table["cohort"], sort=False).any().to_dict(),
        f"the test requires the outcomes of {_MIN_CALIBRATION_PATIENT_COUNT} patients",
    )


def _describe_forecast(row: pd.Series) -> str:
    if "time" in row:
        return f" by {format_horizon(row['time'], row['unit'])}"
    return f" for '{row['class']}'" if "class" in row else ""


def audit_operating_point(table: pd.DataFrame, point: OperatingPoint) -> Finding:
    """Warn if the 95% CI of the stated rate lies below its target, in a cohort or pooled."""
    audit, metric, target = "Operating point", point.metric, point.rate
    if len(table):
        table = table[(table["fixed"] == MODEL_CUTOFF) & table[metric].notna()]
    if table.empty:
        return Finding.report_not_applied(
            audit, f"No held-out cohort has the class that measures {metric}."
        )
    intervals = table[[metric, f"{metric}_low", f"{metric}_high"]].to_numpy(float)
    rates = dict(zip(table["cohort"], intervals, strict=True))
    has_power = {name: low >= target - _MAX_RATE_SHORTFALL for name, (_, low, _) in rates.items()}
    if len(rates) > 1:
        rates["the pooled cohorts"] = pool_rates(intervals)
    if misses := [
        f"{name} ({rate:.2f}, 95% CI {low:.2f} to {high:.2f})"
        for name, (rate, low, high) in rates.items()
        if high < target
    ]:
        text = f"The {metric} is below the stated {target:g} in {'; '.join(misses)}."
        return Finding(audit, True, text, advice=_ANCHOR_ADVICE)
    return Finding.report_no_detection(
        audit,
        f"No held-out cohort's {metric} is significantly below the stated {target:g}.",
        has_power,
        f"the 95% CI of the {metric} extends over {_MAX_RATE_SHORTFALL} below {target:g}",
    )


def audit_risk_groups(table: pd.DataFrame) -> Finding:
    """Warn of cohorts in risk_groups.tsv whose high or low group is nearly empty."""
    audit, min_patient_count = "Risk groups", round(1 / _MIN_GROUP_FRACTION)
    if table.empty:
        return Finding.report_not_applied(audit, "No held-out patient has a risk group.")
    is_testable = table["n"] >= min_patient_count
    is_sparse = table[["n_high", "n_low"]].min(axis=1) < _MIN_GROUP_FRACTION * table["n"]
    if len(sparse := table[is_testable & is_sparse]):
        sizes = "; ".join(
            f"{row.cohort} ({row.n_high} high and {row.n_low} low of {row.n})"
            for row in sparse.itertuples()
        )
        advice = "Use the continuous risk there."
        if not table[["n_high", "n_low"]].any(axis=None):
            advice = "The score may be too weak, or the batches too small, to assign a group."
        return Finding(
            audit, True, f"A risk group is empty or very small in {sizes}.", advice=advice
        )
    return Finding.report_no_detection(
        audit,
        f"The high and low groups each have at least {_MIN_GROUP_FRACTION:.0%} of a cohort.",
        dict(zip(table["cohort"], is_testable, strict=True)),
        f"there are under {min_patient_count} patients",
    )
