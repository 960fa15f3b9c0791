"""Cross-validation of two penalties, for any penalised linear model."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from sigmeta.estimators.docstrings import fill_docstring
from sigmeta.estimators.early_stopping import EarlyStopping
from sigmeta.estimators.inner_cv import average_held_out_scores, make_inner_folds
from sigmeta.estimators.responses import Response
from sigmeta.estimators.search import SearchResult
from sigmeta.estimators.view_groups import infer_view_groups, require_disjoint_views
from sigmeta.scoring.scorers import LinearScorer
from sigmeta.solvers.design import CoefficientSharing, make_design
from sigmeta.solvers.path import DEFAULT_TOLERANCE, StoppingRule, solve_paths
from sigmeta.solvers.problem import PenaltyPath, Problem, SolutionPath
from sigmeta.stats.folds import encode_combinations
from sigmeta.utils.arrays import Array, Floats, Ints, Mask, convert_group_names, encode_groups
from sigmeta.utils.errors import InputError
from sigmeta.utils.threads import limit_blas_threads

_SHRINKAGE_FACTORS = (0.7, 0.5, 0.35, 0.25)  # of the scores, under "shrunk_deviance"


@fill_docstring
class PathCV(Response, BaseEstimator):
    """Base class of the penalised linear models, whose rows may be divided into blocks.

    A subclass inherits a `Response` mixin, and defines `_default_lambda2`,
    `_compute_automatic_grid`, and either `_build_penalties` or `_solve_paths`.

    Parameters
    ----------
    $lambda1
    lambda2 : float, sequence or None, default=None
        Candidates for the second penalty. An entry may be an array with one value for each
        lambda1. None means `_default_lambda2`.
    depth : float or None, default=None
        Smallest ratio of the automatic lambda1 grid. None means `_default_depth`.
    $path_parameters

    Attributes
    ----------
    $path_attributes
    """

    __metadata_request__fit: ClassVar = {"blocks": True, "groups": True}
    _sharing = CoefficientSharing.DEVIATIONS
    _default_lambda2: tuple[float, ...]
    _default_depth = 0.01
    # Whether the held-out cost varies smoothly along a path, which early stopping requires.
    _is_convex = True

    def __init__(
        self,
        lambda1: int | ArrayLike = 50,
        lambda2: Any = None,
        *,
        depth: float | None = None,
        cv: Any = 5,
        scoring: str = "deviance",
        max_genes: int | None = None,
        tol: float = DEFAULT_TOLERANCE,
        random_state: int | None = 0,
    ):
        self.lambda1 = lambda1
        self.lambda2 = lambda2
        self.depth = depth
        self.cv = cv
        self.scoring = scoring
        self.max_genes = max_genes
        self.tol = tol
        self.random_state = random_state

    def _prepare_folds(
        self, X: Floats, problem: Problem, train_masks: Mask, test_masks: Mask
    ) -> None:
        """Run any setup that depends on the folds."""

    def _make_finaliser(self, X: Floats, problem: Problem, patients: Array) -> Callable[[], None]:
        """Return a callback to run after selection. Only it may keep the design in memory."""
        return lambda: None

    def _build_penalties(self, problem: Problem, lambda1: Floats, lambda2: Any) -> PenaltyPath:
        """Return the penalties along one path."""
        raise NotImplementedError

    def _compute_automatic_grid(self, problem: Problem, lambda_ratios: Floats) -> Floats:
        """Return the lambda1 at which a gene enters at each ratio of the largest gradient."""
        raise NotImplementedError

    def _solve_paths(
        self,
        problem: Problem,
        row_masks: list[Mask],
        lambda1: Floats,
        lambda2: Any,
        should_stop: StoppingRule | None = None,
    ) -> list[SolutionPath]:
        """Return a solution path for each of `row_masks`. An override may ignore `should_stop`."""
        penalties = self._build_penalties(problem, lambda1, lambda2)
        return solve_paths(
            problem,
            [(rows, penalties) for rows in row_masks],
            self.tol,
            self.max_genes,
            should_stop,
        )

    def _release_training_data(self) -> None:
        """Delete the attributes that hold a copy of the training data."""

    @limit_blas_threads()
    @fill_docstring
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        blocks: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Select the penalties by cross-validation, and fit to all rows.

        $path_fit_parameters

        $returns_self
        """
        search = self.search_candidates(X, y, blocks, groups)
        search.apply_candidate(search.select_minimum_cost())
        self._release_training_data()
        return self

    @limit_blas_threads()
    @fill_docstring
    def search_candidates(
        self,
        X: ArrayLike,
        y: ArrayLike,
        blocks: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        *,
        early_stopping: bool = False,
    ) -> SearchResult:
        """Cross-validate every pair of penalties, without selecting one.

        $path_fit_parameters
        early_stopping : bool, default=False
            Whether a convex path may end in the second half of its grid, once its held-out cost is
            not falling and is one standard error above the best so far.

        $returns_search
        """
        values, response = validate_data(
            self,
            X,
            self._parse_target(y),
            dtype=[np.float64, np.float32],
            multi_output=True,
            ensure_all_finite=False,
        )
        block_names, block_index = encode_groups(blocks, len(values))
        self.blocks_ = block_names.astype(str)
        target = self._encode_target(response, block_index)
        design = make_design(values, block_index, self._sharing, self._output_count)
        problem = Problem(design, self._loss, target, self._compute_sample_weights(target))
        view_groups = infer_view_groups(values, block_index) if groups is None else None
        groups = groups if view_groups is None else view_groups
        train_masks, test_masks = make_inner_folds(
            self.cv,
            values,
            encode_combinations(self._assign_strata(target), block_index),
            groups,
            self.random_state,
        )
        if view_groups is not None:
            require_disjoint_views(view_groups, train_masks, test_masks)
        self._prepare_folds(values, problem, train_masks, test_masks)
        lambda2_values = self._default_lambda2 if self.lambda2 is None else self.lambda2
        self.lambda2_grid_ = (
            list(lambda2_values) if np.iterable(lambda2_values) else [lambda2_values]
        )
        self.lambda1_grid_ = self._build_lambda1_grid(problem)
        self.cv_loss_, self.cv_cost_, self.cv_genes_ = np.full(
            (3, *self.lambda1_grid_.shape), np.nan
        )

        stopping = (
            self._make_early_stopping(problem, train_masks, test_masks) if early_stopping else None
        )
        table_rows, held_out, candidates = [], [], []
        for grid_row, lambda2_entry in enumerate(self.lambda2_grid_):
            order, lambda1, lambda2 = sort_penalties_descending(
                self.lambda1_grid_[grid_row], lambda2_entry
            )
            should_stop = stopping.start_path() if stopping else None
            paths = self._solve_paths(
                problem, [problem.all_rows, *train_masks], lambda1, lambda2, should_stop
            )
            full_path, *fold_paths = (
                path.take_first_points(min(map(len, paths))) for path in paths
            )
            if not len(full_path):
                continue
            costs, grid_columns = (
                self._compute_cv_costs(problem, fold_paths, train_masks, test_masks),
                order[: len(full_path)],
            )
            self.cv_loss_[grid_row, grid_columns] = costs["deviance"]
            self.cv_cost_[grid_row, grid_columns] = costs[self.scoring]
            self.cv_genes_[grid_row, grid_columns] = gene_counts = full_path.count_selected_genes()
            curve, point_lambda2 = (
                f"lambda2 = {np.max(lambda2_entry):g}",
                np.broadcast_to(lambda2, len(order)),
            )
            table_rows += [
                (curve, *fields)
                for fields in zip(lambda1, gene_counts, costs[self.scoring], strict=False)
            ]
            candidates += [
                (full_path, index, lambda1[index], point_lambda2[index])
                for index in range(len(full_path))
            ]
            fold_predictors = np.stack([path.eta.swapaxes(0, 1) for path in fold_paths])
            held_out.append(average_held_out_scores(fold_predictors, test_masks).swapaxes(0, 1))
        if not table_rows:
            raise InputError(
                f"Every lambda1 given selects more than {self.max_genes} genes. "
                "Add larger values to `lambda1`, or raise `max_genes`."
            )
        self.tuning_ = pd.DataFrame(table_rows, columns=["curve", "penalty", "genes", "cost"])
        scores = np.concatenate(held_out)
        patients = np.asarray(range(len(values)) if groups is None else groups)
        finalise_fit = self._make_finaliser(values, problem, patients)

        def apply_candidate(candidate: int) -> None:
            path, point, selected_lambda1, selected_lambda2 = candidates[candidate]
            self.lambda1_, self.lambda2_ = float(selected_lambda1), float(selected_lambda2)
            self.held_out_ = scores[candidate].copy()
            self._store_solution(path, point)
            finalise_fit()

        return SearchResult(self.tuning_, scores, apply_candidate)

    def _make_early_stopping(
        self, problem: Problem, train_masks: Mask, test_masks: Mask
    ) -> EarlyStopping | None:
        def compute_fold_costs(etas: list[Floats]) -> Floats:
            folds = zip(etas[1:], train_masks, test_masks, strict=True)
            return np.column_stack(
                [self._sum_held_out_costs(problem, *fold)[self.scoring] for fold in folds]
            )

        if not self._is_convex or self.scoring not in {"deviance", "accuracy"}:
            return None
        return EarlyStopping(compute_fold_costs, self.lambda1_grid_.shape[1])

    def _build_lambda1_grid(self, problem: Problem) -> Floats:
        """Return the lambda1 values, of shape (n_lambda2, n_lambda1)."""
        if not isinstance(self.lambda1, int | np.integer):
            return np.tile(np.asarray(self.lambda1, float), (len(self.lambda2_grid_), 1))
        lambda_ratios = np.geomspace(1, self.depth or self._default_depth, self.lambda1)
        # Start slightly above the entry value, so that rounding selects no gene at the first point.
        full_range = np.maximum(
            self._compute_automatic_grid(problem, lambda_ratios * (1 + 1e-5)), 1e-12 * lambda_ratios
        )
        grid = np.tile(full_range, (len(self.lambda2_grid_), 1))
        for row, lambda2_entry in enumerate(self.lambda2_grid_ if self.max_genes else []):
            # Space all the values over the part of the path that is within `max_genes`.
            _, lambda1, lambda2 = sort_penalties_descending(full_range, lambda2_entry)
            point_count = len(self._solve_paths(problem, [problem.all_rows], lambda1, lambda2)[0])
            if point_count < len(full_range):
                grid[row] = np.geomspace(full_range[0], full_range[point_count], len(full_range))
        return grid

    @property
    def scorer_(self) -> LinearScorer:
        """The fitted model: a row for each block and, if there are several, one for a new block."""
        if len(self.blocks_) == 1:
            return LinearScorer(self.block_coef_, self.block_intercept_)
        slopes = np.concatenate([self.block_coef_, [self.coef_]])
        return LinearScorer(slopes, np.concatenate([self.block_intercept_, [self.intercept_]]))

    @fill_docstring
    def compute_linear_predictor(self, X: ArrayLike, blocks: ArrayLike | None = None) -> Floats:
        """Return the linear predictor of each row, under the model of its block.

        $path_predict_parameters

        Returns
        -------
        ndarray of shape (n_samples,), or (n_samples, n_classes) for a multinomial model
        """
        check_is_fitted(self)
        values = validate_data(self, X, reset=False)
        eta, block_names = (
            values @ self.coef_ + self.intercept_,
            convert_group_names(blocks, len(values)),
        )
        for index, name in enumerate(self.blocks_):
            rows = block_names == name
            eta[rows] = values[rows] @ self.block_coef_[index] + self.block_intercept_[index]
        return eta

    def _compute_cv_costs(
        self, problem: Problem, paths: list[SolutionPath], train_masks: Mask, test_masks: Mask
    ) -> dict[str, Floats]:
        """Return the mean held-out cost at each point of the folds' `paths`, by scoring rule."""

        def compute_mean_costs(factor: float) -> dict[str, Floats]:
            fold_totals = []
            for path, train, test in zip(paths, train_masks, test_masks, strict=True):
                eta = path.eta
                if factor != 1:
                    eta = factor * eta + (1 - factor) * eta[:, train].mean(axis=1, keepdims=True)
                fold_totals.append(self._sum_held_out_costs(problem, eta, train, test))
            return {
                name: np.sum([totals[name] for totals in fold_totals], axis=0) / test_masks.sum()
                for name in fold_totals[0]
            }

        costs = compute_mean_costs(1.0)
        if self.scoring == "shrunk_deviance":
            shrunk_costs = [compute_mean_costs(factor)["deviance"] for factor in _SHRINKAGE_FACTORS]
            costs[self.scoring] = np.min([costs["deviance"], *shrunk_costs], axis=0)
        if self.scoring not in costs:
            raise ValueError(
                f"scoring is {self.scoring!r}; choose from {', '.join(costs)}, shrunk_deviance."
            )
        return costs

    def _store_solution(self, path: SolutionPath, point: int) -> None:
        slots = move_classes_last(path.get_coefficients(point), self._output_count)
        intercept = move_classes_last(path.intercept[point], self._output_count)
        if len(slots) > len(self.blocks_):
            self.coef_, self.block_coef_ = slots[0], slots[0] + slots[1:]
        else:
            self.coef_, self.block_coef_ = slots.mean(axis=0), slots
        self.intercept_: float | Floats = intercept.mean(axis=0)
        self.block_intercept_ = intercept.repeat(len(self.blocks_) // len(intercept), axis=0)


def move_classes_last(values: Floats, class_count: int) -> Floats:
    """Reshape `values` from (classes * slots, ...) to (slots, ..., classes), if multiclass."""
    if class_count == 1:
        return values
    return np.moveaxis(values.reshape(class_count, -1, *values.shape[1:]), 0, -1)


def sort_penalties_descending(lambda1: Floats, lambda2: ArrayLike) -> tuple[Ints, Floats, Floats]:
    """Return the order that sorts `lambda1` descending, and both penalties in that order."""
    lambda2_values = np.asarray(lambda2, float)
    if not all(np.all((value >= 0) & np.isfinite(value)) for value in (lambda1, lambda2_values)):
        raise ValueError(
            "`lambda1` and `lambda2` must be finite and not negative, but have the values "
            f"{lambda1} and {lambda2_values}."
        )
    if lambda2_values.shape not in {(), lambda1.shape} or not lambda1.size:
        raise ValueError(
            f"`lambda1` has shape {lambda1.shape} and `lambda2` has shape {lambda2_values.shape}. "
            "Give at least one lambda1, and lambda2 as a number or one value for each lambda1."
        )
    order = np.argsort(-lambda1, kind="stable")
    return order, lambda1[order], lambda2_values[order] if lambda2_values.ndim else lambda2_values
