"""Formatting of result tables for the HTML reports."""

from typing import Any

import pandas as pd

from sigmeta.evaluation.summary import Scores
from sigmeta.reporting.pages import format_heading
from sigmeta.reporting.prediction_tables import summarise_outcome_table
from sigmeta.utils import display_labels

_HEADINGS = {
    "auc": "AUC",
    "concordance": "C-index",
    "concordant_count": "Cohorts with the pooled sign",
    "cohort_count": "Cohorts",
    "fdr": "FDR",
    "adjusted": "Adjusted for covariates",
    "risk": "Contrast",
    "fixed": "Fixed at",
    "brier": "Brier score",
    "log2_fold_change": "log2 fold change",
    "share_of_splits": "Selection frequency",
    "width": "Mean width",
    "n": "Samples",
    "ppv": "PPV",
    "npv": "NPV",
    "observed_sd": "Observed SD",
    "logrank": "Log-rank χ² (median split)",
    "logrank_p": "Log-rank p",
    "logrank_nominal_p": "Nominal p",
    "p": "p",
}
_INTERVAL_HEADINGS = {"": "95% CI", "next_": "95% prediction interval", "gain_": "95% CI"}


def format_display_table(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with display headings and each interval's bounds in one column."""
    table = table.copy()
    for prefix, heading in _INTERVAL_HEADINGS.items():
        if f"{prefix}low" in table and f"{prefix}high" in table:
            low, high = table[f"{prefix}low"], table.pop(f"{prefix}high")
            text = (
                low.map("{:z.2f}".format).astype(str)
                + " to "
                + high.map("{:z.2f}".format).astype(str)
            )
            table[f"{prefix}low"] = text.where(low.notna(), "")
            table = table.rename(columns={f"{prefix}low": heading})
    for name in table.select_dtypes(bool):
        table[name] = table[name].map({True: "yes", False: "no"})
    if "evaluation" in table:
        table["evaluation"] = table["evaluation"].map(display_labels.EVALUATIONS)
    return table.rename(
        columns=lambda name: _HEADINGS.get(name, format_heading(name.replace("_", " ")))
    )


def build_overview_table(scores: Scores, estimates: list[tuple[str, pd.DataFrame]]) -> pd.DataFrame:
    """Tabulate `estimates`: (label, rows of estimate.tsv), with the primary method first.

    Each has one row, in `comparison_evaluation` or else its strongest one. The primary method also
    has a row for `primary_evaluation`. The table is empty without a primary estimate.
    """
    if not (scores.primary_evaluation and scores.comparison_evaluation):
        return pd.DataFrame()
    priority = [scores.comparison_evaluation, *scores.scored_evaluations]
    rows: list[dict[Any, Any]] = []
    for index, (label, table) in enumerate(estimates):
        table = table[table["cohorts"] > 0].set_index("evaluation", drop=False)
        evaluations = [name for name in priority if name in table.index][:1]
        if index == 0:
            evaluations = [*dict.fromkeys([scores.primary_evaluation, *evaluations])]
        rows += [table.loc[name].to_dict() | {"model": label} for name in evaluations] or [
            {"model": label, "cohorts": 0, "samples": 0}
        ]
    columns = ["model", "estimate", "low", "high", "next_low", "next_high"]
    table = pd.DataFrame(rows)[[*columns, "cohorts", "samples", "evaluation"]]
    table["estimate"] = table["estimate"].map("{:z.2f}".format, "ignore").fillna("not scored")
    table = format_display_table(table.rename(columns={"estimate": scores.outcome.primary_metric}))
    return table.replace({_INTERVAL_HEADINGS["next_"]: {"": "not estimable"}})


def build_performance_tables(scores: Scores) -> dict[str, pd.DataFrame]:
    """Return a display table of performance for each evaluation, by evaluation name."""
    present = set(scores.tables.performance["evaluation"])
    return {
        name: _build_performance_table(scores, name)
        for name in display_labels.EVALUATIONS
        if name in present
    }


def _build_performance_table(scores: Scores, evaluation: str) -> pd.DataFrame:
    table = scores.tables.performance.query("evaluation == @evaluation")
    # Every cohort for the primary method, and the pooled row for the others.
    has_multiple_cohorts = table["cohort"].nunique() > 2
    table = table[
        (table["cohort"] == "all")
        | ((table["method"] == scores.primary_method) & has_multiple_cohorts)
    ]
    names = {f"{scores.outcome.primary_metric}_{end}": end for end in ("low", "high")}
    if evaluation in ("validation", "test"):  # one model, fitted without these outcomes
        names["logrank_nominal_p"] = "logrank_p"
    table = table.rename(columns=names).assign(genes=table["genes"].round().astype("Int64"))
    # performance.tsv has the per-class metrics, which exceed the page width.
    per_class_columns = table.columns[table.columns.str.match("(auc|sensitivity|specificity)_")]
    display_table = format_display_table(
        table.drop(columns=["evaluation", "youden", *per_class_columns], errors="ignore")
    )
    display_table.loc[table["n"] == 0, _INTERVAL_HEADINGS[""]] = "not scored"
    return display_table


def build_outcome_tables(scores: Scores) -> dict[str, pd.DataFrame]:
    """Return the primary method's outcome-specific tables in the primary evaluation."""
    # A validation cohort of one class has no estimate, but has a rate at the model's cut-off.
    evaluation = scores.primary_evaluation or "validation"
    tables = {
        name: summarise_outcome_table(name, scores.select_primary_rows(table, evaluation))
        for name, table in scores.outcome_tables.items()
        if name in display_labels.TABLE_CAPTIONS
    }
    return {
        name: format_display_table(
            table.query("cohort != 'all'")
            if table["cohort"].nunique() == 2 and "all" in set(table["cohort"])
            else table
        ).rename(columns={"Samples": "Patients"})
        for name, table in tables.items()
        if len(table)
    }
