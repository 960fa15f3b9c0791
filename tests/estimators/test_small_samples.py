import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import norm
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from sigmeta import ScreenedDiscriminant, ShrunkenCentroids
from sigmeta.estimators.discriminants import make_pair_test_masks, select_blend
from sigmeta.follow_up.small_samples import compute_leave_pair_out_error, compute_permutation_errors
from sigmeta.reproduction.simulations.centroid_simulation import run_design
from sigmeta.solvers.precisions import count_blend_errors, estimate_shrunken_precisions
from tests.real_studies import load_classic_dataset
from tests.reference.inputs import load_reference_result, make_classification_data

X, Y = make_classification_data()


@pytest.mark.parametrize("name", ["classes", "golub", "khan"])
def test_posteriors_and_class_scales_match_pamr(name, request):
    X, y = (
        make_classification_data()
        if name == "classes"
        else load_classic_dataset(request.getfixturevalue("real_data"), name)
    )
    threshold = 1.5 if name == "classes" else 3.5
    posterior = (
        ShrunkenCentroids(penalty="l1", threshold=threshold, offset="median")
        .fit(X, y)
        .predict_proba(X[::4])
    )
    np.testing.assert_allclose(
        posterior.ravel(), load_reference_result(f"pamr_{name}"), atol=1e-8, rtol=0
    )
    adaptive = ShrunkenCentroids("adaptive", threshold, "median").fit(X, y)
    np.testing.assert_allclose(adaptive.class_scale_, load_reference_result(f"pamr_scales_{name}"))


@pytest.mark.parametrize("penalty", ["l1", "alp", "ahp"])
def test_path_matches_separate_fit_at_each_threshold(penalty):
    train, test = np.arange(27) % 3 > 0, np.arange(27) % 3 == 0
    model = ShrunkenCentroids(
        penalty, cv=[(np.flatnonzero(train), np.flatnonzero(test))], scoring="accuracy"
    ).fit(X, Y)
    errors = [
        1 - ShrunkenCentroids(penalty, threshold).fit(X[train], Y[train]).score(X[test], Y[test])
        for threshold in model.thresholds_
    ]
    np.testing.assert_allclose(model.cv_cost_, errors)
    assert model.threshold_ == model.thresholds_[np.isclose(errors, min(errors))].max()


def test_offset_increases_error_on_unbalanced_classes():
    errors = (
        run_design("20-100-20", range(4), seed=5).groupby(["offset", "method"])["test_error"].mean()
    )
    assert errors["none"][["NSC", "ALP-NSC"]].between(0.04, 0.075).all()
    assert errors["median"][["NSC", "ALP-NSC"]].between(0.13, 0.2).all()


def test_dqda_is_gaussian_naive_bayes_and_dlda_pools_its_variances():
    bayes = GaussianNB(var_smoothing=0).fit(X[:, :8], Y)
    np.testing.assert_allclose(
        ScreenedDiscriminant("dqda", 8).fit(X[:, :8], Y).predict_proba(X[:, :8]),
        bayes.predict_proba(X[:, :8]),
        atol=1e-9,
    )
    bayes.var_[:] = bayes.class_prior_ @ bayes.var_
    np.testing.assert_allclose(
        ScreenedDiscriminant("dlda", 8).fit(X[:, :8], Y).predict_proba(X[:, :8]),
        bayes.predict_proba(X[:, :8]),
        atol=1e-9,
    )


def compute_blended_scores(X, y, X_new, blend):
    class_matrices = [X[y == k] for k in np.unique(y)]
    degrees_of_freedom = len(X) - len(class_matrices)
    pooled = estimate_shrunken_precisions(
        sum(len(class_matrix) * class_matrix.var(axis=0) for class_matrix in class_matrices)
        / degrees_of_freedom,
        float(degrees_of_freedom),
    )[0]
    scores = []
    for class_matrix in class_matrices:
        precision = (
            estimate_shrunken_precisions(class_matrix.var(axis=0, ddof=1), len(class_matrix) - 1.0)[
                0
            ]
            ** (1 - blend)
            * pooled**blend
        )
        scores.append(
            norm.logpdf(X_new, class_matrix.mean(axis=0), precision**-0.5).sum(axis=1)
            + np.log(len(class_matrix))
        )
    return np.transpose(scores)


@pytest.mark.parametrize(("kind", "blend"), [("sdqda", 0), ("sdlda", 1)])
def test_shrunken_rules_are_normal_densities(kind, blend):
    probabilities = ScreenedDiscriminant(kind, 8).fit(X[:, :8], Y).predict_proba(X[:, :8])
    np.testing.assert_allclose(
        probabilities,
        softmax(compute_blended_scores(X[:, :8], Y, X[:, :8], blend), axis=1),
        atol=1e-9,
    )


def test_rsdda_counts_errors_of_the_geometric_blend():
    values, y = np.ascontiguousarray(X[14:, 20:26]), Y[14:] - 1
    test_masks = make_pair_test_masks(y)
    errors = count_blend_errors(values, y, 2, test_masks)
    for blend_index in (0, 37, 100):
        assert errors[blend_index] == sum(
            (
                compute_blended_scores(
                    values[~mask], y[~mask], values[mask], blend_index / 100
                ).argmax(axis=1)
                != y[mask]
            ).sum()
            for mask in test_masks
        )
    assert len(test_masks) == 40 and np.ptp(errors)


@pytest.mark.parametrize(
    ("first", "last", "blend"), [(0, 100, 0.5), (10, 21, 0.15), (48, 100, 0.74), (49, 100, 1.0)]
)
def test_rsdda_breaks_ties_as_its_authors_do(first, last, blend):
    assert select_blend(~np.isin(np.arange(101), [first, last]) * 1) == blend


@pytest.mark.parametrize(
    ("kind", "reference_model"), [("svm", SVC(kernel="linear")), ("knn", KNeighborsClassifier(3))]
)
def test_baseline_classifiers_match_scikit_learn(kind, reference_model):
    values, y, X_new = X[:22, :10], Y[:22], X[:, 10:20]
    np.testing.assert_array_equal(
        ScreenedDiscriminant(kind, 10).fit(values, y).predict(X_new),
        reference_model.fit(values, y).predict(X_new),
    )


def test_nested_leave_pair_out_is_at_chance_on_permuted_labels_and_finds_a_signal():
    rng, y = np.random.default_rng(0), np.arange(13) % 2
    values = rng.normal(size=(13, 2000))
    assert compute_permutation_errors(values, y, 60, rng).mean() == pytest.approx(0.5, abs=0.06)
    values[:, :10] += 4 * y[:, None]
    assert compute_leave_pair_out_error(values, y) < 0.05
