"""A study's cohorts, merged on their common genes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from sigmeta.cohorts.published import PublishedScores
from sigmeta.outcomes import Outcome
from sigmeta.utils.arrays import Array, Floats, Ints, Mask, select_masked_columns

_MIN_EXPRESSED_FRACTION = 0.1  # of an RNA-seq cohort's training samples, for a gene to be kept


@dataclass(frozen=True)
class SharedIds:
    """The result of testing whether two cohorts' equal IDs denote the same patients."""

    cohorts: tuple[str, ...]
    id_count: int
    is_linked: bool
    has_power: bool


@dataclass(frozen=True)
class PatientLinkage:
    """The declared patient IDs' namespaces, and the results of the search for undeclared ones."""

    scopes: pd.Series = field(default_factory=pd.Series)  # indexed like `Study.samples`
    untested_cohorts: list[str] = field(default_factory=list)  # the replicate test has no power
    shared_ids: list[SharedIds] = field(default_factory=list)

    def get_patient_scopes(self, samples: pd.DataFrame) -> Array:
        """Return the namespace of each row's declared patient ID, or "" if none was declared.

        Different IDs in one namespace are different patients, according to the user.
        """
        return self.scopes.reindex(samples.index, fill_value="").to_numpy(str)


@dataclass(frozen=True)
class Study:
    """All samples of all cohorts by the training cohorts' common genes.

    `samples` has `cohort`, `origin`, `sample`, the outcome's columns, `patient` (unique across
    origins) and `role`: train, test or validation. A gene that a validation cohort lacks is NaN.
    `link_duplicates` adds `declared_patient`, which is `patient` before linking.
    """

    X: Floats
    genes: Array
    samples: pd.DataFrame
    fields: pd.DataFrame
    outcome: Outcome
    notes: dict[str, dict[str, str]]
    low_count_masks: dict[str, Mask]  # by RNA-seq cohort: (its samples, genes), True at low counts
    gene_sets: dict[str, list[str]] = field(default_factory=dict)
    stated_scales: frozenset[str] = frozenset()  # the cohorts whose `scale` the config gives
    covariates: pd.DataFrame = field(default_factory=pd.DataFrame)  # floats, text or NaN
    published: dict[str, PublishedScores] = field(default_factory=dict)
    sex: pd.Series = field(default_factory=pd.Series)  # inferred from expression, or NaN
    outcome_fields: dict[str, list[str]] = field(default_factory=dict)  # by cohort
    linkage: PatientLinkage = field(default_factory=PatientLinkage)
    exclusion_counts: dict[str, dict[str, int]] = field(default_factory=dict)  # by cohort, reason

    def select_genes(self, genes: Mask) -> Self:
        """Return the study restricted to the mask `genes`, of shape (n_genes,)."""
        low_count_masks = {name: mask[:, genes] for name, mask in self.low_count_masks.items()}
        return replace(
            self,
            X=select_masked_columns(self.X, genes),
            genes=self.genes[genes],
            low_count_masks=low_count_masks,
        )

    def get_role_rows(self, role: str) -> Ints:
        """Return the indices of the rows with `role`: train, test or validation."""
        return np.flatnonzero(self.samples["role"] == role)

    @property
    def cohorts(self) -> Array:
        """The cohort name of each row, of shape (n_samples,)."""
        return self.samples["cohort"].to_numpy(str)

    @property
    def cohort_names(self) -> list[str]:
        """The distinct cohort names, in row order."""
        return self.samples["cohort"].unique().tolist()

    def find_expressed_genes(self, rows: Ints) -> Mask:
        """Return a mask of the genes expressed in every RNA-seq cohort, using only `rows`."""
        is_expressed, is_selected = (
            np.ones(len(self.genes), bool),
            np.isin(np.arange(len(self.X)), rows),
        )
        for name, is_low_count in self.low_count_masks.items():
            if (is_selected_in_cohort := is_selected[self.cohorts == name]).any():
                is_expressed &= (
                    1 - is_low_count[is_selected_in_cohort].mean(axis=0) >= _MIN_EXPRESSED_FRACTION
                )
        return is_expressed


def standardise_training_values(study: Study, genes: Sequence[str]) -> pd.DataFrame:
    """Return within-cohort z-scores for display, of shape (n_training_samples, len(genes))."""
    rows = study.get_role_rows("train")
    values = pd.DataFrame(
        study.X[np.ix_(rows, pd.Index(study.genes).get_indexer(genes))], rows, genes
    )
    by_cohort = values.groupby(study.cohorts[rows])
    return (
        ((values - by_cohort.transform("mean")) / by_cohort.transform("std")).fillna(0)
        if len(genes)
        else values
    )
