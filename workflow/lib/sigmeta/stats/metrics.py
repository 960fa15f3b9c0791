"""Performance metrics of held-out predictions, their intervals, and effect sizes."""

import numpy as np
lazy from scipy.optimize import brentq

from sigmeta.utils.arrays import Floats, Ints, Mask

Z_95 = 1.959963984540054  # the 97.5th percentile of the standard normal distribution
_AUC_BRACKET_MARGIN = 1e-9  # excludes the trivial root at an AUC of 0 or 1
_MAX_ZERO_VARIANCE = 1e-20  # a variance up to this counts as zero
_TIE_TOLERANCE = 1e-12  # in units of the statistic; absorbs rounding error


def count_labels_by_score(positive: Mask, scores: Floats) -> tuple[Floats, Ints, Ints]:
    """Return the sorted distinct `scores`, and the count of negatives and of positives at each."""
    values, score_index = np.unique(scores, return_inverse=True)
    negative_counts, positive_counts = (
        np.bincount(score_index[class_mask], minlength=len(values))
        for class_mask in (~positive, positive)
    )
    return values, negative_counts, positive_counts


def compute_auc(positive: Mask, scores: Floats) -> float:
    """Return the probability that a positive outscores a negative; NaN if a class is absent.

    `positive` and `scores` have shape (samples,). A tie counts as one half.
    """
    if positive.all() or not positive.any():
        return np.nan
    negative_scores, positive_scores = np.sort(scores[~positive]), scores[positive]
    below_count = negative_scores.searchsorted(positive_scores, "left").sum()
    not_above_count = negative_scores.searchsorted(positive_scores, "right").sum()
    pair_count = len(negative_scores) * len(positive_scores)
    return float((below_count + not_above_count) / 2 / pair_count)


def compute_auc_influence(positive: Mask, scores: Floats) -> Floats:
    """Return each sample's contribution to the AUC's error, as in DeLong's variance."""
    values, negative_counts, positive_counts = count_labels_by_score(positive, scores)
    score_index = np.searchsorted(values, scores)
    fraction_below = (negative_counts.cumsum() - negative_counts / 2)[
        score_index
    ] / negative_counts.sum()
    fraction_above = (
        1 - (positive_counts.cumsum() - positive_counts / 2)[score_index] / positive_counts.sum()
    )
    deviation = np.where(positive, fraction_below, fraction_above) - fraction_below[positive].mean()
    return deviation / np.where(positive, positive_counts.sum(), negative_counts.sum())


def compute_auc_interval(area: float, case_count: int, control_count: int) -> tuple[float, float]:
    """Return Newcombe's (2006) 95% score interval for an AUC of `area`.

    Unlike DeLong's interval, it has nonzero width at an AUC of 1.
    """
    if np.isnan(area):
        return np.nan, np.nan

    def compute_score_residual(theta: float) -> float:
        overlap = (1 - theta) / (2 - theta) + theta / (1 + theta)
        variance = theta * (1 - theta) * (1 + ((case_count + control_count) / 2 - 1) * overlap)
        return (area - theta) ** 2 - Z_95**2 * variance / (case_count * control_count)

    clipped_area = min(max(area, _AUC_BRACKET_MARGIN), 1 - _AUC_BRACKET_MARGIN)
    return (
        brentq(compute_score_residual, 0, clipped_area) if area > 0 else 0.0,
        brentq(compute_score_residual, clipped_area, 1) if area < 1 else 1.0,
    )


def compute_standardised_differences(X: Floats, positive: Mask) -> tuple[Floats, Floats]:
    """Return Hedges' g of each column of `X` (samples, genes), and its variance.

    Both are NaN for a column that is constant within the groups, or if a group has under 2 samples.
    """
    cases, controls = X[positive], X[~positive]
    if min(len(cases), len(controls)) < 2:
        return np.full(X.shape[1], np.nan), np.full(X.shape[1], np.nan)
    degrees_of_freedom = len(X) - 2
    pooled_variance = (
        len(cases) * cases.var(axis=0) + len(controls) * controls.var(axis=0)
    ) / degrees_of_freedom
    difference = (cases.mean(axis=0) - controls.mean(axis=0)) * (
        1 - 3 / (4 * degrees_of_freedom - 1)
    )
    effect = difference / np.sqrt(
        np.where(pooled_variance > _MAX_ZERO_VARIANCE, pooled_variance, np.nan)
    )
    return effect, 1 / len(cases) + 1 / len(controls) + effect**2 / (2 * len(X))


def compute_permutation_p_value(observed: float, permuted: Floats) -> float:
    """Return the fraction of statistics >= `observed`, among `permuted` and `observed` itself."""
    return float((1 + np.sum(permuted >= observed - _TIE_TOLERANCE)) / (1 + len(permuted)))
