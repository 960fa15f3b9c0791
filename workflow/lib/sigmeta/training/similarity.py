"""Statistical tests for samples that come from one patient. No test reads an outcome."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, combinations_with_replacement
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import bdtrc, stdtr

from sigmeta.preprocessing.moments import (
    compute_observed_moments,
    fill_missing_with_zero,
    normalise_rows,
    standardise_columns,
)
from sigmeta.stats.fdr import compute_fdr_threshold
from sigmeta.training.tight_groups import (
    NEAR_IDENTICAL_CORRELATION,
    TIGHT_CORRELATION,
    find_replicate_groups,
)
from sigmeta.utils.arrays import Array, Floats, Ints, Mask
from sigmeta.utils.graphs import label_components

type Pair = tuple[int, int]

ERROR_RATE = 0.01  # the significance level of each test in this module
REFERENCE_CORRELATION = 0.95  # of the replicate for which the power of the test is reported
# A cohort may hold this many classes or subtypes, even if the outcome has fewer classes.
MIN_CLUSTER_COUNT = 5

_MIN_CLASS_SIZE = 3  # samples; a study refuses a class with fewer patients
_MIN_PAIRED_FRACTION = 0.5  # of a cohort's rows, for a design of pairs to be linked
_MAX_GENE_COUNT = 2000  # the most variable genes, in which biology outweighs measurement noise
_MIN_GENE_COUNT = 20  # with fewer genes, unrelated samples reach correlations near 1
_RIDGE = 1e-3  # added to the diagonal of the correlation matrix, which duplicates make singular
_MAX_EIGENVALUE = 4.0  # times the mean eigenvalue: the upper edge for pure noise
_MAX_CORRELATION = 1 - 1e-6  # keeps Fisher's z finite
_MAX_DEGREES_OF_FREEDOM = 60  # keeps the null tail heavier than a Gaussian's in large cohorts
_MIN_T = 2.0  # a lower t statistic cannot reach `ERROR_RATE`, so its tail is not evaluated
_CHUNK_ROW_COUNT = 512  # bounds the memory of a similarity block


class _NullScale(NamedTuple):
    """The standard deviation of Fisher's z between different patients."""

    inflation: float  # times the observed standard deviation
    minimum: float


# Each null distribution, with the fraction of a cohort that must be linked under it. In real
# cohorts a narrower one also links batches and subtypes, but those cover only part of a cohort.
# The last value is the size of the smallest clique that is linked without that coverage.
_DESIGN_NULLS = (
    (_NullScale(inflation=1.4, minimum=0.12), 0.2, 3),
    (_NullScale(inflation=1.0, minimum=0.1), 0.5, 3),
    (_NullScale(inflation=1.0, minimum=0.05), 0.8, 4),
)
# An isolated cluster may be a rare tissue or subtype, so its null distribution is wider.
_ISOLATED_NULL = _NullScale(inflation=1.75, minimum=0.15)


class DeclaredPatients(NamedTuple):
    """Each row's patient ID, and the namespace in which the user declared it, or ""."""

    ids: Array
    scopes: Array

    def drop_contradicted_pairs(self, pairs: set[Pair]) -> set[Pair]:
        """Drop each connected component that has two declared patients of one namespace."""
        if not pairs:
            return pairs
        components = label_components(len(self.ids), pairs)
        first_ids: dict[tuple[int, str], str] = {}
        contradicted = {
            component
            for component, patient, scope in zip(components, self.ids, self.scopes, strict=True)
            if scope and first_ids.setdefault((component, scope), patient) != patient
        }
        return {pair for pair in pairs if components[pair[0]] not in contradicted}


@dataclass(frozen=True)
class Profiles:
    """Embeddings of the samples. In the first two, a dot product of rows is a correlation.

    Attributes
    ----------
    marginal : across genes that are standardised within each cohort, with the leading principal
        components shrunk, since those are the classes and subtypes.
    partial : conditional on all other samples. It is the more sensitive to a pair, but three or
        more replicates explain one another in it.
    standardised : the genes, standardised within each cohort.
    """

    marginal: Floats
    partial: Floats
    standardised: Floats

    @classmethod
    def embed_samples(cls, X: Floats, cohorts: Array) -> Self | None:
        """Return None if fewer than `_MIN_GENE_COUNT` variable genes are in every cohort."""
        if not (matrices := select_variable_genes(X, cohorts)):
            return None
        values, standardised = matrices
        marginal = _shrink_components(normalise_rows(standardised).astype(np.float32))
        partial = _whiten_rows(normalise_rows(values)).astype(np.float32)
        return cls(marginal, partial, standardised.astype(np.float32))


