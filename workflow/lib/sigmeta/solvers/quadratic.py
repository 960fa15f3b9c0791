"""Coordinate descent on a penalised quadratic model of the loss: the solver's inner loop.

In the kernels that a sweep calls, an early return or a variable tuple index can make Numba count
references to every array argument, which takes a sixth of a small problem's time.
"""

import numpy as np

from sigmeta.solvers.batches import (
    add_batch_columns,
    fill_batches,
    get_batch,
)
from sigmeta.solvers.group_updates import update_groups
from sigmeta.solvers.penalties import (
    Penalty,
    PenaltyKind,
    compute_coordinate_update,
    compute_group_update,
    compute_l1_slope,
)
from sigmeta.solvers.quadratic_model import (
    QuadraticModel,
    Step,
    TrialBuffers,
    add_coefficient_change,
    clear_step,
    compute_batch_hessian_products,
    compute_gradient,
    compute_hessian_product,
)
from sigmeta.solvers.subproblem import WorkingSet, compute_column_dot
from sigmeta.utils.arrays import Array, Floats, Ints
from sigmeta.utils.jit import compile_kernel

_MAX_SWEEPS, _UNACCELERATED_SWEEP_COUNT = 2000, 3


@compile_kernel
def minimise_quadratic(
    working_set: WorkingSet,
    model: QuadraticModel,
    penalty: Penalty,
    indices: Ints,
    tolerance: float,
    total_step: Step,
    buffers: TrialBuffers,
) -> None:
    """Minimise the penalised `model` over `indices`, and write the result to `total_step`.

    `indices` lists groups under SPARSE_GROUP, and otherwise coefficients. It is shuffled in place.
    Sweeps stop once no update corrects a KKT violation above `tolerance`.
    """
    for k in range(len(total_step.beta)):
        total_step.beta[k] = model.origin[k]
    clear_step(total_step)
    is_accelerated = penalty.kind in (PenaltyKind.L1.value, PenaltyKind.BRIDGE.value)
    for sweep in range(_MAX_SWEEPS):
        # Among correlated genes a fixed order needs up to fifty times as many sweeps.
        _shuffle_indices(indices, sweep)
        if penalty.kind == PenaltyKind.SPARSE_GROUP.value:
            violation = update_groups(working_set, model, penalty, indices, total_step, buffers)
        else:
            violation = _update_coordinates(
                working_set, model, penalty, indices, total_step, buffers
            )
        if violation <= tolerance:
            break
        if is_accelerated and sweep >= _UNACCELERATED_SWEEP_COUNT - 2:
            previous_beta = buffers.previous_betas[sweep % 2]
            if sweep >= _UNACCELERATED_SWEEP_COUNT:
                _take_partan_step(
                    working_set, model, penalty, indices, total_step, previous_beta, buffers
                )
            for k in indices:
                previous_beta[k] = total_step.beta[k]


@compile_kernel
def compute_origin_violation(
    working_set: WorkingSet, model: QuadraticModel, penalty: Penalty, units: Ints, new_beta: Floats
) -> float:
    """Return the largest KKT violation at `model.origin`, in gradient units.

    `new_beta` is overwritten.
    """
    beta, curvature, violation = model.origin, model.curvature, 0.0
    for unit in units:
        first, end = working_set.edges[unit], working_set.edges[unit + 1]
        if penalty.kind == PenaltyKind.SPARSE_GROUP.value:
            weight = working_set.l1_weight[first]
            compute_group_update(
                penalty, first, end, beta, model.gradient, curvature, 1.0, weight, new_beta
            )
        l1_norm = compute_l1_norm(beta, first, end)
        for k in range(first, end):
            ridge, weight = penalty.lambda2 * working_set.l2_weight[k], working_set.l1_weight[k]
            if penalty.kind != PenaltyKind.SPARSE_GROUP.value:
                new_beta[k] = compute_coordinate_update(
                    penalty, beta[k], model.gradient[k], curvature[k], ridge, weight, l1_norm
                )
            violation = max(violation, abs(new_beta[k] - beta[k]) * (curvature[k] + ridge))
    return violation


@compile_kernel
def _update_coordinates(
    working_set: WorkingSet,
    model: QuadraticModel,
    penalty: Penalty,
    coefficients: Ints,
    total_step: Step,
    buffers: TrialBuffers,
) -> float:
    """Update each of `coefficients` once, and return the largest KKT violation corrected.

    Within a batch, products of the columns correct each gradient for the updates before it.
    """
    beta, l1_norms, violation = total_step.beta, buffers.l1_norms, 0.0
    for k in coefficients:
        l1_norms[working_set.unit[k]] = 0
    for k in coefficients:
        l1_norms[working_set.unit[k]] += abs(beta[k])
    for batch_index in range(fill_batches(working_set.slot, coefficients, buffers.batches)):
        batch = get_batch(working_set, buffers.batches, batch_index)
        (a_eta, b_eta, c_eta, d_eta), (b_a, c_a, c_b, d_a, d_b, d_c) = (
            compute_batch_hessian_products(working_set, model, batch, total_step, buffers.ones)
        )
        (a, b, c, d), state = batch.members, (working_set, model, penalty, total_step, l1_norms)
        # A copy that pads the batch is updated again, which is a valid coordinate step.
        change_a, violation = _update_coefficient(*state, a, a_eta, violation)
        change_b, violation = _update_coefficient(*state, b, b_eta + b_a * change_a, violation)
        c_eta += c_a * change_a + c_b * change_b
        change_c, violation = _update_coefficient(*state, c, c_eta, violation)
        d_eta += d_a * change_a + d_b * change_b + d_c * change_c
        change_d, violation = _update_coefficient(*state, d, d_eta, violation)
        changes = change_a, change_b, change_c, change_d
        add_batch_columns(working_set.columns, batch, changes, total_step.eta)
    return violation


