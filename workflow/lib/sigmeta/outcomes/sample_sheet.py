"""The sample sheet interface that `OutcomeReader.read_truth` uses."""

from collections.abc import Sequence
from typing import Any, Protocol, Self

import pandas as pd

from sigmeta.config.cohort import CohortConfig


class SampleSheet(Protocol):
    """A cohort's sample fields, and its config entry."""

    @property
    def fields(self) -> pd.DataFrame:
        """Text, with a row for each sample."""

    @property
    def cohort(self) -> CohortConfig:
        """The entry whose keys name the fields."""

    def get_field(self, name: str, key: str) -> pd.Series:
        """Return the field `name`. Errors cite the config key `key`."""

    def get_numeric_field(self, name: str, key: str) -> pd.Series:
        """Return the numeric field `name`, still as text."""

    def assign_labels(self, classes: Sequence[str]) -> tuple[pd.Series, str]:
        """Return the class of each sample that has one, and a note."""

    def replace_rules(self, **keys: Any) -> Self:
        """Return a copy in which `keys` replace those of `cohort`."""
