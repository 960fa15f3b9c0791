"""A tuned estimator, as calibration needs it."""

from dataclasses import dataclass

import pandas as pd

from sigmeta.scoring.scorers import Scorer
from sigmeta.utils.arrays import Array, Floats


@dataclass(frozen=True)
class Fit:
    """A tuned scorer, with the training samples' uncalibrated scores."""

    scorer: Scorer
    held_out: Floats  # each sample's score in the tuning folds
    training_scores: Floats
    tuning: pd.DataFrame  # `curve`, `penalty`, `genes`, `cost` and `chosen` for each candidate
    gene_notes: dict[str, Array]  # further columns of the signature
