"""Curves of the primary method and the published signatures, on the same held-out samples."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D

from sigmeta.evaluation.estimates import append_all_unseen
from sigmeta.evaluation.published import get_published_scores
from sigmeta.evaluation.summary import Summary
from sigmeta.outcomes import Continuous, Outcome, Survival
from sigmeta.reporting.figures.layout import (
    MAX_PANEL_COUNT,
    PanelGrid,
    add_legend,
    describe_omission,
    format_unit_square,
    select_cohorts,
)
from sigmeta.reporting.style import (
    MUTED_COLOUR,
    get_line_style,
    open_figure,
)
from sigmeta.stats.diagnostic_accuracy import compute_roc_curve
from sigmeta.stats.survival import compute_dynamic_auc
from sigmeta.utils import display_labels
from sigmeta.utils.arrays import Array, Floats
from sigmeta.utils.display_labels import format_cohort_label

_MAX_CURVE_COUNT = 8  # per panel; a longer legend covers the curves
# Of a cohort's event times. Outside them, too few cases or controls remain for a stable AUC.
_EVENT_TIME_QUANTILES = np.linspace(0.1, 0.9, 17)
_SCORE_GROUP_COUNT = 5
_FALSE_POSITIVE_RATES = np.linspace(0, 1, 201)  # at which one-vs-rest ROC curves are averaged


def draw_published_curves(summary: Summary, path: Path) -> None:
    """Draw a panel for each cohort, with a curve for the primary method and each signature."""
    outcome, names = summary.outcome, [summary.primary_method, *summary.published]
    note = describe_omission(_MAX_CURVE_COUNT - 1, len(names) - 1, "signatures", "comparison")
    styles = {name: get_line_style(index) for index, name in enumerate(names[:_MAX_CURVE_COUNT])}
    primary, published = (
        (table := append_all_unseen(rows))[table["evaluation"] == summary.comparison_evaluation]
        for rows in (
            summary.select_primary_rows(summary.tables.predictions),
            summary.tables.published_rows.query("scored"),
        )
    )
    curves = {
        str(cohort): _compute_cohort_curves(rows, published[published["cohort"] == cohort], outcome)
        for cohort, rows in primary.groupby("cohort", sort=False)
    }
    curves = {cohort: by_name for cohort, by_name in curves.items() if by_name}
    cohorts, cohort_note = select_cohorts(
        primary["cohort"][primary["cohort"].isin(curves)], MAX_PANEL_COUNT, summary.samples
    )
    grid, (x_label, y_label) = PanelGrid.create_for_panels(len(cohorts)), _get_axis_labels(outcome)
    with open_figure(path, *grid.size, note=note + cohort_note) as canvas:
        for axes, cohort in zip(grid.create_axes(canvas), cohorts, strict=True):
            axes.locator_params(nbins=4)
            if isinstance(outcome, Survival):
                axes.axhline(outcome.chance, ls=":", color=MUTED_COLOUR)
                axes.set_ylim(0, 1.02)
            elif isinstance(outcome, Continuous):
                axes.set_xticks(range(1, _SCORE_GROUP_COUNT + 1))
            else:
                axes.plot([0, 1], [0, 1], ":", color=MUTED_COLOUR)
                format_unit_square(axes)
            for name, (metric, curve) in curves[cohort].items():
                if name in styles:
                    axes.plot(*curve, label=f"{metric:.2f}", markevery=0.3, **styles[name])
            title = grid.fit_title(format_cohort_label(summary.samples, cohort))
            axes.set(title=title, xlabel=x_label, ylabel=y_label)
            axes.legend(
                title=display_labels.METRICS[outcome.primary_metric],
                loc="lower right",
                ncols=1 + (len(styles) > 4),
            )
        add_legend(canvas, [Line2D([], [], label=name, **style) for name, style in styles.items()])


def _compute_cohort_curves(
    primary: pd.DataFrame, published: pd.DataFrame, outcome: Outcome
) -> dict[str, tuple[float, tuple[Floats, Floats]]]:
    """Return the primary metric and the curve of each score for which the metric is defined."""
    y = outcome.encode_response(primary)
    score_sets = {primary["method"].iloc[0]: outcome.get_ranking_scores(primary)} | {
        name: get_published_scores(rows, outcome)
        for name, rows in published.groupby("method", sort=False)
    }
    return {
        name: (metric, compute_curve(y, scores, outcome))
        for name, scores in score_sets.items()
        if np.isfinite(metric := outcome.compute_discrimination(y, scores))
    }


def compute_curve(y: Array, scores: Floats, outcome: Outcome) -> tuple[Floats, Floats]:
    """Return the x and y coordinates, each (points,), of one cohort's curve for `scores`.

    It is the ROC curve for two classes, the mean one-vs-rest ROC curve for several, the
    time-dependent AUC for survival, and the mean outcome by score quintile for a continuous one.
    """
    if isinstance(outcome, Survival):
        times = np.unique(np.quantile(y[y[:, 1] == 1, 0], _EVENT_TIME_QUANTILES))
        return times, np.array([compute_dynamic_auc(y, scores, time) for time in times])
    if isinstance(outcome, Continuous):
        quintiles = np.ceil(_SCORE_GROUP_COUNT * pd.Series(scores).rank() / len(scores))
        means = pd.Series(y[:, 0]).groupby(quintiles).mean()
        return means.index.to_numpy(), means.to_numpy()
    if scores.ndim == 1:
        return compute_roc_curve(y == 1, scores)
    sensitivities = [
        np.interp(_FALSE_POSITIVE_RATES, *compute_roc_curve(y == index, scores[:, index]))
        for index in np.unique(y)
    ]
    return np.append(0, _FALSE_POSITIVE_RATES), np.append(0, np.mean(sensitivities, axis=0))


def _get_axis_labels(outcome: Outcome) -> tuple[str, str]:
    if isinstance(outcome, Survival):
        return (outcome.unit or "time").capitalize(), "Time-dependent AUC"
    if isinstance(outcome, Continuous):
        return "Quintile of the score", "Mean observed value"
    is_multiclass = len(outcome.stratum_names) > 2
    return "1 \u2212 specificity", "Mean sensitivity" if is_multiclass else "Sensitivity"
