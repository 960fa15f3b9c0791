import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from sigmeta import InputError, SignatureModel, load_model, save_model
from sigmeta.config.methods import METHODS
from sigmeta.preprocessing.feature_transforms import Standardised
from sigmeta.preprocessing.merging import ViewMaker
from sigmeta.scoring.calibrators import CutoffCalibrator, TemperatureCalibrator
from tests.factories import (
    OUTCOMES,
    SIGNAL_GENE_COUNT,
    get_pooled_performance,
    get_study_classes,
    make_synthetic_study,
    replace_sample_columns,
    run_study_evaluation,
)


def split_last_cohort(study):
    """Return the training arguments, and the last cohort's values and outcomes."""
    frame, is_last_cohort = (
        pd.DataFrame(study.X, columns=study.genes),
        study.cohorts == study.cohorts[-1],
    )
    truth = study.samples[study.outcome.truth_columns].squeeze()
    return (
        (frame[~is_last_cohort], truth[~is_last_cohort], study.cohorts[~is_last_cohort]),
        frame[is_last_cohort],
        study.samples[is_last_cohort],
    )


@pytest.fixture(scope="module")
def trained():
    training, X_new, truth = split_last_cohort(
        make_synthetic_study((40, 40, 40, 60), genes=400, effect=2)
    )
    return SignatureModel().fit(*training), X_new, truth["label"].to_numpy()


@pytest.mark.parametrize(
    ("method", "outcome_type"),
    [(name, outcome_type) for name, row in METHODS.items() for outcome_type in row.estimators],
)
@pytest.mark.parametrize("sizes", [(45, 45, 45), (70, 45)], ids=["two cohorts", "one cohort"])
def test_every_method_learns_and_round_trips_through_model_file(
    method, outcome_type, sizes, tmp_path
):
    study = make_synthetic_study(sizes, genes=220, effect=2.5, classes=OUTCOMES[outcome_type])
    study.X[::7, 5], study.X[:, 30] = np.nan, 1.0
    training, X_new, truth = split_last_cohort(study)
    model = SignatureModel(
        method, lambda1_count=12, tuning_folds=3, views=["zscore", "combat"]
    ).fit(*training)
    outcome, predictions = model.predictor_.outcome, model.predictor_.predict(X_new)
    discrimination = outcome.compute_discrimination(
        outcome.encode_response(truth), outcome.get_ranking_scores(predictions)
    )
    assert discrimination > {"survival": 0.62, "continuous": 0.7}.get(outcome_type, 0.85)
    assert model.signature_["gene"][0] in study.genes[:SIGNAL_GENE_COUNT]
    if get_study_classes(study):
        np.testing.assert_array_equal(model.predict(X_new), predictions["predicted"])
    save_model(model, tmp_path / "model.npz")
    pd.testing.assert_frame_equal(load_model(tmp_path / "model.npz").predict(X_new), predictions)


def test_prediction_is_independent_of_case_mix(trained):
    model, X_new, y = trained
    is_in_skewed_batch = (y == "a") | (np.arange(len(y)) < 6)
    for rows in (is_in_skewed_batch, y == "a", y == "b"):
        assert model.score(X_new[rows], y[rows]) > 0.9
    assert np.mean([model.predict(X_new[row : row + 1])[0] for row in range(len(y))] == y) > 0.9


def test_centring_fails_on_single_class_and_rejects_single_sample():
    training, X_new, truth = split_last_cohort(make_synthetic_study((40, 40, 60), effect=2))
    model, one_class = SignatureModel(alignment="centre").fit(*training), truth["label"] == "a"
    assert (
        model.score(X_new, truth["label"]) > 0.9
        and model.score(X_new[one_class], truth["label"][one_class]) < 0.75
    )
    with pytest.raises(InputError, match="two or more"):
        model.predict(X_new[:1])


def test_log_ratios_are_centred_and_single_ratio_has_low_confidence(trained):
    model, X_new, y = trained
    ratios = X_new - X_new[y == "a"][:3].mean()
    assert model.score(ratios, y) > 0.9
    confidence = [
        abs(model.predict_proba(values[:1])[0, 1] - 0.5) for values in (ratios[7:], X_new[7:])
    ]
    assert confidence[0] < 0.3 < confidence[1]


def test_model_trained_on_centred_ratios_accepts_intensities():
    (X, y, _), X_new, truth = split_last_cohort(
        make_synthetic_study((60, 12), genes=400, effect=2.5)
    )
    # These ratios correlate weakly with gene means, but must not be classified as intensities.
    model = SignatureModel().fit(X - X.mean() + 0.002 * X.mean(), y)
    assert model.predictor_.aligner.align_samples(X_new.to_numpy(), None).is_batch_centred
    assert np.mean(model.predict(X_new, ["new"] * 12) == truth["label"]) > 0.9


def test_prediction_is_invariant_to_gene_order_units_and_extra_genes(trained):
    model, X_new, _ = trained
    transformed = (3 * X_new + 1).iloc[:, ::-1].assign(unknown=5.0)
    np.testing.assert_allclose(
        model.predict_proba(transformed), model.predict_proba(X_new), atol=1e-9
    )


