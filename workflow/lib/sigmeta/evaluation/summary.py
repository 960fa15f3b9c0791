"""All results of a study, collected for the tables and the report."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from sigmeta.cohorts.covariates import find_missing_covariates, mask_adjustable_samples
from sigmeta.cohorts.study import Study, standardise_training_values
from sigmeta.evaluation.audits.labels import audit_labels
from sigmeta.evaluation.audits.predictions import audit_predictions
from sigmeta.evaluation.audits.study import audit_batch_mixing, audit_flagged_samples
from sigmeta.evaluation.audits.unseen_cohorts import audit_unseen_cohorts
from sigmeta.evaluation.baselines import (
    compare_methods,
    compare_random_gene_sets,
    estimate_added_value,
)
from sigmeta.evaluation.cohort_summary import flatten_cohort_summary, summarise_cohorts
from sigmeta.evaluation.cox_tables import tabulate_cox_models
from sigmeta.evaluation.embedding import Embedding
from sigmeta.evaluation.estimates import ALL_UNSEEN, UNSEEN, append_all_unseen, tabulate_estimates
from sigmeta.evaluation.evidence import summarise_permutation_test
from sigmeta.evaluation.findings import Finding, tabulate_findings
from sigmeta.evaluation.meta_analysis.analysis import MetaAnalysis
from sigmeta.evaluation.prediction_tables import build_prediction_tables
from sigmeta.evaluation.splits import Split
from sigmeta.evaluation.tables import (
    EVALUATION_PRIORITY,
    ResultTables,
    SplitResult,
    collect_predictions,
    gather_tables,
    tabulate_confusion,
    tabulate_performance,
)
from sigmeta.model.predictor import Predictor
from sigmeta.outcomes import Outcome, get_sample_strata
from sigmeta.scoring.adjustment import CovariateEncoder
from sigmeta.utils.text import format_list

_FOREST_GENE_COUNT, _HEAT_MAP_GENE_COUNT = 12, 50
_MAX_LISTED_CATEGORY_COUNT = 20  # in the description of a covariate


@dataclass(frozen=True)
class Scores:
    """The performance of models on held-out samples."""

    outcome: Outcome
    primary_method: str  # the first method in the config; never selected by performance
    model: Predictor  # the primary method's
    samples: pd.DataFrame
    notes: dict[str, dict[str, str]]
    tables: ResultTables
    estimates: pd.DataFrame
    outcome_tables: dict[str, pd.DataFrame]
    findings: list[Finding]
    cohort_summary: pd.DataFrame
    cox_tables: dict[str, pd.DataFrame]

    @classmethod
    def build_from_tables(
        cls,
        study: Study,
        tables: ResultTables,
        model: Predictor,
        findings: list[Finding],
        variants: dict[str, pd.DataFrame] | None = None,
    ) -> Self:
        """Build the estimates, outcome tables and prediction audits from `tables`."""
        primary, outcome = tables.rows["method"].iloc[0], study.outcome
        predictions = tables.predictions.query("method == @primary")
        estimate_tables = [
            tabulate_estimates(tables.performance, outcome),
            tabulate_estimates(tables.published_performance, outcome),
        ]
        outcome_tables = _build_outcome_tables(study, tables.predictions)
        outcome_tables |= build_prediction_tables(tables.predictions, variants or {}, outcome)
        return cls(
            outcome,
            primary,
            model,
            study.samples,
            study.notes,
            tables,
            pd.concat(
                [table for table in estimate_tables if len(table)] or estimate_tables[:1],
                ignore_index=True,
            ),
            outcome_tables,
            [
                *findings,
                *audit_predictions(outcome_tables, primary, outcome),
                audit_labels(predictions, outcome),
                audit_flagged_samples(_select_primary_or_unscored_rows(tables.rows, primary)),
            ],
            summarise_cohorts(study, tables.rows.query("method == @primary")),
            # A combined model's score already includes the covariates.
            tabulate_cox_models(
                tables, pd.DataFrame() if model.adjustment else study.covariates, outcome
            ),
        )

    @property
    def scored_evaluations(self) -> list[str]:
        """The held-out evaluations that have an estimate, strongest first."""
        evaluations = set(
            self.select_primary_rows(self.estimates).dropna(subset="estimate")["evaluation"]
        )
        return [name for name in EVALUATION_PRIORITY if name in evaluations]

    @property
    def primary_evaluation(self) -> str | None:
        """The strongest evaluation that has an estimate, or None."""
        return next(iter(self.scored_evaluations), None)

    @property
    def comparison_evaluation(self) -> str | None:
        """The evaluation with all unseen cohorts, or else `primary_evaluation`."""
        return (
            ALL_UNSEEN if set(UNSEEN) <= set(self.scored_evaluations) else self.primary_evaluation
        )

    @property
    def has_calls(self) -> bool:
        """Whether the primary method predicts outcomes, not only ranks, for held-out samples."""
        return bool(self.select_primary_rows(self.tables.predictions)["called"].all())

    def get_estimate(self, evaluation: str) -> pd.Series:
        """Return the primary method's row of `estimates` for `evaluation`."""
        return self.select_primary_rows(self.estimates, evaluation).iloc[0]

    @property
    def counts(self) -> pd.DataFrame:
        """Sample counts, with a row for each cohort and role and a column for each stratum."""
        samples = self.samples.assign(stratum=get_sample_strata(self.outcome, self.samples))
        counts = samples.groupby(["cohort", "role"], sort=False)["stratum"].value_counts(sort=False)
        order = pd.MultiIndex.from_frame(samples[["cohort", "role"]].drop_duplicates())
        return counts.unstack(fill_value=0).reindex(
            order, columns=self.outcome.stratum_names, fill_value=0
        )

    def select_primary_rows(
        self, table: pd.DataFrame, evaluation: str | None = None
    ) -> pd.DataFrame:
        """Return the primary method's rows of `table`, optionally for one `evaluation`."""
        table = table[table["method"] == self.primary_method]
        return table[table["evaluation"] == evaluation] if evaluation else table

    @property
    def files(self) -> dict[str, pd.DataFrame]:
        """The output tables, by file name without its extension."""
        return {
            "estimate": self.estimates,
            "performance": self.tables.public_performance,
            "cohort_summary": flatten_cohort_summary(self.cohort_summary),
            **self.cox_tables,
            "predictions": self.tables.public_predictions,
            "audits": tabulate_findings(self.findings),
            **self.outcome_tables,
        }


