"""Recognising a training sample without storing its name or its values.

A fingerprint holds the signs of random contrasts of a sample's deviations from its cohort's mean.
The distance between two fingerprints is the fraction of signs that differ.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from sigmeta.preprocessing.feature_transforms import MIN_GENES_TO_RANK
from sigmeta.preprocessing.moments import (
    compute_observed_mean,
    compute_observed_moments,
    fill_missing_with_zero,
    standardise_columns,
)
from sigmeta.preprocessing.ranks import map_ranks_to_targets
from sigmeta.stats.fdr import compute_fdr_threshold
from sigmeta.utils.arrays import Array, Floats, Ints, Mask

FALSE_DISCOVERY_RATE = 0.01  # also the probability of any match in a cohort of new samples
MIN_POWER = 0.9  # below it, the absence of a match is no evidence

_CONTRAST_COUNT = 1024  # in each of two blocks: well-expressed genes, then the signature's
_GENES_PER_CONTRAST = 3  # the fewest whose zero-sum contrasts are not all parallel
_MIN_FIRST_BLOCK_COUNT = 128  # usable contrasts, with which the second block is not needed
_MIN_SHARED_COUNT = 32  # contrasts of two samples, below which their distance is that of chance
_NEIGHBOUR_COUNT = 30  # the nearest stored samples, which estimate the null distribution
_MAX_COPY_COUNT = 3  # technical replicates of one sample among the stored samples
_MIN_DISTANCE_RATIO = 1.5  # next sample to match; two members of a rare subtype stay below it
_ROUNDING_DISTANCE = 0.003  # of a copy whose noise is 1% of a gene's standard deviation
_MAX_SUBSAMPLE_SIZE = 200  # samples that estimate power or covariances, to bound time and memory


class Matches(NamedTuple):
    """The result of comparing new samples with stored fingerprints."""

    cohort: Ints  # for each sample, the cohort index of the stored sample that it matches, or -1
    power: float  # of detecting every copy; with no match, one copy or a batch-corrected subset


@dataclass(frozen=True)
class Fingerprints:
    """Arrays with a gene axis cover `gene_indices` only."""

    gene_indices: Ints  # among the model's genes
    contrast_genes: Ints  # (contrasts, 3), as indices into `gene_indices`
    contrast_weights: Floats  # (contrasts, 3); rows sum to 0, which cancels a sample's offset
    cohort: Ints  # (samples,)
    signs: Array  # (samples, contrasts): 0 where a value is missing
    checksums: Floats  # (samples,), which detect exact copies however few the genes are
    mean: Floats  # (cohorts, genes)
    scale: Floats  # (cohorts, genes)
    quantiles: Floats  # (cohorts, genes): the mean sorted sample, in the order of `mean`

    @classmethod
    def fit(cls, X: Floats, cohort: Ints, in_signature: Mask) -> Self:
        """`X` has the values of the model's genes, and `cohort` numbers its rows' from 0."""
        rng, gene_count = np.random.default_rng(0), X.shape[1]
        # Well-expressed genes are seldom tied, and keep their order under another normalisation.
        expressed_genes = np.argsort(-compute_observed_mean(X), kind="stable")
        expressed_genes = expressed_genes[: max(gene_count // 2, MIN_GENES_TO_RANK)]
        contrasts = [
            rng.choice(genes, _GENES_PER_CONTRAST, replace=False)
            for genes in (expressed_genes, np.flatnonzero(in_signature))
            if len(genes) >= _GENES_PER_CONTRAST
            for _ in range(_CONTRAST_COUNT)
        ]
        gene_indices, contrast_genes = np.unique(
            np.array(contrasts, int).reshape(-1, _GENES_PER_CONTRAST), return_inverse=True
        )
        means = np.array([compute_observed_mean(X[cohort == index]) for index in np.unique(cohort)])
        rows = slice(None, None, 1 + len(X) // _MAX_SUBSAMPLE_SIZE)
        deviations = fill_missing_with_zero((X[rows] - means[cohort[rows]])[:, gene_indices])
        weights = _draw_weights(deviations, contrast_genes, rng)
        no_signs, no_moments = (
            np.empty((0, len(weights)), np.int8),
            np.empty((0, len(gene_indices))),
        )
        fingerprints = cls(
            gene_indices,
            contrast_genes,
            weights,
            np.empty(0, int),
            no_signs,
            np.empty(0),
            *[no_moments] * 3,
        )
        for index in np.unique(cohort):
            fingerprints = fingerprints.add_cohort(X[cohort == index])
        return fingerprints

    def add_cohort(self, X: Floats) -> Self:
        """Return a copy that also has the samples of `X`, under the next cohort index."""
        values = X[:, self.gene_indices]
        mean, scale = compute_observed_moments(values)
        imputed = np.where(np.isnan(values), mean, values)
        quantiles = np.sort(imputed).mean(axis=0)[np.argsort(np.argsort(mean))]
        return replace(
            self,
            cohort=np.append(self.cohort, np.full(len(X), len(self.mean))),
            signs=np.vstack([self.signs, self._compute_signs(values - mean).astype(np.int8)]),
            checksums=np.append(self.checksums, _compute_checksums(X)),
            mean=np.vstack([self.mean, mean]),
            scale=np.vstack([self.scale, scale]),
            quantiles=np.vstack([self.quantiles, quantiles]),
        )

    def find_matches(self, X: Floats) -> Matches:
        """Test each row of `X` for being a copy of a stored sample, at `FALSE_DISCOVERY_RATE`."""
        values, is_exact = X[:, self.gene_indices], match_checksums(X, self.checksums)
        is_usable = np.isfinite(values).mean(axis=0)[self.contrast_genes].min(axis=1) >= 0.5
        if is_usable[:_CONTRAST_COUNT].sum() >= _MIN_FIRST_BLOCK_COUNT:
            is_usable[_CONTRAST_COUNT:] = False
        stored_signs = self.signs[:, is_usable].astype(np.float32)

        by_cohort = [
            [
                _compute_distances(
                    self._compute_signs(deviations)[:, is_usable],
                    stored_signs[self.cohort == index],
                )
                for deviations in self._generate_deviations(values, index)
            ]
            for index in range(len(self.mean))
        ]
        distances = np.concatenate(by_cohort, axis=-1)  # (transformations, rows, stored samples)
        p_values = np.array([_compute_p_values(matrix) for matrix in distances])
        distances = distances[p_values.argmin(axis=0), np.arange(len(X))]
        row_p_values = len(p_values) * p_values.min(axis=0)
        is_match = row_p_values <= compute_fdr_threshold(row_p_values, FALSE_DISCOVERY_RATE)
        nearest = np.where(is_exact.any(axis=1), is_exact.argmax(axis=1), distances.argmin(axis=1))

        # Undetected copies would be as noisy as the detected ones.
        copy_distance = distances[is_match].min(axis=1).max(initial=_ROUNDING_DISTANCE)
        threshold = FALSE_DISCOVERY_RATE * (1 + is_match.sum()) / len(X) / len(p_values)
        power = np.mean(_simulate_p_values(stored_signs, copy_distance) <= threshold)
        if is_match.any():
            power **= is_match.sum()  # the probability that so many copies are all detected
        else:
            # In a batch-corrected subset, the error of each gene's mean and scale is added noise.
            subset_distance = np.arctan(np.sqrt(1.5 / len(X))) / np.pi
            subset_power = np.mean(_simulate_p_values(stored_signs, subset_distance) <= threshold)
            power = min(power, 1 - (1 - subset_power) ** len(X))
        cohort = np.where(is_match | is_exact.any(axis=1), self.cohort[nearest], -1)
        return Matches(cohort, float(power))

    def _generate_deviations(self, values: Floats, cohort_index: int) -> Iterator[Floats]:
        """Yield deviations from a cohort's mean, undoing each possible transformation in turn."""
        mean = self.mean[cohort_index]
        yield values - mean  # rounding, or an offset for each sample
        yield values - compute_observed_mean(values)  # an offset for each gene
        yield (
            standardise_columns(values, *compute_observed_moments(values))
            * self.scale[cohort_index]
        )
        if np.isfinite(values).any(axis=0).sum() >= MIN_GENES_TO_RANK:  # monotone within a sample
            measured = np.where(np.isnan(mean), np.nan, values)
            yield map_ranks_to_targets(measured, self.quantiles[cohort_index]) - mean

    def _compute_signs(self, deviations: Floats) -> Floats:
        contrasts = np.vecdot(deviations[:, self.contrast_genes], self.contrast_weights)
        return np.sign(fill_missing_with_zero(contrasts)).astype(np.float32)


