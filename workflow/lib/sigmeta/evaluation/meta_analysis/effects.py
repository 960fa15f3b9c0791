"""Each feature's standardised effect in one cohort, for each kind of outcome."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from sigmeta.evaluation.meta_analysis.design import Observations
from sigmeta.outcomes import BinaryOutcome, Continuous, MulticlassOutcome, Outcome, Survival
from sigmeta.stats.linear_models import LinearFit, fit_linear_models
from sigmeta.stats.tail_calibration import calibrate_tails
from sigmeta.utils.arrays import Floats, Ints, Mask
lazy from sigmeta.solvers.gene_cox import fit_gene_cox_models

MIN_CLASS_PATIENT_COUNT = 2  # with one, an outlier cannot be told from an effect
_MIN_CORRELATION_PATIENT_COUNT = 4  # Fisher's z has the variance 1 / (n - 3)
_MIN_EVENT_COUNT = 3  # as for a training cohort; each covariate column requires one more
_MIN_LIKELIHOOD_RATIO = 1e-4  # below it, rounding dominates the statistic


class CohortEffects(NamedTuple):
    """Arrays of shape (features,), NaN where the effect is not estimable.

    `effect` / sqrt(`variance`) is the normal quantile of the cohort's own test.
    """

    effect: Floats
    variance: Floats
    slope: Floats  # in the feature's units: for classes, the log2 fold change


@dataclass(frozen=True)
class Contrast:
    """A response, and the function that estimates the features' effects on it."""

    name: str  # the class, if there are several; else empty
    response: Floats  # (samples, 1), or (samples, 2) for time and event
    estimate_effects: Callable[[Observations], CohortEffects]
    has_fold_change: bool = False

    def find_omitted_samples(self, samples: Observations) -> Mask:
        """Return a (samples,) mask of those that a partly paired design leaves out of the test."""
        if not self.has_fold_change:
            return np.zeros(len(samples.patients), bool)
        return ~_find_compared_samples(samples)


def make_contrasts(outcome: Outcome, samples: pd.DataFrame, is_moderated: bool) -> list[Contrast]:
    """Return the contrasts of `outcome`. Each of several classes is compared with the rest."""
    truth = samples[outcome.truth_columns].to_numpy()
    compare_classes = partial(estimate_class_effects, is_moderated=is_moderated)
    match outcome:
        case BinaryOutcome(classes=classes):
            return [Contrast("", 1.0 * (truth == classes[-1]), compare_classes, True)]
        case MulticlassOutcome(classes=classes):
            return [
                Contrast(name, 1.0 * (truth == name), compare_classes, True) for name in classes
            ]
        case Continuous():
            correlate = partial(estimate_correlations, is_moderated=is_moderated)
            return [Contrast("", truth.astype(float), correlate)]
        case Survival():
            return [Contrast("", truth.astype(float), estimate_hazard_ratios)]
    raise TypeError(f"No gene effect is defined for the outcome {type(outcome).__name__}.")


def estimate_class_effects(samples: Observations, is_moderated: bool) -> CohortEffects:
    """Return Hedges' g of response 1 against response 0.

    Patients with both responses are compared with themselves, and the others with each other.
    """
    is_compared = _find_compared_samples(samples)
    rows = (samples if is_compared.all() else samples.select_rows(is_compared)).average_replicates()
    is_paired = rows.is_paired
    unpaired = rows.select_rows(~is_paired) if is_paired.any() else rows
    is_observed, is_case = ~np.isnan(unpaired.values), unpaired.response[:, 0] == 1
    class_sizes = np.minimum(is_observed[is_case].sum(axis=0), is_observed[~is_case].sum(axis=0))
    slope, variance, unadjusted = _estimate_slopes(
        rows,
        unpaired,
        class_sizes >= MIN_CLASS_PATIENT_COUNT,
        MIN_CLASS_PATIENT_COUNT,
        is_moderated,
    )
    correction = 1 - 3 / (4 * np.maximum(unadjusted.degrees_of_freedom, 2) - 1)
    scale = correction / _get_residual_deviation(unadjusted)
    return _make_effects(slope * scale, variance * scale**2, slope)


def estimate_correlations(samples: Observations, is_moderated: bool) -> CohortEffects:
    """Return Fisher's z of the correlation that each feature's slope on the response implies.

    The slope combines the one between patients' means with the one within patients.
    """
    rows = samples.average_replicates()
    patients = rows.average_patients()
    is_testable = (~np.isnan(patients.values)).sum(axis=0) >= _MIN_CORRELATION_PATIENT_COUNT
    slope, variance, unadjusted = _estimate_slopes(
        rows, patients, is_testable, _MIN_CORRELATION_PATIENT_COUNT, is_moderated
    )
    # The response's sum of squares is 1 / `unscaled_variance`, and r / sqrt(1 - r^2) is sinh(z).
    residual_degrees = np.maximum((~np.isnan(rows.values)).sum(axis=0) - 2, 1)
    scale = (unadjusted.unscaled_variance * residual_degrees) ** -0.5
    scale /= _get_residual_deviation(unadjusted)
    ratio = slope * scale
    scale *= np.divide(np.arcsinh(ratio), ratio, out=np.ones_like(ratio), where=ratio != 0)
    return _make_effects(slope * scale, variance * scale**2, slope)


