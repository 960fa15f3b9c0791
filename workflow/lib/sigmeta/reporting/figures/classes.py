"""Figures of held-out class predictions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from sigmeta.evaluation.summary import Scores, Summary
from sigmeta.reporting.figures.chart import FigureSpec
from sigmeta.reporting.figures.layout import (
    MAX_PANEL_COUNT,
    MAX_SERIES_COUNT,
    PanelGrid,
    add_figure_height,
    add_legend,
    add_panel_legend,
    describe_omission,
    draw_cells,
    format_unit_square,
    label_categories,
    label_rows,
    select_cohorts,
    select_series,
)
from sigmeta.reporting.fonts import (
    measure_text,
)
from sigmeta.reporting.style import (
    DOUBLE_COLUMN_WIDTH,
    FOREGROUND_COLOUR,
    MUTED_COLOUR,
    SINGLE_COLUMN_WIDTH,
    get_line_style,
    open_figure,
)
from sigmeta.stats.diagnostic_accuracy import compute_roc_curve
from sigmeta.utils import display_labels

_MAX_CONFUSION_CLASS_COUNT = 20  # a cell is then as wide as a three-digit count
_MAX_HEAT_MAP_LABEL_COUNT = 64  # the gene and cohort labels that fit a page
_MAX_HEAT_MAP_COHORT_COUNT = 14
_MIN_HEAT_MAP_ROW_COUNT = 5  # the height of the colour bar's labels
_HEAT_MAP_ROW_HEIGHT = 0.11  # inches


def _format_roc_axes(axes: Any, title: str) -> None:
    axes.plot([0, 1], [0, 1], ":", color=MUTED_COLOUR, zorder=0)
    format_unit_square(axes)
    axes.set(title=title, xlabel="1 \u2212 specificity", ylabel="Sensitivity")


def draw_roc(summary: Scores, path: Path) -> None:
    """Draw each cohort's ROC curve, with one panel per evaluation."""
    outcome = summary.outcome
    cohorts, note = select_cohorts(summary.samples["cohort"], MAX_SERIES_COUNT, summary.samples)
    grid, legend_height = PanelGrid.create_for_panels(len(summary.scored_evaluations)), 0.0
    with open_figure(path, *grid.size, note=note) as canvas:
        for axes, evaluation in zip(
            grid.create_axes(canvas), summary.scored_evaluations, strict=True
        ):
            pooled = summary.select_primary_rows(summary.tables.predictions, evaluation)
            handles, suffixes = [], []
            for name, rows in pooled[pooled["cohort"].isin(cohorts)].groupby("cohort", sort=False):
                y, scores = outcome.encode_response(rows), outcome.get_ranking_scores(rows)
                if len(set(y)) < 2:
                    continue
                style = get_line_style(cohorts.index(name))
                curve = compute_roc_curve(y == 1, scores)
                if rows["called"].all():
                    is_positive = (rows["predicted"] == outcome.stratum_names[1]).to_numpy()
                    rates = is_positive[y == 0].mean(), is_positive[y == 1].mean()
                    axes.plot(*rates, zorder=3, **style)
                    marker_interval: Any = []
                else:
                    marker_interval = 0.3
                axes.plot(*curve, markevery=marker_interval, **style)
                handles.append(Line2D([], [], label=name, **style))
                suffixes.append(f": AUC {outcome.compute_discrimination(y, scores):.2f}")
            _format_roc_axes(axes, grid.fit_title(display_labels.EVALUATIONS[evaluation]))
            legend_height = max(legend_height, add_panel_legend(axes, grid, handles, suffixes))
        add_figure_height(canvas, grid.row_count * legend_height)


def draw_class_rocs(summary: Scores, path: Path) -> None:
    """Draw each cohort's one-vs-rest ROC curve, with one panel per class."""
    outcome, classes = summary.outcome, summary.outcome.stratum_names[:MAX_PANEL_COUNT]
    pooled = summary.select_primary_rows(summary.tables.predictions, summary.primary_evaluation)
    cohorts, note = select_series(pooled["cohort"], summary.samples)
    note += describe_omission(len(classes), len(outcome.stratum_names), "classes")
    grid, handles = PanelGrid.create_for_panels(len(classes)), []
    with open_figure(path, *grid.size, note=note) as canvas:
        panels = grid.create_axes(canvas)
        for name, rows in pooled[pooled["cohort"].isin(cohorts)].groupby("cohort", sort=False):
            y, scores = outcome.encode_response(rows), outcome.get_ranking_scores(rows)
            style = get_line_style(cohorts.index(name))
            handles.append(Line2D([], [], label=name, **style))
            for index, axes in enumerate(panels):
                if 0 < (y == index).sum() < len(rows):
                    curve = compute_roc_curve(y == index, scores[:, index])
                    axes.plot(*curve, markevery=(0.04 * len(handles) % 0.3, 0.3), **style)
        for axes, name in zip(panels, classes, strict=True):
            _format_roc_axes(axes, grid.fit_title(name))
        add_legend(canvas, handles)


