import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from sigmeta.config.study import StudyConfig
from sigmeta.evaluation.audits.study import audit_study
from sigmeta.evaluation.embedding import embed_views
from sigmeta.evaluation.engine import Engine
from sigmeta.evaluation.meta_analysis.analysis import analyse_study
from sigmeta.evaluation.summary import summarise_study
from sigmeta.reporting.figures.estimates import draw_comparison
from sigmeta.reporting.figures.study import draw_figures
from sigmeta.reporting.study_page import render_study_page
from tests.factories import (
    fit_all_splits,
    get_pooled_performance,
    get_study_classes,
    make_expression_frame,
    make_synthetic_study,
    replace_sample_columns,
    run_study_evaluation,
)


def render_page(study, directory, evaluation, methods):
    study, splits, results = fit_all_splits(study, evaluation, methods=methods, lambda1_count=8)
    outcome = {
        "survival": {"time_field": "t", "event_field": "e"},
        "continuous": {"value_field": "v"},
    }.get(study.outcome.kind, {})
    config = StudyConfig(
        name="s",
        classes=get_study_classes(study),
        methods=methods,
        evaluation=evaluation,
        cohorts=[{"name": "c", "geo": "GSE1", **outcome}],
    )
    views = Engine(study, config, 1).make_required_views(splits[0])
    embeddings = embed_views(study, views, ["before", *views.names])
    expression = make_expression_frame(study)
    cohorts = [SimpleNamespace(name=name, expression=expression) for name in study.cohort_names]
    findings, meta_analysis = audit_study(study, []), analyse_study(study, cohorts)
    summary = summarise_study(
        study, splits, results, [], embeddings, findings, meta_analysis, config.method_keys
    )
    draw_figures(summary, directory)
    draw_comparison(summary, directory)
    return render_study_page(summary, [directory], {}, config, 1), summary


def test_primary_estimate_uses_held_out_cohorts_and_user_text_is_escaped(tmp_path):
    study = make_synthetic_study(classes=("<b>$a_$", "<script>"))
    page, summary = render_page(
        replace(study, genes=study.genes.astype(object) + "<img>"),
        tmp_path,
        {"folds": 3},
        ["m_lasso"],
    )
    auc = summary.get_estimate("leave_one_cohort_out")["estimate"]
    assert re.search(rf"had an AUC of {auc:.2f} \([^)]+\) in leave-one-cohort-out validation", page)
    assert "<script>" not in page and "<img>" not in page and "&lt;script&gt;" in page


@pytest.mark.parametrize(
    ("classes", "method"),
    [
        (("a", "b"), {"name": "m_lasso", "lambda1": [9]}),
        (("a", "b", "c"), {"name": "nsc", "threshold": [99]}),
        ((), {"name": "m_lasso", "lambda1": [9]}),
        (None, {"name": "m_lasso", "lambda1": [9]}),
    ],
)
def test_empty_signature_is_reported_as_no_better_than_chance(tmp_path, classes, method):
    page, _ = render_page(
        make_synthetic_study((36,), classes=classes), tmp_path, {"folds": 3}, [method]
    )
    assert (
        "signature is empty" in page
        and "no better than chance" in page
        and "selected no genes" in page
        and "No unseen cohort" in page
    )


def test_single_class_validation_cohort_gives_no_primary_estimate(tmp_path):
    study = make_synthetic_study((30, 10), validation=1)
    study = replace_sample_columns(
        study, label=study.samples["label"].mask(study.cohorts == "C1", "a")
    )
    page, _ = render_page(study, tmp_path, {"scheme": "none"}, ["m_lasso", "nsc"])
    assert "no held-out cohort could measure one" in page


def test_classes_named_low_and_high_do_not_overwrite_interval_columns():
    tables = [
        get_pooled_performance(
            run_study_evaluation(
                make_synthetic_study((45,), classes=classes), {"folds": 3}, methods=["nsc"]
            )
        )
        for classes in (("a", "b", "c"), ("low", "mid", "high"))
    ]
    baseline, graded = (table.iloc[0] for table in tables)
    for name in ("auc", "auc_low", "auc_high"):
        assert graded[name] == pytest.approx(baseline[name], abs=0.03)
    assert graded["auc_low"] < graded["auc"] < graded["auc_high"]
    assert graded[["auc_of_low", "auc_mid", "auc_of_high"]].mean() == pytest.approx(graded["auc"])


def test_inverted_signature_is_reported_as_worse_than_chance(tmp_path):
    study = make_synthetic_study((40, 30), effect=3, validation=1)
    labels = study.samples["label"]
    study = replace_sample_columns(
        study, label=labels.mask(study.cohorts == "C1", labels.map({"a": "b", "b": "a"}))
    )
    page, _ = render_page(study, tmp_path, {"scheme": "none"}, ["m_lasso"])
    assert "worse than chance" in page and "includes 0.5" not in page


def test_validation_cohort_without_signature_genes_is_shown_as_not_scored(tmp_path):
    study = make_synthetic_study((30, 24, 20), validation=1)
    study.X[54:, :290] = np.nan
    page, summary = render_page(study, tmp_path, {"folds": 3}, ["m_lasso", "nsc"])
    assert summary.primary_evaluation == "leave_one_cohort_out"
    assert "Not scored: 20 samples of C2" in page and ">not scored<" in page
