"""The header and the row names of a Ct matrix: detection, merged cells and second headers."""

import re
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from sigmeta.formats.headers import is_id_column_name
from sigmeta.formats.instruments.well_labels import is_ct_cell, is_plausible_ct
from sigmeta.formats.tables import Cells
from sigmeta.formats.wells import UNDETECTED_PATTERN
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import format_count, format_list, normalise_value

_DECIMAL = re.compile(r"\d+[.,]\d+")


def find_header_index(path: Path, head: list[Cells]) -> int:
    """Return the index of the first row that is about as full as the fullest, or of its header."""
    cell_counts = [sum(map(bool, row)) for row in head]
    min_count = max(max(cell_counts) - 1, 0.8 * max(cell_counts))
    index = next(index for index, count in enumerate(cell_counts) if count >= min_count)
    name, *cells = filter(None, head[index])
    if index and not is_id_column_name(name) and all(map(is_ct_cell, cells)):
        # A header without a corner cell, or with merged cells, can be below `min_count`.
        has_merged_header = cell_counts[index - 1] > 2 and _has_merged_cells(head[index - 1])
        if cell_counts[index - 1] == len(cells) > 1 or (
            has_merged_header and head[index][0] and all(map(is_plausible_ct, cells))
        ):
            index -= 1
    while index and _is_row_of_values(head[index]):
        index -= 1
    if index:
        _check_two_row_header(path, head[index - 1], head[index])
    return index


def _is_row_of_values(row: Cells) -> bool:
    """Return whether `row` is a name and then Ct values, which are not all integers."""
    cells = list(filter(None, row[1:]))
    return (
        bool(row[0])
        and not is_id_column_name(row[0])
        and 2 * sum(map(is_plausible_ct, cells)) > len(cells)
        and not all(map(str.isdecimal, filter(is_plausible_ct, cells)))
    )


def _has_merged_cells(row: Cells) -> bool:
    """Return whether an empty cell lies between two names after the corner cell of `row`."""
    return bool((np.diff(np.flatnonzero(list(map(bool, row[1:])))) > 1).any())


def _check_two_row_header(path: Path, upper_row: Cells, header: Cells) -> None:
    """Raise if one name of `header` is below different merged cells of `upper_row`."""
    if not _has_merged_cells(upper_row):
        return
    groups = pd.Series(upper_row[1:]).replace("", None).ffill().reindex(range(len(header) - 1))
    counts = groups.ffill().groupby(pd.Series(header[1:])).nunique().drop("", errors="ignore")
    if len(names := counts.index[counts > 1]):
        raise InputError(
            f"{path} has two header rows: the columns {format_list(names)} repeat below "
            f"{format_list(groups.dropna().unique())}. Give each column one name, which its "
            "replicates repeat."
        )


def fill_merged_names(names: pd.Index) -> pd.Index:
    """Fill in each empty name from the previous one, if all names span equally many cells."""
    starts = np.flatnonzero(names != "")
    spans = np.diff([*starts, len(names)])
    if len(set(spans)) != 1:
        return names
    return names[: starts[0]].append(names[starts].repeat(spans[0]))


def check_column_names(path: Path, header: Cells, names: pd.Index) -> None:
    """Raise if `names`, the headings of the columns of Ct values, are values or are absent."""
    if _is_row_of_values(header) and any(
        UNDETECTED_PATTERN.fullmatch(normalise_value(name)) or re.search(r"[.,]\d\d", name)
        for name in names
    ):
        raise InputError(
            f"{path} has no header: its first row is '{' '.join(header)[:80]}'. Add a row that "
            "names the columns."
        )
    # One unnamed column may be a mean or a row number. `average_wells` reports it.
    if (unnamed_count := int((names == "").sum())) > 1:
        raise InputError(
            f"{path} has {format_count(unnamed_count, 'column')} of Ct values without a name in "
            f"the header '{' '.join(header)[:80].strip()}'. Name every column, and repeat the "
            "name for replicates."
        )


def check_second_header(
    path: Path, corner: str, table: pd.DataFrame, genes: Collection[str]
) -> None:
    """Raise if a row of `table`, which is text indexed by the column `corner`, is a header.

    Headings that are numbers, such as the samples 103 and 104, would be read as Ct values.
    """
    ids = table.index.map(normalise_value)
    has_decimal = table.map(lambda cell: bool(_DECIMAL.fullmatch(cell))).any(axis=1).to_numpy()
    known_genes = set(map(normalise_value, genes))
    for index, (name, *cells) in enumerate(table.itertuples()):
        is_header = bool(name) and ids[index] == normalise_value(corner)
        if index and not is_header and not has_decimal[index] and ids[index] not in known_genes:
            is_header = all(cells) and (
                not name
                or (is_id_column_name(name) and name.isalpha())
                or _is_numeric_header(cells, ids, index, has_decimal.mean() > 0.5)
            )
        if is_header:
            raise InputError(
                f"{path} has a second header with other names: '{' '.join([name, *cells])[:80]}'. "
                "Join the tables under one header, or save each as its own file."
            )


def _is_numeric_header(cells: Cells, ids: pd.Index, index: int, expects_decimals: bool) -> bool:
    """Return whether row `index` has distinct integers, and the `ids` above it repeat below it."""
    return (
        all(map(str.isdecimal, cells))
        and len(set(cells) - {"0", "40", "999"}) == len(cells)
        and (expects_decimals or not any(map(is_plausible_ct, cells)))
        and (ids == ids[index]).sum() == 1
        and 2 * ids[index + 1 :].isin(ids[:index]).sum() > len(ids) - index - 1
    )
