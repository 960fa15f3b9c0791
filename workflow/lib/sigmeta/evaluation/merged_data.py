"""The final fit's training data as Parquet tables, with genes in rows and samples in columns."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from sigmeta.cohorts.study import Study
from sigmeta.config.study import Fitting
from sigmeta.evaluation.embedding import Embedding, embed_unmerged_values, embed_views
from sigmeta.evaluation.engine import Engine
from sigmeta.evaluation.splits import make_final_split
from sigmeta.formats.write import write_table
from sigmeta.preprocessing.merging import filter_genes
from sigmeta.preprocessing.views import Views
from sigmeta.utils.arrays import Array, Floats, select_masked_columns
from sigmeta.utils.errors import InputError
from sigmeta.utils.files import PathLike, write_file_atomically

_GENE_COLUMN = "gene"


def export_training_data(study: Study, matrix_path: PathLike, sheet_path: PathLike) -> Embedding:
    """Write the log2 values before ranks and views, and their sheet. Return their embedding."""
    rows = make_final_split(study).train
    cohort = np.unique(study.cohorts[rows], return_inverse=True)[1]
    gene_mask, _, _ = filter_genes(study.X, rows, cohort, study.find_expressed_genes(rows))
    values = select_masked_columns(study.X[rows], gene_mask)
    _write_matrix(values, study.genes[gene_mask], study, matrix_path)
    write_table(_make_sample_sheet(study), sheet_path, digits=15)
    return embed_unmerged_values(values, cohort)


def export_view(
    study: Study, name: str, path: PathLike, alignment: Literal["ranks", "centre"], seed: int
) -> Embedding:
    """Write the view `name` of all training samples, and return its embedding."""
    views = Engine(study, Fitting(alignment=alignment), seed).make_views(
        make_final_split(study), [name]
    )
    _write_matrix(views.values[name], views.genes, study, path)
    return embed_views(study, views, [name])[name]


def read_views(engine: Engine, paths: Sequence[PathLike]) -> Views:
    """Return the final split's views, from a file for each of `engine.fitting.required_views`."""
    views = engine.make_views(make_final_split(engine.study), [])
    merged = np.empty((len(paths), *views.features.shape), np.float32)
    for matrix, path in zip(merged, paths, strict=True):
        _read_matrix(path, out=matrix)
        pa.default_memory_pool().release_unused()
    return replace(views, names=engine.fitting.required_views, merged=merged)


def _make_sample_sheet(study: Study) -> pd.DataFrame:
    """Return a row for each training sample. `id` is its column name in the matrices."""
    samples = study.samples.iloc[study.get_role_rows("train")]
    ids = samples["sample"].astype(str)
    if ids.duplicated().any() or _GENE_COLUMN in set(ids):
        ids = samples["cohort"] + "/" + ids
    columns = ["cohort", "sample", "patient", *study.outcome.truth_columns]
    return pd.concat([ids.rename("id"), samples[columns]], axis=1)


def _read_matrix(path: PathLike, out: Floats) -> None:
    """Read a file of `_write_matrix` into `out`, of shape (training samples, genes)."""
    try:
        table = parquet.ParquetFile(path).read(use_threads=False).drop_columns(_GENE_COLUMN)
    except pa.ArrowInvalid:
        raise InputError(f"{path} is damaged. Delete it, and run again.") from None
    np.stack([column.to_numpy() for column in table.columns], out=out)


def _write_matrix(values: Floats, genes: Array, study: Study, path: PathLike) -> None:
    """Write `values`, of shape (training samples, genes), transposed and without rounding."""
    names = [_GENE_COLUMN, *_make_sample_sheet(study)["id"]]
    table = pa.table([genes.tolist(), *values], names=names)
    with write_file_atomically(path) as partial:
        # Floating-point values neither repeat nor compress.
        parquet.write_table(
            table, partial, use_dictionary=False, compression="none", write_statistics=False
        )
