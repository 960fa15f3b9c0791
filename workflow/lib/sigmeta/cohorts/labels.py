"""Application of a cohort's rules to its sample fields: inclusion, class, patient and split."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd

from sigmeta.cohorts.tcga import get_patient_barcode
from sigmeta.config.cohort import CohortConfig
from sigmeta.formats.exclusions import format_exclusion
from sigmeta.formats.gdc import has_gdc_columns
from sigmeta.outcomes.base import OutcomeReader, OutcomeTrainer
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import (
    MISSING_VALUE_TOKENS,
    format_encoding_advice,
    format_list,
    format_value_counts,
    matches_any_pattern,
    normalise_field_name,
    normalise_value,
)

_SPLIT_BY_SPELLING = {
    **dict.fromkeys(["train", "training", "training set", "discovery"], "train"),
    **dict.fromkeys(["test", "testing", "test set", "validation", "validation set"], "test"),
}
_EXCLUDED, _UNLABELLED = "\0excluded", "\0unlabelled"


def label_samples(
    fields: pd.DataFrame, cohort: CohortConfig, outcome: OutcomeReader, has_geo_fields: bool = False
) -> tuple[pd.DataFrame, str]:
    """Return the outcome, `patient` and `split` of each sample that the rules keep, and a note.

    `has_geo_fields` is whether `fields` were read from GEO's `key: value` lines.
    """
    filtered_fields = _apply_where_filter(fields, cohort)
    samples, note = outcome.read_truth(Sheet(filtered_fields, cohort, has_geo_fields))
    if len(filtered_fields) < len(fields):
        rules = "; ".join(
            f"{name} is {format_list(patterns)}" for name, patterns in cohort.where.items()
        )
        note += format_exclusion(fields.index.drop(filtered_fields.index), f"by `where` ({rules})")
    labelled_fields = filtered_fields.loc[samples.index]
    columns = {
        "patient": _extract_patient_ids(labelled_fields, cohort),
        "split": _parse_splits(labelled_fields, cohort),
    }
    if cohort.patient_field:
        patient_ids = find_field(labelled_fields, cohort.patient_field, "patient_field", cohort)
        columns["patient_source"] = [
            "" if normalise_value(value) in MISSING_VALUE_TOKENS else "patient_field"
            for value in patient_ids
        ]
    return samples.join(pd.DataFrame(columns, labelled_fields.index, dtype=str)), note


def find_excluded_samples(
    fields: pd.DataFrame, cohort: CohortConfig, outcome: OutcomeTrainer
) -> pd.Index:
    """Return the samples that fail `where`, or whose outcome matches a pattern of `exclude`."""
    sheet = Sheet(_apply_where_filter(fields, cohort), cohort, has_geo_fields=False)
    name = cohort.value_field or cohort.event_field
    field = sheet.get_field(name, "") if name else sheet.find_label_field(outcome.stratum_names)
    is_retained = [
        normalise_value(value) in MISSING_VALUE_TOKENS
        or not matches_any_pattern(value, cohort.exclude)
        for value in field
    ]
    return fields.index.difference(field.index[is_retained])


@dataclass(frozen=True)
class Sheet:
    """A cohort's sample fields and rules, from which an `Outcome` reads its observed values."""

    fields: pd.DataFrame
    cohort: CohortConfig
    has_geo_fields: bool

    def get_field(self, name: str, key: str) -> pd.Series:
        """Return the field `name`. `key` is the config key that names it, for error messages."""
        return find_field(self.fields, name, key, self.cohort)

    def get_numeric_field(self, name: str, key: str) -> pd.Series:
        """Return the numeric field `name`, still as text. Raise if a sample has two values."""
        field = self.get_field(name, key)
        self._require_one_value(field, lambda value: re.sub(r"[^\d.-].*", "", value))
        return field

    def replace_rules(self, **keys: Any) -> Self:
        """Return a copy in which `keys` override the cohort's config."""
        return replace(self, cohort=self.cohort.model_copy(update=keys))

    def find_label_field(self, classes: Sequence[str]) -> pd.Series:
        """Return the field that `label_field` names, or else the one that matches `expect`."""
        if self.cohort.expect and not self.cohort.label_field:
            return _find_field_by_expected_counts(self.fields, self.cohort, classes)
        return self.get_field(self.cohort.label_field or "label", "label_field")

    def assign_labels(self, classes: Sequence[str]) -> tuple[pd.Series, str]:
        """Return the class of each sample that has one, and a note."""
        cohort, field = self.cohort, self.find_label_field(classes)
        labels = _classify_values(field, cohort, classes)
        rules = {name: cohort.labels.get(name, [name]) for name in classes}
        self._require_one_value(
            field[labels.isin(classes)],
            lambda value: (
                value and next((k for k in rules if matches_any_pattern(value, rules[k])), "")
            ),
        )
        if not _has_expected_counts(labels, cohort):
            raise _make_count_mismatch_error(
                f"the field '{field.name}' gives {_format_class_counts(labels, classes)}",
                self.fields,
                cohort,
            )
        if not labels.isin(classes).any():
            raise InputError(
                f"Cohort '{cohort.name}': no sample has a class. The field '{field.name}' has "
                f"{format_value_counts(field, 20)}. Check `label_field`, `labels` and `exclude`."
            )

        detection_remark = (
            "" if cohort.label_field or not cohort.expect else ", found by the counts in `expect`,"
        )
        note = (
            f"The field '{field.name}'{detection_remark} gives "
            f"{_format_class_counts(labels, classes)}."
        )
        for name in classes:
            if (class_values := field[labels == name].unique()).tolist() not in ([], [name]):
                note += f" '{name}' stands for {format_list(class_values, 6)}."
        excluded = f"by `exclude` ({format_list(field[labels == _EXCLUDED].unique(), 6)})"
        for sentinel, reason in {_EXCLUDED: excluded, _UNLABELLED: "with no value"}.items():
            note += format_exclusion(labels.index[labels == sentinel], reason)
        return labels[labels.isin(classes)].astype(str), note

    def _require_one_value(
        self, field: pd.Series, interpret_value: Callable[[str], object]
    ) -> None:
        """Raise if a sample's two values of `field` differ after `interpret_value`.

        GEO lets a sample repeat a key; the second value is then in the field `key_2`.
        """
        fields = self.fields.loc[field.index]
        is_repeated_key = (
            fields.columns.str.fullmatch(rf"{re.escape(str(field.name))}_\d+") & self.has_geo_fields
        )
        for name in fields.columns[is_repeated_key]:
            first, second = field.map(interpret_value), fields[name].map(interpret_value)
            is_conflicting = second.map(bool) & (first != second)
            # A key with an interpretable second value in every sample is a separate field.
            if is_conflicting.any() and not second.map(bool).all():
                sample = is_conflicting.idxmax()
                raise InputError(
                    f"Cohort '{self.cohort.name}': two values of '{field.name}' are given for "
                    f"{format_list(field.index[is_conflicting])}, as '{field[sample]}' and "
                    f"'{fields[name][sample]}'. Give the right one in a `samples` sheet, or leave "
                    "them out with `ignore`."
                )


