"""The default method's kernels, compiled or loaded ahead of the jobs that need them."""

import sys

import numba
import numpy as np
import pandas as pd

from sigmeta.config.study import Fitting
from sigmeta.outcomes import make_class_outcome
from sigmeta.preprocessing.feature_transforms import MIN_GENES_TO_RANK
from sigmeta.training.method import make_training_views, train_method
from sigmeta.training.samples import TrainingData
from sigmeta.utils.install import compute_code_digest
from sigmeta.utils.jit import CACHE

_VERSIONS = (
    numba.__version__,
    sys.implementation.cache_tag,
    compute_code_digest("solvers", "preprocessing"),
)
_COMPILED_MARKER_PATH = CACHE / "-".join(["compiled", *_VERSIONS])


def compile_kernels() -> None:
    """Compile the kernels by running one small fit."""
    X, fitting = (
        np.random.default_rng(0).random((8, MIN_GENES_TO_RANK)),
        Fitting(lambda1_count=2, tuning_folds=2),
    )
    views = make_training_views(fitting, X, np.arange(X.shape[1]), np.arange(8) // 4, 0)
    samples = pd.DataFrame({"label": list("abababab"), "patient": range(8)})
    train_method(
        TrainingData(views, samples, make_class_outcome("ab")), fitting, fitting.methods[0], 0, {}
    )
    _COMPILED_MARKER_PATH.touch()


def load_kernels() -> None:
    """Load the kernels if cached. Otherwise their rule compiles them while cohorts are read."""
    if _COMPILED_MARKER_PATH.exists():
        compile_kernels()
