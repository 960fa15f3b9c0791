"""DA-DSL-L2 (Huang, Rao, Miao and Liang 2022), rebuilt.

The simulation's data are synthetic.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import ttest_ind
from sklearn.tree import DecisionTreeClassifier

from sigmeta.cohorts.study import Study
from sigmeta.config.methods import get_method_title
from sigmeta.evaluation.summary import Summary
from sigmeta.follow_up.result import FollowUpResult
from sigmeta.preprocessing.moments import compute_z_scores
from sigmeta.reporting.figures.follow_up import draw_follow_up_result
from sigmeta.reporting.style import (
    FOREGROUND_COLOUR,
    SINGLE_COLUMN_WIDTH,
    get_colour,
    open_figure,
)
from sigmeta.reproduction import simulation_tables
from sigmeta.reproduction.overview import draw_overview
from sigmeta.reproduction.published_values import get_published_value
from sigmeta.utils.arrays import Ints, Mask

_get_published_value = partial(get_published_value, "da_dsl_l2")
_TREE_COUNT = 25


def draw_method_overview(path: Path) -> None:
    """Figure 1. The method.

    Each normaliser merges the same cohorts into a view. One sparse model is fitted to all views,
    with a shared effect for each gene and a small departure from it in each view.
    """
    draw_overview(path)


def tabulate_lung_cohorts(lung: Summary) -> pd.DataFrame:
    """Table 3. The lung cohorts.

    The paper's counts imply a 70/30 split: 282 samples for training, and test sets of 73 and 49.
    """
    return _tabulate_cohorts(lung, "NSCLC")


def tabulate_lung_errors(lung: Summary) -> pd.DataFrame:
    """Table 4. Errors in the lung study.

    Training errors are optimistic. The p-value is Welch's t-test of cases' against controls'
    predicted probabilities.
    """
    return _tabulate_errors(lung, "lung", "NSCLC")


def tabulate_top_lung_genes(lung: Summary) -> pd.DataFrame:
    """Table 5. Each method's ten genes of largest weight in the lung study."""
    top_genes = lung.tables.signature.query("rank <= 10")
    return top_genes.pivot(index="rank", columns="method", values="gene")[
        top_genes["method"].unique()
    ].reset_index()


def draw_gene_alterations(analysis: FollowUpResult, path: Path) -> None:
    """Figure 2. Alterations of the top genes.

    A TCGA lung study from cBioPortal, unless the figure names a stand-in. A patient whose panel
    lacks a gene is left out of that gene's fraction.
    """
    draw_follow_up_result("alterations", analysis, path)


def draw_survival_by_gene(analysis: FollowUpResult, path: Path) -> None:
    """Figure 3. Survival by each top gene, split at its median.

    The paper's kmplot data cannot be downloaded. GSE68465 takes its place, unless the figure
    names another stand-in.
    """
    draw_follow_up_result("survival", analysis, path)


def draw_expression_by_grade(analysis: FollowUpResult, path: Path) -> None:
    """Figure 4. Each top gene against tumour grade.

    The paper's Oncomine data cannot be downloaded. GSE68465 takes its place, unless the figure
    names another stand-in.
    """
    draw_follow_up_result("grade", analysis, path)


def draw_enriched_pathways(analysis: FollowUpResult, path: Path) -> None:
    """Figure 5. The twenty most enriched pathways.

    Reactome's sets, tested against the measured genes and not against the genome.
    """
    draw_follow_up_result("enrichment", analysis, path)


def tabulate_colorectal_cohorts(colorectal: Summary) -> pd.DataFrame:
    """Table 6. The colorectal cohorts."""
    return _tabulate_cohorts(colorectal, "colorectal")


def tabulate_colorectal_errors(colorectal: Summary) -> pd.DataFrame:
    """Table 7. Errors in the colorectal study.

    Training errors are optimistic.
    """
    return _tabulate_errors(colorectal, "colorectal", "colorectal")


def draw_decision_tree_accuracy(summary: Summary, study: Study, path: Path, seed: int) -> None:
    """Figure 6. A decision tree on the signature, and one on all genes.

    Trees grow on the training cohorts and are scored on the validation cohort, which chose
    neither the genes nor the splits. Each dot is one of 25 ways of breaking ties between splits.
    """
    test_rows = summary.select_primary_rows(
        summary.tables.predictions, "validation"
    ).index.to_numpy()
    is_selected = np.isin(
        study.genes, summary.select_primary_rows(summary.tables.signature)["gene"]
    )
    gene_masks = {"The signature": is_selected, "All": np.ones_like(is_selected)}
    rng = np.random.default_rng(seed)
    with open_figure(path, SINGLE_COLUMN_WIDTH, 2.8, summary.stand_in_for) as canvas:
        axes = canvas.subplots()
        for bar_index, gene_mask in enumerate(gene_masks.values()):
            if gene_mask.any() and len(test_rows):
                accuracies = _compute_tree_accuracies(study, gene_mask, test_rows, rng)
                bar = axes.bar(
                    bar_index, np.mean(accuracies), color=get_colour(bar_index), width=0.6
                )
                axes.bar_label(bar, fmt="%.2f", label_type="center", color="white")
                axes.plot(
                    bar_index + rng.uniform(-0.2, 0.2, _TREE_COUNT),
                    accuracies,
                    ".",
                    color=FOREGROUND_COLOUR,
                    ms=4,
                )
        tick_labels = [
            f"{name}\n({gene_mask.sum():,} genes)" for name, gene_mask in gene_masks.items()
        ]
        axes.set_xticks([0, 1], tick_labels)
        axes.set(ylabel=f"Accuracy on {len(test_rows)} validation samples", ylim=(0, 1.03))


