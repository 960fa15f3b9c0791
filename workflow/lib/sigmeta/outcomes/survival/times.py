"""Parsing of follow-up times, their units and event statuses."""

import re

import pandas as pd

from sigmeta.config.cohort import CohortConfig, TimeUnit
from sigmeta.formats.exclusions import format_exclusion
from sigmeta.formats.numbers import (
    is_numeric,
    normalise_decimal_separators,
    remove_digit_group_spaces,
)
from sigmeta.outcomes.sample_sheet import SampleSheet
from sigmeta.outcomes.survival.event_times import select_times
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import (
    MISSING_VALUE_TOKENS,
    format_list,
    format_value_counts,
    normalise_field_name,
    normalise_text,
    normalise_value,
)

_STATUS_WORDS = {
    "censored": ["0", "alive", "living", "censored", "no", "false", "n", "diseasefree",
                 "disease free"],
    "event": ["1", "dead", "deceased", "died", "death", "event", "yes", "true", "y", "recurred",
              "relapse"],
}  # fmt: skip
EVENT_SPELLINGS = {
    name: [code, f"{code}:*", *words, *(f"*:{word}" for word in words)]
    for name, (code, *words) in _STATUS_WORDS.items()
}
"""cBioPortal writes 1:DECEASED. Where such a code and word disagree, both classes match."""

_DAYS_PER_UNIT: dict[TimeUnit, float] = {
    "days": 1,
    "weeks": 7,
    "months": 365.25 / 12,
    "years": 365.25,
}
_UNIT_ABBREVIATIONS = {"months": ("mo", "mos", "mths"), "years": ("yr", "yrs")}
_DEFAULT_HORIZON_YEARS = (1, 3, 5)
# Months and years differ by a factor of 12, and two studies' follow-ups seldom by as much as this.
_MAX_FOLLOW_UP_RATIO = 8
_MIN_UNIT_CHECK_SAMPLE_COUNT = 5
# A time of 0 in a larger fraction of one status's samples is a placeholder for a missing time.
_MAX_ZERO_TIME_FRACTION = 0.8
# Missing times depend on the status if one status's missing fraction is this many times the
# other's. That is an error above the first limit, or above the second if another field has them.
_MIN_MISSING_FRACTION_RATIO = 4
_MAX_MISSING_FRACTION, _MAX_RECOVERABLE_MISSING_FRACTION = 0.5, 0.2
# That other field is numeric for most samples without a time, and for few of those with one.
_MIN_FILLED_FRACTION, _MAX_OVERLAP_FRACTION = 0.8, 0.2

_TIME_NAME_PATTERN = re.compile(r"follow|contact|death|surviv|time", re.I)
_UNIT_BOUNDARY_PATTERN = re.compile(r"(?<=\d)(?=[dwmy])")
_TIME_PATTERN = re.compile(
    r"(\d+\.?\d*(?:e[+-]?\d+)?|\.\d+) ?(d|days?|w|weeks?|m|mo|months?|y|yrs?|years?)?"
)


def read_survival(sheet: SampleSheet) -> tuple[pd.DataFrame, str]:
    """Return `time`, `event` and `time_unit` for each sample that has them, and a note."""
    cohort = sheet.cohort
    event = sheet.get_field(str(cohort.event_field), "event_field").name
    status_sheet = sheet.replace_rules(label_field=event, labels=EVENT_SPELLINGS | cohort.labels)
    status, note = status_sheet.assign_labels(list(EVENT_SPELLINGS))
    time_fields = [
        _clear_placeholders(sheet.get_numeric_field(name, "time_field")[status.index], status)
        for name in cohort.time_field
    ]
    times, unit = _read_times(time_fields, cohort.name, cohort.time_unit or _read_unit_field(sheet))
    fields = sheet.fields.loc[status.index, ~sheet.fields.columns.duplicated()]
    checked = select_times(times, status == "event", fields, str(event), cohort.name)
    time = checked.time
    if time.isna().all():
        raise InputError(
            f"Cohort '{cohort.name}': the `time_field` {format_list(cohort.time_field)} is empty. "
            "Name another."
        )
    if time.isna().any():
        _require_unbiased_missingness(time.isna(), status, sheet.fields.loc[status.index], cohort)
    note += format_exclusion(time.index[time.isna() & ~checked.is_contradictory], "with no time")
    note += checked.note
    note += f" Times are in {unit}." if unit else ""
    columns = {"time": time, "event": (status == "event").astype(int), "time_unit": unit or ""}
    return pd.DataFrame(columns)[~checked.is_contradictory].dropna(subset="time"), note


