"""Tables of Ct values with samples on one axis and targets on the other."""

import re
from collections.abc import Collection
from dataclasses import replace
from itertools import islice
from pathlib import Path
from statistics import median_low

import numpy as np
import pandas as pd

from sigmeta.formats.dataset import Dataset
from sigmeta.formats.exclusions import format_all_names
from sigmeta.formats.expression_table import read_expression_table
from sigmeta.formats.headers import is_id_column_name
from sigmeta.formats.instruments.headings import CT_HEADINGS, SAMPLE_HEADINGS, TARGET_HEADINGS
from sigmeta.formats.instruments.matrix_names import (
    check_column_names,
    check_second_header,
    fill_merged_names,
    find_header_index,
)
from sigmeta.formats.instruments.rows import check_row_widths, is_section_line, iter_export_rows
from sigmeta.formats.instruments.unsupported import make_layout_error
from sigmeta.formats.instruments.well_labels import CONTROL_NAME, build_ct_dataset, explain_controls
from sigmeta.formats.numbers import is_numeric
from sigmeta.formats.tables import Cells, build_text_frame
from sigmeta.formats.wells import UNDETECTED_PATTERN
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import normalise_field_name, normalise_value

_MEDIAN_CT_RANGE = (15, 41)  # cycles; the median of log2 expression values is lower
_MAX_MEDIAN_REPLICATE_RANGE = 1.0  # cycles; technical replicates usually agree within 0.5
_SUMMARY_NAMES = ("total", "sum", "mean", "average")


def has_undetected_ct(head: list[Cells]) -> bool:
    """Return whether `head` has a cell such as Undetermined among numbers that may be Ct values."""
    cells = [cell for row in head for cell in row[1:]]
    if not re.search("\t(undet|no ct|no cq)", "\t".join(["", *cells]).lower()):
        return False
    numbers = pd.to_numeric(pd.Series(cells).str.replace(",", "."), errors="coerce")
    return bool(_MEDIAN_CT_RANGE[0] < numbers.median() < _MEDIAN_CT_RANGE[1])


def read_ct_matrix(
    path: Path, head: list[Cells], samples: Collection[str], genes: Collection[str]
) -> Dataset | None:
    """Read a matrix of Ct values, or return None if the plain table reader gives the same result.

    `samples` and `genes` are known names, which determine the orientation.
    """
    header_index = find_header_index(path, head)
    header, table, runs = _read_text_matrix(path, head[header_index], header_index)
    if table.empty:
        return None
    names, numeric = list(map(normalise_field_name, header)), table.map(is_numeric)
    undetected = (
        table.map(lambda cell: bool(UNDETECTED_PATTERN.fullmatch(normalise_value(cell)))) & ~numeric
    )
    ids = next(
        (names.index(name) for name in (*SAMPLE_HEADINGS, *TARGET_HEADINGS) if name in names),
        int((table != "").any().argmax()),
    )
    kept = (
        (numeric | undetected).any()
        & ~np.isin(names, ["well", "wellposition"])
        & (table.columns != ids)
    )
    if not kept.any():
        return None
    unread_columns = [header[index] for index in table.columns[~kept].drop(ids) if header[index]]
    _check_ids(path, header[ids], table[ids])
    table = table.set_axis(table[ids], axis=0).set_axis(header, axis=1).loc[:, kept.to_numpy()]
    table.index, table.columns = fill_merged_names(table.index), fill_merged_names(table.columns)
    check_column_names(path, header, table.columns)
    check_second_header(path, header[ids], table, genes)
    cell_runs = np.broadcast_to(np.array(runs)[:, None], table.shape)
    if not _has_samples_in_rows(table, header[ids], samples, genes):
        table, cell_runs = table.T, cell_runs.T
    table.columns = _remove_replicate_suffixes(table.columns, genes)
    if not (
        header_index
        or runs[-1]
        or undetected.loc[:, kept].any(axis=None)
        or table.index.has_duplicates
        or table.columns.map(normalise_value).has_duplicates
    ):
        if not any(map(_is_control_name, table.index)):
            return None
        # The plain reader keeps the sample fields.
        return _drop_controls(read_expression_table(path, samples, genes))
    wells = pd.DataFrame(
        {
            "sample": np.repeat(table.index, table.shape[1]),
            "gene": np.tile(table.columns, len(table)),
            "ct": table.to_numpy().ravel(),
            "well": "",
            "run": cell_runs.ravel(),
        }
    )
    # A matrix has no task that could mark STD-01 as a patient, so such names are samples.
    wells["exclusion"] = explain_controls(wells["sample"], pd.Series("unknown", wells.index)).mask(
        wells["gene"].map(normalise_value).isin(_SUMMARY_NAMES), "of a total or a mean"
    )
    has_only_ct_headings = set(map(normalise_field_name, table.index)) <= set(CT_HEADINGS)
    if has_only_ct_headings or (kept.sum() == 1 and unread_columns):
        _check_unnamed_sample(path, wells)
    note = f"Not read as Ct values: {format_all_names(unread_columns)}."
    return build_ct_dataset(wells, path, [note] if unread_columns else [])


