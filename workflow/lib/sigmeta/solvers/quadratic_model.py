"""The quadratic model of the loss on a working set, and its derivatives after a step."""

from typing import NamedTuple

import numpy as np

from sigmeta.solvers.batches import (
    Batch,
    BatchBuffers,
    compute_batch_products,
)
from sigmeta.solvers.subproblem import WorkingSet, add_column
from sigmeta.utils.arrays import Floats
from sigmeta.utils.jit import compile_kernel


class QuadraticModel(NamedTuple):
    """The second-order approximation of the loss about `origin`, on a working set.

    Intercepts are profiled out: each update also changes its intercept, as if the column were
    centred.
    """

    origin: Floats
    gradient: Floats  # the negative gradient of the loss, at the optimal intercepts
    curvature: Floats  # the Hessian's diagonal, with the intercepts profiled out
    mean: Floats  # of the column over its intercept's rows, weighted by row_curvature
    intercept_curvature: Floats  # for each intercept, the sum of row_curvature
    row_curvature: Floats
    hessian_columns: Floats  # the Hessian times each column; empty if the Hessian is diagonal


class Step(NamedTuple):
    """New coefficients, and the resulting change in the linear predictor."""

    beta: Floats
    eta: Floats  # the change, excluding that due to the intercepts
    intercept_change: Floats  # the change in each intercept


class TrialBuffers(NamedTuple):
    """Buffers for a trial step in several coefficients at once."""

    step: Step
    gradient: Floats
    curvature_ratio: Floats  # per unit: the curvature along its steps divided by the diagonal's
    previous_betas: Floats  # (2, coefficients) the starting values of the last two sweeps
    l1_norms: Floats  # per unit
    batches: BatchBuffers
    ones: Floats  # per row, float32


@compile_kernel
def clear_step(step: Step) -> None:
    """Set the changes in eta and in the intercepts to 0."""
    for i in range(len(step.eta)):
        step.eta[i] = 0
    for i in range(len(step.intercept_change)):
        step.intercept_change[i] = 0


@compile_kernel
def compute_batch_hessian_products(
    working_set: WorkingSet, model: QuadraticModel, batch: Batch, step: Step, ones: Floats
) -> tuple[tuple[np.float32, ...], ...]:
    """Return `compute_batch_products` for the Hessian times each column, and `step.eta`."""
    columns = working_set.columns
    if len(model.hessian_columns):
        return compute_batch_products(
            columns, batch, model.hessian_columns, batch.members, ones, step.eta
        )
    return compute_batch_products(
        columns, batch, columns, batch.genes, model.row_curvature, step.eta
    )


@compile_kernel
def compute_gradient(
    working_set: WorkingSet,
    model: QuadraticModel,
    step: Step,
    k: int,
    hessian_product: float | np.float32,
) -> float:
    """Return the model's negative gradient in coefficient `k`, after `step`.

    `hessian_product` is x' H `step.eta`, for the column x of `k` and the Hessian H in eta.
    """
    intercept = working_set.intercept[k]
    centring = (
        model.mean[k] * model.intercept_curvature[intercept] * step.intercept_change[intercept]
    )
    return model.gradient[k] - hessian_product - centring


@compile_kernel
def add_coefficient_change(
    working_set: WorkingSet, model: QuadraticModel, k: int, change: float, step: Step
) -> None:
    """Add to `step` the effect of a `change` in coefficient `k` on eta and on its intercept."""
    add_column(working_set, k, np.float32(change), step.eta)
    step.intercept_change[working_set.intercept[k]] -= change * model.mean[k]


@compile_kernel
def compute_hessian_product(model: QuadraticModel, first: Step, second: Step) -> float:
    """Return first' H second, for a Hessian H that is diagonal in the linear predictor."""
    product, centring = np.float32(0), 0.0
    for i in range(len(first.eta)):
        product += model.row_curvature[i] * first.eta[i] * second.eta[i]
    for i in range(len(first.intercept_change)):
        centring += (
            model.intercept_curvature[i] * first.intercept_change[i] * second.intercept_change[i]
        )
    return float(product - centring)
