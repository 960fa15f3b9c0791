"""The tables and plots of the DA-DSL-L2 paper's simulation."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from sigmeta.config.methods import get_method_title
from sigmeta.reporting.style import (
    DOUBLE_COLUMN_WIDTH,
    MARKERS,
    create_axes_grid,
    get_colour,
    open_figure,
)
from sigmeta.reproduction.published_values import get_published_value

SimulationTables = dict[str, pd.DataFrame]
_get_published_value = partial(get_published_value, "da_dsl_l2")


def tabulate_accuracy(simulation: SimulationTables) -> pd.DataFrame:
    """Table 1. Classification accuracy in the simulation (%).

    As in the paper, it is the cross-validated accuracy at the best tuning values, which is
    optimistic. The paper's labels are the literal ones. Its values for methods other than DA-DSL-L2
    are derived from the differences that its text gives.
    """
    return _tabulate_by_method(tabulate_accuracy_details(simulation), "cv_accuracy")


def tabulate_gene_selection(simulation: SimulationTables) -> pd.DataFrame:
    """Table 2. Gene selection in the simulation: Youden's index (%).

    It is the sensitivity plus the specificity of the selection of causal genes, minus 1.
    """
    return _tabulate_by_method(tabulate_gene_selection_details(simulation), "youden")


def tabulate_accuracy_details(simulation: SimulationTables) -> pd.DataFrame:
    """Table 1, with standard errors and test accuracy.

    Test accuracy is on an independent dataset. Majority is the accuracy of always predicting the
    more frequent class.
    """
    table = _tabulate_simulation_metrics(
        simulation["summary"], ["cv_accuracy", "test_accuracy"], "accuracy_pct"
    )
    return table.assign(majority=simulation["summary"]["majority"])


def tabulate_gene_selection_details(simulation: SimulationTables) -> pd.DataFrame:
    """Table 2, with standard errors and false discovery rates."""
    return _tabulate_simulation_metrics(
        simulation["summary"], ["youden", "false_discovery"], "youden_pct"
    )


def plot_accuracy(simulation: SimulationTables, path: Path) -> None:
    """Table 1, plotted.

    Bars are two standard errors each way, and rings mark the published values.
    """
    _plot_simulation_metric(
        tabulate_accuracy_details(simulation),
        "cv_accuracy",
        "Cross-validated accuracy (optimistic)",
        path,
    )


def plot_gene_selection(simulation: SimulationTables, path: Path) -> None:
    """Table 2, plotted.

    Bars are two standard errors each way, and rings mark the published values.
    """
    _plot_simulation_metric(
        tabulate_gene_selection_details(simulation),
        "youden",
        "Youden's index of gene selection",
        path,
    )


def tabulate_timings(simulation: SimulationTables) -> pd.DataFrame:
    """Timings.

    Our seconds are processor time for one replicate with all its tuning, averaged over the cells.
    Views, and the first cohort's models, are shared by the label forms and counted once. The
    paper's seconds are for one fit, on another machine.
    """
    table = simulation["timings"].groupby("method", sort=False)["seconds"].mean().reset_index()
    table["published_seconds"] = [
        _get_published_value(f"Scenario 2, rho=0.6, {get_method_title(name)}", "seconds")
        for name in table["method"]
    ]
    return table


def _tabulate_by_method(details: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Return `metric` as percentages, in a row per cell and a column per method.

    A row of published values follows each cell that has any.
    """
    rows = []
    for (labels, scenario, rho), cell in details.groupby(["labels", "scenario", "rho"], sort=False):
        by_title = cell.set_index(cell["method"].map(get_method_title))
        for source, column in {"sigmeta": metric, "published": f"published_{metric}"}.items():
            if len(fractions := by_title[column].dropna()):
                keys = {"labels": labels, "scenario": scenario, "rho": rho, "source": source}
                rows.append(keys | dict((100 * fractions).map("{:z.2f}".format)))
    return pd.DataFrame(rows)


def _tabulate_simulation_metrics(
    summary: pd.DataFrame, metrics: list[str], published_quantity: str
) -> pd.DataFrame:
    """Select `metrics` and their standard errors, and add the published value of the first."""
    columns = [name for metric in metrics for name in (metric, f"{metric}_se")]
    table = summary[["labels", "scenario", "rho", "method", "replicates", *columns]]
    published_values = [
        _get_published_value(
            f"Scenario {row.scenario}, rho={row.rho}, {get_method_title(row.method)}",
            published_quantity,
        )
        if row.labels == "literal"
        else None
        for row in table.itertuples()
    ]
    table.insert(7, f"published_{metrics[0]}", np.array(published_values, float))
    return table


def _plot_simulation_metric(table: pd.DataFrame, metric: str, axis_label: str, path: Path) -> None:
    """Plot `metric` by method and rho, in one panel per scenario and labelling."""
    methods, panels = (
        table["method"].unique().tolist(),
        table.groupby(["labels", "scenario"], sort=False),
    )
    height = 0.6 + table["labels"].nunique() * (0.7 + 0.27 * len(methods))
    with open_figure(path, DOUBLE_COLUMN_WIDTH, height) as canvas:
        grid = create_axes_grid(
            canvas, len(panels), table["scenario"].nunique(), sharey=True, sharex=True
        )
        for axes, ((labels, scenario), panel_rows) in zip(grid, panels, strict=True):
            for index, (rho, cell) in enumerate(panel_rows.groupby("rho")):
                y_offset = 0.24 * (index - (panel_rows["rho"].nunique() - 1) / 2)
                y_positions, colour = (
                    cell["method"].map(methods.index) + y_offset,
                    get_colour(index),
                )
                error, marker = 2 * cell[f"{metric}_se"].fillna(0), MARKERS[index % 10]
                axes.errorbar(
                    cell[metric],
                    y_positions,
                    xerr=error,
                    fmt=marker,
                    ms=3.5,
                    c=colour,
                    label=f"rho {rho}",
                )
                axes.plot(
                    cell[f"published_{metric}"], y_positions, "o", mfc="none", ms=6, color=colour
                )
            axes.set(
                title=f"Scenario {scenario},\n{labels} labels",
                yticks=range(len(methods)),
                yticklabels=map(get_method_title, methods),
                ylim=(len(methods) - 0.5, -0.5),
            )
            axes.grid(axis="x", lw=0.4)
        canvas.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3)
        canvas.supxlabel(f"{axis_label}, on synthetic data")
