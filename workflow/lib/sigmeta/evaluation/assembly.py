"""Assembly of loaded cohorts into the study that every fit reads."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from sigmeta.cohorts.clinical_columns import check_boundary_columns
from sigmeta.cohorts.cohort import Cohort
from sigmeta.cohorts.covariates import build_covariate_table
from sigmeta.cohorts.gene_sets import GeneSets
from sigmeta.cohorts.merge import merge_cohorts, resolve_allowed_genes
from sigmeta.cohorts.published import PublishedScores
from sigmeta.cohorts.study import Study
from sigmeta.config.cohort import CohortConfig
from sigmeta.evaluation.ambiguous_groups import check_ambiguous_groups
from sigmeta.evaluation.splits import draw_test_samples
from sigmeta.outcomes import Outcome
from sigmeta.preprocessing.moments import compute_observed_mean
from sigmeta.scoring.sample_qc import has_profile, is_anticorrelated
from sigmeta.training.duplicates import link_duplicates
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import format_list


def assemble_study(
    cohorts: Sequence[Cohort],
    entries: list[CohortConfig],
    outcome: Outcome,
    genes: str | None,
    gene_sets: GeneSets | None,
    seed: int,
    covariates: Sequence[str] = (),
    signatures: Mapping[str, pd.DataFrame] | None = None,
    *,
    has_global_patient_ids: bool = False,
    merged_genes: list[str] | None = None,
) -> tuple[Study, list[tuple[int, int]]]:
    """Merge and check `cohorts`, and return the study and its linked pairs of duplicate rows.

    `genes` is the config key: a gene list file or a cohort name. `signatures` has the weights of
    each published signature. With `has_global_patient_ids`, an ID denotes the same patient in every
    cohort. `merged_genes` replaces `genes` and the cohorts' common genes, if no model is fitted.
    """
    study = merge_cohorts(
        cohorts,
        entries,
        outcome,
        gene_sets,
        merged_genes,
        has_global_patient_ids=has_global_patient_ids,
    )
    allowed_genes = (
        np.ones(len(study.genes), bool)
        if merged_genes
        else resolve_allowed_genes(study, cohorts, entries, genes)
    )
    _reject_inverted_cohorts(study)
    # Linking precedes the draw, so that a patient's replicates are held out together.
    study, duplicates = link_duplicates(study)
    study = draw_test_samples(study, entries, seed)
    check_ambiguous_groups(study)
    check_boundary_columns(study, {cohort.name: cohort.boundary_columns for cohort in cohorts})
    expression_by_cohort = {cohort.name: cohort.expression for cohort in cohorts}
    study = replace(
        study.select_genes(allowed_genes),
        outcome=outcome.resolve_defaults(study.samples.iloc[study.get_role_rows("train")]),
        covariates=build_covariate_table(covariates, cohorts, entries),
        published={
            name: PublishedScores.score_cohorts(weights, expression_by_cohort, name)
            for name, weights in (signatures or {}).items()
        },
    )
    return study, duplicates


def _reject_inverted_cohorts(study: Study) -> None:
    """Raise an InputError if a training cohort is anticorrelated with the others' mean profiles."""
    rows = study.get_role_rows("train")
    rows_by_cohort = {
        name: rows[study.cohorts[rows] == name] for name in dict.fromkeys(study.cohorts[rows])
    }
    profiles = {
        name: compute_observed_mean(X)
        for name, cohort_rows in rows_by_cohort.items()
        if has_profile(X := study.X[cohort_rows])
    }
    inverted_cohorts = [
        name
        for name in profiles
        if (other_profiles := [profile for other, profile in profiles.items() if other != name])
        and is_anticorrelated(
            study.X[rows_by_cohort[name]], np.array(other_profiles), name in study.stated_scales
        )
    ]
    if inverted_cohorts:
        raise InputError(
            f"The values of {format_list(inverted_cohorts)} run against the other training "
            "cohorts': their gene means correlate negatively, as with Ct values or inverted "
            "ratios. Set `scale: ct` for the cohort in which a higher value means less "
            "expression. If there is none, set `scale: log`."
        )
