"""Distance-weighted discrimination (Benito et al. 2004) as a normaliser."""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import minimize
from sklearn.metrics import euclidean_distances

from sigmeta.preprocessing.normalisers.base import Normaliser
from sigmeta.utils.arrays import Floats, Ints


class DWD(Normaliser):
    """Shifts cohorts along the direction that best separates them, until their means meet on it.

    The two largest cohorts both move, to a mean projection of zero. Each further one moves alone,
    onto those already merged.
    """

    def _fit_parameters(self, X: Floats, cohort: Ints) -> None:
        first, *others = np.argsort(-np.bincount(cohort), kind="stable")
        self.shift_ = np.zeros((len(others) + 1, X.shape[1]))
        merged = cohort == first
        for index in others:
            old, new = X[merged] + self.shift_[cohort[merged]], X[cohort == index]
            w = find_separating_direction(old, new)
            target_projection = 0.0 if index == others[0] else old.mean(axis=0) @ w
            self.shift_[first] += (target_projection - old.mean(axis=0) @ w) * w
            self.shift_[index] = (target_projection - new.mean(axis=0) @ w) * w
            merged |= cohort == index

    def _transform_cohort(self, X: Floats, cohort: int) -> Floats:
        return X + self.shift_[cohort]


def find_separating_direction(A: Floats, B: Floats) -> Floats:
    """Return the unit normal of the hyperplane between the rows of `A` and `B`.

    It minimises the sum of the rows' reciprocal distances from the hyperplane.
    """
    X = np.vstack([A, B])
    class_sign = np.repeat([1.0, -1.0], [len(A), len(B)])
    # The solution lies in the samples' span. In units of their median distance, C is 100.
    X -= X.mean(axis=0)
    gram = X @ X.T
    points = np.linalg.cholesky(gram + (1e-12 * gram.trace() or 1.0) * np.eye(len(X)))
    distance = np.median(euclidean_distances(points[class_sign > 0], points[class_sign < 0]))
    points /= distance

    def compute_objective(theta: Floats) -> tuple[float, Floats]:
        length = np.linalg.norm(theta[1:])
        w = theta[1:] / length
        margin = class_sign * (points @ w + theta[0])
        clipped_margin = np.maximum(margin, 0.1)
        slope = -class_sign / clipped_margin**2
        gradient = slope @ points
        value = np.sum(1 / clipped_margin + 100 * (clipped_margin - margin))
        return value, np.append(slope.sum(), (gradient - (gradient @ w) * w) / length)

    start = class_sign @ points + 1e-12
    result = minimize(
        compute_objective,
        np.append(0, start / np.linalg.norm(start)),
        jac=True,
        method="L-BFGS-B",
        tol=1e-12,
    )
    w = solve_triangular(points.T, result.x[1:]) @ X
    return w / (np.linalg.norm(w) or 1.0)
