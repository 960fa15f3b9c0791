"""Calibration plots and decision curves."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sigmeta.evaluation.forecasts import build_forecasts, group_by_cohort
from sigmeta.evaluation.summary import Scores
from sigmeta.outcomes import BinaryOutcome, Continuous, Outcome, Survival
from sigmeta.outcomes.classes import ClassOutcome
from sigmeta.reporting.figures.chart import FigureSpec
from sigmeta.reporting.figures.forest import (
    format_number,
)
from sigmeta.reporting.figures.layout import (
    MAX_PANEL_COUNT,
    PanelGrid,
    add_legend,
    describe_omission,
    format_unit_square,
    select_series,
)
from sigmeta.reporting.style import (
    FOREGROUND_COLOUR,
    MUTED_COLOUR,
    get_colour,
    get_line_style,
    open_figure,
)
from sigmeta.stats.calibration import Forecast
from sigmeta.utils.arrays import Floats
from sigmeta.utils.display_labels import format_horizon

_PATIENTS_PER_GROUP = 25  # a proportion's 95% CI is then at most 0.2 to each side
_MIN_GROUP_COUNT, _MAX_GROUP_COUNT = 2, 5  # quantile groups of one cohort
_CURVE_STYLES = {
    "net_benefit": ("Model", get_colour(0), "-"),
    "clinical": ("Covariates", get_colour(1), "--"),
    "combined": ("Model and covariates", get_colour(2), "-."),
    "treat_all": ("Treat all", MUTED_COLOUR, (0, (8, 1.5))),
}


def _select_pooled_panels(scores: Scores, name: str) -> dict[Any, pd.DataFrame]:
    """Return the primary pooled rows of the table `name`, by key of `build_forecasts`."""
    if name not in scores.outcome_tables:
        return {}
    table = scores.select_primary_rows(scores.outcome_tables[name], scores.primary_evaluation)
    table = table[table["cohort"] == "all"]
    keys = table.get("time", table.get("class", pd.Series("", table.index)))
    return dict(iter(table.groupby(keys, sort=False)))


def _limit_panels(
    panels: dict[Any, pd.DataFrame], name: str
) -> tuple[dict[Any, pd.DataFrame], str]:
    """Return the `panels` that fit a page, and a footnote that refers to the table `name`."""
    note = describe_omission(MAX_PANEL_COUNT, len(panels), "panels", name)
    return dict(list(panels.items())[:MAX_PANEL_COUNT]), note


def _format_panel_title(key: str | float, outcome: Outcome, grid: PanelGrid) -> str:
    if isinstance(outcome, Survival):
        key = f"By {format_horizon(float(key), outcome.unit)}"
    return grid.fit_title(key)


def compute_calibration_points(forecast: Forecast) -> Floats:
    """Return (quantile groups, 4): the mean prediction, the observed mean and its 95% limits."""
    group_count = np.clip(
        forecast.weights.sum() // _PATIENTS_PER_GROUP, _MIN_GROUP_COUNT, _MAX_GROUP_COUNT
    )
    edges = np.quantile(forecast.predicted, np.arange(1, group_count) / group_count)
    groups = np.searchsorted(edges, forecast.predicted)
    return np.array(
        [
            (
                np.average(forecast.predicted[rows], weights=forecast.weights[rows]),
                *forecast.estimate_observed(rows),
            )
            for rows in groups == np.unique(groups)[:, None]
        ]
    )


def draw_calibration(scores: Scores, path: Path) -> None:
    """Plot observed against predicted means by cohort, with a panel for each class or time."""
    if not (panels := _select_pooled_panels(scores, "calibration")):
        return
    outcome, (panels, note) = scores.outcome, _limit_panels(panels, "calibration")
    predictions = scores.select_primary_rows(scores.tables.predictions, scores.primary_evaluation)
    cohorts, cohort_note = select_series(predictions["cohort"], scores.samples)
    quantity = "value" if isinstance(outcome, Continuous) else "probability"
    predictions = predictions[predictions["called"] & predictions["cohort"].isin(cohorts)]
    grid = PanelGrid.create_for_panels(len(panels), predictions["cohort"].nunique())
    with open_figure(path, *grid.size, note=note + cohort_note) as canvas:
        axes_by_key = dict(zip(panels, grid.create_axes(canvas), strict=True))
        handles, suffixes = {}, {}
        for cohort, rows in group_by_cohort(predictions):
            style = get_line_style(cohorts.index(cohort)) | {"lw": 0.9}
            for key, forecast in build_forecasts(rows, outcome).items():
                if (axes := axes_by_key.get(key)) is None:
                    continue
                predicted, observed, low, high = compute_calibration_points(forecast).T
                axes.vlines(predicted, low, high, style["color"], lw=0.6, alpha=0.5)
                (handles[cohort],) = axes.plot(predicted, observed, label=cohort, **style)
                suffixes[cohort] = f" (n = {forecast.weights.sum():.0f})"
        for key, axes in axes_by_key.items():
            pooled = panels[key].iloc[0]
            statistics = ", ".join(
                f"{name} {format_number(pooled[name])}"
                for name in ("slope", "intercept")
                if np.isfinite(pooled[name])
            )
            title = f"{_format_panel_title(key, outcome, grid)}\n{statistics.capitalize()}".strip()
            axes.axline((pooled["predicted"],) * 2, slope=1, color=MUTED_COLOUR, ls=":", zorder=0)
            axes.set(title=title, xlabel=f"Predicted {quantity}", ylabel=f"Observed {quantity}")
            if quantity == "probability":
                format_unit_square(axes)
        add_legend(canvas, list(handles.values()), list(suffixes.values()))


def draw_decision_curve(scores: Scores, path: Path) -> None:
    """Plot the pooled net benefit against the threshold, with a panel for each time."""
    if not (panels := _select_pooled_panels(scores, "decision_curve")):
        return
    panels, note = _limit_panels(panels, "decision_curve")
    grid, handles = PanelGrid.create_for_panels(len(panels)), dict[str, Any]()
    with open_figure(path, *grid.size, note=note) as canvas:
        for axes, (key, table) in zip(grid.create_axes(canvas), panels.items(), strict=True):
            curves = table.filter(_CURVE_STYLES).dropna(axis=1, how="all")
            for name, curve in curves.items():
                label, colour, style = _CURVE_STYLES[str(name)]
                axes.plot(table["threshold"], curve, color=colour, ls=style, label=label)
            axes.axhline(0, color=FOREGROUND_COLOUR, lw=0.8, ls=":", label="Treat none")
            top = max(curves.max(axis=None), table["threshold"].min())
            title = f"{_format_panel_title(key, scores.outcome, grid)}\nn = {table['n'].iloc[0]}"
            axes.set_title(title.strip())
            axes.set(xlabel="Threshold probability", xlim=(0, 1), ylim=(-0.2 * top, 1.1 * top))
            axes.set_ylabel("Net benefit")
            axes.locator_params(nbins=4)
            handles |= {line.get_label(): line for line in axes.lines}
        add_legend(canvas, list(handles.values()))


def build_calibration_figure_specs(outcome: Outcome) -> dict[str, FigureSpec]:
    """Return the calibration plot and decision curve. Each is drawn only if its table has rows."""
    note = " Probabilities are converted to each cohort's class fractions." * isinstance(
        outcome, ClassOutcome
    )
    curve_note = note
    if isinstance(outcome, BinaryOutcome) and outcome.prevalence:
        curve_note = f" Classes are weighted to a prevalence of {outcome.prevalence:g}."
    return {
        "calibration": FigureSpec(
            "Calibration",
            f"Quantile groups of each held-out cohort, with 95% CIs.{note}",
            draw_calibration,
            "calibration",
        ),
        "decision_curve": FigureSpec(
            "Decision curve",
            f"Net benefit in the held-out cohorts, weighted by their size.{curve_note}",
            draw_decision_curve,
            "calibration",
        ),
    }
