"""Block coordinate descent on a quadratic model, under the SPARSE_GROUP penalty."""

import numpy as np

from sigmeta.solvers.batches import (
    BATCH_SIZE,
    add_batch_columns,
    make_batch,
)
from sigmeta.solvers.column_products import list_batch_indices
from sigmeta.solvers.penalties import (
    Penalty,
    compute_group_update,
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
from sigmeta.utils.arrays import Floats, Ints
from sigmeta.utils.jit import compile_kernel

_MIN_CURVATURE_RATIO = 0.1  # the curvature along a group's step, divided by the diagonal's
_MAX_CURVATURE_EXCESS = 1.5  # observed / assumed curvature above which a group's step is retried


@compile_kernel
def update_groups(
    working_set: WorkingSet,
    model: QuadraticModel,
    penalty: Penalty,
    units: Ints,
    total_step: Step,
    buffers: TrialBuffers,
) -> float:
    """Update each group of `units` once, and return the largest KKT violation corrected.

    An update is retried if the curvature along it is much larger than was assumed.
    """
    beta, curvature, violation = total_step.beta, model.curvature, 0.0
    step, gradient, curvature_ratio = buffers.step, buffers.gradient, buffers.curvature_ratio
    for unit in units:
        first, end = working_set.edges[unit], working_set.edges[unit + 1]
        _set_group_gradients(working_set, model, total_step, first, end, buffers)
        while True:
            assumed_ratio, weight = curvature_ratio[unit], working_set.l1_weight[first]
            compute_group_update(
                penalty, first, end, beta, gradient, curvature, assumed_ratio, weight, step.beta
            )
            diagonal = max_violation = 0.0
            for k in range(first, end):
                change = step.beta[k] - beta[k]
                diagonal += curvature[k] * change**2
                max_violation = max(max_violation, curvature[k] * abs(change))
            if diagonal == 0:
                break
            _set_group_step(working_set, model, first, end, beta, step)
            # The ratio of a Hessian to its diagonal is at most its dimension.
            observed_ratio = min(
                _compute_directional_curvature(working_set, model, first, end, beta, step)
                / diagonal,
                end - first,
            )
            curvature_ratio[unit] = max(observed_ratio, assumed_ratio / 2, _MIN_CURVATURE_RATIO)
            if not observed_ratio > _MAX_CURVATURE_EXCESS * assumed_ratio:
                for i in range(len(step.eta)):
                    total_step.eta[i] += step.eta[i]
                for i in range(len(step.intercept_change)):
                    total_step.intercept_change[i] += step.intercept_change[i]
                for k in range(first, end):
                    beta[k] = step.beta[k]
                violation = max(violation, max_violation * assumed_ratio)
                break
    return violation


@compile_kernel
def _find_batches_end(working_set: WorkingSet, first: int, end: int) -> int:
    """Return the end of the full batches in the group of coefficients from `first` to `end`."""
    has_one_slot = working_set.slot[first] == working_set.slot[end - 1]
    return int(np.int64(end - (end - first) % BATCH_SIZE if has_one_slot else first))


@compile_kernel
def _set_group_gradients(
    working_set: WorkingSet,
    model: QuadraticModel,
    step: Step,
    first: int,
    end: int,
    buffers: TrialBuffers,
) -> None:
    """Set `buffers.gradient[first:end]` to the model's negative gradient after `step`."""
    gradient, batches_end = buffers.gradient, _find_batches_end(working_set, first, end)
    for start in range(np.int64(first), batches_end, BATCH_SIZE):
        batch = make_batch(working_set, list_batch_indices(start, batches_end))
        products, _ = compute_batch_hessian_products(working_set, model, batch, step, buffers.ones)
        a, b, c, d = batch.members
        gradient[a], gradient[b], gradient[c], gradient[d] = products
    for k in range(np.uint64(batches_end), np.uint64(end)):
        start_row, stop_row = working_set.rows[k, 0], working_set.rows[k, 1]
        if len(model.hessian_columns):
            gradient[k] = compute_column_dot(
                model.hessian_columns, k, start_row, stop_row, step.eta
            )
        else:
            gradient[k] = _compute_weighted_dot(
                working_set.columns,
                working_set.gene[k],
                start_row,
                stop_row,
                working_set.offset[k],
                model.row_curvature,
                step.eta,
            )
    for k in range(first, end):
        gradient[k] = compute_gradient(working_set, model, step, k, gradient[k])


@compile_kernel
def _set_group_step(
    working_set: WorkingSet,
    model: QuadraticModel,
    first: int,
    end: int,
    old_beta: Floats,
    step: Step,
) -> None:
    """Complete `step`, whose `beta[first:end]` holds the group's new coefficients."""
    beta, mean, batches_end = step.beta, model.mean, _find_batches_end(working_set, first, end)
    clear_step(step)
    for start in range(np.int64(first), batches_end, BATCH_SIZE):
        batch = make_batch(working_set, list_batch_indices(start, batches_end))
        a, b, c, d = batch.members
        changes = (
            beta[a] - old_beta[a],
            beta[b] - old_beta[b],
            beta[c] - old_beta[c],
            beta[d] - old_beta[d],
        )
        add_batch_columns(working_set.columns, batch, changes, step.eta)
        step.intercept_change[working_set.intercept[a]] -= (
            changes[0] * mean[a]
            + changes[1] * mean[b]
            + changes[2] * mean[c]
            + changes[3] * mean[d]
        )
    for k in range(np.uint64(batches_end), np.uint64(end)):
        if step.beta[k] != old_beta[k]:
            add_coefficient_change(working_set, model, k, step.beta[k] - old_beta[k], step)


@compile_kernel
def _compute_directional_curvature(
    working_set: WorkingSet,
    model: QuadraticModel,
    first: int,
    end: int,
    old_beta: Floats,
    step: Step,
) -> float:
    """Return the curvature along `step` from `old_beta`, for coefficients `first` to `end`."""
    is_diagonal = len(model.hessian_columns) == 0
    total = compute_hessian_product(model, step, step) * is_diagonal
    for k in range(first, first if is_diagonal else end):
        hessian_product = compute_column_dot(
            model.hessian_columns, k, working_set.rows[k, 0], working_set.rows[k, 1], step.eta
        )
        total += (step.beta[k] - old_beta[k]) * hessian_product
    return total


@compile_kernel
def _compute_weighted_dot(
    columns: Floats, gene: int, start: int, stop: int, offset: int, weight: Floats, values: Floats
) -> np.float32:
    total = np.float32(0)
    for i in range(start, stop):
        total += columns[gene, i] * weight[offset + i] * values[offset + i]
    return total
