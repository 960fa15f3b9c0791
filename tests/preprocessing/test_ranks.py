import numpy as np
import pytest
from scipy.stats import rankdata

from sigmeta.preprocessing.ranks import map_ranks_to_targets

LARGEST = np.finfo(float).max
VALUE_POOLS = {
    "rounded": np.arange(-20, 20) / 8,
    "adjacent floats": 1 + np.finfo(float).eps * np.arange(100),
    "negative adjacent floats": -3 - 2 * np.finfo(float).eps * np.arange(100),
    "near zero": [-1e-308, -5e-324, -0.0, 0.0, 5e-324, 1e-308, 1],
    "extreme": [-np.inf, -LARGEST, -1, 0, LARGEST, np.inf],
    "float32": np.linspace(-1, 1, 500, dtype=np.float32),
    "counts": np.arange(30),
}


@pytest.mark.parametrize("gene_count", [1, 2, 63, 64, 65, 5000])
@pytest.mark.parametrize("pool_name", VALUE_POOLS)
def test_ranks_equal_scipy(pool_name, gene_count):
    X = np.random.default_rng(gene_count).choice(VALUE_POOLS[pool_name], (gene_count, 4)).T
    original = X.copy()
    ranks = map_ranks_to_targets(X, np.arange(1.0, gene_count + 1))
    np.testing.assert_array_equal(ranks, rankdata(X, axis=1))
    np.testing.assert_array_equal(X, original)


def test_partial_profile_draws_on_targets_of_its_genes():
    np.testing.assert_array_equal(
        map_ranks_to_targets(np.array([[np.nan, 9, 7, np.nan]]), np.arange(4.0)),
        [[np.nan, 2, 1, np.nan]],
    )