@dataclass(frozen=True)
class Summary(Scores):
    """The scores and all other results of a study."""

    stand_in_for: str | None
    genes: int  # the study's gene count
    embeddings: dict[str, Embedding]
    meta_analysis: MetaAnalysis
    effects: pd.DataFrame
    comparisons: pd.DataFrame  # in every held-out evaluation
    published: dict[str, str]  # a note for each published signature
    added_value: pd.DataFrame
    covariate_estimates: dict[str, pd.DataFrame]  # like `estimates`, for "clinical" and "combined"
    covariates: list[str]  # a description of each covariate's type
    missing_covariates: dict[str, list[str]]
    random_sets: pd.DataFrame
    assay: pd.DataFrame
    panels: pd.DataFrame
    permutations: pd.DataFrame
    top_values: pd.DataFrame  # the primary method's highest-weight genes in the training samples

    @property
    def comparison(self) -> pd.DataFrame:
        """The rows of `comparisons` in `comparison_evaluation`."""
        return self.comparisons[self.comparisons["evaluation"] == self.comparison_evaluation]

    @property
    def is_above_chance(self) -> bool:
        """Whether the 95% CI of the estimate in `comparison_evaluation` is above chance."""
        evaluation = self.comparison_evaluation
        return evaluation is not None and self.get_estimate(evaluation)["low"] > self.outcome.chance

    @property
    def files(self) -> dict[str, pd.DataFrame]:
        """The output tables of `Scores`, and those that only a study has."""
        return (
            super().files
            | {
                "signature": self.meta_analysis.append_fdr(self.tables.signature),
                "selection": self.tables.selection,
                "tuning": self.tables.tuning,
                "gene_effects": self.effects,
                "comparison": self.comparisons,
                "added_value": self.added_value,
                "random_sets": self.random_sets,
                "panel_size": self.panels,
                "permutations": self.permutations,
                "confusion": tabulate_confusion(self.tables.predictions.query("called")),
            }
            | ({"assay": self.assay} if len(self.assay) else {})
        )


