"""The group bridge (Ma et al.), rebuilt.

Rosenwald's and van 't Veer's studies follow the paper's steps. In the others, screening and
clustering are redone in the folds that tune the penalty too.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import toeplitz
from scipy.special import chdtrc, expit

from sigmeta.estimators.gene_clusters import cluster_by_gap_statistic
from sigmeta.estimators.groups import GroupBridgeLogisticCV
from sigmeta.evaluation.summary import Summary
from sigmeta.reporting.figures.survival import (
    add_survival_legend,
    draw_survival_curves,
    format_hazard_ratio,
)
from sigmeta.reporting.style import (
    DOUBLE_COLUMN_WIDTH,
    FOREGROUND_COLOUR,
    create_axes_grid,
    open_figure,
)
from sigmeta.reproduction.published_values import get_published_value
from sigmeta.reproduction.simulations.bridge_comparison import (
    METHODS,
    SCREENED_PER_FOLD,
    LeaveOneOutComparison,
)
from sigmeta.stats.metrics import Z_95, compute_auc
from sigmeta.stats.survival import (
    compute_concordance,
    compute_logrank_statistic,
    estimate_log_hazard_ratios,
    mask_above_median,
)
from sigmeta.utils.arrays import Floats

_get_published_value = partial(get_published_value, "group_bridge")
_TRUE_COEFFICIENTS = np.array([2, 2, 2, 2, 2, 0, 2, 0, 0, 0, 0, 0])


def draw_coefficient_paths(path: Path, seed: int) -> None:
    """Figure 1. Coefficient paths on twelve synthetic genes.

    Fifty samples and four clusters of three, of which three, two, one and none have an effect.
    The panels show the true clusters, which the fit was given; the heading says how many k-means
    with the Gap statistic finds in this draw. The line marks the cross-validated penalty.
    """
    rng = np.random.default_rng(seed)
    X = rng.multivariate_normal(np.zeros(12), np.kron(np.eye(4), toeplitz(0.3 ** np.arange(3))), 50)
    y, clusters = rng.random(50) < expit(X @ _TRUE_COEFFICIENTS), np.arange(12).reshape(4, 3)
    t = np.linspace(1, 9, 65)
    model = GroupBridgeLogisticCV(list(clusters), 2**-t, random_state=seed).fit(X, y)
    with open_figure(path, DOUBLE_COLUMN_WIDTH, 5) as canvas:
        for cluster_number, (axes, genes) in enumerate(
            zip(create_axes_grid(canvas, 4, 2, sharex=True, sharey=True), clusters, strict=True), 1
        ):
            for gene in genes:
                axes.plot(
                    t,
                    model.coef_path_[:, gene],
                    label=f"gene {gene + 1} (true {_TRUE_COEFFICIENTS[gene]})",
                )
            axes.axvline(-np.log2(model.lambda1_), color=FOREGROUND_COLOUR, ls="--", lw=0.8)
            axes.set_title(f"Cluster {cluster_number}")
            axes.legend(loc="upper left")
        canvas.suptitle(
            f"Synthetic data. The Gap statistic finds "
            f"{cluster_by_gap_statistic(X, rng).max() + 1} clusters.",
        )
        canvas.supxlabel("t, where the penalty on the mean loss is 2^-t")
        canvas.supylabel("Estimate")


def tabulate_rosenwald_genes(rosenwald: LeaveOneOutComparison) -> pd.DataFrame:
    """Table 1. The group bridge's genes in Rosenwald's lymphoma study.

    The probes have no gene symbols here, so every cluster is statistical and none is a pathway.
    An empty table means that tuning chose no gene.
    """
    return _tabulate_bridge_coefficients(rosenwald.signature)


def draw_rosenwald_survival(rosenwald: LeaveOneOutComparison, path: Path) -> None:
    """Figure 2. Survival in Rosenwald's study, overall and by held-out risk.

    Each patient's risk comes from screening and a fit without them. The groups split at the median.
    """
    with open_figure(path, DOUBLE_COLUMN_WIDTH, 5.6, rosenwald.stand_in_for) as canvas:
        (overall_axes, *method_axes), y = create_axes_grid(canvas, len(METHODS) + 1, 2), rosenwald.y
        draw_survival_curves(overall_axes, y, {"All": np.ones(len(y), bool)}, "Overall")
        for axes, method in zip(method_axes, METHODS, strict=True):
            is_high_risk = mask_above_median(y, rosenwald.held_out[SCREENED_PER_FOLD, method])
            statistic = compute_logrank_statistic(y, is_high_risk)
            title = f"{_format_method_name(method).capitalize()}: log-rank χ² {statistic:.1f}"
            effect, variance = estimate_log_hazard_ratios(is_high_risk[:, None] * 1.0, y)
            limits = np.exp(effect + Z_95 * np.sqrt(variance) * np.array([0, -1, 1]))
            title += f"\n{format_hazard_ratio(*limits)}"
            draw_survival_curves(
                axes, y, {"Low risk": ~is_high_risk, "High risk": is_high_risk}, title
            )
        add_survival_legend(canvas)


def tabulate_rosenwald_performance(rosenwald: LeaveOneOutComparison) -> pd.DataFrame:
    """Leave-one-out results in Rosenwald's study.

    Screening once lets each left-out patient help to choose the genes. A log-rank statistic of
    pooled held-out scores is not chi-square under the null, so its p-value is nominal. Gene and
    cluster counts are those of the fit to all patients.
    """
    return _tabulate_leave_one_out_metrics(rosenwald, "DLBCL")


def tabulate_follicular_genes(follicular: Summary) -> pd.DataFrame:
    """Table 2. The group bridge's genes in follicular lymphoma.

    These data have no download. The study runs once the config gives their folder.
    """
    return _tabulate_bridge_coefficients(follicular.tables.signature)


def tabulate_follicular_performance(follicular: Summary) -> pd.DataFrame:
    """Held-out results in follicular lymphoma."""
    return _tabulate_held_out_metrics(follicular, "follicular lymphoma")


def tabulate_lenz_genes(lenz: Summary) -> pd.DataFrame:
    """A stand-in for Table 2. The group bridge's genes in Lenz's CHOP patients."""
    return _tabulate_bridge_coefficients(lenz.tables.signature)


def tabulate_lenz_performance(lenz: Summary) -> pd.DataFrame:
    """Held-out results in Lenz's cohorts.

    The validation rows are the R-CHOP patients.
    """
    return _tabulate_held_out_metrics(lenz, "Lenz")


def tabulate_vantveer_genes(vantveer: LeaveOneOutComparison) -> pd.DataFrame:
    """Table 3. The group bridge's genes in van 't Veer's breast study."""
    return _tabulate_bridge_coefficients(vantveer.signature)


