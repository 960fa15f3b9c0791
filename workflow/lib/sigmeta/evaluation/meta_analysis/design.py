"""One cohort's design: its patients, their responses and their covariates."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from sigmeta.stats.linear_models import COLLINEARITY_TOLERANCE
from sigmeta.utils.arrays import Array, Floats, Ints, Mask

# A cohort is adjusted for a covariate that is known for this fraction of each stratum's samples.
_MIN_KNOWN_COVARIATE_FRACTION = 0.5


@dataclass(frozen=True)
class Observations:
    """Rows of one cohort, with the features that are tested."""

    values: Floats  # (rows, features), NaN where missing
    response: Floats  # (rows, 1), or (rows, 2) for time and event
    covariates: Floats  # (rows, columns)
    patients: Ints  # (rows,)

    def select_rows(self, rows: Mask | Ints) -> Self:
        """Return the observations at `rows`."""
        return type(self)(
            self.values[rows], self.response[rows], self.covariates[rows], self.patients[rows]
        )

    def average_replicates(self) -> Self:
        """Return a row for each patient and response, sorted by both."""
        return self._average_rows(np.column_stack([self.patients, self.response]))

    def average_patients(self) -> Self:
        """Return a row for each patient, sorted by patient."""
        return self._average_rows(self.patients[:, None])

    def reduce_to_pairs(self) -> Self:
        """Return two rows for each patient, which keep only its slopes on the response.

        They lie on its regression lines, one standard deviation either side of its mean response,
        so a pair is unchanged. Rows must be sorted by patient, and each patient's responses differ.
        """
        patients, starts = np.unique(self.patients, return_index=True)
        covariate_count, pairs = self.covariates.shape[1], []
        for rows in np.split(np.arange(len(self.patients)), starts[1:]):
            response, covariates = self.response[rows], self.covariates[rows]
            columns = np.hstack([response, covariates, self.values[rows]])
            is_observed = ~np.isnan(columns)
            counts = is_observed.sum(axis=0)
            # Covariates that vary are reduced over all the rows, so a feature needs them all too.
            has_varying_covariate = (np.ptp(covariates, axis=0) > COLLINEARITY_TOLERANCE).any()
            is_fitted = counts >= (len(rows) if has_varying_covariate else 2)
            counts = np.where(is_fitted, counts, np.nan)
            offsets = (response - (response * is_observed).sum(axis=0) / counts) * is_observed
            means = np.nansum(columns, axis=0) / counts
            slopes = np.nansum(offsets * (columns - means), axis=0) / (offsets**2).sum(axis=0)
            pairs.append(means + np.outer([-1, 1], response.std() * slopes))
        response, covariates, values = np.hsplit(np.vstack(pairs), [1, 1 + covariate_count])
        return type(self)(values, response, covariates, patients.repeat(2))

    @property
    def is_paired(self) -> Mask:
        """Whether each row's patient has another row."""
        return np.bincount(self.patients)[self.patients] > 1

    @property
    def design(self) -> Floats:
        """The covariates, and last the response, as offsets from its first value."""
        return np.hstack([self.covariates, self.response - self.response[:1]])

    def _average_rows(self, keys: Array) -> Self:
        _, first_rows, groups = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        if len(first_rows) == len(keys):
            is_sorted = (np.diff(first_rows) > 0).all()
            return self if is_sorted else self.select_rows(first_rows)
        membership = csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))
        values, covariates = (average_groups(membership, a) for a in (self.values, self.covariates))
        # Averaging offsets from the first row keeps equal responses, and so tied times, exact.
        response = self.response[first_rows]
        response = response + average_groups(membership, self.response - response[groups])
        return type(self)(values, response, covariates, self.patients[first_rows])


def average_groups(membership: csr_array, values: Floats) -> Floats:
    """Average `values` (rows, columns) by the 0/1 `membership` (groups, rows), omitting NaN."""
    is_observed = ~np.isnan(values)
    counts = membership @ is_observed.astype(float)
    return membership @ np.where(is_observed, values, 0) / np.where(counts > 0, counts, np.nan)


def select_known_covariates(covariates: pd.DataFrame, strata: Array) -> pd.DataFrame:
    """Return the columns of one cohort's `covariates` that enough of each stratum has."""
    known_fractions = covariates.notna().groupby(strata).mean()
    return covariates.loc[:, (known_fractions >= _MIN_KNOWN_COVARIATE_FRACTION).all()]


def encode_covariates(covariates: pd.DataFrame) -> Floats:
    """Return standardised, linearly independent columns for `covariates`, which have no NaN."""
    if covariates.empty:
        return np.empty((len(covariates), 0))
    columns = [
        column.to_numpy()[:, None]
        if column.dtype.kind == "f"
        else pd.get_dummies(column, dtype=float).to_numpy()
        for _, column in covariates.items()
    ]
    design = np.hstack(columns)
    design = design[:, np.ptp(design, axis=0) > 0]
    design = (design - design.mean(axis=0)) / design.std(axis=0)
    basis, singular_values, _ = np.linalg.svd(design, full_matrices=False)
    is_independent = singular_values > COLLINEARITY_TOLERANCE * singular_values.max(initial=0)
    return basis[:, is_independent] * np.sqrt(len(design))
