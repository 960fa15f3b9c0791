"""The samples that a method is trained on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from sigmeta.outcomes import Outcome
from sigmeta.preprocessing.views import Views
from sigmeta.utils.arrays import Array
from sigmeta.utils.errors import InputError


@dataclass(frozen=True)
class TrainingData:
    """Training data. `samples` has `cohort`, `patient` and the outcome for each row of `views`."""

    views: Views
    samples: pd.DataFrame
    outcome: Outcome

    def __post_init__(self) -> None:
        if absent := [name for name in self.outcome.required_strata if name not in self.strata]:
            raise InputError(
                f"The training samples have no '{absent[0]}'; at least one is required. Add such "
                "samples, or hold out fewer."
            )

    @cached_property
    def y(self) -> Array:
        """The encoded outcome of each sample."""
        return self.outcome.encode_response(self.samples)

    @cached_property
    def strata(self) -> Array:
        """Each sample's stratum, for assigning folds."""
        return self.outcome.assign_strata(self.y)

    @property
    def patients(self) -> Array:
        """Each sample's patient ID."""
        return self.samples["patient"].to_numpy(str)

    def select_cohort(self, index: int) -> Self:
        """Return the training data of the cohort at `index`."""
        rows = np.flatnonzero(self.views.cohort == index)
        views = replace(
            self.views,
            cohort=self.views.cohort[rows],
            features=self.views.features[rows],
            merged=self.views.merged.take(rows, axis=1),
        )
        return replace(self, views=views, samples=self.samples.iloc[rows])
