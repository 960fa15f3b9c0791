"""The report's text and tables on the gene and pathway meta-analysis."""

from typing import Any

import pandas as pd

from sigmeta.evaluation.meta_analysis.analysis import FDR_THRESHOLD
from sigmeta.evaluation.summary import Summary
from sigmeta.outcomes import MulticlassOutcome, Survival
from sigmeta.reporting.page_tables import format_display_table
from sigmeta.utils.text import format_count

_MAX_DISPLAYED_ROWS = 25


def build_meta_analysis_context(summary: Summary, unit: str) -> dict[str, Any]:
    """Return the context of meta_analysis.html. `unit` is 'gene' or 'probe'."""
    result, outcome = summary.meta_analysis, summary.outcome
    signature = result.append_fdr(summary.select_primary_rows(summary.tables.signature))
    text = _describe_significance(result.genes, "gene", unit)
    if len(signature) and len(result.genes):
        significant_count = (signature["fdr"] <= FDR_THRESHOLD).sum()
        if (result.genes["fdr"] <= FDR_THRESHOLD).any():
            text += (
                f" This includes {significant_count or 'none'} of the signature's "
                f"{format_count(len(signature), unit)}."
            )
    pathways = result.pathways
    return {
        "text": text,
        "direction": "higher expression in that class than in the rest"
        if isinstance(outcome, MulticlassOutcome)
        else f"a positive association with {outcome.positive_effect_label}",
        "genes": _format_leading_rows(result.genes),
        "pathway_text": ""
        if pathways is None
        else _describe_significance(pathways, "gene_set", "gene set"),
        "pathways": [] if pathways is None else _format_leading_rows(pathways),
    }


def describe_meta_analysis_method(summary: Summary) -> str:
    """Return the sentences of the methods paragraph, or '' if no gene was tested."""
    result = summary.meta_analysis
    model = (
        "a Cox model"
        if isinstance(summary.outcome, Survival)
        else "a linear model with moderated variances (Smyth 2004), whose tails were checked by "
        "permutation if the outcome was very unbalanced"
    )
    effect = {
        "survival": "the log hazard ratio per standard deviation",
        "continuous": "Fisher's z of the correlation",
    }.get(summary.outcome.kind, "Hedges' g")
    sentences = [
        f"Separately, each gene was tested in each training cohort by {model}"
        + ", adjusted for the covariates available in that cohort" * bool(summary.covariates)
        + f". The effect size was {effect}.",
        "In any unbalanced cohort where permutations showed excess false positives, p-values were "
        "calibrated to the permutation distribution." * (not isinstance(summary.outcome, Survival)),
        "Effects were pooled by random effects, averaging over an empirical Bayes prior on the "
        "standard deviation between cohorts." * bool((result.genes["cohort_count"] > 1).any()),
        "Gene sets were scored in each sample by their genes' mean standardised rank, and tested "
        "likewise, without moderation." * (result.pathways is not None),
        f"The false discovery rate was controlled at {FDR_THRESHOLD:.0%} by the "
        "Benjamini\N{EN DASH}Hochberg procedure.",
    ]
    return " ".join(filter(None, sentences)) if len(result.genes) else ""


def _describe_significance(table: pd.DataFrame, key: str, unit: str) -> str:
    if table.empty:
        return f"No {unit} could be tested."
    significant_count = table.loc[table["fdr"] <= FDR_THRESHOLD, key].nunique()
    return (
        f"Of {format_count(table[key].nunique(), unit)} tested in the training cohorts, "
        f"{f'{significant_count:,}' if significant_count else 'none'} "
        f"{'are' if significant_count > 1 else 'is'} significant at a false discovery rate "
        f"(FDR) of {FDR_THRESHOLD:.0%}."
    )


def _format_leading_rows(table: pd.DataFrame) -> pd.DataFrame:
    names = {
        "effect_low": "low",
        "effect_high": "high",
    }
    return format_display_table(table.head(_MAX_DISPLAYED_ROWS).rename(columns=names))
