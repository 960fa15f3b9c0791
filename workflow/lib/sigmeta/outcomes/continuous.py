"""A continuous outcome, such as an age."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from sigmeta.formats.exclusions import format_exclusion
from sigmeta.formats.numbers import parse_numeric_field
from sigmeta.outcomes.base import (
    NO_INTERVALS_CAVEAT,
    FormulaDialect,
    OutcomeDefaults,
    compute_mean_residual,
    get_interval_arguments,
)
from sigmeta.outcomes.sample_sheet import SampleSheet
from sigmeta.scoring.calibrators import LinearCalibrator, ScoreCalibrator
from sigmeta.scoring.fit import Fit
from sigmeta.scoring.intervals import ValueInterval
from sigmeta.scoring.level_error import AnchorEstimate, HeldOutScores
from sigmeta.scoring.score_scale import ScoreScale
from sigmeta.scoring.slopes import compute_z_score, shrink_slope
from sigmeta.stats.meta_analysis import FisherZLink, Link, compute_fisher_z
from sigmeta.stats.metrics import Z_95
from sigmeta.utils.arrays import Array, Floats, Ints, Mask
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import (
    MISSING_VALUE_TOKENS,
    format_value_counts,
    matches_any_pattern,
    normalise_value,
)

# Two cohorts have different units if both their medians and standard deviations differ by more.
_MAX_SCALE_RATIO = 8
_MIN_UNIT_CHECK_SAMPLE_COUNT = 5


@dataclass(frozen=True)
class ContinuousReader(OutcomeDefaults):
    """The `OutcomeReader` of a continuous outcome. `y` has the columns value and cohort index."""

    interval: ValueInterval | None = None  # None until fitted, and in formats 1 and 2

    kind: ClassVar = "continuous"
    truth_columns: ClassVar = ["value"]

    def read_truth(self, sheet: SampleSheet) -> tuple[pd.DataFrame, str]:
        cohort = sheet.cohort
        field = sheet.get_numeric_field(str(cohort.value_field), "value_field")
        cells = field[
            [
                normalise_value(cell) not in MISSING_VALUE_TOKENS
                and not matches_any_pattern(cell, cohort.exclude)
                for cell in field
            ]
        ]
        source = f"Cohort '{cohort.name}': the `value_field` '{field.name}'"
        values = parse_numeric_field(cells, source)
        if values.isna().any() or cells.empty:
            raise InputError(
                f"{source} has {format_value_counts(cells[values.isna()], 10) or 'no values'}. "
                "Each must be a number or empty. Correct them, or list them under `exclude`."
            )
        note = f"The field '{field.name}' runs from {values.min():g} to {values.max():g}."
        is_missing = field.drop(cells.index).map(normalise_value).isin(MISSING_VALUE_TOKENS)
        note += format_exclusion(is_missing.index[is_missing], "with no value")
        note += format_exclusion(is_missing.index[~is_missing], "by `exclude`")
        return values.to_frame("value"), note

    def harmonise_samples(self, samples: pd.DataFrame) -> pd.DataFrame:
        """Raise `InputError` if the cohorts' units differ, since only the user can convert them."""
        values = samples["value"].groupby(samples["cohort"])
        deviations = values.std()[values.size() >= _MIN_UNIT_CHECK_SAMPLE_COUNT]
        medians = values.median().abs()
        if len(deviations := deviations[deviations > 0]):
            low, high = deviations.idxmin(), deviations.idxmax()
            if all(scale[high] > _MAX_SCALE_RATIO * scale[low] for scale in (deviations, medians)):
                raise InputError(
                    f"The outcome's median is {medians[low]:.3g} in cohort '{low}' and "
                    f"{medians[high]:.3g} in '{high}', so their units may differ. Convert each "
                    "`value_field` to one unit."
                )
        return samples

    def encode_response(self, samples: pd.DataFrame) -> Array:
        return np.column_stack([samples["value"], pd.factorize(samples["cohort"])[0]]).astype(float)


