"""Detecting a second table of values whose header has no recognisable ID heading."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import gammaln

from sigmeta.formats.headers import make_second_header_error
from sigmeta.formats.tables import read_table
from sigmeta.utils.arrays import Floats
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import format_list

_MAX_CHANCE_MATCH_COUNT = 1e-5  # rows per table that are expected to equal a header by chance
_MAX_FIELD_ROW_COUNT = 10  # rows at either end, where a sequence of numbers may be a sample field
_MIN_BLOCK_ID_COUNT = 5  # fewer repeated IDs are often separable by chance
_MIN_SEPARATED_FRACTION = 0.9  # of the repeated IDs; at most about 0.5 in a random row order
_MIN_REPLICATE_CORRELATION = 0.5  # across samples; about 0 for rows of different samples


def find_numeric_headers(
    path: Path, values: pd.DataFrame, id_index: int, value_indices: list[int]
) -> list[str]:
    """Return the IDs of rows that repeat a header of integers, and raise for any other header."""
    if values.shape[1] < 2 or not all(name.isdecimal() for name in values.columns):
        return []
    # `values` lacks rows with names such as 'Batch', so the file is read again.
    table, expected = read_table(path), list(map(int, values.columns))
    sorted_expected, candidates, row_index = sorted(expected), [], 0
    for row_index, row in enumerate(table.rows):
        if len(row) > value_indices[-1] and all(row[i].strip().isdecimal() for i in value_indices):
            numbers = [int(row[i]) for i in value_indices]
            is_sequence = numbers == list(range(numbers[0], numbers[0] + len(numbers)))
            if is_sequence or sorted(numbers) == sorted_expected:
                candidates.append((row_index, row, numbers))
    if not candidates:
        return []
    last_index, repeated_ids, matrix = row_index, [], values.to_numpy()
    is_integer = (matrix == matrix.round()).all(axis=1)
    has_spaced_ids = values.index.str.contains(" ").sum() > len(candidates)
    for row_index, row, numbers in candidates:
        row_id, is_permutation = row[id_index].strip(), sorted(numbers) == sorted_expected
        if min(row_index, last_index - row_index) < (1 if is_permutation else _MAX_FIELD_ROW_COUNT):
            continue
        is_unlike_ids = " " in row_id and not has_spaced_ids
        if not is_unlike_ids and _may_be_counts(
            numbers, matrix[is_integer & (values.index != row_id)]
        ):
            continue
        if numbers != expected:
            raise make_second_header_error(path, table.header, row)
        repeated_ids.append(row_id)
    return repeated_ids


def _may_be_counts(numbers: list[int], integer_rows: Floats) -> bool:
    """Return whether one of `integer_rows` could be a permutation of `numbers` by chance."""
    if not len(integer_rows):
        return False
    # Counts spread over at least their Poisson standard deviation.
    width = max(max(numbers) - min(numbers) + 1, min(numbers) ** 0.5)
    log_probability = gammaln(len(numbers) + 1) - len(numbers) * np.log(width)
    return bool(log_probability + np.log(len(integer_rows)) > np.log(_MAX_CHANCE_MATCH_COUNT))


def check_repeated_ids(path: Path, values: pd.DataFrame, row_ids: Sequence[str]) -> None:
    """Raise if the rows list most IDs once and then again, unless the blocks are replicates.

    `row_ids` also has the rows that `values` omits.
    """
    if values.index.is_unique:
        return
    ids = pd.Series(row_ids)
    counts = ids.map(ids.value_counts())
    # Each ID with the most common count occurs once in each block.
    repeated = ids[counts == counts[~ids.duplicated()].mode().max()]
    occurrence = repeated.groupby(repeated).cumcount()
    first, second = (repeated[occurrence == number] for number in (0, 1))
    if len(second) < max(_MIN_BLOCK_ID_COUNT, ids.nunique() / 2):
        return
    separated_counts = (ids.index.isin(first.index) * 1 - ids.index.isin(second.index)).cumsum()
    if separated_counts.max() < _MIN_SEPARATED_FRACTION * len(second):
        return
    has_header = (counts[separated_counts == separated_counts.max()] == 1).any()
    if has_header or not _are_replicates(values[values.index.isin(second)]):
        raise InputError(
            f"{path} holds two tables: {format_list(second, 3)} and most other IDs occur again "
            f"from row {second.index[0] + 1} below the header. Save each table as a separate file, "
            "or sort the rows by ID if they are replicates of the same samples."
        )


def _are_replicates(values: pd.DataFrame) -> bool:
    """Return whether the first and second rows of each ID correlate across the samples."""
    if values.shape[1] < 2:
        return True
    occurrence = values.groupby(level=0).cumcount().to_numpy()
    ranks = (values[occurrence == number].sort_index().rank() for number in (0, 1))
    first, second = (block.sub(block.mean(axis=1), axis=0).fillna(0).to_numpy() for block in ranks)
    norm_product = np.linalg.norm(first) * np.linalg.norm(second)
    return bool(np.sum(first * second) >= _MIN_REPLICATE_CORRELATION * norm_product)
