"""Selection among an estimator's candidates by their loss after calibration."""

import numpy as np
import pandas as pd

from sigmeta.utils.arrays import Floats, Ints, Mask

_SMALL_SIGNATURE_MARGIN = 2  # standard errors; required lead of a signature below `min_gene_count`
_MAX_REQUIRED_FRACTION = 0.75  # of the largest candidate's genes, so that tuning has a choice


def compute_calibrated_costs(
    scores: Floats, residuals: Floats, weights: Floats, cohort: Ints
) -> Floats:
    """Return (candidates, samples) squared errors after regressing `residuals` on `scores`.

    Calibration undoes a candidate's shrinkage and each cohort's shift, so neither counts here. The
    costs average 1 for uninformative scores.
    """
    residuals = _centre_by_cohort(residuals.reshape(1, len(weights), -1), weights, cohort)[0]
    scores = scores.reshape(len(scores), *residuals.shape)
    if residuals.shape[1] > 1:
        scores = scores - scores.mean(axis=2, keepdims=True)
    scores = _centre_by_cohort(scores, weights, cohort)
    cross_product = np.einsum("cik,ik,i->c", scores, residuals, weights)
    slope = cross_product.clip(0) / (np.einsum("cik,cik,i->c", scores, scores, weights) + 1e-300)
    costs = np.sum((residuals - slope[:, None, None] * scores) ** 2, axis=2) * weights
    return costs / (np.mean(np.sum(residuals**2, axis=1) * weights) + 1e-300)


def exclude_overfitted(table: pd.DataFrame, allowed: Mask, min_gene_count: int) -> Mask:
    """Return `allowed` without the candidates that lie past their curve's lowest deviance.

    `table` has each candidate's `curve`, `genes` and deviance (`cost`), by decreasing penalty. A
    path with no ridge ends by interpolating its training samples. `compute_calibrated_costs`
    ignores the scores' scale, so it is flat there and its minimum is noise; deviance rises steeply.
    A curve is kept at least until it has `min_gene_count` genes.
    """
    is_retained = np.zeros_like(allowed)
    for _, curve in table.reset_index(drop=True)[allowed].groupby("curve"):
        gene_counts = curve["genes"].to_numpy()
        first_sufficient = np.argmax(gene_counts >= _limit_gene_count(min_gene_count, gene_counts))
        is_retained[curve.index[: max(curve["cost"].argmin(), first_sufficient) + 1]] = True
    return is_retained


def select_smallest_adequate(
    costs: Floats, gene_counts: Ints, allowed: Mask, patient_index: Ints, min_gene_count: int
) -> int:
    """Return the index of the smallest candidate within one standard error of the best.

    `costs` is (candidates, samples). Candidates below `min_gene_count` genes are considered only if
    no larger one is within `_SMALL_SIGNATURE_MARGIN` standard errors of the best.
    """
    patient_costs = np.stack([np.bincount(patient_index, sample_costs) for sample_costs in costs])
    total_costs = patient_costs.sum(axis=1)

    def select_near_best(error_multiple: float, candidates: Mask) -> Mask:
        best = np.flatnonzero(candidates)[total_costs[candidates].argmin()]
        standard_error = np.std(patient_costs - patient_costs[best], axis=1) * np.sqrt(
            patient_costs.shape[1]
        )
        return candidates & (
            total_costs <= total_costs[best] + error_multiple * standard_error + 1e-9
        )

    has_min_genes = allowed & (
        gene_counts >= _limit_gene_count(min_gene_count, gene_counts[allowed])
    )
    adequate = select_near_best(
        1,
        has_min_genes
        if (select_near_best(_SMALL_SIGNATURE_MARGIN, allowed) & has_min_genes).any()
        else allowed,
    )
    return int(
        np.flatnonzero(adequate)[np.lexsort((total_costs[adequate], gene_counts[adequate]))[0]]
    )


def _limit_gene_count(min_gene_count: int, gene_counts: Ints) -> float:
    """Return `min_gene_count`, or less if the candidates' `gene_counts` barely reach it."""
    return min(min_gene_count, _MAX_REQUIRED_FRACTION * float(gene_counts.max()))


def _centre_by_cohort(values: Floats, weights: Floats, cohort: Ints) -> Floats:
    cohort_weights = (cohort == np.unique(cohort)[:, None]) * weights
    means = (cohort_weights / cohort_weights.sum(axis=1, keepdims=True)) @ values
    return values - means[:, np.unique(cohort, return_inverse=True)[1]]
