"""The body of a user's table as numbers: block by block if it is regular, and else row by row."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute as pc

from sigmeta.formats.headers import check_repeated_blocks, is_id_column_name
from sigmeta.formats.numbers import (
    Row,
    find_decimal_comma,
    is_numeric,
    normalise_decimal_separators,
    parse_numbers_fast,
    parse_rows,
)
from sigmeta.formats.stream import check_rows, detect_file_format, open_bytes
from sigmeta.formats.tables import Cells, Table, detect_delimiter
from sigmeta.utils.arrays import Floats, Mask
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import decode_utf8

# Numbers that describe a row or sum up the others, and would pass for a sample or a gene.
_NOT_EXPRESSION = (
    r"^((entrez|ensembl)?(gene)?id|entrez(gene)?|chr|chromosome|start|end|strand|(gene)?length"
    r"|.*(detection.*|pval(ue)?\d*)|padj|label|class|group|outcome|status|event|time|age|sex|batch"
    r"|(patient|sample)(id)?|(grand)?totals?|sum|mean|average|description"
    r"|n(unmapped|multimapping|nofeature|ambiguous)"
    r"|nofeature|ambiguous|toolowaqual|notaligned|alignmentnotunique)$"
)
_BLOCK_BYTES, _SAMPLED_VALUE_COUNT = 2**19, 50_000
_MIN_THREE_DIGIT_INTEGER = 100  # beside such integers, 1.234 may mean 1234


class Values(NamedTuple):
    """A table's cells, separated into numbers and text."""

    numbers: pd.DataFrame  # by the rows' names
    text: pd.DataFrame  # the names, and then the other columns that were asked for
    skipped: list[str]  # rows that are no gene's or sample's


def is_not_expression(names: pd.Index) -> Mask:
    """Return a mask of the `names` that denote metadata or summaries."""
    lower = pc.utf8_lower(pa.array(names, pa.large_string()))
    folded = pc.replace_substring_regex(lower, r"[\s\pZ_.:-]+", "")
    return np.asarray(pc.match_substring_regex(folded, _NOT_EXPRESSION))


def is_footnote(row: Cells) -> bool:
    """Return whether `row` has one cell, or only a first cell that contains a space."""
    return len(row) == 1 or (" " in row[0].strip() and not any(row[1:2]) and not any(row[2:]))


def read_values(
    path: Path,
    table: Table,
    name_index: int,
    numeric: list[int],
    text: list[int],
    all_row_names: list[str] | None = None,
) -> Values:
    """`numeric` and `text` are positions in the header, in order.

    `all_row_names` receives every row's name in file order, including those of skipped rows.
    """
    all_row_names = [] if all_row_names is None else all_row_names
    text_indices, columns = [name_index, *text], [table.header[index] for index in numeric]
    if table.frame is not None:
        fast_result = _extract_typed_values(table.frame, text_indices, numeric)
    else:
        fast_result = (
            _parse_regular_table(path, table, text_indices, numeric)
            if detect_file_format(path) == "text"
            else None
        )
    if fast_result:
        cells, skipped = pd.concat(fast_result[1], axis=1, ignore_index=True), []
        names = pd.Index(cells[0]).rename(None)
        all_row_names += names.tolist()
        numbers = pd.DataFrame(fast_result[0], names, pd.Index(columns, dtype=str), copy=False)
        if (is_excluded := is_not_expression(names)).any():
            numbers, cells, skipped = (
                numbers[~is_excluded],
                cells[~is_excluded],
                names[is_excluded].tolist(),
            )
    else:
        rows, cells, skipped = _collect_rows(path, table, text_indices, numeric, all_row_names)
        numbers = parse_rows(normalise_decimal_separators(rows, path), columns, path)
    if not len(numbers):
        raise InputError(
            f"{path} has a header but no rows of values. Check that the file is not truncated."
        )
    cells = cells.reset_index(drop=True).set_axis(
        [table.header[index] for index in text_indices], axis=1
    )
    return Values(numbers, cells, skipped)