def _draw_weights(deviations: Floats, contrast_genes: Ints, rng: np.random.Generator) -> Floats:
    """Draw zero-sum weights that are isotropic after whitening, so correlated genes add power."""
    basis = np.array([[1, 1], [-1, 1], [0, -2]]) / np.sqrt([2, 6])
    contrasts = deviations[:, contrast_genes] @ basis
    scatter = np.einsum("sci,scj->cij", contrasts, contrasts) + 1e-9 * np.eye(2)
    directions = rng.normal(size=(len(scatter), 2, 1))
    return np.linalg.solve(np.linalg.cholesky(scatter).mT, directions)[..., 0] @ basis.T


def match_checksums(X: Floats, checksums: Floats) -> Mask:
    """Return a (rows, checksums) mask of the rows of `X` that are exact copies."""
    return np.isclose(_compute_checksums(X)[:, None], checksums, rtol=1e-10, atol=0)


def _compute_checksums(X: Floats) -> Floats:
    weights = 2 + np.cos(np.arange(X.shape[1]))
    return np.array([np.nansum(row * weights) for row in X])


def _compute_distances(signs: Floats, stored_signs: Floats) -> Floats:
    """Return the fraction of signs that differ, with a pseudo-count that keeps it positive."""
    shared_count = abs(signs) @ abs(stored_signs).T
    mismatch_count = (shared_count - signs @ stored_signs.T) / 2
    distances = (mismatch_count + 1) / (shared_count + 2)
    return np.where(shared_count >= _MIN_SHARED_COUNT, distances, 0.5)