def tabulate_vantveer_performance(vantveer: LeaveOneOutComparison) -> pd.DataFrame:
    """Leave-one-out results in van 't Veer's study.

    Screening once lets each left-out sample help to choose the genes. The paper says that it
    screened in each fold.
    """
    return _tabulate_leave_one_out_metrics(vantveer, "breast")


def _tabulate_bridge_coefficients(signature: pd.DataFrame) -> pd.DataFrame:
    table = signature.query("method == 'group_bridge'")
    return table.reindex(columns=["gene", "cluster", "coefficient"]).sort_values(
        "cluster", kind="stable"
    )


def _tabulate_leave_one_out_metrics(
    comparison: LeaveOneOutComparison, study_name: str
) -> pd.DataFrame:
    def compute_metrics(scores: Floats) -> dict[str, float]:
        if (y := comparison.y).ndim == 1:
            return {"auc": compute_auc(y == 1, scores), "errors": np.sum((scores > 0) != y)}
        statistic = compute_logrank_statistic(y, mask_above_median(y, scores))
        return {
            "concordance": compute_concordance(y, scores),
            "nominal_p": chdtrc(1, statistic),
            "logrank": statistic,
        }

    rows = [
        {"screened": screening_mode, "method": method, "n": len(scores), **compute_metrics(scores)}
        for (screening_mode, method), scores in comparison.held_out.items()
    ]
    return _add_published_columns(pd.DataFrame(rows), comparison.signature, study_name)


def _tabulate_held_out_metrics(summary: Summary, study_name: str) -> pd.DataFrame:
    pooled = summary.tables.performance.query("cohort == 'all' and evaluation != 'training'")
    table = pooled.rename(columns={"logrank_nominal_p": "nominal_p"})
    columns = ["method", "evaluation", "n", "concordance", "nominal_p", "logrank"]
    return _add_published_columns(table[columns], summary.tables.signature, study_name)


def _add_published_columns(
    table: pd.DataFrame, signature: pd.DataFrame, study_name: str
) -> pd.DataFrame:
    """Add gene and cluster counts, and their published values, to a table of methods.

    The last column of `table` must be the metric that the paper reports. Its published value is
    added too.
    """
    clusters = signature.reindex(columns=["method", "cluster"]).groupby("method")["cluster"]
    methods, metric = table["method"], table.columns[-1]

    def get_published_column(quantity: str) -> list[str | None]:
        return [
            _get_published_value(f"{study_name}, {_format_method_name(method)}", quantity)
            for method in methods
        ]

    return table.assign(
        **{f"published_{metric}": get_published_column(f"loo_{metric}")},
        genes=methods.map(clusters.size()).fillna(0),
        published_genes=get_published_column("genes_selected"),
        clusters=methods.map(clusters.nunique()).fillna(0).where(methods.str.startswith("group")),
        published_clusters=get_published_column("clusters_selected"),
    )


def _format_method_name(method: str) -> str:
    return method.replace("_", " ")


# By artifact name, as in `config.papers.PAPER_ARTIFACTS`.
ARTIFACT_BUILDERS: dict[str, Callable[..., Any]] = {
    "figure1": draw_coefficient_paths,
    "table1": tabulate_rosenwald_genes,
    "figure2": draw_rosenwald_survival,
    "comparison_rosenwald": tabulate_rosenwald_performance,
    "table2": tabulate_follicular_genes,
    "comparison_follicular": tabulate_follicular_performance,
    "table2_stand_in": tabulate_lenz_genes,
    "comparison_stand_in": tabulate_lenz_performance,
    "table3": tabulate_vantveer_genes,
    "comparison_vantveer": tabulate_vantveer_performance,
}
