"""Console output of `sigmeta run`."""

import os
import pty
import subprocess
from contextlib import suppress

from tests.factories import get_study_classes, make_synthetic_study, write_cohorts
from tests.workflow.cli_helpers import COMMAND, run_sigmeta, run_with_config

STUDY = make_synthetic_study((24, 24), genes=60, effect=2)


def make_config(directory):
    study_settings = {
        "classes": get_study_classes(STUDY),
        "methods": ["m_lasso"],
        "evaluation": {"scheme": "none"},
    }
    return {
        "studies": [{"name": "s", "cohorts": write_cohorts(STUDY, directory), **study_settings}]
    }


def test_terminal_shows_progress_bar_and_result_for_default_config(tmp_path):
    run_with_config(tmp_path, make_config(tmp_path), "--dry-run")
    master_fd, slave_fd = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    process = subprocess.Popen(
        [*COMMAND, "run"], cwd=tmp_path, stdout=slave_fd, stderr=slave_fd, env=environment
    )
    os.close(slave_fd)
    output = b""
    with suppress(OSError):  # a pseudo-terminal raises OSError at end of file
        while chunk := os.read(master_fd, 4096):
            output += chunk
    progress, result = output.decode().split("Study 's'")
    assert process.wait() == 0 and "%" in progress and "jobid" not in progress
    assert "AUC" in result and result.endswith("Report: results/s/report.html\r\n")


def test_piped_output_is_plain_text_and_verbose_shows_snakemake_output(tmp_path):
    output = run_with_config(tmp_path, make_config(tmp_path), "results/s/splits.tsv")
    assert "Read each cohort" in output and "\x1b" not in output and "jobid" not in output
    assert "jobid" in run_sigmeta(tmp_path, "run", "--verbose", "results/s/splits.tsv", "--force")


def test_error_output_contains_message_and_log_path(tmp_path):
    config = make_config(tmp_path)
    config["studies"][0]["cohorts"][1]["label_field"] = "none such"
    steps, error = run_with_config(tmp_path, config, expect=1).split("Error: Study 's': ")
    message, log = error.strip().split("\nLog: ")
    assert steps.count("\n") < 5 and "none such" in message
    assert message in (tmp_path / log).read_text()
