"""The base class and the cost function of the classifiers for two or more classes."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from sigmeta.estimators.docstrings import fill_docstring
from sigmeta.scoring.scorers import Scorer, expand_binary_scores
from sigmeta.utils.arrays import Array, Floats, Ints

# As in pamr, log probabilities are clipped so that one confident error cannot dominate.
_MIN_LOG_PROBABILITY = -18


class ScorerClassifier(ClassifierMixin, BaseEstimator):
    """A classifier that predicts with its fitted attribute `scorer_`."""

    scorer_: Scorer

    def _validate_training_data(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, Ints]:
        """Set `classes_`, and return `X` as floats and `y` as class indices."""
        values, labels = validate_data(self, X, y, dtype=np.float64, order="C")
        check_classification_targets(labels)
        self.classes_, class_indices = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has one class, and a classifier needs two or more.")
        return values, class_indices

    @fill_docstring
    def decision_function(self, X: ArrayLike) -> Floats:
        """Return the class scores.

        $classifier_predict_parameters

        Returns
        -------
        ndarray of shape (n_samples, n_classes) or (n_samples,)
            For two classes, the score of `classes_[1]` minus that of `classes_[0]`.
        """
        check_is_fitted(self)
        return self.scorer_.compute_scores(validate_data(self, X, reset=False))

    @fill_docstring
    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return the softmax of the class scores.

        $classifier_predict_parameters

        $returns_probabilities
        """
        return softmax(expand_binary_scores(self.decision_function(X)), axis=1)

    @fill_docstring
    def predict(self, X: ArrayLike) -> Array:
        """Return each sample's highest-scoring class.

        $classifier_predict_parameters

        $returns_labels
        """
        class_indices = expand_binary_scores(self.decision_function(X)).argmax(axis=1)
        return self.classes_[class_indices]


def compute_classification_cost(scores: Floats, y: Ints, scoring: str) -> Floats:
    """Return the mean log loss or error rate of `scores`, of shape (..., samples, classes)."""
    if scoring == "accuracy":
        return (scores.argmax(axis=-1) != y).mean(axis=-1)
    if scoring != "deviance":
        raise ValueError(f"scoring is {scoring!r}; choose from deviance, accuracy.")
    log_probabilities = log_softmax(scores, axis=-1)[..., np.arange(len(y)), y]
    return -log_probabilities.clip(_MIN_LOG_PROBABILITY).mean(axis=-1)
