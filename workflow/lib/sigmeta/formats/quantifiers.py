"""Read counts as quantifiers write them, in a file for each sample."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd

from sigmeta.formats.dataset import Dataset
from sigmeta.formats.directories import (
    find_adjacent_gdc_sheets,
    find_unread_entries,
    is_gdc_sheet_name,
    list_table_files,
)
from sigmeta.formats.exclusions import format_all_names
from sigmeta.formats.gdc import UUID_PATTERN, apply_gdc_sheets
from sigmeta.formats.headers import is_id_column_name
from sigmeta.formats.hgnc import get_known_symbols
from sigmeta.formats.numbers import is_numeric
from sigmeta.formats.stream import detect_file_format, open_bytes
from sigmeta.formats.tables import (
    Cells,
    Table,
    iter_table_rows,
    read_annotation_table,
)
from sigmeta.formats.values import read_values
from sigmeta.utils.errors import InputError
from sigmeta.utils.files import strip_compression_suffix
from sigmeta.utils.text import format_count, format_list, format_value_counts, normalise_field_name

_STRANDED_READ_FRACTION = 0.8  # of the reads on either strand, from which a library is stranded
_FILE_SUFFIX = re.compile(
    r"((^|[._-])(quant(\.genes)?|abundance|genes|isoforms|results|htseq|featurecounts|"
    r"star_gene_counts|(raw|read|gene)?_?counts?|sf|tsv|csv|txt|tab(ular)?|out)|[._-]?ReadsPerGene)+$",
    re.I,
)
_GENE_MAP = re.compile(r".*(tx2gene|t2g\b|tx2symbol).*", re.I)
_DETECTION_ROW_COUNT = 5  # leading rows that are read to detect the program
_HEADER_SEARCH_ROW_COUNT = 3  # leading rows that may be the header or the first row of counts
_HEADER_SEARCH_COLUMN_COUNT = 12
_HTSEQ_FOOTER_BYTES = 400  # trailing bytes that are searched for HTSeq's summary rows


@dataclass(frozen=True)
class _Layout:
    """Columns go by their names, after `normalise_field_name`."""

    program: str
    ids: str
    counts: str  # a column, or STAR's three: unstranded, forward and reverse
    marks: str = ""  # other columns that tell the program
    genes: str = ""  # a column that names each row's gene
    rank: int = 0  # of two files that a program writes for each sample, the higher is read


_STRANDS = "unstranded strandedfirst strandedsecond"
_STAR, _HTSEQ = _Layout("STAR", "gene", _STRANDS), _Layout("HTSeq", "gene", "value")
_TWO_COLUMN = _Layout("", "gene", "value", rank=-1)
_HEADER_LAYOUTS = [
    _Layout("salmon", "name", "numreads", "effectivelength tpm"),
    _Layout("kallisto", "targetid", "estcounts", "efflength tpm"),
    _Layout("RSEM", "geneid", "expectedcount", "transcriptid(s)", rank=1),
    _Layout("RSEM", "transcriptid", "expectedcount", "effectivelength", "geneid"),
    _Layout("STAR", "geneid", _STRANDS, "genetype", "genename"),  # as the GDC serves it
]
_FEATURECOUNTS = "geneid chr start end strand length"


@dataclass(frozen=True)
class _File:
    path: Path
    layout: _Layout
    header: Cells
    skipped: int  # rows above the counts


def read_quantified(path: Path) -> Dataset | None:
    """Read one sample's quantifier output, or return None for other files."""
    file = _detect_layout(path)
    if not file or file.layout.program in ("", "featureCounts"):
        return None  # these read as any table does
    return _join_files(path, [file], Path(path.absolute().anchor), [])


