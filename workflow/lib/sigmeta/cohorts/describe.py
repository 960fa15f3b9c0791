"""The output of `sigmeta inspect`: a description of a file, and a cohort entry for it."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from sigmeta.cohorts.annotation import Annotation, find_symbol_column, map_genes
from sigmeta.cohorts.conversion import get_embedded_annotation, summarise_dataset
from sigmeta.cohorts.datasets import attach_ncbi_counts, format_no_values_hint
from sigmeta.cohorts.genes import detect_id_kind
from sigmeta.cohorts.non_expression import drop_non_expression_data
from sigmeta.cohorts.pairing import suggest_patient_keys
from sigmeta.cohorts.scale import detect_scale
from sigmeta.formats.dataset import Dataset, NotExpressionError
from sigmeta.formats.read import filter_by_platform, read_annotation, read_datasets
from sigmeta.formats.stream import detect_file_format
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import MISSING_VALUE_TOKENS, format_count, format_list, normalise_value

_LABEL_FIELD_NAME = re.compile(
    r"label|class|disease|diagnos|status|group|condition|tumou?r|case", re.I
)
# Whole words only: 'abnormal' and 'uncontrolled' are not controls.
_CONTROL_VALUE = re.compile(
    r"(?<![a-z])(?<!non-)(?<!non )(?<!not )(normal|control|ctrl|healthy|non[- ]?(tumou?r|cancer)"
    r"(ous|al)?|adjacent|benign|untreated|uninfected|mock|sham|vehicle|placebo)s?(?![a-z])|^[n0]$",
    re.I,
)
_MAX_CLASS_COUNT, _EXAMPLE_COUNT = 12, 3


def describe_files(
    paths: list[Path],
    platforms: list[str],
    source: dict[str, str],
    counts_path: Path | None = None,
    no_values_reason: str = "",
) -> Iterator[str]:
    """Yield lines that describe a series, expression table, platform or sample sheet.

    `source` has the config keys that locate the files. `counts_path` is NCBI's count table, if any.
    `no_values_reason` replaces the default advice for a dataset without values.
    """
    try:
        datasets = read_datasets(paths)
    except NotExpressionError:
        yield from _describe_sheet_or_annotation(paths[0])
        return
    selected_datasets = filter_by_platform(datasets, platforms) if platforms else datasets
    for dataset in (
        attach_ncbi_counts(selected_datasets, counts_path) if counts_path else selected_datasets
    ):
        needs_platform_key = dataset.platform and (platforms or len(datasets) > 1)
        yield from _describe_dataset(
            dataset,
            source | ({"platform": str(dataset.platform)} if needs_platform_key else {}),
            no_values_reason,
        )
        yield ""


def _describe_dataset(
    dataset: Dataset, source: dict[str, str], no_values_reason: str
) -> Iterator[str]:
    try:
        dataset = drop_non_expression_data(dataset)
    except InputError as error:
        yield f"To settle: {error}"
    yield f"Platform: {dataset.platform or 'not stated'}"
    yield f"Size: {summarise_dataset(dataset)}"
    entry = dict(source)
    if dataset.has_values:
        ids = dataset.values.columns.tolist()
        yield f"Scale: {detect_scale(dataset)}."
        yield f"Rows: {detect_id_kind(ids) or 'names'} such as {format_list(ids[:3])}."
        annotation = get_embedded_annotation(dataset)
        if annotation or not dataset.platform or dataset.assay == "sequencing":
            yield _describe_gene_mapping(ids, annotation, dataset.is_human)
    elif no_values_reason:
        yield f"Values: none. {no_values_reason}"
    else:
        yield f"Values: none. {format_no_values_hint(dataset)}"
        if "expression" in entry:
            entry["samples"] = entry["expression"]
        entry["expression"] = "counts.tsv.gz" if dataset.assay == "sequencing" else "values.tsv.gz"
    yield f"Samples: {format_list(dataset.values.index)}."
    yield from _describe_fields(dataset.fields)
    yield from ["", "A cohort entry to start from; the class names are yours to choose:", ""]
    yield from _format_cohort_entry(entry, dataset.fields)


def _describe_sheet_or_annotation(path: Path) -> Iterator[str]:
    table = read_annotation(path)
    if detect_file_format(path) not in ("SOFT", "GEO table") and find_symbol_column(table) is None:
        yield f"A sheet of {format_count(len(table), 'sample')}, to give as `samples`."
        yield from _describe_fields(table.iloc[:, 1:])
        if patient_lines := list(_format_patient_keys(table)):
            yield from ["", "For the cohort entry:", "", *patient_lines]
        return
    yield f"A table of {format_count(len(table), 'probe')} and no samples, to give as `annotation`."
    yield f"Columns: {format_list(table.columns, table.shape[1])}."
    yield _describe_gene_mapping(table.iloc[:, 0].tolist(), Annotation(table, path.name))


def _describe_fields(fields: pd.DataFrame) -> Iterator[str]:
    """Yield each field's value counts, likely labels first.

    A field whose values are all equal or all distinct takes one line, at the end.
    """
    summary_lines = []
    for name in dict.fromkeys([*_find_label_candidates(fields), *fields]):
        counts = Counter(fields[name])
        if len(counts) == 1:
            summary_lines.append(f"{name}: all are '{fields[name].iloc[0]}'")
        elif len(counts) == len(fields) > _EXAMPLE_COUNT:
            examples = fields[name].iloc[np.linspace(0, len(fields) - 1, _EXAMPLE_COUNT, dtype=int)]
            summary_lines.append(
                f"{name}: all differ, as " + ", ".join(f"'{example}'" for example in examples)
            )
        else:
            yield from ["", name]
            yield from (f"  {n:>5}  {value or '(no value)'}" for value, n in counts.most_common())
    if summary_lines:
        yield from ["", *summary_lines]


def _find_label_candidates(fields: pd.DataFrame) -> dict[str, list[str]]:
    """Return the distinct values of each field that may hold classes, the likeliest first."""
    candidates = {
        str(name): values
        for name, field in fields.items()
        if 1
        < len(
            values := sorted({v for v in field if normalise_value(v) not in MISSING_VALUE_TOKENS})
        )
        <= _MAX_CLASS_COUNT
    }

    def compute_sort_key(name: str) -> tuple[bool, bool, bool, int]:
        values = candidates[name]
        has_control_and_case = (
            0 < sum(bool(_CONTROL_VALUE.search(value)) for value in values) < len(values)
        )
        return (
            len(values) < len(fields),
            has_control_and_case,
            bool(_LABEL_FIELD_NAME.search(name)),
            -len(values),
        )

    return {
        name: candidates[name] for name in sorted(candidates, key=compute_sort_key, reverse=True)
    }


def _describe_gene_mapping(
    ids: list[str], annotation: Annotation | None, is_human: bool = True
) -> str:
    try:
        return f"Genes: {map_genes(ids, annotation, is_human=is_human)[1]}"
    except InputError as error:
        return f"Genes: {error}"


def _format_cohort_entry(source: dict[str, str], fields: pd.DataFrame) -> Iterator[str]:
    for index, (key, value) in enumerate(source.items()):
        is_bare_scalar = re.fullmatch(r"(?=.*[\d./])[A-Za-z/][\w./-]*", value)
        yield f"  {' ' if index else '-'} {key}: {value if is_bare_scalar else _format_yaml(value)}"
    yield from _format_patient_keys(fields)
    if not (candidates := _find_label_candidates(fields)):
        if "samples" not in source:
            yield "    samples: samples.tsv  # first column: the sample; and a column named label"
        return

    name = next(iter(candidates))
    controls = [value for value in candidates[name] if _CONTROL_VALUE.search(value)]
    if len(controls) == len(candidates[name]):
        controls = []
    other_values = [value for value in candidates[name] if value not in controls]
    yield f"    label_field: {_format_yaml(name)}"
    if controls and len(other_values) == 1:
        yield "    labels:  # inferred from the control's name: check each value"
        yield f"      control: {_format_yaml(controls)}"
        yield f"      case: {_format_yaml(other_values)}"
    else:
        # An empty list fails config validation, so the entry cannot run until the user edits it.
        yield "    labels:  # the case class is ambiguous: fill each empty list from `exclude`"
        yield f"      control: {_format_yaml(controls)}"
        yield "      case: []"
        yield f"    exclude: {_format_yaml(other_values)}"


def _format_patient_keys(fields: pd.DataFrame) -> Iterator[str]:
    label_field = next(iter(_find_label_candidates(fields)), None)
    keys = suggest_patient_keys(fields, fields[label_field] if label_field else None)
    if keys:
        yield "    # Samples seem to share patients. Delete the patient keys if they do not."
    yield from (f"    {key}: {_format_yaml(value)}" for key, value in keys.items())


def _format_yaml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
