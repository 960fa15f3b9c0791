"""The base class of normalisers: named cohorts, and the alignment of a new cohort."""

from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from sigmeta.preprocessing.moments import Moments, compute_z_scores, standardise_columns
from sigmeta.utils.arrays import Floats, Ints, convert_group_names, encode_groups, select_rows
from sigmeta.utils.threads import limit_blas_threads, make_row_chunks, map_parallel

# A sample matches a cohort if its mean squared z-score from that cohort's mean is below the
# distance, and below the ratio times that from the next nearest cohort.
_MAX_MATCH_DISTANCE, _MAX_DISTANCE_RATIO = 1.5, 0.9


class Normaliser(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Merges cohorts of complete log values, with samples as rows. It ignores `y`.

    `transform` treats each sample of a cohort seen in `fit` on its own, with frozen parameters.
    A cohort with a new name is aligned as a whole: each gene gets the mean and standard deviation
    that it has in the training output. With one training cohort, every normaliser standardises.

    Subclasses implement `_fit_parameters` and `_transform_cohort` for two or more cohorts.
    `moments_` is set before either is called.
    """

    __metadata_request__fit: ClassVar = {"cohorts": True}
    __metadata_request__transform: ClassVar = {"cohorts": True}

    _chunk_size = 2**17  # entries to transform at a time

    def _fit_parameters(self, X: Floats, cohort: Ints) -> None:
        """Fit the parameters other than `moments_`."""

    def _transform_cohort(self, X: Floats, cohort: int) -> Floats:
        raise NotImplementedError

    def fit(self, X: ArrayLike, y: Any = None, cohorts: ArrayLike | None = None) -> Self:
        """Estimate each cohort's parameters.

        Parameters
        ----------
        X : array-like of shape (samples, genes)
            Log values, with none missing.
        y : ignored
            Present for compatibility with scikit-learn's pipelines.
        cohorts : array-like of shape (samples,), optional
            Each sample's cohort name. By default, all samples are one cohort.

        Returns
        -------
        self
            The fitted normaliser.
        """
        self.fit_transform(X, cohorts=cohorts)
        return self

    @limit_blas_threads()
    def fit_transform(self, X: ArrayLike, y: Any = None, cohorts: ArrayLike | None = None) -> Any:
        """Estimate each cohort's parameters, and merge the cohorts.

        Parameters
        ----------
        X : array-like of shape (samples, genes)
            Log values, with none missing.
        y : ignored
            Present for compatibility with scikit-learn's pipelines.
        cohorts : array-like of shape (samples,), optional
            Each sample's cohort name. By default, all samples are one cohort.

        Returns
        -------
        ndarray or DataFrame of shape (samples, genes)
            The normalised values, in the type of `X`.
        """
        values = validate_data(self, X, dtype=np.float64, order="C")
        names, cohort = encode_groups(cohorts, len(values))
        self.cohorts_ = names.astype(str)
        self.fit_cohorts(values, cohort, Moments.compute_moments(values, cohort))
        merged = self.transform_cohorts(values, cohort, np.empty_like(values))
        output = Moments.compute_moments(merged, cohort)
        self.output_mean_, self.output_scale_ = output.overall_mean, output.pooled_scale
        return _wrap_like_input(X, merged)

    def fit_cohorts(self, X: Floats, cohort: Ints, moments: Moments) -> Self:
        """Fit for `transform_cohorts`, without validation.

        Parameters
        ----------
        X : ndarray of shape (samples, genes)
            Finite log values.
        cohort : ndarray of shape (samples,)
            Cohort indices.
        moments : Moments
            The means and standard deviations of `X` by cohort.

        Returns
        -------
        self
            The fitted normaliser.
        """
        self.moments_ = moments
        if len(moments.sizes) > 1:
            self._fit_parameters(X, cohort)
        return self

    def transform(self, X: ArrayLike, cohorts: ArrayLike | None = None) -> Any:
        """Normalise samples of the fitted cohorts, or of new ones.

        Parameters
        ----------
        X : array-like of shape (samples, genes)
            Log values, with none missing.
        cohorts : array-like of shape (samples,), optional
            Each sample's cohort name. By default, all samples are one cohort.

        Returns
        -------
        ndarray or DataFrame of shape (samples, genes)
            The normalised values, in the type of `X`.
        """
        check_is_fitted(self)
        values = validate_data(self, X, dtype=np.float64, order="C", reset=False)
        names = convert_group_names(cohorts, len(values))
        if cohorts is None and len(self.cohorts_) > 1:
            self._require_one_cohort(values)
        cohort = pd.Index(self.cohorts_).get_indexer(names)
        result = self.transform_cohorts(values, cohort, np.empty_like(values))
        for name in np.unique(names[cohort < 0]):
            if len(cohort_values := values[names == name]) < 2:
                raise ValueError(
                    f"Cohort '{name}' is new and has one sample, and aligning needs two or more. "
                    f"The known cohorts are {', '.join(self.cohorts_)}."
                )
            result[names == name] = self.output_mean_ + self.output_scale_ * compute_z_scores(
                cohort_values
            )
        return _wrap_like_input(X, result)

    def _require_one_cohort(self, X: Floats) -> None:
        """Raise ValueError if unnamed samples clearly match several training cohorts."""
        moments = self.moments_
        Z, means = (
            standardise_columns(matrix, moments.mean[0], moments.pooled_scale)
            for matrix in (X, moments.mean)
        )
        distance = np.stack([np.mean((Z - mean) ** 2, axis=1) for mean in means], axis=1)
        nearest, second = np.sort(distance, axis=1)[:, :2].T
        is_clear_match = (nearest < _MAX_DISTANCE_RATIO * second) & (nearest < _MAX_MATCH_DISTANCE)
        if is_clear_match.mean() > 0.5 and len(set(distance.argmin(axis=1)[is_clear_match])) > 1:
            raise ValueError(
                "These samples come from several of the training cohorts, so `transform` needs "
                "`cohorts`. In a Pipeline, call sklearn.set_config(enable_metadata_routing=True), "
                "and pass `cohorts` to both fit and predict."
            )

    def transform_cohorts(self, X: Floats, cohort: Ints, out: Floats) -> Floats:
        """Transform the samples of fitted cohorts, without validation or allocation.

        Parameters
        ----------
        X : ndarray of shape (samples, genes)
            Finite log values.
        cohort : ndarray of shape (samples,)
            Cohort indices. A row with a negative index is left unset.
        out : ndarray of shape (samples, genes)
            Receives the result.

        Returns
        -------
        ndarray of shape (samples, genes)
            `out`.
        """
        cohort_count = len(self.moments_.sizes)
        apply = self._transform_cohort if cohort_count > 1 else self.moments_.standardise_group
        members = (np.flatnonzero(cohort == index) for index in range(cohort_count))
        row_chunks = [
            member_rows[chunk]
            for member_rows in members
            for chunk in make_row_chunks(len(member_rows), X.shape[1], self._chunk_size)
        ]

        def transform_chunk(rows: Ints) -> None:
            out[rows] = apply(select_rows(X, rows), cohort[rows[0]])

        map_parallel(transform_chunk, row_chunks, X.size)
        return out


def _wrap_like_input(original: Any, values: Floats) -> Any:
    if isinstance(original, pd.DataFrame):
        return pd.DataFrame(values, index=original.index, columns=original.columns)
    return values
