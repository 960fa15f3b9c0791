"""DSL-L2 against cv.glmnet and adelie. It needs R with glmnet.

python -m tests.benchmarks.solver [paper] [tenth] [tenfold] [real] [replicate]
    [--ridges RATIO ...] [--adelie PYTHON]
"""

from tests.benchmarks.timing import print_timing_comparison, run_peer, run_r, time_call  # isort: skip

import argparse
import os
import tracemalloc
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from sigmeta import XPN, DataSharedLogisticCV, data_shared_path
from sigmeta.config.simulation import Replicate
from sigmeta.config.study import Fitting
from sigmeta.reproduction.simulations.scenarios import simulate_scenario
from sigmeta.reproduction.simulations.simulation import run_replicates
from sigmeta.training.method import make_training_views
from tests.benchmarks.problems import make_stacked_views
from tests.real_studies import load_study, make_colorectal_config

DEVIATION_PENALTY_WEIGHT = 3**-0.5
GLMNET = """
suppressMessages(library(glmnet)); glmnet.control(fdev = 0, devmax = 1)
y <- input("y"); X <- input("X", length(y)); block <- input("block")
lambda <- input("lambda"); ridge <- input("ridge")
S <- as(X, "CsparseMatrix"); rm(X)
Z <- cbind(S, bdiag(lapply(0:2, function(d) S[block == d, ]))); rm(S)
if (input("dense")) Z <- as.matrix(Z)
factor <- rep(c(1, rep(1 / sqrt(3), 3)), each = ncol(Z) / 4)
fit <- timed("seconds", function() cv.glmnet(Z, y, family = "binomial",
  alpha = 1 / (1 + ridge), standardize = FALSE, foldid = input("fold") + 1,
  lambda = lambda * (1 + ridge) * mean(factor), penalty.factor = factor))$glmnet.fit
output("memory", peak_mb())
eta <- as.matrix(predict(fit, Z))
output("objective", colMeans(log1p(exp(eta)) - y * eta) + fit$lambda / (1 + ridge) / mean(factor) *
  colSums(factor * (abs(fit$beta) + ridge * fit$beta^2 / 2)))
"""
ADELIE = """
import time, adelie as ad, numpy as np
y, lambdas = np.fromfile("y"), np.fromfile("lambda")
X = np.fromfile("X").reshape(len(y), -1, order="F")
parts = [ad.matrix.dense(np.asfortranarray(part)) for part in np.split(X, 3)]
Z = ad.matrix.concatenate([ad.matrix.dense(X), ad.matrix.block_diag(parts)], axis=1)
weights, seconds = np.repeat([1, 3**-0.5, 3**-0.5, 3**-0.5], X.shape[1]), []
for _ in range(2):
    start = time.perf_counter()
    fit = ad.grpnet(Z, ad.glm.binomial(y), penalty=weights, lmda_path=lambdas,
                    early_exit=False, progress_bar=False)
    seconds.append(time.perf_counter() - start)
np.array(min(seconds)).tofile("seconds.out")
eta = ad.diagnostic.predict(Z, fit.betas, fit.intercepts)
loss = (np.logaddexp(0, eta) - y * eta).mean(axis=1)
(loss + lambdas * (abs(fit.betas) @ weights)).tofile("objective.out")
"""


def compute_objective(X, y, block, lambdas, ridge):
    path = data_shared_path(X, y, block, lambdas, ridge * lambdas)
    eta = (
        np.hstack([(path.shared + path.deviations[:, d]) @ X[block == d].T for d in range(3)])
        + path.intercept[:, None]
    )
    penalties = [
        (abs(b) + ridge * b**2 / 2).reshape(len(b), -1).sum(axis=1)
        for b in (path.shared, path.deviations)
    ]
    return (np.logaddexp(0, eta) - y * eta).mean(axis=1) + lambdas * (
        penalties[0] + DEVIATION_PENALTY_WEIGHT * penalties[1]
    )


def make_lambda_grid(X, y, block):
    gradients = np.array([(y - y.mean())[block == d] @ X[block == d] for d in range(3)]) / len(y)
    return max(
        abs(gradients.sum(axis=0)).max(), abs(gradients).max() / DEVIATION_PENALTY_WEIGHT
    ) * np.geomspace(1, 0.01, 100)


def run_fastest_glmnet(X, y, block, fold, ridge, dense_flags=(0, 1)):
    runs = [
        run_r(
            GLMNET,
            X=X,
            y=y,
            block=block,
            fold=fold,
            ridge=ridge,
            dense=dense,
            **{"lambda": make_lambda_grid(X, y, block)},
        )
        for dense in dense_flags
    ]
    best = int(np.argmin([run["seconds"] for run in runs]))
    return runs[best], f"{['sparse', 'dense'][dense_flags[best]]} cv.glmnet"


def describe_memory_bandwidth(X, y, block, lambdas):
    """Describe the time to read the active columns once for each solution of six paths."""
    values = X.astype(np.float32)
    seconds, _ = time_call(lambda: values @ values[0])
    path = data_shared_path(X, y, block, lambdas)
    columns = np.count_nonzero(path.shared) + np.count_nonzero(path.deviations) / 3
    return (
        f"  One pass over X takes {seconds:.2g} s ({values.nbytes / seconds / 1e9:.0f} GB/s), and "
        f"one over every solution's columns {6 * columns / X.shape[1] * seconds:.2g} s."
    )


