"""Wall time of complete studies on two cores, compared with an R script and with 6c82337.

    python -m tests.benchmarks.whole_study script snakemake tasks large rerun permutations

It needs SIGMETA_TEST_DATA. `script` needs R with sva and glmnet. `tasks` and `large` need
SIGMETA_PREVIOUS_BIN, the .venv/bin directory of a clone at 6c82337.
"""

import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

import psutil
import yaml

from sigmeta.config.load import read_yaml
from sigmeta.utils.install import EXAMPLE, ROOT
from tests.benchmarks.timing import print_processor_name, print_timing_comparison
from tests.factories import get_study_classes, make_synthetic_study, write_cohorts
from tests.real_studies import make_benchmark_config, make_offline_config

DATA = Path(os.environ["SIGMETA_TEST_DATA"]).resolve()
TEMPORARY_DIRECTORY = TemporaryDirectory()
WORK_DIRECTORY = Path(TEMPORARY_DIRECTORY.name)
BIN_DIRECTORY = Path(sys.executable).parent
SIGMETA_COMMAND = (BIN_DIRECTORY / "sigmeta", "run")
SNAKEMAKE_COMMAND = (BIN_DIRECTORY / "snakemake", "--snakefile", ROOT / "Snakefile")
TASKS = ["glioma_grade", "tb_active", "breast_subtype", "glioma_survival", "brain_age"]
ROUND_COUNT = 3


class Measurement(NamedTuple):
    seconds: float
    peak_megabytes: float  # of the largest child process


def measure_command(command, directory=None):
    start, peak_megabytes = time.perf_counter(), 0
    process = subprocess.Popen(
        command,
        cwd=directory,
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    (waiter := threading.Thread(target=process.wait)).start()
    while waiter.join(0.5) or waiter.is_alive():
        with suppress(OSError, IndexError, psutil.Error):
            for child in psutil.Process(process.pid).children(recursive=True):
                status = Path(f"/proc/{child.pid}/status").read_text()
                peak_megabytes = max(
                    peak_megabytes, int(status.split("VmHWM:")[1].split()[0]) / 1024
                )
    assert process.returncode == 0, f"{command} failed in {directory}"
    return Measurement(time.perf_counter() - start, peak_megabytes)


def run_study(config, command=SIGMETA_COMMAND, is_rerun=False):
    directory = WORK_DIRECTORY / "run"
    if not is_rerun:
        shutil.rmtree(directory, ignore_errors=True)
        directory.mkdir()
    (directory / "config.yaml").write_text(yaml.safe_dump(config))
    return measure_command([*command, "--cores", "2", "--configfile", "config.yaml"], directory)


@cache
def prepare_previous_command():
    """Return the command of 6c82337, with its kernels compiled."""
    command = Path(os.environ["SIGMETA_PREVIOUS_BIN"]).resolve() / "sigmeta", "run"
    run_study(read_yaml(EXAMPLE), command)
    return command


def make_task_config(task="glioma_grade", **overrides):
    return make_offline_config(DATA, make_benchmark_config(DATA, task) | overrides)


def time_alternately(*measure_functions):
    """Return each function's median seconds over `ROUND_COUNT` rounds."""
    rounds = [[measure().seconds for measure in measure_functions] for _ in range(ROUND_COUNT)]
    return [median(seconds) for seconds in zip(*rounds, strict=True)]


def compare_with_r_script():
    script = DATA.parent / "peers/combat_glmnet.R"
    seconds = time_alternately(
        lambda: run_study(make_task_config()),
        lambda: measure_command(["Rscript", script, DATA / "benchmark", "glioma_grade"]),
    )
    print_timing_comparison("glioma_grade", *seconds, "the R script")


def compare_snakemake_with_sigmeta():
    seconds = time_alternately(
        lambda: run_study(make_task_config(), SNAKEMAKE_COMMAND),
        lambda: run_study(make_task_config()),
    )
    print_timing_comparison("glioma_grade by snakemake", *seconds, "sigmeta run")


def compare_with_previous(name, config):
    current, previous = run_study(config), run_study(config, prepare_previous_command())
    memory = f"Largest job: {current.peak_megabytes:.0f} MB against {previous.peak_megabytes:.0f}."
    print_timing_comparison(name, current.seconds, previous.seconds, "6c82337", memory)


def compare_tasks_with_previous():
    compare_with_previous("The synthetic example", read_yaml(EXAMPLE))
    for task in TASKS:
        compare_with_previous(task, make_task_config(task))


def compare_large_study_with_previous():
    study = make_synthetic_study([150] * 20, 20_000, effect=0.8)
    study.X[:] = study.X.round(4)
    cohorts = write_cohorts(study, WORK_DIRECTORY)
    config = {"studies": [{"name": "s", "classes": get_study_classes(study), "cohorts": cohorts}]}
    compare_with_previous("20 synthetic cohorts, 3,000 x 20,000", config)


def time_reruns():
    print(f"First run: {run_study(make_task_config()).seconds:.1f} s.")
    for name, overrides in {
        "Nothing to do": {},
        "Adding m_lasso": {"methods": ["da_dsl_l2", "m_lasso"]},
    }.items():
        print(f"{name}: {run_study(make_task_config(**overrides), is_rerun=True).seconds:.1f} s.")


def time_permutations():
    seconds = run_study(make_task_config(evaluation={"permutations": 20})).seconds
    print(f"With 20 permutations: {seconds:.0f} s.")


BENCHMARKS = {
    "script": compare_with_r_script,
    "snakemake": compare_snakemake_with_sigmeta,
    "tasks": compare_tasks_with_previous,
    "large": compare_large_study_with_previous,
    "rerun": time_reruns,
    "permutations": time_permutations,
}

if __name__ == "__main__":
    print_processor_name()
    run_study(read_yaml(EXAMPLE))  # compiles
    for name in sys.argv[1:]:
        BENCHMARKS[name]()
