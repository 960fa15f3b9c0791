"""Detection of non-sample columns: secondary measurements of each sample, and gene statistics."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from sigmeta.cohorts.non_expression.names import get_name_patterns
from sigmeta.cohorts.non_expression.summaries import find_summary_columns
from sigmeta.utils.arrays import Floats, Mask

_MAX_SAMPLED_GENE_COUNT = 2000
_MIN_GENE_COUNT = 5
_REFERENCE_CANDIDATE_COUNT = 15  # columns that are tried as the typical sample
_COMPARED_COLUMN_COUNT = 60  # columns that vote for each of those
_NON_EXPRESSION_VOTE_DIVISOR = 2.5  # for a candidate that resembles p-values, flags or bead counts
# A range is wide if its upper quantile is this many times the lower one, or the floor if higher.
_RANGE_QUANTILES, _MIN_RANGE_RATIO, _RANGE_FLOOR = (0.25, 0.99), 5, 4
# Two samples of n values from one distribution have a mean KS statistic of about 1.2 / sqrt(n).
_KS_ALLOWANCE_FACTOR, _MAX_KS_ALLOWANCE = 1.2, 0.35
_HIGH_CORRELATION, _LOW_CORRELATION = 0.6, 0.3  # rank correlations
_MAX_EXPRESSION_MEDIAN = 1e6  # a higher median indicates genomic coordinates
_EQUAL_RANK_CORRELATION = 0.9999  # above it, two columns are one measurement on two scales
_MAX_SIMILAR_KS_DISTANCE = 0.6
_MAX_UNCORRELATED_KS_DISTANCE = 0.15  # for an uncorrelated column to remain a sample
_MAX_INTEGER_FRACTION_DIFFERENCE = 0.75  # between two columns of one number type
# Fractions of integers among the nonzero values, above which a column may be counts, and is counts.
_POSSIBLE_COUNT_INTEGER_FRACTION, _COUNT_INTEGER_FRACTION = 0.3, 0.6
_MIN_PRIMARY_MAGNITUDE_RATIO = 3  # of the expression columns to any other measurement


@dataclass(frozen=True)
class _Column:
    """The values of one candidate sample, of shape (n_sampled_genes,)."""

    values: Floats

    @cached_property
    def sorted(self) -> Floats:
        return np.sort(self.values[np.isfinite(self.values)])

    @cached_property
    def ranks(self) -> Floats:
        """The ranks, centred and with unit norm, so that dot products are correlations."""
        ranks = self.sorted.searchsorted(self.values) + self.sorted.searchsorted(
            self.values, "right"
        )
        centred = np.where(np.isfinite(self.values), ranks - len(self.sorted), 0.0)
        return centred / max(np.linalg.norm(centred), 1e-12)

    @cached_property
    def integer_fraction(self) -> float:
        nonzero = self.sorted[self.sorted != 0]
        return float(np.mean(nonzero == nonzero.round())) if nonzero.size else np.nan

    @property
    def is_blank(self) -> bool:
        return not self.sorted.any()

    @property
    def mean_magnitude(self) -> float:
        return float(abs(self.sorted).mean())

    @property
    def has_wide_range(self) -> bool:
        """Whether the range exceeds that of a flag or a bead count."""
        low, high = np.quantile(self.sorted, _RANGE_QUANTILES)
        return bool(high > _MIN_RANGE_RATIO * max(low, _RANGE_FLOOR))

    def compute_ks_distance(self, other: _Column) -> float:
        """Return the Kolmogorov-Smirnov statistic, minus an allowance for sampling error."""
        pooled = np.concatenate([self.sorted, other.sorted])
        first_cdf, second_cdf = (
            np.searchsorted(values, pooled, "right") / len(values)
            for values in (self.sorted, other.sorted)
        )
        allowance = min(_KS_ALLOWANCE_FACTOR / np.sqrt(len(pooled) / 2), _MAX_KS_ALLOWANCE)
        return float(abs(first_cdf - second_cdf).max() - allowance)

    def has_same_number_type(self, other: _Column) -> bool:
        return (
            not abs(self.integer_fraction - other.integer_fraction)
            > _MAX_INTEGER_FRACTION_DIFFERENCE
        )

    def is_similar_to(self, other: _Column) -> bool:
        # Library sizes differ, so counts are compared by rank correlation only.
        are_correlated_counts = (
            min(self.integer_fraction, other.integer_fraction) > _POSSIBLE_COUNT_INTEGER_FRACTION
            and self.ranks @ other.ranks > _HIGH_CORRELATION
        )
        return self.has_same_number_type(other) and bool(
            are_correlated_counts or self.compute_ks_distance(other) < _MAX_SIMILAR_KS_DISTANCE
        )


def find_non_samples(values: pd.DataFrame) -> tuple[Mask, Mask]:
    """Return masks of the rows that are certainly not samples, and of the ambiguous rows.

    `values` is samples by genes. A failed array is kept for sample QC: it is blank, or its name has
    the same pattern as the others.
    """
    sampled_values = np.ascontiguousarray(
        values.iloc[:, :: 1 + values.shape[1] // _MAX_SAMPLED_GENE_COUNT]
    )
    columns = {name: _Column(row) for name, row in zip(values.index, sampled_values, strict=True)}
    columns = {
        name: column
        for name, column in columns.items()
        if len(column.sorted) >= _MIN_GENE_COUNT and not column.is_blank
    }
    non_samples, ambiguous = _find_secondary_measurements(columns)
    if not ambiguous:
        outliers, ambiguous = _find_outlier_columns(
            {name: column for name, column in columns.items() if name not in non_samples}
        )
        non_samples += outliers
    return values.index.isin(non_samples), values.index.isin(ambiguous)


def _find_secondary_measurements(columns: dict[str, _Column]) -> tuple[list[str], list[str]]:
    """Return the non-sample and the ambiguous names, if each sample has several columns.

    Of groups of columns such as S1 and S1_FPKM, only one measurement is expression.
    """
    groups = _group_columns_by_affix(list(columns))
    if len(groups) < 2:
        return [], []
    pairs = list(combinations(groups, 2))

    def have_equal_ranks(a: list[str], b: list[str]) -> bool:
        return all(
            columns[i].ranks @ columns[j].ranks > _EQUAL_RANK_CORRELATION
            for i, j in zip(a, b, strict=True)
        )

    def have_similar_values(a: list[str], b: list[str]) -> bool:
        return any(columns[i].is_similar_to(columns[j]) for i, j in zip(a, b, strict=True))

    # Groups with similar values are tissues or visits, so their affixes are uninformative.
    is_same_measurement = [
        have_similar_values(a, b) and not have_equal_ranks(a, b) for a, b in pairs
    ]
    if all(is_same_measurement) or (any(is_same_measurement) and len(groups[0]) == 1):
        return [], []
    candidates = [group for group in groups if _may_be_expression(columns[group[0]])]
    candidates.sort(key=lambda group: -np.median([columns[name].mean_magnitude for name in group]))
    count_groups = [
        group
        for group in candidates
        if columns[group[0]].integer_fraction > _COUNT_INTEGER_FRACTION
    ]
    if not candidates:
        return [], []
    primary, *others = candidates
    if len(count_groups) == 1:
        primary = count_groups[0]
    elif not all(
        have_equal_ranks(primary, group)
        or _MIN_PRIMARY_MAGNITUDE_RATIO * columns[group[0]].mean_magnitude
        < columns[primary[0]].mean_magnitude
        for group in others
    ):
        return [], [name for group in candidates for name in group]
    return [name for group in groups if group is not primary for name in group], []


def _may_be_expression(column: _Column) -> bool:
    """Return whether `column` may be expression, and not a p-value, a flag or a bead count."""
    is_in_unit_interval = column.sorted[0] >= 0 and column.sorted[-1] <= 1
    return not is_in_unit_interval and (column.has_wide_range or column.integer_fraction < 1)


def _group_columns_by_affix(names: list[str]) -> list[list[str]]:
    """Return the largest grid of stems by prefixes or suffixes, as a list of names per affix."""
    names_by_affix: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for name in names:
        for separator in re.finditer(r"[\W_]+", name):
            before, after = name[: separator.start()], name[separator.end() :]
            names_by_affix["", after][before] = names_by_affix[before, ""][after] = name
    grids: dict[tuple[bool, frozenset[str]], list[list[str]]] = defaultdict(list)
    for (prefix, suffix), members in names_by_affix.items():
        if re.search(r"[^\W\d_]", prefix + suffix):
            group = [members[stem] for stem in sorted(members)]
            grids[bool(prefix), frozenset(members)].append(group)
    for (_, stems), grid in grids.items():
        if stems <= set(names):
            grid.insert(0, sorted(stems))

    def compute_grid_sort_key(grid: list[list[str]]) -> tuple[int, int]:
        # Samples are numbered and measurements are named, so the affixes must differ in letters.
        pattern_count = len(set(get_name_patterns(pd.Index([group[0] for group in grid]))))
        return len(grid[0]) * pattern_count * (pattern_count > 1), len(grid[0])

    best = max(grids.values(), key=compute_grid_sort_key, default=[])
    return best if best and 2 * compute_grid_sort_key(best)[0] > len(names) else []


def _find_outlier_columns(columns: dict[str, _Column]) -> tuple[list[str], list[str]]:
    """Return the non-sample and the ambiguous names among the outlying columns.

    An outlier differs from the largest group of similar columns in both values and name pattern.
    """
    names = pd.Index(list(columns), dtype=str)
    pattern_by_name = dict(zip(names, get_name_patterns(names), strict=True))
    plausible_names = [
        name
        for name, column in columns.items()
        if np.median(column.sorted) < _MAX_EXPRESSION_MEDIAN
    ]
    if len(set(pattern_by_name.values())) < 2 or not plausible_names:
        return [], []
    reference_candidates = plausible_names[
        :: 1 + len(plausible_names) // _REFERENCE_CANDIDATE_COUNT
    ]
    comparison_names = plausible_names[:: 1 + len(plausible_names) // _COMPARED_COLUMN_COUNT]

    def score_reference_candidate(name: str) -> float:
        column = columns[name]
        similar_count = sum(column.is_similar_to(columns[other]) for other in comparison_names)
        votes = similar_count + sum(
            pattern_by_name[other] == pattern_by_name[name] for other in comparison_names
        )
        return votes if _may_be_expression(column) else votes / _NON_EXPRESSION_VOTE_DIVISOR

    reference_name = max(reference_candidates, key=score_reference_candidate)
    group = [name for name in names if columns[name].is_similar_to(columns[reference_name])]
    profile = _Column(np.median([columns[name].ranks for name in group], axis=0)).ranks
    correlations = {name: column.ranks @ profile for name, column in columns.items()}
    if len(group) > 2 and np.median([correlations[name] for name in group]) > _HIGH_CORRELATION:
        group = [
            name
            for name in group
            if correlations[name] > _LOW_CORRELATION
            or columns[name].compute_ks_distance(columns[reference_name])
            < _MAX_UNCORRELATED_KS_DISTANCE
        ]
    sample_patterns = {pattern_by_name[name] for name in group}
    outliers = [name for name in names if pattern_by_name[name] not in sample_patterns]
    possible_samples = [
        name for name in outliers if name in plausible_names and _may_be_expression(columns[name])
    ]
    if len(group) == 1 and possible_samples:
        return [name for name in outliers if name not in possible_samples], [
            reference_name,
            *possible_samples,
        ]
    # A column that correlates with the samples may be a sample on another scale.
    ambiguous = [
        name
        for name in possible_samples
        if correlations[name] > _HIGH_CORRELATION
        and columns[name].has_same_number_type(columns[reference_name])
    ]
    non_samples = [name for name in outliers if name not in ambiguous]
    return non_samples + find_summary_columns(
        {name: columns[name].values for name in group}, pattern_by_name
    ), ambiguous
