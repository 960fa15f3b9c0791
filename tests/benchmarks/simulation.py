"""Processor time and accuracy of the paper's simulation, compared with 6c82337.

    python -m tests.benchmarks.simulation [REPLICATES [SCENARIO:RHO ...]]

It needs SIGMETA_PREVIOUS_BIN, the .venv/bin directory of a clone at 6c82337. The two installations
run the ten methods under both label forms at the same time, on one thread each, with the settings
of config/paper.yaml. The default is one replicate of each of the 12 cells.
"""

import io
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import pandas as pd

from sigmeta.config.load import load_config
from sigmeta.utils.install import ROOT
from tests.benchmarks.timing import print_timing_comparison

WORKER = """
import json, sys, time
import pandas as pd
from sigmeta.config.simulation import Replicate
from {module}.simulation import run_replicates

settings, seed, cells, replicate_count = json.loads(sys.argv[1])

def run_cell(scenario, rho, numbers, config):
    return [run_replicates(labels, scenario, rho, numbers, config, seed) for labels in {labels}]

run_cell(1, 0.3, [0], Replicate(**settings, samples=30, genes=210, tuning_folds=2))  # compiles
start, numbers = time.process_time(), range(1, replicate_count + 1)
tables = [table for cell in cells for table in run_cell(*cell, numbers, Replicate(**settings))]
print(pd.concat(tables).assign(total_seconds=time.process_time() - start).to_csv())
"""
LABEL_FORMS = ["literal", "centred"]
METRICS = ["cv_accuracy", "test_accuracy", "youden"]


def run_worker(python, module, labels, arguments):
    """Return the processor seconds, and the mean metrics by cell and method."""
    command = [python, "-P", "-c", WORKER.format(module=module, labels=labels), arguments]
    table = pd.read_csv(io.BytesIO(subprocess.check_output(command)))
    means = table.groupby(["labels", "scenario", "rho", "method"])[METRICS].mean().dropna()
    return table["total_seconds"].iloc[0], means


def compare_with_previous(replicate_count="1", *cell_names):
    config = load_config([ROOT / "config/paper.yaml"])
    cells = [json.loads(f"[{name.replace(':', ',')}]") for name in cell_names] or list(
        product(config.simulation.scenarios, config.simulation.rho)
    )
    settings = config.simulation.replicate.model_dump(exclude_defaults=True)
    arguments = json.dumps([settings, config.seed, cells, int(replicate_count)])
    previous_python = Path(os.environ["SIGMETA_PREVIOUS_BIN"], "python")
    workers = [
        (sys.executable, "sigmeta.reproduction.simulations", [LABEL_FORMS]),
        (previous_python, "sigmeta.experiments", LABEL_FORMS),
    ]
    with ThreadPoolExecutor() as pool:
        current, previous = pool.map(lambda worker: run_worker(*worker, arguments), workers)
    task_name = f"{len(cells)} cells x {replicate_count} replicates x 2 label forms"
    print_timing_comparison(task_name, current[0], previous[0], "6c82337")
    assert current[1].index.equals(previous[1].index)
    for metric, differences in (current[1] - previous[1]).abs().items():
        print(
            f"{metric}: {(differences > 1e-9).sum()} of {len(differences)} means differ; "
            f"the largest difference is {differences.max():.4f}."
        )


if __name__ == "__main__":
    compare_with_previous(*sys.argv[1:])
