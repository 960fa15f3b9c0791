"""Kernels on batches of four columns, which have the same slot and hence the same rows.

A loop over one column is limited by memory latency, and by reloading the per-row arrays. A loop
over four columns overlaps their cache misses and loads those arrays once.
"""

from typing import Any, NamedTuple

import numpy as np

from sigmeta.solvers.subproblem import WorkingSet
from sigmeta.utils.arrays import Array, Floats, Ints
from sigmeta.utils.jit import compile_kernel

BATCH_SIZE = 4  # the kernels' sums then fit in the 16 vector registers of AVX2

type ColumnSums = tuple[np.float32, np.float32, np.float32]


class Batch(NamedTuple):
    """The coefficients of a batch, and their fields in a `WorkingSet`."""

    members: tuple[Any, ...]  # uint64, as are the other fields
    genes: tuple[int, ...]
    start: int
    stop: int
    offset: int


class BatchBuffers(NamedTuple):
    """The output and scratch arrays of `fill_batches`."""

    members: Array  # (batches, BATCH_SIZE) indices into the working set
    next_entry: Array  # per slot: the flat index in `members` of its next coefficient


@compile_kernel
def allocate_batches(coefficient_count: int, slot_count: int) -> BatchBuffers:
    """Allocate the buffers for batches of up to `coefficient_count` coefficients."""
    return BatchBuffers(
        np.zeros((coefficient_count // BATCH_SIZE + slot_count, BATCH_SIZE), np.uint64),
        np.zeros(slot_count, np.int64),
    )


@compile_kernel
def fill_batches(slot: Ints, coefficients: Ints, buffers: BatchBuffers) -> int:
    """Divide `coefficients` into batches with equal `slot`, and return the batch count.

    Each slot's last batch is padded with copies of that batch's first coefficient.
    """
    members, next_entry = buffers
    for index in range(len(next_entry)):
        next_entry[index] = 0
    batch_count = 0
    for k in coefficients:
        entry = next_entry[slot[k]]
        if entry % BATCH_SIZE == 0:
            entry = batch_count * BATCH_SIZE
            for lane in range(BATCH_SIZE):
                members[batch_count, lane] = k
            batch_count += 1
        members[entry // BATCH_SIZE, entry % BATCH_SIZE] = k
        next_entry[slot[k]] = entry + 1
    return batch_count


@compile_kernel
def make_batch(working_set: WorkingSet, members: tuple[np.uint64, ...]) -> Batch:
    """Return the batch of `members`: four uint64 indices into `working_set`."""
    a, b, c, d = members
    gene, rows = working_set.gene, working_set.rows
    genes = gene[a], gene[b], gene[c], gene[d]
    return Batch(members, genes, rows[a, 0], rows[a, 1], working_set.offset[a])


@compile_kernel
def get_batch(working_set: WorkingSet, buffers: BatchBuffers, index: int) -> Batch:
    """Return batch number `index` from `fill_batches`."""
    members = buffers.members
    return make_batch(
        working_set, (members[index, 0], members[index, 1], members[index, 2], members[index, 3])
    )


@compile_kernel
def compute_batch_moments(
    columns: Floats, batch: Batch, residual: Floats, weight: Floats
) -> tuple[ColumnSums, ...]:
    """Return the sums of x * `residual`, x * `weight` and x^2 * `weight` for each column x."""
    _, (a, b, c, d), start, stop, offset = batch
    zero = np.float32(0)
    sums_a = sums_b = sums_c = sums_d = zero, zero, zero
    for i in range(start, stop):
        row_values = residual[offset + i], weight[offset + i]
        sums_a = _add_moments(sums_a, columns[a, i], row_values)
        sums_b = _add_moments(sums_b, columns[b, i], row_values)
        sums_c = _add_moments(sums_c, columns[c, i], row_values)
        sums_d = _add_moments(sums_d, columns[d, i], row_values)
    return sums_a, sums_b, sums_c, sums_d


@compile_kernel
def compute_batch_products(
    columns: Floats,
    batch: Batch,
    left: Floats,
    left_rows: tuple[int, ...],
    weight: Floats,
    eta: Floats,
) -> tuple[tuple[np.float32, ...], ...]:
    """Return dot products of the four vectors `left[left_rows] * weight`.

    The first four are with `eta`. The other six are with each earlier column of `batch`: the lower
    triangle of a matrix, by rows.
    """
    (a, b, c), (start, stop, offset) = batch.genes[:3], batch[2:]
    left_a, left_b, left_c, left_d = left_rows
    a_eta = b_eta = c_eta = d_eta = b_a = c_a = c_b = d_a = d_b = d_c = np.float32(0)
    for i in range(start, stop):
        row_weight, row_eta = weight[offset + i], eta[offset + i]
        weighted_eta = row_weight * row_eta
        weighted_a = row_weight * columns[a, i]
        weighted_b = row_weight * columns[b, i]
        a_eta += left[left_a, i] * weighted_eta
        b_eta += left[left_b, i] * weighted_eta
        c_eta += left[left_c, i] * weighted_eta
        d_eta += left[left_d, i] * weighted_eta
        b_a += left[left_b, i] * weighted_a
        c_a += left[left_c, i] * weighted_a
        d_a += left[left_d, i] * weighted_a
        c_b += left[left_c, i] * weighted_b
        d_b += left[left_d, i] * weighted_b
        d_c += left[left_d, i] * row_weight * columns[c, i]
    return (a_eta, b_eta, c_eta, d_eta), (b_a, c_a, c_b, d_a, d_b, d_c)


@compile_kernel
def add_batch_columns(
    columns: Floats, batch: Batch, scales: tuple[float, ...], eta: Floats
) -> None:
    """Add each column of `batch`, times its entry in `scales`, to `eta` (float32) in place."""
    _, (a, b, c, d), start, stop, offset = batch
    scale_a, scale_b = np.float32(scales[0]), np.float32(scales[1])
    scale_c, scale_d = np.float32(scales[2]), np.float32(scales[3])
    for i in range(start, stop):
        eta[offset + i] += (
            scale_a * columns[a, i]
            + scale_b * columns[b, i]
            + scale_c * columns[c, i]
            + scale_d * columns[d, i]
        )


@compile_kernel
def _add_moments(sums: ColumnSums, x: np.float32, row_values: tuple[np.float32, ...]) -> ColumnSums:
    residual, weight = row_values
    return sums[0] + x * residual, sums[1] + x * weight, sums[2] + x * weight * x
