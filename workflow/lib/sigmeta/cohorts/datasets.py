"""Reading of a cohort's files into one dataset per platform, with its sample fields."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from sigmeta.cohorts.non_expression import drop_non_expression_data
from sigmeta.cohorts.non_expression.names import match_name_patterns
from sigmeta.cohorts.non_expression.samples import find_non_samples
from sigmeta.cohorts.sheets import match_sheet
from sigmeta.config.cohort import CohortConfig
from sigmeta.formats.dataset import Dataset
from sigmeta.formats.exclusions import format_all_names
from sigmeta.formats.read import (
    build_sample_sheet,
    filter_by_platform,
    read_datasets,
    read_sheet,
)
from sigmeta.formats.stream import detect_file_format
from sigmeta.formats.workbooks import select_worksheet
from sigmeta.sources.fetch import CohortFiles
from sigmeta.sources.local import MATRIX_NAME, RNA_SEQ_ADVICE
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import format_count, normalise_field_name

log = logging.getLogger(__name__)

# From this many genes or probes, a sample with one constant value counts as having no values.
_MIN_ROWS_FOR_CONSTANT_CHECK = 10


def read_cohort_datasets(
    cohort: CohortConfig, files: CohortFiles, known_genes: Sequence[str]
) -> tuple[list[Dataset], list[Counter[str]]]:
    """Return one dataset per platform of `cohort`, with a row of `fields` per usable sample.

    Each dataset also has the counts of its file's other samples, by reason for exclusion.
    """
    series = read_datasets([file.path for file in files.series])
    datasets = series = filter_by_platform(series, cohort.platform) if series else []
    for dataset in series:
        if (
            dataset.absent
            and (file_match := MATRIX_NAME.fullmatch(dataset.path.name))
            and file_match["part"]
        ):
            raise InputError(
                f"{cohort.geo} comes in parts, and those in {dataset.path.parent} lack "
                f"{format_count(dataset.absent, 'sample')}. Put the other parts beside them."
            )
    is_cls_file = files.samples and detect_file_format(files.samples.path) == "CLS"
    sheet = None
    if files.samples and not is_cls_file:
        sheet_path = select_worksheet(files.samples.path, "samples", cohort.worksheet)
        sheet = read_sheet(sheet_path, pd.Index([]))

    if files.counts:
        datasets = attach_ncbi_counts(series, files.counts.path)
    file_samples = [dataset.fields.index for dataset in series]
    if files.expression:
        sheets = [build_sample_sheet([dataset]) for dataset in series] + (
            [] if sheet is None else [sheet]
        )
        sample_ids = [sample_id for table in sheets for sample_id in table.iloc[:, 0]]
        path = select_worksheet(files.expression.path, "expression", cohort.worksheet)
        datasets = read_datasets(
            [path], samples=sample_ids, genes=known_genes, cycles=cohort.scale == "ct"
        )
        if series and len(datasets) == 1:
            datasets = [
                replace(
                    _attach_sheet(datasets[0], build_sample_sheet([s]), s.path, s.platform),
                    series=s.series,
                )
                for s in series
            ]
            # The platforms share one table. A sample on none of them is counted with the first.
            file_samples = [dataset.fields.index for dataset in datasets]
            other_samples = [sample for samples in file_samples[1:] for sample in samples]
            file_samples[0] = datasets[0].values.index.difference(other_samples)
        else:
            platform = next(iter(cohort.platform), None)
            datasets = filter_by_platform(datasets, cohort.platform)
            datasets = [replace(d, platform=d.platform or platform) for d in datasets]
            file_samples = [dataset.fields.index for dataset in datasets]
    if files.samples:
        path, include_normals = (
            files.samples.path,
            "sampletype" in _collect_configured_fields(cohort),
        )
        sheets = [read_sheet(path, d.values.index) if sheet is None else sheet for d in datasets]
        datasets = [
            _attach_sheet(d, dataset_sheet, path, d.platform, include_normals)
            for d, dataset_sheet in zip(datasets, sheets, strict=True)
        ]
    datasets = [_move_configured_columns_to_fields(dataset, cohort) for dataset in datasets]
    filtered = [
        drop_non_expression_data(dataset, cohort.ignore, cohort.keep, known_genes)
        for dataset in datasets
    ]
    usable = list(map(drop_empty_samples, filtered))
    return usable, [
        _count_exclusions(cohort, *stages)
        for stages in zip(file_samples, datasets, filtered, usable, strict=True)
    ]


def _count_exclusions(
    cohort: CohortConfig,
    file_samples: pd.Index,
    matched: Dataset,
    filtered: Dataset,
    usable: Dataset,
) -> Counter[str]:
    """Count the `file_samples` that `usable` lacks, by the first reason that applies.

    `matched` is the dataset after the sample sheet, and `filtered` after `ignore`. Columns that are
    certainly not samples, such as detection p-values, are not counted.
    """
    omitted = file_samples.difference(filtered.fields.index)
    if len(omitted) and matched.layout:
        omitted = omitted.difference(matched.values.index[find_non_samples(matched.values)[0]])
    is_ignored = match_name_patterns(omitted, cohort.ignore)
    has_values = omitted.isin(matched.values.index)
    is_unlisted = ~omitted.isin(matched.fields.index)
    return Counter(
        excluded=int(is_ignored.sum()),
        not_in_sheet=int((~is_ignored & has_values & is_unlisted).sum()),
        no_values=int((~is_ignored & ~has_values).sum())
        + len(filtered.fields)
        - len(usable.fields),
    )


def attach_ncbi_counts(series: list[Dataset], path: Path) -> list[Dataset]:
    """Return `series` with NCBI's counts from `path` in each dataset that has no values."""
    [counts] = read_datasets([path])

    def fill_counts(dataset: Dataset) -> Dataset:
        samples = dataset.fields.index
        if not (has_counts := samples.isin(counts.values.index)).any():
            raise InputError(f"{path} has none of the samples of {dataset.path}. {RNA_SEQ_ADVICE}")
        note = "The values are NCBI's counts."
        if not has_counts.all():
            note += (
                " Left out, as NCBI has no counts for them: "
                f"{format_all_names(samples[~has_counts])}."
            )
            log.warning("%s", note)
        values, fields = counts.values.loc[samples[has_counts]], dataset.fields[has_counts]
        return replace(dataset, values=values, fields=fields, notes=[note], scale="counts")

    return [dataset if dataset.has_values else fill_counts(dataset) for dataset in series]