class ContinuousTrainer(ContinuousReader):
    """The `OutcomeTrainer` of a continuous outcome."""

    ridge_penalties: ClassVar[tuple[float, ...]] = (0.15, 0.5, 1.5)
    stratum_names: ClassVar[tuple[str, ...]] = ("lower half", "upper half")
    required_strata: ClassVar[tuple[str, ...]] = stratum_names

    def assign_strata(self, y: Array) -> Array:
        values = pd.Series(y[:, 0]).groupby(y[:, 1])
        upper = values.rank() > (values.transform("size") + 1) / 2
        return np.array(self.stratum_names)[upper.to_numpy(int)]

    def find_missing_strata(self, y: Array) -> list[str]:
        return [] if np.ptp(y[:, 0]) else ["differing"]

    def make_target(self, y: Array) -> Array:
        """Centre the outcome by cohort, as merging centres the genes, and scale it."""
        centred = _centre_by_cohort(y[:, 0], y)
        return centred / centred.std()

    def compute_null_residuals(self, y: Array) -> tuple[Floats, Floats]:
        return self.make_target(y), np.ones(len(y))

    def compute_centred_regressors(self, y: Array, fit: Fit) -> Floats:
        return (y[:, :1] - y[:, 0].mean()) / (2 * _centre_by_cohort(y[:, 0], y).std())

    def calibrate_ranked(self, scale: ScoreScale, y: Array) -> ScoreCalibrator:
        means = np.bincount(scale.cohort, y[:, 0]) / np.bincount(scale.cohort)
        return LinearCalibrator.fit(scale, _fit_slope(scale.held_out, y), means)

    def calibrate_centred(
        self, y: Array, cohort: Ints, fit: Fit, cutoff: str, rescale: bool
    ) -> ScoreCalibrator:
        mean = float(y[:, 0].mean())
        return LinearCalibrator(
            _fit_slope(fit.held_out, y), np.full(int(y[:, 1].max()) + 2, mean), mean
        )

    def fit_covariate_model(
        self, X: Floats, scores: Floats, y: Array, cohort: Ints
    ) -> tuple[Floats, float, Floats]:
        columns = np.column_stack([X, scores])
        design = np.column_stack([columns, np.eye(cohort.max() + 1)[cohort]])
        slopes = np.linalg.lstsq(design, y[:, 0])[0][: columns.shape[1]]
        return slopes[:-1], float(slopes[-1]), np.mean(y[:, 0] - columns @ slopes, keepdims=True)

    def fit_to_held_out(self, y: Array, held_out: HeldOutScores) -> Self:
        return replace(self, interval=ValueInterval.fit(y[:, 0], held_out))


class ContinuousPredictor(ContinuousReader):
    """The `OutcomePredictor` of a continuous outcome."""

    prediction_columns: ClassVar = ["predicted", "predicted_low", "predicted_high"]
    coefficient_columns: ClassVar = ["coefficient"]

    @property
    def constants(self) -> dict[str, float]:
        return {"interval_margin": self.interval.compute_margin()} if self.interval else {}

    def make_prediction_columns(self, scores: Floats, mismatch: float = 0.0) -> pd.DataFrame:
        margin = self.interval.compute_margin(mismatch) if self.interval else np.nan
        return pd.DataFrame(scores[:, None] + [0, -margin, margin], columns=self.prediction_columns)

    def make_formulas(self, scores: list[str], dialect: FormulaDialect) -> dict[str, str]:
        formulas = {"predicted": scores[0]}
        if self.interval:
            for name, sign in zip(self.prediction_columns[1:], "-+", strict=True):
                formulas[name] = f"{scores[0]} {sign} {self.interval.compute_margin():.17g}"
        return formulas

    def apply_anchor(self, estimate: AnchorEstimate) -> Self:
        return replace(self, interval=self.interval and self.interval.apply_anchor(estimate))

    def estimate_offset(self, scores: Floats, y: Array) -> tuple[Floats, float]:
        return compute_mean_residual(y[:, 0] - scores)

    def estimate_case_mix_offset(self, scores: Floats, mix: Sequence[str]) -> tuple[Floats, float]:
        if (
            len(mix) != 1
            or (mean := parse_numeric_field(pd.Series(mix), "--case-mix")).isna().any()
        ):
            raise InputError(
                f"--case-mix is '{' '.join(mix)}', but must be one number. Give the batch's mean "
                "value, as in --case-mix 62.5."
            )
        return compute_mean_residual(mean[0] - scores)

    def shrink_scores(self, scores: Floats) -> Floats:
        """Return `scores` unchanged: a predicted value has no neutral point to shrink toward."""
        return scores


