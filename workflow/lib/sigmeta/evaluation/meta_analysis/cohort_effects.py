"""The effects of all cohorts side by side, with each patient counted once."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sigmeta.evaluation.meta_analysis.design import (
    Observations,
    encode_covariates,
    select_known_covariates,
)
from sigmeta.evaluation.meta_analysis.effects import Contrast
from sigmeta.outcomes import get_sample_strata
from sigmeta.outcomes.base import OutcomeTrainer
from sigmeta.utils.arrays import Floats, Ints, Mask
from sigmeta.utils.text import format_count, format_list


@dataclass(frozen=True)
class CohortDesign:
    """The samples of one cohort that are analysed."""

    is_included: Mask  # of the cohort's samples: those with known covariates
    rows: Ints  # the included samples' indices among all cohorts' samples
    patients: Ints  # their patients, numbered over all cohorts
    covariates: Floats  # (included samples, columns)


@dataclass(frozen=True)
class EffectMatrix:
    """One contrast's estimates. Arrays are (cohorts, features), and NaN where there is none."""

    cohorts: pd.Index
    features: pd.Index
    effects: Floats
    variances: Floats
    fold_changes: Floats | None  # for classes


def make_cohort_designs(
    samples: pd.DataFrame, outcome: OutcomeTrainer, covariates: pd.DataFrame | None
) -> tuple[dict[str, CohortDesign], list[str]]:
    """Return each cohort's design, and notes on the covariates and samples that it omits.

    Samples with a missing covariate are omitted, since imputing it would leave them confounded.
    """
    covariates = pd.DataFrame(index=samples.index) if covariates is None else covariates
    patients = pd.factorize(samples["patient"], sort=True)[0]
    strata, designs, notes = get_sample_strata(outcome, samples), {}, []
    for name in samples["cohort"].unique():
        rows = np.flatnonzero(samples["cohort"] == name)
        known = select_known_covariates(covariates.iloc[rows], strata[rows])
        is_included = known.notna().all(axis=1).to_numpy()
        rows = rows[is_included]
        designs[name] = CohortDesign(
            is_included, rows, patients[rows], encode_covariates(known[is_included])
        )
        if len(unknown := covariates.columns.difference(known.columns)):
            notes.append(
                f"Cohort '{name}' is not adjusted for {format_list(unknown)}, which too few of "
                "its samples have."
            )
        if omitted_count := int((~is_included).sum()):
            notes.append(
                f"Cohort '{name}': omitted {format_count(omitted_count, 'sample')} with a missing "
                "covariate."
            )
    return designs, notes


def estimate_cohort_effects(
    values: Mapping[str, pd.DataFrame], designs: Mapping[str, CohortDesign], contrast: Contrast
) -> tuple[EffectMatrix, list[str]]:
    """Estimate the effects of each cohort's `values` (samples, features), and return notes.

    A patient who is in several cohorts counts, for each feature, in the largest that estimates it.
    """
    cohorts = pd.Index(list(designs))
    features = pd.Index(
        sorted({name for table in values.values() for name in table.columns.tolist()}), dtype=str
    )
    results, notes = np.full((3, len(cohorts), len(features)), np.nan), []
    patients = {name: np.unique(design.patients) for name, design in designs.items()}
    is_shared = np.bincount(np.concatenate(list(patients.values()))) > 1
    counted_features: dict[int, Mask] = {}  # by shared patient
    for name in sorted(designs, key=lambda name: (-len(patients[name]), name)):
        design, columns = designs[name], features.get_indexer(values[name].columns)
        observations = Observations(
            values[name].to_numpy(float)[design.is_included],
            contrast.response[design.rows],
            design.covariates,
            design.patients,
        )
        recounted = counted_features.keys() & set(design.patients.tolist())
        for row in np.flatnonzero(np.isin(design.patients, list(recounted))):
            observations.values[row, counted_features[design.patients[row]][columns]] = np.nan
        is_observed = ~np.isnan(observations.values)
        is_omitted = np.zeros(len(design.rows), bool)
        if (has_values := is_observed.any(axis=1)).any():
            measured = observations if has_values.all() else observations.select_rows(has_values)
            results[:, cohorts.get_loc(name), columns] = contrast.estimate_effects(measured)
            is_omitted[has_values] = contrast.find_omitted_samples(measured)
        is_estimated = np.isfinite(results[0, cohorts.get_loc(name), columns])
        for row in np.flatnonzero(is_shared[design.patients] & ~is_omitted):
            mask = counted_features.setdefault(design.patients[row], np.zeros(len(features), bool))
            mask[columns] |= is_estimated & is_observed[row]
        if recounted:
            notes.append(
                f"Cohort '{name}' shares {format_count(len(recounted), 'patient')} with other "
                "cohorts. Each counts once for each gene, in the largest cohort that tests it."
            )
        if not is_estimated.any():
            notes.append(_describe_omitted_cohort(name, contrast, design))
        elif is_omitted.any():
            sample_names = values[name].index[design.is_included][is_omitted].astype(str)
            notes.append(_describe_omitted_samples(name, contrast, sample_names))
    effects, variances, slopes = results
    fold_changes = slopes if contrast.has_fold_change else None
    return EffectMatrix(cohorts, features, effects, variances, fold_changes), notes


def _describe_omitted_samples(name: str, contrast: Contrast, sample_names: pd.Index) -> str:
    class_clause = f" for class '{contrast.name}'" if contrast.name else ""
    return (
        f"Cohort '{name}' has too few pairs or unpaired patients to test both{class_clause}: "
        f"omitted {format_count(len(sample_names), 'sample')} ({format_list(sample_names)})."
    )


def _describe_omitted_cohort(name: str, contrast: Contrast, design: CohortDesign) -> str:
    subject = f"class '{contrast.name}'" if contrast.name else "the outcome"
    covariate_clause = ", or its covariates determine the outcome" * bool(design.covariates.size)
    return (
        f"Cohort '{name}' gives no effects for {subject}: it has too few patients or events to "
        f"compare, or no gene that varies{covariate_clause}."
    )
