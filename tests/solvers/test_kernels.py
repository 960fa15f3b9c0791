import numpy as np
import pytest
from scipy.special import expit

from sigmeta import data_shared_path
from sigmeta.solvers.batches import allocate_batches, fill_batches
from sigmeta.solvers.design import make_design
from sigmeta.solvers.losses import Loss, expand_loss
from sigmeta.solvers.problem import Problem
from tests.benchmarks.problems import make_stacked_views


@pytest.mark.parametrize("residual_count", [1, 5, 24, 25])
@pytest.mark.parametrize("gene_count", [1, 515])
def test_gradients_match_dense_products(residual_count, gene_count):
    rng = np.random.default_rng(0)
    X, blocks = rng.normal(size=(70, gene_count)), rng.permutation(70) % 3
    residuals, design = rng.normal(size=(residual_count, 70)), make_design(X, blocks)
    expected = [residuals @ X, *((residuals * (blocks == block)) @ X for block in range(3))]
    gradients = design.compute_gradients(design.pad_rows(residuals).astype(np.float32))
    np.testing.assert_allclose(gradients, expected, atol=1e-4)


def test_batches_partition_coefficients_by_slot():
    slot = np.array([0, 2, 0, 0, 2, 0, 0, 1], np.uint32)
    buffers = allocate_batches(len(slot), 3)
    batch_count = fill_batches(slot, np.array([6, 4, 0, 3, 1, 2, 5], np.uint32), buffers)
    assert buffers.members[:batch_count].tolist() == [[6, 0, 3, 2], [4, 1, 4, 4], [5, 5, 5, 5]]


def test_logistic_loss_matches_scipy_at_extreme_log_odds():
    eta = np.append(np.linspace(-60, 60, 1197), [-1e4, 1e4, 0])
    y, rows = np.arange(1200) % 2 * 1.0, np.arange(1200) % 5 > 0
    problem = Problem(make_design(np.ones((1200, 1)), np.zeros(1200, int)), Loss.LOGISTIC, y)
    residual, curvature = np.empty((2, 1200), np.float32)
    loss = expand_loss(problem.build_loss_data(rows), eta, residual, curvature)
    weight = rows / rows.sum()
    assert loss == pytest.approx(weight @ (np.logaddexp(0, eta) - y * eta), rel=1e-12)
    expected_residual = weight * np.where(y, expit(-eta), -expit(eta))
    np.testing.assert_allclose(residual, expected_residual, rtol=1e-6, atol=1e-40)
    np.testing.assert_allclose(curvature, weight * expit(eta) * expit(-eta), rtol=1e-6, atol=1e-40)


@pytest.mark.parametrize(("candidate_fraction", "max_rank"), [(0.9, 4), (1.5, 1)])
def test_sketched_path_satisfies_kkt_conditions(monkeypatch, candidate_fraction, max_rank):
    # At 1.5 the extrapolation misses genes, and at rank 1 only the error bound finds them.
    monkeypatch.setattr("sigmeta.solvers.path._CANDIDATE_THRESHOLD_FRACTION", candidate_fraction)
    monkeypatch.setattr("sigmeta.solvers.screening._MAX_SKETCH_RANK", max_rank)
    X, y, blocks, _ = make_stacked_views(150, 2500)
    lambdas = np.geomspace(0.25, 0.005, 60)
    path = data_shared_path(X, y, blocks, lambdas)
    for lambda1, intercept, shared, deviations in zip(
        lambdas, path.intercept, path.shared, path.deviations, strict=True
    ):
        eta = intercept + np.einsum("ij,ij->i", X, (shared + deviations)[blocks])
        block_gradients = (np.eye(3)[blocks].T * (y - expit(eta))) @ X / len(y)
        assert abs(block_gradients.sum(axis=0)).max() < 1.01 * lambda1
        assert abs(block_gradients).max() < (3**-0.5 + 0.01) * lambda1
