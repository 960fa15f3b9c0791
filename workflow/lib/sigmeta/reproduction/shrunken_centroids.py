"""ALP and AHP shrunken centroids (Wang and Zhu 2007), rebuilt.

Golub's values are floored at 100 and logged. NCI-60 has 6,830 genes here, and 5,244 in the paper.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from sigmeta.cohorts.study import Study, standardise_training_values
from sigmeta.config.methods import get_method_title
from sigmeta.evaluation.summary import Summary
from sigmeta.reporting.figures.classes import compute_heat_map_height, draw_expression_heat_map
from sigmeta.reporting.style import DOUBLE_COLUMN_WIDTH, open_figure
from sigmeta.reproduction.published_values import get_published_value
from sigmeta.reproduction.simulations.simulation import compute_mean_and_standard_error

_get_published_value = partial(get_published_value, "shrunken_centroids")
_PROPOSED_METHODS = ["alp_nsc", "ahp_nsc"]


def tabulate_two_class_simulation(runs: pd.DataFrame) -> pd.DataFrame:
    """Table 1. Two classes of 70 and 30 synthetic samples, with 20 relevant genes of 10,000.

    The default is no offset; pamr's is the median. The oracle is given the relevant genes.
    """
    return _summarise_simulation_runs(runs[runs["design"] == "70-30"]).dropna(axis=1, how="all")


def tabulate_three_class_simulation(runs: pd.DataFrame) -> pd.DataFrame:
    """Table 2. Three unbalanced synthetic classes, with 2 relevant genes of 4,000."""
    return _summarise_simulation_runs(runs[runs["design"] != "70-30"])


def tabulate_original_split_errors(golub: Summary, khan: Summary) -> pd.DataFrame:
    """Table 3. The leukaemia and SRBCT data on their own splits.

    Tuning errors are the best over the grid, and so optimistic. One of Khan's twenty test arrays
    repeats a training array, and is not scored.
    """
    rows = []
    for name, summary, published_test_count in (("Leukemia", golub, 34), ("SRBCT", khan, 20)):
        tuning_error_rates = summary.tables.tuning.groupby("method")["cost"].min()
        training_count = (summary.samples["role"] == "train").sum()
        test_performance = summary.tables.performance.query(
            "evaluation == 'test' and cohort == 'all'"
        )
        for row in test_performance.itertuples():
            published_row = f"{name}, {get_method_title(row.method)}"
            rows.append(
                {
                    "data": name,
                    "method": row.method,
                    "tuning_errors": round(tuning_error_rates[row.method] * training_count),
                    "published_tuning_errors": _get_published_value(
                        published_row, "cv_errors_of_63"
                    ),
                    "test_samples": row.n,
                    "test_errors": round((1 - row.accuracy) * row.n),
                    "published_test_errors": _get_published_value(
                        published_row, f"test_errors_of_{published_test_count}"
                    ),
                    "genes": row.genes,
                    "published_genes": _get_published_value(published_row, "genes_selected"),
                }
            )
    return pd.DataFrame(rows)


def tabulate_random_split_errors(golub: Summary, khan: Summary, nci60: Summary) -> pd.DataFrame:
    """Table 4. Random splits of the same sizes as the original ones."""
    split_tables = []
    for name, summary in {"Leukemia": golub, "SRBCT": khan, "NCI-60": nci60}.items():
        held_out = summary.tables.predictions.query("evaluation == 'cv'")
        held_out = held_out.assign(data=name, test_error=held_out["label"] != held_out["predicted"])
        split_tables.append(
            held_out.groupby(["data", "method", "split"], sort=False)[["test_error", "genes"]]
            .mean()
            .reset_index()
        )
    table = compute_mean_and_standard_error(
        pd.concat(split_tables), ["data", "method"], ["test_error", "genes"]
    )
    published_method_names = {
        "nsc": "NSC",
        **dict.fromkeys(_PROPOSED_METHODS, "ALP-NSC and AHP-NSC"),
    }
    table["published_genes"] = [
        _get_published_value(
            f"{row.data}, {published_method_names.get(row.method)}", "mean_genes_selected"
        )
        for row in table.itertuples()
    ]
    return table


def tabulate_leukaemia_selection_frequencies(
    golub: Summary, random_splits: Summary
) -> pd.DataFrame:
    """Table 5. How often the leukaemia genes are chosen again in the random splits.

    In the paper, 10 of 16 genes are chosen in over 70% of them.
    """
    return _tabulate_selection_frequencies(golub, random_splits)


def tabulate_srbct_selection_frequencies(khan: Summary, random_splits: Summary) -> pd.DataFrame:
    """Table 6. How often the SRBCT genes are chosen again in the random splits.

    In the paper, 29 of 44 genes are chosen in over 70% of them.
    """
    return _tabulate_selection_frequencies(khan, random_splits)


def draw_leukaemia_heat_map(summary: Summary, study: Study, path: Path) -> None:
    """Figure 1. The leukaemia genes of ALP-NSC and AHP-NSC, in the training samples."""
    _draw_heat_map(
        summary, study, _list_selected_genes(summary.tables.signature, _PROPOSED_METHODS), path
    )


def draw_srbct_alp_heat_map(summary: Summary, study: Study, path: Path) -> None:
    """Figure 2. The SRBCT genes of ALP-NSC, in the training samples."""
    _draw_heat_map(
        summary, study, _list_selected_genes(summary.tables.signature, ["alp_nsc"]), path
    )


def draw_srbct_ahp_heat_map(summary: Summary, study: Study, path: Path) -> None:
    """Figure 3. The SRBCT genes of AHP-NSC, in the training samples."""
    _draw_heat_map(
        summary, study, _list_selected_genes(summary.tables.signature, ["ahp_nsc"]), path
    )


def draw_nci60_heat_map(summary: Summary, study: Study, path: Path) -> None:
    """Figure 4. The NCI-60 genes that ALP-NSC or AHP-NSC chose in over 70% of the random splits."""
    _draw_heat_map(
        summary,
        study,
        _list_selected_genes(
            summary.tables.selection.query("share_of_splits > 0.7"), _PROPOSED_METHODS
        ),
        path,
    )


def _summarise_simulation_runs(runs: pd.DataFrame) -> pd.DataFrame:
    table = compute_mean_and_standard_error(
        runs, ["design", "offset", "method"], ["test_error", "relevant", "irrelevant"]
    )
    table["published_irrelevant"] = [
        _get_published_value(f"{row.design}, {row.method}", "irrelevant_selected_of_3998")
        for row in table.itertuples()
    ]
    return table


def _list_selected_genes(table: pd.DataFrame, methods: list[str]) -> list[str]:
    return table["gene"][table["method"].isin(methods)].unique().tolist()


def _tabulate_selection_frequencies(
    original_split: Summary, random_splits: Summary
) -> pd.DataFrame:
    frequencies = random_splits.tables.selection.pivot(
        index="gene", columns="method", values="share_of_splits"
    )
    table = frequencies.reindex(
        _list_selected_genes(original_split.tables.signature, _PROPOSED_METHODS),
        columns=_PROPOSED_METHODS,
    ).fillna(0)
    return (
        table.sort_values(_PROPOSED_METHODS, ascending=False)
        .add_prefix("share_of_splits_")
        .reset_index()
    )


def _draw_heat_map(summary: Summary, study: Study, genes: list[str], path: Path) -> None:
    with open_figure(
        path, DOUBLE_COLUMN_WIDTH, compute_heat_map_height(len(genes)), summary.stand_in_for
    ) as canvas:
        if genes:
            draw_expression_heat_map(
                canvas,
                standardise_training_values(study, genes),
                study.samples["label"],
                list(study.outcome.stratum_names),
            )
        else:
            canvas.text(0.5, 0.5, "No gene was chosen.", ha="center")


# By artifact name, as in `config.papers.PAPER_ARTIFACTS`.
ARTIFACT_BUILDERS: dict[str, Callable[..., Any]] = {
    "table1": tabulate_two_class_simulation,
    "table2": tabulate_three_class_simulation,
    "table3": tabulate_original_split_errors,
    "table4": tabulate_random_split_errors,
    "table5": tabulate_leukaemia_selection_frequencies,
    "table6": tabulate_srbct_selection_frequencies,
    "figure1": draw_leukaemia_heat_map,
    "figure2": draw_srbct_alp_heat_map,
    "figure3": draw_srbct_ahp_heat_map,
    "figure4": draw_nci60_heat_map,
}
