"""The model that combines covariates with the signature's score."""

from dataclasses import replace

import numpy as np
import pandas as pd

from sigmeta.model.predictor import Predictor
from sigmeta.scoring.adjustment import CovariateEncoder, CovariateModel, make_score_design
from sigmeta.scoring.level_error import HeldOutScores
from sigmeta.training.samples import TrainingData
from sigmeta.utils.arrays import Floats, Mask

_MIN_STANDARD_DEVIATION = 1e-9  # at or below this, a column is constant
_MIN_SCORE_SLOPE = 0.01  # for each unit of the genes' calibrated score, in the outcome's units


def fit_combined_model(
    gene_predictor: Predictor,
    held_out: HeldOutScores,
    data: TrainingData,
    covariates: pd.DataFrame,
    rows: Mask,
) -> Predictor:
    """Return `gene_predictor` with a model of `covariates` and its scores, fitted on `rows`.

    The scores are held out: with in-sample scores, the covariates would get no weight
    (Tibshirani and Efron's pre-validation). Their slope is positive and shared by all classes, so
    the combined score increases with the signature.
    """
    scores = held_out.scores
    encoder, y, outcome = CovariateEncoder.fit(covariates[rows]), data.y[rows], data.outcome
    X, cohort = encoder.transform(covariates[rows]), data.views.cohort[rows]
    mean, scale = X.mean(axis=0), _compute_scale(X)
    Z, score_mean = (X - mean) / scale, scores[rows].mean(axis=0)
    score_scale = float(_compute_scale(make_score_design(scores[rows] - score_mean).ravel()))
    standardised_scores = (scores[rows] - score_mean) / score_scale
    slopes, score_slope, intercept = outcome.fit_covariate_model(Z, standardised_scores, y, cohort)
    if score_slope <= 0:
        # The constrained optimum is the covariates-only model. A small slope breaks its ties.
        slopes, _, intercept = outcome.fit_covariate_model(Z, 0 * standardised_scores, y, cohort)
        score_slope = _MIN_SCORE_SLOPE * score_scale if np.isfinite(score_scale) else 0.0
    slopes, score_slope = (slopes.T / scale).T, score_slope / score_scale
    # With several classes, `CovariateModel` takes each class's score minus the first class's.
    score_slopes = score_slope * (np.eye(scores.shape[1])[1:] if scores.ndim > 1 else np.ones(1))
    slopes = np.concatenate([slopes, score_slopes])
    mean = np.concatenate([mean, make_score_design(scores[rows]).mean(axis=0)])
    adjustment = CovariateModel(encoder, slopes, intercept - mean @ slopes)
    combined_scores = adjustment.combine_scores(scores[rows], covariates[rows])
    # A shift of the genes' scores reaches the combined scores through their slope.
    combined = HeldOutScores(
        combined_scores,
        cohort,
        lambda: score_slope * held_out.get_left_out_shifts()[: cohort.max() + 1],
        score_slope * held_out.platform_deviation,
    )
    outcome = outcome.fit_to_held_out(y, combined)
    return replace(gene_predictor, outcome=outcome, adjustment=adjustment)


def _compute_scale(values: Floats) -> Floats:
    """Return standard deviations along the first axis; infinity for a constant column."""
    deviations = values.std(axis=0)
    return np.where(deviations > _MIN_STANDARD_DEVIATION, deviations, np.inf)
