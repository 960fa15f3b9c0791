"""From a table's cells to numbers."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute as pc

from sigmeta.formats.stream import check_rows
from sigmeta.utils.arrays import Mask
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import MISSING_VALUE_TOKENS, decode_utf8, format_count, unquote_cell

Row = tuple[str, bytes]
"""A row's ID, and its cells joined by tabs."""

_BATCH_CELLS = 2**16
_EVIDENCE_BYTES = 2**19
NO_VALUE = MISSING_VALUE_TOKENS | {"none", "np", "#div/0!", "#num!", "#value!"}
_NULLS, _LONGEST_NULL = pa.array([b"", b"NA", b"null", b"NULL", b"#N/A"]), 4
_NUMBER = re.compile(r"[+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?|inf|infinity)", re.A)
_NUMERIC = re.compile(r"[+\u2212-]?[.,]?\d[\d.,\s'\u2019]*(e[+-]?\d+)?|[+-]?inf", re.I)
_SPACED = re.compile(r"(?<=\d)[ \xa0\u202f'\u2019](?=\d{3}(?!\d))")


def is_numeric(cell: str) -> bool:
    """Return whether `cell` is a number in any supported locale."""
    return bool(_NUMERIC.fullmatch(cell.strip()))


def remove_digit_group_spaces(number: str) -> str:
    """Remove spaces and apostrophes used as thousands separators."""
    return _SPACED.sub("", number)


def parse_numbers_fast(
    cells: pa.BinaryArray, selection_mask: Mask | None = None
) -> NDArray[np.float64] | None:
    """Parse the selected cells with Arrow, or return None if it rejects any.

    The result has an element for each of `cells`. Those outside `selection_mask` are undefined.
    """
    is_parsed = np.ones(len(cells), bool) if selection_mask is None else selection_mask.copy()
    lengths = np.diff(np.frombuffer(cells.buffers()[1], np.int32, len(cells) + 1))
    short = np.flatnonzero(is_parsed & (lengths <= _LONGEST_NULL))
    missing = short[np.asarray(pc.is_in(cells.take(short), _NULLS))]
    is_parsed[missing] = False
    # Hiding cells behind a validity mask copies none.
    valid = pa.py_buffer(np.packbits(is_parsed, bitorder="little"))
    present = pa.Array.from_buffers(cells.type, len(cells), [valid, *cells.buffers()[1:]])
    try:
        values = np.frombuffer(present.cast(pa.float64()).buffers()[1], count=len(cells))
    except pa.ArrowInvalid:
        return None
    values[missing] = np.nan
    return values


def parse_cells(
    cells: pa.BinaryArray, format_location: Callable[[int], str]
) -> NDArray[np.float64]:
    """Parse `cells` as floats. `format_location` describes a cell index in errors."""
    if (parsed := parse_numbers_fast(cells)) is not None:
        return parsed

    # The fallback parses other number formats, and locates the invalid cell.
    values = np.empty(len(cells))
    for index, cell in enumerate(map(decode_utf8, cells.to_pylist())):
        normalised = remove_digit_group_spaces(unquote_cell(cell)).lower().replace("\u2212", "-")
        if normalised not in NO_VALUE and not _NUMBER.fullmatch(normalised):
            raise InputError(
                f"{format_location(index)}: '{cell[:80]}' is not a number. "
                "Correct it, or leave the cell empty if the value is missing."
            )
        values[index] = math.nan if normalised in NO_VALUE else float(normalised)
    return values


