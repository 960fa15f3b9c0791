"""The design matrix, stored once regardless of the number of coefficients per gene."""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from sigmeta.solvers.column_products import fill_column_products
from sigmeta.utils.arrays import Array, Floats, Ints
from sigmeta.utils.jit import compile_kernel
from sigmeta.utils.threads import make_row_chunks, map_parallel

_SIMD_WIDTH = 16  # float32 values in the widest SIMD register
_TILE_GENE_COUNT = 512  # genes per tile of a transposition
_CHUNK_ENTRY_COUNT = 2**20  # entries of the design per matrix product
# Up to this many residuals `fill_column_products` is faster than BLAS, which copies the columns.
_MAX_DIRECT_RESIDUAL_COUNT = 24


class CoefficientSharing(Enum):
    """Which coefficients a gene has when the rows are divided into blocks."""

    DEVIATIONS = auto()  # one for all rows, then one for each block; a single intercept
    SEPARATE = auto()  # one for each block; an intercept for each block


class Design(NamedTuple):
    """X with its rows sorted by block, and the rows to which each coefficient applies.

    Each gene has one coefficient in every *slot*. Coefficient `slot * genes + gene` multiplies
    `columns[gene]` on the slot's rows and is zero elsewhere, so the stacked matrix is never built.
    Blocks are padded to a multiple of the SIMD width with rows of zeros, which have weight 0.

    A row may have several linear predictors, such as one per class. They are concatenated, and each
    has separate slots and intercepts.
    """

    columns: Floats  # (genes, padded rows), float32
    column_square_sums: Floats  # (genes,) each column's sum of squares
    padded_row_index: Ints  # (rows,) the padded index of each row of X
    block_rows: Array  # (blocks, 2) first and one-past-last padded row
    slot_rows: Array  # (slots, 2)
    slot_offset: Array  # (slots,) the start index of the slot's linear predictor
    intercept_rows: Array  # (intercepts, 2) indices into the concatenated linear predictors
    slot_intercept: Ints  # (slots,) the intercept whose rows contain the slot's

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of slots and genes."""
        return len(self.slot_rows), len(self.columns)

    @property
    def output_count(self) -> int:
        """The number of linear predictors per row."""
        return int(self.slot_offset[-1]) // self.columns.shape[1] + 1

    @property
    def row_blocks(self) -> Ints:
        """The block index of each row of X."""
        return np.searchsorted(self.block_rows[:, 1].astype(int), self.padded_row_index, "right")

    def pad_rows(self, values: Array) -> Floats:
        """Return `values` for the rows of X in the padded layout, (..., outputs * padded rows).

        `values` is (..., rows, outputs) with several linear predictors, and otherwise (..., rows).
        """
        values = values.swapaxes(-1, -2) if self.output_count > 1 else values[..., None, :]
        result = np.zeros((*values.shape[:-1], self.columns.shape[1]))
        result[..., self.padded_row_index] = values
        return result.reshape(*values.shape[:-2], self.output_count * self.columns.shape[1])

    def remove_padding(self, values: Floats) -> Floats:
        """Invert `pad_rows`."""
        shape = *values.shape[:-1], self.output_count, self.columns.shape[1]
        row_values = values.reshape(shape).take(self.padded_row_index, axis=-1)
        return row_values.swapaxes(-1, -2) if self.output_count > 1 else row_values[..., 0, :]

    def compute_gradients(self, residuals: Floats) -> Floats:
        """Return the dot product of each coefficient's column with each row of `residuals`.

        `residuals` is in the padded layout. The result is (slots, residuals, genes).
        """
        slots, genes = self.shape
        output_count = self.output_count
        residual_count = len(residuals)
        output_residuals = residuals.reshape(residual_count, output_count, -1).swapaxes(0, 1)
        residuals = allocate_aligned_zeros(residuals.size).reshape(-1, self.columns.shape[1])
        residuals.reshape(output_residuals.shape)[:] = output_residuals
        result = np.empty((slots // output_count, len(residuals), genes), np.float32)
        by_block = result[len(result) - len(self.block_rows) :]

        def fill_chunk(gene_slice: slice) -> None:
            columns = self.columns[gene_slice]
            if len(residuals) <= _MAX_DIRECT_RESIDUAL_COUNT:
                fill_column_products(
                    columns, residuals, self.block_rows, by_block, gene_slice.start
                )
            else:
                for (start, stop), out in zip(self.block_rows, by_block, strict=True):
                    np.matmul(
                        residuals[:, start:stop], columns[:, start:stop].T, out=out[:, gene_slice]
                    )
            if len(result) > len(self.block_rows):
                by_block[:, :, gene_slice].sum(axis=0, out=result[0, :, gene_slice])

        map_parallel(
            fill_chunk,
            make_row_chunks(genes, self.columns.shape[1], _CHUNK_ENTRY_COUNT),
            self.columns.size,
        )
        by_output = result.reshape(-1, output_count, residual_count, genes).swapaxes(0, 1)
        return np.ascontiguousarray(by_output).reshape(slots, residual_count, genes)


def make_design(
    X: Floats,
    blocks: Ints,
    sharing: CoefficientSharing = CoefficientSharing.DEVIATIONS,
    output_count: int = 1,
) -> Design:
    """Build the `Design` of `X` (rows, genes), with `output_count` linear predictors per row.

    `blocks` (rows,) holds block indices from 0. With a single block there are no deviations.
    """
    sizes = np.bincount(blocks)
    edges = np.concatenate([[0], np.cumsum(-(-sizes // _SIMD_WIDTH) * _SIMD_WIDTH)])
    padded_row_index = np.empty(len(X), np.int64)
    for block, size in enumerate(sizes):
        padded_row_index[blocks == block] = edges[block] + np.arange(size)
    source_rows = np.full(edges[-1], -1)
    source_rows[padded_row_index] = np.arange(len(X))

    # NumPy's allocator requests huge pages, which fill several times faster than Numba's.
    columns = allocate_aligned_zeros.py_func(X.shape[1] * edges[-1]).reshape(X.shape[1], -1)  # type: ignore[attr-defined]
    gene_slices = make_row_chunks(X.shape[1], edges[-1], 4 * _CHUNK_ENTRY_COUNT)
    square_sums = np.concatenate(
        map_parallel(
            lambda gene_slice: _transpose_columns(
                columns[gene_slice], X, gene_slice.start, source_rows
            ),
            gene_slices,
            X.size,
        )
    )
    if not np.isfinite(square_sums).all():
        raise ValueError(
            "Input X contains NaN, infinity or a value too large for float32 in "
            f"{np.count_nonzero(~np.isfinite(square_sums))} of {X.shape[1]} columns. All values "
            "must be finite. Impute or remove missing values, and standardise the columns."
        )

    # With unsigned bounds Numba omits the negative-index check, which prevents vectorisation.
    block_rows = np.column_stack([edges[:-1], edges[1:]]).astype(np.uint64)
    all_rows = np.array([[0, edges[-1]]], np.uint64)
    if sharing is CoefficientSharing.SEPARATE or len(sizes) == 1:
        slot_rows = block_rows
        intercept_rows = block_rows
        intercept = np.arange(len(sizes))
    else:
        slot_rows, intercept_rows = np.vstack([all_rows, block_rows]), all_rows
        intercept = np.zeros(len(slot_rows), int)
    offsets = (np.arange(output_count) * edges[-1]).astype(np.uint64)
    return Design(
        columns,
        square_sums,
        padded_row_index,
        block_rows,
        np.tile(slot_rows, (output_count, 1)),
        offsets.repeat(len(slot_rows)),
        np.vstack([intercept_rows + offset for offset in offsets]),
        np.concatenate(
            [intercept + output * len(intercept_rows) for output in range(output_count)]
        ),
    )


@compile_kernel
def allocate_aligned_zeros(size: int) -> Floats:
    """Return float32 zeros aligned to a cache line, so that no vector load spans two lines."""
    buffer = np.zeros(size + _SIMD_WIDTH, np.float32)
    offset = np.int64(-np.int64(buffer.ctypes.data) % 64 // 4)
    return buffer[offset : offset + size]


@compile_kernel
def _transpose_columns(columns: Floats, X: Floats, offset: int, source_rows: Ints) -> Floats:
    """Fill `columns` from those of X that start at `offset`, and return their sums of squares.

    `source_rows` holds each padded row's index in X, or -1 for padding.
    """
    square_sums = np.zeros(len(columns))
    # The extra entries keep the tile's rows in different cache sets.
    tile = np.empty((_SIMD_WIDTH, _TILE_GENE_COUNT + _SIMD_WIDTH), np.float32)
    for first_gene in range(0, len(columns), _TILE_GENE_COUNT):
        gene_count = np.uint64(min(_TILE_GENE_COUNT, len(columns) - first_gene))
        for first_row in range(0, columns.shape[1], _SIMD_WIDTH):
            for i in range(_SIMD_WIDTH):
                row = source_rows[first_row + i]
                for j in range(gene_count):
                    tile[i, j] = X[row, np.uint64(offset + first_gene) + j] if row >= 0 else 0
            for j in range(gene_count):
                for i in range(_SIMD_WIDTH):
                    columns[np.uint64(first_gene) + j, np.uint64(first_row + i)] = tile[i, j]
        for gene in range(np.uint64(first_gene), np.uint64(first_gene) + gene_count):
            total = np.float32(0)
            for i in range(columns.shape[1]):
                total += columns[gene, i] * columns[gene, i]
            square_sums[gene] = total
    return square_sums
