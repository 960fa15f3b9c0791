"""Detection of patient IDs in sample fields, for the cohort entry that `inspect` proposes."""

import re
from collections.abc import Iterator

import pandas as pd

from sigmeta.utils.text import MISSING_VALUE_TOKENS, normalise_field_name, normalise_value

_PATIENT_WORDS = "patient|subject|donor|individual|participant"
_PATIENT_FIELD_NAME = re.compile(rf"({_PATIENT_WORDS})(id|no|number|code)?|caseid")
_TITLE_FIELD_NAMES = ("title", "sourcename", "description", "sample", "sampleid", "samplename")
# Numbers after these prefixes recur in every class without identifying a patient.
_NON_PATIENT_PREFIX = re.compile(
    r"(bio|tech)?rep(licate)?|[rbdtw]|batch|run|lane|plate|exp|day|week|time|tp|dose|passage"
)
_MIN_PAIRED_PATIENTS = 3  # fewer recurring numbers are more often conditions than patients
_MAX_UNMATCHED_FRACTION = 0.5  # of the titles, in which a candidate pattern may find no ID


def suggest_patient_keys(fields: pd.DataFrame, labels: pd.Series | None) -> dict[str, str]:
    """Return `patient_field`, and `patient_pattern` if needed; {} if no patient recurs.

    `labels` has each sample's class. Without it, only IDs that are named as patients are found.
    """
    for name, field in fields.items():
        if _PATIENT_FIELD_NAME.fullmatch(normalise_field_name(str(name))):
            patient_ids = field.map(normalise_value)[
                lambda values: ~values.isin(MISSING_VALUE_TOKENS)
            ]
            if 1 < patient_ids.nunique() < len(patient_ids):
                return {"patient_field": str(name)}
    for name, field in fields.items():
        if normalise_field_name(str(name)) in _TITLE_FIELD_NAMES and (
            pattern := _find_pattern(field, labels)
        ):
            return {"patient_field": str(name), "patient_pattern": pattern}
    return {}


def _find_pattern(titles: pd.Series, labels: pd.Series | None) -> str | None:
    for pattern, is_named_patient in _generate_patterns(titles.iloc[0]):
        patient_ids = titles.str.extract(pattern, flags=re.I, expand=False).str.lower()
        if patient_ids.isna().mean() > _MAX_UNMATCHED_FRACTION:
            continue
        if patient_ids.isna().any():
            # A title without an ID, such as a healthy donor's, is matched whole, as its patient.
            pattern = f"^(?:.*?{pattern}|.+)"
            patient_ids = patient_ids.fillna(titles)
        if is_named_patient:
            if 1 < patient_ids.nunique() < len(patient_ids):
                return pattern
        elif labels is not None:
            # An unnamed code is a patient only if it recurs across classes and never within one.
            is_repeated_in_class = pd.MultiIndex.from_arrays([patient_ids, labels]).has_duplicates
            paired_count = (patient_ids.value_counts() > 1).sum()
            if paired_count >= _MIN_PAIRED_PATIENTS and not is_repeated_in_class:
                return pattern
    return None


def _generate_patterns(title: str) -> Iterator[tuple[str, bool]]:
    """Yield candidate patterns for `title`, each with whether it names a patient explicitly."""
    for word in re.findall(_PATIENT_WORDS, title, re.I):
        if re.search(rf"{word}[\W_]*[a-z]*\d+-\d", title, re.I):  # a site, then a patient number
            yield rf"{word}[\W_]*([a-z]*\d+-\d+)", True
        yield rf"{word}[\W_]*([a-z]*\d+)", True
    for prefix in re.findall(r"([A-Za-z]+-?)\d", title):
        if not _NON_PATIENT_PREFIX.fullmatch(prefix.lower().removesuffix("-")):
            yield rf"(?<![a-z]){prefix}(\d+)", False
    yield r"^(\d+)", False
