"""Every outcome holds on a new cohort, whatever its case mix."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import linregress

from sigmeta.stats.survival import estimate_log_hazard_ratios
from sigmeta.training.tuning import compute_calibrated_costs, select_smallest_adequate
from sigmeta.utils.errors import InputError
from tests.factories import (
    OUTCOMES,
    fit_without_last_cohort,
    make_expression_frame,
    make_synthetic_study,
)
from tests.geo_files import load_cohort_entry, make_log_values, save_file


def make_new_cohort(kind, method="da_dsl_l2", effect=2.5, size=60, **options):
    study = make_synthetic_study((60, 60, size), genes=400, effect=effect, classes=OUTCOMES[kind])
    rows = study.cohorts == "C2"
    truth = study.samples[rows].set_index("sample")
    return (
        fit_without_last_cohort(study, method, **options),
        make_expression_frame(study, rows),
        truth,
    )


@pytest.mark.parametrize("method", ["da_dsl_l2", "m_lasso", "ahp_nsc", "dlda"])
def test_multiclass_predicts_single_class_batch_and_single_sample(method):
    model, new, truth = make_new_cohort("several classes", method)
    for label in "abc":
        assert np.mean(model.predict(new[truth["label"] == label]) == label) >= 0.85
    single_sample_result = [
        model.predict(new[position : position + 1])[0] for position in range(30)
    ]
    assert np.mean(single_sample_result == truth["label"][:30]) >= 0.85


def test_multiclass_has_coefficients_per_class():
    signature = make_new_cohort("several classes")[0].signature_.head(9)
    raised = signature[[f"coefficient_{name}" for name in "abc"]].to_numpy().argmax(axis=1)
    assert list(raised) == [int(gene[1:]) % 3 for gene in signature["gene"]]


@pytest.mark.parametrize("kind", ["survival", "continuous"])
def test_two_highest_predictions_are_preserved_in_pair_and_singly(kind):
    model, new, _ = make_new_cohort(kind)
    full_cohort_result = model.predict(new)
    top = np.argsort(full_cohort_result)[-2:]
    for rows in (top, top[:1]):
        np.testing.assert_allclose(
            model.predict(new.iloc[rows]),
            full_cohort_result[rows],
            atol=full_cohort_result.std() / 4,
        )


def test_risks_are_log_hazard_ratios_with_a_cut_off_from_training():
    model, new, truth = make_new_cohort("survival", size=600)
    actual = model.predictor_.predict(new)
    (slope,), _ = estimate_log_hazard_ratios(
        actual[["risk"]].to_numpy(), truth[["time", "event"]].to_numpy()
    )
    assert slope == pytest.approx(1, abs=0.3)
    high_risk_batch = model.predictor_.predict(new[1::2][:5])
    assert (high_risk_batch["risk"] > 0).all() and "low" not in set(high_risk_batch["risk_group"])


def test_continuous_predictions_are_on_outcome_scale():
    model, new, truth = make_new_cohort("continuous", size=300)
    line = linregress(model.predict(new), truth["value"])
    assert line.slope == pytest.approx(1, abs=0.2) and line.rvalue > 0.8
    assert model.predict(new).mean() == pytest.approx(truth["value"].mean(), abs=8)


@pytest.mark.parametrize("kind", ["two classes", "several classes"])
def test_probabilities_are_calibrated(kind):
    confident, right = [], []
    for seed in range(4):
        study = make_synthetic_study((90, 90, 600), effect=0.9, classes=OUTCOMES[kind], seed=seed)
        model = fit_without_last_cohort(study, "m_elastic_net")
        chances = model.predict_proba(make_expression_frame(study)[180:])
        confident += list(chances.max(axis=1))
        right += list(model.classes_[chances.argmax(axis=1)] == study.samples["label"][180:])
    bins = (
        pd.DataFrame({"confident": confident, "right": right}).groupby(pd.qcut(confident, 4)).mean()
    )
    assert np.ptp(bins["confident"]) > 0.2 and abs(bins["confident"] - bins["right"]).max() < 0.07


@pytest.mark.parametrize("kind", OUTCOMES)
def test_z_scores_are_ranked_with_a_note(kind):
    model, new, truth = make_new_cohort(kind)
    actual, outcome = (
        model.predictor_.predict((new - new.mean()) / new.std()),
        model.predictor_.outcome,
    )
    assert actual["note"].str.contains("centred on itself").all()
    assert (
        outcome.compute_discrimination(
            outcome.encode_response(truth), outcome.get_ranking_scores(actual)
        )
        > 0.68
    )


def test_tuning_selects_far_fewer_than_max_genes_for_sparse_signal():
    model = make_new_cohort("two classes", effect=1.2)[0]
    assert len(model.signature_) < 70 and model.fit_.tuning["genes"].max() > 150


def test_one_strong_gene_does_not_leave_ahp_with_one_gene():
    study = make_synthetic_study((45, 45, 90), effect=1.5, classes=("a", "b", "c"))
    study.X[::3, 0] += 12
    model = fit_without_last_cohort(study, "ahp_nsc")
    assert len(model.signature_) > 5
    assert model.score(make_expression_frame(study)[90:], study.samples["label"][90:]) > 0.8


def test_candidate_cost_ignores_shrinkage_and_cohort_shift():
    rng, cohort = np.random.default_rng(0), np.arange(60) // 30
    y = rng.normal(size=60)
    score = y + rng.normal(size=60)
    scores = np.stack([score, score / 50 + 3 * cohort, -score])
    costs = compute_calibrated_costs(scores, y, np.ones(60), cohort).mean(axis=1)
    within = [vector - pd.Series(vector).groupby(cohort).transform("mean") for vector in (y, score)]
    np.testing.assert_allclose(costs, [*[1 - np.corrcoef(within)[0, 1] ** 2] * 2, 1])


@pytest.mark.parametrize(
    ("gains", "chosen"),
    [([0, 0.3, 0.301], 1), ([0, 0.3, 0.5], 2), ([0.301, 0.3, 0.3], 1), ([0.6, 0.3, 0.3], 0)],
    ids=["cannot tell", "can tell", "too few", "clearly few"],
)
def test_smaller_signature_is_selected_when_folds_tie(gains, chosen):
    noise = np.random.default_rng(0).normal(0, 0.2, (3, 100))
    costs = 1 - np.c_[gains] + noise - noise.mean(axis=1, keepdims=True)
    assert (
        select_smallest_adequate(
            costs, np.array([3, 50, 200]), np.ones(3, bool), np.arange(100), 40
        )
        == chosen
    )


def load_ages(tmp_path, cells, **keys):
    values = make_log_values(samples=len(cells))
    save_file(tmp_path / "x.csv", values.to_csv())
    save_file(tmp_path / "s.csv", pd.DataFrame({"age": cells}, values.columns).to_csv(sep=";"))
    return load_cohort_entry(
        tmp_path, expression="x.csv", samples="s.csv", value_field="age", **keys
    )[0].samples


def test_common_value_formats_are_parsed(tmp_path):
    actual = load_ages(tmp_path, ["61,5", " 7 ", "NA", "\u22122,25", ">89"], exclude=">*")
    assert list(actual["value"]) == [61.5, 7, -2.25]
    with pytest.raises(InputError, match=r"'>89'.*`exclude`"):
        load_ages(tmp_path, ["61", "7", ">89"])
