"""A user's table as a header and rows of text, however it was saved."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

import pandas as pd

from sigmeta.formats.headers import (
    HeaderMatcher,
    check_second_id_column,
    check_title_rows,
    is_id_column_name,
    make_second_header_error,
)
from sigmeta.formats.numbers import is_numeric
from sigmeta.formats.parquet import read_parquet
from sigmeta.formats.stream import LIMITS, check_limit, check_rows, detect_file_format, open_bytes
from sigmeta.formats.workbooks import format_cell, read_worksheet_rows
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import format_count, normalise_field_name

Cells = list[str]

_KEY_COLUMNS = {"label", "symbol", "genesymbol"}
_HEAD_ROWS, _MIN_HEAD_ROWS, _HEAD_CELLS = 100, 8, 5000
_KEY_COLUMN_SEARCH_ROW_COUNT = 3  # full-width rows that are searched for `_KEY_COLUMNS`
_KEY_COLUMN_SEARCH_WIDTH = 20  # in columns
_ID_COLUMN_SEARCH_ROW_COUNT = 20  # full-width rows that are searched for an ID column's name
_ESTIMATED_CHARACTERS_PER_CELL = 8
# Space is the delimiter if no other one splits 1/3 of the lines, and spaces split at least 5/6.
_MIN_LINES_PER_DELIMITED_LINE = 3
_MAX_LINES_PER_SPACED_LINE = 1.2


@dataclass(frozen=True)
class Table:
    """`head` is the first few of `rows`. No row is longer than the header; some may be shorter."""

    header: Cells
    head: list[Cells]
    rows: Iterator[Cells]
    above: list[Cells]  # the rows before those, the header among them
    frame: pd.DataFrame | None = None  # the same rows, where the file keeps their types
    # The index in `rows` that follows each repeated header. Complete once `rows` is exhausted.
    block_starts: list[int] = field(default_factory=list)


def iter_table_rows(path: Path) -> Iterator[Cells]:
    """Return an iterator over the non-empty rows."""
    file_format = detect_file_format(path)
    if file_format == "web page":
        raise InputError(
            f"{path} is a web page, not data: the server sent it in place of the file. "
            "Download the file again, in a browser."
        )
    if file_format in ("binary", "tar"):
        raise InputError(
            f'{path} is not UTF-8 text: it is UTF-16 ("Unicode text"), an archive or another '
            "binary format. Save the table as CSV UTF-8, TSV, Excel or Parquet."
        )
    if file_format == "Parquet":
        return _iter_frame_rows(read_parquet(path))
    reader = read_worksheet_rows if file_format == "Excel" else _iter_text_rows
    return (row for row in reader(path) if any(map(str.strip, row)))


def read_table(path: Path) -> Table:
    """Detect the header, and return the table with lazily validated rows."""
    frame = read_parquet(path) if detect_file_format(path) == "Parquet" else None
    rows = iter_table_rows(path) if frame is None else _iter_frame_rows(frame)
    top = [list(map(str.strip, row)) for row in _take_head_rows(rows, len)]
    if len(top) < 2 or max(map(_get_row_width, top)) < 2:
        raise InputError(
            f"{path} holds no table: it is empty, or has one row or one column. "
            "It needs a header, and under it rows that each start with an ID."
        )
    header, head = _split_header(top) if frame is None else (top[0], top[1:])
    # A table need not start in a spreadsheet's first column.
    margin = min(next((i for i, cell in enumerate(row) if cell), 0) for row in [header, *head])

    matcher = HeaderMatcher(header[margin:], [row[margin] for row in head])
    block_starts, row_count = [], 0
    is_gct = top[0][0] == "#1.3"  # it declares rows of sample fields, which may resemble a header

    def validate_rows(rows: Iterable[Cells]) -> Iterator[Cells]:
        nonlocal row_count
        for row in rows:
            if _is_comment_row(cells := row[margin:]):
                continue
            if not is_gct and matcher.is_header(cells):
                if matcher.is_repeat(cells):
                    block_starts.append(row_count)
                    continue
                # TCGA's biotab files have alternative names directly below the header.
                if row_count or matcher.is_permutation(cells):
                    raise make_second_header_error(path, header[margin:], cells)
            if any(map(str.strip, row[len(header) :])):
                raise InputError(
                    f"{path}: row '{row[margin][:80]}' has "
                    f"{format_count(_get_row_width(row), 'cell')}, but the "
                    f"header has {len(header)}. Name every column, and put quotes around a value "
                    "that contains the separator."
                )
            row_count += 1
            yield row[margin : len(header)]

    above = top[: len(top) - len(head)]
    check_title_rows(path, above[:-1], header[margin:])
    head, typed = list(validate_rows(head)), None if margin else frame
    return Table(
        header[margin:], head, chain(head, validate_rows(rows)), above, typed, block_starts
    )


def _take_head_rows[T](rows: Iterator[T], cells: Callable[[T], int]) -> list[T]:
    """Enough rows to show a table's layout: fewer of a wide one, not counting its title."""
    head, size, wide = [], 0, 0
    for row in islice(rows, _HEAD_ROWS):
        head.append(row)
        size, wide = size + cells(row), wide + (cells(row) > _HEAD_CELLS / _HEAD_ROWS)
        if size > _HEAD_CELLS and wide >= _MIN_HEAD_ROWS:
            break
    return head


