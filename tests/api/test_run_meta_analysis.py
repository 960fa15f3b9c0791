"""`run_meta_analysis`, and the meta-analysis within a whole study."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from sigmeta import InputError, evaluate_cohorts, run_meta_analysis
from sigmeta.cohorts.gene_sets import read_gmt
from sigmeta.evaluation.meta_analysis.analysis import analyse_study
from tests.factories import (
    OUTCOMES,
    make_expression_frame,
    make_synthetic_study,
    write_cohorts,
)
from tests.real_studies import load_study_and_cohorts, make_benchmark_config
from tests.reference.gene_models import load_gene_model_result, make_cohort
from tests.workflow.cli_helpers import run_with_config

FAST_SETTINGS = {
    "methods": ["m_elastic_net"],
    "lambda1_count": 6,
    "tuning_folds": 3,
    "evaluation": {"folds": 2, "panel_sizes": []},
}


def make_arguments(study):
    y = study.samples[study.outcome.truth_columns].squeeze().set_axis(study.samples["sample"])
    return make_expression_frame(study).copy(), y, study.cohorts


@pytest.mark.parametrize("name", ["unpaired", "paired", "three_against_three", "three_pairs"])
def test_one_cohort_equals_limma(name):
    X, sheet = (table[: 6 if "three" in name else 24] for table in make_cohort())
    patients = sheet["patient"] if name in ("paired", "three_pairs") else None
    genes = run_meta_analysis(X, sheet["label"], ["C"] * len(X), patients).sort_values("gene")
    assert_allclose(genes[["log2_fold_change", "p", "fdr"]], load_gene_model_result(name), 1e-6)


def test_order_of_classes_sets_the_sign():
    arguments = make_arguments(make_synthetic_study())
    default, reverse = (run_meta_analysis(*arguments, classes=order) for order in (None, [*"ba"]))
    assert default.set_index("gene")["effect"]["G0001"] > 0
    assert_allclose(
        reverse[["effect", "effect_high", "log2_fold_change"]],
        -default[["effect", "effect_low", "log2_fold_change"]],
        atol=1e-9,
    )


def test_undeclared_copies_of_a_cohort_count_once(caplog):
    X, y, cohorts = make_arguments(make_synthetic_study(genes=1000))
    rows = np.append(np.arange(len(X)), np.arange(30))
    copied = run_meta_analysis(
        X.iloc[rows].reset_index(drop=True), y.to_numpy()[rows], [*cohorts, *["copy"] * 30]
    )
    assert_frame_equal(copied, run_meta_analysis(X, y, cohorts))
    assert "Cohort 'copy' shares 30 patients" in caplog.text


def test_panel_cohort_contributes_to_its_genes():
    X, y, cohorts = make_arguments(make_synthetic_study())
    X.iloc[:30, 20:] = np.nan
    counts = run_meta_analysis(X, y, cohorts).set_index("gene")["cohort_count"].sort_index()
    assert counts.tolist() == [3] * 20 + [2] * 280


def test_untestable_input_is_refused():
    X, y, cohorts = make_arguments(make_synthetic_study())
    with pytest.raises(InputError, match="covariates determine the outcome"):
        run_meta_analysis(X, y, cohorts, covariates=y.to_frame("batch"))
    with pytest.raises(InputError, match="must map each name to a list"):
        run_meta_analysis(X, y, cohorts, gene_sets={"set": "G0001"})
    with pytest.raises(InputError, match="No set of `gene_sets`"):
        run_meta_analysis(X, y, cohorts, gene_sets={"set": ["ESR1", "PGR"]})


@pytest.mark.parametrize("classes", OUTCOMES.values(), ids=OUTCOMES)
def test_study_tables_share_the_effects_of_the_training_cohorts(classes):
    X, y, cohorts = make_arguments(make_synthetic_study((40, 40, 30), classes=classes, effect=2))
    X.iloc[:40, -50:] = np.nan
    tables = evaluate_cohorts(X, y, cohorts, validation="C2", **FAST_SETTINGS).tables
    genes = run_meta_analysis(X[:80], y[:80], cohorts[:80])
    assert_frame_equal(tables["gene_meta_analysis"], genes)
    assert genes["gene"].nunique() == X.shape[1]

    strongest, signature = genes.drop_duplicates("gene").set_index("gene"), tables["signature"]
    assert len(signature) and signature["fdr"].tolist() == [*strongest["fdr"][signature["gene"]]]
    pooled = tables["gene_effects"].query("cohort == 'all'")
    assert pooled["effect"].tolist() == [*strongest["effect"][signature["gene"][:12]]]
    assert set(tables["gene_effects"]["cohort"]) == {"C0", "C1", "all"}


def test_workflow_equals_python_on_its_training_samples(tmp_path):
    study = make_synthetic_study((40, 30, 30, 20), validation=1)
    X, y, cohorts = make_arguments(study)
    study.X[:40, -50:] = X.iloc[:40, -50:] = np.nan
    entries = write_cohorts(study, tmp_path)
    entries[0]["test_fraction"] = 0.25
    gene_sets = {"<up>": list(X.columns[1:12:2]), "noise": list(X.columns[-60:])}
    lines = ["\t".join([name, "", *genes]) for name, genes in gene_sets.items()]
    (tmp_path / "sets.gmt").write_text("\n".join(lines))
    settings = {"name": "s", "classes": ["a", "b"], "cohorts": entries, **FAST_SETTINGS}
    settings["follow_up"] = {"gene_sets": str(tmp_path / "sets.gmt")}
    run_with_config(tmp_path, {"offline": True, "studies": [settings]})

    results = tmp_path / "results/s"
    rows = X.index.isin(pd.read_csv(results / "merged/samples.tsv", sep="\t")["sample"])
    assert rows.sum() == 90
    for name, sets in (("gene", None), ("pathway", gene_sets)):
        assert_frame_equal(
            pd.read_csv(results / f"{name}_meta_analysis.tsv", sep="\t"),
            run_meta_analysis(X[rows], y[rows], cohorts[rows], gene_sets=sets),
            rtol=1e-5,
        )
    page = (results / "report.html").read_text()
    assert 'alt="Gene-level effects"' in page and 'alt="Gene set effects"' in page
    assert "so the two lists differ" in page and "&lt;up&gt;" in page


def test_dexamethasone_response_is_found_in_four_pairs(real_data):
    labels = {"none": "Untreated", "steroid": "Dexamethasone"}
    cohort = {"geo": "GSE52778", "label_field": "treatment", "labels": labels, "exclude": "Alb*"}
    study = {
        "name": "s",
        "classes": [*labels],
        "cohorts": [cohort | {"patient_field": "cell line"}],
    }
    genes = analyse_study(*load_study_and_cohorts(real_data, study, "rna_seq")).genes
    called = genes[genes["fdr"] <= 0.05].set_index("gene")
    assert len(called) >= 2500
    assert (called["log2_fold_change"][["FKBP5", "DUSP1", "KLF15"]] > 2).all()


@pytest.mark.parametrize(
    ("task", "keyword"), [("tb_active", "INTERFERON"), ("breast_er", "ESTROGEN")]
)
def test_known_pathways_lead(real_data, task, keyword):
    gene_sets = dict(read_gmt(real_data / "mirror/h.all.v2024.1.Hs.symbols.gmt"))
    study, cohorts = load_study_and_cohorts(real_data, make_benchmark_config(real_data, task))
    leading = analyse_study(study, cohorts, gene_sets).pathways[:2]
    assert leading["gene_set"].str.contains(keyword).all() and (leading["effect"] > 0).all()


@pytest.mark.parametrize("function", [run_meta_analysis, evaluate_cohorts])
def test_one_cohort_on_a_linear_scale_is_refused(function):
    X, y, cohorts = make_arguments(make_synthetic_study())
    X.iloc[:30] = 2 ** (X.iloc[:30] + 8)
    with pytest.raises(InputError, match="Cohort 'C0' of X has values too high to be logs"):
        function(X, y, cohorts)
