"""Numba kernels for the survival statistics."""

import numpy as np

from sigmeta.utils.arrays import Floats
from sigmeta.utils.jit import compile_kernel

# Newton's method in `fit_univariate_cox_models`. The limits are for a column of unit RMS.
_MAX_ITERATIONS = 25
_MIN_INFORMATION = 1e-12
_STEP_TOLERANCE = 1e-9


@compile_kernel
def count_concordant_pairs(time: Floats, event: Floats, stratum: Floats, risk: Floats) -> Floats:
    """Return each sample's counts of concordant and of comparable pairs, as (2, samples).

    Pairs are formed within a stratum. A tie in `risk` counts as half concordant.
    """
    counts = np.zeros((2, len(time)))
    for i in np.flatnonzero(event):
        for j in range(len(time)):
            is_later = time[j] > time[i] or (time[j] == time[i] and not event[j])
            if is_later and stratum[i] == stratum[j]:
                agreement = 1.0 if risk[i] > risk[j] else 0.5 * (risk[i] == risk[j])
                for member in (i, j):
                    counts[0, member] += agreement
                    counts[1, member] += 1
    return counts


@compile_kernel
def fit_univariate_cox_models(columns: Floats, time: Floats, event: Floats) -> Floats:
    """Fit a Cox model with Efron's ties to each row of `columns` (genes, samples).

    The samples must be sorted by descending `time`. Return the coefficients and their variances as
    (2, genes), with NaN where Newton's method does not converge.
    """
    result, sums = np.full((2, len(columns)), np.nan), np.empty((2, 3))
    for gene, x in enumerate(columns):
        beta, max_step = 0.0, 1 / np.sqrt((x * x).sum() / len(x))
        for _ in range(_MAX_ITERATIONS):
            score, information, event_count = 0.0, 0.0, 0
            # Sums of risk times 1, x and x^2, over the risk set and over the current time's events.
            sums[:] = 0
            for i in range(len(x)):
                term = np.exp(beta * x[i])
                for power in range(3):
                    sums[0, power] += term
                    sums[1, power] += term * event[i]
                    term *= x[i]
                score += event[i] * x[i]
                event_count += int(event[i])
                if i + 1 == len(x) or time[i + 1] != time[i]:
                    for tie_index in range(event_count):
                        risk = sums[0, 0] - tie_index / event_count * sums[1, 0]
                        mean = (sums[0, 1] - tie_index / event_count * sums[1, 1]) / risk
                        score -= mean
                        information += (
                            sums[0, 2] - tie_index / event_count * sums[1, 2]
                        ) / risk - mean**2
                    sums[1], event_count = 0, 0
            if not information > _MIN_INFORMATION / max_step**2:
                break
            if abs(score / information) < _STEP_TOLERANCE * max_step:
                result[0, gene], result[1, gene] = beta, 1 / information
                break
            beta += min(max(score / information, -max_step), max_step)
    return result