def drop_empty_samples(dataset: Dataset) -> Dataset:
    """Remove the samples whose values are all missing or constant. Raise if none remains."""
    values = dataset.values.to_numpy()
    is_present = np.isfinite(values)
    if values.shape[1] >= _MIN_ROWS_FOR_CONSTANT_CHECK:
        is_present &= values != np.fmax.reduce(values, axis=1, keepdims=True)
    has_values = pd.Series(is_present.any(axis=1), dataset.values.index)
    has_values = has_values[dataset.fields.index]
    if not has_values.any():
        reasons = " ".join([*dataset.notes, format_no_values_hint(dataset)])
        raise InputError(f"{dataset.path} has no expression values. {reasons}")
    if has_values.all():
        return dataset
    note = f"Left out for having no values: {format_all_names(has_values.index[~has_values])}."
    values = dataset.values.drop(has_values.index[~has_values])
    return replace(
        dataset, values=values, fields=dataset.fields[has_values], notes=[*dataset.notes, note]
    )


def format_no_values_hint(dataset: Dataset) -> str:
    """Return advice on how to supply values for a `dataset` that has none."""
    if dataset.assay == "sequencing":
        return f"It is an RNA-seq series: name it as `geo` to get NCBI's counts. {RNA_SEQ_ADVICE}"
    return "Give a table of its values as `expression`; GEO may have one as a supplementary file."


def _attach_sheet(
    dataset: Dataset,
    sheet: pd.DataFrame,
    path: Path,
    platform: str | None,
    include_normals: bool = True,
) -> Dataset:
    """Add the columns of `sheet` to the dataset's fields, replacing fields with the same key."""
    fields, notes = match_sheet(dataset.fields.index, sheet, path, include_normals)
    names = dataset.fields.columns.astype(str)
    keys = names.where(~(stems := names.str.replace(r"_\d+$", "", regex=True)).isin(names), stems)
    sheet_keys = fields.columns.map(normalise_field_name)
    is_replaced = names.map(normalise_field_name).isin(sheet_keys) | keys.map(
        normalise_field_name
    ).isin(sheet_keys)
    fields = pd.concat([fields, dataset.fields.loc[fields.index, ~is_replaced]], axis=1)
    for note in notes:
        log.warning("%s", note)
    return replace(
        dataset, fields=fields, platform=platform, notes=dataset.notes + notes, listed=True
    )


def _collect_configured_fields(cohort: CohortConfig) -> set[str]:
    field_names = [
        *cohort.outcome_fields,
        cohort.patient_field,
        cohort.split_field,
        *cohort.where,
        *cohort.covariates.values(),
    ]
    return set(map(normalise_field_name, filter(None, field_names)))


def _move_configured_columns_to_fields(dataset: Dataset, cohort: CohortConfig) -> Dataset:
    """Move numeric columns that `cohort` names as sample fields from the values to the fields."""
    missing_fields = _collect_configured_fields(cohort) - set(
        map(normalise_field_name, dataset.fields)
    )
    is_configured_field = [
        bool(missing_fields) and normalise_field_name(name) in missing_fields
        for name in dataset.values.columns.tolist()
    ]
    return dataset.move_columns_to_fields(np.array(is_configured_field, bool))
