"""Gene means and standard deviations, and standardising by them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from sigmeta.utils.arrays import Floats, Ints
lazy from sigmeta.solvers.moments import compute_class_moments


@dataclass(frozen=True)
class Moments:
    """Per-group moments of complete values. A constant gene has a scatter of exactly 0."""

    sizes: Ints
    mean: Floats  # (groups, genes)
    scatter: Floats  # the sum of squares about that mean

    @classmethod
    def compute_moments(cls, X: Floats, group: Ints | None = None) -> Self:
        """Compute moments by `group`, each sample's 0-based group index (default: one group)."""
        group = np.zeros(len(X), np.int64) if group is None else group
        return cls(*compute_class_moments(X, group, np.arange(len(X)), int(group.max()) + 1))

    @cached_property
    def scale(self) -> Floats:
        """The sample standard deviation in each group."""
        return np.sqrt(self.scatter / np.maximum(self.sizes - 1, 1)[:, None])

    @property
    def pooled_scale(self) -> Floats:
        """Each gene's standard deviation about its group's mean."""
        return np.sqrt(self.scatter.sum(axis=0) / max(int(self.sizes.sum()) - len(self.sizes), 1))

    @property
    def overall_mean(self) -> Floats:
        return self.mean[0] + self.sizes @ (self.mean - self.mean[0]) / self.sizes.sum()

    @property
    def overall_scatter(self) -> Floats:
        return self.scatter.sum(axis=0) + self.sizes @ (self.mean - self.overall_mean) ** 2

    def standardise_group(self, X: Floats, group: int = 0) -> Floats:
        return standardise_columns(X, self.mean[group], self.scale[group])


def standardise_columns(X: Floats, mean: Floats, scale: Floats) -> Floats:
    """Return z-scores, which are 0 where `scale` is 0."""
    Z = X - mean
    Z /= np.where(scale > 0, scale, np.inf)
    return Z


def compute_observed_mean(X: Floats) -> Floats:
    """Return each gene's mean over its non-missing values, or NaN if it has none."""
    present = ~np.isnan(X)
    with np.errstate(invalid="ignore"):
        if present.all():
            return X.sum(axis=0) / len(X)
        return X.sum(axis=0, where=present) / present.sum(axis=0)


def compute_observed_moments(X: Floats) -> tuple[Floats, Floats]:
    """Return each gene's mean and standard deviation over its non-missing values."""
    mean, count = compute_observed_mean(X), np.count_nonzero(~np.isnan(X), axis=0)
    centred = fill_missing_with_zero(X - mean)
    scale = np.sqrt(np.einsum("ij,ij->j", centred, centred) / np.maximum(count - 1, 1))
    return mean, np.where(scale > 1e-12 * np.abs(mean), scale, 0.0)


def fill_missing_with_zero(Z: Floats) -> Floats:
    """Replace NaN by 0 in place, and return `Z`."""
    Z[np.isnan(Z)] = 0
    return Z


def compute_z_scores(X: Floats) -> Floats:
    """Standardise each gene over its non-missing values. Missing values become 0."""
    return fill_missing_with_zero(standardise_columns(X, *compute_observed_moments(X)))


def normalise_rows(X: Floats) -> Floats:
    """Centre rows and scale them to unit norm. Constant rows become 0.

    Dot products of the resulting rows are correlations.
    """
    centred = X - X.mean(axis=1, keepdims=True)
    length = np.sqrt(np.einsum("ij,ij->i", centred, centred))[:, None]
    centred /= np.where(length > 0, length, np.inf)
    return centred
