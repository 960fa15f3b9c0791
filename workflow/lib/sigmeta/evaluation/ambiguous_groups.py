"""Rejection of tight sample groups that may be replicates or subtypes, if they could leak."""

import numpy as np

from sigmeta.cohorts.study import Study
from sigmeta.training.similarity import select_variable_genes
from sigmeta.training.tight_groups import (
    TIGHT_CORRELATION,
    count_clusters,
    find_tight_groups,
    select_outermost_groups,
)
from sigmeta.utils.arrays import Ints
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import format_list

_MIN_CONDITION_COUNT = 2  # an experiment compares at least two conditions, whatever its outcome


def check_ambiguous_groups(study: Study) -> None:
    """Reject a cohort with several unlinked tight groups that each have a single outcome.

    A model can predict such an outcome by recognising the group. A group that is a whole class is
    an experimental condition, and is accepted. Only training rows are read.
    """
    training_rows = study.get_role_rows("train")
    for name in dict.fromkeys(study.cohorts[training_rows].tolist()):
        rows = training_rows[study.cohorts[training_rows] == name]
        if groups := _find_ambiguous_groups(study, rows):
            sample_ids = study.samples["sample"].to_numpy(str)[rows]
            raise InputError(
                f"Cohort '{name}' has {len(groups)} groups of very similar samples, each with a "
                f"single outcome: "
                f"{format_list([' = '.join(sample_ids[group]) for group in groups])}. "
                "It is ambiguous whether a group is one patient measured repeatedly, which would "
                "inflate the estimate, or a subtype. Set `patient_field` (`patients` in Python): "
                "equal IDs for one patient's samples, and different IDs for independent samples."
            )


def _find_ambiguous_groups(study: Study, rows: Ints) -> list[Ints]:
    """Return groups of indices into `rows`, which are the training rows of one cohort."""
    is_declared = study.linkage.get_patient_scopes(study.samples)[rows] != ""
    if is_declared.all() or not (
        matrices := select_variable_genes(study.X[rows], study.cohorts[rows])
    ):
        return []
    samples, (_, standardised) = study.samples.iloc[rows], matrices
    outcomes = samples.groupby(list(study.outcome.truth_columns), dropna=False).ngroup().to_numpy()
    groups = select_outermost_groups(
        [
            group
            for group in find_tight_groups(standardised, TIGHT_CORRELATION)
            if len(set(outcomes[group])) == 1 and not is_declared[group].all()
        ]
    )
    if count_clusters(groups, len(rows)) <= _MIN_CONDITION_COUNT:
        return []
    groups = [
        group
        for group in groups
        if samples["patient"].iloc[group].nunique() > 1
        and not ("label" in samples and np.sum(outcomes == outcomes[group[0]]) == len(group))
    ]
    # A single group may be a class without its outlier. So may one pair in each of two classes of
    # three samples.
    return groups if sum(len(group) - 1 for group in groups) > 2 and len(groups) > 1 else []
