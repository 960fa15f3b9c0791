"""The figures of the gene and pathway meta-analysis."""

from pathlib import Path

import numpy as np

from sigmeta.evaluation.meta_analysis.analysis import FDR_THRESHOLD
from sigmeta.evaluation.summary import Summary
from sigmeta.reporting.figures.forest import (
    ForestRow,
    draw_forest_plot,
)
from sigmeta.reporting.figures.layout import (
    add_legend,
)
from sigmeta.reporting.fonts import (
    fit_text,
)
from sigmeta.reporting.style import (
    DOUBLE_COLUMN_WIDTH,
    MUTED_COLOUR,
    get_colour,
    open_figure,
)

_LABELLED_GENE_COUNT = 8  # on each side of the volcano plot
_GRID_CELL_COUNT = 120  # from 0 to each maximum; a cell is smaller than a marker, and gets one
_MAX_PATHWAY_COUNT = 15
_GENE_LABEL_WIDTH = 0.9  # inches; the margin beside the points


def draw_volcano(summary: Summary, path: Path) -> None:
    """Plot each gene's pooled effect against its p value, and mark the signature's genes."""
    genes = summary.meta_analysis.select_strongest_rows()
    genes["height"] = -np.log10(genes["p"].clip(np.finfo(float).tiny))
    is_called = genes["fdr"] <= FDR_THRESHOLD
    marked = genes[genes.index.isin(summary.select_primary_rows(summary.tables.signature)["gene"])]
    cell_size = genes[["effect", "height"]].abs().max() / _GRID_CELL_COUNT
    with open_figure(path, DOUBLE_COLUMN_WIDTH, 3.5) as canvas:
        axes = canvas.subplots()
        for rows, colour, marker, size, label in (
            (genes[~is_called], MUTED_COLOUR, "o", 2, f"FDR > {FDR_THRESHOLD:.0%}"),
            (genes[is_called], get_colour(0), "s", 2, f"FDR ≤ {FDR_THRESHOLD:.0%}"),
            (marked, get_colour(1), "^", 4.5, "In the signature"),
        ):
            points = rows[["effect", "height"]]
            is_hidden = (points / cell_size).round().duplicated() & (rows is not marked)
            axes.plot(
                *points[~is_hidden].to_numpy().T,
                marker,
                ms=size,
                mew=0,
                color=colour,
                label=f"{label} ({len(rows):,})",
            )
        if is_called.any():
            axes.axhline(
                genes["height"][is_called].min(), 0.16, 0.84, color=get_colour(0), ls=":", lw=0.8
            )
        half_width = 1.5 * (genes["effect"].abs().max() or 1)
        for side in (-1, 1):
            # Labels form a column in the margin, in the order of their points.
            top = marked[side * marked["effect"] > 0].head(_LABELLED_GENE_COUNT)
            for index, (gene, row) in enumerate(top.iterrows()):
                axes.annotate(
                    fit_text(str(gene), _GENE_LABEL_WIDTH),
                    (row["effect"], row["height"]),
                    (0.5 + 0.49 * side, 0.96 - 0.06 * index),
                    textcoords="axes fraction",
                    ha="right" if side > 0 else "left",
                    va="center",
                    arrowprops={
                        "arrowstyle": "-",
                        "lw": 0.4,
                        "color": MUTED_COLOUR,
                        "patchA": None,
                        "relpos": (side < 0, 0.5),
                    },
                    in_layout=False,
                )
        class_note = ", for each gene's strongest class" * ("class" in genes)
        axes.set(
            xlabel=summary.outcome.effect_name + class_note,
            ylabel="\u2212log10(p)",
            xlim=(-half_width, half_width),
        )
        add_legend(canvas, axes.get_legend_handles_labels()[0])


def draw_pathways(summary: Summary, path: Path) -> None:
    """Draw the pooled effects and 95% intervals of the gene sets with the smallest p values."""
    top = summary.meta_analysis.files["pathway_meta_analysis"].head(_MAX_PATHWAY_COUNT)
    rows = [
        ForestRow(
            row["gene_set"].replace("_", " ")
            + (f" ({fit_text(row['class'], 0.8)})" if "class" in row else ""),
            "estimate" if row["fdr"] <= FDR_THRESHOLD else "not_significant",
            row["effect"],
            row["effect_low"],
            row["effect_high"],
            (f"{row['cohort_count']}", f"{row['fdr']:.2g}"),
        )
        for _, row in top.iterrows()
    ]
    sample_count = sum(summary.meta_analysis.sample_counts.values())
    draw_forest_plot(
        path,
        [rows],
        ("Gene set", "Cohorts", "FDR", "Effect (95% CI)"),
        summary.outcome.effect_name,
        note=f"n = {sample_count:,} training samples. Filled squares: FDR ≤ {FDR_THRESHOLD:.0%}.",
    )