def select_variable_genes(X: Floats, cohorts: Array) -> tuple[Floats, Floats] | None:
    """Return the most variable genes' imputed values, and their z-scores within each cohort.

    Return None if fewer than `_MIN_GENE_COUNT` variable genes are in every cohort.
    """
    members = [np.flatnonzero(cohorts == name) for name in np.unique(cohorts)]
    means, scales = np.stack([compute_observed_moments(X[rows]) for rows in members], axis=1)
    variance = np.where(np.isfinite(means).all(axis=0), np.mean(scales**2, axis=0), 0)
    genes = np.argsort(-variance, kind="stable")[: min(_MAX_GENE_COUNT, np.sum(variance > 0))]
    if len(genes) < _MIN_GENE_COUNT:
        return None
    values = X.take(genes, axis=1).astype(float, copy=False)
    standardised = fill_missing_with_zero(
        standardise_columns(values, *compute_observed_moments(values))
    )
    for rows, mean, scale in zip(members, means[:, genes], scales[:, genes], strict=True):
        values[rows] = np.where(np.isnan(values[rows]), mean, values[rows])
        # Centring one or two samples on their own mean would erase their profiles.
        if len(rows) >= _MIN_CLASS_SIZE:
            standardised[rows] = standardise_columns(values[rows], mean, scale)
    return values, standardised


def _shrink_components(unit_rows: Floats) -> Floats:
    """Return unit-length principal component scores, with eigenvalues capped."""
    row_count, gene_count = unit_rows.shape
    is_wide = row_count <= gene_count
    eigenvalues, vectors = np.linalg.eigh(
        unit_rows @ unit_rows.T if is_wide else unit_rows.T @ unit_rows
    )
    scores = vectors * np.sqrt(eigenvalues.clip(0)) if is_wide else unit_rows @ vectors
    limit = _MAX_EIGENVALUE * max(1, row_count / gene_count)
    scores *= np.sqrt(limit / eigenvalues.clip(limit))
    return scores / np.linalg.norm(scores, axis=1, keepdims=True).clip(_RIDGE)


def _whiten_rows(unit_rows: Floats) -> Floats:
    """Return rows whose dot products are the ridge partial correlations of `unit_rows`."""
    if len(unit_rows) < unit_rows.shape[1]:  # a square matrix with the same dot products
        unit_rows = np.linalg.qr(unit_rows.T, mode="r").T
    factor = np.linalg.cholesky(unit_rows.T @ unit_rows + _RIDGE * np.eye(unit_rows.shape[1]))
    whitened = solve_triangular(factor, unit_rows.T, lower=True).T
    return whitened / np.sqrt(1 - np.vecdot(whitened, whitened))[:, None]


@dataclass(frozen=True)
class _Neighbours:
    """Rows against one cohort, in one embedding. Column k is the hypothesis of k + 1 replicates."""

    rows: Ints
    targets: Ints  # (rows, ranks): the most similar first
    z: Floats  # (rows, ranks + 1): Fisher's z of their correlations
    mean: Floats  # (rows, ranks): of z over all less similar samples of the cohort
    deviation: Floats  # (rows, ranks): the standard error of a new z about that mean
    degrees_of_freedom: Ints  # (ranks,)

    def compute_p_values(self, null: _NullScale) -> Floats:
        """Return P(z > z[k] | z > z[k + 1]), with Bonferroni weights whose inverses sum to 1."""
        ranks = np.arange(1, self.z.shape[1])
        return self._compute_tail_ratio(self.z[:, :-1], self.z[:, 1:], null) * ranks * (ranks + 1)

    def compute_reference_p_values(self) -> Floats:
        """Return each row's p value, had it one more neighbour at `REFERENCE_CORRELATION`."""
        reference = np.full(self.mean.shape, -np.inf)
        reference[:, 0] = np.arctanh(REFERENCE_CORRELATION)
        return 2 * self._compute_tail_ratio(reference, self.z[:, :-1], _ISOLATED_NULL)[:, 0]

    def _compute_tail_ratio(self, upper: Floats, lower: Floats, null: _NullScale) -> Floats:
        scale = (null.inflation * self.deviation).clip(null.minimum)
        t = (np.stack([upper, lower]) - self.mean) / scale
        row, rank = np.nonzero(t[0] > _MIN_T)
        ratio = np.ones(upper.shape)
        ratio[row, rank] = np.divide(*stdtr(self.degrees_of_freedom[rank], -t[:, row, rank]))
        return ratio

    def select_pairs(self, is_significant: Mask) -> set[Pair]:
        """Pair each row with its neighbours up to the last significant rank."""
        is_replicate = np.logical_or.accumulate(is_significant[:, ::-1], axis=1)[:, ::-1]
        pairs = np.column_stack([self.rows[is_replicate.nonzero()[0]], self.targets[is_replicate]])
        return set(map(tuple, np.sort(pairs).tolist()))


