"""A Cox model for each gene, with shared covariates and Efron's correction for ties."""

import numpy as np

from sigmeta.utils.arrays import Floats
from sigmeta.utils.jit import compile_kernel

_MAX_ITERATION_COUNT = 30
_STEP_TOLERANCE = 1e-7  # in log hazard ratio per standard deviation
# Keeps the coefficient of a covariate finite if it separates the events or is constant.
_COVARIATE_RIDGE = 1e-4
_MIN_INFORMATION = 1e-9  # below it, the gene is constant or collinear with the covariates


@compile_kernel
def fit_gene_cox_models(genes: Floats, covariates: Floats, time: Floats, event: Floats) -> Floats:
    """Return (3, genes): each coefficient, its variance, and its likelihood-ratio statistic.

    `genes` is (genes, patients), with NaN for a missing value, and `covariates` is (patients,
    columns). Both are standardised, and patients are in descending order of `time`. The results
    are NaN where the coefficient is infinite or undefined.
    """
    patient_count, last = covariates.shape
    results = np.full((3, len(genes)), np.nan)
    design, times, events = np.empty((patient_count, last + 1)), time.copy(), event.copy()
    null_beta, null_likelihood, was_complete = np.zeros(last + 1), 0.0, False
    for gene in range(len(genes)):
        row_count = 0
        for patient in range(patient_count):
            if not np.isnan(genes[gene, patient]):
                for column in range(last):
                    design[row_count, column] = covariates[patient, column]
                design[row_count, last] = genes[gene, patient]
                times[row_count], events[row_count] = time[patient], event[patient]
                row_count += 1
        rows = design[:row_count]
        if row_count < patient_count or not was_complete:
            null_beta = np.zeros(last + 1)
            null_likelihood = _maximise_likelihood(rows, times, events, null_beta, last)[0]
        was_complete = row_count == patient_count
        beta = null_beta.copy()
        likelihood, information = _maximise_likelihood(rows, times, events, beta, last + 1)
        if not np.isnan(likelihood + null_likelihood):
            results[0, gene], results[1, gene] = beta[last], 1 / information
            results[2, gene] = 2 * (likelihood - null_likelihood)
    return results


@compile_kernel
def _maximise_likelihood(
    design: Floats, time: Floats, event: Floats, beta: Floats, width: int
) -> tuple[float, float]:
    """Fit the first `width` entries of `beta` in place, by Newton's method with step halving.

    Return the log likelihood, NaN without convergence, and the last entry's partial information.
    """
    score, step, information = np.empty(width), np.zeros(width), np.empty((width, width))
    previous_likelihood = -np.inf
    for _ in range(_MAX_ITERATION_COUNT):
        likelihood = _evaluate_likelihood(design, time, event, beta, score, information)
        if not width:
            return likelihood, 0.0
        if not likelihood >= previous_likelihood - _STEP_TOLERANCE:
            for j in range(width):
                step[j] /= 2
                beta[j] -= step[j]
            continue
        previous_likelihood = likelihood
        for j in range(width):  # Gaussian elimination on the upper triangle
            if not information[j, j] > _MIN_INFORMATION:
                return np.nan, 0.0
            for k in range(j + 1, width):
                factor = information[j, k] / information[j, j]
                score[k] -= factor * score[j]
                for m in range(k, width):
                    information[k, m] -= factor * information[j, m]
        max_step = 0.0
        for j in range(width - 1, -1, -1):
            for k in range(j + 1, width):
                score[j] -= information[j, k] * step[k]
            step[j] = score[j] / information[j, j]
            max_step = max(max_step, abs(step[j]))
        if max_step < _STEP_TOLERANCE:
            return likelihood, information[width - 1, width - 1]
        for j in range(width):
            step[j] /= max(max_step / 2, 1.0)
            beta[j] += step[j]
    return np.nan, 0.0


@compile_kernel
def _evaluate_likelihood(
    design: Floats, time: Floats, event: Floats, beta: Floats, score: Floats, information: Floats
) -> float:
    """Return the penalised log likelihood. Fill `score` and the upper triangle of `information`."""
    width, likelihood, event_count = len(score), 0.0, 0
    # Sums of the risk times 1, x and x x': over the risk set, and over the events at this time.
    risk_sum, event_sum = 0.0, 0.0
    first, second, mean = np.zeros((2, width)), np.zeros((2, width, width)), np.empty(width)
    for j in range(width):
        ridge = _COVARIATE_RIDGE if j < design.shape[1] - 1 else 0.0
        likelihood -= ridge * beta[j] ** 2 / 2
        score[j] = -ridge * beta[j]
        for k in range(j, width):
            information[j, k] = ridge if j == k else 0.0
    for i in range(len(design)):
        predictor = 0.0
        for j in range(width):
            predictor += beta[j] * design[i, j]
        risk = np.exp(predictor)
        likelihood += event[i] * predictor
        risk_sum += risk
        event_sum += risk * event[i]
        event_count += int(event[i])
        for j in range(width):
            score[j] += event[i] * design[i, j]
            first[0, j] += risk * design[i, j]
            first[1, j] += risk * design[i, j] * event[i]
            for k in range(j, width):
                second[0, j, k] += risk * design[i, j] * design[i, k]
                second[1, j, k] += risk * design[i, j] * design[i, k] * event[i]
        if event_count and (i + 1 == len(design) or time[i + 1] != time[i]):
            for tie_index in range(event_count):
                fraction = tie_index / event_count
                total = risk_sum - fraction * event_sum
                likelihood -= np.log(total)
                for j in range(width):
                    mean[j] = (first[0, j] - fraction * first[1, j]) / total
                    score[j] -= mean[j]
                    for k in range(j + 1):
                        moment = (second[0, k, j] - fraction * second[1, k, j]) / total
                        information[k, j] += moment - mean[j] * mean[k]
            event_sum, event_count = 0.0, 0
            for j in range(width):
                first[1, j] = 0.0
                for k in range(j, width):
                    second[1, j, k] = 0.0
    return likelihood
