"""The description of an outcome-specific figure."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class FigureSpec:
    """A figure of the report, drawn from `Scores`, or in the section on genes from a `Summary`."""

    title: str
    caption: str
    draw: Callable[[Any, Path], None]
    section: str = "performance"
