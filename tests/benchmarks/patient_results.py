"""Operating points, prediction intervals and risk groups, with each cohort left out in turn.

    python -m tests.benchmarks.patient_results [TASK ...]

It needs SIGMETA_TEST_DATA, whose tasks are development cohorts. Each left-out cohort is scored as
one batch, one sample at a time, and after anchoring on a random third of its samples.
"""

import os
import sys
from contextlib import suppress
from dataclasses import replace
from multiprocessing import Pool
from pathlib import Path

from tests.benchmarks import baselines  # noqa: F401  (it holds NumPy to one thread)

# isort: split
import numpy as np
import pandas as pd

from sigmeta import InputError, anchor
from sigmeta.config.outcome import OperatingPoint
from sigmeta.config.study import Evaluation, Fitting
from sigmeta.evaluation.engine import Engine
from sigmeta.evaluation.splits import make_splits
from sigmeta.stats.absolute_risk import estimate_risk_interval
from sigmeta.stats.folds import derive_seed
from sigmeta.stats.survival import fit_cox_model
from sigmeta.training.method import train_method
from sigmeta.training.samples import TrainingData
from tests.factories import make_expression_frame
from tests.real_studies import load_study, make_benchmark_config, read_benchmark_tasks

DATA = Path(os.environ["SIGMETA_TEST_DATA"])
TARGET_RATE = 0.9


def list_models(trained, data):
    """Return the models to score by name: for two classes, one for each operating point."""
    if data.outcome.kind != "two classes":
        return {"": trained.predictor}
    return {
        metric: replace(
            trained.predictor, outcome=outcome.fit_to_held_out(data.y, trained.held_out)
        )
        for metric in ("sensitivity", "specificity")
        for outcome in [replace(data.outcome, operating_point=OperatingPoint(metric, TARGET_RATE))]
    }


def predict_forms(model, X, samples):
    def predict_batch(predictor, values):
        return predictor.tabulate_predictions(predictor.assess_samples(values))

    forms = {
        "whole cohort": predict_batch(model, X),
        "one at a time": pd.concat(predict_batch(model, X.loc[[row]]) for row in X.index),
    }
    is_anchor = np.random.default_rng(0).permutation(len(X)) < len(X) / 3
    with suppress(InputError):  # too few samples or events
        outcomes = samples.filter([*model.outcome.truth_columns, "time_unit"])[is_anchor]
        forms["anchored"] = predict_batch(anchor(model, X[is_anchor], outcomes), X[~is_anchor])
    return forms


def predict_task(task):
    """Return the task's outcome, and its left-out predictions with their true outcomes."""
    study, fitting, tables = load_study(DATA, make_benchmark_config(DATA, task)), Fitting(), []
    values, engine = make_expression_frame(study).reset_index(drop=True), Engine(study, fitting, 1)
    for split in make_splits(study, Evaluation(scheme="none"), 1)[1:]:
        test, samples = split.held_out["leave_one_cohort_out"], study.samples
        data = TrainingData(
            engine.make_required_views(split), samples.iloc[split.train], study.outcome
        )
        [trained] = train_method(data, fitting, fitting.methods[0], derive_seed(1, split.name), {})
        for target, model in list_models(trained, data).items():
            for form, table in predict_forms(model, values.iloc[test], samples.iloc[test]).items():
                table = table.dropna(subset=model.outcome.prediction_columns[0]).join(samples)
                tables.append(table.assign(task=task, target=target, form=form))
    print(task, "done", file=sys.stderr)
    return study.outcome, pd.concat(tables)


def measure_calls(outcome, table):
    rates = (table["predicted"] == table["label"]).groupby(table["label"]).mean()
    return dict(zip(["specificity", "sensitivity"], rates.reindex(outcome.classes), strict=True))


def measure_value_intervals(outcome, table):
    low, high, values = table["predicted_low"], table["predicted_high"], table["value"]
    return {
        "coverage": values.between(low, high).mean(),
        "width": (high - low).mean(),
        "outcome_sd": values.std(),
    }


def measure_risks(outcome, table):
    """A risk interval covers if the cohort's Kaplan-Meier risk is within its mean limits."""
    y, is_covered, widths = outcome.encode_response(table), [], []
    for time, column in outcome.absolute_risk_columns.items():
        low, high = table[f"{column}_low"].mean(), table[f"{column}_high"].mean()
        if np.isfinite((observed := estimate_risk_interval(y, time).estimate) + low):
            is_covered.append(low <= observed <= high)
            widths.append(high - low)
    high, low = ((table["risk_group"] == group).mean() for group in ("high", "low"))
    return {
        "coverage": np.mean(is_covered),
        "width": np.mean(widths),
        "assigned": high + low,
        "largest_group": max(high, low),
    }


def estimate_group_hazard_ratio(outcome, table, is_high):
    """The hazard ratio of `is_high`, stratified by cohort."""
    effects, _ = fit_cox_model(is_high.to_numpy(float)[:, None], outcome.encode_response(table))
    return np.exp(effects[0])


MEASURES = {
    "two classes": measure_calls,
    "continuous": measure_value_intervals,
    "survival": measure_risks,
}

if __name__ == "__main__":
    pd.set_option("display.max_rows", None, "display.precision", 3, "display.width", 200)
    tasks = read_benchmark_tasks(DATA).query("outcome in @MEASURES")["task"].unique()
    with Pool(2) as pool:
        results = pool.map(predict_task, sys.argv[1:] or tasks, 1)
    keys = ["target", "form", "task", "cohort"]
    for kind, measure in MEASURES.items():
        rows = [
            dict(zip(keys, key, strict=True)) | measure(outcome, group)
            for outcome, table in results
            if outcome.kind == kind
            for key, group in table.groupby(keys)
        ]
        if rows:
            by_cohort = pd.DataFrame(rows).set_index(keys)
            by_task = by_cohort.groupby(keys[:3]).mean()
            print(f"\n{kind}: mean over cohorts, then tasks\n{by_task.groupby(keys[:2]).mean()}")
            print(by_task if kind == "two classes" else by_cohort)
    for outcome, table in results:
        for form, group in table.groupby("form") if outcome.kind == "survival" else []:
            assigned = group.query("risk_group != 'indeterminate'")
            ratio = estimate_group_hazard_ratio(outcome, assigned, assigned["risk_group"] == "high")
            sign_ratio = estimate_group_hazard_ratio(outcome, group, group["risk"] > 0)
            print(f"{group['task'].iloc[0]}, {form}: HR {ratio:.2f}; by sign {sign_ratio:.2f}")
