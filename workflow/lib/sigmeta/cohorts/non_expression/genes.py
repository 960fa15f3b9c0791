"""Detection of clinical variables among a table's genes, by name, values and position."""

import re

import numpy as np
import pandas as pd

from sigmeta.cohorts.genes import ID_PATTERNS
from sigmeta.cohorts.non_expression.names import get_name_patterns
from sigmeta.formats.hgnc import get_known_symbols
from sigmeta.utils.arrays import Floats, Mask
from sigmeta.utils.text import MISSING_VALUE_TOKENS
from sigmeta.utils.validation import MAX_LOG2_VALUE

_ID_PATTERN = "|".join(
    [*ID_PATTERNS.values(), r"(?!.*([a-z]{3}|[\s_]))(?:\D*\d){4}.*", r".*(?://|\|).*"]
)
_WORD_PATTERN = r"[a-z]{3}|[\s_]"
_PHRASE_PATTERN = r"^[a-z]+$|[A-Za-z]{2}[\s_.][A-Za-z(]{2}"  # excludes old names such as OSTalpha
_MIN_SERIES_SIZE = 4  # names with one pattern, from which they are a numbered series
_NAMES_PER_SERIES_MEMBER = 10  # a series with 1 in this many names is a kind of gene ID
# Unrecognised names are few up to this count, or up to 1 in this many names.
_MAX_FEW_NAME_COUNT, _NAMES_PER_FEW_NAME = 10, 500
_MIN_ARRAY_GENE_COUNT = 200  # a smaller table is a targeted panel
_MAX_SAMPLED_GENE_COUNT = 2000
_MAX_WORD_FRACTION = 0.1  # of the reference genes' names; above it, words are uninformative
_EDGE_COLUMN_COUNT = 20  # at each end of the table, whose values are tested whatever their names
_MAX_INTEGER_PROBABILITY = 1e-4  # that a gene's nonzero values are all integers by chance
_MIN_REFERENCE_COUNT_FOR_SIGN = 50  # non-negative genes, from which a negative value is atypical
# A number type is rare below this fraction of the reference genes, or below this count of them.
_MAX_RARE_FRACTION, _MAX_RARE_COUNT = 0.01, 1.5
_LOG_SCALE_QUANTILE = 0.98  # of the reference genes' maxima; below MAX_LOG2_VALUE in a log table
_MIN_NON_LOG_VALUE = 2 * MAX_LOG2_VALUE  # above it, a column of a log table is not expression
_LOW_QUANTILE, _HIGH_QUANTILE = 0.01, 0.99  # bound the reference genes' usual means and SDs
_OUTLIER_SD_RATIO = 3  # times the 99th percentile of the reference genes' standard deviations
_MIN_SORTED_FRACTION = 0.9  # of adjacent pairs of names, in an alphabetical table


def find_non_genes(values: pd.DataFrame, samples_in_rows: bool) -> tuple[Mask, Mask]:
    """Return masks of the columns that are certainly not genes, and of the ambiguous columns.

    `values` is samples by genes. `samples_in_rows` is the orientation of the file.
    """
    names = values.columns
    pattern_codes = pd.factorize(get_name_patterns(names))[0]
    name_pattern_counts = np.bincount(pattern_codes)[pattern_codes]
    is_symbol = np.array(
        [*map(get_known_symbols().__contains__, names.str.upper().str.replace(".", "-").tolist())],
        bool,
    )
    is_known_gene = (
        is_symbol
        | (name_pattern_counts >= max(_MIN_SERIES_SIZE, len(names) / _NAMES_PER_SERIES_MEMBER))
        | names.str.lower().isin(MISSING_VALUE_TOKENS)
    )
    is_known_gene[~is_known_gene] = [
        bool(re.fullmatch(_ID_PATTERN, name)) for name in names[~is_known_gene].tolist()
    ]
    are_names_informative = 2 * is_known_gene.sum() >= len(names)
    reference_indices = np.flatnonzero(is_known_gene | (not are_names_informative))[
        :: 1 + len(names) // _MAX_SAMPLED_GENE_COUNT
    ]

    has_rare_name = ~is_known_gene & (name_pattern_counts < _MIN_SERIES_SIZE)
    is_searched = has_rare_name.copy()  # words in other names have no effect
    is_searched[reference_indices] = True
    has_words = _search_names(names.str.replace("orf", ""), _WORD_PATTERN, is_searched)
    if has_words[reference_indices].mean() > _MAX_WORD_FRACTION:
        # Mouse symbols contain lowercase letters and probe IDs contain underscores, but neither
        # starts with three lowercase letters.
        has_words = _search_names(names, r"^[a-z]{3}|\s", is_searched)
        has_words &= has_words[reference_indices].mean() <= _MAX_WORD_FRACTION
    is_candidate = ~is_known_gene
    is_candidate[:_EDGE_COLUMN_COUNT] = is_candidate[-_EDGE_COLUMN_COUNT:] = True
    is_incompatible, is_outlier = np.zeros((2, len(names)), bool)
    X = values.to_numpy()
    is_incompatible[is_candidate], is_outlier[is_candidate] = _find_atypical_columns(
        X[:, is_candidate], X[:, reference_indices]
    )

    is_full_array = len(names) >= _MIN_ARRAY_GENE_COUNT
    is_non_gene = ~is_known_gene & (is_incompatible | is_outlier)
    is_non_gene |= _search_names(names, _PHRASE_PATTERN, has_rare_name & has_words)
    is_unrecognised = (
        has_rare_name & (has_words | are_names_informative) & ~_is_in_sorted_position(names)
    )
    # Many tables contain obsolete symbols. If there are few unrecognised names, each is suspect.
    has_few_unrecognised = (
        are_names_informative
        and is_full_array
        and is_unrecognised.sum() <= max(_MAX_FEW_NAME_COUNT, len(names) / _NAMES_PER_FEW_NAME)
    )
    is_non_gene |= (
        is_unrecognised & has_few_unrecognised & names.str.fullmatch(r"[A-Z]+|(?:[A-Z][a-z]+)+\d*")
    )
    is_at_edge = _mask_edge_runs(is_non_gene | is_unrecognised | (is_symbol & is_incompatible))
    # Dropping one unrecognised gene is harmless in a full array, but not in a panel. A table with
    # samples in rows often has clinical columns such as PFS, or KRAS for a mutation status.
    is_non_gene |= (
        is_at_edge & is_unrecognised & is_full_array & (has_words | (not samples_in_rows))
    )
    return is_non_gene, is_at_edge & ~is_non_gene & samples_in_rows


