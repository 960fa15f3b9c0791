"""Reruns depend on file content, and preserve the user's files."""

import gzip
import os
import resource
import shutil
import socket
import time
from pathlib import Path

import pytest
import yaml
from filelock import FileLock

from tests.factories import (
    get_study_classes,
    make_expression_frame,
    make_synthetic_study,
    write_cohorts,
)
from tests.geo_files import format_series_matrix, save_file
from tests.workflow.cli_helpers import (
    read_result_files,
    read_tsv_table,
    run_sigmeta,
    run_with_config,
    start_run,
)

STUDY = make_synthetic_study((24, 24), genes=60, effect=2)


def make_config(directory, **study):
    (directory / "in {braces}").mkdir(exist_ok=True)
    cohorts = write_cohorts(STUDY, directory / "in {braces}")
    evaluation = {"scheme": "none", "leave_one_cohort_out": False}
    defaults = {
        "classes": get_study_classes(STUDY),
        "methods": ["m_lasso"],
        "evaluation": evaluation,
    }
    return {"offline": True, "studies": [{"name": "s", "cohorts": cohorts, **defaults, **study}]}


def replace_with_older(path, content):
    save_file(path, content)
    os.utime(path, (1e9, 1e9))


def test_reruns_depend_on_input_content_not_timestamps(tmp_path):
    def make_series_matrix(values):
        lines = [("characteristics_ch1", ["label: a", "label: b"] * 12)]
        return format_series_matrix(values.T, lines, kind="SRA")

    config, values = make_config(tmp_path), make_expression_frame(STUDY)
    (tmp_path / "resources").mkdir()
    cached_path = save_file(
        tmp_path / "resources/geo/GSE1_series_matrix.txt", make_series_matrix(values[24:])
    )
    config["studies"][0]["cohorts"][1] = {"name": "C1", "geo": "GSE1"}
    splits_path, sheet = tmp_path / "results/s/splits.tsv", tmp_path / "in {braces}/C0_samples.tsv"
    run_with_config(tmp_path, config, "results/s/splits.tsv")
    sheet.touch()
    assert "Nothing to be done" in run_with_config(tmp_path, config, "results/s/splits.tsv")

    shutil.copytree(tmp_path / "results", tmp_path / "backup")
    original_sheet = sheet.read_text()
    replace_with_older(sheet, sheet.read_text().replace("S3\t", "S99\t"))
    replace_with_older(cached_path, make_series_matrix(values[24:].rename(index={"S30": "S77"})))
    run_with_config(tmp_path, config, "results/s/splits.tsv")
    assert "S3\n" not in splits_path.read_text() and "S77\n" in splits_path.read_text()

    # The restored work files have the same paths, but predate the changed download.
    sheet.write_text(original_sheet)
    run_with_config(tmp_path, config, "results/s/splits.tsv")
    shutil.rmtree(tmp_path / "results")
    (tmp_path / "backup").rename(tmp_path / "results")
    timestamp = time.time()
    for path in tmp_path.glob("results/**/*"):
        os.utime(path, (timestamp, timestamp))
    run_with_config(tmp_path, config, "results/s/splits.tsv")
    assert "S77\n" in splits_path.read_text()

    cached_path.write_text("damaged")
    run_with_config(tmp_path, config, "results/s/splits.tsv", expect=1)
    cached_path.unlink()
    Path(f"{cached_path}.gz").write_bytes(gzip.compress(make_series_matrix(values[24:]).encode()))
    run_with_config(tmp_path, config, "results/s/splits.tsv")
    assert "S30\n" in splits_path.read_text()


def test_missing_results_are_rebuilt_and_user_files_are_preserved(tmp_path):
    gene_sets_path, results = (
        save_file(tmp_path / "sets.gmt", "SET\t\tG0001\tG0002\n"),
        tmp_path / "results/s",
    )
    config = make_config(
        tmp_path, methods=["m_lasso", "dlda"], follow_up={"gene_sets": str(gene_sets_path)}
    )
    run_with_config(tmp_path, config)
    original_files = read_result_files(tmp_path)
    (results / "tuning.tsv").unlink()
    replace_with_older(results / "models/dlda.npz", "damaged")
    run_with_config(tmp_path, config)
    assert read_result_files(tmp_path) == original_files
    assert [path.read_text() for path in results.glob("set_aside/*")] == ["damaged"]

    names = "survival.tsv", "models/published_v1.npz", "figures/for_paper/a.png"
    user_files = [save_file(results / name, "mine") for name in names]
    config = make_config(tmp_path)
    cohort = config["studies"][0]["cohorts"][0]
    cohort["samples"] = str(shutil.move(cohort["samples"], results / "grade.tsv"))
    run_with_config(tmp_path, config)
    assert {path.read_text() for path in user_files} == {"mine"} and (
        results / "grade.tsv"
    ).exists()
    for removed_name in ("enrichment.tsv", "follow_up/enrichment.png", "models/dlda.npz"):
        assert not (results / removed_name).exists()

    cohort["label_field"] = "none such"
    run_with_config(tmp_path, config, expect=1)
    assert not (results / "report.html").exists()
    assert "out of date" in (results / "outdated_report.html").read_text()