def compare_with_glmnet(name, X, y, block, fold, ridges, dense_flags=(0, 1)):
    lambdas, cv = (
        make_lambda_grid(X, y, block),
        [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(5)],
    )
    peer_seconds = []
    for ridge in ridges:
        model = DataSharedLogisticCV(lambdas, [ridge * lambdas], cv=cv)
        seconds, _ = time_call(lambda model=model: model.fit(X, y, blocks=block))
        with threadpool_limits(2):
            threaded_seconds, _ = time_call(lambda model=model: model.fit(X, y, blocks=block))
        tracemalloc.start()
        model.fit(X, y, blocks=block)
        memory = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        peer, peer_name = run_fastest_glmnet(X, y, block, fold, ridge, dense_flags)
        relative_differences = (
            compute_objective(X, y, block, lambdas, ridge)[: len(peer["objective"])]
            / peer["objective"]
            - 1
        )
        extra = (
            f"Objective {relative_differences.min():+.0e} to {relative_differences.max():+.0e}. "
            f"Peak {memory / 2**20:.0f} MB above "
            f"the {X.nbytes / 2**20:.0f} MB input; R's process {peer['memory']:.0f} MB. "
            f"On two threads {threaded_seconds:.3g} s."
        )
        print_timing_comparison(
            f"{name} {X.shape}, lambda2 = {ridge} lambda1",
            seconds,
            peer["seconds"],
            peer_name,
            extra,
        )
        peer_seconds.append(peer["seconds"])
    print(describe_memory_bandwidth(X, y, block, lambdas))
    return peer_seconds[0]


def stack_training_views(X, y, cohorts, fold_count):
    views = make_training_views(Fitting(alignment="centre"), X, np.arange(X.shape[1]), cohorts, 0)
    fold = np.argsort(np.lexsort((np.random.default_rng(0).random(len(y)), y))) % fold_count
    return (
        np.vstack(list(views.values.values()), dtype=float),
        np.tile(y, 3) * 1.0,
        np.repeat([0, 1, 2], len(y)),
        np.tile(fold, 3),
    )


def compare_with_adelie(name, X, y, block, adelie_python):
    lambdas = make_lambda_grid(X, y, block)
    peer = run_peer([adelie_python, "-c", ADELIE], X=X, y=y, **{"lambda": lambdas})
    relative_differences = compute_objective(X, y, block, lambdas, 0) / peer["objective"] - 1
    seconds, _ = time_call(lambda: data_shared_path(X, y, block, lambdas))
    extra = f"Objective {relative_differences.min():+.0e} to {relative_differences.max():+.0e}."
    print_timing_comparison(
        f"{name} {X.shape}, one path", seconds, peer["seconds"], "adelie", extra
    )


def load_colorectal_views():
    data = Path(os.environ["SIGMETA_TEST_DATA"])
    study = load_study(data, make_colorectal_config(data))
    return stack_training_views(
        study.X, (study.samples["label"] == "tumour").to_numpy(), study.cohorts, 5
    )


CASES = {
    "paper": ("Synthetic", make_stacked_views),
    "tenth": ("Synthetic", lambda: make_stacked_views(28)),
    "tenfold": ("Synthetic", lambda: make_stacked_views(2820)),
    "real": ("Colorectal", load_colorectal_views),
}


def run_case(case, ridges, adelie_python):
    name, make_problem = CASES[case]
    X, y, block, fold = make_problem()
    peer_seconds = compare_with_glmnet(
        name, X, y, block, fold, ridges, dense_flags=(0,) if case == "tenfold" else (0, 1)
    )
    if case == "paper":
        seconds, _ = time_call(lambda: XPN().fit(X[:282], cohorts=np.arange(282) < 169))
        print_timing_comparison("XPN, 30 repeats", seconds, peer_seconds, "cv.glmnet")
    if adelie_python:
        compare_with_adelie(name, X, y, block, adelie_python)


def benchmark_simulation_replicates():
    config = Replicate(tuning="accuracy", cutoff="training")
    run_replicates(["centred"], 1, 0.3, [0], config, 0)
    for scenario in (1, 2, 3, 4):
        data = simulate_scenario(scenario, 0.6, np.random.default_rng(scenario))
        peer, peer_name = run_fastest_glmnet(
            *stack_training_views(data.X, data.y["centred"], data.cohorts, 10), ridge=0
        )
        seconds, _ = time_call(
            lambda scenario=scenario: run_replicates(["centred"], scenario, 0.6, [1], config, 0), 1
        )
        print_timing_comparison(
            f"Scenario {scenario}, ten methods with tuning", seconds, peer["seconds"], peer_name
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("cases", nargs="*", default=["paper"])
    parser.add_argument("--ridges", nargs="+", type=float, default=[0, 1], help="lambda2 / lambda1")
    parser.add_argument("--adelie")
    arguments = parser.parse_args()
    for case in arguments.cases:
        if case == "replicate":
            benchmark_simulation_replicates()
        else:
            run_case(case, arguments.ridges, arguments.adelie)