def _compute_p_values(distances: Floats) -> Floats:
    """Test whether each row's smallest distances are outliers among its nearest neighbours'.

    For a new sample with sorted distances d, the spacings j * log(d[j + 1] / d[j]) are
    asymptotically independent and exponential, with a rate that is the data's local dimension.
    One spacing over the mean of k others then has an F(2, 2k) distribution, whatever that rate is.
    """
    nearest = np.sort(distances, axis=1)[:, : _NEIGHBOUR_COUNT + 1].astype(float)
    log_ratios = np.diff(np.log(nearest), axis=1)
    spacings = log_ratios * np.arange(1, nearest.shape[1])
    tested_count = np.clip(spacings.shape[1] // 4, 1, _MAX_COPY_COUNT)
    null_spacings = spacings[:, tested_count:]
    null_sum = null_spacings.sum(axis=1, keepdims=True)
    p_values = (null_sum / (null_sum + spacings[:, :tested_count] + 1e-300)) ** null_spacings.shape[
        1
    ]
    is_separated = (log_ratios[:, :tested_count] >= np.log(_MIN_DISTANCE_RATIO)) & (null_sum > 0)
    return np.min(tested_count * p_values, axis=1, where=is_separated, initial=1.0)


def _simulate_p_values(stored_signs: Floats, copy_distance: float) -> Floats:
    """Return the p-values of stored samples with a fraction `copy_distance` of signs inverted."""
    copies = stored_signs[:: 1 + len(stored_signs) // _MAX_SUBSAMPLE_SIZE]
    is_inverted = np.random.default_rng(0).random(copies.shape) < copy_distance
    copies = np.where(is_inverted, -copies, copies)
    return _compute_p_values(_compute_distances(copies, stored_signs))
