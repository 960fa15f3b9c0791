"""The cross-validation folds on which an estimator is tuned."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import check_cv

from sigmeta.stats.folds import assign_folds
from sigmeta.utils.arrays import Array, Floats, Mask, convert_group_names


def make_inner_folds(
    cv: Any, X: Floats, strata: Array, groups: ArrayLike | None, seed: int | None
) -> tuple[Mask, Mask]:
    """Return the training and test masks, each of shape (folds, rows).

    `cv` is a fold count, a scikit-learn splitter or (train, test) index pairs. With a fold count,
    folds are stratified by `strata`, and rows with equal `groups` share a fold.
    """
    rows = np.arange(len(X))
    if not isinstance(cv, int | np.integer):
        splits = check_cv(cv).split(X, strata, groups)
        masks = np.array(
            [
                [np.bincount(rows[indices], minlength=len(X)) > 0 for indices in split]
                for split in splits
            ]
        )
        return masks[:, 0], masks[:, 1]
    patients = rows if groups is None else convert_group_names(groups, len(X))
    if not 2 <= cv <= len(np.unique(patients)):
        raise ValueError(
            f"Cannot make cv={cv} folds of n_samples={len(np.unique(patients))}. Set `cv` to at "
            "least 2, and at most the number of samples, or of `groups` if given."
        )
    test_masks = assign_folds(patients, strata, int(cv), np.random.default_rng(seed)) == np.c_[:cv]
    return ~test_masks, test_masks


def average_held_out_scores(scores: Floats, test_masks: Mask) -> Floats:
    """Average `scores` (folds, rows, ...) over the folds that test each row; NaN if none does."""
    with np.errstate(invalid="ignore"):
        return np.einsum("fr,fr...->r...", test_masks / test_masks.sum(axis=0), scores)
