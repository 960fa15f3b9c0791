"""Groups of samples that are far closer to one another than to the rest of their cohort.

A test against a sample's other correlations has no power for a group that is a large fraction of
its cohort. A ratio of distances does not depend on the group's size, or on centring.
"""

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform

from sigmeta.utils.arrays import Floats, Ints

# A group's correlation is 1 - (its largest squared distance) / (its smallest to another sample).
TIGHT_CORRELATION = 0.6  # high enough that no benchmark cohort is linked or refused by it
NEAR_IDENTICAL_CORRELATION = 0.9  # typical of technical replicates


def find_tight_groups(values: Floats, min_correlation: float) -> list[Ints]:
    """Return the row indices of each group above `min_correlation`. Groups may be nested."""
    if len(values) < 3:
        return []
    norms = np.vecdot(values, values)
    distances = (norms[:, None] + norms - 2 * values @ values.T).clip(0)
    clusters = [np.array([row]) for row in range(len(values))]
    diameters = [0.0] * len(values)
    groups = []
    # In single linkage, a cluster merges at its smallest distance to another sample.
    for *children, separation, _ in linkage(squareform(distances, checks=False), "single"):
        left, right = map(int, children)
        groups += [
            np.sort(clusters[child])
            for child in (left, right)
            if len(clusters[child]) > 1 and diameters[child] < (1 - min_correlation) * separation
        ]
        max_cross_distance = distances[np.ix_(clusters[left], clusters[right])].max()
        diameters.append(max(diameters[left], diameters[right], max_cross_distance))
        clusters.append(np.concatenate([clusters[left], clusters[right]]))
    return groups


def select_outermost_groups(groups: list[Ints]) -> list[Ints]:
    """Return those of the nested or disjoint `groups` that are inside no other."""
    outermost: list[Ints] = []
    covered: set[int] = set()
    for group in sorted(groups, key=len, reverse=True):
        if group[0] not in covered:
            outermost.append(group)
            covered.update(group.tolist())
    return outermost


def count_clusters(groups: list[Ints], row_count: int) -> int:
    """Return the number of disjoint `groups`, plus the number of rows that are in none."""
    return row_count - sum(len(group) - 1 for group in groups)


def find_replicate_groups(values: Floats, min_correlation: float, cluster_count: int) -> list[Ints]:
    """Return the outermost tight groups that leave over `cluster_count` clusters.

    Fewer clusters could be classes or subtypes, so the groups inside those are considered instead.
    """
    groups = find_tight_groups(values, min_correlation)
    while outermost := select_outermost_groups(groups):
        if count_clusters(outermost, len(values)) > cluster_count:
            break
        groups = [group for group in groups if not any(group is other for other in outermost)]
    return outermost
