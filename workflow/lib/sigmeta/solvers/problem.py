"""The solver's inputs (a loss on a design, and penalties) and its output (a solution path)."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from sigmeta.solvers.design import Design
from sigmeta.solvers.losses import Loss, LossData, build_risk_sets, compute_path_losses
from sigmeta.solvers.path_segment import PathSegment, solve_path_segment
from sigmeta.solvers.penalties import PenaltyKind
from sigmeta.solvers.subproblem import FitTask
from sigmeta.utils.arrays import Floats, Ints, Mask

_NO_INDICES = np.empty(0, np.int64)
_NULL_FIT_TOLERANCE = 1e-9  # in gradient units


@dataclass(frozen=True)
class PenaltyPath:
    """The penalty along a path. Arrays for coefficients broadcast to (slots, genes)."""

    lambda1: Floats  # descending
    lambda2: Floats | float = 0.0
    kind: PenaltyKind = PenaltyKind.L1
    l1_weight: Floats | float = 1.0  # the same within a group
    l2_weight: Floats | float = 1.0
    groups: Ints | None = None  # numbered from 0, for the grouped penalty kinds
    l1_ratio: float = 1.0


@dataclass(frozen=True)
class SolutionPath:
    """Solutions along a path, stored only for the coefficients that were ever in a working set."""

    shape: tuple[int, int]  # slots and genes
    support: Ints  # those coefficients' flat indices; values at a repeated index are summed
    values: Floats  # (points, support)
    intercept: Floats  # (points, intercepts)
    eta: Floats  # (points, rows) or (points, rows, classes), including held-out rows
    converged: Mask  # (points,)

    def __len__(self) -> int:
        return len(self.values)

    def get_coefficients(self, point: int) -> Floats:
        """Return the solution at index `point`, as (slots, genes)."""
        size = self.shape[0] * self.shape[1]
        return np.bincount(self.support, self.values[point], size).reshape(self.shape) * 1.0

    def count_selected_genes(self) -> Ints:
        """Return the number of genes with a nonzero coefficient at each point."""
        genes, gene_index = np.unique(self.support % self.shape[1], return_inverse=True)
        selected = np.zeros((len(self), len(genes)), bool)
        point, column = self.values.nonzero()
        selected[point, gene_index[column]] = True
        return selected.sum(axis=1)

    def count_points_within_limit(self, max_genes: int | None) -> int:
        """Return the number of points before the first that selects more than `max_genes` genes."""
        if max_genes is None:
            return len(self)
        return int(np.append(self.count_selected_genes() > max_genes, True).argmax())

    def take_first_points(self, end: int) -> SolutionPath:
        """Return the path truncated before index `end`."""
        fields = "values", "intercept", "eta", "converged"
        return replace(self, **{name: getattr(self, name)[:end] for name in fields})


class NullFit(NamedTuple):
    """The intercept-only fit."""

    segment: PathSegment  # of one point
    gradients: Floats  # (slots, 1, genes)


@dataclass(frozen=True)
class Problem:
    """A loss on a design. For COX, y has the columns time, event and stratum.

    For MULTINOMIAL it has a column for each class, and rows may have unequal `weights`.
    """

    design: Design
    loss: Loss
    y: Floats
    weights: Floats | float = 1.0
    _null_fits: dict[bytes, NullFit] = field(default_factory=dict, init=False, repr=False)
    _loss_data: dict[bytes, LossData] = field(default_factory=dict, init=False, repr=False)

    @property
    def all_rows(self) -> Mask:
        """A mask that selects every row."""
        return np.ones(len(self.y), bool)

    def build_loss_data(self, rows: Mask) -> LossData:
        """Return the loss on `rows`, in the design's padded layout. It is cached by `rows`."""
        if (key := rows.tobytes()) not in self._loss_data:
            self._loss_data[key] = self._pad_loss_data(rows)
        return self._loss_data[key]

    def _pad_loss_data(self, rows: Mask) -> LossData:
        design = self.design
        weight = rows * self.weights / np.sum(rows * self.weights)
        loss = self.loss.value, design.output_count
        if self.loss is not Loss.COX:
            weight = np.broadcast_to(weight, self.y.T.shape).T
            return LossData(
                *loss,
                design.pad_rows(self.y),
                design.pad_rows(weight),
                _NO_INDICES,
                _NO_INDICES,
                _NO_INDICES,
            )
        order, tie_edges, stratum_edges = build_risk_sets(
            self.y[rows, 0], self.y[rows, 2].astype(int)
        )
        risk_order = design.padded_row_index[rows][order]
        return LossData(
            *loss,
            design.pad_rows(self.y[:, 1]),
            design.pad_rows(weight),
            risk_order,
            tie_edges,
            stratum_edges,
        )

    def compute_total_loss(self, rows: Mask, eta: Floats) -> Floats:
        """Return the weighted sum of the loss over `rows`, at each point of a path's `eta`."""
        return compute_path_losses(self.build_loss_data(rows), self.design.pad_rows(eta)) * np.sum(
            rows * self.weights
        )

    def build_task(self, rows: Mask, penalties: PenaltyPath) -> FitTask:
        """Return the loss on `rows`, with each coefficient's group and weights from `penalties`."""
        shape = self.design.shape
        if penalties.groups is None:
            unit = np.arange(shape[0] * shape[1])
        else:
            unit = np.full(shape, penalties.groups, np.int64).ravel()
        l1_weight = np.full(shape, penalties.l1_weight, float).ravel()
        l2_weight = np.full(shape, penalties.l2_weight, float).ravel()
        return FitTask(self.build_loss_data(rows), unit, l1_weight, l2_weight)

    def build_penalty_grid(self, rows: Mask, penalties: PenaltyPath) -> Floats:
        """Return the numeric fields of the `Penalty` at each point, as (points, 4)."""
        bound = self.compute_curvature_bound(rows) if penalties.kind is PenaltyKind.HALF else 0.0
        grid = np.empty((len(penalties.lambda1), 4))
        for column, values in enumerate(
            (penalties.lambda1, penalties.lambda2, penalties.l1_ratio, bound)
        ):
            grid[:, column] = values
        return grid

    def compute_curvature_bound(self, rows: Mask) -> float:
        """Return an upper bound on the Hessian diagonal of the mean loss on `rows`."""
        return (
            self.design.column_square_sums.max()
            / rows.sum()
            / (4 if self.loss is Loss.LOGISTIC else 1)
        )

    def fit_null_models(self, subsets: Sequence[Mask]) -> list[NullFit]:
        """Return the null fit for each row mask. It is cached, as every path starts from one."""
        uncached = {
            rows.tobytes(): rows for rows in subsets if rows.tobytes() not in self._null_fits
        }
        if segments := [self._fit_intercepts(rows) for rows in uncached.values()]:
            gradients = self.design.compute_gradients(
                np.concatenate([segment.residual for segment in segments])
            )
            for index, (key, segment) in enumerate(zip(uncached, segments, strict=True)):
                self._null_fits[key] = NullFit(segment, gradients[:, index : index + 1].copy())
        return [self._null_fits[rows.tobytes()] for rows in subsets]

    def compute_null_gradient(self) -> Floats:
        """Return the gradient's magnitudes when all coefficients are zero, as (slots, genes)."""
        return np.abs(self.fit_null_models([self.all_rows])[0].gradients[:, 0]).astype(float)

    def _fit_intercepts(self, rows: Mask) -> PathSegment:
        task = FitTask(self.build_loss_data(rows), _NO_INDICES, np.empty(0), np.empty(0))
        start = np.empty((3, 0)), np.zeros((3, len(self.design.intercept_rows)))
        return solve_path_segment(
            self.design, task, 0, np.ones((3, 4)), _NO_INDICES, *start, _NULL_FIT_TOLERANCE
        )