def draw_confusion(summary: Scores, path: Path) -> None:
    """Draw the confusion matrix of the primary evaluation."""
    predictions, classes = (
        summary.select_primary_rows(summary.tables.predictions, summary.primary_evaluation),
        summary.outcome.stratum_names,
    )
    counts = (
        pd.crosstab(predictions["label"], predictions["predicted"])
        .reindex(classes, columns=classes, fill_value=0)
        .to_numpy()
    )
    fraction = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    note = describe_omission(_MAX_CONFUSION_CLASS_COUNT, len(classes), "classes", "confusion")
    classes = classes[:_MAX_CONFUSION_CLASS_COUNT]
    counts, fraction = (matrix[: len(classes), : len(classes)] for matrix in (counts, fraction))
    width = SINGLE_COLUMN_WIDTH if len(classes) <= 6 else DOUBLE_COLUMN_WIDTH
    label_width = min(max(map(measure_text, classes)), 0.25 * width)
    plot_width = width - label_width - 0.35
    with open_figure(
        path, width, min(plot_width, 0.5 * len(classes) + 0.6) + 0.35, note=note
    ) as canvas:
        axes = canvas.subplots()
        edges = np.arange(len(classes) + 1) - 0.5
        axes.pcolormesh(edges, edges, fraction, cmap="Blues", vmin=0, vmax=1)
        for (row, column), count in np.ndenumerate(counts):
            axes.text(
                column,
                row,
                count,
                ha="center",
                va="center",
                in_layout=False,
                color="white" if fraction[row, column] > 0.6 else FOREGROUND_COLOUR,
            )
        label_rows(axes, classes, label_width, 2)
        add_figure_height(canvas, label_categories(axes, range(len(classes)), classes, plot_width))
        axes.set(xlabel="Predicted class", ylabel="Observed class")


def draw_expression_heat_map(
    canvas: Figure,
    values: pd.DataFrame,
    labels: pd.Series,
    classes: Sequence[str],
    membership: pd.DataFrame | None = None,
) -> None:
    """Draw `values` (samples, genes), ordering samples by class and genes by peak class.

    `membership` (samples, cohorts) is Boolean, and is drawn as rows above the genes.
    """
    labels = labels[values.index]
    means = values.groupby(labels).mean().reindex(classes).dropna()
    genes = np.lexsort((-means.max().to_numpy(), means.to_numpy().argmax(axis=0)))
    order = np.argsort(pd.Index(classes).get_indexer(labels), kind="stable")
    names = [] if membership is None else list(membership.columns)
    if membership is None:
        axes = canvas.subplots()
    else:
        strip, axes = canvas.subplots(
            2, height_ratios=[len(names), max(len(genes), _MIN_HEAT_MAP_ROW_COUNT)]
        )
        draw_cells(strip, membership.to_numpy()[order].T, cmap="Greys", vmin=0, vmax=1.3)
        strip.set_xticks([])
        label_rows(strip, names, 1.3)
    image = draw_cells(axes, values.to_numpy()[order][:, genes].T, cmap="RdBu_r", vmin=-3, vmax=3)
    sizes = labels.value_counts()[means.index]
    axes.vlines(sizes.cumsum()[:-1] - 0.5, -0.5, len(genes) - 0.5, FOREGROUND_COLOUR, lw=0.8)
    axes.tick_params(bottom=False)
    centres = sizes.cumsum() - sizes / 2 - 0.5
    add_figure_height(canvas, label_categories(axes, centres, list(map(str, means.index)), 4.6))
    if len(genes) + len(names) <= _MAX_HEAT_MAP_LABEL_COUNT:
        label_rows(axes, values.columns[genes], 1.3)
    else:
        axes.set(yticks=[], ylim=(len(genes) - 0.5, -0.5), ylabel=f"{len(genes)} genes")
    colour_bar_axes = axes.inset_axes((1.015, 0, 0.02, min(1, 20 / len(genes))))
    canvas.colorbar(image, cax=colour_bar_axes, label="z-score", ticks=[-3, 0, 3])


def compute_heat_map_height(row_count: int) -> float:
    """Return the height in inches of a heat map with `row_count` rows, less its class labels."""
    return 0.6 + _HEAT_MAP_ROW_HEIGHT * min(row_count, _MAX_HEAT_MAP_LABEL_COUNT)


def draw_heat_map(summary: Summary, path: Path) -> None:
    """Draw the heat map of the top signature genes, if there are any."""
    if genes := summary.top_values.shape[1]:
        labels, cohorts = (
            summary.samples["label"],
            summary.samples["cohort"][summary.top_values.index],
        )
        names, note = select_cohorts(cohorts, _MAX_HEAT_MAP_COHORT_COUNT, summary.samples)
        note = note and f"Cohort rows: {note}"
        height = compute_heat_map_height(max(genes, _MIN_HEAT_MAP_ROW_COUNT) + len(names))
        with open_figure(path, DOUBLE_COLUMN_WIDTH, height, note=note) as canvas:
            draw_expression_heat_map(
                canvas,
                summary.top_values,
                labels,
                summary.outcome.stratum_names,
                pd.get_dummies(cohorts)[names],
            )


_HEAT_MAP = FigureSpec(
    "Expression of the top-weighted genes in the training samples",
    "Each column is a sample, and the top rows mark its cohort. The genes were selected on "
    "these samples, so the separation is optimistic.",
    draw_heat_map,
    "signature",
)


def build_binary_figure_specs(classes: Sequence[str]) -> dict[str, FigureSpec]:
    """Return the figure specifications of a binary outcome, by file name."""
    return {
        "roc": FigureSpec(
            "ROC curves",
            "Markers show the model's threshold, and the diagonal is chance. The AUC is the "
            f"probability that a random {classes[1]} sample outscores a random {classes[0]} one.",
            draw_roc,
        ),
        "heat_map": _HEAT_MAP,
    }


def build_multiclass_figure_specs() -> dict[str, FigureSpec]:
    """Return the figure specifications of a multiclass outcome, by file name."""
    return {
        "roc": FigureSpec(
            "One-vs-rest ROC curves",
            "Held-out samples of the primary evaluation; the diagonal is chance. The multiclass "
            "AUC is the mean over classes.",
            draw_class_rocs,
        ),
        "confusion": FigureSpec(
            "Confusion matrix",
            "Held-out samples of the primary evaluation. Shading is the fraction of each row.",
            draw_confusion,
        ),
        "heat_map": _HEAT_MAP,
    }