def parse_rows(rows: Iterable[Row], columns: Sequence[str], path: Path) -> pd.DataFrame:
    """Parse `rows` in batches into a frame of floats, without copying the result."""
    width, remaining = len(columns), iter(rows)
    ids: list[str] = []
    numbers = bytearray()

    def format_location(index: int) -> str:
        return f"{path}, row '{ids[start + index // width]}', column '{columns[index % width]}'"

    while batch := list(islice(remaining, 1 + _BATCH_CELLS // width)):
        start = len(ids)
        names, cells = zip(*batch, strict=True)
        ids += names
        check_rows(path, len(ids))
        # As one long column, the cost of a cell does not depend on the width of the table.
        split = pc.split_pattern(pa.array(cells, pa.binary()), b"\t")
        if (split.value_lengths().to_numpy() != width).any():
            split = pa.array([_split_row(row, width, path) for row in batch])
        numbers += parse_cells(split.values, format_location).data
    values = np.frombuffer(numbers).reshape(len(ids), width)
    return pd.DataFrame(values, pd.Index(ids, dtype=str), pd.Index(columns, dtype=str), copy=False)


def _split_row(row: Row, width: int, path: Path) -> list[bytes]:
    """A row's cells without the empty ones that a spreadsheet adds at its end."""
    name, cells = row[0], row[1].split(b"\t")
    if len(cells) < width or any(map(bytes.strip, cells[width:])):
        raise InputError(
            f"{path}: row '{name[:80]}' has {format_count(len(cells), 'value')} under a header of "
            f"{width}. Copy the file again, or give the row one value for each column."
        )
    return cells[:width]


def _compile_grouping_pattern(separator: bytes, decimal: bytes) -> re.Pattern[bytes]:
    """Return a pattern for an entire cell with `separator` between thousands."""
    number = rb"[+-]?[1-9]\d{0,2}(?:[%s]\d{3})+(?:[%s]\d+)?" % (separator, decimal)
    return re.compile(rb"(?<![^\t ])" + number + rb"(?![^\t ])")


def _find_number(pattern: bytes, text: bytes) -> str:
    match = re.search(rb"(?<![\d.,])%s(?![\d.,])" % pattern, text)
    return decode_utf8(match[0]) if match else ""


def find_decimal_comma(cells: bytes) -> str:
    """Return a number of the tab-separated `cells` whose comma cannot separate thousands, or ''."""
    if b"," not in cells:
        return ""
    return _find_number(rb"\d*,\d+", _compile_grouping_pattern(b",", b".").sub(b"", cells))


def normalise_decimal_separators(
    rows: list[Row], source: Path | str, may_be_large: bool = False
) -> list[Row]:
    """Convert decimal commas and remove thousands separators, inferred from a sample of rows."""
    step = 1 + sum(len(cells) for _, cells in rows) // _EVIDENCE_BYTES
    evidence = b"\t".join(cells for _, cells in rows[::step])
    commas, points = _compile_grouping_pattern(b",", b"."), _compile_grouping_pattern(b".", b",")

    find_number = partial(_find_number, text=evidence)

    # A mark is a decimal mark if it cannot be setting thousands apart, or the other mark must be.
    comma = find_decimal_comma(evidence) or find_number(rb"\d+\.\d{3}[.,][\d.,]+")
    point = find_number(rb"\d*\.\d+", text=points.sub(b"", evidence)) or find_number(
        rb"\d+,\d{3}[.,][\d.,]+"
    )
    # One cell typed with the other mark must not turn a table's decimals into thousands.
    decimal, other = (b",", b".") if comma else (b".", b",")
    outnumbered = bool(comma) != bool(point) and evidence.count(other) > evidence.count(decimal)
    if outnumbered and not find_number(rb"\d+[.,]\d{3}[.,][\d.,]+"):
        comma, point = find_number(rb"\d*,\d+"), find_number(rb"\d*\.\d+")
    if comma and point:
        raise InputError(
            f"{source} mixes decimal commas ('{comma}') and points ('{point}'). Use one of them."
        )
    if not comma and not point:
        # Every mark has three digits after it. Beside plain hundreds, those may be thousands.
        ambiguous = find_number(rb"\d+[.,]\d+")
        if (ambiguous and find_number(rb"\d{3}")) or ("," in ambiguous and may_be_large):
            raise InputError(
                f"{source}: '{ambiguous}' may have decimals or thousands, and no other value "
                "resolves the ambiguity. Save the table with decimal points and without thousands "
                "separators."
            )
        comma = ambiguous if "," in ambiguous else ""

    def remove_grouping(cells: bytes, pattern: re.Pattern[bytes], separator: bytes) -> bytes:
        return (
            pattern.sub(lambda m: m[0].replace(separator, b""), cells)
            if separator in cells
            else cells
        )

    if comma:
        return [
            (name, remove_grouping(cells, points, b".").replace(b",", b".")) for name, cells in rows
        ]
    return [(name, remove_grouping(cells, commas, b",")) for name, cells in rows] if point else rows


def parse_numeric_field(field: pd.Series, source: str) -> pd.Series:
    """Parse a sample field in any supported locale. Non-numeric cells become NaN."""
    cells = [
        ("", remove_digit_group_spaces(cell.strip()).replace("\u2212", "-").encode())
        for cell in field
    ]
    text = [
        cell.decode() for _, cell in normalise_decimal_separators(cells, source, may_be_large=True)
    ]
    values = pd.to_numeric(pd.Series(text, field.index, str), errors="coerce").astype(float)
    return values.where(np.isfinite(values))
