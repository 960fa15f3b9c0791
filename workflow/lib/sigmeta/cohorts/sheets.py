"""Matching of a table's samples to the rows of a sample sheet, by ID and never by order."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import pandas as pd

from sigmeta.cohorts import tcga
from sigmeta.formats.dataset import check_unique_samples
from sigmeta.formats.exclusions import format_all_names
from sigmeta.formats.gdc import UUID_PATTERN, has_gdc_columns, normalise_gdc_sheet
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import (
    format_encoding_advice,
    format_list,
    normalise_field_name,
    normalise_text,
)

_MAX_BARCODE_PREFIX_LENGTH = 16  # characters, as in the vial barcode TCGA-AB-0001-01A


@lru_cache(2**14)  # a table's samples are compared with each column of its sheet
def _normalise_sample_name(name: str) -> str:
    """Return a key that ignores R's `make.names`, and a sample file's directory and suffix."""
    name = re.sub(r"^.*/(?=.*\.[bs]am$)", "", normalise_text(name))
    name = re.sub(r"\.rna_seq\.augmented.*", "", name)  # the suffix of the GDC's count files
    name = re.sub(r"^(gsm\d+)[_.].*|\.(cel|[bs]am|avg_signal)(\.gz)?$", r"\1", name)
    return re.sub(r"^x(?=\d)", "", re.sub(r"[\W_]", ".", name))


def match_sheet(
    samples: pd.Index, sheet: pd.DataFrame, path: Path, include_normals: bool = False
) -> tuple[pd.DataFrame, list[str]]:
    """Return the rows of `sheet` in the order of `samples`, and notes on unmatched IDs.

    A TCGA patient's row describes the tumour, so it matches the patient's normal and control
    samples only if `include_normals` is set. `path` names the sheet in messages.
    """
    if has_gdc_columns(sheet.columns):
        sheet = normalise_gdc_sheet(sheet)
    columns = [sheet.iloc[:, index].tolist() for index in range(sheet.shape[1])]
    pairings = [_match_sample_ids(samples.tolist(), column) for column in columns]
    is_prefix_match = not any(pairings)
    if is_prefix_match:
        pairings = [_match_sample_prefixes(samples, column) for column in columns]
    # The first column may number the rows, or hold accessions where the table has titles.
    names = [normalise_field_name(name) for name in sheet.columns]
    is_id = [name in ("sample", "sampleid", "samplename") for name in names]
    is_first = [not index and name not in ("", "unnamed0") for index, name in enumerate(names)]
    id_candidates = [
        index for index, rows in enumerate(pairings) if rows and (is_id[index] or is_first[index])
    ]
    id_index = max(
        id_candidates or range(len(columns)), key=lambda index: (len(pairings[index]), is_id[index])
    )
    rows = pairings[id_index]
    if not rows:
        fix = "Use the same sample IDs in both."
        if all(map(UUID_PATTERN.match, samples)):
            fix = "For a GDC cart, put its gdc_sample_sheet.tsv in or beside the cart's directory."
        raise InputError(
            f"No sample of the expression table ({format_list(samples, 3)}) is in {path}, whose "
            f"first column has {format_list(columns[0], 3)}. {fix}"
        )
    notes, has_barcodes = [], all(map(tcga.list_barcode_prefixes, rows))
    if has_barcodes:
        sheet = tcga.merge_duplicate_rows(sheet, id_index)
        rows = _match_sample_ids(samples, sheet.iloc[:, id_index].tolist())
    ids = pd.Index(sheet.iloc[:, id_index], dtype=str)
    check_unique_samples(ids[(ids != "") & ~sheet.duplicated().to_numpy()], path)

    if is_prefix_match:
        sample, row = next(iter(rows.items()))
        notes.append(f"Samples were matched by prefix, as '{sample}' with '{ids[row]}'.")
    if id_index:
        notes.append(
            f"Samples were matched on the column '{sheet.columns[id_index]}' of {path.name}."
        )
    if unlisted_samples := [sample for sample in samples if sample not in rows]:
        notes.append(
            f"Left out, as {path.name} does not list them: {format_all_names(unlisted_samples)}."
        )
    if len(unused_ids := ids.difference([*ids[list(rows.values())], ""], sort=False)):
        notes.append(f"In {path.name}, but not among the values: {format_all_names(unused_ids)}.")
        notes[-1] += format_encoding_advice(notes[-1])
    if unnamed_count := int((ids == "").sum()):
        notes.append(f"Rows of {path.name} without a sample ID were ignored: {unnamed_count}.")
    if has_barcodes and not include_normals:
        non_tumour_samples = [
            sample
            for sample, row in rows.items()
            if tcga.get_sample_type(sample) in ("normal", "control")
            and not tcga.get_sample_type(ids[row])
        ]
        rows = {sample: row for sample, row in rows.items() if sample not in non_tumour_samples}
        if non_tumour_samples:
            notes.append(
                "Left out, being no tumours by their barcodes: "
                f"{format_all_names(non_tumour_samples)}. To include them, use the field "
                "`sample_type` in a rule."
            )
    matched = pd.Index([sample for sample in samples if sample in rows], dtype=str)
    fields = sheet.iloc[[rows[sample] for sample in matched]].set_axis(matched)
    if has_barcodes and "sampletype" not in names:
        fields = fields.assign(sample_type=matched.map(tcga.get_sample_type))
    return fields, notes


def _match_sample_ids(samples: Sequence[str], ids: list[str]) -> dict[str, int]:
    """Return each sample's index in `ids`. An inexact match counts only if it is unique."""
    row_by_id = {normalise_text(name): row for row, name in enumerate(ids) if name}
    rows = {
        sample: row_by_id[normalise_text(sample)]
        for sample in samples
        if normalise_text(sample) in row_by_id
    }
    id_by_key, sample_by_key = _index_by_unique_key(list(row_by_id)), _index_by_unique_key(samples)
    for key in id_by_key.keys() & sample_by_key.keys():
        rows.setdefault(sample_by_key[key], row_by_id[id_by_key[key]])
    if prefixes_by_sample := {
        sample: prefixes for sample in samples if (prefixes := tcga.list_barcode_prefixes(sample))
    }:
        # A full barcode identifies one aliquot, so it is not used as a prefix.
        row_by_barcode = {
            prefixes[0]: row
            for row, name in enumerate(ids)
            if len(name) <= _MAX_BARCODE_PREFIX_LENGTH
            and (prefixes := tcga.list_barcode_prefixes(name))
        }
        for sample, prefixes in prefixes_by_sample.items():
            if matched_rows := [
                row_by_barcode[prefix] for prefix in prefixes if prefix in row_by_barcode
            ]:
                rows.setdefault(sample, matched_rows[0])
    return rows