def read_quantified_directory(directory: Path, source_path: Path | None = None) -> Dataset:
    """Read one file per sample. `source_path` is the archive that was extracted, if any."""
    paths = list_table_files(directory)
    maps = [path for path in paths if _GENE_MAP.fullmatch(path.name)]
    detected = list(filter(None, map(_detect_layout, (path for path in paths if path not in maps))))
    if len(programs := sorted({file.layout.program for file in detected} - {""})) > 1:
        raise InputError(
            f"{directory} has files of {' and '.join(programs)}. Move each program's files to a "
            "separate directory."
        )
    if not detected:
        raise InputError(
            f"{directory} holds no file of salmon, kallisto, RSEM, STAR, HTSeq, featureCounts or "
            "NanoString, and none of IDs and values in two columns. Raw arrays (CEL, IDAT) and "
            "reads are not read: give a table of values."
        )
    # Gene-level files are preferred, unless more samples have a transcript-level file.
    rank_counts = Counter(file.layout.rank for file in detected)
    best = max(rank_counts, key=lambda rank: (rank >= 0, rank_counts[rank], rank))
    files = [file for file in detected if file.layout.rank == best]
    if best < 0:
        # A sample sheet or a log may have two columns too.
        common_suffix = Counter(_get_file_suffix(file.path) for file in files).most_common(1)[0][0]
        files = [file for file in files if _get_file_suffix(file.path) == common_suffix]
    endings, read = {_get_file_suffix(file.path) for file in files}, {file.path for file in files}
    others = [path for path in paths if path not in read and path not in maps]
    if invalid_paths := [
        other
        for other in others
        if _get_file_suffix(other) in endings and _is_specific(_get_file_suffix(other))
    ]:
        raise InputError(
            f"{invalid_paths[0]} is named like the other samples' files, but is empty, damaged or "
            "in a different format. Replace it, or move it out of the directory."
        )
    dataset = _join_files(directory, files, directory, [])
    gdc_sheets = [path for path in paths if is_gdc_sheet_name(path.name)]
    used_paths = gdc_sheets + [
        file.path
        for file in detected
        if file.layout.program and _infer_sample_name(file.path, directory) in dataset.values.index
    ]
    if maps and dataset.annotation is None:
        notes = [*dataset.notes, f"Read the genes of transcripts from '{maps[0].name}'."]
        dataset = replace(dataset, annotation=read_annotation_table(maps[0]), notes=notes)
        used_paths.append(maps[0])
    if unread := _find_unread_samples(directory, [file.path for file in files], used_paths):
        note = f"Not read, having no counts in the form of those files: {format_all_names(unread)}."
        dataset = replace(dataset, notes=[*dataset.notes, note])
    gdc_sheets += find_adjacent_gdc_sheets(source_path or directory)
    return apply_gdc_sheets(dataset, [file.path for file in files], gdc_sheets)


def _find_unread_samples(
    directory: Path, sample_files: list[Path], used_paths: list[Path]
) -> list[str]:
    """Return the entries beside the samples that were read, except for `used_paths`."""
    sample_paths = []
    for path in sample_files:
        sample = _infer_sample_name(path, directory)
        parents = (parent for parent in path.parents if directory in parent.parents)
        sample_paths.append(next((parent for parent in parents if parent.name == sample), path))
    used_names = {path.relative_to(directory).as_posix() for path in used_paths}
    return [name for name in find_unread_entries(directory, sample_paths) if name not in used_names]


def _get_file_suffix(path: Path) -> str:
    match = _FILE_SUFFIX.search(strip_compression_suffix(path.name))
    return match[0].lower().lstrip("._-") if match else ""


def _is_specific(ending: str) -> bool:
    return ending not in ("", "txt", "tsv", "csv", "out")


def _detect_layout(path: Path) -> _File | None:
    if detect_file_format(path) != "text":
        return None
    try:
        top = [
            [cell.strip() for cell in row]
            for row in islice(iter_table_rows(path), _DETECTION_ROW_COUNT)
        ]
    except InputError:
        return None
    for row_index, row in enumerate(top[:_HEADER_SEARCH_ROW_COUNT]):
        while row and not row[-1]:
            row.pop()
        names = list(map(normalise_field_name, row[:_HEADER_SEARCH_COLUMN_COUNT]))
        for candidate in _HEADER_LAYOUTS:
            if set(
                f"{candidate.ids} {candidate.counts} {candidate.marks} {candidate.genes}".split()
            ) <= set(names):
                summed = "quant.genes.sf" in path.name
                return _File(
                    path, replace(candidate, rank=1) if summed else candidate, names, row_index + 1
                )
        if names[:-1] == _FEATURECOUNTS.split():
            return _File(
                path, _Layout("featureCounts", "geneid", "n"), [*names[:-1], "n"], row_index + 1
            )
        if names[0] == "nunmapped" and len(row) == 4:
            return _File(path, _STAR, ["gene", *_STRANDS.split()], row_index)
        # An invalid count in the first row must not be mistaken for a header.
        if len(row) <= 2 and len(top[-1]) == 2 and _is_count_row(row):
            layout = _HTSEQ if _has_htseq_footer(path) else _TWO_COLUMN
            return _File(path, layout, ["gene", "value"], row_index)
    return None


