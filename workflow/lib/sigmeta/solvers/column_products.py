"""Products of all the design's columns with a few residuals, in one pass without a copy."""

import numpy as np

from sigmeta.utils.arrays import Array, Floats
from sigmeta.utils.jit import compile_kernel


@compile_kernel
def fill_column_products(
    columns: Floats, residuals: Floats, block_rows: Array, out: Floats, first_gene: int
) -> None:
    """Write the dot products within each block to `out[:, :, first_gene:]`.

    `out` is (blocks, residuals, genes). Each loop multiplies four columns by three residuals, whose
    sums fit in the 16 vector registers of AVX2. Copies of the last column and residual are padding.
    """
    last_gene, last_residual, zero = len(columns) - 1, len(residuals) - 1, np.float32(0)
    for gene in range(0, len(columns), 4):
        genes = list_batch_indices(gene, last_gene)
        for block in range(len(block_rows)):
            for residual in range(0, len(residuals), 3):
                indices = list_batch_indices(residual, last_residual)
                a = b = c = d = zero, zero, zero
                for i in range(block_rows[block, 0], block_rows[block, 1]):
                    values = (
                        residuals[indices[0], i],
                        residuals[indices[1], i],
                        residuals[indices[2], i],
                    )
                    a = _add_products(a, columns[genes[0], i], values)
                    b = _add_products(b, columns[genes[1], i], values)
                    c = _add_products(c, columns[genes[2], i], values)
                    d = _add_products(d, columns[genes[3], i], values)
                for j, sums in enumerate((a, b, c, d)):
                    for k in range(3):
                        out[block, indices[k], np.uint64(first_gene) + genes[j]] = sums[k]


@compile_kernel
def list_batch_indices(first: int, last: int) -> tuple[np.uint64, ...]:
    """Return four consecutive uint64 indices from `first`, clipped to `last`."""
    return (
        np.uint64(first),
        np.uint64(min(first + 1, last)),
        np.uint64(min(first + 2, last)),
        np.uint64(min(first + 3, last)),
    )


@compile_kernel
def _add_products(
    sums: tuple[np.float32, ...], x: np.float32, values: tuple[np.float32, ...]
) -> tuple[np.float32, np.float32, np.float32]:
    return sums[0] + x * values[0], sums[1] + x * values[1], sums[2] + x * values[2]
