import numpy as np
import pandas as pd
import pytest
from scipy.stats import t

from sigmeta.evaluation.estimates import HeldOutSamples, pool_cohort_metrics
from sigmeta.outcomes import Continuous, Survival, make_class_outcome
from sigmeta.stats.meta_analysis import (
    RandomEffectsModel,
    estimate_heterogeneity,
)
from tests.factories import simulate_coverage
from tests.reference.dersimonian_laird import pool_random_effects
from tests.reference.inputs import EFFECTS, load_reference_result

BINARY_OUTCOME = make_class_outcome("ab")


def test_pooling_matches_metafor():
    *expected_random_effects, between_variance, mean, standard_error = load_reference_result(
        "metafor"
    )
    assert pool_random_effects(*EFFECTS.T) == pytest.approx(expected_random_effects)
    assert estimate_heterogeneity(*EFFECTS.T)[0] == pytest.approx(between_variance)
    pooled = RandomEffectsModel.fit_with_prior(*EFFECTS.T, 0.4)
    assert (pooled.mean, pooled.compute_standard_error()) == pytest.approx((mean, standard_error))
    assert pooled.compute_confidence_interval(mean, standard_error) == pytest.approx(
        t.interval(0.95, 8, mean, standard_error)
    )


@pytest.mark.parametrize("cohort_count", [3, 10])
@pytest.mark.parametrize("auc", [0.7, 0.93])
def test_confidence_interval_covers_true_mean(auc, cohort_count):
    assert 0.9 <= simulate_coverage(auc, 0.5, cohort_count, 300) < 1


def test_prediction_interval_covers_new_cohort():
    rng, y, is_covered = np.random.default_rng(0), np.arange(60) % 2, []
    for _ in range(300):
        separations = rng.normal(1.1, 0.35, 5)
        intervals = np.array(
            [
                BINARY_OUTCOME.compute_metric_interval(
                    y, rng.normal(size=60) + separation * y, np.arange(60)
                )
                for separation in separations
            ]
        )
        estimate = pool_cohort_metrics(intervals[1:], BINARY_OUTCOME)
        is_covered.append(estimate.prediction_lower <= intervals[0, 0] <= estimate.prediction_upper)
    assert 0.9 <= np.mean(is_covered) < 0.995


def test_cohort_offset_does_not_lower_estimate():
    y, cohort = np.arange(80) % 2, np.arange(80) // 40
    samples = HeldOutSamples(BINARY_OUTCOME, y, cohort, np.arange(80), True)
    result = samples.estimate_metric(y + 5.0 * cohort)
    assert (
        result.estimate == result.ci_upper == 1
        and 0.6 < result.prediction_lower < result.ci_lower < 1
    )


def test_single_cohort_has_confidence_interval_but_no_prediction_interval():
    assert pool_cohort_metrics(np.array([[0.8, 0.7, 0.9], [np.nan] * 3]), BINARY_OUTCOME)[:4] == (
        1,
        0.8,
        0.7,
        0.9,
    )
    assert np.isnan(
        pool_cohort_metrics(np.array([[0.8, 0.7, 0.9]]), BINARY_OUTCOME).prediction_lower
    )
    assert np.isnan(
        pool_cohort_metrics(
            np.array([[0.8, 0.7, 0.9]] * 3), BINARY_OUTCOME, unseen=False
        ).prediction_lower
    )


@pytest.mark.parametrize(
    "outcome", [BINARY_OUTCOME, make_class_outcome("abc"), Survival(), Continuous()]
)
def test_difference_of_equivalent_scores_has_unit_z_variance(outcome):
    rng, size, z = np.random.default_rng(0), 150, []
    for _ in range(150):
        level = rng.integers(len(outcome.stratum_names), size=size)
        samples = pd.DataFrame(
            {
                "cohort": "C",
                "label": np.array(outcome.stratum_names)[level],
                "time": rng.exponential(np.exp(-level)),
                "event": rng.random(size) < 0.7,
                "value": level + rng.normal(size=size),
            }
        )
        signal = np.eye(3)[level] if len(outcome.stratum_names) == 3 else level
        shared = signal + rng.normal(size=signal.shape)
        first, second = shared + rng.normal(size=(2, *signal.shape)) / 2
        held_out = HeldOutSamples(
            outcome, outcome.encode_response(samples), np.zeros(size, int), np.arange(size), True
        )
        comparison = held_out.estimate_difference(first, second)
        z.append(comparison.difference / (comparison.ci_upper - comparison.difference) * 1.96)
    assert np.std(z) == pytest.approx(1, abs=0.15)
