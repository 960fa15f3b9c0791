"""The calibrator of two-class models saved in format 1, whose predictions must not change."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from sigmeta.scoring.alignment import AlignedBatch
from sigmeta.utils.arrays import Floats

_POSITIVE_FRACTIONS = np.array([0.0, 0.1, 0.25, 0.5, 0.75, 0.9, 1.0])  # with a uniform prior
# Grids of the class separation and each class's standard deviation, as standard normal deviates.
_SEPARATION_DEVIATES, _SD_DEVIATES = np.linspace(-2, 2, 5), np.linspace(-1.5, 1.5, 3)
_LOG_SEPARATION_SD, _LOG_SD_SD = 0.25, 0.5  # the prior standard deviations of their logarithms
_DEGREES_OF_FREEDOM = 6  # heavy tails, so that an outlier does not move its cohort's shift
_MAX_EFFECTIVE_SAMPLE_COUNT = 40  # above it, model misspecification would outweigh the prior


@dataclass(frozen=True)
class Format1Mixture:
    """A mixture of two t distributions, whose platform shift is estimated with the case mix.

    The odds assume equal class priors, whatever the cohort's case mix.
    """

    class_separation: float  # between the classes' mean scores
    standard_deviation: float  # within a class
    slope: float  # log-odds for each unit of score
    shift_scale: float  # the shift's prior standard deviation for each unit of mismatch
    origins: Floats  # the score midway between the classes: in each cohort, then in a new one

    def calibrate_scores(self, scores: Floats, aligned: AlignedBatch) -> Floats:
        if aligned.cohort is not None:
            return self.slope * (scores - self.origins[aligned.cohort]).round(12)
        scores = (scores - self.origins[-1]).round(12)
        if not self.shift_scale:  # no gene was chosen
            return scores
        shift, variance = self._estimate_shift(scores, aligned)
        # The shift's variance shrinks the log-odds, by the probit approximation.
        return self.slope * (scores - shift) / np.sqrt(1 + np.pi / 8 * self.slope**2 * variance)

    def _estimate_shift(self, scores: Floats, aligned: AlignedBatch) -> tuple[float, float]:
        """Return the shift's posterior mean and variance, from a grid over all parameters."""
        if len(scores) > _MAX_EFFECTIVE_SAMPLE_COUNT:
            scores = np.quantile(
                scores, (np.arange(_MAX_EFFECTIVE_SAMPLE_COUNT) + 0.5) / _MAX_EFFECTIVE_SAMPLE_COUNT
            )
        score_range = self.class_separation + 3 * self.standard_deviation
        prior = (
            10 * score_range
            if aligned.is_batch_centred
            else self.shift_scale * aligned.mismatch + 1e-9
        )
        near_prior = min(prior, score_range) * np.linspace(-3, 3, 13)
        shifts = np.union1d(scores.mean() + score_range * np.linspace(-1, 1, 41), near_prior)
        # Each class has its own variance, or a low-variance cohort would be taken for one class.
        score, shift, separation_deviate, *sd_deviates, fraction = np.meshgrid(
            scores,
            shifts,
            _SEPARATION_DEVIATES,
            _SD_DEVIATES,
            _SD_DEVIATES,
            _POSITIVE_FRACTIONS,
            indexing="ij",
            sparse=True,
        )
        half_separation = (
            self.class_separation / 2 * np.exp(_LOG_SEPARATION_SD * separation_deviate)
        )
        widths = [self.standard_deviation * np.exp(_LOG_SD_SD * deviate) for deviate in sd_deviates]
        low, high = (
            np.exp(_compute_t_log_density((score - shift - side * half_separation) / width)) / width
            for side, width in zip((-1, 1), widths, strict=True)
        )
        log_likelihood = np.log(low * (1 - fraction) + high * fraction + 1e-300).sum(
            axis=0, keepdims=True
        )
        log_prior = (
            _compute_t_log_density(shift / prior)
            - (separation_deviate**2 + sd_deviates[0] ** 2 + sd_deviates[1] ** 2) / 2
        )
        density = softmax(log_likelihood + log_prior).sum(axis=(0, 2, 3, 4, 5))
        weight = density * np.gradient(shifts)
        mean = np.average(shifts, weights=weight)
        return float(mean), float(np.average((shifts - mean) ** 2, weights=weight))


def _compute_t_log_density(z: Floats) -> Floats:
    return -(_DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(z**2 / _DEGREES_OF_FREEDOM)
