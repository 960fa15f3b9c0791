"""Selecting and reading one worksheet of a workbook."""

import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

lazy from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from sigmeta.config.cohort import FileKey
from sigmeta.formats.numbers import is_numeric
from sigmeta.formats.stream import SizeLimitError, check_unpacked, detect_file_format
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import format_list, normalise_text

# Calamine allocates 32 bytes for each cell of a worksheet's bounding range, empty or not.
_MAX_SPARSE_RANGE_CELLS = 2**22  # 128 MiB
_MAX_RANGE_CELLS_PER_VALUE = 20  # applies to larger ranges
_NONEMPTY_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d{1,9})"[^>/]*>\s*<[^/]')
_XML_CHUNK_BYTES = 2**20
_MIN_TABLE_ROWS = 2  # a header and one row


class WorksheetPath(Path):
    """A workbook's path, the cohort key that gave it, and the worksheet requested, if any."""

    file_key: FileKey = "expression"
    worksheet: str | None = None


def select_worksheet(path: Path, file_key: FileKey, worksheets: Mapping[FileKey, str]) -> Path:
    """Return a path from which the table readers read the worksheet `worksheets[file_key]`."""
    if path.is_dir() or detect_file_format(path) != "Excel":
        if file_key in worksheets:
            raise InputError(
                f"`worksheet` names '{worksheets[file_key]}' for `{file_key}`, but {path} is not "
                "a workbook. Remove it, or write samples=NAME or annotation=NAME for that file."
            )
        return path
    selected = WorksheetPath(path)
    selected.file_key, selected.worksheet = file_key, worksheets.get(file_key)
    return selected


def read_worksheet_rows(path: Path) -> Iterator[list[str]]:
    """Yield the rows of the requested worksheet, or else of the only visible table."""
    with _open_workbook(path) as workbook:
        worksheet = _load_worksheet(workbook, path)
    if worksheet is not None and worksheet.height:
        yield from (list(map(format_cell, row)) for row in worksheet.iter_rows())


def describe_worksheets(path: Path) -> list[str]:
    """Return a note that names the requested worksheet, or else the hidden ones."""
    if not isinstance(path, WorksheetPath):
        return []
    if path.worksheet:
        return [f"Read from worksheet '{path.worksheet}' of {path.name}."]
    with _open_workbook(path) as workbook:
        hidden = _list_worksheets(workbook, is_visible=False)
    return (
        [f"Hidden worksheets of {path.name} were not read: {format_list(hidden)}."]
        if hidden
        else []
    )


def list_visible_worksheets(path: Path) -> list[str]:
    """Return the names of a workbook's visible worksheets, without loading their cells."""
    with _open_workbook(path) as workbook:
        return _list_worksheets(workbook, is_visible=True)


def count_worksheets(path: Path) -> int:
    """Return a workbook's number of worksheets, or 1 for any other file."""
    if detect_file_format(path) != "Excel":
        return 1
    with _open_workbook(path) as workbook:
        return len(workbook.sheet_names)


def format_cell(cell: Any) -> str:
    """Return a cell as text. Excel stores the ID 780 as 780.0."""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


@contextmanager
def _open_workbook(path: Path) -> Iterator[CalamineWorkbook]:
    try:
        if zipfile.is_zipfile(path):
            _check_archive_size(path, path.stat().st_mtime_ns)
        with path.open("rb") as file:
            yield CalamineWorkbook.from_filelike(file)
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(
            f"{path} is not a workbook that can be read ({error}). If it is a zip archive, unpack "
            "it; if it is damaged or has a password, save it again."
        ) from None


def _list_worksheets(workbook: CalamineWorkbook, is_visible: bool) -> list[str]:
    return [
        sheet.name
        for sheet in workbook.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet
        and (sheet.visible == SheetVisibleEnum.Visible) == is_visible
    ]


