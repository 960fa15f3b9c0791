"""Loss functions: their values and first two derivatives in the linear predictor."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from sigmeta.utils.arrays import Floats, Ints
from sigmeta.utils.jit import compile_kernel

# Outside its null space, the multinomial Hessian is between 1 and 2 times its diagonal. With this
# multiple of the diagonal, at most a third of the error remains after each step.
_MULTINOMIAL_CURVATURE_FACTOR = 1.5
_PRODUCT_ROW_COUNT = 512  # factors of up to 2 whose product cannot overflow
_MAX_LOG_ODDS = 100.0  # beyond it, the smaller probability is below the range of float32
_MIN_RISK_SUM = 1e-150  # keeps a risk set's total, and its square, positive


class Loss(IntEnum):
    """A loss function of the linear predictor eta."""

    SQUARED = 0  # (y - eta)^2 / 2
    LOGISTIC = 1  # log(1 + exp(eta)) - y eta
    COX = 2  # minus the log partial likelihood, with Breslow's ties; y marks the events
    MULTINOMIAL = 3  # log sum exp(eta) - y . eta, over the classes; y marks each row's class


class LossData(NamedTuple):
    """A loss and its data, in the padded layout.

    The weights sum to 1 over the fitted rows, and are equal except under MULTINOMIAL.
    """

    loss: int
    output_count: int  # linear predictors per row; `y` and `weight` have a section for each
    y: Floats
    weight: Floats
    # For COX: the fitted rows sorted by stratum and descending time; the boundaries of tied times,
    # as indices into `risk_order`; and the boundaries of strata, as indices into `tie_edges`.
    risk_order: Ints
    tie_edges: Ints
    stratum_edges: Ints


def build_risk_sets(time: Floats, stratum: Ints) -> tuple[Ints, Ints, Ints]:
    """Return `risk_order`, `tie_edges` and `stratum_edges` of a `LossData` for these rows."""
    order = np.lexsort((-time, stratum))
    is_stratum_edge = np.diff(stratum[order], prepend=np.nan, append=np.nan) != 0
    tie_edges = np.flatnonzero(
        is_stratum_edge | (np.diff(time[order], prepend=np.nan, append=np.nan) != 0)
    )
    return order, tie_edges, np.flatnonzero(is_stratum_edge[tie_edges])


@compile_kernel
def compute_path_losses(loss_data: LossData, etas: Floats) -> Floats:
    """Return the mean loss at each row of `etas` (points, padded rows)."""
    values, scratch = np.empty(len(etas)), np.empty((2, etas.shape[1]), np.float32)
    for point in range(len(etas)):
        values[point] = expand_loss(loss_data, etas[point], scratch[0], scratch[1])
    return values


@compile_kernel
def expand_loss(loss_data: LossData, eta: Floats, residual: Floats, curvature: Floats) -> float:
    """Return the mean loss at `eta`, and write its derivatives to the output arrays.

    `residual` receives the negative gradient, and `curvature` the diagonal term of the Hessian.
    """
    y, weight = loss_data.y, loss_data.weight
    if loss_data.loss == Loss.LOGISTIC.value:
        return _expand_logistic_loss(y, weight, eta, residual, curvature)
    if loss_data.loss == Loss.COX.value:
        return _expand_cox_loss(loss_data, eta, residual, curvature)
    if loss_data.loss == Loss.MULTINOMIAL.value:
        return _expand_multinomial_loss(loss_data, eta, residual, curvature)
    total = 0.0
    for i in range(len(y)):
        error = y[i] - eta[i]
        residual[i] = weight[i] * error
        curvature[i] = weight[i]
        total += weight[i] * error * error
    return total / 2


@compile_kernel
def _expand_logistic_loss(
    y: Floats, weight: Floats, eta: Floats, residual: Floats, curvature: Floats
) -> float:
    total, row_count = 0.0, 0
    for first in range(0, len(y), _PRODUCT_ROW_COUNT):
        product = 1.0  # so that hundreds of rows need only one logarithm
        for i in range(np.uint64(first), np.uint64(min(first + _PRODUCT_ROW_COUNT, len(y)))):
            row_y, row_weight, row_eta = y[i], weight[i], eta[i]
            odds = _compute_minor_odds(row_eta)
            major_probability = 1 / (1 + odds)
            minor_probability = odds * major_probability
            residual[i] = row_weight * (
                row_y - 1 + minor_probability if row_eta > 0 else row_y - minor_probability
            )
            curvature[i] = row_weight * major_probability * minor_probability
            total += max(row_eta, 0.0) - row_y * row_eta if row_weight else 0.0
            product *= 1 + odds if row_weight else 1.0
            row_count += row_weight != 0
        total += np.log(product)
    return total / row_count


@compile_kernel
def _compute_minor_odds(eta: float) -> float:
    """Return exp(-|`eta`|) to 11 digits, with |`eta`| clipped to `_MAX_LOG_ODDS`.

    Unlike `np.exp`, it can be vectorised: it squares a Taylor polynomial of a small argument.
    """
    x, result = -min(abs(eta), _MAX_LOG_ODDS) / 2**10, 1.0
    for degree in range(8, 0, -1):
        result = 1 + x * (1 / degree) * result
    for _ in range(10):
        result *= result
    return result


@compile_kernel
def _expand_multinomial_loss(
    loss_data: LossData, eta: Floats, residual: Floats, curvature: Floats
) -> float:
    row_count, total = len(eta) // loss_data.output_count, 0.0
    for row in range(row_count):
        weight, max_eta, exp_sum = loss_data.weight[row], eta[row], 0.0
        if weight == 0:
            for i in range(row, len(eta), row_count):
                residual[i] = curvature[i] = 0
            continue
        for i in range(row + row_count, len(eta), row_count):
            max_eta = max(max_eta, eta[i])
        for i in range(row, len(eta), row_count):
            exp_eta = np.exp(eta[i] - max_eta)
            residual[i] = exp_eta
            exp_sum += exp_eta
            total += weight * loss_data.y[i] * (max_eta - eta[i])
        total += weight * np.log(exp_sum)
        for i in range(row, len(eta), row_count):
            probability = residual[i] / exp_sum
            residual[i] = weight * (loss_data.y[i] - probability)
            curvature[i] = (
                weight * _MULTINOMIAL_CURVATURE_FACTOR * probability * max(1 - probability, 0.0)
            )
    return total


@compile_kernel
def _expand_cox_loss(
    loss_data: LossData, eta: Floats, residual: Floats, curvature: Floats
) -> float:
    rows = loss_data.risk_order
    loss, risk, hazard, _ = _compute_cox_terms(loss_data, eta)
    residual[:] = curvature[:] = 0
    for k in range(len(rows)):
        residual[rows[k]] = (loss_data.y[rows[k]] - risk[k] * hazard[k]) / len(rows)
        curvature[rows[k]] = risk[k] * hazard[k] / len(rows)
    return loss


@compile_kernel
def _compute_cox_terms(loss_data: LossData, eta: Floats) -> tuple[float, Floats, Floats, Floats]:
    """Return the mean loss, and the risk, hazard and coupling of each row in `risk_order`.

    The hazard is cumulative, at the row's time. The coupling is events / (risk set's total risk)^2
    for the last row of a tie, and otherwise 0.
    """
    y, rows, tie_edges = loss_data.y, loss_data.risk_order, loss_data.tie_edges
    risk, hazard, coupling = np.zeros((3, len(rows)))
    total = 0.0
    for stratum in range(len(loss_data.stratum_edges) - 1):
        first, last = loss_data.stratum_edges[stratum], loss_data.stratum_edges[stratum + 1]
        max_eta, risk_sum = -np.inf, _MIN_RISK_SUM
        for k in range(tie_edges[first], tie_edges[last]):
            max_eta = max(max_eta, eta[rows[k]])
        for tie in range(first, last):
            event_count, end = 0.0, tie_edges[tie + 1] - 1
            for k in range(tie_edges[tie], end + 1):
                risk[k] = np.exp(eta[rows[k]] - max_eta)
                risk_sum += risk[k]
                event_count += y[rows[k]]
                total -= y[rows[k]] * (eta[rows[k]] - max_eta)
            if event_count:
                hazard[end], coupling[end] = event_count / risk_sum, event_count / risk_sum**2
                total += event_count * np.log(risk_sum)
        for k in range(tie_edges[last] - 2, tie_edges[first] - 1, -1):
            hazard[k] += hazard[k + 1]
    return total / len(rows), risk, hazard, coupling


@compile_kernel
def subtract_cox_coupling(loss_data: LossData, eta: Floats, columns: Floats, out: Floats) -> None:
    """Subtract the Cox Hessian's risk-set term times `columns` from `out`, in place.

    Both are (rows, columns). `out` holds the diagonal term times `columns` on entry, and the full
    Hessian times `columns` on return. The risk-set term couples the members of each risk set.
    Without it, Newton's method converges slowly for a nearly saturated model.
    """
    rows = loss_data.risk_order
    _, risk, _, coupling = _compute_cox_terms(loss_data, eta)
    column_count = columns.shape[1]
    # In float64, since near saturation the risks exceed the range of float32.
    coupling_terms, cumulative_sum = np.empty((len(rows), column_count)), np.empty(column_count)
    for stratum in range(len(loss_data.stratum_edges) - 1):
        first = loss_data.tie_edges[loss_data.stratum_edges[stratum]]
        last = loss_data.tie_edges[loss_data.stratum_edges[stratum + 1]]
        cumulative_sum[:] = 0
        for k in range(first, last):
            for j in range(column_count):
                cumulative_sum[j] += risk[k] * columns[rows[k], j]
                coupling_terms[k, j] = coupling[k] * cumulative_sum[j]
        cumulative_sum[:] = 0
        for k in range(last - 1, first - 1, -1):
            for j in range(column_count):
                cumulative_sum[j] += coupling_terms[k, j]
                out[rows[k], j] -= risk[k] / len(rows) * cumulative_sum[j]
