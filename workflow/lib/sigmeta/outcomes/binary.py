"""Two classes."""

from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from sigmeta.config.outcome import OperatingPoint
from sigmeta.outcomes.base import FormulaDialect
from sigmeta.outcomes.classes import ClassOutcome
from sigmeta.preprocessing.moments import Moments
from sigmeta.scoring.calibrators import CutoffCalibrator, ScoreCalibrator
from sigmeta.scoring.fit import Fit
from sigmeta.scoring.level_error import AnchorEstimate, HeldOutScores
from sigmeta.scoring.mixture import ClassMixture
from sigmeta.scoring.operating_point import OperatingCutoff
from sigmeta.scoring.score_scale import ScoreScale
from sigmeta.utils.arrays import Array, Floats, Ints


@dataclass(frozen=True)
class BinaryPredictor(ClassOutcome):
    """The `OutcomePredictor` of two classes. A score is log-odds for equally likely classes."""

    operating_point: OperatingPoint | None = None
    prevalence: float | None = None  # of the positive class; None for equally likely classes
    operating_cutoff: OperatingCutoff | None = field(default=None, compare=False)

    prediction_columns: ClassVar = ["predicted", "probability"]
    coefficient_columns: ClassVar = ["coefficient"]

    @property
    def cutoff(self) -> float:
        """The score above which a sample is called positive."""
        return self.operating_cutoff.log_odds if self.operating_cutoff else 0.0

    @property
    def prior_log_odds(self) -> float:
        """What `prevalence` adds to a score to give the log-odds of `probability`."""
        return float(logit(self.prevalence)) if self.prevalence else 0.0

    @property
    def constants(self) -> dict[str, float]:
        prior = {"prior_log_odds": self.prior_log_odds} if self.prevalence else {}
        return {"cutoff": self.cutoff, **prior}

    def fit_to_held_out(self, y: Array, held_out: HeldOutScores) -> Self:
        target = self.operating_point
        cutoff = OperatingCutoff.fit(target, y, held_out) if target else None
        return replace(super().fit_to_held_out(y, held_out), operating_cutoff=cutoff)

    def apply_anchor(self, estimate: AnchorEstimate) -> Self:
        cutoff = self.operating_cutoff and self.operating_cutoff.apply_anchor(estimate)
        return replace(self, operating_cutoff=cutoff)

    def make_prediction_columns(self, scores: Floats, mismatch: float = 0.0) -> pd.DataFrame:
        predicted = self.assign_strata((scores > self.cutoff).astype(int))
        probability = expit(scores + self.prior_log_odds)
        return pd.DataFrame({"predicted": predicted, "probability": probability})

    def make_formulas(self, scores: list[str], dialect: FormulaDialect) -> dict[str, str]:
        (score,), (negative, positive) = scores, map(dialect.quote_string, self.classes)
        is_positive = f"{score} > {self.cutoff:.17g}"
        log_odds = f"({score} + {self.prior_log_odds:.17g})" if self.prevalence else score
        return {
            "predicted": f"{dialect.if_function}({is_positive}, {positive}, {negative})",
            "probability": f"1 / (1 + {dialect.exp_function}(-{log_odds}))",
        }

    def shrink_scores(self, scores: Floats) -> Floats:
        return scores / (1 + abs(scores))

    def list_caveats(self, cohorts: Array) -> list[str]:
        caveats = []
        if self.operating_point:
            metric, rate = self.operating_point.metric, self.operating_point.rate
            caveats.append(f"The cut-off targets a {metric} of {rate:g}, not a probability of 0.5.")
        if self.prevalence:
            caveats.append(f"Probabilities are for a prevalence of {self.prevalence:g}.")
        return caveats


@dataclass(frozen=True)
class BinaryOutcome(BinaryPredictor):
    """The `Outcome` of two classes. The last class is the positive one."""

    kind: ClassVar = "two classes"
    effect_name: ClassVar = "Standardised difference between the classes (Hedges' g)"

    def compute_centred_regressors(self, y: Array, fit: Fit) -> Floats:
        return y[:, None] - 0.5

    def calibrate_centred(
        self, y: Array, cohort: Ints, fit: Fit, cutoff: str, rescale: bool
    ) -> ScoreCalibrator:
        scores = fit.held_out if cutoff == "held_out" else fit.training_scores
        threshold = (
            CutoffCalibrator()
            if cutoff == "model"
            else CutoffCalibrator.fit_youden_cutoff(scores, y)
        )
        if not rescale:
            return threshold
        # With no prior on a shift, a mixture's log-odds are a line through its origin.
        origins = np.full(cohort.max() + 2, threshold.score)
        means = Moments.compute_moments(fit.held_out[:, None], cohort).mean[:, 0]
        scale = ScoreScale(cohort, fit.held_out - means[cohort], means, means, np.zeros((1, 1)))
        return replace(ClassMixture.fit(scale, y), origins=origins)

    def compute_metrics(self, predictions: pd.DataFrame) -> dict[str, float]:
        scores = self.get_ranking_scores(predictions)
        metrics, (specificity, sensitivity) = self._compute_common_metrics(predictions, scores)
        youden = sensitivity + specificity - 1
        return metrics | {"sensitivity": sensitivity, "specificity": specificity, "youden": youden}

    def get_ranking_scores(self, predictions: pd.DataFrame) -> Floats:
        return predictions["probability"].to_numpy()

    @property
    def title(self) -> str:
        return " vs ".join(self.classes[::-1])

    @property
    def positive_effect_label(self) -> str:
        return f"the odds of {self.classes[1]}"

    def describe_metrics(self, metrics: pd.Series) -> list[str]:
        negative, positive = self.classes
        return [
            f"At the model's cut-off, sensitivity ({positive}) was {metrics['sensitivity']:.0%} "
            f"and specificity ({negative}) {metrics['specificity']:.0%}, over all samples."
        ]
