"""Standardising within each cohort."""

from sigmeta.preprocessing.normalisers.base import Normaliser
from sigmeta.utils.arrays import Floats


class ZScore(Normaliser):
    """Gives each gene mean 0 and variance 1 in every cohort; a constant gene becomes 0."""

    def _transform_cohort(self, X: Floats, cohort: int) -> Floats:
        return self.moments_.standardise_group(X, cohort)