def _extract_typed_values(
    frame: pd.DataFrame, text_indices: list[int], numeric: list[int]
) -> tuple[Floats, list[pd.Series]] | None:
    is_contiguous = numeric[-1] - numeric[0] + 1 == len(numeric)
    values = frame.iloc[:, slice(numeric[0], numeric[-1] + 1) if is_contiguous else numeric]
    if any(dtype.kind not in "fiu" for dtype in set(values.dtypes)):
        return None
    cells = [
        pa.array(frame.iloc[:, index]).cast(pa.string()).fill_null("") for index in text_indices
    ]
    return values.to_numpy(float), [column.to_pandas().str.strip() for column in cells]


def _iter_line_blocks(path: Path, skipped: int, delimiter: bytes) -> Iterator[bytes]:
    """Runs of whole lines, after so many that have content. Each ends in one line feed."""
    with open_bytes(path) as stream:
        while skipped and (line := stream.readline()):
            skipped -= bool(line.strip(delimiter + b' \t\r\n"\xef\xbb\xbf'))
        while block := stream.read(_BLOCK_BYTES) + stream.readline():
            block = block.replace(b"\r\n", b"\n") if b"\r" in block else block
            yield block if stream.peek(1) else block.rstrip(b"\n") + b"\n"


def _split_block(block: bytes, delimiter: bytes, width: int) -> pa.BinaryArray | None:
    """Return the block's cells, each followed by its delimiter as an element of its own.

    That copies no text, and in one array a cell costs the same at any `width`. The result is None
    unless every line has `width` cells.
    """
    codes = np.frombuffer(block, np.uint8)
    line_ends = codes == ord("\n")
    ends = np.flatnonzero(line_ends | (codes == ord(delimiter)))
    if (
        len(ends) != width * np.count_nonzero(line_ends)
        or not line_ends[ends[width - 1 :: width]].all()
    ):
        return None
    offsets = np.zeros(2 * len(ends) + 1, np.int32)
    offsets[1::2] = ends
    np.add(offsets[1::2], 1, out=offsets[2::2])
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(block)]
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers)


def _swap_decimal_marks(cells: pa.BinaryArray) -> pa.BinaryArray:
    """Exchange commas and points, so that a number with a point is no longer parsed."""
    validity, offsets, text = cells.buffers()
    swapped = pa.py_buffer(text.to_pybytes().translate(bytes.maketrans(b",.", b".,")))
    return pa.Array.from_buffers(cells.type, len(cells), [validity, offsets, swapped])


def _parse_regular_table(
    path: Path, table: Table, text_indices: list[int], numeric: list[int]
) -> tuple[Floats, list[pd.Series]] | None:
    """None unless every row is as wide as the header, and every number is plainly written."""
    delimiter, width = detect_delimiter(path).encode(), len(table.header)
    # `_split_block` gives two elements for each cell.
    stride, number_indices = 2 * width, 2 * np.array(numeric)
    is_number = np.isin(np.arange(stride), number_indices)
    head_cells = (row[i] for row in table.head if len(row) == width for i in numeric)
    has_decimal_commas = delimiter != b"," and bool(
        find_decimal_comma("\t".join(head_cells).encode())
    )
    numbers, count = bytearray(), 0
    cells: list[list[pa.Array]] = [[] for _ in text_indices]
    for block in _iter_line_blocks(path, len(table.above), delimiter):
        if (block_cells := _split_block(block, delimiter, width)) is None:
            return None
        row_count = len(block_cells) // stride
        check_rows(path, count := count + row_count)
        parsed = parse_numbers_fast(
            _swap_decimal_marks(block_cells) if has_decimal_commas else block_cells,
            np.tile(is_number, row_count),
        )
        if parsed is None:
            return None
        numbers += parsed.reshape(row_count, stride).take(number_indices, axis=1).data
        for column, index in zip(cells, text_indices, strict=True):
            column.append(block_cells[2 * index :: stride])
    values = np.frombuffer(numbers).reshape(-1, len(numeric))
    if not count or _may_have_thousands(values):
        return None
    text = [_decode_cells(pa.concat_arrays(column)) for column in cells]
    names, index = text[0], text_indices[0]
    # A second header parses as numbers if the columns are numbered.
    if all(is_numeric(table.header[index]) for index in numeric) and any(
        not name or is_id_column_name(name) for name in names
    ):
        return None
    # Comments, footnotes, repeated headers and unmatched quotes need the row parser.
    blank = np.flatnonzero(np.isnan(values[:, 0]))
    blank = blank[names.iloc[blank].str.contains("^[#!]| |^$")]
    if (
        names[0] != "".join(table.head[0][index : index + 1]).strip()
        or np.isnan(values[blank]).all(axis=1).any()
        or ((names == table.header[index]).any() and table.header[index])
        or any(column.str.contains('"', regex=False).any() for column in text)
    ):
        return None
    return values, text


