"""K-means of rows of length 1, under the distance 1 - correlation or the Euclidean one."""

import numpy as np

from sigmeta.utils.arrays import Floats, Ints
from sigmeta.utils.jit import compile_kernel

_MAX_ITERATIONS, _SUBSAMPLE_SIZE_PER_CLUSTER = 1000, 50


def project_onto_components(
    points: Floats, count: int, rng: np.random.Generator, rounds: int = 1
) -> Floats:
    """Project `points` onto `count` approximate principal components, by power iteration."""
    if points.shape[1] <= count:
        return points
    # Only the shorter side is made orthogonal, which costs far less.
    is_wide = len(points) < points.shape[1]
    tall = points.T if is_wide else points
    basis: Floats = rng.standard_normal((tall.shape[1], min(count, len(points))), np.float32)
    for _ in range(rounds):
        basis = np.linalg.qr(tall.T @ (tall @ basis))[0]
    projected = tall @ basis
    if not is_wide:
        return projected
    variance, directions = np.linalg.eigh(projected.T @ projected)
    return basis @ directions * np.sqrt(variance.clip(0))


def cluster_rows(
    points: Floats,
    count: int,
    rng: np.random.Generator,
    max_reassigned: int = 0,
    euclidean: bool = False,
) -> Ints:
    """Return k-means labels of unit rows, iterating until <= `max_reassigned` labels change."""
    centroids = points[rng.choice(len(points), count, replace=False)]
    return _run_lloyd_iterations(points, centroids, max_reassigned, euclidean, _MAX_ITERATIONS)


def cluster_rows_subsampled(
    points: Floats, count: int, rng: np.random.Generator, max_reassigned_fraction: float
) -> Ints:
    """Return k-means labels of unit rows, with centroids fitted on a random subsample.

    Iteration stops when at most `max_reassigned_fraction` of the subsample changes label.
    """
    subsample = points[rng.permutation(len(points))[: _SUBSAMPLE_SIZE_PER_CLUSTER * count]]
    centroids = subsample[:count].copy()
    _run_lloyd_iterations(
        subsample, centroids, int(max_reassigned_fraction * len(subsample)), False, _MAX_ITERATIONS
    )
    return _run_lloyd_iterations(points, centroids, 0, False, 1)


def _run_lloyd_iterations(
    points: Floats, centroids: Floats, max_reassigned: int, euclidean: bool, max_iterations: int
) -> Ints:
    labels, sums = np.full(len(points), -1), np.zeros(centroids.shape)
    for _ in range(max_iterations):
        if (
            _reassign_points(points, centroids @ points.T, labels, sums, centroids, euclidean)
            <= max_reassigned
        ):
            break
    return labels


@compile_kernel
def _reassign_points(
    points: Floats,
    similarity: Floats,
    labels: Ints,
    sums: Floats,
    centroids: Floats,
    euclidean: bool,
) -> int:
    """Run one iteration in place, and return the number of reassigned points.

    Only reassigned points update `sums`.
    """
    count, size = similarity.shape
    best, nearest = np.full(size, -np.inf, similarity.dtype), np.zeros(size, np.int32)
    for k in range(count):
        half_squared_norm = np.float32(0)
        for j in range(points.shape[1] if euclidean else 0):
            half_squared_norm += np.float32(centroids[k, j] ** 2 / 2)
        for i in range(size):
            nearest[i] = k if similarity[k, i] - half_squared_norm > best[i] else nearest[i]
            best[i] = max(best[i], similarity[k, i] - half_squared_norm)

    members = np.zeros(count, np.int64)
    for i in range(size):
        members[nearest[i]] += 1
    for k in range(count):
        if members[k] == 0:  # assign it the farthest point of any cluster with 2 or more
            farthest = -1
            for i in range(size):
                if members[nearest[i]] > 1 and (farthest < 0 or best[i] < best[farthest]):
                    farthest = i
            members[nearest[farthest]] -= 1
            nearest[farthest], members[k] = k, 1

    reassigned_count = 0
    for i in range(size):
        old, new = labels[i], nearest[i]
        if old != new:
            for j in range(points.shape[1]):
                sums[new, j] += points[i, j]
            for j in range(points.shape[1] if old >= 0 else 0):
                sums[old, j] -= points[i, j]
            labels[i] = new
            reassigned_count += 1
    for k in range(count):
        squares = 1e-20
        for j in range(points.shape[1]):
            squares += sums[k, j] ** 2
        for j in range(points.shape[1]):
            centroids[k, j] = sums[k, j] / (members[k] if euclidean else np.sqrt(squares))
    return reassigned_count
