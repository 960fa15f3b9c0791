"""Loading of a cohort's files as log2 values by gene, with or without outcomes."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from sigmeta.cohorts.annotation import Annotation
from sigmeta.cohorts.cohort import Cohort
from sigmeta.cohorts.conversion import ConversionSettings, build_expression_matrix
from sigmeta.cohorts.datasets import drop_empty_samples, read_cohort_datasets
from sigmeta.cohorts.genes import detect_id_kind
from sigmeta.cohorts.labels import find_excluded_samples, label_samples
from sigmeta.cohorts.non_expression import drop_non_expression_data
from sigmeta.cohorts.non_expression.dataframe import attach_boundary_columns
from sigmeta.cohorts.non_expression.positions import BoundaryColumn
from sigmeta.cohorts.scale import EXPRESSION_THRESHOLD
from sigmeta.config.catalogue import load_catalogue
from sigmeta.config.cohort import CohortConfig, FileKey, ScaleName, parse_worksheets
from sigmeta.formats.dataset import check_unique_samples
from sigmeta.formats.read import (
    filter_by_platform,
    read_annotation,
    read_datasets,
)
from sigmeta.formats.stream import is_geo
from sigmeta.formats.workbooks import select_worksheet
from sigmeta.outcomes.base import OutcomeTrainer
from sigmeta.sources.fetch import CohortFiles, SourceFile
from sigmeta.utils.arrays import mask_known_names
from sigmeta.utils.errors import InputError
from sigmeta.utils.files import PathLike
from sigmeta.utils.text import format_list

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ExpressionBatch:
    """The samples of one expression file, without outcomes."""

    X: pd.DataFrame  # samples by genes, in log2
    notes: dict[str, str]
    scale: ScaleName  # of the values in the file
    scale_stated: bool  # whether the user or the instrument's format specifies `scale`
    boundary_columns: dict[str, BoundaryColumn] = field(default_factory=dict)  # by gene


def load_cohorts(
    cohort: CohortConfig,
    files: CohortFiles,
    outcome: OutcomeTrainer,
    collapse: str,
    known_genes: Sequence[str] = (),
    normalise_counts: bool = True,
) -> list[Cohort]:
    """Load one labelled `Cohort` for each of `cohort.cohort_names`.

    `collapse` is "none" to keep the file's row IDs instead of mapping them to genes. `known_genes`
    are a model's genes, as in `read_batch`.
    """
    datasets, exclusion_counts = read_cohort_datasets(cohort, files, known_genes)
    # The label rules apply to all platforms together, because `expect` gives total counts.
    fields = pd.concat([dataset.fields for dataset in datasets]).fillna("")
    check_unique_samples(fields.index, datasets[0].path)
    user_paths = [file.path for file in (files.expression, files.samples) if file]
    has_geo_fields = bool(files.series) or any(map(is_geo, user_paths))
    samples, label_note = label_samples(fields, cohort, outcome, has_geo_fields)
    excluded_samples = find_excluded_samples(fields, cohort, outcome)

    cohorts = []
    for name, dataset, counts in zip(cohort.cohort_names, datasets, exclusion_counts, strict=True):
        counts.update(
            "excluded" if sample in excluded_samples else "no_outcome"
            for sample in dataset.fields.index.difference(samples.index)
        )
        sample_ids = dataset.fields.index.intersection(samples.index, sort=False)
        if not len(sample_ids):
            raise InputError(
                f"Cohort '{cohort.name}': the label rules keep no sample on {dataset.platform}. "
                "Remove it from `platform`."
            )
        annotation_file = files.annotation or files.platforms.get(dataset.platform or "")
        annotation = (
            _load_annotation(annotation_file.path, dataset.platform, cohort.worksheet)
            if annotation_file and collapse != "none"
            else None
        )
        settings = ConversionSettings(
            annotation,
            collapse,
            cohort.scale,
            cohort.floor,
            cohort.symbol_column,
            cohort.keep,
            known_genes,
            normalise_counts,
        )
        expression, scale, notes, boundary_columns = build_expression_matrix(
            dataset, sample_ids, settings
        )

        source_files = [
            *files.series,
            files.counts,
            files.expression,
            files.samples,
            annotation_file,
        ]
        platform_prefix = f"Over {len(datasets)} platforms: " if len(datasets) > 1 else ""
        notes["source"] += (
            f" Files: {'; '.join(map(_format_file_citation, filter(None, source_files)))}."
        )
        if catalogue_entry := load_catalogue().datasets.get(cohort.dataset or ""):
            notes["source"] += f" From {catalogue_entry.credit}" + (
                f" ({catalogue_entry.licence})." if catalogue_entry.licence else "."
            )
        notes["labels"] = platform_prefix + label_note
        for note in notes.values():
            log.info("%s: %s", name, note)
        expressed = expression >= EXPRESSION_THRESHOLD if scale == "counts" else None
        sample_fields = dataset.fields.loc[sample_ids, ~dataset.fields.columns.duplicated()]
        origin = cohort.origin or dataset.series or cohort.geo or cohort.name
        cohorts.append(
            Cohort(
                name,
                expression,
                samples.loc[sample_ids],
                sample_fields,
                notes,
                origin,
                bool(cohort.scale or dataset.scale),
                expressed,
                boundary_columns,
                scale,
                dict(counts),
            )
        )
    return cohorts


def read_expression(
    path: PathLike, annotation: PathLike | None = None, **reading: Any
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Read an expression file as the workflow does, into log2 values by gene.

    Parameters
    ----------
    path : str or Path
        The expression file.
    annotation : str or Path, optional
        A table that maps the file's row IDs to gene symbols.
    **reading
        collapse : {"mean", "none"}, default "mean"
            "none" keeps the file's row IDs instead of combining the rows of each gene.
        scale : str, optional
            The scale of the values, as in a cohort entry. By default it is detected.
        floor : float, optional
            Linear values below it are raised to it before the log.
        symbol_column : str, optional
            The annotation's column of gene symbols. By default it is detected.
        platform : str, optional
            The platform to read from a file that has several.
        ignore, keep : sequence of str
            Patterns of row or column names to omit, and to read even if they do not resemble
            genes or samples. `*` is a wildcard.
        worksheet : str, sequence of str or mapping, optional
            The worksheets to read from workbooks, as in a cohort entry.
        known_genes : collection of str, optional
            A model's genes. They determine the table's orientation, and a file with none of them
            is rejected.

    Returns
    -------
    X : DataFrame of shape (n_samples, n_genes)
        The log2 values. Missing values are NaN.
    notes : dict of str to str
        The reading decisions, under the keys "source", "scale" and "genes".

    Raises
    ------
    InputError
        If the file cannot be read unambiguously.
    """
    batch = read_batch(path, annotation, **reading)
    # The genes are sorted, so the check for clinical columns needs their positions in the file.
    return attach_boundary_columns(batch.X, batch.boundary_columns, str(path)), batch.notes


