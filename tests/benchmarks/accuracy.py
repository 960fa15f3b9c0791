"""Accuracy on the benchmark's 15 development tasks, with each cohort left out alone.

    python -m tests.benchmarks.accuracy [--alone] [TASK ...]

It needs SIGMETA_TEST_DATA. The baselines, which --alone skips, take 15 minutes and need
R with sva, glmnet and survival.
"""

import os
import sys
from multiprocessing import Pool
from pathlib import Path

from tests.benchmarks import baselines  # first, since it limits NumPy to one thread

# isort: split
import numpy as np
import pandas as pd

from sigmeta.config.study import Evaluation, Fitting
from sigmeta.evaluation.engine import Engine
from sigmeta.evaluation.splits import make_splits
from sigmeta.stats.folds import derive_seed
from sigmeta.training.method import train_method
from sigmeta.training.samples import TrainingData
from tests.benchmarks.batch_forms import evaluate_batch_forms
from tests.factories import make_expression_frame
from tests.real_studies import load_study, make_benchmark_config, read_benchmark_tasks

DATA = Path(os.environ["SIGMETA_TEST_DATA"])


def evaluate_task(task):
    study, fitting, rows = load_study(DATA, make_benchmark_config(DATA, task)), Fitting(), []
    values = make_expression_frame(study).reset_index(drop=True)
    for split in make_splits(study, Evaluation(scheme="none"), 1)[1:]:
        test = split.held_out["leave_one_cohort_out"]
        data = TrainingData(
            Engine(study, fitting, 1).make_required_views(split),
            study.samples.iloc[split.train],
            study.outcome,
        )
        [model] = train_method(data, fitting, fitting.methods[0], derive_seed(1, split.name), {})
        key_columns = {
            "outcome": study.outcome.kind,
            "task": task,
            "cohort": study.cohorts[test[0]],
        }
        for row in evaluate_batch_forms(
            model.predictor, values.iloc[test], study.samples.iloc[test]
        ):
            rows.append({**key_columns, "method": "sigmeta", "genes": len(model.signature), **row})
        for name, row in (
            [] if "--alone" in sys.argv else baselines.evaluate_baselines(study, split.train, test)
        ):
            rows.append({**key_columns, "method": name, "form": "whole", **row})
    print(task, "done", file=sys.stderr)
    return rows


def average_by_task(table, by):
    """Average the metrics of each `by` group over cohorts, and then over tasks."""
    by_task = table.groupby([*by, "task"], sort=False)[["score", "balanced", "genes"]].mean()
    return by_task.groupby(by, sort=False).mean().round(3)


if __name__ == "__main__":
    with Pool(2) as pool:
        requested_tasks = [name for name in sys.argv[1:] if name != "--alone"]
        tasks = requested_tasks or read_benchmark_tasks(DATA)["task"].unique()
        table = pd.DataFrame(np.concatenate(pool.map(evaluate_task, tasks, 1)).tolist())
    table = table.reindex(
        columns=table.columns.union(["balanced", "confident_correct", "confident_wrong"])
    )
    full_cohort_rows, sigmeta_rows = (
        table.query("form == 'whole'"),
        table.query("method == 'sigmeta'"),
    )
    by_task = full_cohort_rows.pivot_table(
        ["score", "balanced"], "task", "method", sort=False
    ).round(3)
    counts = sigmeta_rows.groupby(["outcome", "form"])[
        ["n", "noted", "confident_correct", "confident_wrong"]
    ].sum()
    known_platform_rows = sigmeta_rows[
        sigmeta_rows["placed"].astype(bool) & sigmeta_rows["form"].isin(["whole", "one at a time"])
    ]
    for title, summary in {
        "Methods": average_by_task(full_cohort_rows, ["outcome", "method"]),
        "Tasks": by_task,
        "Forms": average_by_task(sigmeta_rows, ["outcome", "form"]).join(counts),
        "On a kind of platform seen in training": average_by_task(
            known_platform_rows, ["outcome", "form"]
        ),
        "Notes": full_cohort_rows.query("noted > 0").set_index(["task", "cohort"])[["n", "noted"]],
    }.items():
        print(f"\n{title}\n{summary.to_string()}")
