"""The stages that binary and multiclass outcomes share."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from sigmeta.estimators.unpenalised import fit_balanced_multinomial
from sigmeta.outcomes.base import OutcomeDefaults, compute_mean_residual
from sigmeta.outcomes.sample_sheet import SampleSheet
from sigmeta.scoring.calibrators import ScoreCalibrator
from sigmeta.scoring.level_error import HeldOutScores
from sigmeta.scoring.mixture import ClassMixture
from sigmeta.scoring.score_scale import ScoreScale, centre_class_scores
from sigmeta.scoring.scorers import collapse_binary_scores, expand_binary_scores
from sigmeta.stats.meta_analysis import Link, LogitLink
from sigmeta.stats.metrics import (
    compute_auc,
    compute_auc_influence,
    compute_auc_interval,
    compute_standardised_differences,
)
from sigmeta.utils.arrays import Array, Floats, Ints, Mask
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import normalise_value


@dataclass(frozen=True)
class ClassReader(OutcomeDefaults):
    """The `OutcomeReader` of classes. `y` has each sample's index in `classes`."""

    classes: tuple[str, ...]
    centres: Floats | None = field(default=None, compare=False)  # each class's mean held-out score

    truth_columns: ClassVar = ["label"]

    def read_truth(self, sheet: SampleSheet) -> tuple[pd.DataFrame, str]:
        labels, note = sheet.assign_labels(self.classes)
        return labels.to_frame("label"), note

    def harmonise_samples(self, samples: pd.DataFrame) -> pd.DataFrame:
        return samples

    def encode_response(self, samples: pd.DataFrame) -> Array:
        indices = {name: index for index, name in enumerate(self.classes)}
        return np.array([indices.get(label, -1) for label in samples["label"].tolist()], int)


class ClassTrainer(ClassReader):
    """The shared members of `OutcomeTrainer`."""

    ridge_penalties: ClassVar[tuple[float, ...]] = (0.15, 0.5, 1.5)

    @property
    def required_strata(self) -> tuple[str, ...]:
        return self.classes

    stratum_names = required_strata

    def assign_strata(self, y: Array) -> Array:
        return np.array(self.classes)[y]

    def find_missing_strata(self, y: Array) -> list[str]:
        present = set(self.assign_strata(y))
        absent = [name for name in self.classes if name not in present] or ["other"]
        return absent if len(present) < 2 else []

    def make_target(self, y: Array) -> Array:
        return y

    def compute_null_residuals(self, y: Array) -> tuple[Floats, Floats]:
        return collapse_binary_scores(np.eye(len(self.classes))[y]), 1 / np.bincount(y)[y]

    def calibrate_ranked(self, scale: ScoreScale, y: Array) -> ScoreCalibrator:
        return ClassMixture.fit(scale, y)

    def fit_covariate_model(
        self, X: Floats, scores: Floats, y: Array, cohort: Ints
    ) -> tuple[Floats, float, Floats]:
        slopes, score_slope, intercept = fit_balanced_multinomial(
            X, expand_binary_scores(scores), y, cohort
        )
        return (
            collapse_binary_scores(slopes),
            score_slope,
            np.atleast_1d(collapse_binary_scores(intercept)),
        )

    def fit_to_held_out(self, y: Array, held_out: HeldOutScores) -> Self:
        scores = held_out.scores
        class_means = [
            scores[y == k].mean(axis=0) if k in y else 0 * scores[0]
            for k in range(len(self.classes))
        ]
        return replace(self, centres=np.array(class_means))


