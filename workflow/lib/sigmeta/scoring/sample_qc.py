"""Quality control against the training profile. Its limits are from development cohorts."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from sigmeta.preprocessing.feature_transforms import MIN_GENES_TO_RANK
from sigmeta.preprocessing.moments import (
    compute_observed_mean,
    compute_observed_moments,
    fill_missing_with_zero,
    normalise_rows,
)
from sigmeta.preprocessing.ranks import RankOrder, map_ranks_to_targets
from sigmeta.utils.arrays import Array, Floats, Mask, select_masked_columns

# Mean profiles correlate at 0.25 or less across platform types, and at 0.6 or more within one.
MIN_PLATFORM_CORRELATION = 0.42
# Below this correlation with a profile, as for log ratios, valid samples may have none.
_MIN_OUTLIER_CHECK_CORRELATION = 0.5
_MIN_RELIABILITY = 0.5  # of a training profile that samples are compared with
_MIN_GENE_COUNT = 20  # for one sample's rank correlation to be informative
_MAX_CACHED_SUBSET_COUNT = 4

# Percentiles of a gene's variance among the genes of similar mean.
_MIN_MARKER_PERCENTILE, _MIN_VARIABLE_PERCENTILE, _MAX_LOW_VARIANCE_PERCENTILE = 0.95, 0.9, 0.6
_MIN_MARKER_COUNT = 40
# A tissue mismatch requires a correlation ratio below a minimum and a deviation above a maximum.
# Ratio: correlation with the training mean, of marker genes divided by that of low-variance genes.
_MIN_SAMPLE_RATIO = 0.6
_MIN_COHORT_RATIO = 0.68  # for the median of a large cohort
_MIN_EXEMPT_RATIO = 0.8  # of a sample that is not flagged with its cohort
# Deviation: excess RMS deviation of highly variable genes, in training standard deviations.
_MAX_SAMPLE_DEVIATION = 1.1
_MAX_COHORT_DEVIATION = 0.9  # for the cohort median

# Genes may be misnamed if a cohort and training both have a distinct profile, the profiles differ,
# and the genes' variance percentiles do not correlate either.
_MIN_COHORT_SELF_CORRELATION, _MIN_VARIANCE_CHECK_RELIABILITY = 0.85, 0.8
_MIN_VARIANCE_CORRELATION = 0.1

COHORT_INVERTED_NOTE = (
    "The values run against the model's: its high genes are low here, as with Ct values or ratios "
    "that are upside down. Set `scale: ct` (--scale ct) if higher means less, and else state "
    "`scale: log`."
)
_UNKNOWN_SIGN_NOTE = (
    "Nothing shows whether higher means more on this panel, or less, as with Ct values. State it "
    "with `scale: log` or `scale: ct` (--scale on the command line)."
)
_OUTLIER_NOTE = (
    "The order of its genes is unlike the training samples' and the rest of its cohort's."
)
_SAMPLE_INVERTED_NOTE = "Its values run against the rest of its cohort's, as a dye swap's do."
_TISSUE_MISMATCH_NOTE = (
    "Its marker genes are unlike the training samples'. It may be another tissue."
)
_GENE_MISMATCH_NOTE = (
    "Neither the genes' levels nor their spreads match training. Check the genes' names."
)


@dataclass(frozen=True)
class SampleQcResult:
    """The result of quality control. Both arrays have shape (samples,)."""

    notes: Array  # why a sample is flagged or unusable; empty if it is neither
    unusable: Mask

    @classmethod
    def reject_noted_samples(cls, notes: Array) -> Self:
        """Return a result in which every sample with a note is unusable."""
        return cls(notes.astype(object), notes != "")


@dataclass(frozen=True)
class TrainingProfile:
    """Each training cohort's gene means and standard deviations, in ranks or in log values."""

    mean: Floats  # (cohorts, genes)
    scale: Floats
    # Samples that are scored one at a time mostly need the same subset.
    _subsets: dict[bytes, TrainingProfile] = field(default_factory=dict, repr=False)

    def check_samples(self, X: Floats, scale_stated: bool) -> SampleQcResult:
        """Flag or reject one cohort's samples. `X` (samples, genes) has log values or NaN."""
        notes, is_measured = np.full(len(X), "", object), np.isfinite(X).mean(axis=0) >= 0.5
        X = select_masked_columns(X, is_measured)
        profile = self._select_subset(np.ones(len(self.mean), bool), is_measured)
        if X.shape[1] < 3:
            return SampleQcResult.reject_noted_samples(notes)
        is_reliable = profile._reliability > _MIN_RELIABILITY
        order, (targets, ranked_means) = RankOrder.sort_rows(X), profile._ranked_means
        ranks = _impute_gene_means(order.map_to_targets(targets))
        mean_ranks = ranks if len(X) == 1 else _rank_rows(compute_observed_mean(X)[None], targets)
        if _are_ranks_inverted(X, mean_ranks, ranked_means[is_reliable], scale_stated):
            return SampleQcResult.reject_noted_samples(notes + COHORT_INVERTED_NOTE)
        is_panel = X.shape[1] < min(MIN_GENES_TO_RANK, len(is_measured) / 2)
        if is_panel and not scale_stated and not (has_profile(X) and is_reliable.any()):
            return SampleQcResult.reject_noted_samples(notes + _UNKNOWN_SIGN_NOTE)
        if X.shape[1] < _MIN_GENE_COUNT:
            return SampleQcResult.reject_noted_samples(notes)

        correlations = _correlate_rows(ranks, ranked_means)
        quartiles = np.quantile(correlations, 0.75, axis=0, method="higher")
        is_similar = (quartiles >= MIN_PLATFORM_CORRELATION * profile._reliability) & is_reliable
        if is_similar.any():
            nearest, typical = correlations[:, quartiles.argmax()], quartiles.max()
            margin = 3 / np.sqrt(X.shape[1])  # three standard errors of a correlation
            if typical > _MIN_OUTLIER_CHECK_CORRELATION:
                notes[nearest < min(typical / 2, typical - margin)] = _OUTLIER_NOTE
            notes[nearest < -max(margin, typical / 2)] = _SAMPLE_INVERTED_NOTE
            if (usable := notes == "").any():
                similar_profile = self._select_subset(is_similar, is_measured)
                is_mismatch = similar_profile._detect_tissue_mismatches(order, usable)
                notes[np.flatnonzero(usable)[is_mismatch]] = _TISSUE_MISMATCH_NOTE
            return SampleQcResult(notes, ~usable)

        self_correlations = _correlate_rows(ranks, np.median(ranks, axis=0)[None])[:, 0]
        if len(X) > 3 and np.median(self_correlations) > MIN_PLATFORM_CORRELATION:
            notes[self_correlations < -MIN_PLATFORM_CORRELATION / 2] = _SAMPLE_INVERTED_NOTE
        unusable = notes != ""
        if (
            len(X) > 1
            and np.median(self_correlations) > _MIN_COHORT_SELF_CORRELATION
            and profile._has_unrelated_variances(X)
        ):
            notes[~unusable] = _GENE_MISMATCH_NOTE
        return SampleQcResult(notes, unusable)

    def _select_subset(self, cohorts: Mask, genes: Mask) -> TrainingProfile:
        if not (subset := self._subsets.get(key := cohorts.tobytes() + genes.tobytes())):
            if len(self._subsets) >= _MAX_CACHED_SUBSET_COUNT:
                self._subsets.clear()
            mean, scale = (
                select_masked_columns(moment[cohorts], genes) for moment in (self.mean, self.scale)
            )
            subset = self._subsets[key] = TrainingProfile(mean, scale)
        return subset

    @cached_property
    def _ranked_means(self) -> tuple[Floats, Floats]:
        """The percentiles of the genes' overall means, and each cohort's mean mapped onto them."""
        targets = np.argsort(np.argsort(self.mean.mean(axis=0))) / self.mean.shape[1]
        return targets, _rank_rows(self.mean, targets)

    @cached_property
    def _reliability(self) -> Floats:
        """The correlation of a training sample with its cohort's mean: 0 for centred values."""
        between = self.mean.var(axis=1)
        return np.sqrt(between / (between + np.mean(self.scale**2, axis=1) + 1e-300))

    @cached_property
    def _variance_percentiles(self) -> Floats:
        """Each gene's variance, as a percentile among the genes of similar mean."""
        mean_percentiles = pd.Series(self.mean.mean(axis=0)).rank(method="first", pct=True)
        variances = pd.Series(np.mean(self.scale**2, axis=0))
        return variances.groupby(np.ceil(20 * mean_percentiles)).rank(pct=True).to_numpy()

    def _detect_tissue_mismatches(self, order: RankOrder, rows: Mask) -> Mask:
        """Return which `rows` deviate mostly in variable genes. A platform moves all genes."""
        mean, percentiles = self.mean.mean(axis=0), self._variance_percentiles
        is_marker = percentiles > _MIN_MARKER_PERCENTILE
        is_variable = percentiles > _MIN_VARIABLE_PERCENTILE
        is_low_variance = percentiles < _MAX_LOW_VARIANCE_PERCENTILE
        if is_marker.sum() < _MIN_MARKER_COUNT:
            return np.zeros(rows.sum(), bool)
        values = _impute_gene_means(order.map_to_targets(mean)[rows])
        marker_correlations, baseline_correlations = (
            _correlate_rows(select_masked_columns(values, genes), mean[None, genes])[:, 0]
            for genes in (is_marker, is_low_variance)
        )
        contrast = is_variable / is_variable.sum() - is_low_variance / is_low_variance.sum()
        excess = (values - mean) ** 2 @ contrast
        deviations = np.sqrt(excess.clip(0) / np.mean(self.scale[:, is_variable] ** 2))
        ratios = marker_correlations / np.maximum(baseline_correlations, 1e-9)
        # The median of a small batch is imprecise, so its limit has a margin that scales as a
        # standard error does. For one sample the limit is _MIN_SAMPLE_RATIO.
        margin = (_MIN_COHORT_RATIO - _MIN_SAMPLE_RATIO) / np.sqrt(len(ratios))
        is_cohort_mismatch = (
            np.median(ratios) < _MIN_COHORT_RATIO - margin
            and np.median(deviations) > _MAX_COHORT_DEVIATION
        )
        return (is_cohort_mismatch & (ratios < _MIN_EXEMPT_RATIO)) | (
            (ratios < _MIN_SAMPLE_RATIO) & (deviations > _MAX_SAMPLE_DEVIATION)
        )

    def _has_unrelated_variances(self, X: Floats) -> bool:
        """Compare gene variances with training's. They correlate on any platform."""
        if self._reliability.max() < _MIN_VARIANCE_CHECK_RELIABILITY:
            return False
        percentiles = pd.Series(compute_observed_moments(X)[1]).rank(pct=True)
        if not percentiles.std():
            return False
        correlation = np.corrcoef(percentiles, self._variance_percentiles)[0, 1]
        return not correlation > _MIN_VARIANCE_CORRELATION


