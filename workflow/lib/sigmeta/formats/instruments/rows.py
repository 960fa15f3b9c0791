"""Reading and testing the rows of an instrument's export."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from sigmeta.formats.tables import Cells, iter_table_rows
from sigmeta.utils.errors import InputError


def iter_export_rows(path: Path) -> Iterator[Cells]:
    """Yield the non-empty rows, without the byte order mark of each concatenated file."""
    for first_cell, *cells in iter_table_rows(path):
        # After the mark, the CSV parser has kept a cell's quotes.
        row = [re.sub(r'^\ufeff("?)(.*)\1$', r"\2", first_cell), *cells]
        if any(map(str.strip, row)):
            yield row


def is_section_line(row: Cells) -> bool:
    """Return whether the only cell of `row` is a section name, such as [Results]."""
    cells = list(filter(None, map(str.strip, row)))
    return len(cells) == 1 and bool(re.fullmatch(r"\[.*\]", cells[0]))


def check_row_widths(path: Path, header: Cells, rows: Iterable[Cells]) -> None:
    """Raise if a row has a value beyond `header`: an unquoted separator has shifted its cells."""
    for row in rows:
        if any(map(str.strip, row[len(header) :])):
            raise InputError(
                f"{path}: the row '{' '.join(row)[:80]}' has {len(row)} cells, but its header has "
                f"{len(header)}. Name every column, and put quotes around a value that contains "
                "the separator."
            )
