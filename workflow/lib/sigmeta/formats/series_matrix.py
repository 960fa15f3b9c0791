"""GEO's series matrix: lines that describe the samples, then one table of values."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from sigmeta.formats.dataset import Dataset, check_unique_samples
from sigmeta.formats.exclusions import format_all_names
from sigmeta.formats.fields import FIELD_LINES, Metadata, infer_assay, parse_sample_fields
from sigmeta.formats.numbers import Row, parse_rows
from sigmeta.formats.stream import check_limit, check_rows, make_truncation_error, open_bytes
from sigmeta.formats.two_channel import CHANNEL_LINES, extract_channel_metadata
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import decode_utf8, format_count, format_list, unquote_cell

Header = dict[str, list[list[str]]]
"""The cells of each line, under the line's name in lower case."""

_USE_ORIGINAL = "Use the unedited file from GEO."
_MAX_ROW_COUNT_DIGITS = 11  # a longer declared row count is ignored


def read_series_matrix(path: Path) -> Dataset:
    """Read a GEO series matrix file."""
    with open_bytes(path) as stream:
        header = _read_header(stream, path)
        samples = _split_cells(next(filter(bytes.strip, stream), b"").rstrip())[1:]
        if not samples:
            raise make_truncation_error(path, "the names of its samples")
        check_limit(path, "samples", len(samples))
        values = parse_rows(_iter_rows(stream, path), samples, path)
        if any(map(bytes.strip, stream)):
            raise InputError(
                f"{path} has content after !series_matrix_table_end, which must be the last line. "
                f"{_USE_ORIGINAL}"
            )

    def get_cells(name: str) -> list[str]:
        return [cell for line in header.get(name, []) for cell in line if cell]

    check_unique_samples(values.columns, path)
    if len(platforms := sorted(set(get_cells("sample_platform_id")))) > 1:
        raise InputError(f"{path} mixes the platforms {format_list(platforms)}. {_USE_ORIGINAL}")
    listed = " ".join(get_cells("series_sample_id")).split()
    metadata = _parse_metadata(header, samples, path)
    notes = describe_row_count_mismatch(get_cells("sample_data_row_count"), len(values))
    if header_only_samples := sorted(metadata.keys() - samples):
        notes.append(f"In the header, but not the table: {format_all_names(header_only_samples)}.")
    return Dataset(
        path,
        values.T,
        parse_sample_fields(metadata).loc[samples],
        platform=next(iter(platforms + get_cells("series_platform_id")), None),
        assay=infer_assay(get_cells("sample_type")),
        absent=max(0, len(listed) - len(samples))
        if len(get_cells("series_platform_id")) == 1
        else 0,
        notes=notes,
        series=next(iter(get_cells("series_geo_accession")), None),
        channels=extract_channel_metadata(metadata),
    )


def describe_row_count_mismatch(declared: Iterable[str], row_count: int) -> list[str]:
    """Return a warning if `row_count` is below the largest `declared` count, else []."""
    declared_count = max(
        (int(n) for n in declared if n.isdecimal() and len(n) <= _MAX_ROW_COUNT_DIGITS), default=0
    )
    if row_count >= declared_count:
        return []
    return [
        f"The table has {row_count:,} of the {declared_count:,} rows that the file declares: "
        "rows were cut."
    ]


def _split_cells(line: bytes) -> list[str]:
    return [unquote_cell(cell) for cell in decode_utf8(line).lstrip("\ufeff").split("\t")]


def _read_header(lines: Iterator[bytes], path: Path) -> Header:
    header: Header = defaultdict(list)
    for number, line in enumerate(lines):
        check_rows(path, number)
        if not line.isspace():
            name, *cells = _split_cells(line)
            if name.lower() == "!series_matrix_table_begin":
                return header
            if b"!series_matrix_table_begin" in line or re.match(r"!\w+[,;]", name):
                raise InputError(
                    f"{path} is not tab-separated with one entry per line: its tabs or line "
                    f"endings were changed. {_USE_ORIGINAL}"
                )
            header[name.lower().removeprefix("!")].append(cells)
    raise make_truncation_error(path, "a table (the line !series_matrix_table_begin)")


def _iter_rows(lines: Iterator[bytes], path: Path) -> Iterator[Row]:
    for number, line in enumerate(lines):
        name, _, cells = line.partition(b"\t")
        if name.startswith(b"!series_matrix_table_end"):
            return
        if line.isspace():
            check_rows(path, number)
        elif line.endswith(b"\n"):
            yield unquote_cell(decode_utf8(name)), cells.rstrip(b"\r\n")
    raise make_truncation_error(path, "the line !series_matrix_table_end")


def _parse_metadata(header: Header, samples: list[str], path: Path) -> dict[str, Metadata]:
    described = list(filter(None, header.get("sample_geo_accession", [samples])[0]))
    if undescribed := sorted(set(samples) - set(described)):
        raise InputError(
            f"{path}: its table and its header name different samples. The table has "
            f"{format_list(undescribed)}, which !Sample_geo_accession does not list. "
            f"{_USE_ORIGINAL}"
        )
    metadata: list[dict[str, list[str]]] = [defaultdict(list) for _ in described]
    for name, lines in header.items():
        key = name.removeprefix("sample_")
        is_field = FIELD_LINES.fullmatch(key)
        for cells in lines if is_field or key in CHANNEL_LINES else []:
            if is_field and (len(cells) < len(described) or any(cells[len(described) :])):
                raise InputError(
                    f"{path}: the line !{name} has {len(cells)} cells for "
                    f"{format_count(len(described), 'sample')}. {_USE_ORIGINAL}"
                )
            for sample, cell in zip(metadata, cells, strict=False):
                sample[key].append(cell)
    return dict(zip(described, metadata, strict=True))
