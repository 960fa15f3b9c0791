"""Proximal Newton steps on a working set, at one point of a path."""

from typing import NamedTuple

import numpy as np

from sigmeta.solvers.batches import (
    BATCH_SIZE,
    BatchBuffers,
    allocate_batches,
    compute_batch_moments,
    fill_batches,
    get_batch,
)
from sigmeta.solvers.design import allocate_aligned_zeros
from sigmeta.solvers.losses import Loss, LossData, expand_loss, subtract_cox_coupling
from sigmeta.solvers.penalties import (
    Penalty,
    PenaltyKind,
    compute_entry_threshold,
    evaluate_penalty,
    split_entry_threshold,
)
from sigmeta.solvers.quadratic import (
    compute_l1_norm,
    compute_origin_violation,
    minimise_quadratic,
)
from sigmeta.solvers.quadratic_model import QuadraticModel, Step, TrialBuffers
from sigmeta.solvers.subproblem import WorkingSet
from sigmeta.utils.arrays import Floats, Ints, Mask
from sigmeta.utils.jit import compile_kernel

_MAX_STEPS = 1000
_COX_DIAGONAL_STEP_COUNT = 3  # Cox steps before the more expensive full Hessian is used
_FLOAT32_RELATIVE_ERROR = 3e-7  # of a sum, relative to the sum of its terms' magnitudes
_MIN_DAMPING = 1e-6
_MIN_RETRY_DAMPING = 0.005  # after a rejected step
_DAMPING_FACTOR = 4  # multiplies the damping after a rejected step, and divides it otherwise
_MAX_OBJECTIVE_INCREASE = 1e-8  # relative, for a step to be accepted
# Convergence requires a gradient's rounding error to be within one of these limits. The first is
# relative to the penalty's gradient.
_MAX_RELATIVE_ROUNDING, _MAX_ABSOLUTE_ROUNDING = 0.1, 1e-5
_MIN_CURVATURE = 1e-30  # positive, since updates divide by it
_MIN_COX_CURVATURE_FRACTION = 1e-3  # of the curvature under the Hessian's diagonal term
_RECHECK_MARGIN = 0.02  # fraction of lambda1 by which a zero is rechecked before it could enter
# A quadratic model is solved to the larger of these fractions of the tolerance and the violation.
_INNER_TOLERANCE_FRACTION, _FORCING_FRACTION = 0.9, 0.3


class Iterate(NamedTuple):
    """The current estimate of the solution at one point of a path."""

    beta: Floats  # on the working set
    intercept: Floats
    eta: Floats  # on all rows, including held-out ones
    residual: Floats
    is_unchecked: Mask  # skipped zero coefficients, which `mark_kkt_violations` must check


class SolverWorkspace(NamedTuple):
    """Buffers for the Newton steps, allocated once for all the points solved on a working set."""

    model: QuadraticModel
    step: Step
    trial: TrialBuffers
    units: Ints
    coefficients: Ints
    intercept_gradient: Floats  # the negative gradient of the loss in each intercept
    eta: Floats
    recheck_lambda1: Floats  # per coefficient, the lambda1 above which it is assumed to stay zero


@compile_kernel
def allocate_workspace(
    working_set: WorkingSet, loss_data: LossData, slot_count: int
) -> SolverWorkspace:
    """Allocate the buffers that `solve_point` needs for `working_set`."""
    coefficient_count = len(working_set.gene)
    row_count = len(loss_data.y)
    intercept_count = len(working_set.intercept_rows)
    # The rows are indexed, since unpacking would hide from Numba that they are contiguous.
    by_coefficient, by_intercept = np.zeros((7, coefficient_count)), np.zeros((4, intercept_count))
    by_row = allocate_aligned_zeros(3 * row_count).reshape(3, row_count)
    hessian_columns = allocate_aligned_zeros(
        coefficient_count * row_count if loss_data.loss == Loss.COX.value else 0
    ).reshape(-1, row_count)
    return SolverWorkspace(
        QuadraticModel(
            by_coefficient[0],
            by_coefficient[1],
            by_coefficient[2],
            by_coefficient[3],
            by_intercept[0],
            by_row[0],
            hessian_columns,
        ),
        Step(by_coefficient[4], by_row[1], by_intercept[1]),
        TrialBuffers(
            Step(by_coefficient[5], by_row[2], by_intercept[2]),
            by_coefficient[6],
            np.ones(coefficient_count),
            np.zeros((2, coefficient_count)),
            np.zeros(coefficient_count),
            allocate_batches(coefficient_count, slot_count),
            np.ones(row_count, np.float32),
        ),
        np.zeros(coefficient_count, np.uint32),
        np.zeros(coefficient_count, np.uint32),
        by_intercept[3],
        np.zeros(row_count),
        np.full(coefficient_count, np.inf),
    )


