import csv
import tarfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from sigmeta.cohorts.cohort import Cohort
from sigmeta.config.follow_up import Subgroup
from sigmeta.follow_up.alterations import summarise_alterations
from sigmeta.follow_up.cbioportal import read_profiles
from sigmeta.follow_up.clinical import SCORE_COLUMN, analyse_grade, analyse_survival
from sigmeta.follow_up.enrichment import analyse_enrichment, compute_over_representation
from sigmeta.follow_up.subgroup import analyse_subgroup
from sigmeta.reporting.figures.follow_up import draw_follow_up_result
from sigmeta.utils.errors import InputError
from tests.factories import (
    SIGNAL_GENE_COUNT,
    fit_without_last_cohort,
    make_synthetic_study,
    run_study_evaluation,
    select_study_rows,
    write_cbioportal,
)
from tests.reference.inputs import load_reference_result

GENES = [f"G{number:04}" for number in range(500)]
SIGNATURE = pd.DataFrame(
    {"gene": ["G0001", "LOST", "G0100"], "coefficient": [1, 0.5, 0.1], "weight": [0.6, 0.3, 0.1]}
)


def convert_to_cohort(study):
    return Cohort(
        "other",
        pd.DataFrame(study.X, columns=study.genes),
        study.samples,
        study.fields,
        {},
        "other",
    )


def test_p_values_match_r_phyper_with_measured_genes_as_background():
    sets = {
        str(index): [*GENES[:overlap], *GENES[100 : 100 + size - overlap], "UNMEASURED"]
        for index, (size, overlap) in enumerate([(10, 0), (30, 1), (50, 4), (12, 9)])
    }
    table = compute_over_representation(GENES[:20], GENES, sets).sort_values("gene_set")
    np.testing.assert_allclose(table["p"], load_reference_result("phyper"), rtol=1e-10)
    assert table["adjusted_p"].min() == pytest.approx(4 * table["p"].min()) and table[
        "ratio"
    ].max() == 9 / 20 / (12 / 500)


def test_planted_pathway_ranks_first_and_random_lists_are_not_enriched():
    rng, study = np.random.default_rng(0), make_synthetic_study(genes=500)
    sets = {f"set {index}": list(rng.choice(GENES, 40, replace=False)) for index in range(60)} | {
        "planted": GENES[:SIGNAL_GENE_COUNT]
    }
    signature = run_study_evaluation(
        study, {"scheme": "none", "leave_one_cohort_out": False}
    ).signature
    assert (
        analyse_enrichment(signature, "da_dsl_l2", GENES, sets, "sets").table["gene_set"].iloc[0]
        == "planted"
    )
    null = [
        compute_over_representation(rng.choice(GENES, 50, replace=False), GENES, sets)
        for _ in range(100)
    ]
    assert 0.005 < (pd.concat(null)["p"] < 0.05).mean() <= 0.05
    assert np.mean([table["adjusted_p"].min() < 0.05 for table in null]) < 0.1


@pytest.mark.parametrize("is_archived", [False, True])
def test_gene_panels_determine_denominator_and_patients_count_once(tmp_path, is_archived):
    study = write_cbioportal(tmp_path / "study", ["A", "B"])
    if is_archived:
        with tarfile.open(tmp_path / "study.tar.gz", "w:gz") as archive:
            archive.add(study, "study")
    result = summarise_alterations(
        read_profiles(tmp_path / "study.tar.gz" if is_archived else study, ["A", "B", "C"])
    )
    counts = result.table.set_index("gene")[["mutated", "amplified", "altered", "profiled"]]
    assert counts.to_numpy().tolist() == [[1, 0, 1, 4], [1, 1, 2, 2], [0, 0, 0, 1], [2, 1, 2, 4]]
    assert "unknown" not in result.text


def test_coverage_is_unknown_without_panel_genes(tmp_path):
    study = write_cbioportal(tmp_path / "study", ["A", "B"])
    (study / "data_gene_panel_small.txt").rename(tmp_path / "small.txt")
    assert "coverage is unknown" in summarise_alterations(read_profiles(study, ["A", "B"])).text
    assert (
        "unknown"
        not in summarise_alterations(
            read_profiles(study, ["A", "B"], [str(tmp_path / "small.txt")])
        ).text
    )
    with pytest.raises(InputError, match="not a cBioPortal study"):
        read_profiles(tmp_path, ["A"])


def test_real_study_counts_match_independent_count(real_data):
    directory, genes = (
        real_data / "mirror/nsclc_ctdx_msk_2022",
        ["TP53", "EGFR", "KRAS", "CDKN2A", "MET", "TERT"],
    )

    def read_rows(name):
        lines = [
            line for line in (directory / name).read_text().splitlines() if not line.startswith("#")
        ]
        return list(csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE))

    patient = {row["SAMPLE_ID"]: row["PATIENT_ID"] for row in read_rows("data_clinical_sample.txt")}
    silent = {"Silent", "Intron", "3'UTR", "5'UTR", "3'Flank", "5'Flank", "IGR", "RNA"}
    hits = {
        (row["Hugo_Symbol"], patient[row["Tumor_Sample_Barcode"]])
        for row in read_rows("data_mutations.txt")
        if row["Variant_Classification"] not in silent
        or (row["Hugo_Symbol"], row["Variant_Classification"]) == ("TERT", "5'Flank")
    }
    hits |= {
        (row["Hugo_Symbol"], patient[sample])
        for row in read_rows("data_cna.txt")
        for sample, value in row.items()
        if value in {"2", "-2"}
    }
    result = summarise_alterations(read_profiles(directory, genes))
    expected = [
        len({patient_id for gene, patient_id in hits if gene in gene_group})
        for gene_group in [*([gene] for gene in genes), genes]
    ]
    assert result.table["altered"].tolist() == expected and set(result.table["profiled"]) == {
        len(set(patient.values()))
    }
    assert "coverage is unknown" in result.text