@compile_kernel
def _update_coefficient(
    working_set: WorkingSet,
    model: QuadraticModel,
    penalty: Penalty,
    step: Step,
    l1_norms: Floats,
    k: int,
    hessian_product: float | np.float32,
    violation: float,
) -> tuple[float, float]:
    """Update coefficient `k` in `step` and `l1_norms`, but not `step.eta`.

    Return its change, and the larger of `violation` and the KKT violation corrected.
    """
    gradient = compute_gradient(working_set, model, step, k, hessian_product)
    value, curvature, unit = step.beta[k], model.curvature[k], working_set.unit[k]
    ridge, weight = penalty.lambda2 * working_set.l2_weight[k], working_set.l1_weight[k]
    step.beta[k] = new_value = compute_coordinate_update(
        penalty, value, gradient, curvature, ridge, weight, l1_norms[unit]
    )
    change = new_value - value
    l1_norms[unit] += abs(new_value) - abs(value)
    step.intercept_change[working_set.intercept[k]] -= change * model.mean[k]
    return change, max(violation, abs(change) * (curvature + ridge))


@compile_kernel
def _take_partan_step(
    working_set: WorkingSet,
    model: QuadraticModel,
    penalty: Penalty,
    coefficients: Ints,
    total_step: Step,
    previous_beta: Floats,
    buffers: TrialBuffers,
) -> None:
    """Extrapolate along the last two sweeps' direction, to the minimum or the first zero crossing.

    This is the method of parallel tangents (PARTAN), which accelerates an ill-conditioned problem
    as conjugate gradients do. Under BRIDGE it minimises the penalty's tangent, an upper bound.
    """
    step = buffers.step
    clear_step(step)
    beta = total_step.beta
    change = step.beta
    slope = 0.0
    curvature = 0.0
    max_length = np.inf
    for k in coefficients:
        change[k] = beta[k] - previous_beta[k] if beta[k] != 0 else 0.0
        if change[k] != 0:
            add_coefficient_change(working_set, model, k, change[k], step)
            ridge = penalty.lambda2 * working_set.l2_weight[k]
            l1_norm = buffers.l1_norms[working_set.unit[k]]
            l1_slope = compute_l1_slope(penalty, working_set.l1_weight[k], l1_norm)
            penalty_gradient = ridge * beta[k] + np.sign(beta[k]) * l1_slope
            slope += (model.gradient[k] - penalty_gradient) * change[k]
            curvature += ridge * change[k] ** 2
            if change[k] * beta[k] < 0:
                max_length = min(max_length, -beta[k] / change[k])
    is_diagonal = len(model.hessian_columns) == 0
    slope -= compute_hessian_product(model, step, total_step) * is_diagonal
    curvature += compute_hessian_product(model, step, step) * is_diagonal
    for index in range(0 if is_diagonal else len(coefficients)):
        k = coefficients[index]
        start, stop = working_set.rows[k, 0], working_set.rows[k, 1]
        slope -= change[k] * compute_column_dot(
            model.hessian_columns, k, start, stop, total_step.eta
        )
        curvature += change[k] * compute_column_dot(model.hessian_columns, k, start, stop, step.eta)
    length = min(slope / curvature, max_length) if slope > 0 and curvature > 0 else 0.0
    for k in coefficients:
        new_value = beta[k] + length * change[k]
        beta[k] = new_value if new_value * beta[k] > 0 else 0.0
    for i in range(len(step.eta)):
        total_step.eta[i] += np.float32(length) * step.eta[i]
    for i in range(len(step.intercept_change)):
        total_step.intercept_change[i] += length * step.intercept_change[i]


@compile_kernel
def compute_l1_norm(beta: Floats, start: int, stop: int) -> float:
    """Return the L1 norm of `beta[start:stop]`, which must not be empty."""
    total = abs(beta[start])
    for k in range(start + 1, stop):
        total += abs(beta[k])
    return total


@compile_kernel
def _shuffle_indices(order: Array, seed: int) -> None:
    """Shuffle `order` by Fisher-Yates with a local generator, independent of global state."""
    state = np.uint64(seed)
    for last in range(len(order) - 1, 0, -1):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = (state >> np.uint64(32)) * np.uint64(last + 1) >> np.uint64(32)
        order[last], order[other] = order[other], order[last]
