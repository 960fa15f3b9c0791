"""The group lasso and the group bridge, over clusters of genes that may overlap.

A gene has one copy of its coefficient in each of its clusters, and its effect is their sum.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from sigmeta.estimators.docstrings import fill_docstring
from sigmeta.estimators.gene_clusters import HybridClusters
from sigmeta.estimators.path_cv import PathCV
from sigmeta.estimators.responses import Cox, Logistic
from sigmeta.solvers.design import make_design
from sigmeta.solvers.path import (
    DEFAULT_TOLERANCE,
    WARM_START_TOLERANCE_FACTOR,
    StoppingRule,
    refine_path,
    solve_paths,
)
from sigmeta.solvers.penalties import PenaltyKind
from sigmeta.solvers.problem import PenaltyPath, Problem, SolutionPath
from sigmeta.utils.arrays import Floats, Ints, Mask

_EXCLUSION_WEIGHT = 1e12  # an L1 weight above any gradient, which fixes a coefficient at zero
_START_GRID_SIZE = 20  # lambda1 values of the group lasso from which the bridge starts


@dataclass(frozen=True)
class _ClusteredProblem:
    """A problem with one column for each copy: a pair of a gene and a cluster that contains it."""

    problem: Problem
    names: list[str]
    gene_indices: Ints  # each copy's column in X
    cluster_indices: Ints  # each copy's index in `names`

    def build_penalties(self, lambda1: Floats, kind: PenaltyKind) -> PenaltyPath:
        """Return the group penalty, in which a cluster's weight is the square root of its size."""
        weight = np.sqrt(np.bincount(self.cluster_indices))[self.cluster_indices]
        return PenaltyPath(lambda1, 0.0, kind, weight, groups=self.cluster_indices, l1_ratio=0.0)

    def compute_l1_weights(self, beta: Floats) -> Floats:
        """Return L1 weights that majorise the bridge penalty at `beta`.

        Of each gene's copies, only the one with the lowest weight can be nonzero.
        """
        cluster_norms = np.bincount(self.cluster_indices, abs(beta))
        cluster_weights = (
            np.sqrt(
                np.bincount(self.cluster_indices) / np.maximum(cluster_norms, _EXCLUSION_WEIGHT**-2)
            )
            / 2
        )
        order = np.argsort(cluster_weights[self.cluster_indices], kind="stable")
        min_weight_copies = order[np.unique(self.gene_indices[order], return_index=True)[1]]
        l1_weights = np.full(len(beta), _EXCLUSION_WEIGHT)
        l1_weights[min_weight_copies] = cluster_weights[self.cluster_indices[min_weight_copies]]
        return l1_weights