def summarise_study(
    study: Study,
    splits: list[Split],
    results: Sequence[SplitResult],
    nulls: list[pd.DataFrame],
    embeddings: dict[str, Embedding],
    findings: list[Finding],
    meta_analysis: MetaAnalysis,
    methods: list[str],
    stand_in_for: str | None = None,
) -> Summary:
    """Build the summary from all splits' `results` and the permutation tables `nulls`."""
    outcome, primary = study.outcome, methods[0]
    main_results = [result for result in results if not result.max_genes and not result.variant]
    tables = gather_tables(main_results, study, splits, methods, outcome)
    findings = [
        *findings,
        audit_batch_mixing(
            {name: embedding.mixing for name, embedding in embeddings.items()},
            max((embedding.min_mixing for embedding in embeddings.values()), default=0),
        ),
        audit_unseen_cohorts(tables, primary, outcome),
    ]
    model = next(
        result.predictor for result in main_results if result.predictor and result.method == primary
    )
    variants = {
        name: collect_predictions(variant_results, study, splits, methods).query("scored")
        for name in ("clinical", "combined")
        if (variant_results := [result for result in results if result.variant == name])
    }
    scores = Scores.build_from_tables(study, tables, model, findings, variants)
    predictions = append_all_unseen(tables.predictions)
    compared = predictions[predictions["evaluation"] == scores.comparison_evaluation]
    ranked_genes = scores.select_primary_rows(tables.signature)["gene"].tolist()
    return Summary(
        **vars(scores),
        stand_in_for=stand_in_for,
        genes=len(study.genes),
        embeddings=embeddings,
        meta_analysis=meta_analysis,
        effects=meta_analysis.tabulate_gene_effects(ranked_genes[:_FOREST_GENE_COUNT]),
        comparisons=compare_methods(predictions, primary, study.published, outcome),
        published={name: signature.note for name, signature in study.published.items()},
        added_value=estimate_added_value(tables.predictions, variants, outcome),
        covariate_estimates={
            name: tabulate_estimates(tabulate_performance(rows, outcome), outcome)
            for name, table in variants.items()
            if len(rows := scores.select_primary_rows(table))
        },
        covariates=[
            f"{name} is a number"
            if column.dtype.kind == "f"
            else f"{name} has the categories "
            + format_list(column.dropna().unique(), _MAX_LISTED_CATEGORY_COUNT)
            for name, column in study.covariates.items()
        ],
        missing_covariates=find_missing_covariates(study),
        random_sets=compare_random_gene_sets(
            scores.select_primary_rows(compared), main_results, outcome
        ),
        assay=next(
            (result.assay for result in main_results if result.assay is not None), pd.DataFrame()
        ),
        permutations=summarise_permutation_test(tables.performance, nulls, outcome),
        top_values=standardise_training_values(study, ranked_genes[:_HEAT_MAP_GENE_COUNT]),
        panels=_tabulate_panel_sizes(
            [result for result in results if result.max_genes], study, splits
        ),
    )


def _build_outcome_tables(study: Study, predictions: pd.DataFrame) -> dict[str, pd.DataFrame]:
    adjusters, has_covariates = pd.DataFrame(), mask_adjustable_samples(study)
    if (training := has_covariates & (study.samples["role"] == "train")).any():
        coded = CovariateEncoder.fit(study.covariates[training]).transform(
            study.covariates[has_covariates]
        )
        adjusters = pd.DataFrame(coded, np.flatnonzero(has_covariates))
    keys = ["method", "evaluation"]
    parts = {
        key: study.outcome.make_tables(group, adjusters)
        for key, group in predictions.query("called and evaluation != 'training'").groupby(
            keys, sort=False
        )
    }
    return {
        name: pd.concat(
            {key: tables[name] for key, tables in parts.items()}, names=keys
        ).reset_index(keys)
        for name in next(iter(parts.values()), {})
    }


def _select_primary_or_unscored_rows(rows: pd.DataFrame, primary: str) -> pd.DataFrame:
    """Return the rows of the `primary` method, and the unscored rows of every method."""
    return rows[(rows["method"] == primary) | ~rows["scored"]]


def _tabulate_panel_sizes(
    results: Sequence[SplitResult], study: Study, splits: list[Split]
) -> pd.DataFrame:
    if not results:
        return pd.DataFrame(columns=["max_genes", "evaluation", "cohort", "n", "genes"])
    results = [replace(result, method=str(result.max_genes)) for result in results]
    sizes = sorted({result.method for result in results}, key=int)
    table = tabulate_performance(collect_predictions(results, study, splits, sizes), study.outcome)
    table = table.rename(columns={"method": "max_genes"}).astype({"max_genes": int})
    return table.query("n > 0")