def _clear_placeholders(field: pd.Series, status: pd.Series) -> pd.Series:
    """Return the time `field` with empty text in place of values that are not times."""
    # Some sheets give living patients 0 days to death.
    is_zero = field.map(normalise_value) == "0"
    zero_fraction = is_zero.groupby(status).transform("mean")
    is_placeholder = is_zero & (zero_fraction > _MAX_ZERO_TIME_FRACTION) & (is_zero.sum() > 1)
    # TCGA dates a few last contacts before the diagnosis.
    is_negative = field.str.match(r"-\d") & field.index.str.match("TCGA[-._]", case=False)
    return field.mask(is_placeholder | is_negative, "")


def _read_unit_field(sheet: SampleSheet) -> TimeUnit | None:
    """Return the unit in the sheet's field time_unit, if it has one."""
    field = sheet.fields.loc[:, sheet.fields.columns.map(normalise_field_name) == "timeunit"]
    values = {normalise_value(value).removesuffix("s") + "s" for value in field.to_numpy().flat}
    if len(units := [unit for unit in _DAYS_PER_UNIT if unit in values]) > 1:
        raise InputError(
            f"Cohort '{sheet.cohort.name}': the field 'time_unit' has {format_list(units)}. "
            "Convert the times to one unit."
        )
    return next(iter(units), None)


def _require_unbiased_missingness(
    is_missing: pd.Series, status: pd.Series, fields: pd.DataFrame, cohort: CohortConfig
) -> None:
    """Raise `InputError` if times are missing mostly for one status, as if in another field."""
    fractions, counts = is_missing.groupby(status).mean(), is_missing.groupby(status).sum()
    group = fractions.idxmax()
    if len(fractions) < 2 or fractions.min() > fractions.max() / _MIN_MISSING_FRACTION_RATIO:
        return
    is_affected = is_missing & (status == group)
    candidate_fields = [
        name
        for name, field in fields.items()
        if field[is_affected].map(is_numeric).mean() > _MIN_FILLED_FRACTION
        and normalise_field_name(str(name)) not in map(normalise_field_name, cohort.time_field)
        and (
            _TIME_NAME_PATTERN.search(str(name))
            or field[~is_missing].map(is_numeric).mean() < _MAX_OVERLAP_FRACTION
        )
        and field[is_affected].nunique() > 1 - (is_affected.sum() == 1)
    ]
    if (fractions.max() > _MAX_MISSING_FRACTION and counts[group] > 1) or (
        fractions.max() > _MAX_RECOVERABLE_MISSING_FRACTION and candidate_fields
    ):
        names = ", ".join([*cohort.time_field, *map(str, candidate_fields[:1] or ["OTHER_FIELD"])])
        raise InputError(
            f"Cohort '{cohort.name}': {counts[group]} of the {(status == group).sum()} samples "
            f"whose status is '{group}' have no {format_list(cohort.time_field)}, and leaving "
            "them out would bias every result. Name the field that holds their time too, as in "
            f"`time_field: [{names}]`, or leave them out with `where`."
        )


def _read_times(
    fields: list[pd.Series], cohort: str, configured_unit: TimeUnit | None
) -> tuple[pd.DataFrame, TimeUnit | None]:
    """Return a column of times for each of `fields`, and their common unit if it is known."""
    parsed = [_parse_times(field, cohort, configured_unit) for field in fields]
    unit = next((field_unit for _, field_unit in parsed if field_unit), None)
    times = {
        field.name: _convert_unit(time, field_unit, unit)
        for field, (time, field_unit) in zip(fields, parsed, strict=True)
    }
    return pd.DataFrame(times), unit


def select_horizons(
    training: pd.DataFrame, unit: TimeUnit | None, configured_times: tuple[float, ...]
) -> tuple[float, ...]:
    """Return `configured_times`, or else up to three round times within training's follow-up."""
    time = training["time"]
    if configured_times and max(configured_times) > time.max():
        raise InputError(
            f"`times` has {max(configured_times):g}, but no training patient was followed for "
            f"longer than {time.max():g} {unit or 'in their unit'}. State earlier times, in that "
            "unit."
        )
    years = [
        round(count * _DAYS_PER_UNIT["years"] / _DAYS_PER_UNIT[unit])
        for count in _DEFAULT_HORIZON_YEARS
        if unit
    ]
    first, last = time[training["event"] == 1].min(), time.quantile(0.9)
    quartiles = [float(f"{quartile:.1g}") for quartile in time.quantile([0.25, 0.5, 0.75])]
    covered_years, covered_quartiles = (
        [horizon for horizon in candidates if first <= horizon <= last]
        for candidates in (years, quartiles)
    )
    horizons = configured_times or covered_years or filter(None, covered_quartiles)
    return tuple(sorted(set(map(float, horizons))))


