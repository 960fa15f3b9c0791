"""The sample sheet of a GDC cart, which maps each file to its sample and its case."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from sigmeta.formats.dataset import Dataset
from sigmeta.formats.exclusions import format_all_names
from sigmeta.formats.tables import read_text_table
from sigmeta.utils.errors import InputError
from sigmeta.utils.files import strip_compression_suffix
from sigmeta.utils.text import format_list

UUID_PATTERN = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_REQUIRED_COLUMNS = ("File ID", "File Name", "Case ID", "Sample ID")
_EXPRESSION_DATA_TYPE = "Gene Expression Quantification"


def has_gdc_columns(columns: Collection[str]) -> bool:
    """Return whether `columns` are those of a GDC sample sheet."""
    return all(name in columns for name in _REQUIRED_COLUMNS)


def normalise_gdc_sheet(sheet: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of expression files, with a unique `sample` column after `File ID`.

    `sample` is the Sample ID, suffixed with the first group of the File ID if several files
    (aliquots) share it. A file of pooled samples repeats its Case ID, which is deduplicated.
    """
    if _EXPRESSION_DATA_TYPE in set(sheet.get("Data Type", [])):
        sheet = sheet[sheet["Data Type"] == _EXPRESSION_DATA_TYPE]
    sheet = sheet.drop_duplicates().reset_index(drop=True)
    sheet["Case ID"] = sheet["Case ID"].map(lambda ids: ", ".join(dict.fromkeys(ids.split(", "))))
    if "sample" not in sheet:
        sample_ids = sheet["Sample ID"]
        aliquot_ids = sample_ids + "_" + sheet["File ID"].str.split("-").str[0]
        sheet.insert(1, "sample", sample_ids.mask(sample_ids.duplicated(keep=False), aliquot_ids))
    return sheet


def apply_gdc_sheets(
    dataset: Dataset, file_paths: Sequence[Path], sheet_paths: Sequence[Path]
) -> Dataset:
    """Rename the samples of `dataset` by the sheets, and add the sheets' columns as fields.

    `file_paths` has the file of each sample. Sheets that list none of the files are ignored.
    """
    file_ids = pd.Series([path.parent.name for path in file_paths])
    file_names = pd.Series([strip_compression_suffix(path.name) for path in file_paths])
    sheets = {
        path.name: sheet
        for path in sheet_paths
        if has_gdc_columns((sheet := read_text_table(path)).columns)
        and _match_files(sheet, file_ids, file_names).notna().any()
    }
    if not sheets:
        return dataset
    sheet = pd.concat(sheets.values()).fillna("").drop_duplicates(list(_REQUIRED_COLUMNS))
    sheet = normalise_gdc_sheet(sheet)
    if len(conflicts := sheet["File ID"][sheet["File ID"].duplicated()]):
        raise InputError(
            f"{dataset.path}: the GDC sample sheets {format_list(sheets)} have conflicting rows "
            f"for the File IDs {format_list(conflicts)}. Keep only the sheet of this cart."
        )
    row_indices = _match_files(sheet, file_ids, file_names)
    fields = sheet.reindex(row_indices).set_axis(dataset.values.index)
    samples = pd.Index(fields["sample"].fillna(fields.index.to_series()), dtype=str).rename(None)
    notes = [*dataset.notes, f"Sample names and fields are from {format_all_names(sheets)}."]
    if len(unlisted := samples[row_indices.isna()]):
        notes.append(f"Not in the GDC sample sheet: {format_all_names(unlisted)}.")
    if len(absent := sheet["sample"][~sheet.index.isin(row_indices)]):
        notes.append(f"In the GDC sample sheet, but without a file: {format_all_names(absent)}.")
    return replace(
        dataset,
        values=dataset.values.set_axis(samples),
        fields=fields.fillna("").set_axis(samples),
        notes=notes,
    )


def _match_files(sheet: pd.DataFrame, file_ids: pd.Series, file_names: pd.Series) -> pd.Series:
    """Return each file's row index in `sheet`, by File ID or else File Name; NaN if unlisted."""
    index_by_id = dict(zip(sheet["File ID"], sheet.index, strict=True))
    sheet_names = sheet["File Name"].map(strip_compression_suffix).drop_duplicates(keep=False)
    index_by_name = dict(zip(sheet_names, sheet_names.index, strict=True))
    return file_ids.map(index_by_id).fillna(file_names.map(index_by_name))
