"""Selection and weighting of an assay's target genes, relative to low-variance reference genes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sigmeta.preprocessing.feature_transforms import pad_scale
from sigmeta.preprocessing.moments import Moments
from sigmeta.utils.arrays import Array, Floats, Ints, Mask

_MIN_SHORTLIST_SIZE = 150
_SHORTLIST_PER_TARGET = 3  # genes
_ASSOCIATION_WEIGHT = 2  # of a reference's outcome association, against its relative deviation
_RIDGE = 1.5  # on correlations. It is strong, so that no single primer dominates the score
# Of expression level among the genes. A gene below its minimum is used only if no other remains.
_MIN_REFERENCE_QUANTILE, _MIN_TARGET_QUANTILE = 0.6, 0.2


@dataclass(frozen=True)
class CentredData:
    """Log values without missing values, and null-model residuals, both centred by cohort."""

    X: Floats
    cohort: Ints
    residuals: Floats  # (samples, scores), weighted so that X.T @ residuals is a covariance
    weights: Floats
    expression_quantile: Floats  # each gene's mean expression rank among the genes, from 0 to 1

    @classmethod
    def centre_by_cohort(cls, X: Floats, cohort: Ints, residuals: Floats, weights: Floats) -> Self:
        """Centre `X` (samples, genes) and `residuals` by cohort. `weights` are per sample."""
        cohort = np.unique(cohort, return_inverse=True)[1]
        means = Moments.compute_moments(X, cohort).mean
        level = means.argsort(axis=1).argsort(axis=1).mean(axis=0) / max(X.shape[1] - 1, 1)
        weights, residuals = weights / weights.sum(), residuals.reshape(len(X), -1)
        cohort_weights = np.eye(len(means))[cohort].T * weights
        residuals = (
            residuals
            - (cohort_weights @ residuals / cohort_weights.sum(axis=1, keepdims=True))[cohort]
        )
        residuals /= np.sqrt(weights @ np.sum(residuals**2, axis=1)) or 1
        return cls(X - means[cohort], cohort, residuals * weights[:, None], weights, level)

    def scale_by_cohort(self, X: Floats) -> tuple[Floats, Floats]:
        """Return `X` divided by each cohort's padded scale, and each gene's mean scale."""
        scale = np.array(
            [
                pad_scale(cohort_scale)
                for cohort_scale in Moments.compute_moments(X, self.cohort).scale
            ]
        )
        return X / scale[self.cohort], scale[self.cohort].mean(axis=0)

    def select_reference_genes(self, count: int, allowed: Mask) -> Ints:
        """Return `count` well-expressed genes with low variance and no outcome association."""
        X = self.X - np.median(self.X, axis=1, keepdims=True)
        standard_deviations = Moments.compute_moments(X, self.cohort).scale
        median_deviation = np.median(standard_deviations, axis=1, keepdims=True) + 1e-12
        association = np.linalg.norm(self.scale_by_cohort(X)[0].T @ self.residuals, axis=1)
        instability = (
            np.mean(standard_deviations / median_deviation, axis=0)
            + _ASSOCIATION_WEIGHT * association
        )
        return np.lexsort(
            (instability, self.expression_quantile < _MIN_REFERENCE_QUANTILE, ~allowed)
        )[:count]


@dataclass(frozen=True)
class Panel:
    """The target genes of an assay, with their weights and substitutes."""

    targets: Ints
    weights: Floats  # (targets, scores), for log2 values minus the references' mean
    substitutes: Ints  # -1 where no gene is left

    @classmethod
    def select_targets(
        cls, data: CentredData, references: Ints, target_count: int, allowed: Mask, failed: Mask
    ) -> Self:
        """Select `target_count` of the `allowed` genes by forward selection, and fit a ridge model.

        `references` holds column indices. A selected gene in `failed` is replaced by its
        substitute, or dropped if it has none.
        """
        Z, gene_scale = data.scale_by_cohort(
            data.X - data.X[:, references].mean(axis=1, keepdims=True)
        )
        covariances = Z.T @ data.residuals
        allowed = allowed & ~np.isin(np.arange(len(allowed)), references)
        order = np.lexsort(
            (
                -np.linalg.norm(covariances, axis=1),
                data.expression_quantile < _MIN_TARGET_QUANTILE,
                ~allowed,
            )
        )
        shortlist = order[
            : min(max(_MIN_SHORTLIST_SIZE, _SHORTLIST_PER_TARGET * target_count), allowed.sum())
        ]
        gram = (Z[:, shortlist].T * data.weights) @ Z[:, shortlist]
        ridge_gram = gram + _RIDGE * np.eye(len(shortlist))
        selected = _run_forward_selection(ridge_gram, covariances[shortlist], target_count)
        substitutes = _find_substitutes(gram, selected, failed[shortlist])
        replaced = np.where(failed[shortlist][selected], substitutes, selected)
        selected = replaced[replaced >= 0]
        weights = np.linalg.solve(
            ridge_gram[np.ix_(selected, selected)], covariances[shortlist][selected]
        )
        substitutes = _find_substitutes(gram, selected, failed[shortlist])
        targets = shortlist[selected]
        return cls(
            targets,
            weights / gene_scale[targets, None],
            np.where(substitutes < 0, -1, shortlist[substitutes]),
        )

    def compute_scores(self, X: Floats, references: Ints) -> Array:
        """Return the (samples, scores) weighted sums of the targets minus the references' mean."""
        return (X[:, self.targets] - X[:, references].mean(axis=1, keepdims=True)) @ self.weights


def _run_forward_selection(gram: Floats, covariances: Floats, count: int) -> Ints:
    """Select `count` genes greedily, each by its reduction of the residual sum of squares."""
    selected: list[int] = []
    for _ in range(min(count, len(gram))):
        gain = np.sum(covariances**2, axis=1) / np.maximum(np.diag(gram), 1e-12)
        gain[selected] = -1
        selected.append(best := int(gain.argmax()))
        projection = gram[:, best, None] / gram[best, best]
        gram, covariances = (
            gram - projection * gram[best],
            covariances - projection * covariances[best],
        )
    return np.array(selected, int)


def _find_substitutes(gram: Floats, selected: Ints, failed: Mask) -> Ints:
    """Return the most correlated unused gene for each `selected` gene, or -1 if none remains."""
    is_available, substitutes = ~failed & ~np.isin(np.arange(len(gram)), selected), []
    for gene in selected:
        similarity = np.where(is_available, gram[gene] / np.sqrt(np.diag(gram) + 1e-12), -np.inf)
        substitutes.append(int(similarity.argmax()) if is_available.any() else -1)
        is_available[substitutes[-1]] = False
    return np.array(substitutes, int)
