"""qPCR exports with a row for each well, in one or more blocks."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from sigmeta.formats.dataset import Dataset
from sigmeta.formats.exclusions import format_all_names
from sigmeta.formats.instruments.headings import (
    CT_HEADINGS,
    IDENTITY_HEADINGS,
    MEAN_CT_HEADINGS,
    PLATE_POSITION,
    RUN_HEADINGS,
    SAMPLE_HEADINGS,
    TARGET_HEADINGS,
    TASK_HEADINGS,
    WELL_HEADINGS,
    find_column,
    find_ct_columns,
    has_adjacent_tables,
    is_well_header,
    normalise_headings,
)
from sigmeta.formats.instruments.rows import check_row_widths, is_section_line, iter_export_rows
from sigmeta.formats.instruments.unparsed_rows import check_unparsed_rows
from sigmeta.formats.instruments.unsupported import make_layout_error
from sigmeta.formats.instruments.well_formats import detect_well_format
from sigmeta.formats.instruments.well_labels import build_ct_dataset, explain_controls, is_ct_cell
from sigmeta.formats.numbers import NO_VALUE
from sigmeta.formats.stream import make_truncation_error
from sigmeta.formats.tables import Cells, build_text_frame
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import format_count, format_list, normalise_value

_POSITION = re.compile(r"\W?[a-z]{0,2}\d.*", re.I)  # A1, A01, or the well's number
_RUN_SETTING = re.compile(r"[*#] .*[=:]")
_SUMMARY_SECTION = re.compile(r"(group|analysis|curve|well) result|call|status", re.I)
_OMIT_HEADINGS = ("omit", "omitted", "exclude", "excluded")
_INCLUDE_HEADINGS = ("include", "included")
_TRUE_TOKENS = ("true", "yes", "y", "x", "1", "checked", "wahr", "vrai", "verdadero", "vero")
_FALSE_TOKENS = ("false", "no", "n", "0", "unchecked", "falsch", "faux", "falso")


@dataclass(frozen=True)
class _Block:
    """A table in the file. `headings` is its normalised `header`."""

    section: str
    header: Cells
    headings: list[str]
    rows: list[Cells] = field(default_factory=list)

    @property
    def is_summary(self) -> bool:
        return not find_ct_columns(self.headings) or bool(_SUMMARY_SECTION.search(self.section))


def read_well_table(path: Path) -> Dataset | None:
    """Read every block of wells under its own header. Return None if the file has no block."""
    all_blocks, unparsed_rows = _split_blocks(path)
    if not (blocks := [block for block in all_blocks if is_well_header(block.headings)]):
        return None
    format_names = dict.fromkeys(detect_well_format(block.headings).name for block in blocks)
    notes = [f"Read as a table of wells in the {' and '.join(format_names)} format."]
    for block in all_blocks:
        if not is_well_header(block.headings):
            notes += _describe_unread_block(block, path)

    tables = [_parse_wells(block, path) for block in blocks if not block.is_summary]
    measured_pairs = {pair for table in tables for pair in _list_pairs(table)}
    for block in blocks:
        if block.is_summary:
            summary = _parse_wells(block, path)
            is_new = [pair not in measured_pairs for pair in _list_pairs(summary)]
            if not all(is_new):
                name = block.section or "a table of mean Ct values"
                notes.append(f"Rows of {name} were not read where they summarise wells.")
            if any(is_new) or not tables:
                tables.append(summary.loc[is_new])
    if len(tables) > 1:
        notes.append(f"{len(tables)} blocks of wells were read, and matched by sample name.")
    wells = pd.concat(
        (table.assign(run=f"{index} " + table["run"]) for index, table in enumerate(tables)),
        ignore_index=True,
    )
    layouts, targets = [block.headings for block in blocks], set(wells["gene"])
    for section, rows in unparsed_rows:
        notes += check_unparsed_rows(path, section, rows, layouts, targets)
    return build_ct_dataset(wells, path, list(dict.fromkeys(notes)))


def _split_blocks(path: Path) -> tuple[list[_Block], list[tuple[str, list[Cells]]]]:
    """Return the tables of wells with any that follow them, and each section's rows before them."""
    blocks: list[_Block] = []
    unparsed_rows: list[tuple[str, list[Cells]]] = [("", [])]
    section, is_in_block = "", False
    for row in iter_export_rows(path):
        if is_section_line(row):
            section, is_in_block = "".join(row).strip(), False
            unparsed_rows.append((section, []))
            continue
        headings = normalise_headings(row)
        if is_well_header(headings) or (is_in_block and _is_other_header(row, headings)):
            if blocks:
                _check_line_break(path, blocks[-1], row)
            blocks.append(_Block(section, row, headings))
            is_in_block = True
        elif len(row) == 1 and is_well_header(normalise_headings(re.split("[\t,;]", row[0]))):
            raise InputError(
                f"{path} joins exports with different separators: the header '{row[0][:80]}' is "
                "one cell. Save every export with the same separator."
            )
        elif is_in_block:
            blocks[-1].rows.append(row)
        else:
            unparsed_rows[-1][1].append(list(map(str.strip, row)))
    return blocks, unparsed_rows


def _check_line_break(path: Path, previous: _Block, header: Cells) -> None:
    """Raise if `header` starts with a well of `previous`, whose file had no final newline."""
    cells = [header[index] for index in find_ct_columns(previous.headings) if index < len(header)]
    if len(header) > len(previous.header) and any(
        cell[:1].isdecimal() or is_ct_cell(cell) or cell.lower().startswith("undet")
        for cell in cells
    ):
        raise InputError(
            f"{path}: the row '{' '.join(header)[:80]}' joins the last well of one export to the "
            "header of the next. Insert a line break between them."
        )