def test_survival_detects_hazardous_gene_and_reports_absent_gene():
    study = make_synthetic_study((60, 200), effect=3, classes=())
    model, cohort = (
        fit_without_last_cohort(study).predictor_,
        convert_to_cohort(select_study_rows(study, study.cohorts == "C1")),
    )
    top_gene, absent_gene = model.signature["gene"][:2]
    result = analyse_survival(
        model, 10, [replace(cohort, expression=cohort.expression.drop(columns=absent_gene))]
    )
    table = result.table.set_index("gene")
    assert (
        table["low"][SCORE_COLUMN] > 1.5
        and not table["low"][top_gene] < 1 < table["high"][top_gene]
    )
    assert table["status"][absent_gene] == "absent" and absent_gene in result.text


@pytest.mark.parametrize("method", ["da_dsl_l2", "dqda"])
def test_follow_up_score_matches_predict(method):
    model = fit_without_last_cohort(
        make_synthetic_study((40, 40, 10), effect=0.5), method
    ).predictor_
    study = make_synthetic_study((40, 40, 80), classes=())
    cohort = convert_to_cohort(select_study_rows(study, study.cohorts == "C2"))
    cohort = replace(cohort, samples=cohort.samples.assign(patient=range(80)))
    probability = model.predict(cohort.expression)["probability"]
    _, high = analyse_survival(model, 1, [cohort]).detail[SCORE_COLUMN]
    np.testing.assert_array_equal(high, probability > probability.median())


def test_grade_tests_trend_in_specified_order():
    cohort = convert_to_cohort(
        make_synthetic_study((90,), effect=0, classes=("low", "mid", "high"))
    )
    cohort.expression["G0001"] += np.arange(90) % 3
    table = analyse_grade(SIGNATURE, 10, [cohort], ["low", "mid", "high"]).table.set_index("gene")
    assert (
        table["tau"]["G0001"] > 0.3
        and table["adjusted_p"]["G0001"] < 1e-4
        and table["p"]["G0100"] > 0.05
    )


def test_empty_signature_gives_empty_tables_and_explanation(tmp_path):
    empty, cohorts = (
        SIGNATURE[:0].assign(method="lead"),
        [convert_to_cohort(make_synthetic_study(classes=()))],
    )
    no_genes = fit_without_last_cohort(make_synthetic_study(), "m_lasso", settings={"lambda1": [9]})
    results = {
        "enrichment": analyse_enrichment(empty, "lead", GENES, {"set": GENES[:5]}, "sets"),
        "alterations": summarise_alterations(
            read_profiles(write_cbioportal(tmp_path / "study", ["A", "B"]), [])
        ),
        "survival": analyse_survival(no_genes.predictor_, 10, cohorts),
        "grade": analyse_grade(empty, 10, cohorts, ["a", "b"]),
    }
    for name, result in results.items():
        draw_follow_up_result(name, result, tmp_path / name)
        assert result.table.empty and "empty" in result.text and (tmp_path / f"{name}.pdf").exists()


def make_grouped_study(**options):
    study = make_synthetic_study((94,), **options)
    return replace(study, fields=pd.DataFrame({"Group": ["small"] * 14 + ["large"] * 80}))


def test_subgroup_specific_and_shared_genes_are_distinguished():
    study = make_grouped_study(effect=2.5)
    study.X[:14, 50] += 6 * (np.arange(14) % 2)
    result = analyse_subgroup(
        study, Subgroup(field="group", values="small", draws=30, permutations=5), [], 0
    )
    table = result.table.set_index("gene")
    assert table.loc["G0050", ["share_of_splits", "kind"]].tolist() == [1, "particular"]
    assert (
        set(table.index[table["kind"] == "shared"]) <= set(GENES[:SIGNAL_GENE_COUNT])
        and table["draws_in_top"].max() > 10
    )


def test_on_noise_published_estimate_is_biased_and_nested_estimate_is_not():
    config = Subgroup(field="group", values="small", draws=5, permutations=0)
    errors = pd.concat(
        analyse_subgroup(make_grouped_study(effect=0, seed=seed), config, [], 0).extra_tables[
            "errors"
        ]
        for seed in range(4)
    )
    mean = (
        errors.query("samples == 'subgroup' and genes == 'pooled'")
        .groupby("estimate")["error"]
        .mean()
    )
    assert mean["optimistic"] < 0.15 and mean["honest"] > 0.35
