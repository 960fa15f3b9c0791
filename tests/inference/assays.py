"""A synthetic assay with known weights, and Ct values for it."""

import numpy as np
import pandas as pd

from sigmeta.model.predictor import Predictor
from sigmeta.outcomes import BinaryOutcome
from sigmeta.scoring.calibrators import CutoffCalibrator
from sigmeta.scoring.delta_ct import DeltaCtNormaliser
from sigmeta.scoring.scorers import LinearScorer

NOISE_SD = 0.5


def make_assay(target_count=8, reference_count=3, sample_count=112, seed=0, gene_names=()):
    """Return an unanchored model, Ct values and labels. The classes alternate."""
    rng, gene_count = np.random.default_rng(seed), target_count + reference_count
    genes = np.array([*gene_names, *(f"G{index}" for index in range(len(gene_names), gene_count))])
    is_reference = np.arange(gene_count) >= target_count
    signs = np.where(is_reference, 0, (-1) ** np.arange(gene_count))
    weights = signs * 8 / target_count
    substitutes = tuple("" if flag else f"S{index}" for index, flag in enumerate(is_reference))
    scale = np.where(is_reference, 0.2, NOISE_SD * 1.15)
    model = Predictor(
        "assay",
        BinaryOutcome(("control", "case"), np.array([-2.0, 2.0])),
        genes,
        np.array(["training"]),
        DeltaCtNormaliser.create_unanchored(genes, is_reference, scale, substitutes),
        LinearScorer(np.tile(weights, (2, 1)), np.zeros(2)),
        CutoffCalibrator(),
        shrinks_flagged_scores=False,
        provenance="=1+1",
    )
    is_case = np.arange(sample_count) % 2
    noise = rng.normal(size=(sample_count, gene_count)) * np.where(is_reference, 0.2, NOISE_SD)
    ct_values = rng.uniform(22, 27, gene_count) + rng.normal(0, 0.7, (sample_count, 1))
    ct_values += noise - NOISE_SD * np.outer(is_case, signs)
    names = pd.Index([f"P{index}" for index in range(sample_count)], name="sample")
    labels = pd.Series(np.where(is_case, "case", "control"), names)
    return model, pd.DataFrame(ct_values.round(2), names, genes), labels
