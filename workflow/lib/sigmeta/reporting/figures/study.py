"""The figures of a study's report."""

from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextvars import ContextVar
from itertools import batched
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from sigmeta.evaluation.summary import Summary
from sigmeta.outcomes import get_sample_strata
from sigmeta.reporting.figures.estimates import (
    draw_estimate,
    draw_panel_size,
    draw_random_sets,
)
from sigmeta.reporting.figures.forest import (
    MAX_ROW_COUNT,
    ForestRow,
    draw_forest_plot,
)
from sigmeta.reporting.figures.layout import (
    MAX_SERIES_COUNT,
    ROW_HEIGHT,
    PanelGrid,
    add_figure_height,
    add_legend,
    describe_omission,
    label_categories,
    label_rows,
    select_cohorts,
)
from sigmeta.reporting.figures.meta_analysis import draw_pathways, draw_volcano
from sigmeta.reporting.figures.published import draw_published_curves
from sigmeta.reporting.figures.selection import select_outcome_figures
from sigmeta.reporting.fonts import (
    collect_missing_characters,
    fit_labels,
    fit_text,
    measure_text,
    record_missing_characters,
)
from sigmeta.reporting.style import (
    DOUBLE_COLUMN_WIDTH,
    FOREGROUND_COLOUR,
    SINGLE_COLUMN_WIDTH,
    count_grid_rows,
    create_axes_grid,
    get_colour,
    get_line_style,
    get_marker_style,
    open_figure,
)
from sigmeta.utils import display_labels

_MAX_DISPLAYED_GENES = 30
_MAX_CLASS_COLUMN_COUNT = 12  # each needs the width of a four-digit count
_MAX_COEFFICIENT_PANEL_COUNT = 6
_SLOW_FIGURES = {"forest", "heat_map", "pca", "roc", "signature", "volcano"}
_WORKER_SUMMARY: ContextVar[Summary] = ContextVar("worker_summary")


def draw_figures(summary: Summary, directory: Path, processes: int = 1) -> None:
    """Write each of the primary method's figures that has data to `directory`."""
    drawings: dict[str, Callable[[Summary, Path], None]] = {
        "cohorts": draw_cohorts,
        "pca": draw_pca,
    }
    if summary.primary_evaluation:
        drawings["estimate"] = draw_estimate
        if summary.published:
            drawings["published_signatures"] = draw_published_curves
        drawings |= {
            name: chart.draw for name, chart in select_outcome_figures(summary.outcome).items()
        }
    if len(summary.select_primary_rows(summary.tables.signature)):
        drawings["signature"] = draw_signature
    for name, drawing, table in (
        ("tuning", draw_tuning, summary.select_primary_rows(summary.tables.tuning)[1:]),
        ("forest", draw_forest, summary.effects),
        ("volcano", draw_volcano, summary.meta_analysis.genes),
        ("pathways", draw_pathways, summary.meta_analysis.pathways),
        ("panel_size", draw_panel_size, summary.panels),
    ):
        if table is not None and len(table):
            drawings[name] = drawing
    if summary.is_above_chance and len(summary.random_sets.dropna()):
        drawings["random_sets"] = draw_random_sets
    with collect_missing_characters():
        if processes == 1:
            for name, draw in drawings.items():
                draw(summary, directory / name)
            return
        # Matplotlib holds the GIL, so use processes. They inherit `summary`, which is slow to
        # pickle. Submit the slowest figures first.
        context = get_context("fork")
        with ProcessPoolExecutor(processes, context, _WORKER_SUMMARY.set, (summary,)) as pool:
            futures = [
                pool.submit(_draw_in_worker, drawings[name], directory / name)
                for name in sorted(drawings, key=lambda name: name not in _SLOW_FIGURES)
            ]
            for future in futures:
                record_missing_characters(future.result())


def _draw_in_worker(draw: Callable[[Summary, Path], None], path: Path) -> set[str]:
    """Call `draw`, and return the characters that the font lacks."""
    with collect_missing_characters(warn=False) as characters:
        draw(_WORKER_SUMMARY.get(), path)
    return characters


