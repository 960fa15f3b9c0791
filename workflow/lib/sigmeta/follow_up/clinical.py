"""Association of signature genes with survival and grade, in independent cohorts."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.stats import kendalltau, norm

from sigmeta.cohorts.cohort import Cohort
from sigmeta.follow_up.result import (
    EMPTY_SIGNATURE_TEXT,
    FollowUpResult,
    describe_absent_genes,
)
from sigmeta.model.predictor import Predictor
from sigmeta.stats.fdr import adjust_p_values
from sigmeta.stats.metrics import Z_95
from sigmeta.stats.survival import (
    compute_logrank_statistic,
    estimate_log_hazard_ratios,
    mask_above_median,
)
from sigmeta.utils.text import format_count

SCORE_COLUMN = "Signature score"
_MAX_SCORE_NOTE_COUNT = 3  # distinct notes that are reported, the most frequent first


def _average_by_patient(
    cohorts: list[Cohort], genes: list[str], outcome_columns: list[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return per-patient mean expression and outcomes. Multiple cohorts are z-scored first."""
    parts = [cohort.expression.reindex(columns=genes) for cohort in cohorts]
    values = pd.concat(
        parts if len(parts) == 1 else [(part - part.mean()) / part.std() for part in parts]
    )
    keys = pd.concat([cohort.samples for cohort in cohorts])[["patient", *outcome_columns]]
    means = values.groupby([keys[name] for name in keys]).mean().dropna(axis=1, how="all")
    return means.reset_index(drop=True), means.index.to_frame(index=False)[outcome_columns]


def _add_score_column(cohort: Cohort, model: Predictor) -> tuple[Cohort, list[str]]:
    """Return `cohort` with the model's score as a column (unless multiclass), and notes."""
    assessment = model.assess_samples(cohort.expression, scale_stated=cohort.scale_stated)
    if assessment.scores.ndim > 1:
        return cohort, ["The model has a score for each class, and so no one score to show."]
    expression = cohort.expression.assign(**{SCORE_COLUMN: assessment.scores})
    notes = assessment.notes[assessment.notes != ""].value_counts()
    sentences = [
        f"Of the score for {format_count(n, 'sample')}: {note}"
        for note, n in notes[:_MAX_SCORE_NOTE_COUNT].items()
    ]
    return replace(cohort, expression=expression), sentences


def analyse_survival(model: Predictor, top_genes: int, cohorts: list[Cohort]) -> FollowUpResult:
    """Compare survival above and below the median of each top gene and of the model's score."""
    signature = model.signature
    columns = ["gene", "status", "n", "events", "hazard_ratio", "low", "high", "p", "logrank"]
    if signature.empty:
        return FollowUpResult(pd.DataFrame(columns=[*columns, "adjusted_p"]), EMPTY_SIGNATURE_TEXT)
    genes, source = signature["gene"].tolist(), cohorts[0].name
    scored = [_add_score_column(cohort, model) for cohort in cohorts]
    values, outcomes = _average_by_patient(
        [cohort for cohort, _ in scored], [*genes, SCORE_COLUMN], ["time", "event"]
    )
    absent_genes = [gene for gene in genes if gene not in values]

    rows: list[tuple[object, ...]] = []
    curves = {}
    for gene in [*genes[:top_genes], SCORE_COLUMN]:
        if gene not in values:
            rows.append((gene, "absent"))
            continue
        y = outcomes[values[gene].notna()].to_numpy(float)
        high = mask_above_median(y, values[gene].dropna().to_numpy())
        (effect,), (variance,) = estimate_log_hazard_ratios(high[:, None] * 1.0, y)
        interval = np.exp(effect + Z_95 * np.sqrt(variance) * np.array([0, -1, 1]))
        p = 2 * norm.sf(abs(effect) / np.sqrt(variance))
        status = "measured" if np.isfinite(p) else "not estimable"
        rows.append(
            (
                gene,
                status,
                len(y),
                int(y[:, 1].sum()),
                *interval,
                p,
                compute_logrank_statistic(y, high),
            )
        )
        curves[gene] = y, high
    table = pd.DataFrame([dict(zip(columns, row, strict=False)) for row in rows], columns=columns)
    text = (
        f"{source} has {len(outcomes)} patients and {int(outcomes['event'].sum())} events."
        + describe_absent_genes(absent_genes, source)
    )
    text += "".join(f" {note}" for _, notes in scored for note in notes)
    return FollowUpResult(
        table.assign(adjusted_p=adjust_p_values(table["p"])), text, detail=curves or None
    )


def analyse_grade(
    signature: pd.DataFrame, top_genes: int, cohorts: list[Cohort], levels: list[str]
) -> FollowUpResult:
    """Compute each top gene's Kendall tau with `levels` (the Jonckheere-Terpstra test)."""
    columns, genes = ["gene", "status", "n", "tau", "p"], signature["gene"].head(top_genes).tolist()
    if not genes:
        return FollowUpResult(pd.DataFrame(columns=[*columns, "adjusted_p"]), EMPTY_SIGNATURE_TEXT)
    values, outcomes = _average_by_patient(cohorts, genes, ["label"])
    level, rows = pd.Index(levels).get_indexer(outcomes["label"]), []
    for gene in genes:
        rows.append({"gene": gene, "status": "measured" if gene in values else "absent"})
        if gene in values:
            is_measured = values[gene].notna()
            tau, p = kendalltau(level[is_measured], values[gene][is_measured], method="asymptotic")
            rows[-1] |= {"n": is_measured.sum(), "tau": tau, "p": p}
    table, source = pd.DataFrame(rows, columns=columns), cohorts[0].name
    groups = {
        gene: {name: values[gene][level == k].dropna().to_numpy() for k, name in enumerate(levels)}
        for gene in values
    }
    text = f"{source} has {len(level)} patients." + describe_absent_genes(
        [gene for gene in genes if gene not in values], source
    )
    return FollowUpResult(
        table.assign(adjusted_p=adjust_p_values(table["p"])), text, detail=groups or None
    )