def find_replicates(
    profiles: Profiles, cohorts: Array, class_count: int, declared: DeclaredPatients
) -> tuple[set[Pair], Mask]:
    """Return the pairs of replicate rows, and a mask of the rows for which the test has power.

    A row's k nearest neighbours are its replicates if the gap to the next one is too large for a
    t distribution fitted to its other correlations. Two procedures use that test:

    - Isolated replicates: Bonferroni over the study, under `_ISOLATED_NULL`.
    - A replicated design: Benjamini-Hochberg within a cohort or a pair of cohorts. It counts only
      if it finds more than `cluster_count` groups, since fewer could be classes or subtypes, or
      if it splits most of the cohort into pairs, which are too small to be classes. Where
      the groups cover too little of the cohort, see `_select_clique_pairs`.

    Groups that are too large for that test are found by `find_replicate_groups`. Only isolated or
    near-identical replicates override `declared`.
    """
    members = [np.flatnonzero(cohorts == name) for name in np.unique(cohorts)]
    cluster_count = max(MIN_CLUSTER_COUNT, class_count)
    bonferroni_limit = ERROR_RATE / (2 * len(cohorts) * len(members))  # 2 embeddings
    pairs = {
        pair
        for rows in members
        for pair in _find_tight_pairs(profiles, rows, cluster_count, declared)
    }
    has_power = np.zeros(len(cohorts), bool)
    for first, second in combinations_with_replacement(members, 2):
        tests = [*_find_neighbours(profiles, first, second, cluster_count)]
        if first is not second:
            tests += _find_neighbours(profiles, second, first, cluster_count)
        for test in tests:
            pairs |= test.select_pairs(test.compute_p_values(_ISOLATED_NULL) <= bonferroni_limit)
            # Power requires that triplicates are tested too, and not only pairs.
            if first is second and test.targets.shape[1] > 1:
                has_power[test.rows] |= test.compute_reference_p_values() <= bonferroni_limit
        for null, min_fraction, min_size in _DESIGN_NULLS:
            design_pairs = _find_design_pairs(tests, null)
            design_pairs = declared.drop_contradicted_pairs(design_pairs) | {
                (a, b)
                for a, b in design_pairs
                if np.vecdot(*normalise_rows(profiles.standardised[[a, b]]))
                > NEAR_IDENTICAL_CORRELATION
            }
            if not design_pairs:
                continue
            components = label_components(len(cohorts), design_pairs)
            sizes = np.bincount(components)
            fraction = max(np.isin(rows, list(design_pairs)).mean() for rows in (first, second))
            is_paired = (
                sizes.max() < _MIN_CLASS_SIZE <= np.sum(sizes > 1)
                and fraction > _MIN_PAIRED_FRACTION
            )
            if (is_paired or np.sum(sizes > 1) > cluster_count) and fraction > min_fraction:
                pairs |= design_pairs
            else:
                pairs |= _select_clique_pairs(design_pairs, components, min_size, class_count)
    return pairs, has_power