def read_text_table(path: Path) -> pd.DataFrame:
    """Every cell as text, without its outer spaces."""
    table = read_table(path)
    frame = build_text_frame(table.rows, len(table.header)).set_axis(table.header, axis=1)
    for index, name in enumerate(table.header[2:-1], 2):
        if name and normalise_field_name(name.removesuffix(".1")) == normalise_field_name(
            table.header[0]
        ):
            check_second_id_column(path, frame.iloc[:, 0], frame.iloc[:, index])
    return frame


def read_annotation_table(path: Path) -> pd.DataFrame:
    """Read an annotation table. A transcript-to-gene map may have no header."""
    table = read_text_table(path)
    if not re.fullmatch(r"(ENS[A-Z]*T|[NX][MR]_)[\d.]+", table.columns[0]):
        return table
    names = ["transcript", "gene_id", *map(str, range(3, table.shape[1] + 1))]
    return build_text_frame(iter_table_rows(path), table.shape[1]).set_axis(names, axis=1)


def build_text_frame(rows: Iterable[Cells], width: int | None = None) -> pd.DataFrame:
    """Return a text frame of `rows`, truncated or padded to `width` (default: the longest)."""
    rows = list(rows)
    width = width or max(map(len, rows), default=0)
    cells = [[cell.strip() for cell in row[:width]] + [""] * (width - len(row)) for row in rows]
    return pd.DataFrame(cells, columns=range(width), dtype=str)


def _get_row_width(row: Cells) -> int:
    return next((len(row) - i for i, cell in enumerate(reversed(row)) if cell.strip()), 0)


def _is_comment_row(row: Cells) -> bool:
    return not row or (row[0].startswith(("#", "!")) and _get_row_width(row) == 1)


def _split_header(top: list[Cells]) -> tuple[Cells, list[Cells]]:
    """The header and the rows under it. Whatever stands above the header is a title."""
    widths = [_get_row_width(row) for row in top]
    uncommented = [width for width, row in zip(widths, top, strict=True) if row[0][:1] != "#"]
    counts = Counter(width for width in uncommented if width > 1) or Counter(widths)
    modal_width = max(counts, key=lambda width: (counts[width], width))
    wide = [i for i, width in enumerate(widths) if width >= modal_width]
    headed = [
        i
        for i in wide[:_KEY_COLUMN_SEARCH_ROW_COUNT]
        if _KEY_COLUMNS.intersection(map(normalise_field_name, top[i][1:_KEY_COLUMN_SEARCH_WIDTH]))
    ]
    headed += [
        i
        for i in wide[:_ID_COLUMN_SEARCH_ROW_COUNT]
        if is_id_column_name(next(filter(None, top[i])))
    ]
    if top[0][0] == "#1.3" and len(top) > 3:
        headed = [2]
    header_index = (headed or [i for i in wide if not top[i][0].startswith("# ")] or wide)[0]
    if (
        not headed
        and header_index
        and _is_data(top[header_index], top[header_index + 1 :], top[header_index - 1])
    ):
        header_index -= 1
    header, body = top[header_index][: widths[header_index]], top[header_index + 1 :]
    return ([""] if _lacks_first_name(top[header_index], body, modal_width) else []) + header, body


