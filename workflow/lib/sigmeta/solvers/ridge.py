"""Ridge fits with separate blocks, solved in sample space, as genes far outnumber samples."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sigmeta.solvers.design import CoefficientSharing, make_design
from sigmeta.solvers.path import solve_paths
from sigmeta.solvers.problem import PenaltyPath, Problem
from sigmeta.utils.arrays import Floats, Mask

_MIN_RELATIVE_VARIANCE = 1e-13  # of the largest variance; smaller components are rounding error


class SeparateRidge:
    """A ridge fit per block, on the block's principal components.

    The ridge penalty is invariant under rotation, so the solution equals that on `X` (rows, genes).
    """

    def __init__(self, X: Floats, problem: Problem):
        block, self.rotated_problem = problem.design.row_blocks, problem
        self.directions: list[Floats] = []  # for each block, (directions, genes)
        max_block_size = np.bincount(block).max()
        if X.shape[1] <= max_block_size:
            return
        component_scores = np.zeros((len(X), max_block_size), np.float32)
        for rows in block == np.unique(block)[:, None]:
            centred = X[rows] - X[rows].mean(axis=0, dtype=float)  # the intercept absorbs the mean
            variance, vectors = np.linalg.eigh(centred @ centred.T)
            is_retained = variance > _MIN_RELATIVE_VARIANCE * variance[-1]
            vectors = vectors[:, is_retained]
            singular_values = np.sqrt(variance[is_retained])
            component_scores[rows, : len(singular_values)] = vectors * singular_values
            self.directions.append((vectors / singular_values).T @ centred)
        self.rotated_problem = replace(
            problem, design=make_design(component_scores, block, CoefficientSharing.SEPARATE)
        )

    def fit_slopes(self, subsets: Sequence[Mask], ridge: float, tolerance: float) -> Floats:
        """Return the coefficients per row mask at lambda2 `ridge`: (subsets, blocks, genes)."""
        penalties = PenaltyPath(np.zeros(1), ridge)
        paths = solve_paths(
            self.rotated_problem, [(rows, penalties) for rows in subsets], tolerance
        )
        coefficients = np.stack([path.get_coefficients(0) for path in paths])
        gene_slopes = [
            coefficients[:, block, : len(directions)] @ directions
            for block, directions in enumerate(self.directions)
        ]
        return np.stack(gene_slopes, axis=1) if gene_slopes else coefficients
