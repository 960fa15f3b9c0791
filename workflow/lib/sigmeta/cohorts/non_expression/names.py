"""Pattern matching on row and column names."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from sigmeta.utils.arrays import Mask
from sigmeta.utils.text import matches_any_pattern


def get_name_patterns(names: pd.Index) -> pd.Index:
    """Replace each run of digits with '#', so that S1 and S12 have the same pattern."""
    return names.str.replace("[0-9]+", "#", regex=True)


def match_name_patterns(names: pd.Index, patterns: Sequence[str]) -> Mask:
    """Return a mask of the `names` that match any of `patterns`."""
    if not patterns:
        return np.zeros(len(names), bool)
    return np.array([matches_any_pattern(name, patterns) for name in names], bool)