def test_new_method_or_validation_cohort_triggers_no_refit(tmp_path):
    def get_fit_log_mtimes():
        return {path: path.stat().st_mtime_ns for path in tmp_path.glob("logs/fit_*/**/*.log")}

    config = make_config(tmp_path, evaluation={"folds": 2, "panel_sizes": []})
    run_with_config(tmp_path, config)
    initial_mtimes, study = get_fit_log_mtimes(), config["studies"][0]
    (tmp_path / "new").mkdir()
    [new_cohort] = write_cohorts(
        make_synthetic_study((20,), genes=60, effect=2, seed=5), tmp_path / "new"
    )
    study["cohorts"].insert(0, new_cohort | {"name": "New", "role": "validation"})
    study["methods"].append("dlda")
    run_with_config(tmp_path, config)
    assert len(initial_mtimes) > 1 and initial_mtimes.items() < get_fit_log_mtimes().items()
    performance = read_tsv_table(tmp_path / "results/s/performance.tsv").query("cohort == 'New'")
    assert set(performance["method"]) == {"m_lasso", "dlda"}


def test_input_at_output_path_aborts_run(tmp_path):
    config, path = make_config(tmp_path), tmp_path / "results/s/signature.tsv"
    path.parent.mkdir(parents=True)
    config["studies"][0]["genes"] = str(save_file(path, "G0001\n"))
    assert "Move it out of results/" in run_with_config(tmp_path, config, expect=1)
    assert path.read_text() == "G0001\n"


def test_edited_result_survives_a_rerun_in_progress_and_delete_all_output(tmp_path):
    config, splits = make_config(tmp_path), tmp_path / "results/s/splits.tsv"
    run_with_config(tmp_path, config, "--dry-run")
    process = start_run(tmp_path, until="logs/load_cohort/s/*")
    save_file(splits, "during")
    save_file(splits.with_name("outdated_report.html"), "mine")
    assert process.wait() == 0 and len(read_tsv_table(splits)) == 48
    splits.write_text("after")
    run_with_config(tmp_path, config, "--delete-all-output")
    backups = tmp_path.glob("results/s/set_aside/*")
    assert {path.read_text() for path in backups} == {"during", "mine", "after"}
    assert not read_result_files(tmp_path) and not any(tmp_path.glob("results/s/figures/*"))


def test_edited_config_in_results_directory_is_preserved(tmp_path):
    path = save_file(tmp_path / "results/s/config.yaml", yaml.safe_dump(make_config(tmp_path)))
    output = run_sigmeta(tmp_path, "run", "--configfile", path, expect=1)
    assert "Move it out of results/" in output and path.exists()


def test_lock_of_other_host_is_preserved_and_unlock_command_is_shown(tmp_path):
    config, state_directory = make_config(tmp_path), tmp_path / ".snakemake"
    state_directory.mkdir()
    lock = save_file(state_directory / "locks/0.output.lock", "results/s/splits.tsv\n")
    save_file(state_directory / "sigmeta/host", f"not-{socket.gethostname()}")
    output = run_with_config(tmp_path, config, expect=1)
    assert "sigmeta run --unlock --configfile config.yaml" in output and lock.exists()
    run_with_config(tmp_path, config, "--unlock")
    assert not lock.exists()


def test_second_run_in_a_directory_is_refused_while_the_first_is_alive(tmp_path):
    with FileLock(tmp_path / ".snakemake/sigmeta/run.lock"):
        assert "Another run is using" in run_with_config(tmp_path, make_config(tmp_path), expect=1)


def test_run_succeeds_with_unwritable_home(tmp_path):
    home_variables = {"HOME": os.devnull, "XDG_CACHE_HOME": "", "XDG_CONFIG_HOME": ""}
    target = "results/s/splits.tsv"
    assert "Traceback" not in run_with_config(
        tmp_path, make_config(tmp_path), target, env=os.environ | home_variables
    )


@pytest.mark.parametrize("max_file_bytes", [1000, 600_000])
def test_full_disk_is_reported(tmp_path, max_file_bytes):
    config = make_config(tmp_path)
    config["studies"][0]["cohorts"] = write_cohorts(
        make_synthetic_study((40,), genes=3000), tmp_path
    )

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))

    output = run_with_config(
        tmp_path, config, "results/s/splits.tsv", expect=1, preexec_fn=limit_file_size
    )
    assert "Free some space" in output and "Traceback" not in output
