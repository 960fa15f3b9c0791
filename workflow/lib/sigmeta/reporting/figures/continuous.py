"""Predicted against observed values."""

from pathlib import Path

import numpy as np

from sigmeta.evaluation.summary import Scores
from sigmeta.reporting.figures.chart import FigureSpec
from sigmeta.reporting.figures.layout import (
    MAX_SERIES_COUNT,
    PanelGrid,
    add_figure_height,
    add_panel_legend,
    select_cohorts,
)
from sigmeta.reporting.style import (
    MUTED_COLOUR,
    get_marker_style,
    open_figure,
)
from sigmeta.utils import display_labels


def draw_agreement(summary: Scores, path: Path) -> None:
    """Plot predicted against observed values, with one panel per evaluation."""
    outcome = summary.outcome
    cohorts, note = select_cohorts(summary.samples["cohort"], MAX_SERIES_COUNT, summary.samples)
    grid, legend_height = PanelGrid.create_for_panels(len(summary.scored_evaluations)), 0.0
    with open_figure(path, *grid.size, note=note) as canvas:
        for axes, evaluation in zip(
            grid.create_axes(canvas), summary.scored_evaluations, strict=True
        ):
            pooled = summary.select_primary_rows(summary.tables.predictions, evaluation)
            suffixes = []
            for name, rows in pooled[pooled["cohort"].isin(cohorts)].groupby("cohort", sort=False):
                predicted = outcome.get_ranking_scores(rows)
                correlation = outcome.compute_discrimination(
                    outcome.encode_response(rows), predicted
                )
                suffixes.append(f": r = {correlation:.2f}" if np.isfinite(correlation) else "")
                style = get_marker_style(cohorts.index(name))
                axes.plot(rows["value"], predicted, ls="", ms=2.6, mew=0.4, label=name, **style)
            height = add_panel_legend(axes, grid, list(axes.lines), suffixes)
            legend_height = max(legend_height, height)
            middle = pooled["value"].mean()
            axes.axline((middle, middle), slope=1, color=MUTED_COLOUR, ls=":")
            axes.set(
                title=grid.fit_title(display_labels.EVALUATIONS[evaluation]),
                xlabel="Observed value",
                ylabel="Predicted value",
            )
            axes.locator_params(nbins=4)
        add_figure_height(canvas, grid.row_count * legend_height)


def build_continuous_figure_specs() -> dict[str, FigureSpec]:
    """Return the figure specifications of a continuous outcome, by file name."""
    caption = (
        "Each point is a held-out sample, and the dotted line is the identity. Penalisation "
        "shrinks predictions toward the training mean. r is the correlation within a cohort."
    )
    return {"agreement": FigureSpec("Predicted against observed values", caption, draw_agreement)}