class ContinuousEvaluator(ContinuousReader):
    """The `OutcomeEvaluator` of a continuous outcome."""

    primary_metric: ClassVar = "correlation"
    chance: ClassVar = 0.0
    link: ClassVar[Link] = FisherZLink(0.15)
    permutation_metrics: ClassVar[tuple[str, ...]] = ("correlation",)

    def compute_metrics(self, predictions: pd.DataFrame) -> dict[str, float]:
        y, predicted, patient = get_interval_arguments(self, predictions)
        (correlation, low, high), error = (
            self.compute_metric_interval(y, predicted, patient),
            predicted - y[:, 0],
        )
        return {
            "correlation": correlation,
            "correlation_low": low,
            "correlation_high": high,
            "mean_absolute_error": float(abs(error).mean()),
            "bias": float(error.mean()),
        }

    def get_ranking_scores(self, predictions: pd.DataFrame) -> Floats:
        return predictions["predicted"].to_numpy(float)

    def compute_discrimination(self, y: Array, scores: Floats) -> float:
        if len(y) < 3 or not (values := _centre_by_cohort(y[:, 0], y)).any():
            return np.nan
        return float(
            np.nan_to_num(_correlate_columns(_centre_by_cohort(scores, y)[:, None], values)[0])
        )

    def compute_metric_interval(
        self, y: Array, scores: Floats, patient: Ints
    ) -> tuple[float, float, float]:
        correlation = self.compute_discrimination(y, scores)
        degrees_of_freedom = len(set(patient)) - len(set(y[:, 1])) - 2
        margin = Z_95 / np.sqrt(degrees_of_freedom) if degrees_of_freedom > 0 else np.inf
        low, high = np.tanh(compute_fisher_z(correlation) + margin * np.array([-1, 1]))
        return correlation, low, high

    def compute_influence(self, y: Array, scores: Floats) -> Floats:
        centred = _centre_by_cohort(y[:, 0], y), _centre_by_cohort(scores, y)
        a, b = (values / (values.std() or 1) for values in centred)
        return (a * b - np.mean(a * b) * (a**2 + b**2) / 2) / len(y)

    def compute_gene_effects(self, X: Floats, y: Array) -> tuple[Floats, Floats]:
        if len(y) < 4:
            return np.full(X.shape[1], np.nan), np.full(X.shape[1], np.nan)
        effect = compute_fisher_z(_correlate_columns(X - X.mean(axis=0), y[:, 0] - y[:, 0].mean()))
        return effect, np.full(len(effect), 1 / (len(y) - 3))

    def list_contrasts(self, y: Array) -> dict[str, tuple[Mask, Array]]:
        return {"the outcome": (np.ones(len(y), bool), y)}


@dataclass(frozen=True)
class Continuous(ContinuousTrainer, ContinuousPredictor, ContinuousEvaluator):
    """The continuous `Outcome`. Samples are compared within their cohort only."""

    title: ClassVar = "a continuous outcome"
    positive_effect_label: ClassVar = "the predicted value"
    effect_name: ClassVar = "Correlation with the outcome, as Fisher's z"

    def describe_metrics(self, metrics: pd.Series) -> list[str]:
        return [f"The mean absolute error was {metrics['mean_absolute_error']:.3g}."]

    def list_caveats(self, cohorts: Array) -> list[str]:
        return [] if self.interval else [NO_INTERVALS_CAVEAT]


def _centre_by_cohort(values: Floats, y: Array) -> Floats:
    """Subtract each cohort's mean from `values`. A constant gives exactly 0."""
    cohort = np.unique(y[:, 1], return_inverse=True)[1]
    centred = values - (np.bincount(cohort, values) / np.bincount(cohort))[cohort]
    return np.where(abs(centred) > 1e-12 * abs(values).max(), centred, 0)


def _fit_slope(scores: Floats, y: Array) -> float:
    """Return the change in the outcome for each unit of held-out `scores`, within cohorts."""
    scores, values = _centre_by_cohort(scores, y), _centre_by_cohort(y[:, 0], y)
    unit = float(values.std()) or 1.0
    slope = float(scores @ values / (scores @ scores or 1))
    z_score = compute_z_score(scores, values, len(np.unique(y[:, 1])))
    return unit * shrink_slope(slope / unit, z_score, float(scores.std()))


def _correlate_columns(X: Floats, values: Floats) -> Floats:
    """Correlate the centred columns of `X` with centred `values`. A constant gives NaN."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return values @ X / np.sqrt(np.sum(X**2, axis=0) * (values @ values))
