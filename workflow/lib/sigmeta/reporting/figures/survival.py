"""Kaplan-Meier curves."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from sigmeta.evaluation.summary import Scores
from sigmeta.evaluation.tables import select_strongest_evaluation
from sigmeta.outcomes.survival import Survival
from sigmeta.outcomes.survival.tables import MEDIAN_TERM, RISK_GROUP_TERM
from sigmeta.reporting.figures.chart import FigureSpec
from sigmeta.reporting.figures.forest import (
    format_number,
)
from sigmeta.reporting.figures.layout import (
    MAX_PANEL_COUNT,
    PanelGrid,
    add_legend,
    select_cohorts,
)
from sigmeta.reporting.fonts import (
    FONT_SIZE,
    fit_labels,
    fit_text,
)
from sigmeta.reporting.style import (
    get_colour,
    get_line_style,
    open_figure,
)
from sigmeta.stats.survival import (
    compute_kaplan_meier_band,
    count_at_risk,
    estimate_kaplan_meier,
    mask_above_median,
)
from sigmeta.utils.arrays import Floats, Mask
from sigmeta.utils.display_labels import format_cohort_label

PANEL_HEIGHT = 2.4  # inches, with the numbers at risk
_SHORT_GROUP_NAMES = {"Indeterminate": "Indet."}  # in the margin, beside the numbers at risk


def draw_survival_curves(
    axes: Any, y: Floats, groups: dict[str, Mask], title: str, unit: str | None = None
) -> None:
    """Draw each group's Kaplan-Meier curve, 95% band, censoring ticks and numbers at risk.

    `add_survival_legend` names the curves.
    """
    end = float(y[:, 0].max()) or 1.0
    ticks = np.array(
        [
            tick
            for tick in MaxNLocator(4, steps=[1, 2, 2.5, 5]).tick_values(0, end)
            if 0 <= tick <= end
        ]
    )
    at_risk = {}
    for index, (name, member) in enumerate(groups.items()):
        if not member.any():
            continue
        times, survival = estimate_kaplan_meier(y[member])
        colour, line_style = get_colour(index), get_line_style(index)["ls"]
        label = name if len(groups) > 1 else None
        axes.step([0, *times], [1, *survival], where="post", c=colour, ls=line_style, label=label)
        band = compute_kaplan_meier_band(y[member])
        axes.fill_between(times, *band, step="post", color=colour, alpha=0.15, lw=0)
        censored = y[member & (y[:, 1] == 0), 0]
        axes.plot(censored, survival[np.searchsorted(times, censored)], "|", color=colour, ms=3)
        at_risk[_SHORT_GROUP_NAMES.get(name, name)] = count_at_risk(y[member, 0], ticks)
    # The table of numbers at risk is further lines of the tick labels.
    axes.set_xticks(
        ticks,
        [
            "\n".join([f"{tick:g}", "", *map(str, counts)])
            for tick, *counts in zip(ticks, *at_risk.values(), strict=True)
        ],
    )
    axes.annotate(
        "\n".join(fit_labels([(unit or "time").capitalize(), "At risk", *at_risk], 0.75)),
        (0, 0),
        (-10, -6),
        xycoords="axes fraction",
        textcoords="offset points",
        ha="right",
        va="top",
    )
    axes.set_yticks((0, 0.5, 1), ("0", "0.5", "1"))
    axes.set(ylabel="Survival probability", xlim=(-0.02 * end, 1.03 * end), ylim=(0, 1.03))
    axes.set_title(title, size=FONT_SIZE)


def add_survival_legend(canvas: Any) -> None:
    """Add one legend for the curves of all panels of `canvas`."""
    lines = [line for axes in canvas.axes for line in axes.get_legend_handles_labels()[0]]
    add_legend(canvas, list({line.get_label(): line for line in lines}.values()))


def draw_kaplan_meier(outcome: Survival, term: str, summary: Scores, path: Path) -> None:
    """Draw each cohort from its strongest evaluation, split by `term` of hazard_ratios.tsv."""
    predictions = summary.select_primary_rows(summary.tables.predictions)
    if "hazard_ratios" not in summary.outcome_tables:
        return
    calls = select_strongest_evaluation(predictions[predictions["called"]])
    cohorts, note = select_cohorts(calls["cohort"], MAX_PANEL_COUNT, summary.samples)
    if not cohorts:
        return
    ratios = summary.select_primary_rows(summary.outcome_tables["hazard_ratios"])
    ratios = ratios[(ratios["risk"] == term) & ratios["hazard_ratio"].notna()]
    grid = PanelGrid.create_for_panels(len(cohorts))
    with open_figure(path, grid.width, PANEL_HEIGHT * grid.row_count, note=note) as canvas:
        for axes, name in zip(grid.create_axes(canvas), cohorts, strict=True):
            rows = calls[calls["cohort"] == name]
            patients = outcome.average_by_patient(rows)
            y = outcome.encode_response(patients)
            if term == MEDIAN_TERM:
                is_above = mask_above_median(y, patients["risk"].to_numpy())
                groups = {"Low": ~is_above, "High": is_above}
            else:
                groups = {
                    group.capitalize(): (patients["risk_group"] == group).to_numpy()
                    for group in ("low", "high", "indeterminate")
                }
            ratio = ratios[
                (ratios["cohort"] == name)
                & (ratios["evaluation"] == rows["evaluation"].iloc[0])
                & ratios["adjusted"].eq(False)
            ]
            label = fit_text(format_cohort_label(summary.samples, name), grid.axes_width - 0.2, 2)
            values = ratio[["hazard_ratio", "low", "high"]].iloc[0] if len(ratio) else [np.nan] * 3
            title = f"{label}\n{format_hazard_ratio(*values)}"
            draw_survival_curves(axes, y, groups, title, outcome.unit)
        add_survival_legend(canvas)


def format_hazard_ratio(ratio: float, low: float, high: float) -> str:
    """Format a hazard ratio and its 95% confidence limits for a panel's title."""
    if np.isnan(ratio):
        return "HR not estimable"
    ratio_text, low_text, high_text = (
        format_number(value, int(value < 10) + int(value < 100)) for value in (ratio, low, high)
    )
    return f"HR {ratio_text} (95% CI {low_text}\u2013{high_text})"


def build_survival_figure_specs(outcome: Survival) -> dict[str, FigureSpec]:
    """Return the figure specifications of a survival outcome, by file name."""
    return {
        "kaplan_meier": FigureSpec(
            "Survival by predicted risk group",
            "Held-out patients in the groups that the model assigns, with 95% CIs. The hazard "
            "ratio (HR) is of high against low.",
            partial(draw_kaplan_meier, outcome, RISK_GROUP_TERM),
        ),
        "median_split": FigureSpec(
            "Survival by median split",
            "Each held-out cohort is split at its own median risk, which is not available for a "
            "single patient. The hazard ratio (HR) is of high against low.",
            partial(draw_kaplan_meier, outcome, MEDIAN_TERM),
        ),
    }
