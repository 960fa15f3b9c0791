"""The settings of a survival outcome, and its reading from sample sheets."""

from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from sigmeta.config.cohort import TimeUnit
from sigmeta.outcomes.sample_sheet import SampleSheet
from sigmeta.outcomes.survival.times import convert_time_units, read_survival, select_horizons
from sigmeta.scoring.intervals import RiskInterval
from sigmeta.scoring.risk_groups import RiskGroupLimits
from sigmeta.utils.arrays import Array, Floats
from sigmeta.utils.errors import InputError

_MAX_FOLLOW_UP_RATIO = 6  # of a cohort's follow-up and the model's last time, if in the same unit


@dataclass(frozen=True)
class SurvivalReader:
    """The `OutcomeReader` of survival. `y` has the columns time, event and cohort index."""

    times: tuple[float, ...] = ()  # the horizons of the absolute risks
    unit: TimeUnit | None = None
    baseline: tuple[float, ...] = ()  # the cumulative hazard at each horizon, for a risk of 0
    # These are None until fitted, and in formats 1 and 2.
    baseline_curve: Floats | None = field(default=None, compare=False)  # (time and hazard, knots)
    interval: RiskInterval | None = None
    group_limits: RiskGroupLimits | None = None

    kind: ClassVar = "survival"
    truth_columns: ClassVar = ["time", "event"]

    @property
    def absolute_risk_columns(self) -> dict[float, str]:
        """The column name of the event's probability by each of `times`."""
        return {
            time: f"risk_by_{time:g}" + f"_{self.unit}" * bool(self.unit) for time in self.times
        }

    def count_events(self, y: Array, scores: Floats) -> tuple[Floats, Floats]:
        """Return the observed and expected event counts by each of `times`, (samples, times)."""
        curve = self.baseline_curve
        knots, hazards = ([0, *self.times], [0, *self.baseline]) if curve is None else curve
        hazard = np.interp(np.minimum(y[:, :1], self.times), knots, hazards)
        return y[:, 1:2] * (y[:, :1] <= self.times), hazard * np.exp(scores)[:, None]

    def read_truth(self, sheet: SampleSheet) -> tuple[pd.DataFrame, str]:
        return read_survival(sheet)

    def harmonise_samples(self, samples: pd.DataFrame) -> pd.DataFrame:
        if self.unit and self.times and (samples["time_unit"] == "").all():
            follow_up, horizon = samples["time"].quantile(0.9), max(self.times)
            if not horizon / _MAX_FOLLOW_UP_RATIO < follow_up < horizon * _MAX_FOLLOW_UP_RATIO:
                raise InputError(
                    f"The times have no unit and a 90th percentile of {follow_up:.3g}, but the "
                    f"model's last time is {horizon:g} {self.unit}. State their unit, in a column "
                    "time_unit or with --time-unit."
                )
        return convert_time_units(samples, self.unit)

    def resolve_defaults(self, training: pd.DataFrame) -> Self:
        unit = next(iter(training.get("time_unit", [])), None) or None
        return replace(self, times=select_horizons(training, unit, self.times), unit=unit)

    def encode_response(self, samples: pd.DataFrame) -> Array:
        return np.column_stack(
            [samples["time"], samples["event"], pd.factorize(samples["cohort"])[0]]
        ).astype(float)
