"""Control wells, sample names and Ct cells, which all qPCR readers treat alike."""

import re
from functools import cache
from pathlib import Path
from unicodedata import normalize

import pandas as pd

from sigmeta.formats.dataset import Dataset
from sigmeta.formats.exclusions import format_all_names
from sigmeta.formats.numbers import is_numeric
from sigmeta.formats.wells import (
    MAX_CT,
    MAX_REPLICATE_DEVIATION,
    SINGLE_COPY_CT,
    UNDETECTED_PATTERN,
    average_wells,
)
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import format_list, normalise_field_name, normalise_value

_STANDARD_TASK = re.compile(r"std.*|standard\d*")
_CONTROL_TASK = re.compile(
    r"(ntc|nrt|nac|notemplate.*|nonreversetranscription.*|(neg|pos)([ai]tive)?(ctrl|control)|"
    r"blockedipc|blank|water|h2o)\d*"
)
CONTROL_NAME = re.compile(
    r"ntc|nrt|no ?template.*|neg(ative)? ?(ctrl|control)|blank|total|mean|average|water|h2o"
)
# Patients have such names too, so this pattern applies only to wells without a task.
_STANDARD_NAME = re.compile(r"std([\W_\d].*)?|standard")
# Cycles between two runs, averaged over targets. Technical replicates usually agree within this.
_MAX_RUN_DIFFERENCE = 0.5
_MAX_TARGET_DIFFERENCE = 2.0  # cycles; bounds the influence of one failed well on that average
_MIN_PLAUSIBLE_CT = 5.0  # cycles; lower numbers in an export are thresholds, counts or signals
_STANDARD_REASON = "whose task is a standard"
_CONTROL_REASON = "whose task is a control"


def is_ct_cell(cell: str) -> bool:
    """Return whether `cell` is a number, or says that the target was not detected."""
    return is_numeric(cell) or bool(UNDETECTED_PATTERN.fullmatch(normalise_value(cell)))


def is_plausible_ct(cell: str) -> bool:
    """Return whether `cell` is in the range of Ct values, or says the target was not detected."""
    if re.fullmatch(r"\d\d?([.,]\d+)?", cell):
        return _MIN_PLAUSIBLE_CT <= float(cell.replace(",", ".")) <= MAX_CT
    return bool(UNDETECTED_PATTERN.fullmatch(normalise_value(cell)))


def explain_controls(samples: pd.Series, tasks: pd.Series) -> pd.Series:
    """Return the reason why each well is a control and not a sample; '' for a sample."""
    reasons = map(cache(_explain_control), samples.tolist(), tasks.tolist(), strict=True)
    return pd.Series(list(reasons), samples.index, str)


def _explain_control(sample: str, task: str) -> str:
    sample, task = normalise_value(sample), normalise_field_name(task)
    if _STANDARD_TASK.fullmatch(task):
        return _STANDARD_REASON
    if _CONTROL_TASK.fullmatch(task):
        return _CONTROL_REASON
    if CONTROL_NAME.fullmatch(sample):
        return "named like a control or a summary"
    if not task and _STANDARD_NAME.fullmatch(sample):
        return "named like a standard (rename a patient, or give the task Unknown)"
    return ""


def build_ct_dataset(wells: pd.DataFrame, path: Path, notes: list[str]) -> Dataset:
    """Validate the sample names of `wells`, then average them.

    `wells` has the columns of `average_wells`, and `run`, which is equal within a plate.
    """
    reasons = wells["exclusion"]
    measured_reasons = set(reasons[wells["ct"] != ""])
    if measured_reasons - {_CONTROL_REASON} == {_STANDARD_REASON}:
        reasons = reasons.mask(reasons == _STANDARD_REASON, "")
        notes = [*notes, "The run has only standards, which were read as its samples."]
    _check_sample_spellings(wells["sample"][reasons == ""], path)
    # No Ct is in the thousands, so a comma is a decimal separator.
    ct_cells = wells["ct"].str.replace(r"^(\d+),(\d+)$", r"\1.\2", regex=True)
    wells = wells.assign(ct=ct_cells, exclusion=reasons)
    notes = [*notes, *_compare_runs(wells[reasons == ""], path)]
    return average_wells(wells, path, notes)


def _compare_runs(wells: pd.DataFrame, path: Path) -> list[str]:
    """Return a note on samples that several runs measure, and raise if those runs disagree.

    A run may shift all targets of a sample equally, which does not change their delta Ct.
    """
    ct_values = pd.to_numeric(wells["ct"], errors="coerce")
    wells = wells.assign(ct=ct_values, gene=wells["gene"].map(normalise_value))
    wells = wells[(ct_values > 0) & (ct_values < SINGLE_COPY_CT) & (wells["sample"] != "")]
    medians = wells.groupby(["sample", "gene", "run"])["ct"].median()
    runs = medians.groupby(["sample", "gene"])
    residuals = (medians - runs.transform("mean"))[runs.transform("size") > 1]
    if residuals.empty:
        return []
    residuals -= residuals.groupby(["sample", "run"]).transform("median")
    differences = 2**0.5 * residuals.groupby(["sample", "gene"]).std()
    by_sample = differences.clip(upper=_MAX_TARGET_DIFFERENCE).groupby("sample")
    # The mean of fewer than four targets is noisy.
    limits = (MAX_REPLICATE_DEVIATION / by_sample.size() ** 0.5).clip(lower=_MAX_RUN_DIFFERENCE)
    if len(samples := limits.index[by_sample.mean() > limits]):
        raise InputError(
            f"{path} has the samples {format_all_names(samples)} in several runs, whose delta Ct "
            f"values differ by {differences.loc[samples].mean():.2g} cycles on average; replicates "
            f"agree within {_MAX_RUN_DIFFERENCE:g}. Give each run's sample its own name, or delete "
            "the wells of a run that was repeated."
        )
    return [f"Several runs were averaged for {format_all_names(limits.index)}."]


def _check_sample_spellings(samples: pd.Series, path: Path) -> None:
    # Names that differ only in Unicode form or in spaces look identical, and are one sample.
    names = samples.map(lambda name: " ".join(normalize("NFKC", name).split())).drop_duplicates()
    keys = names.map(normalise_value)
    if len(similar_names := names[keys.duplicated(keep=False)]):
        raise InputError(
            f"{path} has the sample names {format_list(sorted(similar_names, key=normalise_value))}"
            ", which differ only in case or number format. Spell the replicates of one "
            "sample identically, and give different samples distinct names."
        )
