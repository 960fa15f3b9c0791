"""The expression values and sample metadata of one loaded cohort."""

from dataclasses import dataclass, field

import pandas as pd

from sigmeta.cohorts.non_expression.positions import BoundaryColumn
from sigmeta.config.cohort import ScaleName

EXCLUSION_REASONS = ("not_in_sheet", "no_values", "excluded", "no_outcome")
"""Why loading omits a sample of a file. `excluded` is by `ignore`, `where` or `exclude`."""


@dataclass(frozen=True)
class Cohort:
    """Log2 expression values and sample metadata.

    Attributes
    ----------
    expression : samples by genes, with text IDs on both axes. Missing values stay NaN.
    samples : the same rows. `label` is a class name; `patient` defaults to the sample's ID;
        `patient_source` is the key that declared it, if any;
        `split` is "train" or "test" from the cohort's `split_field`, and else "train".
    fields : the same rows, with every field of the sample sheet as text.
    notes : loading decisions and their reasons, as sentences for the report keyed by topic:
        "source", "labels", "scale", "genes".
    origin : the namespace of patient IDs; cohorts with equal `origin` share it.
    scale_stated : whether the config sets the scale, so higher values mean higher expression.
    expressed : for RNA-seq counts, the shape of `expression`: True at one count per million or
        more. Nothing is filtered here, since the filter may use training samples only.
    boundary_columns : by gene, the columns at positions where tables hold clinical variables.
    scale : the scale of the file; None for a frame that is passed in Python.
    exclusion_counts : the number of the file's samples omitted for each of `EXCLUSION_REASONS`.
    """

    name: str
    expression: pd.DataFrame
    samples: pd.DataFrame
    fields: pd.DataFrame
    notes: dict[str, str]
    origin: str
    scale_stated: bool = False
    expressed: pd.DataFrame | None = None
    boundary_columns: dict[str, BoundaryColumn] = field(default_factory=dict)
    scale: ScaleName | None = None
    exclusion_counts: dict[str, int] = field(default_factory=dict)
