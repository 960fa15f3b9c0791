"""The two strategies for aligning a new cohort to the training scale: the key `alignment`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Protocol

import numpy as np

from sigmeta.config.study import Fitting
from sigmeta.outcomes import Outcome
from sigmeta.preprocessing.feature_transforms import (
    MIN_GENES_TO_RANK,
    Features,
    Ranks,
    Standardised,
)
from sigmeta.preprocessing.views import Views
from sigmeta.scoring.alignment import AlignedBatch, Aligner, RankAligner, ZScoreAligner
from sigmeta.scoring.calibrators import LinearCalibrator, ScoreCalibrator
from sigmeta.scoring.fit import Fit
from sigmeta.scoring.level_error import HeldOutScores
from sigmeta.scoring.mixture import calibrate_without_shrinkage
from sigmeta.scoring.score_scale import AlignedCohort, ScoreScale, align_training_cohorts
from sigmeta.scoring.scorers import LinearScorer
from sigmeta.utils.arrays import Array, Floats, Ints

CalibrationFunction = Callable[[Fit], tuple[Aligner, ScoreCalibrator, HeldOutScores]]
"""Maps a fit to the aligner of new samples, the calibrator of their scores, and the training
samples' calibrated held-out scores."""


class Alignment(Protocol):
    """A strategy for aligning new samples to the training data's scale."""

    @property
    def features(self) -> Features:
        """The transform from expression values to the model's features."""

    def get_ridge_penalties(self, outcome: Outcome) -> tuple[float, ...] | None:
        """Return the lambda2 grid, or None for the estimator's default."""

    def make_calibrator(self, outcome: Outcome, views: Views, y: Array) -> CalibrationFunction:
        """Return a function that calibrates any fit to these samples."""

    def describe_alignment(self, gene_count: int) -> tuple[str, str]:
        """Return manuscript sentences on the processing of training and of new samples."""

    def describe_sample_requirements(self, gene_count: int) -> str:
        """Return a sentence on the further requirements for a new sample."""


@dataclass(frozen=True)
class _RankAlignment:
    features = Ranks()

    def get_ridge_penalties(self, outcome: Outcome) -> tuple[float, ...]:
        # A platform shifts each gene at random, which shifts a score in proportion to the norm of
        # the coefficients. Tuning folds have no such shift, so every lambda2 in the grid is large.
        return outcome.ridge_penalties

    def make_calibrator(self, outcome: Outcome, views: Views, y: Array) -> CalibrationFunction:
        # Unless the outcome's terms depend on the fit, fits for all `max_genes` share this result.
        @lru_cache(1)
        def align_cohorts(terms: bytes, is_linear: bool) -> tuple[RankAligner, list[AlignedCohort]]:
            aligner = RankAligner.fit(views, np.frombuffer(terms).reshape(len(y), -1))
            return aligner, align_training_cohorts(aligner, views, is_linear)

        def calibrate_fit(fit: Fit) -> tuple[Aligner, ScoreCalibrator, HeldOutScores]:
            terms = outcome.compute_centred_regressors(y, fit).astype(float).tobytes()
            aligner, cohorts = align_cohorts(terms, isinstance(fit.scorer, LinearScorer))
            scale = ScoreScale.fit(cohorts, views.cohort, fit)
            calibrator = outcome.calibrate_ranked(scale, y)
            raw_scores = scale.held_out + scale.cohort_means[views.cohort]
            scores = _calibrate_known_cohorts(calibrator, raw_scores, views.cohort)

            @cache
            def compute_shifts() -> Floats:
                shifts = []
                for index, (_, batch) in enumerate(cohorts):
                    assert batch, "with two or more cohorts, each can be left out"
                    rows = views.cohort == index
                    raw = scale.held_out[rows] + fit.scorer.compute_scores(batch.Z).mean(axis=0)
                    new_scores = calibrate_without_shrinkage(calibrator, raw, batch)
                    shifts.append(np.mean(new_scores - scores[rows]))
                return np.array(shifts)

            # A mixture estimates the platform's shift, and a line passes it on.
            slope = calibrator.slope if isinstance(calibrator, LinearCalibrator) else 0.0
            platform_deviation = float(slope * np.sqrt(scale.shift_covariance[0, 0]))
            held_out = HeldOutScores(scores, views.cohort, compute_shifts, platform_deviation)
            return aligner, calibrator, held_out

        return calibrate_fit

    def describe_alignment(self, gene_count: int) -> tuple[str, str]:
        return (
            "Each sample's values were replaced by their ranks."
            * (gene_count >= MIN_GENES_TO_RANK),
            "New samples were compared with a reference profile from training. Each cohort's shift "
            "in score was estimated without outcomes, and allowing for its case mix.",
        )

    def describe_sample_requirements(self, gene_count: int) -> str:
        if gene_count < MIN_GENES_TO_RANK:
            return "They are too few to rank, so their values must be on training's scale."
        return "Each sample is ranked among them, and can be scored alone."


@dataclass(frozen=True)
class _CentringAlignment:
    cutoff: str
    rescale: bool  # `tuning: calibrated` ignores the scores' scale, so calibration must set it
    features = Standardised()

    def get_ridge_penalties(self, outcome: Outcome) -> None:
        return None

    def make_calibrator(self, outcome: Outcome, views: Views, y: Array) -> CalibrationFunction:
        aligner = ZScoreAligner(views.moments.mean, views.moments.scale)

        def calibrate_fit(fit: Fit) -> tuple[Aligner, ScoreCalibrator, HeldOutScores]:
            calibrator = outcome.calibrate_centred(y, views.cohort, fit, self.cutoff, self.rescale)
            scores = _calibrate_known_cohorts(calibrator, fit.held_out, views.cohort)
            return aligner, calibrator, HeldOutScores(scores, views.cohort)

        return calibrate_fit

    def describe_alignment(self, gene_count: int) -> tuple[str, str]:
        return "", "Each new cohort was standardised on its own values, without labels."

    def describe_sample_requirements(self, gene_count: int) -> str:
        return "Samples must come as a whole cohort, with a case mix like training's."


def _calibrate_known_cohorts(calibrator: ScoreCalibrator, scores: Floats, cohort: Ints) -> Floats:
    calibrated = np.zeros(scores.shape)
    for index in range(cohort.max() + 1):
        rows = cohort == index
        calibrated[rows] = calibrator.calibrate_scores(
            scores[rows], AlignedBatch(np.empty(0), index)
        )
    return calibrated


def select_alignment(fitting: Fitting) -> Alignment:
    """Return the strategy that `fitting.alignment` names."""
    if fitting.alignment == "ranks":
        return _RankAlignment()
    return _CentringAlignment(fitting.cutoff, rescale=fitting.tuning == "calibrated")
