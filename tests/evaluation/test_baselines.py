"""Covariates, published signatures and random genes, through `evaluate_cohorts`."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from sigmeta import InputError, evaluate_cohorts, load_model, save_model
from sigmeta.cohorts.published import read_signature
from tests.factories import OUTCOMES, SIGNAL_GENE_COUNT, make_expression_frame, make_synthetic_study

FAST_SETTINGS = {
    "methods": ["m_elastic_net"],
    "lambda1_count": 6,
    "evaluation": {"scheme": "none", "panel_sizes": []},
}


def evaluate_study(study, **options):
    y = study.samples[study.outcome.truth_columns].squeeze().set_axis(study.samples["sample"])
    return evaluate_cohorts(
        make_expression_frame(study), y, study.cohorts, **FAST_SETTINGS | options
    )


def compute_added_value(outcome_type, independent_effect, seed):
    """Return the added value when ten genes track age and ten track a second factor.

    `independent_effect` is the effect of the second factor on the outcome.
    """
    rng = np.random.default_rng(seed)
    age, second_factor, noise = rng.normal(size=(3, 180))
    X = rng.normal(8, 2, 220) + rng.normal(size=(180, 220))
    X[:, :10] += age[:, None]
    X[:, 10:20] += second_factor[:, None]
    level = age + independent_effect * second_factor
    y = {
        "two classes": level + noise > 0,
        "several classes": np.digitize(level + noise, [-0.7, 0.7]),
        "continuous": level + noise,
        "survival": pd.DataFrame({"time": rng.exponential(np.exp(-level)), "event": noise > -0.7}),
    }[outcome_type]
    covariates = pd.DataFrame({"age": 60 + 10 * age})
    result = evaluate_cohorts(X, y, np.arange(180) // 60, covariates=covariates, **FAST_SETTINGS)
    return result.tables["added_value"].iloc[0]


@pytest.mark.parametrize("outcome_type", OUTCOMES)
def test_genes_add_value_only_with_signal_independent_of_covariates(outcome_type):
    assert (
        sum(compute_added_value(outcome_type, 0, seed)["gain_low"] > 0 for seed in range(10)) <= 1
    )
    result = compute_added_value(outcome_type, 1.5, 0)
    assert result["gain_low"] > 0 and result["p"] < 0.025
    assert result["gain"] == pytest.approx(result["combined"] - result["clinical"])


def make_covariates(study):
    rng = np.random.default_rng(0)
    size = len(study.X)
    return pd.DataFrame({"age": rng.normal(60, 9, size).round(), "sex": rng.choice([*"FM"], size)})


def test_covariates_do_not_affect_main_model_and_incomplete_cohort_is_excluded(tmp_path):
    study = make_synthetic_study()
    covariates = make_covariates(study)
    covariates.loc[study.cohorts == "C2", "age"] = covariates.loc[3, "sex"] = np.nan
    unadjusted, result = evaluate_study(study), evaluate_study(study, covariates=covariates)
    for name in ("estimate", "predictions", "signature"):
        # `fdr` is from the meta-analysis, which adjusts for the covariates.
        pd.testing.assert_frame_equal(
            *(run.tables[name].drop(columns="fdr", errors="ignore") for run in (unadjusted, result))
        )
    performance = result.tables["performance"].query(
        "evaluation != 'training' and cohort in ['C0', 'C1']"
    )
    assert (
        performance["auc"].min()
        <= result.tables["added_value"]["genes"].item()
        <= performance["auc"].max()
    )
    result.write_report(tmp_path / "report.html")
    assert "C2 has no age, and is left out" in (tmp_path / "report.html").read_text()

    save_model(result.models["m_elastic_net_combined"], tmp_path / "model.npz")
    with pytest.raises(InputError, match="needs each sample's age and sex"):
        load_model(tmp_path / "model.npz").predict(make_expression_frame(study))


def test_validation_cohort_covariates_do_not_affect_model():
    study = make_synthetic_study(validation=1)
    original = make_covariates(study)
    modified = original.copy()
    modified.loc[70:, "age"], modified.loc[75:, "sex"] = 85, np.nan
    slopes = [
        evaluate_study(study, covariates=covariates, validation="C2")
        .models["m_elastic_net_combined"]
        .adjustment.slopes
        for covariates in (original, modified)
    ]
    assert np.array_equal(*slopes)


def test_free_text_covariates_are_normalised():
    study = make_synthetic_study()
    clean = make_covariates(study)
    clean.loc[:1, "age"] = [89, np.nan]
    free_text = clean.assign(age=clean["age"].map("{:.0f} years".format))
    free_text.loc[:1, "age"] = [">89", "Unknown"]
    free_text.loc[30:, "sex"] = free_text["sex"].map({"F": " Female", "M": "male"})
    tables = (
        evaluate_study(study, covariates=covariates).tables["added_value"]
        for covariates in (clean, free_text)
    )
    pd.testing.assert_frame_equal(*tables)


@pytest.mark.parametrize(
    ("make_values", "message"),
    [
        (lambda age, is_last_cohort: age * np.where(is_last_cohort, 365, 1), "units may differ"),
        (
            lambda age, is_last_cohort: np.where(
                is_last_cohort, (age > 60) + 1, np.where(age > 60, "II", "I")
            ),
            "Use the same category names",
        ),
        (
            lambda age, is_last_cohort: age.astype(str).mask(age.index == 5, "6o"),
            "is a number, but has '6o'",
        ),
        (
            lambda age, is_last_cohort: (age % 12).astype(str).mask(age.index == 5, "x"),
            "but has 'x'",
        ),
        (lambda age, is_last_cohort: age.mask(age.index == 5, 999), "missing-value code"),
        (
            lambda age, is_last_cohort: np.where(
                age > 65, "I", np.where(is_last_cohort, "2", "II")
            ),
            "Use the same category names",
        ),
        (lambda age, is_last_cohort: age * np.nan, "no training cohort has values"),
    ],
)
def test_inconsistent_covariates_are_rejected(make_values, message):
    study = make_synthetic_study()
    column = make_values(make_covariates(study)["age"], study.cohorts == "C2")
    with pytest.raises(InputError, match=message):
        evaluate_study(study, covariates=pd.DataFrame({"x": column}))


def test_causal_genes_outperform_random_genes():
    study = make_synthetic_study((40, 40, 40), genes=2000)
    causal_signature = pd.DataFrame(
        {"gene": study.genes[:SIGNAL_GENE_COUNT], "direction": ["down", "up"] * 6}
    )
    noise_signature = pd.DataFrame({"gene": study.genes[-20:], "weight": 1.0})
    result = evaluate_study(
        study, signatures={"true": causal_signature, "noise": noise_signature}, max_genes=15
    )
    estimate = result.tables["estimate"].set_index("method")["estimate"]
    assert estimate["true"] > 0.95 and abs(estimate["noise"] - 0.5) < 0.15
    noise_signature = result.tables["comparison"].set_index("method").loc["noise"]
    assert noise_signature["difference"] == pytest.approx(
        estimate["noise"] - estimate["m_elastic_net"]
    )
    assert noise_signature["high"] < 0
    random_estimates = result.tables["random_sets"]["estimate"]
    assert len(random_estimates) == 100 and random_estimates.max() < estimate["m_elastic_net"]
    assert random_estimates.median() == pytest.approx(0.5, abs=0.05)
    assert isinstance(result.figures["random_sets"], Figure)


@pytest.mark.parametrize("outcome_type", OUTCOMES)
def test_random_genes_score_high_if_all_genes_are_informative(outcome_type):
    study = make_synthetic_study((45, 45), classes=OUTCOMES[outcome_type], effect=2)
    noise = np.random.default_rng(1).normal(size=study.X.shape)
    study.X[:] = np.tile(study.X[:, :SIGNAL_GENE_COUNT], 25) + noise
    assert evaluate_study(study).tables["random_sets"]["estimate"].median() > 0.65


@pytest.mark.parametrize(
    "text",
    [
        "gene\tweight\nESR1\t-0.5\nMKI67\t2\n",
        "\ufeffGene Symbol;Coefficient\r\n(Intercept);3\r\nesr1;-0,5\r\nMKI67 ;2\r\n",
        "ESR1,-0.5\nMKI67,2\n",
        "Table S2,\ngene,weight\nESR1,-0.5\nMKI67,2\nTotal,1.5\n",
        "probe,symbol,weight,direction\n1_at,ESR1,0.5,Down\n2_at,MKI67,2,Up\n",
        "method\trank\tgene\tcoefficient\tweight\nm\t1\tESR1\t-0.5\t0.2\nm\t2\tMKI67\t2\t0.8\n",
    ],
)
def test_signature_file_accepts_common_formats(tmp_path, text):
    (tmp_path / "signature.csv").write_text(text)
    signature = read_signature(tmp_path / "signature.csv", ["coefficient"])
    assert signature["coefficient"].to_dict() == {"ESR1": -0.5, "MKI67": 2}


@pytest.mark.parametrize(
    "text",
    [
        "gene,weight\nA,0,5\n",
        "gene,direction\nA,0\nB,1\n",
        "weight\n-1.5\n",
        "ESR1\nMKI67\n",
        "gene,weight\nESR1,big\n",
        "gene,weight\n",
        "",
    ],
)
def test_signature_without_weights_is_rejected(tmp_path, text):
    (tmp_path / "signature.csv").write_text(text)
    with pytest.raises(InputError, match=r"signature\.csv"):
        read_signature(tmp_path / "signature.csv", ["coefficient"])


def test_absolute_risks_are_calibrated_and_adjustment_removes_redundant_hazard_ratio():
    rng = np.random.default_rng(0)
    level = rng.normal(size=600)
    X = rng.normal(8, 2, 220) + rng.normal(size=(600, 220))
    X[:, :15] += level[:, None]
    event, censoring = rng.exponential(10 * np.exp(-level)), rng.uniform(2, 30, 600)
    y = pd.DataFrame({"time": np.minimum(event, censoring), "event": event < censoring})
    covariates = pd.DataFrame({"level": level})
    result = evaluate_cohorts(
        X, y, np.arange(600) // 200, covariates=covariates, times=5, **FAST_SETTINGS
    )
    held_out = result.tables["predictions"].query("evaluation != 'training'")
    assert np.mean(abs(held_out["risk_by_5"] - (1 - np.exp(-np.exp(level) / 2)))) < 0.09
    horizons = result.tables["horizons"]
    assert horizons["predicted"].to_numpy() == pytest.approx(horizons["observed"], abs=0.08)
    ratios = result.tables["hazard_ratios"].query("cohort == 'all'").iloc[:2]
    unadjusted, adjusted = ratios.to_dict("records")
    assert unadjusted["low"] > 2 and adjusted["adjusted"] and adjusted["low"] < 1 < adjusted["high"]
    with pytest.raises(InputError, match="State earlier times"):
        evaluate_cohorts(X, y, np.arange(600) // 200, times=60)


def test_rows_are_matched_by_name_or_rejected():
    study = make_synthetic_study()
    X, y = make_expression_frame(study), study.samples.set_index("sample")["label"]
    shuffled = evaluate_cohorts(X, y[::-1], study.cohorts, patients=[np.nan] * 82, **FAST_SETTINGS)
    pd.testing.assert_frame_equal(
        shuffled.tables["estimate"], evaluate_study(study).tables["estimate"], atol=0.03
    )
    with pytest.raises(InputError, match="lacks X's rows 'S3'"):
        evaluate_cohorts(X, y[::-1].rename({"S3": "s3"}), study.cohorts)
    with pytest.raises(InputError, match="another order"):
        evaluate_cohorts(X.set_axis(range(81, -1, -1)), study.samples["label"], study.cohorts)
