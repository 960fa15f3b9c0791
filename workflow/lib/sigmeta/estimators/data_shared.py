"""The data shared lasso with a ridge term (DSL-L2). With one block it is the elastic net.

With eta_i = a + x_i . (beta + Delta_d) for row i of block d, and r = 1 / sqrt(blocks), it minimises

    mean loss + lambda1 (|beta|_1 + r sum_d |Delta_d|_1)
              + lambda2 (|beta|^2 + r sum_d |Delta_d|^2) / 2
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_X_y

from sigmeta.estimators.docstrings import fill_docstring
from sigmeta.estimators.path_cv import PathCV, move_classes_last, sort_penalties_descending
from sigmeta.estimators.responses import Cox, Logistic, Multinomial, Squared
from sigmeta.solvers.design import make_design
from sigmeta.solvers.path import DEFAULT_TOLERANCE, solve_paths
from sigmeta.solvers.problem import PenaltyPath, Problem, SolutionPath
from sigmeta.utils.arrays import Array, Floats, Ints, encode_groups


def _compute_penalty_weights(problem: Problem, r: ArrayLike | None = None) -> Floats:
    """Return the penalty weights (slots, 1): 1 for shared coefficients, `r` for deviations."""
    output_count = problem.design.output_count
    deviation_count = problem.design.shape[0] // output_count - 1
    deviation_weight = 1 / np.sqrt(max(deviation_count, 1)) if r is None else r
    weights = np.append(
        1.0, np.broadcast_to(deviation_weight, deviation_count) if deviation_count else []
    )
    return np.tile(weights, output_count)[:, None]


class _DataSharedCV(PathCV):
    _default_lambda2 = (0.001, 0.01, 0.1, 1.0, 5.0)

    def _build_penalties(self, problem: Problem, lambda1: Floats, lambda2: Any) -> PenaltyPath:
        weights = _compute_penalty_weights(problem)
        return PenaltyPath(lambda1, lambda2, l1_weight=weights, l2_weight=weights)

    def _compute_automatic_grid(self, problem: Problem, lambda_ratios: Floats) -> Floats:
        return (
            problem.compute_null_gradient() / _compute_penalty_weights(problem)
        ).max() * lambda_ratios


@fill_docstring
class DataSharedLogisticCV(Logistic, _DataSharedCV):
    """DSL-L2 for two classes, tuned by cross-validation. With one block, the elastic net.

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
    $classes
    $path_attributes
    """


@fill_docstring
class DataSharedMultinomialCV(Multinomial, _DataSharedCV):
    """DSL-L2 with coefficients for each class, tuned by cross-validation.

    Each class has equal weight in the loss. `coef_`, `intercept_`, `block_coef_`,
    `block_intercept_` and `held_out_` have an additional last axis of length n_classes.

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
    $classes
    $path_attributes
    """


@fill_docstring
class DataSharedRegressionCV(Squared, _DataSharedCV):
    """DSL-L2 with half the squared error as its loss, tuned by cross-validation.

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
    $path_attributes
    """


@fill_docstring
class DataSharedCoxCV(Cox, _DataSharedCV):
    """DSL-L2 for survival, tuned by cross-validation. Each block has its own baseline hazard.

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
    $path_attributes
    """


@dataclass(frozen=True)
class DataSharedPath:
    """DSL-L2 solutions, in the order of `lambda1`. Dense arrays are built on first access.

    Under the multinomial loss, `intercept`, `shared` and `deviations` have an additional last axis
    of length n_classes.

    Attributes
    ----------
    blocks : ndarray of shape (n_blocks,)
        The sorted block names, in the order of `deviations`.
    intercept, converged : ndarray of shape (n_lambda1,)
    shared : ndarray of shape (n_lambda1, n_genes)
    deviations : ndarray of shape (n_lambda1, n_blocks, n_genes)
    """

    blocks: Array
    _path: SolutionPath
    _path_indices: Ints  # of each lambda1 in `_path`, which is sorted by descending lambda1
    _output_count: int

    @property
    def intercept(self) -> Floats:
        """The intercepts, of shape (n_lambda1,)."""
        return self._path.intercept[
            self._path_indices, 0 if self._output_count == 1 else slice(None)
        ]

    @property
    def converged(self) -> Array:
        """Whether each solution meets the tolerance, of shape (n_lambda1,)."""
        return self._path.converged[self._path_indices]

    @cached_property
    def shared(self) -> Floats:
        """The coefficients that all blocks share, of shape (n_lambda1, n_genes)."""
        return np.stack([self._get_slot_coefficients(point)[0] for point in self._path_indices])

    @cached_property
    def deviations(self) -> Floats:
        """Each block's deviation from `shared`, (n_lambda1, n_blocks, n_genes); 0 for one block."""
        if len(self.blocks) == 1:
            return np.zeros_like(self.shared)[:, None]
        return np.stack([self._get_slot_coefficients(point)[1:] for point in self._path_indices])

    def _get_slot_coefficients(self, point: int) -> Floats:
        return move_classes_last(self._path.get_coefficients(point), self._output_count)