def draw_cohorts(summary: Summary, path: Path) -> None:
    """Draw each cohort's sample counts, with a column of bars for each stratum."""
    counts = summary.counts.iloc[: MAX_ROW_COUNT - 10, :_MAX_CLASS_COLUMN_COUNT]
    note = describe_omission(len(counts), len(summary.counts), "rows", "cohort_summary")
    note += describe_omission(counts.shape[1], summary.counts.shape[1], "classes")
    names = [name if role == "train" else f"{name} ({role})" for name, role in counts.index]
    width = SINGLE_COLUMN_WIDTH if counts.shape[1] <= 2 else DOUBLE_COLUMN_WIDTH
    label_width = min(max(map(measure_text, names)), 1.6)
    plot_width, values = width - label_width - 0.2, counts.to_numpy()
    # One column is one x unit. The count is right-aligned at `start`, where its bar begins.
    start = (measure_text(str(values.max())) + 0.05) * counts.shape[1] / plot_width
    with open_figure(path, width, 0.4 + 1.1 * ROW_HEIGHT * len(counts), note=note) as canvas:
        axes = canvas.subplots()
        rows, columns = np.indices(values.shape).reshape(2, -1)
        lengths = values.ravel() / values.max() * (0.95 - start)
        axes.hlines(rows, columns + start, columns + start + lengths, get_colour(0), lw=7)
        for row, column, count in zip(rows, columns, values.flat, strict=True):
            axes.text(
                column + start, row, f"{count} ", ha="right", va="center_baseline", in_layout=False
            )
        axes.set(xlim=(0, counts.shape[1]), title="Number of samples")
        axes.tick_params(bottom=False)
        label_rows(axes, names, label_width)
        centres = np.arange(counts.shape[1]) + 0.5
        add_figure_height(canvas, label_categories(axes, centres, list(counts.columns), plot_width))


