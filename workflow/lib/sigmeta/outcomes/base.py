"""The outcome protocols, which keep other code independent of the outcome type."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol, Self

import numpy as np
import pandas as pd

from sigmeta.outcomes.sample_sheet import SampleSheet
from sigmeta.scoring.calibrators import ScoreCalibrator
from sigmeta.scoring.fit import Fit
from sigmeta.scoring.level_error import AnchorEstimate, HeldOutScores
from sigmeta.scoring.score_scale import ScoreScale
from sigmeta.stats.meta_analysis import Link
from sigmeta.utils.arrays import Array, Floats, Ints, Mask
from sigmeta.utils.errors import InputError

NO_INTERVALS_CAVEAT = (
    "This model was saved without intervals, and a new platform may shift all of a cohort's "
    "predictions. Rerun its study to get them."
)


@dataclass(frozen=True)
class FormulaDialect:
    """The R or spreadsheet syntax that `Outcome.make_formulas` needs beyond arithmetic."""

    if_function: str
    exp_function: str
    max_function: str
    quote_string: Callable[[str], str]


class OutcomeReader(Protocol):
    """Reading the outcome from sample sheets."""

    kind: ClassVar[str]  # its name in the table of methods
    truth_columns: ClassVar[list[str]]  # its columns in a table of samples

    def read_truth(self, sheet: SampleSheet) -> tuple[pd.DataFrame, str]:
        """Return the `truth_columns` of the samples that have an outcome, and a note."""

    def harmonise_samples(self, samples: pd.DataFrame) -> pd.DataFrame:
        """Return `samples` with every cohort's outcome in the same unit."""

    def encode_response(self, samples: pd.DataFrame) -> Array:
        """Encode the `truth_columns` as the numeric `y` of the other methods."""

    def resolve_defaults(self, training: pd.DataFrame) -> Self:
        """Return a copy whose unconfigured settings are derived from `training`."""


class OutcomeTrainer(OutcomeReader, Protocol):
    """Stratifying, fitting and calibrating."""

    ridge_penalties: ClassVar[tuple[float, ...]]  # the values of lambda2 to try on ranks

    @property
    def stratum_names(self) -> tuple[str, ...]:
        """All strata, in the order to show them."""

    @property
    def required_strata(self) -> tuple[str, ...]:
        """The strata that the training data must contain."""

    def make_target(self, y: Array) -> Array:
        """Convert `y` to the target array that estimators take."""

    def compute_null_residuals(self, y: Array) -> tuple[Floats, Floats]:
        """Return null-model residuals, in the shape of the scores, and sample weights."""

    def compute_centred_regressors(self, y: Array, fit: Fit) -> Floats:
        """Return (samples, contrasts) regressors that are 0 at the outcome's midpoint."""

    def assign_strata(self, y: Array) -> Array:
        """Return each sample's stratum name, by which folds are stratified."""

    def find_missing_strata(self, y: Array) -> list[str]:
        """Return the missing strata that prevent `y` from being a training cohort."""

    def calibrate_ranked(self, scale: ScoreScale, y: Array) -> ScoreCalibrator:
        """Return the calibrator for rank-aligned samples."""

    def calibrate_centred(
        self, y: Array, cohort: Ints, fit: Fit, cutoff: str, rescale: bool
    ) -> ScoreCalibrator:
        """Return the calibrator for cohorts that are centred on themselves.

        With `rescale`, its slope is fitted to the held-out scores; without, it is the papers'.
        """

    def fit_covariate_model(
        self, X: Floats, scores: Floats, y: Array, cohort: Ints
    ) -> tuple[Floats, float, Floats]:
        """Fit an unpenalised model to a few standardised columns and the genes' `scores`.

        Return the slopes of `X`, the one slope of `scores`, and the intercept.
        """

    def fit_to_held_out(self, y: Array, held_out: HeldOutScores) -> Self:
        """Return a copy with its baseline, cut-offs and intervals fitted to training's `y`."""


class OutcomePredictor(OutcomeReader, Protocol):
    """Turning calibrated scores into predictions."""

    @property
    def prediction_columns(self) -> list[str]:
        """The column names of `make_prediction_columns`."""

    @property
    def coefficient_columns(self) -> list[str]:
        """The signature's columns for a gene's effect on each score."""

    def make_prediction_columns(self, scores: Floats, mismatch: float = 0.0) -> pd.DataFrame:
        """Convert one batch's calibrated `scores` to columns. The first is the point prediction.

        `mismatch` is that of the batch's alignment, which can widen the intervals.
        """

    def apply_anchor(self, estimate: AnchorEstimate) -> Self:
        """Return a copy whose cut-offs and intervals are for one laboratory."""

    def shrink_scores(self, scores: Floats) -> Floats:
        """Shrink the `scores` of flagged samples, preserving their order."""

    def estimate_offset(self, scores: Floats, y: Array) -> tuple[Floats, float]:
        """Return the offset that fits a laboratory's `scores` to `y`, and its standard error."""

    def estimate_case_mix_offset(self, scores: Floats, mix: Sequence[str]) -> tuple[Floats, float]:
        """Return the offset and its standard error from the `--case-mix` values in `mix`."""

    def make_formulas(self, scores: list[str], dialect: FormulaDialect) -> dict[str, str]:
        """Return each prediction column as an expression in the variables `scores`."""

    @property
    def constants(self) -> dict[str, float]:
        """The named constants in the expressions of `make_formulas`."""


