"""Mapping of a file's row IDs to gene symbols that match across cohorts."""

import re
from collections.abc import Collection, Sequence
from typing import Literal
from unicodedata import normalize

import numpy as np
import pandas as pd

from sigmeta.formats.hgnc import find_approved_symbols
from sigmeta.utils.text import MISSING_VALUE_TOKENS, format_count, format_list, normalise_value

ID_PATTERNS = {
    "Ensembl transcripts": r"ENS[A-Z]*TR?\d+(?!.*_at$).*",
    "Ensembl IDs": r"ENS[A-Z]*GR?\d+(?!.*_at$).*",
    "Affymetrix probe IDs": r".*_(?:at|st)",
    "Illumina probe IDs": r"ILMN_\d+",
    "Agilent probe IDs": r"A_\d+_P\d+",
    "RefSeq IDs": r"[NX][MR]_\d+.*",
    "numbers (Entrez IDs, or a platform's own)": r"\d+",
}
_VERSIONED_ID = re.compile(
    r"^(ENS[A-Z]*\d+|[NX][MR]_\d+|\d+(?=\.0$))\.\d+(?:_\d+)?(?:_PAR_Y)?$", re.I
)
_MONTH = "(?:jan|feb|m[aä]r|mrz|apr|ma[iy]|jun|jul|aug|sept?|o[ck]t|nov|de[cz])"
_DATE = re.compile(
    rf"\d\d?[-./ ]+{_MONTH}[a-z]*(?:[-./ ]+\d+)?|{_MONTH}[-/ ](?:\d\d){{1,2}}"
    r"|\d{1,4}([-./])\d\d?\1\d{1,4}([ T][\d:]+)?",
    re.I,
)
_EXCEL_DATE_SERIAL = re.compile(r"(3[6-9]|4\d)\d{3}")  # the dates from 1998 to 2036
# Small genes within another's introns, and the placeholders of NCBI, Vega and clone libraries.
_SECONDARY_GENE = re.compile(r"MIR(LET)?\d.*(?<!HG)|SNOR[AD].*|LOC\d+|OTTHUMG\d+|[\w-]+\d\w*\.\d+")
_GENE_SEPARATOR = re.compile(r"//+|[;,|]")
_MIN_HUMAN_GENE_FRACTION = 0.7  # of lowercase names that must be in HGNC to count as human


