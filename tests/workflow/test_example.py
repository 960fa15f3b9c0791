"""The example study, run from a wheel in an empty directory."""

import os
import subprocess
import sys
from zipfile import ZipFile

import pandas as pd

from sigmeta.reproduction.simulations.synthetic import CAUSAL_GENES
from sigmeta.utils.install import ROOT
from tests.workflow.cli_helpers import read_tsv_table, run_sigmeta


def test_example_runs_from_wheel(tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=ROOT,
        check=True,
    )
    ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    directory, wheel_options = (
        tmp_path / "empty",
        {"env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}},
    )
    directory.mkdir()
    output_lines = run_sigmeta(directory, "run", **wheel_options).splitlines()
    assert len(output_lines) < 30 and output_lines[-1] == "Report: results/example/report.html"
    assert any("AUC" in line for line in output_lines)
    assert str(tmp_path / "site") in (directory / "logs/snakemake.log").read_text()
    assert "Nothing to be done" in run_sigmeta(directory, "run", "--cores", 2, **wheel_options)

    results_directory = directory / "results/example"
    page = (results_directory / "report.html").read_text()
    assert (
        "Synthetic data" in page
        and page.count("data:image/png") == len(list(results_directory.glob("figures/*.pdf"))) == 14
    )
    performance = read_tsv_table(results_directory / "performance.tsv").query("cohort == 'all'")
    assert len(performance) == 16 and performance["auc"].min() > 0.85
    top_genes = read_tsv_table(results_directory / "signature.tsv").query("rank <= 8")
    planted_fraction = top_genes["gene"].isin(CAUSAL_GENES).groupby(top_genes["method"]).mean()
    assert planted_fraction["da_dsl_l2"] == 1 and planted_fraction.min() >= 0.75

    data_directory = directory / "results/synthetic"
    input_arguments = (
        data_directory / "west_series_matrix.txt.gz",
        "--annotation",
        data_directory / "west.annot.gz",
    )
    run_sigmeta(
        directory,
        "predict",
        results_directory / "models/da_dsl_l2.npz",
        *input_arguments,
        "--output",
        "west.tsv",
        **wheel_options,
    )
    expected = (
        read_tsv_table(results_directory / "predictions.tsv")
        .query("method == 'da_dsl_l2' and cohort == 'west'")
        .loc[:, "sample":]
    )
    pd.testing.assert_frame_equal(
        read_tsv_table(directory / "west.tsv"),
        expected.assign(label=float("nan")).reset_index(drop=True),
    )

    run_sigmeta(directory, "run", "--report", "snakemake.html", **wheel_options)
    assert "performance.tsv" in (directory / "snakemake.html").read_text()
    run_sigmeta(directory, "init", "new", **wheel_options)
    assert "my_study" in run_sigmeta(directory / "new", "run", "--dry-run", **wheel_options)
    assert "left as it is" in run_sigmeta(directory, "init", "new", expect=1, **wheel_options)