def _search_names(names: pd.Index, pattern: str, is_searched: Mask) -> Mask:
    """Return a mask of the `names` that are in `is_searched` and contain the regex `pattern`."""
    is_match = np.zeros(len(names), bool)
    is_match[is_searched] = names[is_searched].str.contains(pattern)
    return is_match


def _find_atypical_columns(X: Floats, reference_values: Floats) -> tuple[Mask, Mask]:
    """Return masks of the columns of `X` that differ from the reference in type, and in range."""
    statistics, reference = (
        _compute_column_statistics(X),
        _compute_column_statistics(reference_values),
    )
    reference_means = reference.mean()
    nonzero = reference_values[np.isfinite(reference_values) & (reference_values != 0)]
    integer_probability = (
        np.mean(nonzero == nonzero.round()) ** statistics["nonzero_count"] if nonzero.size else 1.0
    )
    rare_fraction = max(_MAX_RARE_FRACTION, _MAX_RARE_COUNT / len(reference))
    is_incompatible = (
        statistics["is_integer"]
        & (reference_means["is_integer"] < rare_fraction)
        & (integer_probability < _MAX_INTEGER_PROBABILITY)
    ) | (statistics["has_fractions"] & (reference_means["has_fractions"] < rare_fraction))
    is_incompatible |= (
        (statistics["min"] < 0)
        & (reference["min"].min() >= 0)
        & (len(reference) >= _MIN_REFERENCE_COUNT_FOR_SIGN)
    )
    if not reference["max"].quantile(_LOG_SCALE_QUANTILE, interpolation="lower") < MAX_LOG2_VALUE:
        return is_incompatible.to_numpy(), np.zeros(len(statistics), bool)
    is_incompatible |= statistics["max"] > _MIN_NON_LOG_VALUE
    low_mean, high_mean = reference["mean"].quantile(
        [_LOW_QUANTILE, _HIGH_QUANTILE], interpolation="nearest"
    )
    max_sd = reference["sd"].quantile(_HIGH_QUANTILE, interpolation="lower")
    margin = (high_mean - low_mean) / 2 + _OUTLIER_SD_RATIO * max_sd
    is_outlier = (statistics["sd"] > _OUTLIER_SD_RATIO * max_sd) | ~statistics["mean"].between(
        low_mean - margin, high_mean + margin
    )
    return is_incompatible.to_numpy(), (is_outlier & statistics["mean"].notna()).to_numpy()


def _compute_column_statistics(X: Floats) -> pd.DataFrame:
    frame = pd.DataFrame(np.where(np.isfinite(X), X, np.nan))
    has_fractions, standard_deviation = (frame > np.floor(frame)).any(), frame.std()
    return pd.DataFrame(
        {
            "has_fractions": has_fractions,
            "is_integer": ~has_fractions & (standard_deviation > 0),
            "nonzero_count": (frame.abs() > 0).sum(),
            "min": frame.min(),
            "max": frame.max(),
            "mean": frame.mean(),
            "sd": standard_deviation,
        }
    )


def _is_in_sorted_position(names: pd.Index) -> Mask:
    keys = names.str.upper().to_numpy()
    is_ascending = np.concatenate([[True], keys[1:] >= keys[:-1], [True]])
    return (
        is_ascending[1:]
        & is_ascending[:-1]
        & (len(names) >= _MIN_ARRAY_GENE_COUNT)
        & (is_ascending.mean() > _MIN_SORTED_FRACTION)
    )


def _mask_edge_runs(mask: Mask) -> Mask:
    """Return `mask` with only its leading and trailing runs of True."""
    return np.logical_and.accumulate(mask) | np.logical_and.accumulate(mask[::-1])[::-1]
