"""Outcomes that a sheet gives twice, in part, or in its own unit."""

import numpy as np
import pandas as pd
import pytest

from sigmeta.utils.errors import InputError
from tests.factories import make_synthetic_study, replace_sample_columns, write_cohorts
from tests.geo_files import (
    format_series_matrix,
    load_cohort_entry,
    make_alternating_labels,
    make_log_values,
    save_file,
)
from tests.real_studies import load_study

VALUES = make_log_values(samples=12)
DAYS, DEAD = np.arange(12.0) * 100 + 50, np.arange(12) % 3 > 0


def load_time_columns(tmp_path, columns, **keys):
    save_file(tmp_path / "x.csv", VALUES.to_csv())
    save_file(
        tmp_path / "s.csv", pd.DataFrame({"dead": DEAD * 1, **columns}, VALUES.columns).to_csv()
    )
    files = {"expression": "x.csv", "samples": "s.csv"}
    return load_cohort_entry(tmp_path, classes=[], event_field="dead", **files, **keys)[0].samples


@pytest.mark.parametrize("named", ["days_to_death", "days_to_last_follow_up"])
@pytest.mark.parametrize("blank", ["", "0", "[Not Applicable]", "'--"])
def test_time_present_for_one_status_is_rejected_naming_other_field(tmp_path, named, blank):
    columns = {
        "days_to_death": np.where(DEAD, DAYS.astype(str), blank),
        "days_to_last_follow_up": np.where(DEAD, blank, DAYS.astype(str)),
    }
    [other] = columns.keys() - {named}
    with pytest.raises(InputError, match=rf"time_field: \[{named}, {other}\]"):
        load_time_columns(tmp_path, columns, time_field=named)
    np.testing.assert_array_equal(
        load_time_columns(tmp_path, columns, time_field=[named, other])["time"], DAYS
    )


def test_isolated_missing_time_excludes_one_sample(tmp_path):
    assert len(load_time_columns(tmp_path, {"t": [np.nan, *DAYS[1:]]}, time_field="t")) == 11


@pytest.mark.parametrize("unit_source", ["values", "field", "key", "not"])
def test_cohorts_in_days_and_months_are_converted_to_one_unit(tmp_path, unit_source):
    study = make_synthetic_study((20, 20), classes=())
    months = study.samples["time"] + 1
    first = study.cohorts == "C0"
    time = months.where(first, months * 365.25 / 12)
    time_values = (
        time.astype(str) + np.where(first, " months", " days") if unit_source == "values" else time
    )
    entries = write_cohorts(
        replace_sample_columns(study, time=time_values, os_months=time, OS_DAYS=time), tmp_path
    )
    for entry, unit in zip(entries, ["months", "days"], strict=True):
        entry |= {"field": {"time_field": f"os_{unit}"}, "key": {"time_unit": unit}}.get(
            unit_source, {}
        )
    if unit_source == "not":
        with pytest.raises(InputError, match="`time_unit`"):
            load_study(tmp_path, {"name": "s", "cohorts": entries})
    else:
        merged = load_study(tmp_path, {"name": "s", "cohorts": entries})
        np.testing.assert_allclose(merged.samples["time"], months)


def test_sample_with_two_classes_is_rejected_until_sheet_resolves_it(tmp_path):
    first = [f"label: {name}" for name in make_alternating_labels(VALUES)]
    second = ["label: tumour", "label: smoker", *[""] * 10]
    lines = [("characteristics_ch1", first), ("characteristics_ch1", second)]
    save_file(tmp_path / "x.txt", format_series_matrix(VALUES, lines, kind="SRA"))
    with pytest.raises(InputError, match=r"for 'GSM1', as 'normal' and 'tumour'"):
        load_cohort_entry(tmp_path, expression="x.txt")
    assert len(load_cohort_entry(tmp_path, expression="x.txt", ignore="GSM1")[0].samples) == 11
    save_file(tmp_path / "s.csv", "sample,label\nGSM1,normal\nGSM2,tumour\n")
    assert len(load_cohort_entry(tmp_path, expression="x.txt", samples="s.csv")[0].samples) == 2