def draw_pca(summary: Summary, path: Path) -> None:
    """Plot each view's first two principal components, marked by cohort and by stratum."""
    training = summary.samples[summary.samples["role"] == "train"]
    groupings = {"by cohort": training["cohort"].to_numpy()}
    if len(summary.outcome.stratum_names) > 1:
        groupings["by outcome"] = np.asarray(get_sample_strata(summary.outcome, training))
    view_count = len(summary.embeddings)
    column_count = min(view_count, 4) if view_count > 2 else view_count * len(groupings)
    block_row_count = count_grid_rows(view_count, column_count)
    # With more than two views, each grouping starts a new row.
    stride = block_row_count * column_count if view_count > 2 else view_count
    row_count = count_grid_rows(stride * len(groupings), column_count)
    height = row_count * min(DOUBLE_COLUMN_WIDTH / column_count + 0.1, 2.6)
    series_count = max(len(set(groups)) for groups in groupings.values())
    note = f"Markers repeat after {MAX_SERIES_COUNT} groups." * (series_count > MAX_SERIES_COUNT)
    with open_figure(path, DOUBLE_COLUMN_WIDTH, height, note=note) as canvas:
        grid = canvas.add_gridspec(row_count, column_count)
        for block, (grouping, groups) in enumerate(groupings.items()):
            names = summary.outcome.stratum_names if block else pd.unique(groups)
            for index, (view, embedding) in enumerate(summary.embeddings.items()):
                axes = canvas.add_subplot(grid[block * stride + index], xticks=[], yticks=[])
                for number, name in enumerate(names):
                    style = get_marker_style(number)
                    if block:  # distinguish the keys of the two legends
                        style |= {"mfc": "none", "color": get_colour(6 - 2 * number + number // 5)}
                    points = embedding.points[groups == name, :2].T
                    axes.plot(*points, ls="", ms=2.6, mew=0.4, label=name, **style)
                first, second = embedding.explained[:2]
                axes.set(
                    title=f"{display_labels.VIEWS[view]}\n{grouping}",
                    xlabel=f"PC1 ({first:.0%})",
                    ylabel=f"PC2 ({second:.0%})",
                )
            add_legend(canvas, list(axes.lines), side="lower" if block else "upper")


def draw_tuning(summary: Summary, path: Path) -> None:
    """Plot tuning loss against gene count, and mark the selected model."""
    tuning = summary.select_primary_rows(summary.tables.tuning)
    curves = tuning.groupby("curve", sort=False)
    width = PanelGrid.create_for_panels(1, len(curves) + 1).width
    with open_figure(path, width, 2.4) as canvas:
        axes = canvas.subplots()
        for index, (name, curve) in enumerate(curves):
            style = get_line_style(index) | {"ms": 2.5}
            axes.plot(curve["genes"], curve["cost"], label=name or "Candidates", **style)
        best = tuning[tuning["chosen"]]
        axes.plot(
            best["genes"],
            best["cost"],
            "o",
            ms=8,
            mew=1,
            mfc="none",
            color=FOREGROUND_COLOUR,
            label="Selected",
        )
        axes.set(xlabel="Number of genes", ylabel="Cross-validated loss")
        axes.locator_params(nbins=5)
        add_legend(canvas, list(axes.lines))


def draw_signature(summary: Summary, path: Path) -> None:
    """Draw the top genes' coefficients, or their weights if any coefficient is missing."""
    signature = summary.select_primary_rows(summary.tables.signature)
    top = signature.head(_MAX_DISPLAYED_GENES)
    sizes = top[summary.outcome.coefficient_columns].rename(
        columns=lambda name: name.partition("_")[2]
    )
    is_signed = sizes.notna().all(axis=None) and sizes.shape[1] <= _MAX_COEFFICIENT_PANEL_COUNT
    sizes = sizes if is_signed else top[["weight"]].set_axis([""], axis=1)
    panel_count, label_width = sizes.shape[1], 1.3
    width = SINGLE_COLUMN_WIDTH if panel_count == 1 else DOUBLE_COLUMN_WIDTH
    panel_width = (width - label_width - 0.1) / panel_count - 0.15
    titles = fit_labels(sizes.columns, 0.87 * panel_width, 3)
    height = 0.6 + ROW_HEIGHT * (len(top) + max(len(title.splitlines()) for title in titles))
    note = describe_omission(len(top), len(signature), "genes", "signature")
    with open_figure(path, width, height, note=note) as canvas:
        grid = create_axes_grid(canvas, panel_count, panel_count, sharex=True)
        for axes, title, values in zip(grid, titles, sizes.to_numpy(float).T, strict=True):
            colours = [get_colour(int(value > 0)) for value in values]
            axes.hlines(range(len(top)), 0, values, colours, lw=7)
            axes.axvline(0, color=FOREGROUND_COLOUR, lw=0.6)
            axes.set(title=title, yticks=[], ylim=(len(top) - 0.5, -0.5))
            axes.xaxis.set_major_locator(MaxNLocator(int(panel_width / 0.5) + 1, steps=[1, 2, 5]))
            axes.xaxis.set_major_formatter("{x:g}")
        label_rows(grid[0], top["gene"], label_width)
        label = "Coefficient" if is_signed else "Weight"
        (grid[0].set_xlabel if panel_count == 1 else canvas.supxlabel)(label)


def draw_forest(summary: Summary, path: Path) -> None:
    """Draw a forest plot of the top genes' per-cohort and pooled effects."""
    training = summary.samples.query("role == 'train'")
    sizes = pd.Series(summary.meta_analysis.sample_counts)
    cohorts, note = select_cohorts(training["cohort"], MAX_ROW_COUNT - 2, summary.samples)
    genes = list(summary.effects.groupby("gene", sort=False))
    gene_limit = 2 * (MAX_ROW_COUNT // (len(cohorts) + 2))
    blocks = []
    for gene, effects in genes[:gene_limit]:
        contrast = f", {fit_text(effects['class'].iloc[0], 1.2)}" if "class" in effects else ""
        i_squared = effects["i_squared"].iloc[-1]
        rows = [
            ForestRow(
                fit_text(str(gene), 1.3 if contrast else 2.5)
                + contrast
                + f" (I² = {i_squared:.0%})" * pd.notna(i_squared)
            )
        ]
        counts = sizes.to_dict() | {"all": sizes[effects["cohort"][:-1]].sum()}
        values = effects[["cohort", "effect", "low", "high"]]
        for cohort, effect, low, high in values.itertuples(index=False):
            cells = (f"{counts[cohort]:,}",)
            if cohort == "all":
                rows.append(ForestRow("Pooled", "pooled", effect, low, high, cells))
            elif cohort in cohorts:
                rows.append(ForestRow(cohort, "estimate", effect, low, high, cells))
        blocks.append(rows)
    draw_forest_plot(
        path,
        [
            [row for rows in column for row in rows]
            for column in batched(blocks, count_grid_rows(len(blocks), 2), strict=False)
        ],
        ("Cohort", "n", "Effect (95% CI)"),
        summary.outcome.effect_name,
        note=note + describe_omission(len(blocks), len(genes), "top genes", "gene_effects"),
    )
