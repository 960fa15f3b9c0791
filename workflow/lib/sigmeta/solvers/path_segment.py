"""Consecutive points of a path on one working set, each with a warm start."""

from typing import NamedTuple

import numpy as np

from sigmeta.solvers.design import Design, allocate_aligned_zeros
from sigmeta.solvers.newton import Iterate, allocate_workspace, solve_point
from sigmeta.solvers.penalties import PenaltyKind, get_penalty
from sigmeta.solvers.subproblem import (
    FitTask,
    WorkingSet,
    add_column,
    build_working_set,
    compute_linear_predictor,
)
from sigmeta.utils.arrays import Floats, Ints, Mask
from sigmeta.utils.jit import compile_kernel

_MIN_ROWS_PER_NONZERO = 6  # with fewer rows per nonzero coefficient, a fit is near saturation
# An unconverged fit whose log-odds or log hazards have a larger range is separating the data.
_DIVERGENCE_ETA_RANGE = 15
_MAX_STEP_RATIO = 2  # of consecutive steps in log lambda1, for extrapolation


class PathSegment(NamedTuple):
    """The fields of an `Iterate`, with the points of the path as the first axis."""

    beta: Floats
    intercept: Floats
    eta: Floats
    residual: Floats
    is_unchecked: Mask
    converged: Mask


@compile_kernel
def solve_path_segment(
    design: Design,
    task: FitTask,
    penalty_kind: int,
    grid: Floats,
    members: Ints,
    beta: Floats,
    intercept: Floats,
    tolerance: float,
) -> PathSegment:
    """Solve at each row of `grid`, with all coefficients but `members` fixed at zero.

    `beta` (points, members) and `intercept` (points, intercepts) are updated in place. Under BRIDGE
    each point starts from its row of those, and the segment ends if a fit diverges. Otherwise the
    first two rows are known solutions, which are not returned, and each starting value is
    extrapolated from the two solutions before it.
    """
    working, row_count = build_working_set(design, task, members), len(task.loss_data.y)
    workspace = allocate_workspace(working, task.loss_data, len(design.slot_rows))
    eta = np.zeros((len(grid), row_count))
    residual = allocate_aligned_zeros(eta.size).reshape(len(grid), row_count)
    is_unchecked = np.zeros(beta.shape, np.bool_)
    segment = PathSegment(
        beta, intercept, eta, residual, is_unchecked, np.zeros(len(grid), np.bool_)
    )
    is_bridge = penalty_kind == PenaltyKind.BRIDGE.value
    first = 0 if is_bridge else 2
    for index in range(len(grid)):
        if is_bridge or index < first:
            compute_linear_predictor(working, beta[index], intercept[index], eta[index])
        else:
            step_ratio = (
                0.0 if penalty_kind == PenaltyKind.HALF.value else _compute_step_ratio(grid, index)
            )
            _extrapolate_solution(working, segment, index, step_ratio)
        if index >= first:
            iterate = Iterate(
                beta[index], intercept[index], eta[index], residual[index], is_unchecked[index]
            )
            # Check all zeros at the first point, so that a retried segment makes progress, and near
            # saturation, where gradients change abruptly.
            check_all_zeros = (
                index == first
                or _MIN_ROWS_PER_NONZERO * int(np.count_nonzero(beta[index])) > row_count
            )
            segment.converged[index] = solve_point(
                working,
                task.loss_data,
                get_penalty(penalty_kind, grid, index),
                iterate,
                tolerance,
                workspace,
                check_all_zeros,
            )
            if (
                is_bridge
                and not segment.converged[index]
                and _compute_range(eta[index]) > _DIVERGENCE_ETA_RANGE
            ):
                return _select_points(segment, first, index)
    return _select_points(segment, first, len(grid))


@compile_kernel
def _compute_step_ratio(grid: Floats, index: int) -> float:
    """Return this step in log lambda1 divided by the previous one; 0 if unfit for extrapolation."""
    step_ratio = np.log(grid[index - 1, 0] / grid[index, 0]) / np.log(
        grid[index - 2, 0] / grid[index - 1, 0]
    )
    return step_ratio if 0 < step_ratio < _MAX_STEP_RATIO else 0.0


@compile_kernel
def _extrapolate_solution(
    working_set: WorkingSet, segment: PathSegment, index: int, step_ratio: float
) -> None:
    for values in (segment.beta, segment.intercept, segment.eta):
        for k in range(values.shape[1]):
            values[index, k] = values[index - 1, k] + step_ratio * (
                values[index - 1, k] - values[index - 2, k]
            )
    # Clip coefficients that cross zero. Only their columns need to be read.
    for k in range(segment.beta.shape[1]):
        if segment.beta[index, k] != 0 and segment.beta[index, k] * segment.beta[index - 1, k] <= 0:
            add_column(working_set, k, -segment.beta[index, k], segment.eta[index])
            segment.beta[index, k] = 0


@compile_kernel
def _compute_range(values: Floats) -> float:
    minimum = maximum = values[0]
    for value in values:
        minimum, maximum = min(minimum, value), max(maximum, value)
    return maximum - minimum


@compile_kernel
def _select_points(segment: PathSegment, start: int, stop: int) -> PathSegment:
    beta, intercept, eta, residual, is_unchecked, converged = segment
    points = slice(start, stop)
    return PathSegment(
        beta[points],
        intercept[points],
        eta[points],
        residual[points],
        is_unchecked[points],
        converged[points],
    )
