"""Sentences on the primary estimate, its prediction interval and the origin of the data."""

import pandas as pd

from sigmeta.config.study import StudyConfig
from sigmeta.evaluation.estimates import UNSEEN
from sigmeta.evaluation.summary import Scores
from sigmeta.utils.display_labels import EVALUATIONS, METRICS, format_conjunction
from sigmeta.utils.text import format_count

_DESIGNS = {
    "validation": "external validation",
    "leave_one_cohort_out": "leave-one-cohort-out validation",
    "test": "the held-out test set",
    "cv": "internal cross-validation",
}
_MIN_HETEROGENEITY_COHORT_COUNT = 4  # with fewer, the prior dominates the between-cohort variance


def describe_primary_result(scores: Scores, subject: str, may_overlap: bool = False) -> str:
    """Return one sentence with the primary estimate of `subject`.

    If `may_overlap`, the samples are not known to be independent of training.
    """
    if not (evaluation := scores.primary_evaluation):
        return f"{subject} has no performance estimate: no held-out cohort could measure one."
    metric, estimate = scores.outcome.primary_metric, scores.get_estimate(evaluation)
    design = "data that may include training samples" if may_overlap else _DESIGNS[evaluation]
    return (
        f"{subject} had {'an' if metric == 'auc' else 'a'} {METRICS[metric]} of "
        f"{estimate['estimate']:.2f} (95% CI {format_interval(estimate)}) in {design} "
        f"({format_count(estimate['cohorts'], 'cohort')}, "
        f"{format_count(estimate['samples'], 'sample')})."
    )


def describe_performance(scores: Scores) -> str:
    """Describe the range over cohorts, the secondary metrics and the prediction interval."""
    if not (evaluation := scores.primary_evaluation):
        return ""
    metric, sentences = scores.outcome.primary_metric, []
    table = scores.select_primary_rows(scores.tables.performance, evaluation).set_index("cohort")
    if len(values := table[metric].drop("all").dropna()) > 1:
        sentences.append(
            f"The {METRICS[metric]} ranged from {values.min():.2f} ({values.idxmin()}) to "
            f"{values.max():.2f} ({values.idxmax()})."
        )
    if scores.has_calls and (secondary := scores.outcome.describe_metrics(table.loc["all"])):
        sentences += secondary
        if (sample_count := table.loc["all", "n"]) != scores.get_estimate(evaluation)["samples"]:
            cohorts = format_count((table.drop("all")["n"] > 0).sum(), "cohort")
            sentences.append(f"This includes all {sample_count:,} samples, in {cohorts}.")
    if sentences and evaluation != scores.comparison_evaluation:
        sentences.insert(0, f"{EVALUATIONS[evaluation]}:")
    return " ".join(filter(None, [*sentences, _describe_prediction_interval(scores)]))


def _describe_prediction_interval(scores: Scores) -> str:
    if scores.primary_evaluation not in UNSEEN or not scores.comparison_evaluation:
        return ""
    estimate = scores.get_estimate(scores.comparison_evaluation)
    if (cohort_count := estimate["cohorts"]) < 2:
        return (
            "The 95% CI of one cohort does not account for heterogeneity between cohorts. A "
            "prediction interval requires at least two."
        )
    text = (
        f"The 95% prediction interval for the {METRICS[scores.outcome.primary_metric]} in a "
        f"similar new cohort is {format_interval(estimate, 'next_')}, from {cohort_count} unseen "
        "cohorts."
    )
    if cohort_count < _MIN_HETEROGENEITY_COHORT_COUNT:
        text += " With so few, it depends mostly on the assumed between-cohort variance."
    return text


def describe_data_origin(config: StudyConfig) -> dict[str, str]:
    """Return the notices of synthetic and stand-in data, by title."""
    notices = {}
    if names := [entry.name for entry in config.cohorts if entry.synthetic]:
        notices["Synthetic data"] = (
            f"{format_conjunction(names)} came from a random generator. No gene or result is real."
        )
    if config.stand_in_for:
        notices["Stand-in data"] = f"The data stand in for {config.stand_in_for}."
    return notices


def format_gene_count(count: int, unit: str = "gene") -> str:
    """Format `count` as "no genes", "1 gene" or "2 genes". `unit` is 'gene' or 'probe'."""
    return format_count(count, unit) if count else f"no {unit}s"


def format_interval(row: pd.Series, prefix: str = "", sign: str = "") -> str:
    """Format `row[prefix + 'low']` to `row[prefix + 'high']`. `sign` is a format flag."""
    return f"{row[prefix + 'low']:{sign}z.2f} to {row[prefix + 'high']:{sign}z.2f}"
