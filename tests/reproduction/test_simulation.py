import numpy as np
import pandas as pd
import pytest

from sigmeta.config.simulation import Replicate, list_replicate_blocks
from sigmeta.config.study import Fitting
from sigmeta.reproduction.simulations.scenarios import simulate_scenario
from sigmeta.reproduction.simulations.simulation import (
    compute_selection_metrics,
    run_replicates,
    summarise_simulation,
)
from sigmeta.training import method

SMALL_SETTINGS = {"samples": 40, "genes": 210, "tuning_folds": 3, "lambda1_count": 8}


@pytest.mark.parametrize(
    ("scenario", "positive_fractions"),
    [(1, [0.5, 0.69, 0.79]), (3, [0.5, 0.92, 0.99]), (4, [0.5, 1, 1])],
)
def test_literal_labels_skew_the_cohorts_and_centred_ones_do_not(scenario, positive_fractions):
    data = simulate_scenario(scenario, 0.6, np.random.default_rng(0), 4000, 210)
    for labels, expected in {"literal": positive_fractions, "centred": [0.5] * 3}.items():
        np.testing.assert_allclose(data.y[labels].reshape(3, -1).mean(axis=1), expected, atol=0.025)


def test_scenario_has_expected_causal_gene_count():
    assert [
        np.count_nonzero(simulate_scenario(k, 0.3, np.random.default_rng(0)).effects)
        for k in (1, 2, 3, 4)
    ] == [5, 10, 30, 200]


def test_selection_metrics_match_manual_calculation():
    assert compute_selection_metrics(
        np.array([1, 0, 1, 0, 0, 0], bool), np.array([1, 1, 0, 0, 0, 0], bool)
    ) == (0.25, 0.5, 2)


def test_replicate_is_independent_of_block_and_other_methods():
    joint_results = run_replicates(
        ["centred"], 1, 0.3, [1, 2], Replicate(methods=["lasso", "da_dsl_l2"], **SMALL_SETTINGS), 1
    )
    single_result = run_replicates(
        ["centred"], 1, 0.3, [2], Replicate(methods=["da_dsl_l2"], **SMALL_SETTINGS), 1
    )
    pd.testing.assert_series_equal(
        joint_results.iloc[-1, :-1],
        single_result.iloc[-1, :-1],
        check_names=False,
        check_exact=True,
    )
    assert set(list_replicate_blocks(20)) < set(list_replicate_blocks(35))


def test_label_forms_run_together_equal_those_run_alone():
    methods = ["lasso", {"name": "lasso", "label": "short", "lambda1_count": 3}, "m_lasso"]
    config, label_forms = Replicate(methods=methods, **SMALL_SETTINGS), ["literal", "centred"]
    joint = summarise_simulation([run_replicates(label_forms, 3, 0.6, [1, 2], config, 1)])
    separate = summarise_simulation(
        run_replicates([labels], 3, 0.6, [1, 2], config, 1) for labels in label_forms
    )
    pd.testing.assert_frame_equal(joint["summary"], separate["summary"], check_exact=True)
    assert joint["summary"]["cv_accuracy"].nunique() == 6


def test_early_stopping_applies_to_the_simulation_only_and_keeps_its_results(monkeypatch):
    candidate_counts, train_method = [], method.train_method

    def train_and_count(*arguments):
        [model] = train_method(*arguments)
        candidate_counts.append(len(model.fit.tuning))
        return [model]

    monkeypatch.setattr(method, "train_method", train_and_count)
    settings = {"methods": ["m_elastic_net", "m_hlr"], "tuning": "accuracy", "genes": 300}
    stopped, complete = (
        run_replicates(["centred"], 1, 0.3, [1], Replicate(early_stopping=flag, **settings), 1)
        for flag in (True, False)
    )
    pd.testing.assert_frame_equal(stopped.drop(columns="seconds"), complete.drop(columns="seconds"))
    assert candidate_counts[0] < 80 and candidate_counts[1:] == [60, 100, 60]
    assert not Fitting(tuning="accuracy").stops_early


def test_per_cohort_model_is_scored_on_all_cohorts_and_single_class_gives_constant():
    config = Replicate(methods=["lasso", "sgl"], cutoff="model", **SMALL_SETTINGS)
    results = run_replicates(["literal"], 4, 0.9, [1, 2], config, 1)
    lasso, sgl = summarise_simulation([results])["summary"].itertuples()
    assert lasso.replicates == sgl.replicates == 2 and 0.78 < lasso.majority < 0.9
    # Two models predict the majority class. The first cohort's model has accuracy at most 1.
    assert lasso.majority - 0.02 < lasso.cv_accuracy <= (2 * lasso.majority + 1) / 3
    assert 0 < lasso.genes < SMALL_SETTINGS["samples"] / 3
