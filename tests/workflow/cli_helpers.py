"""Helpers that run the sigmeta command in a subprocess."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pandas as pd
import psutil
import yaml

COMMAND = [sys.executable, "-c", "from sigmeta.cli.main import main; main()"]


def _run_command(command, directory, *arguments, expect=0, **options):
    """Assert exit status `expect`, and return the output."""
    result = subprocess.run(
        [*command, *map(str, arguments)],
        cwd=directory,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        **options,
    )
    assert result.returncode == expect, result.stdout[-6000:]
    return result.stdout


def run_sigmeta(directory, *arguments, **options):
    return _run_command(COMMAND, directory, *arguments, **options)


def run_snakemake(directory, *arguments, **options):
    command = [sys.executable, "-m", "snakemake", "--cores", "2"]
    return _run_command(command, directory, *arguments, **options)


def run_with_config(directory, config, *arguments, cores=2, **options):
    directory.mkdir(exist_ok=True)
    (directory / "config.yaml").write_text(yaml.safe_dump(config))
    return run_sigmeta(
        directory, "run", *arguments, "--cores", cores, "--configfile", "config.yaml", **options
    )


def start_run(directory, until):
    """Start a run, and return its process once a file matches the glob `until`."""
    discard_output = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(
        [*COMMAND, "run", "--cores", "2", "--configfile", "config.yaml"],
        cwd=directory,
        start_new_session=True,
        **discard_output,
    )
    while not any(directory.glob(until)):
        assert process.poll() is None, f"the run ended without {until}"
        time.sleep(0.01)
    return process


def kill_process_tree(process):
    """Kill `process` and all its descendants."""
    jobs = psutil.Process(process.pid).children(recursive=True)
    os.killpg(process.pid, signal.SIGKILL)
    for job in jobs:
        with suppress(psutil.NoSuchProcess):
            job.kill()
    process.wait()


def read_tsv_table(path):
    return pd.read_csv(path, sep="\t")


def read_result_files(directory):
    """Return the bytes of every result table and model, by relative path."""
    paths = [*directory.glob("results/*/*.tsv"), *directory.glob("results/*/models/*")]
    return {path.relative_to(directory): path.read_bytes() for path in paths}
