"""Detecting a second table that was pasted below or beside the first."""

import re
from collections.abc import Sequence
from itertools import pairwise, zip_longest
from pathlib import Path

import pandas as pd

from sigmeta.formats.numbers import is_numeric
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import format_list, normalise_field_name, normalise_value

_ID_HEADING = re.compile(
    r"(?=.)((sample|patient|subject|gene|probe|probeset|feature|transcript|hugo|ensembl|entrez)s?)?"
    r"(gene)?(id|idref|name|symbol|identifier)?"
)
_COMPARED_CELL_COUNT = 12  # leading cells of a row that are looked up in the header


def is_id_column_name(name: str) -> bool:
    """Whether a column's name is one that people give to a column of IDs."""
    return bool(_ID_HEADING.fullmatch(normalise_field_name(name)))


class HeaderMatcher:
    """Compares rows with a table's `header`. `first_cells` is the start of its first column."""

    def __init__(self, header: list[str], first_cells: Sequence[str] = ()) -> None:
        self._is_id_column = 2 * len(set(first_cells)) > len(first_cells) > 0
        self._header = header
        self._names = {name.lower() for name in header if name and not is_numeric(name)}
        self._has_id_heading = not header[0] or is_id_column_name(header[0])
        self._has_patient_ids = header[0].lower().startswith("patient")

    def has_column_names(self, row: list[str]) -> bool:
        """Return whether at least two, and half, of the leading cells of `row` are header names."""
        cells = [text for cell in row[:_COMPARED_CELL_COUNT] if (text := cell.strip().lower())]
        match_count = len(self._names.intersection(cells))
        return match_count > 1 and 2 * match_count >= len(cells)

    def is_header(self, row: list[str]) -> bool:
        """Return whether `row` holds column names, in any order, and not values."""
        first_cell = row[0].strip().lower()
        is_id_heading = not first_cell or is_id_column_name(first_cell)
        if self.has_column_names(row):
            # In a map of transcripts without a header, later rows repeat the first row's gene.
            return self._has_id_heading or is_id_heading or first_cell in self._names
        if not first_cell:  # numbered columns under an empty ID heading
            numbers = [int(cell) for cell in row[1:] if cell.strip().isdecimal()]
            is_sequence = len(row) - 1 == len(numbers) > 1 and numbers == sorted(set(numbers))
            is_numbered = not self._names and not self._header[0]
            return self.is_permutation(row) or (is_numbered and is_sequence)
        if self._is_id_column and first_cell == self._header[0].lower():
            return True
        # A row of patient IDs is a sample field of a table with genes in rows.
        is_patient_field = first_cell.startswith("patient") and not self._has_patient_ids
        return self._has_id_heading and is_id_heading and not is_patient_field

    def is_repeat(self, row: list[str]) -> bool:
        """Return whether the header `row` has the same names in the same order."""
        names, expected = _normalise_names(row[1:]), _normalise_names(self._header[1:])
        # R writes no ID heading.
        return names == expected or (not self._header[0] and _normalise_names(row) == expected)

    def is_permutation(self, row: list[str]) -> bool:
        return sorted(_normalise_names(row[1:])) == sorted(_normalise_names(self._header[1:]))


def _normalise_names(row: list[str]) -> list[str]:
    return [normalise_value(cell) for cell in row if cell.strip()]


def make_second_header_error(path: Path, first: list[str], second: list[str]) -> InputError:
    """Return the error for a table whose `second` header differs from its `first`."""
    pairs = zip_longest(first[1:], second[1:], fillvalue="")
    expected, actual = next(
        ((a, b) for a, b in pairs if normalise_value(a) != normalise_value(b)),
        (first[0], second[0]),
    )
    return InputError(
        f"{path} has a second header ({format_list(second, 3)}), with '{actual}' where the first "
        f"has '{expected}'. Put all rows under one header with one column order, or save each "
        "table as a separate file."
    )


def check_title_rows(path: Path, title_rows: list[list[str]], header: list[str]) -> None:
    """Raise if the rows above `header` are a table, and not a title."""
    matcher = HeaderMatcher(header)
    rows = [list(filter(None, row)) for row in title_rows if not row[0].startswith(("#", "!"))]
    is_data = [len(row) > 2 and 2 * sum(map(is_numeric, row)) > len(row) for row in rows]
    for index, (row, next_row) in enumerate(pairwise(rows)):
        has_body = is_data[index + 1 : index + 3] == [True, True] or matcher.has_column_names(row)
        if has_body and 1 < len(row) <= len(next_row) <= len(row) + 1:
            raise make_second_header_error(path, row, header)


def check_repeated_blocks(path: Path, ids: Sequence[str], block_starts: list[int]) -> None:
    """Raise if most `ids` of a block also occur in earlier ones. `block_starts` index `ids`."""
    seen_ids: set[str] = set()
    for start, stop in pairwise([0, *block_starts, len(ids)]):
        block_ids = set(ids[start:stop])
        if 2 * len(shared_ids := seen_ids & block_ids) > max(stop - start, 2):
            raise InputError(
                f"{path} holds two tables: {format_list(sorted(shared_ids), 3)} occur on both "
                "sides of a second header or ID column. Save the table to use as a separate file."
            )
        seen_ids |= block_ids


def check_second_id_column(path: Path, ids: pd.Series, column: pd.Series) -> None:
    """Raise if `column`, which has values to its right, identifies other rows than `ids` does."""
    is_different = (ids.map(normalise_value) != column.map(normalise_value)) & (column != "")
    distinct_ids = set(column[is_different])
    # pandas and R append .1 to a repeated heading.
    heading = normalise_field_name(str(column.name).removesuffix(".1"))
    has_same_heading = bool(heading) and heading == normalise_field_name(str(ids.name))
    is_reordered = 2 * len(distinct_ids & set(ids)) > is_different.sum() > 1
    if is_different.any() and (has_same_heading or is_reordered):
        row_index = is_different.argmax()
        raise InputError(
            f"{path} has a second ID column '{column.name}', with '{column.iloc[row_index]}' in "
            f"the row of '{ids.iloc[row_index]}'. Join the side-by-side tables by ID, or move "
            "that column to the end under another name if it only describes the rows."
        )
