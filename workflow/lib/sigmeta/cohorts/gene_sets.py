"""Gene sets from GMT files, named by path or from the catalogue."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from sigmeta.cohorts.genes import normalise_gene_symbol
from sigmeta.config.catalogue import load_catalogue
from sigmeta.config.cohort import Sources
from sigmeta.formats.hgnc import map_gene_symbols
from sigmeta.formats.stream import detect_file_format, read_lines
from sigmeta.formats.tables import iter_table_rows
from sigmeta.sources.remote import fetch_file
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import unquote_cell

GeneSets = dict[str, list[str]]


def load_gene_sets(names: Sequence[str], sources: Sources, cache_directory: Path) -> GeneSets:
    """Return the genes of each set in the GMT files `names`, which are paths or catalogue keys."""
    sets: GeneSets = {}
    for name in dict.fromkeys(names):
        entry = load_catalogue().gene_sets.get(name)
        path = (
            fetch_file(entry.files[0], sources, cache_directory)
            if entry
            else Path(name).expanduser()
        )
        for title, genes in read_gmt(path):
            if sets.setdefault(title, genes) != genes:
                raise InputError(
                    f"{path}: the gene set '{title}' is defined twice, with different genes. "
                    "Rename one."
                )
    return sets


def match_gene_sets(sets: GeneSets, genes: Collection[str]) -> GeneSets:
    """Return `sets` with each member renamed to its symbol in `genes`, where it has one."""
    members = sorted({gene for set_genes in sets.values() for gene in set_genes})
    symbol_by_member = dict(zip(members, map_gene_symbols(members, genes), strict=True))
    return {
        title: sorted({symbol_by_member[gene] for gene in set_genes})
        for title, set_genes in sets.items()
    }


def read_gmt(path: Path) -> list[tuple[str, list[str]]]:
    """Return the name and genes of each set in a GMT file.

    Each line has a name, a description and the genes, separated by tabs.
    """
    layout_hint = (
        "A GMT file has a line for each set: name, description and genes, separated by tabs."
    )
    if detect_file_format(path) != "text":
        raise InputError(f"{path} is not a text file. {layout_hint}")
    sets = []
    for line_number, line in enumerate(read_lines(path), 1):
        name, *cells = map(unquote_cell, line.split("\t"))
        if name.startswith("#") or not (name or any(cells)):
            continue
        if not name or not any(cells[1:]):
            raise InputError(
                f"{path}, line {line_number} has no {'genes' if name else 'name'}. {layout_hint}"
            )
        sets.append((name, sorted({normalise_gene_symbol(cell) for cell in cells[1:] if cell})))
    if not sets:
        raise InputError(f"{path} is empty. {layout_hint}")
    return sets


def read_gene_list(path: Path, known_genes: Collection[str]) -> list[str]:
    """Read gene names from a delimited list, or from the table column with most `known_genes`.

    Return the names that match, spelled as in `known_genes`, or all names if none matches.
    """
    if detect_file_format(path) == "text":
        lines = [line for line in read_lines(path) if not line.startswith("#")]
        rows = [[unquote_cell(cell) for cell in re.split(r"[\t,;]", line)] for line in lines]
        rows = [row for row in rows if any(row)]
    else:
        rows = list(iter_table_rows(path))
    if not rows:
        raise InputError(f"`genes`: {path} is empty. List a gene on each line.")
    cells = [word for row in rows for cell in row for word in cell.split()]
    columns = [
        [row[index] for row in rows if index < len(row)] for index in range(max(map(len, rows)))
    ]
    gene_by_upper_name = {name.upper(): name for name in known_genes}

    def match_known_genes(names: list[str]) -> list[str]:
        keys = map_gene_symbols(
            (normalise_gene_symbol(name).upper() for name in names), gene_by_upper_name
        )
        return [gene_by_upper_name[key] for key in keys if key in gene_by_upper_name]

    # A table's other columns may mention genes, but in a multi-column list most words are genes.
    is_list = 2 * len(match_known_genes(cells)) > len(cells) or len(rows) == 1
    candidates = (
        cells if is_list else max(columns, key=lambda column: len(match_known_genes(column)))
    )
    return match_known_genes(candidates) or candidates
