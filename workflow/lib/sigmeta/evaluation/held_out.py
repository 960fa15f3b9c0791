"""Scoring of the samples that a split holds out."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from sigmeta.cohorts.covariates import mask_adjustable_samples
from sigmeta.cohorts.study import Study
from sigmeta.evaluation.splits import FINAL_SPLIT_NAME, Split, make_final_split
from sigmeta.evaluation.tables import SplitResult
from sigmeta.model.predictor import Assessment, Predictor
from sigmeta.utils.arrays import Floats

if TYPE_CHECKING:
    from sigmeta.evaluation.random_genes import RandomGeneSets

Batches = list[tuple[str, Assessment]]
"""The evaluation name and the assessment of each cohort's held-out samples."""


@dataclass(frozen=True)
class MethodFit:
    """The models and tables of one method, fitted on one split."""

    method: str
    predictor: Predictor
    signature: pd.DataFrame
    tuning: pd.DataFrame = field(default_factory=pd.DataFrame)
    predictors_by_max_genes: dict[int, Predictor] = field(default_factory=dict)
    variants: dict[str, Predictor] = field(default_factory=dict)  # "clinical" and "combined"
    random_sets: RandomGeneSets | None = None
    assay: pd.DataFrame | None = None


class FailedFit(NamedTuple):
    """A method that could not be fitted on a split, and the reason."""

    method: str
    reason: str


def score_final_split(study: Study, fits: Iterable[MethodFit | FailedFit]) -> list[SplitResult]:
    """Score the final split. `study` may have validation cohorts added after fitting."""
    return [
        result for fitted in fits for result in score_split(study, make_final_split(study), fitted)
    ]


def score_split(study: Study, split: Split, fitted: MethodFit | FailedFit) -> Iterator[SplitResult]:
    """Yield held-out results for the predictor, its covariate variants and its smaller panels."""
    if isinstance(fitted, FailedFit):
        reason = f"Split {split.name} was left out. {fitted.reason}"
        parts = [
            pd.DataFrame({"note": reason, "evaluation": evaluation}, rows)
            for evaluation, rows in split.held_out.items()
        ]
        yield SplitResult(fitted.method, split.name, pd.concat(parts), None, pd.DataFrame(), None)
        return
    predictor, is_final = fitted.predictor, split.name == FINAL_SPLIT_NAME
    batches = _assess_held_out(study, split, predictor)
    table, saved_predictor = tabulate_batches(predictor, batches), predictor if is_final else None
    result = SplitResult(
        fitted.method, split.name, table, fitted.signature, fitted.tuning, saved_predictor
    )
    for name, model in fitted.variants.items():
        table = tabulate_batches(
            model,
            [
                (evaluation, model.adjust_for_covariates(assessment, study.covariates))
                for evaluation, assessment in batches
            ],
        )
        table, saved_predictor = (
            table[mask_adjustable_samples(study)[table.index]],
            model if is_final and name == "combined" else None,
        )
        yield replace(result, predictions=table, predictor=saved_predictor, variant=name)
    yield replace(
        result, random_scores=_score_random_sets(fitted.random_sets, batches), assay=fitted.assay
    )
    for max_genes, model in fitted.predictors_by_max_genes.items():
        if model.aligner is predictor.aligner and _has_all_selected_genes(
            study, split, [model, predictor]
        ):
            table = tabulate_batches(
                model,
                [
                    (evaluation, model.score_aligned_samples(assessment))
                    for evaluation, assessment in batches
                ],
            )
        else:
            table = tabulate_batches(model, _assess_held_out(study, split, model))
        yield replace(result, predictions=table, signature=model.signature, max_genes=max_genes)


def _assess_held_out(study: Study, split: Split, predictor: Predictor) -> Batches:
    batches, cohorts = [], study.cohorts
    genes = pd.Index(predictor.genes, dtype=object)
    gene_indices = pd.Index(study.genes, dtype=object).get_indexer(genes)
    for evaluation, rows in split.held_out.items():
        for cohort in dict.fromkeys(cohorts[rows]):
            cohort_rows = rows[cohorts[rows] == cohort]
            X = pd.DataFrame(
                study.X[cohort_rows].take(gene_indices, axis=1), cohort_rows, genes, copy=False
            )
            batches.append(
                (evaluation, predictor.assess_samples(X, cohort, cohort in study.stated_scales))
            )
    return batches


def _has_all_selected_genes(study: Study, split: Split, predictors: list[Predictor]) -> bool:
    """Return whether no held-out sample lacks a selected gene of `predictors`.

    If so, all of them score the same samples.
    """
    rows = np.concatenate([*split.held_out.values()])
    if not np.isnan(column_sums := study.X[rows].sum(axis=0)).any():
        return True
    selected_genes = np.concatenate(
        [predictor.genes[predictor.scorer.importance > 0] for predictor in predictors]
    )
    return not np.isin(study.genes[np.isnan(column_sums)], selected_genes).any()


def _score_random_sets(sets: RandomGeneSets | None, batches: Batches) -> dict[int, Floats]:
    return {
        row: scores
        for evaluation, assessment in batches
        for rows, aligned in assessment.aligned
        if sets and evaluation != "training"
        for row, scores in zip(
            assessment.notes.index[rows],
            sets.compute_scores(aligned.Z).astype(np.float32),
            strict=True,
        )
    }


def tabulate_batches(predictor: Predictor, batches: Batches) -> pd.DataFrame:
    """Tabulate predictions. Uncalled scores also fill the outcome's columns, for rank metrics."""
    parts = []
    for evaluation, assessment in batches:
        table = predictor.tabulate_predictions(assessment)
        if not assessment.called and assessment.scored.any():
            centred = assessment.scores - assessment.scores[assessment.scored].mean(axis=0)
            ordered = predictor.tabulate_predictions(
                replace(assessment, scores=centred, called=True)
            )
            table = table.assign(**ordered[predictor.outcome.prediction_columns].to_dict("series"))
        parts.append(table.assign(evaluation=evaluation, called=assessment.called))
    return pd.concat(parts)
