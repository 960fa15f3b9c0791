"""KKT checks that find the zero coefficients which must join a working set."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sigmeta.solvers.design import Design
from sigmeta.solvers.penalties import (
    PenaltyKind,
    compute_entry_threshold,
    get_penalty,
    split_entry_threshold,
)
from sigmeta.solvers.subproblem import FitTask, compute_column_dot
from sigmeta.utils.arrays import Floats, Ints, Mask
from sigmeta.utils.jit import compile_kernel

_MAX_SKETCH_RANK = 4  # basis vectors
_TILE_GENE_COUNT = 256  # genes per tile, so that their gradients stay in the L1 cache


@compile_kernel
def compute_entry_thresholds(penalty_kind: int, grid: Floats) -> Floats:
    """Return `compute_entry_threshold` for the penalty in each row of `grid`."""
    thresholds = np.empty(len(grid))
    for point in range(len(grid)):
        thresholds[point] = compute_entry_threshold(get_penalty(penalty_kind, grid, point))
    return thresholds


class ResidualSketch(NamedTuple):
    """Residuals, and a low-rank basis that approximately spans them."""

    residuals: Floats
    basis: Floats
    loadings: Floats  # (residuals, basis)
    error: Floats  # residuals - loadings @ basis


@lru_cache(16)
def _get_exact_factors(point_count: int, row_count: int) -> tuple[Floats, Floats]:
    """Return the `loadings` and `error` of an exact sketch. Callers must not modify them."""
    return np.eye(point_count, dtype=np.float32), np.zeros((point_count, row_count), np.float32)


def compute_sketch(residuals: Floats, max_error: float) -> ResidualSketch:
    """Return a low-rank approximation of `residuals` (points, padded rows).

    Adjacent solutions have similar residuals, so products with a few basis vectors approximate the
    gradients of all of them. The rank is the lowest, up to `_MAX_SKETCH_RANK`, at which the errors'
    root mean square norm is within `max_error`. If that is 0, the basis is `residuals` itself.
    """
    if not max_error:
        return ResidualSketch(residuals, residuals, *_get_exact_factors(*residuals.shape))
    variance, directions = np.linalg.eigh(residuals @ residuals.T)
    rank = int(np.sum(variance.cumsum() > len(residuals) * max_error**2))
    loadings = np.ascontiguousarray(directions[:, -min(max(rank, 1), _MAX_SKETCH_RANK) :])
    basis = loadings.T @ residuals
    return ResidualSketch(residuals, basis, loadings, residuals - loadings @ basis)


@compile_kernel
def mark_kkt_violations(
    design: Design,
    task: FitTask,
    penalty_kind: int,
    l1_ratio: float,
    residual_sketch: ResidualSketch,
    products: Floats,
    basis_offset: int,
    entry_thresholds: Floats,
    members: Ints,
    is_unchecked: Mask,
    violation_mask: Mask,
) -> int:
    """Set `violation_mask` for a member of each zero unit that violates KKT at some residual.

    The working set's `members` are skipped unless `is_unchecked` (points, members) is set. The last
    residual is an extrapolation, and is applied to all `members`. `products[:, basis_offset:]`
    holds the products of the columns with the sketch's basis.

    Return the number of leading residuals without a violation.
    """
    gene_count, point_count = len(design.columns), len(entry_thresholds)
    optimal_count, is_grouped = point_count, penalty_kind == PenaltyKind.SPARSE_GROUP.value
    column_norms = np.sqrt(design.column_square_sums).astype(np.float32)
    member_index = np.full(len(task.unit), -1, np.int32)
    for k, index in enumerate(members):
        member_index[index] = k
    excess = np.zeros((task.unit.max() + 1 if is_grouped else 0, point_count))
    limits = (entry_thresholds * l1_ratio).astype(np.float32)
    gradients = np.empty((point_count, _TILE_GENE_COUNT), np.float32)
    weights = np.ones(_TILE_GENE_COUNT, np.float32)
    excess_counts = np.empty(_TILE_GENE_COUNT, np.int32)

    for slot in range(len(design.slot_rows)):
        (start, stop), offset = design.slot_rows[slot], design.slot_offset[slot]
        error_norms = _compute_row_norms(residual_sketch.error, offset + start, offset + stop)
        error_norms[-1] = 0  # the extrapolation only selects candidates, so it needs no bound
        for first in range(0, gene_count, _TILE_GENE_COUNT):
            tile_size = np.uint64(min(_TILE_GENE_COUNT, gene_count - first))
            if not is_grouped:
                for column in range(tile_size):
                    weights[column] = task.l1_weight[np.uint64(slot * gene_count + first) + column]
            _check_tile_gradients(
                residual_sketch.loadings,
                products[slot, basis_offset:],
                error_norms,
                column_norms,
                limits,
                weights,
                np.uint64(first),
                tile_size,
                gradients,
                excess_counts,
            )
            for column in range(tile_size):
                if not excess_counts[column]:
                    continue
                gene = first + int(np.int64(column))
                index, weight = slot * gene_count + gene, weights[column]
                k = member_index[index]
                for point in range(point_count):
                    if k >= 0 and point < len(is_unchecked) and not is_unchecked[point, k]:
                        continue
                    gradient = gradients[point, column]
                    if (
                        abs(gradient) + error_norms[point] * column_norms[gene]
                        <= limits[point] * weight
                    ):
                        continue
                    if error_norms[point]:
                        gradient = compute_column_dot(
                            design.columns,
                            gene,
                            start,
                            stop,
                            residual_sketch.residuals[point, offset:],
                        )
                    threshold, group_threshold = split_entry_threshold(
                        penalty_kind, entry_thresholds[point], l1_ratio, task.l1_weight[index]
                    )
                    squared_excess = max(abs(gradient) - threshold, 0.0) ** 2
                    if is_grouped:
                        excess[task.unit[index], point] += squared_excess
                        squared_excess = excess[task.unit[index], point]
                    if squared_excess > group_threshold * group_threshold:
                        violation_mask[index], optimal_count = True, min(optimal_count, point)
                        break
    return optimal_count


@compile_kernel
def _compute_row_norms(values: Floats, start: int, stop: int) -> Floats:
    """Return the L2 norm of each row of `values[:, start:stop]`."""
    norms = np.empty(len(values), np.float32)
    for row in range(len(values)):
        squares = np.float32(0)
        for i in range(start, stop):
            squares += values[row, i] * values[row, i]
        norms[row] = np.sqrt(squares)
    return norms


@compile_kernel
def _check_tile_gradients(
    loadings: Floats,
    products: Floats,
    error_norms: Floats,
    column_norms: Floats,
    limits: Floats,
    weights: Floats,
    first_gene: np.uint64,
    gene_count: np.uint64,
    gradients: Floats,
    excess_counts: Ints,
) -> None:
    """Write the approximate `gradients` (points, genes) of `gene_count` genes from `first_gene`.

    By the Cauchy-Schwarz inequality, a gradient's error is at most its error norm times its column
    norm. `excess_counts` receives each gene's number of points at which the resulting bound exceeds
    the point's entry in `limits` times the gene's in `weights`.
    """
    for j in range(gene_count):
        excess_counts[j] = 0
    for point in range(len(limits)):
        for j in range(gene_count):
            gradients[point, j] = 0
        for k in range(loadings.shape[1]):
            loading = loadings[point, k]
            if loading:
                for j in range(gene_count):
                    gradients[point, j] += loading * products[k, first_gene + j]
        error_norm, limit = error_norms[point], limits[point]
        for j in range(gene_count):
            bound = abs(gradients[point, j]) + error_norm * column_norms[first_gene + j]
            excess_counts[j] += bound > limit * weights[j]
