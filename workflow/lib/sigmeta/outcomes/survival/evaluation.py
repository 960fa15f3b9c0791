"""Performance metrics and gene effects for survival."""

from typing import ClassVar

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from sigmeta.outcomes.base import get_interval_arguments
from sigmeta.outcomes.survival.reading import SurvivalReader
from sigmeta.outcomes.survival.tables import (
    tabulate_hazard_ratios,
    tabulate_horizons,
    tabulate_risk_groups,
)
from sigmeta.stats.meta_analysis import Link, LogitLink
from sigmeta.stats.survival import (
    compute_concordance,
    compute_concordance_influence,
    compute_concordance_interval,
    compute_logrank_statistic,
    estimate_log_hazard_ratios,
    mask_above_median,
)
from sigmeta.utils.arrays import Array, Floats, Ints, Mask

_RISK_DECIMALS = 12  # equal risks stay tied after averaging


class SurvivalEvaluator(SurvivalReader):
    """The `OutcomeEvaluator` of survival."""

    primary_metric: ClassVar = "concordance"
    chance: ClassVar = 0.5
    link: ClassVar[Link] = LogitLink(0.2)
    permutation_metrics: ClassVar[tuple[str, ...]] = ("concordance", "logrank")

    def compute_metrics(self, predictions: pd.DataFrame) -> dict[str, float]:
        value, low, high = self.compute_metric_interval(*get_interval_arguments(self, predictions))
        statistic = compute_logrank_statistic(*self.split_at_median_risk(predictions))
        return {
            "concordance": value,
            "concordance_low": low,
            "concordance_high": high,
            "logrank": statistic,
            "logrank_nominal_p": chdtrc(1, statistic),
        }

    def split_at_median_risk(self, predictions: pd.DataFrame) -> tuple[Floats, Mask]:
        """Return `y` and the mask of risks above the cohort's median, once for each sample."""
        y = self.encode_response(predictions[~predictions.index.duplicated()])
        risk = predictions["risk"].groupby(level=0, sort=False).mean().to_numpy()
        return y, mask_above_median(y, risk)

    def get_ranking_scores(self, predictions: pd.DataFrame) -> Floats:
        return predictions["risk"].to_numpy()

    def compute_discrimination(self, y: Array, scores: Floats) -> float:
        return compute_concordance(y, scores)

    def compute_metric_interval(
        self, y: Array, scores: Floats, patient: Ints
    ) -> tuple[float, float, float]:
        return compute_concordance(y, scores), *compute_concordance_interval(y, scores, patient)

    def compute_influence(self, y: Array, scores: Floats) -> Floats:
        return compute_concordance_influence(y, scores)

    def average_by_patient(self, predictions: pd.DataFrame) -> pd.DataFrame:
        """Return a row for each patient of a cohort, with the mean of their risks.

        `risk_group` is that of the patient's row of median risk.
        """
        keys = ["cohort", "patient"]
        if not predictions["patient"].duplicated().any():
            return predictions
        groups = predictions.reset_index(drop=True).groupby(keys)
        names = self.absolute_risk_columns.values()
        columns = ["risk", *(name + end for name in names for end in ("", "_low", "_high"))]
        means = groups[columns].transform("mean").round(_RISK_DECIMALS)
        is_median = groups["risk"].rank("first") == (groups["risk"].transform("size") + 1) // 2
        patient_index = groups.ngroup().to_numpy()
        median_rows = np.flatnonzero(is_median)[np.argsort(patient_index[is_median])]
        return predictions.assign(
            **{name: column.to_numpy() for name, column in means.items()},
            risk_group=predictions["risk_group"].to_numpy()[median_rows[patient_index]],
        ).drop_duplicates(keys)

    def make_tables(
        self, predictions: pd.DataFrame, adjusters: pd.DataFrame
    ) -> dict[str, pd.DataFrame]:
        patients = self.average_by_patient(predictions)
        y = self.encode_response(patients)
        return {
            "hazard_ratios": tabulate_hazard_ratios(patients, y, adjusters.reindex(patients.index)),
            "risk_groups": tabulate_risk_groups(patients, y),
            "horizons": tabulate_horizons(patients, y, self.absolute_risk_columns, self.unit),
        }

    def compute_gene_effects(self, X: Floats, y: Array) -> tuple[Floats, Floats]:
        return estimate_log_hazard_ratios(X / np.maximum(X.std(axis=0), 1e-12), y)

    def select_strongest_contrast(self, values: Floats, y: Array) -> tuple[str, Array]:
        return "", y

    def list_contrasts(self, y: Array) -> dict[str, tuple[Mask, Array]]:
        return {"survival": (np.ones(len(y), bool), y)}
