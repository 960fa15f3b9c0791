"""Leave-pair-out cross-validation, fast enough for hundreds of permutations."""

from collections.abc import Iterator

import numpy as np

from sigmeta.estimators.discriminants import (
    ClassifierKind,
    fit_screened_classifier,
    make_pair_test_masks,
)
from sigmeta.utils.arrays import Floats, Ints, Mask

_MAX_PAIRS = 200


def generate_pair_splits(y: Ints, max_pairs: int = _MAX_PAIRS) -> Iterator[tuple[Ints, Ints]]:
    """Yield (train, test) indices for each between-class pair, or `max_pairs` random pairs."""
    test_masks: Mask = make_pair_test_masks(y)
    for test in (
        test_masks
        if len(test_masks) <= max_pairs
        else np.random.default_rng(0).permutation(test_masks)[:max_pairs]
    ):
        yield np.flatnonzero(~test), np.flatnonzero(test)


def compute_split_error(
    kind: ClassifierKind, X: Floats, y: Ints, train: Ints, test: Ints, top_genes: int
) -> float:
    """Screen and fit on the `train` rows, and return the error rate on the `test` rows."""
    scorer = fit_screened_classifier(kind, X, y, train, top_genes)
    return float(np.mean((scorer.compute_scores(X[test]) > 0) != y[test]))


def compute_leave_pair_out_error(
    X: Floats, y: Ints, top_genes: int = 10, kind: ClassifierKind = "rsdda"
) -> float:
    """Return the error rate, with screening and tuning inside each split. `y` is 0 or 1."""
    X = np.ascontiguousarray(X, float)
    return float(
        np.mean(
            [
                compute_split_error(kind, X, y, train, test, top_genes)
                for train, test in generate_pair_splits(y)
            ]
        )
    )


def compute_permutation_errors(
    X: Floats, y: Ints, count: int, rng: np.random.Generator, top_genes: int = 10
) -> Floats:
    """Return RSDDA's leave-pair-out error for each of `count` permutations of `y`."""
    return np.array(
        [compute_leave_pair_out_error(X, rng.permutation(y), top_genes) for _ in range(count)]
    )
