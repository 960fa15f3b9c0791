"""Classifiers for very few samples, on the genes that best separate the classes."""

from typing import Any, Literal, Self, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
lazy from sklearn.svm import SVC

from sigmeta.estimators.classifier import ScorerClassifier, compute_classification_cost
from sigmeta.estimators.docstrings import fill_docstring
from sigmeta.estimators.inner_cv import average_held_out_scores, make_inner_folds
from sigmeta.estimators.search import SearchResult
from sigmeta.scoring.scorers import (
    NeighbourScorer,
    QuadraticScorer,
    Scorer,
    collapse_binary_scores,
    expand_binary_scores,
)
from sigmeta.solvers.moments import compute_class_moments, compute_separation_ratios
from sigmeta.solvers.precisions import (
    BLEND_STEP_COUNT,
    clip_variances,
    count_blend_errors,
    estimate_class_and_pooled_precisions,
)
from sigmeta.stats.folds import assign_folds
from sigmeta.utils.arrays import Array, Floats, Ints, Mask

ClassifierKind = Literal["dlda", "dqda", "sdlda", "sdqda", "rsdda", "svm", "knn"]
_MAX_PAIR_COUNT = 100  # with more pairs of samples, RSDDA tunes on folds instead
_BLEND_FOLD_COUNT = 10
_NEIGHBOUR_COUNT = 3


def find_top_indices(values: Floats, count: int) -> Ints:
    """Return the indices of the `count` largest `values`, in descending order of value."""
    indices = (
        np.argpartition(values, -count)[-count:] if count < len(values) else np.arange(len(values))
    )
    return indices[np.lexsort((indices, -values[indices]))]


def make_pair_test_masks(y: Ints) -> Mask:
    """Return (pairs, samples) test masks: one for each pair of a class 0 and a class 1 sample."""
    first_class, second_class = (np.eye(len(y), dtype=bool)[y == k] for k in (0, 1))
    return (first_class[:, None] | second_class).reshape(-1, len(y))


def fit_screened_classifier(
    kind: ClassifierKind,
    X: Floats,
    y: Ints,
    rows: Ints,
    top_genes: int,
    patients: ArrayLike | None = None,
) -> Scorer:
    """Select `top_genes` genes by BSS/WSS on `rows`, and fit the classifier `kind` to those rows.

    `X` is (samples, genes), and `y` holds class indices. Rows with equal `patients` share a fold
    when RSDDA tunes its blend.
    """
    class_count = int(y.max()) + 1
    separation_ratios = compute_separation_ratios(X, y, rows, class_count)
    genes, importance = (
        find_top_indices(separation_ratios, top_genes),
        np.zeros(len(separation_ratios)),
    )
    importance[genes] = separation_ratios[genes].clip(1e-12)
    X, y = X[np.ix_(rows, genes)], y[rows]
    if kind == "knn":
        return NeighbourScorer(genes, X, y, min(_NEIGHBOUR_COUNT, len(y)), importance)
    if kind == "svm":
        linear, constant = _fit_linear_svm(X, y, class_count)
        return QuadraticScorer(genes, linear, np.zeros_like(linear), constant, importance)

    class_sizes, mean, scatter = compute_class_moments(X, y, np.arange(len(y)), class_count)
    if kind == "dlda":
        precision = np.tile(1 / clip_variances(scatter.sum(axis=0) / len(y)), (class_count, 1))
    elif kind == "dqda":
        variance = scatter / np.maximum(class_sizes, 1)[:, None]
        precision = 1 / clip_variances(variance.ravel()).reshape(variance.shape)
    else:
        class_precision, pooled_precision = estimate_class_and_pooled_precisions(
            class_sizes, scatter
        )
        blend = {"sdlda": 1.0, "sdqda": 0.0}.get(kind)
        if blend is None:
            test_masks = _make_blend_test_masks(
                y, rows if patients is None else np.asarray(patients)[rows]
            )
            blend = select_blend(count_blend_errors(X, y, class_count, test_masks))
        precision = class_precision ** (1 - blend) * pooled_precision**blend
    constant = (
        np.log(class_sizes.clip(1e-300) / len(y))
        + (np.log(precision) - precision * mean**2).sum(axis=1) / 2
    )
    return QuadraticScorer(genes, precision * mean, precision, constant, importance)


def select_blend(error_counts: Ints) -> float:
    """Return the weight of the pooled precision, from the error count of each blend step.

    It is the midpoint of the steps with fewest errors, or 1 (full pooling) if those steps include
    1 and span about half of the range or more.
    """
    first, last = np.flatnonzero(error_counts == error_counts.min())[[0, -1]]
    return (
        1.0
        if last == BLEND_STEP_COUNT and first >= BLEND_STEP_COUNT // 2 - 1
        else (first + last) // 2 / BLEND_STEP_COUNT
    )


def _make_blend_test_masks(y: Ints, patients: Array) -> Mask:
    """Return the (folds, samples) test masks on which RSDDA tunes its blend."""
    if y.max() == 1 and np.prod(np.bincount(y)) <= _MAX_PAIR_COUNT and len(set(patients)) == len(y):
        return make_pair_test_masks(y)
    fold_index = assign_folds(patients, y, _BLEND_FOLD_COUNT, np.random.default_rng(0))
    return fold_index == np.unique(fold_index)[:, None]


