"""NanoString counts: an RCC file for each sample, or a table with a column of code classes."""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import pandas as pd

from sigmeta.formats.dataset import Dataset
from sigmeta.formats.directories import find_unread_entries, list_table_files
from sigmeta.formats.exclusions import format_all_names
from sigmeta.formats.headers import is_id_column_name
from sigmeta.formats.instruments.headings import find_column
from sigmeta.formats.instruments.rows import check_row_widths
from sigmeta.formats.numbers import is_numeric, parse_numeric_field
from sigmeta.formats.stream import make_truncation_error
from sigmeta.formats.tables import Cells, build_text_frame, iter_table_rows
from sigmeta.utils.errors import InputError
from sigmeta.utils.files import strip_compression_suffix
from sigmeta.utils.text import (
    MISSING_VALUE_TOKENS,
    format_count,
    format_list,
    format_value_counts,
    normalise_field_name,
    normalise_value,
)

_CLASS, _NAME = ("codeclass", "classname"), ("name", "probename", "genename", "gene")
_PROBE_METADATA_COLUMN = re.compile(
    r"accession.*|annotation|nsprobeid|probeid|analytetype|positiveflag|speciesname|targetsequence|"
    r"%.*|(avg|min|max)count|stdevofcounts"
)
_GENE_CLASS = re.compile(r"endogenous.*|housekeeping.*|invariant|reference")
_CONTROL_CLASS = re.compile(r"positive|negative|ligation|spikein|binding|purification|.*_(neg|pos)")
# A PlexSet lane holds up to eight samples, in the classes Endogenous1s to Endogenous8s.
_PLEXSET_CLASS = r"^(?:endogenous|housekeeping)(\d)s$"
_MIN_NUMBERED_ROW_COUNT = 4  # fewer counts may be 1, 2, 3 by chance


def is_count_header(row: Cells) -> bool:
    """Return whether `row` names a column of code classes and a column of probes."""
    names = {normalise_field_name(cell) for cell in row[:12] if not cell[:1].isdecimal()}
    return not names.isdisjoint(_CLASS) and not names.isdisjoint(_NAME)


def read_nanostring(path: Path, head: Iterable[Cells]) -> Dataset | None:
    """Read an RCC file or a table with code classes, or return None for other files."""
    for row_index, row in enumerate(head):
        if is_count_header(row):
            return _read_counts(path, row_index)
        if normalise_field_name(row[0]) == "codeclass" and not any(map(is_id_column_name, row)):
            raise InputError(
                f"{path} has a column of NanoString code classes, but none headed Name. Add the "
                "probes' gene names under that heading."
            )
        if row_index == 0 and row[0].strip() == "<Header>":
            _require_one_code_summary(path, list(iter_table_rows(path)))
    return None


def read_rcc_directory(directory: Path) -> Dataset | None:
    """Read the RCC files in `directory`, or return None if it has none."""
    if not (paths := [rcc for rcc in list_table_files(directory) if _has_rcc_suffix(rcc)]):
        return None
    parts = [rcc for path in paths if (rcc := read_nanostring(path, iter_table_rows(path)))]
    if len(parts) < len(paths):
        raise InputError(f"{directory} has RCC files without a table of counts. Copy them again.")
    values = pd.concat(part.values.T.groupby(level=0).mean().T for part in parts)
    notes = list(dict.fromkeys(note for part in parts for note in part.notes))
    if unread := find_unread_entries(directory, paths):
        notes.append(f"Not read, being no RCC files: {format_all_names(unread)}.")
    return replace(parts[0], path=directory, values=values, fields=values.iloc[:, :0], notes=notes)


def _has_rcc_suffix(path: Path) -> bool:
    return strip_compression_suffix(path.name).lower().endswith(".rcc")


def _get_rcc_stem(path: Path) -> str:
    return re.sub(r"\.rcc$", "", strip_compression_suffix(path.name), flags=re.I)


