"""Over-representation of a gene list in gene sets."""

from collections.abc import Collection

import pandas as pd
from scipy.stats import hypergeom

from sigmeta.cohorts.gene_sets import GeneSets, match_gene_sets
from sigmeta.follow_up.result import EMPTY_SIGNATURE_TEXT, FollowUpResult
from sigmeta.stats.fdr import adjust_p_values
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import format_list

_COLUMNS = ["gene_set", "size", "overlap", "genes", "ratio", "p", "adjusted_p"]
_SIGNIFICANCE_LEVEL = 0.05  # of Benjamini-Hochberg adjusted p-values
_PLOTTED_SET_COUNT = 20


def compute_over_representation(
    chosen: Collection[str], measured: Collection[str], sets: GeneSets
) -> pd.DataFrame:
    """Run a hypergeometric (one-sided Fisher) test on each set that has a measured gene.

    Sets with no overlap count as tests in the p-value adjustment.
    """
    background, selected = set(measured), set(chosen) & set(measured)
    members = {
        name: set_genes
        for name, genes in sets.items()
        if (set_genes := background.intersection(genes))
    }
    if not members or not selected:
        return pd.DataFrame(columns=_COLUMNS)
    rows = [
        (name, len(set_genes), len(set_genes & selected), ";".join(sorted(set_genes & selected)))
        for name, set_genes in members.items()
    ]
    table = pd.DataFrame(rows, columns=_COLUMNS[:4])
    table["ratio"] = table["overlap"] / len(selected) / (table["size"] / len(background))
    table["p"] = hypergeom.sf(
        table["overlap"] - 1, len(background), table["size"], len(selected)
    ).clip(0, 1)
    return table.assign(adjusted_p=adjust_p_values(table["p"])).sort_values(
        ["p", "gene_set"], ignore_index=True
    )


def analyse_enrichment(
    signatures: pd.DataFrame, primary: str, measured: Collection[str], sets: GeneSets, source: str
) -> FollowUpResult:
    """Test each method's signature for enrichment in `sets`, and describe that of `primary`."""
    sets = match_gene_sets(sets, measured)
    if not set(measured) & {gene for genes in sets.values() for gene in genes}:
        raise InputError(
            f"No gene of {source} matches the study's genes, which have names such as "
            f"{format_list(list(measured)[:3])}. Use `gene_sets` of gene symbols, and set each "
            "cohort's `annotation` to map its probes to symbols."
        )
    tables = [
        compute_over_representation(method_rows["gene"], measured, sets).assign(method=method)
        for method, method_rows in signatures.groupby("method", sort=False)
    ]
    table = pd.concat(tables or [pd.DataFrame()]).reindex(columns=["method", *_COLUMNS])
    method_rows = table[table["method"] == primary]
    text = (
        f"Of {len(method_rows):,} gene sets from {source}, "
        f"{(method_rows['adjusted_p'] < _SIGNIFICANCE_LEVEL).sum()} hold more "
        f"of the signature than chance would give (adjusted p below {_SIGNIFICANCE_LEVEL}). "
        f"The background is the study's {len(measured):,} genes."
    )
    top_sets = method_rows[method_rows["overlap"] > 0].head(_PLOTTED_SET_COUNT)
    return FollowUpResult(
        table,
        text if len(method_rows) else EMPTY_SIGNATURE_TEXT,
        detail=top_sets if len(top_sets) else None,
    )
