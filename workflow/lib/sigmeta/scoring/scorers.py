"""Fitted models as plain arrays, which score aligned samples and can be saved without pickle."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
lazy from sklearn.neighbors import KNeighborsClassifier

from sigmeta.utils.arrays import Floats, Ints


class Scorer(Protocol):
    """Computes raw scores from aligned samples."""

    def compute_scores(self, Z: Floats, cohort: int | None = None) -> Floats:
        """Score `Z` as training cohort index `cohort`, or as a new cohort if None."""

    @property
    def importance(self) -> Floats:
        """Each gene's weight in the signature: 0 for the genes that it leaves out."""

    @property
    def coefficients(self) -> Floats | None:
        """Each gene's signed effect on each score, if the model has such a thing."""


@dataclass(frozen=True)
class LinearScorer:
    """A linear score. The last row is for a new cohort; any others, for the training cohorts."""

    slopes: Floats  # (models, genes), and then classes if several
    intercepts: Floats  # (models,)

    def compute_scores(self, Z: Floats, cohort: int | None = None) -> Floats:
        model = -1 if cohort is None or len(self.slopes) == 1 else cohort
        used = self.slopes[model].reshape(self.slopes.shape[1], -1).any(axis=1)
        return Z[:, used] @ self.slopes[model, used] + self.intercepts[model]

    @property
    def importance(self) -> Floats:
        coefficients = self.slopes[-1]
        return abs(coefficients) if coefficients.ndim == 1 else np.ptp(coefficients, axis=1)

    @property
    def coefficients(self) -> Floats:
        """Those that score a new cohort, since the signature is for that."""
        return self.slopes[-1]


def collapse_binary_scores(by_class: Floats) -> Floats:
    """Reduce a last axis of two classes to their difference. Keep other shapes."""
    return by_class[..., 1] - by_class[..., 0] if by_class.shape[-1] == 2 else by_class


def expand_binary_scores(scores: Floats) -> Floats:
    """Return scores with a column for each class, also for two classes."""
    return np.column_stack([np.zeros_like(scores), scores]) if scores.ndim == 1 else scores


@dataclass(frozen=True)
class QuadraticScorer:
    """Each class scores `constant` + sum of (`linear` z - `quadratic` z^2 / 2) over `genes`."""

    genes: Ints
    linear: Floats  # (classes, chosen genes)
    quadratic: Floats
    constant: Floats
    importance: Floats

    def compute_scores(self, Z: Floats, cohort: int | None = None) -> Floats:
        z = Z[:, self.genes]
        return collapse_binary_scores(
            z @ self.linear.T - z**2 @ self.quadratic.T / 2 + self.constant
        )

    @property
    def coefficients(self) -> Floats | None:
        if np.ptp(self.quadratic, axis=0).any():
            return None
        effects = np.zeros((len(self.importance), len(self.linear)))
        effects[self.genes] = (self.linear - self.linear.mean(axis=0)).T
        return collapse_binary_scores(effects)


@dataclass(frozen=True)
class NeighbourScorer:
    """The log of each class's votes among the nearest training samples, plus a half."""

    genes: Ints
    points: Floats
    labels: Ints
    neighbours: int
    importance: Floats
    coefficients: None = None

    def compute_scores(self, Z: Floats, cohort: int | None = None) -> Floats:
        voters = KNeighborsClassifier(self.neighbours).fit(self.points, self.labels)
        return collapse_binary_scores(
            np.log(self.neighbours * voters.predict_proba(Z[:, self.genes]) + 0.5)
        )


@dataclass(frozen=True)
class RescaledScorer:
    """A scorer fitted on unstandardised values. `unit` is the scale of each gene."""

    scorer: Scorer
    unit: Floats

    def compute_scores(self, Z: Floats, cohort: int | None = None) -> Floats:
        return self.scorer.compute_scores(Z * self.unit, cohort)

    @property
    def importance(self) -> Floats:
        return self.scorer.importance

    @property
    def coefficients(self) -> Floats | None:
        return None if (slopes := self.scorer.coefficients) is None else (slopes.T * self.unit).T
