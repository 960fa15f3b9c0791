"""Mapping of a file's row IDs to genes through an annotation table."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import pandas as pd

from sigmeta.cohorts.genes import (
    detect_id_kind,
    estimate_human_gene_fraction,
    map_ids_to_symbols,
    normalise_gene_id,
)
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import MISSING_VALUE_TOKENS, format_list, normalise_field_name

# In order of preference, after `normalise_field_name`.
_SYMBOL_COLUMNS = [
    "genesymbol", "symbol", "genesymbols", "hgncsymbol", "hugosymbol", "mgisymbol",
    "officialgenesymbol", "officialsymbol", "approvedsymbol", "externalgenename", "genesym", "hugo",
    "entrezgenesymbol", "geneassignment", "ilmngene",
]  # fmt: skip
_AMBIGUOUS_COLUMNS = ["genename", "gene", "orf"]  # these may hold titles or numbers
_MIN_ID_OVERLAP_FRACTION, _MIN_KNOWN_GENE_FRACTION = 0.2, 0.2
_REFSEQ_TITLE_SYMBOL = re.compile(r".* // RefSeq // .*\(([^()\s]+)\),")
_MAX_CELLS_PER_VALUE = 10  # on average, in a column of symbols
_MIN_RELATIVE_GENE_FRACTION = 0.9  # of the best column's; the first column that reaches it is used


@dataclass(frozen=True)
class Annotation:
    """A table that describes probes, and its file name for use in messages."""

    table: pd.DataFrame
    source: str


def map_genes(
    ids: Sequence[str],
    annotation: Annotation | None,
    column: str | None = None,
    is_human: bool = True,
    preserved_names: Collection[str] = (),
) -> tuple[list[str | None], str]:
    """Return the gene of each of `ids`, or None, and a note for the report.

    Without `annotation`, the IDs themselves are parsed as gene names. `column` names the symbol
    column, which is otherwise detected. See `map_ids_to_symbols` for the other parameters.
    """
    cells, location = _find_symbol_cells(ids, annotation, column) if annotation else (ids, "")
    return map_ids_to_symbols(cells, location, is_human, preserved_names)


def find_symbol_column(table: pd.DataFrame) -> int | None:
    """Return the index of the column of gene symbols, or None.

    The column is found by name, or else as the one with most human gene symbols or gene IDs.
    """
    names = [normalise_field_name(name).lstrip("#") for name in table.columns]
    for name in _SYMBOL_COLUMNS + _AMBIGUOUS_COLUMNS:
        for column_index in (
            index for index, column_name in enumerate(names) if column_name == name
        ):
            cells = [
                cell
                for cell in table.iloc[:, column_index].unique()
                if cell.lower() not in MISSING_VALUE_TOKENS
            ]
            is_not_symbols = name in _AMBIGUOUS_COLUMNS and (
                detect_id_kind(cells)
                or 2 * sum(" " in cell and "//" not in cell for cell in cells) > len(cells)
            )
            if cells and not is_not_symbols:
                return column_index
    sampled_rows = table.iloc[:: 1 + len(table) // 2000]
    columns = [_extract_symbol_cells(sampled_rows, index) for index in range(len(names))]
    # A near-constant column is a category, even if its value (MT, PC) is also a gene symbol.
    gene_fractions = [
        estimate_human_gene_fraction(column)
        * (_MAX_CELLS_PER_VALUE * len(set(column)) > len(column))
        for column in columns
    ]
    if (max_fraction := max(gene_fractions)) > _MIN_KNOWN_GENE_FRACTION:
        return next(
            index
            for index, fraction in enumerate(gene_fractions)
            if fraction >= _MIN_RELATIVE_GENE_FRACTION * max_fraction
        )
    return names.index("geneid", 1) if "geneid" in names[1:] else None


def _extract_symbol_cells(table: pd.DataFrame, column_index: int) -> list[str]:
    """Return a column's cells, reduced to symbols if they hold Affymetrix records.

    Such a cell has the form 'accession // symbol // … /// …'.
    """
    cells = table.iloc[:, column_index].tolist()
    has_refseq_titles = any(" // RefSeq // " in cell for cell in cells[:: 1 + len(cells) // 200])
    if not has_refseq_titles and "assignment" not in normalise_field_name(
        table.columns[column_index]
    ):
        return cells

    def extract_symbol(record: str) -> str:
        if not has_refseq_titles:
            return "".join(record.split("//")[1:2])
        return match[1] if (match := _REFSEQ_TITLE_SYMBOL.match(record)) else ""

    return ["///".join(map(extract_symbol, cell.split("///"))) for cell in cells]


def _find_symbol_cells(
    ids: Sequence[str], annotation: Annotation, column: str | None
) -> tuple[Sequence[str], str]:
    """Return the symbol cell of each of `ids`, and a phrase that names the columns used."""
    table, source = annotation.table, annotation.source
    names = [normalise_field_name(name) for name in table.columns]
    if column:
        symbol_index = (
            names.index(normalise_field_name(column))
            if normalise_field_name(column) in names
            else None
        )
    else:
        symbol_index = find_symbol_column(table)
    if symbol_index is None:
        raise InputError(
            f"{source} has no column {f'{column!r}' if column else 'of gene symbols'}. Its columns "
            f"are {format_list(table.columns, 60)}. Name one in `symbol_column`, give another "
            "`annotation`, or set `collapse: none` to keep probe IDs."
        )

    keys = [normalise_gene_id(name) for name in ids]
    requested_ids = set(keys) - MISSING_VALUE_TOKENS
    # The IDs are usually first, but a table of genes may have a column for each kind of ID.
    for id_index in sorted(range(len(names)), key=lambda i: (i == symbol_index, not names[i])):
        table_ids = [normalise_gene_id(name) for name in table.iloc[:, id_index].tolist()]
        distinct_ids = set(table_ids) - MISSING_VALUE_TOKENS
        max_overlap = min(len(requested_ids), len(distinct_ids) if id_index == 0 else len(table))
        if len(requested_ids & distinct_ids) > _MIN_ID_OVERLAP_FRACTION * max_overlap:
            if id_index == symbol_index:
                return ids, ""
            symbols_by_id = defaultdict(list)
            for key, symbol in zip(
                table_ids, _extract_symbol_cells(table, symbol_index), strict=True
            ):
                if key in requested_ids:
                    symbols_by_id[key].append(symbol)
            location = (
                f" in {source} ('{table.columns[id_index]}' to '{table.columns[symbol_index]}')"
            )
            return ["///".join(symbols_by_id[key]) for key in keys], location
    raise InputError(
        f"{source} does not describe these rows. They are {detect_id_kind(ids) or 'names'} such as "
        f"{format_list(ids[:3])}, and it starts with {format_list(table.iloc[:3, 0])}. "
        "Set `annotation` to a table for this platform or this kind of ID."
    )