@compile_kernel
def solve_point(
    working_set: WorkingSet,
    loss_data: LossData,
    penalty: Penalty,
    iterate: Iterate,
    tolerance: float,
    workspace: SolverWorkspace,
    check_all_zeros: bool,
) -> bool:
    """Update `iterate` in place to the optimum on the working set; return whether it converged.

    `tolerance` is relative to the magnitude of the penalty's gradient. Unless `check_all_zeros`, it
    skips zero coefficients that were far below their entry threshold when last checked.
    """
    beta, intercept, eta, residual, _ = iterate
    full_model = QuadraticModel(beta, *workspace.model[1:])
    model = QuadraticModel(*full_model[:-1], full_model.hessian_columns[:0])
    newton_step = workspace.step
    curvature = model.row_curvature
    intercept_gradient = workspace.intercept_gradient
    weights = working_set.l1_weight, working_set.l2_weight, working_set.edges
    objective = expand_loss(loss_data, eta, residual, curvature)
    objective += evaluate_penalty(penalty, beta, *weights)
    damping = _MIN_DAMPING

    for iteration in range(_MAX_STEPS):
        for i in range(len(eta)):
            curvature[i] += damping * loss_data.weight[i]
        for k in range(len(beta) if check_all_zeros else 0):
            workspace.recheck_lambda1[k] = np.inf
        unit_count, mean_magnitude, rounding_error = _build_quadratic_model(
            working_set, penalty, iterate, model, workspace
        )
        units = workspace.units[:unit_count]
        scale = penalty.lambda1 + penalty.lambda2 * mean_magnitude
        max_violation = max(tolerance * scale, rounding_error)
        violation = compute_origin_violation(working_set, model, penalty, units, newton_step.beta)
        for k in range(len(intercept)):
            violation = max(violation, abs(intercept_gradient[k]))
        if violation <= max_violation:
            # With columns far from zero, rounding error can exceed the penalty's gradient, and then
            # optimality is not established.
            return rounding_error <= max(_MAX_RELATIVE_ROUNDING * scale, _MAX_ABSOLUTE_ROUNDING)

        coefficients = _list_active_coefficients(working_set, penalty, units, beta, workspace)
        indices = units if penalty.kind == PenaltyKind.SPARSE_GROUP.value else coefficients
        if loss_data.loss == Loss.COX.value and iteration >= _COX_DIAGONAL_STEP_COUNT:
            model = full_model
            _set_full_cox_hessian(working_set, loss_data, model, coefficients, eta)
        inner_tolerance = max(
            _INNER_TOLERANCE_FRACTION * max_violation, _FORCING_FRACTION * violation
        )
        minimise_quadratic(
            working_set, model, penalty, indices, inner_tolerance, newton_step, workspace.trial
        )
        for k in range(len(intercept)):
            newton_step.intercept_change[k] += intercept_gradient[k] / model.intercept_curvature[k]
            for i in range(working_set.intercept_rows[k, 0], working_set.intercept_rows[k, 1]):
                workspace.eta[i] = eta[i] + newton_step.eta[i] + newton_step.intercept_change[k]
        trial_objective = expand_loss(loss_data, workspace.eta, residual, curvature)
        trial_objective += evaluate_penalty(penalty, newton_step.beta, *weights)
        # A step that increases the objective is retried with more damping. Unlike a line search,
        # this also works for the concave penalties.
        if not trial_objective <= objective * (1 + _MAX_OBJECTIVE_INCREASE):
            damping = max(_DAMPING_FACTOR * damping, _MIN_RETRY_DAMPING)
            expand_loss(loss_data, eta, residual, curvature)
            continue
        objective, damping = trial_objective, max(damping / _DAMPING_FACTOR, _MIN_DAMPING)
        for k in range(len(beta)):
            beta[k] = newton_step.beta[k]
        for k in range(len(intercept)):
            intercept[k] += newton_step.intercept_change[k]
        for i in range(len(eta)):
            eta[i] = workspace.eta[i]
    return False


