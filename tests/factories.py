"""Small synthetic studies, and the workflow's steps run on them without Snakemake."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtri

from sigmeta import SignatureModel
from sigmeta.cohorts.study import Study
from sigmeta.config.study import Evaluation, Fitting
from sigmeta.evaluation.engine import Engine
from sigmeta.evaluation.estimates import pool_cohort_metrics
from sigmeta.evaluation.splits import make_splits
from sigmeta.evaluation.tables import gather_tables
from sigmeta.outcomes import Continuous, Survival, make_class_outcome
from sigmeta.training.duplicates import link_duplicates

SIGNAL_GENE_COUNT = 12
OUTCOMES = {
    "two classes": ("a", "b"),
    "several classes": ("a", "b", "c"),
    "survival": (),
    "continuous": None,
}


def make_synthetic_study(
    sizes=(30, 24, 28), genes=300, effect=1.2, classes=("a", "b"), seed=0, validation=0
):
    """Cohorts with batch effects. The first genes follow the class.

    With no classes they follow the hazard, and with `classes=None` a continuous outcome.
    """
    rng = np.random.default_rng(seed)
    cohort = np.repeat(np.arange(len(sizes)), sizes)
    y = np.arange(len(cohort)) % max(len(classes or ()), 2)
    X = (
        rng.normal(8, 2, genes)
        + rng.normal(0, 0.5, (len(sizes), genes))[cohort]
        + rng.normal(size=(len(y), genes))
    )
    X[:, :SIGNAL_GENE_COUNT] += effect * (
        (np.arange(SIGNAL_GENE_COUNT) % (y.max() + 1)) == y[:, None]
    )
    names = [f"S{number}" for number in range(len(y))]
    truth = (
        {"value": np.round(50 + 20 * y + rng.normal(0, 4, len(y)) + 3 * cohort, 1)}
        if classes is None
        else {"label": np.array(classes)[y]}
        if classes
        else {
            "time": np.round(rng.exponential(10 * np.exp(-2.0 * y))),
            "event": (rng.random(len(y)) < 0.8) * 1,
        }
    )
    samples = pd.DataFrame(
        {
            **truth,
            "cohort": [f"C{index}" for index in cohort],
            "origin": [f"C{index}" for index in cohort],
            "sample": names,
            "patient": names,
            "role": np.where(cohort < len(sizes) - validation, "train", "validation"),
        }
    )
    genes = np.array([f"G{number:04}" for number in range(genes)])
    outcome = (
        make_class_outcome(classes) if classes else Continuous() if classes is None else Survival()
    )
    return Study(
        X,
        genes,
        samples,
        pd.DataFrame(index=samples.index),
        outcome,
        {},
        {},
    )


def simulate_coverage(true_auc, logit_standard_deviation, cohort_count, study_count):
    """Return the fraction of simulated studies whose interval contains `true_auc`.

    The logits of the cohort AUCs are normal around that of `true_auc`.
    """
    rng, outcome, covered_count = np.random.default_rng(0), make_class_outcome("ab"), 0
    for _ in range(study_count):
        measures = []
        for cohort_auc in expit(
            logit(true_auc) + logit_standard_deviation * rng.normal(size=cohort_count)
        ):
            size = rng.integers(20, 120)
            y = (np.arange(size) < size * rng.uniform(0.3, 0.7)) * 1
            scores = rng.normal(size=size) + y * np.sqrt(2) * ndtri(cohort_auc)
            measures.append(outcome.compute_metric_interval(y, scores, np.arange(size)))
        estimate = pool_cohort_metrics(np.array(measures), outcome)
        covered_count += estimate.ci_lower <= true_auc <= estimate.ci_upper
    return covered_count / study_count


def simulate_ct_values(X, rng):
    """Log values as a laboratory's Ct, with an offset for each gene and each sample, and noise."""
    offsets = rng.normal(0, 2, X.shape[1]) + rng.normal(0, 1, (len(X), 1))
    return 26 - (X - X.mean()) + offsets + rng.normal(0, 0.15, X.shape)


