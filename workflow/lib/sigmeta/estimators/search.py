"""An estimator's search result, from which candidates are selected without another search."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sigmeta.utils.arrays import Floats, Mask


@dataclass(frozen=True)
class SearchResult:
    """The cross-validated candidates of one estimator."""

    table: pd.DataFrame  # each candidate's `curve`, `penalty`, `genes` and `cost`
    held_out: Floats  # scores: (candidates, rows), or (candidates, rows, classes)
    apply_candidate: Callable[[int], None]  # sets the fitted attributes from a candidate's index

    def select_minimum_cost(self, allowed: Mask | bool = True) -> int:
        """Return the lowest-cost `allowed` candidate's index. Ties go to the larger penalty."""
        cost = np.where(allowed, self.table["cost"], np.inf)
        return int(np.lexsort((-self.table["penalty"].to_numpy(float, na_value=0), cost))[0])
