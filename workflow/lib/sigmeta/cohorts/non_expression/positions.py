"""Gene names at the positions where tables hold clinical variables, such as CRP or RIN."""

import re
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from sigmeta.cohorts.genes import ID_PATTERNS
from sigmeta.cohorts.non_expression.names import get_name_patterns, match_name_patterns
from sigmeta.utils.arrays import Mask, mask_known_names

CLINICAL_COLUMN_ADVICE = (
    "List clinical variables under `ignore` (for `SignatureModel`, drop them from X), and genes "
    "under `keep`."
)
WINDOW_SIZE = 10  # columns next to a field or an end of the table that may be clinical
_CONTEXT_SIZE = 20  # columns past the window, which show whether an order by association continues
_MIN_RUN_RATIO = 3  # how many times longer the main run of genes is than a clinical run
_MIN_SORTED_FRACTION = 0.95  # of adjacent pairs in a sorted table; 0.5 in a shuffled one
_MIN_SORTED_COUNT = 50  # columns, from which alphabetical order is not a coincidence
_SORT_KEY_LENGTH = 2  # characters; locales order the hyphens and digits after them differently
_MIN_SERIES_FRACTION = 0.1  # of the names, from which one pattern such as G001 is a kind of ID
_IDENTIFIER = re.compile("|".join([*ID_PATTERNS.values(), ""]), re.I)


class BoundaryColumn(NamedTuple):
    """A column near a sample field or an end of the table. Past `WINDOW_SIZE` it is context."""

    name: str  # as in the file
    distance: int  # 1 for the adjacent column
    is_out_of_order: bool  # in a table that is otherwise alphabetical
    boundary: str  # the name of the column at distance 1
    source: str = ""  # the file, for a frame that may be a concatenation of several


def find_columns_among_fields(gene_axis: Sequence[str], genes: pd.Index) -> Mask:
    """Return a mask of the `genes` that are interleaved with the other names of `gene_axis`.

    These are short runs that a field separates from the longest run, and names next to a field
    that break the order of an alphabetical table.
    """
    axis = pd.Index(gene_axis, dtype=str)
    is_gene = mask_known_names(axis, genes)
    if is_gene.all() or not is_gene.any():
        return np.zeros(len(genes), bool)
    runs, is_sorted = _split_runs(is_gene), _is_sorted(axis[is_gene])
    longest = max(map(len, runs))
    indices: list[int] = []
    for run in runs:
        # A panel may end in its reference genes.
        is_panel_end = run[-1] == len(axis) - 1 and longest < _MIN_SORTED_COUNT
        if len(run) <= min(WINDOW_SIZE, longest / _MIN_RUN_RATIO) and not is_panel_end:
            indices += run
        elif is_sorted:
            leading, trailing = _count_unsorted(axis[run.start : run.stop])
            indices += run[:leading] if run[0] else []
            indices += run[len(run) - trailing :] if run[-1] < len(axis) - 1 else []
    names = axis[indices]
    return genes.isin(names[_may_be_clinical(names, genes)])


def find_boundary_columns(
    gene_axis: Sequence[str], genes: pd.Index, keep: Sequence[str] = ()
) -> list[BoundaryColumn]:
    """Return the `genes` near a field or an end of `gene_axis`, except those that match `keep`.

    Columns that continue an alphabetical table are omitted. The nearest come last.
    """
    axis = pd.Index(gene_axis, dtype=str)
    is_gene = mask_known_names(axis, genes)
    is_sorted, columns = _is_sorted(axis[is_gene]), []
    for run in _split_runs(is_gene):
        names = axis[run.start : run.stop]
        counts = _count_unsorted(names) if is_sorted else (0, 0)
        for ordered, unsorted_count in zip((names, names[::-1]), counts, strict=True):
            # A name with the initial of the first gene past the window is in its sorted position.
            initial = ordered[WINDOW_SIZE][:1] if is_sorted and len(run) > WINDOW_SIZE else None
            columns += [
                BoundaryColumn(name, distance, distance <= unsorted_count, ordered[0])
                for distance, name in enumerate(ordered[: WINDOW_SIZE + _CONTEXT_SIZE], 1)
                if distance <= unsorted_count or name[:1] != initial
            ]
    columns.sort(key=lambda column: -column.distance)
    names = pd.Index([column.name for column in columns], dtype=str)
    return list(
        compress(columns, _may_be_clinical(names, genes) & ~match_name_patterns(names, keep))
    )


def _split_runs(is_gene: Mask) -> list[range]:
    """Return the indices of each run of consecutive genes."""
    edges = np.flatnonzero(np.diff(is_gene, prepend=False, append=False))
    return [range(start, stop) for start, stop in edges.reshape(-1, 2)]


def _find_descents(names: pd.Index) -> Mask:
    """Return whether each name sorts after the next, both with and without regard to case."""
    exact = names.str.slice(0, _SORT_KEY_LENGTH)
    upper = exact.str.upper()
    return np.asarray((exact[:-1] > exact[1:]) & (upper[:-1] > upper[1:]))


def _is_sorted(names: pd.Index) -> bool:
    if len(names) < _MIN_SORTED_COUNT:
        return False
    return bool(1 - _find_descents(names).mean() >= _MIN_SORTED_FRACTION)


def _count_unsorted(names: pd.Index) -> tuple[int, int]:
    """Return how many leading and trailing `names` a descent separates from the rest."""
    descents = _find_descents(names)
    leading, trailing = (
        int(np.flatnonzero(ordered[:WINDOW_SIZE]).max(initial=-1)) + 1
        for ordered in (descents, descents[::-1])
    )
    return leading, trailing


def _may_be_clinical(names: pd.Index, genes: pd.Index) -> Mask:
    """Return which `names` are neither accessions nor members of a numbered series in `genes`."""
    counts = get_name_patterns(genes).value_counts()
    series = counts.index[counts > max(WINDOW_SIZE, _MIN_SERIES_FRACTION * len(genes))]
    is_identifier = np.array([bool(_IDENTIFIER.fullmatch(name)) for name in names], bool)
    return np.asarray(~is_identifier & ~get_name_patterns(names).isin(series))