def detect_id_kind(ids: Collection[str]) -> str | None:
    """Return the key of `ID_PATTERNS` that matches most `ids`, or None if they may be symbols."""
    sampled_ids = list((ids if isinstance(ids, pd.Index) else list(ids))[:: 1 + len(ids) // 200])
    for kind, pattern in ID_PATTERNS.items():
        if 2 * sum(map(bool, map(re.compile(pattern, re.I).fullmatch, sampled_ids))) > len(
            sampled_ids
        ):
            return kind
    return None


def normalise_gene_symbol(symbol: str) -> str:
    """Return `symbol` without its version and in upper case, except the 'orf' of C1orf112."""
    if symbol.strip().endswith(("_at", "_st")):
        return symbol.strip()  # a probe ID used as the gene name
    name = _VERSIONED_ID.sub(r"\1", " ".join(normalize("NFC", symbol).split())).upper()
    return re.sub(r"^(C[\dXY]+)ORF", r"\1orf", name) if "ORF" in name else name


def normalise_gene_id(name: str) -> str:
    """Return the comparison key of the ID `name`, which ignores version and case."""
    return normalise_value(_VERSIONED_ID.sub(r"\1", name) if "." in name else name)


def map_ids_to_symbols(
    cells: Sequence[str],
    location: str = "",
    is_human: bool = True,
    preserved_names: Collection[str] = (),
) -> tuple[list[str | None], str]:
    """Return each cell's current HGNC symbol, or None unless it names one gene, and a note.

    `location` is a phrase for the note that names the annotation. Symbols are updated only if
    `is_human`, and never those in `preserved_names`.
    """
    names_by_cell = {cell: _parse_gene_names(cell) for cell in dict.fromkeys(cells)}
    names = set().union(*names_by_cell.values())
    is_mostly_numeric = 2 * sum(name.isdecimal() for name in names) > len(names)
    dates = {
        name
        for name in names
        if (name[0].isdecimal() or name[3:4] in "-/ ")
        and (
            _DATE.fullmatch(name) or (not is_mostly_numeric and _EXCEL_DATE_SERIAL.fullmatch(name))
        )
    }
    approved_symbols = (
        find_approved_symbols(names)
        if is_human and not _has_non_human_capitalisation(names_by_cell)
        else {}
    )
    preserved = set(preserved_names)
    updated_symbols = {
        name: symbol
        for name, symbol in approved_symbols.items()
        if symbol and symbol != name and name not in preserved
    }

    def resolve_genes(cell_names: set[str]) -> set[str]:
        if len(cell_names) > 1:
            host_genes = {
                n
                for n in cell_names
                if not any(map(_SECONDARY_GENE.fullmatch, (n, updated_symbols.get(n, n))))
            }
            cell_names = host_genes or cell_names
        return {updated_symbols.get(name, name) for name in cell_names}

    genes_by_cell = {
        cell: resolve_genes(cell_names)
        for cell, cell_names in names_by_cell.items()
        if dates.isdisjoint(cell_names)
    }
    gene_by_cell = {
        cell: min(cell_genes) for cell, cell_genes in genes_by_cell.items() if len(cell_genes) == 1
    }
    genes = [gene_by_cell.get(cell) for cell in cells]

    mapped_count = len(genes) - genes.count(None)
    note = (
        f"{mapped_count:,} of {format_count(len(cells), 'row')} ({mapped_count / len(cells):.0%}) "
        f"name one gene{location}, giving {format_count(len(set(gene_by_cell.values())), 'gene')}."
    )
    if updated_symbols:
        example = min(updated_symbols)
        note += (
            f" {format_count(len(updated_symbols), 'name')} became today's HGNC symbol, as "
            f"{example} became {updated_symbols[example]}."
        )
    if ambiguous := sorted(name for name, symbol in approved_symbols.items() if not symbol):
        note += f" Left as they are, having named several genes: {format_list(ambiguous, 30)}."
    if unmapped_count := sum(not names_by_cell[cell] for cell in cells):
        note += f" Dropped for naming no gene: {unmapped_count:,}."
    if multi_gene_count := sum(len(genes_by_cell.get(cell, ())) > 1 for cell in cells):
        note += f" Dropped for naming several: {multi_gene_count:,}."
    if dates:
        date_cells = sorted(names_by_cell.keys() - genes_by_cell.keys())
        note += (
            " Dropped because a spreadsheet turned the symbol into a date: "
            f"{format_list(date_cells, 30)}. Restore the symbols to keep these."
        )
    if not location and (kind := detect_id_kind(gene_by_cell.values())):
        note += f" The names are {kind}; set `annotation` to turn them into gene symbols."
    return genes, note


def estimate_human_gene_fraction(cells: Sequence[str]) -> float:
    """Estimate from a subsample the fraction of `cells` that name a gene in HGNC."""
    name_sets = [_parse_gene_names(cell) for cell in cells[:: 1 + len(cells) // 2000]]
    known_names = find_approved_symbols(set().union(*name_sets)).keys()
    return sum(not known_names.isdisjoint(names) for names in name_sets) / max(len(name_sets), 1)


def _has_non_human_capitalisation(cells: Collection[str]) -> bool:
    """Return whether `cells` are capitalised like Sept2 (mouse, rat) or sept2 (zebrafish).

    Lowercase names count as human if most of them are in HGNC.
    """
    sampled_cells = [
        cell.strip() for cell in list(cells)[:2000] if len(cell) > 3 and "_" not in cell
    ]
    lowercase_cells = [cell for cell in sampled_cells if cell[1:].islower()]
    if 2 * len(lowercase_cells) <= len(sampled_cells):
        return False
    return (
        2 * sum(cell[0].isupper() for cell in lowercase_cells) > len(lowercase_cells)
        or estimate_human_gene_fraction(lowercase_cells) < _MIN_HUMAN_GENE_FRACTION
    )


def aggregate_by_gene(
    values: pd.DataFrame, genes: Sequence[str | None], method: Literal["mean", "sum"]
) -> pd.DataFrame:
    """Return the mean or sum of each gene's columns of `values`, skipping missing values.

    `genes` has one name per column, or None to drop it. The result has the shape (n_samples,
    n_distinct_genes), with the genes sorted.
    """
    codes, names = pd.factorize(pd.Index(genes, dtype=str), sort=True)
    if np.count_nonzero(codes >= 0) == len(names):  # each gene has one column
        order = np.argsort(codes)[len(codes) - len(names) :]
        selected = values.to_numpy(float).take(order, axis=1)
        selected += 0.0  # a sum has no negative zero
        return pd.DataFrame(selected, values.index, names, copy=False)
    aggregated = np.full((len(values), len(names)), np.nan)
    for row, out in zip(values.to_numpy(), aggregated, strict=True):
        is_valid = (codes >= 0) & ~np.isnan(row)
        counts = np.bincount(codes[is_valid], minlength=len(names))
        sums = np.bincount(codes[is_valid], row[is_valid], len(names))
        np.divide(sums, counts if method == "mean" else 1, out, where=counts > 0)
    return pd.DataFrame(aggregated, values.index, names, copy=False)


def _parse_gene_names(cell: str) -> set[str]:
    if cell.isalnum() and cell.isupper() and len(cell) > 2 and "ORF" not in cell:
        return set() if cell.lower() in MISSING_VALUE_TOKENS else {cell}
    # TCGA writes TP53|7157.
    parts = _GENE_SEPARATOR.split(re.sub(r"\|\d+$", "", cell) if "|" in cell else cell)
    return {
        normalise_gene_symbol(part)
        for part in parts
        if part.strip().lower() not in MISSING_VALUE_TOKENS
    }