class _GroupLassoCV(PathCV):
    """Minimises mean loss + lambda1 sum_j sqrt(p_j) ||b_j||_2 over clusters j of p_j genes."""

    _default_lambda2 = (0.0,)
    _default_depth = 0.05

    def __init__(
        self,
        clusters: Sequence[Ints] | Mapping[str, Ints] | HybridClusters | None = None,
        lambda1: Any = 50,
        *,
        depth: float | None = None,
        cv: Any = 5,
        scoring: str = "deviance",
        max_genes: int | None = None,
        tol: float = DEFAULT_TOLERANCE,
        random_state: int | None = 0,
    ):
        super().__init__(
            lambda1,
            depth=depth,
            cv=cv,
            scoring=scoring,
            max_genes=max_genes,
            tol=tol,
            random_state=random_state,
        )
        self.clusters = clusters

    def _prepare_folds(
        self, X: Floats, problem: Problem, train_masks: Mask, test_masks: Mask
    ) -> None:
        def build_clustered_problem(clusters: Mapping[Any, Ints]) -> _ClusteredProblem:
            gene_indices = np.concatenate(list(clusters.values())).astype(int)
            cluster_indices = np.repeat(
                np.arange(len(clusters)), [len(genes) for genes in clusters.values()]
            )
            design = make_design(X.take(gene_indices, axis=1), np.zeros(len(X), int))
            return _ClusteredProblem(
                replace(problem, design=design),
                list(map(str, clusters)),
                gene_indices,
                cluster_indices,
            )

        clustering = HybridClusters() if self.clusters is None else self.clusters
        if isinstance(clustering, HybridClusters):
            rng = np.random.default_rng(self.random_state)
            self._clustered_problems = [
                build_clustered_problem(
                    clustering(X[rows], self.compute_correlations(X[rows], problem.y[rows]), rng)
                )
                for rows in [problem.all_rows, *train_masks]
            ]
        else:
            named_clusters = (
                clustering if isinstance(clustering, Mapping) else dict(enumerate(clustering))
            )
            self._clustered_problems = [build_clustered_problem(named_clusters)] * (
                len(train_masks) + 1
            )

    def _compute_automatic_grid(self, problem: Problem, lambda_ratios: Floats) -> Floats:
        clustered = self._clustered_problems[0]
        squared_norms = np.bincount(
            clustered.cluster_indices, clustered.problem.compute_null_gradient()[0] ** 2
        )
        return np.sqrt(squared_norms / np.bincount(clustered.cluster_indices)).max() * lambda_ratios

    def _solve_paths(
        self,
        problem: Problem,
        row_masks: list[Mask],
        lambda1: Floats,
        lambda2: Any,
        should_stop: StoppingRule | None = None,
    ) -> list[SolutionPath]:
        """Return paths indexed by gene, in which each copy is still a separate sparse entry."""
        copy_paths = self._solve_copy_paths(row_masks, lambda1)
        paths = [
            replace(path, shape=problem.design.shape, support=clustered.gene_indices[path.support])
            for clustered, path in zip(self._clustered_problems, copy_paths, strict=False)
        ]
        self._full_copy_path, point_count = (
            copy_paths[0],
            paths[0].count_points_within_limit(self.max_genes),
        )
        self._gene_paths = [path.take_first_points(point_count) for path in paths]
        return self._gene_paths

    def _solve_copy_paths(self, row_masks: list[Mask], lambda1: Floats) -> list[SolutionPath]:
        penalties = [
            clustered.build_penalties(lambda1, PenaltyKind.SPARSE_GROUP)
            for clustered in self._clustered_problems
        ]
        return self._solve_clustered_problems(row_masks, penalties, self.tol)

    def _solve_clustered_problems(
        self, row_masks: list[Mask], penalties: list[PenaltyPath], tolerance: float
    ) -> list[SolutionPath]:
        tasks = list(zip(row_masks, penalties, strict=False))
        solve = partial(solve_paths, tolerance=tolerance, allow_single_segment=True)
        if self._clustered_problems[0] is self._clustered_problems[-1]:
            return solve(self._clustered_problems[0].problem, tasks)
        return [
            solve(clustered.problem, [task])[0]
            for clustered, task in zip(self._clustered_problems, tasks, strict=False)
        ]

    def _store_solution(self, path: SolutionPath, point: int) -> None:
        super()._store_solution(path, point)
        self._selected_index = point
        clustered, copy_coefficients = (
            self._clustered_problems[0],
            self._full_copy_path.get_coefficients(point)[0],
        )
        self.cluster_ = np.full(len(self.coef_), "", object)
        for copy_index in np.argsort(abs(copy_coefficients), kind="stable"):
            self.cluster_[clustered.gene_indices[copy_index]] = clustered.names[
                clustered.cluster_indices[copy_index]
            ]
        self.gene_notes_ = {"cluster": self.cluster_}
        self.coef_path_ = np.zeros((len(path), len(self.coef_)))
        points, copies = path.values.nonzero()
        np.add.at(self.coef_path_, (points, path.support[copies]), path.values[points, copies])

    def average_folds(self, min_gene_count: int) -> None:
        """Replace the selected fit by its mean with the tuning folds' fits.

        Each fold repeats screening and clustering, and a nonconvex penalty admits whole clusters
        at once, so at one lambda1 the fit to all rows can differ from those that the folds scored.
        The mean keeps its largest coefficients among the screened genes.

        Call it after `search_candidates` and `apply_candidate`: `fit` discards the folds' fits.

        Parameters
        ----------
        min_gene_count : int
            The mean keeps as many genes as the selected fit had, or this many if more, within
            `max_genes`.
        """
        mean = np.mean(
            [path.get_coefficients(self._selected_index)[0] for path in self._gene_paths], axis=0
        )
        mean[np.setdiff1d(np.arange(len(mean)), self._clustered_problems[0].gene_indices)] = 0
        gene_count = max(int(np.count_nonzero(self.coef_)), min_gene_count)
        mean[
            np.argsort(-abs(mean), kind="stable")[min(gene_count, self.max_genes or gene_count) :]
        ] = 0
        self.coef_, self.block_coef_ = mean, np.tile(mean, (len(self.blocks_), 1))

    def _release_training_data(self) -> None:
        del self._clustered_problems, self._full_copy_path, self._gene_paths, self._selected_index


