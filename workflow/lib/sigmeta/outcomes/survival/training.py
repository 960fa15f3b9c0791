"""Strata, targets and calibration for survival."""

from dataclasses import replace
from typing import ClassVar, Self

import numpy as np

from sigmeta.config.outcome import SURVIVAL_GROUPS
from sigmeta.estimators.unpenalised import STABILISING_RIDGE
from sigmeta.outcomes.survival.reading import SurvivalReader
from sigmeta.scoring.calibrators import CutoffCalibrator, LinearCalibrator, ScoreCalibrator
from sigmeta.scoring.fit import Fit
from sigmeta.scoring.intervals import PSEUDO_EVENT_COUNT, RiskInterval
from sigmeta.scoring.level_error import HeldOutScores
from sigmeta.scoring.risk_groups import RiskGroupLimits
from sigmeta.scoring.score_scale import ScoreScale
from sigmeta.scoring.slopes import shrink_slope
from sigmeta.stats.survival import (
    compute_concordance,
    compute_martingale_residuals,
    estimate_baseline_hazard,
    estimate_log_hazard_ratios,
    fit_cox_model,
)
from sigmeta.utils.arrays import Array, Floats, Ints


class SurvivalTrainer(SurvivalReader):
    """The `OutcomeTrainer` of survival."""

    ridge_penalties: ClassVar[tuple[float, ...]] = (5.0, 15.0)
    required_strata: ClassVar[tuple[str, ...]] = ("event",)
    stratum_names: ClassVar[tuple[str, ...]] = SURVIVAL_GROUPS

    def find_missing_strata(self, y: Array) -> list[str]:
        return [] if y[:, 1].any() else ["event"]

    def assign_strata(self, y: Array) -> Array:
        return np.array(self.stratum_names)[y[:, 1].astype(int)]

    def make_target(self, y: Array) -> Array:
        return y

    def compute_null_residuals(self, y: Array) -> tuple[Floats, Floats]:
        return compute_martingale_residuals(y), np.ones(len(y))

    def compute_centred_regressors(self, y: Array, fit: Fit) -> Floats:
        risk = fit.training_scores - fit.training_scores.mean()
        return risk[:, None] / (2 * risk.std() or 1)

    def calibrate_ranked(self, scale: ScoreScale, y: Array) -> ScoreCalibrator:
        """Calibrate scores to log hazard ratios against the average training patient."""
        slope = _fit_slope(scale.held_out, y, scale.cohort)
        return LinearCalibrator.fit(scale, slope, np.zeros(len(scale.cohort_means)))

    def calibrate_centred(
        self, y: Array, cohort: Ints, fit: Fit, cutoff: str, rescale: bool
    ) -> ScoreCalibrator:
        # The loss ignores a constant, so make the average training patient's risk zero.
        mean = float(fit.training_scores.mean())
        if not rescale:
            return CutoffCalibrator(mean)
        slope = _fit_slope(fit.held_out, y, cohort)
        return LinearCalibrator(slope, np.full(cohort.max() + 2, -slope * mean), 0.0)

    def fit_covariate_model(
        self, X: Floats, scores: Floats, y: Array, cohort: Ints
    ) -> tuple[Floats, float, Floats]:
        design = np.column_stack([X, scores])
        slopes = fit_cox_model(design, y, STABILISING_RIDGE)[0]
        return slopes[:-1], float(slopes[-1]), -np.mean(design @ slopes, keepdims=True)

    def fit_to_held_out(self, y: Array, held_out: HeldOutScores) -> Self:
        scores = held_out.scores
        # A hazard of 0, before the first event, would give every risk an interval of zero width.
        hazard = estimate_baseline_hazard(y, scores, np.array(self.times)).clip(
            PSEUDO_EVENT_COUNT / np.exp(scores).sum()
        )
        knots = _select_knots(y, self.times)
        curve = np.array([knots, estimate_baseline_hazard(y, scores, knots)])
        fitted = replace(self, baseline=tuple(hazard.tolist()), baseline_curve=curve)
        return replace(
            fitted,
            interval=RiskInterval.fit(*fitted.count_events(y, scores), held_out),
            group_limits=RiskGroupLimits.fit(held_out, _pool_slopes(scores, y, held_out.cohort)[1]),
        )


def _select_knots(y: Array, horizons: tuple[float, ...]) -> Floats:
    """Return the baseline curve's times. They are rounded, so a model holds no patient's time."""
    event_times = [float(f"{time:.2g}") for time in y[y[:, 1] == 1, 0]]
    end = min(max(horizons, default=0), y[:, 0].max())
    return np.unique(np.clip([0, *event_times, *horizons], 0, end))


def _fit_slope(scores: Floats, y: Array, cohort: Ints) -> float:
    """Return the log hazard ratio for each unit of held-out `scores`, shrunk by its evidence."""
    return shrink_slope(*_pool_slopes(scores, y, cohort), float(scores.std()))


def _pool_slopes(scores: Floats, y: Array, cohort: Ints) -> tuple[float, float]:
    """Return the Cox slope of `scores`, pooled over cohorts, and its z-score."""
    masks = cohort == np.unique(cohort)[:, None]
    estimates = np.hstack(
        [estimate_log_hazard_ratios(scores[rows, None], y[rows]) for rows in masks]
    )
    effects, variances = estimates[:, np.isfinite(estimates[0])]
    if len(effects):
        slope = float(np.average(effects, weights=1 / variances))
        z_score = slope * np.sqrt(np.sum(1 / variances))
    else:
        # Every estimate is infinite or undefined: keep the model's scale only if it is concordant.
        slope, z_score = 1.0, np.inf if compute_concordance(y, scores) > 0.5 else 0.0
    return slope, z_score
