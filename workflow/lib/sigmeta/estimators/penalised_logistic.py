"""The penalised logistic baselines for DA-DSL-L2. All expect standardised columns."""

from typing import Any

import numpy as np

from sigmeta.estimators.docstrings import fill_docstring
from sigmeta.estimators.path_cv import PathCV
from sigmeta.estimators.responses import Logistic
from sigmeta.solvers.design import CoefficientSharing
from sigmeta.solvers.path import WARM_START_TOLERANCE_FACTOR, StoppingRule, refine_path, solve_paths
from sigmeta.solvers.penalties import PenaltyKind
from sigmeta.solvers.problem import PenaltyPath, Problem, SolutionPath
from sigmeta.solvers.ridge import SeparateRidge
from sigmeta.utils.arrays import Floats, Mask


@fill_docstring
class HalfRidgeLogisticCV(Logistic, PathCV):
    """HLR (Huang, Liu and Liang 2016): the penalty lambda1 sum sqrt|b| + lambda2 |b|^2 / 2.

    The problem is not convex; each solution is a local minimum reached from the previous one.

    Parameters
    ----------
    $lambda1
    lambda2 : float, sequence or None, default=None
        Candidate ridge penalties. An entry may be an array with one value for each lambda1.
        None means (0.001, 0.03, 1).
    depth : float or None, default=None
        The automatic lambda1 grid ends where a gene enters with this fraction of the largest
        gradient. None means 0.03.
    $path_parameters

    Attributes
    ----------
    $classes
    $path_attributes
    """

    _default_lambda2 = (0.001, 0.03, 1.0)
    _default_depth = 0.03
    _is_convex = False

    def _build_penalties(self, problem: Problem, lambda1: Floats, lambda2: Any) -> PenaltyPath:
        return PenaltyPath(lambda1, lambda2, PenaltyKind.HALF)

    def _compute_automatic_grid(self, problem: Problem, lambda_ratios: Floats) -> Floats:
        gradient = problem.compute_null_gradient().max() * lambda_ratios
        return (gradient / 1.5) ** 1.5 / np.sqrt(problem.compute_curvature_bound(problem.all_rows))


@fill_docstring
class SparseGroupLogisticCV(Logistic, PathCV):
    """The sparse group lasso across blocks, each of which has its own intercept and slopes.

    The penalty on a gene's D slopes is lambda1 ((1 - lambda2) |b|_1 + lambda2 sqrt(D) |b|_2).
    A row of an unknown block gets the mean of the blocks' models.

    Parameters
    ----------
    $lambda1
    lambda2 : float, sequence or None, default=None
        Candidate weights of the group term, from 0 to 1. None means (0.05, 0.5, 0.9).
    depth : float or None, default=None
        Ratio of the smallest to the largest automatic lambda1. None means 0.01.
    $path_parameters

    Attributes
    ----------
    $classes
    $path_attributes
    """

    _sharing = CoefficientSharing.SEPARATE
    _default_lambda2 = (0.05, 0.5, 0.9)

    def _build_penalties(self, problem: Problem, lambda1: Floats, lambda2: Any) -> PenaltyPath:
        if np.ndim(lambda2) or lambda2 > 1:
            raise ValueError(
                f"`lambda2` has the entry {lambda2}; expected a number from 0 to 1, the weight of "
                "the group term."
            )
        block_count, gene_count = problem.design.shape
        return PenaltyPath(
            lambda1,
            0.0,
            PenaltyKind.SPARSE_GROUP,
            np.sqrt(block_count),
            groups=np.arange(gene_count),
            l1_ratio=1 - float(lambda2),
        )

    def _compute_automatic_grid(self, problem: Problem, lambda_ratios: Floats) -> Floats:
        return problem.compute_null_gradient().max() * lambda_ratios


@fill_docstring
class MetaLassoLogisticCV(Logistic, PathCV):
    """Meta-lasso (Li et al. 2014): the penalty lambda1 sqrt(|b|_1) on a gene's per-block slopes.

    That is the hierarchical penalty, with its two weights reduced to the one that affects the fit.
    Zero is always a local minimum, so each fit starts from a ridge fit. A row of an unknown block
    gets the mean of the blocks' models.

    Parameters
    ----------
    $lambda1
    lambda2 : float, sequence or None, default=None
        Candidate penalties of the initial ridge fit. None means (1, 0.1, 0.01).
    depth : float or None, default=None
        Ratio of the smallest to the largest automatic lambda1. None means 0.03.
    $path_parameters

    Attributes
    ----------
    $classes
    $path_attributes
    """

    _sharing = CoefficientSharing.SEPARATE
    _default_lambda2 = (1.0, 0.1, 0.01)
    _default_depth = 0.03
    _is_convex = False

    def _prepare_folds(
        self, X: Floats, problem: Problem, train_masks: Mask, test_masks: Mask
    ) -> None:
        self._ridge = SeparateRidge(X, problem)

    def _release_training_data(self) -> None:
        del self._ridge

    def _compute_automatic_grid(self, problem: Problem, lambda_ratios: Floats) -> Floats:
        (l1_weights,) = self._compute_l1_weights([problem.all_rows], min(self.lambda2_grid_))
        return (problem.compute_null_gradient() / l1_weights).max() * lambda_ratios

    def _solve_paths(
        self,
        problem: Problem,
        row_masks: list[Mask],
        lambda1: Floats,
        lambda2: Any,
        should_stop: StoppingRule | None = None,
    ) -> list[SolutionPath]:
        lasso_tasks = [
            (rows, PenaltyPath(lambda1, l1_weight=l1_weights))
            for rows, l1_weights in zip(
                row_masks, self._compute_l1_weights(row_masks, lambda2), strict=True
            )
        ]
        start_paths = solve_paths(
            problem, lasso_tasks, WARM_START_TOLERANCE_FACTOR * self.tol, self.max_genes
        )
        bridge_penalties = PenaltyPath(
            lambda1, kind=PenaltyKind.BRIDGE, groups=np.arange(problem.design.shape[1])
        )
        return [
            refine_path(problem, rows, bridge_penalties, start_path, self.tol)
            for rows, start_path in zip(row_masks, start_paths, strict=True)
        ]

    def _compute_l1_weights(self, row_masks: list[Mask], lambda2: float) -> Floats:
        """Return the (masks, genes) derivative of the square root at each mask's ridge solution."""
        if np.ndim(lambda2):
            raise ValueError(
                f"`lambda2` has an entry of shape {np.shape(lambda2)}; expected a number, the "
                "penalty of the ridge fit from which a path starts."
            )
        slopes = self._ridge.fit_slopes(row_masks, lambda2, WARM_START_TOLERANCE_FACTOR * self.tol)
        return 0.5 / np.sqrt(np.abs(slopes).sum(axis=1) + 1e-12)
