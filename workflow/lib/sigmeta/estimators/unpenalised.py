"""Multinomial regression on a few standardised columns."""

import numpy as np
from scipy.special import log_softmax
lazy from scipy.optimize import minimize

from sigmeta.utils.arrays import Floats, Ints

STABILISING_RIDGE = (
    0.01  # a ridge that only keeps a slope finite where a column separates the outcomes
)


def fit_balanced_multinomial(
    X: Floats, scores: Floats, y: Ints, cohort: Ints
) -> tuple[Floats, float, Floats]:
    """Return the slopes of `X`, one slope for `scores` (samples, classes), and the intercepts.

    Slopes are fitted within cohorts. Under the intercepts, the classes have equal weight.
    """
    class_count = scores.shape[1]
    one_hot = np.eye(class_count)[y]
    sample_weights = len(y) / class_count / np.bincount(y)[y]
    design = np.column_stack([X, np.eye(cohort.max() + 1)[cohort]])
    slopes, score_slope = _fit_multinomial(design, scores, one_hot, sample_weights, 0.0)
    slopes = slopes[: X.shape[1]]
    offset = X @ slopes + score_slope * scores
    intercepts, _ = _fit_multinomial(
        np.ones((len(y), 1)), 0 * scores, one_hot, sample_weights, offset
    )
    return slopes, score_slope, intercepts[0]


def _fit_multinomial(
    X: Floats, scores: Floats, one_hot: Floats, sample_weights: Floats, offset: Floats | float
) -> tuple[Floats, float]:
    shape = X.shape[1], one_hot.shape[1]

    def compute_loss(parameters: Floats) -> tuple[float, Floats]:
        log_probabilities = log_softmax(
            X @ parameters[:-1].reshape(shape) + parameters[-1] * scores + offset, axis=1
        )
        residuals = sample_weights[:, None] * (np.exp(log_probabilities) - one_hot)
        loss = STABILISING_RIDGE * parameters @ parameters / 2 - sample_weights @ np.sum(
            one_hot * log_probabilities, axis=1
        )
        return loss, np.append(
            X.T @ residuals, np.vdot(scores, residuals)
        ) + STABILISING_RIDGE * parameters

    start = np.zeros(shape[0] * shape[1] + 1)
    solution = minimize(compute_loss, start, jac=True, method="L-BFGS-B", tol=1e-12).x
    return solution[:-1].reshape(shape), float(solution[-1])
