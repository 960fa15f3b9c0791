"""Classes' log-odds that hold on a new platform, whatever its case mix."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import log_softmax, logsumexp, softmax

from sigmeta.scoring.alignment import AlignedBatch
from sigmeta.scoring.calibrators import ScoreCalibrator, TemperatureCalibrator
from sigmeta.scoring.discriminant import fit_monotone_discriminant
from sigmeta.scoring.score_scale import ScoreScale, centre_class_scores
from sigmeta.scoring.scorers import collapse_binary_scores, expand_binary_scores
from sigmeta.scoring.slopes import compute_z_score, shrink_slope
from sigmeta.utils.arrays import Array, Floats

_SEPARATION_RATIOS, _SD_RATIOS = (0.6, 1.0, 1.4), (0.6, 1.0, 1.6)  # times those in training
_LOG_SEPARATION_SD, _LOG_SD_SD = 0.4, 0.35  # the prior standard deviations of their logarithms
# Times the shift's prior variance: most platforms have a small shift, and a few a large one.
_SHIFT_VARIANCE_RATIOS = (0.15, 1.0)
_MAX_EFFECTIVE_SAMPLE_COUNT = 15  # above it, model misspecification would outweigh the prior
_ITERATION_COUNT = 15
_MAX_INVERSE_TEMPERATURE = 1.5  # times the normal model's log-odds
_FLAT_PRIOR_VARIANCE = 100.0  # the variance of a shift of which nothing is known


@dataclass(frozen=True)
class ClassMixture:
    """A Gaussian mixture of class scores with an unknown platform shift.

    Each candidate case mix implies a shift, and is weighted by that shift's prior and the cohort's
    likelihood. The odds assume equal class priors.
    """

    axes: Floats  # (scores, classes - 1) whitens the within-class covariance
    centres: Floats  # (classes, classes - 1)
    shift_covariance: Floats  # the shift's prior covariance at a mismatch of 1
    origins: Floats  # the scores midway between the classes: in each cohort, then in a new one
    inverse_temperature: float  # inverse temperature, fitted on the tuning folds

    @classmethod
    def fit(cls, scale: ScoreScale, y: Array) -> Self:
        """Fit to held-out scores, constrained so that a class's odds increase with its score."""
        scores, cohort = centre_class_scores(expand_binary_scores(scale.held_out)), scale.cohort
        membership = np.eye(scores.shape[1])[y]
        mix = np.array([membership[cohort == index].mean(axis=0) for index in np.unique(cohort)])
        indicators = membership - mix[cohort]
        observed_means = np.linalg.pinv(indicators, 1e-8) @ scores
        weights = membership @ (1 / membership.sum(axis=0)) / len(observed_means)
        residuals = scores - indicators @ observed_means
        means, axes = fit_monotone_discriminant(observed_means, residuals, weights)
        case_mix_offsets = (
            -mix @ means * scores.any()
        )  # a model of no genes gives exactly even odds
        points = (scores - case_mix_offsets[cohort]) @ axes
        odds = _compute_log_odds(points, means @ axes)
        inverse_temperature = shrink_slope(
            min(TemperatureCalibrator.fit(odds, y, weights).factor, _MAX_INVERSE_TEMPERATURE),
            compute_z_score(scores, indicators, len(mix)),
            float(np.std(odds[:, 1] - odds[:, 0])) or float(np.ptp(axes @ (means @ axes).T)),
        )
        # Two classes have one score: the second's less the first's.
        score_axes = axes if scale.held_out.ndim > 1 else axes[1:]
        shifts, origins = (
            score_axes.T @ scale.shift_covariance @ score_axes,
            scale.compute_origins(collapse_binary_scores(case_mix_offsets)),
        )
        return cls(score_axes, means @ axes, shifts, origins, inverse_temperature)

    def calibrate_scores(
        self, scores: Floats, aligned: AlignedBatch, should_shrink: bool = True
    ) -> Floats:
        """Return log-odds, averaged over the shift's posterior or else taken at its mean."""
        origin = self.origins[-1 if aligned.cohort is None else aligned.cohort]
        points = (scores - origin).reshape(len(scores), -1).round(12) @ self.axes
        if aligned.cohort is not None or not self.shift_covariance.any():
            return collapse_binary_scores(
                self.inverse_temperature * _compute_log_odds(points, self.centres)
            )
        identity = np.eye(len(self.shift_covariance))
        prior = (
            _FLAT_PRIOR_VARIANCE * identity
            if aligned.is_batch_centred
            else aligned.mismatch**2 * self.shift_covariance
        )
        shift, shift_variance, separation, weight = self._evaluate_hypotheses(
            points, prior + 1e-6 * identity
        )
        if not should_shrink:
            odds = _compute_log_odds(points - np.exp(weight) @ shift, self.centres)
            return collapse_binary_scores(self.inverse_temperature * odds)
        odds = _compute_log_odds(points - shift[:, None], separation[:, None, None] * self.centres)
        odds *= (self.inverse_temperature / (1 + shift_variance))[:, None, None]
        return collapse_binary_scores(
            logsumexp(log_softmax(odds, axis=2) + weight[:, None, None], axis=0)
        )

    def _evaluate_hypotheses(
        self, points: Floats, prior: Floats
    ) -> tuple[Floats, Floats, Floats, Floats]:
        """Return each grid point's shift, shift variance, class separation and log weight."""
        mixes, mix_priors = _list_case_mixes(len(self.centres))
        grid = np.meshgrid(
            np.arange(len(mixes)),
            _SEPARATION_RATIOS,
            _SD_RATIOS,
            _SHIFT_VARIANCE_RATIOS,
            indexing="ij",
        )
        mix_index, separation, sd_ratio, width = (values.ravel() for values in grid)
        mix, centres = mixes[mix_index][:, None], separation[:, None, None] * self.centres
        variance, identity = sd_ratio[:, None, None] ** 2, np.eye(len(prior))
        count, class_fractions, axes = (
            min(len(points), _MAX_EFFECTIVE_SAMPLE_COUNT),
            mix[:, 0].T,
            len(prior),
        )
        prior = width[:, None, None] * prior
        gain = prior @ np.linalg.inv(prior + variance / count * identity)
        # NumPy sums far faster over a first axis than over a short last one, so classes go first.
        unshifted = np.moveaxis(
            _compute_log_odds(points, centres) / variance + np.log(mix), 2, 0
        ).copy()
        for _ in range(_ITERATION_COUNT):
            excess = points.mean(axis=0) - np.einsum("kh,hkd->hd", class_fractions, centres)
            shift = np.einsum("hde,he->hd", gain, excess)
            joint = unshifted - np.einsum("hd,hkd->kh", shift, centres / variance)[..., None]
            class_fractions = softmax(joint, axis=0).mean(axis=2)
        shifted_points = points - shift[:, None]
        fit = logsumexp(joint, axis=0) - np.sum(shifted_points**2, axis=2) / 2 / variance[:, 0]
        evidence = (
            count * (fit.mean(axis=1) - axes * np.log(sd_ratio))
            - np.einsum("hd,hde,he->h", shift, np.linalg.inv(prior), shift) / 2
            - np.linalg.slogdet(identity + count * prior / variance)[1] / 2
        )
        prior_penalty = (np.log(separation) / _LOG_SEPARATION_SD) ** 2 + (
            np.log(sd_ratio) / _LOG_SD_SD
        ) ** 2
        shift_variance = np.trace(gain * variance / count, axis1=1, axis2=2) / axes
        return (
            shift,
            shift_variance,
            separation,
            log_softmax(evidence + np.log(mix_priors[mix_index]) - prior_penalty / 2),
        )


def calibrate_without_shrinkage(
    calibrator: ScoreCalibrator, scores: Floats, aligned: AlignedBatch
) -> Floats:
    """Calibrate `scores` to a training cohort's scale, however uncertain the batch's shift is.

    An operating point needs this: shrinkage toward even odds would move scores across its cut-off.
    """
    if isinstance(calibrator, ClassMixture):
        return calibrator.calibrate_scores(scores, aligned, should_shrink=False)
    return calibrator.calibrate_scores(scores, aligned)


def _compute_log_odds(points: Floats, centres: Floats) -> Floats:
    """Return each class's log density at each point, up to a term that all classes share."""
    return points @ centres.swapaxes(-1, -2) - np.sum(centres**2, axis=-1)[..., None, :] / 2


def _list_case_mixes(classes: int) -> tuple[Floats, Floats]:
    """Return case mixes (even, mostly one class, one class, all but one) and their priors."""
    identity = np.eye(classes)
    mixes = np.vstack(
        [np.ones(classes), 1 + classes * identity, 0.002 + identity, 1.002 - identity]
    )
    return mixes / mixes.sum(axis=1, keepdims=True), np.repeat(
        [2 * classes, 2, 0.25], [1, classes, 2 * classes]
    )
