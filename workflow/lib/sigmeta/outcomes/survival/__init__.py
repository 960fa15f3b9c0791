"""Time to an event, which may be censored."""

from dataclasses import dataclass
from typing import ClassVar

import pandas as pd

from sigmeta.outcomes.base import NO_INTERVALS_CAVEAT
from sigmeta.outcomes.survival.evaluation import SurvivalEvaluator
from sigmeta.outcomes.survival.prediction import SurvivalPredictor
from sigmeta.outcomes.survival.training import SurvivalTrainer
from sigmeta.utils.arrays import Array
from sigmeta.utils.display_labels import format_conjunction


@dataclass(frozen=True)
class Survival(SurvivalTrainer, SurvivalPredictor, SurvivalEvaluator):
    """The survival `Outcome`. Patients are compared within their cohort only."""

    title: ClassVar = "survival"
    positive_effect_label: ClassVar = "the risk"
    effect_name: ClassVar = "Log hazard ratio for each standard deviation"

    def describe_metrics(self, metrics: pd.Series) -> list[str]:
        return []

    def list_caveats(self, cohorts: Array) -> list[str]:
        if not self.interval:
            return [NO_INTERVALS_CAVEAT]
        caveats = [
            "Absolute risks use the baseline hazard of the training patients "
            f"({format_conjunction(cohorts.tolist())}). Their intervals allow for another cohort's."
        ] * bool(self.times and self.interval.level_error.anchored_deviation is None)
        if self.group_limits and not self.group_limits.is_prognostic:
            caveats.append(
                "The score did not predict survival in the tuning folds, so every risk group is "
                "indeterminate."
            )
        return caveats
