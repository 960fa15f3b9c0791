"""Alignment of new samples to the scale of a model's training data."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import ClassVar, Protocol, Self

import numpy as np

from sigmeta.preprocessing.feature_transforms import MIN_GENES_TO_RANK, pad_scale
from sigmeta.preprocessing.moments import (
    Moments,
    compute_observed_mean,
    compute_observed_moments,
    fill_missing_with_zero,
    standardise_columns,
)
from sigmeta.preprocessing.ranks import map_ranks_to_targets
from sigmeta.preprocessing.views import Views
from sigmeta.scoring.sample_qc import MIN_PLATFORM_CORRELATION, SampleQcResult, TrainingProfile
from sigmeta.utils.arrays import Floats, Ints, Mask, select_masked_columns

_MIN_PANEL_GENE_COUNT = 50  # of a model's genes in a new sample, to rank among them
_MIN_CONTRAST_FRACTION = 0.75  # of the outcome's contrast, which those ranks must preserve
_BLEND_RIDGE = 10.0  # the ridge on the cohorts' weights in a baseline, as a count of genes


@dataclass(frozen=True)
class AlignmentParameters:
    """The parameters estimated by aligning one batch. They apply to each sample independently."""

    centre: Floats
    scale: Floats
    targets: Floats | None = None  # to rank onto
    subtracts_median: bool = False  # whether a sample's median is taken off

    def transform(self, X: Floats) -> Floats:
        """Align `X` (samples, genes). Missing values become 0."""
        X = np.where(np.isfinite(self.centre), X, np.nan)
        if self.targets is not None:
            X = map_ranks_to_targets(X, self.targets)
        elif self.subtracts_median:
            X = X - np.nanmedian(X, axis=1, keepdims=True)
        return fill_missing_with_zero((X - self.centre) / self.scale)


@dataclass(frozen=True)
class AlignedBatch:
    """Samples as deviations from the training centre. A missing gene is 0."""

    Z: Floats
    cohort: int | None  # the training cohort that they come from, if any
    mismatch: float = 0.0  # a gene's typical platform effect that is still in Z
    is_batch_centred: bool = False  # whether the offset of its scores is unknown
    parameters: AlignmentParameters | None = None  # of a new cohort


class Aligner(Protocol):
    """Converts new samples' log values to deviations from the training centre."""

    # Why a sample that is not self-contained cannot be scored alone.
    NEEDS_COHORT_NOTE: ClassVar[str]

    def check_samples(self, X: Floats, scale_stated: bool) -> SampleQcResult:
        """Flag or reject one cohort's samples, with a note for each."""

    def is_self_contained(self, X: Floats, cohort: int | None) -> Mask:
        """Return which rows can be aligned without other samples.

        One call of `align_samples` takes only such rows, or only the others.
        """

    def align_samples(self, X: Floats, cohort: int | None) -> AlignedBatch:
        """Align `X` as training cohort index `cohort`, or as a new cohort if None."""


def _centre_batch(X: Floats, levelled: bool = False) -> AlignedBatch:
    X = X - np.nanmedian(X, axis=1, keepdims=True) if levelled else X
    mean, scale = compute_observed_moments(X)
    frame = AlignmentParameters(mean, pad_scale(scale), subtracts_median=levelled)
    return AlignedBatch(
        fill_missing_with_zero((X - mean) / frame.scale),
        None,
        is_batch_centred=True,
        parameters=frame,
    )


@dataclass(frozen=True)
class ZScoreAligner:
    """Standardises each gene within the cohort, as in the paper. It removes case-mix shifts."""

    mean: Floats  # (cohorts, genes)
    scale: Floats

    NEEDS_COHORT_NOTE: ClassVar = (
        "This model centres each new cohort on its own mean, which takes two or more samples. "
        "Give it the whole cohort at once."
    )

    def check_samples(self, X: Floats, scale_stated: bool) -> SampleQcResult:
        return TrainingProfile(self.mean, self.scale).check_samples(X, scale_stated)

    def is_self_contained(self, X: Floats, cohort: int | None) -> Mask:
        return np.full(len(X), cohort is not None)

    def align_samples(self, X: Floats, cohort: int | None) -> AlignedBatch:
        moments = (
            compute_observed_moments(X)
            if cohort is None
            else (self.mean[cohort], self.scale[cohort])
        )
        Z, frame = (
            standardise_columns(X, *moments),
            AlignmentParameters(moments[0], np.where(moments[1] > 0, moments[1], np.inf)),
        )
        return AlignedBatch(
            fill_missing_with_zero(Z), cohort, is_batch_centred=cohort is None, parameters=frame
        )


