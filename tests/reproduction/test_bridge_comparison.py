from dataclasses import replace

import numpy as np

from sigmeta.reproduction.simulations.bridge_comparison import (
    SCREENED_ONCE,
    SCREENED_PER_FOLD,
    Screener,
    compare_bridge_methods,
)
from sigmeta.stats.metrics import compute_auc
from tests.factories import make_synthetic_study


def test_on_noise_only_non_nested_screening_appears_predictive():
    result = compare_bridge_methods(make_synthetic_study((30,), genes=4000, effect=0), seed=1)
    scores = {
        screening_mode: compute_auc(result.y == 1, result.held_out[screening_mode, "group_lasso"])
        for screening_mode in (SCREENED_ONCE, SCREENED_PER_FOLD)
    }
    assert scores[SCREENED_ONCE] > 0.9 and scores[SCREENED_PER_FOLD] < 0.7


def test_imputation_uses_training_rows_and_probes_inherit_gene_pathway():
    study = make_synthetic_study((21,), genes=20)
    study.X[:7, 0] = study.X[:6, 1] = study.X[20, 1] = np.nan
    genes = np.array([*study.genes[:-1], "G0002.1"])
    screener = Screener(replace(study, genes=genes, gene_sets={"path": ["G0002"]}))
    result = screener.screen_probes(np.arange(21) < 20, seed=1)
    assert result.probes.tolist() == genes[1:].tolist()
    assert result.probes[result.clusters["path"]].tolist() == ["G0002", "G0002.1"]
    imputed = np.nan_to_num(study.X[:, 1], nan=np.median(study.X[6:20, 1]))
    expected = (imputed - imputed[:20].mean()) / imputed[:20].std(ddof=1)
    np.testing.assert_allclose(result.Z[:, 0], expected, atol=1e-9)
