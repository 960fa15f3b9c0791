"""Gene screening, and clustering by pathway or else by expression."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from sigmeta.preprocessing.kmeans import cluster_rows
from sigmeta.preprocessing.moments import normalise_rows
from sigmeta.utils.arrays import Floats, Ints, Mask

_MAX_CLUSTER_COUNT, _REFERENCE_COUNT = 30, 3  # references: permuted data sets for the Gap statistic
_RESTART_BUDGET = 100  # k-means starts times genes


@dataclass(frozen=True)
class HybridClusters:
    """The group bridge paper's screening and clustering, repeated on each fold's training rows.

    Of the `shortlist` genes most correlated with the outcome, it selects those in a pathway, and
    then the most correlated others, up to `size`. Each pathway is a cluster, and k-means clusters
    the remaining genes.

    Parameters
    ----------
    pathways : mapping of str to ndarray of int, default={}
        The column indices of each pathway's genes. Pathways may overlap.
    candidates : boolean ndarray of shape (n_genes,) or None, default=None
        The genes that may be selected. None means all.
    shortlist : int, default=1000
        The number of most correlated genes to select from. At least `size` are used.
    size : int, default=300
        The maximum number of selected genes.
    singletons : bool, default=False
        Whether each gene is a separate cluster, which reduces the group lasso to the lasso.
    """

    pathways: Mapping[str, Ints] = field(default_factory=dict)
    candidates: Mask | None = None
    shortlist: int = 1000
    size: int = 300
    singletons: bool = False

    def __call__(self, X: Floats, strength: Floats, rng: np.random.Generator) -> dict[str, Ints]:
        """Screen and cluster the genes.

        Parameters
        ----------
        X : ndarray of shape (n_samples, n_genes)
            The training rows.
        strength : ndarray of shape (n_genes,)
            Each gene's absolute correlation with the outcome.
        rng : numpy.random.Generator
            Used by k-means and the Gap statistic.

        Returns
        -------
        dict of str to ndarray of int
            The column indices of each cluster, by name.
        """
        candidate_genes = np.flatnonzero(
            np.ones(len(strength)) if self.candidates is None else self.candidates
        )
        shortlisted_genes = candidate_genes[
            np.argsort(-strength[candidate_genes], kind="stable")[: max(self.shortlist, self.size)]
        ]
        is_in_pathway = np.zeros(len(strength), bool)
        for genes in self.pathways.values():
            is_in_pathway[genes] = True
        is_selected = np.zeros_like(is_in_pathway)
        is_selected[
            shortlisted_genes[
                np.argsort(~is_in_pathway[shortlisted_genes], kind="stable")[: self.size]
            ]
        ] = True
        if self.singletons:
            return {
                f"Single gene {number}": np.array([gene])
                for number, gene in enumerate(np.flatnonzero(is_selected), 1)
            }

        # Pathways with the same selected genes are one cluster, under the first one's name.
        pathway_clusters: dict[bytes, tuple[str, Ints]] = {}
        for name, genes in self.pathways.items():
            if len(members := np.sort(genes[is_selected[genes]])):
                pathway_clusters.setdefault(members.tobytes(), (name, members))
        unassigned_genes = np.flatnonzero(is_selected & ~is_in_pathway)
        labels = (
            cluster_by_gap_statistic(X[:, unassigned_genes], rng)
            if len(unassigned_genes)
            else unassigned_genes
        )
        expression_clusters = {
            f"Expression cluster {label + 1}": unassigned_genes[labels == label]
            for label in np.unique(labels)
        }
        return dict(pathway_clusters.values()) | expression_clusters


def cluster_by_gap_statistic(X: Floats, rng: np.random.Generator) -> Ints:
    """Return k-means labels of the standardised columns, for the k with the largest Gap statistic.

    Gap is the mean within-cluster sum of squares of independently permuted columns, minus that of
    the columns themselves.
    """
    points = np.ascontiguousarray(normalise_rows(X.T), np.float32)
    references = [rng.permuted(points, axis=1) for _ in range(_REFERENCE_COUNT)]
    # With few genes, restarts are cheap and k-means is most sensitive to its initialisation.
    start_count = max(_RESTART_BUDGET // len(points), 1)

    def run_kmeans(data: Floats, cluster_count: int) -> tuple[float, Ints]:
        labellings = [
            cluster_rows(data, cluster_count, rng, euclidean=True) for _ in range(start_count)
        ]
        return min(
            ((_compute_scatter(data, labels), labels) for labels in labellings),
            key=lambda pair: pair[0],
        )

    best = 0.0, np.zeros(len(points), int)
    for cluster_count in range(2, min(_MAX_CLUSTER_COUNT, len(points) // 2) + 1):
        scatter, labels = run_kmeans(points, cluster_count)
        gap = float(np.mean([run_kmeans(data, cluster_count)[0] for data in references])) - scatter
        best = max(best, (gap, labels), key=lambda pair: pair[0])
    return best[1]


def _compute_scatter(points: Floats, labels: Ints) -> float:
    """Return the within-cluster sum of squares, minus a constant."""
    sums = (labels == np.c_[: labels.max() + 1]).astype(points.dtype) @ points
    return -float((sums**2).sum(axis=1) @ (1 / np.bincount(labels)))
