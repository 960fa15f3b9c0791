"""No reported score comes from samples that training has seen."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sigmeta.config.cohort import CohortConfig
from sigmeta.config.study import Evaluation, Fitting, StudyConfig
from sigmeta.estimators.path_cv import PathCV
from sigmeta.evaluation.engine import Engine
from sigmeta.evaluation.evidence import summarise_permutation_test
from sigmeta.evaluation.permutations import permute_outcomes, run_permutations
from sigmeta.evaluation.splits import draw_test_samples, make_splits
from sigmeta.outcomes import BinaryOutcome
from sigmeta.stats.folds import assign_folds
from sigmeta.utils.errors import InputError
from tests.factories import (
    fit_all_splits,
    get_pooled_performance,
    get_study_classes,
    make_synthetic_study,
    replace_sample_columns,
    run_study_evaluation,
)

BINARY_OUTCOME = BinaryOutcome(("a", "b"))
CV_ONLY = {"leave_one_cohort_out": False}
FINAL_ONLY = {"scheme": "none", **CV_ONLY}


@pytest.mark.parametrize("alignment", ["ranks", "centre"])
def test_permuted_labels_score_at_chance(alignment):
    fitting = Fitting(alignment=alignment, lambda1_count=10, tuning_folds=3)
    null = run_permutations(make_synthetic_study(), range(8), fitting, Evaluation(folds=3), seed=0)
    assert null["auc"].mean() == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize("has_patient_ids", [True, False])
def test_noise_with_duplicated_patients_scores_at_chance(has_patient_ids):
    aucs = []
    for seed in range(5):
        study = make_synthetic_study((24, 24), effect=0, seed=seed)
        X = np.repeat(study.X, 2, axis=0) + np.random.default_rng(seed).normal(0, 0.2, (96, 300))
        samples = study.samples.loc[study.samples.index.repeat(2)].reset_index(drop=True)
        duplicated_study = replace(
            study,
            X=X,
            samples=samples
            if has_patient_ids
            else samples.assign(patient=samples.index.astype(str)),
        )
        aucs.append(
            get_pooled_performance(
                run_study_evaluation(duplicated_study, CV_ONLY, lambda1_count=10, tuning_folds=3)
            )["auc"].item()
        )
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("role", ["validation", "test"])
def test_held_out_values_and_labels_change_no_coefficient(role):
    study = make_synthetic_study(validation=1)
    held_out = (study.samples["role"] == "validation").to_numpy()
    if role == "test":
        study = replace_sample_columns(
            study,
            role=np.where(held_out, "test", "train"),
            cohort=study.samples["cohort"].replace("C2", "C1"),
        )
    X = study.X.copy()
    X[held_out], X[held_out, 200:] = 2 * X[held_out][::-1], 0
    perturbed_study = replace_sample_columns(
        replace(study, X=X), label=study.samples["label"].mask(held_out, "a")
    )
    before, after = (
        run_study_evaluation(variant, {"folds": 3}, methods=["da_dsl_l2", "dsl"])
        for variant in (study, perturbed_study)
    )
    pd.testing.assert_frame_equal(before.signature, after.signature, check_exact=True)
    pd.testing.assert_frame_equal(
        get_pooled_performance(before), get_pooled_performance(after), check_exact=True
    )
    assert (
        get_pooled_performance(before, role)["auc"].min() > 0.9
        and get_pooled_performance(after, role)["auc"].isna().all()
    )


def test_fold_fit_is_independent_of_held_out_samples():
    study = make_synthetic_study()
    _, splits, results = fit_all_splits(study, CV_ONLY)
    X = study.X.copy()
    X[splits[1].held_out["cv"]] += np.random.default_rng(9).normal(
        size=(len(splits[1].held_out["cv"]), 300)
    )
    perturbed_results = fit_all_splits(replace(study, X=X), CV_ONLY)[2]
    pd.testing.assert_frame_equal(
        results[1].signature, perturbed_results[1].signature, check_exact=True
    )
    assert not results[2].signature.equals(perturbed_results[2].signature)


def test_duplicate_of_held_out_sample_is_excluded_from_training_and_validation():
    study = make_synthetic_study((30, 24, 28, 20), validation=1)
    study.X[30], study.X[-1] = study.X[0] + 0.1, study.X[3]
    linked, splits, _ = fit_all_splits(study)
    for split in splits[1:]:
        assert not {0, 30} & set(split.train) or not {0, 30} & set(*split.held_out.values())
    assert (
        get_pooled_performance(run_study_evaluation(linked, FINAL_ONLY), "validation")["n"].item()
        == 19
    )


def test_expressed_gene_filter_uses_only_training_rows():
    study = make_synthetic_study(validation=1)
    is_unexpressed = np.zeros((30, 300), bool)
    is_unexpressed[:, 0], is_unexpressed[5:, 1] = True, True
    study = replace(study, low_count_masks={"C0": is_unexpressed, "C2": np.ones((28, 300), bool)})
    assert list(np.flatnonzero(~study.find_expressed_genes(study.get_role_rows("train")))) == [0]
    assert list(np.flatnonzero(~study.find_expressed_genes(np.arange(5, 54)))) == [0, 1]


@given(
    seed=st.integers(0, 99),
    folds=st.integers(2, 7),
    rows=st.integers(1, 3),
    patients=st.integers(14, 60),
)
def test_folds_group_patients_and_balance_strata(seed, folds, rows, patients):
    rng = np.random.default_rng(seed)
    patient = np.repeat(np.arange(patients), rows)
    strata = rng.integers(3, size=patients)[patient]
    fold = assign_folds(patient, strata, folds, rng)
    assert not np.ptp(fold.reshape(patients, rows), axis=1).any()
    assert np.ptp(pd.crosstab(strata, fold).to_numpy(), axis=1).max() <= rows


@pytest.mark.parametrize(
    ("settings", "split_count", "held_out_count"),
    [
        ({"folds": 4, "repeats": 2}, 8, 3),
        ({"scheme": "leave_one_out"}, 12, 1),
        ({"scheme": "leave_pair_out"}, 36, 2),
        ({"scheme": "repeated_splits", "repeats": 7}, 7, 4),
    ],
)
def test_scheme_determines_split_count_and_size(settings, split_count, held_out_count):
    _, *splits = make_splits(make_synthetic_study((12,)), Evaluation(**settings), 0)
    assert len(splits) == split_count
    for split in splits:
        assert len(split.held_out["cv"]) == held_out_count and sorted(
            [*split.train, *split.held_out["cv"]]
        ) == list(range(12))


def test_test_fraction_reproduces_lung_study_counts():
    entries = [CohortConfig(name=name, geo="GSE1", test_fraction=0.3) for name in ("C0", "C1")]
    samples = draw_test_samples(make_synthetic_study((242, 162), genes=20), entries, 1).samples
    assert samples.query("role == 'test'")["cohort"].value_counts().tolist() == [73, 49]


def test_two_patients_per_class_are_rejected():
    with pytest.raises(InputError, match="Too few samples: 'a' has 2 training patients"):
        make_splits(make_synthetic_study((4,)), Evaluation(), 0)


def test_shuffling_preserves_class_counts_and_pairing():
    study = make_synthetic_study()
    study = replace_sample_columns(study, patient=[f"P{row // 2}" for row in range(len(study.X))])
    samples = permute_outcomes(study, np.random.default_rng(0)).samples
    assert (samples.groupby("patient")["label"].nunique() == 2).all()
    assert 0.3 < (samples["label"] != study.samples["label"]).mean() < 0.7


def test_views_of_one_patient_share_tuning_fold(monkeypatch):
    study, calls = make_synthetic_study(), []
    study = replace_sample_columns(study, patient=[f"P{row // 2}" for row in range(len(study.X))])
    search = PathCV.search_candidates

    def record_search(self, X, y, blocks=None, groups=None):
        calls.append((self.cv, X, blocks))
        return search(self, X, y, blocks, groups)

    monkeypatch.setattr(PathCV, "search_candidates", record_search)
    fit_all_splits(study, FINAL_ONLY)
    [(folds, X, view)] = calls
    # A row's sample is identified by its values, independently of the declared row order.
    sample = (X @ X[view == 0].T).argmax(axis=1)
    assert set(view) == {0, 1, 2} and set(np.bincount(sample)) == {3}
    for train, test in folds:
        assert len(test) and not set(sample[train] // 2) & set(sample[test] // 2)


def test_permutation_p_value_counts_scores_at_least_observed():
    def make_performance_table(aucs):
        key_columns = {"method": "m", "evaluation": "cv", "cohort": "all"}
        return pd.DataFrame({"auc": aucs, "accuracy": 0.5}).assign(**key_columns)

    result = summarise_permutation_test(
        make_performance_table([0.7]),
        [make_performance_table([0.4, 0.7, 0.8]), make_performance_table([0.5])],
        BINARY_OUTCOME,
    )
    assert result.set_index("metric")["p"].to_dict() == {"auc": 3 / 5, "accuracy": 1}


def test_panel_size_limits_gene_count():
    study = make_synthetic_study()
    config = StudyConfig(
        name="s",
        classes=get_study_classes(study),
        evaluation={"panel_sizes": [3, 8]},
        cohorts=[{"name": "c", "geo": "GSE1"}],
    )
    split = make_splits(study, config.evaluation, 1)[-1]
    _, small, larger = Engine(study, config.fitting, 1, config.panel_sizes).evaluate_splits([split])
    assert 0 < len(small.signature) <= 3 < len(larger.signature) <= 8
