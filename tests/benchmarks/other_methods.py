"""The other papers' methods against grpreg, glmnet and pamr. It needs SIGMETA_TEST_DATA.

python -m tests.benchmarks.other_methods [COMPARISON ...] [--rscript RSCRIPT_WITH_GRPREG_AND_PAMR]

The default is every comparison; `--help` lists their names.
"""

from tests.benchmarks.timing import print_timing_comparison, run_r, time_call  # isort: skip

import argparse
import os
from functools import partial
from pathlib import Path

import numpy as np
from scipy.stats import zscore

import sigmeta
from sigmeta.config.study import Evaluation, Fitting
from sigmeta.estimators.gene_clusters import cluster_by_gap_statistic
from sigmeta.evaluation.engine import Engine
from sigmeta.evaluation.splits import make_splits
from sigmeta.follow_up.small_samples import compute_leave_pair_out_error, compute_permutation_errors
from tests.real_studies import (
    load_classic_dataset,
    load_study,
    make_benchmark_config,
    read_raw_tables,
)
from tests.solvers.test_path import compute_cox_terms

DATA = Path(os.environ["SIGMETA_TEST_DATA"])
INPUTS = """
fold <- input("fold") + 1; lambda <- input("lambda")
X <- input("X", length(fold)); y <- input("y", length(fold))
"""
GROUP_LASSO = """
cv <- if (ncol(y) == 2) function(...) grpreg::cv.grpsurv(X, y, ...) else
  function(...) grpreg::cv.grpreg(X, c(y), family = "binomial", ...)
fit <- timed("seconds", function() cv(group = input("group"),
  lambda = lambda, fold = fold, max.iter = 1e6), 3)$fit
output("beta", tail(fit$beta, ncol(X)))
"""
# grpreg's bridge has no cross-validation and needs ascending lambdas, so this loops over the folds.
# Its solutions are stationary for half the penalty that it is given, hence the 2.
GROUP_BRIDGE = """
fits <- timed("seconds", function() lapply(0:5, function(k)
  grpreg::gBridge(X[fold != k, ], y[fold != k], input("group"),
  family = "binomial", group.multiplier = 2 * sqrt(c(table(input("group")))),
  lambda = rev(lambda), max.iter = 1e6, warn = FALSE)), 3)
output("beta", fits[[1]]$beta[-1, order(-fits[[1]]$lambda)])
"""
COX = """
suppressMessages(library(glmnet)); glmnet.control(fdev = 0, devmax = 1)
fit <- timed("seconds", function() cv.glmnet(X, survival::Surv(y[, 1] + 1, y[, 2]),
  family = "cox", lambda = lambda, foldid = fold, standardize = FALSE))
output("beta", as.matrix(fit$glmnet.fit$beta))
"""
PAMR = """
y <- input("y"); data <- list(x = t(input("X", length(y))), y = factor(y))
folds <- split(seq_along(y), input("fold"))
timed("seconds", function() pamr::pamr.cv(pamr::pamr.train(data), data, folds = folds), 5)
"""


def make_stratified_folds(y, fold_count):
    fold = np.argsort(np.lexsort((np.random.default_rng(0).random(len(y)), y))) % fold_count
    return fold, [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(fold_count)]


def compute_loss(X, y, beta):
    if y.ndim == 2:
        return compute_cox_terms(X @ beta, y, np.zeros(len(y)))[0]
    eta = X @ beta
    for _ in range(50):  # the best intercept
        eta += 4 * np.mean(y - 1 / (1 + np.exp(-eta)))
    return np.mean(np.logaddexp(0, eta) - y * eta)


def describe_objective_differences(X, y, lambdas, sigmeta_path, peer_path, penalty):
    """Describe sigmeta's objective / the peer's - 1, at the lambdas that both paths reached."""
    objectives = [
        [
            compute_loss(X, y, beta) + lambda1 * penalty(beta)
            for lambda1, beta in zip(lambdas, path, strict=False)
        ]
        for path in (sigmeta_path, peer_path.reshape(-1, X.shape[1]))
    ]
    relative_differences = np.array([a / b - 1 for a, b in zip(*objectives, strict=False)])
    return (
        f"Objective {relative_differences.min():+.0e} to {relative_differences.max():+.0e}, "
        f"median {np.median(relative_differences):+.0e}, "
        f"at {len(relative_differences)} of {len(lambdas)} lambdas."
    )


def screen_and_cluster_genes(X, y):
    """Return the values of the top 300 genes, sorted by cluster, and their cluster indices."""
    X_screened = X[
        :, np.argsort(-abs(X.T @ (y if y.ndim == 1 else y[:, 1] - y[:, 1].mean())))[:300]
    ]
    group = cluster_by_gap_statistic(X_screened, np.random.default_rng(0))
    return X_screened[:, np.argsort(group, kind="stable")], np.sort(group)


def benchmark_group_penalty(name, load_dataset, rscript, is_bridge=False):
    X, y = load_dataset()
    (X, group), (fold, cv) = (
        screen_and_cluster_genes(X, y),
        make_stratified_folds(y if y.ndim == 1 else y[:, 1], 5),
    )
    clusters, group_weights = (
        [np.flatnonzero(group == k) for k in np.unique(group)],
        np.sqrt(np.bincount(group)),
    )
    if is_bridge:
        title, estimator_class, r_code = "Group bridge", sigmeta.GroupBridgeLogisticCV, GROUP_BRIDGE
    else:
        title, r_code = "Group lasso", GROUP_LASSO
        estimator_class = sigmeta.GroupLassoLogisticCV if y.ndim == 1 else sigmeta.GroupLassoCoxCV
        # grpreg orthonormalises each cluster, so both group lassos are given orthonormal clusters.
        X = np.hstack([np.linalg.qr(X[:, columns])[0] for columns in clusters]) * np.sqrt(len(X))

    def compute_penalty(beta):
        return group_weights @ np.sqrt(np.bincount(group, abs(beta) if is_bridge else beta**2))

    lambdas = estimator_class(clusters, 100, cv=cv).fit(X, y).lambda1_grid_[0]
    seconds, model = time_call(lambda: estimator_class(clusters, lambdas, cv=cv).fit(X, y))
    peer = run_r(
        INPUTS + r_code, rscript, X=X, y=y, fold=fold, group=group + 1, **{"lambda": lambdas}
    )
    print_timing_comparison(
        f"{title}, {name}",
        seconds,
        peer["seconds"],
        "grpreg",
        describe_objective_differences(
            X, y, lambdas, model.coef_path_, peer["beta"], compute_penalty
        ),
    )


