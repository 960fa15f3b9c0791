"""Assays and anchored arrays, on the development cohorts. It needs SIGMETA_TEST_DATA.

    python -m tests.benchmarks.assays [simulated | tb_qpcr]

`simulated` leaves out each cohort in turn. Ten labelled samples, or half of a small cohort, anchor
a model, and the rest are scored one at a time. Figures are means over five draws, then cohorts,
then tasks. `tb_qpcr` trains on the arrays and RNA-seq of `tb_active`, and scores the real Ct values
of GSE74092, whose panel was designed for tuberculosis. Without an argument, both run.
"""

import logging
import os
import sys
from multiprocessing import Pool
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from sigmeta import InputError, anchor
from sigmeta.config.study import Assay, Evaluation, Fitting
from sigmeta.evaluation.engine import Engine
from sigmeta.evaluation.splits import make_splits
from sigmeta.stats.folds import derive_seed
from sigmeta.stats.metrics import compute_auc
from sigmeta.training.assay import train_assay
from sigmeta.training.method import train_method
from sigmeta.training.samples import TrainingData
from tests.factories import simulate_ct_values
from tests.real_studies import (
    load_study,
    make_benchmark_config,
    make_bladder_config,
    read_benchmark_tasks,
)

DATA = Path(os.environ.get("SIGMETA_TEST_DATA", ""))
SIMULATED_DRAW_COUNT, TB_DRAW_COUNT = 5, 30
MIN_AMPLIFIED_FRACTIONS = [0.0, 0.95, 0.99]  # of the samples, for a gene to be a candidate
WELL_FAILURES = {"none": None, "0": 0, "45": 45, "Undetermined": 40}  # the Ct of one anchor well


def select_top_scoring_pairs(X, y, cohorts, pair_count=6):
    """Return the disjoint pairs whose order differs most between the classes, of 200 genes."""
    cohort_rows = [np.flatnonzero(cohorts == name) for name in np.unique(cohorts)]

    def compute_class_difference(values):
        return sum(
            len(rows) * (values[rows][y[rows] == 1].mean(0) - values[rows][y[rows] == 0].mean(0))
            for rows in cohort_rows
        )

    ranks = X.rank(axis=1, pct=True).fillna(0.5).to_numpy()
    candidates = np.argsort(-abs(compute_class_difference(ranks)))[:200]
    values = X.to_numpy()[:, candidates]
    differences, pairs = compute_class_difference(values[:, :, None] > values[:, None]), []
    for _ in range(pair_count):
        pair = list(np.unravel_index(differences.argmax(), differences.shape))
        pairs.append(X.columns[candidates[pair]])
        differences[pair] = differences[:, pair] = -np.inf
    return np.transpose(pairs)


def count_pair_votes(pairs, X, is_anchor, y):
    """Count the votes. Each threshold is the midpoint of the anchor's class means."""

    def subtract_midpoint(values):
        class_means = [values[is_anchor & (y == label)].mean(axis=0) for label in (0, 1)]
        return values - np.mean(class_means, axis=0)

    differences = X[pairs[0]].to_numpy() - X[pairs[1]].to_numpy()
    return subtract_midpoint(np.sum(subtract_midpoint(differences) > 0, axis=1) * 1.0)


