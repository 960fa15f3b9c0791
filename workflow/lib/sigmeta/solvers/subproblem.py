"""One fit, and its working set: the coefficients being optimised, in a layout for the loops."""

from typing import NamedTuple

import numpy as np

from sigmeta.solvers.design import Design
from sigmeta.solvers.losses import LossData
from sigmeta.utils.arrays import Array, Floats, Ints
from sigmeta.utils.jit import compile_kernel


class FitTask(NamedTuple):
    """One fit: a loss on some of the rows, and each coefficient's group and penalty weights."""

    loss_data: LossData
    unit: Ints  # the same number for the coefficients of one group
    l1_weight: Floats
    l2_weight: Floats


class WorkingSet(NamedTuple):
    """The coefficients being optimised. It includes zeros that are candidates to enter.

    Each array after `edges` has one entry per coefficient.
    """

    columns: Floats  # `Design.columns`, not a copy
    intercept_rows: Array
    edges: Ints  # each unit's start index, and the last unit's stop index
    unit: Ints  # an index into `edges`
    slot: Ints
    gene: Array
    rows: Array  # (coefficients, 2)
    offset: Array  # added to `rows` to index the concatenated linear predictors
    intercept: Ints
    l1_weight: Floats
    l2_weight: Floats


@compile_kernel
def build_working_set(design: Design, task: FitTask, members: Ints) -> WorkingSet:
    """Build the working set of `members`: flat coefficient indices, adjacent within each unit."""
    member_count, unit_count = len(members), 0
    # With unsigned indices Numba omits the negative-index check from the inner loops.
    edges, intercept = np.zeros(member_count + 1, np.uint32), np.zeros(member_count, np.uint32)
    gene, rows = np.empty(member_count, np.uint64), np.empty((member_count, 2), np.uint64)
    unit, slots = np.zeros(member_count, np.uint32), np.zeros(member_count, np.uint32)
    offset = np.empty(member_count, np.uint64)
    l1_weight = np.zeros(member_count)
    l2_weight = np.zeros(member_count)
    for k in range(member_count):
        slot, gene[k] = divmod(members[k], len(design.columns))
        unit[k], slots[k] = unit_count, slot
        rows[k, 0] = design.slot_rows[slot, 0]
        rows[k, 1] = design.slot_rows[slot, 1]
        offset[k] = design.slot_offset[slot]
        intercept[k] = design.slot_intercept[slot]
        l1_weight[k], l2_weight[k] = task.l1_weight[members[k]], task.l2_weight[members[k]]
        if k + 1 == member_count or task.unit[members[k + 1]] != task.unit[members[k]]:
            unit_count += 1
            edges[unit_count] = k + 1
    shared = design.columns, design.intercept_rows, edges[: unit_count + 1]
    return WorkingSet(*shared, unit, slots, gene, rows, offset, intercept, l1_weight, l2_weight)


@compile_kernel
def compute_linear_predictor(
    working_set: WorkingSet, beta: Floats, intercept: Floats, eta: Floats
) -> None:
    """Write the linear predictor of `beta` and `intercept` to `eta`, in the padded layout."""
    for k in range(len(intercept)):
        for i in range(working_set.intercept_rows[k, 0], working_set.intercept_rows[k, 1]):
            eta[i] = intercept[k]
    for k in range(len(beta)):
        if beta[k] != 0:
            add_column(working_set, k, beta[k], eta)


@compile_kernel
def add_column(working_set: WorkingSet, k: int, scale: float | np.float32, eta: Floats) -> None:
    """Add `scale` times the column of coefficient `k` to `eta`, in place."""
    start, stop = working_set.rows[k, 0], working_set.rows[k, 1]
    _add_scaled_column(
        working_set.columns, working_set.gene[k], start, stop, working_set.offset[k], scale, eta
    )


@compile_kernel
def _add_scaled_column(
    columns: Floats,
    gene: int,
    start: int,
    stop: int,
    offset: int,
    scale: float | np.float32,
    out: Floats,
) -> None:
    for i in range(start, stop):
        out[offset + i] += scale * columns[gene, i]


@compile_kernel
def compute_column_dot(
    columns: Floats, gene: int, start: int, stop: int, values: Floats
) -> np.float32:
    """Return the dot product of `columns[gene]` and `values` over rows `start` to `stop`."""
    total = np.float32(0)
    for i in range(start, stop):
        total += columns[np.uint64(gene), i] * values[i]
    return total
