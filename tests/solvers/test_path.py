import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import expit, log_softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNet, LogisticRegression

from sigmeta import data_shared_path
from sigmeta.solvers.design import CoefficientSharing, make_design
from sigmeta.solvers.losses import Loss
from sigmeta.solvers.path import refine_path, solve_paths
from sigmeta.solvers.penalties import PenaltyKind, apply_half_threshold
from sigmeta.solvers.problem import PenaltyPath, Problem
from sigmeta.solvers.ridge import SeparateRidge
from tests.reference.inputs import (
    LAMBDAS,
    load_reference_result,
    make_multiclass_labels,
    make_regression_data,
)

X, BLOCK, BINARY_Y, CONTINUOUS_Y, SURVIVAL_Y = make_regression_data()
SINGLE_BLOCK = np.zeros(len(X), int)


def compute_cox_terms(eta, survival, stratum=SINGLE_BLOCK):
    """Return the mean Breslow loss and its negative gradient, computed from the definition."""
    time, event = survival.T
    at_risk = (time[:, None] <= time) & (stratum[:, None] == stratum)
    total = at_risk @ np.exp(eta)
    return -event @ (eta - np.log(total)) / len(eta), (
        event - np.exp(eta) * ((event / total) @ at_risk)
    ) / len(eta)


def build_stacked_design(X, block):
    count = block.max() + 1
    Z = np.hstack([X, *(X * (block == d)[:, None] for d in range(count) if count > 1)])
    return Z, np.where(np.arange(Z.shape[1]) < X.shape[1], 1, count**-0.5)


def flatten_coefficients(path):
    deviations = path.deviations.reshape(len(path.shared), -1)
    return np.hstack([path.shared, deviations]) if len(path.blocks) > 1 else path.shared


@pytest.mark.parametrize(
    ("loss", "ridge"), [("logistic", 0), ("logistic", 1), ("squared", 0), ("cox", 0)]
)
def test_objective_matches_glmnet_along_path(loss, ridge):
    y, block = {
        "logistic": (BINARY_Y, BLOCK),
        "squared": (CONTINUOUS_Y, BLOCK),
        "cox": (SURVIVAL_Y, SINGLE_BLOCK),
    }[loss]
    path = data_shared_path(X, y, block, LAMBDAS, ridge * LAMBDAS, loss=loss)
    (Z, penalty_weight), beta = build_stacked_design(X, block), flatten_coefficients(path)
    etas = path.intercept[:, None] + beta @ Z.T
    compute_loss = {
        "logistic": lambda eta: np.mean(np.logaddexp(0, eta) - y * eta),
        "squared": lambda eta: np.mean((y - eta) ** 2) / 2,
        "cox": lambda eta: compute_cox_terms(eta, y)[0],
    }[loss]
    objective = np.array(list(map(compute_loss, etas))) + LAMBDAS * (
        (abs(beta) + ridge * beta**2 / 2) @ penalty_weight
    )
    np.testing.assert_allclose(objective, load_reference_result(f"{loss}_{ridge}"), rtol=1e-4)
    assert loss == "cox" or path.deviations.any()


@pytest.mark.parametrize("ridge", [0, 1])
def test_multinomial_objective_matches_glmnet_along_path(ridge):
    y, (Z, penalty_weight) = make_multiclass_labels(), build_stacked_design(X, BLOCK)
    path = data_shared_path(X, y, BLOCK, LAMBDAS, ridge * LAMBDAS, loss="multinomial")
    beta = np.concatenate([path.shared, path.deviations.reshape(len(LAMBDAS), -1, 3)], axis=1)
    log_probabilities = log_softmax(path.intercept[:, None] + Z @ beta, axis=2)[
        :, np.arange(len(y)), y
    ]
    loss = -np.average(log_probabilities, axis=1, weights=1 / np.bincount(y)[y])
    objective = loss + LAMBDAS * ((abs(beta) + ridge * beta**2 / 2).sum(axis=2) @ penalty_weight)
    np.testing.assert_allclose(objective, load_reference_result(f"multinomial_{ridge}"), rtol=1e-4)


