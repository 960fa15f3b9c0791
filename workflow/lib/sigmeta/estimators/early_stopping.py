"""Early stopping of cross-validated paths whose remaining points are unlikely to be selected."""

from collections.abc import Callable

import numpy as np

from sigmeta.solvers.path import StoppingRule
from sigmeta.utils.arrays import Floats

_MIN_PATH_FRACTION = 0.5  # of the grid; before it, the cost can be flat because few genes are in
_TREND_POINT_COUNT = 3  # the cost is falling if it is below the cost this many points earlier


class EarlyStopping:
    """Stops a path once its held-out cost is not falling, and is one standard error above the best.

    The best is over all paths so far, and the standard error is that of the folds' differences.

    `compute_fold_costs` maps each fit's linear predictors (points, rows) to the held-out costs
    (points, folds). `grid_size` is the number of points of a complete path.
    """

    def __init__(self, compute_fold_costs: Callable[[list[Floats]], Floats], grid_size: int):
        self._compute_fold_costs = compute_fold_costs
        self._min_point_count = max(_MIN_PATH_FRACTION * grid_size, _TREND_POINT_COUNT + 1)
        self._best_fold_costs = np.array([np.inf])

    def start_path(self) -> StoppingRule:
        """Return the stopping rule of the next path."""
        costs: list[float] = []

        def should_stop(point_count: int, get_etas: Callable[[slice], list[Floats]]) -> bool:
            if point_count < self._min_point_count or point_count == len(costs):
                return False
            fold_costs = self._compute_fold_costs(get_etas(slice(len(costs), point_count)))
            new_costs = fold_costs.sum(axis=1)
            costs.extend(new_costs)
            if new_costs.min() < self._best_fold_costs.sum():
                self._best_fold_costs = fold_costs[new_costs.argmin()]
            excess = fold_costs[-1] - self._best_fold_costs
            return bool(
                costs[-1] >= costs[-1 - _TREND_POINT_COUNT]
                and excess.mean() > excess.std(ddof=1) / np.sqrt(len(excess))
            )

        return should_stop
