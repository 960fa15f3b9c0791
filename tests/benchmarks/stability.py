"""How default fits vary with the seed, on weak signals.

    python -m tests.benchmarks.stability [monotonicity] [tuning]

It needs SIGMETA_TEST_DATA.
"""

from tests.benchmarks import timing  # noqa: F401  # isort: skip

import logging
import os
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from sigmeta import SignatureModel
from sigmeta.config.study import Evaluation, Fitting
from sigmeta.evaluation.engine import Engine
from sigmeta.evaluation.splits import make_splits
from sigmeta.stats.folds import derive_seed
from sigmeta.training.method import train_method
from sigmeta.training.samples import TrainingData
from tests.factories import make_expression_frame
from tests.real_studies import load_study, make_benchmark_config, read_raw_tables

SETTINGS = {
    "default": {},
    "papers": {"alignment": "centre", "tuning": "deviance", "cutoff": "model", "max_genes": 300},
}


def correlate_with_signature(data_directory, task, seed_count=10):
    """Yield each left-out cohort's correlation between scores and the printed signature."""
    study, fitting = (
        load_study(data_directory, make_benchmark_config(data_directory, task)),
        Fitting(),
    )
    for split in make_splits(study, Evaluation(scheme="none"), 1)[1:]:
        views = Engine(study, fitting, 1).make_required_views(split)
        data = TrainingData(views, study.samples.iloc[split.train], study.outcome)
        values = make_expression_frame(study).iloc[split.held_out["leave_one_cohort_out"]]
        standardised = ((values - values.mean()) / values.std()).fillna(0)
        for seed in range(seed_count):
            [model] = train_method(
                data, fitting, fitting.methods[0], derive_seed(seed, split.name), {}
            )
            coefficients = model.signature.set_index("gene")["coefficient"]
            signature_scores = standardised[coefficients.index] @ coefficients
            scores = pd.Series(model.predictor.assess_samples(values).scores, values.index)
            yield task, scores.corr(signature_scores)


def validate_on_lenz(data_directory, seed_count=5):
    """Yield the gene count and R-CHOP concordance of each fit to the CHOP patients."""
    values, samples = read_raw_tables(data_directory, "lenz_dlbcl")
    y, is_training = samples[["time", "event"]], samples["cohort"] == "CHOP"
    methods = {
        "m_lasso": ("m_lasso", None),
        "group_bridge": ("group_bridge", None),
        "group_bridge, filter: false": ("group_bridge", {"filter": False}),
    }
    for label, name, seed in product(methods, SETTINGS, range(seed_count)):
        model = SignatureModel(*methods[label], **SETTINGS[name], random_state=seed)
        model.fit(values[is_training], y[is_training])
        yield label, name, len(model.signature_), model.score(values[~is_training], y[~is_training])


if __name__ == "__main__":
    logging.getLogger("sigmeta").setLevel(logging.ERROR)
    directory = Path(os.environ["SIGMETA_TEST_DATA"])
    parts = sys.argv[1:] or ["monotonicity", "tuning"]
    if "monotonicity" in parts:
        tasks = ["melanoma_response", "colorectal_stage"]
        rows = [row for task in tasks for row in correlate_with_signature(directory, task)]
        table = pd.DataFrame(rows, columns=["task", "correlation"]).groupby("task")["correlation"]
        print(table.agg(fits="count", min="min", negative=lambda values: np.sum(values < 0)))
    if "tuning" in parts:
        columns = ["method", "settings", "genes", "concordance"]
        table = pd.DataFrame(validate_on_lenz(directory), columns=columns).groupby(columns[:2])
        print(table.agg(["min", "mean", "max"]).round(4).to_string())
