import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.stats import zscore

from sigmeta import DWD, XPN, ComBat, MedianRankScores, Quantile, ZScore
from sigmeta.preprocessing.kmeans import cluster_rows, project_onto_components
from sigmeta.preprocessing.moments import Moments, normalise_rows
from sigmeta.preprocessing.normalisers.dwd import find_separating_direction
from tests.reference.inputs import load_reference_result, make_batch_data

X, COHORT = make_batch_data()
every_normaliser = pytest.mark.parametrize(
    "kind", [ZScore, ComBat, XPN, MedianRankScores, DWD, Quantile]
)


def test_combat_equals_sva_with_constant_genes():
    merged = ComBat().fit_transform(X, cohorts=COHORT)
    np.testing.assert_allclose(merged.ravel(), load_reference_result("combat"), atol=1e-8, rtol=0)


def test_combat_equals_sva_with_a_cohort_of_one_sample():
    merged = ComBat().fit_transform(X, cohorts=[4, *COHORT[1:]])
    np.testing.assert_allclose(
        merged.ravel(), load_reference_result("combat_mean_only"), atol=1e-8, rtol=0
    )


def test_zscore_standardises_within_cohorts():
    merged = ZScore().fit_transform(X, cohorts=COHORT)
    np.testing.assert_allclose(merged[COHORT == 1, 4:], zscore(X[COHORT == 1, 4:], ddof=1))
    assert not merged[:, 3].any()


def test_xpn_recovers_data_simulated_from_xpn_model():
    rng = np.random.default_rng(0)
    gene_cluster, sample_cluster = np.arange(300) % 4, np.tile(np.arange(60) % 3, 3)
    cohort, common = np.repeat([0, 1, 2], 60), zscore(rng.normal(size=(3, 4)))
    A = zscore(common + 0.25 * rng.normal(size=(3, 3, 4)), axis=1)
    b, c, s = (
        rng.uniform(1, 3, (3, 300)),
        rng.normal(8, 2, (3, 300)),
        rng.uniform(0.05, 0.6, (3, 300)),
    )
    noise = rng.normal(size=(180, 300))
    simulated = (
        A[cohort, sample_cluster][:, gene_cluster] * b[cohort]
        + c[cohort]
        + np.sqrt(s[cohort]) * noise
    )
    truth = (
        A.mean(axis=0)[sample_cluster][:, gene_cluster] * b.mean(axis=0)
        + c.mean(axis=0)
        + np.sqrt(s.mean(axis=0)) * noise
    )

    def compute_rmse(values):
        return np.sqrt(np.mean((values - truth) ** 2))

    recovered = compute_rmse(
        XPN(gene_clusters=4, sample_clusters=3).fit_transform(simulated, cohorts=cohort)
    )
    assert recovered < 0.1 * truth.std(axis=0).mean()
    assert recovered < 0.6 * compute_rmse(ComBat().fit_transform(simulated, cohorts=cohort))


def test_projection_onto_components_preserves_cluster_tightness():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(1500, 12)) @ rng.normal(size=(12, 300)) / 3
    points = normalise_rows(points + rng.normal(size=points.shape)).astype(np.float32)

    def compute_cluster_cohesion(space):
        members = [cluster_rows(space, 25, rng) == np.c_[:25] for _ in range(8)]
        return np.linalg.norm(members @ points, axis=2).sum()

    projected = project_onto_components(points, 64, rng)
    assert projected.shape == (1500, 64) and compute_cluster_cohesion(
        projected
    ) > 0.995 * compute_cluster_cohesion(points)


@pytest.mark.parametrize("seed", range(4))
def test_xpn_does_not_amplify_rounding_error_with_one_sample_per_cluster(seed):
    rng, cohort = np.random.default_rng(seed), np.repeat([0, 1], 5)
    values = rng.normal(size=(10, 300)) + rng.normal(8, 2, 300) + cohort[:, None]
    merged, perturbed = (
        XPN(sample_clusters=5).fit_transform(matrix, cohorts=cohort)
        for matrix in (values, values + rng.normal(0, 1e-6, values.shape))
    )
    np.testing.assert_allclose(perturbed, merged, atol=0.05)


