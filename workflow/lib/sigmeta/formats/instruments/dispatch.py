"""Detection of an instrument's file, and dispatch to its reader."""

import re
from collections.abc import Collection
from dataclasses import replace
from itertools import islice, takewhile
from pathlib import Path

from sigmeta.formats.dataset import Dataset
from sigmeta.formats.exclusions import format_all_names
from sigmeta.formats.instruments.ct_matrix import has_undetected_ct, read_ct_matrix
from sigmeta.formats.instruments.headings import is_well_header, normalise_headings
from sigmeta.formats.instruments.nanostring import is_count_header, read_nanostring
from sigmeta.formats.instruments.unparsed_rows import AUXILIARY_SECTION
from sigmeta.formats.instruments.unsupported import (
    check_unsupported_export,
    make_layout_error,
)
from sigmeta.formats.instruments.well_table import read_well_table
from sigmeta.formats.stream import detect_file_format
from sigmeta.formats.tables import Cells, iter_table_rows
from sigmeta.formats.workbooks import WorksheetPath, list_visible_worksheets, select_worksheet
from sigmeta.utils.errors import InputError

_HEAD_ROWS, _MAX_COLUMN_COUNT = 120, 1000
# The preamble of an Applied Biosystems export. Its results may follow thousands of rows.
_APPLIED_BIOSYSTEMS_MARKER = re.compile(
    r"(\* )?(block|instrument) type( =.*)?|\[(sample setup|(raw|amplification) data|results)\]",
    re.I,
)
_RESULTS_WORKSHEET = re.compile(
    r"results|primary_result|technical analysis result|rcc collection", re.I
)


def read_instrument(
    path: Path, samples: Collection[str], genes: Collection[str], is_ct_scale: bool
) -> Dataset | None:
    """Read a NanoString or qPCR export, or return None for any other table.

    Raises `InputError` for an instrument's file in an unsupported layout.
    """
    file_format = detect_file_format(path)
    if file_format == "Excel" and (dataset := _read_instrument_workbook(path)):
        return dataset
    if file_format == "Parquet":
        return None
    head = _read_head(path)
    if dataset := _read_export(path, head):
        return dataset
    if len(head) > 1 and (is_ct_scale or has_undetected_ct(head)):
        return read_ct_matrix(path, head, samples, genes)
    return None


def _read_head(path: Path) -> list[Cells]:
    rows = islice(iter_table_rows(path), _HEAD_ROWS)
    narrow_rows = takewhile(lambda row: len(row) <= _MAX_COLUMN_COUNT, rows)
    return [list(map(str.strip, row)) for row in narrow_rows]


def _has_preamble(head: list[Cells]) -> bool:
    return any(_APPLIED_BIOSYSTEMS_MARKER.fullmatch(next(filter(None, row))) for row in head)


def _has_well_header(head: list[Cells]) -> bool:
    return any(is_well_header(normalise_headings(row)) for row in head)


def _read_export(path: Path, head: list[Cells]) -> Dataset | None:
    if len(head) < 2:
        return None
    if dataset := read_nanostring(path, head):
        return dataset
    if (_has_well_header(head) or _has_preamble(head)) and (dataset := read_well_table(path)):
        return dataset
    check_unsupported_export(path, head)
    if any(row[0] == "[Sample Setup]" for row in head):
        raise make_layout_error(path, "is an Applied Biosystems export without Ct values")
    return None


def _read_instrument_workbook(path: Path) -> Dataset | None:
    """Read the worksheet of results, if the worksheets' names are those of an export."""
    requested = path.worksheet if isinstance(path, WorksheetPath) else None
    names = [requested] if requested else list_visible_worksheets(path)
    results_names = list(filter(_RESULTS_WORKSHEET.fullmatch, names))
    other_names = [name for name in names if not AUXILIARY_SECTION.fullmatch(name)]
    if not results_names and (requested or other_names == names):
        return None
    # Technical Analysis Result summarises the wells if Results is present, and else replaces it.
    for candidates in (other_names, results_names):
        paths = {n: select_worksheet(path, "expression", {"expression": n}) for n in candidates}
        heads = {name: _read_head(worksheet_path) for name, worksheet_path in paths.items()}
        exports = [
            name
            for name, head in heads.items()
            if _has_well_header(head) or any(map(is_count_header, head))
        ] or [name for name, head in heads.items() if name in results_names and _has_preamble(head)]
        if len(exports) > 1:
            raise InputError(
                f"{path} has results on the worksheets {format_all_names(exports)}. Set "
                "`worksheet` (--worksheet) to one of them, or paste them one below the other."
            )
        if exports and (dataset := _read_export(paths[exports[0]], heads[exports[0]])):
            unread_names = [name for name in names if name != exports[0]]
            note = f"Worksheets not read: {format_all_names(unread_names)}."
            return replace(dataset, notes=dataset.notes + [note] * bool(unread_names))
    return None
