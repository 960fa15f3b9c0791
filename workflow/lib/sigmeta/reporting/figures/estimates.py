"""Figures of the estimate, and of what it is compared with."""

from pathlib import Path

import numpy as np
import pandas as pd

from sigmeta.evaluation.estimates import ALL_UNSEEN, UNSEEN, tabulate_estimates
from sigmeta.evaluation.summary import Summary
from sigmeta.reporting.figures.forest import (
    MAX_ROW_COUNT,
    ForestRow,
    draw_forest_plot,
)
from sigmeta.reporting.figures.layout import (
    add_legend,
    describe_omission,
    select_cohorts,
)
from sigmeta.reporting.fonts import (
    collect_missing_characters,
)
from sigmeta.reporting.style import (
    MUTED_COLOUR,
    SINGLE_COLUMN_WIDTH,
    format_log_axis,
    get_colour,
    open_figure,
)
from sigmeta.utils import display_labels


def _format_metric(summary: Summary) -> str:
    return display_labels.METRICS[summary.outcome.primary_metric]


def _build_pooled_rows(summary: Summary, evaluation: str, sample_count: int) -> list[ForestRow]:
    row = summary.get_estimate(evaluation)
    estimate, low, high = row[["estimate", "low", "high"]]
    rows = [
        ForestRow("Pooled (random effects)", "pooled", estimate, low, high, (f"{sample_count:,}",))
    ]
    if pd.notna(row["next_low"]):
        limits = row["next_low"], row["next_high"]
        rows.append(ForestRow("95% prediction interval", "prediction", np.nan, *limits, ("",)))
    return rows


def draw_estimate(summary: Summary, path: Path) -> None:
    """Draw per-cohort and pooled estimates with confidence and prediction intervals."""
    metric, rows = summary.outcome.primary_metric, list[ForestRow]()
    evaluations = [
        name for name in summary.scored_evaluations if name in UNSEEN
    ] or summary.scored_evaluations[:1]
    tables = {
        name: summary.select_primary_rows(summary.tables.performance, name)[:-1].dropna(
            subset=metric
        )
        for name in evaluations
    }
    sizes = pd.concat([table.set_index("cohort")["n"] for table in tables.values()])
    # Each evaluation, and their union, has a heading and two pooled rows.
    limit = MAX_ROW_COUNT - 3 * (len(tables) + 1)
    cohorts, note = select_cohorts(sizes.index.to_series(), limit, summary.samples)
    for evaluation, table in tables.items():
        rows.append(ForestRow(display_labels.EVALUATIONS[evaluation]))
        values = table[["cohort", metric, f"{metric}_low", f"{metric}_high", "n"]]
        rows += [
            ForestRow(cohort, "estimate", estimate, low, high, (f"{count:,}",))
            for cohort, estimate, low, high, count in values.itertuples(index=False)
            if cohort in cohorts
        ]
        if len(table) > 1:
            rows += _build_pooled_rows(summary, evaluation, table["n"].sum())
    if summary.comparison_evaluation == ALL_UNSEEN:
        rows.append(ForestRow(display_labels.EVALUATIONS[ALL_UNSEEN]))
        rows += _build_pooled_rows(summary, ALL_UNSEEN, sizes.sum())
    name = _format_metric(summary)
    draw_forest_plot(
        path,
        [rows],
        ("Cohort", "n", f"{name[0].upper()}{name[1:]} (95% CI)"),
        f"Held-out {name}",
        summary.outcome.chance,
        note and f"{note}Pooled rows include all.",
    )


def draw_random_sets(summary: Summary, path: Path) -> None:
    """Draw a histogram of random gene sets' estimates, and mark the primary method's."""
    primary_estimate = summary.get_estimate(summary.random_sets["evaluation"].iloc[0])["estimate"]
    with open_figure(path, SINGLE_COLUMN_WIDTH, 2) as canvas:
        axes = canvas.subplots()
        axes.hist(
            summary.random_sets["estimate"].round(6),
            bins=20,
            color=MUTED_COLOUR,
            histtype="stepfilled",
            label="Random gene sets",
        )
        axes.axvline(primary_estimate, color=get_colour(1), label=summary.primary_method)
        axes.set(
            xlabel=f"Held-out {_format_metric(summary)}",
            ylabel="Number of gene sets",
        )
        axes.locator_params(nbins=5)
        axes.locator_params(axis="y", integer=True)
        add_legend(canvas, axes.get_legend_handles_labels()[0])


def draw_panel_size(summary: Summary, path: Path) -> None:
    """Plot the held-out metric against `max_genes`."""
    metric, evaluation = summary.outcome.primary_metric, summary.panels["evaluation"].iloc[0]
    pooled = tabulate_estimates(summary.panels, summary.outcome, "max_genes")
    with open_figure(path, SINGLE_COLUMN_WIDTH, 2.5) as canvas:
        axes, sizes = canvas.subplots(), pooled["max_genes"]
        for _, rows in summary.panels.query("cohort != 'all'").groupby("cohort"):
            axes.plot(rows["max_genes"], rows[metric], "-", color=MUTED_COLOUR, lw=1)
        axes.lines[0].set_label("Each cohort")
        axes.plot(
            sizes,
            pooled["estimate"],
            "o-",
            color=get_colour(0),
            label="Pooled, with 95% CI",
            ms=3.5,
        )
        axes.fill_between(
            sizes, pooled["low"], pooled["high"], color=get_colour(0), alpha=0.15, lw=0
        )
        uncapped = summary.get_estimate(evaluation)["estimate"]
        axes.axhline(uncapped, color=get_colour(1), ls="--", lw=1, label="Final model")
        axes.set(
            xscale="log",
            xlabel="Maximum number of genes",
            ylabel=f"Held-out {_format_metric(summary)}",
        )
        format_log_axis(axes.xaxis)
        add_legend(canvas, axes.get_legend_handles_labels()[0])


def draw_comparison(summary: Summary, directory: Path) -> None:
    """Plot each method's difference from the primary method."""
    if not len(table := summary.comparison):
        return
    values = table[["method", "difference", "low", "high", "samples"]].head(MAX_ROW_COUNT)
    rows = [
        ForestRow(method, "estimate", difference, low, high, (f"{count:,}",))
        for method, difference, low, high, count in values.itertuples(index=False)
    ]
    # `draw_figures` has already warned about these names, possibly in another process.
    with collect_missing_characters(warn=False):
        draw_forest_plot(
            directory / "comparison",
            [rows],
            ("Comparator", "n", "Difference (95% CI)"),
            f"Difference in {_format_metric(summary)} (comparator minus {summary.primary_method})",
            note=describe_omission(len(rows), len(table), "comparators", "comparison"),
            digits=3,
        )
