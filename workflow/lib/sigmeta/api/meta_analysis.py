"""The workflow's gene and pathway meta-analysis, on data frames."""

import logging
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike

from sigmeta.api.arguments import convert_frame_arguments
from sigmeta.cohorts.gene_sets import GeneSets
from sigmeta.cohorts.merge import find_overlapping_genes
from sigmeta.evaluation.assembly import assemble_study
from sigmeta.evaluation.meta_analysis.analysis import analyse_study
from sigmeta.outcomes import make_outcome
from sigmeta.utils.errors import InputError

log = logging.getLogger(__name__)


def run_meta_analysis(
    X: pd.DataFrame,
    y: ArrayLike,
    cohorts: ArrayLike,
    patients: ArrayLike | None = None,
    classes: Sequence[Any] | None = None,
    *,
    covariates: pd.DataFrame | None = None,
    gene_sets: Mapping[str, Collection[str]] | None = None,
    ignore: Sequence[str] | str = (),
    keep: Sequence[str] | str = (),
) -> pd.DataFrame:
    """Estimate each gene's effect in each cohort, and pool the cohorts by random effects.

    A series or data frame passed as `y`, `cohorts`, `patients` or `covariates` is aligned with `X`
    by index, and an array by position. Omitted samples and cohorts are logged as warnings.

    Parameters
    ----------
    X : DataFrame of shape (n_samples, n_genes)
        log2 expression values, with gene names as columns. A gene that a cohort lacks is NaN there.
    y : array-like of shape (n_samples,) or (n_samples, 2)
        Class labels, numbers, or the columns time and event, as for `SignatureModel.fit`.
    cohorts : array-like of shape (n_samples,)
        Each sample's cohort.
    patients : array-like of shape (n_samples,) or None, default=None
        Each sample's patient ID. An ID denotes the same patient in every cohort. A patient's
        samples of one class are averaged, and those of different classes are paired.
    classes : sequence or None, default=None
        The classes in order; of two, the last is the positive one. None sorts the labels.
    covariates : DataFrame of shape (n_samples, n_covariates) or None, default=None
        Numbers or categories to adjust for.
    gene_sets : mapping of str to collection of str, or None, default=None
        Each set's genes. If given, the sets are tested in place of the genes.
    ignore : str or sequence of str, default=()
        Columns of `X` to drop, as under a cohort's `ignore` key.
    keep : str or sequence of str, default=()
        Columns of `X` that are genes, but would be rejected as possible clinical variables.

    Returns
    -------
    DataFrame
        A row for each tested `gene` (or `gene_set`), in ascending order of p value, with
        `cohort_count`, `effect`, `effect_low`, `effect_high`, `p`, `fdr`, `tau` and
        `concordant_count`. Classes add `log2_fold_change`. With over two classes there is a row
        for each `class`, against the rest.

    Raises
    ------
    InputError
        If an argument is invalid, or nothing can be tested.
    """
    sets = None if gene_sets is None else _validate_gene_sets(gene_sets)
    cohort_data, config = convert_frame_arguments(
        "run_meta_analysis",
        X,
        y,
        cohorts,
        classes=classes,
        patients=patients,
        covariates=covariates,
        ignore=ignore,
        keep=keep,
    )
    study, _ = assemble_study(
        cohort_data,
        config.cohorts,
        make_outcome(config.outcome),
        genes=None,
        gene_sets=None,
        seed=0,  # unused, since no test samples are drawn
        covariates=config.covariates,
        has_global_patient_ids=True,
        merged_genes=find_overlapping_genes(cohort_data),
    )
    result = analyse_study(study, cohort_data, sets)
    if result.genes.empty:
        raise InputError(" ".join(["No gene of `X` can be tested.", *result.notes]))
    for note in result.notes:
        log.warning("%s", note)
    if result.pathways is not None and result.pathways.empty:
        raise InputError(
            "No set of `gene_sets` has enough genes among the tested columns of `X`, such as "
            f"'{result.genes['gene'][0]}'. Name the genes alike."
        )
    return result.genes if result.pathways is None else result.pathways


def _validate_gene_sets(gene_sets: Mapping[str, Collection[str]]) -> GeneSets:
    if (
        not isinstance(gene_sets, Mapping)
        or not gene_sets
        or any(isinstance(genes, str) for genes in gene_sets.values())
    ):
        raise InputError(
            "`gene_sets` must map each name to a list of genes, such as {'set': ['ESR1', 'PGR']}; "
            f"got {gene_sets!r:.60}."
        )
    return {str(name): list(map(str, genes)) for name, genes in gene_sets.items()}