def get_study_classes(study):
    return list(getattr(study.outcome, "classes", []))


def replace_sample_columns(study, **columns):
    return replace(study, samples=study.samples.assign(**columns))


def select_study_rows(study, rows):
    samples, fields = (
        table[rows].reset_index(drop=True) for table in (study.samples, study.fields)
    )
    return replace(study, X=study.X[rows], samples=samples, fields=fields)


def make_expression_frame(study, rows=slice(None)):
    return pd.DataFrame(study.X, study.samples["sample"].to_numpy(), study.genes)[rows]


def fit_without_last_cohort(study, method="da_dsl_l2", **options):
    """A model of all cohorts but the last."""
    rows = study.cohorts != study.cohorts[-1]
    truth = study.samples[study.outcome.truth_columns].squeeze()
    model = SignatureModel(method, **options)
    return model.fit(make_expression_frame(study, rows), truth[rows], study.cohorts[rows])


def fit_all_splits(study, plan=None, seed=1, **fitting):
    fitting, study = Fitting(**fitting), link_duplicates(study)[0]
    splits = make_splits(study, Evaluation(**plan or {}), seed)
    return study, splits, Engine(study, fitting, seed).evaluate_splits(splits)


def run_study_evaluation(study, plan=None, seed=1, **fitting):
    study, splits, results = fit_all_splits(study, plan, seed, **fitting)
    return gather_tables(results, study, splits, Fitting(**fitting).method_keys, study.outcome)


def get_pooled_performance(tables, evaluation="cv"):
    return tables.performance.query("cohort == 'all' and evaluation == @evaluation").set_index(
        "method"
    )


def write_cohorts(study, directory):
    """The study as users' tables, and the config entries for them."""
    entries = []
    for name, cohort_samples in study.samples.groupby("cohort"):
        expression, sheet = directory / f"{name}.tsv", directory / f"{name}_samples.tsv"
        pd.DataFrame(study.X[cohort_samples.index].T, study.genes, cohort_samples["sample"]).to_csv(
            expression, sep="\t", index_label="gene"
        )
        cohort_samples.join(study.fields).set_index("sample").to_csv(sheet, sep="\t")
        entries.append(
            {
                "name": name,
                "expression": str(expression),
                "samples": str(sheet),
                "role": cohort_samples["role"].iloc[0],
            }
        )
        if "time" in study.samples:
            entries[-1] |= {"time_field": "time", "event_field": "event"}
        if "value" in study.samples:
            entries[-1]["value_field"] = "value"
    return entries


def write_cbioportal(directory, genes):
    """Four patients. P1 has two samples; P3 and P4 are on a panel of just the first gene."""
    first, second = genes
    files = {
        "data_clinical_sample.txt": "#Sample\tPatient\nSAMPLE_ID\tPATIENT_ID\n"
        "S1\tP1\nS2\tP1\nS3\tP2\nS4\tP3\nS5\tP4\n",
        "data_mutations.txt": "Hugo_Symbol\tNote\tVariant_Classification\tTumor_Sample_Barcode\n"
        f"{first}\t#1\tMissense_Mutation\tS1\n{first}\t\tNonsense_Mutation\tS2\n{first}\t\tSilent\tS4\n{second}\t\tSplice_Site\tS3\n",
        "data_cna.txt": "Hugo_Symbol\tEntrez_Gene_Id\tS1\tS4\n"
        f"{first}\t1\t1\t0\n{second}\t2\t2\t0\n",
        "data_gene_panel_matrix.txt": "SAMPLE_ID\tmutations\tcna\nS1\tbig\tbig\nS2\tbig\tNA\n"
        "S3\tWXS\tNA\nS4\tsmall\tsmall\nS5\tsmall\tNA\n",
        "data_gene_panel_big.txt": f"stable_id: big\ngene_list: {first}\t{second}\n",
        "data_gene_panel_small.txt": f"stable_id: small\ngene_list: {first}\n",
    }
    directory.mkdir()
    for name, text in files.items():
        (directory / name).write_text(text)
    return directory