class _GroupBridgeCV(_GroupLassoCV):
    """Minimises mean loss + lambda1 sum_j sqrt(p_j ||b_j||_1).

    Zero is always a local minimum, so every fit starts from the group lasso, tuned on the same
    folds. It solves a weighted lasso, and then reweights until the fit is stationary.
    """

    def _prepare_folds(
        self, X: Floats, problem: Problem, train_masks: Mask, test_masks: Mask
    ) -> None:
        super()._prepare_folds(X, problem, train_masks, test_masks)
        row_masks = [problem.all_rows, *train_masks]
        grid = super()._compute_automatic_grid(
            problem, np.geomspace(1, self._default_depth, _START_GRID_SIZE)[1:]
        )
        paths = super()._solve_copy_paths(row_masks, grid)
        best_index = int(
            self._compute_cv_costs(problem, paths[1:], train_masks, test_masks)["deviance"].argmin()
        )
        self._start_coefficients = [path.get_coefficients(best_index)[0] for path in paths]

    def _compute_automatic_grid(self, problem: Problem, lambda_ratios: Floats) -> Floats:
        clustered = self._clustered_problems[0]
        return (
            clustered.problem.compute_null_gradient()[0]
            / clustered.compute_l1_weights(self._start_coefficients[0])
        ).max() * lambda_ratios

    def _solve_copy_paths(self, row_masks: list[Mask], lambda1: Floats) -> list[SolutionPath]:
        lasso_penalties = [
            PenaltyPath(lambda1, l1_weight=clustered.compute_l1_weights(start))
            for clustered, start in zip(
                self._clustered_problems, self._start_coefficients, strict=True
            )
        ]
        lasso_paths = self._solve_clustered_problems(
            row_masks, lasso_penalties, WARM_START_TOLERANCE_FACTOR * self.tol
        )
        return [
            refine_path(
                clustered.problem,
                rows,
                clustered.build_penalties(lambda1, PenaltyKind.BRIDGE),
                path,
                self.tol,
            )
            for clustered, rows, path in zip(
                self._clustered_problems, row_masks, lasso_paths, strict=False
            )
        ]


@fill_docstring
class GroupLassoLogisticCV(Logistic, _GroupLassoCV):
    """The group lasso for two classes, tuned by cross-validation.

    Minimises mean loss + lambda1 sum_j sqrt(p_j) ||b_j||_2 over clusters j of p_j genes.
    A gene has one copy of its coefficient in each of its clusters, and its effect is their sum.

    Parameters
    ----------
    $group_parameters
    $path_parameters

    Attributes
    ----------
    $classes
    $group_attributes
    $path_attributes
    """


@fill_docstring
class GroupLassoCoxCV(Cox, _GroupLassoCV):
    """The group lasso for survival, tuned by cross-validation.

    Minimises mean loss + lambda1 sum_j sqrt(p_j) ||b_j||_2 over clusters j of p_j genes.
    A gene has one copy of its coefficient in each of its clusters, and its effect is their sum.

    Parameters
    ----------
    $group_parameters
    $path_parameters

    Attributes
    ----------
    $group_attributes
    $path_attributes
    """


@fill_docstring
class GroupBridgeLogisticCV(Logistic, _GroupBridgeCV):
    """The group bridge for two classes, tuned by cross-validation.

    Minimises mean loss + lambda1 sum_j sqrt(p_j ||b_j||_1) over clusters j of p_j genes, which
    selects both clusters and genes within them. The objective is nonconvex: each fit is a
    stationary point reached from the group lasso, tuned on the same folds.
    A gene has one copy of its coefficient in each of its clusters, and its effect is their sum.

    Parameters
    ----------
    $group_parameters
    $path_parameters

    Attributes
    ----------
    $classes
    $group_attributes
    $path_attributes
    """


@fill_docstring
class GroupBridgeCoxCV(Cox, _GroupBridgeCV):
    """The group bridge for survival, tuned by cross-validation.

    Minimises mean loss + lambda1 sum_j sqrt(p_j ||b_j||_1) over clusters j of p_j genes, which
    selects both clusters and genes within them. The objective is nonconvex: each fit is a
    stationary point reached from the group lasso, tuned on the same folds.
    A gene has one copy of its coefficient in each of its clusters, and its effect is their sum.

    Parameters
    ----------
    $group_parameters
    $path_parameters

    Attributes
    ----------
    $group_attributes
    $path_attributes
    """
