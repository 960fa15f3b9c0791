"""How often the audit "Mislabelled samples" and the note "another tissue" name a sample.

    python -m tests.benchmarks.sample_audits

It needs SIGMETA_TEST_DATA, and uses the two-class tasks with default settings.
"""

import logging
import os
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from sigmeta import read_expression
from sigmeta.config.study import Evaluation, Fitting
from sigmeta.evaluation.audits.labels import audit_labels, score_labels
from sigmeta.evaluation.engine import Engine
from sigmeta.evaluation.held_out import score_split
from sigmeta.evaluation.splits import FINAL_SPLIT_NAME, make_splits
from sigmeta.evaluation.tables import collect_predictions
from sigmeta.outcomes import make_class_outcome
from tests.factories import make_expression_frame
from tests.real_studies import load_study, make_benchmark_config, read_benchmark_tasks

DATA = Path(os.environ["SIGMETA_TEST_DATA"])
OTHER_TISSUE_SAMPLE_COUNT = 10  # of each cohort


def fit_task(task):
    study = load_study(DATA, make_benchmark_config(DATA, task))
    engine, splits = Engine(study, Fitting(), 1), make_splits(study, Evaluation(), 1)
    fits = {split.name: engine.fit(split, engine.make_required_views(split))[0] for split in splits}
    return study, splits, fits


@cache
def read_cohort(name):
    expression, _ = read_expression(DATA / f"benchmark/expression/{name}.tsv.gz")
    return expression[:OTHER_TISSUE_SAMPLE_COUNT]


def count_tissue_notes(model, X):
    """Return the sample count, and the note counts for X as a batch and one sample at a time."""
    values = model.select_gene_values(X)
    counts = [
        sum(
            "another tissue" in note
            for batch in batches
            for note in model.aligner.check_samples(batch, True).notes
        )
        for batches in ([values], values[:, None])
    ]
    return np.array([len(X), *counts])


def measure_task(task, tasks):
    study, splits, fits = fit_task(task)
    results = [result for split in splits for result in score_split(study, split, fits[split.name])]
    predictions = collect_predictions(results, study, splits, ["da_dsl_l2"]).query("scored")
    is_applied = audit_labels(predictions, study.outcome).is_applied
    flagged_count = score_labels(predictions, study.outcome)["flagged"].sum() * is_applied
    same_tissue = sum(
        count_tissue_notes(fits[split.name].predictor, make_expression_frame(study).iloc[rows])
        for split in splits
        if (rows := split.held_out.get("leave_one_cohort_out")) is not None
    )
    # A task's name starts with its tissue or disease.
    other_cohorts = tasks["cohort"][~tasks["task"].str.startswith(task.partition("_")[0])].unique()
    other_tissue = sum(
        count_tissue_notes(fits[FINAL_SPLIT_NAME].predictor, read_cohort(name))
        for name in other_cohorts
    )
    return [int(is_applied), flagged_count, *same_tissue, *other_tissue]


def simulate_label_audit(sample_count, separation, study_count=100):
    """Return the rates of flagged samples and of warnings, for correct labels and normal scores."""
    rng, outcome, y = (
        np.random.default_rng(0),
        make_class_outcome("ab"),
        np.arange(sample_count) % 2,
    )
    samples = pd.DataFrame(
        {"label": outcome.assign_strata(y), "sample": range(sample_count)}
    ).assign(patient=range(sample_count), cohort="C", evaluation="cv", called=True)
    rates = []
    for _ in range(study_count):
        log_odds = separation * (rng.normal(size=sample_count) + separation * (y - 0.5))
        predictions = samples.assign(probability=expit(log_odds))
        flagged = score_labels(predictions, outcome)["flagged"]
        rates.append((flagged.mean(), audit_labels(predictions, outcome).is_warning))
    return np.mean(rates, axis=0).round(4)


def print_report():
    logging.getLogger("sigmeta").setLevel(logging.ERROR)
    tasks = read_benchmark_tasks(DATA).query("outcome == 'two classes'")
    columns = ["audit_applied", "mislabelled"] + [
        f"{tissue}_{count}" for tissue in ("same", "other") for count in ("n", "batch", "single")
    ]
    rows = {task: measure_task(task, tasks) for task in tasks["task"].unique()}
    table = pd.DataFrame.from_dict(rows, orient="index", columns=columns)
    table.loc["total"] = table.sum()
    print(table.to_string())
    print("Simulated correct labels: sample count, separation (SD), rates of flags and warnings")
    for sample_count in (26, 200):
        for separation in (3, 5):
            print(sample_count, separation, *simulate_label_audit(sample_count, separation))


if __name__ == "__main__":
    print_report()
