"""One figure for each follow-up analysis."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from sigmeta.follow_up.result import FollowUpResult
from sigmeta.reporting.figures.forest import MAX_ROW_COUNT, format_number
from sigmeta.reporting.figures.layout import (
    MAX_PANEL_COUNT,
    ROW_HEIGHT,
    PanelGrid,
    add_figure_height,
    add_legend,
    describe_omission,
    draw_cells,
    label_categories,
    label_rows,
)
from sigmeta.reporting.figures.survival import (
    PANEL_HEIGHT,
    add_survival_legend,
    draw_survival_curves,
    format_hazard_ratio,
)
from sigmeta.reporting.fonts import FONT_SIZE, fit_labels, fit_text
from sigmeta.reporting.style import (
    DOUBLE_COLUMN_WIDTH,
    FOREGROUND_COLOUR,
    MUTED_COLOUR,
    get_colour,
    open_figure,
)

_MAX_GENE_SET_COUNT = 28  # rows of two lines that fit a page
_MAX_ONCOPRINT_GENE_COUNT = 44


def draw_follow_up_result(name: str, analysis: FollowUpResult, path: Path) -> None:
    """Draw the figure of the analysis `name`, or its text if `analysis.detail` is None."""
    if analysis.detail is not None:
        _DRAW_FUNCTIONS[name](analysis, path)
        return
    with open_figure(path, DOUBLE_COLUMN_WIDTH, 0.8, analysis.stand_in_for) as canvas:
        canvas.text(
            0.5,
            0.55,
            fit_text(analysis.text, DOUBLE_COLUMN_WIDTH - 0.4, 4),
            ha="center",
            va="center",
        )


def _draw_enrichment(analysis: FollowUpResult, path: Path) -> None:
    top = analysis.detail.head(_MAX_GENE_SET_COUNT)
    note = describe_omission(len(top), len(analysis.detail), "gene sets", "enrichment")
    height = 0.5 + 2 * ROW_HEIGHT * len(top)
    with open_figure(path, DOUBLE_COLUMN_WIDTH, height, analysis.stand_in_for, note) as canvas:
        axes, significant = canvas.subplots(), top["adjusted_p"] < 0.05
        bars = axes.barh(
            range(len(top)),
            -np.log10(top["p"].clip(1e-300)),
            0.65,
            color=np.where(significant, get_colour(0), "white"),
            edgecolor=get_colour(0),
        )
        axes.bar_label(
            bars,
            [f"{row.overlap} of {row.size}, {row.ratio:.1f}-fold" for row in top.itertuples()],
            padding=3,
        )
        label_rows(axes, top["gene_set"].str.replace("_", " "), 2.9, 2)
        axes.set(xlabel="\u2212log10(p)", xmargin=0.55)
        axes.set_xlim(left=0)
        handles = [
            Patch(color=get_colour(0), label="Adjusted p < 0.05"),
            Patch(facecolor="white", edgecolor=get_colour(0), label="Not significant"),
        ]
        add_legend(canvas, handles)


def _draw_oncoprint(analysis: FollowUpResult, path: Path) -> None:
    kinds, table = analysis.detail, analysis.table.set_index("gene")
    genes = table.drop("any").sort_values("altered", ascending=False, kind="stable").index
    note = describe_omission(_MAX_ONCOPRINT_GENE_COUNT, len(genes), "genes", "alterations")
    genes = genes[:_MAX_ONCOPRINT_GENE_COUNT]
    state = (
        (kinds["profiled"] * 1)
        .mask(kinds["deleted"], 3)
        .mask(kinds["amplified"], 2)[genes]
        .to_numpy()
    )
    mutated = kinds["mutated"][genes].to_numpy()
    # Patients sort by the commonest gene first, as is conventional in an oncoprint.
    rank = np.where(state > 1, state + 2, state) + 2 * mutated
    order = np.lexsort((*-rank.T[::-1], *-(rank > 1).T[::-1].astype(int)))
    state_colours = {
        "Not profiled": "white",
        "No alteration": "#DDDDDD",
        "Amplification (top)": get_colour(1),
        "Deep deletion (bottom)": get_colour(0),
        "Mutation (middle)": FOREGROUND_COLOUR,
    }
    # Each gene is a band of 7 stripes: two for each kind of alteration, and a gap.
    states = state[order].T[:, None]
    image = np.repeat(np.minimum(states, 1), 7, axis=1)
    image[:, :2] = np.where(states == 2, 2, image[:, :2])
    image[:, 4:6] = np.where(states == 3, 3, image[:, 4:6])
    image[:, 2:4], image[:, 6] = np.where(mutated[order].T[:, None], 4, image[:, 2:4]), 0
    height = 0.5 + min(0.24 * len(genes), 7.2)
    with open_figure(path, DOUBLE_COLUMN_WIDTH, height, analysis.stand_in_for, note) as canvas:
        axes = canvas.subplots()
        draw_cells(
            axes,
            image.reshape(-1, len(order)),
            cmap=ListedColormap(list(state_colours.values())),
            vmin=0,
            vmax=4,
        )
        shares = table["share_altered"][genes].map(
            lambda share: f"{share:.1%}" if share >= 0 else "not profiled"
        )
        axes.set(
            yticks=np.arange(len(genes)) * 7 + 2.5,
            yticklabels=pd.Index(fit_labels(genes, 1.1)) + "  " + shares.to_numpy(str),
            xticks=[],
            xlabel=fit_text(f"{len(order):,} patients. {analysis.caveat}", 4.8, 3),
        )
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0)
        handles = [
            Patch(facecolor=state_colour, edgecolor=MUTED_COLOUR, label=name)
            for name, state_colour in state_colours.items()
        ]
        add_legend(canvas, handles[::-1])


def _select_gene_panels(analysis: FollowUpResult, table: str) -> tuple[dict[str, Any], str]:
    """Return the genes of `analysis.detail` that fit a page, and a footnote."""
    note = describe_omission(MAX_PANEL_COUNT, len(analysis.detail), "genes", table)
    return dict(list(analysis.detail.items())[:MAX_PANEL_COUNT]), note


def _draw_survival(analysis: FollowUpResult, path: Path) -> None:
    table, (panels, note) = (
        analysis.table.set_index("gene"),
        _select_gene_panels(analysis, "survival"),
    )
    grid = PanelGrid.create_for_panels(len(panels))
    height = PANEL_HEIGHT * grid.row_count
    with open_figure(path, grid.width, height, analysis.stand_in_for, note) as canvas:
        for axes, (gene, (y, high)) in zip(grid.create_axes(canvas), panels.items(), strict=True):
            row = table.loc[gene]
            result = (
                f"{format_hazard_ratio(row.hazard_ratio, row.low, row.high)}\n"
                f"adjusted p = {row.adjusted_p:.2g}"
                if row.p >= 0
                else fit_text(row.status, grid.axes_width, 2)
            )
            title = f"{fit_text(gene, grid.axes_width)}\n{result}"
            draw_survival_curves(axes, y, {"Low": ~high, "High": high}, title)
        add_survival_legend(canvas)


def _draw_grade(analysis: FollowUpResult, path: Path) -> None:
    table, (panels, note) = analysis.table.set_index("gene"), _select_gene_panels(analysis, "grade")
    grid, rng = PanelGrid.create_for_panels(len(panels)), np.random.default_rng(0)
    with open_figure(path, grid.width, 1.8 * grid.row_count, analysis.stand_in_for, note) as canvas:
        for index, (axes, (gene, groups)) in enumerate(
            zip(grid.create_axes(canvas), panels.items(), strict=True)
        ):
            axes.boxplot(
                list(groups.values()),
                showfliers=False,
                widths=0.6,
                medianprops={"color": get_colour(1), "lw": 1.5},
            )
            for position, values in enumerate(groups.values(), 1):
                axes.plot(
                    position + rng.uniform(-0.2, 0.2, len(values)),
                    values,
                    ".",
                    color=get_colour(0),
                    ms=3,
                    alpha=0.6,
                )
            if index // grid.column_count < grid.row_count - 1:  # the last row names the grades
                axes.set_xticks([])
            else:
                positions = range(1, len(groups) + 1)
                label_height = label_categories(axes, positions, list(groups), grid.axes_width)
            tau, p_value = table.loc[gene, ["tau", "adjusted_p"]].tolist()
            result = f"τ = {format_number(tau)}, adjusted p = {p_value:.2g}"
            axes.set_title(
                f"{fit_text(gene, grid.axes_width)}\n{result if p_value >= 0 else 'Not tested'}",
                size=FONT_SIZE,
            )
            axes.set_ylabel("Expression (log2)")
            axes.locator_params(axis="y", nbins=4)
        add_figure_height(canvas, label_height)


def _draw_subgroup(analysis: FollowUpResult, path: Path) -> None:
    top = analysis.detail.head(MAX_ROW_COUNT)
    note = describe_omission(len(top), len(analysis.detail), "genes")
    height = 0.6 + ROW_HEIGHT * len(top)
    with open_figure(path, DOUBLE_COLUMN_WIDTH, height, analysis.stand_in_for, note) as canvas:
        left, right = canvas.subplots(1, 2)
        left.hlines(range(len(top)), 0, top["share_of_splits"], get_colour(0), lw=7)
        left.set(xlabel="Selection frequency in the subgroup's splits", xlim=(0, 1))
        label_rows(left, top["gene"], 1.3)
        right.hlines(range(len(top)), 0, top["draws_in_top"], get_colour(1), lw=7)
        right.set(
            xlabel="Selections in resamples of the reference group",
            xlim=(0, max(top["draws_in_top"].max(), 5)),
            ylim=left.get_ylim(),
            yticks=[],
        )


_DRAW_FUNCTIONS: dict[str, Callable[[FollowUpResult, Path], None]] = {
    "enrichment": _draw_enrichment,
    "alterations": _draw_oncoprint,
    "survival": _draw_survival,
    "grade": _draw_grade,
    "subgroup": _draw_subgroup,
}
