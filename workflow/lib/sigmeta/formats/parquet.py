"""A Parquet table, in little more memory than its numbers take."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
lazy from pyarrow import parquet

from sigmeta.formats.stream import check_limit, check_unpacked
from sigmeta.utils.errors import InputError

_BATCH_CELL_COUNT, _MAX_BATCH_COLUMNS = 2**16, 100
_BYTES_PER_CELL = 8  # as float64


def read_parquet(path: Path) -> pd.DataFrame:
    """Read a Parquet table. A non-default pandas index becomes its first columns."""
    try:
        return _read_frame(path)
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"{path} is not a Parquet table that can be read ({error}). Save or copy it again."
        ) from None


def _read_frame(path: Path) -> pd.DataFrame:
    with parquet.ParquetFile(path, pre_buffer=False) as file:
        row_count, schema = file.metadata.num_rows, file.schema_arrow
        check_limit(path, "rows", row_count)
        check_unpacked(path, _BYTES_PER_CELL * row_count * len(schema))
        names, stored = schema.names, (schema.pandas_metadata or {}).get("index_columns", [])
        # Whole numbers may be IDs, which stay exact in a float up to 2**53.
        is_number = [
            name not in stored
            and (pa.types.is_floating(arrow_type) or pa.types.is_integer(arrow_type))
            for name, arrow_type in zip(names, schema.types, strict=True)
        ]
        numeric = [name for name, is_numeric in zip(names, is_number, strict=True) if is_numeric]
        values = np.empty((len(numeric), row_count))
        step = min(1 + _BATCH_CELL_COUNT // (row_count + 1), _MAX_BATCH_COLUMNS)
        for start in range(0, len(numeric), step):
            batch = file.read(numeric[start : start + step], use_threads=False)
            for index, column in enumerate(batch.columns, start):
                values[index] = column.to_numpy()
        frame = pd.DataFrame(values.T, columns=pd.Index(numeric, dtype=str), copy=False)
        for index in (index for index, is_numeric in enumerate(is_number) if not is_numeric):
            text = file.read([names[index]], use_threads=False)[0].cast(pa.string()).to_pandas()
            name = "" if names[index].startswith("__index_level_") else names[index]
            position = stored.index(names[index]) if names[index] in stored else index
            frame.insert(position, name, text, allow_duplicates=True)
    # pandas stores evenly spaced numbers as a range, and they may be IDs.
    for range_index in stored:
        if isinstance(range_index, dict) and (
            range_index["name"] or (range_index["start"], range_index["step"]) != (0, 1)
        ):
            frame.insert(
                0,
                range_index["name"] or "",
                range(range_index["start"], range_index["stop"], range_index["step"]),
                True,
            )
    return frame
