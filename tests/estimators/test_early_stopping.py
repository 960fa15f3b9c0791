import numpy as np
import pytest

from sigmeta import DataSharedLogisticCV
from sigmeta.estimators.early_stopping import EarlyStopping


def find_stop(rule, costs, fold_spread):
    """Return the number of points solved, for paths of two folds with these mean `costs`."""
    fold_costs, should_stop = np.outer(costs, [1 - fold_spread, 1 + fold_spread]), rule.start_path()
    stops = (count for count in range(1, len(costs)) if should_stop(count, fold_costs.__getitem__))
    return next(stops, len(costs))


@pytest.mark.parametrize(
    ("costs", "fold_spread", "expected"),
    [
        ([5, 1, 2, 3, 4, 5, 6, 7, 8, 9], 0.5, 5),  # rising, from half of the grid on
        ([5, 1, 2, 3, 4, 5, 6, 7, 8, 9], 1.5, 10),  # within one standard error of the best
        ([1, 9, 8, 7, 6, 5, 4, 3, 2, 2], 0.5, 10),  # falling
        ([5] * 10, 0.5, 10),  # tied with the best
    ],
)
def test_path_stops_only_if_cost_is_above_best_and_not_falling(costs, fold_spread, expected):
    assert find_stop(EarlyStopping(lambda costs: costs, 10), costs, fold_spread) == expected


def test_best_cost_is_kept_across_paths():
    rule = EarlyStopping(lambda costs: costs, 10)
    assert [find_stop(rule, [cost] * 10, 0.5) for cost in (1, 5)] == [10, 5]


@pytest.mark.parametrize("scoring", ["accuracy", "deviance"])
@pytest.mark.parametrize("max_genes", [None, 100])
def test_stopped_search_is_a_subset_of_the_complete_one(scoring, max_genes):
    X = np.random.default_rng(0).normal(size=(90, 300))
    y = X[:, 0] + X[:, 1] > 0
    stopped, complete = (
        DataSharedLogisticCV(20, scoring=scoring, max_genes=max_genes).search_candidates(
            X, y, early_stopping=flag
        )
        for flag in (True, False)
    )
    assert len(stopped.table.merge(complete.table)) == len(stopped.table) < len(complete.table)
    np.testing.assert_array_equal(
        *(search.held_out[search.select_minimum_cost()] for search in (stopped, complete))
    )
