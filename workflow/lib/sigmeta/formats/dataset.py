"""The parsed content of a file, before the config is applied."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

import numpy as np
import pandas as pd

from sigmeta.formats.stream import check_limit
from sigmeta.utils.arrays import Mask
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import format_list, normalise_field_name, normalise_text

Assay = Literal["array", "sequencing"]


class NotExpressionError(InputError):
    """The file is valid, but it is a platform table or a sample sheet."""


@dataclass(frozen=True)
class Dataset:
    """The samples of one platform.

    Attributes
    ----------
    values : samples by the file's rows (probes or genes), on the file's scale. A series
        without values has no columns.
    fields : the same samples, with what the file says of each as text.
    annotation : the file's own description of its rows, whose IDs are in the first column.
    absent : how many samples of the series the file lacks.
    series : the GEO series that the file says it is from.
    channels : for two-colour arrays, the result of `extract_channel_metadata`.
    layout : of a user's table. GEO's files have none, and hold nothing but samples and probes.
    listed : whether a sheet has said which of the table's columns are samples.
    scale : of an instrument's or a quantifier's file, which leaves no doubt of it.
    gene_axis : of a user's table, the names along its gene axis in file order. Those that are
        not columns of `values` are sample fields.
    """

    path: Path
    values: pd.DataFrame
    fields: pd.DataFrame
    platform: str | None = None
    assay: Assay | None = None
    annotation: pd.DataFrame | None = None
    absent: int = 0
    notes: list[str] = field(default_factory=list)
    series: str | None = None
    channels: pd.DataFrame | None = None
    layout: Literal["samples in rows", "samples in columns"] | None = None
    listed: bool = False
    scale: Literal["ct", "linear", "counts"] | None = None
    gene_axis: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        check_limit(self.path, "samples", len(self.values))
        check_unique_samples(self.values.index, self.path)

    @property
    def has_values(self) -> bool:
        return bool(np.isfinite(self.values.to_numpy()).any())

    @property
    def is_human(self) -> bool:
        """Unless the file names another organism."""
        organisms = self.fields.loc[:, self.fields.columns == "organism"].to_numpy().ravel()
        return not len(organisms) or any(
            re.search("sapiens|human", organism, re.I) for organism in organisms
        )

    def move_columns_to_fields(self, columns: Mask) -> Self:
        """Return a copy in which the masked `columns` of `values` are sample fields."""
        if not columns.any():
            return self
        moved = self.values.loc[self.fields.index, columns]
        moved = moved.map("{:.15g}".format, na_action="ignore").astype(str).fillna("")
        is_new = ~moved.columns.map(normalise_field_name).isin(
            self.fields.columns.map(normalise_field_name)
        )
        fields = pd.concat([self.fields, moved.loc[:, is_new]], axis=1)
        return replace(self, values=self.values.loc[:, ~columns], fields=fields)


def check_unique_samples(samples: pd.Index, path: Path) -> None:
    """Raise `InputError` if `samples` has duplicates after normalisation."""
    repeated = samples[samples.map(normalise_text).duplicated()].unique()
    if len(repeated):
        raise InputError(
            f"{path} repeats the sample names {format_list(repeated)}. Give each sample a unique "
            "name, and use `patient_field` to group the samples of one patient."
        )
