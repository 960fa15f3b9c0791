"""Gene and pathway meta-analysis: references, designs and error rates."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats

from sigmeta.evaluation.meta_analysis.analysis import analyse_cohorts
from sigmeta.evaluation.meta_analysis.features import score_gene_sets, select_testable_genes
from sigmeta.outcomes import Continuous, Survival, make_class_outcome
from sigmeta.stats.linear_models import fit_linear_models
from tests.factories import OUTCOMES, SIGNAL_GENE_COUNT, make_expression_frame, make_synthetic_study
from tests.reference.gene_models import load_gene_model_result, make_cohort

BINARY = make_class_outcome("ab")
each_outcome = pytest.mark.parametrize("classes", OUTCOMES.values(), ids=OUTCOMES)


def analyse_frame(X, samples, outcome=BINARY, covariates=None, gene_sets=None):
    expression = {
        name: X[(samples["cohort"] == name).to_numpy()] for name in set(samples["cohort"])
    }
    return analyse_cohorts(expression, samples, outcome, covariates, gene_sets)


def make_inputs(**options):
    study = make_synthetic_study(**options)
    return make_expression_frame(study), study.samples, study.outcome


def make_reference_inputs(is_paired=False):
    X, sheet = make_cohort()
    patients = sheet["patient"] if is_paired else sheet.index
    return X, sheet.assign(cohort="C", label=np.array(["a", "b"])[sheet["label"]], patient=patients)


def index_by_gene(result):
    return result.genes.set_index("gene").sort_index()


@pytest.mark.parametrize(
    ("name", "row_count", "is_paired", "covariates"),
    [
        ("unpaired", 24, False, []),
        ("paired", 24, True, []),
        ("three_against_three", 6, False, []),
        ("three_pairs", 6, True, []),
        ("adjusted", 24, False, ["age", "site"]),
        ("paired_adjusted", 24, True, ["age", "site"]),
    ],
)
def test_one_cohort_equals_limma(name, row_count, is_paired, covariates):
    X, samples = (table[:row_count] for table in make_reference_inputs(is_paired))
    genes = index_by_gene(analyse_frame(X, samples, covariates=samples[covariates]))
    expected = load_gene_model_result(name)
    assert_allclose(genes[["log2_fold_change", "p", "fdr"]], expected, rtol=1e-6)
    assert (np.sign(genes["effect"]) == np.sign(expected["slope"])).all()


def test_continuous_outcome_equals_limma():
    X, samples = make_reference_inputs()
    genes = index_by_gene(analyse_frame(X, samples, Continuous(), samples[["age"]]))
    expected = load_gene_model_result("continuous")
    assert_allclose(genes[["p", "fdr"]], expected[["p", "fdr"]], rtol=1e-6)
    assert (np.sign(genes["effect"]) == np.sign(expected["slope"])).all()


@pytest.mark.parametrize(("name", "covariates"), [("cox", []), ("cox_adjusted", ["age", "site"])])
def test_survival_equals_coxph(name, covariates):
    X, samples = make_reference_inputs()
    genes = index_by_gene(analyse_frame(X, samples, Survival(), samples[covariates]))
    expected = load_gene_model_result(name)
    assert_allclose(genes["effect"], expected["effect"], atol=1e-4)
    assert_allclose(genes["p"], expected[["wald_p", "likelihood_p"]].max(axis=1), rtol=1e-3)


def test_effects_estimate_cohens_d_and_fishers_z_whatever_the_design():
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    noise = rng.normal(size=(100, 200)).repeat(2, axis=0) * 0.8 + rng.normal(size=(200, 200)) * 0.6
    X = pd.DataFrame(noise + y[:, None]).rename(columns=str)
    samples = pd.DataFrame({"cohort": "C", "label": np.array(["a", "b"])[y], "value": y})
    for patients in (np.arange(200), np.arange(200) // 2):
        for outcome, expected in ((BINARY, 1), (Continuous(), np.arctanh(1 / np.sqrt(5)))):
            genes = analyse_frame(X, samples.assign(patient=patients), outcome).genes
            assert genes["effect"].mean() == pytest.approx(expected, rel=0.03)


@each_outcome
def test_signal_genes_are_called_with_their_sign(classes):
    genes = analyse_frame(*make_inputs(classes=classes, sizes=(60, 60, 60), effect=2)).genes
    called = genes[genes["fdr"] <= 0.05]
    indices = called["gene"].str[1:].astype(int)
    assert set(indices) >= set(range(SIGNAL_GENE_COUNT))
    assert (indices >= SIGNAL_GENE_COUNT).mean() <= 0.2
    signal, indices = called[indices < SIGNAL_GENE_COUNT], indices[indices < SIGNAL_GENE_COUNT]
    is_up = (
        signal["class"].map("abc".index) == indices % 3 if "class" in genes else indices % 2 == 1
    )
    assert ((signal["effect"] > 0) == is_up).all() and signal["concordant_count"].median() == 3
    assert ((genes["effect_low"] * genes["effect_high"] > 0) == (genes["p"] < 0.05)).all()
    # Several classes are one family of tests.
    assert_allclose(genes["fdr"], stats.false_discovery_control(genes["p"]))


@each_outcome
def test_row_order_and_repeated_samples_change_nothing(classes):
    X, samples, outcome = make_inputs(classes=classes, genes=60)
    X.iloc[::5, 20:30] = np.nan
    rows = np.random.default_rng(0).permutation(np.append(np.arange(len(X)), [3, 3, 8, 40, 70]))
    actual = analyse_frame(X.iloc[rows], samples.iloc[rows].reset_index(drop=True), outcome)
    assert_frame_equal(actual.genes, analyse_frame(X, samples, outcome).genes, rtol=1e-6)


@each_outcome
def test_second_platform_of_the_same_patients_adds_only_its_new_genes(classes):
    X, samples, outcome = make_inputs(classes=classes, sizes=(40,), genes=60)
    first, second = X.iloc[:, :40], X.iloc[:, 20:]
    both = pd.concat([samples, samples.assign(cohort="C1")], ignore_index=True)
    result = analyse_cohorts({"C0": first, "C1": second}, both, outcome)
    assert set(result.genes["gene"]) == set(X) and set(result.genes["cohort_count"]) == {1}
    expected = analyse_frame(first, samples, outcome).genes["p"]
    assert_allclose(result.genes["p"][result.genes["gene"].isin(first.columns)], expected)
    assert "shares 40 patients" in result.notes[0]


@pytest.mark.parametrize("pair_count", [1, 2, 10, 28])
@pytest.mark.parametrize("outcome", [BINARY, Continuous()], ids=["two classes", "continuous"])
def test_partial_pairing_is_calibrated_and_uses_all_patients(pair_count, outcome):
    rng, y = np.random.default_rng(0), np.arange(60) % 2
    patients = np.where(np.arange(60) < 2 * pair_count, np.arange(60) // 2, np.arange(60))
    noise = rng.normal(size=(60, 3000))[patients] * 0.8 + rng.normal(size=(60, 3000)) * 0.6
    X = pd.DataFrame(noise + np.outer(y, np.arange(3000) < 200)).rename(columns="{:04}".format)
    values = y + rng.normal(0, 0.1, 60)
    samples = pd.DataFrame({"label": np.array(["a", "b"])[y], "value": values, "patient": patients})
    p = index_by_gene(analyse_frame(X, samples.assign(cohort="C"), outcome))["p"]
    assert 0.035 < (p[200:] < 0.05).mean() < 0.065 and (p[:200] < 0.05).mean() > 0.9


def test_gene_needs_two_of_three_cohorts_and_two_patients_in_each_class():
    X, samples, _ = make_inputs(genes=60)
    X.loc[(samples["cohort"] == "C0").to_numpy(), ["G0000", "G0001"]] = np.nan
    X.loc[(samples["cohort"] == "C1").to_numpy(), ["G0001", "G0002"]] = [np.nan, 5.0]
    X.iloc[2:30:2, 3] = np.nan
    counts = index_by_gene(analyse_frame(X, samples))["cohort_count"]
    assert counts[:4].to_dict() == {"G0000": 2, "G0002": 2, "G0003": 2, "G0004": 3}


def test_tied_and_barely_expressed_genes_are_not_tested():
    X = make_inputs(sizes=(40,), genes=12)[0].abs()
    low = np.random.default_rng(0).uniform(0, 0.5, 40)
    X = X.assign(constant=7.0, tied=7.0 + (np.arange(40) < 3), low=low, empty=np.nan)
    assert list(select_testable_genes(X))[12:] == ["low"]
    counts = X.assign(zero=0.0, induced=5.0 * (np.arange(40) < 20))
    assert list(select_testable_genes(counts))[12:] == ["induced"]


@each_outcome
def test_adjustment_removes_a_confounded_gene_despite_missing_covariates(classes):
    X, samples, outcome = make_inputs(classes=classes, sizes=(80, 80), genes=60, effect=3)
    age = X.pop("G0001").to_numpy(copy=True)
    X["confounded"] = age + np.random.default_rng(1).normal(0, 0.3, len(X))
    age[::5] = np.nan
    adjusted = analyse_frame(X, samples, outcome, pd.DataFrame({"age": age}))
    assert analyse_frame(X, samples, outcome).select_strongest_rows()["p"]["confounded"] < 1e-3
    assert adjusted.select_strongest_rows()["p"]["confounded"] > 0.01
    assert adjusted.notes[0] == "Cohort 'C0': omitted 16 samples with a missing covariate."


def test_collinear_and_absent_covariates_are_reported():
    X, samples, _ = make_inputs(genes=60)
    batch = samples["label"].where(samples["cohort"] == "C0", "a").where(samples["cohort"] != "C1")
    result = analyse_frame(X, samples, covariates=batch.to_frame("batch"))
    assert_frame_equal(result.genes, analyse_frame(X[30:], samples[30:]).genes)
    assert result.notes[0].startswith("Cohort 'C1' is not adjusted for 'batch'")
    assert result.notes[1].startswith("Cohort 'C0' gives no effects")


@each_outcome
def test_cohort_of_two_samples_gives_empty_tables_and_a_note(classes):
    X, samples, outcome = make_inputs(classes=classes, sizes=(3,), genes=20)
    result = analyse_frame(X[:2], samples[:2], outcome, gene_sets={"set": list(X)})
    assert result.genes.empty and result.pathways.empty and "too few patients" in result.notes[0]
    assert result.tabulate_gene_effects(list(X)).empty


def test_cohort_without_a_class_is_omitted_for_that_class_only():
    X, samples, outcome = make_inputs(classes=("a", "b", "c"), genes=30)
    rows = ((samples["cohort"] != "C0") | (samples["label"] != "c")).to_numpy()
    genes = analyse_frame(X[rows], samples[rows], outcome).genes
    assert genes.groupby("class")["cohort_count"].max().to_dict() == {"a": 3, "b": 3, "c": 2}


def test_gene_effects_are_those_that_were_pooled():
    X, samples, outcome = make_inputs(classes=("a", "b", "c"), genes=60, effect=2)
    result = analyse_frame(X, samples, outcome)
    table = result.tabulate_gene_effects(["G0001", "absent"]).set_index("cohort")
    assert list(table.index) == ["C0", "C1", "C2", "all"] and set(table["class"]) == {"b"}
    assert table["effect"]["all"] == result.select_strongest_rows()["effect"]["G0001"]
    single = analyse_frame(X[:30], samples[:30], outcome).select_strongest_rows().loc["G0001"]
    expected = single[["effect", "effect_low", "effect_high"]].astype(float)
    assert_allclose(table.loc["C0", ["effect", "low", "high"]].astype(float), expected)


def test_pathway_score_is_the_mean_standardised_rank():
    X = make_inputs(sizes=(20,), genes=40)[0].round(1)
    gene_sets = {"set": [*X.columns[:6], "absent"], "unmeasured": ["G0001", *"uvwxyz"]}
    scores = score_gene_sets(X, gene_sets)
    assert list(scores) == ["set"]
    assert_allclose(scores["set"], stats.zscore(X.rank(axis=1).to_numpy())[:, :6].mean(axis=1))


@each_outcome
def test_pathway_test_is_calibrated_for_correlated_genes(classes):
    X, samples, outcome = make_inputs(classes=classes, genes=2012, effect=2)
    X.iloc[:, 12:] += np.random.default_rng(1).normal(size=(len(X), 200)).repeat(10, axis=1)
    gene_sets = {
        f"set{index}": list(X.columns[index : index + 10]) for index in range(12, 2012, 10)
    }
    signal = list(X.columns[1 : 12 : max(len(classes or ()), 2)])
    result = analyse_frame(X, samples, outcome, gene_sets=gene_sets | {"signal": signal})
    first = result.pathways.iloc[0]
    assert first["gene_set"] == "signal" and first["effect"] > 0 and first["fdr"] < 0.05
    assert (result.pathways.query("gene_set != 'signal'")["p"] < 0.05).mean() < 0.08
    assert list(result.pathways)[1:] == list(result.genes)[1:]
    if classes:
        members = result.select_strongest_rows().loc[signal, "log2_fold_change"]
        assert first["log2_fold_change"] == pytest.approx(members.mean())


def make_unbalanced_samples(case_count, control_count):
    labels = np.repeat(["b", "a"], [case_count, control_count])
    return pd.DataFrame({"cohort": "C", "label": labels, "patient": np.arange(len(labels))})


@pytest.mark.parametrize("sizes", [(2, 25), (5, 100)])
@pytest.mark.parametrize("outcome", [BINARY, Continuous()], ids=["two classes", "continuous"])
def test_skewed_null_genes_are_rarely_called_with_an_unbalanced_response(sizes, outcome):
    rng, samples, call_count = np.random.default_rng(0), make_unbalanced_samples(*sizes), 0
    samples["value"] = (samples["label"] == "b") + rng.normal(0, 0.05, len(samples))
    for _ in range(30):
        X = pd.DataFrame(rng.exponential(size=(len(samples), 300))).rename(columns=str)
        X = X.mask(rng.random(X.shape) < 0.02)
        call_count += (analyse_frame(X, samples, outcome).genes["fdr"] <= 0.05).any()
    assert call_count <= 4


def test_unbalanced_cohort_of_normal_genes_keeps_the_moderated_t_test():
    samples = make_unbalanced_samples(3, 30)
    design = (samples[["label"]] == "b").to_numpy(float)
    values = np.random.default_rng(0).normal(size=(33, 300)) + design * 6 * (np.arange(300) < 100)
    fit = fit_linear_models(values, design).shrink_variances()
    t = fit.slope / np.sqrt(fit.unscaled_variance * fit.residual_variance)
    genes = index_by_gene(
        analyse_frame(pd.DataFrame(values).rename(columns="{:03}".format), samples)
    )
    assert_allclose(genes["p"], 2 * stats.t.sf(abs(t), fit.degrees_of_freedom), rtol=1e-6)


def test_tail_correction_keeps_true_genes_and_ignores_names_and_class_order():
    rng, samples = np.random.default_rng(0), make_unbalanced_samples(6, 80)
    X = pd.DataFrame(rng.exponential(size=(86, 300))).rename(columns="{:03}".format)
    X.iloc[:6, :20] += 5
    genes = index_by_gene(analyse_frame(X, samples))
    assert (genes["fdr"][:20] < 0.05).all()
    renamed = samples.assign(patient=rng.permutation(86))
    reverse = index_by_gene(analyse_frame(X, renamed, make_class_outcome("ba")))
    assert_allclose(reverse["p"], genes["p"], rtol=1e-6)


@pytest.mark.parametrize("classes", ["ab", "abc"])
def test_gene_expressed_only_in_a_rare_class_is_called(classes):
    samples = make_unbalanced_samples(10, 190)
    samples.loc[100:, "label"] = classes.replace("b", "")[-1]
    X = pd.DataFrame(np.random.default_rng(0).uniform(3, 8, (200, 100))).rename(columns=str)
    X.iloc[10:, 0] = 0
    first = analyse_frame(X, samples, make_class_outcome(classes)).genes.iloc[0]
    assert first["gene"] == "0" and first["effect"] > 0 and first["fdr"] < 0.05


def test_three_platforms_of_the_same_patients_count_as_one_cohort():
    X, samples, outcome = make_inputs(sizes=(40,), genes=60)
    expression = {f"C{index}": X.iloc[:, : 20 * (index + 1)] for index in range(3)}
    all_samples = pd.concat([samples.assign(cohort=name) for name in expression], ignore_index=True)
    genes = analyse_cohorts(expression, all_samples, outcome).genes
    assert sorted(genes["gene"]) == list(X) and set(genes["cohort_count"]) == {1}


def test_set_of_all_measured_genes_is_not_scored():
    X = make_inputs(sizes=(20,), genes=20)[0]
    assert list(score_gene_sets(X, {"all": [*X, "absent"], "half": list(X)[:10]})) == ["half"]
