"""Feature transforms: each sample's ranks, or its values standardised by cohort."""

from typing import Protocol

import numpy as np

from sigmeta.preprocessing.ranks import map_ranks_to_targets
from sigmeta.utils.arrays import Floats

MIN_GENES_TO_RANK = 200  # among fewer genes, one gene's change moves the others' ranks too much


class Features(Protocol):
    """A transform from log values to a model's features."""

    def transform(self, values: Floats) -> Floats:
        """Transform complete log values (samples, genes), each sample independently."""

    def compute_divisor(self, scale: Floats) -> Floats:
        """Return each gene's divisor, given its standard deviation `scale`."""


class Ranks:
    """Within-sample ranks from 0 to 1, if there are enough genes to rank."""

    def transform(self, values: Floats) -> Floats:
        if values.shape[1] < MIN_GENES_TO_RANK:
            return values
        return map_ranks_to_targets(values, np.linspace(0, 1, values.shape[1])).astype(np.float32)

    def compute_divisor(self, scale: Floats) -> Floats:
        return pad_scale(scale)


class Standardised:
    """The log values themselves, which the views standardise by cohort."""

    def transform(self, values: Floats) -> Floats:
        return values

    def compute_divisor(self, scale: Floats) -> Floats:
        return scale


def pad_scale(scale: Floats) -> Floats:
    """Add half the median positive scale, so that low-variance genes cannot dominate."""
    return scale + (np.median(scale[scale > 0]) / 2 if scale.any() else 1.0)
