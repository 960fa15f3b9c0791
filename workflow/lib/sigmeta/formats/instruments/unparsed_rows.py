"""Rows of a qPCR export that are in no block of wells: a preamble, curves, or misplaced wells."""

import re
from collections.abc import Collection
from itertools import pairwise
from pathlib import Path

from sigmeta.formats.instruments.headings import (
    SAMPLE_HEADINGS,
    TARGET_HEADINGS,
    find_column,
    find_ct_columns,
    normalise_headings,
)
from sigmeta.formats.instruments.unsupported import make_layout_error
from sigmeta.formats.instruments.well_labels import is_ct_cell, is_plausible_ct
from sigmeta.formats.tables import Cells
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import format_count, format_list

AUXILIARY_SECTION = re.compile(
    r"sample setup|(raw|amplification) data|multicomponent.*|melt .*|(run|reagent) information|"
    r".*(group|analysis|curve|genotyping|well) result|(target|sample|well) call|control status|"
    r"reporter order|__vba__.*",
    re.I,
)
"""Worksheets and sections that instruments write beside the wells: settings, curves, summaries."""

_MIN_WELL_CELL_COUNT = 3  # a sample, a target and a Ct


def check_unparsed_rows(
    path: Path, section: str, rows: list[Cells], layouts: list[list[str]], targets: Collection[str]
) -> list[str]:
    """Raise if `rows` of `section` are wells. Return a note that counts those that may be.

    `layouts` has the normalised headings of each block of wells, and `targets` their targets.
    """
    is_auxiliary = AUXILIARY_SECTION.fullmatch(section.strip("[] "))
    # An instrument's own header is the first row of an auxiliary section.
    for header, row in pairwise(rows[1:] if is_auxiliary else rows):
        if _is_ct_header(header, row):
            columns = format_list(filter(None, header))
            raise make_layout_error(path, f"has a second table of wells with the columns {columns}")
    if is_auxiliary:
        return []
    candidates = [
        row
        for row in rows
        if sum(map(bool, row)) >= _MIN_WELL_CELL_COUNT and any(map(is_plausible_ct, row))
    ]
    location = f"in {section}" if section else "above the first header"
    for row in candidates:
        if any(_is_well(row, headings, targets) for headings in layouts):
            raise InputError(
                f"{path} has wells with no header {location}, such as '{' '.join(row)[:80]}'. "
                "Put the header above them, or delete them."
            )
    if not candidates:
        return []
    row_count = format_count(len(candidates), "row")
    return [f"Not read, having no header with Sample, Target and Ct: {row_count} {location}."]


def _is_ct_header(header: Cells, next_row: Cells) -> bool:
    """Return whether `header` has no values, and a Ct heading above a value of `next_row`."""
    return (
        not any(map(is_ct_cell, header))
        and sum(map(bool, header)) > 1
        and any(
            index < len(next_row) and is_ct_cell(next_row[index])
            for index in find_ct_columns(normalise_headings(header))
        )
    )


def _is_well(row: Cells, headings: list[str], targets: Collection[str]) -> bool:
    """Return whether `row` has a sample, a target and a Ct in the columns of `headings`."""
    cells = dict(enumerate(row))
    sample, target = (
        cells.get(find_column(headings, choices) or 0, "")
        for choices in (SAMPLE_HEADINGS, TARGET_HEADINGS)
    )
    ct_cells = filter(is_plausible_ct, (cells.get(i, "") for i in find_ct_columns(headings)))
    # A run setting may be an integer in the range of Ct values.
    return bool(sample and target) and any(
        target in targets or not cell.isdecimal() for cell in ct_cells
    )
