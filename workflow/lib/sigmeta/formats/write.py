"""Output tables in TSV, CSV, Excel and Parquet format."""

import gzip
import io
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from sigmeta.utils.errors import InputError
from sigmeta.utils.files import PathLike, write_file_atomically

# A spreadsheet would run this as a formula. A signed number and a lone sign are safe.
_FORMULA = re.compile(r"\s*(?:[=@]|[+-](?![\d.]*$))")
_CONTROL = r"[\x00-\x08\x0b-\x1f]"  # which a workbook cannot hold
_UNSUPPORTED_SUFFIXES = {
    ".xls", ".xlsm", ".xlsb", ".ods", ".json", ".npz", ".npy", ".html", ".pdf", ".png", ".docx",
    ".rds", ".rdata", ".feather", ".h5", ".pkl", ".zip", ".bz2", ".xz", ".zst", ".yaml",
}  # fmt: skip


def write_table(frame: pd.DataFrame, path: PathLike, digits: int = 6) -> None:
    """Write a table in the form that its name asks for, without the index.

    Text has so many significant `digits`, and nothing for NaN. A link or a pipe is written through.
    """
    path = Path(path)
    file_format = infer_output_format(path)
    if file_format != ".parquet":
        frame = frame.rename(columns=_escape_cell)
        for index, dtype in enumerate(frame.dtypes):
            if not pd.api.types.is_numeric_dtype(dtype):
                frame.isetitem(
                    index, frame.iloc[:, index].astype(object).map(_escape_cell, na_action="ignore")
                )
    content = io.BytesIO()
    if file_format == ".parquet":
        frame.to_parquet(content, index=False)
    elif file_format == ".xlsx":
        frame.replace(_CONTROL, " ", regex=True).to_excel(content, index=False, engine="openpyxl")
    else:
        separator = "," if file_format == ".csv" else "\t"
        frame.to_csv(
            content, sep=separator, index=False, float_format=f"%.{digits}g", lineterminator="\n"
        )
    is_gzip = path.suffix.lower() == ".gz"
    raw = gzip.compress(content.getvalue(), mtime=0) if is_gzip else content.getvalue()
    if is_stream(path):
        with path.open("ab") as stream:
            stream.write(raw)
    else:
        with write_file_atomically(os.path.realpath(path)) as temporary_path:
            temporary_path.write_bytes(raw)


def select_nonempty_tables(tables: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Return the `tables` that have a row. No interface gives a result table without one."""
    return {name: table for name, table in tables.items() if len(table)}


def write_result_tables(tables: Mapping[str, pd.DataFrame], output_directory: Path) -> None:
    """Write each of `tables` that has a row, as `<name>.tsv` in `output_directory`."""
    for name, table in select_nonempty_tables(tables).items():
        write_table(table, output_directory / f"{name}.tsv")


def infer_output_format(path: Path) -> str:
    """Return the suffix that selects the output format. An unknown suffix means TSV."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".xlsx", ".parquet") and path.suffix.lower() == ".gz":
        raise InputError(
            f"{path}: {suffix} files are already compressed. Remove .gz from the file name."
        )
    if suffix in _UNSUPPORTED_SUFFIXES:
        raise InputError(
            f"{path}: a table cannot be written as {suffix}. "
            "End the name in .tsv, .csv, .xlsx or .parquet."
        )
    return suffix


def is_stream(path: Path) -> bool:
    """Return whether `path` is a pipe, a character device, or a file in /dev or /dev/fd."""
    is_device_path = (
        path.parent in (Path("/dev"), Path("/dev/fd")) and not path.is_dir() and path.exists()
    )
    return is_device_path or path.is_fifo() or path.is_char_device()


def _escape_cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    text = str(value).replace("\r", " ")
    return f"'{text}" if _FORMULA.match(text) else text
