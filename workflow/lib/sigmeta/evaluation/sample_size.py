"""Limits that the training patient count puts on a study, its fold count and its conclusions."""

from math import ceil

import pandas as pd

from sigmeta.evaluation.findings import Finding
from sigmeta.outcomes import get_sample_strata
from sigmeta.outcomes.base import OutcomeTrainer
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import format_count, format_list

_MIN_TUNING_PATIENT_COUNT = 2  # of each stratum, in every outer training set
# Patients of each stratum. With 9, even a perfect sensitivity has a 95% lower limit of 0.66.
_MIN_INFORMATIVE_PATIENT_COUNT = 10


def count_training_patients(
    samples: pd.DataFrame, outcome: OutcomeTrainer, column: str = "patient"
) -> pd.Series:
    """Return the number of distinct `column` values in each stratum that training requires."""
    training = samples[samples["role"] == "train"]
    counts = training[column].groupby(get_sample_strata(outcome, training)).nunique()
    return counts.reindex(outcome.required_strata, fill_value=0)


def count_outer_folds(samples: pd.DataFrame, outcome: OutcomeTrainer, requested_count: int) -> int:
    """Return the fold count nearest to `requested_count` that the training patients allow.

    Every fold holds out a patient of each stratum, and leaves enough of them for tuning.
    """
    patient_count = int(count_training_patients(samples, outcome).min())
    min_count = ceil(patient_count / max(patient_count - _MIN_TUNING_PATIENT_COUNT, 1))
    return min(max(requested_count, min_count), patient_count)


def require_enough_patients(samples: pd.DataFrame, outcome: OutcomeTrainer) -> None:
    """Raise an InputError if a stratum has too few training patients for nested tuning."""
    counts = count_training_patients(samples, outcome)
    if counts.min() <= _MIN_TUNING_PATIENT_COUNT:
        raise InputError(
            f"Too few samples: '{counts.idxmin()}' has "
            f"{format_count(counts.min(), 'training patient')}"
            f", and tuning within held-out folds needs {_MIN_TUNING_PATIENT_COUNT + 1}."
            f"{_describe_linking(samples, outcome, str(counts.idxmin()))} Add samples or cohorts."
        )


def audit_sample_size(samples: pd.DataFrame, outcome: OutcomeTrainer) -> list[Finding]:
    """Return a warning if a stratum has too few training patients, and otherwise no finding."""
    counts = count_training_patients(samples, outcome)
    if (min_count := int(counts.min())) >= _MIN_INFORMATIVE_PATIENT_COUNT:
        return []
    text = (
        "Few training patients "
        f"({', '.join(f"{count} '{stratum}'" for stratum, count in counts.items())}) allow "
        f"at most {min_count} folds. "
        "A cross-validated estimate can then be far from chance on noise, and the "
        "selected genes are unstable."
        f"{_describe_linking(samples, outcome, str(counts.idxmin()))}"
    )
    return [Finding("Sample size", True, text, advice="Validate the signature on another cohort.")]


def _describe_linking(samples: pd.DataFrame, outcome: OutcomeTrainer, stratum: str) -> str:
    """Return a sentence if `link_duplicates` lowered the patient count of `stratum`."""
    if "declared_patient" not in samples:
        return ""
    linked_count, declared_count = (
        count_training_patients(samples, outcome, column)[stratum]
        for column in ("patient", "declared_patient")
    )
    if linked_count == declared_count:
        return ""
    training = samples[samples["role"] == "train"]
    groups = [
        " = ".join(group["sample"])
        for _, group in training[get_sample_strata(outcome, training) == stratum].groupby("patient")
        if group["declared_patient"].nunique() > 1
    ]
    return (
        f" The input has {declared_count} patients of '{stratum}', but the duplicate check linked "
        f"samples that appear to be one patient's: {format_list(groups)}."
    )
