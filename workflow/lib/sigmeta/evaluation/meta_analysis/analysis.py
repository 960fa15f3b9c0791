"""From the training cohorts to the tables of pooled gene and pathway effects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sigmeta.cohorts.cohort import Cohort
from sigmeta.cohorts.gene_sets import GeneSets, match_gene_sets
from sigmeta.cohorts.study import Study
from sigmeta.evaluation.meta_analysis.cohort_effects import (
    EffectMatrix,
    estimate_cohort_effects,
    make_cohort_designs,
)
from sigmeta.evaluation.meta_analysis.design import average_groups
from sigmeta.evaluation.meta_analysis.effects import MIN_CLASS_PATIENT_COUNT, make_contrasts
from sigmeta.evaluation.meta_analysis.features import (
    make_membership_matrix,
    score_gene_sets,
    select_testable_genes,
)
from sigmeta.outcomes import BinaryOutcome, MulticlassOutcome, Outcome
from sigmeta.stats.empirical_bayes import pool_effects
from sigmeta.stats.fdr import adjust_p_values
from sigmeta.stats.meta_analysis import estimate_heterogeneity
from sigmeta.stats.metrics import Z_95
from sigmeta.utils.threads import limit_blas_threads

FDR_THRESHOLD = 0.05  # at which the report calls a gene or pathway
_MIN_COHORT_COUNT = 2  # for a feature, if any feature has more estimates than this


@dataclass(frozen=True)
class MetaAnalysis:
    """Pooled effects, in ascending order of p value, and the cohorts' effects behind them."""

    genes: pd.DataFrame
    pathways: pd.DataFrame | None  # None without gene sets
    cohort_effects: dict[str, EffectMatrix]  # of the genes, by contrast name
    notes: list[str]  # samples and cohorts that were omitted
    sample_counts: dict[str, int]  # by cohort, less the samples with a missing covariate

    @property
    def files(self) -> dict[str, pd.DataFrame]:
        """The output tables, by file name without its extension."""
        tables = {"gene_meta_analysis": self.genes}
        if self.pathways is not None and len(self.pathways):
            tables["pathway_meta_analysis"] = self.pathways
        return tables

    def select_strongest_rows(self) -> pd.DataFrame:
        """Return each gene's row of `genes` with the smallest p value, indexed by gene."""
        return self.genes.drop_duplicates("gene").set_index("gene")

    def append_fdr(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return `table` with the smallest `fdr` of each `gene`, or NaN if it was not tested."""
        return table.assign(fdr=self.select_strongest_rows()["fdr"].reindex(table["gene"]).array)

    def tabulate_gene_effects(self, genes: Sequence[str]) -> pd.DataFrame:
        """Return the effects of `genes` in each cohort, and their pooled rows as cohort `all`."""
        strongest, rows = self.select_strongest_rows(), list[tuple[object, ...]]()
        for gene in (gene for gene in genes if gene in strongest.index):
            pooled = strongest.loc[gene]
            contrast = pooled.get("class", "")
            matrix = self.cohort_effects[contrast]
            index = matrix.features.get_loc(gene)
            is_estimated = np.isfinite(matrix.effects[:, index])
            effects, variances = (
                a[is_estimated, index] for a in (matrix.effects, matrix.variances)
            )
            for cohort, effect, margin in zip(
                matrix.cohorts[is_estimated], effects, Z_95 * np.sqrt(variances), strict=True
            ):
                rows.append(
                    (gene, cohort, effect, effect - margin, effect + margin, np.nan, contrast)
                )
            limits = pooled[["effect", "effect_low", "effect_high"]]
            rows.append(
                (gene, "all", *limits, estimate_heterogeneity(effects, variances)[1], contrast)
            )
        table = pd.DataFrame(
            rows, columns=["gene", "cohort", "effect", "low", "high", "i_squared", "class"]
        )
        return table if "class" in self.genes else table.drop(columns="class")


def analyse_study(
    study: Study, cohorts: Sequence[Cohort], gene_sets: GeneSets | None = None
) -> MetaAnalysis:
    """Analyse the training samples of `study`, with all the genes that their `cohorts` have."""
    samples = study.samples.iloc[study.get_role_rows("train")]
    expression = {cohort.name: cohort.expression for cohort in cohorts}
    training_expression = {
        str(name): expression[str(name)].loc[rows["sample"]]
        for name, rows in samples.groupby("cohort", sort=False)
    }
    covariates = study.covariates.reindex(samples.index)
    return analyse_cohorts(training_expression, samples, study.outcome, covariates, gene_sets)


@limit_blas_threads()
def analyse_cohorts(
    expression: Mapping[str, pd.DataFrame],
    samples: pd.DataFrame,
    outcome: Outcome,
    covariates: pd.DataFrame | None = None,
    gene_sets: GeneSets | None = None,
) -> MetaAnalysis:
    """Estimate each gene's and gene set's effect in each cohort, and pool them.

    `samples` has `cohort`, `patient` and the outcome's columns, and `covariates` the same rows.
    `expression` has each cohort's (samples, genes) log2 values, in the order of its `samples`.
    """
    designs, notes = make_cohort_designs(samples, outcome, covariates)
    values = {
        name: select_testable_genes(
            expression[name], _count_smallest_class(samples.iloc[design.rows], outcome)
        )
        for name, design in designs.items()
    }
    cohort_effects = {}
    for contrast in make_contrasts(outcome, samples, is_moderated=True):
        cohort_effects[contrast.name], new_notes = estimate_cohort_effects(
            values, designs, contrast
        )
        notes += new_notes
    genes = _tabulate_pooled_effects(cohort_effects, "gene")
    sample_counts = {name: len(design.rows) for name, design in designs.items()}
    if not gene_sets:
        return MetaAnalysis(genes, None, cohort_effects, list(dict.fromkeys(notes)), sample_counts)

    gene_sets = match_gene_sets(gene_sets, cohort_effects[contrast.name].features.tolist())
    scores = {name: score_gene_sets(table, gene_sets) for name, table in values.items()}
    # The variances of sets of different sizes are not exchangeable, so they are not moderated.
    set_effects = {
        contrast.name: estimate_cohort_effects(scores, designs, contrast)[0]
        for contrast in make_contrasts(outcome, samples, is_moderated=False)
    }
    pathways = _tabulate_pooled_effects(set_effects, "gene_set")
    if "log2_fold_change" in genes:
        pathways["log2_fold_change"] = _average_fold_changes(pathways, genes, gene_sets)
    return MetaAnalysis(genes, pathways, cohort_effects, list(dict.fromkeys(notes)), sample_counts)


def _count_smallest_class(samples: pd.DataFrame, outcome: Outcome) -> float:
    """Return the sample count of the smallest class that is compared, or infinity if none is."""
    if not isinstance(outcome, BinaryOutcome | MulticlassOutcome):
        return np.inf
    counts = samples["label"].value_counts()
    return float(min(counts[counts >= MIN_CLASS_PATIENT_COUNT], default=np.inf))


def _tabulate_pooled_effects(matrices: Mapping[str, EffectMatrix], key: str) -> pd.DataFrame:
    """Pool each contrast, and control the false discovery rate over all of them together."""
    tables = []
    for contrast, matrix in matrices.items():
        cohort_counts = np.isfinite(matrix.effects).sum(axis=0)
        has_many_cohorts = cohort_counts.max(initial=0) > _MIN_COHORT_COUNT
        is_pooled = cohort_counts >= (_MIN_COHORT_COUNT if has_many_cohorts else 1)
        effects = matrix.effects[:, is_pooled]
        pooled = pool_effects(effects, matrix.variances[:, is_pooled])
        table = pd.DataFrame(
            {
                key: matrix.features[is_pooled],
                "cohort_count": cohort_counts[is_pooled],
                "effect": pooled.effect,
                "effect_low": pooled.ci_lower,
                "effect_high": pooled.ci_upper,
                "p": pooled.p,
                "fdr": np.nan,
                "tau": pooled.tau,
                "concordant_count": (effects * pooled.effect > 0).sum(axis=0),
            }
        )
        if matrix.fold_changes is not None:
            weighted_changes = pooled.weights * matrix.fold_changes[:, is_pooled]
            table["log2_fold_change"] = np.nansum(weighted_changes, axis=0)
        tables.append(table.assign(**{"class": contrast}) if len(matrices) > 1 else table)
    table = pd.concat(tables, ignore_index=True)
    table["fdr"] = adjust_p_values(table["p"])
    # The effect orders p values that underflow to 0.
    return table.iloc[np.lexsort((-table["effect"].abs(), table["p"]))].reset_index(drop=True)


def _average_fold_changes(
    pathways: pd.DataFrame, genes: pd.DataFrame, gene_sets: GeneSets
) -> pd.Series:
    """Return, for each row of `pathways`, the mean pooled log2 fold change of its genes."""
    means = pd.Series(np.nan, pathways.index)
    for contrast, rows in pathways.groupby(pathways.get("class", pd.Series("", pathways.index))):
        changes = genes[genes["class"] == contrast] if contrast else genes
        membership = make_membership_matrix(gene_sets, pd.Index(changes["gene"]))
        set_means = average_groups(membership, changes[["log2_fold_change"]].to_numpy())[:, 0]
        means[rows.index] = rows["gene_set"].map(dict(zip(gene_sets, set_means, strict=True)))
    return means
