"""Study assembly: gene selection, patient identity, and isolation of local failures."""

import numpy as np
import pandas as pd
import pytest

from sigmeta import InputError
from sigmeta.config.study import Evaluation
from sigmeta.evaluation.splits import make_splits
from tests.factories import (
    fit_all_splits,
    get_pooled_performance,
    make_expression_frame,
    make_synthetic_study,
    replace_sample_columns,
    run_study_evaluation,
    write_cohorts,
)
from tests.geo_files import format_series_matrix, save_file
from tests.real_studies import load_study

FAST_SETTINGS = {"methods": ["m_elastic_net"], "lambda1_count": 10, "tuning_folds": 3}
PANEL = [f"G{number:04}" for number in range(11)]


def assemble_study(directory, entries, **settings):
    return load_study(
        directory, {"name": "s", "classes": ["a", "b"], "cohorts": entries, **settings}
    )


def rewrite_expression_file(entry, transform):
    table = pd.read_csv(entry["expression"], sep="\t", index_col=0)
    transform(table).to_csv(entry["expression"], sep="\t")


@pytest.mark.parametrize("genes", [PANEL, ["G0200", "G0201"]], ids=["of the signature", "not"])
def test_validation_cohort_genes_do_not_affect_model(tmp_path, genes):
    entries = write_cohorts(make_synthetic_study(effect=2, validation=1), tmp_path)
    rewrite_expression_file(entries[2], lambda table: table.loc[genes])
    without_validation, with_validation = (
        run_study_evaluation(
            assemble_study(tmp_path, cohort_entries), {"folds": 3}, max_genes=15, **FAST_SETTINGS
        )
        for cohort_entries in (entries[:2], entries)
    )
    pd.testing.assert_frame_equal(
        without_validation.signature, with_validation.signature, check_exact=True
    )
    for evaluation in ("cv", "leave_one_cohort_out"):
        pd.testing.assert_frame_equal(
            get_pooled_performance(without_validation, evaluation),
            get_pooled_performance(with_validation, evaluation),
        )
    assert get_pooled_performance(with_validation, "validation")["n"].item() == (
        28 if genes == PANEL else 0
    )
    assert (with_validation.rows.query("evaluation == 'validation'")["note"] != "").all()


@pytest.mark.parametrize("padded", [False, True])
def test_training_panel_is_rejected_unless_genes_is_set(tmp_path, padded):
    entries = write_cohorts(make_synthetic_study(), tmp_path)
    rewrite_expression_file(
        entries[2], lambda table: table.loc[PANEL].reindex(table.index if padded else PANEL)
    )
    with pytest.raises(InputError, match=r"'C2' has only 11 genes.*`genes: C2`"):
        assemble_study(tmp_path, entries)
    assert list(assemble_study(tmp_path, entries, genes="C2").genes) == PANEL


@pytest.mark.parametrize(
    "text",
    [
        "G0001\nG0005\nNONE\n",
        "\ufeffgene\r\ng0001 \r\n\r\nG0005",
        "G0001, G0005",
        "id,symbol,remark\n1,G0001,x\n2,G0005,G0007\n",
    ],
)
def test_gene_list_accepts_common_formats(tmp_path, text):
    entries, path = (
        write_cohorts(make_synthetic_study(), tmp_path),
        save_file(tmp_path / "genes.txt", text),
    )
    assert list(assemble_study(tmp_path, entries, genes=str(path)).genes) == ["G0001", "G0005"]


def test_duplicate_detection_ignores_genes_setting(tmp_path):
    study = make_synthetic_study(validation=1)
    study.X[2] = study.X[0] + np.random.default_rng(0).normal(0, 0.1, 300)
    entries = write_cohorts(study, tmp_path)
    rewrite_expression_file(entries[2], lambda table: table.loc[PANEL])
    assert assemble_study(tmp_path, entries, genes="C2").samples["patient"][:3].nunique() == 2


@pytest.mark.parametrize("origin_source", ["origin", "accession", "the files"])
def test_patient_on_two_platforms_is_not_split_across_train_and_test(tmp_path, origin_source):
    study = make_synthetic_study((24, 24, 24))
    study = replace_sample_columns(
        study, patient=[f"{'Pp'[row // 24 % 2]}{row % 24}" for row in range(72)]
    )
    entries = [entry | {"patient_field": "patient"} for entry in write_cohorts(study, tmp_path)]
    for number, entry in enumerate(entries[:2], 1):
        matrix = format_series_matrix(
            make_expression_frame(study, study.cohorts == entry["name"]).T,
            platform=f"GPL{number}",
            series=[("geo_accession", "GSE7")] * (origin_source == "the files"),
            kind="SRA",
        )
        path = save_file(tmp_path / f"mirror/GSE7-GPL{number}_series_matrix.txt", matrix)
        entry |= {
            "origin": {"origin": "clinic"},
            "accession": {"expression": None, "geo": "GSE7", "platform": f"GPL{number}"},
            "the files": {"expression": str(path)},
        }[origin_source]
    _, *splits = make_splits(assemble_study(tmp_path, entries), Evaluation(), 1)
    patient = np.concatenate([np.arange(48) % 24, np.arange(24, 48)])
    assert len(splits) == 5 + 2
    for split in splits:
        assert not set(patient[split.train]) & set(patient[next(iter(split.held_out.values()))])


def test_delta_ct_training_cohort_requires_explicit_scale(tmp_path):
    entries = write_cohorts(make_synthetic_study(), tmp_path)
    rewrite_expression_file(entries[1], lambda table: 9 - table)
    with pytest.raises(InputError, match=r"values of 'C1' run against.*`scale: ct`"):
        assemble_study(tmp_path, entries)
    entries[1]["scale"] = "ct"
    assert (
        get_pooled_performance(
            run_study_evaluation(assemble_study(tmp_path, entries), **FAST_SETTINGS)
        )["auc"].item()
        > 0.9
    )


def test_missing_value_in_single_gene_signature_drops_one_prediction():
    study = make_synthetic_study(effect=0)
    study.X[:, 0] += 5 * (np.arange(82) % 2)
    study.X[3, 0] = np.nan
    tables = run_study_evaluation(study, {"scheme": "none"}, methods=["ahp_nsc"], max_genes=1)
    rows = tables.rows.query("evaluation == 'leave_one_cohort_out'")
    assert list(rows["sample"][rows["predicted"].isna()]) == ["S3"]
    assert get_pooled_performance(tables, "leave_one_cohort_out")["n"].item() == 81


def test_class_unique_to_one_cohort_skips_only_its_split():
    study = make_synthetic_study((30, 30, 30), classes=("a", "b", "c"), effect=2)
    labels = study.samples["label"]
    study = replace_sample_columns(
        study, label=labels.mask((labels == "c") & (study.cohorts != "C0"), "a")
    )
    rows = run_study_evaluation(study, methods=["nsc"]).rows.query(
        "evaluation == 'leave_one_cohort_out'"
    )
    unscored_rows = rows[rows["predicted"].isna()]
    assert (
        set(unscored_rows["cohort"]) == {"C0"}
        and unscored_rows["note"].str.contains("no 'c'").all()
    )


def test_single_sample_validation_cohort_does_not_abort_fit():
    study = make_synthetic_study((30, 30, 1), validation=1)
    _, _, (final, *_) = fit_all_splits(
        study, {"scheme": "none"}, alignment="centre", **FAST_SETTINGS
    )
    assert "two or more" in final.predictions["note"].iloc[-1]
