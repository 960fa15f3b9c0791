"""Wall time of each command and Python call, on a synthetic study with covariates and an assay.

    python -m tests.benchmarks.commands COHORTS SAMPLES GENES

The last cohort is the new one: the models are applied to it, and to its first sample alone.
"""

import subprocess
import sys
import time
from contextlib import chdir, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import yaml

import sigmeta
from tests.factories import (
    OUTCOMES,
    get_study_classes,
    make_expression_frame,
    make_synthetic_study,
    simulate_ct_values,
    write_cohorts,
)
from tests.workflow.cli_helpers import COMMAND

MODEL, COMBINED, ASSAY = (
    f"results/s/models/{name}.npz" for name in ("da_dsl_l2", "da_dsl_l2_combined", "assay")
)
SHEET = "--samples samples.tsv"
# In order, since later commands read the anchored models.
MODEL_COMMANDS = {
    "inspect": "inspect batch.tsv",
    "predict": f"predict {MODEL} batch.tsv --output batch.out.tsv",
    "predict, one sample": f"predict {MODEL} one.tsv --output one.out.tsv",
    "predict, with covariates": f"predict {COMBINED} batch.tsv {SHEET} --output combined.out.xlsx",
    "evaluate": f"evaluate {MODEL} batch.tsv {SHEET} --output check",
    "anchor": f"anchor {MODEL} batch.tsv {SHEET} --output anchored.npz",
    "predict, anchored": "predict anchored.npz batch.tsv --output anchored.out.tsv",
    "predict, anchored, one sample": "predict anchored.npz one.tsv --output anchored_one.out.tsv",
    "inspect, wells": "inspect wells.csv",
    "anchor, an assay": f"anchor {ASSAY} ct.csv --scale ct {SHEET} --output assay.npz",
    "predict, an assay": "predict assay.npz ct.csv --output ct.out.csv",
    "predict, an assay's wells": "predict assay.npz wells.csv --output wells.out.csv",
    "evaluate, an assay's wells": f"evaluate {ASSAY} wells.csv {SHEET} --output assay_check",
    "export, a workbook": "export assay.npz --output assay.xlsx",
    "export, an R function": "export assay.npz --output assay.R",
}
PREVALENCE_COMMANDS = {
    "predict, at a prevalence": "predict assay.npz ct.csv --prevalence 0.05 --output rare.out.csv"
}
REPLICATE_COUNT = 3  # wells for each sample and gene


def write_study(kind, cohort_sizes, gene_count):
    """Write a synthetic study's cohorts and config to the working directory, and return it."""
    study = make_synthetic_study(cohort_sizes, gene_count, 1, OUTCOMES[kind], 11, validation=1)
    rng = np.random.default_rng(0)
    age = pd.DataFrame({"age": rng.integers(30, 80, len(study.X))})
    study = replace(study, X=study.X.round(4), fields=age)
    known_signature = pd.DataFrame(
        {name: rng.normal(size=9) for name in study.outcome.coefficient_columns}
    )
    known_signature.set_axis(study.genes[:9]).to_csv("known.txt", index_label="gene")
    study_config = {
        "name": "s",
        "classes": get_study_classes(study),
        "cohorts": write_cohorts(study, Path()),
        "covariates": "age",
        "signatures": "known.txt",
        "assay": {"genes": 12},
    }
    Path("config.yaml").write_text(yaml.safe_dump({"studies": [study_config]}))
    return study


def write_command_inputs(batch, cohort):
    """Write the files that `MODEL_COMMANDS` read. `batch` has the values of the new `cohort`."""
    Path("batch.tsv").symlink_to(f"{cohort}.tsv")
    Path("samples.tsv").symlink_to(f"{cohort}_samples.tsv")
    batch[:1].T.to_csv("one.tsv", sep="\t", index_label="gene")
    rng = np.random.default_rng(1)
    ct = simulate_ct_values(batch[sigmeta.load_model(ASSAY).genes], rng)
    ct.to_csv("ct.csv")
    wells = ct.rename_axis(index="Sample Name", columns="Target Name").stack()
    wells = wells.repeat(REPLICATE_COUNT)
    (wells + rng.normal(0, 0.1, len(wells))).round(3).rename("CT").to_csv("wells.csv")


def time_commands(kind, cohort_count, sample_count, gene_count):
    durations = {}

    @contextmanager
    def time_block(name):
        start = time.perf_counter()
        yield
        durations[name] = time.perf_counter() - start

    def run_commands(arguments_by_name):
        for name, arguments in arguments_by_name.items():
            with time_block(f"sigmeta {name}"):
                result = subprocess.run([*COMMAND, *arguments.split()], capture_output=True)
            assert result.returncode == 0, result.stderr.decode()

    study = write_study(kind, [sample_count // cohort_count] * cohort_count, gene_count)
    X, y = make_expression_frame(study), study.samples[study.outcome.truth_columns].squeeze()
    new_cohort = study.cohorts[-1]
    batch = X[study.cohorts == new_cohort]
    run_commands({"run": "run", "run, with nothing to do": "run"})
    write_command_inputs(batch, new_cohort)
    run_commands(MODEL_COMMANDS | (PREVALENCE_COMMANDS if kind == "two classes" else {}))

    with time_block("SignatureModel.fit"):
        model = sigmeta.SignatureModel().fit(X, y, study.cohorts)
    with time_block("SignatureModel.predict"):
        model.predict(batch)
    with time_block("run_meta_analysis"):
        sigmeta.run_meta_analysis(X, y, study.cohorts)
    with time_block("run_meta_analysis, with covariates"):
        sigmeta.run_meta_analysis(X, y, study.cohorts, covariates=study.fields)
    with time_block("evaluate_cohorts"):
        results = sigmeta.evaluate_cohorts(
            X, y, study.cohorts, validation=new_cohort, covariates=study.fields
        )
    with time_block("write_report"):
        results.write_report("report.html")
    return durations


def time_in_temporary_directory(*arguments):
    with TemporaryDirectory() as directory, chdir(directory):
        return time_commands(*arguments)


if __name__ == "__main__":
    time_in_temporary_directory("survival", 3, 90, 300)  # compiles and imports
    table = {kind: time_in_temporary_directory(kind, *map(int, sys.argv[1:])) for kind in OUTCOMES}
    print(pd.DataFrame(table).round(2).to_string())
