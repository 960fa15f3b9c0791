"""Cross-platform normalisation (Shabalin et al. 2008), for any number of cohorts."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from sigmeta.preprocessing.kmeans import (
    cluster_rows,
    cluster_rows_subsampled,
    project_onto_components,
)
from sigmeta.preprocessing.moments import normalise_rows
from sigmeta.preprocessing.normalisers.base import Normaliser
from sigmeta.utils.arrays import Floats, Ints, select_masked_columns, select_rows
from sigmeta.utils.jit import compile_inline, compile_kernel
from sigmeta.utils.threads import map_parallel

_MAX_CLUSTERING_ATTEMPTS = 50  # per cluster count, to find clusters that all span every cohort
_MAX_REASSIGNED_FRACTION = 0.02  # of genes, at which gene clustering stops
_COMPONENT_COUNT = 64  # principal components for clustering; more than a few centroids use
_MAX_CYCLES, _CONVERGENCE_TOLERANCE = 100, 1e-4
_RESIDUAL_ROUNDING = np.float32(1e-5)  # of a sum of squares; a smaller residual counts as 0


class XPN(Normaliser):
    """Cross-platform normalisation (Shabalin et al. 2008).

    It fits x = A[gene cluster, sample cluster] b + c + noise in each cohort, and moves every
    cohort to the consensus of those fits. The result is the mean over random clusterings.

    Parameters
    ----------
    gene_clusters : int, optional
        By default one for every 50 genes, and at most 25.
    sample_clusters : int, optional
        By default one for every 4 samples of the smallest cohort, and at most 5.
    repeats : int
        The number of clusterings to average over.
    random_state : int or None
        The seed of the clusterings.
    """

    _chunk_size = 2**20  # each chunk reads all the centroids

    def __init__(
        self,
        gene_clusters: int | None = None,
        sample_clusters: int | None = None,
        repeats: int = 30,
        random_state: int | None = 0,
    ):
        self.gene_clusters = gene_clusters
        self.sample_clusters = sample_clusters
        self.repeats = repeats
        self.random_state = random_state

    def _fit_parameters(self, X: Floats, cohort: Ints) -> None:
        rng, sizes = np.random.default_rng(self.random_state), self.moments_.sizes
        scatter = self.moments_.overall_scatter
        self.adjusted_ = scatter > 0
        if not (genes := int(self.adjusted_.sum())):
            return
        gene_clusters = min(self.gene_clusters or min(25, max(genes // 50, 1)), genes)
        min_size = int(sizes.min())
        sample_clusters = min(self.sample_clusters or min(5, max(min_size // 4, 1)), min_size)

        self.median_, centred = _centre_on_medians(select_masked_columns(X, self.adjusted_), cohort)
        self.mean_median_ = sizes @ self.median_ / len(X)
        steps: list[Callable[[], Any]] = [
            partial(
                _cluster_samples, centred, cohort, sample_clusters, rng.spawn(self.repeats + 1)
            ),
            partial(_project_genes, centred, rng),
        ]
        (member, self.centroids_), gene_points = map_parallel(lambda step: step(), steps, X.size)
        self.used_ = member.any(axis=2)

        # It holds each sample cluster's means, until a repeat replaces them by its offsets.
        self.offset_ = np.empty((len(sizes), *member.shape[:2], genes), np.float32)
        counts = np.stack([member[..., cohort == d].sum(axis=2) for d in range(len(sizes))])
        for d, means in enumerate(self.offset_):
            weights = member[..., cohort == d] / np.maximum(counts[d], 1)[..., None]
            np.matmul(
                np.vstack(weights), select_rows(centred, cohort == d), out=means.reshape(-1, genes)
            )
        squares = select_masked_columns(self.moments_.scatter, self.adjusted_) / sizes[:, None]
        squares += (select_masked_columns(self.moments_.mean, self.adjusted_) - self.median_) ** 2
        floor, generators = 1e-12 * scatter[self.adjusted_] / len(X), rng.spawn(self.repeats)

        def fit_repeat(repeat: int) -> Floats:
            labels = cluster_rows_subsampled(
                gene_points, gene_clusters, generators[repeat], _MAX_REASSIGNED_FRACTION
            )
            repeat_counts = np.ascontiguousarray(counts[:, repeat, self.used_[repeat]], float)
            order, edges = (
                np.argsort(labels.astype(np.int16), kind="stable"),
                np.bincount(labels).cumsum(),
            )
            return _map_to_consensus(
                self.offset_, repeat, repeat_counts, squares, floor, order, edges
            )

        self.slope_ = np.mean(map_parallel(fit_repeat, range(self.repeats), X.size), axis=0)

    def _transform_cohort(self, X: Floats, cohort: int) -> Floats:
        if not self.adjusted_.any():
            return X
        centred = select_masked_columns(X, self.adjusted_) - self.median_[cohort]
        similarity = (centred.astype(np.float32, copy=False) @ self.centroids_.T).reshape(
            len(X), *self.used_.shape
        )
        nearest = np.where(self.used_, similarity, -np.inf).argmax(axis=2)
        member = np.eye(self.used_.shape[1], dtype=np.float32)[nearest].reshape(len(X), -1)
        # A sparse product adds in one order, so a sample gets the same values alone as in a batch.
        offsets = csr_array(member) @ self.offset_[cohort].reshape(member.shape[1], -1)
        merged = self.mean_median_ + self.slope_[cohort] * centred + offsets
        if self.adjusted_.all():
            return merged
        result = X.copy()
        result[:, self.adjusted_] = merged
        return result


def _centre_on_medians(X: Floats, cohort: Ints) -> tuple[Floats, Floats]:
    """Return each cohort's gene medians, and `X` minus those medians as float32."""
    centred = np.empty(X.shape, np.float32)

    def centre_cohort(index: int) -> Floats:
        cohort_values = select_rows(X, cohort == index)
        ordered = np.sort(cohort_values.T.copy())  # several times faster than np.median
        median = (
            ordered[:, len(cohort_values) // 2] + ordered[:, (len(cohort_values) - 1) // 2]
        ) / 2
        centred[cohort == index] = cohort_values - median
        return median

    return np.stack(map_parallel(centre_cohort, range(cohort.max() + 1), X.size)), centred


def _project_genes(centred: Floats, rng: np.random.Generator) -> Floats:
    return np.ascontiguousarray(
        project_onto_components(normalise_rows(centred.T), _COMPONENT_COUNT, rng)
    )


def _cluster_samples(
    centred: Floats, cohort: Ints, count: int, generators: list[np.random.Generator]
) -> tuple[Floats, Floats]:
    """Members as (repeats, clusters, samples), and all the clusters' centroids.

    A repeat that needs fewer clusters leaves the last ones empty.
    """
    points, size = normalise_rows(centred), len(centred)
    compact = np.ascontiguousarray(
        project_onto_components(points, _COMPONENT_COUNT, generators.pop())
    )
    member = np.zeros((len(generators), count, size), np.float32)
    for membership, rng in zip(member, generators, strict=True):
        count, labels = _find_spanning_clusters(compact, cohort, count, rng)
        membership[labels, np.arange(size)] = 1
    return member, normalise_rows(member.reshape(-1, size) @ points)


def _find_spanning_clusters(
    points: Floats, cohort: Ints, count: int, rng: np.random.Generator
) -> tuple[int, Ints]:
    """Return the count (at most `count`) and labels of clusters that each span every cohort."""
    cohorts = cohort.max() + 1
    for cluster_count in range(count, 1, -1):
        for _ in range(_MAX_CLUSTERING_ATTEMPTS):
            labels = cluster_rows(points, cluster_count, rng)
            if np.bincount(labels * cohorts + cohort, minlength=cluster_count * cohorts).all():
                return cluster_count, labels
    return 1, np.zeros(len(points), int)


@compile_kernel
def _map_to_consensus(
    offsets: Floats,
    repeat: int,
    counts: Floats,
    squares: Floats,
    floor: Floats,
    order: Ints,
    edges: Ints,
) -> Floats:
    """Return the slopes of each cohort's map to the consensus; write `offsets` in place.

    `offsets[:, repeat]` comes with the means by (cohorts, sample clusters, genes). `counts` holds
    the samples behind each mean, and `squares` each gene's mean square in each cohort. `order`
    lists the genes cluster by cluster, and `edges` says where each cluster ends.
    """
    (cohorts, clusters), genes, repeats = counts.shape, len(order), offsets.shape[1]
    sizes, totals = counts.sum(axis=1), counts.sum(axis=0)
    means, within = np.empty((clusters, genes), np.float32), np.empty(genes, np.float32)
    min_variance = floor[order].astype(np.float32)
    A = np.zeros((cohorts, len(edges), clusters))
    fits, consensus = np.empty((cohorts, 5, genes), np.float32), np.zeros((3, genes), np.float32)
    for d in range(cohorts):
        proportions, residual_variance = counts[d] / sizes[d], squares[d].copy()
        for k in range(clusters):
            gene_row = offsets[d, repeat, k]
            for g in range(genes):
                residual_variance[g] -= proportions[k] * np.float64(gene_row[g]) ** 2
            for g in range(genes):
                means[k, g] = gene_row[np.uint64(order[g])]
        for g in range(genes):
            gene = np.uint64(order[g])
            # Rounding error must not pass for variance, since a slope divides by its square root.
            is_resolved = residual_variance[gene] > _RESIDUAL_ROUNDING * squares[d, gene]
            within[g] = residual_variance[gene] if is_resolved else 0.0
        for block in range(len(edges)):
            start, stop = np.uint64(edges[block - 1] if block else 0), np.uint64(edges[block])
            _fit_block(means, proportions, within, min_variance, start, stop, A[d, block], fits[d])
        weight = np.float32(sizes[d] / sizes.sum())
        for j in range(3):
            for g in range(genes):
                consensus[j, g] += weight * fits[d, j, g]

    slopes, slope, sorted_offsets = np.empty((cohorts, genes), np.float32), within, means[0]
    sorted_index = np.empty(genes, np.uint32)
    sorted_index[order] = np.arange(genes)
    for d in range(cohorts):
        b, c, s = fits[d, 0], fits[d, 1], fits[d, 2]
        for g in range(genes):
            slope[g] = np.sqrt(consensus[2, g] / s[g]) if s[g] > min_variance[g] else np.float32(1)
        for g in range(genes):
            slopes[d, g] = slope[sorted_index[g]]
        for k in range(clusters):
            for block in range(len(edges)):
                shared, pattern = np.float32(0), np.float32(A[d, block, k])
                for other in range(cohorts):
                    shared += np.float32(counts[other, k] / totals[k] * A[other, block, k])
                for g in range(
                    np.uint64(edges[block - 1] if block else 0), np.uint64(edges[block])
                ):
                    fitted = slope[g] * (pattern * b[g] + c[g])
                    sorted_offsets[g] = shared * consensus[0, g] + consensus[1, g] - fitted
            gene_row = offsets[d, repeat, k]
            for g in range(genes):
                gene_row[g] = sorted_offsets[sorted_index[g]] / np.float32(repeats)
    return slopes


# As a separate kernel, it rounds differently when compiled and when loaded from the cache.
@compile_inline
def _fit_block(
    u: Floats,
    proportions: Floats,
    within: Floats,
    floor: Floats,
    start: np.uint64,
    stop: np.uint64,
    A: Floats,
    fit: Floats,
) -> None:
    """Maximum likelihood for one gene cluster in one cohort: A, and in `fit` b, c and s.

    `u` (sample clusters, genes) holds the cluster means, and is centred in place.
    """
    b, c, s, mean, between, clusters = fit[0], fit[1], fit[2], fit[3], fit[4], len(A)
    for g in range(start, stop):
        b[g] = s[g] = 1
        mean[g] = between[g] = 0
    for k in range(clusters):
        w = np.float32(proportions[k])
        for g in range(start, stop):
            mean[g] += w * u[k, g]
    for k in range(clusters):
        w = np.float32(proportions[k])
        for g in range(start, stop):
            u[k, g] -= mean[g]
            between[g] += w * u[k, g] * u[k, g]

    level = 0.0  # the weighted mean of A. Until the cycles end, c is relative to `mean`.
    for _ in range(_MAX_CYCLES):
        # The scale of A is set below, so only the sign of b matters here. A is centred, so c,
        # which is equal in all sample clusters, has no effect on it.
        total = np.float32(0)
        for g in range(start, stop):
            total += b[g]
            c[g] = -b[g] * np.float32(level)
            b[g] /= s[g]
        sign, centre, length, agreement = -1.0 if total < 0 else 1.0, 0.0, 1e-300, 0.0
        for k in range(clusters):
            total = np.float32(0)
            for g in range(start, stop):
                total += b[g] * u[k, g]
            agreement += A[k] * sign * total / clusters
            A[k] = sign * total
            centre += A[k] / clusters
        for k in range(clusters):
            length += (A[k] - centre) ** 2 / clusters
        energy, level = 1e-300, 0.0
        for k in range(clusters):
            A[k] = (A[k] - centre) / np.sqrt(length)
            energy += proportions[k] * A[k] ** 2
            level += proportions[k] * A[k]

        loading = np.float32(-level / energy)
        for g in range(start, stop):
            b[g] = loading * c[g]
        for k in range(clusters):
            loading = np.float32(proportions[k] * A[k] / energy)
            for g in range(start, stop):
                b[g] += loading * u[k, g]
        for g in range(start, stop):
            square = between[g] + c[g] * c[g]
            residual = square - np.float32(energy) * b[g] * b[g]
            residual = residual if residual > _RESIDUAL_ROUNDING * square else np.float32(0)
            s[g] = max(within[g] + residual, floor[g])
        # That is the correlation of A with the last one, and b, c and s follow from A.
        if clusters == 1 or agreement / np.sqrt(length) > 1 - _CONVERGENCE_TOLERANCE:
            break
    for g in range(start, stop):
        c[g] += mean[g]
