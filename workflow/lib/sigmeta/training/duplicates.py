"""Linking samples of one patient, which would otherwise leak between training and testing."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import combinations

import numpy as np
import pandas as pd

from sigmeta.cohorts.study import SharedIds, Study
from sigmeta.training.similarity import (
    ERROR_RATE,
    MIN_CLUSTER_COUNT,
    DeclaredPatients,
    Pair,
    Profiles,
    compute_id_p_value,
    find_replicates,
)
from sigmeta.utils.arrays import Array, Floats, Mask, select_masked_columns
from sigmeta.utils.graphs import label_components
from sigmeta.utils.text import normalise_value

_MIN_GENE_FRACTION = 0.8  # of the study's genes; a cohort with fewer is searched separately
_MIN_POWERED_FRACTION = 0.5  # of a cohort's rows, for the cohort to count as tested
_MIN_IDENTICAL_VALUE_COUNT = 10  # rows with fewer finite values may be identical by chance


@dataclass
class _SearchResult:
    pairs: set[Pair] = field(default_factory=set)
    tested_cohorts: set[str] = field(default_factory=set)  # in which the replicate test has power
    shared_ids: list[SharedIds] = field(default_factory=list)


def link_duplicates(study: Study) -> tuple[Study, list[Pair]]:
    """Give linked samples one `patient`. Return the study, and the undeclared pairs of rows.

    Rows whose `role` is "train" are linked using only training rows, so that no other row changes
    a fold. `test_fraction` is drawn afterwards, so its samples count as training rows. A held-out
    patient who is linked to a training sample takes its `patient`, and such a pair has the training
    row first.
    """
    declared, patient_ids = pd.factorize(study.samples["patient"])
    is_training = (study.samples["role"] == "train").to_numpy()
    training = _search_study(study, is_training, is_training)
    held_out = _search_study(study, np.ones_like(is_training), ~is_training)
    train_test_pairs = sorted(
        (a, b) if is_training[a] else (b, a) for a, b in held_out.pairs if is_training[[a, b]].any()
    )
    held_out_pairs = sorted((a, b) for a, b in held_out.pairs if not is_training[[a, b]].any())

    training_patient, held_out_patient = (
        label_components(len(patient_ids), {(declared[a], declared[b]) for a, b in pairs})[declared]
        for pairs in (training.pairs, held_out_pairs)
    )
    is_trained_on = np.isin(declared, declared[is_training])
    replacements = {
        held_out_patient[b]: training_patient[a]
        for a, b in [*train_test_pairs, *((row, row) for row in np.flatnonzero(is_trained_on))]
    }
    patient = np.where(
        is_training, training_patient, [replacements.get(code, code) for code in held_out_patient]
    )
    tested_cohorts = training.tested_cohorts | held_out.tested_cohorts
    linked = replace(
        study,
        samples=study.samples.assign(
            patient=patient_ids[patient], declared_patient=patient_ids[declared]
        ),
        linkage=replace(
            study.linkage,
            untested_cohorts=[name for name in study.cohort_names if name not in tested_cohorts],
            shared_ids=list(dict.fromkeys(training.shared_ids + held_out.shared_ids)),
        ),
    )
    pairs = sorted(training.pairs) + held_out_pairs + train_test_pairs
    return linked, [(a, b) for a, b in pairs if declared[a] != declared[b]]


def _search_study(study: Study, is_included: Mask, is_query: Mask) -> _SearchResult:
    """Search the `is_included` rows for links that involve an `is_query` row.

    A cohort that lacks many genes gets a separate search, so other searches keep those genes.
    """
    cohorts, result = study.cohorts, _SearchResult()
    if not is_query.any():
        return result
    panel_masks = [
        mask
        for name in np.unique(cohorts[is_included])
        if np.isfinite(study.X[mask := is_included & (cohorts == name)]).any(axis=0).mean()
        < _MIN_GENE_FRACTION
    ]
    is_complete = is_included & ~np.any(panel_masks, axis=0)
    for mask in [is_complete, *panel_masks]:
        # A panel is searched against the complete cohorts, of which some may be the query.
        if is_query[is_complete | mask].any() and mask.any():
            _search_rows(study, is_complete | mask, mask, is_query, result)
    return result


def _search_rows(
    study: Study, is_included: Mask, is_required: Mask, is_query: Mask, result: _SearchResult
) -> None:
    """Add to `result` the links that have both an `is_required` and an `is_query` row."""
    rows = np.flatnonzero(is_included)
    X, cohorts = study.X if is_included.all() else study.X[rows], study.cohorts[rows]
    is_required, is_query = is_required[rows], is_query[rows]
    # Only the number of classes in the config is read, and no sample's outcome.
    class_count = len(study.outcome.stratum_names)
    cluster_count = max(MIN_CLUSTER_COUNT, class_count)
    pairs = _find_identical_rows(X, cohorts)
    if profiles := Profiles.embed_samples(X, cohorts):
        declared = DeclaredPatients(
            study.samples["patient"].to_numpy(str)[rows],
            study.linkage.get_patient_scopes(study.samples)[rows],
        )
        replicates, has_power = find_replicates(profiles, cohorts, class_count, declared)
        pairs |= replicates
        power = pd.Series(has_power).groupby(cohorts).mean()
        result.tested_cohorts |= set(power.index[power >= _MIN_POWERED_FRACTION]) & set(
            cohorts[is_required & is_query]
        )
    for shared_ids, id_pairs in _check_shared_ids(
        study.samples.iloc[rows], profiles, cluster_count
    ):
        is_member = np.isin(cohorts, shared_ids.cohorts)
        if is_required[is_member].any() and is_query[is_member].any():
            result.shared_ids.append(shared_ids)
            pairs |= id_pairs
    result.pairs |= {
        (int(rows[a]), int(rows[b]))
        for a, b in pairs
        if is_required[[a, b]].any() and is_query[[a, b]].any()
    }


def _find_identical_rows(X: Floats, cohorts: Array) -> set[Pair]:
    is_finite = np.isfinite(X)
    is_common = np.all([is_finite[cohorts == name].any(axis=0) for name in set(cohorts)], axis=0)
    first_rows: dict[int, int] = {}
    pairs = {
        (first_rows.setdefault(hash(values.tobytes()), row), row)
        for row, values in enumerate(select_masked_columns(X, is_common))
        if np.isfinite(values).sum() >= _MIN_IDENTICAL_VALUE_COUNT
    }
    return {(a, b) for a, b in pairs if a != b}


def _check_shared_ids(
    samples: pd.DataFrame, profiles: Profiles | None, cluster_count: int
) -> Iterator[tuple[SharedIds, set[Pair]]]:
    """Test each pair of cohorts with equal IDs, and yield the pairs of rows to link."""
    patients = samples["patient"].to_numpy(str)
    local_patients = map(str.removeprefix, patients, samples["origin"] + "/", strict=True)
    id_codes = [
        pd.factorize(np.array([normalise_value(name) for name in names]))[0]
        for names in (local_patients, samples["sample"])
    ]
    members = sorted(samples.groupby("cohort").indices.items(), key=lambda item: len(item[1]))
    candidates = [
        (tuple(sorted((str(name), str(other_name)))), rows, columns, codes)
        for (name, rows), (other_name, columns) in combinations(members, 2)
        for codes in id_codes[: 1 if np.array_equal(*id_codes) else 2]
        # IDs that are already one patient, by `origin` or a TCGA barcode, need no test.
        if (
            np.isin(codes[rows], codes[columns]) & ~np.isin(patients[rows], patients[columns])
        ).any()
    ]
    for names, rows, columns, codes in candidates:
        unique_rows = rows[np.unique(codes[rows], return_index=True)[1]]
        unique_rows = unique_rows[np.isin(codes[unique_rows], codes[columns])]
        p_value = min_p_value = 1.0
        if profiles:
            p_value, min_p_value = compute_id_p_value(
                profiles.marginal[unique_rows] @ profiles.marginal[columns].T,
                codes[unique_rows, None] == codes[columns],
                cluster_count,
            )
        is_linked = p_value <= ERROR_RATE
        matches = np.argwhere((codes[rows, None] == codes[columns]) & is_linked)
        yield (
            SharedIds(names, len(unique_rows), is_linked, has_power=min_p_value <= ERROR_RATE),
            {(min(rows[a], columns[b]), max(rows[a], columns[b])) for a, b in matches},
        )
