from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from sigmeta.cohorts.study import PatientLinkage
from sigmeta.evaluation.audits.study import (
    audit_batch_mixing,
    audit_cohort_agreement,
    audit_failing_cohorts,
    audit_study,
)
from sigmeta.evaluation.baselines import compare_methods
from sigmeta.evaluation.embedding import compute_embedding
from sigmeta.outcomes import BinaryOutcome
from sigmeta.preprocessing.normalisers.zscore import ZScore
from sigmeta.training.duplicates import link_duplicates
from tests.factories import (
    get_pooled_performance,
    make_synthetic_study,
    replace_sample_columns,
    run_study_evaluation,
    select_study_rows,
)
from tests.real_studies import (
    load_study,
    make_benchmark_config,
    make_bladder_config,
    make_colorectal_config,
)


def collect_warnings(study):
    return {
        finding.audit: finding.text
        for finding in audit_study(*link_duplicates(study))
        if finding.is_warning
    }


@pytest.mark.parametrize("classes", [("a", "b"), ("a", "b", "c"), ()])
@pytest.mark.parametrize("effect", [0, 2])
def test_clean_data_produce_no_warning(classes, effect):
    assert not collect_warnings(make_synthetic_study(classes=classes, effect=effect))


def test_duplicates_are_detected_across_and_within_cohorts():
    study, rng = make_synthetic_study((100, 90, 140), genes=1000), np.random.default_rng(0)
    study.X[150] = (
        study.X[0]
        - study.X[:100].mean(axis=0)
        + study.X[100:190].mean(axis=0)
        + rng.normal(0, 0.3, 1000)
    )
    study.X[[200, 202]] = study.X[320] + rng.normal(0, 0.1, (2, 1000))
    assert link_duplicates(study)[1] == [(0, 150), (200, 202), (200, 320), (202, 320)]
    assert "S0 (C0) = S150 (C1)" in collect_warnings(study)["Duplicate samples"]


def test_outlying_array_is_reported():
    study = make_synthetic_study()
    study.X[4] = np.random.default_rng(0).permutation(study.X[4])
    assert (
        list(collect_warnings(study)) == ["Outlying arrays"]
        and "'S4 (C0)'." in collect_warnings(study)["Outlying arrays"]
    )


def test_class_confounded_with_cohort_is_reported():
    labels = ["a"] * 27 + ["b"] * 24 + ["a"] * 3
    assert list(
        collect_warnings(
            replace_sample_columns(make_synthetic_study((30, 24), effect=0), label=labels)
        )
    ) == ["Class and cohort"]


def test_swapped_labels_identify_affected_cohort():
    study = make_synthetic_study(effect=2.5)
    labels = study.samples["label"].mask(
        study.cohorts == "C1", study.samples["label"].map({"a": "b", "b": "a"})
    )
    assert collect_warnings(replace_sample_columns(study, label=labels))[
        "Agreement of cohorts"
    ].startswith("Gene effects in C1 ('b' against 'a') run")


def test_batch_mixing_warns_if_view_separates_cohorts():
    study = make_synthetic_study()
    cohort = np.unique(study.cohorts, return_inverse=True)[1]
    separated, mixed = (
        compute_embedding(X, cohort).mixing
        for X in (study.X, ZScore().fit_transform(study.X, cohorts=cohort))
    )
    assert not audit_batch_mixing({"before": separated, "zscore": mixed}).is_warning
    assert audit_batch_mixing({"before": separated, "quantile": separated}).is_warning


def test_paired_comparison_distinguishes_worse_from_equal_method():
    methods = [
        "m_lasso",
        {"name": "m_lasso", "label": "same"},
        {"name": "m_lasso", "label": "empty", "lambda1": [9]},
    ]
    tables = run_study_evaluation(make_synthetic_study(), methods=methods)
    (_, same), (_, empty) = compare_methods(
        tables.predictions.query("evaluation == 'cv'"), "m_lasso", {}, BinaryOutcome(("a", "b"))
    ).iterrows()
    assert same["low"] < same["difference"] == 0 < same["high"] < 0.02
    expected_difference = 0.5 - get_pooled_performance(tables)["auc"]["m_lasso"]
    assert empty["low"] < empty["difference"] == pytest.approx(expected_difference, abs=0.03)
    assert empty["high"] < -0.2


def test_gse41328_replicates_are_detected_without_patient_column(real_data):
    study = load_study(real_data, make_colorectal_config(real_data))
    undeclared = replace(study, linkage=PatientLinkage())
    _, duplicates = link_duplicates(
        replace_sample_columns(undeclared, patient=study.samples.index.astype(str))
    )
    assert duplicates == [(18 + offset, 28 + offset) for offset in range(10)]
    assert "Duplicate samples" not in collect_warnings(study)
    assert not collect_warnings(load_study(real_data, make_bladder_config(real_data)))


def test_three_normals_among_tumours_are_not_flagged_as_duplicates(real_data):
    study = load_study(real_data, make_colorectal_config(real_data))
    for cohort in ("GSE33126", "GSE74602", "GSE4183", "GSE24550.GPL5175"):
        cohort_samples = study.samples[study.cohorts == cohort]
        rows = [
            *cohort_samples.index[cohort_samples["label"] == "normal"][:3],
            *cohort_samples.index[cohort_samples["label"] == "tumour"][:9],
        ]
        subset = select_study_rows(study, study.samples.index.isin(rows))
        assert (
            link_duplicates(replace_sample_columns(subset, patient=subset.samples["sample"]))[1]
            == []
        )


def find_flagged_cohorts_after_swap(study, cohort, a, b):
    labels = study.samples["label"]
    swapped = replace_sample_columns(
        study, label=labels.mask(study.cohorts == cohort, labels.replace({a: b, b: a}))
    )
    text = audit_cohort_agreement(swapped, study.outcome).text
    return [name for name in np.unique(study.cohorts) if f"{name} " in text]


@pytest.mark.parametrize("pair", list(combinations("abc", 2)))
def test_swap_of_any_class_pair_identifies_cohort(pair):
    study = make_synthetic_study((45, 45, 45), effect=2.5, classes=("a", "b", "c"))
    assert find_flagged_cohorts_after_swap(study, "C1", *pair) == ["C1"]


def test_label_swap_is_identified_in_each_real_cohort(real_data):
    cohort_names = ["GSE24550.GPL5175", "GSE41328", "GSE4183"]
    study = load_study(real_data, make_colorectal_config(real_data))
    study = select_study_rows(study, np.isin(study.cohorts, cohort_names))
    for name in cohort_names:
        assert find_flagged_cohorts_after_swap(study, name, "normal", "tumour") == [name]


@pytest.mark.parametrize("task", ["colorectal_stage", "melanoma_response"])
def test_weakly_concordant_real_cohorts_are_not_flagged_as_swapped(real_data, task):
    study = load_study(real_data, make_benchmark_config(real_data, task))
    assert not audit_cohort_agreement(study, study.outcome).is_warning


@pytest.mark.parametrize(
    ("other_aucs", "expects_warning"), [((0.85, 0.93, 1), True), ((0.5, 0.62, 0.66), False)]
)
def test_cohort_at_chance_is_flagged_only_if_others_score_high(other_aucs, expects_warning):
    aucs = np.array([0.45, *other_aucs])
    table = pd.DataFrame(
        {"evaluation": "leave_one_cohort_out", "cohort": list("wxyz"), "auc": aucs}
    ).assign(auc_high=aucs + 0.15)
    finding = audit_failing_cohorts(table, BinaryOutcome(("a", "b")))
    assert finding.is_warning == expects_warning == ("in w (0.45" in finding.text)
