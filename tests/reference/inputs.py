"""Synthetic inputs whose results from other programs are stored in results.json."""

import json
from pathlib import Path

import numpy as np


def load_reference_result(name):
    return json.loads(Path(__file__).with_name("results.json").read_text())[name]


def _make_rng():
    # RandomState's stream is fixed, so stored results stay valid across NumPy releases.
    return np.random.RandomState(0)


def make_batch_data():
    rng = _make_rng()
    cohort = np.repeat([1, 2, 3], [5, 7, 4])
    X = (
        rng.normal(8, 1, (3, 30))[cohort - 1]
        + rng.normal(size=(16, 30)) * rng.uniform(0.5, 2, (3, 30))[cohort - 1]
    )
    X[:, 3], X[cohort == 2, 7] = 5.0, 6.0
    return X, cohort


def make_regression_data():
    """Return X, blocks, and binary, continuous and survival (tied and zero times) outcomes."""
    rng = _make_rng()
    X = (
        rng.normal(size=(120, 4)) @ rng.normal(size=(4, 150)) / 2
        + rng.normal(size=(120, 150))
        + 0.5
    )
    block = np.repeat([0, 1, 2], [50, 30, 40])
    signal = X[:, 0] - X[:, 1] + 2 * X[:, 2] * (block == 1)
    time = np.round(rng.exponential(np.exp(-signal / 2)) * 4)
    survival = np.column_stack([time, rng.random_sample(120) < 0.7])
    return (
        X,
        block,
        (signal + rng.logistic(size=120) > 0) * 1.0,
        signal + rng.normal(size=120),
        survival,
    )


def make_multiclass_labels():
    """Return labels of three unequal classes, for the X of `make_regression_data`."""
    return np.digitize(make_regression_data()[3], [-0.5, 0.7])


EFFECTS = np.array([[0.2, 0.04], [1.1, 0.09], [0.7, 0.02], [1.9, 0.3], [0.4, 0.05]])
"""Five cohorts' effects, and their variances."""

LAMBDAS = np.geomspace(0.6, 0.006, 30)


def make_classification_data():
    rng = _make_rng()
    y = np.repeat([0, 1, 2], [14, 8, 5])
    X = rng.normal(size=(27, 120)) * rng.uniform(0.5, 2, 120)
    X[:, :12] += rng.normal(size=(3, 12))[y]
    return X, y


def make_cox_data():
    """Return rows of time, event, cohort, risk, age and grade, with ties and missing ages."""
    X, block, _, _, survival = make_regression_data()
    age = np.where(np.arange(len(X)) % 17, np.round(60 + 8 * X[:, 1]), np.nan)
    return np.column_stack([survival, block, X[:, 0], age, np.digitize(X[:, 2], [0, 1]) + 1])
