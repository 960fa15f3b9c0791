"""Each cohort's sample counts from its file to the analysis, and its outcomes and covariates."""

import numpy as np
import pandas as pd

from sigmeta.cohorts.cohort import EXCLUSION_REASONS
from sigmeta.cohorts.study import Study
from sigmeta.outcomes import Continuous, Outcome, Survival
from sigmeta.stats.survival import estimate_kaplan_meier

_QUARTILES = {"median": 0.5, "q1": 0.25, "q3": 0.75}
_PROBABILITY_TOLERANCE = 1e-9  # absorbs rounding error in a Kaplan-Meier product

type Statistics = dict[tuple[str, str, str], object]
"""Values by section ("count", "outcome" or "covariate"), variable, and statistic or level."""


def summarise_cohorts(study: Study, rows: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each cohort and for `all`, with the keys of `Statistics` as columns.

    `rows` are the primary method's predictions, scored or not. A sample is analysed if it is
    trained on or scored, and outcomes and covariates describe the analysed samples. Events and
    follow-up count each patient once.
    """
    samples = study.samples
    is_training = samples["role"] == "train"
    # Only a sample whose patient was trained on has no row among the predictions.
    has_row = is_training | samples.index.isin(rows.index)
    is_analysed = is_training | samples.index.isin(rows.index[rows["scored"]])
    covariates = study.covariates.reindex(samples.index)
    cohort_names = {name: [name] for name in study.cohort_names} | {"all": study.cohort_names}
    records: list[Statistics] = []
    for label, names in cohort_names.items():
        is_member = samples["cohort"].isin(names)
        analysed = samples[is_member & is_analysed]
        exclusions = {
            reason: sum(study.exclusion_counts.get(name, {}).get(reason, 0) for name in names)
            for reason in EXCLUSION_REASONS
        }
        is_validation = (samples["role"][is_member] == "validation").all()
        counts = {
            "cohort": label,
            "role": "" if label == "all" else "validation" if is_validation else "train",
            "samples_in_file": is_member.sum() + sum(exclusions.values()),
            **exclusions,
            "training_patient": (is_member & ~has_row).sum(),
            "not_scored": (is_member & has_row & ~is_analysed).sum(),
            "samples": len(analysed),
            "test_samples": (analysed["role"] == "test").sum(),
            "patients": analysed["patient"].nunique(),
        }
        record: Statistics = {("count", name, ""): value for name, value in counts.items()}
        record |= _describe_outcome(analysed, study.outcome)
        for name, column in covariates.items():
            values = column[analysed.index]
            if column.dtype.kind == "f":
                record |= _compute_quartiles("covariate", str(name), values)
            else:
                for level in sorted(column.dropna().unique()):
                    record["covariate", str(name), level] = (values == level).sum()
            record["covariate", str(name), "missing"] = values.isna().sum()
        records.append(record)
    return pd.DataFrame({key: [record[key] for record in records] for key in records[0]})


def flatten_cohort_summary(summary: pd.DataFrame) -> pd.DataFrame:
    """Return the result of `summarise_cohorts` with the unique headers of cohort_summary.tsv."""
    headers: list[str] = []
    for _, *parts in summary.columns.tolist():
        header = "_".join(filter(None, parts))
        while header in headers:
            header = f"covariate_{header}"
        headers.append(header)
    return summary.set_axis(headers, axis=1)


def _describe_outcome(samples: pd.DataFrame, outcome: Outcome) -> Statistics:
    match outcome:
        case Continuous():
            return _compute_quartiles("outcome", "value", samples["value"])
        case Survival():
            patients = samples.drop_duplicates("patient")  # as in the Cox models
            return {
                ("outcome", "events", ""): int(patients["event"].sum()),
                ("outcome", "follow_up", "median"): _estimate_median_follow_up(patients),
                ("outcome", "follow_up", "unit"): outcome.unit or "",
            }
    return {
        ("outcome", "label", name): (samples["label"] == name).sum()
        for name in outcome.stratum_names
    }


def _compute_quartiles(section: str, name: str, values: pd.Series) -> Statistics:
    quartiles = values.quantile(list(_QUARTILES.values()))
    return {(section, name, key): value for key, value in zip(_QUARTILES, quartiles, strict=True)}


def _estimate_median_follow_up(samples: pd.DataFrame) -> float:
    """Return the reverse Kaplan-Meier median, or NaN if the curve does not reach one half.

    Where the curve equals one half over an interval, it is the midpoint, as in R's `survfit`.
    """
    if not len(samples):
        return np.nan
    times, survival = estimate_kaplan_meier(
        np.column_stack([samples["time"], 1 - samples["event"]]).astype(float)
    )
    at_most_half = times[survival < 0.5 + _PROBABILITY_TOLERANCE]
    below_half = times[survival < 0.5 - _PROBABILITY_TOLERANCE]
    ends = [*at_most_half[:1], *below_half[:1]]
    return float(np.mean(ends)) if ends else np.nan
