"""Consistency checks between a sample's event status and its time fields."""

import re
from dataclasses import dataclass

import pandas as pd
lazy from scipy.stats import fisher_exact

from sigmeta.formats.exclusions import format_all_names, format_exclusion
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import format_list, normalise_field_name

# The probability of taking a field that is filled regardless of status for an event time field.
_EVENT_FIELD_ALPHA = 0.001
# If most samples of one status are contradictory, the config is wrong, not those samples.
_MAX_CONTRADICTORY_FRACTION = 0.5
# These patterns match field names after `normalise_field_name`.
# 'days_to_death_or_last_contact' is no match.
_DEATH_TIME_NAME = re.compile(
    r"(?!.*(follow|contact|last|censor))(?=.*(death|died|dead)).*(day|week|month|year|time|date).*"
)
_VITAL_STATUS_NAME = re.compile(r".*vital.*|(is)?(dead|death|died|deceased)|os(status|event)?")
_ALIVE_VALUE = r"(?i)(\d:)?(alive|living)"


@dataclass(frozen=True)
class CheckedTimes:
    """The result of `select_times`, indexed by sample."""

    time: pd.Series  # NaN if the sample has no time
    is_contradictory: pd.Series
    note: str  # names the contradictory samples; empty or with a leading space


def select_times(
    times: pd.DataFrame, is_event: pd.Series, fields: pd.DataFrame, event_field: str, cohort: str
) -> CheckedTimes:
    """Select each sample's time, and find the samples whose status contradicts their times.

    `times` has a column for each `time_field`, in one unit. An event time field takes precedence
    over the other columns. `fields` has all sample fields as text, including `event_field`.
    """
    is_alive = ~is_event & fields[event_field].str.fullmatch(_ALIVE_VALUE)
    if not is_alive.any() and _VITAL_STATUS_NAME.fullmatch(normalise_field_name(event_field)):
        is_alive = ~is_event & (fields[event_field][~is_event].nunique() == 1)
    has_time = times.notna()
    event_columns = [
        name
        for name in times
        if times.shape[1] > 1 and _is_event_time(name, has_time[name], is_event, is_alive)
    ]
    death_columns = list(filter(_is_death_time_name, event_columns))
    # A composite endpoint may have a further, rarely filled field that only events have.
    event_only_columns = list(times.columns[~has_time[~is_event].any()])
    priority_columns = list(dict.fromkeys([*event_only_columns, *event_columns]))
    time = times[list(dict.fromkeys([*priority_columns, *times]))].bfill(axis=1).iloc[:, 0]

    has_death_time = has_time[death_columns].any(axis=1)
    has_other_event_time = has_time[event_columns].drop(columns=death_columns).any(axis=1)
    lacks_event_time = time.notna() & ~has_time[priority_columns].any(axis=1) & bool(event_columns)
    contradictions = {
        "censored, with a time of death or of the event": (
            ~is_event,
            has_other_event_time | (is_alive & has_death_time),
        ),
        f"an event, without a time in {format_list(event_columns)}": (is_event, lacks_event_time),
    }
    is_contradictory, note = pd.Series(False, times.index), ""
    for reason, (has_status, has_conflict) in contradictions.items():
        samples = times.index[has_status & has_conflict]
        if len(samples) > max(1, _MAX_CONTRADICTORY_FRACTION * has_status.sum()):
            raise InputError(
                f"Cohort '{cohort}': by '{event_field}', {len(samples)} of the {has_status.sum()} "
                f"samples of one status are {reason}: {format_list(samples)}. Check `event_field`, "
                "`labels` and `time_field`, or correct the sheet."
            )
        is_contradictory[samples] = True
        note += format_exclusion(samples, f"whose '{event_field}' is contradicted ({reason})")

    has_death_time &= ~is_contradictory
    if len(samples := times.index[has_death_time & ~is_event]):
        note += (
            f" Censored at their time in {format_list(death_columns)}, as deaths that are not the "
            f"event: {format_all_names(samples)}."
        )
    # The status may refer to a landmark time before the death, so these samples are kept.
    has_unused_death_date = is_alive & ~is_contradictory & _has_death_date(fields, is_alive)
    if len(samples := times.index[has_unused_death_date]):
        note += (
            f" Censored by '{event_field}', although a field outside `time_field` has a time of "
            f"death: {format_all_names(samples)}."
        )
    is_followed_after_death = times.max(axis=1) > times[death_columns].max(axis=1)
    if len(samples := times.index[has_death_time & is_event & is_followed_after_death]):
        note += (
            f" A time later than that in {format_list(death_columns)} was ignored for "
            f"{format_all_names(samples)}."
        )
    return CheckedTimes(time, is_contradictory, note)


def _is_death_time_name(name: str) -> bool:
    return bool(_DEATH_TIME_NAME.fullmatch(normalise_field_name(name)))


def _is_event_time(
    name: str, has_time: pd.Series, is_event: pd.Series, is_alive: pd.Series
) -> bool:
    """Return whether the field holds the time of the event, rather than of the last contact."""
    if _is_death_time_name(name) and is_alive.any():
        return True
    if not has_time[is_event].mean() > 0.5 > has_time[~is_event].mean():
        return False
    counts = [[has_time[mask].sum(), (~has_time[mask]).sum()] for mask in (is_event, ~is_event)]
    p_value = fisher_exact(counts, alternative="greater").pvalue
    return _is_death_time_name(name) or bool(p_value < _EVENT_FIELD_ALPHA)


def _has_death_date(fields: pd.DataFrame, is_alive: pd.Series) -> pd.Series:
    """Return which samples have a nonzero time or a date in any field named as a time of death.

    A field that most living samples have is a follow-up time or a placeholder, and is ignored.
    """
    has_date = pd.Series(False, fields.index)
    for name, field in fields.items():
        if _is_death_time_name(str(name)):
            is_filled = field.str.match(r"[0.]*[1-9]")
            has_date |= is_filled & (is_filled[is_alive].mean() < _MAX_CONTRADICTORY_FRACTION)
    return has_date
