"""Lookup of the values that the papers report, from resources/published.tsv."""

from functools import cache
from typing import Any

import pandas as pd

from sigmeta.utils.install import ROOT


@cache
def _read_published_values() -> dict[tuple[str, str, str], str]:
    table = pd.read_csv(ROOT / "resources/published.tsv", sep="\t", dtype=str)
    return {(row.paper, row.row.casefold(), row.quantity): row.value for row in table.itertuples()}


def get_published_value(paper: str, row: str, quantity: str) -> Any:
    """Return a published or implied value (percentages as fractions), or None if unknown."""
    value = _read_published_values().get((paper, row.casefold(), quantity))
    return float(value) / 100 if value and quantity.endswith("_pct") else value
