"""What `--output` may replace, and in what form it is written."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from sigmeta import InputError
from sigmeta.cli.main import app

STORED = Path(__file__).parents[1] / "model/format1"
EXPECTED = pd.read_csv(STORED / "ranks.tsv", sep="\t")["probability"].to_numpy()


def run_predict(output, *options, model="ranks"):
    files = [STORED / f"{model}.npz", STORED / "new.tsv", "--output", output]
    CliRunner().invoke(app, ["predict", *map(str, files), *options], catch_exceptions=False)


@pytest.mark.parametrize(
    ("name", "reader"),
    [
        ("p.xlsx", lambda path: pd.read_excel(path, engine="openpyxl")),
        ("p.CSV", pd.read_csv),
        ("p.csv.gz", pd.read_csv),
        ("p.parquet", pd.read_parquet),
        ("p.txt", pd.read_table),
    ],
)
def test_file_name_selects_format_and_old_predictions_are_replaced(tmp_path, name, reader):
    for model in ("survival", "classes", "ranks"):
        run_predict(tmp_path / name, model=model)
    assert reader(tmp_path / name)["probability"].to_numpy() == pytest.approx(EXPECTED, rel=1e-5)


@pytest.mark.parametrize("other", ["new.tsv", "centre.npz", "labelled", "annotated"])
def test_unrelated_file_is_kept_unless_forced(tmp_path, other):
    path = tmp_path / "taken.tsv"
    if "." in other:
        shutil.copy(STORED / other, path)
    else:
        run_predict(path)
        added = {"label": "a"} if other == "labelled" else {"remark": "seen"}
        pd.read_table(path).assign(**added).to_csv(path, sep="\t", index=False)
    before = path.read_bytes()
    with pytest.raises(InputError, match="--force"):
        run_predict(path)
    assert path.read_bytes() == before
    run_predict(path, "--force")
    assert path.read_bytes() != before


def test_links_and_pipes_are_written_through(tmp_path):
    link, pipe = tmp_path / "link.tsv", tmp_path / "pipe"
    link.symlink_to("real.tsv")
    run_predict(link)
    os.mkfifo(pipe)
    with ThreadPoolExecutor() as pool:
        received = pool.submit(pipe.read_text)
        run_predict(pipe)
    assert link.is_symlink() and pipe.is_fifo()
    assert received.result() == (tmp_path / "real.tsv").read_text()


@pytest.mark.parametrize(("output", "cause"), [(".", "is a directory"), ("p.xls", "as .xls")])
def test_unwritable_output_is_reported(output, cause):
    with pytest.raises(InputError, match=cause):
        run_predict(output)
