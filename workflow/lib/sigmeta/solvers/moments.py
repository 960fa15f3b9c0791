"""Class means and sums of squares over a subset of a matrix's rows, in one pass without a copy."""

import numpy as np

from sigmeta.utils.arrays import Floats, Ints
from sigmeta.utils.jit import compile_kernel

_TILE_GENE_COUNT = 512  # genes per tile, so that their sums stay in the L1 cache
_MIN_WITHIN_FRACTION = 1e-12  # of a gene's sum of squares; keeps its separation ratio finite


@compile_kernel
def compute_class_moments(
    X: Floats, y: Ints, rows: Ints, class_count: int
) -> tuple[Ints, Floats, Floats]:
    """Return the class sizes, means and centred sums of squares of `X[rows]`.

    `X` is (samples, genes) and `y` holds class indices. The last two results are (classes, genes).
    """
    class_sizes, reference_rows = np.zeros(class_count, np.int64), np.zeros(class_count, np.int64)
    for row in rows:
        class_sizes[y[row]] += 1
        # Sums are relative to one member of the class, so the mean of a constant is exact.
        reference_rows[y[row]] = row
    mean = np.zeros((class_count, X.shape[1]))
    scatter = np.zeros((class_count, X.shape[1]))
    for first in range(0, X.shape[1], _TILE_GENE_COUNT):
        start = np.uint64(first)
        stop = np.uint64(min(first + _TILE_GENE_COUNT, X.shape[1]))
        for row in rows:
            k, reference_row = y[row], reference_rows[y[row]]
            for gene in range(start, stop):
                mean[k, gene] += X[row, gene] - X[reference_row, gene]
        for k in range(class_count):
            for gene in range(start, stop if class_sizes[k] else start):
                mean[k, gene] = X[reference_rows[k], gene] + mean[k, gene] / class_sizes[k]
        for row in rows:
            k = y[row]
            for gene in range(start, stop):
                scatter[k, gene] += (X[row, gene] - mean[k, gene]) ** 2
    return class_sizes, mean, scatter


@compile_kernel
def compute_separation_ratios(X: Floats, y: Ints, rows: Ints, class_count: int) -> Floats:
    """Return each gene's ratio of between- to within-class sum of squares in `X[rows]`.

    `X` is (samples, genes) and `y` holds class indices. The ratio is -1 for a constant gene.
    """
    class_sizes, ratio = np.zeros(class_count), np.empty(X.shape[1])
    for row in rows:
        class_sizes[y[row]] += 1
    sums = np.empty((class_count, _TILE_GENE_COUNT))
    squares = np.empty(_TILE_GENE_COUNT)
    between = np.empty(_TILE_GENE_COUNT)
    for first in range(0, X.shape[1], _TILE_GENE_COUNT):
        # Subtracting one row keeps the sums small, and exactly 0 for a constant gene.
        reference_values = X[rows[0], first : first + _TILE_GENE_COUNT]
        sums[:] = 0
        squares[:] = between[:] = 0
        for row in rows:
            values, class_sums = X[row, first:], sums[y[row]]
            for gene in range(len(reference_values)):
                class_sums[gene] += values[gene] - reference_values[gene]
                squares[gene] += (values[gene] - reference_values[gene]) ** 2
        for k in range(class_count):
            for gene in range(len(reference_values) if class_sizes[k] else 0):
                between[gene] += sums[k, gene] ** 2 / class_sizes[k]
                sums[0, gene] += sums[k, gene] if k else 0.0
        out = ratio[first:]
        for gene in range(len(reference_values)):
            within = max(squares[gene] - between[gene], _MIN_WITHIN_FRACTION * squares[gene])
            value = (between[gene] - sums[0, gene] ** 2 / len(rows)) / within
            out[gene] = value if squares[gene] > 0 else -1.0
    return ratio