def test_xpn_accepts_more_samples_than_genes_and_duplicates():
    values = np.tile(np.random.default_rng(0).normal(8, 1, (150, 6)), (2, 1))
    merged = XPN(repeats=3).fit_transform(values, cohorts=np.arange(300) // 150)
    np.testing.assert_allclose(merged, values, atol=1e-4)


def test_moments_match_numpy_and_constant_gene_has_zero_variance():
    values = np.column_stack([X, np.full(len(X), 0.1)])
    group = np.unique(COHORT, return_inverse=True)[1]
    moments = Moments.compute_moments(values, group)
    expected = values[group == 1].std(axis=0, ddof=1)
    np.testing.assert_allclose(moments.scale[1], expected, atol=1e-12)
    np.testing.assert_allclose(moments.overall_mean, values.mean(axis=0))
    np.testing.assert_allclose(moments.overall_scatter, len(X) * values.var(axis=0), atol=1e-12)
    assert moments.overall_scatter[-1] == moments.pooled_scale[-1] == 0


@every_normaliser
def test_known_samples_are_unaffected_by_new_cohort(kind):
    normaliser, new = kind(), 3 * X[:6] + np.arange(30)
    merged = normaliser.fit_transform(X, cohorts=COHORT)
    single_sample_result = [
        normaliser.transform(X[[row]], cohorts=COHORT[[row]])[0] for row in range(len(X))
    ]
    np.testing.assert_allclose(single_sample_result, merged, atol=1e-9)
    batch_result = normaliser.transform(np.vstack([X, new]), cohorts=[*COHORT, *[9] * 6])
    np.testing.assert_allclose(batch_result[:-6], merged, atol=1e-9)
    np.testing.assert_allclose(batch_result[-6:].mean(axis=0), merged.mean(axis=0), atol=1e-9)


@every_normaliser
def test_labels_are_ignored_and_frames_keep_their_names(kind):
    frame = pd.DataFrame(X).add_prefix("gene").rename(index="sample{}".format)
    merged = kind().fit(frame, np.arange(16) % 2, cohorts=COHORT).transform(frame, cohorts=COHORT)
    pd.testing.assert_frame_equal(
        merged, pd.DataFrame(kind().fit_transform(X, cohorts=COHORT), frame.index, frame.columns)
    )


@every_normaliser
def test_one_cohort_is_standardised(kind):
    np.testing.assert_allclose(kind().fit_transform(X[:, 4:]), zscore(X[:, 4:], ddof=1))


@every_normaliser
@pytest.mark.parametrize(
    "awkward",
    [X[:, :1], X[:, 3:4], ZScore().fit_transform(X, cohorts=COHORT), np.tile(X[:, :1], 5)],
)
def test_degenerate_inputs_give_finite_output(kind, awkward):
    assert np.isfinite(kind().fit_transform(awkward, cohorts=COHORT)).all()


def test_new_cohort_of_one_sample_is_rejected():
    with pytest.raises(ValueError, match="two or more"):
        ComBat().fit(X, cohorts=COHORT).transform(X[:1], cohorts=["new"])


def test_rank_normalisers_give_their_target_distributions():
    values = X[:, 8:]
    np.testing.assert_allclose(
        np.sort(Quantile().fit_transform(values, cohorts=COHORT))[3], np.sort(values).mean(axis=0)
    )
    merged = MedianRankScores().fit_transform(values, cohorts=COHORT)
    np.testing.assert_array_equal(merged[COHORT == 2], values[COHORT == 2])
    np.testing.assert_allclose(np.sort(merged[0]), np.sort(np.median(values[COHORT == 2], axis=0)))


def test_dwd_matches_constrained_optimiser_and_aligns_means():
    A, B = X[COHORT == 1, 8:18], X[COHORT == 2, 8:18]
    both, side, C = np.vstack([A, B]), np.repeat([1, -1], [5, 7]), 100 / np.median(cdist(A, B)) ** 2

    def compute_dwd_loss(theta):
        u = side * ((both - both.mean(axis=0)) @ theta[1:] + theta[0])
        return np.where(u >= C**-0.5, 1 / np.maximum(u, 1e-9), 2 * np.sqrt(C) - C * u).sum()

    w = minimize(
        compute_dwd_loss,
        np.zeros(11),
        constraints={"type": "ineq", "fun": lambda t: 1 - t[1:] @ t[1:]},
        tol=1e-12,
    ).x[1:]
    np.testing.assert_allclose(find_separating_direction(A, B), w, atol=1e-3)
    projected = DWD().fit_transform(both, cohorts=side) @ find_separating_direction(A, B)
    assert projected[:5].mean() == pytest.approx(projected[5:].mean(), abs=1e-3)
