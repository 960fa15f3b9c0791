"""Random gene sets with univariate weights: a baseline for a signature of the same size."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sigmeta.training.samples import TrainingData
from sigmeta.utils.arrays import Floats, Ints

RANDOM_SET_COUNT = 100


@dataclass(frozen=True)
class RandomGeneSets:
    """Gene sets weighted by each gene's within-cohort covariance with the training outcome."""

    genes: Ints  # (sets, size): indices into the training genes
    weights: Floats  # (sets, size), or (sets, size, classes) if multiclass

    @classmethod
    def fit(cls, data: TrainingData, all_genes: Ints, size: int, seed: int) -> Self:
        """Fit sets of `size` genes. `all_genes` has each study gene's training index, or -1.

        Each set is a prefix of one permutation of `all_genes`, so it is nearly the same in every
        split.
        """
        rng, views = np.random.default_rng(seed), data.views
        shuffles = (rng.permutation(all_genes) for _ in range(RANDOM_SET_COUNT))
        genes = np.array([order[order >= 0][:size] for order in shuffles])
        residuals, weight = data.outcome.compute_null_residuals(data.y)
        weighted = (residuals.T * weight).T
        covariance = np.zeros((len(views.genes), *weighted.shape[1:]))
        for index, scale in enumerate(views.moments.scale):
            cohort_residuals = weighted[rows := views.cohort == index]
            products = (cohort_residuals - cohort_residuals.mean(axis=0)).astype(
                views.features.dtype
            ).T @ views.features[rows]
            covariance += (products / np.where(scale > 0, scale, np.inf)).T
        return cls(genes, covariance[genes] / (covariance.std() or 1))

    def compute_scores(self, Z: Floats) -> Floats:
        """Return (samples, sets) scores, with a last axis of classes if multiclass."""
        return np.stack(
            [
                Z[:, gene_indices] @ w
                for gene_indices, w in zip(self.genes, self.weights, strict=True)
            ],
            axis=1,
        )
