"""Detect blocks that are views of the same samples, so that a sample's rows can share a fold."""

from functools import partial
from itertools import combinations

import numpy as np
from scipy.special import bdtrc
lazy from sklearn.metrics import euclidean_distances

from sigmeta.utils.arrays import Floats, Ints, Mask
from sigmeta.utils.errors import InputError
from sigmeta.utils.graphs import label_components

# A row matches its nearest neighbour if that is within this fraction of the distance to the second
# nearest. Among unrelated rows that spread over d dimensions, the probability is the ratio ** d.
_MAX_DISTANCE_RATIO = 2 / 3
_MAX_NULL_DIMENSION = 5  # correlated genes spread over far fewer dimensions than there are columns
_SIGNIFICANCE_LEVEL = 1e-4  # of the binomial test on the match count, for each pair of blocks
_MAX_COLUMN_COUNT = 2000  # enough to identify a sample; bounds the cost of the distances
# Views usually share their row order, which a submatrix of this size is enough to confirm.
_PROBE_ROW_COUNT, _PROBE_COLUMN_COUNT = 32, 250


def infer_view_groups(X: Floats, block_index: Ints) -> Ints | None:
    """Return a sample index for each row, or None if no two blocks hold the same samples."""
    if not block_index.any():
        return None
    is_varying = X[0] != X[-1]  # settles most columns without a pass over X
    is_varying[~is_varying] = np.ptp(X.compress(~is_varying, axis=1), axis=0) != 0
    if not len(varying_columns := np.flatnonzero(is_varying)):
        return None
    block_rows = [np.flatnonzero(block_index == index) for index in np.unique(block_index)]
    block_rows = [rows for rows in block_rows if len(rows) > 1]

    def sample_blocks(max_column_count: int) -> list[Floats]:
        columns = varying_columns[:: 1 + len(varying_columns) // max_column_count]
        return [_standardise_columns(X[np.ix_(rows, columns)]) for rows in block_rows]

    edges: list[tuple[int, int]] = []
    if len({len(rows) for rows in block_rows}) == 1 and _have_same_row_order(
        *sample_blocks(_PROBE_COLUMN_COUNT)
    ):
        for rows in block_rows[1:]:
            edges += zip(block_rows[0], rows, strict=True)
    else:
        blocks = zip(block_rows, sample_blocks(_MAX_COLUMN_COUNT), strict=True)
        for (first_rows, first_values), (second_rows, second_values) in combinations(blocks, 2):
            first_indices, second_indices = _match_rows(first_values, second_values)
            edges += zip(first_rows[first_indices], second_rows[second_indices], strict=True)
    return np.unique(label_components(len(X), edges), return_inverse=True)[1] if edges else None


def require_disjoint_views(sample_index: Ints, train_masks: Mask, test_masks: Mask) -> None:
    """Raise an InputError if a fold trains on one view of a sample and tests on another."""
    for train, test in zip(train_masks, test_masks, strict=True):
        if shared_count := len(np.intersect1d(sample_index[train], sample_index[test])):
            raise InputError(
                f"`blocks` are views of the same samples, and a fold of `cv` has {shared_count} "
                "samples in both its training and test rows; expected 0. Set `cv` to a fold count, "
                "or pass each row's sample as `groups` with a splitter such as GroupKFold."
            )


def _standardise_columns(values: Floats) -> Floats:
    deviations = values.std(axis=0)
    return (values - values.mean(axis=0)) / np.where(deviations > 0, deviations, 1)


def _is_significant(match_count: int, row_count: int, column_count: int) -> bool:
    """Return whether `match_count` matches among `row_count` rows are more than chance allows."""
    null_probability = _MAX_DISTANCE_RATIO ** min(column_count, _MAX_NULL_DIMENSION)
    return bool(bdtrc(match_count - 1, row_count, null_probability) < _SIGNIFICANCE_LEVEL)


def _have_same_row_order(first_block: Floats, *other_blocks: Floats) -> bool:
    """Return whether each probe row of `first_block` is nearest to that row of the other blocks.

    The probes are the rows that differ most between the blocks, as a reordered row would.
    """
    differences = sum(np.linalg.norm(block - first_block, axis=1) for block in other_blocks)
    probes = np.argsort(differences)[-_PROBE_ROW_COUNT:]
    return _is_significant(len(probes), len(probes), first_block.shape[1]) and all(
        np.array_equal(euclidean_distances(first_block[probes], block).argmin(axis=1), probes)
        for block in other_blocks
    )


def _match_rows(first_block: Floats, second_block: Floats) -> tuple[Ints, Ints]:
    """Return the indices of paired rows; none unless more rows match than chance allows."""
    distances, indices = euclidean_distances(first_block, second_block), np.arange(len(first_block))
    nearest = distances.argmin(axis=1)
    is_significant = partial(
        _is_significant, row_count=min(distances.shape), column_count=first_block.shape[1]
    )
    smallest = np.partition(distances, 1, axis=1)
    is_mutual = distances.argmin(axis=0)[nearest] == indices
    is_distinct = smallest[:, 0] < _MAX_DISTANCE_RATIO * smallest[:, 1]
    is_matched = is_mutual & is_distinct
    moved_matches = is_matched[nearest != indices]
    if (
        len(first_block) == len(second_block)
        and is_significant(int(np.sum(nearest == indices)))
        and not is_significant(int(moved_matches.sum()), row_count=len(moved_matches))
    ):
        # Too few moved rows to prove another order are paired both ways, which cannot leak.
        return np.r_[indices, indices[is_matched]], np.r_[indices, nearest[is_matched]]
    is_paired = is_mutual & is_significant(int(is_matched.sum()))
    return indices[is_paired], nearest[is_paired]
