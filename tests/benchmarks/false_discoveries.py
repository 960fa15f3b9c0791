"""False discovery rates of the meta-analysis on the development cohorts, with permuted outcomes.

    python -m tests.benchmarks.false_discoveries MODE [--runs N] [--common] [TASK ...]

`planted` adds effects to a tenth of the genes, and compares the 5% list with that of DerSimonian
and Laird on the same cohort effects, and with an oracle that knows the planted distributions.
`null` adds none, and counts the runs that call any gene or Hallmark set. `unbalanced` does so for
genes in single cohorts with a small random class. `--common` keeps only the genes that every cohort
has. It needs SIGMETA_TEST_DATA.
"""

import argparse
import os
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri, softmax
from scipy.stats import false_discovery_control, zscore

from sigmeta.cohorts.gene_sets import read_gmt
from sigmeta.evaluation.meta_analysis.analysis import FDR_THRESHOLD, analyse_cohorts
from sigmeta.evaluation.meta_analysis.features import select_testable_genes
from sigmeta.outcomes import make_class_outcome
from tests.real_studies import load_study_and_cohorts, make_benchmark_config, read_benchmark_tasks

PLANTED_FRACTION = 0.1
# Both in the unit of the outcome's `effect`. Every gene has a half-normal tau.
EFFECT_DEVIATION, TAU_SCALE = 0.5, 0.25
MAX_TIED_FRACTION = 0.2  # at the gene's minimum; a shift would untie a barely expressed gene
ORACLE_TAUS = TAU_SCALE * ndtri((np.arange(40) + 40.5) / 80)  # equally probable
UNBALANCED_SIZES = [(2, 25), (5, 25), (5, 100)]


def permute_outcomes(samples, outcome, rng):
    """Return `samples` with the patients' outcomes permuted within each cohort."""
    permuted = samples.copy()
    for _, rows in samples.groupby("cohort"):
        truth = rows.groupby("patient")[outcome.truth_columns].first()
        truth.index = rng.permutation(truth.index)
        permuted.loc[rows.index, outcome.truth_columns] = truth.loc[rows["patient"]].to_numpy()
    return permuted


def compute_outcome_shifts(samples, outcome):
    """Return each sample's shift, in gene standard deviations, per unit of a small `effect`."""
    if outcome.kind == "two classes":
        return (samples["label"] == outcome.classes[1]).to_numpy(float)
    if outcome.kind == "continuous":
        return zscore(samples["value"].to_numpy(float))
    # With this variance, the Cox score over its information is the same at any event fraction.
    residuals = outcome.compute_null_residuals(outcome.encode_response(samples))[0]
    return zscore(residuals) * np.sqrt(samples["event"].mean())


def add_effects(expression, samples, outcome, rng):
    """Return the shifted `expression`, and each gene's true mean effect."""
    genes = pd.Index(sorted({gene for table in expression.values() for gene in table}))
    is_planted = rng.random(len(genes)) < PLANTED_FRACTION
    means = pd.Series(is_planted * rng.normal(0, EFFECT_DEVIATION, len(genes)), genes)
    taus = pd.Series(abs(rng.normal(0, TAU_SCALE, len(genes))), genes)
    shifted = {}
    for name, table in expression.items():
        effects = rng.normal(means[table.columns], taus[table.columns]) * table.std().to_numpy()
        shifts = compute_outcome_shifts(samples[samples["cohort"] == name], outcome)
        shifted[name] = table + np.outer(shifts, effects)
    return shifted, means


def pool_dersimonian_laird(matrix, genes):
    """Return the pooled effects of `genes` and their adjusted p values."""
    columns = matrix.features.get_indexer(genes)
    effects, weights = (
        np.nan_to_num(a[:, columns]) for a in (matrix.effects, 1 / matrix.variances)
    )
    total = weights.sum(axis=0)
    q = (weights * (effects - (weights * effects).sum(axis=0) / total) ** 2).sum(axis=0)
    excess = (q - (np.count_nonzero(weights, axis=0) - 1)).clip(0)
    weights /= 1 + weights * excess / (total - (weights**2).sum(axis=0) / total).clip(1e-9)
    means = (weights * effects).sum(axis=0) / weights.sum(axis=0)
    return means, false_discovery_control(2 * ndtr(-abs(means) * np.sqrt(weights.sum(axis=0))))


def compute_oracle_sign_probabilities(matrix, means):
    """Return the posterior probabilities (2, genes) of a positive and of a negative mean.

    The priors are the planted ones, and each cohort's unit of effect is fitted to the true `means`.
    """
    columns = matrix.features.get_indexer(means.index)
    effects, variances = matrix.effects[:, columns], matrix.variances[:, columns]
    is_observed, effects, means = np.isfinite(effects), np.nan_to_num(effects), means.to_numpy()
    units = (effects @ means / (is_observed @ means**2))[:, None]
    effects, variances = effects / units, np.where(is_observed, variances / units**2, np.inf)
    log_likelihoods, posterior_z, odds = np.empty((3, len(ORACLE_TAUS), len(means)))
    for index, tau in enumerate(ORACLE_TAUS):
        weights = 1 / (variances + tau**2)
        terms = np.log(np.where(is_observed, weights, 1)) - weights * effects**2
        precision = weights.sum(axis=0) + EFFECT_DEVIATION**-2
        log_likelihoods[index] = terms.sum(axis=0) / 2
        posterior_z[index] = (weights * effects).sum(axis=0) / np.sqrt(precision)
        odds[index] = PLANTED_FRACTION / (1 - PLANTED_FRACTION) / EFFECT_DEVIATION / precision**0.5
    planted = softmax(log_likelihoods, axis=0) * odds * np.exp(posterior_z**2 / 2)
    signed = [(planted * ndtr(sign * posterior_z)).sum(axis=0) for sign in (1, -1)]
    return np.array(signed) / (1 + planted.sum(axis=0))


