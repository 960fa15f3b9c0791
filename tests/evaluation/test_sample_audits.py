"""The label audit and the tissue note on real cohorts."""

import re

from sigmeta import SignatureModel
from sigmeta.evaluation.audits.labels import audit_labels
from tests.factories import make_expression_frame, run_study_evaluation
from tests.real_studies import load_study, make_benchmark_config


def test_label_audit_names_the_swapped_pair_of_gse110223(real_data):
    cohort = {
        "name": "GSE110223",
        "expression": str(real_data / "mirror/GSE110225-GPL96_series_matrix.txt.gz"),
        "annotation": str(real_data / "annotation/GPL96.probe_symbol.tsv.gz"),
        "label_field": "tissue",
        "labels": {"normal": ["normal*"], "tumour": ["primary*"]},
        "patient_field": "title",
        "patient_pattern": r"Patient_(\d+)",
    }
    study = load_study(
        real_data, {"name": "s", "classes": ["normal", "tumour"], "cohorts": [cohort]}
    )
    finding = audit_labels(run_study_evaluation(study).predictions, study.outcome)
    assert finding.is_warning and re.search(r"of patient '\S*\b9' look swapped", finding.text)
    assert set(re.findall(r"GSM\d+", finding.text)) == {"GSM2982922", "GSM2982923"}


def test_single_samples_of_the_training_tissue_get_no_tissue_note(real_data):
    study = load_study(real_data, make_benchmark_config(real_data, "tb_active"))
    X, is_training = make_expression_frame(study), study.cohorts != "GSE112104"
    labels = study.samples["label"].to_numpy()[is_training]
    model = SignatureModel("nsc").fit(X[is_training], labels, study.cohorts[is_training]).predictor_
    notes = [model.predict(X.loc[[name]])["note"].item() for name in X.index[~is_training]]
    assert len(notes) == 35 and not any("another tissue" in note for note in notes)