def _select_clique_pairs(
    pairs: set[Pair], components: Ints, min_size: int, class_count: int
) -> set[Pair]:
    """Return the components in which all rows are paired, if they outnumber the classes."""
    sizes = np.bincount(components)
    pair_counts = np.bincount(components[[a for a, _ in pairs]], minlength=len(sizes))
    is_clique = (sizes >= min_size) & (pair_counts == sizes * (sizes - 1) // 2)
    if is_clique.sum() <= class_count:
        return set()
    return {(a, b) for a, b in pairs if is_clique[components[a]]}


def _find_tight_pairs(
    profiles: Profiles, rows: Ints, cluster_count: int, declared: DeclaredPatients
) -> set[Pair]:
    """Pair the `rows` of one cohort in near-identical groups, or in numerous tight groups."""
    near_identical, tight = (
        find_replicate_groups(profiles.standardised[rows], correlation, cluster_count)
        for correlation in (NEAR_IDENTICAL_CORRELATION, TIGHT_CORRELATION)
    )
    near_identical_pairs, tight_pairs = (
        {pair for group in groups for pair in combinations(rows[group].tolist(), 2)}
        for groups in (near_identical, tight if len(tight) > cluster_count else [])
    )
    return near_identical_pairs | declared.drop_contradicted_pairs(tight_pairs)


def _find_design_pairs(tests: list[_Neighbours], null: _NullScale) -> set[Pair]:
    p_values = [test.compute_p_values(null) for test in tests]
    limit = compute_fdr_threshold([p for table in p_values for p in table.min(axis=1)], ERROR_RATE)
    return {
        pair
        for test, table in zip(tests, p_values, strict=True)
        for pair in test.select_pairs(table <= limit)
    }


def _find_neighbours(
    profiles: Profiles, rows: Ints, targets: Ints, cluster_count: int
) -> Iterator[_Neighbours]:
    candidate_count = len(targets) - (rows is targets)
    if candidate_count < _MIN_CLASS_SIZE:
        return
    # A group with 1 / cluster_count of its cohort could be a class, and is not tested.
    group_rank = max((len(targets) - 1) // cluster_count - (rows is targets), 1)
    for embedding, max_rank in ((profiles.partial, 1), (profiles.marginal, group_rank)):
        target_values = embedding[targets].T
        null_counts = candidate_count - np.arange(1, max_rank + 1)
        for chunk in np.array_split(rows, -(-len(rows) // _CHUNK_ROW_COUNT)):
            block = (embedding[chunk] @ target_values).clip(-_MAX_CORRELATION, _MAX_CORRELATION)
            block[chunk[:, None] == targets] = -1
            order = np.argsort(-block, axis=1)[:, :candidate_count]
            z = np.arctanh(np.take_along_axis(block, order, axis=1), dtype=float)
            sums, squares = (np.cumsum(z[:, ::-1] ** n, axis=1)[:, null_counts - 1] for n in (1, 2))
            variance = (squares - sums**2 / null_counts).clip(0) / (null_counts - 1)
            # The median row's variance is a lower bound, so that none is small by chance. That
            # counts as a second estimate in the degrees of freedom.
            variance = np.maximum(variance, np.median(variance, axis=0))
            yield _Neighbours(
                chunk,
                targets[order[:, :max_rank]],
                z[:, : max_rank + 1].copy(),
                sums / null_counts,
                np.sqrt(variance * (1 + 1 / null_counts)),
                np.minimum(2 * (null_counts - 1), _MAX_DEGREES_OF_FREEDOM),
            )


def compute_id_p_value(
    similarity: Floats, is_same_id: Mask, cluster_count: int
) -> tuple[float, float]:
    """Return the p value that equal IDs in two cohorts are unrelated, and its lowest possible.

    The matrices have a row for each shared ID, and a column for each sample of the other cohort.
    The test is binomial, on the rows whose most similar column has their ID. Unrelated cohorts may
    be numbered in the same order of classes, so under the null hypothesis that column is any of
    the row's class.
    """
    row_count = len(similarity)
    match_count = is_same_id[np.arange(row_count), similarity.argmax(axis=1)].sum()
    probability = max(
        is_same_id.mean(), min(cluster_count * is_same_id.mean(), 1 / _MIN_CLASS_SIZE)
    )
    return float(bdtrc(match_count - 1, row_count, probability)), float(probability**row_count)
