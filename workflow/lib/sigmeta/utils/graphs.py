"""Connected components of an undirected graph."""

from collections.abc import Collection

import numpy as np
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components

from sigmeta.utils.arrays import Ints


def label_components(node_count: int, edges: Collection[tuple[int, int]]) -> Ints:
    """Return, for each node, the lowest node index in its connected component."""
    ends = np.array(list(edges), int).reshape(-1, 2).T
    graph = coo_array((np.ones(len(edges)), tuple(ends)), shape=(node_count, node_count))
    component = connected_components(graph, directed=False)[1]
    return np.unique(component, return_index=True)[1][component]
