"""Detection of numeric rows and columns in a user's table that are neither genes nor samples."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from sigmeta.cohorts.non_expression.genes import find_non_genes
from sigmeta.cohorts.non_expression.names import match_name_patterns
from sigmeta.cohorts.non_expression.positions import WINDOW_SIZE, find_columns_among_fields
from sigmeta.cohorts.non_expression.samples import find_non_samples
from sigmeta.formats.dataset import Dataset
from sigmeta.formats.exclusions import format_all_names
from sigmeta.formats.hgnc import map_gene_symbols
from sigmeta.utils.arrays import Mask, mask_known_names
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import format_list


def drop_non_expression_data(
    dataset: Dataset,
    ignore: Sequence[str] = (),
    keep: Sequence[str] = (),
    model_genes: Collection[str] = (),
) -> Dataset:
    """Remove the rows and columns that are certainly not expression, and raise on ambiguous ones.

    Names that match `ignore` are always removed, and those that match `keep` are retained. A column
    removed from the genes becomes a sample field. A model reads only `model_genes`, so if they are
    passed, other ambiguous columns are removed without an error.
    """
    values, notes = dataset.values, []
    ignore_masks = [match_name_patterns(axis, ignore) for axis in values.axes]
    if any(mask.any() for mask in ignore_masks):
        names = [*values.index[ignore_masks[0]], *values.columns[ignore_masks[1]]]
        notes.append(f"Left out by `ignore`: {format_all_names(names)}.")
        values = values.loc[~ignore_masks[0], ~ignore_masks[1]]
        if not values.size:
            raise InputError(f"{dataset.path}: `ignore` leaves no values. Narrow its patterns.")
    fields = dataset.fields[dataset.fields.index.isin(values.index)]
    if dataset.layout is None or not values.size:
        return replace(dataset, values=values, fields=fields, notes=dataset.notes + notes)

    def resolve_exclusions(
        names: pd.Index, is_certain: Mask, is_ambiguous: Mask, axis_label: str
    ) -> Mask:
        is_kept = match_name_patterns(names, keep)
        if (is_ambiguous := is_ambiguous & ~is_kept).any():
            raise InputError(
                f"{dataset.path}: it is ambiguous whether {format_list(names[is_ambiguous], 20)} "
                f"are {axis_label}. List those that are not under `ignore`, and those that are "
                "under `keep` (--ignore and --keep on the command line). * is a wildcard."
            )
        if (is_certain := is_certain & ~is_kept).any():
            notes.append(
                f"Set aside as unlike the {axis_label}: {format_all_names(names[is_certain])}. "
                "List them under `keep` to read them."
            )
        return is_certain

    if dataset.listed:
        values = values[values.index.isin(fields.index)]
    else:
        values = values[~resolve_exclusions(values.index, *find_non_samples(values), "samples")]
        fields = fields[fields.index.isin(values.index)]
    is_certain, is_ambiguous = find_non_genes(values, dataset.layout == "samples in rows")
    # Ignored genes, and unrecognised names inside a list of genes, do not count as fields.
    is_non_gene = is_certain & ~match_name_patterns(values.columns, keep)
    is_unrecognised_gene = is_non_gene & (dataset.layout == "samples in columns")
    is_unrecognised_gene[:WINDOW_SIZE] = is_unrecognised_gene[-WINDOW_SIZE:] = False
    omitted = {*dataset.values.columns[ignore_masks[1]], *values.columns[is_unrecognised_gene]}
    gene_axis = [name for name in dataset.gene_axis if name not in omitted]
    is_among_fields = np.zeros_like(is_certain)
    is_among_fields[~is_non_gene] = find_columns_among_fields(
        gene_axis, values.columns[~is_non_gene]
    )
    if len(model_genes):
        upper_names = values.columns.str.upper()
        is_certain = (is_certain | is_ambiguous) & ~mask_known_names(upper_names, [*model_genes])
        is_ambiguous = is_among_fields.copy()
        symbols = map_gene_symbols(upper_names[is_among_fields], model_genes)
        is_ambiguous[is_among_fields] = mask_known_names(
            pd.Index(symbols, dtype=str), [*model_genes]
        )
        is_certain |= is_among_fields & ~is_ambiguous
    else:
        is_ambiguous = is_ambiguous | is_among_fields
    dataset = replace(dataset, values=values, fields=fields, gene_axis=gene_axis)
    dataset = dataset.move_columns_to_fields(
        resolve_exclusions(values.columns, is_certain, is_ambiguous, "genes")
    )
    return replace(dataset, notes=dataset.notes + notes)