def read_batch(
    path: PathLike,
    annotation: PathLike | None = None,
    *,
    collapse: str = "mean",
    scale: ScaleName | None = None,
    known_genes: Collection[str] | None = None,
    floor: float | None = None,
    symbol_column: str | None = None,
    platform: str | None = None,
    ignore: Sequence[str] = (),
    keep: Sequence[str] = (),
    worksheet: str | Sequence[str] | Mapping[FileKey, str] | None = None,
    normalise_counts: bool = True,
) -> ExpressionBatch:
    """Read the samples of one expression file, without outcomes.

    `known_genes` are a model's genes. They determine the table's orientation, and a file with none
    of them is rejected. If they are passed, a sample without values keeps a row of NaN, so that the
    model can report it. The other parameters are those of `read_expression`.
    """
    model_genes = [] if known_genes is None else list(known_genes)
    worksheets = parse_worksheets(worksheet)
    probe_annotation = (
        _load_annotation(Path(annotation), platform, worksheets)
        if annotation and collapse != "none"
        else None
    )
    probes = probe_annotation.table.iloc[:, 0].tolist() if probe_annotation else []
    path = select_worksheet(Path(path), "expression", worksheets)
    datasets = read_datasets([path], genes=model_genes + probes, cycles=scale == "ct")
    [full_dataset] = filter_by_platform(datasets, [platform] if platform else [])
    full_dataset = drop_non_expression_data(full_dataset, ignore, keep, model_genes)
    # A sample whose wells are all undetected has a result: the model reports that it failed.
    keeps_blanks = model_genes and "ct" in (scale, full_dataset.scale) and full_dataset.has_values
    dataset = full_dataset if keeps_blanks else drop_empty_samples(full_dataset)
    settings = ConversionSettings(
        probe_annotation, collapse, scale, floor, symbol_column, keep, model_genes, normalise_counts
    )
    expression, resolved_scale, notes, boundary_columns = build_expression_matrix(
        dataset, dataset.fields.index, settings
    )
    if model_genes and not mask_known_names(expression.columns, [*model_genes]).any():
        raise InputError(
            f"{path} has none of the model's genes ({format_list(model_genes, 3)}). It has "
            f"{detect_id_kind(expression.columns) or 'names'} such as "
            f"{format_list(expression.columns[:3])}. Give an annotation: a table of these IDs and "
            "their gene symbols."
        )
    X = expression.reindex(full_dataset.fields.index) if model_genes else expression
    return ExpressionBatch(X, notes, resolved_scale, bool(scale or dataset.scale), boundary_columns)


def _load_annotation(
    path: Path, platform: str | None, worksheets: Mapping[FileKey, str]
) -> Annotation:
    path = select_worksheet(path, "annotation", worksheets)
    return Annotation(read_annotation(path, platform), path.name)


def _format_file_citation(file: SourceFile) -> str:
    return f"{file.path.name} ({f'{file.url}, ' if file.url else ''}SHA-256 {file.sha256})"
