"""Normalisers that work within each sample, on the order of its genes."""

import numpy as np

from sigmeta.preprocessing.normalisers.base import Normaliser
from sigmeta.preprocessing.ranks import map_ranks_to_targets
from sigmeta.utils.arrays import Floats, Ints


class Quantile(Normaliser):
    """Gives every sample one distribution: the mean of the training samples' sorted values."""

    def _fit_parameters(self, X: Floats, cohort: Ints) -> None:
        self.quantiles_ = np.sort(X, axis=1).mean(axis=0)

    def _transform_cohort(self, X: Floats, cohort: int) -> Floats:
        return map_ranks_to_targets(X, self.quantiles_)


class MedianRankScores(Normaliser):
    """Gives other cohorts' samples the distribution of the largest cohort's gene medians."""

    def _fit_parameters(self, X: Floats, cohort: Ints) -> None:
        self.largest_ = int(np.bincount(cohort).argmax())
        self.medians_ = np.median(X[cohort == self.largest_], axis=0)

    def _transform_cohort(self, X: Floats, cohort: int) -> Floats:
        return X if cohort == self.largest_ else map_ranks_to_targets(X, self.medians_)