def _match_sample_prefixes(samples: Sequence[str], ids: list[str]) -> dict[str, int]:
    """Return the index of the ID that is a prefix of each sample, as S1 is of S1_R1_trimmed.

    The result is empty unless the matches are one-to-one and cover over half of `samples`.
    """
    counts = Counter(map(normalise_text, ids))
    row_by_id = {
        normalise_text(name): row
        for row, name in enumerate(ids)
        if counts[normalise_text(name)] == 1
    }
    row_by_sample = {}
    for sample in samples:
        name = normalise_text(sample.rpartition("/")[2])
        ends = [
            separator.start()
            for separator in re.finditer(r"[\W_]|aligned\.", name)
            if separator.start()
        ]
        if rows := [row_by_id[name[:end]] for end in ends if name[:end] in row_by_id]:
            row_by_sample[sample] = rows[-1]
    return (
        row_by_sample
        if len(set(row_by_sample.values())) == len(row_by_sample) > len(samples) / 2
        else {}
    )


def _index_by_unique_key(names: Sequence[str]) -> dict[str, str]:
    """Return the `names` by their normalised form, except those that share one."""
    keys = list(map(_normalise_sample_name, names))
    counts = Counter(keys)
    return {key: name for key, name in zip(keys, names, strict=True) if counts[key] == 1}