def has_profile(X: Floats) -> bool:
    """Return whether the genes of `X` differ in their means, as centred ones do not."""
    mean, standard_deviation = compute_observed_moments(X)
    is_known = np.isfinite(mean)
    return bool(is_known.any() and mean[is_known].std() > standard_deviation[is_known].mean() / 2)


def is_anticorrelated(X: Floats, profiles: Floats, scale_stated: bool) -> bool:
    """Return whether the mean of `X` has a strong negative rank correlation with `profiles`."""
    mean = compute_observed_mean(X)
    is_known = np.isfinite(mean) & np.isfinite(profiles).all(axis=0)
    if not len(profiles) or is_known.sum() < 3:
        return False
    targets = np.linspace(0, 1, is_known.sum())
    mean_ranks, profile_ranks = (
        _rank_rows(rows[:, is_known], targets) for rows in (mean[None], profiles)
    )
    return _are_ranks_inverted(X, mean_ranks, profile_ranks, scale_stated)


def _are_ranks_inverted(
    X: Floats, mean_ranks: Floats, profile_ranks: Floats, scale_stated: bool
) -> bool:
    """Return whether the strongest correlation of `mean_ranks` with `profile_ranks` is negative.

    `mean_ranks` (1, genes) are those of the mean of `X`. A few genes can correlate negatively by
    chance, so the limit is stricter if `scale_stated`.
    """
    if not len(profile_ranks):
        return False
    [correlations] = _correlate_rows(mean_ranks, profile_ranks)
    standard_error = 1 / np.sqrt(mean_ranks.shape[1] - 1)
    limit = (
        max(MIN_PLATFORM_CORRELATION, 2.3 * standard_error)
        if scale_stated
        else 0.3 - standard_error / 2
    )
    lowest = correlations.min()
    return bool(lowest < -limit and -lowest > correlations.max() and has_profile(X))


def _rank_rows(X: Floats, targets: Floats) -> Floats:
    return _impute_gene_means(map_ranks_to_targets(X, targets))


def _impute_gene_means(ranks: Floats) -> Floats:
    if (is_missing := np.isnan(ranks)).any():
        ranks = np.where(is_missing, fill_missing_with_zero(compute_observed_mean(ranks)), ranks)
    return ranks


def _correlate_rows(first: Floats, second: Floats) -> Floats:
    return normalise_rows(first) @ normalise_rows(second).T
