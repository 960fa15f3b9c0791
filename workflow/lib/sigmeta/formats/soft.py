"""GEO's SOFT files: families, single samples, data sets (GDS) and platforms.

GEOparse reads each record's description. The tables are read here, because its reader turns
IDs into numbers and drops the rows after a stray quote.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, dropwhile, takewhile
from pathlib import Path

import pandas as pd
import pyarrow as pa
lazy from GEOparse.GEOparse import parse_columns, parse_metadata

from sigmeta.formats.dataset import Dataset, NotExpressionError, check_unique_samples
from sigmeta.formats.fields import Metadata, infer_assay, parse_sample_fields
from sigmeta.formats.numbers import parse_cells, parse_rows
from sigmeta.formats.series_matrix import describe_row_count_mismatch
from sigmeta.formats.stream import check_limit, make_truncation_error, open_bytes
from sigmeta.formats.two_channel import extract_channel_metadata
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import decode_utf8, format_count, format_list, unquote_cell

_TABLE_MARK = re.compile(rb"!\w+_table_(begin|end)", re.I)
_MAX_RECORD_LINES = 1_000_000
_LIMIT_CHECK_INTERVAL_ROWS = 1024


@dataclass
class Record:
    """One SOFT entity: the lines from one ^ line to the next."""

    kind: str
    name: str
    lines: list[str] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)
    rows: list[bytes] = field(default_factory=list)

    @cached_property
    def metadata(self) -> Metadata:
        return {key.lower(): cells for key, cells in parse_metadata(self.lines).items()}

    def get_first_value(self, key: str) -> str:
        """Return the first metadata value of `key`, or ''."""
        return next(iter(self.metadata.get(key, [])), "")

    def parse_text_table(self, width: int | None = None) -> pd.DataFrame:
        """Return the first `width` columns of the table as text."""
        columns = self.columns[:width]
        size = len(columns)
        rows = ((decode_utf8(row).split("\t") + [""] * size)[:size] for row in self.rows)
        return pd.DataFrame(
            [list(map(unquote_cell, row)) for row in rows], columns=columns, dtype=str
        )


def iter_soft_records(path: Path) -> Iterator[Record]:
    """Yield the records of a SOFT file."""
    record = Record("", "")
    with open_bytes(path) as stream:
        for line in stream:
            text = decode_utf8(line).lstrip("\ufeff").strip()
            if text.startswith("^"):
                yield record
                kind, _, name = text[1:].partition("=")
                record = Record(kind.strip().lower(), name.strip())
            elif _TABLE_MARK.match(line):
                header, *record.rows = _read_table_lines(stream, path) or [b""]
                record.columns = _parse_column_names(header)
            else:
                record.lines.append(text)
                check_limit(path, "lines in one record", len(record.lines), _MAX_RECORD_LINES)
    yield record


def _read_table_lines(lines: Iterator[bytes], path: Path) -> list[bytes]:
    rows: list[bytes] = []
    for line in lines:
        if line.startswith(b"!") and (marker := _TABLE_MARK.match(line)):
            if marker[1].lower() == b"end":
                check_limit(path, "rows", len(rows))
                return [row for row in rows if not row.isspace()]
            break
        rows.append(line)
        if len(rows) % _LIMIT_CHECK_INTERVAL_ROWS == 0:
            check_limit(path, "rows", len(rows))
    raise make_truncation_error(path, "the line that closes a table (…_table_end)")


def read_platform(path: Path, platform: str | None = None) -> pd.DataFrame:
    """The table of a platform file, an .annot file, or one platform of a family file."""
    head = takewhile(lambda record: record.kind != "sample", iter_soft_records(path))
    platforms = {r.name.upper(): r for r in head if r.kind in ("platform", "annotation")}
    if len(platforms) > 1 and platform not in platforms:
        raise InputError(
            f"{path} holds the platforms {format_list(platforms)}. Give one platform's file."
        )
    record = platforms.get(platform or "") or next(iter(platforms.values()), None)
    if record is None or not record.rows:
        raise InputError(
            f"{path} has no table of probes. Set `annotation` to a table of IDs and gene symbols, "
            "or set `collapse: none`."
        )
    return record.parse_text_table()


def read_saved_platform(path: Path) -> pd.DataFrame:
    """What "Download full table" gives: the columns' descriptions, and then the bare table."""
    with open_bytes(path) as stream:
        lines = dropwhile(lambda line: line.lstrip(b"\xef\xbb\xbf").startswith(b"#"), stream)
        header, *rows = _read_table_lines(chain(lines, [b"!platform_table_end"]), path) or [b""]
    return Record("platform", "", [], _parse_column_names(header), rows).parse_text_table()


def _parse_column_names(header: bytes) -> list[str]:
    return [unquote_cell(name) for name in decode_utf8(header).strip().split("\t")]


