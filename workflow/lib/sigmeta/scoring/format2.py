"""The fingerprints of models saved in format 2, which are read but no longer created."""

from dataclasses import dataclass

import numpy as np

from sigmeta.preprocessing.moments import fill_missing_with_zero
from sigmeta.scoring.fingerprints import match_checksums
from sigmeta.utils.arrays import Array, Floats, Ints

# Format 2's rule for a match: this fraction of at least this many gene pairs has the same order.
_MIN_AGREEMENT = 0.9
_MIN_PAIR_COUNT = 60


@dataclass(frozen=True)
class PairFingerprints:
    """Which gene is the higher in each of 512 pairs. A shift of gene means defeats it."""

    cohort: Ints
    pairs: Ints  # (cohorts, pairs, 2)
    signs: Array  # (samples, pairs): 0 for a tie, a missing value or an uninformative pair
    checksums: Floats

    def find_cohorts(self, X: Floats) -> Ints:
        """Return the cohort index of the stored sample that each row of `X` matches, or -1."""
        is_match = match_checksums(X, self.checksums)
        for index, pairs in enumerate(self.pairs):
            signs = np.sign(fill_missing_with_zero(X[:, pairs[:, 0]] - X[:, pairs[:, 1]]))
            stored_signs = self.signs[self.cohort == index].T.astype(float)
            pair_count = abs(signs) @ abs(stored_signs)
            agrees = (signs @ stored_signs + pair_count) / 2 >= _MIN_AGREEMENT * pair_count
            is_match[:, self.cohort == index] |= agrees & (pair_count >= _MIN_PAIR_COUNT)
        return np.where(is_match.any(axis=1), self.cohort[is_match.argmax(axis=1)], -1)
