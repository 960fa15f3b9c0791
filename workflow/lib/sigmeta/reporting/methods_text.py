"""A methods paragraph, ready to paste into a manuscript."""

import platform
from collections.abc import Iterator
from importlib.metadata import version

from sigmeta.config.study import StudyConfig
from sigmeta.evaluation.sample_size import count_outer_folds, count_training_patients
from sigmeta.evaluation.summary import Scores, Summary
from sigmeta.model.predictor import Predictor
from sigmeta.reporting.meta_analysis_section import describe_meta_analysis_method
from sigmeta.reporting.statistical_methods_text import describe_statistical_methods
from sigmeta.reporting.summary_text import describe_data_origin, format_gene_count
from sigmeta.training.alignments import select_alignment
from sigmeta.utils.display_labels import METRICS, VIEWS, format_conjunction
from sigmeta.utils.text import format_count

_VIEW_SOURCES = {
    "combat": " (Johnson et al. 2007)",
    "xpn": " (Shabalin et al. 2008)",
    "dwd": " (Benito et al. 2004)",
}
_FOLLOW_UP_METHODS = {
    "enrichment": "Over-representation of gene sets in the signature was assessed by "
    "hypergeometric tests against the common genes, with Benjamini\N{EN DASH}Hochberg adjustment.",
    "alterations": "Non-silent mutations, amplifications and deep deletions of the top genes were "
    "counted among the patients profiled for each gene.",
    "survival": "In a follow-up cohort, the top genes and the model's score were split at the "
    "median and related to survival by Cox models, with Benjamini\N{EN DASH}Hochberg adjustment.",
    "grade": "The top genes were related to grade by Kendall's tau, with "
    "Benjamini\N{EN DASH}Hochberg adjustment.",
    "subgroup": "In a subgroup analysis following Pang et al. (2010), classification error was "
    "estimated with gene selection repeated in every split.",
}


def build_methods_paragraph(summary: Summary, config: StudyConfig, seed: int) -> str:
    """Describe every analysis of the study, and the software versions."""
    packages = [f"{name} {version(name)}" for name in ("numpy", "scipy", "numba", "scikit-learn")]
    sentences = [
        *(f"{title}: {text}" for title, text in describe_data_origin(config).items()),
        *_describe_preprocessing(summary, config),
        *_describe_model_development(summary, config),
        _describe_validation(summary, config),
        *describe_statistical_methods(summary),
        *_describe_comparators(summary, config),
        describe_meta_analysis_method(summary),
        *(_FOLLOW_UP_METHODS[name] for name in config.follow_up_analyses),
        *(
            f"The {name} analysis used stand-in data in place of {source}."
            for name, source in config.follow_up.stand_in_for.items()
            if name in config.follow_up_analyses
        ),
        f"The analysis used sigmeta {version('sigmeta')} with seed {seed}, on Python "
        f"{platform.python_version()} with {format_conjunction(packages)}.",
    ]
    return " ".join(filter(None, sentences))


def build_cohort_methods_paragraph(scores: Scores, may_overlap: bool) -> str:
    """Describe the evaluation of a saved model. `may_overlap`: training samples were not tested."""
    sentences = [
        f"A model of {format_gene_count(len(scores.model.signature))}, trained on "
        f"{format_conjunction([*scores.model.cohorts])}, was applied without refitting to "
        f"{format_count(len(scores.tables.predictions), 'sample')} of "
        f"{scores.samples['cohort'].iloc[0]}.",
        "Overlap with the training samples could not be ruled out."
        if may_overlap
        else "Expression profiles were screened for overlap with the training samples, and any "
        "matching patient was excluded.",
        *describe_statistical_methods(scores),
        f"The analysis used sigmeta {version('sigmeta')}.",
    ]
    return " ".join(sentences)


def get_feature_unit(config: StudyConfig) -> str:
    """Return 'gene', or 'probe' if probes are not collapsed."""
    return "probe" if config.collapse == "none" else "gene"


def _describe_preprocessing(summary: Summary, config: StudyConfig) -> Iterator[str]:
    training = summary.samples.query("role == 'train'")
    cohorts = [*training["cohort"].unique()]
    yield (
        f"A signature was developed on {len(training):,} samples from "
        f"{training['patient'].nunique():,} patients in {format_conjunction(cohorts)}. Any "
        "samples with near-duplicate expression profiles were treated as one patient's."
    )
    yield (
        "Expression values were analysed on the log2 scale"
        + ", with any probes averaged by gene symbol" * (config.collapse == "mean")
        + f". The analysis retained {format_count(summary.genes, get_feature_unit(config))}"
        + " common to the training cohorts" * (len(cohorts) > 1)
        + f", restricted to those in {config.genes}" * bool(config.genes)
        + ", after removing any that were constant, mostly missing or, in RNA-seq, barely "
        "expressed. Missing values were imputed by the cohort mean."
    )
    yield select_alignment(config).describe_alignment(summary.genes)[0]
    views = [
        VIEWS[name] + _VIEW_SOURCES.get(name, "")
        for name in config.methods[0].method.get_required_views([*config.views])
    ]
    if len(cohorts) > 1:
        yield f"Cohorts were merged, without using outcomes, by {format_conjunction(views)}."


