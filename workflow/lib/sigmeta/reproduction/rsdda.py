"""RSDDA on breast cancer by ethnicity (Pang et al. 2010), rebuilt.

The paper's Table 4 counts literature hits through a web service, and is left out.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import pandas as pd

from sigmeta.follow_up.result import FollowUpResult
from sigmeta.reproduction.published_values import get_published_value

_get_published_value = partial(get_published_value, "rsdda")


def tabulate_er_status_counts(subgroup: FollowUpResult) -> pd.DataFrame:
    """Table 1. Samples with a known ER status, by ethnicity."""
    table = subgroup.extra_tables["counts"]
    published_rows = [f"{name.replace('-', ' ')} (GSE2109)" for name in table.iloc[:, 0]]
    return table.assign(
        **{
            f"published_{status}": [
                _get_published_value(row, f"ER_{status}") for row in published_rows
            ]
            for status in ("negative", "positive")
        }
    )


def tabulate_method_errors(subgroup: FollowUpResult) -> pd.DataFrame:
    """Table 2. Nested leave-pair-out errors in the subgroup.

    The paper confirms only RSDDA among its four methods, so all seven are here. The permutation
    test reruns screening and tuning, and its p-value is never 0.
    """
    table = subgroup.extra_tables["methods"]
    return table.assign(
        published_error=[
            _get_published_value(f"{row.method}, top {row.top_genes}", "error")
            for row in table.itertuples()
        ]
    )


def tabulate_selected_genes(subgroup: FollowUpResult) -> pd.DataFrame:
    """Table 3. The genes chosen in the subgroup, and in equal-sized draws from the larger group.

    The paper has 156 probe sets. The draws are counted among their top ten, and among as many as
    this table has rows.
    """
    return subgroup.table


def tabulate_gene_set_errors(subgroup: FollowUpResult) -> pd.DataFrame:
    """Table 5. Errors with the chosen genes, in the subgroup, the larger group and validation.

    An optimistic row scores genes on samples that chose them, as the paper does. The honest row
    beside it redoes the choice without each pair. The pessimistic row's genes were picked for
    doing badly there.
    """
    published_rows = {
        ("subgroup", "pooled", "optimistic"): "uniqueAA, African American, top 100",
        ("subgroup", "particular", "optimistic"): "uniqueAAbottomC, African American",
        ("reference", "pooled", "honest"): "uniqueAA, Caucasian",
        ("reference", "particular", "pessimistic"): "uniqueAAbottomC, Caucasian",
        ("validation", "pooled", "optimistic"): "validation, top 10",
    }
    table = subgroup.extra_tables["errors"]
    return table.assign(
        published_error=[
            _get_published_value(published_rows.get(row[:3], ""), "error")
            for row in table.itertuples(index=False, name=None)
        ]
    )


def tabulate_pathway_enrichment(subgroup: FollowUpResult) -> pd.DataFrame:
    """Fisher's test of the subgroup's genes in pathways.

    The paper's smallest p-value is 0.00015, for oxidative phosphorylation, with no adjustment.
    """
    return subgroup.extra_tables["pathways"].query("overlap > 0")


# By artifact name, as in `config.papers.PAPER_ARTIFACTS`.
ARTIFACT_BUILDERS: dict[str, Callable[..., Any]] = {
    "table1": tabulate_er_status_counts,
    "table2": tabulate_method_errors,
    "table3": tabulate_selected_genes,
    "table5": tabulate_gene_set_errors,
    "pathways": tabulate_pathway_enrichment,
}
