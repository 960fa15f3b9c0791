"""Audit power: an audit that could not have detected its defect is reported as not applied.

Each test injects a defect in studies of many sizes. The audit must warn, or be not applied.
"""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from sigmeta.cohorts.sex import infer_sex
from sigmeta.evaluation.audits.study import audit_batch_mixing, audit_flagged_samples, audit_study
from sigmeta.evaluation.audits.unseen_cohorts import audit_unseen_cohorts
from sigmeta.evaluation.embedding import compute_embedding
from sigmeta.training.duplicates import link_duplicates
from tests.factories import OUTCOMES, make_synthetic_study, replace_sample_columns

over_outcomes = pytest.mark.parametrize("classes", OUTCOMES.values(), ids=OUTCOMES)


def add_duplicate(study, rng):
    study.X[1] = study.X[0] + rng.normal(0, 0.1, len(study.genes))
    return study


def add_outlier(study, rng):
    study.X[0] = rng.permutation(study.X[0])
    return study


def add_cohort_confounding(study, rng):
    """Give all but one sample of each cohort an outcome that depends on the cohort."""
    is_high = (study.cohorts == "C0") ^ ~study.samples["cohort"].duplicated().to_numpy()
    columns = {
        "label": np.where(is_high, "b", "a"),
        "event": is_high.astype(int),
        "value": 100 * is_high + rng.normal(size=len(is_high)),
    }
    return replace_sample_columns(
        study, **{name: columns[name] for name in columns.keys() & {*study.samples}}
    )


def reverse_first_cohort_outcome(study, rng):
    """Reverse the outcome of the first cohort."""
    samples = study.samples.copy()
    is_first = study.cohorts == "C0"
    for name in {"time", "value"} & {*samples}:
        samples.loc[is_first, name] = samples[name].max() + 1 - samples[name]
    if "label" in samples:
        samples.loc[is_first, "label"] = samples["label"].replace({"a": "b", "b": "a"})
    return replace(study, samples=samples)


def add_sex_mismatch(study, rng):
    is_male = np.arange(len(study.X)) % 4 < 2
    levels = 4 * np.column_stack([is_male, is_male, ~is_male]) + rng.normal(
        5, 0.3, (len(study.X), 3)
    )
    genes = pd.DataFrame(levels, columns=["RPS4Y1", "DDX3Y", "XIST"])
    sex = pd.concat([infer_sex(cohort) for _, cohort in genes.groupby(study.cohorts)])
    recorded = np.where(is_male ^ (np.arange(len(is_male)) == 0), "male", "female")
    return replace(study, sex=sex, fields=pd.DataFrame({"sex": recorded}))


def add_confounded_batch_field(study, rng):
    """Add a batch that follows the outcome, among many unrelated fields."""
    residuals = study.outcome.compute_null_residuals(study.outcome.encode_response(study.samples))[
        0
    ]
    batch = residuals.reshape(len(study.X), -1)[:, -1].round(3)
    fields = {f"field{index}": rng.permutation(len(batch)) for index in range(12)}
    return replace(study, fields=pd.DataFrame(fields | {"batch": batch}).astype(str))


DEFECT_INJECTORS = {
    "Duplicate samples": add_duplicate,
    "Outlying arrays": add_outlier,
    "Class and cohort": add_cohort_confounding,
    "Agreement of cohorts": reverse_first_cohort_outcome,
    "Sex": add_sex_mismatch,
    "Outcome and other fields": add_confounded_batch_field,
}


def run_audit(audit, study):
    return next(item for item in audit_study(*link_duplicates(study)) if item.audit == audit)


def test_every_audit_of_a_study_has_an_injected_defect():
    assert {
        finding.audit for finding in audit_study(make_synthetic_study(), [])
    } == DEFECT_INJECTORS.keys()


