"""Gene precisions for diagonal discriminants, with Tong and Wang's (2007) shrinkage."""

from math import lgamma

import numpy as np

from sigmeta.solvers.moments import compute_class_moments
from sigmeta.utils.arrays import Floats, Ints, Mask
from sigmeta.utils.jit import compile_kernel

_ALPHA_STEP_COUNT = 1000  # steps from 0 to 1
BLEND_STEP_COUNT = 100  # steps from the per-class precisions to the pooled ones
_MAX_ZERO_VARIANCE = 1e-24  # a variance up to this counts as zero
_VARIANCE_FLOOR_FRACTION = 1e-8  # of the median positive variance


@compile_kernel
def clip_variances(variance: Floats) -> Floats:
    """Return `variance` with zeros raised to a small fraction of the median positive variance."""
    if variance.min() > _MAX_ZERO_VARIANCE:
        return variance
    positive = variance[variance > _MAX_ZERO_VARIANCE]
    return np.maximum(
        variance, _VARIANCE_FLOOR_FRACTION * np.median(positive) if len(positive) else 1.0
    )


@compile_kernel
def estimate_shrunken_precisions(
    variance: Floats, degrees_of_freedom: float
) -> tuple[Floats, float]:
    """Return estimates of 1 / `variance` (genes,), shrunk toward the geometric mean, and alpha.

    Alpha, from 0 to 1, is the weight of the geometric mean.
    """
    gene_count, log_variance = len(variance), np.log(clip_variances(variance))
    mean_log_variance = log_variance.sum() / gene_count
    log_variance -= mean_log_variance
    if degrees_of_freedom * gene_count <= 2:  # the estimates have no finite mean, so do not shrink
        return np.exp(-mean_log_variance - log_variance), 0.0
    alpha = 1.0
    if degrees_of_freedom > 2:
        alpha = _find_optimal_alpha(
            log_variance,
            1 - _find_optimal_alpha(log_variance, 1.0, degrees_of_freedom),
            degrees_of_freedom,
        )
    log_h_gene = _compute_log_h(1, -1, degrees_of_freedom) if alpha < 1 else 0.0
    return np.exp(
        alpha * _compute_log_h(gene_count, -1, degrees_of_freedom)
        - mean_log_variance
        + (1 - alpha) * (log_h_gene - log_variance)
    ), alpha


@compile_kernel
def _compute_log_h(gene_count: int, t: float, degrees_of_freedom: float) -> float:
    """Return the log of Tong and Wang's bias correction h for the power `t` of a variance."""
    return t * np.log(degrees_of_freedom / 2) + gene_count * (
        lgamma(degrees_of_freedom / 2) - lgamma(degrees_of_freedom / 2 + t / gene_count)
    )


@compile_kernel
def _find_optimal_alpha(log_variance: Floats, scale: float, degrees_of_freedom: float) -> float:
    """Return the alpha of minimum Stein risk if the true log variances are `scale * log_variance`.

    `log_variance` is centred. The risk is convex in alpha, so bisection finds the grid's first
    minimum.
    """
    gene_count = len(log_variance)
    log_h_pooled = _compute_log_h(len(log_variance), -1, degrees_of_freedom)
    log_h_gene = _compute_log_h(1, -1, degrees_of_freedom)
    low, high, risk = 0, _ALPHA_STEP_COUNT, np.empty(2)
    while low < high:
        middle = (low + high) // 2
        for step in range(2):
            alpha, total = (middle + step) / _ALPHA_STEP_COUNT, 0.0
            for value in log_variance:
                total += np.exp(alpha * scale * value)
            log_c = alpha * log_h_pooled + (1 - alpha) * log_h_gene
            log_h_others = (gene_count - 1) * _compute_log_h(
                1, -alpha / gene_count, degrees_of_freedom
            )
            log_h_self = _compute_log_h(1, alpha - 1 - alpha / gene_count, degrees_of_freedom)
            risk[step] = np.exp(log_c - log_h_others - log_h_self) * total / gene_count - log_c
        low, high = (low, middle) if risk[0] <= risk[1] else (middle + 1, high)
    return low / _ALPHA_STEP_COUNT


@compile_kernel
def estimate_class_and_pooled_precisions(
    class_sizes: Ints, scatter: Floats
) -> tuple[Floats, Floats]:
    """Return the precisions per class, (classes, genes), and pooled over classes, (genes,).

    `scatter` holds centred sums of squares. A class of one sample gets the pooled precisions.
    """
    degrees_of_freedom = max(int(class_sizes.sum() - np.count_nonzero(class_sizes)), 1)
    pooled = estimate_shrunken_precisions(
        scatter.sum(axis=0) / degrees_of_freedom, float(degrees_of_freedom)
    )[0]
    class_precisions = np.empty(scatter.shape)
    for k in range(len(class_sizes)):
        estimate = (
            estimate_shrunken_precisions(scatter[k] / (class_sizes[k] - 1), class_sizes[k] - 1.0)[0]
            if class_sizes[k] > 1
            else pooled
        )
        for gene in range(len(pooled)):
            class_precisions[k, gene] = estimate[gene]
    return class_precisions, pooled


@compile_kernel
def count_blend_errors(X: Floats, y: Ints, class_count: int, test_masks: Mask) -> Ints:
    """Count held-out errors at each geometric blend from per-class to pooled precisions.

    `test_masks` is (folds, samples). The result has `BLEND_STEP_COUNT + 1` entries.
    """
    error_counts, scores = (
        np.zeros(BLEND_STEP_COUNT + 1, np.int64),
        np.empty((class_count, BLEND_STEP_COUNT + 1)),
    )
    for test_mask in test_masks:
        class_sizes, mean, scatter = compute_class_moments(
            X, y, np.flatnonzero(~test_mask), class_count
        )
        class_precisions, pooled = estimate_class_and_pooled_precisions(class_sizes, scatter)
        for row in np.flatnonzero(test_mask):
            for k in range(class_count):
                scores[k] = 0
                start, slope = -2 * np.log(class_sizes[k]), 0.0
                for gene in range(X.shape[1]):
                    step = np.log(pooled[gene] / class_precisions[k, gene]) / BLEND_STEP_COUNT
                    start -= np.log(class_precisions[k, gene])
                    slope -= step
                    term = class_precisions[k, gene] * (X[row, gene] - mean[k, gene]) ** 2
                    factor = np.exp(step)
                    for blend in range(BLEND_STEP_COUNT + 1):
                        scores[k, blend] += term
                        term *= factor
                for blend in range(BLEND_STEP_COUNT + 1):
                    scores[k, blend] += start + slope * blend
            for blend in range(BLEND_STEP_COUNT + 1):
                best = 0
                for k in range(1, class_count):
                    best = k if scores[k, blend] < scores[best, blend] else best
                error_counts[blend] += best != y[row]
    return error_counts