def read_soft(path: Path) -> list[Dataset]:
    """A data set for each platform that has samples in the file."""
    others: dict[str, list[Record]] = defaultdict(list)
    samples: dict[str, list[tuple[Record, pd.Series]]] = defaultdict(list)
    for record in iter_soft_records(path):
        if record.kind == "sample":
            group = samples[record.get_first_value("platform_id").upper()]
            group.append(
                (record, _parse_sample_values(record, group[0][1] if group else None, path))
            )
            record.rows = []
            check_limit(path, "samples", len(group))
        else:
            others[record.kind].append(record)
    if others["dataset"]:
        return [_build_gds_dataset(others["dataset"], others["subset"], path)]

    listed = {name for series in others["series"] for name in series.metadata.get("sample_id", [])}
    sample_count = sum(map(len, samples.values()))
    if sample_count < len(listed):
        missing = (
            f"{len(listed) - sample_count} of the {format_count(len(listed), 'sample')} "
            f"that it lists"
        )
        raise make_truncation_error(path, f"the records of {missing}")
    if not sample_count and others["series"]:
        raise make_truncation_error(path, "the records of its samples")
    if not sample_count:
        raise NotExpressionError(
            f"{path} holds no samples. If it is a platform's file, give it as `annotation`."
        )
    tables = {
        record.name.upper(): record.parse_text_table()
        for record in others["platform"]
        if record.rows
    }
    series = next((record.name for record in others["series"]), None)
    return [
        _build_family_dataset(group, platform, tables.get(platform), series, path)
        for platform, group in samples.items()
    ]


def _parse_sample_values(record: Record, earlier: pd.Series | None, path: Path) -> pd.Series:
    names = [name.upper() for name in record.columns]
    if (
        not names
        and record.get_first_value("data_row_count") != "0"
        and record.get_first_value("type") != "SRA"
    ):
        raise make_truncation_error(path, f"the table of {record.name}")
    if record.rows and not {"ID_REF", "VALUE"} <= set(names):
        raise InputError(
            f"{path}: the table of {record.name} needs the columns ID_REF and VALUE, but has "
            f"{format_list(record.columns)}. Give the values as a table in `expression`."
        )

    def get_column(name: str) -> list[bytes]:
        index = names.index(name) if record.rows else 0
        padding = b"\t" * index
        return [(row + padding).split(b"\t", index + 1)[index].strip() for row in record.rows]

    ids = pd.Index(
        decode_utf8(b"\n".join(get_column("ID_REF"))).split("\n")[: len(record.rows)], dtype=str
    )
    ids = ids.str.strip('" ')
    values = parse_cells(
        pa.array(get_column("VALUE"), pa.binary()),
        lambda index: f"{path}, sample {record.name}, row '{ids[index]}'",
    )
    if earlier is not None and ids.equals(earlier.index):
        return pd.Series(values, earlier.index)  # one copy of the IDs serves every sample
    series = pd.Series(values, ids)
    return series if ids.is_unique else series.groupby(level=0, sort=False).mean()


def _build_family_dataset(
    group: list[tuple[Record, pd.Series]],
    platform: str,
    annotation: pd.DataFrame | None,
    series: str | None,
    path: Path,
) -> Dataset:
    samples, columns = zip(*group, strict=True)
    names = pd.Index([sample.name for sample in samples], dtype=str)
    check_unique_samples(names, path)
    values = pd.concat(columns, axis=1, keys=names, sort=False).T
    metadata = {sample.name: sample.metadata for sample in samples}
    return Dataset(
        path,
        values,
        parse_sample_fields(metadata),
        platform=platform or None,
        assay=infer_assay([sample.get_first_value("type") for sample in samples]),
        annotation=annotation,
        notes=describe_row_count_mismatch(
            [s.get_first_value("data_row_count") for s in samples], values.shape[1]
        ),
        series=series or samples[0].get_first_value("series_id") or None,
        channels=extract_channel_metadata(metadata),
    )


def _build_gds_dataset(parts: list[Record], subsets: list[Record], path: Path) -> Dataset:
    description_record, table = parts[0], parts[-1]
    # The "full" form has columns of annotation after the samples.
    indices = [i for i, name in enumerate(table.columns) if name.startswith("GSM")]
    if not indices:
        raise make_truncation_error(path, "its table of values")
    samples = [table.columns[i] for i in indices]
    split = (row.rstrip(b"\r\n").split(b"\t") for row in table.rows)
    rows = (
        (unquote_cell(decode_utf8(cells[0])), b"\t".join(cells[indices[0] : indices[-1] + 1]))
        for cells in split
    )
    values = parse_rows(rows, samples, path).T

    descriptions = parse_columns(table.lines)["description"].to_dict()
    metadata: dict[str, dict[str, list[str]]] = {}
    for sample in samples:
        title, _, source = descriptions.get(sample, "").partition(": ")[2].partition("; src: ")
        metadata[sample] = {"title": [title], "source_name": [source], "characteristics": []}
    for subset in subsets:
        for sample in metadata.keys() & map(
            str.strip, subset.get_first_value("sample_id").split(",")
        ):
            cell = f"{subset.get_first_value('type')}: {subset.get_first_value('description')}"
            metadata[sample]["characteristics"].append(cell)
    return Dataset(
        path,
        values,
        parse_sample_fields(metadata),
        platform=description_record.get_first_value("platform") or None,
        assay="array",
        series=description_record.get_first_value("reference_series") or None,
        notes=describe_row_count_mismatch(
            [description_record.get_first_value("feature_count")], values.shape[1]
        ),
    )