@dataclass(frozen=True)
class RankAligner:
    """Compares each sample's own ranks with those of a training sample of middling outcome.

    The midpoint is a blend of the training cohorts' midpoints that resembles the new platform.
    A cohort that resembles none, as log ratios against intensities, is centred on itself. So is
    a panel of genes among which ranks cannot show the classes.
    """

    midpoint: Floats  # (cohorts, genes)
    scale: Floats
    sizes: Ints
    contrast: Floats  # (contrasts, genes): how genes move with the outcome
    offset: Floats  # (genes,) from the training views' centre to the midpoint

    NEEDS_COHORT_NOTE: ClassVar = (
        "It has few of the model's genes, and ranks among those cannot tell the outcomes apart. "
        "Give all the genes of its array, or a whole cohort measured on this panel."
    )

    @classmethod
    def fit(cls, views: Views, terms: Floats) -> Self:
        """`terms` (samples, contrasts) describe the outcome, and are 0 at its midpoint."""
        moments, cohort, features = views.moments, views.cohort, views.features
        mix = Moments.compute_moments(terms.copy(), cohort).mean
        weights = np.linalg.pinv(terms - mix[cohort], 1e-8).astype(features.dtype)
        contrast = (weights @ features).astype(float)
        midpoint = moments.mean - mix @ contrast
        offset = moments.sizes @ (midpoint - moments.mean) / len(cohort)
        return cls(midpoint, moments.scale, moments.sizes, contrast, offset)

    def drop_cohort(self, cohort: int) -> Self:
        """Return a copy without the training cohort at index `cohort`."""
        keep = np.arange(len(self.sizes)) != cohort
        return replace(
            self, midpoint=self.midpoint[keep], scale=self.scale[keep], sizes=self.sizes[keep]
        )

    def check_samples(self, X: Floats, scale_stated: bool) -> SampleQcResult:
        return self._reference.check_samples(X, scale_stated)

    @cached_property
    def _reference(self) -> TrainingProfile:
        return TrainingProfile(self.midpoint, self.scale)

    def is_self_contained(self, X: Floats, cohort: int | None) -> Mask:
        has_few_genes = X.shape[1] < MIN_GENES_TO_RANK
        can_rank = cache(lambda row: self._can_rank(np.frombuffer(row, bool), cohort))
        return np.array([has_few_genes or can_rank(row.tobytes()) for row in ~np.isnan(X)], bool)

    def align_samples(self, X: Floats, cohort: int | None) -> AlignedBatch:
        if X.shape[1] < MIN_GENES_TO_RANK:
            return self.align_features(X, X, cohort)
        if self.is_self_contained(X[:1], cohort).all():
            return self.align_features(
                map_ranks_to_targets(X, self._compute_rank_targets(cohort)), X, cohort
            )
        return _centre_batch(X)

    def _compute_rank_targets(self, cohort: int | None) -> Floats:
        typical = self.sizes @ self.midpoint if cohort is None else self.midpoint[cohort]
        return np.argsort(np.argsort(typical)) / max(len(typical) - 1, 1)

    def _can_rank(self, present: Mask, cohort: int | None) -> bool:
        """Return whether ranks among the `present` genes preserve the outcome contrast."""
        if present.mean() >= 0.5:
            return True
        if present.sum() < _MIN_PANEL_GENE_COUNT:
            return False
        targets = self._compute_rank_targets(cohort)
        low, high = (
            map_ranks_to_targets(np.where(present, targets + side * self.contrast, np.nan), targets)
            for side in (-0.5, 0.5)
        )
        full_contrast, ranked_contrast = self.contrast[:, present], (high - low)[:, present]
        weighted = full_contrast / pad_scale(self.scale.mean(axis=0))[present] ** 2
        return bool(
            np.sum(weighted * ranked_contrast)
            >= _MIN_CONTRAST_FRACTION * np.sum(weighted * full_contrast)
        )

    def align_features(
        self, features: Floats, X: Floats, cohort: int | None, count: int = 0
    ) -> AlignedBatch:
        """Align already ranked `features`, or the mean of `count` ranked samples."""
        if cohort is not None:
            is_similar = (
                self._correlate_with_cohorts(self.midpoint[cohort], self.sizes[cohort])
                >= MIN_PLATFORM_CORRELATION
            )
            is_similar[cohort] = True
            scale = self._pool_scales(is_similar)
            return AlignedBatch(
                self._standardise_features(features, self.midpoint[cohort], scale), cohort
            )

        profile, count = compute_observed_mean(features), count or len(X)
        correlations = self._correlate_with_cohorts(profile, count)
        is_new_platform = bool(correlations.max() < MIN_PLATFORM_CORRELATION)
        if is_new_platform and count > 1:
            return _centre_batch(X, levelled=X.shape[1] >= MIN_GENES_TO_RANK)

        is_similar = correlations >= min(MIN_PLATFORM_CORRELATION, float(correlations.max()))
        scale = self._pool_scales(is_similar)
        baseline, mismatch = self._estimate_baseline(profile, is_similar, scale, count)
        centre = np.where(np.isfinite(profile), baseline - self.offset, np.nan)
        frame = AlignmentParameters(
            centre,
            scale,
            self._compute_rank_targets(None) if X.shape[1] >= MIN_GENES_TO_RANK else None,
        )
        return AlignedBatch(
            self._standardise_features(features, baseline, scale),
            None,
            mismatch,
            is_new_platform,
            frame,
        )

    def _standardise_features(self, features: Floats, baseline: Floats, scale: Floats) -> Floats:
        Z = fill_missing_with_zero(features - baseline)
        Z += self.offset
        Z /= scale
        return Z

    def _pool_scales(self, cohorts: Mask) -> Floats:
        weights = np.maximum(self.sizes - 1, 1) * cohorts
        return pad_scale(np.sqrt(weights @ self.scale**2 / weights.sum()))

    def _correlate_with_cohorts(self, profile: Floats, sample_count: int) -> Floats:
        """The profile's correlation with each cohort's, less the noise of having few samples."""
        present = np.isfinite(profile)
        centred_profile = profile[present] - profile[present].mean()
        midpoint, scale = (
            select_masked_columns(self.midpoint, present),
            select_masked_columns(self.scale, present),
        )
        centred_midpoints = midpoint - midpoint.mean(axis=1, keepdims=True)
        between, noise = (
            np.vecdot(centred_midpoints, centred_midpoints),
            np.vecdot(scale, scale) / sample_count,
        )
        return (
            centred_midpoints
            @ centred_profile
            / (
                np.sqrt(between * np.maximum(centred_profile @ centred_profile - noise, between))
                + 1e-300
            )
        )

    def _estimate_baseline(
        self, profile: Floats, is_similar: Mask, scale: Floats, sample_count: int
    ) -> tuple[Floats, float]:
        """Return the new platform's midpoint, and the RMS residual in excess of noise."""
        present = np.isfinite(profile)
        typical = self.sizes[is_similar] @ self.midpoint[is_similar] / self.sizes[is_similar].sum()
        platform = np.vstack([self.midpoint[is_similar] - typical, typical, np.ones_like(typical)])
        # The contrast terms absorb the case mix, and are excluded from the baseline.
        terms = select_masked_columns(np.vstack([platform, self.contrast]) / scale, present)
        target = ((profile - typical) / scale)[present]
        blend = np.linalg.solve(terms @ terms.T + _BLEND_RIDGE * np.eye(len(terms)), terms @ target)
        unexplained = np.mean((target - blend @ terms) ** 2)
        noise = np.mean((self.scale[is_similar] / scale) ** 2) / sample_count
        return typical + blend[: len(platform)] @ platform, float(
            np.sqrt(max(unexplained - noise, unexplained / 4))
        )