def _read_text_matrix(
    path: Path, header: Cells, header_index: int
) -> tuple[Cells, pd.DataFrame, list[int]]:
    """Return a heading for every column, the text of the rows below it, and each row's run."""
    body = islice(iter_export_rows(path), header_index + 1, None)
    rows, runs, run = [], [], 0
    for row in (list(map(str.strip, row)) for row in body):
        if row == header or is_section_line(row):
            run += 1
        else:
            rows.append(row)
            runs.append(run)
    if rows and "" in header[1:] and header[-1]:
        # A workbook's row ends with the first cell of its last merged heading.
        header = header + [""] * (median_low(map(len, rows)) - len(header))
    # R leaves out the heading of the first column.
    if all(len(row) > len(header) for row in rows) and any(row[len(header)] for row in rows):
        header = ["", *header]
    check_row_widths(path, header, rows)
    return header, build_text_frame(rows, len(header)), runs


def _check_ids(path: Path, heading: str, ids: pd.Series) -> None:
    """Raise if the column of names holds Ct values."""
    if ids.str.fullmatch(r"[1-4]\d[.,]\d{2,}").mean() > 0.5 and not is_id_column_name(heading):
        raise InputError(
            f"{path} has no column of names: '{heading}' has values such as '{ids.iloc[0]}'. Add a "
            "first column headed Sample or Target."
        )


def _drop_controls(dataset: Dataset) -> Dataset:
    """Return `dataset` without the samples that are named like a control or a summary."""
    controls = [name for name in dataset.values.index if _is_control_name(name)]
    return replace(
        dataset,
        values=dataset.values.drop(controls),
        fields=dataset.fields.drop(controls),
        notes=[
            *dataset.notes,
            f"Left out as named like a control or a summary: {format_all_names(controls)}.",
        ],
    )


def _is_control_name(name: str) -> bool:
    return bool(CONTROL_NAME.fullmatch(normalise_value(name)))


def _remove_replicate_suffixes(names: pd.Index, genes: Collection[str]) -> pd.Index:
    """Return `names` with ACTB for ACTB.1, which is how R and pandas save a repeated heading."""
    stems = names.str.replace(r"(?<=.)\.\d\d?$", "", regex=True)
    is_known = names.map(normalise_value).isin(set(map(normalise_value, genes)))
    return names.where(is_known | ~stems.isin(names), stems)


def _check_unnamed_sample(path: Path, wells: pd.DataFrame) -> None:
    """Raise if `wells`, which have one name each, differ too much to be replicates."""
    ct_values = pd.to_numeric(wells["ct"].str.replace(",", "."), errors="coerce")
    replicates = ct_values.groupby([wells["sample"], wells["gene"]])
    if (replicates.max() - replicates.min()).median() > _MAX_MEDIAN_REPLICATE_RANGE:
        raise make_layout_error(
            path,
            "has no column headed Sample or Target, and its replicates differ like several samples",
        )


def _has_samples_in_rows(
    table: pd.DataFrame, corner: str, samples: Collection[str], genes: Collection[str]
) -> bool:
    """Whether the rows are samples."""
    rows, columns = (set(map(normalise_value, axis)) for axis in (table.index, table.columns))
    known, listed = set(map(normalise_value, genes)), set(map(normalise_value, samples))
    evidence = len(columns & known) + len(rows & listed) - len(rows & known) - len(columns & listed)
    return evidence > 0 if evidence else normalise_field_name(corner) in SAMPLE_HEADINGS