def _fit_linear_svm(X: Floats, y: Ints, class_count: int) -> tuple[Floats, Floats]:
    """Return one-versus-rest slopes and intercepts. With two classes, each has half the margin."""
    models = [SVC(kernel="linear").fit(X, y == k) for k in range(class_count)]
    margin_fraction = 0.5 if class_count == 2 else 1.0
    slopes = np.vstack([model.coef_ for model in models])
    return margin_fraction * slopes, margin_fraction * np.hstack(
        [model.intercept_ for model in models]
    )


@fill_docstring
class ScreenedDiscriminant(ScorerClassifier):
    """Diagonal discriminant analysis (Pang, Tong and Zhao 2009), SVM or KNN on screened genes.

    Genes are ranked by the ratio of their between-class to within-class sums of squares.

    Parameters
    ----------
    kind : {"dlda", "dqda", "sdlda", "sdqda", "rsdda", "svm", "knn"}, default="rsdda"
        "dlda" and "dqda" use pooled and per-class variances, and "sdlda" and "sdqda" shrink
        them. "rsdda" blends those two, tuned by leave-pair-out cross-validation. "svm" is linear
        with C = 1, and "knn" has three neighbours.
    top_genes : int or array-like of int, default=(10, 20, 50)
        The number of genes, or a list to select from by cross-validation. Screening is repeated
        in each fold.
    $classifier_parameters

    Attributes
    ----------
    top_genes_ : int
        The number of genes in the fitted model.
    $classifier_attributes
    """

    def __init__(
        self,
        kind: ClassifierKind = "rsdda",
        top_genes: int | ArrayLike = (10, 20, 50),
        *,
        cv: Any = 5,
        scoring: str = "deviance",
        max_genes: int | None = None,
        random_state: int | None = 0,
    ):
        self.kind = kind
        self.top_genes = top_genes
        self.cv = cv
        self.scoring = scoring
        self.max_genes = max_genes
        self.random_state = random_state

    @fill_docstring
    def fit(
        self, X: ArrayLike, y: ArrayLike, blocks: Any = None, groups: ArrayLike | None = None
    ) -> Self:
        """Screen and fit. Unless `top_genes` is a number, select it by cross-validation.

        $classifier_fit_parameters

        $returns_self
        """
        if np.isscalar(self.top_genes):
            self._store_solution(*self._validate_inputs(X, y), self._list_gene_counts()[0], groups)
        else:
            search = self.search_candidates(X, y, blocks, groups)
            search.apply_candidate(search.select_minimum_cost())
        return self

    @fill_docstring
    def search_candidates(
        self, X: ArrayLike, y: ArrayLike, blocks: Any = None, groups: ArrayLike | None = None
    ) -> SearchResult:
        """Cross-validate every value of `top_genes`, without selecting one.

        $classifier_fit_parameters

        $returns_search
        """
        (values, class_indices), gene_counts = self._validate_inputs(X, y), self._list_gene_counts()
        train_masks, test_masks = make_inner_folds(
            self.cv, values, class_indices, groups, self.random_state
        )

        def compute_fold_scores(train_mask: Mask, gene_count: int) -> Floats:
            scorer = fit_screened_classifier(
                self.kind, values, class_indices, np.flatnonzero(train_mask), gene_count, groups
            )
            return expand_binary_scores(scorer.compute_scores(values))

        scores_by_count = (
            np.stack([compute_fold_scores(train_mask, gene_count) for train_mask in train_masks])
            for gene_count in gene_counts
        )
        held_out, is_tested = (
            np.stack(
                [
                    average_held_out_scores(fold_scores, test_masks)
                    for fold_scores in scores_by_count
                ]
            ),
            test_masks.any(axis=0),
        )
        cost = compute_classification_cost(
            held_out[:, is_tested], class_indices[is_tested], self.scoring
        )
        self.tuning_ = pd.DataFrame(
            {"curve": self.kind, "penalty": np.nan, "genes": gene_counts, "cost": cost}
        )

        def apply_candidate(candidate: int) -> None:
            self.held_out_ = collapse_binary_scores(held_out[candidate])
            self._store_solution(values, class_indices, gene_counts[candidate], groups)

        return SearchResult(self.tuning_, collapse_binary_scores(held_out), apply_candidate)

    def _validate_inputs(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, Ints]:
        if self.kind not in get_args(ClassifierKind):
            raise ValueError(
                f"kind is {self.kind!r}; choose from {', '.join(get_args(ClassifierKind))}."
            )
        return self._validate_training_data(X, y)

    def _list_gene_counts(self) -> Ints:
        max_gene_count = min(self.max_genes or self.n_features_in_, self.n_features_in_)
        return np.unique(np.minimum(np.asarray(self.top_genes), max_gene_count))

    def _store_solution(
        self, X: Floats, y: Ints, gene_count: int, groups: ArrayLike | None
    ) -> None:
        self.top_genes_ = int(gene_count)
        self.scorer_ = fit_screened_classifier(
            self.kind, X, y, np.arange(len(X)), self.top_genes_, groups
        )