@given(
    seed=st.integers(0, 99),
    rows=st.integers(12, 70),
    genes=st.integers(1, 60),
    blocks=st.integers(1, 4),
    lambda2=st.sampled_from([0, 0.01, 2]),
    level=st.sampled_from([0, 8]),
    loss=st.sampled_from(["logistic", "squared", "cox"]),
)
def test_solution_satisfies_kkt_conditions(seed, rows, genes, blocks, lambda2, level, loss):
    rng = np.random.default_rng(seed)
    X = level + rng.normal(size=(rows, 1)) + rng.normal(size=(rows, genes))
    X[:, -1] = level
    block, y = rng.permutation(rows) % blocks, np.arange(rows) % 2 * 1.0
    survival = np.column_stack([rng.integers(5, size=rows), y])
    lambda1 = rng.permutation(np.geomspace(1, 0.02, 9))
    path = data_shared_path(
        X, survival if loss == "cox" else y, block, lambda1, lambda2, loss=loss, tol=1e-3
    )
    Z, penalty_weight = build_stacked_design(X, block)
    for penalty, intercept, beta in zip(
        lambda1, path.intercept, flatten_coefficients(path), strict=True
    ):
        eta = intercept + Z @ beta
        residual = (
            compute_cox_terms(eta, survival, block)[1]
            if loss == "cox"
            else (y - (expit(eta) if loss == "logistic" else eta)) / rows
        )
        gradient = (Z - Z.mean(axis=0)).T @ residual - lambda2 * penalty_weight * beta
        excess = np.where(
            beta == 0,
            abs(gradient) - penalty * penalty_weight,
            abs(gradient - penalty * penalty_weight * np.sign(beta)),
        )
        assert max(excess.max(), abs(residual.sum())) < 0.02 * penalty + 1e-4


def test_squared_loss_with_ridge_matches_scikit_learn_elastic_net():
    path = data_shared_path(X, CONTINUOUS_Y, None, [0.1], 0.3, loss="squared", tol=1e-5)
    reference_model = ElasticNet(alpha=0.4, l1_ratio=0.25, tol=1e-12, max_iter=10**5).fit(
        X, CONTINUOUS_Y
    )
    np.testing.assert_allclose(path.shared[0], reference_model.coef_, atol=1e-4)
    assert not path.deviations.any()


def test_held_out_rows_do_not_affect_fit():
    rows = np.arange(len(X)) % 4 > 0
    (masked,) = solve_paths(
        Problem(make_design(X, BLOCK), Loss.LOGISTIC, BINARY_Y),
        [(rows, PenaltyPath(LAMBDAS, 0.1))],
        1e-5,
    )
    subset_problem = Problem(make_design(X[rows], BLOCK[rows]), Loss.LOGISTIC, BINARY_Y[rows])
    (subset_path,) = solve_paths(
        subset_problem, [(subset_problem.all_rows, PenaltyPath(LAMBDAS, 0.1))], 1e-5
    )
    np.testing.assert_allclose(
        masked.get_coefficients(-1), subset_path.get_coefficients(-1), atol=1e-4
    )
    np.testing.assert_allclose(
        masked.eta[-1],
        masked.intercept[-1]
        + build_stacked_design(X, BLOCK)[0] @ masked.get_coefficients(-1).ravel(),
        atol=1e-4,
    )


def test_cox_fit_converges_when_risks_exceed_float32_range():
    rng = np.random.default_rng(0)
    noise, survival = rng.normal(size=(60, 200)), np.column_stack([np.arange(60), np.ones(60)])
    path = data_shared_path(noise, survival, None, np.geomspace(0.3, 0.002, 25), loss="cox")
    eta = noise @ path.shared[-1]
    assert np.ptp(eta) > 100
    assert abs(noise.T @ compute_cox_terms(eta, survival, np.zeros(60))[1]).max() < 0.002 * 1.02


def test_non_convergence_emits_warning():
    with pytest.warns(ConvergenceWarning):
        path = data_shared_path(X + 1e6, BINARY_Y, None, [0.05])
    assert not path.converged.any()


def test_half_threshold_matches_grid_minimum():
    assert apply_half_threshold(2.0, 1.0) == pytest.approx(1.605378, abs=1e-6)
    grid = np.linspace(-4, 4, 80_001)
    for z in np.linspace(-3, 3, 41):
        best = grid[np.argmin((grid - z) ** 2 / 2 + 0.7 * np.sqrt(abs(grid)))]
        assert apply_half_threshold(z, 0.7) == pytest.approx(best, abs=2e-4)


def test_half_penalty_converges_to_threshold_fixed_point():
    problem = Problem(make_design(X, SINGLE_BLOCK), Loss.LOGISTIC, BINARY_Y)
    (path,) = solve_paths(
        problem, [(problem.all_rows, PenaltyPath(LAMBDAS / 2, 0.01, PenaltyKind.HALF))], 1e-4
    )
    h = (X**2).mean(axis=0).max() / 4
    for point, penalty in enumerate(LAMBDAS / 2):
        beta, gradient = (
            path.get_coefficients(point)[0],
            X.T @ (BINARY_Y - expit(path.eta[point])) / len(X),
        )
        stepped = [
            apply_half_threshold(z, penalty / (h + 0.01))
            for z in (h * beta + gradient) / (h + 0.01)
        ]
        np.testing.assert_allclose(stepped, beta, atol=1e-4)
    assert path.count_selected_genes()[-1] > 3


