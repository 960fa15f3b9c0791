"""Mixins that give a path estimator its loss, target encoding and prediction methods."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, softmax
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from sigmeta.estimators.docstrings import fill_docstring
from sigmeta.scoring.scorers import collapse_binary_scores
from sigmeta.solvers.losses import Loss
from sigmeta.solvers.problem import Problem
from sigmeta.stats.folds import encode_combinations
from sigmeta.stats.survival import parse_survival_target
from sigmeta.utils.arrays import Array, Floats, Ints, Mask


class Response:
    """Base class of the response mixins of `PathCV`."""

    _loss: Loss

    @property
    def _output_count(self) -> int:
        """The number of linear predictors per row."""
        return 1

    def _compute_sample_weights(self, y: Floats) -> Floats | float:
        return 1.0

    def _parse_target(self, y: Any) -> Any:
        """Return `y` in the column order of `_encode_target`. Validation drops column names."""
        return y

    def _encode_target(self, y: Array, block_index: Ints) -> Floats:
        return column_or_1d(y, warn=True).astype(float)

    def _assign_strata(self, y: Floats) -> Array:
        return np.zeros(len(y))

    def compute_correlations(self, X: Floats, y: Floats) -> Floats:
        """Return each column's absolute correlation with the response.

        Parameters
        ----------
        X : ndarray of shape (n_samples, n_genes)
        y : ndarray of shape (n_samples,)
            The numeric response; 0 or 1 for two classes.

        Returns
        -------
        ndarray of shape (n_genes,)
        """
        response, mean = (y - y.mean()).astype(X.dtype), X.mean(axis=0)
        squares = np.einsum("ij,ij->j", X, X) - len(X) * mean**2
        return abs(response @ X) / np.sqrt(np.maximum(squares * (response @ response), 1e-12))

    def _sum_held_out_costs(
        self, problem: Problem, eta: Floats, train: Mask, test: Mask
    ) -> dict[str, Floats]:
        """Return the cost summed over `test` at each point of a path, by scoring rule."""
        raise NotImplementedError

    def compute_linear_predictor(self, X: ArrayLike, blocks: ArrayLike | None = None) -> Floats:
        """Return the linear predictor of each row. `PathCV` implements it."""
        raise NotImplementedError


class Squared(RegressorMixin, Response):
    """The squared-error loss, for a continuous response."""

    _loss = Loss.SQUARED

    def _sum_held_out_costs(
        self, problem: Problem, eta: Floats, train: Mask, test: Mask
    ) -> dict[str, Floats]:
        return {"deviance": 2 * problem.compute_total_loss(test, eta)}

    @fill_docstring
    def predict(self, X: ArrayLike, blocks: ArrayLike | None = None) -> Floats:
        """Return the predicted values.

        $path_predict_parameters

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self.compute_linear_predictor(X, blocks)