def _is_count_row(row: Cells) -> bool:
    is_gene = re.match(r"ENS[A-Z]*\d{6}", row[0]) or row[0] in get_known_symbols()
    return bool(is_gene) or (len(row) == 2 and is_numeric(row[1]) and not is_id_column_name(row[0]))


def _has_htseq_footer(path: Path) -> bool:
    with open_bytes(path) as stream:
        return b"no_feature" in stream.read()[-_HTSEQ_FOOTER_BYTES:]


def _read_counts(file: _File) -> tuple[pd.Series, pd.DataFrame, str]:
    """Counts by ID, the IDs beside their genes, and which of STAR's columns they are."""
    rows, layout = islice(iter_table_rows(file.path), file.skipped, None), file.layout
    head = list(islice(rows, 1))
    table = Table(file.header, head, chain(head, rows), [[]] * file.skipped)
    [ids], counts, genes = (
        sorted(map(file.header.index, column_names.split()))
        for column_names in (layout.ids, layout.counts, layout.genes)
    )
    values, annotation, _ = read_values(file.path, table, ids, counts, genes)
    if len(counts) == 1:
        return values.iloc[:, 0], annotation, ""
    values = values[_STRANDS.split()]
    _, forward, reverse = values.sum()
    strand_index = (
        0
        if max(forward, reverse) <= _STRANDED_READ_FRACTION * (forward + reverse)
        else 1 + (reverse > forward)
    )
    return (
        values.iloc[:, strand_index],
        annotation,
        ["unstranded", "forward", "reverse"][strand_index],
    )


def _infer_sample_name(path: Path, directory: Path) -> str:
    """Return the file name without its program suffix, else the nearest directory name."""
    parts = path.absolute().relative_to(directory.absolute()).parts
    if len(parts) > 1 and UUID_PATTERN.fullmatch(parts[-2]) and UUID_PATTERN.match(parts[-1]):
        return parts[-2]  # a GDC File ID
    names = [
        _FILE_SUFFIX.sub("", strip_compression_suffix(parts[-1])),
        *reversed(parts[:-1]),
        directory.absolute().name,
    ]
    specific_names = (
        name for name in names if name.lower() not in ("", "quant", "salmon", "kallisto")
    )
    return next(specific_names, path.name)


def _join_files(path: Path, files: list[_File], directory: Path, notes: list[str]) -> Dataset:
    first, annotation, _ = _read_counts(files[0])
    values, strands = np.empty((len(files), len(first))), []
    for file, row in zip(files, values, strict=True):
        counts, _, strand = _read_counts(file)
        if not counts.index.equals(first.index):
            if len(differing := counts.index.symmetric_difference(first.index)) or not (
                counts.index.is_unique and first.index.is_unique
            ):
                raise InputError(
                    f"{file.path} has {format_count(len(counts), 'row')} and {files[0].path} has "
                    f"{len(first):,}; they differ in "
                    f"{format_list(differing, 3) or 'their duplicate IDs'}. "
                    "Copy a truncated file again, or count all samples against one reference."
                )
            counts = counts[first.index]
        row[:] = counts
        strands += [strand] * bool(strand)

    program = files[0].layout.program
    if program and (np.isnan(values) | (values < 0)).any():
        file_index = (np.isnan(values) | (values < 0)).any(axis=1).argmax()
        raise InputError(
            f"{files[file_index].path} has a missing or negative count, but {program} writes a "
            "count >= 0 in every row. Copy the file again."
        )
    source = f"the read counts of {program}" if program else "two columns"
    notes.insert(0, f"Read {source} from {format_count(len(files), 'file')}.")
    if strands:
        notes.append(f"By their reads, the libraries are {format_value_counts(strands)}.")
    # GENCODE names a transcript ENST…|ENSG…|…, and salmon and kallisto keep it whole.
    if (ids := first.index).str.match(r"ENS[\w.]+\|ENS").all():
        parts = ids.str.split("|", n=2).str
        ids, annotation = parts[0], pd.DataFrame({"transcript": parts[0], "gene_id": parts[1]})
    samples = pd.Index([_infer_sample_name(file.path, directory) for file in files], dtype=str)
    return Dataset(
        path,
        pd.DataFrame(values, samples, ids, copy=False),
        pd.DataFrame(index=samples),
        annotation=annotation if annotation.shape[1] > 1 else None,
        notes=notes,
        scale="counts" if program else None,
    )
