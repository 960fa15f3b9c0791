"""Panel grids, legends and category labels that fit a page for any number and length of names."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D
from matplotlib.transforms import offset_copy
from numpy.typing import ArrayLike

from sigmeta.reporting.fonts import TITLE_FONT_SIZE, fit_labels, fit_text, measure_text
from sigmeta.reporting.style import (
    DOUBLE_COLUMN_WIDTH,
    MAX_HEIGHT,
    SINGLE_COLUMN_WIDTH,
    count_grid_rows,
    create_axes_grid,
)

# Lengths are in inches.
ROW_HEIGHT = 0.135  # of one line of text in a table, legend or axis
MAX_PANEL_COUNT = 12  # four rows of three fill a page
MAX_SERIES_COUNT = 20  # the number of distinct markers of `get_marker_style`
_AXIS_WIDTH = 0.6  # of a y axis's tick labels and label
_LEGEND_KEY_WIDTH = 0.45  # of a legend entry's handle and spacing
_MAX_LEGEND_ROW_COUNT = 10
_MAX_ROTATED_LABEL_WIDTH = 1.2


@dataclass(frozen=True)
class PanelGrid:
    """The geometry of a figure of `count` equal panels. Lengths are in inches."""

    count: int
    column_count: int
    width: float

    @classmethod
    def create_for_panels(cls, count: int, series_count: int = 0) -> Self:
        """Use one journal column for one panel, unless its legend of `series_count` needs two."""
        is_narrow = count == 1 and series_count <= _MAX_LEGEND_ROW_COUNT
        width = SINGLE_COLUMN_WIDTH if is_narrow else DOUBLE_COLUMN_WIDTH
        return cls(count, 2 if count == 4 else min(count, 3), width)

    @property
    def row_count(self) -> int:
        """The number of rows of panels."""
        return count_grid_rows(self.count, self.column_count)

    @property
    def axes_width(self) -> float:
        """The width of one panel's data area."""
        return self.width / self.column_count - _AXIS_WIDTH

    @property
    def size(self) -> tuple[float, float]:
        """The figure's width and height with nearly square panels."""
        return self.width, self.row_count * min(self.width / self.column_count, 3.1)

    def create_axes(self, canvas: Any, **sharing: Any) -> list[Any]:
        """Create the panels' axes on `canvas`."""
        return create_axes_grid(canvas, self.count, self.column_count, **sharing)

    def fit_title(self, title: object, line_count: int = 2) -> str:
        """Wrap `title` to the width of a panel."""
        return fit_text(str(title), self.axes_width, line_count, TITLE_FONT_SIZE)


def describe_omission(shown_count: int, total_count: int, noun: str, table: str = "") -> str:
    """Return a footnote for a figure that has only `shown_count` of `total_count` items, or ""."""
    if shown_count >= total_count:
        return ""
    return f"Showing {shown_count} of {total_count} {noun}. " + f"See {table}.tsv. " * bool(table)


def select_cohorts(cohorts: pd.Series, limit: int, samples: pd.DataFrame) -> tuple[list[str], str]:
    """Return at most `limit` distinct values of `cohorts` in their original order, and a footnote.

    The validation cohorts of `samples` are selected first, and then the largest cohorts.
    """
    names, sizes = list(cohorts.unique()), samples["cohort"].value_counts()
    validation = set(samples["cohort"][samples["role"] == "validation"])
    selected = sorted(names, key=lambda name: (name not in validation, -sizes[name]))[:limit]
    rule = "validation cohorts first, then by size" if validation & set(names) else "the largest"
    note = describe_omission(limit, len(names), f"cohorts ({rule})")
    return [name for name in names if name in selected], note


def select_series(cohorts: pd.Series, samples: pd.DataFrame) -> tuple[list[str], str]:
    """Return the names whose indices give the styles of the plotted `cohorts`, and a footnote.

    If there are styles for all cohorts of `samples`, each has the same one in every figure.
    """
    has_enough_styles = samples["cohort"].nunique() <= MAX_SERIES_COUNT
    candidates = samples["cohort"] if has_enough_styles else cohorts
    return select_cohorts(candidates, MAX_SERIES_COUNT, samples)


def add_figure_height(canvas: Any, extra_height: float) -> None:
    """Add `extra_height` inches to the figure, up to `MAX_HEIGHT`."""
    figure = canvas.get_figure(root=True)
    figure.set_figheight(min(figure.get_figheight() + extra_height, MAX_HEIGHT))


