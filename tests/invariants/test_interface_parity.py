"""The workflow, the commands, Python and the CSV export give one answer for one input."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from sigmeta import (
    InputError,
    SignatureModel,
    anchor,
    evaluate_cohorts,
    load_model,
    predict,
    save_model,
)
from sigmeta.cli.main import app
from tests.factories import OUTCOMES, make_expression_frame, make_synthetic_study, write_cohorts
from tests.invariants.test_clinical_columns import make_inputs
from tests.replicates import make_replicated_study
from tests.workflow.cli_helpers import run_with_config

METHOD = "m_elastic_net"
STUDY_SETTINGS = {
    "methods": [METHOD],
    "lambda1_count": 5,
    "assay": {"genes": 8},
    "evaluation": {"scheme": "none", "panel_sizes": [], "leave_one_cohort_out": False},
}
STUDIES = {
    name.replace(" ", "_"): make_synthetic_study(
        (36, 36, 48), classes=classes, effect=2, validation=1
    )
    for name, classes in OUTCOMES.items()
}
TRAINING_ROWS, VALIDATION_ROWS = slice(72), slice(72, None)
SEEDS = st.integers(0, 99)
assert_frames_close = partial(
    pd.testing.assert_frame_equal, check_dtype=False, check_names=False, rtol=1e-4, atol=1e-5
)

pytestmark = pytest.mark.parametrize("name", STUDIES)


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    """The directory of one `sigmeta run` with a study of each outcome."""
    directory, studies = tmp_path_factory.mktemp("parity"), []
    for name, study in STUDIES.items():
        (directory / name).mkdir()
        entry = {"name": name, "cohorts": write_cohorts(study, directory / name)}
        classes = list(getattr(study.outcome, "classes", []))
        studies.append(entry | STUDY_SETTINGS | ({"classes": classes} if classes else {}))
    run_with_config(directory, {"offline": True, "seed": 1, "studies": studies}, cores=1)
    return directory


def run_command(*arguments):
    CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def get_model_path(run_directory, name, method):
    return run_directory / f"results/{name}/models/{method}.npz"


def get_outcomes(name):
    return STUDIES[name].samples.set_index("sample")[STUDIES[name].outcome.truth_columns]


def read_predictions(path):
    return pd.read_table(path, index_col="sample")


def write_inputs(directory, X, outcomes):
    X.T.to_csv(directory / "values.csv", index_label="gene")
    outcomes.to_csv(directory / "sheet.csv", index_label="sample")
    return directory / "values.csv", directory / "sheet.csv"


def fit_model(X, y, **row_arguments):
    return SignatureModel(METHOD, lambda1_count=5).fit(X, y, **row_arguments)


@pytest.mark.parametrize("method", [METHOD, "assay"])
def test_held_out_predictions_are_equal_in_every_interface(run_directory, tmp_path, name, method):
    study, path = STUDIES[name], get_model_path(run_directory, name, method)
    expression, sheet = (run_directory / name / f"C2{end}.tsv" for end in ("", "_samples"))
    actual = load_model(path).predict(make_expression_frame(study, VALIDATION_ROWS))
    columns = actual.drop(columns="note").dropna(axis=1).columns
    query = "method == @method and evaluation == 'validation'"
    expected = read_predictions(run_directory / f"results/{name}/predictions.tsv").query(query)
    run_command("predict", path, expression, "--output", tmp_path / "predictions.tsv")
    run_command("evaluate", path, expression, "--samples", sheet, "--output", tmp_path / "report")
    results = evaluate_cohorts(
        make_expression_frame(study),
        get_outcomes(name).squeeze(),
        study.cohorts,
        validation="C2",
        **STUDY_SETTINGS,
    )
    assert len(columns) and len(expected) == 48
    for table in (
        actual,
        predict(path, expression).set_index("sample"),
        read_predictions(tmp_path / "predictions.tsv"),
        read_predictions(tmp_path / "report/predictions.tsv"),
        results.tables["predictions"].query(query).set_index("sample"),
    ):
        assert_frames_close(table[columns], expected[columns])


@settings(max_examples=2)
@given(seed=SEEDS)
def test_named_rows_are_paired_by_name(tmp_path_factory, name, seed):
    study, rng = STUDIES[name], np.random.default_rng(seed)
    X, new_X = (
        make_expression_frame(study, TRAINING_ROWS),
        make_expression_frame(study, VALIDATION_ROWS),
    )
    outcomes = get_outcomes(name).squeeze()
    arguments = {
        "y": outcomes[TRAINING_ROWS],
        "cohorts": pd.Series(study.cohorts[TRAINING_ROWS], X.index),
        "patients": pd.Series(np.arange(72) // 2, X.index),
    }
    shuffled = {key: rows.sample(frac=1, random_state=rng) for key, rows in arguments.items()}
    expected, actual = fit_model(X, **arguments), fit_model(X, **shuffled)
    assert_frames_close(actual.signature_, expected.signature_)
    assert expected.score(X, shuffled["y"], cohorts=shuffled["cohorts"]) == expected.score(
        X, arguments["y"], cohorts=arguments["cohorts"]
    )
    path = tmp_path_factory.mktemp("model") / "model.npz"
    save_model(actual, path)
    assert list(load_model(path).predict(new_X).iloc[:, 0]) == pytest.approx(
        list(expected.predict(new_X))
    )
    anchored, anchored_on_shuffled = (
        anchor(expected.predictor_, new_X[:24], rows).predict(new_X[24:])
        for rows in (outcomes, outcomes.sample(frac=1, random_state=rng))
    )
    assert_frames_close(anchored_on_shuffled, anchored)


@pytest.mark.parametrize(
    "defect",
    ["absent sample", "other names", "missing cohort", "linear values", "text", "two-level"],
)
def test_invalid_training_input_is_refused_by_both_python_interfaces(name, defect):
    X, y = make_expression_frame(STUDIES[name]), get_outcomes(name).squeeze()
    cohorts = pd.Series(STUDIES[name].cohorts, X.index)
    X, y, cohorts = {
        "absent sample": (X, y.rename({"S3": "other"}), cohorts),
        "other names": (X, y.rename(str.lower)[::-1], cohorts),
        "missing cohort": (X, y, cohorts.mask(cohorts == "C2")),
        "linear values": (2**X, y, cohorts),
        "text": (X.assign(site="north"), y, cohorts),
        "two-level": (pd.concat({"array": X}, axis=1), y, cohorts),
    }[defect]
    with pytest.raises(InputError) as model_error:
        fit_model(X, y, cohorts=cohorts)
    with pytest.raises(InputError) as study_error:
        evaluate_cohorts(X, y, cohorts, **STUDY_SETTINGS)
    assert str(model_error.value) == str(study_error.value)


@pytest.mark.parametrize("columns", [["RIN"], ["age", "RIN"]])
def test_clinical_column_is_refused_by_both_python_interfaces(name, columns):
    study, X, covariate = make_inputs(name.replace("_", " "), 0)
    X = X.assign(**dict.fromkeys(columns, covariate))
    y = study.samples[study.outcome.truth_columns].squeeze().set_axis(X.index)
    with pytest.raises(InputError, match="'RIN'") as model_error:
        fit_model(X, y, cohorts=study.cohorts)
    with pytest.raises(InputError) as study_error:
        evaluate_cohorts(X, y, study.cohorts, **STUDY_SETTINGS)
    assert str(model_error.value) == str(study_error.value)


def test_undeclared_replicates_are_linked_by_both_python_interfaces(name):
    study, subjects = make_replicated_study(30, 3, 0.85, 1, OUTCOMES[name.replace("_", " ")])
    X = make_expression_frame(study)
    y = study.samples[study.outcome.truth_columns].squeeze().set_axis(X.index)
    patients = [f"C0/#{subject}" for subject in subjects]
    expected = fit_model(X, y, cohorts=study.cohorts, patients=patients)
    actual = fit_model(X, y, cohorts=study.cohorts)
    np.testing.assert_allclose(actual.fit_.held_out, expected.fit_.held_out)
    np.testing.assert_allclose(actual.decision_function(X), expected.decision_function(X))
    results = evaluate_cohorts(X, y, study.cohorts, **STUDY_SETTINGS | {"assay": None})
    assert results.tables["audits"].set_index("audit").loc["Duplicate samples", "worrying"]


def test_predict_and_evaluate_skip_a_clinical_column_that_the_model_lacks(tmp_path, name):
    study, X, covariate = make_inputs(name.replace("_", " "), 0)
    outcomes = study.samples.set_index("sample")[study.outcome.truth_columns]
    X.iloc[:, 50:60] += covariate[:, None] - 7
    path, expression, sheet = (tmp_path / file for file in ("model.npz", "x.csv", "sheet.csv"))
    save_model(fit_model(X[:45], outcomes[:45].squeeze()), path)
    clinical = pd.DataFrame({"sex": "F", "CRP": covariate, "age": 50}, X.index)
    clinical.join(X)[45:].to_csv(expression)
    outcomes[45:].to_csv(sheet)
    run_command("evaluate", path, expression, "--samples", sheet, "--output", tmp_path)
    expected = predict(path, expression).set_index("sample").drop(columns="note").dropna(axis=1)
    assert_frames_close(read_predictions(tmp_path / "predictions.tsv")[expected.columns], expected)


def test_two_level_index_gives_the_same_predictions(name):
    study, y = STUDIES[name], get_outcomes(name)
    X = make_expression_frame(study)
    X.iloc[-1] = np.nan  # This sample gets a note, which is logged with its name.
    index = pd.MultiIndex.from_arrays([study.cohorts, X.index])
    predictions = []
    for values, outcomes in ((X, y), (X.set_axis(index), y.set_axis(index))):
        model = fit_model(values[TRAINING_ROWS], outcomes[TRAINING_ROWS].squeeze()[::-1])
        anchored = anchor(model.predictor_, values[96:], outcomes[::-1])
        results = evaluate_cohorts(
            values[:-1], outcomes[:-1].squeeze(), study.cohorts[:-1], **STUDY_SETTINGS
        )
        tables = (
            pd.DataFrame(model.decision_function(values[VALIDATION_ROWS])),
            anchored.predict(values[VALIDATION_ROWS]),
            results.tables["signature"],
        )
        predictions.append([table.reset_index(drop=True) for table in tables])
    for expected, actual in zip(*predictions, strict=True):
        assert_frames_close(actual, expected)


@settings(max_examples=2)
@given(seed=SEEDS)
def test_anchored_assay_is_equal_in_commands_python_and_csv(
    run_directory, tmp_path_factory, name, seed
):
    directory, rng = tmp_path_factory.mktemp("assay"), np.random.default_rng(seed)
    path, anchored_path = get_model_path(run_directory, name, "assay"), directory / "lab.npz"
    model = load_model(path)
    X = make_expression_frame(STUDIES[name], VALIDATION_ROWS)[model.genes].sample(
        frac=1, random_state=rng
    )
    X = X + rng.normal(0, 1, X.shape[1]) - 34
    expression, sheet = write_inputs(directory, -X[:20], get_outcomes(name))
    options = "--scale", "ct", "--samples", sheet, "--output", anchored_path
    run_command("anchor", path, expression, *options)
    run_command("export", anchored_path, "--output", directory / "weights.csv")
    expression, _ = write_inputs(directory, -X[20:], get_outcomes(name))

    expected = anchor(model, X[:20], get_outcomes(name)).predict(X[20:])
    actual = predict(anchored_path, expression).set_index("sample")
    assert_frames_close(actual[expected.columns], expected)
    table = pd.read_csv(directory / "weights.csv")
    weights, genes = table.filter(like="weight"), table["gene"].dropna()
    levels = X[20:].sub(X[20:][genes[table["role"] == "reference"]].mean(axis=1), axis=0)
    scores = levels[genes].to_numpy() @ weights.loc[genes.index].to_numpy()
    scores += weights[table["role"] == "intercept"].to_numpy()
    np.testing.assert_allclose(scores, expected.filter(like="score"), atol=1e-8)


def test_predict_and_evaluate_read_an_assay_file_identically(run_directory, tmp_path, name):
    path = get_model_path(run_directory, name, "assay")
    X = make_expression_frame(STUDIES[name], VALIDATION_ROWS)[load_model(path).genes]
    expression, sheet = write_inputs(tmp_path, np.exp2(X - 2).round(), get_outcomes(name))
    evaluate_arguments = "evaluate", path, expression, "--samples", sheet, "--output", tmp_path
    run_command(*evaluate_arguments)
    assert_frames_close(
        read_predictions(tmp_path / "predictions.tsv").filter(like="score"),
        predict(path, expression).set_index("sample").filter(like="score"),
    )
    write_inputs(tmp_path, X.sub(X.iloc[:, -3:].mean(axis=1), axis=0), get_outcomes(name))
    with pytest.raises(InputError, match="State --scale"):
        predict(path, expression)
    with pytest.raises(InputError, match="State --scale"):
        run_command(*evaluate_arguments)