def _load_worksheet(workbook: CalamineWorkbook, path: Path) -> CalamineSheet | None:
    request = path if isinstance(path, WorksheetPath) else WorksheetPath(path)
    visible, hidden = _list_worksheets(workbook, True), _list_worksheets(workbook, False)
    if request.worksheet:
        visible = [
            name
            for name in visible + hidden
            if normalise_text(name) == normalise_text(request.worksheet)
        ]
        if not visible:
            raise InputError(
                f"{path} has no worksheet '{request.worksheet}'. Set `worksheet` (--worksheet) "
                f"to one of {format_list(workbook.sheet_names, 30)}."
            )
        return workbook.get_sheet_by_name(visible[0], load_merged_cells=False)

    worksheets = [workbook.get_sheet_by_name(name, load_merged_cells=False) for name in visible]
    tables = [sheet for sheet in worksheets if _has_table(sheet, requires_numbers=False)]
    if request.file_key == "expression" and len(tables) > 1:
        tables = [sheet for sheet in tables if _has_table(sheet, requires_numbers=True)] or tables
    # Gene lists have one column.
    candidates = tables or [sheet for sheet in worksheets if sheet.height]
    if len(candidates) > 1:
        problem = (
            f"has tables on the sheets {format_list((sheet.name for sheet in candidates), 30)}"
        )
    elif hidden and not tables and (not candidates or isinstance(path, WorksheetPath)):
        problem = f"has no visible table, and the hidden sheets {format_list(hidden, 30)}"
    else:
        return next(iter(candidates), None)
    if not isinstance(path, WorksheetPath):
        raise InputError(f"{path} {problem}. Save the one to use as a file of its own.")
    prefix = "" if request.file_key == "expression" else f"{request.file_key}="
    raise InputError(
        f"{path} {problem}. Name the one to read as `{request.file_key}`: set "
        f"`worksheet: {prefix}NAME` (--worksheet {prefix}NAME on the command line)."
    )


def _has_table(worksheet: CalamineSheet, requires_numbers: bool) -> bool:
    """Return whether a row of two or more cells precedes another, with a number if required."""
    if worksheet.height < _MIN_TABLE_ROWS:
        return False
    rows = ([text for cell in row if (text := str(cell).strip())] for row in worksheet.iter_rows())
    wide_rows = (row for row in rows if len(row) > 1)
    if worksheet.width == 2 and not requires_numbers:
        return any(wide_rows)  # the header has one cell if the ID column is unnamed
    next(wide_rows, None)
    return any(not requires_numbers or any(map(is_numeric, row[1:])) for row in wide_rows)


@lru_cache(8)
def _check_archive_size(path: Path, _modified_ns: int) -> None:
    with zipfile.ZipFile(path) as archive:
        check_unpacked(path, sum(member.file_size for member in archive.infolist()))
        for name in archive.namelist():
            if "worksheets/" in name and name.endswith(".xml"):
                with archive.open(name) as stream:
                    _check_bounding_range(stream, path)


def _check_bounding_range(stream: IO[bytes], path: Path) -> None:
    """Raise if a worksheet's XML has few values in a large range, as after one stray cell."""
    column_names, row_count, value_count, remainder = {b"A"}, 0, 0, b""
    while chunk := stream.read(_XML_CHUNK_BYTES):
        # The overlap covers a tag that spans two chunks.
        if cells := _NONEMPTY_CELL.findall(remainder + chunk):
            columns, rows = zip(*cells, strict=True)
            column_names.update(columns)
            row_count = max(row_count, *map(int, set(rows)))
        value_count, remainder = value_count + len(cells), chunk[-256:]
    last_column = max(column_names, key=lambda name: (len(name), name)).decode()
    column_count = sum(26**i * (ord(c) - ord("A") + 1) for i, c in enumerate(last_column[::-1]))
    limit = max(_MAX_SPARSE_RANGE_CELLS, _MAX_RANGE_CELLS_PER_VALUE * value_count)
    if row_count * column_count > limit:
        raise SizeLimitError(
            f"{path} is past the limit of {limit:,} cells: a worksheet spans "
            f"A1:{last_column}{row_count} and has {value_count:,} values. Delete the stray cells "
            "outside its table (Ctrl+End finds the last), or save the table as CSV."
        )
