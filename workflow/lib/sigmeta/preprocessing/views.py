"""The normalised training data that preprocessing passes to estimators."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sigmeta.preprocessing.moments import Moments
from sigmeta.utils.arrays import Array, Floats, Ints, Mask, select_rows


@dataclass(frozen=True)
class Views:
    """Training samples, merged by several normalisers."""

    genes: Array  # the genes that pass the filter on the training samples
    cohorts: Array
    cohort: Ints  # each sample's index in `cohorts`
    features: Floats  # complete log values or their ranks: what the normalisers were given
    moments: Moments  # of the features, by cohort
    names: list[str]  # of the normalisers
    merged: Floats  # (normalisers, samples, genes), with columns standardised
    unit: Floats  # what one unit of those values is in the features
    passes_range_filter: Mask  # genes whose maximum and range are both above the median gene's

    @property
    def values(self) -> dict[str, Floats]:
        return dict(zip(self.names, self.merged, strict=True))

    def stack_views(self, names: Sequence[str]) -> Floats:
        """Concatenate the views in `names` by row, as (views * samples, genes)."""
        indices = np.array([self.names.index(name) for name in names])
        return select_rows(self.merged, indices).reshape(-1, len(self.genes))
