"""Sample accounting and descriptive statistics in cohort_summary.tsv."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from sigmeta.cohorts.cohort import EXCLUSION_REASONS
from sigmeta.evaluation.cohort_summary import flatten_cohort_summary, summarise_cohorts
from tests.evaluation.test_baselines import evaluate_study, make_covariates
from tests.factories import make_synthetic_study, replace_sample_columns
from tests.geo_files import (
    CLASSES,
    format_series_matrix,
    load_cohort_entry,
    make_log_values,
    save_file,
)
from tests.real_studies import load_study, make_bladder_config, make_colorectal_config
from tests.reference.inputs import load_reference_result, make_cox_data

OUTCOME_SHEETS = {
    "classes": ({"label": CLASSES * 15}, {}),
    "continuous": ({"value": range(30)}, {"value_field": "value"}),
    "survival": (
        {"event": [0, 1] * 15, "time": range(1, 31)},
        {"time_field": "time", "event_field": "event", "classes": []},
    ),
}


def summarise_without_predictions(study):
    rows = pd.DataFrame({"scored": True}, study.samples.index)
    return flatten_cohort_summary(summarise_cohorts(study, rows)).set_index("cohort")


@pytest.mark.parametrize("outcome_kind", OUTCOME_SHEETS)
def test_each_omitted_sample_is_counted_under_one_reason(tmp_path, outcome_kind):
    columns, keys = OUTCOME_SHEETS[outcome_kind]
    samples, rng = [f"S{index}" for index in range(30)], np.random.default_rng(0)
    values = pd.DataFrame(
        rng.normal(8, 2, (200, 1)) + rng.normal(size=(200, 30)),
        [f"GENE{index}" for index in range(200)],
        samples,
    )
    values["S3"] = np.nan
    values.assign(p_value=rng.random(200)).to_csv(tmp_path / "x.tsv", sep="\t", index_label="gene")
    sheet = pd.DataFrame(columns, samples).astype(str).assign(tissue="blood")
    sheet.loc[["S5", "S6"], "tissue"] = "skin"
    sheet.iloc[[5, 7, 8, 9, 10, 11], 0] = ["", "other", "", "", "NA", ""]
    sheet[3:].to_csv(tmp_path / "samples.tsv", sep="\t", index_label="sample")
    rules = {"ignore": ["S0", "S4"], "where": {"tissue": "blood"}, "exclude": ["other"]}
    [cohort] = load_cohort_entry(
        tmp_path, expression="x.tsv", samples="samples.tsv", **rules, **keys
    )
    expected = {"not_in_sheet": 2, "no_values": 1, "excluded": 5, "no_outcome": 4}
    assert cohort.exclusion_counts == expected
    assert len(cohort.samples) == 30 - sum(expected.values())


def test_counts_add_up_and_statistics_describe_the_analysed_samples():
    study = make_synthetic_study(validation=1)
    patients, covariates = study.samples["patient"].to_numpy().copy(), make_covariates(study)
    patients[1], patients[-2:] = patients[3], patients[[4, 5]]
    study.X[-3] = np.nan
    covariates.loc[[60, 61], "age"] = np.nan
    tables = evaluate_study(study, validation="C2", patients=patients, covariates=covariates).tables
    summary = tables["cohort_summary"].set_index("cohort")
    reasons = [*EXCLUSION_REASONS, "training_patient", "not_scored"]
    assert summary["samples_in_file"].tolist() == [30, 24, 28, 82]
    assert summary[[*reasons, "samples"]].sum(axis=1).tolist() == [30, 24, 28, 82]
    assert summary.loc["C2", ["training_patient", "not_scored", "samples"]].tolist() == [2, 1, 25]
    assert summary["patients"].tolist() == [29, 24, 25, 78]
    analysed = covariates[54:-3]
    assert summary.loc["C2", ["age_q1", "age_median", "age_q3"]].tolist() == pytest.approx(
        np.nanpercentile(analysed["age"], [25, 50, 75])
    )
    assert summary.loc["C2", ["age_missing", "sex_female", "label_a"]].tolist() == [
        2,
        (analysed["sex"] == "F").sum(),
        13,
    ]


def test_median_follow_up_equals_r():
    time, event = make_cox_data()[:, :2].T
    study = make_synthetic_study((50, 30, 40), classes=())
    summary = summarise_without_predictions(replace_sample_columns(study, time=time, event=event))
    assert summary["follow_up_median"][:3].tolist() == load_reference_result("follow_up")


def test_events_count_each_patient_once():
    study = make_synthetic_study((20,), classes=())
    study = replace_sample_columns(study, patient=np.arange(20) // 2, event=np.arange(20) < 6)
    assert summarise_without_predictions(study)["events"].tolist() == [3, 3]


def test_platforms_that_share_a_table_count_each_sample_once(tmp_path):
    values = make_log_values(samples=14)
    values.to_csv(tmp_path / "x.tsv", sep="\t", index_label="gene")
    for platform, part in {"GPL1": values.iloc[:, :6], "GPL2": values.iloc[:, 6:12]}.items():
        text = format_series_matrix(part, platform=platform)
        save_file(tmp_path / f"GSE1-{platform}_series_matrix.txt", text)
    sheet = pd.DataFrame({"label": CLASSES * 7}, values.columns).drop(values.columns[7])
    sheet.to_csv(tmp_path / "samples.tsv", sep="\t", index_label="sample")
    cohorts = load_cohort_entry(
        tmp_path,
        "none",
        geo="GSE1",
        platform=["GPL1", "GPL2"],
        expression="x.tsv",
        samples="samples.tsv",
    )
    counts = [(len(c.samples), c.exclusion_counts["not_in_sheet"]) for c in cohorts]
    assert counts == [(6, 2), (5, 1)]


def test_covariate_named_like_the_outcome_has_separate_columns():
    study = make_synthetic_study(classes=None)
    study = replace(study, covariates=pd.DataFrame({"value": 7.0}, study.samples.index))
    row = summarise_without_predictions(study).loc["all"]
    assert row["value_median"] == study.samples["value"].median()
    assert row["covariate_value_median"] == 7


def test_real_files_have_their_known_counts(real_data):
    bladder = summarise_without_predictions(load_study(real_data, make_bladder_config(real_data)))
    assert bladder.loc["all", "no_outcome"] == 5
    config = make_colorectal_config(real_data)
    config["cohorts"] = config["cohorts"][2:3]  # has a detection p-value column for each sample
    summary = summarise_without_predictions(load_study(real_data, config))
    assert summary.loc["GSE74602", ["samples_in_file", "patients"]].tolist() == [60, 30]
