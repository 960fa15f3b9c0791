"""Every sample and well of an input is in the output, or is named in a note."""

import logging
import re
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from sigmeta import predict, read_expression
from tests.geo_files import load_cohort_entry, make_log_values, save_file

MODEL_DIRECTORY = Path(__file__).parents[1] / "model/format2"
OUTCOME_KEYS = {
    "binary": {"classes": ["a", "b"]},
    "multiclass": {"classes": ["a", "b", "c"]},
    "survival": {"classes": [], "time_field": ["days_to_death", "days_to_last_follow_up"]}
    | {"event_field": "vital_status"},
    "continuous": {"value_field": "value"},
}
SHEET_DEFECTS = ["unlisted", "unmeasured", "blank", "ignored", "where", "excluded", "missing"]
seeds = st.integers(0, 99)
# 35 exceeds the length at which `text.listing` callers truncate a list of names.
defect_counts = st.sampled_from([35, 1, 9])
few_examples = settings(max_examples=3, phases=[Phase.generate])


def assert_accounted(input_names, output_names, notes):
    """Assert that each input name is in the output or is quoted in `notes`."""
    assert set(input_names) - set(output_names) - set(re.findall(r"'([\w-]+)'", notes)) == set()


def assign_defects(defect_names, defect_count, seed):
    """Return the defect of each sample, in random order. 80 samples have the defect 'none'."""
    defects = np.random.default_rng(seed).permutation(["none"] * 80 + defect_names * defect_count)
    return pd.Series(defects, [f"P{index:03}" for index in range(len(defects))])


def make_sheet(defects, outcome):
    index = np.arange(len(defects))
    is_dead = index % 2 == 0
    days = (100 + index).astype(str)
    sheet = pd.DataFrame(
        {
            "label": np.array(["a", "b", "c"])[index % (3 if outcome == "multiclass" else 2)],
            "value": days,
            "vital_status": np.where(is_dead, "Dead", "Alive"),
            "days_to_death": np.where(is_dead, days, ""),
            "days_to_last_follow_up": np.where(is_dead, "", days),
            "site": np.where(defects == "where", "liver", "colon"),
        },
        defects.index.rename("sample"),
    )
    sheet.loc[defects == "excluded", ["label", "value", "vital_status"]] = "other"
    sheet.loc[defects == "missing", ["label", "value", "vital_status"]] = "NA"
    sheet.loc[defects == "no time", ["days_to_death", "days_to_last_follow_up"]] = ""
    sheet.loc[defects == "alive with death date", ["vital_status", "days_to_death"]] = [
        "Alive",
        "7",
    ]
    return sheet[defects != "unlisted"]


@pytest.mark.parametrize("outcome", OUTCOME_KEYS)
@few_examples
@given(seed=seeds, defect_count=defect_counts, is_transposed=st.booleans())
def test_cohort_accounts_for_table_and_sheet_samples(outcome, seed, defect_count, is_transposed):
    survival_defects = ["no time", "alive with death date"] * (outcome == "survival")
    defects = assign_defects(SHEET_DEFECTS + survival_defects, defect_count, seed)
    values = make_log_values(30, len(defects), seed=seed).set_axis(defects.index, axis=1)
    values.loc[:, defects == "blank"] = 0.0
    values = values.loc[:, defects != "unmeasured"]
    with TemporaryDirectory() as directory:
        save_file(Path(directory, "x.csv"), (values.T if is_transposed else values).to_csv())
        save_file(Path(directory, "sheet.csv"), make_sheet(defects, outcome).to_csv())
        [cohort] = load_cohort_entry(
            Path(directory),
            expression="x.csv",
            samples="sheet.csv",
            ignore=list(defects.index[defects == "ignored"]),
            where={"site": "colon"},
            exclude="other",
            **OUTCOME_KEYS[outcome],
        )
    assert list(cohort.samples.index) == list(defects.index[defects == "none"])
    assert_accounted(defects.index, cohort.samples.index, " ".join(cohort.notes.values()))


def format_salmon_file(counts):
    columns = {"Length": 1000, "EffectiveLength": 900, "TPM": 1.0, "NumReads": counts}
    return pd.DataFrame(columns).to_csv(sep="\t", index_label="Name")


def write_salmon_directory(directory, counts, defects):
    """Write a salmon output directory for each column of `counts`."""
    file_names = {
        "none": ["quant.sf", "quant.genes.sf"],
        "transcripts only": ["quant.sf"],
        "genes only": ["quant.genes.sf"],
        "failed run": [],
        "too deep": ["a/b/c/quant.sf"],
    }
    for sample, defect in defects.items():
        (directory / sample / "logs").mkdir(parents=True)
        for file_name in file_names[defect]:
            (directory / sample / file_name).parent.mkdir(parents=True, exist_ok=True)
            save_file(directory / sample / file_name, format_salmon_file(counts[sample]))


def write_ct_wells(path, ct_values, defects):
    """Write a qPCR export with a row per well, in one block for each half of the samples."""
    wells = ct_values.T.stack().rename("CT").rename_axis(["Sample Name", "Target Name"])
    wells = wells.astype(str).reset_index().assign(Task="UNKNOWN", Omit="false")
    well_defects = wells["Sample Name"].map(defects)
    wells.loc[well_defects == "omitted", "Omit"] = "true"
    wells.loc[well_defects == "standard", "Task"] = "STANDARD"
    wells.loc[well_defects == "no ct", "CT"] = ""
    wells.loc[well_defects == "no target", "Target Name"] = ""
    plates = wells.groupby(wells["Sample Name"].isin(defects.index[::2]))
    save_file(path, "".join(f"[Results]\n{plate.to_csv(index=False)}\n" for _, plate in plates))