class OutcomeEvaluator(OutcomeReader, Protocol):
    """Measuring performance and gene effects."""

    primary_metric: ClassVar[str]  # the metric by which methods are compared
    chance: ClassVar[float]  # the primary metric's value at chance level
    link: ClassVar[Link]  # the scale on which cohorts' values of it are pooled
    permutation_metrics: ClassVar[tuple[str, ...]]  # the metrics that a permutation test reports

    def compute_metrics(self, predictions: pd.DataFrame) -> dict[str, float]:
        """Compute metrics from the `truth_columns`, prediction, `cohort` and `patient` columns."""

    def get_ranking_scores(self, predictions: pd.DataFrame) -> Floats:
        """Return the `scores` argument of `compute_discrimination`."""

    def compute_discrimination(self, y: Array, scores: Floats) -> float:
        """Compute the primary metric."""

    def compute_metric_interval(
        self, y: Array, scores: Floats, patient: Ints
    ) -> tuple[float, float, float]:
        """Return the primary metric and the bounds of its 95% confidence interval."""

    def compute_influence(self, y: Array, scores: Floats) -> Floats:
        """Return each sample's influence on the primary metric, within one cohort."""

    def make_tables(
        self, predictions: pd.DataFrame, adjusters: pd.DataFrame
    ) -> dict[str, pd.DataFrame]:
        """Return outcome-specific tables by file name. `adjusters` has encoded covariates."""

    def compute_gene_effects(self, X: Floats, y: Array) -> tuple[Floats, Floats]:
        """Return each column's univariate effect and variance, or NaN if undefined."""

    def list_contrasts(self, y: Array) -> dict[str, tuple[Mask, Array]]:
        """Return each contrast's row mask and `y` for `compute_gene_effects`, by name."""


class OutcomeReporter(OutcomeReader, Protocol):
    """Describing the outcome in a report."""

    effect_name: ClassVar[str]  # the statistic of `compute_gene_effects`

    @property
    def title(self) -> str:
        """The outcome's name in a heading."""

    @property
    def positive_effect_label(self) -> str:
        """The quantity that a gene with a positive coefficient increases."""

    def describe_metrics(self, metrics: pd.Series) -> list[str]:
        """Describe the secondary metrics in a row of `compute_metrics`."""

    def list_caveats(self, cohorts: Array) -> list[str]:
        """List the limitations of predictions by a model trained on `cohorts`."""


class Outcome(OutcomeTrainer, OutcomePredictor, OutcomeEvaluator, OutcomeReporter, Protocol):
    """An outcome that serves every stage."""


class OutcomeDefaults:
    """The members that an outcome may leave without effect."""

    @property
    def constants(self) -> dict[str, float]:
        return {}

    def resolve_defaults(self, training: pd.DataFrame) -> Self:
        return self

    def apply_anchor(self, estimate: AnchorEstimate) -> Self:
        return self

    def make_tables(
        self, predictions: pd.DataFrame, adjusters: pd.DataFrame
    ) -> dict[str, pd.DataFrame]:
        return {}

    def list_caveats(self, cohorts: Array) -> list[str]:
        return []


def compute_mean_residual(residuals: Floats) -> tuple[Floats, float]:
    """Return the mean of `residuals` over samples, and its standard error."""
    standard_error = np.sqrt(np.mean(residuals.var(axis=0, ddof=1)) / len(residuals))
    return np.atleast_1d(residuals.mean(axis=0)), float(standard_error)


def get_interval_arguments(
    outcome: OutcomeEvaluator, predictions: pd.DataFrame
) -> tuple[Array, Floats, Ints]:
    """Return the arguments of `Outcome.compute_metric_interval`."""
    patient = pd.factorize(predictions["patient"])[0]
    return outcome.encode_response(predictions), outcome.get_ranking_scores(predictions), patient


def get_sample_strata(outcome: OutcomeTrainer, samples: pd.DataFrame) -> Array:
    """Return the stratum name of each row of `samples`."""
    return outcome.assign_strata(outcome.encode_response(samples))


def require_trainable(outcome: OutcomeTrainer, y: Array, cohorts: Array) -> None:
    """Raise `InputError` if a cohort lacks a stratum that training requires."""
    for name in np.unique(cohorts):
        if missing := outcome.find_missing_strata(y[cohorts == name]):
            raise InputError(
                f"Training cohort '{name}' has no '{missing[0]}' samples. Merging centres each "
                "cohort, which would erase its signal. Check its label rules, or give it "
                "`role: validation`."
            )
