"""Complete penalty paths, for many subsets of the rows at once.

Each fold solves a segment of the path on a small working set. One matrix product then checks all
those solutions against all genes, and selects the working sets for the next segment.
"""

import math
import warnings
from collections.abc import Callable, Sequence
from itertools import accumulate

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from sigmeta.solvers.design import Design
from sigmeta.solvers.path_segment import PathSegment, solve_path_segment
from sigmeta.solvers.problem import NullFit, PenaltyPath, Problem, SolutionPath
from sigmeta.solvers.screening import (
    ResidualSketch,
    compute_entry_thresholds,
    compute_sketch,
    mark_kkt_violations,
)
from sigmeta.solvers.subproblem import FitTask
from sigmeta.utils.arrays import Floats, Ints, Mask
from sigmeta.utils.threads import limit_blas_threads, map_parallel

DEFAULT_TOLERANCE = 5e-3  # maximum KKT violation, relative to the penalty's gradient
WARM_START_TOLERANCE_FACTOR = 10  # multiplies the tolerance of a fit that only initialises another
# A segment extends until the entry threshold has decreased to the first ratio of its initial value.
# It is lengthened to _SEGMENT_POINT_COUNT points while the threshold stays above the second ratio.
_SEGMENT_THRESHOLD_RATIOS, _SEGMENT_POINT_COUNT = (0.6, 0.5), 12
# Up to these numbers of coefficients and design entries, a large working set costs less than the
# overhead of many segments, so `allow_single_segment` takes effect.
_MAX_UNSEGMENTED_COEFFICIENT_COUNT, _MAX_UNSEGMENTED_ENTRY_COUNT = 512, 2**16
_MIN_SKETCH_ENTRY_COUNT = 10**6  # design size above which sketching saves time
# The bound on a sketched gradient's error, divided by the entry threshold. A larger one allows a
# lower rank, but more genes then need an exact check.
_SKETCH_ERROR_FRACTION = 0.15
# A coefficient joins the working set if its extrapolated gradient / threshold exceeds this.
_CANDIDATE_THRESHOLD_FRACTION = 0.9

StoppingRule = Callable[[int, Callable[[slice], list[Floats]]], bool]
"""Returns whether the paths end here. It takes the number of points that all fits have solved, and
a function that returns each fit's linear predictors (points, rows) at a slice of those points."""


@limit_blas_threads()
def solve_paths(
    problem: Problem,
    fits: Sequence[tuple[Mask, PenaltyPath]],
    tolerance: float = DEFAULT_TOLERANCE,
    max_genes: int | None = None,
    should_stop: StoppingRule | None = None,
    *,
    allow_single_segment: bool = False,
) -> list[SolutionPath]:
    """Minimise the mean loss plus a penalty along a path, for each (row mask, penalties) in `fits`.

    A solution is accepted once no optimality condition is violated by more than `tolerance` times
    the magnitude of the penalty's gradient. A `ConvergenceWarning` reports any that did not
    converge. All paths end before the first point at which the first fit has more than `max_genes`
    genes, or as soon as `should_stop` returns True.

    With `allow_single_segment`, a small problem is solved on one working set. That is faster for a
    complete path, but saves no time by ending early, and changes the rounding errors.
    """
    null_fits = problem.fit_null_models([rows for rows, _ in fits])
    is_segmented = (
        not allow_single_segment
        or math.prod(problem.design.shape) > _MAX_UNSEGMENTED_COEFFICIENT_COUNT
        or problem.design.columns.size > _MAX_UNSEGMENTED_ENTRY_COUNT
    )
    states = [
        _FoldPathState(problem, rows, penalties, null_fit, tolerance, is_segmented)
        for (rows, penalties), null_fit in zip(fits, null_fits, strict=True)
    ]
    first_state, end = states[0], len(states[0].grid)
    while True:
        if (
            max_genes is not None
            and (allowed_count := first_state.build_path().count_points_within_limit(max_genes))
            < first_state.accepted_count
        ):
            end = min(end, allowed_count)
        solved_count = min(end, *(state.accepted_count for state in states))
        if should_stop and should_stop(
            solved_count, lambda points: [state.get_eta(points) for state in states]
        ):
            end = solved_count
        if not (unfinished := [state for state in states if state.accepted_count < end]):
            return _warn_if_unconverged(
                [state.build_path().take_first_points(end) for state in states]
            )
        _advance_paths(problem.design, unfinished, end)


def _advance_paths(design: Design, states: list[_FoldPathState], end: int) -> None:
    """Solve and check the next segment of each of `states`, stopping before point `end`."""
    entry_count = design.columns.size
    sketches = map_parallel(lambda state: state.solve_next_segment(end), states, entry_count)
    products = design.compute_gradients(
        np.concatenate([fold_sketch.basis for fold_sketch in sketches])
    )
    offsets = [0, *accumulate(len(fold_sketch.basis) for fold_sketch in sketches)]
    map_parallel(
        lambda index: states[index].check_segment(sketches[index], products, offsets[index]),
        range(len(states)),
        entry_count,
    )


