"""Each method's tuned fit and each view, from Python, on a synthetic study.

python -m tests.benchmarks.every_method COHORTS SAMPLES GENES [NAME ...]
"""

from tests.benchmarks.timing import time_call  # isort: skip

import sys
from functools import partial

from sigmeta.config.methods import METHODS
from sigmeta.config.study import Evaluation, Fitting
from sigmeta.evaluation.engine import Engine
from sigmeta.evaluation.splits import make_splits
from sigmeta.preprocessing.merging import NORMALISERS
from tests.factories import make_synthetic_study

CLASSES = {"two classes": "ab", "several classes": "abc", "survival": ""}


def time_methods(cohorts, samples, genes, requested_names):
    for kind, classes in CLASSES.items():
        study = make_synthetic_study(
            [samples // cohorts] * cohorts, genes, 0.8, tuple(classes), seed=7
        )
        split = make_splits(study, Evaluation(), 1)[1]
        for name in NORMALISERS if kind == "two classes" else []:
            if name in requested_names:
                engine = Engine(study, Fitting(views=[name]), 1)
                yield "view", name, time_call(partial(engine.make_required_views, split), 1)[0]
        for name, method in METHODS.items():
            if kind in method.estimators and name in requested_names:
                engine = Engine(study, Fitting(methods=[name]), 1)
                yield kind, name, time_call(partial(engine.evaluate_splits, [split]), 1)[0]


if __name__ == "__main__":
    names = sys.argv[4:] or [*NORMALISERS, *METHODS]
    list(time_methods(2, 60, 300, names))  # compiles and imports
    for row in time_methods(*map(int, sys.argv[1:4]), names):
        print("{}\t{}\t{:.2f}".format(*row), flush=True)
