"""The training and held-out samples of every fit of a study."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from time import monotonic

import numpy as np
import pandas as pd

from sigmeta.cohorts.study import Study
from sigmeta.config.cohort import CohortConfig
from sigmeta.config.study import Evaluation
from sigmeta.evaluation.sample_size import count_outer_folds, require_enough_patients
from sigmeta.outcomes import get_sample_strata, require_trainable
from sigmeta.stats.folds import assign_folds, derive_seed, encode_combinations, sample_patients
from sigmeta.utils.arrays import Array, Ints, Mask
from sigmeta.utils.errors import InputError

log = logging.getLogger(__name__)

FINAL_SPLIT_NAME = "final"
_PROGRESS_INTERVAL_SECONDS = 5
_MAX_PAIRS = 5000


@dataclass(frozen=True)
class Split:
    """Row indices of one fit. The final split uses all training rows and gives the saved model."""

    name: str
    train: Ints
    held_out: dict[str, Ints]  # by evaluation name
    is_compared: bool = False  # whether smaller panels and random gene sets are also scored


def draw_test_samples(study: Study, entries: list[CohortConfig], seed: int) -> Study:
    """Give the role `test` to each cohort's `test_fraction` of patients."""
    samples, outcome = study.samples.copy(), study.outcome
    for entry in entries:
        if entry.test_fraction:
            entry_samples = samples[samples["cohort"].isin(entry.cohort_names)]
            strata = encode_combinations(
                get_sample_strata(outcome, entry_samples), entry_samples["cohort"].to_numpy(str)
            )
            rng = np.random.default_rng(derive_seed(seed, "test", entry.name))
            is_drawn = sample_patients(
                entry_samples["patient"].to_numpy(str), strata, entry.test_fraction, rng
            )
            if not is_drawn.any():
                raise InputError(
                    f"Cohort '{entry.name}': `test_fraction: {entry.test_fraction}` holds out no "
                    f"patient of {entry_samples['patient'].nunique()}. Raise it or remove it."
                )
            is_test = samples["patient"].isin(entry_samples["patient"][is_drawn]) & (
                samples["role"] == "train"
            )
            samples.loc[is_test, "role"] = "test"
    return replace(study, samples=samples)


def make_final_split(study: Study) -> Split:
    """Return the split that trains on all training rows and scores every role."""
    rows = study.get_role_rows("train")
    y = study.outcome.encode_response(study.samples.iloc[rows])
    require_trainable(study.outcome, y, study.cohorts[rows])
    scored = {
        "training": rows,
        "test": study.get_role_rows("test"),
        "validation": study.get_role_rows("validation"),
    }
    return Split(
        FINAL_SPLIT_NAME,
        rows,
        {name: role_rows for name, role_rows in scored.items() if len(role_rows)},
        True,
    )


def make_splits(study: Study, plan: Evaluation, seed: int) -> list[Split]:
    """Return the final split, then the cross-validation and leave-one-cohort-out splits."""
    splits, rows, outcome = [make_final_split(study)], study.get_role_rows("train"), study.outcome
    samples = study.samples.iloc[rows]
    y, cohorts = outcome.encode_response(samples), study.cohorts[rows]
    patients, strata = samples["patient"].to_numpy(str), outcome.assign_strata(y)
    require_enough_patients(study.samples, outcome)
    plan = plan.model_copy(update={"folds": count_outer_folds(study.samples, outcome, plan.folds)})

    def make_split(name: str, evaluation: str, held_out: Mask) -> Split:
        train = ~np.isin(patients, patients[held_out])
        for cohort in np.unique(cohorts[train]):
            in_cohort = cohorts == cohort
            if outcome.find_missing_strata(y[train & in_cohort]):
                train &= ~in_cohort
        return Split(name, rows[train], {evaluation: rows[held_out]})

    rng = np.random.default_rng(derive_seed(seed, "cv"))
    for number, held_out in enumerate(
        _iter_held_out_masks(patients, strata, cohorts, plan, rng), 1
    ):
        splits.append(make_split(f"cv-{number}", "cv", held_out))
    origins = samples["origin"].to_numpy(str)
    names = list(dict.fromkeys(origins))
    for name in names if plan.leave_one_cohort_out and len(names) > 1 else []:
        origin_cohorts = np.unique(cohorts[origins == name])
        title = f"without-{origin_cohorts[0] if len(origin_cohorts) == 1 else name}"
        # An origin that has every patient of the study leaves no training sample.
        if not np.isin(patients, patients[origins == name]).all():
            splits.append(make_split(title, "leave_one_cohort_out", origins == name))
    # Compare on the final split, and on the leave-one-cohort-out splits or else the `cv` splits.
    return [
        replace(
            split,
            is_compared=split.name == FINAL_SPLIT_NAME
            or split.held_out.keys() == splits[-1].held_out.keys(),
        )
        for split in splits
    ]


def iter_block_splits(splits: list[Split], block: int, jobs: int) -> Iterator[Split]:
    """Yield every `jobs`-th split from index `block`, and log progress."""
    block_splits, last_log_time = splits[block::jobs], monotonic()
    for done_count, split in enumerate(block_splits):
        if monotonic() > last_log_time + _PROGRESS_INTERVAL_SECONDS:
            log.info("%d of %d splits done", done_count, len(block_splits))
            last_log_time = monotonic()
        yield split


def tabulate_splits(splits: list[Split], study: Study) -> pd.DataFrame:
    """Return a row for each sample in each split, with its `part`."""
    ids = study.samples[["cohort", "sample"]]
    parts = [
        ids.iloc[rows].assign(split=split.name, part=part)
        for split in splits
        for part, rows in {"train": split.train, **split.held_out}.items()
        if part != "training"
    ]
    return pd.concat(parts)[["split", "part", "cohort", "sample"]]


def _iter_held_out_masks(
    patients: Array, strata: Array, cohorts: Array, plan: Evaluation, rng: np.random.Generator
) -> Iterator[Mask]:
    cells = encode_combinations(strata, cohorts)
    if plan.scheme == "folds":
        for _ in range(plan.round_count):
            yield from assign_folds(patients, cells, plan.folds, rng) == np.c_[: plan.folds]
    elif plan.scheme == "repeated_splits":
        if (patient_count := len(set(patients))) * plan.test_fraction < 1:
            raise InputError(
                f"`evaluation: test_fraction` is {plan.test_fraction:g}, which holds out no "
                f"patient of {patient_count} (linked duplicates count as one). Raise it."
            )
        for _ in range(plan.round_count):
            yield sample_patients(patients, cells, plan.test_fraction, rng)
    elif plan.scheme == "leave_one_out":
        yield from (patients == patient for patient in dict.fromkeys(patients))
    elif plan.scheme == "leave_pair_out":
        groups = [dict.fromkeys(patients[strata == stratum]) for stratum in np.unique(strata)]
        if (count := sum(len(a) * len(b) for a, b in combinations(groups, 2))) > _MAX_PAIRS:
            raise InputError(
                f"`leave_pair_out` would take {count:,} fits, and the limit is {_MAX_PAIRS:,}. "
                "It is meant for small studies: use `scheme: folds`."
            )
        pairs = (sorted((i, j)) for a, b in combinations(groups, 2) for i in a for j in b)
        yield from (np.isin(patients, pair) for pair in dict.fromkeys(map(tuple, pairs)))
