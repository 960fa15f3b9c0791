"""Running an assay's exports in R and LibreOffice. Each runner returns a row for each sample."""

import os
import shutil
import subprocess

import openpyxl
import pandas as pd
import pytest

from sigmeta import export


def run_program(directory, program, *arguments):
    if not shutil.which(program):
        report = pytest.fail if os.environ.get("SIGMETA_TEST_REQUIRE_PROGRAMS") else pytest.skip
        report(f"{program} is not installed; see .ci/run")
    result = subprocess.run([program, *arguments], cwd=directory, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(result.stderr)
    return result.stdout


def run_r_export(model, table, directory, read_options="check.names = TRUE"):
    export(model, directory / "assay.R")
    table.rename_axis("sample").to_csv(directory / "input.csv")
    script = f"""
        options(warn = 2)
        source("assay.R")
        result <- predict_assay(read.csv("input.csv", {read_options}))
        cells <- rbind(names(result), sapply(result, as.character))
        writeLines(apply(cells, 1, paste, collapse = "\\t"), "output.tsv", useBytes = TRUE)
    """
    (directory / "run.R").write_text(script)
    run_program(directory, "Rscript", "run.R")
    return pd.read_table(directory / "output.tsv", quoting=3)


def run_workbook_export(model, table, directory):
    export(model, path := directory / "assay.xlsx")
    book = openpyxl.load_workbook(path)
    assert all(cell.data_type == "s" for row in book["About"] for cell in row)
    for row, values in enumerate(table.itertuples(), 2):
        for column, value in enumerate(values, 1):
            book["Samples"].cell(row, column, None if pd.isna(value) else value)
    book.save(path)
    profile = f"-env:UserInstallation={directory.with_name('libreoffice').as_uri()}"
    options = "--headless", "--convert-to", "xlsx", "--outdir", "recalculated", profile
    run_program(directory, "soffice", *options, path.name)
    result = pd.read_excel(directory / "recalculated" / path.name, engine="openpyxl")
    assert result[len(table) :].isna().all(axis=None)
    # Every replicate row of a sample must show the same result.
    return result[: len(table)].drop(columns=model.genes).drop_duplicates(ignore_index=True)


def assert_same_predictions(actual, expected):
    """Compare an export's columns, including `note`, with the result of `predict`."""
    # Only `predict` has empty columns for the outcome, and for an unanchored assay's calls.
    expected = expected.loc[:, expected.notna().any() | expected.columns.isin(actual.columns)]
    actual = actual.assign(note=actual["note"].astype(str).fillna(""))
    assert len(actual.filter(like="score").columns)
    pd.testing.assert_frame_equal(
        actual[expected.columns], expected, check_dtype=False, atol=1e-9, rtol=0
    )
