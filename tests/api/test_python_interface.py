"""scikit-learn compatibility of SignatureModel and the normalisers."""

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from sigmeta import ComBat, DataSharedCoxCV, InputError, SignatureModel, load_model, save_model
from tests.factories import make_expression_frame, make_synthetic_study

STUDY = make_synthetic_study((40, 40), effect=2)
X, Y, COHORTS = make_expression_frame(STUDY), STUDY.samples["label"].to_numpy(), STUDY.cohorts
FAST_SETTINGS = {"lambda1_count": 8, "tuning_folds": 2, "views": ("zscore",)}


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [SignatureModel(**FAST_SETTINGS)],
    expected_failed_checks=lambda _: {
        "check_methods_subset_invariance": "a batch tells its platform's shift",
        "check_estimators_pickle": "it subtracts calls, and a sample with too many gaps has None",
        "check_classifiers_regression_target": "numbers are a continuous outcome",
    },
)
def test_scikit_learn_estimator_checks_pass(estimator, check):
    check(estimator)


@pytest.mark.parametrize("alignment", ["ranks", "centre"])
def test_fitted_and_loaded_models_predict_identically(tmp_path, alignment):
    model, X_new = SignatureModel("nsc", alignment=alignment).fit(X[:40], Y[:40]), X[40:] + 3
    save_model(model, tmp_path / "model.npz")
    assert list(model.predict(X_new)) == list(
        load_model(tmp_path / "model.npz").predict(X_new)["predicted"]
    )
    assert model.score(X_new, Y[40:]) > 0.85


@pytest.mark.parametrize("missing_value", [np.nan, None, pd.NA])
@pytest.mark.parametrize("labels", [list(Y), [0, 1] * 40])
def test_missing_label_is_rejected(labels, missing_value):
    with pytest.raises(InputError, match="in row 1"):
        SignatureModel().fit(X, [labels[0], missing_value, *labels[2:]])


def test_classes_parameter_sets_positive_class():
    default_model, reversed_model = (
        SignatureModel(classes=class_order, **FAST_SETTINGS).fit(X, Y)
        for class_order in (None, ["b", "a"])
    )
    assert list(reversed_model.classes_) == ["b", "a"] and list(reversed_model.predict(X)) == list(
        default_model.predict(X)
    )
    assert (
        np.corrcoef(default_model.decision_function(X), reversed_model.decision_function(X))[0, 1]
        < -0.9
    )
    with pytest.raises(InputError, match="'b', which `classes` does not list"):
        SignatureModel(classes=["a", "c"]).fit(X, Y)


@pytest.mark.parametrize(
    "model", [SignatureModel(**FAST_SETTINGS), DataSharedCoxCV(8, [1.0], cv=2)]
)
def test_survival_outcome_accepts_named_columns_and_records(model):
    study = make_synthetic_study((60,), classes=())
    values, table = study.X - study.X.mean(axis=0), study.samples[["time", "event"]]
    records = np.rec.fromarrays([table["event"] == 1, table["time"]], names="cens,followed")
    expected = model.fit(values, table.to_numpy()).predict(values)
    for y in (table[["event", "time"]], records):
        np.testing.assert_array_equal(model.fit(values, y).predict(values), expected)
    for y in (table.assign(event=table["event"] + 1), table.to_numpy()[:, ::-1]):
        with pytest.raises(InputError, match="An event is 1"):
            model.fit(values, y)


def test_pipeline_routes_cohorts_or_raises_without_routing():
    pipeline = make_pipeline(ComBat(), LogisticRegression())
    X_corrected = ComBat().fit_transform(X, cohorts=COHORTS)
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        pipeline.fit(X, Y, combat__cohorts=COHORTS).predict(X)
    with config_context(enable_metadata_routing=True):
        decision_values = pipeline.fit(X, Y, cohorts=COHORTS).decision_function(X, cohorts=COHORTS)
        scores = cross_val_score(
            SignatureModel(**FAST_SETTINGS), X, Y, params={"cohorts": COHORTS}, cv=2
        )
    np.testing.assert_allclose(
        decision_values, LogisticRegression().fit(X_corrected, Y).decision_function(X_corrected)
    )
    assert scores.min() > 0.85


def test_score_rejects_sample_weights_for_a_continuous_outcome():
    values = X.iloc[:, 0].to_numpy() + 0.5
    model = SignatureModel("m_lasso").fit(X, values)
    with pytest.raises(InputError, match="`sample_weight`"):
        model.score(X, values, sample_weight=np.ones(len(X)))


@pytest.mark.parametrize(
    ("classes", "shape"), [("ab", (1, 301)), ("abc", (3, 301)), ((), (301,)), (None, (301,))]
)
def test_coefficients_and_support_follow_the_input_columns(classes, shape):
    study = make_synthetic_study(classes=classes and tuple(classes))
    values = make_expression_frame(study).assign(constant=1.0).iloc[:, ::-1]
    y = study.samples[study.outcome.truth_columns].squeeze().set_axis(values.index)
    model = SignatureModel(**FAST_SETTINGS).fit(values, y, study.cohorts)
    signature = model.signature_.set_index("gene").filter(like="coefficient")
    assert model.coef_.shape == shape
    np.testing.assert_array_equal(
        np.atleast_2d(model.coef_).T, signature.reindex(values.columns, fill_value=0)
    )
    assert set(values.columns[model.get_support()]) == set(signature.index)
    assert set(values.columns[model.get_support(indices=True)]) == set(signature.index)