def write_input(form, directory, values, seed, defect_count):
    """Write `values` (genes by samples) in `form`. Return its path and each sample's defect."""
    defect_names = {
        "salmon": ["transcripts only", "genes only", "failed run", "too deep"],
        "salmon archive": ["transcripts only", "failed run"],
        "two columns": ["empty"],
        "wells": ["omitted", "standard", "no ct", "no target"],
        "wide ct": ["empty"],
        "nanostring": ["empty"],
        "table": ["empty", "text"],
    }[form]
    if "salmon" in form:
        defect_count = min(defect_count, 9)  # each sample costs a file to parse
    defects = assign_defects(defect_names, defect_count, seed)
    defects = defects.drop(defects.index[defects == "none"][12:])
    values = values.sample(len(defects), replace=True, axis=1, random_state=seed)
    values = values.set_axis(defects.index, axis=1)
    values += np.random.default_rng(seed).normal(0, 0.1, values.shape)
    counts, ct_values = (2**values).round(), (34 - values).round(2)
    path = directory / "input"
    match form:
        case "salmon" | "salmon archive":
            write_salmon_directory(path, counts, defects)
            path = Path(shutil.make_archive(path, "tar", path)) if "archive" in form else path
        case "two columns":
            for sample, defect in defects.items():
                save_file(path / f"{sample}.txt", counts[sample].to_csv() * (defect == "none"))
        case "wells":
            write_ct_wells(path, ct_values, defects)
        case "wide ct":
            ct_values = ct_values.astype(str)
            ct_values.iloc[0] = "Undetermined"
            ct_values.loc[:, defects == "empty"] = ""
            save_file(path, ct_values.to_csv(index_label="gene"))
        case "nanostring":
            counts.loc[:, defects == "empty"] = np.nan
            counts.insert(0, "Code Class", "Endogenous")
            save_file(path, counts.to_csv(index_label="Name"))
        case "table":
            values.loc[:, defects == "empty"] = np.nan
            values = values.assign(**dict.fromkeys(defects.index[defects == "text"], "failed"))
            save_file(path, values.to_csv(index_label="gene"))
    return path, defects


def remove_suffixes(notes):
    return notes.replace(".txt'", "'")


FORMS = ["salmon", "salmon archive", "two columns", "wells", "wide ct", "nanostring", "table"]


@pytest.mark.parametrize("form", FORMS)
@few_examples
@given(seed=seeds, defect_count=defect_counts)
def test_read_expression_accounts_for_samples(form, seed, defect_count):
    with TemporaryDirectory() as directory:
        path, defects = write_input(form, Path(directory), make_log_values(), seed, defect_count)
        expression, notes = read_expression(path)
    assert set(defects.index[defects == "none"]) <= set(expression.index)
    assert_accounted(defects.index, expression.index, remove_suffixes(notes["source"]))


@pytest.mark.parametrize("outcome", OUTCOME_KEYS)
@pytest.mark.parametrize("form", ["salmon", "wells", "nanostring", "table"])
def test_predict_accounts_for_samples(tmp_path, caplog, outcome, form):
    values = read_expression(MODEL_DIRECTORY / f"{outcome}_expression.tsv")[0].T
    path, defects = write_input(form, tmp_path, values, seed=0, defect_count=9)
    with caplog.at_level(logging.INFO):
        predictions = predict(MODEL_DIRECTORY / f"{outcome}.npz", path)
    assert set(defects.index[defects == "none"]) <= set(predictions["sample"])
    assert_accounted(defects.index, predictions["sample"], caplog.text)


WELL_DEFECTS = {
    "omitted": {"Omit": "true"},
    "excluded": {"Excluded": "Checked"},
    "control": {"Content": "NTC-01"},
    "unnamed": {"Sample": ""},
    "no target": {"Target": ""},
    "no ct": {"Cq": ""},
    "outlier": {"Cq": "33"},
    "undetected": {"Cq": "Undetermined"},
}


@settings(max_examples=10, phases=[Phase.generate])
@given(defects=st.lists(st.sampled_from(list(WELL_DEFECTS)), min_size=12, max_size=40))
def test_each_unused_well_is_named_and_does_not_change_the_mean(defects):
    rows = []
    for index, defect in enumerate(defects):
        well = {"Sample": f"P{index}", "Target": "ACTB", "Content": "Unkn-01"}
        well |= {"Omit": "false", "Excluded": "Unchecked"}
        rows += [
            well | {"Well": f"A{index}", "Cq": "24.0"},
            well | {"Well": f"B{index}", "Cq": "24.2"},
            well | {"Well": f"C{index}", "Cq": "24.7"} | WELL_DEFECTS[defect],
        ]
    with TemporaryDirectory() as directory:
        path = save_file(Path(directory, "run.csv"), pd.DataFrame(rows).to_csv(index=False))
        expression, notes = read_expression(path)
    np.testing.assert_allclose(expression["ACTB"], [-24.1] * len(defects))
    named_wells = re.findall(r"\b[ABC]\d+\b", notes["source"])
    assert sorted(named_wells) == sorted(f"C{index}" for index in range(len(defects)))