def _format_field_overview(fields: pd.DataFrame) -> str:
    lines = "".join(
        f"\n  {name}: {format_value_counts(values, 8)}" for name, values in fields.items() if name
    )
    return f"The sample fields are:{lines}" if lines else "It has no sample fields: set `samples`."


def find_field(fields: pd.DataFrame, name: str, key: str, cohort: CohortConfig) -> pd.Series:
    """Return the field `name`, ignoring case, punctuation and GEO's channel suffix.

    `key` is the config key that names it, for error messages.
    """
    requested_name, names = (
        normalise_field_name(name),
        [normalise_field_name(column) for column in fields.columns],
    )
    for spelling in (requested_name, requested_name.removesuffix("ch1"), f"{requested_name}ch2"):
        matches = fields.loc[:, [column == spelling for column in names]]
        if matches.shape[1] > 1 and len(matches.T.drop_duplicates()) > 1:
            raise InputError(
                f"Cohort '{cohort.name}': `{key}` could mean any of the columns "
                f"{format_list(matches.columns)}, which differ. Rename all but one."
            )
        if matches.shape[1]:
            return matches.iloc[:, 0]
    raise InputError(
        f"Cohort '{cohort.name}' has no sample field '{name}'. Name another in `{key}`. "
        + _format_field_overview(fields)
    )


def _apply_where_filter(fields: pd.DataFrame, cohort: CohortConfig) -> pd.DataFrame:
    for name, patterns in cohort.where.items():
        field = find_field(fields, name, "where", cohort)
        _require_decodable_values(
            field, patterns, f"Cohort '{cohort.name}': in the field '{field.name}',"
        )
        fields = fields.loc[[matches_any_pattern(value, patterns) for value in field]]
        if not len(fields):
            raise InputError(
                f"Cohort '{cohort.name}': `where` keeps no sample, since '{name}' is never "
                f"{format_list(patterns)}. Choose from {format_value_counts(field, 30)}."
            )
    return fields


def _require_decodable_values(
    field: pd.Series, patterns: Sequence[str], message_prefix: str
) -> None:
    """Raise on undecodable accents, whose samples a wildcard or `where` would silently drop."""
    undecodable_values = [value for value in field.unique() if format_encoding_advice(value)]
    if undecodable_values and not all(map(str.isascii, patterns)):
        raise InputError(
            f"{message_prefix} {format_list(undecodable_values)} could not be decoded, and so "
            "cannot be compared with the accented values in the config."
        )