def _decode_cells(cells: pa.Array) -> pd.Series:
    try:
        text = cells.cast(pa.string()).to_pandas().str.strip()
    except pa.ArrowInvalid:
        text = pd.Series(map(decode_utf8, cells.to_pylist()), dtype=str).str.strip()
    quoted = text.str.startswith('"') & text.str.endswith('"') & (text != '"')
    return text.mask(quoted, text.str.slice(1, -1).str.strip()) if quoted.any() else text


def _may_have_thousands(values: Floats) -> bool:
    """1.234 beside 567, with no value to show that the point is a decimal one."""
    sampled = abs(values.ravel()[:: 1 + values.size // _SAMPLED_VALUE_COUNT | 1])
    sampled = sampled[np.isfinite(sampled)]
    is_integer = sampled == sampled.round()
    fractional = sampled[~is_integer]
    as_thousands = (fractional >= 1) & (fractional < 1000) & (fractional == fractional.round(3))
    return bool(
        (sampled[is_integer] >= _MIN_THREE_DIGIT_INTEGER).any()
        and len(fractional)
        and as_thousands.all()
    )


def _collect_rows(
    path: Path, table: Table, text_indices: Sequence[int], numeric: list[int], row_names: list[str]
) -> tuple[list[Row], pd.DataFrame, list[str]]:
    width, name_index = len(table.header), text_indices[0]
    is_contiguous = numeric[0] + len(numeric) == width
    rows: list[Row] = []
    text, skipped = [], []
    for row in table.rows:
        name = row[name_index].strip() if name_index < len(row) else ""
        row_names.append(name)
        if is_footnote(row) or (len(row) < width and is_not_expression(pd.Index([name]))[0]):
            skipped.append(name)
            continue
        if len(row) != width and (len(row) < width or any(map(str.strip, row[width:]))):
            raise InputError(
                f"{path}: row '{name[:80]}' does not have the header's {width} cells: it has "
                f"{len(row)}. If the file is truncated, copy it again. Write a missing value as NA."
            )
        cells = row[numeric[0] : width] if is_contiguous else [row[i] for i in numeric]
        joined = "\t".join(cells)
        if joined.count("\t") >= len(cells):  # a quoted cell has a tab of its own
            joined = "\t".join(cell.replace("\t", " ") for cell in cells)
        rows.append((name, joined.encode()))
        text.append([row[i].strip() for i in text_indices])
    check_repeated_blocks(path, row_names, table.block_starts)
    frame = pd.DataFrame(text, columns=range(len(text_indices)), dtype=str)
    is_excluded = is_not_expression(pd.Index(frame[0]))
    kept = [row for row, left_out in zip(rows, is_excluded, strict=True) if not left_out]
    return kept, frame[~is_excluded], skipped + frame[0][is_excluded].tolist()