def benchmark_cox_lasso(rscript):
    X, y = load_rosenwald()
    fold, cv = make_stratified_folds(y[:, 1], 5)
    lambdas = abs(X.T @ compute_cox_terms(0 * y[:, 0], y, 0 * fold)[1]).max() * np.geomspace(
        1, 0.01, 100
    )
    seconds, _ = time_call(lambda: sigmeta.DataSharedCoxCV(lambdas, 0.0, cv=cv).fit(X, y))
    peer = run_r(INPUTS + COX, rscript, X=X, y=y, fold=fold, **{"lambda": lambdas})
    sigmeta_path = sigmeta.data_shared_path(X, y, None, lambdas, loss="cox").shared
    print_timing_comparison(
        "Cox lasso, Rosenwald",
        seconds,
        peer["seconds"],
        "cv.glmnet",
        describe_objective_differences(
            X, y, lambdas, sigmeta_path, peer["beta"], lambda b: abs(b).sum()
        ),
    )


MULTINOMIAL = """
suppressMessages(library(glmnet))
y <- factor(input("y")); X <- input("X", length(y)); weights <- c(1 / table(y)[y])
invisible(timed("seconds", function() cv.glmnet(X, y, weights, family = "multinomial",
  lambda = input("lambda"), foldid = input("fold") + 1, standardize = FALSE)))
"""


def benchmark_multinomial_lasso(title, X, y, rscript):
    fold, cv = make_stratified_folds(y, 5)
    seconds, model = time_call(lambda: sigmeta.DataSharedMultinomialCV(100, 0.0, cv=cv).fit(X, y))
    peer = run_r(MULTINOMIAL, rscript, X=X, y=y, fold=fold, **{"lambda": model.lambda1_grid_[0]})
    print_timing_comparison(f"Multinomial lasso, {title}", seconds, peer["seconds"], "cv.glmnet")


def benchmark_multinomial_datasets(rscript):
    X, y = load_classic_dataset(DATA, "khan")
    benchmark_multinomial_lasso("Khan", zscore(X), y, rscript)
    study = load_study(DATA, make_benchmark_config(DATA, "breast_subtype"))
    views = Engine(study, Fitting(views="combat"), 1).make_required_views(
        make_splits(study, Evaluation(), 1)[0]
    )
    benchmark_multinomial_lasso(
        "breast_subtype",
        views.values["combat"],
        study.outcome.encode_response(study.samples),
        rscript,
    )


def benchmark_shrunken_centroids(name, rscript):
    X, y = load_classic_dataset(DATA, name)
    fold, cv = make_stratified_folds(y, min(10, *np.bincount(y)))
    seconds, _ = time_call(lambda: sigmeta.ShrunkenCentroids(offset="median", cv=cv).fit(X, y), 5)
    peer_seconds = run_r(PAMR, rscript, X=X, y=y, fold=fold)["seconds"]
    print_timing_comparison(f"Shrunken centroids, {name}", seconds, peer_seconds, "pamr")
    return peer_seconds


def benchmark_centroids_and_discriminants(rscript):
    benchmark_shrunken_centroids("khan", rscript)
    pamr_seconds, rng = benchmark_shrunken_centroids("golub", rscript), np.random.default_rng(0)
    X, y = rng.normal(size=(13, 54_613)), np.arange(13) % 2
    compute_leave_pair_out_error(X, y)
    seconds, errors = time_call(
        lambda: [compute_leave_pair_out_error(X, y), *compute_permutation_errors(X, y, 100, rng)], 1
    )
    print_timing_comparison(
        "RSDDA with 100 permutations, synthetic",
        seconds,
        20 * pamr_seconds,
        "20 runs of pamr",
        f"Mean error {np.mean(errors):.3f}.",
    )


def load_vantveer():
    values, sheet = read_raw_tables(DATA, "vantveer")
    return zscore(values.fillna(values.mean()).dropna(axis=1)), sheet["label"].to_numpy(float)


def load_rosenwald():
    values, sheet = read_raw_tables(DATA, "rosenwald_dlbcl")
    return np.ascontiguousarray(zscore(values)), sheet[["time", "event"]].to_numpy()


COMPARISONS = {
    "multinomial": benchmark_multinomial_datasets,
    "centroids": benchmark_centroids_and_discriminants,
    "group_lasso": partial(benchmark_group_penalty, "van 't Veer", load_vantveer),
    "group_bridge": partial(benchmark_group_penalty, "van 't Veer", load_vantveer, is_bridge=True),
    "group_lasso_cox": partial(benchmark_group_penalty, "Rosenwald", load_rosenwald),
    "cox_lasso": benchmark_cox_lasso,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("comparisons", nargs="*", choices=COMPARISONS)
    parser.add_argument("--rscript", default="Rscript")
    arguments = parser.parse_args()
    for comparison in arguments.comparisons or COMPARISONS:
        COMPARISONS[comparison](arguments.rscript)