def load_survival(tmp_path, sheet, time_field, event_field):
    values = make_log_values(samples=len(sheet))
    save_file(tmp_path / "x.csv", values.to_csv())
    save_file(tmp_path / "s.csv", sheet.set_axis(values.columns).to_csv())
    keys = {"time_field": time_field, "event_field": event_field}
    return load_cohort_entry(tmp_path, classes=[], expression="x.csv", samples="s.csv", **keys)[0]


def make_survival_sheet(event_field, statuses, event_time_field, sample_count=40):
    """Return a sheet in which even rows have an event on day 500 and odd rows are censored."""
    rows = [[statuses[1], "500", "400"], [statuses[0], "", "900"]] * (sample_count // 2)
    return pd.DataFrame(rows, columns=[event_field, event_time_field, "last_contact"])


@pytest.mark.parametrize("is_reversed", [False, True])
@pytest.mark.parametrize(
    ("event_field", "statuses", "event_time_field", "sample_count"),
    [
        ("vital_status", ["Alive", "Dead"], "days_to_death", 8),
        ("status", ["0:LIVING", "1:DECEASED"], "death_days_to", 40),
        ("os_event", ["0", "1"], "DeathDays", 8),
        ("relapse", ["no", "yes"], "t1", 40),
    ],
)
def test_samples_whose_status_contradicts_the_event_time_are_excluded_and_named(
    tmp_path, event_field, statuses, event_time_field, sample_count, is_reversed
):
    sheet = make_survival_sheet(event_field, statuses, event_time_field, sample_count)
    sheet.loc[[0, 1], event_time_field] = ["", "950"]
    time_field = [event_time_field, "last_contact"][:: -1 if is_reversed else 1]
    cohort = load_survival(tmp_path, sheet, time_field, event_field)
    assert list(cohort.samples["time"]) == [500, 900] * (sample_count // 2 - 1)
    assert "'GSM1'" in cohort.notes["labels"] and "'GSM2'" in cohort.notes["labels"]


def test_alive_sample_with_a_death_date_outside_time_field_is_named(tmp_path):
    sheet = make_survival_sheet("vital_status", ["Alive", "Dead"], "date_of_death")
    sheet.loc[1, "date_of_death"] = "2019-03-01"
    cohort = load_survival(tmp_path, sheet, "last_contact", "vital_status")
    assert len(cohort.samples) == 40 and "'GSM2'" in cohort.notes["labels"]


def test_inverted_vital_status_is_rejected(tmp_path):
    sheet = make_survival_sheet("vital_status", ["Dead", "Alive"], "days_to_death")
    with pytest.raises(InputError, match=r"20 of the 20 samples.*`event_field`"):
        load_survival(tmp_path, sheet, ["days_to_death", "last_contact"], "vital_status")


def test_competing_death_is_censored_at_death_and_named(tmp_path):
    sheet = make_survival_sheet("died_of_cancer", ["0", "1"], "days_to_death")
    sheet.loc[1, "days_to_death"] = "950"
    cohort = load_survival(tmp_path, sheet, ["days_to_death", "last_contact"], "died_of_cancer")
    assert list(cohort.samples.loc["GSM2", ["time", "event"]]) == [950, 0]
    assert "'GSM2'" in cohort.notes["labels"]


def test_composite_event_takes_its_time_from_either_event_field(tmp_path):
    sheet = make_survival_sheet("progressed", ["0", "1"], "t1").assign(t2="")
    sheet.loc[0, ["t1", "t2"]] = ["", "450"]
    cohort = load_survival(tmp_path, sheet, ["last_contact", "t1", "t2"], "progressed")
    assert list(cohort.samples["time"]) == [450, 900] + [500, 900] * 19


def test_contact_after_death_is_named(tmp_path):
    sheet = make_survival_sheet("vital_status", ["Alive", "Dead"], "days_to_death")
    sheet.loc[0, "last_contact"] = "600"
    cohort = load_survival(tmp_path, sheet, ["days_to_death", "last_contact"], "vital_status")
    assert cohort.samples.loc["GSM1", "time"] == 500 and "'GSM1'" in cohort.notes["labels"]