def refine_path(
    problem: Problem,
    rows: Mask,
    penalties: PenaltyPath,
    start: SolutionPath,
    tolerance: float = DEFAULT_TOLERANCE,
) -> SolutionPath:
    """Descend from each point of `start` under the BRIDGE penalty, where zero groups stay zero.

    The penalty is weak enough that the fit can diverge on separable data. The path then ends there.
    """
    design, task = problem.design, problem.build_task(rows, penalties)
    used, selected = start.values.any(axis=0), np.zeros(len(task.unit), bool)
    selected[start.support[used]] = True
    members = _expand_to_groups(selected, task, penalties)
    beta = _embed_values(members, [(start.support[used], start.values[:, used])], len(selected))
    grid = problem.build_penalty_grid(rows, penalties)[: len(start)]
    penalty_kind = penalties.kind.value
    intercept = start.intercept.copy()
    segment = solve_path_segment(
        design, task, penalty_kind, grid, members, beta, intercept, tolerance
    )
    return _warn_if_unconverged([_concatenate_segments(design, [(members, segment)])])[0]


class _FoldPathState:
    """The solver's state along the path of one fold."""

    def __init__(
        self,
        problem: Problem,
        rows: Mask,
        penalties: PenaltyPath,
        null_fit: NullFit,
        tolerance: float,
        is_segmented: bool,
    ):
        self.design = problem.design
        self.penalties = penalties
        self.tolerance = tolerance
        self.penalty_kind = penalties.kind.value
        self.task = problem.build_task(rows, penalties)
        self.grid = problem.build_penalty_grid(rows, penalties)
        self.entry_thresholds = compute_entry_thresholds(self.penalty_kind, self.grid)
        self.segment_stops = (
            _find_segment_stops(self.entry_thresholds)
            if is_segmented
            else [len(self.grid)] * (len(self.grid) + 1)
        )
        self.accepted_segments: list[tuple[Ints, PathSegment]] = []
        self.accepted_count = 0
        # The last two accepted solutions, and the residual of the last.
        self.beta = np.zeros((2, len(self.task.unit)))
        self.intercept = null_fit.segment.intercept[[0, 0]]
        self.residual = null_fit.segment.residual[0]

        # The null fit is the first segment: it is the solution wherever it passes the KKT check.
        self.members: Ints = np.empty(0, np.int64)
        self.segment = null_fit.segment
        residuals = null_fit.segment.residual[[0, 0]]
        exact_sketch = ResidualSketch(
            residuals, residuals[:1], np.ones((2, 1), np.float32), 0 * residuals
        )
        self.check_segment(exact_sketch, null_fit.gradients, 0)

    def build_path(self) -> SolutionPath:
        """Return the solutions accepted so far."""
        return _concatenate_segments(self.design, self.accepted_segments)

    def get_eta(self, points: slice) -> Floats:
        """Return the linear predictors at accepted `points`, as in `SolutionPath.eta`."""
        eta = np.concatenate([segment.eta for _, segment in self.accepted_segments])
        return self.design.remove_padding(eta[points])

    def solve_next_segment(self, end: int) -> ResidualSketch:
        """Solve the next segment, before point `end`, and return a sketch of its residuals.

        The sketch also holds an extrapolated residual for the last point of the following segment.
        """
        stop = min(self.segment_stops[self.accepted_count], end)
        points = np.maximum(np.arange(self.accepted_count - 2, stop), 0)
        self.members = _expand_to_groups(
            self.candidate_mask | (self.beta[1] != 0), self.task, self.penalties
        )
        beta = np.empty((len(points), len(self.members)))
        intercept = np.empty((len(points), self.intercept.shape[1]))
        beta[:2], intercept[:2] = self.beta[:, self.members], self.intercept
        self.segment = solve_path_segment(
            self.design,
            self.task,
            self.penalty_kind,
            self.grid[points],
            self.members,
            beta,
            intercept,
            self.tolerance,
        )
        residuals = np.concatenate([self.segment.residual, [self._extrapolate_residual()]])
        if self.design.columns.size <= _MIN_SKETCH_ENTRY_COUNT or self.penalties.groups is not None:
            return compute_sketch(residuals, max_error=0.0)
        column_norm = np.sqrt(self.design.column_square_sums.mean()) or 1.0
        max_gradient_error = _SKETCH_ERROR_FRACTION * self.entry_thresholds[stop - 1]
        return compute_sketch(residuals, max_gradient_error / column_norm)

    def check_segment(self, residual_sketch: ResidualSketch, products: Floats, offset: int) -> None:
        """Accept the solutions that are optimal on all genes, and select the next working set.

        `products[:, offset:]` holds the products of the columns with the sketch's basis.
        """
        point_count = len(self.segment.beta)
        self.candidate_mask = np.zeros(len(self.task.unit), bool)
        thresholds = np.empty(point_count + 1)
        thresholds[:-1] = self.entry_thresholds[
            self.accepted_count : self.accepted_count + point_count
        ] * (1 + self.tolerance)
        thresholds[-1] = _CANDIDATE_THRESHOLD_FRACTION * self._get_next_entry_threshold()
        optimal_count = mark_kkt_violations(
            self.design,
            self.task,
            self.penalty_kind,
            float(self.penalties.l1_ratio),
            residual_sketch,
            products,
            offset,
            thresholds,
            self.members,
            self.segment.is_unchecked,
            self.candidate_mask,
        )
        if optimal_count < point_count:  # the working set only grows until a point passes
            self.candidate_mask[self.members] = True
        valid = PathSegment._make(array[:optimal_count] for array in self.segment)
        self.accepted_segments.append((self.members, valid))
        self.accepted_count += len(valid.beta)
        for point in range(len(valid.beta))[-2:]:
            self.beta[0], self.intercept[0] = self.beta[1], self.intercept[1]
            self.beta[1, self.members] = valid.beta[point]
            self.intercept[1] = valid.intercept[point]
            self.residual = valid.residual[point]

    def _extrapolate_residual(self) -> Floats:
        """Extrapolate the residual linearly to the last point of the next segment."""
        residuals = self.segment.residual
        last = self.accepted_count + len(self.segment.residual) - 1
        lag = min(len(residuals), max(len(residuals), _SEGMENT_POINT_COUNT) // 2)
        earlier_residual = residuals[-1 - lag] if lag < len(residuals) else self.residual
        threshold_decrease = self.entry_thresholds[max(last - lag, 0)] - self.entry_thresholds[last]
        step_ratio = (
            (self.entry_thresholds[last] - self._get_next_entry_threshold()) / threshold_decrease
            if threshold_decrease > 0
            else 0.0
        )
        return residuals[-1] + np.float32(min(step_ratio, _SEGMENT_POINT_COUNT)) * (
            residuals[-1] - earlier_residual
        )

    def _get_next_entry_threshold(self) -> float:
        return self.entry_thresholds[
            self.segment_stops[self.accepted_count + len(self.segment.beta)] - 1
        ]


def _find_segment_stops(entry_thresholds: Floats) -> list[int]:
    """Return the stop index of a segment for each start index, including the path's end."""
    cumulative_min = np.minimum.accumulate(entry_thresholds)
    points = np.arange(len(entry_thresholds))
    min_stops, max_stops = (
        np.searchsorted(-cumulative_min, -ratio * cumulative_min, "right")
        for ratio in _SEGMENT_THRESHOLD_RATIOS
    )
    return [
        *np.maximum(min_stops, np.minimum(max_stops, points + _SEGMENT_POINT_COUNT)).tolist(),
        len(entry_thresholds),
    ]


def _expand_to_groups(selected: Mask, task: FitTask, penalties: PenaltyPath) -> Ints:
    """Return the flat indices of all coefficients in the groups of `selected`, sorted by group."""
    if penalties.groups is None:
        return selected.nonzero()[0]
    is_unit_selected = np.zeros(len(task.unit), bool)
    is_unit_selected[task.unit[selected]] = True
    members = np.flatnonzero(is_unit_selected[task.unit])
    return members[np.argsort(task.unit[members], kind="stable")]


def _embed_values(
    superset: Ints, blocks: list[tuple[Ints, Floats]], coefficient_count: int
) -> Floats:
    """Stack the (support, values) `blocks` as (points, superset), with zeros in the added columns.

    Values are (points, support). Supports and `superset` hold indices below `coefficient_count`.
    """
    column_index = np.empty(coefficient_count, np.int64)
    result = np.zeros((sum(len(values) for _, values in blocks), len(superset)))
    column_index[superset] = np.arange(len(superset))
    start = 0
    for support, values in blocks:
        result[start : start + len(values), column_index[support]] = values
        start += len(values)
    return result


def _concatenate_segments(design: Design, segments: list[tuple[Ints, PathSegment]]) -> SolutionPath:
    """Join (working set members, segment) pairs into one path."""
    in_support = np.zeros(design.shape[0] * design.shape[1], bool)
    for members, _ in segments:
        in_support[members] = True
    support = np.flatnonzero(in_support)
    solutions = [segment for _, segment in segments]
    return SolutionPath(
        design.shape,
        support,
        _embed_values(
            support, [(members, segment.beta) for members, segment in segments], len(in_support)
        ),
        np.concatenate([segment.intercept for segment in solutions]),
        design.remove_padding(np.concatenate([segment.eta for segment in solutions])),
        np.concatenate([segment.converged for segment in solutions]),
    )


def _warn_if_unconverged(paths: list[SolutionPath]) -> list[SolutionPath]:
    if failure_count := sum(np.count_nonzero(~path.converged) for path in paths):
        warnings.warn(
            f"The solver did not converge at {failure_count} penalty values. "
            "Standardise the columns of X, or raise the smallest lambda1.",
            ConvergenceWarning,
            stacklevel=3,
        )
    return paths
