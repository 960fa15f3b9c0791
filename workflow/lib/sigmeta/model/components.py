"""The stored components of a fitted model."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sigmeta.outcomes import Outcome
from sigmeta.scoring.adjustment import CovariateModel
from sigmeta.scoring.alignment import Aligner
from sigmeta.scoring.anchoring import Anchor
from sigmeta.scoring.calibrators import ScoreCalibrator
from sigmeta.scoring.delta_ct import DeltaCtNormaliser
from sigmeta.scoring.fingerprints import Fingerprints
from sigmeta.scoring.format2 import PairFingerprints
from sigmeta.scoring.scorers import Scorer
from sigmeta.utils.arrays import Array


@dataclass(frozen=True)
class ModelComponents:
    """What a model file stores. A sample passes the aligner, the scorer and the calibrator."""

    method: str
    outcome: Outcome
    genes: Array
    cohorts: Array  # the training cohorts' names
    aligner: Aligner
    scorer: Scorer
    calibrator: ScoreCalibrator
    collapse: str = "mean"  # "none" if `genes` are probes
    shrinks_flagged_scores: bool = (
        True  # whether a flagged sample's scores are shrunk toward even odds
    )
    training_fingerprints: Fingerprints | PairFingerprints | None = None  # of the training samples
    adjustment: CovariateModel | None = None  # if it combines the genes with covariates
    anchor: Anchor | None = None  # if it is fixed to one laboratory
    provenance: str = ""  # of an assay: its training data and held-out performance

    @property
    def signature(self) -> pd.DataFrame:
        """The selected genes by descending weight. Coefficients are for standardised values."""
        weight, effect = self.scorer.importance, self.scorer.coefficients
        selected = np.argsort(-weight, kind="stable")[: np.count_nonzero(weight)]
        names = self.outcome.coefficient_columns
        effects = np.full((len(selected), len(names)), np.nan)
        if effect is not None:
            effects = effect[selected].reshape(effects.shape)
        columns = {
            "rank": np.arange(len(selected)) + 1,
            "gene": self.genes[selected],
            **dict(zip(names, effects.T, strict=True)),
            "weight": weight[selected] / weight.sum(),
        }
        return pd.DataFrame(columns, index=selected)

    @property
    def is_assay(self) -> bool:
        """Whether the model scores a few targets against reference genes."""
        return isinstance(self.aligner, DeltaCtNormaliser)
