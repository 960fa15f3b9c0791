"""Training cohorts' mean scores, and the covariance of a new platform's score shift."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from sigmeta.preprocessing.views import Views
from sigmeta.scoring.alignment import AlignedBatch, RankAligner
from sigmeta.scoring.scorers import LinearScorer, Scorer
from sigmeta.utils.arrays import Floats, Ints

if TYPE_CHECKING:
    from sigmeta.scoring.fit import Fit

# Prior ratio of a platform shift to the shift that independent gene effects would cause.
_PRIOR_SHIFT_RATIO = 1.5


class AlignedCohort(NamedTuple):
    """A training cohort, aligned as a known cohort (`Z`) and as a held-out one (`unknown`)."""

    Z: Floats
    unknown: AlignedBatch | None


def align_training_cohorts(ranking: RankAligner, views: Views, linear: bool) -> list[AlignedCohort]:
    """Align each training cohort. With `linear`, only its mean is aligned, which suffices."""
    aligned_cohorts = []
    for index, size in enumerate(views.moments.sizes):
        features = views.moments.mean[[index]] if linear else views.features[views.cohort == index]
        held_out_aligner = ranking.drop_cohort(index) if len(views.cohorts) > 1 else None
        held_out_batch = (
            held_out_aligner.align_features(features, features, None, size)
            if held_out_aligner
            else None
        )
        aligned_cohorts.append(
            AlignedCohort(ranking.align_features(features, features, index).Z, held_out_batch)
        )
    return aligned_cohorts


@dataclass(frozen=True)
class ScoreScale:
    """The input of every outcome's calibration. Multiclass scores have a last axis of classes."""

    cohort: Ints
    held_out: Floats  # each sample's score in the tuning folds, less its cohort's mean
    cohort_means: Floats  # each cohort's mean score, by its own model
    new_cohort_means: Floats  # and by the model for new cohorts
    shift_covariance: (
        Floats  # (scores, scores): the covariance of a platform's shift, at a mismatch of 1
    )

    @classmethod
    def fit(cls, cohorts: list[AlignedCohort], cohort: Ints, fit: Fit) -> Self:
        """Estimate the scale from the aligned `cohorts` and the scores of `fit`."""
        scorer, held_out = fit.scorer, fit.held_out * fit.scorer.importance.any()
        sensitivity = _compute_noise_covariance(scorer, cohorts[0].Z.shape[1])
        cohort_means, new_cohort_means, variance_ratios = [], [], [_PRIOR_SHIFT_RATIO**2] * 2
        for index, (Z, held_out_batch) in enumerate(cohorts):
            rows = cohort == index
            held_out[rows] -= held_out[rows].mean(axis=0)
            cohort_means.append(scorer.compute_scores(Z, index).mean(axis=0))
            new_cohort_means.append(scorer.compute_scores(Z).mean(axis=0))
            # The cohort's score shift when it is aligned as an unknown platform.
            if held_out_batch and held_out_batch.mismatch and sensitivity.any():
                shift = centre_class_scores(
                    scorer.compute_scores(held_out_batch.Z) - new_cohort_means[-1]
                ).mean(axis=0)
                variance_ratios.append(
                    np.sum(shift**2) / held_out_batch.mismatch**2 / np.trace(sensitivity)
                )
        return cls(
            cohort,
            held_out,
            np.array(cohort_means),
            np.array(new_cohort_means),
            np.mean(variance_ratios) * sensitivity,
        )

    def compute_origins(self, case_mix_offsets: Floats) -> Floats:
        """Return the score of the outcome's midpoint in each cohort, then in a new one.

        Training scores of a rare class are inflated, so `case_mix_offsets`, which are relative to
        the cohort means, come from the tuning folds.
        """
        return np.concatenate(
            [
                self.cohort_means + case_mix_offsets,
                [np.mean(self.new_cohort_means + case_mix_offsets, axis=0)],
            ]
        )


def centre_class_scores(scores: Floats) -> Floats:
    """Return 2D scores. Multiclass rows are centred, as their mean is not identifiable."""
    return scores[:, None] if scores.ndim == 1 else scores - scores.mean(axis=1, keepdims=True)


def _compute_noise_covariance(scorer: Scorer, genes: int) -> Floats:
    """The scores' covariance if every gene is off by an independent standard normal."""
    if isinstance(scorer, LinearScorer):
        slopes = centre_class_scores(scorer.slopes[-1])
        return slopes.T @ slopes
    used, Z = scorer.importance > 0, np.zeros((200, genes))
    Z[:, used] = np.random.default_rng(0).normal(size=(200, used.sum()))
    return np.atleast_2d(np.cov(centre_class_scores(scorer.compute_scores(Z)).T)) * used.any()
