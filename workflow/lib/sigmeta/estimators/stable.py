"""DSL-L2 for recovering all associated genes, rather than a subset that suffices to predict."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.stats import false_discovery_control, norm
from sklearn.linear_model import Ridge

from sigmeta.estimators.data_shared import DataSharedLogisticCV
from sigmeta.estimators.docstrings import fill_docstring
from sigmeta.preprocessing.moments import normalise_rows
from sigmeta.solvers.path import solve_paths
from sigmeta.solvers.problem import Problem
from sigmeta.stats.folds import sample_patients
from sigmeta.utils.arrays import Array, Floats, Mask

_SUBSAMPLE_COUNT, _SUBSAMPLE_FRACTION = 40, 0.8  # the fraction is of patients
_SUBSAMPLE_PATH_LENGTH = 8  # lambda1 values, from the largest down to the selected one
_MIN_SELECTION_FREQUENCY = 0.5
_RIDGE = 0.03  # per row, in the regression of the tuned scores on the final genes
_MIN_CORRELATION = 0.25
_MAX_CORRELATION = 0.999  # keeps Fisher's z finite
_ERROR_RATE = 0.05  # the FDR of associations, and the family-wise error rate of correlations


@fill_docstring
class StableDataSharedLogisticCV(DataSharedLogisticCV):
    """DSL-L2 for two classes, with stability selection and the addition of correlated genes.

    A gene is stable if at least half of 40 subsamples of the patients select it. A sparse fit
    selects a few genes of each co-regulated group, so another gene is added if it is significantly
    correlated with a stable gene and is itself associated with the outcome. The coefficients are a
    ridge regression of the tuned fit's scores on the final genes.

    `cv_loss_` and `held_out_` describe the tuned fit: cross-validation excludes the later steps.

    Parameters
    ----------
    $lambda1
    lambda2 : float, sequence or None, default=None
        Candidate ridge penalties. An entry may be an array with one value for each lambda1.
        None means (0.001, 0.01, 0.1, 1, 5).
    depth : float or None, default=None
        Ratio of the smallest to the largest automatic lambda1. None means 0.01.
    $path_parameters

    Attributes
    ----------
    frequency_ : ndarray of shape (n_genes,)
        The fraction of the subsamples that select each gene.
    gene_notes_ : dict of str to ndarray
        `frequency_` under the key "frequency", as a column for the signature table.
    $classes
    $path_attributes
    """

    def _make_finaliser(self, X: Floats, problem: Problem, patients: Array) -> Callable[[], None]:
        return lambda: self._fit_stable_genes(X, problem, patients)

    def _fit_stable_genes(self, X: Floats, problem: Problem, patients: Array) -> None:
        self.frequency_ = self._compute_selection_frequency(problem, patients)
        self.gene_notes_ = {"frequency": self.frequency_}
        is_stable = self.frequency_ >= _MIN_SELECTION_FREQUENCY
        priority = np.where(
            is_stable,
            1 + self.frequency_,
            _score_correlated_genes(X, problem.y, patients, is_stable),
        )
        selected_genes = np.argsort(-priority, kind="stable")[: np.count_nonzero(priority)]
        selected_genes = selected_genes[: self.max_genes]

        tuned_scores = X @ self.block_coef_.mean(axis=0) + self.intercept_
        self.coef_, self.intercept_ = np.zeros(len(is_stable)), float(tuned_scores.mean())
        if len(selected_genes):
            ridge_model = Ridge(alpha=_RIDGE * len(X)).fit(
                X[:, selected_genes].astype(float), tuned_scores
            )
            self.coef_[selected_genes], self.intercept_ = (
                ridge_model.coef_,
                float(ridge_model.intercept_),
            )
        self.block_coef_[:], self.block_intercept_[:] = self.coef_, self.intercept_

    def _compute_selection_frequency(self, problem: Problem, patients: Array) -> Floats:
        rng = np.random.default_rng(self.random_state)
        lambda1_path = np.geomspace(
            self.lambda1_grid_.max(), max(self.lambda1_, 1e-12), _SUBSAMPLE_PATH_LENGTH
        )
        penalties = self._build_penalties(problem, lambda1_path, self.lambda2_)
        tasks = [
            (sample_patients(patients, problem.y, _SUBSAMPLE_FRACTION, rng), penalties)
            for _ in range(_SUBSAMPLE_COUNT)
        ]
        return np.mean(
            [
                path.get_coefficients(-1).any(axis=0)
                for path in solve_paths(problem, tasks, self.tol)
            ],
            axis=0,
        )


def _score_correlated_genes(X: Floats, y: Floats, patients: Array, is_stable: Mask) -> Floats:
    """Return each added gene's largest correlation with a stable gene, and 0 for other genes."""
    patient_means = pd.DataFrame(X).groupby([patients, y]).mean()
    gene_vectors = normalise_rows(patient_means.to_numpy(float).T)
    outcome_vector = normalise_rows(patient_means.index.get_level_values(1).to_numpy(float)[None])[
        0
    ]
    inverse_standard_error = np.sqrt(max(len(patient_means) - 3, 1))
    z_scores = (
        np.arctanh((gene_vectors @ outcome_vector).clip(-_MAX_CORRELATION, _MAX_CORRELATION))
        * inverse_standard_error
    )
    # A stable gene with no marginal association is no evidence for the genes correlated with it.
    seed_genes = np.flatnonzero(
        is_stable & (false_discovery_control(2 * norm.sf(abs(z_scores))) < _ERROR_RATE)
    )
    if not len(seed_genes):
        return np.zeros(len(is_stable))

    # Signed, so that a gene's association must have the direction that its seed gene predicts.
    signed_correlations = (gene_vectors @ gene_vectors[seed_genes].T) * np.outer(
        np.sign(z_scores), np.sign(z_scores[seed_genes])
    )
    max_correlation = signed_correlations.max(axis=1)
    critical_correlation = np.tanh(
        norm.isf(_ERROR_RATE / signed_correlations.size) / inverse_standard_error
    )
    correlated_genes = np.flatnonzero(
        (max_correlation > max(critical_correlation, _MIN_CORRELATION)) & ~is_stable
    )
    added_genes = correlated_genes[
        false_discovery_control(norm.sf(abs(z_scores[correlated_genes]))) < _ERROR_RATE
    ]
    return max_correlation * np.isin(np.arange(len(is_stable)), added_genes)
