"""Penalty functions: their values, and the proximal update of one unit of coefficients.

A *unit* is one coefficient or, under a grouped penalty, one group. A unit's coefficients are
adjacent in an array, and `edges` holds each unit's start index and the last unit's stop index.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from sigmeta.utils.arrays import Floats, Ints
from sigmeta.utils.jit import compile_kernel

# Newton's method for a group's norm, in `compute_group_update`.
_MAX_NORM_ITERATIONS, _NORM_TOLERANCE = 30, 1e-6


class PenaltyKind(IntEnum):
    """The term that lambda1 multiplies, for a unit of L1 weight w.

    Any kind may add the ridge term lambda2 v b^2 / 2, where v is the L2 weight.
    """

    L1 = 0  # w |b|
    HALF = 1  # sqrt|b|
    SPARSE_GROUP = 2  # l1_ratio ||b||_1 + (1 - l1_ratio) w ||b||_2
    BRIDGE = 3  # w sqrt(||b||_1)


class Penalty(NamedTuple):
    """A penalty at one point of a path."""

    kind: int
    lambda1: float
    lambda2: float
    l1_ratio: float  # of SPARSE_GROUP
    curvature_bound: float  # for HALF: an upper bound on the loss's second derivatives


@compile_kernel
def get_penalty(kind: int, grid: Floats, index: int) -> Penalty:
    """Return the penalty whose numeric fields are row `index` of `grid` (points, 4)."""
    return Penalty(kind, grid[index, 0], grid[index, 1], grid[index, 2], grid[index, 3])


@compile_kernel
def compute_entry_threshold(penalty: Penalty) -> float:
    """Return the gradient magnitude above which a zero coefficient of weight 1 becomes nonzero."""
    if penalty.kind == PenaltyKind.HALF.value:
        return 1.5 * np.cbrt((penalty.curvature_bound + penalty.lambda2) * penalty.lambda1**2)
    return np.inf if penalty.kind == PenaltyKind.BRIDGE.value else penalty.lambda1


@compile_kernel
def split_entry_threshold(
    kind: int, entry_threshold: float, l1_ratio: float, weight: float
) -> tuple[float, float]:
    """Return the elementwise threshold and the group threshold of a unit.

    A zero unit becomes nonzero if the L2 norm of its gradient, soft-thresholded by the first,
    exceeds the second.
    """
    if kind == PenaltyKind.SPARSE_GROUP.value:
        return entry_threshold * l1_ratio, entry_threshold * (1 - l1_ratio) * weight
    return entry_threshold * weight, 0.0


@compile_kernel
def evaluate_penalty(
    penalty: Penalty, beta: Floats, l1_weight: Floats, l2_weight: Floats, edges: Ints
) -> float:
    """Return the penalty at `beta`, including its ridge term."""
    sparse_term = ridge_term = 0.0
    for unit in range(len(edges) - 1):
        l1_norm, squares, weight = 0.0, 0.0, l1_weight[edges[unit]]
        for k in range(edges[unit], edges[unit + 1]):
            l1_norm += abs(beta[k])
            squares += beta[k] ** 2
            ridge_term += l2_weight[k] * beta[k] ** 2
        if penalty.kind == PenaltyKind.L1.value:
            sparse_term += weight * l1_norm
        elif penalty.kind == PenaltyKind.SPARSE_GROUP.value:
            sparse_term += penalty.l1_ratio * l1_norm + (1 - penalty.l1_ratio) * weight * np.sqrt(
                squares
            )
        else:
            sparse_term += weight * np.sqrt(l1_norm)
    return penalty.lambda1 * sparse_term + penalty.lambda2 * ridge_term / 2


@compile_kernel
def apply_soft_threshold(z: float, threshold: float) -> float:
    """Return `z` moved toward 0 by `threshold`, or 0 if its magnitude is smaller."""
    return z - min(max(z, -threshold), threshold)


@compile_kernel
def apply_half_threshold(z: float, t: float) -> float:
    """Return the global minimiser over b of (b - z)^2 / 2 + t sqrt|b|."""
    if abs(z) ** 3 <= 1.5**3 * t * t:
        return 0.0
    angle = np.arccos(t / 4 * (abs(z) / 3) ** -1.5)
    return 2 / 3 * z * (1 + np.cos(2 / 3 * (np.pi - angle)))


@compile_kernel
def compute_l1_slope(penalty: Penalty, weight: float, l1_norm: float) -> float:
    """Return the derivative of a unit's penalty in its `l1_norm`, for any kind but SPARSE_GROUP."""
    slope = penalty.lambda1 * weight
    if penalty.kind != PenaltyKind.L1.value:
        slope = slope / (2 * np.sqrt(l1_norm)) if l1_norm > 0 else np.inf
    return slope


@compile_kernel
def compute_coordinate_update(
    penalty: Penalty,
    b: float,
    gradient: float,
    curvature: float,
    ridge: float,
    weight: float,
    l1_norm: float,
) -> float:
    """Return the next value of coefficient `b`, under any penalty kind but SPARSE_GROUP.

    `gradient` is the negative gradient of the loss, and `l1_norm` is that of the unit of `b`. A
    square root is replaced by its tangent, which gives a weighted lasso update. Under HALF, updates
    to and from zero use the curvature bound, which guarantees descent.
    """
    if penalty.kind == PenaltyKind.HALF.value:
        bound = penalty.curvature_bound + ridge
        z = (penalty.curvature_bound * b + gradient) / bound
        t = penalty.lambda1 / bound
        if b == 0 or abs(z) ** 3 <= 1.5**3 * t * t:
            return apply_half_threshold(z, t)
    slope = compute_l1_slope(penalty, weight, l1_norm)
    return apply_soft_threshold(curvature * b + gradient, slope) / (curvature + ridge)


@compile_kernel
def compute_group_update(
    penalty: Penalty,
    first: int,
    end: int,
    beta: Floats,
    gradient: Floats,
    curvature: Floats,
    curvature_ratio: float,
    weight: float,
    out: Floats,
) -> None:
    """Write the update of the unit `beta[first:end]` under SPARSE_GROUP to `out[first:end]`.

    The Hessian is approximated by `curvature_ratio` times its diagonal, `curvature`.
    """
    threshold, group_threshold = split_entry_threshold(
        penalty.kind, penalty.lambda1, penalty.l1_ratio, weight
    )
    squares = max_curvature = 0.0
    for k in range(first, end):
        out[k] = apply_soft_threshold(
            curvature_ratio * curvature[k] * beta[k] + gradient[k], threshold
        )
        squares += out[k] ** 2
        max_curvature = max(max_curvature, curvature_ratio * curvature[k] + penalty.lambda2)

    # The new norm solves sum (z / (h norm + group_threshold))^2 = 1. Newton's method converges to
    # it from below.
    norm = max(np.sqrt(squares) - group_threshold, 0.0) / max_curvature
    for _ in range(_MAX_NORM_ITERATIONS if group_threshold and norm else 0):
        total = slope = 0.0
        for k in range(first, end):
            h = curvature_ratio * curvature[k] + penalty.lambda2
            term = (out[k] / (h * norm + group_threshold)) ** 2
            total += term
            slope += term * h / (h * norm + group_threshold)
        norm += total * (np.sqrt(total) - 1) / slope
        if total < 1 + _NORM_TOLERANCE:
            break
    for k in range(first, end):
        out[k] = (
            out[k] / (curvature_ratio * curvature[k] + penalty.lambda2 + group_threshold / norm)
            if norm
            else 0.0
        )
