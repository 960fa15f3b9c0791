"""Three or more classes."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy.special import softmax

from sigmeta.outcomes.base import FormulaDialect
from sigmeta.outcomes.classes import ClassOutcome
from sigmeta.scoring.calibrators import ScoreCalibrator, TemperatureCalibrator
from sigmeta.scoring.fit import Fit
from sigmeta.scoring.score_scale import centre_class_scores
from sigmeta.scoring.slopes import compute_z_score, shrink_slope
from sigmeta.stats.metrics import compute_auc
from sigmeta.utils.arrays import Array, Floats, Ints
from sigmeta.utils.display_labels import format_conjunction


@dataclass(frozen=True)
class MulticlassOutcome(ClassOutcome):
    """The `Outcome` of three or more classes. Its AUC is the mean one-vs-rest AUC."""

    kind: ClassVar = "several classes"
    effect_name: ClassVar = "Standardised difference of the named class from the rest (Hedges' g)"

    @property
    def _probability_columns(self) -> list[str]:
        return [f"probability_{name}" for name in self.classes]

    @property
    def coefficient_columns(self) -> list[str]:
        return [f"coefficient_{name}" for name in self.classes]

    def compute_centred_regressors(self, y: Array, fit: Fit) -> Floats:
        return np.eye(len(self.classes))[y] - 1 / len(self.classes)

    def calibrate_centred(
        self, y: Array, cohort: Ints, fit: Fit, cutoff: str, rescale: bool
    ) -> ScoreCalibrator:
        temperature = TemperatureCalibrator.fit(fit.held_out, y)
        if not rescale:
            return temperature
        scores = centre_class_scores(fit.held_out - fit.held_out.mean(axis=0))
        indicators = np.eye(len(self.classes))[y]
        z_score = compute_z_score(scores, indicators - indicators.mean(axis=0))
        return TemperatureCalibrator(shrink_slope(temperature.factor, z_score, float(scores.std())))

    def make_prediction_columns(self, scores: Floats, mismatch: float = 0.0) -> pd.DataFrame:
        table = pd.DataFrame(softmax(scores, axis=1), columns=self._probability_columns)
        table.insert(0, "predicted", self.assign_strata(scores.argmax(axis=1)))
        return table

    @property
    def prediction_columns(self) -> list[str]:
        return ["predicted", *self._probability_columns]

    def make_formulas(self, scores: list[str], dialect: FormulaDialect) -> dict[str, str]:
        maximum, call = (
            f"{dialect.max_function}({', '.join(scores)})",
            dialect.quote_string(self.classes[-1]),
        )
        for name, score in reversed([*zip(self.classes, scores, strict=True)][:-1]):
            call = (
                f"{dialect.if_function}({score} >= {maximum}, {dialect.quote_string(name)}, {call})"
            )
        odds = [f"{dialect.exp_function}({score} - {maximum})" for score in scores]
        probabilities = [f"{term} / ({' + '.join(odds)})" for term in odds]
        return dict(zip(self.prediction_columns, [call, *probabilities], strict=True))

    def shrink_scores(self, scores: Floats) -> Floats:
        return scores / (1 + np.ptp(scores, axis=1, keepdims=True))

    def compute_metrics(self, predictions: pd.DataFrame) -> dict[str, float]:
        y, scores = self.encode_response(predictions), self.get_ranking_scores(predictions)
        metrics, rates = self._compute_common_metrics(predictions, scores)
        for k, name in enumerate(self.classes):
            # A class named low or high would collide with the interval's columns.
            is_reserved = f"auc_{name}" in metrics
            metrics[f"auc_of_{name}" if is_reserved else f"auc_{name}"] = compute_auc(
                y == k, scores[:, k]
            )
            metrics[f"sensitivity_{name}"] = rates[k]
            metrics[f"specificity_{name}"] = (predictions["predicted"][y != k] != name).mean()
        return metrics

    def get_ranking_scores(self, predictions: pd.DataFrame) -> Floats:
        return predictions[self._probability_columns].to_numpy()

    @property
    def title(self) -> str:
        return format_conjunction([*self.classes])

    positive_effect_label = "a class's odds"

    def describe_metrics(self, metrics: pd.Series) -> list[str]:
        return [f"Accuracy was {metrics['accuracy']:.0%}."]
