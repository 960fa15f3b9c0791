"""Sentences that compare the signature with its baselines, each with the data behind it."""

import pandas as pd

from sigmeta.config.study import ASSAY_METHOD_KEY
from sigmeta.evaluation.estimates import ALL_UNSEEN
from sigmeta.evaluation.summary import Summary
from sigmeta.reporting.summary_text import format_interval
from sigmeta.utils import display_labels
from sigmeta.utils.text import format_count

_COHORT_NOUNS = {
    ALL_UNSEEN: "unseen cohort",
    "validation": "validation cohort",
    "leave_one_cohort_out": "unseen cohort",
    "test": "test set",
    "cv": "cross-validated cohort",
}
_TIE_TOLERANCE = 1e-9  # in units of the metric; absorbs rounding error


def describe_comparisons(summary: Summary) -> list[str]:
    """Describe the comparisons with random gene sets, covariates, the assay and signatures."""
    if not summary.primary_evaluation:
        return []
    sentences = [_describe_random_sets(summary), _describe_gain(summary)]
    sentences += [_describe_difference(summary, row) for _, row in summary.comparison.iterrows()]
    return list(filter(None, sentences))


def describe_support(summary: Summary, row: pd.Series | None = None) -> str:
    """Describe the cohorts and samples of a comparison's `row`, by default all that are compared.

    If `row` has fewer than the primary method in that evaluation, both counts are given.
    """
    evaluation = summary.comparison_evaluation if row is None else row["evaluation"]
    assert evaluation, "summary.comparison_evaluation is None, so there are no comparisons"
    total = summary.get_estimate(evaluation)
    cohorts = format_count(total["cohorts"], _COHORT_NOUNS[evaluation])
    samples = format_count(total["samples"], "sample")
    if row is None or row["samples"] == total["samples"]:
        return f"{cohorts} ({samples})"
    if row["cohorts"] == total["cohorts"]:
        return f"{cohorts} ({row['samples']:,} of {samples})"
    return f"{row['cohorts']} of {cohorts} ({row['cohort_names']}; {row['samples']:,} of {samples})"


def _describe_random_sets(summary: Summary) -> str:
    sets = summary.random_sets.dropna(subset="estimate")
    if not len(sets):
        return ""
    if not summary.is_above_chance:
        return (
            "Random gene sets: not compared, because the signature's 95% CI is not above chance in "
            f"{describe_support(summary)}."
        )
    estimate = summary.get_estimate(sets["evaluation"].iloc[0])["estimate"]
    metric = display_labels.METRICS[summary.outcome.primary_metric]
    lower_count = (sets["estimate"] < estimate - _TIE_TOLERANCE).sum()
    return (
        f"Random gene sets: allowing for sampling error, the signature outperformed {lower_count} "
        f"of {len(sets)} random sets of equal size (median {metric} "
        f"{sets['observed_estimate'].median():.2f}) in "
        f"{describe_support(summary, sets.iloc[0])}."
    )


def _describe_gain(summary: Summary) -> str:
    gains = summary.select_primary_rows(summary.added_value).set_index("evaluation", drop=False)
    evaluation = next(
        (name for name in (ALL_UNSEEN, *summary.scored_evaluations) if name in gains.index), None
    )
    if evaluation is None:
        return ""
    row, chance = gains.loc[evaluation].copy(), summary.outcome.chance
    # Covariates in only the validation or only the left-out cohorts are a subset of the unseen.
    if evaluation in ("validation", "leave_one_cohort_out"):
        row["evaluation"] = summary.comparison_evaluation
    text = (
        f"Covariates: {display_labels.METRICS[summary.outcome.primary_metric]} "
        f"{row['clinical']:z.2f} alone and {row['combined']:z.2f} with the signature, in "
        f"{describe_support(summary, row)}"
    )
    gain = f"{row['gain']:+z.2f} (95% CI {format_interval(row, 'gain_', '+')})"
    if row["clinical"] <= chance:
        return (
            f"{text}. They are no better than chance, so the gain of {gain} is measured from "
            f"{chance:g}, and does not show added value over informative covariates."
        )
    return f"{text}; {'a' if row['gain_low'] > 0 else 'no'} significant gain, {gain}."


def _describe_difference(summary: Summary, row: pd.Series) -> str:
    """Describe the assay's or a published signature's row of comparison.tsv; '' for a method."""
    if row["method"] == ASSAY_METHOD_KEY and len(summary.assay):
        name = f"Assay of {format_count(len(summary.assay), 'gene')}"
    elif row["method"] in summary.published:
        name = row["method"]
    else:
        return ""
    relation = "not significantly different from"
    if row["low"] > 0:
        relation = "significantly higher than"
    elif row["high"] < 0:
        relation = "significantly lower than"
    text = (
        f"{name}: {display_labels.METRICS[summary.outcome.primary_metric]} {row['estimate']:z.2f}, "
        f"{relation} the signature's {row['against_estimate']:z.2f} (95% CI of the difference "
        f"{format_interval(row, '', '+')}) in {describe_support(summary, row)}."
    )
    if row["estimate"] < summary.outcome.chance:
        text += " It is below chance, so it is not an informative comparator."
    return text