def _describe_model_development(summary: Summary, config: StudyConfig) -> Iterator[str]:
    primary, unit = config.methods[0], get_feature_unit(config)
    fold_count = min(
        config.tuning_folds, *count_training_patients(summary.samples, summary.outcome)
    )
    tuning = summary.select_primary_rows(summary.tables.tuning)
    settings = [
        str(curve) + f", sparsity penalty = {penalty:.3g}" * bool(penalty >= 0)
        for curve, penalty in tuning.loc[tuning["chosen"], ["curve", "penalty"]].to_numpy()
    ]
    max_genes = primary.max_genes or config.max_genes
    yield (
        f"The model was {primary.method.title} ({primary.method.source}), tuned by "
        f"cross-validation in up to {fold_count} folds of training patients"
        + (f", with a limit of {format_count(max_genes, unit)}" if max_genes else "")
        + f". The final model had {format_gene_count(len(summary.model.signature), unit)}"
        + f" ({'; '.join(settings)})" * bool(settings)
        + "."
    )
    if config.alignment == "ranks" or config.tuning == "calibrated":
        yield "Scores were calibrated on the out-of-fold predictions from tuning."
    if point := config.outcome.operating_point:
        yield (
            f"The cut-off was chosen on training data for a {point.metric} of {point.rate:g}, "
            "allowing for a shift between cohorts."
        )
    elif config.classes and config.alignment == "ranks":
        yield "Each sample was assigned to its most probable class, under equal prior odds."
    if config.prevalence:
        yield (
            "Probabilities, predictive values and net benefit assume a prevalence of "
            f"{config.prevalence:g}."
        )
    yield select_alignment(config).describe_alignment(summary.genes)[1]
    if config.assay:
        roles = summary.assay["role"].value_counts() if len(summary.assay) else {}
        yield (
            f"A reduced assay of {format_count(roles.get('target', 0), 'target gene')}, normalised "
            f"to {format_count(roles.get('reference', 0), 'reference gene')}, was derived by "
            "forward selection in a ridge regression, repeated in each split. It was evaluated on "
            "the cohorts' expression values, not in a laboratory."
        )


def _describe_validation(summary: Summary, config: StudyConfig) -> str:
    plan = config.evaluation
    fold_count = count_outer_folds(summary.samples, summary.outcome, plan.folds)
    schemes = {
        "folds": f"{fold_count}-fold cross-validation"
        + f" repeated {plan.round_count} times" * (plan.round_count > 1),
        "leave_one_out": "leave-one-patient-out cross-validation",
        "leave_pair_out": "leave-pair-out cross-validation",
        "repeated_splits": f"{format_count(plan.round_count, 'random split')} holding out "
        f"{plan.test_fraction:.0%} of patients",
    }
    designs = {
        "cv": schemes.get(plan.scheme, ""),
        "leave_one_cohort_out": "leave-one-cohort-out validation",
        "test": "a held-out test set",
        "validation": "external validation in "
        + format_conjunction(config.get_cohort_names("validation")),
    }
    if not (used := [text for name, text in designs.items() if name in summary.scored_evaluations]):
        return "Performance was not estimated on held-out samples."
    return (
        f"Performance was estimated by {format_conjunction(used)}. A patient's samples were never "
        "split between training and evaluation, and imputation, normalisation, gene selection and "
        "tuning used only each split's training samples."
    )


def _describe_comparators(summary: Summary, config: StudyConfig) -> Iterator[str]:
    metric = METRICS[summary.outcome.primary_metric]
    if others := [f"{entry.method.title} ({entry.method.source})" for entry in config.methods[1:]]:
        names = format_conjunction([*dict.fromkeys(others)])
        yield f"The same splits were used to evaluate {names}."
    if summary.published:
        yield (
            f"Each published signature ({', '.join(summary.published)}) was scored as the weighted "
            "sum of its measured genes, standardised within the cohort."
        )
    if len(summary.comparisons):
        yield (
            f"Differences in {metric} were paired on the same samples, with 95% CIs that include "
            "heterogeneity between cohorts."
        )
    if config.covariates:
        yield (
            f"An unpenalised regression on {format_conjunction(config.covariates)} was fitted in "
            "each split, with and without the signature's out-of-fold score; missing values were "
            f"imputed by the training mean. Added value was the gain in {metric} over the better "
            "of the covariates and chance."
        )
    if summary.is_above_chance and (set_count := summary.random_sets["estimate"].count()):
        yield (
            f"The signature was ranked among {format_count(set_count, 'random gene set')} of equal "
            "size, with genes weighted by their covariance with the outcome in training."
        )
    if len(summary.panels):
        limits = format_conjunction([*map(str, summary.panels["max_genes"].unique())])
        yield f"Development was repeated with the number of genes limited to {limits}."
    if len(summary.permutations):
        yield (
            "Significance was assessed by repeating cross-validation on "
            f"{format_count(config.evaluation.permutations, 'permutation')} of patients' outcomes."
        )


def describe_sample_requirements(model: Predictor, config: StudyConfig) -> str:
    """Describe what a new sample needs to be scored."""
    unit = get_feature_unit(config)
    return (
        f"The reported performance requires the model's {format_count(len(model.genes), unit)}, of "
        f"which the signature uses {len(model.signature) or 'none'}. "
        f"{select_alignment(config).describe_sample_requirements(len(model.genes))} "
        "A sample that lacks half of the signature's weight is not scored. For a model that needs "
        f"fewer {unit}s, list them in the study's `genes`."
    )
