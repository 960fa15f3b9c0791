"""The Cox table and the test of proportional hazards, against R's `coxph` and `cox.zph`."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from sigmeta.evaluation.cox_tables import tabulate_cox_models
from sigmeta.outcomes import Survival
from tests.reference.inputs import load_reference_result, make_cox_data

ESTIMATE_COLUMNS = ["coefficient", "standard_error", "hazard_ratio", "low", "high", "p"]
PATIENTS = pd.DataFrame(
    make_cox_data(), columns=["time", "event", "cohort", "risk", "age", "grade"]
).astype({"cohort": int, "grade": int})
PATIENTS = PATIENTS.astype({"cohort": str, "grade": str}).assign(patient=PATIENTS.index)


def tabulate_models(patients, covariates=("age", "grade"), cohort="all", is_adjusted=True):
    rows = patients.assign(method="m", evaluation="validation", scored=True, risk_group="low")
    tables = tabulate_cox_models(
        SimpleNamespace(predictions=rows, published_rows=rows[:0]),
        patients[~patients.index.duplicated()][list(covariates)],
        Survival(),
    )
    return [
        table[(table["cohort"] == cohort) & (table["adjusted"] == is_adjusted)]
        for table in tables.values()
    ]


def assert_equal_to_reference(coefficients, tests, name):
    for table, columns, key in (
        (coefficients, ESTIMATE_COLUMNS, "cox_model"),
        (tests, ["chi_square", "df", "p"], "cox_zph"),
    ):
        expected = load_reference_result(f"{key}_{name}")
        assert table[columns].to_numpy().ravel() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("name", "cohort", "is_adjusted", "patient_count"),
    [
        ("adjusted", "all", True, 112),
        ("unadjusted", "all", False, 120),
        ("one_cohort", "1", True, 28),
    ],
)
def test_tables_equal_r(name, cohort, is_adjusted, patient_count):
    coefficients, tests = tabulate_models(PATIENTS, cohort=cohort, is_adjusted=is_adjusted)
    assert_equal_to_reference(coefficients, tests, name)
    assert set(coefficients["n"]) == {patient_count}


def test_repeated_predictions_of_a_patient_count_once():
    repeats = pd.concat([PATIENTS.assign(risk=PATIENTS["risk"] + shift) for shift in (-1, 1)])
    assert_equal_to_reference(*tabulate_models(repeats), "adjusted")


def test_patient_in_two_cohorts_counts_once_in_the_stratified_model():
    copies = PATIENTS[:30].assign(cohort="copy").rename(index=lambda row: row + 1000)
    patients = pd.concat([PATIENTS, copies])
    assert_equal_to_reference(*tabulate_models(patients), "adjusted")


def test_aliased_covariates_have_no_estimate_and_change_nothing():
    patients = PATIENTS.assign(site=PATIENTS["cohort"], months=12 * PATIENTS["age"], sex="female")
    coefficients, tests = tabulate_models(patients, ["site", "age", "months", "grade", "sex"])
    estimated = coefficients.dropna(subset="coefficient")
    assert estimated[["term", "level", "reference"]].to_numpy().tolist()[1:] == [
        ["age", "", ""],
        ["grade", "2", "1"],
        ["grade", "3", "1"],
    ]
    assert_equal_to_reference(estimated, tests.dropna(subset="p"), "adjusted")


def test_level_without_events_has_no_estimate_and_is_not_the_reference():
    censored = PATIENTS[PATIENTS["event"] == 0][:6]
    extra = censored.assign(grade="0", patient=censored["patient"] + 1000)
    coefficients, tests = tabulate_models(pd.concat([PATIENTS, extra], ignore_index=True))
    grades = coefficients.query("term == 'grade'").set_index("level")
    assert grades["hazard_ratio"].isna().to_dict() == {"0": True, "2": False, "3": False}
    expected = np.reshape(load_reference_result("cox_zph_adjusted"), (-1, 3))
    assert tests["chi_square"].tolist() == pytest.approx(expected[:, 0], rel=0.1)


@pytest.mark.parametrize("columns", [{"risk": 0.0}, {"time": 5.0}])
def test_proportional_hazards_are_untested_without_variation(columns):
    _, tests = tabulate_models(PATIENTS.assign(**columns), is_adjusted=False)
    assert tests["p"].isna().tolist() == [True, True]
