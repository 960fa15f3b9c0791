from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from sigmeta.cohorts.sex import infer_sex
from sigmeta.evaluation.audits.fields import audit_confounded_fields, audit_recorded_sex
from sigmeta.evaluation.audits.study import audit_study
from tests.factories import OUTCOMES, make_synthetic_study, replace_sample_columns


def make_sex_gene_expression(male):
    rng = np.random.default_rng(0)
    levels = np.column_stack([4 * male, 3 * male, 0 * male, 4 * ~male])
    columns = ["RPS4Y1", "DDX3Y", "UTY", "XIST"]
    return pd.DataFrame(5 + levels + rng.normal(0, 0.4, levels.shape), columns=columns)


def attach_fields(study, **fields):
    return replace(study, fields=pd.DataFrame(fields).astype(str))


def test_sex_mismatch_identifies_swapped_samples():
    male = np.arange(40) % 4 < 2
    study = replace(make_synthetic_study((40,)), sex=infer_sex(make_sex_gene_expression(male)))
    recorded = np.where(male, "M", "Female")
    finding = audit_recorded_sex(attach_fields(study, Gender=recorded))
    assert finding.is_applied and not finding.is_warning and "40 of 40" in finding.text
    recorded[[1, 2]] = recorded[[2, 1]]
    finding = audit_recorded_sex(attach_fields(study, Gender=recorded))
    assert finding.is_warning and "'S1 (C0)', 'S2 (C0)'." in finding.text


@pytest.mark.parametrize("male", [True, False])
def test_sex_is_not_inferred_in_single_sex_cohort(male):
    assert infer_sex(make_sex_gene_expression(np.full(60, male))).isna().all()


def test_tumour_with_y_loss_is_not_inferred_female():
    genes = make_sex_gene_expression(np.arange(40) < 20)
    genes.iloc[0, :3] = 5
    assert infer_sex(genes).fillna("?").tolist() == ["?"] + ["male"] * 19 + ["female"] * 20


@pytest.mark.parametrize("recorded", [True, False])
def test_sex_confounded_with_class_is_reported(recorded):
    male = np.isin(np.arange(23), [*range(8), 10, 11, 12])
    study = replace_sample_columns(make_synthetic_study((23,)), label=["a"] * 10 + ["b"] * 13)
    if recorded:
        study = attach_fields(study, sex=np.where(male, "male", "female"), age=np.arange(23) % 7)
    else:
        study = replace(study, sex=infer_sex(make_sex_gene_expression(male)))
    finding = audit_confounded_fields(study)
    assert finding.is_warning and "'male' in 8 of 10 a, 3 of 13 b" in finding.text


@pytest.mark.parametrize("classes", OUTCOMES.values())
def test_confounded_batch_is_reported_and_noise_fields_are_not(classes):
    study, rng = make_synthetic_study((90,), classes=classes), np.random.default_rng(0)
    noise_fields = {
        f"field{index}": rng.integers(3 + 20 * (index % 2), size=90) for index in range(10)
    }
    finding = audit_confounded_fields(attach_fields(study, **noise_fields))
    assert finding.is_applied and not finding.is_warning
    batch = np.where(np.arange(90) % max(len(classes or ()), 2), "May", "June")
    finding = audit_confounded_fields(
        attach_fields(study, **noise_fields, scanned=batch, disease_state=batch)
    )
    assert finding.is_warning and "scanned" in finding.text and "disease_state" not in finding.text


def test_inapplicable_audits_are_marked_not_applied():
    findings = audit_study(make_synthetic_study((30,)), [])
    assert {finding.audit for finding in findings if not finding.is_applied} == {
        "Class and cohort",
        "Agreement of cohorts",
        "Sex",
        "Outcome and other fields",
    }