def _require_one_code_summary(path: Path, rows: list[Cells]) -> None:
    tags = list(map(_get_first_cell, rows))
    if "</Code_Summary>" not in tags:
        raise make_truncation_error(path, "the line </Code_Summary>")
    if (section_count := tags.count("<Code_Summary>")) > 1:
        raise InputError(
            f"{path} has {section_count} <Code_Summary> sections, and an RCC file has one. Put "
            "each lane's RCC file in one directory, and give that as `expression`."
        )


def _get_first_cell(row: Cells) -> str:
    return next(filter(None, map(str.strip, row)))


def _read_count_table(path: Path, header_index: int) -> tuple[Cells, pd.DataFrame]:
    """Return the header, and the text of the rows below it (probes by columns)."""
    all_rows = list(iter_table_rows(path))
    preamble, rows = all_rows[:header_index], all_rows[header_index + 1 :]
    header = list(map(str.strip, all_rows[header_index]))
    if "<Code_Summary>" in map(_get_first_cell, preamble):
        _require_one_code_summary(path, all_rows)
        rows = list(takewhile(lambda row: _get_first_cell(row) != "</Code_Summary>", rows))
    else:
        header = _insert_sample_ids(header, preamble)
    if any(map(is_count_header, rows)):
        raise InputError(
            f"{path} has a second header with a column of code classes. Join the tables under "
            "one header, with a row for each probe and a column for each sample."
        )
    # R writes no heading for the row names, so the classes are one column to the right.
    class_index = find_column(list(map(normalise_field_name, header)), _CLASS) or 0
    if all(len(row) == len(header) + 1 for row in rows) and any(
        _GENE_CLASS.fullmatch(normalise_value(row[class_index + 1])) for row in rows
    ):
        rows = [row[1:] for row in rows]
    check_row_widths(path, header, rows)
    return header, build_text_frame(rows, len(header))


def _insert_sample_ids(header: Cells, preamble: list[Cells]) -> Cells:
    """Name the columns of an RCC Collector table, whose `header` has totals or empty cells.

    The names are in the row Sample ID, or in the row File name if the IDs are not unique.
    """
    rows_by_key = {normalise_field_name(_get_first_cell(row)): row for row in preamble}
    for key in ("sampleid", "filename"):
        row = list(map(str.strip, rows_by_key.get(key, [])))
        indices = [index for index, cell in enumerate(row) if cell][1:]
        names = {index: row[index] for index in indices}
        padded_header = header + [""] * (len(row) - len(header))
        is_unnamed = all(not padded_header[i] or is_numeric(padded_header[i]) for i in indices)
        expected_count = max(len(indices), sum(map(bool, rows_by_key.get("filename", []))) - 1)
        if indices and is_unnamed and len(set(names.values())) == expected_count:
            return [names.get(index, cell) for index, cell in enumerate(padded_header)]
    return header