class Logistic(ClassifierMixin, Response):
    """The logistic loss, for two classes."""

    _loss = Loss.LOGISTIC

    def _encode_target(self, y: Array, block_index: Ints) -> Floats:
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        self.classes_, class_indices = np.unique(y, return_inverse=True)
        if len(self.classes_) != 2:
            description = (
                "one class" if len(self.classes_) == 1 else f"{len(self.classes_)} classes"
            )
            raise ValueError(f"Only binary classification is supported, but y has {description}.")
        return class_indices.astype(float)

    def _assign_strata(self, y: Floats) -> Array:
        return y

    def _sum_held_out_costs(
        self, problem: Problem, eta: Floats, train: Mask, test: Mask
    ) -> dict[str, Floats]:
        return {
            "deviance": problem.compute_total_loss(test, eta),
            "accuracy": ((eta[:, test] > 0) != problem.y[test]).sum(axis=1),
        }

    @fill_docstring
    def decision_function(self, X: ArrayLike, blocks: ArrayLike | None = None) -> Floats:
        """Return the log odds of `classes_[1]`.

        $path_predict_parameters

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self.compute_linear_predictor(X, blocks)

    @fill_docstring
    def predict_proba(self, X: ArrayLike, blocks: ArrayLike | None = None) -> Floats:
        """Return the class probabilities.

        $path_predict_parameters

        $returns_probabilities
        """
        positive = expit(self.compute_linear_predictor(X, blocks))
        return np.column_stack([1 - positive, positive])

    @fill_docstring
    def predict(self, X: ArrayLike, blocks: ArrayLike | None = None) -> Array:
        """Return each sample's most probable class.

        $path_predict_parameters

        $returns_labels
        """
        is_positive = self.compute_linear_predictor(X, blocks) > 0
        return self.classes_[is_positive.astype(int)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


class Multinomial(ClassifierMixin, Response):
    """The multinomial loss. Each class has equal weight, whatever its row count."""

    _loss = Loss.MULTINOMIAL

    @property
    def _output_count(self) -> int:
        return len(self.classes_)

    def _encode_target(self, y: Array, block_index: Ints) -> Floats:
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        self.classes_, class_indices = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has one class, and a classifier needs two or more.")
        return np.eye(len(self.classes_))[class_indices]

    def _compute_sample_weights(self, y: Floats) -> Floats:
        return y @ (1 / y.mean(axis=0)) / y.shape[1]

    def _assign_strata(self, y: Floats) -> Array:
        return y.argmax(axis=1)

    def _sum_held_out_costs(
        self, problem: Problem, eta: Floats, train: Mask, test: Mask
    ) -> dict[str, Floats]:
        is_misclassified = eta.argmax(axis=2) != self._assign_strata(problem.y)
        return {
            "deviance": problem.compute_total_loss(test, eta),
            "accuracy": is_misclassified @ (test * problem.weights),
        }

    @fill_docstring
    def decision_function(self, X: ArrayLike, blocks: ArrayLike | None = None) -> Floats:
        """Return the class scores.

        $path_predict_parameters

        Returns
        -------
        ndarray of shape (n_samples, n_classes) or (n_samples,)
            For two classes, the log odds of `classes_[1]`.
        """
        return collapse_binary_scores(self.compute_linear_predictor(X, blocks))

    @fill_docstring
    def predict_proba(self, X: ArrayLike, blocks: ArrayLike | None = None) -> Floats:
        """Return the class probabilities.

        $path_predict_parameters

        $returns_probabilities
        """
        return softmax(self.compute_linear_predictor(X, blocks), axis=1)

    @fill_docstring
    def predict(self, X: ArrayLike, blocks: ArrayLike | None = None) -> Array:
        """Return each sample's most probable class.

        $path_predict_parameters

        $returns_labels
        """
        class_indices = self.compute_linear_predictor(X, blocks).argmax(axis=1)
        return self.classes_[class_indices]


class Cox(Response):
    """The Cox partial likelihood.

    `y` has the columns time and event (1 or 0), and optionally a stratum number. Each block, and
    each stratum within it, has a separate baseline hazard.
    """

    _loss = Loss.COX

    def _parse_target(self, y: Any) -> Any:
        return parse_survival_target(y)

    def _encode_target(self, y: Array, block_index: Ints) -> Floats:
        return np.column_stack([y[:, :2], encode_combinations(block_index, *y[:, 2:].T)]).astype(
            float
        )

    def _assign_strata(self, y: Floats) -> Array:
        return y[:, 1]

    def compute_correlations(self, X: Floats, y: Floats) -> Floats:
        """Return each column's absolute correlation with the uncensored times.

        This is the screening statistic of the group bridge paper.

        Parameters
        ----------
        X : ndarray of shape (n_samples, n_genes)
        y : ndarray of shape (n_samples, 2) or (n_samples, 3)
            Time and event in the first two columns.

        Returns
        -------
        ndarray of shape (n_genes,)
        """
        return super().compute_correlations(X[y[:, 1] == 1], y[y[:, 1] == 1, 0])

    def _sum_held_out_costs(
        self, problem: Problem, eta: Floats, train: Mask, test: Mask
    ) -> dict[str, Floats]:
        # The test rows' contribution to the full loss: alone, their risk sets are too small.
        return {
            "deviance": problem.compute_total_loss(train | test, eta)
            - problem.compute_total_loss(train, eta)
        }

    @fill_docstring
    def predict(self, X: ArrayLike, blocks: ArrayLike | None = None) -> Floats:
        """Return the log relative hazards.

        $path_predict_parameters

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self.compute_linear_predictor(X, blocks)