def convert_time_units(samples: pd.DataFrame, unit: TimeUnit | None = None) -> pd.DataFrame:
    """Convert times of known unit to `unit`, by default that of the first training cohort."""
    if "time_unit" not in samples:
        return samples
    cohorts = samples.sort_values("role", key=lambda role: role == "validation", kind="stable")
    units = cohorts.groupby("cohort", sort=False)["time_unit"].first()
    unit = unit or next(filter(None, units), None)
    by_cohort = samples.groupby("cohort")["time"]
    time = by_cohort.transform(lambda times: _convert_unit(times, units[times.name], unit))
    follow_ups = time.groupby(samples["cohort"]).quantile(0.9)
    follow_ups = follow_ups[by_cohort.size() >= _MIN_UNIT_CHECK_SAMPLE_COUNT]
    for name in follow_ups.index.intersection(units.index[units == ""]):
        outliers = follow_ups[
            (follow_ups > _MAX_FOLLOW_UP_RATIO * follow_ups[name])
            | (_MAX_FOLLOW_UP_RATIO * follow_ups < follow_ups[name])
        ]
        if len(outliers):
            raise InputError(
                f"The 90th percentile of the times is {follow_ups[name]:.3g} in cohort '{name}' "
                f"and {outliers.iloc[0]:.3g} in '{outliers.index[0]}', so their units may differ. "
                f"Give each cohort a `time_unit`: {', '.join(_DAYS_PER_UNIT)}."
            )
    return samples.assign(time=time, time_unit=unit or "")


def _convert_unit(time: pd.Series, source: TimeUnit | None, target: TimeUnit | None) -> pd.Series:
    return time * (_DAYS_PER_UNIT[source] / _DAYS_PER_UNIT[target]) if source and target else time


def _parse_times(
    field: pd.Series, cohort: str, configured_unit: TimeUnit | None
) -> tuple[pd.Series, TimeUnit | None]:
    """Return the nonnegative times in `field`, with NaN for a missing one, and their unit."""
    cells = field[~field.map(normalise_value).isin(MISSING_VALUE_TOKENS)]
    source = f"Cohort '{cohort}': the `time_field` '{field.name}'"
    # The detection of the decimal separator needs a space between a number and its unit.
    spaced_cells = (
        _UNIT_BOUNDARY_PATTERN.sub(" ", remove_digit_group_spaces(normalise_text(cell)))
        for cell in cells
    )
    rows = normalise_decimal_separators(
        [("", cell.encode()) for cell in spaced_cells], source, may_be_large=True
    )
    matches = pd.Series(
        [_TIME_PATTERN.fullmatch(cell.decode()) for _, cell in rows], cells.index, object
    )
    if matches.isna().any():
        raise InputError(
            f"{source} has {format_value_counts(cells[matches.isna()], 10)}. Each time must be a "
            "number of zero or more, or empty."
        )
    cell_units = {
        unit for match in matches for unit in _DAYS_PER_UNIT if unit[0] == (match[2] or " ")[0]
    }
    if len(cell_units) > 1:
        raise InputError(
            f"{source} has times in different units, as in {format_value_counts(cells, 5)}. Use "
            "one unit."
        )
    if configured_unit and cell_units - {configured_unit}:
        raise InputError(
            f"{source} has times in {cell_units.pop()}. Remove `time_unit: {configured_unit}`."
        )
    # In '5 year survival' or 'os_10_years' the unit is that of the horizon, not of the values.
    words = re.findall(
        r"\d+[\W_]*[a-z]+|[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(field.name)).lower()
    )
    name_units = [
        unit
        for unit in _DAYS_PER_UNIT
        if {unit, unit[:-1], *_UNIT_ABBREVIATIONS.get(unit, ())} & set(words)
    ]
    units = [*cell_units, *filter(None, [configured_unit]), *name_units[: len(name_units) == 1]]
    times = matches.map(lambda match: match[1]).astype(float).reindex(field.index)
    return times, next(iter(units), None)
