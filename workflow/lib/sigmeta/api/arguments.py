"""From the data frames of a Python call to the cohorts and config that the workflow has."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sigmeta.cohorts.cohort import Cohort
from sigmeta.cohorts.non_expression.dataframe import resolve_frame_columns
from sigmeta.config.load import validate_section
from sigmeta.config.study import StudyConfig
from sigmeta.inference.reading import get_outcome_keys
from sigmeta.outcomes.arguments import infer_outcome
from sigmeta.utils.arrays import convert_group_names, normalise_patient_ids
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import format_list
from sigmeta.utils.validation import (
    align_argument_rows,
    align_cohort_labels,
    format_sample_names,
    require_log_scale,
    validate_training_frame,
)


def convert_frame_arguments(
    source: str,
    X: pd.DataFrame,
    y: ArrayLike,
    cohorts: ArrayLike,
    *,
    classes: Sequence[Any] | None,
    patients: ArrayLike | None,
    covariates: pd.DataFrame | None,
    ignore: Sequence[str] | str,
    keep: Sequence[str] | str,
    validation: Sequence[str] | str | None = None,
    settings: Mapping[str, Any] = frozendict(),
) -> tuple[list[Cohort], StudyConfig]:
    """Validate the arguments that `evaluate_cohorts` documents. `source` names the caller."""
    X, boundary_columns = resolve_frame_columns(X, ignore, keep)
    X = validate_training_frame(X)
    row_arguments = {"y": y, "patients": patients, "covariates": covariates}
    y, patients, covariates = (align_argument_rows(*pair, X) for pair in row_arguments.items())
    cohorts = align_cohort_labels(cohorts, X)
    outcome, truth, class_labels = infer_outcome(y, classes)
    cohort_names, fields = (
        convert_group_names(cohorts, len(X)),
        pd.DataFrame(covariates, X.index if covariates is None else None),
    )
    validation_names = [] if validation is None else list(map(str, np.atleast_1d(validation)))
    if unknown := [name for name in validation_names if name not in cohort_names]:
        raise InputError(
            f"`validation` has {format_list(unknown)}, which `cohorts` does not. Choose from "
            f"{format_list(np.unique(cohort_names).tolist())}."
        )
    outcome_keys = get_outcome_keys(outcome)
    cohort_entries = [
        {
            "name": name,
            "expression": "X",
            "role": "validation" if name in validation_names else "train",
        }
        | outcome_keys
        for name in dict.fromkeys(cohort_names.tolist())
    ]
    raw_config = {
        "name": "study",
        "classes": class_labels.astype(str).tolist(),
        "cohorts": cohort_entries,
        "covariates": list(map(str, fields.columns)),
    }
    config = validate_section(StudyConfig, {**raw_config, **settings}, source)
    default_ids = cohort_names + "/" + np.array(list(map(str, X.index)))
    patient_ids = normalise_patient_ids(patients, default_ids)
    is_declared = normalise_patient_ids(patients, np.full(len(X), "")) != ""
    samples = truth.assign(
        patient=patient_ids, patient_source=np.where(is_declared, "patients", "")
    )
    cohort_data = _split_cohorts(X, samples, fields, cohort_names)
    for cohort in cohort_data:
        if cohort.name not in validation_names:
            require_log_scale(cohort.expression, f"Cohort '{cohort.name}' of X")
    cohort_data = [replace(cohort, boundary_columns=boundary_columns) for cohort in cohort_data]
    return cohort_data, config


def _split_cohorts(
    X: pd.DataFrame, samples: pd.DataFrame, fields: pd.DataFrame, cohort_names: Any
) -> list[Cohort]:
    """Split the rows of `X`, `samples` and `fields` by cohort, in order of first appearance."""
    field_text = fields.astype(object).where(fields.notna(), "").astype(str).rename(columns=str)
    tables = [
        table.set_axis(format_sample_names(X.index))
        for table in (X, samples.assign(split="train"), field_text)
    ]
    cohorts = []
    for name in dict.fromkeys(cohort_names.tolist()):
        values, cohort_samples, cohort_fields = (table[cohort_names == name] for table in tables)
        if values.index.has_duplicates:
            repeated_names = values.index[values.index.duplicated()].unique().tolist()
            raise InputError(
                f"The index of `X` repeats {format_list(repeated_names)} in cohort '{name}'. "
                "Give each sample of a cohort a unique name."
            )
        values = values.astype(float).where(np.isfinite).dropna(axis=1, how="all")
        cohorts.append(Cohort(name, values, cohort_samples, cohort_fields, {}, name))
    return cohorts
