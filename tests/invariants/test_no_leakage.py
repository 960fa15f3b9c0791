"""No leakage: outcomes that are noise score at chance, however a patient enters twice."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sigmeta import SignatureModel, evaluate_cohorts
from sigmeta.config.study import Evaluation
from sigmeta.evaluation.splits import make_splits
from sigmeta.training.duplicates import link_duplicates
from tests.factories import (
    OUTCOMES,
    get_study_classes,
    make_expression_frame,
    make_synthetic_study,
    replace_sample_columns,
    write_cohorts,
)
from tests.real_studies import load_study
from tests.replicates import make_replicated_study, make_two_platform_study

SEEDS = st.integers(0, 99)
QUICK_SETTINGS = {
    "methods": ["m_elastic_net"],
    "lambda1_count": 4,
    "tuning_folds": 2,
    "evaluation": {"folds": 3, "panel_sizes": []},
}
over_outcomes = pytest.mark.parametrize("classes", OUTCOMES.values(), ids=OUTCOMES)


def evaluate_frames(study, **arguments):
    y = study.samples[study.outcome.truth_columns].squeeze().set_axis(study.samples["sample"])
    return evaluate_cohorts(
        make_expression_frame(study), y, study.cohorts, **QUICK_SETTINGS | arguments
    )


def load_from_files(study, directory):
    entries = write_cohorts(study, directory)
    return load_study(
        directory, {"name": "s", "classes": get_study_classes(study), "cohorts": entries}
    )


def assert_subjects_are_separated(study, subjects):
    _, *splits = make_splits(study, Evaluation(), 1)
    assert len(splits) >= 5
    for split in splits:
        [held_out] = split.held_out.values()
        assert not set(subjects[split.train]) & set(subjects[held_out])


@over_outcomes
@settings(max_examples=6)
@given(
    seed=SEEDS,
    replicate_count=st.integers(2, 8),
    correlation=st.floats(0.55, 0.99),
    cohort_count=st.integers(1, 3),
)
def test_undeclared_replicates_share_a_fold(
    classes, seed, replicate_count, correlation, cohort_count
):
    study, subjects = make_replicated_study(
        24, replicate_count, correlation, cohort_count, classes, seed
    )
    linked, _ = link_duplicates(study)
    assert linked.samples["patient"].nunique() == 24
    assert_subjects_are_separated(linked, subjects)


@over_outcomes
@pytest.mark.parametrize("is_declared", [False, True])
def test_noise_scores_at_chance_in_python(classes, is_declared):
    """Declared patients are too weakly correlated to be found by their values."""
    scores = []
    for seed in range(2):
        design = (2, 0.15, 2) if is_declared else (3, 0.8, 1)
        study, subjects = make_replicated_study(36, *design, classes, seed)
        tables = evaluate_frames(study, patients=subjects if is_declared else None).tables
        assert tables["estimate"]["evaluation"].tolist().count("cv") == 1
        assert "leave_one_cohort_out" not in set(tables["predictions"]["evaluation"])
        scores.append(tables["estimate"].set_index("evaluation")["estimate"]["cv"])
    assert np.mean(scores) < study.outcome.chance + 0.25 * (1 - study.outcome.chance)


@over_outcomes
@pytest.mark.parametrize(
    ("id_format", "correlation"), [("TCGA-AB-{:04}-01A", 0.0), ("donor{}", 0.15)]
)
def test_equal_ids_are_one_patient_in_the_workflow(tmp_path, classes, id_format, correlation):
    study, subjects = make_two_platform_study(40, correlation, id_format, classes)
    assert_subjects_are_separated(load_from_files(study, tmp_path), subjects)


@over_outcomes
@pytest.mark.parametrize("id_format", ["TCGA-AB-{:04}-01A", "donor{}"])
def test_training_patients_are_not_scored_as_validation(classes, id_format):
    study, _ = make_two_platform_study(40, 0.15, id_format, classes)
    tables = evaluate_frames(study, validation="C1").tables
    assert "validation" not in set(tables["predictions"]["evaluation"])
    finding = tables["audits"].set_index("audit").loc["Duplicate samples"]
    assert finding["worrying"] and "Left out of the score" in finding["text"]


@over_outcomes
@settings(max_examples=6)
@given(seed=SEEDS, size=st.sampled_from([12, 30, 60]), effect=st.sampled_from([0, 1, 3, 8]))
def test_unrelated_cohorts_with_equal_ids_and_class_order_stay_unlinked(
    classes, seed, size, effect
):
    study = make_synthetic_study((size, size), effect=effect, classes=classes, seed=seed)
    ids = pd.Series([f"S{row % size}" for row in range(2 * size)])
    study = replace_sample_columns(study, sample=ids, patient=study.samples["origin"] + "/" + ids)
    assert link_duplicates(study)[1] == []


@over_outcomes
@settings(max_examples=3)
@given(seed=SEEDS)
def test_linking_reads_no_outcome(classes, seed):
    study, _ = make_replicated_study(12, 3, 0.4, 1, classes, seed)
    masked = replace_sample_columns(study, **dict.fromkeys(study.outcome.truth_columns, np.nan))
    assert link_duplicates(masked)[1] == link_duplicates(study)[1] != []


@over_outcomes
def test_a_linked_validation_cohort_changes_no_coefficient(classes):
    """The validation rows come first, and each is a mixture of two training samples."""
    study = make_synthetic_study((12, 30, 30), classes=classes)
    study.X[:12] = (study.X[12:24] + study.X[42:54]) / 2
    X, y = make_expression_frame(study), study.samples[study.outcome.truth_columns].squeeze()
    y.index = X.index
    with_validation = evaluate_cohorts(X, y, study.cohorts, validation="C0", **QUICK_SETTINGS)
    without = evaluate_cohorts(X[12:], y[12:], study.cohorts[12:], **QUICK_SETTINGS)
    for name in ("signature", "selection"):
        pd.testing.assert_frame_equal(with_validation.tables[name], without.tables[name])


def test_a_test_fraction_holds_out_all_replicates_of_a_patient(tmp_path):
    study, subjects = make_replicated_study(24, 3, 0.8, 1)
    entries = [entry | {"test_fraction": 0.25} for entry in write_cohorts(study, tmp_path)]
    loaded = load_study(tmp_path, {"name": "s", "classes": ["a", "b"], "cohorts": entries})
    assert len(loaded.get_role_rows("test")) == 18
    assert not set(subjects[loaded.get_role_rows("test")]) & set(
        subjects[loaded.get_role_rows("train")]
    )


def test_all_samples_of_a_held_out_patient_follow_a_duplicate_in_training():
    study = make_synthetic_study((30, 20), validation=1)
    study.X[30] = study.X[0]
    study = replace_sample_columns(study, patient=study.samples["patient"].replace("S31", "S30"))
    assert link_duplicates(study)[0].samples["patient"][[30, 31]].tolist() == ["S0", "S0"]


@over_outcomes
def test_signature_model_keeps_a_patient_of_two_cohorts_in_one_tuning_fold(classes):
    study, subjects = make_replicated_study(48, 2, 0.9, 2, classes)
    y = study.samples[study.outcome.truth_columns].squeeze().set_axis(study.samples["sample"])
    model = SignatureModel("m_elastic_net", lambda1_count=6, tuning_folds=4)
    model.fit(make_expression_frame(study), y, study.cohorts, subjects)
    # The cost is 1 for a guess, and a leak lowers it.
    assert model.fit_.tuning["cost"].min() > 0.75
