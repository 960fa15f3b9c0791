import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold
from sklearn.utils.estimator_checks import parametrize_with_checks

import sigmeta
from sigmeta import (
    DataSharedCoxCV,
    DataSharedLogisticCV,
    GroupBridgeCoxCV,
    GroupBridgeLogisticCV,
    GroupLassoLogisticCV,
    HybridClusters,
    StableDataSharedLogisticCV,
    data_shared_path,
)
from sigmeta.estimators.gene_clusters import cluster_by_gap_statistic
from sigmeta.reproduction.simulations.scenarios import simulate_scenario
from sigmeta.reproduction.simulations.simulation import compute_selection_metrics
from tests.reference.inputs import LAMBDAS, make_regression_data
from tests.solvers.test_path import compute_cox_terms

X, BLOCK, BINARY_Y, CONTINUOUS_Y, SURVIVAL_Y = make_regression_data()
FOLDS = list(KFold(4, shuffle=True, random_state=0).split(X))


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [
        DataSharedLogisticCV(8, [0.01], cv=2),
        sigmeta.DataSharedRegressionCV(8, [0.01], cv=2),
        sigmeta.DataSharedMultinomialCV(8, [0.01], cv=2),
        sigmeta.ShrunkenCentroids(cv=2),
        sigmeta.ScreenedDiscriminant("sdlda", top_genes=5),
        sigmeta.ZScore(),
    ]
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_cv_loss_is_the_held_out_log_loss_of_separate_fits():
    model = DataSharedLogisticCV(LAMBDAS[::-1], [0.1, LAMBDAS[::-1]], cv=FOLDS, tol=1e-4).fit(
        X, BINARY_Y, blocks=BLOCK
    )
    for row, lambda2 in enumerate([0.1, LAMBDAS[::-1]]):
        eta = np.empty((len(LAMBDAS), len(X)))
        for train, test in FOLDS:
            path = data_shared_path(
                X[train], BINARY_Y[train], BLOCK[train], LAMBDAS[::-1], lambda2, tol=1e-4
            )
            slopes = path.shared[:, None] + path.deviations[:, BLOCK[test]]
            eta[:, test] = path.intercept[:, None] + (slopes * X[test]).sum(axis=2)
        np.testing.assert_allclose(
            model.cv_loss_[row],
            [log_loss(BINARY_Y, expit(path_eta)) for path_eta in eta],
            atol=1e-3,
        )
    assert log_loss(BINARY_Y, expit(model.held_out_)) == pytest.approx(model.cv_loss_.min())


def test_cox_fold_loss_is_its_partial_likelihood_contribution():
    model, loss_sum = DataSharedCoxCV([0.1], 0.0, cv=FOLDS, tol=1e-4).fit(X, SURVIVAL_Y), 0
    for train, _ in FOLDS:
        eta = (
            X
            @ data_shared_path(
                X[train], SURVIVAL_Y[train], None, [0.1], loss="cox", tol=1e-4
            ).shared[0]
        )
        loss_sum += (
            len(X) * compute_cox_terms(eta, SURVIVAL_Y)[0]
            - len(train) * compute_cox_terms(eta[train], SURVIVAL_Y[train], 0 * train)[0]
        )
    assert model.cv_loss_.item() == pytest.approx(loss_sum / len(X), rel=1e-4)


def test_deviation_applies_only_to_known_blocks():
    frame = pd.DataFrame(X).add_prefix("gene")
    model = DataSharedLogisticCV([0.02], 0.01).fit(
        frame, np.where(BINARY_Y, "yes", "no"), blocks=BLOCK
    )
    np.testing.assert_allclose(
        model.decision_function(frame, [7] * len(X)), X @ model.coef_ + model.intercept_
    )
    np.testing.assert_allclose(
        model.decision_function(frame, BLOCK),
        (X * model.block_coef_[BLOCK]).sum(axis=1) + model.intercept_,
    )
    assert model.block_coef_[1, 2] > model.coef_[2] and set(model.predict(frame)) == {"yes", "no"}


@pytest.mark.parametrize("max_genes", [1, 5, 20])
def test_max_genes_limits_signature_size(max_genes):
    model = DataSharedLogisticCV(30, [1.0], max_genes=max_genes).fit(X, BINARY_Y)
    assert 0 < np.count_nonzero(model.coef_) <= max_genes and np.isfinite(model.cv_loss_).sum() > 10


