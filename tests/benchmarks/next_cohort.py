"""Coverage of the prediction interval for a new cohort, and of the confidence interval.

    python -m tests.benchmarks.next_cohort

Each cohort of a task is held out. The others are left out in turn to compute the prediction
interval, and a model trained on all of them then scores it. It needs SIGMETA_TEST_DATA.
"""

import os
from itertools import combinations
from multiprocessing import Pool
from pathlib import Path

import numpy as np
import pandas as pd

from sigmeta.config.study import Fitting
from sigmeta.evaluation.engine import Engine
from sigmeta.evaluation.estimates import tabulate_estimates
from sigmeta.evaluation.splits import Split
from sigmeta.evaluation.tables import collect_predictions, tabulate_performance
from tests.factories import simulate_coverage
from tests.real_studies import load_study, make_benchmark_config, read_benchmark_tasks

DATA = Path(os.environ["SIGMETA_TEST_DATA"])


def evaluate_left_out_cohorts(study, left_out):
    held_out, patients = np.isin(study.cohorts, left_out), study.samples["patient"]
    split = Split(
        "-".join(["without", *left_out]),
        np.flatnonzero(~patients.isin(patients[held_out])),
        {"leave_one_cohort_out": np.flatnonzero(held_out)},
    )
    results = Engine(study, Fitting(), 1).evaluate_splits([split])
    return tabulate_performance(
        collect_predictions(results, study, [split], ["da_dsl_l2"]), study.outcome
    )


def measure_task_coverage(task):
    study, rows = load_study(DATA, make_benchmark_config(DATA, task)), []
    names, metric = list(dict.fromkeys(study.cohorts)), study.outcome.primary_metric
    pairs = {pair: evaluate_left_out_cohorts(study, pair) for pair in combinations(names, 2)}
    for name in names:
        inner = pd.concat(
            pair_performance for pair, pair_performance in pairs.items() if name in pair
        )
        estimate = tabulate_estimates(inner[inner["cohort"] != name], study.outcome).iloc[0]
        observed_metric = evaluate_left_out_cohorts(study, [name])[metric].iloc[0]
        is_covered = estimate["next_low"] <= observed_metric <= estimate["next_high"]
        rows.append((metric, task, is_covered, estimate["next_high"] - estimate["next_low"]))
    return pd.DataFrame(rows, columns=["measure", "task", "held", "width"])


if __name__ == "__main__":
    sizes = read_benchmark_tasks(DATA).groupby("task").size()
    with Pool(2) as pool:
        table = pd.concat(pool.map(measure_task_coverage, sizes.index[sizes >= 4], 1))
    columns = {"cohorts": ("held", "size"), "held": ("held", "sum"), "width": ("width", "mean")}
    for by in ("task", "measure"):
        print(table.groupby(by).agg(**columns).round(3).to_string(), end="\n\n")
    print("Simulated: the share of intervals that hold the true AUC, with 3 and 10 cohorts")
    for auc in (0.65, 0.8, 0.93):
        for standard_deviation in (0, 0.3, 0.6):
            print(
                auc,
                standard_deviation,
                *(simulate_coverage(auc, standard_deviation, k, 1000) for k in (3, 10)),
            )