@over_outcomes
@pytest.mark.parametrize("audit", DEFECT_INJECTORS)
@settings(max_examples=6)
@given(
    seed=st.integers(0, 99),
    size=st.sampled_from([4, 6, 10, 18, 36]),
    gene_count=st.sampled_from([14, 40, 300]),
    effect=st.sampled_from([0, 2]),
    is_centred=st.booleans(),
)
@example(seed=0, size=4, gene_count=14, effect=0, is_centred=True)
@example(seed=0, size=10, gene_count=300, effect=0, is_centred=True)
def test_an_injected_defect_never_passes(
    classes, audit, seed, size, gene_count, effect, is_centred
):
    study = make_synthetic_study((size, size), gene_count, effect, classes, seed)
    if is_centred:
        study = replace(study, X=study.X - study.X.mean(axis=0))
    finding = run_audit(audit, DEFECT_INJECTORS[audit](study, np.random.default_rng(seed)))
    assert finding.is_warning or not finding.is_applied or "not be checked in C0" in finding.text


@over_outcomes
@pytest.mark.parametrize("audit", DEFECT_INJECTORS)
def test_a_large_study_has_the_power_to_detect_each_defect(classes, audit):
    study = make_synthetic_study((60, 60, 60), effect=2.5, classes=classes)
    is_applicable = not (audit == "Class and cohort" and classes is None)
    if audit not in {"Sex", "Outcome and other fields"}:  # which need fields
        clean = run_audit(audit, study)
        assert (clean.is_applied, clean.is_warning) == (is_applicable, False)
    defective = run_audit(audit, DEFECT_INJECTORS[audit](study, np.random.default_rng(0)))
    assert defective.is_warning == is_applicable


def audit_scores(outcome, scores, half_width):
    """Return the report's finding "Failing cohorts" for three cohorts with these `scores`."""
    metric = outcome.primary_metric
    performance = pd.DataFrame(
        {
            "method": "m",
            "evaluation": "validation",
            "cohort": ["C0", "C1", "C2"],
            "n": 20,
            metric: scores,
            f"{metric}_low": np.subtract(scores, half_width),
            f"{metric}_high": np.add(scores, half_width),
        }
    )
    predictions = performance.assign(called=True, label="a", predicted="a")
    tables = SimpleNamespace(performance=performance, predictions=predictions)
    return audit_unseen_cohorts(tables, "m", outcome)


@over_outcomes
@settings(max_examples=20)
@given(other_score=st.floats(0.5, 1), half_width=st.floats(0.02, 0.6))
def test_a_cohort_at_chance_never_passes(classes, other_score, half_width):
    outcome = make_synthetic_study(classes=classes).outcome
    finding = audit_scores(outcome, [outcome.chance, other_score, other_score], half_width)
    assert finding.is_warning or not finding.is_applied


@over_outcomes
def test_a_pass_names_the_cohorts_that_could_not_be_checked(classes):
    finding = audit_scores(
        make_synthetic_study(classes=classes).outcome, [0.9] * 3, [0.95, 0.05, 0.05]
    )
    assert finding.is_applied and not finding.is_warning
    assert "not be checked in C0" in finding.text


@pytest.mark.parametrize("sizes", [(3,) * 12, (4,) * 8, (8, 8, 8), (30, 30)])
def test_separated_cohorts_never_pass_as_mixed(sizes):
    cohort = np.repeat(np.arange(len(sizes)), sizes)
    rng = np.random.default_rng(0)
    embedding = compute_embedding(
        rng.normal(0, 5, (len(sizes), 50))[cohort] + rng.normal(size=(len(cohort), 50)), cohort
    )
    finding = audit_batch_mixing(
        dict.fromkeys(["before", "zscore"], embedding.mixing), embedding.min_mixing
    )
    assert finding.is_warning == finding.is_applied == (sizes[0] > 4)


def test_notes_are_not_audited_without_held_out_samples():
    assert not audit_flagged_samples(
        pd.DataFrame({"evaluation": ["training"], "note": [""]})
    ).is_applied