@fill_docstring
def data_shared_path(
    X: ArrayLike,
    y: ArrayLike,
    blocks: ArrayLike | None,
    lambda1: ArrayLike,
    lambda2: ArrayLike = 0.0,
    *,
    loss: Literal["logistic", "multinomial", "squared", "cox"] = "logistic",
    r: ArrayLike | None = None,
    tol: float = DEFAULT_TOLERANCE,
) -> DataSharedPath:
    """Minimise the DSL-L2 objective at each lambda1.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_genes)
        Used as given, so standardise it first.
    $path_y
    blocks : array-like of shape (n_samples,) or None
        Each row's block, such as its cohort or view. None means one block: the elastic net.
    lambda1 : float or array-like of shape (n_lambda1,)
        The L1 penalties, in any order.
    lambda2 : float or array-like of shape (n_lambda1,), default=0.0
        The ridge penalty, or one for each lambda1.
    loss : {"logistic", "multinomial", "squared", "cox"}, default="logistic"
        The loss function.
    r : float, array-like of shape (n_blocks,) or None, default=None
        Penalty weight of the deviations, relative to the shared coefficients. None means
        1 / sqrt(n_blocks).
    $tol

    Returns
    -------
    DataSharedPath
        Has `intercept` and `converged` (n_lambda1,), `shared` (n_lambda1, n_genes), `deviations`
        (n_lambda1, n_blocks, n_genes), and the sorted block names in `blocks`. The multinomial
        loss adds a last axis of classes to the intercepts and coefficients.
    """
    responses = {"logistic": Logistic, "multinomial": Multinomial, "squared": Squared, "cox": Cox}
    if loss not in responses:
        raise ValueError(f"`loss` is {loss!r}. Use one of: {', '.join(responses)}.")
    response = responses[loss]()
    values, target = check_X_y(
        X,
        response._parse_target(y),
        dtype=[np.float64, np.float32],
        multi_output=True,
        ensure_all_finite=False,
    )
    block_names, block_index = encode_groups(blocks, len(values))
    target = response._encode_target(target, block_index)
    design = make_design(values, block_index, output_count=response._output_count)
    problem = Problem(design, response._loss, target, response._compute_sample_weights(target))
    order, sorted_lambda1, sorted_lambda2 = sort_penalties_descending(
        np.atleast_1d(np.asarray(lambda1, float)), lambda2
    )
    weights = _compute_penalty_weights(problem, r)
    penalties = PenaltyPath(sorted_lambda1, sorted_lambda2, l1_weight=weights, l2_weight=weights)
    (path,) = solve_paths(problem, [(problem.all_rows, penalties)], tol)
    return DataSharedPath(block_names, path, np.argsort(order), design.output_count)
