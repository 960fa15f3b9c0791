"""Conversion of a dataset's values to a log2 matrix of samples by genes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from sigmeta.cohorts.annotation import Annotation, find_symbol_column, map_genes
from sigmeta.cohorts.genes import detect_id_kind
from sigmeta.cohorts.non_expression.positions import BoundaryColumn, find_boundary_columns
from sigmeta.cohorts.scale import convert_to_log2, detect_scale
from sigmeta.config.cohort import ScaleName
from sigmeta.formats.dataset import Dataset
from sigmeta.formats.hgnc import map_gene_symbols
from sigmeta.formats.two_channel import correct_dye_swaps
from sigmeta.formats.wells import average_replicate_columns
from sigmeta.formats.workbooks import describe_worksheets
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import format_count, format_list


@dataclass(frozen=True)
class ConversionSettings:
    """The loaded annotation, and the options of `read_expression` that affect the conversion."""

    annotation: Annotation | None
    collapse: str
    scale: ScaleName | None
    floor: float | None
    symbol_column: str | None
    keep: Sequence[str]
    known_genes: Sequence[str] = ()
    normalise_counts: bool = True  # to counts per million; otherwise they are linear values


def build_expression_matrix(
    dataset: Dataset, samples: pd.Index, settings: ConversionSettings
) -> tuple[pd.DataFrame, ScaleName, dict[str, str], dict[str, BoundaryColumn]]:
    """Return the log2 matrix (samples by genes), the file's scale, notes and boundary columns."""
    ids = dataset.values.columns.tolist()
    genes: list[str | None]
    annotation = None
    if settings.collapse == "none":
        genes = [name or None for name in ids]
        gene_note = f"The {format_count(len(ids), 'row')} keep their own IDs."
    else:
        annotation = settings.annotation or get_embedded_annotation(dataset, settings.symbol_column)
        genes, gene_note = map_genes(
            ids, annotation, settings.symbol_column, dataset.is_human, settings.known_genes
        )
    if not any(genes):
        raise InputError(
            f"{dataset.path}: no row maps to exactly one gene. {gene_note} Check `annotation` and "
            "`symbol_column`, or set `collapse: none` to keep probe IDs."
        )
    if dataset.scale == "counts" and settings.collapse != "none":
        _reject_transcript_counts(dataset, genes)
    if dataset.scale and settings.scale and (dataset.scale == "ct") != (settings.scale == "ct"):
        raise InputError(
            f"{dataset.path} is an instrument's file of {dataset.scale} values, but `scale` or the "
            f"model's anchor specifies {settings.scale}. Remove `scale`, or anchor the model on "
            "files of this type."
        )
    scale = settings.scale or dataset.scale
    if not settings.normalise_counts and (scale or detect_scale(dataset).kind) == "counts":
        scale = "linear"
    # Without an annotation, the names of one gene are its aliases, and not distinct assays.
    if scale == "ct" and annotation is None:
        dataset = replace(dataset, values=average_replicate_columns(dataset.values, genes))
    values, scale, scale_note = convert_to_log2(dataset, samples, genes, scale, settings.floor)
    values, dye_note = correct_dye_swaps(values, dataset.channels, settings.keep, dataset.path)
    notes = {
        "source": summarise_dataset(dataset),
        "scale": scale_note + dye_note,
        "genes": gene_note,
    }
    gene_by_id = dict(zip(ids, genes, strict=True))
    columns = find_boundary_columns(dataset.gene_axis, dataset.values.columns, settings.keep)
    boundary_columns = {gene: column for column in columns if (gene := gene_by_id[column.name])}
    if model_genes := settings.known_genes:
        # A model identifies its genes by the symbols that they had at training time.
        model_names = dict(
            zip(map_gene_symbols(model_genes, values.columns), model_genes, strict=True)
        )
        values = values.rename(
            columns=model_names | dict(zip(model_genes, model_genes, strict=True))
        )
    return values, scale, notes, boundary_columns


def get_embedded_annotation(
    dataset: Dataset, symbol_column: str | None = None
) -> Annotation | None:
    """Return a SOFT family file's platform table, or a table's own symbol column, if any."""
    table = dataset.annotation
    if table is None or not (symbol_column or dataset.assay or find_symbol_column(table)):
        return None
    return Annotation(table, dataset.path.name)


def summarise_dataset(dataset: Dataset) -> str:
    """Return a note with the size, platform, worksheets and reading notes of `dataset`."""
    sample_count, row_count = dataset.values.shape
    platform = f" on {dataset.platform}" if dataset.platform else ""
    sentences = [
        f"{format_count(sample_count, 'sample')} and {format_count(row_count, 'row')}{platform}.",
        *describe_worksheets(dataset.path),
        *dataset.notes,
    ]
    if dataset.absent:
        sentences.append(f"The file lacks {format_count(dataset.absent, 'sample')} of the series.")
    return " ".join(sentences)


def _reject_transcript_counts(dataset: Dataset, genes: list[str | None]) -> None:
    if detect_id_kind(mapped_ids := list(filter(None, genes))) in (
        "Ensembl transcripts",
        "RefSeq IDs",
    ):
        raise InputError(
            f"{dataset.path} counts transcripts, such as {format_list(mapped_ids[:2])}. To sum "
            "them to genes, set `annotation` (--annotation) to the reference's table of "
            "transcripts and genes, or put it in the directory as tx2gene.tsv."
        )
