"""Replicate groups of any size are linked or refused, and declared patients are respected."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sigmeta import InputError, SignatureModel, evaluate_cohorts
from sigmeta.evaluation.audits.study import audit_duplicate_samples
from sigmeta.training.duplicates import link_duplicates
from tests.factories import (
    get_study_classes,
    make_expression_frame,
    make_synthetic_study,
    replace_sample_columns,
    write_cohorts,
)
from tests.invariants.test_no_leakage import QUICK_SETTINGS, evaluate_frames, over_outcomes
from tests.real_studies import load_study
from tests.replicates import make_replicated_study

SEEDS = st.integers(0, 99)


def make_uneven_study(run_counts, correlation, classes=("a", "b"), seed=0):
    """Return one cohort with `run_counts[i]` samples of subject i, and each row's subject."""
    study, subjects = make_replicated_study(
        len(run_counts), max(run_counts), correlation, 1, classes, seed
    )
    is_kept = np.arange(len(subjects)) // len(run_counts) < np.array(run_counts)[subjects]
    samples = study.samples[is_kept].reset_index(drop=True)
    return replace(study, X=study.X[is_kept], samples=samples, fields=samples[[]]), subjects[
        is_kept
    ]


def make_plate_study():
    """Return 96 training and 48 validation patients on 12 plates, with both labels on each."""
    study = make_synthetic_study((96, 48), 500, validation=1)
    plates = np.r_[np.arange(96) // 8, np.arange(48) // 4]
    study.X[:] += np.random.default_rng(1).normal(0, 0.8, (12, 500))[plates]
    return study


def load_from_files(study, directory, **keys):
    entries = [entry | keys for entry in write_cohorts(study, directory)]
    return load_study(
        directory, {"name": "s", "classes": get_study_classes(study), "cohorts": entries}
    )


def assert_patients_are_subjects(study, subjects):
    patients = study.samples["patient"].to_numpy(str)
    np.testing.assert_array_equal(patients[:, None] == patients, subjects[:, None] == subjects)


@pytest.mark.parametrize(
    ("run_counts", "correlation"),
    [
        ([4, 4, 1, 1] * 2, 0.98),
        ([4, 2, 2, 1, 4, 2, 2], 0.98),
        ([4, 1, 1, 1, 1] * 2, 0.98),
        ([20, *[1] * 12], 0.98),
        ([3, 3, 12, 3, 3, 12, 3, 3], 0.85),
    ],
)
@settings(max_examples=5)
@given(seed=SEEDS)
def test_groups_with_a_fifth_of_their_cohort_are_linked(run_counts, correlation, seed):
    study, subjects = make_uneven_study(run_counts, correlation, seed=seed)
    assert_patients_are_subjects(link_duplicates(study)[0], subjects)


@over_outcomes
@pytest.mark.parametrize(
    ("run_counts", "correlation"), [([4] * 5, 0.98), ([6] * 5, 0.85), ([4, 4, 1, 1] * 2, 0.85)]
)
def test_groups_that_may_be_subjects_or_subtypes_are_refused(classes, run_counts, correlation):
    study, _ = make_uneven_study(run_counts, correlation, classes)
    with pytest.raises(InputError, match=r"'C0' .* ambiguous .* `patient_field`"):
        evaluate_frames(study)


def test_declared_patients_resolve_the_ambiguity(tmp_path):
    study, _ = make_uneven_study([4] * 4, 0.98)
    with pytest.raises(InputError, match="ambiguous"):
        load_from_files(study, tmp_path)
    loaded = load_from_files(study, tmp_path, patient_field="patient")
    assert loaded.samples["patient"].nunique() == 16


@pytest.mark.parametrize("classes", [("a", "b"), ("a", "b", "c")])
@pytest.mark.parametrize("run_count", [3, 8])
def test_one_tight_group_per_class_is_accepted(tmp_path, classes, run_count):
    study, subjects = make_uneven_study([run_count] * len(classes), 0.98, classes)
    assert load_from_files(study, tmp_path).samples["patient"].nunique() == len(subjects)


def test_a_few_tissues_with_both_labels_are_accepted(tmp_path):
    study, _ = make_uneven_study([8] * 4, 0.98)
    study = replace_sample_columns(study, label=np.repeat(["a", "b"], 16))
    assert load_from_files(study, tmp_path).samples["patient"].nunique() == 32


def test_plates_do_not_override_declared_patients_in_the_workflow(tmp_path):
    loaded = load_from_files(make_plate_study(), tmp_path, patient_field="patient")
    assert loaded.samples["patient"].nunique() == 144


def test_plates_do_not_override_declared_patients_in_python():
    study = make_plate_study()
    y, patients = (study.samples[name].to_numpy(str) for name in ("label", "patient"))
    tables = evaluate_cohorts(
        make_expression_frame(study),
        y,
        study.cohorts,
        patients=patients,
        validation="C1",
        **QUICK_SETTINGS,
    ).tables
    assert "validation" in set(tables["estimate"]["evaluation"])
    assert not tables["audits"].set_index("audit")["worrying"]["Duplicate samples"]


def test_plates_do_not_override_declared_patients_in_signature_model():
    """Undeclared, each class of three plates would be three patients."""
    study = make_synthetic_study((48,), 500)
    plates = np.arange(48) // 8
    study.X[:] += np.random.default_rng(1).normal(0, 0.8, (6, 500))[plates]
    model = SignatureModel("m_elastic_net", lambda1_count=4, tuning_folds=4)
    declared, undeclared = (
        model.fit(make_expression_frame(study), plates % 2, patients=patients)
        .fit_.tuning["cost"]
        .min()
        for patients in (np.arange(48), None)
    )
    assert declared < undeclared / 2


@pytest.mark.parametrize("classes", [("a", "b"), ("a", "b", "c")])
def test_a_rare_class_is_not_linked_as_a_weakly_correlated_group(classes):
    study, _ = make_uneven_study([*[1] * 54, *[6] * (len(classes) - 1)], 0.5, classes)
    assert link_duplicates(study)[1] == []


@pytest.mark.parametrize("run_counts", [[2] * 4, [3] * 12, [4, 4, 1, 1] * 2])
def test_near_identical_samples_of_different_declared_patients_are_linked(tmp_path, run_counts):
    study, subjects = make_uneven_study(run_counts, 0.98)
    loaded = load_from_files(study, tmp_path, patient_field="patient")
    assert_patients_are_subjects(loaded, subjects)


def test_missing_patient_ids_declare_nothing(tmp_path):
    study, subjects = make_uneven_study([3] * 24, 0.4)
    loaded = load_from_files(
        replace_sample_columns(study, patient="NA"), tmp_path, patient_field="patient"
    )
    assert_patients_are_subjects(loaded, subjects)


def test_patients_declared_under_two_origins_can_be_linked(tmp_path):
    study, subjects = make_replicated_study(30, 2, 0.5, 2)
    loaded = load_from_files(study, tmp_path, patient_field="patient")
    assert_patients_are_subjects(loaded, subjects)


@settings(max_examples=8)
@given(seed=SEEDS, run_count=st.integers(3, 6))
def test_a_few_weakly_correlated_groups_are_linked(seed, run_count):
    study, subjects = make_uneven_study([*[1] * 54, *[run_count] * 6], 0.5, seed=seed)
    patients = link_duplicates(study)[0].samples["patient"].to_numpy(str)
    pairs = set(zip(patients, subjects, strict=True))
    assert len(pairs) == len(set(patients)), "different subjects were linked"
    assert len(pairs) <= 60 + run_count - 1, "more than one group's worth of runs was missed"


def test_the_audit_states_its_detection_limit_and_how_to_undo_a_link():
    passed, warned = (
        audit_duplicate_samples(*link_duplicates(study), study.outcome).message
        for study in (make_synthetic_study(), make_plate_study())
    )
    assert "correlate at 0.95" in passed and "Weaker" in passed
    assert "different patients, set `patient_field`" in warned
