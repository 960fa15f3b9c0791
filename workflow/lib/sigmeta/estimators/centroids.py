"""Nearest shrunken centroids under four penalties."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sigmeta.estimators.classifier import ScorerClassifier, compute_classification_cost
from sigmeta.estimators.docstrings import fill_docstring
from sigmeta.estimators.inner_cv import average_held_out_scores, make_inner_folds
from sigmeta.estimators.search import SearchResult
from sigmeta.scoring.scorers import QuadraticScorer, collapse_binary_scores
from sigmeta.solvers.moments import compute_class_moments
from sigmeta.solvers.shrinkage import Shrinkage, compute_path_scores, shrink_centroids
from sigmeta.utils.arrays import Floats, Ints
from sigmeta.utils.errors import InputError

_MAX_SMALL_GENE_LIMIT = 1000  # genes; up to this `max_genes`, the grid ends where it is reached
# The search for class scales, as in pamr.
_SCALE_STEP_COUNT = 10
_SCALE_STEP_FACTOR = 0.9
_SCALE_THRESHOLD_COUNT = 30
_SHRINKAGE_BY_PENALTY = {
    "l1": Shrinkage.L1,
    "adaptive": Shrinkage.L1,
    "alp": Shrinkage.ALP,
    "ahp": Shrinkage.AHP,
}


@dataclass(frozen=True)
class _Centroids:
    """Class centroids, as standardised differences from the overall mean."""

    mean: Floats
    scale: Floats  # pooled within-class standard deviation, plus the offset
    error_factor: Floats  # each class's standard error for a scale of 1
    log_prior: Floats
    differences: Floats  # (genes, classes)

    @classmethod
    def compute_centroids(cls, X: Floats, y: Ints, rows: Ints, offset: float | str) -> Self:
        """Compute the centroids of the `rows` of `X`. `y` holds class indices."""
        class_sizes, means, scatter = compute_class_moments(X, y, rows, y.max() + 1)
        pooled_sd = np.sqrt(scatter.sum(axis=0) / max(len(rows) - len(class_sizes), 1))
        scale = pooled_sd + (np.median(pooled_sd) if offset == "median" else float(offset))
        mean = class_sizes @ means / len(rows)
        # Without a lower bound, a gene with zero variance has a difference of infinity or 0 / 0.
        scale = np.maximum(scale, 1e-6 * pooled_sd.max() + 1e-12)
        with np.errstate(divide="ignore"):
            error_factor, log_prior = (
                np.sqrt(1 / class_sizes - 1 / len(rows)),
                np.log(class_sizes / len(rows)),
            )
        differences = np.ascontiguousarray(
            ((means - mean) / scale / np.maximum(error_factor, 1e-12)[:, None]).T
        )
        return cls(mean, scale, np.where(class_sizes, error_factor, 0), log_prior, differences)

    def compute_scores(
        self, X: Floats, kind: Shrinkage, thresholds: Floats, class_scale: Floats
    ) -> tuple[Floats, Ints]:
        """Return the scores (thresholds, samples, classes) and each threshold's gene count."""
        Z = np.ascontiguousarray(((X - self.mean) / self.scale).T)
        scores, gene_counts = compute_path_scores(
            self.differences, kind.value, thresholds, class_scale, self.error_factor, Z
        )
        return scores.transpose(0, 2, 1) + self.log_prior, gene_counts


