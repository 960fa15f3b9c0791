"""A survival study with covariates, and the commands that use its results."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from sigmeta import evaluate_cohorts
from sigmeta.config.load import load_config
from tests.factories import make_expression_frame, make_synthetic_study, write_cohorts
from tests.workflow.cli_helpers import read_tsv_table, run_sigmeta, run_with_config

MODEL = "results/s/models/m_elastic_net.npz"
SETTINGS = {
    "methods": ["m_elastic_net"],
    "max_genes": 30,
    "times": [2, 5],
    "evaluation": {"scheme": "none", "panel_sizes": []},
}
STUDY = make_synthetic_study((40, 36, 40), classes=(), validation=1)
AGE = pd.DataFrame({"age": np.random.default_rng(0).integers(40, 80, 116)})


@pytest.fixture(scope="module")
def study_directory(tmp_path_factory):
    study_directory = tmp_path_factory.mktemp("evaluate")
    cohorts = write_cohorts(replace(STUDY, fields=AGE), study_directory)
    (study_directory / "known.csv").write_text("gene,direction\nG0000,down\nG0001,up\n")
    study = {"name": "s", "cohorts": cohorts, "covariates": "age", "signatures": "known.csv"}
    run_with_config(study_directory, {"seed": 5, "studies": [study | SETTINGS]})
    return study_directory


def run_evaluate(study_directory, cohort, *options, model=MODEL, **run_options):
    files = f"{cohort}.tsv", "--samples", f"{cohort}_samples.tsv"
    return run_sigmeta(study_directory, "evaluate", model, *files, *options, **run_options)


def test_evaluate_reproduces_validation_cohort_rows(study_directory):
    run_evaluate(study_directory, "C2", "--output", "out")
    for name in ("performance", "estimate", "horizons", "calibration", "risk_groups"):
        actual, expected = (
            read_tsv_table(study_directory / f"out/{name}.tsv"),
            read_tsv_table(study_directory / f"results/s/{name}.tsv"),
        )
        expected = expected.query("evaluation == 'validation' and method == 'm_elastic_net'")
        pd.testing.assert_frame_equal(actual, expected.reset_index(drop=True), check_dtype=False)
    actual, expected = (
        read_tsv_table(study_directory / directory / "cohort_summary.tsv").set_index("cohort")
        for directory in ("out", "results/s")
    )
    assert actual.loc["C2"].dropna().to_dict().items() <= expected.loc["C2"].to_dict().items()
    page = (study_directory / "out/report.html").read_text()
    assert "No sample is one that the model was trained on" in page and "Nominal" not in page

    run_evaluate(study_directory, "C2", "--output", "out", "--where", "event=1")
    assert read_tsv_table(study_directory / "out/predictions.tsv")["event"].all()
    (study_directory / "out/performance.tsv").write_text("mine")
    assert "--force" in run_evaluate(study_directory, "C2", "--output", "out", expect=1)
    assert (study_directory / "out/performance.tsv").read_text() == "mine"


def test_training_samples_are_detected_after_renaming_and_rescaling(study_directory):
    rows = [3, 50, *range(76, 116)]
    names = [f"new{index}" for index in range(len(rows))]
    (2 ** make_expression_frame(STUDY).iloc[rows]).set_axis(names).round(3).T.to_csv(
        study_directory / "mix.tsv", sep="\t"
    )
    sheet = STUDY.samples.iloc[rows][["time", "event"]].set_axis(names)
    sheet.to_csv(study_directory / "mix_samples.tsv", sep="\t", index_label="sample")
    assert "were left out: 'new0', 'new1'." in run_evaluate(
        study_directory, "mix", "--output", "mix"
    )
    assert read_tsv_table(study_directory / "mix/performance.tsv")["n"].tolist() == [40, 40]
    counts = read_tsv_table(study_directory / "mix/cohort_summary.tsv").iloc[0]
    assert counts[["samples_in_file", "training_patient", "samples"]].tolist() == [42, 2, 40]
    assert "Nothing is left" in run_evaluate(study_directory, "C0", "--output", "seen", expect=1)


def test_combined_model_reads_covariates_from_sample_sheet(study_directory):
    combined_model = MODEL.replace(".npz", "_combined.npz")
    command = "predict", combined_model, "C2.tsv", "--output", "risks.tsv"
    assert "--samples" in run_sigmeta(study_directory, *command, expect=1)
    sheet = read_tsv_table(study_directory / "C2_samples.tsv")
    sheet[:0:-1].to_csv(study_directory / "ages.csv", index=False)
    assert "baseline hazard" in run_sigmeta(study_directory, *command, "--samples", "ages.csv")
    risks = read_tsv_table(study_directory / "risks.tsv")
    assert risks["note"][0].startswith("Its age is not known") and risks["note"][1:].isna().all()
    run_evaluate(study_directory, "C2", "--output", "both", model=combined_model)
    assert (
        risks["risk"][1:].tolist()
        == read_tsv_table(study_directory / "both/predictions.tsv")["risk"][1:].tolist()
    )
    added_value = (
        read_tsv_table(study_directory / "results/s/added_value.tsv")
        .set_index("evaluation")
        .loc["validation"]
    )
    assert (
        read_tsv_table(study_directory / "both/estimate.tsv")["estimate"].item()
        == added_value["combined"]
    )
    run_sigmeta(
        study_directory, *command, "--samples", "ages.csv"
    )  # overwrites its previous output


def test_python_api_matches_workflow_tables(study_directory):
    signatures = {"known": pd.read_csv(study_directory / "known.csv")}
    y = STUDY.samples[["time", "event"]]
    result = evaluate_cohorts(
        make_expression_frame(STUDY),
        y,
        STUDY.cohorts,
        validation="C2",
        covariates=AGE,
        signatures=signatures,
        seed=5,
        **SETTINGS,
    )
    names = "estimate", "added_value", "hazard_ratios", "comparison", "random_sets"
    for name in (*names, "performance", "proportional_hazards"):
        expected = read_tsv_table(study_directory / f"results/s/{name}.tsv")
        pd.testing.assert_frame_equal(result.tables[name], expected, check_dtype=False, rtol=1e-4)


def test_tables_without_rows_are_not_written(study_directory):
    results = study_directory / "results/s"
    assert all(len(read_tsv_table(path)) for path in results.glob("*.tsv"))
    assert (results / "cox_model.tsv").exists() and not (results / "confusion.tsv").exists()


def test_saved_config_equals_input_config(study_directory):
    input_config, saved_config = (
        load_config([study_directory / path]) for path in ("config.yaml", "results/s/config.yaml")
    )
    assert saved_config == input_config
    arguments = "--cores", 1, "--configfile", "results/s/config.yaml"
    assert saved_config.format_rerun_config("s") == (study_directory / arguments[-1]).read_text()
    assert "rule fit_methods" not in run_sigmeta(study_directory, "run", "--dry-run", *arguments)