def _classify_values(field: pd.Series, cohort: CohortConfig, classes: Sequence[str]) -> pd.Series:
    rules = {name: cohort.labels.get(name, [name]) for name in classes}
    explicit_values = {
        normalise_value(pattern) for patterns in rules.values() for pattern in patterns
    }
    explicit_values -= set(map(normalise_value, cohort.exclude))

    def match_classes(value: str) -> list[str]:
        # A value that a class lists literally is neither missing nor excluded by a wildcard.
        if normalise_value(value) not in explicit_values:
            if normalise_value(value) in MISSING_VALUE_TOKENS:
                return [_UNLABELLED]
            if matches_any_pattern(value, cohort.exclude):
                return [_EXCLUDED]
        return [name for name, patterns in rules.items() if matches_any_pattern(value, patterns)]

    classes_by_value = {value: match_classes(value) for value in field.unique()}
    message_prefix = f"Cohort '{cohort.name}': in the field '{field.name}',"
    _require_decodable_values(field, [*explicit_values, *cohort.exclude], message_prefix)
    if ambiguous_values := [value for value in field if len(classes_by_value[value]) > 1]:
        raise InputError(
            f"{message_prefix} these values match more than one class "
            f"({format_list(classes_by_value[ambiguous_values[0]])}): "
            f"{format_value_counts(ambiguous_values, 30)}. Narrow the patterns under `labels`."
        )
    if unmatched := [value for value in field if not classes_by_value[value]]:
        raise InputError(
            f"{message_prefix} these values match no class: {format_value_counts(unmatched, 30)}. "
            f"Add each to a class ({format_list(classes)}) under `labels`, or to `exclude`. All "
            f"its values: {format_value_counts(field, 30)}."
        )
    return field.map({value: names[0] for value, names in classes_by_value.items()})


def _format_class_counts(labels: pd.Series, classes: Sequence[str]) -> str:
    return ", ".join(f"{(labels == name).sum()} {name}" for name in classes)


def _has_expected_counts(labels: pd.Series, cohort: CohortConfig) -> bool:
    return all(
        min_count <= (labels == name).sum() <= max_count
        for name, (min_count, max_count) in cohort.expect.items()
    )


def _make_count_mismatch_error(
    finding: str, fields: pd.DataFrame, cohort: CohortConfig
) -> InputError:
    expected = ", ".join(
        f"{min_count if min_count == max_count else f'{min_count}-{max_count}'} {name}"
        for name, (min_count, max_count) in cohort.expect.items()
    )
    return InputError(
        f"Cohort '{cohort.name}': `expect` asks for {expected}, but {finding}. "
        f"Check `label_field`, `labels` and `exclude`. {_format_field_overview(fields)}"
    )


def _find_field_by_expected_counts(
    fields: pd.DataFrame, cohort: CohortConfig, classes: Sequence[str]
) -> pd.Series:
    """Return the field whose labels match `cohort.expect`. Equivalent fields count as one."""
    field_by_labels: dict[tuple[str, ...], pd.Series] = {}
    for _, field in fields.items():
        with suppress(InputError):
            labels = _classify_values(field, cohort, classes)
            if _has_expected_counts(labels, cohort):
                field_by_labels.setdefault(tuple(labels.where(labels.isin(classes), "")), field)
    if len(field_by_labels) == 1:
        return next(iter(field_by_labels.values()))
    names = format_list(field.name for field in field_by_labels.values())
    finding = (
        f"the fields {names} give that with different samples"
        if field_by_labels
        else "no field gives that"
    )
    raise _make_count_mismatch_error(finding, fields, cohort)


def _extract_patient_ids(fields: pd.DataFrame, cohort: CohortConfig) -> list[str]:
    if not cohort.patient_field and has_gdc_columns(fields.columns):
        case_ids = find_field(fields, "Case ID", "patient_field", cohort)
        return [case_id or sample for sample, case_id in case_ids.items()]
    if not cohort.patient_field:
        return list(map(get_patient_barcode, fields.index))
    field = find_field(fields, cohort.patient_field, "patient_field", cohort)
    pattern = re.compile(cohort.patient_pattern or ".+", re.I | re.S)
    matches = {
        value: pattern.search(value)
        for value in field
        if normalise_value(value) not in MISSING_VALUE_TOKENS
    }
    ids = {
        value: next(filter(None, m.groups()), m[0]) for value, m in matches.items() if m and m[0]
    }
    if unmatched := matches.keys() - ids.keys():
        raise InputError(
            f"Cohort '{cohort.name}': `patient_pattern` finds nothing in "
            f"{format_list(sorted(unmatched))} of the field '{field.name}'. "
            "Write a regular expression that matches every value."
        )
    spellings: dict[str, str] = {}
    return [
        spellings.setdefault(normalise_value(ids[value]), ids[value].strip())
        if value in ids
        else sample
        for sample, value in field.items()
    ]


def _parse_splits(fields: pd.DataFrame, cohort: CohortConfig) -> list[str]:
    if not cohort.split_field:
        return ["train"] * len(fields)
    field = find_field(fields, cohort.split_field, "split_field", cohort)
    if unknown := [value for value in field if normalise_value(value) not in _SPLIT_BY_SPELLING]:
        raise InputError(
            f"Cohort '{cohort.name}': the `split_field` '{field.name}' has "
            f"{format_value_counts(unknown, 20)}. Each sample needs 'train' or 'test'; leave "
            "others out with `where`."
        )
    return [_SPLIT_BY_SPELLING[normalise_value(value)] for value in field]