@compile_kernel
def _build_quadratic_model(
    working_set: WorkingSet,
    penalty: Penalty,
    iterate: Iterate,
    model: QuadraticModel,
    workspace: SolverWorkspace,
) -> tuple[int, float, float]:
    """Fill in `model`, and list in `workspace.units` the units that are nonzero or violate KKT.

    Return their count, their coefficients' mean magnitude, and the rounding error of a gradient.
    """
    intercept_gradient = workspace.intercept_gradient
    intercept_curvature = model.intercept_curvature
    weight = model.row_curvature
    residual, residual_norm = iterate.residual, 0.0
    for k in range(len(intercept_curvature)):
        total = curvature = 0.0
        for i in range(working_set.intercept_rows[k, 0], working_set.intercept_rows[k, 1]):
            total += residual[i]
            curvature += weight[i]
            residual_norm += abs(residual[i])
        intercept_gradient[k], intercept_curvature[k] = total, curvature

    entry_threshold = compute_entry_threshold(penalty)
    # First list the units to check, and their coefficients.
    checked_count = coefficient_count = 0
    for unit in range(len(working_set.edges) - 1):
        first, end = working_set.edges[unit], working_set.edges[unit + 1]
        is_zero = compute_l1_norm(model.origin, first, end) == 0
        if is_zero and penalty.kind == PenaltyKind.BRIDGE.value:
            continue
        iterate.is_unchecked[first] = is_zero and workspace.recheck_lambda1[first] < entry_threshold
        if not iterate.is_unchecked[first]:
            workspace.units[checked_count] = unit
            checked_count += 1
            for k in range(first, end):
                workspace.coefficients[coefficient_count] = k
                coefficient_count += 1
    max_mean_square = _set_column_moments(
        working_set,
        workspace.coefficients[:coefficient_count],
        residual,
        intercept_gradient,
        model,
        workspace.trial.batches,
    )

    unit_count = 0
    member_count = 0
    total = 0.0
    for index in range(checked_count):
        unit = workspace.units[index]
        first, end = working_set.edges[unit], working_set.edges[unit + 1]
        l1_norm = compute_l1_norm(model.origin, first, end)
        excess = 0.0
        group_threshold = 0.0
        for k in range(first, end):
            gradient = model.gradient[k]
            threshold, group_threshold = split_entry_threshold(
                penalty.kind, entry_threshold, penalty.l1_ratio, working_set.l1_weight[k]
            )
            excess += max(abs(gradient) - threshold, 0.0) ** 2
            if penalty.kind == PenaltyKind.L1.value and threshold > 0:
                # The strong rule: a gradient rarely increases faster than lambda1 decreases.
                workspace.recheck_lambda1[k] = entry_threshold * (
                    (abs(gradient) / threshold + 1) / 2 + _RECHECK_MARGIN
                )
        if l1_norm != 0 or excess > group_threshold * group_threshold:
            workspace.units[unit_count] = unit
            unit_count += 1
            member_count += int(np.int64(end - first))
            total += l1_norm
    return (
        unit_count,
        total / max(member_count, 1),
        _FLOAT32_RELATIVE_ERROR * np.sqrt(max_mean_square) * residual_norm,
    )


@compile_kernel
def _set_column_moments(
    working_set: WorkingSet,
    coefficients: Ints,
    residual: Floats,
    intercept_gradient: Floats,
    model: QuadraticModel,
    batches: BatchBuffers,
) -> float:
    """Set the gradient, curvature and mean of each of `coefficients` in `model`.

    Return the largest weighted mean square of their columns, or 1 if that is larger.
    """
    max_mean_square = 1.0
    for batch_index in range(fill_batches(working_set.slot, coefficients, batches)):
        batch = get_batch(working_set, batches, batch_index)
        moments = compute_batch_moments(working_set.columns, batch, residual, model.row_curvature)
        intercept = working_set.intercept[batch.members[0]]
        inverse_weight = 1 / model.intercept_curvature[intercept]
        for lane in range(BATCH_SIZE):
            k, (slope, moment, square) = batch.members[lane], moments[lane]
            model.mean[k] = mean = moment * inverse_weight
            model.gradient[k] = slope - mean * intercept_gradient[intercept]
            model.curvature[k] = max(
                square - mean * moment, _FLOAT32_RELATIVE_ERROR * square, _MIN_CURVATURE
            )
            max_mean_square = max(max_mean_square, square * inverse_weight)
    return max_mean_square


@compile_kernel
def _list_active_coefficients(
    working_set: WorkingSet, penalty: Penalty, units: Ints, beta: Floats, workspace: SolverWorkspace
) -> Ints:
    """Return the coefficients of `units`, except the zeros that are optimal under BRIDGE.

    `workspace.step.beta` must hold the updates from `compute_origin_violation`.
    """
    count = 0
    for unit in units:
        for k in range(working_set.edges[unit], working_set.edges[unit + 1]):
            if penalty.kind != PenaltyKind.BRIDGE.value or beta[k] or workspace.step.beta[k]:
                workspace.coefficients[count] = k
                count += 1
    return workspace.coefficients[:count]


@compile_kernel
def _set_full_cox_hessian(
    working_set: WorkingSet, loss_data: LossData, model: QuadraticModel, members: Ints, eta: Floats
) -> None:
    """Give `model` the full Hessian of the Cox loss, which does not depend on a column's mean."""
    member_count = len(members)
    buffers = allocate_aligned_zeros(2 * len(eta) * member_count).reshape(2, len(eta), member_count)
    columns, product = buffers[0], buffers[1]
    for index in range(member_count):
        k = members[index]
        for i in range(working_set.rows[k, 0], working_set.rows[k, 1]):
            columns[i, index] = working_set.columns[working_set.gene[k], i]
            product[i, index] = model.row_curvature[i] * columns[i, index]
    subtract_cox_coupling(loss_data, eta, columns, product)
    for index in range(member_count):
        k, curvature = members[index], 0.0
        for i in range(len(eta)):
            model.hessian_columns[k, i] = product[i, index]
            curvature += product[i, index] * columns[i, index]
        model.curvature[k] = max(curvature, _MIN_COX_CURVATURE_FRACTION * model.curvature[k])
        model.mean[k] = 0.0
