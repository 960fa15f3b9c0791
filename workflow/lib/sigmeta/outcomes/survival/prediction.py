"""Risks, risk groups and absolute risks from calibrated scores."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from sigmeta.outcomes.base import FormulaDialect, compute_mean_residual
from sigmeta.outcomes.survival.reading import SurvivalReader
from sigmeta.scoring.level_error import AnchorEstimate
from sigmeta.stats.metrics import Z_95
from sigmeta.utils.arrays import Array, Floats
from sigmeta.utils.errors import InputError

_SUFFIXES = ("", "_low", "_high")  # of an absolute risk and its 95% limits
_MIN_ANCHOR_EVENT_COUNT = 3  # the offset's standard error is 1 / sqrt(event count)


class SurvivalPredictor(SurvivalReader):
    """The `OutcomePredictor` of survival."""

    coefficient_columns: ClassVar = ["coefficient"]

    @property
    def prediction_columns(self) -> list[str]:
        names = self.absolute_risk_columns.values()
        return ["risk", "risk_group", *(name + suffix for name in names for suffix in _SUFFIXES)]

    def make_prediction_columns(self, scores: Floats, mismatch: float = 0.0) -> pd.DataFrame:
        risk = scores.round(12)
        groups = np.where(risk > 0, "high", "low")
        if self.group_limits:
            lower, upper = self.group_limits.compute_limits(risk, mismatch)
            groups = np.where((lower <= risk) & (risk <= upper), "indeterminate", groups)
        margins = np.full(len(self.times), np.nan)
        if self.interval:
            margins = self.interval.compute_margins(risk, mismatch)
        table = {"risk": risk, "risk_group": groups}
        names = self.absolute_risk_columns.values()
        for name, hazard, margin in zip(names, self.baseline, margins, strict=True):
            for suffix, values in zip(_SUFFIXES, (risk, risk - margin, risk + margin), strict=True):
                table[name + suffix] = -np.expm1(-hazard * np.exp(values.clip(max=100)))
        return pd.DataFrame(table)

    @property
    def constants(self) -> dict[str, float]:
        constants, names = {"cutoff": 0.0}, self.absolute_risk_columns.values()
        if self.group_limits and self.interval:
            lower, upper = self.group_limits.compute_limits(np.empty(0))
            constants = {
                "low_risk_cutoff": lower,
                "high_risk_cutoff": upper,
                "slope_variance": self.interval.slope_variance,
            }
            for name, variance in zip(names, self.interval.compute_level_variances(), strict=True):
                constants[name.replace("risk", "level_variance")] = float(variance)
        for name, hazard in zip(names, self.baseline, strict=True):
            constants[name.replace("risk", "baseline_hazard")] = hazard
        return constants

    def make_formulas(self, scores: list[str], dialect: FormulaDialect) -> dict[str, str]:
        (risk,), exp, if_function = scores, dialect.exp_function, dialect.if_function
        high, low, indeterminate = map(dialect.quote_string, ("high", "low", "indeterminate"))
        group = f"{if_function}({risk} > 0, {high}, {low})"
        constants = {name: f"{value:.17g}" for name, value in self.constants.items()}
        if self.group_limits:
            lower, upper = constants["low_risk_cutoff"], constants["high_risk_cutoff"]
            group = f"{if_function}({risk} < {lower}, {low}, {indeterminate})"
            group = f"{if_function}({risk} > {upper}, {high}, {group})"
        formulas = {"risk": risk, "risk_group": group}
        for name, hazard in zip(self.absolute_risk_columns.values(), self.baseline, strict=True):
            log_hazard_ratios = [risk]
            if level_variance := constants.get(name.replace("risk", "level_variance")):
                variance = f"{level_variance} + {constants['slope_variance']} * {risk} ^ 2"
                log_hazard_ratios += [
                    f"{risk} {sign} {Z_95:.17g} * ({variance}) ^ 0.5" for sign in "-+"
                ]
            for suffix, term in zip(_SUFFIXES, log_hazard_ratios, strict=False):
                formulas[name + suffix] = (
                    f"1 - {exp}(-{np.nan_to_num(hazard):.17g} * {exp}({term}))"
                )
        return formulas

    def apply_anchor(self, estimate: AnchorEstimate) -> Self:
        return replace(
            self,
            interval=self.interval and self.interval.apply_anchor(estimate),
            group_limits=self.group_limits and self.group_limits.apply_anchor(estimate),
        )

    def estimate_offset(self, scores: Floats, y: Array) -> tuple[Floats, float]:
        """Equate the expected and observed event counts up to the last of `times`."""
        mean_score = scores.mean()
        events, expected_events = (
            counts[:, -1:].sum() for counts in self.count_events(y, scores - mean_score)
        )
        if events < _MIN_ANCHOR_EVENT_COUNT:
            raise InputError(
                f"Anchoring takes {_MIN_ANCHOR_EVENT_COUNT} events within the model's `times`, and "
                f"the batch has {events:g}. Add patients, or give --case-mix training if they are "
                "like training's."
            )
        return np.log([events / expected_events]) - mean_score, float(events**-0.5)

    def estimate_case_mix_offset(self, scores: Floats, mix: Sequence[str]) -> tuple[Floats, float]:
        if list(mix) != ["training"]:
            raise InputError(
                f"--case-mix is '{' '.join(mix)}', but survival takes only 'training'. Give "
                "--case-mix training if the patients' risks are like training's, or else --samples."
            )
        return compute_mean_residual(-scores)

    def shrink_scores(self, scores: Floats) -> Floats:
        return scores / (1 + abs(scores))
