"""Leave-one-out errors of our group bridge and grpreg's on van 't Veer's probes.

    python -m tests.benchmarks.bridge [RSCRIPT_WITH_GRPREG]

Both get the same screened probes, clusters, tuning folds and lambdas. It needs SIGMETA_TEST_DATA.
"""

from tests.benchmarks.timing import run_r  # isort: skip

import os
import sys
from dataclasses import replace
from multiprocessing import Pool
from pathlib import Path

import numpy as np
import pandas as pd

from sigmeta.cohorts.gene_sets import load_gene_sets, match_gene_sets
from sigmeta.config.cohort import Sources
from sigmeta.reproduction.simulations.bridge_comparison import Screener
from sigmeta.sources.classics import read_dataset
from sigmeta.stats.folds import assign_folds
from tests.factories import make_synthetic_study

DATA, RSCRIPT = Path(os.environ["SIGMETA_TEST_DATA"]), next(iter(sys.argv[1:]), "Rscript")
# grpreg's solutions are stationary for half the penalty that it is given, hence the 2.
GRPREG = """
fold <- input("fold"); X <- input("X", length(fold)); y <- input("y")
lambda <- rev(input("lambda"))
output("eta", sapply(c(5, 0:4), function(k) {
  rows <- fold != k & fold >= 0
  fit <- grpreg::gBridge(X[rows, ], y[rows], input("group"), family = "binomial", lambda = lambda,
    group.multiplier = 2 * sqrt(c(table(input("group")))), max.iter = 1e6, warn = FALSE)
  (cbind(1, X) %*% fit$beta)[, match(lambda, fit$lambda)]
}))
"""
SHRINKAGE_FACTORS_BY_RULE = {"deviance": [1], "shrunk_deviance": [1, 0.7, 0.5, 0.35, 0.25]}


def make_vantveer_screener():
    sources = Sources(mirror=str(DATA / "mirror"), offline=True)
    values, sheet = read_dataset("vantveer_probes", sources, DATA)
    study, genes = make_synthetic_study((len(sheet),), genes=20), values.columns.to_numpy(str)
    samples = study.samples.assign(label=np.array(["a", "b"])[sheet["label"]])
    sets = match_gene_sets(load_gene_sets(["kegg"], sources, DATA), genes)
    return Screener(
        replace(study, X=values.to_numpy(), genes=genes, samples=samples, gene_sets=sets)
    )


def select_scores_by_cv(eta, y, fold, factors):
    """Return all samples' scores at the lambda with the lowest cross-validated loss.

    `eta` has shape (n_fits, n_lambdas, n_samples), and fit 0 uses all training samples.
    """

    def compute_fold_loss(k, factor):
        shrunk_eta = (
            factor * eta[k + 1]
            + (1 - factor) * eta[k + 1][:, (fold != k) & (fold >= 0)].mean(1)[:, None]
        )
        return (np.logaddexp(0, shrunk_eta) - y * shrunk_eta)[:, fold == k].sum(axis=1)

    costs = np.min(
        [sum(compute_fold_loss(k, factor) for k in range(5)) for factor in factors], axis=0
    )
    # grpreg's lambdas are ascending. Reversing them resolves ties to the larger lambda.
    return eta[0, ::-1][np.nanargmin((costs + 0 * eta[0, :, 0])[::-1])]


def evaluate_left_out_sample(test_index):
    y, rows = SCREENER.y, np.arange(len(SCREENER.y)) != test_index
    screened = SCREENER.screen_probes(rows, test_index)
    fold = assign_folds(np.flatnonzero(rows), y[rows], 5, np.random.default_rng(test_index))
    cv = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(5)]
    scores = {}
    for method, rule in [
        ("lasso", "deviance"),
        *(("group_bridge", rule) for rule in SHRINKAGE_FACTORS_BY_RULE),
    ]:
        model = screened.fit_method(method, y, rows, cv=cv, scoring=rule)
        scores[f"our {method}, by {rule}"] = model.compute_linear_predictor(screened.Z)
    members, fold = list(screened.clusters.values()), np.insert(fold, test_index, -1)
    r_inputs = {
        "X": screened.Z[:, np.concatenate(members)],
        "group": np.repeat(np.arange(len(members)), [len(columns) for columns in members]) + 1,
        "lambda": model.lambda1_grid_[0],
    }
    eta = run_r(GRPREG, RSCRIPT, y=y, fold=fold, **r_inputs)["eta"].reshape(6, -1, len(y))
    scores |= {
        f"grpreg's, by {rule}": select_scores_by_cv(eta, y, fold, factors)
        for rule, factors in SHRINKAGE_FACTORS_BY_RULE.items()
    }
    return [
        {
            "fit": name,
            "errors": (fit_scores[test_index] > 0) != y[test_index],
            "with no gene": np.ptp(fit_scores) < 1e-9,
        }
        for name, fit_scores in scores.items()
    ]


SCREENER = make_vantveer_screener()
if __name__ == "__main__":
    with Pool(2) as pool:
        rows = [
            row
            for sample_rows in pool.map(evaluate_left_out_sample, range(len(SCREENER.y)))
            for row in sample_rows
        ]
    print(pd.DataFrame(rows).groupby("fit", sort=False).sum())
