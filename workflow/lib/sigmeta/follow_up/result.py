"""The result type and helpers shared by the follow-up analyses."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class FollowUpResult:
    """The tables, text and figure data of one follow-up analysis."""

    table: pd.DataFrame
    text: str  # the data source and any exclusions
    stand_in_for: str | None = None
    caveat: str = ""  # a warning printed on the figure itself
    detail: Any = None  # for its figure; None if there is nothing to draw
    extra_tables: dict[str, pd.DataFrame] = field(default_factory=dict)  # further tables, by name


def describe_absent_genes(genes: list[str], source: str) -> str:
    """Return a sentence listing the `genes` absent from `source`, or '' if there are none."""
    return f" Absent from {source}: {', '.join(genes)}." if genes else ""


EMPTY_SIGNATURE_TEXT = "The signature is empty, so there is nothing to follow up."
