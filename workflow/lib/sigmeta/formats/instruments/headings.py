"""Column headings of qPCR well tables. Each tuple is in order of preference."""

import re
from functools import lru_cache

from sigmeta.formats.tables import Cells
from sigmeta.utils.text import normalise_field_name

SAMPLE_HEADINGS = ("samplename", "sample", "sampleid", "wellname")
TARGET_HEADINGS = (
    "targetname", "target", "detector", "detectorname", "gene", "genename", "assay", "assayname",
)  # fmt: skip
CT_HEADINGS = ("ct", "cq", "cp", "crt", "ctvalue", "cqvalue", "thresholdcycle")
MEAN_CT_HEADINGS = ("ctmean", "cqmean", "crtmean", "meanct", "meancq")
REFERENCE_HEADINGS = ("reference", "referencegene", "ref", "housekeeper", "housekeepinggene")
TASK_HEADINGS = ("task", "content", "welltype", "sampletype", "assayrole")
WELL_HEADINGS = ("wellposition", "well", "position", "pos")
# Wells of one sample name are not replicates if they differ in one of these columns.
IDENTITY_HEADINGS = (
    "samplename", "sample", "sampleid", "biologicalsetname", "patient", "patientid", "subject",
    "subjectid", "donor", "timepoint", "visit", "day", "tissue", "treatment", "condition",
    "dilution",
)  # fmt: skip
RUN_HEADINGS = (
    "plate", "plateid", "platename", "platebarcode", "barcode", "run", "runid", "runname",
    "experiment", "experimentname", "file", "filename", "date", "rundate",
)  # fmt: skip
MAX_HEADING_COUNT = 40  # leading cells of a row that are searched for headings
PLATE_POSITION = re.compile(r"[A-P]\d\d?")

_REPLICATE_SUFFIX = re.compile(r"(\(?(rep|replicate)?#?\d\d?\)?)?")
_UNIT_SUFFIX = re.compile(r"\((ct|[d\u2206\u03b4]rn?)\)$")


def normalise_headings(row: Cells) -> list[str]:
    """Return the leading cells of `row` as lower-case headings, with one spelling of Ct."""
    return [
        "" if cell[:1].isdecimal() else _normalise_heading(cell) for cell in row[:MAX_HEADING_COUNT]
    ]


@lru_cache(2**12)  # each row of wells is tested as a header, and its cells repeat
def _normalise_heading(cell: str) -> str:
    # Applied Biosystems writes Ct with a Cyrillic letter, which an ANSI file stores as '?'.
    heading = normalise_field_name(cell).replace("\u0442", "t").replace("c?", "ct")
    return _UNIT_SUFFIX.sub("", heading.replace("c(t)", "ct"))


def find_column(headings: list[str], choices: tuple[str, ...]) -> int | None:
    """Return the index of the first of `choices` that is in `headings`, or None."""
    return next((headings.index(choice) for choice in choices if choice in headings), None)


def find_ct_columns(headings: list[str]) -> list[int]:
    """Return the indices of the per-well Ct columns. Several (Ct 1, Ct 2) are replicates."""
    if not any(name.startswith(CT_HEADINGS) for name in set(headings)):
        return []
    for choice in CT_HEADINGS:
        if indices := find_numbered_columns(headings, choice):
            return indices
    return []


def find_numbered_columns(headings: list[str], heading: str) -> list[int]:
    """Return the indices of the `headings` that are `heading`, with or without a number."""
    return [
        index
        for index, name in enumerate(headings)
        if name.startswith(heading) and _REPLICATE_SUFFIX.fullmatch(name, len(heading))
    ]


def has_adjacent_tables(headings: list[str]) -> bool:
    """Return whether the Ct columns belong to different samples or targets."""
    if len(ct_indices := find_ct_columns(headings)) < 2:
        return any(len(find_numbered_columns(headings, name)) > 1 for name in SAMPLE_HEADINGS)
    is_ct_repeated = len({headings[index] for index in ct_indices}) < len(ct_indices)
    names = SAMPLE_HEADINGS + TARGET_HEADINGS
    return (
        any(len(find_numbered_columns(headings, name)) > 1 for name in names)
        or find_column(headings, REFERENCE_HEADINGS) is not None
        or (is_ct_repeated and ct_indices[-1] - ct_indices[0] >= len(ct_indices))
    )


def is_well_header(headings: list[str]) -> bool:
    """Return whether `headings` name a sample, a target and a Ct column."""
    return (
        find_column(headings, SAMPLE_HEADINGS) is not None
        and find_column(headings, TARGET_HEADINGS) is not None
        and (bool(find_ct_columns(headings)) or find_column(headings, MEAN_CT_HEADINGS) is not None)
    )
