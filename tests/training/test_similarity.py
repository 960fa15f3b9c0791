import numpy as np
import pytest

from sigmeta.training.similarity import Profiles


@pytest.mark.parametrize(("sample_count", "gene_count"), [(30, 200), (40, 40), (60, 25)])
def test_partial_embedding_gives_ridge_partial_correlations(sample_count, gene_count):
    X = np.random.default_rng(0).normal(size=(sample_count, gene_count))
    X[1] = X[0]  # makes the correlation matrix singular
    precision = np.linalg.inv(np.corrcoef(X) + 1e-3 * np.eye(sample_count))
    expected = -precision / np.sqrt(np.outer(precision.diagonal(), precision.diagonal()))
    embedding = Profiles.embed_samples(X, np.zeros(sample_count)).partial
    is_pair = ~np.eye(sample_count, dtype=bool)
    np.testing.assert_allclose((embedding @ embedding.T)[is_pair], expected[is_pair], atol=1e-3)
