"""The header of every table that a study writes. Users' programs depend on these columns."""

from dataclasses import replace

import pandas as pd
import pytest

from sigmeta import evaluate_cohorts
from sigmeta.cohorts.cohort import Cohort
from sigmeta.config.follow_up import Subgroup
from sigmeta.config.study import Evaluation
from sigmeta.evaluation.merged_data import export_training_data
from sigmeta.evaluation.splits import make_splits, tabulate_splits
from sigmeta.follow_up.alterations import summarise_alterations
from sigmeta.follow_up.cbioportal import read_profiles
from sigmeta.follow_up.clinical import analyse_grade, analyse_survival
from sigmeta.follow_up.enrichment import analyse_enrichment
from sigmeta.follow_up.subgroup import analyse_subgroup
from tests.factories import (
    OUTCOMES,
    fit_without_last_cohort,
    make_expression_frame,
    make_synthetic_study,
    write_cbioportal,
)

SUPPORT_COLUMNS = "cohorts samples cohort_names"
COX_MODEL_COLUMNS = "method evaluation cohort adjusted n events term"
COUNT_COLUMNS = (
    "cohort role samples_in_file not_in_sheet no_values excluded no_outcome training_patient "
    "not_scored samples test_samples patients"
)
OUTCOME_SUMMARY_COLUMNS = {
    "two classes": "label_a label_b",
    "several classes": "label_a label_b label_c",
    "survival": "events follow_up_median follow_up_unit",
    "continuous": "value_median value_q1 value_q3",
}
COMMON_HEADERS = {
    "estimate": "method evaluation measure cohorts estimate low high next_low next_high samples",
    "audits": "audit worrying text applied",
    "signature": "method rank gene coefficient weight",
    "selection": "method gene share_of_splits",
    "tuning": "method curve penalty genes cost chosen",
    "gene_effects": "gene cohort effect low high i_squared",
    "comparison": "method against evaluation metric difference low high estimate "
    f"against_estimate {SUPPORT_COLUMNS}",
    "added_value": "method evaluation measure clinical genes combined gain gain_low gain_high p "
    f"{SUPPORT_COLUMNS}",
    "random_sets": f"set evaluation measure genes estimate observed_estimate {SUPPORT_COLUMNS}",
    "permutations": "method metric observed permutations permuted_mean p",
    "assay": "gene role weight substitute correlation",
    "splits": "split part cohort sample",
}
CALIBRATION_COLUMNS = (
    "n predicted observed intercept intercept_low intercept_high p slope slope_low slope_high"
)
DECISION_COLUMNS = "n threshold net_benefit treat_all clinical combined"
OUTCOME_HEADERS = {
    "two classes": {
        "confusion": "method evaluation label predicted count",
        "operating_points": "method evaluation cohort fixed target cases controls sensitivity "
        "sensitivity_low sensitivity_high specificity specificity_low specificity_high prevalence "
        "ppv ppv_low ppv_high npv npv_low npv_high",
        "calibration": f"method evaluation cohort {CALIBRATION_COLUMNS} brier",
        "decision_curve": f"method evaluation cohort {DECISION_COLUMNS}",
        "predictions": "method evaluation cohort sample label predicted probability score note",
        "merged/samples": "id cohort sample patient label",
    },
    "several classes": {
        "confusion": "method evaluation label predicted count",
        "calibration": f"method evaluation cohort class {CALIBRATION_COLUMNS} brier",
        "predictions": "method evaluation cohort sample label predicted probability_a "
        "probability_b probability_c score_a score_b score_c note",
        "merged/samples": "id cohort sample patient label",
        "signature": "method rank gene coefficient_a coefficient_b coefficient_c weight",
        "gene_effects": "gene cohort effect low high i_squared class",
        "assay": "gene role weight_a weight_b weight_c substitute correlation",
    },
    "survival": {
        "predictions": "method evaluation cohort sample time event risk risk_group risk_by_5 "
        "risk_by_5_low risk_by_5_high "
        "score note",
        "merged/samples": "id cohort sample patient time event",
        "hazard_ratios": "method evaluation cohort risk adjusted n events hazard_ratio low high p",
        "horizons": "method evaluation cohort time unit at_risk auc auc_low auc_high predicted "
        "predicted_low predicted_high observed observed_low observed_high",
        "risk_groups": "method evaluation cohort n n_low n_indeterminate n_high events_low "
        "events_indeterminate events_high",
        "calibration": f"method evaluation cohort time unit {CALIBRATION_COLUMNS} brier",
        "decision_curve": f"method evaluation cohort time unit {DECISION_COLUMNS}",
        "prediction_intervals": "method evaluation cohort time unit n coverage width",
        "cox_model": f"{COX_MODEL_COLUMNS} level reference coefficient standard_error hazard_ratio "
        "low high p",
        "proportional_hazards": f"{COX_MODEL_COLUMNS} chi_square df p",
    },
    "continuous": {
        "calibration": f"method evaluation cohort {CALIBRATION_COLUMNS} observed_sd",
        "prediction_intervals": "method evaluation cohort n coverage width observed_sd",
        "predictions": "method evaluation cohort sample value predicted predicted_low "
        "predicted_high score note",
        "merged/samples": "id cohort sample patient value",
    },
}
METRIC_COLUMNS = {
    "two classes": "auc auc_low auc_high accuracy balanced_accuracy sensitivity specificity youden",
    "several classes": "auc auc_low auc_high accuracy balanced_accuracy auc_a sensitivity_a "
    "specificity_a auc_b sensitivity_b specificity_b auc_c sensitivity_c specificity_c",
    "survival": "concordance concordance_low concordance_high logrank logrank_nominal_p",
    "continuous": "correlation correlation_low correlation_high mean_absolute_error bias",
}
FOLLOW_UP_HEADERS = {
    "enrichment": "method gene_set size overlap genes ratio p adjusted_p",
    "alterations": "gene mutated amplified deleted profiled_for_mutations "
    "profiled_for_copy_number altered profiled share_altered",
    "survival": "gene status n events hazard_ratio low high p logrank adjusted_p",
    "grade": "gene status n tau p adjusted_p",
    "subgroup": "gene share_of_splits draws_in_top draws_in_top_as_many kind",
    "subgroup_counts": "group a b",
    "subgroup_methods": "method top_genes error permuted_error permutation_p",
    "subgroup_errors": "samples genes estimate error",
    "subgroup_pathways": "gene_set size overlap genes ratio p adjusted_p",
}


