"""Replacing each sample's values by their order."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sigmeta.utils.arrays import Floats, Ints, Mask

_FLOAT64 = np.finfo(np.float64)


def map_ranks_to_targets(X: Floats, targets: Floats) -> Floats:
    """Replace each sample's r-th smallest value by the r-th smallest of `targets` (genes,).

    Ties share their mean. Where a sample lacks genes, it draws on the other genes' targets only,
    so that a partial profile is not stretched over the whole range. NaN stays NaN.
    """
    return RankOrder.sort_rows(X).map_to_targets(targets)


@dataclass(frozen=True)
class RankOrder:
    """The sort step of `map_ranks_to_targets`, in NumPy so that scoring need not load Numba."""

    missing_mask: Mask
    run: Ints  # (samples, genes) index of each value's run of ties, numbered over all samples
    starts: Ints  # each run's start in the concatenated sorted rows, and the last run's stop

    @classmethod
    def sort_rows(cls, X: Floats) -> Self:
        """Sort each row of `X` (samples, genes), and find its runs of tied values."""
        missing_mask = np.isnan(X)
        order, ordered = _sort_values(
            np.ascontiguousarray(np.where(missing_mask, np.inf, X) if missing_mask.any() else X)
        )
        is_new = np.ones(X.size + 1, bool)
        np.not_equal(ordered[1:], ordered[:-1], out=is_new[1:-1])
        is_new[:: X.shape[1] or 1] = True
        run: Ints = np.empty(X.size, np.int32 if X.size < 2**31 else np.int64)
        run[order] = np.cumsum(is_new[:-1], dtype=run.dtype) - 1
        return cls(missing_mask, run.reshape(X.shape), np.flatnonzero(is_new))

    def map_to_targets(self, targets: Floats) -> Floats:
        """Return the sorted `targets` (genes,) in each sample's order, averaged over ties."""
        samples, genes = self.missing_mask.shape
        row_targets = (
            np.where(self.missing_mask, np.inf, targets)
            if self.missing_mask.any()
            else np.atleast_2d(targets)
        )
        cumulative = np.zeros((len(row_targets), genes + 1))
        np.cumsum(np.nan_to_num(np.sort(row_targets), posinf=0), axis=1, out=cumulative[:, 1:])
        before, after = (
            np.broadcast_to(sums, (samples, genes)).ravel()
            for sums in (cumulative[:, :-1], cumulative[:, 1:])
        )
        means = after.take(self.starts[1:] - 1) - before.take(self.starts[:-1])
        means /= np.diff(self.starts)
        ranks = means.take(self.run)
        ranks[self.missing_mask] = np.nan
        return ranks


def _sort_values(X: Floats) -> tuple[Ints, Floats]:
    """Return the flat indices that sort each row of `X`, and the sorted values. `X` has no NaN.

    `np.sort` is over twice as fast as `np.argsort`, so each key carries its column index in its
    lowest bits. A row with values that differ only in those bits is sorted again.
    """
    row_count, column_count = X.shape
    index_mask = (1 << column_count.bit_length()) - 1
    # With an index, infinity would be NaN, and 0 a subnormal number, which may be flushed to 0.
    keys = X.clip(_FLOAT64.min, _FLOAT64.max, dtype=np.float64)
    keys += _FLOAT64.smallest_normal
    order = keys.view(np.int64)
    order &= ~index_mask
    order |= np.arange(column_count)
    keys.sort()
    order &= index_mask
    order += np.arange(row_count)[:, None] * column_count
    ordered = X.take(order)
    for row in np.flatnonzero((ordered[:, 1:] < ordered[:, :-1]).any(axis=1)):
        correction = np.argsort(ordered[row], kind="stable")
        order[row], ordered[row] = order[row, correction], ordered[row, correction]
    return order.ravel(), ordered.ravel()
