"""The R function and the workbook, run by R and LibreOffice, against `predict`."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from sigmeta import anchor, predict
from sigmeta.config.outcome import OperatingPoint
from sigmeta.exports.formula import Formula
from sigmeta.exports.workbook import build_workbook
from sigmeta.model.prevalence import apply_prevalence
from sigmeta.scoring.delta_ct import GENES_PLACEHOLDER
from sigmeta.scoring.level_error import HeldOutScores
from tests.exports.runners import assert_same_predictions, run_r_export, run_workbook_export
from tests.inference.assays import make_assay

RUNNERS = [run_r_export, run_workbook_export]
MODEL, CT_VALUES, LABELS = make_assay()
ANCHORED = anchor(MODEL, -CT_VALUES[:12], LABELS)


def make_table_with_failures():
    """Return 90 rows: a sample for each QC status, and triplicates with random bad wells."""
    table, rng = CT_VALUES[12:30].astype(object), np.random.default_rng(0)
    table.iloc[0, -1] = table.iloc[1, :6] = table.iloc[2, :2] = "Undetermined"
    table.iloc[3] += 10
    table.iloc[4] = [25.0] * 10 + [26.0]
    table.iloc[5, -2] += 9
    table.iloc[6, 1], table.iloc[7, 1], table.iloc[8, 1], table.iloc[9, -1] = 0, 99, 45, 0
    table.iloc[10, 2:4] = None
    table.iloc[11, :8] += [3, 3, -3, -3] * 2
    table.iloc[12, 3] -= 12
    table.iloc[13, :4] = "N.D.", "No Ct", "> 40", 999
    table.iloc[14, 1], table.iloc[15, -1] = 1, -1
    triplicates = pd.concat([CT_VALUES[30:54]] * 3)
    triplicates = (triplicates + rng.normal(0, 0.3, triplicates.shape)).round(2).astype(object)
    failures = rng.choice(
        np.array(["Undetermined", "undet", None, "NA", 0, 38.5], object), (72, 11)
    )
    triplicates = triplicates.mask(rng.random(failures.shape) < 0.12, failures)
    triplicates.loc["P30", "G0"] = ["Undetermined", "Undetermined", 30]
    triplicates.loc["P31", "G0"] = ["Undetermined", "Undetermined", 38]
    triplicates.loc[["P32", "P33", "P34", "P35"]] = CT_VALUES.loc["P32"].tolist()
    triplicates.loc["P32", "G0"] = [45, 45, 30]
    triplicates.loc["P33", "G0"] = [41, 44, None]
    triplicates.loc["P34", "G0"] = [45, 25, None]
    triplicates.loc["P35", "G0"] = [999.0, 25, None]
    return pd.concat([table, triplicates])


def predict_table(model, table, directory, **options):
    table.to_csv(directory / "expected.csv")
    return predict(model, directory / "expected.csv", **options)


@pytest.mark.parametrize("model", [ANCHORED, MODEL], ids=["anchored", "unanchored"])
@pytest.mark.parametrize("run_export", RUNNERS)
def test_export_equals_predict_on_bad_wells_and_replicates(tmp_path, run_export, model):
    table = make_table_with_failures()
    expected = predict_table(model, table, tmp_path)
    assert_same_predictions(run_export(model, table, tmp_path), expected)
    if model.anchor:
        for note in Formula.build_from_model(model).notes[:-1]:
            text = max(note.split(GENES_PLACEHOLDER), key=len)
            assert expected["note"].str.contains(text, regex=False).any()


@pytest.mark.parametrize("run_export", RUNNERS)
def test_export_rejects_the_batch_that_predict_rejects(tmp_path, run_export):
    table = CT_VALUES[12:52] + ([0.9, 0.9, -0.9, -0.9] * 2 + [0] * 3)
    expected = predict_table(ANCHORED, table, tmp_path)
    assert expected["note"].str.startswith("Its batch's").sum() > 30
    expected["note"] = expected["note"].str.replace(r" The difference is .*", "", regex=True)
    assert_same_predictions(run_export(ANCHORED, table, tmp_path), expected)


@pytest.mark.parametrize("run_export", RUNNERS)
def test_export_equals_predict_on_counts(tmp_path, run_export):
    model, ct_values, labels = make_assay(target_count=3, reference_count=2, sample_count=24)
    counts = np.exp2(36 - ct_values).round()
    model = anchor(model, np.log2(counts[:12]), labels)
    model, table = replace(model, anchor=replace(model.anchor, scale="linear")), counts[12:]
    table.iloc[0], table.iloc[1, 0], table.iloc[2, 1] = [3, 0, 5, 4, 2], 0, np.nan
    expected = predict_table(model, table, tmp_path)
    assert expected["score"].notna().tolist() == [False] * 3 + [True] * 9
    assert_same_predictions(run_export(model, table, tmp_path), expected)


@pytest.mark.parametrize("check_names", ["TRUE", "FALSE"])
@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_r_finds_replicate_columns_of_non_ascii_genes(tmp_path, monkeypatch, locale, check_names):
    monkeypatch.setenv("LC_ALL", locale)
    model, ct_values, labels = make_assay(gene_names=["IFN-Γ", "基因", "HLA-A", "7SK", "G5.1"])
    model = anchor(model, -ct_values[:12], labels)
    table = pd.concat([ct_values[12:16] + offset for offset in (0, 0.1, 0.3)], axis=1)
    table.iloc[:, :3] += 5
    table.iloc[0, 0::11] = 40
    table = table.drop(columns="G5").join(ct_values["G5"])  # read.csv would name a replicate G5.1
    assert_same_predictions(
        run_r_export(model, table, tmp_path, f"check.names = {check_names}"),
        predict_table(model, table, tmp_path),
    )


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (CT_VALUES[:2].drop(columns="G3"), "No column for: G3"),
        (CT_VALUES[:2].assign(G3="2x.5"), "'2x.5' is not a number"),
    ],
)
def test_r_stops_on_invalid_input(tmp_path, table, message):
    with pytest.raises(RuntimeError, match=message):
        run_r_export(ANCHORED, table, tmp_path)


def test_workbook_formulas_fit_excel_limit_at_the_largest_assay(monkeypatch):
    for module in ("workbook", "calculation_sheet"):
        monkeypatch.setattr(f"sigmeta.exports.{module}.SAMPLE_ROWS", [97])
    model, ct_values, labels = make_assay(target_count=200, reference_count=20, sample_count=12)
    book = build_workbook(Formula.build_from_model(anchor(model, -ct_values, labels)))
    formulas = [
        getattr(cell.value, "text", cell.value)
        for name in ("Samples", "Working")
        for cell in book[name][97]
        if cell.data_type == "f"
    ]
    assert len(formulas) > 200 and max(map(len, formulas)) < 8192


@pytest.mark.parametrize("run_export", RUNNERS)
def test_export_applies_the_operating_point_and_prevalence(tmp_path, run_export):
    y = np.arange(100) % 2
    held_out = HeldOutScores(np.random.default_rng(0).normal(4.0 * y - 2, 4), np.zeros(100, int))
    outcome = replace(MODEL.outcome, operating_point=OperatingPoint("sensitivity", 0.95))
    model = replace(MODEL, outcome=outcome.fit_to_held_out(y, held_out))
    model = apply_prevalence(anchor(model, -CT_VALUES[:12], LABELS), 0.05)
    expected = predict_table(model, CT_VALUES[12:60], tmp_path)
    assert ((expected["score"] < 0) & (expected["predicted"] == "case")).any()
    assert_same_predictions(run_export(model, CT_VALUES[12:60], tmp_path), expected)


def test_r_equals_predict_on_name_variants_and_controls(tmp_path):
    table = CT_VALUES.iloc[[12, 12, 13, 14, 15]].set_axis(["P1", "P1 ", "STD-01", "Blank", "P4"])
    table["g0"] = table["G0"] + [0.2, 0.4, 0.2, 0, 5]
    for rows in (table, table[1:]):
        expected = predict_table(ANCHORED, rows.rename_axis("sample"), tmp_path)
        assert expected["score"].notna().tolist() == [True, True, False]
        assert_same_predictions(run_r_export(ANCHORED, rows, tmp_path), expected)