def format_headers(tables):
    return {name: " ".join(table.columns) for name, table in tables.items()}


def make_cohort(classes):
    study = make_synthetic_study((60,), classes=classes)
    expression = pd.DataFrame(study.X, columns=study.genes)
    return Cohort("other", expression, study.samples, study.fields, {}, "other")


@pytest.mark.parametrize("outcome_kind", OUTCOMES)
def test_study_tables_have_released_headers(tmp_path, outcome_kind):
    study = make_synthetic_study(classes=OUTCOMES[outcome_kind])
    tables = evaluate_cohorts(
        make_expression_frame(study),
        study.samples[study.outcome.truth_columns].squeeze().set_axis(study.samples["sample"]),
        study.cohorts,
        covariates=pd.DataFrame({"age": 50 + study.samples.index % 7}),
        methods=["m_elastic_net"],
        lambda1_count=6,
        tuning_folds=3,
        times=[5] if outcome_kind == "survival" else [],
        assay={"genes": 4},
        evaluation={"folds": 2, "panel_sizes": [5], "permutations": 1},
    ).tables
    export_training_data(study, tmp_path / "log2.parquet", tmp_path / "samples.tsv")
    tables["merged/samples"] = pd.read_csv(tmp_path / "samples.tsv", sep="\t")
    tables["splits"] = tabulate_splits(make_splits(study, Evaluation(), 1), study)

    performance_columns = f"evaluation cohort n {METRIC_COLUMNS[outcome_kind]} genes"
    assert format_headers(tables) == {
        **COMMON_HEADERS,
        **OUTCOME_HEADERS[outcome_kind],
        "cohort_summary": f"{COUNT_COLUMNS} {OUTCOME_SUMMARY_COLUMNS[outcome_kind]} age_median "
        "age_q1 age_q3 age_missing",
        "performance": f"method {performance_columns}",
        "panel_size": f"max_genes {performance_columns}",
    }


def test_follow_up_tables_have_released_headers(tmp_path):
    study = replace(
        make_synthetic_study((54, 10), effect=2.5),
        fields=pd.DataFrame({"group": ["small"] * 14 + ["large"] * 50}),
    )
    model = fit_without_last_cohort(study, "m_elastic_net", lambda1_count=6).predictor_
    signature, genes = model.signature.assign(method="m"), study.genes.tolist()
    gene_sets = {"set": genes[:20]}
    subgroup = analyse_subgroup(
        replace(study, gene_sets=gene_sets),
        Subgroup(field="group", values="small", draws=3, permutations=2),
        [],
        0,
    )
    profiles = read_profiles(write_cbioportal(tmp_path / "study", ["A", "B"]), ["A", "B"])
    tables = {
        "enrichment": analyse_enrichment(signature, "m", genes, gene_sets, "sets").table,
        "alterations": summarise_alterations(profiles).table,
        "survival": analyse_survival(model, 2, [make_cohort(())]).table,
        "grade": analyse_grade(signature, 2, [make_cohort(("a", "b"))], ["a", "b"]).table,
        "subgroup": subgroup.table,
        **{f"subgroup_{name}": table for name, table in subgroup.extra_tables.items()},
    }
    assert format_headers(tables) == FOLLOW_UP_HEADERS
