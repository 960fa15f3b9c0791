"""Dispatch of expression, sample and annotation files to readers, by file format."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from sigmeta.formats.cls import read_cls
from sigmeta.formats.dataset import Dataset, NotExpressionError
from sigmeta.formats.directories import may_be_table, open_as_directory
from sigmeta.formats.expression_table import read_expression_table
from sigmeta.formats.instruments.dispatch import read_instrument
from sigmeta.formats.instruments.nanostring import read_rcc_directory
from sigmeta.formats.instruments.unsupported import check_run_file
from sigmeta.formats.platforms import choose_platforms
from sigmeta.formats.quantifiers import read_quantified, read_quantified_directory
from sigmeta.formats.series_matrix import read_series_matrix
from sigmeta.formats.soft import read_platform, read_saved_platform, read_soft
from sigmeta.formats.stream import Form, detect_file_format, is_geo
from sigmeta.formats.tables import read_annotation_table, read_text_table
from sigmeta.utils.errors import InputError

_GEO_READERS: dict[Form, Callable[[Path], list[Dataset]]] = {
    "series matrix": lambda path: [read_series_matrix(path)],
    "SOFT": read_soft,
}


def read_datasets(
    paths: Sequence[Path],
    samples: Collection[str] = (),
    genes: Collection[str] = (),
    cycles: bool = False,
) -> list[Dataset]:
    """A data set for each platform in the files, a series' parts being joined.

    `cycles` says that a table holds Ct values.
    """
    parts: dict[str | None, list[Dataset]] = {}
    for path in paths:
        if path.is_dir() or detect_file_format(path) == "tar":
            file_datasets = [_read_directory(path)]
        elif detect_file_format(path) == "GEO table":
            raise NotExpressionError(f"{path} is a platform's table. Give it as `annotation`.")
        elif detect_file_format(path) == "CLS":
            raise InputError(f"{path} is a CLS file of classes. Give it as `samples`.")
        elif reader := _GEO_READERS.get(detect_file_format(path)):
            file_datasets = reader(path)
        else:
            check_run_file(path)
            special_dataset = read_quantified(path) or read_instrument(path, samples, genes, cycles)
            file_datasets = [special_dataset or read_expression_table(path, samples, genes)]
        for dataset in file_datasets:
            parts.setdefault(dataset.platform, []).append(dataset)
    return [_join_parts(group) for group in parts.values()]


def _read_directory(path: Path) -> Dataset:
    with open_as_directory(path, may_be_table) as directory:
        return replace(
            read_rcc_directory(directory) or read_quantified_directory(directory, path), path=path
        )


def filter_by_platform(datasets: list[Dataset], requested: Sequence[str]) -> list[Dataset]:
    """Return the data sets of the `requested` platforms, in order. User tables have no platform."""
    by_platform = {dataset.platform: dataset for dataset in datasets if dataset.platform}
    if not by_platform and len(requested) < 2:
        return datasets
    return [
        by_platform[name]
        for name in choose_platforms(str(datasets[0].path), list(by_platform), requested)
    ]


def read_sheet(path: Path, samples: pd.Index) -> pd.DataFrame:
    """A sample sheet, or a GEO file's sample fields, with the IDs in a column.

    A CLS file has no IDs, and takes those of `samples`.
    """
    if detect_file_format(path) == "CLS":
        return read_cls(path, samples)
    if is_geo(path):
        return build_sample_sheet(read_datasets([path]))
    return read_text_table(path)


def build_sample_sheet(datasets: list[Dataset]) -> pd.DataFrame:
    """Concatenate the sample fields, with the IDs in the column `geo_accession`."""
    fields = pd.concat([dataset.fields for dataset in datasets]).fillna("")
    return fields.reset_index(names="geo_accession", allow_duplicates=True)


def read_annotation(path: Path, platform: str | None = None) -> pd.DataFrame:
    """Read a probe annotation from a GEO platform file or a user table."""
    file_format = detect_file_format(path)
    if file_format == "series matrix":
        raise InputError(
            f"{path} is a series matrix, which has no gene symbols. Set `annotation` to the "
            "platform's file, or to a table of IDs and symbols."
        )
    if file_format == "SOFT":
        return read_platform(path, platform)
    return read_saved_platform(path) if file_format == "GEO table" else read_annotation_table(path)


def _join_parts(parts: list[Dataset]) -> Dataset:
    first, *rest = parts
    if not rest:
        return first
    same_rows = all(part.values.columns.equals(first.values.columns) for part in rest)
    tables = [p.values if same_rows else p.values.T.groupby(level=0).mean().T for p in parts]
    channels = [part.channels for part in parts if part.channels is not None]
    return replace(
        first,
        channels=pd.concat(channels) if len(channels) == len(parts) else None,
        values=pd.concat(tables),
        fields=pd.concat([part.fields for part in parts]).fillna(""),
        absent=max(0, first.absent - sum(len(part.values) for part in rest)),
    )