def estimate_hazard_ratios(samples: Observations) -> CohortEffects:
    """Return each feature's log hazard ratio per standard deviation, from a Cox model."""
    rows = samples.average_replicates()
    # If a patient's samples differ in time, use the earliest, which has the longest follow-up.
    is_longest = np.diff(rows.patients, append=-1) != 0
    order = np.argsort(-rows.response[:, 0], kind="stable")
    rows = rows.select_rows(order[is_longest[order]])
    time, event = np.ascontiguousarray(rows.response.T)
    is_observed = ~np.isnan(rows.values)
    is_tested = event @ is_observed >= _MIN_EVENT_COUNT + rows.covariates.shape[1]
    values = np.ascontiguousarray(rows.values.T[is_tested])
    values -= np.nanmean(values, axis=1, keepdims=True)
    deviations = np.sqrt(np.nanmean(values**2, axis=1, keepdims=True))
    values /= np.where(deviations > 0, deviations, 1)
    results = np.full((3, len(is_tested)), np.nan)
    results[:, is_tested] = fit_gene_cox_models(
        values, np.ascontiguousarray(rows.covariates), time, event
    )
    effect, wald_variance, likelihood_ratio = results
    # Wald's test is liberal for a skewed gene, and the likelihood-ratio test with few events, so
    # the variance is that of the more conservative of the two.
    likelihood_variance = effect**2 / np.maximum(likelihood_ratio, _MIN_LIKELIHOOD_RATIO)
    return _make_effects(effect, np.maximum(wald_variance, likelihood_variance), effect)


def _find_compared_samples(samples: Observations) -> Mask:
    """Return a (samples,) mask of those that the comparison of two classes uses.

    If the pairs or the unpaired patients are too few to test, use either the pairs alone, or the
    unpaired patients with each pair's samples of the smaller class.
    """
    patients, classes = samples.patients, samples.response[:, 0].astype(int)
    has_class = np.zeros((patients.max() + 1, 2), bool)
    has_class[patients, classes] = True
    is_pair = has_class.all(axis=1)
    pair_count, unpaired_counts = is_pair.sum(), has_class[~is_pair].sum(axis=0)
    has_enough_pairs = pair_count >= MIN_CLASS_PATIENT_COUNT
    if not pair_count or (has_enough_pairs and unpaired_counts.min() >= MIN_CLASS_PATIENT_COUNT):
        return np.ones(len(patients), bool)
    smaller_class = int(unpaired_counts[1] <= unpaired_counts[0])
    unpaired_counts[smaller_class] += pair_count
    # A design's information is 1 / the unscaled variance of its difference in means.
    if has_enough_pairs and pair_count / 2 >= unpaired_counts.prod() / unpaired_counts.sum():
        return np.asarray(is_pair[patients])
    return np.asarray(~is_pair[patients] | (classes == smaller_class))


def _estimate_slopes(
    rows: Observations,
    between: Observations,
    is_between_testable: Mask,
    min_paired_patient_count: int,
    is_moderated: bool,
) -> tuple[Floats, Floats, LinearFit]:
    """Combine the slopes `between` patients and within the paired patients of `rows`.

    Return the slope, its variance, and the fit to `rows` without pairing or covariates. Effects
    are standardised by the latter, so that they have one scale whatever a cohort's design.
    """

    def fit_response(values: Floats, design: Floats, blocks: Ints | None = None) -> LinearFit:
        fit = fit_linear_models(values, design, blocks)
        return fit.shrink_variances() if is_moderated else fit

    values = between.values
    if not is_between_testable.all():
        values = np.where(is_between_testable, values, np.nan)
    fits = [fit_response(values, between.design)]
    if rows.is_paired.any():
        # A patient's visits are correlated, so each patient contributes one contrast.
        within = rows.select_rows(rows.is_paired).reduce_to_pairs()
        is_testable = (~np.isnan(within.values[::2])).sum(axis=0) >= min_paired_patient_count
        within_values = np.where(is_testable, within.values, np.nan)
        fits.append(fit_response(within_values, within.design, within.patients))
    is_adjusted = len(fits) > 1 or rows.covariates.size
    unadjusted = fit_response(rows.values, rows.design[:, -1:]) if is_adjusted else fits[0]
    fits[0] = calibrate_tails(fits[0], values, between.design)

    slopes = np.array([fit.slope for fit in fits])
    variances = np.array([fit.compute_normal_variance() for fit in fits])
    # Weights follow the design alone: the variance of a few pairs is too noisy to weight by.
    weights = np.where(np.isnan(variances), 0, [1 / fit.unscaled_variance for fit in fits])
    totals = weights.sum(axis=0)
    weights /= np.where(totals > 0, totals, np.nan)
    slope = (weights * np.nan_to_num(slopes)).sum(axis=0)
    return slope, (weights**2 * np.nan_to_num(variances)).sum(axis=0), unadjusted


def _get_residual_deviation(fit: LinearFit) -> Floats:
    return np.sqrt(np.where(fit.residual_variance > 0, fit.residual_variance, np.nan))


def _make_effects(effect: Floats, variance: Floats, slope: Floats) -> CohortEffects:
    is_estimated = np.isfinite(effect + variance) & (variance > 0)
    return CohortEffects(*np.where(is_estimated, [effect, variance, slope], np.nan))