def _build_legend_arguments(
    handles: Sequence[Any], suffixes: Sequence[str], width: float, max_row_count: int
) -> tuple[dict[str, Any], float]:
    """Return the arguments of a legend at most `width` inches wide, and its height."""
    names = [handle.get_label() for handle in handles]
    suffixes = suffixes or [""] * len(names)
    reserved = _LEGEND_KEY_WIDTH + max(map(measure_text, suffixes))
    natural_count = int(width // (max(map(measure_text, names)) + reserved))
    max_column_count = max(natural_count, int(width // (reserved + 0.6)), 1)
    column_count = min(
        max(natural_count, count_grid_rows(len(names), max_row_count)), max_column_count
    )
    fitted = fit_labels(names, width / column_count - reserved)
    labels = [name + suffix for name, suffix in zip(fitted, suffixes, strict=True)]
    if len(labels) > (limit := column_count * max_row_count):
        handles = [*handles[: limit - 1], Line2D([], [], ls="")]
        labels = [*labels[: limit - 1], f"and {len(labels) - limit + 1} more"]
    height = ROW_HEIGHT * count_grid_rows(len(labels), column_count) + 0.1
    return {"handles": handles, "labels": labels, "ncols": column_count}, height


def add_legend(
    canvas: Any, handles: Sequence[Any], suffixes: Sequence[str] = (), side: str = "upper"
) -> None:
    """Add a legend outside the panels, and make the figure taller by its height.

    The labels of `handles` are shortened to fit, and then followed by `suffixes`.
    """
    if handles:
        width = canvas.get_figure(root=True).get_figwidth() - 0.1
        arguments, height = _build_legend_arguments(handles, suffixes, width, _MAX_LEGEND_ROW_COUNT)
        canvas.legend(**arguments, loc=f"outside {side} center")
        add_figure_height(canvas, height)


def add_panel_legend(
    axes: Any, grid: PanelGrid, handles: Sequence[Any], suffixes: Sequence[str]
) -> float:
    """Add a legend below the x label of `axes`, and return its height in inches."""
    if not handles:
        return 0
    row_count = int((MAX_HEIGHT - 0.5 - grid.size[1]) / grid.row_count / ROW_HEIGHT)
    arguments, height = _build_legend_arguments(
        handles, suffixes, grid.axes_width + 0.45, row_count
    )
    transform = offset_copy(axes.transAxes, axes.get_figure(root=True), y=-0.36)
    axes.legend(**arguments, loc="upper right", bbox_to_anchor=(1, 0), bbox_transform=transform)
    return height


def label_categories(axes: Any, positions: ArrayLike, names: Sequence[str], width: float) -> float:
    """Label ascending x `positions` on `axes`, about `width` inches wide. Return the label height.

    Labels are wrapped if their words fit, and otherwise rotated. Set the x limits first.
    """
    left, right = axes.get_xlim()
    offsets = (np.asarray(positions) - left) / (right - left) * width
    spacing = np.diff([-offsets[0], *offsets, 2 * width - offsets[-1]]).min() - 0.06
    labels = fit_labels(names, max(spacing, 0.2), 3)
    if spacing >= 0.2 and all(
        label.split() == name.split() for label, name in zip(labels, names, strict=True)
    ):
        axes.set_xticks(positions, labels)
        return ROW_HEIGHT * (1 + max(label.count("\n") for label in labels))
    stride = count_grid_rows(len(names), int(width / ROW_HEIGHT))
    line_count = 2 if spacing > 2 * ROW_HEIGHT else 1
    labels = fit_labels(names, _MAX_ROTATED_LABEL_WIDTH, line_count)[::stride]
    # Shift the labels of narrow categories until neighbours are ROW_HEIGHT apart.
    steps = ROW_HEIGHT * np.arange(len(labels))
    offsets = np.minimum(np.maximum.accumulate(offsets[::stride] - steps), width - steps[-1])
    axes.set_xticks(left + (offsets + steps) / width * (right - left), labels, rotation=90)
    return max(map(measure_text, labels))


def label_rows(axes: Any, names: Any, width: float, line_count: int = 1) -> None:
    """Label y = 0, 1, ... from the top with `names`, fitted to `width` inches."""
    labels = fit_labels(names, width, line_count)
    axes.tick_params(axis="y", left=False, pad=0)
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(max(len(labels), 1) - 0.5, -0.5)


def format_unit_square(axes: Any) -> None:
    """Set limits and ticks for two axes that both run from 0 to 1."""
    ticks, labels = (0, 0.5, 1), ("0", "0.5", "1")
    axes.set_xticks(ticks, labels)
    axes.set_yticks(ticks, labels)
    axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))


def draw_cells(axes: Any, values: ArrayLike, **colour_mapping: Any) -> Any:
    """Draw the matrix `values` as an image that fills `axes`, with row 0 at the top."""
    # With "none", a PDF stores one pixel per cell.
    return axes.imshow(values, aspect="auto", interpolation="none", **colour_mapping)
