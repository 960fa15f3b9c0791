"""Default tuning does not return a fit that interpolates its training samples."""

import numpy as np
import pandas as pd
import pytest

from sigmeta import GroupBridgeCoxCV, SignatureModel
from sigmeta.training.tuning import exclude_overfitted
from tests.factories import make_expression_frame, make_synthetic_study
from tests.real_studies import read_raw_tables


@pytest.mark.parametrize(
    ("deviances", "expected_count"),
    [([3, 2, 4, 5, 6], 3), ([5, 4, 3, 2, 6], 4), ([1, 2, 3, 4, 5], 3)],
)
def test_path_ends_at_lowest_deviance_or_minimum_gene_count(deviances, expected_count):
    table = pd.DataFrame({"curve": "", "genes": [0, 15, 45, 90, 150], "cost": deviances})
    kept = exclude_overfitted(table, np.ones(5, bool), 40)
    np.testing.assert_array_equal(kept, np.arange(5) < expected_count)


def test_fold_average_has_genes_where_the_full_fit_has_none():
    study = make_synthetic_study((60,), 40, 0.5, classes=())
    X = study.X - study.X.mean(axis=0)
    model = GroupBridgeCoxCV(np.arange(40).reshape(10, 4), 30, depth=0.3, max_genes=20)
    search = model.search_candidates(X, study.samples[["time", "event"]])
    search.apply_candidate(0)
    assert not model.coef_.any()
    model.average_folds(2)
    assert np.count_nonzero(model.coef_) == 2


def test_averaged_bridge_respects_max_genes():
    study = make_synthetic_study((60,), 40, classes=())
    model = SignatureModel("group_bridge", max_genes=8, lambda1_count=8)
    model.fit(make_expression_frame(study), study.samples[["time", "event"]])
    assert 0 < len(model.signature_) == model.fit_.tuning.query("chosen")["genes"].item() <= 8


def test_lasso_on_weak_survival_signal_is_stable_across_seeds(real_data):
    values, samples = read_raw_tables(real_data, "lenz_dlbcl")
    y, is_training = samples[["time", "event"]], samples["cohort"] == "CHOP"
    models = [SignatureModel("m_lasso", random_state=seed) for seed in range(3)]
    gene_counts = [len(one.fit(values[is_training], y[is_training]).signature_) for one in models]
    assert max(gene_counts) < 2 * min(gene_counts)
    assert min(model.score(values[~is_training], y[~is_training]) for model in models) > 0.58