def count_true_at_threshold(is_true, scores):
    """Count the true genes in the longest list of top `scores` that is at most 5% false."""
    true_counts = np.cumsum(np.asarray(is_true)[np.argsort(-scores)])
    is_controlled = true_counts >= (1 - FDR_THRESHOLD) * np.arange(1, len(scores) + 1)
    return true_counts[is_controlled].max(initial=0)


def count_planted_calls(expression, samples, outcome, run_count, rng):
    expression = {name: select_testable_genes(table) for name, table in expression.items()}
    expression = {
        name: table.loc[:, (table == table.min()).mean() <= MAX_TIED_FRACTION]
        for name, table in expression.items()
    }
    counts = np.zeros((3, 2), int)
    for _ in range(run_count):
        permuted = permute_outcomes(samples, outcome, rng)
        shifted, means = add_effects(expression, permuted, outcome, rng)
        result = analyse_cohorts(shifted, permuted, outcome)
        genes, matrix = result.genes, result.cohort_effects[""]
        dl_effects, dl_fdr = pool_dersimonian_laird(matrix, genes["gene"])
        estimates = [(genes["effect"], genes["fdr"]), (dl_effects, dl_fdr)]
        means = means[genes["gene"]]
        for index, (effects, fdr) in enumerate(estimates):
            is_true = (effects * means.to_numpy() > 0)[fdr <= FDR_THRESHOLD]
            counts[index] += is_true.sum(), (~is_true).sum()
        positive, negative = compute_oracle_sign_probabilities(matrix, means)
        counts[2] += (
            count_true_at_threshold(dl_effects * means > 0, -dl_fdr),
            count_true_at_threshold(
                (positive - negative) * means > 0, np.maximum(positive, negative)
            ),
        )
    names = ["true", "false", "dl_true", "dl_false", "dl_controlled", "oracle"]
    return dict(zip(names, counts.flat, strict=True))


def count_null_calls(expression, samples, outcome, run_count, rng, gene_sets):
    counts = {"runs": run_count, "gene_runs": 0, "pathway_runs": 0}
    for _ in range(run_count):
        permuted = permute_outcomes(samples, outcome, rng)
        result = analyse_cohorts(expression, permuted, outcome, gene_sets=gene_sets)
        counts["gene_runs"] += (result.genes["fdr"] <= FDR_THRESHOLD).any()
        counts["pathway_runs"] += (result.pathways["fdr"] <= FDR_THRESHOLD).any()
    return counts


def count_unbalanced_calls(expression, samples, run_count, rng):
    counts, outcome = Counter(), make_class_outcome("ab")
    for (name, table), sizes in product(expression.items(), UNBALANCED_SIZES):
        patients = table[~samples.loc[samples["cohort"] == name, "patient"].duplicated().to_numpy()]
        sheet = pd.DataFrame({"cohort": name, "label": np.repeat(["a", "b"], sizes)})
        for _ in range(run_count if len(patients) >= len(sheet) else 0):
            drawn = {name: patients.sample(len(sheet), random_state=rng)}
            genes = analyse_cohorts(drawn, sheet.assign(patient=sheet.index), outcome).genes
            counts[f"runs {sizes}"] += 1
            counts[f"gene_runs {sizes}"] += (genes["fdr"] <= FDR_THRESHOLD).any()
    return counts


def load_task(data, task):
    study, cohorts = load_study_and_cohorts(data, make_benchmark_config(data, task))
    return {cohort.name: cohort.expression for cohort in cohorts}, study.samples, study.outcome


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("mode", choices=["planted", "null", "unbalanced"])
    parser.add_argument("tasks", nargs="*")
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--common", action="store_true")
    arguments, data = parser.parse_intermixed_args(), Path(os.environ["SIGMETA_TEST_DATA"])
    all_tasks = read_benchmark_tasks(data).query("outcome != 'several classes'")["task"].unique()
    gene_sets = dict(read_gmt(data / "mirror/h.all.v2024.1.Hs.symbols.gmt"))
    rows = {}
    for task in arguments.tasks or all_tasks:
        expression, samples, outcome = load_task(data, task)
        if arguments.common:
            genes = sorted(set.intersection(*(set(table) for table in expression.values())))
            expression = {name: table[genes] for name, table in expression.items()}
        runs = arguments.runs, np.random.default_rng(0)
        match arguments.mode:
            case "planted":
                counts = count_planted_calls(expression, samples, outcome, *runs)
            case "null":
                counts = count_null_calls(expression, samples, outcome, *runs, gene_sets)
            case "unbalanced":
                counts = count_unbalanced_calls(expression, samples, *runs)
        rows[outcome.kind, task] = counts
    table = pd.DataFrame(rows).T
    table = pd.concat([table, pd.concat({"all": table.groupby(level=0, sort=False).sum()})])
    if arguments.mode == "planted":
        table["false_fraction"] = table["false"] / (table["true"] + table["false"])
        table["dl_false_fraction"] = table["dl_false"] / (table["dl_true"] + table["dl_false"])
        for name in ("true", "dl_controlled", "oracle"):
            table[f"{name}_ratio"] = table[name] / table["dl_true"]
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()
