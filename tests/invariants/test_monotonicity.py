"""A model's score increases with its printed signature, and is nearly constant without a signal."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy.special import softmax

from sigmeta import anchor
from sigmeta.config.methods import METHODS
from sigmeta.config.study import Assay, Fitting
from sigmeta.estimators.panel import CentredData
from sigmeta.scoring.scorers import expand_binary_scores
from sigmeta.training.assay import train_assay
from sigmeta.training.covariates import fit_combined_model
from sigmeta.training.method import make_training_views, train_method
from sigmeta.training.samples import TrainingData
from tests.factories import OUTCOMES, make_expression_frame, make_synthetic_study

TRAINING_COUNT = 48
METHOD_NAMES = ["da_dsl_l2", "m_lasso", "lasso", "dsl", "nsc", "dlda"]
SEEDS = st.integers(0, 99)
EFFECTS = st.sampled_from([0.0, 0.15, 0.35])  # in standard deviations of a gene's noise

# Shrinking a seed gives no simpler example, and each attempt is a fit.
quick_settings = settings(max_examples=10, phases=[Phase.generate])
for_each_outcome = pytest.mark.parametrize("kind", OUTCOMES)
for_each_alignment = pytest.mark.parametrize("alignment", ["ranks", "centre"])


def make_training(kind, effect, seed, fitting):
    """Return two training cohorts, their log values, and the log values of a new cohort."""
    study = make_synthetic_study((24, 24, 60), 200, effect, OUTCOMES[kind], seed)
    X, samples = study.X[:TRAINING_COUNT], study.samples[:TRAINING_COUNT]
    views = make_training_views(fitting, X, study.genes, study.cohorts[:TRAINING_COUNT], seed)
    data = TrainingData(views, samples, study.outcome.resolve_defaults(samples))
    return data, X, make_expression_frame(study)[TRAINING_COUNT:]


def train_model(kind, effect, seed, method="da_dsl_l2", alignment="ranks"):
    fitting = Fitting(methods=[method], alignment=alignment, views=["zscore"], lambda1_count=8)
    data, _, new_values = make_training(kind, effect, seed, fitting)
    [model] = train_method(data, fitting, fitting.methods[0], seed, {})
    return model, data, new_values


def compute_signature_scores(predictor, values):
    """Return the sum of the printed coefficients times the aligned values."""
    [(_, aligned)] = predictor.assess_samples(values).aligned
    signature = predictor.signature
    coefficients = signature[predictor.outcome.coefficient_columns].to_numpy()
    scores = aligned.Z[:, signature.index] @ coefficients
    return scores[:, 0] if scores.shape[1] == 1 else scores


def assert_increasing(scores, signature_scores):
    """Require the same order for one score, and a correlation for each pair of several classes."""
    is_single_score = scores.ndim == 1
    scores, signature_scores = expand_binary_scores(scores), expand_binary_scores(signature_scores)
    for first, second in combinations(range(scores.shape[1]), 2):
        actual = scores[:, second] - scores[:, first]
        expected = signature_scores[:, second] - signature_scores[:, first]
        if np.ptp(expected) < 1e-9:
            assert np.ptp(actual) < 1e-6
            continue
        assert np.corrcoef(actual, expected)[0, 1] > 0.5
        assert not is_single_score or np.diff(actual[np.argsort(expected)]).min() > -1e-9


@for_each_outcome
@for_each_alignment
@quick_settings
@given(seed=SEEDS, effect=EFFECTS, draws=st.data())
def test_score_increases_with_signature(kind, alignment, seed, effect, draws):
    methods = [name for name in METHOD_NAMES if kind in METHODS[name].estimators]
    method = draws.draw(st.sampled_from(methods))
    model, _, values = train_model(kind, effect, seed, method, alignment)
    expected = compute_signature_scores(model.predictor, values)
    assert_increasing(model.predictor.compute_scores(values), expected)


@for_each_outcome
@quick_settings
@given(seed=SEEDS, effect=EFFECTS)
def test_anchored_score_increases_with_signature(kind, seed, effect):
    model, _, values = train_model(kind, effect, seed)
    expected = compute_signature_scores(model.predictor, values)
    assert_increasing(anchor(model.predictor, values).compute_scores(values), expected)


@for_each_outcome
@quick_settings
@given(seed=SEEDS, effect=EFFECTS)
def test_combined_score_increases_with_gene_score(kind, seed, effect):
    model, data, values = train_model(kind, effect, seed)
    covariates = pd.DataFrame({"age": np.random.default_rng(seed).normal(60, 8, TRAINING_COUNT)})
    rows = np.ones(TRAINING_COUNT, bool)
    combined = fit_combined_model(model.predictor, model.held_out, data, covariates, rows)
    equal_ages = pd.DataFrame({"age": 60.0}, values.index)
    scores = combined.assess_samples(values, covariates=equal_ages).scores
    assert_increasing(scores, replace(combined, adjustment=None).compute_scores(values))


@for_each_outcome
@quick_settings
@given(seed=SEEDS, effect=EFFECTS)
def test_assay_score_increases_with_training_outcome(kind, seed, effect):
    """An assay prints calibrated weights, so an inverted calibration inverts the weights too."""
    data, X, _ = make_training(kind, effect, seed, Fitting(views=["zscore"]))
    assay = train_assay(data, X, Assay(genes=5), 5, seed).predictor
    scores = assay.assess_samples(pd.DataFrame(X, columns=data.views.genes)).scores
    centred = CentredData.centre_by_cohort(
        scores.reshape(TRAINING_COUNT, -1),
        data.views.cohort,
        *data.outcome.compute_null_residuals(data.y),
    )
    assert (np.sum(centred.X * centred.residuals, axis=0) > 0).all()


@for_each_outcome
@for_each_alignment
def test_predictions_stay_near_prior_without_signal(kind, alignment):
    deviations = []
    for seed in range(12):
        model, data, values = train_model(kind, 0.0, seed, "m_lasso", alignment)
        scores = model.predictor.compute_scores(values)
        if kind == "continuous":
            deviations.append(scores.std() / data.y[:, 0].std())
        elif kind == "survival":
            deviations.append(scores.std())
        else:
            probabilities = softmax(expand_binary_scores(scores), axis=1)
            # The factor 4 converts a small change in probability to log-odds.
            deviations.append(4 * abs(probabilities - 1 / probabilities.shape[1]).mean())
    assert np.median(deviations) < 0.05 and np.mean(deviations) < 0.15