def _read_counts(path: Path, header_index: int) -> Dataset:
    header, table = _read_count_table(path, header_index)
    names = list(map(normalise_field_name, header))
    class_index, probe_index = (
        next(names.index(name) for name in choices if name in names) for choices in (_CLASS, _NAME)
    )
    has_class = table[class_index] != ""
    if not has_class.any():
        raise InputError(
            f"{path}: the column '{header[class_index]}' is empty. Give each probe its class, such "
            "as Endogenous or Housekeeping, or delete the column."
        )
    unclassified_probes = list(filter(None, table[probe_index][~has_class]))
    table = table[has_class]
    code_classes, probes = table[class_index].map(normalise_value), table[probe_index]
    counts, unread_columns = _parse_count_columns(
        table.drop(columns=[class_index, probe_index]), header, path
    )
    is_gene = code_classes.str.fullmatch(_GENE_CLASS)
    if counts.empty or not is_gene.any():
        raise InputError(
            f"{path} has no counts of Endogenous or Housekeeping probes. Export the raw counts."
        )
    negative = counts[code_classes == "negative"]
    is_background = (
        counts.le(negative.mean() + 2 * negative.std().fillna(0))
        & (is_gene & ~code_classes.str.startswith("endog")).to_numpy()[:, None]
    )
    values = counts.mask(is_background)[is_gene].set_axis(probes[is_gene]).T
    values = values.rename_axis(columns=None)

    is_control = code_classes.str.fullmatch(_CONTROL_CLASS)
    notes = [f"Set aside {format_count(int(is_control.sum()), 'control probe')} of NanoString's."]
    if len(other_classes := table[class_index][~is_gene & ~is_control]):
        notes.append(f"Not read, being no RNA code classes: {format_value_counts(other_classes)}.")
    set_numbers = code_classes[is_gene].str.extract(_PLEXSET_CLASS, expand=False)
    if set_numbers.nunique() > 1:
        values = _split_plexset_lanes(values, set_numbers, path)
        notes.append(
            "Each PlexSet lane was split into its samples, named <lane>_<probe set>. The probe "
            "sets were not calibrated against a reference sample."
        )
    if is_background.any(axis=None):
        notes.append(
            "Housekeeping counts no higher than the negative controls' were left empty in "
            f"{format_all_names(counts.columns[is_background.any()])}."
        )
    if unread_columns:
        notes.append(f"Not read, being unnamed or not counts: {format_all_names(unread_columns)}.")
    if unclassified_probes:
        notes.append(f"Not read, having no code class: {format_all_names(unclassified_probes)}.")
    return Dataset(path, values, values.iloc[:, :0], notes=notes, scale="linear")


def _parse_count_columns(
    table: pd.DataFrame, header: list[str], path: Path
) -> tuple[pd.DataFrame, list[str]]:
    """Return the counts (probes by samples), and the names of the columns that were not read."""
    samples, columns, unread_columns = [], [], []
    for index in table.columns:
        name = normalise_field_name(header[index])
        cells = table[index][~table[index].map(normalise_value).isin(MISSING_VALUE_TOKENS)]
        if _PROBE_METADATA_COLUMN.fullmatch(name) or (not name and cells.empty):
            continue
        if not name or 2 * sum(map(is_numeric, cells)) <= len(cells) or _is_row_number(cells):
            unread_columns.append(header[index] or f"column {index + 1}")
            continue
        counts = parse_numeric_field(cells, str(path))
        if len(invalid_cells := cells[counts.isna()]):
            raise InputError(
                f"{path}, column '{header[index]}': {format_list(invalid_cells)} is not a count. "
                "Correct it."
            )
        samples.append(
            _get_rcc_stem(path if name == "count" else Path(header[index].replace("/", "_")))
        )
        columns.append(counts)
    counts_by_sample = pd.DataFrame(dict(enumerate(columns)), table.index)
    return counts_by_sample.set_axis(pd.Index(samples, dtype=str), axis=1), unread_columns


def _is_row_number(cells: pd.Series) -> bool:
    return len(cells) >= _MIN_NUMBERED_ROW_COUNT and any(
        list(cells) == [str(index + start) for index in cells.index] for start in (0, 1)
    )


def _split_plexset_lanes(values: pd.DataFrame, set_numbers: pd.Series, path: Path) -> pd.DataFrame:
    """Return a row for each lane (row of `values`) and probe set (`set_numbers`, per column)."""
    if set_numbers.isna().any():
        raise InputError(
            f"{path} has PlexSet code classes, but those of the probes "
            f"{format_list(values.columns[set_numbers.isna()])} have no set number, as in "
            "Endogenous1s. Export a table with a column for each sample."
        )
    return pd.concat(
        values.T[(set_numbers == number).to_numpy()]
        .groupby(level=0, sort=False)
        .mean()
        .T.add_suffix(f"_{number}", axis=0)
        for number in sorted(set_numbers.unique())
    )