def make_separate_block_problem(genes):
    problem = Problem(
        make_design(X[:, :genes], BLOCK, CoefficientSharing.SEPARATE), Loss.LOGISTIC, BINARY_Y
    )
    return problem, build_stacked_design(X[:, :genes], BLOCK)[0][:, genes:], np.eye(3)[BLOCK]


@pytest.mark.parametrize(
    ("layout", "l1_fraction"), [("blocks", 0.95), ("blocks", 0.3), ("logistic", 0.0), ("cox", 0.0)]
)
def test_group_penalties_match_a_general_optimiser(layout, l1_fraction):
    if layout == "blocks":
        (problem, Z, ones), groups = make_separate_block_problem(8), np.arange(8)
    else:
        Z, ones, groups = (
            X[:, :24],
            np.ones((len(X), 1)),
            np.repeat(np.arange(6), [1, 2, 3, 5, 6, 7]),
        )
        response = (
            (Loss.COX, np.column_stack([SURVIVAL_Y, SINGLE_BLOCK]))
            if layout == "cox"
            else (Loss.LOGISTIC, BINARY_Y)
        )
        problem = Problem(make_design(Z, SINGLE_BLOCK), *response)
    unit = np.resize(groups, 24)
    weight = np.sqrt(np.bincount(unit))

    def compute_objective(theta, smooth=0.0):
        beta, eta = theta[:24], Z @ theta[:24] + ones @ theta[24:]
        loss = (
            compute_cox_terms(eta, SURVIVAL_Y)[0]
            if layout == "cox"
            else np.mean(np.logaddexp(0, eta) - BINARY_Y * eta)
        )
        lengths = np.sqrt(np.bincount(unit, beta**2) + smooth)
        return loss + 0.03 * (
            l1_fraction * np.sqrt(beta**2 + smooth).sum() + (1 - l1_fraction) * weight @ lengths
        )

    theta = np.zeros(24 + ones.shape[1])
    for smooth in (1e-4, 1e-7, 1e-10):
        theta = minimize(compute_objective, theta, args=smooth, method="BFGS").x
    penalties = PenaltyPath(
        np.array([0.2, 0.03]),
        0.0,
        PenaltyKind.SPARSE_GROUP,
        weight[groups],
        groups=groups,
        l1_ratio=l1_fraction,
    )
    (path,) = solve_paths(problem, [(problem.all_rows, penalties)])
    assert compute_objective(
        np.append(path.get_coefficients(1), path.intercept[1])
    ) == pytest.approx(compute_objective(theta), rel=1e-4)


@pytest.mark.parametrize(("genes", "level"), [(5, 0), (150, 0), (150, 200)])
def test_separate_ridges_match_scikit_learn(genes, level):
    rows, values = np.arange(len(X)) % 4 > 0, X[:, :genes].copy()
    values[1] = values[0]
    problem = Problem(
        make_design(values + level, BLOCK, CoefficientSharing.SEPARATE), Loss.LOGISTIC, BINARY_Y
    )
    (slopes,) = SeparateRidge(values + level, problem).fit_slopes([rows], 0.05, 1e-4)
    for block, block_slopes in enumerate(slopes):
        block_rows = rows & (block == BLOCK)
        reference_model = LogisticRegression(alpha=0.05 * rows.sum(), tol=1e-10)
        np.testing.assert_allclose(
            block_slopes,
            reference_model.fit(values[block_rows], BINARY_Y[block_rows]).coef_[0],
            atol=1e-3,
        )


def test_block_bridge_converges_to_stationary_point():
    problem, Z, _ = make_separate_block_problem(40)
    (start,) = solve_paths(problem, [(problem.all_rows, PenaltyPath(np.array([0.02])))])
    path = refine_path(
        problem,
        problem.all_rows,
        PenaltyPath(np.array([0.03]), kind=PenaltyKind.BRIDGE, groups=np.arange(40)),
        start,
        1e-4,
    )

    def compute_objective(solution):
        return (
            np.mean(np.logaddexp(0, solution.eta) - BINARY_Y * solution.eta)
            + 0.03 * np.sqrt(abs(solution.get_coefficients(0)).sum(axis=0)).sum()
        )

    assert compute_objective(path) < compute_objective(start)
    beta, gradient = (
        path.get_coefficients(0),
        (Z.T @ (BINARY_Y - expit(path.eta[0])) / len(X)).reshape(3, 40),
    )
    is_active = beta.any(axis=0)
    ratio = gradient[:, is_active] / (0.03 / 2 / np.sqrt(abs(beta[:, is_active]).sum(axis=0)))
    assert 0 < is_active.sum() < start.count_selected_genes()[0]
    np.testing.assert_allclose(ratio[beta[:, is_active] != 0], np.sign(beta[beta != 0]), atol=1e-2)
    assert abs(ratio).max() < 1.01