def _lacks_first_name(header: Cells, body: list[Cells], modal_width: int) -> bool:
    """Whether the header is one name short because R gives the row names none."""
    rows, expected_width = (
        [row for row in body if not _is_comment_row(row)],
        _get_row_width(header) + 1,
    )
    if max(map(_get_row_width, rows), default=0) != expected_width:
        return False
    if is_id_column_name(header[0]) and not (rows[0][0].isdecimal() or rows[0][:1] == rows[0][1:2]):
        return False  # the IDs are where the header says, so it is the last name that is missing
    return modal_width == expected_width or all(len(row) > len(header) for row in rows)


def _is_data(row: Cells, below: list[Cells], above: Cells) -> bool:
    """Whether a row is the first of the body, and the shorter row above it the header."""
    if (
        not row[0]
        or _is_comment_row(above)
        or (_get_row_width(above) == 1 and _get_row_width(row) > 2)
    ):
        return False
    if len(above) == len(row) - 1 and normalise_field_name(above[-1]) in _KEY_COLUMNS:
        return True
    return any(
        is_numeric(cell) or any(other[i : i + 1] == [cell] for other in below)
        for i, cell in enumerate(row)
        if i and cell
    )


def _iter_lines(path: Path) -> Iterator[str]:
    with open_bytes(path) as stream:
        for line in io.TextIOWrapper(stream, "utf-8-sig", "backslashreplace", newline=""):
            if len(line) > LIMITS["columns"]:
                check_limit(path, "columns", max(map(line.count, "\t;,| ")))
            yield line


def detect_delimiter(path: Path) -> str:
    """The separator that splits most of the first lines into equally many cells."""
    lines = [
        line
        for line in _take_head_rows(
            _iter_lines(path), lambda line: len(line) // _ESTIMATED_CHARACTERS_PER_CELL
        )
        if line.strip()
    ]
    # QuantStudio's text exports start with dozens of '* key = value' lines.
    uncommented = (line for line in lines if not line.startswith(("#", "* ")))
    unquoted = [re.sub(r'"[^"\t]*"', "", line) for line in uncommented]

    def count_regular_lines(delimiter: str) -> int:
        counts = Counter(line.count(delimiter) for line in unquoted if delimiter in line)
        return counts.total() if delimiter.isspace() else max(counts.values(), default=0)

    best = max("\t;,|", key=count_regular_lines)
    # Spaces also stand inside cells, so they separate only where nothing else does.
    return (
        " "
        if _MIN_LINES_PER_DELIMITED_LINE * count_regular_lines(best)
        < len(unquoted)
        <= _MAX_LINES_PER_SPACED_LINE * count_regular_lines(" ")
        else best
    )


def _iter_text_rows(path: Path) -> Iterator[Cells]:
    delimiter = detect_delimiter(path)
    reader = csv.reader(_iter_lines(path), delimiter=delimiter, skipinitialspace=True)
    line = width = 0
    try:
        for row in reader:
            # A note may run over several lines, but not with a whole row's separators in it.
            if reader.line_num > line + 1 and any(
                "\n" in cell.replace("\r", "\n") and cell.count(delimiter) >= max(1, width - 1)
                for cell in row
            ):
                raise csv.Error
            line, width = reader.line_num, max(width, len(row))
            check_rows(path, line)
            yield row
    except csv.Error:
        raise InputError(
            f"{path}, line {line + 1}: a quote is never closed, or a cell is longer than "
            f"{csv.field_size_limit():,} characters. Close the quote, or shorten the cell."
        ) from None


def _iter_frame_rows(frame: pd.DataFrame) -> Iterator[Cells]:
    yield list(map(str, frame.columns))
    step = 1 + _HEAD_CELLS // (1 + frame.shape[1])
    for start in range(0, len(frame), step):
        for row in frame.iloc[start : start + step].to_numpy(object, na_value="").tolist():
            yield list(map(format_cell, row))
