"""Synthetic studies in which subjects are measured several times, and outcomes are noise."""

from dataclasses import replace

import numpy as np
import pandas as pd

from tests.factories import make_synthetic_study, replace_sample_columns

GENE_COUNT = 600


def make_replicated_study(
    subject_count, replicate_count, correlation, cohort_count, classes=("a", "b"), seed=0
):
    """Return a study with no patient declared, and each row's subject.

    Replicate i of every subject is in cohort i % `cohort_count`.
    """
    study = make_synthetic_study((subject_count,), GENE_COUNT, effect=0, classes=classes, seed=seed)
    rng = np.random.default_rng(seed + 1)
    cohorts = np.repeat(np.sort(np.arange(replicate_count) % cohort_count), subject_count)
    subjects = np.tile(np.arange(subject_count), replicate_count)
    X = (
        rng.normal(8, 2, GENE_COUNT)
        + rng.normal(0, 0.5, (cohort_count, GENE_COUNT))[cohorts]
        + np.sqrt(correlation) * rng.normal(size=(subject_count, GENE_COUNT))[subjects]
        + np.sqrt(1 - correlation) * rng.normal(size=(len(subjects), GENE_COUNT))
    )
    ids, names = [f"S{row}" for row in range(len(X))], [f"C{index}" for index in cohorts]
    samples = study.samples.iloc[subjects].reset_index(drop=True)
    study = replace(study, X=X, samples=samples, fields=pd.DataFrame(index=samples.index))
    return replace_sample_columns(
        study, sample=ids, patient=ids, cohort=names, origin=names
    ), subjects


def make_two_platform_study(subject_count, correlation, id_format, classes=("a", "b")):
    """Return two cohorts of the same subjects under the same sample IDs, and each row's subject."""
    study, subjects = make_replicated_study(subject_count, 2, correlation, 2, classes)
    return replace_sample_columns(
        study, sample=[id_format.format(subject) for subject in subjects]
    ), subjects