class ClassPredictor(ClassReader):
    """The shared members of `OutcomePredictor`."""

    def estimate_offset(self, scores: Floats, y: Array) -> tuple[Floats, float]:
        """Match the mean of the batch's class means to that of the same classes in training."""
        counts = np.bincount(y, minlength=len(self.classes))
        means = np.array([scores[y == k].mean(axis=0) for k in np.flatnonzero(counts)])
        within = scores - means[np.unique(y, return_inverse=True)[1]]
        variance = np.mean(np.sum(centre_class_scores(within) ** 2, axis=0)) / max(
            len(y) - len(means), 1
        )
        error = np.sqrt(variance * np.sum(1 / counts[counts > 0])) / len(means)
        expected = self._compute_expected_score((counts > 0) / len(means))
        return np.atleast_1d(expected - means.mean(axis=0)), float(error)

    def estimate_case_mix_offset(self, scores: Floats, mix: Sequence[str]) -> tuple[Floats, float]:
        weights, names = np.zeros(len(self.classes)), list(map(normalise_value, self.classes))
        try:
            for name, _, number in (text.rpartition("=") for text in mix):
                weight = float(number.rstrip("%")) / 100 ** number.endswith("%")
                weights[names.index(normalise_value(name))] = weight
        except ValueError:
            weights[:] = np.nan
        if len(mix) == len(weights) - 1 and 0 <= weights.sum() <= 1:
            listed_names = [normalise_value(text.rpartition("=")[0]) for text in mix]
            weights[~np.isin(names, listed_names)] = 1 - weights.sum()
        if not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
            example = " ".join(f"--case-mix {name}=5" for name in self.classes)
            raise InputError(
                f"--case-mix is '{' '.join(mix)}'. Give each class's count or share in the batch, "
                f"as in {example}."
            )
        expected_score = self._compute_expected_score(weights / weights.sum())
        return compute_mean_residual(centre_class_scores(expected_score - scores))

    def _compute_expected_score(self, class_fractions: Floats) -> Floats:
        if self.centres is None and np.ptp(class_fractions):
            raise InputError(
                "This model is too old to store its classes' mean scores, so it can be anchored "
                "only by samples of every class. Add some, or rerun its study."
            )
        return np.zeros(()) if self.centres is None else class_fractions @ self.centres


class ClassEvaluator(ClassReader):
    """The shared members of `OutcomeEvaluator`."""

    primary_metric: ClassVar = "auc"
    chance: ClassVar = 0.5
    link: ClassVar[Link] = LogitLink(0.4)
    permutation_metrics: ClassVar[tuple[str, ...]] = ("auc", "accuracy")

    def compute_discrimination(self, y: Array, scores: Floats) -> float:
        return float(np.mean([compute_auc(*problem) for problem in _list_one_vs_rest(y, scores)]))

    def compute_metric_interval(
        self, y: Array, scores: Floats, patient: Ints
    ) -> tuple[float, float, float]:
        # The sample sizes are patient counts: the smallest class's, and the other classes'.
        area, counts = (
            self.compute_discrimination(y, scores),
            [len(set(patient[y == k])) for k in set(y)],
        )
        return area, *compute_auc_interval(area, min(counts), sum(counts) - min(counts))

    def compute_influence(self, y: Array, scores: Floats) -> Floats:
        return np.mean(
            [compute_auc_influence(*problem) for problem in _list_one_vs_rest(y, scores)], axis=0
        )

    def compute_gene_effects(self, X: Floats, y: Array) -> tuple[Floats, Floats]:
        return compute_standardised_differences(X, y == len(self.classes) - 1)

    def list_contrasts(self, y: Array) -> dict[str, tuple[Mask, Array]]:
        return {
            f"'{self.classes[b]}' against '{self.classes[a]}'": (
                rows := np.isin(y, (a, b)),
                (y[rows] == b) * (len(self.classes) - 1),
            )
            for a, b in combinations(range(len(self.classes)), 2)
        }

    def _compute_common_metrics(
        self, predictions: pd.DataFrame, scores: Floats
    ) -> tuple[dict[str, float], Floats]:
        """Return the metrics of any number of classes, and each class's sensitivity."""
        is_correct = (predictions["predicted"] == predictions["label"]).to_numpy(bool)
        y, patient = self.encode_response(predictions), pd.factorize(predictions["patient"])[0]
        rates = np.array(
            [is_correct[y == k].mean() if k in y else np.nan for k in range(len(self.classes))]
        )
        area, low, high = self.compute_metric_interval(y, scores, patient)
        return {
            "auc": area,
            "auc_low": low,
            "auc_high": high,
            "accuracy": is_correct.mean(),
            "balanced_accuracy": np.nanmean(rates) if len(set(y)) > 1 else np.nan,
        }, rates


class ClassOutcome(ClassTrainer, ClassPredictor, ClassEvaluator):
    """The base of `BinaryOutcome` and `MulticlassOutcome`."""


def _list_one_vs_rest(y: Array, scores: Floats) -> list[tuple[Mask, Floats]]:
    """Return the mask and the scores of each class, or of the positive class of two."""
    if scores.ndim == 1:
        return [(y == 1, scores)]
    return [(y == k, scores[:, k]) for k in np.unique(y)]
