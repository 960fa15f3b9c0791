"""Which names are one human gene, by HGNC's table in resources/genes.tsv.gz."""

import re
from collections.abc import Collection, Iterable
from fractions import Fraction
from functools import cache
from typing import NamedTuple

import numpy as np
from isal import igzip

from sigmeta.utils.install import ROOT

_ENTREZ_ID = re.compile(r"[1-9][0-9]{0,9}")
_ID_WINDOW_RADIUS = 50  # IDs on either side, used to estimate the chance match rate
_MIN_EXCESS_MATCH_FRACTION = 0.4
_MIN_NUMERIC_NAME_FRACTION = Fraction(2, 3)  # above it, integer names may be Entrez IDs
_MAX_ID_DENSITY = 0.8  # IDs per integer in their range; denser integers are row numbers


class _Columns(NamedTuple):
    symbol: list[str]
    previous: list[str]
    entrez: list[str]
    ensembl: list[str]


@cache
def _load_gene_table() -> _Columns:
    text = igzip.decompress((ROOT / "resources/genes.tsv.gz").read_bytes()).decode()
    _credit, _header, rows = text.split("\n", 2)
    cells = rows[:-1].replace("\n", "\t").split("\t")
    return _Columns(*(cells[index::4] for index in range(4)))


def _build_symbol_index(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Each name's gene. A name of several genes has ''."""
    genes: dict[str, str] = {}
    for name, symbol in pairs:
        if genes.setdefault(name, symbol) != symbol:
            genes[name] = ""
    genes.pop("", None)
    return genes


@cache
def _index_by_symbol() -> dict[str, str]:
    table = _load_gene_table()
    previous = _build_symbol_index(
        (name, symbol)
        for names, symbol in zip(table.previous, table.symbol, strict=True)
        if names
        for name in names.upper().split("|")
    )
    return previous | dict(zip(map(str.upper, table.symbol), table.symbol, strict=True))


@cache
def _index_by_id(kind: str) -> dict[str, str]:
    return _build_symbol_index(
        zip(getattr(_load_gene_table(), kind), _load_gene_table().symbol, strict=True)
    )


def get_known_symbols() -> Collection[str]:
    """Return the current and previous HGNC symbols, in upper case."""
    return _index_by_symbol().keys()


def find_approved_symbols(names: Collection[str]) -> dict[str, str]:
    """Today's symbol for each name that HGNC knows, and '' for one that several genes have had.

    Symbols, Ensembl IDs and Entrez IDs count, also as LOC123 and as Brainarray's 123_at.
    """
    symbols_by_name, numbers = {}, {}
    by_symbol = _index_by_symbol()
    for name in names:
        if (symbol := by_symbol.get(key := name.upper())) is None:
            if (key := key.removesuffix("_AT")).startswith("ENSG"):
                symbol = _index_by_id("ensembl").get(key)
            elif key.startswith("LOC"):
                symbol = _index_by_id("entrez").get(key[3:])
            elif _ENTREZ_ID.fullmatch(key):
                numbers[name] = key
        if symbol is not None:
            symbols_by_name[name] = symbol
    # Among other names a number is a date, a clone or a probe, and Affymetrix has 1000_at too.
    if len(numbers) > _MIN_NUMERIC_NAME_FRACTION * len(names) and _are_entrez(
        set(numbers.values())
    ):
        by_id = _index_by_id("entrez")
        symbols_by_name |= {name: by_id[key] for name, key in numbers.items() if key in by_id}
    return symbols_by_name


def _are_entrez(keys: Collection[str]) -> bool:
    """Return whether `keys` match Entrez IDs more often than neighbouring integers do."""
    numbers = np.array(list(keys), np.int64)
    if len(numbers) > max(1, _MAX_ID_DENSITY * np.ptp(numbers)):
        return False  # they count the rows
    known = np.sort(np.array(list(_index_by_id("entrez")), np.int64))
    neighbour_counts = known.searchsorted(numbers + _ID_WINDOW_RADIUS) - known.searchsorted(
        numbers - _ID_WINDOW_RADIUS
    )
    chance = neighbour_counts.mean() / (2 * _ID_WINDOW_RADIUS)
    return bool(np.isin(numbers, known).mean() - chance > _MIN_EXCESS_MATCH_FRACTION * (1 - chance))


def map_gene_symbols(names: Iterable[str], known: Iterable[str]) -> list[str]:
    """Map each name to its gene's spelling in `known`. Known and unmatched names are unchanged."""
    names, known_names = list(names), dict.fromkeys(known)
    if all(name in known_names for name in names):
        return names
    symbols = find_approved_symbols([name for name in known_names if isinstance(name, str)])
    spelling = {symbol: name for name, symbol in reversed(symbols.items()) if symbol}
    spelling |= {symbol: symbol for symbol in spelling if symbol in known_names}
    input_symbols = find_approved_symbols(set(map(str, names)))
    return [
        name if name in known_names else spelling.get(input_symbols.get(name, ""), name)
        for name in names
    ]