def test_absent_genes_are_tolerated_up_to_half_of_weight(trained):
    model, X_new, y = trained
    cumulative_weight = model.signature_["weight"].cumsum()
    assert (
        model.score(X_new.drop(columns=model.signature_["gene"][cumulative_weight < 0.3]), y) > 0.85
    )
    with pytest.raises(InputError, match="of the signature's weight"):
        model.predict(X_new.drop(columns=model.signature_["gene"][cumulative_weight < 0.7]))


def test_study_with_few_genes_retains_expression_values():
    training, X_new, truth = split_last_cohort(
        make_synthetic_study((40, 40, 40), genes=15, effect=2)
    )
    assert clone(SignatureModel()).fit(*training).score(X_new, truth["label"]) > 0.9


def test_empty_signature_predicts_probability_one_half():
    training, X_new, _ = split_last_cohort(make_synthetic_study())
    model = SignatureModel("m_lasso", {"lambda1": [10]}).fit(*training)
    assert model.signature_.empty and (model.predict_proba(X_new) == 0.5).all()


def test_single_class_training_cohort_is_rejected():
    (X, y, cohorts), *_ = split_last_cohort(make_synthetic_study())
    with pytest.raises(InputError, match="'C1' has no 'b' samples"):
        SignatureModel().fit(X, y.mask(cohorts == "C1", "a"), cohorts)


def test_missing_values_are_imputed_by_cohort_mean_and_unmeasured_genes_dropped():
    X = np.array([[1, 1, 7], [3, np.nan, 7], [np.nan, np.nan, 7], [10, 1, 2], [20, 2, 2.0]])
    maker = ViewMaker(
        X, np.array(["gap", "sparse", "flat"]), np.array(list("aaabb")), Standardised()
    )
    views = maker.make_views(np.arange(5), np.ones(3, bool), ["zscore"], 0)
    assert list(views.genes) == ["gap"] and list(views.features[:, 0]) == [1, 3, 2, 10, 20]


def test_youden_cutoff_is_midpoint_of_tie():
    assert (
        CutoffCalibrator.fit_youden_cutoff(np.array([0.0, 1, 5, 6]), np.array([0, 0, 1, 1])).score
        == 3
    )
    assert (
        CutoffCalibrator.fit_youden_cutoff(np.array([0.0, 2, 3, 8]), np.array([0, 1, 0, 1])).score
        == 4
    )


@pytest.mark.parametrize("max_genes", [8, 100])
def test_panel_of_jointly_upregulated_genes_is_scored_as_cohort(max_genes, caplog):
    study = make_synthetic_study((40, 40, 40), genes=1500, effect=0)
    study.X[:, :120] += 2 * (study.samples[["label"]].to_numpy() == "b")
    training, X_new, truth = split_last_cohort(study)
    model = SignatureModel(max_genes=max_genes, views=["zscore"]).fit(*training)
    panel = X_new[model.signature_["gene"]]
    assert model.score(panel, truth["label"]) > 0.9 and "centred on itself" in caplog.text
    assert model.score(panel, truth["label"]) == np.mean(
        model.predict(panel, ["C0"] * len(panel)) == truth["label"]
    )
    with pytest.raises(InputError, match="cannot tell the outcomes apart"):
        model.predict(panel[:1])


def test_single_sample_is_ranked_with_one_third_of_genes(trained):
    model, X_new, y = trained
    gene_subset = X_new[list({*model.signature_["gene"][:60], *X_new.columns[:80]})]
    assert (
        np.mean([model.predict(gene_subset[row : row + 1])[0] for row in range(20)] == y[:20])
        > 0.85
    )


def test_signature_lists_genes_that_affect_new_cohort_scores():
    study = make_synthetic_study((60, 60, 20), genes=40)
    study.X[:60, 20:26] += 3 * (np.arange(60) % 2)[:, None]  # in one cohort only
    training, X_new, _ = split_last_cohort(study)
    model = SignatureModel("dsl", alignment="centre").fit(*training)
    original_scores = model.decision_function(X_new)
    influential_genes = [
        gene
        for gene in X_new
        if not np.allclose(
            model.decision_function(X_new.assign(**{gene: X_new[gene][::-1].values})),
            original_scores,
        )
    ]
    assert sorted(model.signature_["gene"]) == influential_genes
    assert model.predictor_.scorer.slopes.any(axis=0).sum() > len(influential_genes)


def test_class_with_two_percent_prevalence_is_predicted():
    study = make_synthetic_study((306,), genes=2000, effect=0, seed=3)
    study.X[:6, :30] += 1.2
    performance = get_pooled_performance(
        run_study_evaluation(replace_sample_columns(study, label=["b"] * 6 + ["a"] * 300))
    ).iloc[0]
    assert (
        performance["auc"] > 0.9
        and min(performance["sensitivity"], performance["specificity"]) > 0.6
    )


@pytest.mark.parametrize("factor", [0.3, 2.0])
def test_temperature_corrects_overconfident_and_underconfident_scores(factor):
    rng = np.random.default_rng(0)
    scores = rng.normal(0, 2, (3000, 3))
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    assert TemperatureCalibrator.fit(scores / factor, y).factor == pytest.approx(factor, rel=0.15)
