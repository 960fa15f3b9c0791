"""Stratified folds and samples that keep all rows of a patient together, and derived seeds."""

import zlib

import numpy as np

from sigmeta.utils.arrays import Array, Ints, Mask


def assign_folds(
    patient_ids: Array, strata: Array, fold_count: int, rng: np.random.Generator
) -> Ints:
    """Return each row's fold index. Patients are assigned round-robin, stratum by stratum.

    `patient_ids` and `strata` have shape (rows,).
    """
    return _shuffle_patients_by_stratum(patient_ids, strata, rng) % fold_count


def sample_patients(
    patient_ids: Array, strata: Array, fraction: float, rng: np.random.Generator
) -> Mask:
    """Return a row mask that selects `fraction` of the patients, stratified by `strata`.

    Rows with equal `patient_ids` have the same mask value.
    """
    patient_index = _shuffle_patients_by_stratum(patient_ids, strata, rng)
    return np.round((patient_index + 1) * fraction) > np.round(patient_index * fraction)


def _shuffle_patients_by_stratum(
    patient_ids: Array, strata: Array, rng: np.random.Generator
) -> Ints:
    """Return, for each row, its patient's index in a random order of the patients.

    Patients whose rows have the same combination of strata are consecutive in that order.
    """
    _, patient_code = np.unique(patient_ids, return_inverse=True)
    _, stratum_code = np.unique(strata, return_inverse=True)
    has_stratum = np.zeros((patient_code.max() + 1, stratum_code.max() + 1), bool)
    has_stratum[patient_code, stratum_code] = True
    _, combination_code = np.unique(has_stratum, axis=0, return_inverse=True)
    return np.argsort(np.lexsort((rng.random(len(combination_code)), combination_code)))[
        patient_code
    ]


def encode_combinations(*columns: Array) -> Ints:
    """Return each row's code for its combination of `columns`, numbered in lexicographic order."""
    codes = np.column_stack([np.unique(column, return_inverse=True)[1] for column in columns])
    return np.unique(codes, axis=0, return_inverse=True)[1]


def derive_seed(seed: int, *names: object) -> int:
    """Return a seed that depends only on `seed` and `names`, not on execution order or host."""
    return zlib.crc32(" ".join(map(str, (seed, *names))).encode())
