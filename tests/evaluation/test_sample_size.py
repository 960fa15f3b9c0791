"""Small studies run with as many folds as their patients allow."""

from dataclasses import replace

import numpy as np
import pytest

from sigmeta import InputError, evaluate_cohorts, read_expression
from sigmeta.config.study import Evaluation
from sigmeta.evaluation.splits import make_splits
from sigmeta.training.duplicates import link_duplicates
from tests.factories import (
    OUTCOMES,
    make_expression_frame,
    make_synthetic_study,
    replace_sample_columns,
)


def make_smallest_study(classes, effect=2):
    """Return a study with three patients in each stratum."""
    study = make_synthetic_study((3 * max(len(classes or ()), 2),), effect=effect, classes=classes)
    return replace_sample_columns(study, event=np.arange(6) % 2) if classes == () else study


@pytest.mark.parametrize("classes", OUTCOMES.values(), ids=OUTCOMES)
@pytest.mark.parametrize("evaluation", [{}, {"folds": 2}, {"folds": 10}])
def test_three_patients_per_stratum_give_three_folds(classes, evaluation):
    _, *splits = make_splits(make_smallest_study(classes), Evaluation(**evaluation), 1)
    assert [split.name for split in splits] == ["cv-1", "cv-2", "cv-3"]


@pytest.mark.parametrize("classes", OUTCOMES.values(), ids=OUTCOMES)
def test_smallest_study_scores_every_sample_with_warning(classes):
    study = make_smallest_study(classes, effect=6)
    y = study.samples[study.outcome.truth_columns].squeeze().set_axis(study.samples["sample"])
    tables = evaluate_cohorts(
        make_expression_frame(study), y, study.cohorts, lambda1_count=6
    ).tables
    pooled = tables["performance"].query("evaluation == 'cv' and cohort == 'all'")
    assert pooled["n"].item() == len(y)
    audits = tables["audits"].set_index("audit")
    assert audits["worrying"]["Sample size"] and "at most 3 folds" in audits["text"]["Sample size"]
    assert not audits["applied"]["Duplicate samples"]


def test_sample_size_error_names_linked_samples():
    study = make_smallest_study(("a", "b"))
    study.X[2] = study.X[0]
    with pytest.raises(InputError, match=r"'a' has 2 .* has 3 patients .* linked .*'S0 = S2'"):
        make_splits(link_duplicates(study)[0], Evaluation(), 1)


@pytest.mark.parametrize("start", [0, 6, 12], ids=["cornea", "limbus", "sclera"])
def test_three_real_samples_per_class_are_not_linked(real_data, start):
    X, _ = read_expression(real_data / "rna_seq/GSE164073_raw_counts_GRCh38.p13_NCBI.tsv.gz")
    study = replace(
        make_synthetic_study((6,)), X=X.to_numpy()[start : start + 6], genes=X.columns.to_numpy()
    )
    assert link_duplicates(study)[1] == []