def sample_anchor_rows(y, rng):
    """Return a mask of up to ten rows, balanced by class, that leaves half of each class."""
    order = rng.permutation(len(y))
    index_in_class = pd.Series(y[order]).groupby(y[order]).cumcount().to_numpy()
    is_reserved = index_in_class >= np.maximum(np.bincount(y)[y[order]] // 2, 1)
    rows = order[np.lexsort((index_in_class, is_reserved))][: min(10, len(y) // 2)]
    return np.isin(np.arange(len(y)), rows)


def compute_metrics(outcome, y, scores):
    is_scored = np.isfinite(scores.reshape(len(y), -1)[:, 0])
    class_sizes = pd.Series(y).value_counts()
    y, scores = y[is_scored], scores[is_scored]
    table = outcome.make_prediction_columns(scores)
    is_correct = table["predicted"].to_numpy() == outcome.assign_strata(y)
    correct_by_class = pd.Series(is_correct).groupby(y)
    probabilities = table.filter(like="probability")
    is_confident = np.maximum(probabilities.max(axis=1), 1 - probabilities.sum(axis=1)) > 0.9
    return {
        "auc": compute_auc(y == 1, scores) if scores.ndim == 1 else np.nan,
        "balanced": correct_by_class.mean().mean(),
        "balanced_of_all": (correct_by_class.sum() / class_sizes).fillna(0).mean(),
        "unscored": 1 - is_scored.mean(),
        "confident": is_confident.sum(),
        "confident_wrong": (is_confident & ~is_correct).sum(),
    }


def make_training_data(study, split):
    """Return the split's `Training`, and its log values of the views' genes."""
    views = Engine(study, Fitting(), 1).make_required_views(split)
    values = pd.DataFrame(study.X, columns=study.genes).loc[split.train, views.genes]
    return TrainingData(views, study.samples.iloc[split.train], study.outcome), values


def evaluate_simulated_task(task):
    study = load_study(
        DATA, make_bladder_config(DATA) if task == "bladder" else make_benchmark_config(DATA, task)
    )
    outcome, fitting, rows = study.outcome, Fitting(), []
    values, is_binary = pd.DataFrame(study.X, columns=study.genes), len(outcome.stratum_names) == 2
    for split in make_splits(study, Evaluation(scheme="none"), 1)[1:]:
        test, seed = split.held_out["leave_one_cohort_out"], derive_seed(1, split.name)
        data, train_X = make_training_data(study, split)
        model = train_method(data, fitting, fitting.methods[0], seed, {})[0].predictor
        assay = train_assay(data, train_X.to_numpy(), Assay(), 5, seed).predictor
        pairs = select_top_scoring_pairs(train_X, data.y, data.views.cohort) if is_binary else None
        X, sheet, rng = values.loc[test], study.samples.loc[test], np.random.default_rng(seed)
        y, keys = outcome.encode_response(sheet), {"task": task, "binary": is_binary}
        # An assay measures every gene, where an array may have missing values.
        imputed = pd.DataFrame(np.where(X.isna(), X.mean(), X), X.index, X.columns)
        for _ in range(SIMULATED_DRAW_COUNT):
            is_anchor = sample_anchor_rows(y, rng)
            levels = -simulate_ct_values(imputed, rng)
            ratios = X - X.iloc[rng.choice(len(X), 3)].mean()
            scores_by_form = {
                "whole arrays": model.assess_samples(X).scores,
                "log ratios, whole": model.assess_samples(ratios).scores,
            }
            for form, predictor, form_X in [
                ("assay", assay, levels),
                ("log ratios, singly", model, ratios),
            ]:
                try:
                    anchored = anchor(predictor, form_X[is_anchor], sheet[is_anchor])
                    scores_by_form[form] = anchored.assess_samples(form_X).scores
                except InputError:
                    rows.append(keys | {"form": form, "refused": 1})
            if is_binary:
                scores_by_form["six pairs"] = count_pair_votes(pairs, levels, is_anchor, y) / 100
            for form, scores in scores_by_form.items():
                metrics = compute_metrics(outcome, y[~is_anchor], scores[~is_anchor])
                rows.append(keys | {"cohort": split.name, "form": form} | metrics)
    return pd.DataFrame(rows)


def run_simulated_benchmark():
    tasks = [*read_benchmark_tasks(DATA).query("classes != ''")["task"].unique(), "bladder"]
    with Pool(2) as pool:
        table = pd.concat(pool.map(evaluate_simulated_task, tasks, 1))
    table = table.reindex(columns=table.columns.union(["refused"]))
    keys, means = ["binary", "form", "task"], ["auc", "balanced", "unscored"]
    by_task = table.groupby([*keys, "cohort"])[means].mean().groupby(keys).mean()
    counts = table.groupby(keys[:2])[["confident", "confident_wrong", "refused"]].sum()
    print(by_task.groupby(keys[:2]).mean().join(counts).round(3).to_string())
    print(by_task["balanced"].unstack("form").round(3).to_string())


def read_tb_plate(data_directory):
    """Return the Ct values (samples, genes), and the labels that are classes of `tb_active`."""
    labels = pd.read_table(data_directory / "tb_qpcr/samples.tsv", index_col="sample")["label"]
    ct_values = pd.read_table(data_directory / "tb_qpcr/ct.tsv.gz", index_col="gene").T
    return ct_values, labels[labels != "uninfected"]


def train_tb_assay(data_directory, genes):
    """Train the default assay on `tb_active`, with the study's `genes` set to `genes`."""
    with TemporaryDirectory() as directory:
        (path := Path(directory, "genes.txt")).write_text("\n".join(genes))
        config = make_benchmark_config(data_directory, "tb_active") | {"genes": str(path)}
        study = load_study(data_directory, config)
    data, X = make_training_data(study, make_splits(study, Evaluation(scheme="none"), 1)[0])
    return train_assay(data, X.to_numpy(), Assay(), 5, 1).predictor


def evaluate_tb_assay(assay, ct_values, labels, draw_count=TB_DRAW_COUNT):
    """Return the metrics of each anchor and well failure. Patients are scored one at a time."""
    levels = pd.DataFrame(assay.select_gene_values(-ct_values), ct_values.index, assay.genes)
    y, rng, rows = (labels == "active").to_numpy(int), np.random.default_rng(1), []
    for _ in range(draw_count):
        is_anchor = sample_anchor_rows(y, rng)
        well = rng.integers(is_anchor.sum()), rng.integers(len(assay.genes))
        for failure, ct in WELL_FAILURES.items():
            plate = levels[is_anchor].copy()
            if ct is not None:
                plate.iloc[well] = -ct
            anchored = anchor(assay, plate, labels)
            scores = np.concatenate(
                [
                    anchored.assess_samples(levels.iloc[[row]]).scores
                    for row in np.flatnonzero(~is_anchor)
                ]
            )
            rows.append(
                {"failure": failure} | compute_metrics(assay.outcome, y[~is_anchor], scores)
            )
    return pd.DataFrame(rows)


def run_tb_benchmark():
    ct_values, labels = read_tb_plate(DATA)
    for fraction in MIN_AMPLIFIED_FRACTIONS:
        genes = ct_values.columns[ct_values.notna().mean() >= fraction]
        assay = train_tb_assay(DATA, genes)
        print(f"{len(genes)} genes amplify in {fraction:.0%} of samples or more:", *assay.genes)
        # The file leaves a well that did not amplify empty.
        for reading, values in [("empty", ct_values), ("Undetermined", ct_values.fillna(40))]:
            table = evaluate_tb_assay(assay, values.loc[labels.index], labels)
            by_failure = table.groupby("failure", sort=False)
            summary = by_failure.mean().assign(lowest_balanced=by_failure["balanced"].min())
            print(f"Wells without a Ct are {reading}:", summary.round(3).to_string(), sep="\n")


if __name__ == "__main__":
    if "SIGMETA_TEST_DATA" not in os.environ:
        sys.exit("Set SIGMETA_TEST_DATA to the directory of real cohorts.")
    logging.disable(logging.WARNING)
    benchmarks = {"simulated": run_simulated_benchmark, "tb_qpcr": run_tb_benchmark}
    for name in sys.argv[1:] or benchmarks:
        benchmarks[name]()