@pytest.mark.parametrize(
    ("estimator_class", "y"), [(GroupBridgeLogisticCV, BINARY_Y), (GroupBridgeCoxCV, SURVIVAL_Y)]
)
def test_group_bridge_converges_from_group_lasso_to_stationary_point(estimator_class, y):
    Z, clusters = X[:, :30] - X[:, :30].mean(axis=0), list(np.arange(30).reshape(6, 5))
    model = estimator_class(clusters, [0.02], cv=FOLDS, tol=1e-4).fit(Z, y)

    def compute_loss_terms(beta, intercept):
        eta = Z @ beta + intercept
        if estimator_class is GroupBridgeCoxCV:
            return compute_cox_terms(eta, y)
        return np.mean(np.logaddexp(0, eta) - y * eta), (y - expit(eta)) / len(y)

    def compute_objective(beta):
        loss = min(compute_loss_terms(beta, intercept)[0] for intercept in np.linspace(-2, 2, 401))
        return loss + 0.02 * np.sqrt(5 * abs(beta).reshape(6, 5).sum(axis=1)).sum()

    # The paper's reweighted lasso iteration never increases the objective and converges to the fit.
    beta, trace = model._start_coefficients[0], []
    for _ in range(25):
        trace.append(compute_objective(beta))
        scale = np.repeat(2 * np.sqrt(abs(beta).reshape(6, 5).sum(axis=1) / 5), 5)
        beta = (
            scale
            * data_shared_path(
                Z * scale, y, None, [0.02], loss="cox" if y.ndim > 1 else "logistic", tol=1e-5
            ).shared[0]
        )
    assert np.diff(trace).max() < 1e-5 and compute_objective(model.coef_) == pytest.approx(
        trace[-1], rel=1e-4
    )

    group_norm = np.repeat(abs(model.coef_).reshape(6, 5).sum(axis=1), 5)
    ratio = (
        Z.T
        @ compute_loss_terms(model.coef_, model.intercept_)[1]
        / (0.02 * np.sqrt(5) / 2)
        * np.sqrt(group_norm)
    )
    np.testing.assert_allclose(
        ratio[model.coef_ != 0], np.sign(model.coef_[model.coef_ != 0]), atol=0.01
    )
    assert (
        abs(ratio).max() < 1.01
        and (group_norm == 0).any()
        and ((group_norm > 0) & (model.coef_ == 0)).any()
    )


@pytest.mark.parametrize("estimator_class", [GroupLassoLogisticCV, GroupBridgeLogisticCV])
def test_overlapping_clusters_equal_duplicated_columns(estimator_class):
    overlapping = estimator_class(
        {"left": [0, 1, 5, 6], "right": [1, 2]}, [0.03], cv=FOLDS, tol=1e-4
    ).fit(X, BINARY_Y)
    copied = estimator_class([[0, 1, 2, 3], [4, 5]], [0.03], cv=FOLDS, tol=1e-4).fit(
        X[:, [0, 1, 5, 6, 1, 2]], BINARY_Y
    )
    assert overlapping.coef_[1] == pytest.approx(copied.coef_[1] + copied.coef_[4], abs=2e-3)
    assert (
        overlapping.coef_[1] < 0
        and overlapping.cluster_[0] == "left"
        and not overlapping.coef_[7:].any()
    )


def test_screening_prefers_shortlisted_pathway_genes_then_strongest_genes():
    strength, rng = np.linspace(1, 0, 150), np.random.default_rng(0)
    pathways = {
        "P": np.array([40, 41, 90]),
        "duplicate": np.array([41, 40]),
        "far": np.array([140]),
    }
    clusters = HybridClusters(pathways, shortlist=50, size=10)(X, strength, rng)
    assert list(clusters.pop("P")) == [40, 41] and sorted(
        np.concatenate(list(clusters.values()))
    ) == list(range(8))
    truncated_clusters = HybridClusters({"P": np.arange(20, 50)}, shortlist=50, size=10)(
        X, strength, rng
    )
    assert {name: list(genes) for name, genes in truncated_clusters.items()} == {
        "P": list(range(20, 30))
    }


def test_gap_statistic_finds_planted_clusters():
    rng = np.random.default_rng(0)
    labels = cluster_by_gap_statistic(
        np.repeat(rng.normal(size=(100, 4)), 5, axis=1) + 0.6 * rng.normal(size=(100, 20)), rng
    )
    assert len(set(labels)) == 4 and not np.ptp(labels.reshape(4, 5), axis=1).any()


def test_stable_method_adds_only_true_correlated_genes():
    data = simulate_scenario(3, 0.6, np.random.default_rng(0), genes=400)
    Z = sigmeta.ZScore().fit_transform(data.X, cohorts=data.cohorts)
    base_model, stable_model = (
        estimator_class(20, [0.001]).fit(Z, data.y["centred"])
        for estimator_class in (DataSharedLogisticCV, StableDataSharedLogisticCV)
    )
    (youden, false_discovery_rate, _), (stable_youden, stable_false_discovery_rate, _) = (
        compute_selection_metrics(model.coef_ != 0, data.effects != 0)
        for model in (base_model, stable_model)
    )
    assert stable_youden > youden + 0.1 and stable_false_discovery_rate < false_discovery_rate
    assert (
        np.corrcoef(stable_model.decision_function(Z), base_model.decision_function(Z))[0, 1] > 0.98
    )
