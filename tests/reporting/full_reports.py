"""Synthetic studies that fill every section of the report."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd

from sigmeta import evaluate_cohorts
from sigmeta.evaluation.meta_analysis.analysis import analyse_study
from tests.factories import (
    OUTCOMES,
    make_expression_frame,
    make_synthetic_study,
    replace_sample_columns,
)

GENE_SETS = {
    f"HALLMARK_EPITHELIAL_MESENCHYMAL_TRANSITION_{start}": [
        f"G{index:04}" for index in range(start, start + 36, 6)
    ]
    for start in range(4)
}


def evaluate_full_study(kind):
    """Evaluate a study with covariates, two published signatures, an assay and gene sets."""
    study = make_synthetic_study((36,) * 4, classes=OUTCOMES[kind], effect=1.0, validation=1)
    study = replace_sample_columns(study, cohort="GSE10170" + study.samples["cohort"])
    rng, columns = np.random.default_rng(0), study.outcome.coefficient_columns
    y = study.samples[study.outcome.truth_columns].squeeze().set_axis(study.samples["sample"])
    signatures = {
        name: pd.DataFrame(np.eye(len(columns))[[1 % len(columns)] * 2], columns=columns).assign(
            gene=genes
        )
        for name, genes in {"Smith2016": ["G0001", "G0007"], "Lee2020": ["G0013", "G0200"]}.items()
    }
    expression = make_expression_frame(study)
    results = evaluate_cohorts(
        expression,
        y,
        study.cohorts,
        validation="GSE10170C3",
        covariates=pd.DataFrame(
            {"age": rng.normal(50, 9, len(y)), "smoker": rng.choice(["no", "yes"], len(y))}
        ),
        signatures=signatures,
        assay={"genes": 3},
        methods=["m_elastic_net"],
        views=["zscore"],
        lambda1_count=5,
        evaluation={"folds": 2, "panel_sizes": [5]},
        **({"times": [2, 5]} if kind == "survival" else {}),
    )
    # `evaluate_cohorts` takes no gene sets, so they are added as the workflow adds them.
    cohorts = [SimpleNamespace(name=name, expression=expression) for name in study.cohort_names]
    meta_analysis = analyse_study(study, cohorts, GENE_SETS)
    return replace(results, _summary=replace(results._summary, meta_analysis=meta_analysis))