def _is_other_header(row: Cells, headings: list[str]) -> bool:
    """Return whether `row` has no value or position, and names two columns of a well table."""
    choices = (SAMPLE_HEADINGS, TARGET_HEADINGS, WELL_HEADINGS, CT_HEADINGS)
    column_count = sum(find_column(headings, choice) is not None for choice in choices)
    return column_count >= 2 and not any(
        is_ct_cell(cell) or PLATE_POSITION.fullmatch(cell) for cell in row
    )


def _describe_unread_block(block: _Block, path: Path) -> list[str]:
    """Return a note on a table without Ct values, and raise for one with them."""
    columns = format_list(filter(None, block.header))
    if find_ct_columns(block.headings):
        raise make_layout_error(path, f"has a second table of wells with the columns {columns}")
    row_count = format_count(len(block.rows), "row")
    return [f"A table of {row_count} has no Ct column and was not read: {columns}."]


def _list_pairs(wells: pd.DataFrame) -> list[tuple[str, str]]:
    return list(zip(wells["sample"], wells["gene"], strict=True))


def _parse_wells(block: _Block, path: Path) -> pd.DataFrame:
    """Return the columns of `average_wells`, and `run`, which is equal within a plate."""
    headings = block.headings
    if has_adjacent_tables(headings):
        raise make_layout_error(path, "has tables of wells side by side")
    ct_indices = find_ct_columns(headings) or [find_column(headings, MEAN_CT_HEADINGS) or 0]
    rows = [row for row in block.rows if not _is_metadata_row(row, headings, ct_indices)]
    check_row_widths(path, block.header, rows)
    _check_last_row(path, rows, ct_indices[-1])
    table = build_text_frame(rows, len(headings))

    def get_column(*choices: str) -> pd.Series:
        index = find_column(headings, choices)
        return pd.Series("", table.index, str) if index is None else table[index]

    samples = get_column(*SAMPLE_HEADINGS)
    is_omitted = _mask_omitted_wells(block, table, path)
    reasons = explain_controls(samples, get_column(*TASK_HEADINGS))
    wells = pd.DataFrame(
        {
            "sample": samples,
            "gene": get_column(*TARGET_HEADINGS),
            "well": get_column(*WELL_HEADINGS),
            "exclusion": reasons.mask(is_omitted, "that the run omits"),
        }
    )
    _check_identity_columns(block, table, wells, path)
    # A run measures a target once in a well, so a repeat is the next run under the same header.
    repeat_counts = wells.groupby(["well", "gene"]).cumcount() * (wells["well"] != "")
    run_columns = [get_column(heading) for heading in RUN_HEADINGS]
    wells["run"] = repeat_counts.astype(str).str.cat(run_columns, sep=" ")
    convert_wells = detect_well_format(headings).convert_wells
    return pd.concat(convert_wells(wells.assign(ct=table[i]), get_column) for i in ct_indices)


def _mask_omitted_wells(block: _Block, table: pd.DataFrame, path: Path) -> pd.Series:
    """Return which rows of `table` are omitted. Raise if unknown words distinguish the rows."""
    is_omitted = pd.Series(False, table.index)
    for index, heading in enumerate(block.headings):
        if heading not in _OMIT_HEADINGS + _INCLUDE_HEADINGS:
            continue
        cells = table[index].map(normalise_value)
        is_unknown = ~cells.isin([*_TRUE_TOKENS, *_FALSE_TOKENS, *NO_VALUE])
        if is_unknown.any() and cells.nunique() > 1:
            raise InputError(
                f"{path}: the column '{block.header[index]}' has "
                f"{format_list(table[index][is_unknown].unique())}. Write TRUE or FALSE."
            )
        is_omitted |= cells.isin(_TRUE_TOKENS if heading in _OMIT_HEADINGS else _FALSE_TOKENS)
    return is_omitted


def _is_metadata_row(row: Cells, headings: list[str], ct_indices: list[int]) -> bool:
    """Return whether `row` is a run setting, such as 'Analysis Type, Singleplex', and no well."""
    if any(cell.strip() for index in ct_indices for cell in row[index : index + 1]):
        return False
    if _RUN_SETTING.match(row[0]):
        return True
    return any(
        heading in WELL_HEADINGS and cell.strip() and not _POSITION.fullmatch(cell.strip())
        for heading, cell in zip(headings, row, strict=False)
    )


def _check_last_row(path: Path, rows: list[Cells], ct_index: int) -> None:
    """Raise if the last row ends in its Ct cell and all others continue: digits may be missing."""
    if len(rows) > 1 and len(rows[-1]) == ct_index + 1 < min(map(len, rows[:-1])):
        raise make_truncation_error(path, f"the cells after the Ct '{rows[-1][-1]}'")


def _check_identity_columns(
    block: _Block, table: pd.DataFrame, wells: pd.DataFrame, path: Path
) -> None:
    """Raise if the wells of one sample and target differ in a column of `IDENTITY_HEADINGS`."""
    wells = wells[(wells["exclusion"] == "") & (wells["sample"] != "")]
    for index, heading in enumerate(block.headings):
        if heading not in IDENTITY_HEADINGS:
            continue
        cells = table[index][table[index] != ""].map(normalise_value)
        counts = (
            wells.join(cells.rename("identity")).groupby(["sample", "gene"])["identity"].nunique()
        )
        if len(samples := counts.index[counts > 1].unique("sample")):
            raise InputError(
                f"{path}: the samples {format_all_names(samples)} each have several values of "
                f"'{block.header[index]}'. Give different samples distinct names, or delete that "
                "column to average them as replicates."
            )
