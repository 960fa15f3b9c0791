"""Pooling of per-cohort metrics into one estimate, and paired differences between estimates."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from sigmeta.outcomes import Outcome
from sigmeta.outcomes.base import OutcomeEvaluator
from sigmeta.stats.meta_analysis import RandomEffectsModel
from sigmeta.utils.arrays import Array, Floats, Ints, Mask

UNSEEN = ("validation", "leave_one_cohort_out")
ALL_UNSEEN = "unseen"  # the evaluation that combines those in UNSEEN, if a study has both
_DIFFERENCE_PRIOR_SD = 0.01  # the prior's standard deviation of a difference between cohorts
_VARIANCE_OFFSET = 1e-8  # keeps the variance of a difference positive if the scores are equal


class Estimate(NamedTuple):
    """A metric pooled over cohorts, with its confidence and prediction intervals."""

    cohort_count: int
    estimate: float = np.nan
    ci_lower: float = np.nan
    ci_upper: float = np.nan
    prediction_lower: float = np.nan  # the prediction interval for the metric in a new cohort
    prediction_upper: float = np.nan


class Difference(NamedTuple):
    """A paired difference in a metric, with its confidence interval."""

    difference: float = np.nan
    ci_lower: float = np.nan
    ci_upper: float = np.nan
    p: float = np.nan  # one-sided, for a difference above 0


def pool_cohort_metrics(
    metrics: Floats, outcome: OutcomeEvaluator, unseen: bool = True
) -> Estimate:
    """Pool (cohorts, 3) `metrics`: each cohort's primary metric and its 95% limits.

    The estimate has a prediction interval only if the cohorts are `unseen` in training.
    """
    metrics = metrics[np.isfinite(metrics[:, 0])]
    if len(metrics) < 2:
        return Estimate(len(metrics), *metrics.ravel())
    pooled, inverse_link = _pool_on_link_scale(metrics, outcome), outcome.link.apply_inverse
    # The correction for perfect scores must not take the mean outside the cohorts' range.
    mean = np.clip(inverse_link(np.array(pooled.mean)), metrics[:, 0].min(), metrics[:, 0].max())
    intervals = [
        inverse_link(
            pooled.compute_confidence_interval(pooled.mean, pooled.compute_standard_error())
        )
    ]
    if unseen:
        intervals.append(
            outcome.link.convert_prediction_limits(pooled.compute_prediction_interval(), metrics)
        )
    limits = [end for low, high in intervals for end in (min(low, mean), max(high, mean))]
    return Estimate(len(metrics), float(mean), *map(float, limits))


def _pool_on_link_scale(metrics: Floats, outcome: OutcomeEvaluator) -> RandomEffectsModel:
    return RandomEffectsModel.fit_with_prior(
        *outcome.link.compute_effects(*metrics.T), outcome.link.prior_sd
    )


def append_all_unseen(table: pd.DataFrame) -> pd.DataFrame:
    """Append a copy of the rows in UNSEEN as ALL_UNSEEN, if `table` has both evaluations."""
    unseen = table[table["evaluation"].isin(UNSEEN)]
    if unseen["evaluation"].nunique() < len(UNSEEN):
        return table
    return pd.concat([table, unseen.assign(evaluation=ALL_UNSEEN)])


def tabulate_estimates(
    performance: pd.DataFrame, outcome: OutcomeEvaluator, by: str = "method"
) -> pd.DataFrame:
    """Return a pooled estimate for each method and held-out evaluation in `performance`."""
    held_out = append_all_unseen(performance.query("cohort != 'all' and evaluation != 'training'"))
    columns = [outcome.primary_metric + suffix for suffix in ("", "_low", "_high")]
    rows = [
        (
            name,
            evaluation,
            pool_cohort_metrics(
                group[columns].to_numpy(float), outcome, evaluation in (*UNSEEN, ALL_UNSEEN)
            ),
            group.dropna(subset=outcome.primary_metric)["n"].sum(),
        )
        for (name, evaluation), group in held_out.groupby([by, "evaluation"], sort=False)
    ]
    return build_estimate_table(rows, outcome.primary_metric, by)


def build_estimate_table(
    rows: Iterable[tuple[object, object, Estimate, int]], metric: str, by: str = "method"
) -> pd.DataFrame:
    """Return `rows` of (name, evaluation, estimate, sample count) in the columns of estimate.tsv.

    `by` is the header of the name column.
    """
    return pd.DataFrame(
        [
            (name, evaluation, metric, *_map_estimate_columns(estimate).values(), sample_count)
            for name, evaluation, estimate, sample_count in rows
        ],
        columns=[by, "evaluation", "measure", *_map_estimate_columns(Estimate(0)), "samples"],
    )


def _map_estimate_columns(estimate: Estimate) -> dict[str, float]:
    """Return the fields of `estimate` under their column names in estimate.tsv."""
    return {
        "cohorts": estimate.cohort_count,
        "estimate": estimate.estimate,
        "low": estimate.ci_lower,
        "high": estimate.ci_upper,
        "next_low": estimate.prediction_lower,
        "next_high": estimate.prediction_upper,
    }


@dataclass(frozen=True)
class HeldOutSamples:
    """The samples of one evaluation, for evaluating any scores. A NaN score excludes a sample."""

    outcome: Outcome
    y: Array
    cohort: Ints
    patient: Ints
    is_unseen: bool  # whether the cohorts had no sample in training

    @classmethod
    def build_from_predictions(cls, predictions: pd.DataFrame, outcome: Outcome) -> Self:
        """Build the sample set from the rows of `predictions`."""
        cohort, patient = (pd.factorize(predictions[name])[0] for name in ("cohort", "patient"))
        unseen = predictions["evaluation"].isin([*UNSEEN, ALL_UNSEEN]).all()
        return cls(outcome, outcome.encode_response(predictions), cohort, patient, unseen)

    def estimate_metric(self, scores: Floats) -> Estimate:
        """Return the primary metric of `scores`, pooled over cohorts."""
        return pool_cohort_metrics(
            self._compute_cohort_metrics(scores, self._group_scored_rows(scores)),
            self.outcome,
            self.is_unseen,
        )

    def estimate_difference(self, scores: Floats, reference: Floats) -> Difference:
        """Return the metric of `scores` minus that of `reference`, on the samples both scored."""
        cohorts = self._group_scored_rows(scores + reference)
        first, second = (
            self._compute_cohort_metrics(values, cohorts) for values in (scores, reference)
        )
        measured = np.flatnonzero(np.isfinite(first[:, 0] + second[:, 0]))
        if not len(measured):
            return Difference()
        first, second = first[measured], second[measured]
        variance = np.array(
            [self._compute_paired_variance(scores, reference, cohorts[index]) for index in measured]
        )
        pooled = RandomEffectsModel.fit_with_prior(
            first[:, 0] - second[:, 0], variance + _VARIANCE_OFFSET, _DIFFERENCE_PRIOR_SD
        )
        difference = (
            pool_cohort_metrics(first, self.outcome).estimate
            - pool_cohort_metrics(second, self.outcome).estimate
        )
        error = pooled.compute_standard_error(_pool_on_link_scale(second, self.outcome).weights)
        low, high = pooled.compute_confidence_interval(difference, error)
        return Difference(
            difference, low, high, pooled.compute_one_sided_p_value(difference, error)
        )

    def mask_measurable_rows(self, scores: Floats) -> Mask:
        """Return a mask of the scored rows in the cohorts where the metric is defined."""
        mask = np.zeros(len(scores), bool)
        for rows in self._group_scored_rows(scores):
            mask[rows] = np.isfinite(
                self.outcome.compute_discrimination(self.y[rows], scores[rows])
            )
        return mask

    def draw_bootstrap_errors(
        self, score_sets: Floats, reference: Floats, rng: np.random.Generator
    ) -> Floats:
        """Return one bootstrap error of each set's difference in the metric from `reference`.

        Each of `score_sets` has its own resample of patients within cohorts. Cohorts are weighted
        by patient count, and a resample in which the metric is undefined has an error of 0.
        """

        def compute_metric(scores: Floats, rows: Ints) -> float:
            return self.outcome.compute_discrimination(self.y[rows], scores[rows])

        errors, patient_total = np.zeros(len(score_sets)), 0
        for rows in self._group_scored_rows(reference):
            if np.isnan(reference_metric := compute_metric(reference, rows)):
                continue
            patient_index = pd.factorize(self.patient[rows])[0]
            patient_count = patient_index.max() + 1
            patient_total += patient_count
            for index, scores in enumerate(score_sets):
                draws = rng.multinomial(patient_count, np.full(patient_count, 1 / patient_count))
                resample = np.repeat(rows, draws[patient_index])
                resampled = compute_metric(scores, resample) - compute_metric(reference, resample)
                observed = compute_metric(scores, rows) - reference_metric
                errors[index] += patient_count * np.nan_to_num(resampled - observed)
        return errors / max(patient_total, 1)

    def _compute_paired_variance(self, scores: Floats, reference: Floats, rows: Ints) -> float:
        influence, reference_influence = (
            self.outcome.compute_influence(self.y[rows], values[rows])
            for values in (scores, reference)
        )
        return float(np.sum(np.bincount(self.patient[rows], influence - reference_influence) ** 2))

    def _group_scored_rows(self, scores: Floats) -> list[Ints]:
        scored = np.isfinite(scores if scores.ndim == 1 else scores[:, 0])
        return [
            np.flatnonzero(scored & (self.cohort == cohort_index))
            for cohort_index in np.unique(self.cohort[scored])
        ]

    def _compute_cohort_metrics(self, scores: Floats, cohorts: list[Ints]) -> Floats:
        metrics = [
            self.outcome.compute_metric_interval(self.y[rows], scores[rows], self.patient[rows])
            for rows in cohorts
        ]
        return np.reshape(metrics, (-1, 3))
