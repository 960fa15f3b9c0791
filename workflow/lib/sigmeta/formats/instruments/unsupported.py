"""Refusal of instrument files that no reader supports, which would be misread as plain tables."""

import re
from pathlib import Path
from string import ascii_uppercase

from sigmeta.formats.instruments.headings import (
    MAX_HEADING_COUNT,
    PLATE_POSITION,
    SAMPLE_HEADINGS,
    TARGET_HEADINGS,
    WELL_HEADINGS,
    find_column,
    find_ct_columns,
    find_numbered_columns,
    normalise_headings,
)
from sigmeta.formats.instruments.well_labels import is_ct_cell
from sigmeta.formats.stream import open_bytes
from sigmeta.formats.tables import Cells, build_text_frame
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import format_list

_RUN_FILES_BY_SUFFIX = {
    ".rdml": "an RDML file",
    ".rdm": "an RDML file",
    ".eds": "an Applied Biosystems run file",
    ".sds": "an Applied Biosystems run file",
    ".pcrd": "a Bio-Rad CFX run file",
    ".zpcr": "a Bio-Rad CFX run file",
    ".lc96p": "a LightCycler 96 run file",
    ".ixo": "a LightCycler 480 run file",
    ".rex": "a Rotor-Gene run file",
}
_BIOMARK = "is a Fluidigm BioMark export, whose multi-row header is not supported"
_LIGHTCYCLER_480 = "is a LightCycler 480 export, which names no target"
_AMPLIFICATION = "has fluorescence readings by cycle, and no Ct values"
# A row is the header of such a file if it has every heading of the set.
_PROBLEMS_BY_MARKERS = (
    ({"chiprunfilename"}, _BIOMARK),
    ({"chipruninfo"}, _BIOMARK),
    ({"pos", "name", "cp"}, _LIGHTCYCLER_480),
    ({"position", "crossingpoint"}, "is a LightCycler export, which names no target"),
    ({"throughholect"}, "is an OpenArray export, which is not supported"),
    ({"generalpos", "generalsamplename"}, "is a LightCycler 480 plate setup, without Ct values"),
    ({"snpassayname"}, "is a genotyping export, which has no expression values"),
    ({"samplepos", "cycle#"}, _AMPLIFICATION),
    ({"well", "cycle", "rn"}, _AMPLIFICATION),
    ({"well", "cycle", "fam"}, _AMPLIFICATION),
    ({"wellposition", "cycle"}, _AMPLIFICATION),
    ({"well", "cyclenumber"}, _AMPLIFICATION),
    ({"cycle", "a1"}, _AMPLIFICATION),
    ({"temperature", "a1"}, "has melt curves, and no Ct values"),
)
_CT_HEADING = re.compile(r"(c[tqp]|crt|thresholdcycle)(value|sybr|fam|vic|hex)?")
_CT_STATISTIC_HEADING = re.compile(r"(avg|mean|rep|stddev)c[tqp]|c[tqp](mean|avg|sd|stddev|error)")
_DYE_HEADINGS = ("fluor", "reporter")
_SETUP_HEADINGS = (
    *WELL_HEADINGS,
    *_DYE_HEADINGS,
    "well/set",
    "dye",
    "task",
    "content",
    "detector",
    "standardconcentration",
)
_SAMPLE_TASK = re.compile(r"unkn(-\d+)?|target|endogenous control", re.I)
_PLATE_SHAPES = ((8, 12), (16, 24))  # rows and columns of 96 and 384 wells


def make_layout_error(path: Path, problem: str) -> InputError:
    """Return an error that states `problem`, a verb phrase, and the layout that is read."""
    return InputError(
        f"{path} {problem}. Save the results as one table with a row for each well and the "
        "columns Sample, Target and Ct."
    )


def check_run_file(path: Path) -> None:
    """Raise if `path` is RDML, or a run in the format of an instrument's own software."""
    description = _RUN_FILES_BY_SUFFIX.get(path.suffix.lower())
    if description or _has_rdml_content(path):
        raise make_layout_error(
            path,
            f"is {description or 'an RDML file'}, which is not supported: export its results "
            "from the instrument's software",
        )


def _has_rdml_content(path: Path) -> bool:
    with open_bytes(path) as stream:
        start = stream.read(1024)
    # A zip archive starts with the name of its first member.
    return bool(re.match(rb"PK.{28}rdml_data\.xml|.{0,200}<rdml[ >]", start, re.S))


def check_unsupported_export(path: Path, head: list[Cells]) -> None:
    """Raise if `head`, the first rows of a file without a well table, is from a qPCR instrument."""
    if "Smart Cycler" in head[0][0]:
        raise make_layout_error(path, "is a SmartCycler export, which is not supported")
    for row_index, row in enumerate(head):
        headings = normalise_headings(row)
        distinct_headings = set(headings)
        for markers, problem in _PROBLEMS_BY_MARKERS:
            if markers <= distinct_headings:
                raise make_layout_error(path, problem)
        if len(find_ct_columns(headings)) > 1 and any(
            len(find_numbered_columns(headings, name)) > 1 for name in TARGET_HEADINGS
        ):
            raise make_layout_error(path, "has tables of wells side by side")
        if _is_incomplete_header(row, headings, head[row_index + 1 :]):
            missing = [
                name
                for name, choices in (("Sample", SAMPLE_HEADINGS), ("Target", TARGET_HEADINGS))
                if find_column(headings, choices) is None
            ]
            raise make_layout_error(
                path,
                f"is a qPCR export with no column headed {' or '.join(missing) or 'Ct'} among "
                f"{format_list(filter(None, row), MAX_HEADING_COUNT)}",
            )
        if _is_plate_grid(row, head[row_index + 1 :]):
            raise make_layout_error(path, "is a plate grid, which names no sample or target")
    if all(map(_is_well_row, head)):
        raise make_layout_error(path, "is a table of qPCR wells without a header")


def _is_incomplete_header(row: Cells, headings: list[str], body: list[Cells]) -> bool:
    """Return whether `row` is a qPCR header. Alone, CT may be a sample's name, and CP a gene's."""
    if any(row[MAX_HEADING_COUNT:]):
        return False
    if {*headings} & {*WELL_HEADINGS} and {*headings} & {*_DYE_HEADINGS}:
        return True
    if not any(
        _CT_HEADING.fullmatch(heading) and cell != "CP"
        for heading, cell in zip(headings, row, strict=False)
    ):
        return False
    if {*headings} & {*_SETUP_HEADINGS} or any(map(_CT_STATISTIC_HEADING.fullmatch, headings)):
        return True
    # In a long table the targets repeat, and a column of text identifies the sample.
    if (target_index := find_column(headings, TARGET_HEADINGS)) is None or not body:
        return False
    table = build_text_frame(body, len(row))
    targets = table.pop(target_index)
    is_text_column = (table != "").all() & ~table.map(is_ct_cell).any()
    return 2 * targets.nunique() <= len(targets) and bool(is_text_column.any())


def _is_plate_grid(row: Cells, body: list[Cells]) -> bool:
    if "1" not in row:
        return False
    row_labels = {next(filter(None, cells), "") for cells in body}
    return any(
        list(filter(None, row))[-column_count:] == list(map(str, range(1, column_count + 1)))
        and row_labels.issuperset(ascii_uppercase[:row_count])
        and ascii_uppercase[row_count] not in row_labels
        for row_count, column_count in _PLATE_SHAPES
    )


def _is_well_row(row: Cells) -> bool:
    return any(map(PLATE_POSITION.fullmatch, row)) and any(map(_SAMPLE_TASK.fullmatch, row))