def _compute_tree_accuracies(
    study: Study, gene_mask: Mask, test_rows: Ints, rng: np.random.Generator
) -> list[float]:
    """Return the accuracy on `test_rows` of `_TREE_COUNT` trees that differ in their seed."""
    Z, train_rows = study.X[:, gene_mask], study.get_role_rows("train")
    for cohort in set(study.cohorts):
        Z[study.cohorts == cohort] = compute_z_scores(Z[study.cohorts == cohort])
    y = study.outcome.encode_response(study.samples)
    trees = (
        DecisionTreeClassifier(random_state=tree_seed)
        for tree_seed in rng.integers(2**31, size=_TREE_COUNT)
    )
    return [
        tree.fit(Z[train_rows], y[train_rows]).score(Z[test_rows], y[test_rows]) for tree in trees
    ]


def _tabulate_cohorts(summary: Summary, published_row: str) -> pd.DataFrame:
    table = summary.counts.assign(samples=summary.counts.sum(axis=1)).reset_index()
    return table.assign(
        common_genes=summary.genes,
        published_common_genes=_get_published_value(published_row, "common_genes"),
    )


def _tabulate_errors(summary: Summary, error_row_name: str, gene_row_name: str) -> pd.DataFrame:
    """Tabulate the training, test and validation errors beside the published ones.

    `error_row_name` and `gene_row_name` are the names of the study in the rows of
    resources/published.tsv that hold training errors and gene counts.
    """
    rows = []
    for row in summary.tables.performance.itertuples():
        is_training = row.evaluation == "training"
        if row.evaluation in {"training", "test", "validation"} and (
            row.cohort == "all" or not is_training
        ):
            predictions = summary.tables.predictions.query(
                "method == @row.method and evaluation == @row.evaluation"
            )
            predictions = (
                predictions
                if row.cohort == "all"
                else predictions[predictions["cohort"] == row.cohort]
            )
            class_probabilities = [
                scores for _, scores in predictions.groupby("label")["probability"]
            ]
            is_testable = (
                not is_training
                and len(class_probabilities) == 2
                and min(map(len, class_probabilities)) > 1
                and predictions["probability"].nunique() > 2
            )
            rows.append(
                {
                    "method": row.method,
                    "evaluation": "training (optimistic)" if is_training else row.evaluation,
                    "cohort": row.cohort,
                    "n": row.n,
                    "error": 1 - row.accuracy,
                    "published_error": _get_published_value(
                        f"{get_method_title(row.method)} ({error_row_name})", "training_error_pct"
                    )
                    if is_training
                    else None,
                    "auc": row.auc,
                    "t_test_p": ttest_ind(*class_probabilities, equal_var=False).pvalue
                    if is_testable
                    else None,
                    "genes": row.genes,
                    "published_genes": _get_published_value(
                        f"{gene_row_name}, {get_method_title(row.method)}", "genes_selected"
                    ),
                }
            )
    return pd.DataFrame(rows)


# By artifact name, as in `config.papers.PAPER_ARTIFACTS`.
ARTIFACT_BUILDERS: dict[str, Callable[..., Any]] = {
    "figure1": draw_method_overview,
    "table1": simulation_tables.tabulate_accuracy,
    "plot_table1": simulation_tables.plot_accuracy,
    "table2": simulation_tables.tabulate_gene_selection,
    "plot_table2": simulation_tables.plot_gene_selection,
    "timings": simulation_tables.tabulate_timings,
    "table3": tabulate_lung_cohorts,
    "table4": tabulate_lung_errors,
    "table5": tabulate_top_lung_genes,
    "figure2": draw_gene_alterations,
    "figure3": draw_survival_by_gene,
    "figure4": draw_expression_by_grade,
    "figure5": draw_enriched_pathways,
    "table6": tabulate_colorectal_cohorts,
    "table7": tabulate_colorectal_errors,
    "figure6": draw_decision_tree_accuracy,
    "table1_details": simulation_tables.tabulate_accuracy_details,
    "table2_details": simulation_tables.tabulate_gene_selection_details,
}
