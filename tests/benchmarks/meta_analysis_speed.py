"""The meta-analysis of `tb_active`: against limma with metafor, in a study, and on more samples.

    python -m tests.benchmarks.meta_analysis_speed [--genes N] peer scaling study

It needs SIGMETA_TEST_DATA, and `peer` needs R with limma and metafor. `--genes` keeps only that
many genes in `peer` and `scaling`, for a quick check.
"""

from tests.benchmarks.timing import print_timing_comparison, run_r, time_call  # isort: skip

import argparse
import os
import subprocess
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import yaml

from sigmeta import run_meta_analysis
from tests.benchmarks.false_discoveries import load_task
from tests.real_studies import make_benchmark_config, make_offline_config
from tests.workflow.cli_helpers import COMMAND

TASK = "tb_active"
PEER_SCRIPT = """
y <- input("y"); cohort <- input("cohort"); X <- input("X", length(y))
pool_genes <- function() {
  effects <- variances <- matrix(NA, ncol(X), max(cohort))
  for (index in seq_len(max(cohort))) {
    rows <- cohort == index; genes <- !is.na(X[which(rows)[1], ])
    fit <- limma::eBayes(limma::lmFit(t(X[rows, genes]), cbind(1, y[rows])))
    g <- fit$coefficients[, 2] / sqrt(fit$s2.post) * (1 - 3 / (4 * fit$df.total - 1))
    effects[genes, index] <- g
    variances[genes, index] <- fit$stdev.unscaled[, 2]^2 + g^2 / (2 * fit$df.total)
  }
  p.adjust(vapply(seq_len(ncol(X)), function(gene) {
    known <- !is.na(effects[gene, ])
    metafor::rma(effects[gene, known], variances[gene, known], method = "DL")$pval
  }, 0), "BH")
}
invisible(loadNamespace("metafor"))
invisible(timed("seconds", pool_genes))
"""


def load_inputs(data, gene_count):
    """Return X for the genes that the analysis reports, y, and each sample's cohort number."""
    expression, samples, outcome = load_task(data, TASK)
    X = pd.concat(expression.values(), ignore_index=True)
    y, cohorts = outcome.encode_response(samples), pd.factorize(samples["cohort"])[0] + 1
    genes = run_meta_analysis(X, y, cohorts)["gene"].sort_values()
    return X[genes[:: len(genes) // (gene_count or len(genes))]], y, cohorts


def compare_with_peer(X, y, cohorts):
    seconds, _ = time_call(partial(run_meta_analysis, X, y, cohorts))
    peer_seconds = run_r(PEER_SCRIPT, X=X, y=y, cohort=cohorts)["seconds"]
    print_timing_comparison(f"{TASK}, {X.shape[1]} genes", seconds, peer_seconds, "limma + metafor")


def measure_scaling(X, y, cohorts):
    """Time synthetic samples with the cohorts' genes, means and standard deviations."""
    rng, seconds = np.random.default_rng(0), []
    means, deviations = (X.groupby(cohorts).transform(name) for name in ("mean", "std"))
    for factor in (1, 10):
        rows = np.arange(len(X)).repeat(factor)
        values = pd.DataFrame(
            rng.normal(means.to_numpy()[rows], deviations.to_numpy()[rows]), columns=X.columns
        )
        seconds.append(time_call(partial(run_meta_analysis, values, y[rows], cohorts[rows]))[0])
    print(f"{len(X)} samples: {seconds[0]:.3g} s. Ten times as many: {seconds[1]:.3g} s.")


def measure_study_fraction(data):
    """Compare the meta-analysis job's time, from Snakemake's records, with that of all jobs."""
    config = make_offline_config(data, make_benchmark_config(data, TASK))
    for _ in range(2):  # the first run compiles
        with TemporaryDirectory() as directory:
            Path(directory, "config.yaml").write_text(yaml.safe_dump(config))
            command = [*COMMAND, "run", "--cores", "2", "--configfile", "config.yaml"]
            run_study = partial(subprocess.run, command, cwd=directory, check=True)
            seconds, _ = time_call(partial(run_study, capture_output=True), times=1)
            metadata = Path(directory, ".snakemake/metadata").rglob("*")
            records = [yaml.safe_load(path.read_text()) for path in metadata if path.is_file()]
    jobs = pd.DataFrame(records).drop_duplicates("job_hash")
    durations = (jobs["endtime"] - jobs["starttime"]).groupby(jobs["rule"]).sum()
    job_seconds = durations["run_meta_analysis"]
    print(
        f"The job takes {job_seconds:.2f} s on one of two cores, "
        f"{job_seconds / 2 / seconds:.1%} of the core time of a {seconds:.1f} s study. "
        "That excludes the volcano plot, which is drawn with the other figures."
    )


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("modes", nargs="+", choices=["peer", "scaling", "study"])
    parser.add_argument("--genes", type=int)
    arguments, data = parser.parse_args(), Path(os.environ["SIGMETA_TEST_DATA"]).resolve()
    if {"peer", "scaling"} & set(arguments.modes):
        inputs = load_inputs(data, arguments.genes)
    if "peer" in arguments.modes:
        compare_with_peer(*inputs)
    if "scaling" in arguments.modes:
        measure_scaling(*inputs)
    if "study" in arguments.modes:
        measure_study_fraction(data)


if __name__ == "__main__":
    main()
