"""Forest plots: a table of labels, sample counts and estimates around a plot of the intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from sigmeta.reporting.figures.layout import ROW_HEIGHT
from sigmeta.reporting.fonts import fit_labels, fit_text, measure_text
from sigmeta.reporting.style import (
    DOUBLE_COLUMN_WIDTH,
    FOREGROUND_COLOUR,
    MUTED_COLOUR,
    get_colour,
    open_figure,
)

MAX_ROW_COUNT = 56  # in one column of a page, with the header, the axis and a footnote
# Lengths are in inches.
_GAP, _HEADER_HEIGHT, _AXIS_HEIGHT = 0.08, 0.22, 0.42
_MIN_PLOT_FRACTION = 0.25  # of a column's width
_MARKER_STYLES: dict[str, dict[str, Any]] = {
    "estimate": {"marker": "s", "ms": 3.5, "color": get_colour(0)},
    "not_significant": {"marker": "s", "ms": 3.5, "color": get_colour(0), "mfc": "white"},
    "pooled": {"marker": "D", "ms": 4.5, "color": get_colour(1)},
}


@dataclass(frozen=True)
class ForestRow:
    """One row. A heading has only a label, and a prediction interval has no `estimate`."""

    label: str
    kind: Literal["heading", "estimate", "not_significant", "pooled", "prediction"] = "heading"
    estimate: float = np.nan
    low: float = np.nan
    high: float = np.nan
    cells: tuple[str, ...] = ()  # the columns between the label and the plot, such as n


def format_number(value: float, digits: int = 2) -> str:
    """Format `value` with `digits` decimals, or in scientific notation from 1,000."""
    return format(value, f"z.{digits}f" if abs(value) < 1000 else ".0e").replace("-", "\u2212")


def _format_estimate(row: ForestRow, digits: int) -> str:
    estimate, low, high = (format_number(x, digits) for x in (row.estimate, row.low, row.high))
    interval = "" if np.isnan([row.low, row.high]).any() else f"({low} to {high})"
    return interval if np.isnan(row.estimate) else f"{estimate} {interval}".strip()


def draw_forest_plot(
    path: Path,
    columns: Sequence[Sequence[ForestRow]],
    headers: Sequence[str],
    axis_label: str,
    reference: float = 0,
    note: str = "",
    digits: int = 2,
) -> None:
    """Draw `columns` of at most `MAX_ROW_COUNT` rows side by side, on one scale.

    `headers` names the label, each of the rows' `cells`, and the estimate. A vertical line marks
    `reference`. Positions are computed from text widths, so no layout pass is needed.
    """
    rows = [row for column in columns for row in column if row.kind != "heading"]
    row_count, column_width = max(map(len, columns)), DOUBLE_COLUMN_WIDTH / len(columns)
    texts = [[*row.cells, _format_estimate(row, digits)] for row in rows] + [list(headers[1:])]
    widths = np.max([[measure_text(text) + _GAP for text in line] for line in texts], axis=0)
    free_width = column_width - widths.sum() - 3 * _GAP
    label_width = min(
        max(measure_text(label) for label in [headers[0], *(row.label for row in rows)]),
        free_width - _MIN_PLOT_FRACTION * column_width,
    )
    plot_width = free_width - label_width
    row_height = ROW_HEIGHT * (1.25 if row_count <= MAX_ROW_COUNT / 2 else 1)
    height = _AXIS_HEIGHT + row_count * row_height + _HEADER_HEIGHT
    values = np.append([(row.estimate, row.low, row.high) for row in rows], reference)
    low, high = values[np.isfinite(values)].min(), values[np.isfinite(values)].max()
    margin = 0.06 * ((high - low) or 1)
    with open_figure(path, DOUBLE_COLUMN_WIDTH, height, note=note) as canvas:

        def write_cell(x: float, index: float, text: str, **style: Any) -> None:
            if text:
                y = 1 - (_HEADER_HEIGHT + (index + 0.75) * row_height) / height
                canvas.text(x / DOUBLE_COLUMN_WIDTH, y, text, **style)

        for column_index, column in enumerate(columns):
            left = column_index * column_width + _GAP
            edges = left + label_width + np.cumsum([0, *widths[:-1]])
            right_edges = [*edges[1:], left + column_width - 2 * _GAP]
            for x, text in zip(right_edges, headers[1:], strict=True):
                write_cell(x, -1.3, text, ha="right")
            write_cell(left, -1.3, headers[0])
            labels = iter(
                fit_labels([row.label for row in column if row.kind != "heading"], label_width)
            )
            for index, row in enumerate(column):
                if row.kind == "heading":
                    heading = fit_text(row.label, column_width - 2 * _GAP)
                    write_cell(left, index, heading)
                    continue
                write_cell(left, index, next(labels))
                cells = *row.cells, _format_estimate(row, digits)
                for x, text in zip(right_edges, cells, strict=True):
                    write_cell(x, index, text, ha="right")
            box = np.array([edges[-1] + _GAP, _AXIS_HEIGHT, plot_width, row_count * row_height])
            axes = canvas.add_axes(box / ([DOUBLE_COLUMN_WIDTH, height] * 2))
            axes.set(xlim=(low - margin, high + margin), ylim=(row_count - 0.5, -0.5))
            axes.xaxis.set_major_locator(MaxNLocator(int(plot_width / 0.5) + 1, steps=[1, 2, 5]))
            _draw_intervals(axes, column, reference)
            _draw_heading_bands(
                axes,
                column,
                (left - edges[-1] - 1.5 * _GAP) / plot_width,
                column_width / plot_width,
            )
        centre = 0.5 if len(columns) > 1 else (edges[-1] + _GAP + plot_width / 2) / column_width
        label = fit_text(axis_label, 2 * min(centre, 1 - centre) * DOUBLE_COLUMN_WIDTH)
        canvas.text(centre, 0.08 / height, label, ha="center")
        rule_y = 1 - (_HEADER_HEIGHT - 0.01) / height
        canvas.add_artist(Line2D([0.006, 0.994], [rule_y] * 2, color=FOREGROUND_COLOUR, lw=0.6))


def _draw_heading_bands(axes: Any, rows: Sequence[ForestRow], left: float, width: float) -> None:
    """Shade the heading rows from `left` over `width`, both as fractions of the axes' width."""
    indices = [index for index, row in enumerate(rows) if row.kind == "heading"]
    axes.hlines(
        indices,
        left,
        left + 0.98 * width,
        "#E8E8E8",
        lw=72 * ROW_HEIGHT * 0.95,
        transform=axes.get_yaxis_transform(),
        clip_on=False,
        zorder=3,
    )


def _draw_intervals(axes: Any, rows: Sequence[ForestRow], reference: float) -> None:
    axes.yaxis.set_visible(False)
    axes.spines["left"].set_visible(False)
    axes.axvline(reference, color=MUTED_COLOUR, lw=0.6, zorder=0)
    kinds = np.array([row.kind for row in rows])
    estimates, lows, highs = np.array([(row.estimate, row.low, row.high) for row in rows]).T
    indices = np.arange(len(rows))
    axes.hlines(
        indices,
        *np.clip([lows, highs], *axes.get_xlim()),
        [get_colour(int(kind in ("pooled", "prediction"))) for kind in kinds],
        lw=np.where(kinds == "prediction", 3.5, 0.9),
    )
    for kind, style in _MARKER_STYLES.items():
        axes.plot(estimates[kinds == kind], indices[kinds == kind], ls="", **style)