@fill_docstring
class ShrunkenCentroids(ScorerClassifier):
    """Nearest shrunken centroids (Tibshirani et al. 2002, 2003; Wang and Zhu 2007).

    Parameters
    ----------
    penalty : {"l1", "adaptive", "alp", "ahp"}, default="l1"
        "l1" is the original method, and "adaptive" scales the threshold for each class. "alp" and
        "ahp" are the adaptive L-infinity and hierarchical penalties, which drop a gene from all
        classes at once.
    threshold : float, array-like or None, default=None
        The shrinkage threshold, a list to select from by cross-validation, or None for an
        automatic grid. Ties go to the larger threshold.
    offset : float or "median", default=0.0
        Added to each gene's standard deviation. "median" is pamr's choice.
    threshold_count : int, default=30
        Size of the automatic grid.
    $classifier_parameters

    Attributes
    ----------
    threshold_ : float
        The threshold of the fitted model.
    class_scale_ : ndarray of shape (n_classes,)
        Each class's multiplier of the threshold; 1 unless `penalty` is "adaptive".
    centroids_ : ndarray of shape (n_classes, n_genes)
        The shrunken centroids.
    thresholds_, cv_cost_, cv_genes_ : ndarray of shape (n_thresholds,)
        The grid, its mean held-out costs and its gene counts. Set only by cross-validation.
    $classifier_attributes
    """

    def __init__(
        self,
        penalty: Literal["l1", "adaptive", "alp", "ahp"] = "l1",
        threshold: float | ArrayLike | None = None,
        offset: float | Literal["median"] = 0.0,
        *,
        threshold_count: int = 30,
        cv: Any = 5,
        scoring: str = "deviance",
        max_genes: int | None = None,
        random_state: int | None = 0,
    ):
        self.penalty = penalty
        self.threshold = threshold
        self.offset = offset
        self.threshold_count = threshold_count
        self.cv = cv
        self.scoring = scoring
        self.max_genes = max_genes
        self.random_state = random_state

    @fill_docstring
    def fit(
        self, X: ArrayLike, y: ArrayLike, blocks: Any = None, groups: ArrayLike | None = None
    ) -> Self:
        """Fit the centroids. Unless `threshold` is a number, select it by cross-validation.

        $classifier_fit_parameters

        $returns_self
        """
        if np.isscalar(self.threshold):
            self._store_solution(self._fit_centroids(X, y)[0], float(self.threshold))  # type: ignore[arg-type]
        else:
            search = self.search_candidates(X, y, blocks, groups)
            search.apply_candidate(search.select_minimum_cost())
        return self

    def _fit_centroids(self, X: ArrayLike, y: ArrayLike) -> tuple[_Centroids, Floats, Ints]:
        """Set `class_scale_`. Return the centroids of all rows, `X` and the class indices."""
        if self.penalty not in _SHRINKAGE_BY_PENALTY:
            raise ValueError(
                f"penalty is {self.penalty!r}; choose from {', '.join(_SHRINKAGE_BY_PENALTY)}."
            )
        values, class_indices = self._validate_training_data(X, y)
        centroids = _Centroids.compute_centroids(
            values, class_indices, np.arange(len(values)), self.offset
        )
        self.class_scale_ = self._tune_class_scale(centroids, values, class_indices)
        return centroids, values, class_indices

    def _store_solution(self, centroids: _Centroids, threshold: float) -> None:
        self.threshold_ = threshold
        shrunken_differences = (
            shrink_centroids(
                centroids.differences,
                _SHRINKAGE_BY_PENALTY[self.penalty].value,
                self.threshold_,
                self.class_scale_,
            )
            * centroids.error_factor
        ).T
        self.centroids_ = centroids.mean + shrunken_differences * centroids.scale
        selected_genes = np.flatnonzero(shrunken_differences.any(axis=0))
        linear = (shrunken_differences / centroids.scale)[:, selected_genes]
        constant = (
            centroids.log_prior
            - linear @ centroids.mean[selected_genes]
            - (shrunken_differences**2).sum(axis=1) / 2
        )
        self.scorer_ = QuadraticScorer(
            selected_genes,
            linear,
            np.zeros_like(linear),
            constant,
            np.ptp(shrunken_differences, axis=0),
        )

    @fill_docstring
    def search_candidates(
        self, X: ArrayLike, y: ArrayLike, blocks: Any = None, groups: ArrayLike | None = None
    ) -> SearchResult:
        """Cross-validate every threshold within `max_genes`, without selecting one.

        $classifier_fit_parameters

        $returns_search
        """
        centroids, X, y = self._fit_centroids(X, y)
        kind = _SHRINKAGE_BY_PENALTY[self.penalty]
        self.thresholds_ = self._build_threshold_grid(centroids)
        self.cv_genes_ = centroids.compute_scores(X[:0], kind, self.thresholds_, self.class_scale_)[
            1
        ]
        is_within_limit = self.cv_genes_ <= (self.max_genes or X.shape[1])
        if not is_within_limit.any():
            raise InputError(
                f"Every `threshold` selects at least {self.cv_genes_.min()} genes, but `max_genes` "
                f"is {self.max_genes}. Add larger values to `threshold`, or raise `max_genes`."
            )
        self.thresholds_, self.cv_genes_ = (
            self.thresholds_[is_within_limit],
            self.cv_genes_[is_within_limit],
        )

        train_masks, test_masks = make_inner_folds(self.cv, X, y, groups, self.random_state)
        scores = np.zeros((len(test_masks), len(X), len(self.thresholds_), len(self.classes_)))
        for fold_scores, train, test in zip(scores, train_masks, test_masks, strict=True):
            fold_centroids = _Centroids.compute_centroids(X, y, np.flatnonzero(train), self.offset)
            # The class scales are tuned on training errors and reused in each fold, as in pamr.cv.
            fold_scores[test] = (
                fold_centroids.compute_scores(X[test], kind, self.thresholds_, self.class_scale_)[0]
                .swapaxes(0, 1)
                .clip(-1e9)
            )
        held_out, is_tested = (
            average_held_out_scores(scores, test_masks).swapaxes(0, 1),
            test_masks.any(axis=0),
        )
        self.cv_cost_ = compute_classification_cost(
            held_out[:, is_tested], y[is_tested], self.scoring
        )
        columns = {"penalty": self.thresholds_, "genes": self.cv_genes_, "cost": self.cv_cost_}
        self.tuning_ = pd.DataFrame({"curve": self.penalty, **columns})

        def apply_candidate(candidate: int) -> None:
            self.held_out_ = collapse_binary_scores(held_out[candidate])
            self._store_solution(centroids, float(self.thresholds_[candidate]))

        return SearchResult(self.tuning_, collapse_binary_scores(held_out), apply_candidate)

    def _build_threshold_grid(self, centroids: _Centroids) -> Floats:
        if self.threshold is not None:
            return np.sort(np.asarray(self.threshold, float))
        magnitudes, max_genes = (
            abs(centroids.differences),
            self.max_genes or len(centroids.differences),
        )
        # The threshold at which each gene is shrunk to zero; for "ahp", a bound on it.
        if self.penalty == "alp":
            zero_thresholds, min_ratio = magnitudes.max(axis=1) * magnitudes.sum(axis=1), 1e-2
        elif self.penalty == "ahp":
            zero_thresholds, min_ratio = (
                2 * magnitudes.max(axis=1) * (magnitudes**2).sum(axis=1) ** 2 / 27,
                1e-5,
            )
        else:
            zero_thresholds, min_ratio = (magnitudes / self.class_scale_).max(axis=1), 0.0
        # The grid extends to `max_genes` genes, even if one gene is far stronger than the rest.
        min_threshold = (
            np.sort(zero_thresholds)[-max_genes - 1] if max_genes < len(zero_thresholds) else 0
        )
        min_threshold = (
            min_threshold
            if max_genes <= _MAX_SMALL_GENE_LIMIT and min_threshold
            else max(min_ratio * zero_thresholds.max(), min_threshold)
        )
        return (np.geomspace if min_ratio and min_threshold else np.linspace)(
            min_threshold, zero_thresholds.max(), self.threshold_count
        )

    def _tune_class_scale(self, centroids: _Centroids, X: Floats, y: Ints) -> Floats:
        """Search as pamr does: repeatedly lower the threshold of the class with most errors."""
        scale = np.ones(len(self.classes_))
        grid, candidates = (
            np.linspace(0, abs(centroids.differences).max(), _SCALE_THRESHOLD_COUNT),
            [],
        )
        for iteration in range(_SCALE_STEP_COUNT + 1 if self.penalty == "adaptive" else 0):
            scores, gene_counts = centroids.compute_scores(X, Shrinkage.L1, grid, scale)
            is_misclassified = scores.argmax(axis=2) != y
            error_counts, root_counts = is_misclassified.sum(axis=1), gene_counts**0.25
            if not error_counts.any() and not iteration:
                break
            area = np.sum(
                (root_counts[1:] + root_counts[:-1])
                * (error_counts[1:] + error_counts[:-1])
                * -np.diff(root_counts)
            )
            candidates.append(
                (area / np.ptp(root_counts) if np.ptp(root_counts) else np.inf, scale)
            )
            grid = grid if iteration else grid[np.flatnonzero(error_counts)[0] :]
            class_error_counts = np.bincount(y, is_misclassified.sum(axis=0))
            scale = scale * np.where(
                np.arange(len(scale)) == len(scale) - 1 - class_error_counts[::-1].argmax(),
                _SCALE_STEP_FACTOR,
                1,
            )
            scale = scale / scale.min()
        return min(candidates, key=lambda pair: pair[0])[1] if candidates else scale
