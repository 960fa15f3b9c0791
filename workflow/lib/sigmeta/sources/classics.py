"""The catalogue's data sets, turned from their upstream files into plain tables."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import rdata

from sigmeta.config.catalogue import load_catalogue
from sigmeta.config.cohort import Sources
from sigmeta.sources.remote import fetch_file
from sigmeta.utils.files import PathLike, write_file_atomically

Tables = tuple[pd.DataFrame, pd.DataFrame]
"""Samples by rows of the array, and the samples' sheet."""


def read_dataset(name: str, sources: Sources, cache: Path) -> Tables:
    """Fetch the catalogue data set `name`, and return its values and sample sheet."""
    return _READERS[name](
        *(fetch_file(file, sources, cache) for file in load_catalogue().datasets[name].files)
    )


def write_dataset(tables: Tables, expression: PathLike, samples: PathLike) -> None:
    """Write the values (genes by samples) and the sample sheet as TSV files."""
    values, sheet = tables
    for table, path, label in ((values.T, expression, "id"), (sheet, samples, "sample")):
        with write_file_atomically(path) as temporary_path:
            table.to_csv(temporary_path, sep="\t", index_label=label)


def _read_r_object(path: Path) -> Any:
    with warnings.catch_warnings(action="ignore"):  # of S4 classes, whose slots are all we need
        (content,) = rdata.read_rda(path).values()
    return content


def _make_numbered_ids(prefix: str, count: int, width: int = 1) -> list[str]:
    return [f"{prefix}{number:0{width}}" for number in range(1, count + 1)]


def _read_golub(path: Path) -> Tables:
    data = _read_r_object(path)
    number = data.phenoData.pData["Samples"].to_numpy(int)
    order, ids = np.argsort(number), _make_numbered_ids("S", len(number))
    values = pd.DataFrame(data.exprs.values.T[order], ids, data.exprs.coords["dim_0"].values)
    labels = data.phenoData.pData["ALL.AML"].to_numpy(str)[order]
    return values, pd.DataFrame(
        {"label": labels, "split": np.where(number[order] <= 38, "train", "test")}, ids
    )


def _read_khan(path: Path) -> Tables:
    data = _read_r_object(path)
    ids, labels = data["x"].coords["dim_0"].values, np.asarray(data["y"], str)
    # The upstream clone numbers repeat, so rows are named by position.
    values = pd.DataFrame(data["x"].values, ids, _make_numbered_ids("G", data["x"].shape[1], 4))
    sheet = pd.DataFrame(
        {"label": labels, "split": np.where(np.char.startswith(ids, "TEST"), "test", "train")}, ids
    )
    return values[labels != "non-SRBCT"], sheet[labels != "non-SRBCT"]


def _read_nci60(values_path: Path, labels_path: Path) -> Tables:
    values = np.load(values_path)
    ids = _make_numbered_ids("S", len(values))
    labels = pd.read_csv(labels_path)["label"].replace(
        {"K562.*": "LEUKEMIA", "MCF7.*": "BREAST"}, regex=True
    )
    genes = _make_numbered_ids("G", values.shape[1], 4)
    return pd.DataFrame(values, ids, genes), labels.set_axis(ids).to_frame()


def _read_rosenwald(genes_path: Path, patients_path: Path) -> Tables:
    # The two files match by position, and neither holds the study's patient IDs.
    genes, patients = _read_r_object(genes_path), _read_r_object(patients_path)
    ids = _make_numbered_ids("S", len(patients))
    sheet = pd.DataFrame({"time": patients["t"], "event": patients["f"].astype(int)}).set_axis(ids)
    return pd.DataFrame(genes.values, ids, genes.coords["dim_1"].values), sheet


def _read_vantveer(*paths: Path) -> Tables:
    values, sheets = [], []
    for split, data in zip(("train", "test"), map(_read_r_object, paths), strict=True):
        # The probes without a symbol, nearly half, keep their own IDs.
        symbols = data.featureData.data["symbol"].astype(object).fillna("").astype(str)
        names = symbols.where(symbols.str.strip() != "", symbols.index).to_numpy()
        sheet = data.phenoData.data
        values.append(pd.DataFrame(data.assayData.frame["exprs"].values.T, sheet.index, names))
        sheets.append(pd.DataFrame({"label": (sheet["class"] == "DM").astype(int), "split": split}))
    return pd.concat(values), pd.concat(sheets)


def _read_vantveer_probes(*paths: Path) -> Tables:
    """A gene's further probes are named GENE.1, GENE.2 and so on, so that none are averaged."""
    values, sheet = _read_vantveer(*paths)
    names = values.columns.to_series()
    repeat = names.groupby(level=0).cumcount()
    return values.set_axis(
        names.where(repeat == 0, names + "." + repeat.astype(str)), axis=1
    ), sheet


def _read_lenz(*paths: Path) -> Tables:
    parts = {
        name: _read_r_object(path) for name, path in zip(("CHOP", "RCHOP"), paths, strict=True)
    }
    table = pd.concat(
        [part.rename(index=f"{name.lower()}_{{}}".format) for name, part in parts.items()]
    )
    cohort = np.repeat(list(parts), [len(part) for part in parts.values()])
    sheet = pd.DataFrame(
        {"time": table["survtime"], "event": table["status"].astype(int), "cohort": cohort}
    )
    return table.iloc[:, 2:], sheet


_READERS: dict[str, Callable[..., Tables]] = {
    "golub": _read_golub,
    "khan": _read_khan,
    "nci60": _read_nci60,
    "rosenwald": _read_rosenwald,
    "vantveer": _read_vantveer,
    "vantveer_probes": _read_vantveer_probes,
    "lenz": _read_lenz,
}
