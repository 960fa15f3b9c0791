"""Exact solutions for shrunken centroids, one gene at a time.

Each minimises sum_k (d_k - mu_k)^2 / 2 plus a penalty, where d_k is the difference between the
centroid of class k and the overall centroid, in standard errors.
"""

from enum import IntEnum

import numpy as np

from sigmeta.solvers.penalties import apply_soft_threshold
from sigmeta.utils.arrays import Floats, Ints
from sigmeta.utils.jit import compile_inline, compile_kernel


class Shrinkage(IntEnum):
    """The penalty on a gene's centroid differences: L1, adaptive L-infinity or hierarchical."""

    L1 = 0  # lambda sum_k scale_k |mu_k|
    ALP = 1  # lambda max |mu| / max |d|
    AHP = 2  # 2 sqrt(lambda sum_k |mu_k| / |d_k| / max |d|)


@compile_kernel
def shrink_centroids(d: Floats, kind: int, threshold: float, class_scale: Floats) -> Floats:
    """Return the shrunken differences mu for `d` (genes, classes), at lambda `threshold`.

    `kind` is a `Shrinkage` value. `class_scale` (classes,) applies only to L1.
    """
    mu, magnitudes = np.zeros(d.shape), np.empty(d.shape[1])
    for gene in range(len(d)):
        _sort_magnitudes(d, gene, magnitudes)
        _solve_gene(d, gene, magnitudes, kind, threshold, class_scale, mu, gene)
    return mu


@compile_kernel
def compute_path_scores(
    d: Floats, kind: int, thresholds: Floats, class_scale: Floats, margin: Floats, Z: Floats
) -> tuple[Floats, Ints]:
    """Return log-likelihood ratios (thresholds, classes, samples) and gene counts (thresholds,).

    `thresholds` must be ascending. `Z` is (genes, samples), centred and scaled, and `margin`
    (classes,) converts mu to those units.
    """
    class_count = d.shape[1]
    scores = np.zeros((len(thresholds), class_count, Z.shape[1]))
    gene_counts = np.zeros(len(thresholds), np.int64)
    mu = np.empty((1, class_count))
    magnitudes = np.empty(class_count)
    squares = np.zeros((len(thresholds), class_count))
    for gene in range(len(d)):
        _sort_magnitudes(d, gene, magnitudes)
        for point in range(len(thresholds)):
            if not _solve_gene(d, gene, magnitudes, kind, thresholds[point], class_scale, mu, 0):
                break  # the gene is also zero at every larger threshold
            gene_counts[point] += 1
            for k in range(class_count):
                centre = margin[k] * mu[0, k]
                squares[point, k] += centre * centre
                for i in range(Z.shape[1] if centre else 0):
                    scores[point, k, i] += centre * Z[gene, i]
    for point in range(len(thresholds)):
        for k in range(class_count):
            for i in range(Z.shape[1]):
                scores[point, k, i] -= squares[point, k] / 2
    return scores, gene_counts


@compile_inline
def _sort_magnitudes(d: Floats, gene: int, magnitudes: Floats) -> None:
    """Write the absolute values of `d[gene]` to `magnitudes`, in descending order."""
    for k in range(len(magnitudes)):
        index = k
        while index and magnitudes[index - 1] < abs(d[gene, k]):
            magnitudes[index] = magnitudes[index - 1]
            index -= 1
        magnitudes[index] = abs(d[gene, k])


@compile_inline
def _solve_gene(
    d: Floats,
    gene: int,
    magnitudes: Floats,
    kind: int,
    threshold: float,
    class_scale: Floats,
    mu: Floats,
    row: int,
) -> bool:
    """Write the solution for `gene` to `mu[row]`, and return whether any of it is nonzero."""
    level = 0.0
    if kind == Shrinkage.ALP.value:
        # The largest entries are clipped to a common level.
        total = -threshold / magnitudes[0]
        for r in range(len(magnitudes)):
            total += magnitudes[r]
            level = total / (r + 1) if total > level * (r + 1) else level
    elif kind == Shrinkage.AHP.value:
        level = (
            _find_hierarchical_level(magnitudes, threshold / magnitudes[0]) if threshold else 0.0
        )

    is_nonzero = False
    for k in range(len(magnitudes)):
        z = d[gene, k]
        if kind == Shrinkage.L1.value:
            mu[row, k] = apply_soft_threshold(z, threshold * class_scale[k])
        elif kind == Shrinkage.ALP.value:
            mu[row, k] = min(max(z, -level), level)
        else:
            mu[row, k] = apply_soft_threshold(z, level / abs(z)) if z else 0.0
        is_nonzero |= mu[row, k] != 0
    return is_nonzero


@compile_inline
def _find_hierarchical_level(magnitudes: Floats, penalty_weight: float) -> float:
    """Return the c at which mu_k = S(d_k, c / |d_k|) is the global minimum; inf if that is mu = 0.

    S is the soft threshold. With the r largest entries nonzero, the stationarity condition is a
    cubic, whose roots are the only candidates.
    """
    best_level, min_objective, inverse_squares = np.inf, 0.0, 0.0
    for k in range(len(magnitudes)):
        min_objective += magnitudes[k] ** 2 / 2
    for r in range(1, len(magnitudes) + 1):
        inverse_squares += 1 / magnitudes[r - 1] ** 2
        z = 1.5 * np.sqrt(3 * penalty_weight / r) * inverse_squares / r
        if z <= 1:
            level = np.sqrt(penalty_weight) / (2 * np.sqrt(r / 3) * np.cos(np.arccos(-z) / 3))
            error = weighted_sum = 0.0
            for k in range(len(magnitudes)):
                if magnitudes[k]:
                    shrunken = max(magnitudes[k] - level / magnitudes[k], 0.0)
                    error += (magnitudes[k] - shrunken) ** 2 / 2
                    weighted_sum += shrunken / magnitudes[k]
            if error + 2 * np.sqrt(penalty_weight * weighted_sum) < min_objective:
                best_level = level
                min_objective = error + 2 * np.sqrt(penalty_weight * weighted_sum)
    return best_level
