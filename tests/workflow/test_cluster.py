"""The generic profile, against mock schedulers."""

import re
import subprocess
from types import SimpleNamespace

import pytest

from sigmeta.runtime.cluster_executor import configure_generic_executor
from sigmeta.runtime.job_ids import parse_job_id
from sigmeta.utils.install import ROOT
from tests.factories import get_study_classes, make_synthetic_study, write_cohorts
from tests.workflow.cli_helpers import run_with_config

# It runs a job in the background, and kills the first one once that has started.
KILLING_SBATCH = """
echo "$@" >> submitted
for script; do :; done
if mkdir killed 2>/dev/null; then
    setsid sh "$script" >/dev/null 2>&1 &
    until ls .snakemake/tmp.*/*.alive >/dev/null 2>&1; do sleep 0.01; done
    kill -9 -$!
else
    sh "$script" >/dev/null 2>&1 &
fi
echo $!
"""
# Its first job is cancelled while queued. The second stays queued for longer than the timeout.
CANCELLING_BSUB = """
echo "$@" >> submitted
for script; do :; done
if mkdir cancelled 2>/dev/null; then
    echo "Job <615515> is submitted to queue <short>."
else
    touch queued
    (sleep 27; sh "$script"; rm queued) >/dev/null 2>&1 &
    echo "Job <615516> is submitted to queue <short>."
fi
"""
BJOBS = """
[ -f queued ] || { echo "No unfinished job found" >&2; exit 255; }
echo "JOBID   USER    STAT  QUEUE"
echo "615516  someone PEND  short"
"""


def write_program(path, code):
    path.write_text(f"#!/bin/sh\n{code}")
    path.chmod(0o755)
    return path


def load_cohort_on_cluster(directory, submit_program):
    """Return the run's output, and the first two arguments of each submission."""
    study = make_synthetic_study((12,), genes=20)
    entry = {
        "name": "s",
        "classes": get_study_classes(study),
        "cohorts": write_cohorts(study, directory),
    }
    options = "--profile", "generic", "--cluster-generic-submit-cmd", submit_program
    limits = "--latency-wait", 1, "--until", "load_cohort"
    output = run_with_config(
        directory, {"studies": [entry]}, "results/s/splits.tsv", *options, *limits, timeout=300
    )
    assert any(directory.glob("results/s/work/load_cohort/C0/*/cohorts.pickle"))
    return output, [line.split()[:2] for line in (directory / "submitted").read_text().splitlines()]


def test_every_publishing_rule_is_local():
    """`use rule` does not inherit `localrule`, and a scheduler refuses a job of no threads."""
    rules = re.split(r"\n(?:use )?rule ", (ROOT / "workflow/rules/publishing.smk").read_text())[1:]
    assert len(rules) > 10 and all("localrule: True" in rule for rule in rules)


def test_killed_job_is_retried_with_more_time(tmp_path):
    sbatch = write_program(tmp_path / "sbatch", KILLING_SBATCH)
    output, submissions = load_cohort_on_cluster(tmp_path, sbatch)
    assert "killed or cancelled" in output
    assert submissions == [["--time", "10"], ["--time", "20"]]


def test_job_cancelled_in_the_queue_is_retried_and_a_pending_job_is_not(tmp_path):
    write_program(tmp_path / "bjobs", BJOBS)
    bsub = write_program(tmp_path / "bsub", CANCELLING_BSUB)
    output, submissions = load_cohort_on_cluster(tmp_path, bsub)
    assert output.count("killed or cancelled") == 1
    assert submissions == [["-W", "10"], ["-W", "20"]]
    assert "external jobid '615516'" in (tmp_path / "logs/snakemake.log").read_text()


@pytest.mark.parametrize(
    ("submit_output", "expected"),
    [
        ("Job <615515> is submitted to queue <short>.\n", "615515"),
        ("Memory limit set to 4 GB\nJob <7> is submitted to default queue <normal>.\n", "7"),
        ('Your job 259132 ("snakejob") has been submitted\n', "259132"),
        ("Submitted batch job 42\n", "42"),
        ("42;cluster\n", "42"),
        ("1234.pbs-server.example\n", "1234.pbs-server.example"),
        ("custom-id\nmore\n", "custom-id"),
    ],
)
def test_job_id_is_parsed_from_each_schedulers_output(submit_output, expected):
    assert parse_job_id(submit_output) == expected


@pytest.mark.parametrize(
    ("exit_code", "expected"), [(0, "9\n"), (3, "Your job 9 (x) has been submitted\n")]
)
def test_wrapped_submit_command_keeps_shell_syntax_and_failure(tmp_path, exit_code, expected):
    qsub = write_program(
        tmp_path / "qsub", f"echo 'Your job 9 (x) has been submitted'; exit {exit_code}"
    )
    settings = SimpleNamespace(
        submit_cmd=f"mkdir logs && {qsub} -V", cancel_cmd=None, status_cmd="x"
    )
    configure_generic_executor(settings, 0)
    command = f"{settings.submit_cmd.format()} job.sh"
    result = subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True, text=True)
    assert (result.stdout, bool(result.returncode)) == (expected, bool(exit_code))
    assert settings.cancel_cmd == str(tmp_path / "qdel") and (tmp_path / "logs").is_dir()
