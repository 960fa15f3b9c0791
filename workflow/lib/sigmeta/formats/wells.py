"""Averaging of replicate qPCR wells, with a note on each well that is not used."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from sigmeta.config.cohort import UNDETECTED_CT
from sigmeta.formats.dataset import Dataset
from sigmeta.formats.numbers import NO_VALUE, parse_numeric_field
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import format_count, normalise_value

UNDETECTED_PATTERN = re.compile(
    r"undet(ermined|ected|\.)?|no ?(ct|cq|amp)|not detected|n\.?d\.?|999|> ?\d\d"
)
UNDETECTED_CODE = 999.0  # the number in that pattern
MAX_CT = 50.0  # cycles; no run is longer, so a higher value is an error code or a typing error
SINGLE_COPY_CT = 35.0  # about one template molecule in a well; later wells amplify by chance
# Cycles from the median. One cycle is a twofold difference, and the excess absorbs rounding.
MAX_REPLICATE_DEVIATION = 1.0 + 1e-9


def average_wells(wells: pd.DataFrame, path: Path, notes: list[str]) -> Dataset:
    """Return the mean Ct of each sample and target, with `notes` and those on unused wells.

    `wells` has the text columns `sample`, `gene`, `ct`, `well` (the position, if known) and
    `exclusion` (the reason not to use the well, if there is one).
    """
    has_sample, has_gene = wells["sample"] != "", wells["gene"] != ""
    has_ct = ~wells["ct"].map(normalise_value).isin(NO_VALUE)
    reasons = wells["exclusion"].case_when(
        [
            (wells["exclusion"] != "", wells["exclusion"]),
            (~has_sample & ~has_gene & ~has_ct, "empty"),
            (~has_sample, "without a sample name"),
            (~has_gene, "without a target"),
            (~has_ct, "without a Ct"),
        ]
    )
    measured = wells[reasons == ""]
    if measured.empty:
        raise InputError(
            f"{path} has no well with a sample, a target and a Ct. Name the samples and targets in "
            "the instrument's software, and export the run again. "
            + " ".join(_describe_exclusions(wells, reasons))
        )
    ct_values = _parse_ct_values(measured, path)
    keys = [
        measured[name].groupby(measured[name].map(normalise_value)).transform("first")
        for name in ("sample", "gene")
    ]
    is_late = ct_values.between(UNDETECTED_CT, MAX_CT)
    replicate_reasons = _explain_unused_replicates(ct_values.mask(is_late), keys)
    named_samples = wells["sample"][reasons.isin(["", "without a Ct"])]
    reasons.update(replicate_reasons)
    is_used = replicate_reasons == ""
    means = ct_values.fillna(UNDETECTED_CT).where(is_used).groupby(keys, sort=False).mean()
    values = means.unstack(sort=False).rename_axis(index=None, columns=None)
    values = values.set_axis(values.index.astype(str)).set_axis(values.columns.astype(str), axis=1)
    # An instrument that writes Undetermined has an empty Ct only where it analysed nothing.
    if not (ct_values.isna().any() and (wells["well"] != "").any()):
        values = _add_empty_samples(values, named_samples)

    notes = [
        f"It has {format_count(len(measured), 'qPCR well')}, and replicates were averaged.",
        *notes,
    ]
    if (is_used & ct_values.isna()).any():
        notes.append(f"A gene that was not detected was read as Ct {UNDETECTED_CT:g}.")
    notes += _describe_exclusions(wells, reasons)
    return Dataset(path, values, pd.DataFrame(index=values.index), notes=notes, scale="ct")


def average_replicate_columns(values: pd.DataFrame, genes: Sequence[str | None]) -> pd.DataFrame:
    """Return Ct `values` (samples, columns) with the replicate mean in all columns of one gene.

    `genes` has a gene or None per column. Discordant replicates give NaN.
    """
    names = pd.Series(genes, dtype=str)
    indices = np.flatnonzero(names.notna() & names.duplicated(keep=False))
    if not len(indices):
        return values
    matrix = values.to_numpy(float, copy=True)
    ct_values = pd.Series(matrix[:, indices].ravel()).replace(UNDETECTED_CODE, UNDETECTED_CT)
    keys = [
        pd.Series(np.repeat(np.arange(len(matrix)), len(indices))),
        pd.Series(np.tile(names[indices], len(matrix))),
    ]
    measured = ct_values.dropna()
    reasons = _explain_unused_replicates(
        measured.mask(measured.between(UNDETECTED_CT, MAX_CT)),
        [key[measured.index] for key in keys],
    )
    used = measured[reasons == ""].reindex(ct_values.index)
    matrix[:, indices] = used.groupby(keys).transform("mean").to_numpy().reshape(len(matrix), -1)
    return pd.DataFrame(matrix, values.index, values.columns)


def _add_empty_samples(values: pd.DataFrame, samples: pd.Series) -> pd.DataFrame:
    """Return `values` in the order of `samples`, with a row of NaN for each that it lacks."""
    names = {normalise_value(name): name for name in [*samples.unique(), *values.index]}
    return values.reindex(pd.Index(names.values(), dtype=str))


def _explain_unused_replicates(ct_values: pd.Series, keys: list[pd.Series]) -> pd.Series:
    """Return why each well does not enter the mean of its replicates, or an empty string.

    `ct_values` is NaN for an undetected well. The R and workbook exports implement the same rule.
    """
    replicates, is_detected = ct_values.groupby(keys), ct_values.notna()
    detected_count, median = replicates.transform("count"), replicates.transform("median")
    is_mostly_undetected = replicates.transform("size") > 2 * detected_count
    is_near = (ct_values - median).abs() <= MAX_REPLICATE_DEVIATION
    is_discordant = (is_near.groupby(keys).transform("sum") < detected_count.clip(upper=2)).mask(
        is_mostly_undetected, median < SINGLE_COPY_CT
    )
    return pd.Series("", ct_values.index, str).case_when(
        [
            (is_discordant, "whose replicates disagree, so that the value is left empty"),
            (
                is_mostly_undetected & is_detected,
                "at the detection limit, beside a majority of undetected replicates",
            ),
            (~is_mostly_undetected & ~is_detected, "undetected beside a detected replicate"),
            (
                is_detected & ~is_near,
                f"over {MAX_REPLICATE_DEVIATION:g} cycle from the median of its replicates",
            ),
        ]
    )


def _parse_ct_values(wells: pd.DataFrame, path: Path) -> pd.Series:
    """Return each well's Ct, or NaN if its target was not detected."""
    is_undetected = wells["ct"].map(normalise_value).str.fullmatch(UNDETECTED_PATTERN)
    ct_values = parse_numeric_field(wells["ct"][~is_undetected], str(path)).reindex(wells.index)
    if len(invalid_wells := wells[ct_values.isna() & ~is_undetected]):
        sample, gene, cell = invalid_wells[["sample", "gene", "ct"]].iloc[0]
        raise InputError(
            f"{path}, sample '{sample}', target '{gene}': '{cell[:80]}' is not a Ct. Give a "
            "number or Undetermined, or leave the cell empty."
        )
    return ct_values.where(ct_values != UNDETECTED_CT)


def _describe_exclusions(wells: pd.DataFrame, reasons: pd.Series) -> list[str]:
    """Return a sentence for each reason, listing its wells by sample, target and position."""
    labels = (wells["gene"] + " " + wells["well"]).str.strip()
    notes = []
    for reason, samples in wells["sample"][~reasons.isin(["", "empty"])].groupby(reasons):
        listed_samples = (
            f"'{sample}' ({', '.join(dict.fromkeys(sample_labels))})".removesuffix(" ()")
            for sample, sample_labels in labels[samples.index].groupby(samples, sort=False)
        )
        well_count = format_count(len(samples), "well")
        notes.append(f"Left out {well_count} {reason}: {', '.join(listed_samples)}.")
    return notes
