"""Audits for data problems that invalidate a meta-analysis. Each returns a `Finding`."""

from collections import defaultdict

import numpy as np
import pandas as pd
from scipy.special import ndtri
lazy from scipy.stats import chi2_contingency

from sigmeta.cohorts.study import SharedIds, Study
from sigmeta.evaluation.audits.agreement import audit_cohort_agreement
from sigmeta.evaluation.audits.fields import audit_confounded_fields, audit_recorded_sex
from sigmeta.evaluation.findings import Finding
from sigmeta.evaluation.sample_size import audit_sample_size
from sigmeta.outcomes import Continuous, Outcome, get_sample_strata
from sigmeta.outcomes.base import OutcomeEvaluator, OutcomeTrainer
from sigmeta.preprocessing.moments import fill_missing_with_zero, normalise_rows
from sigmeta.preprocessing.ranks import map_ranks_to_targets
from sigmeta.training.similarity import REFERENCE_CORRELATION
from sigmeta.utils.display_labels import format_conjunction
from sigmeta.utils.graphs import label_components
from sigmeta.utils.text import format_count, format_list

_OUTLIER_DISTANCE_FACTOR = 3.0  # times the upper quartile of distances to the stratum's median
_MIN_OUTLIER_DISTANCE = 0.05  # 1 minus the rank correlation with the stratum's median
_MIN_STRATUM_SIZE = 3  # samples; smaller strata are not searched for outliers
_OUTLIER_POWER = 0.99  # the required probability of detecting an array of shuffled values
_MAX_LISTED_COUNT = 30  # samples or groups that a finding names
_MAX_CLASS_FRACTION_DIFFERENCE = 0.5  # in a class's fraction of the samples, between two cohorts
_CONFOUNDING_ALPHA = 0.01  # of the chi-squared test of class against cohort
_MAX_NAMED_SAMPLE_COUNT = 3  # flagged samples of a cohort; more are only counted
_POOR_METRIC, _GOOD_METRIC = 0.6, 0.7  # values of the primary metric, such as the AUC
_MIN_ADEQUATE_MIXING = 0.5  # neighbours from other cohorts, as a fraction of the number expected
_ORIGIN_ADVICE = "If shared IDs denote the same patients, give both cohorts one `origin`."


def audit_study(study: Study, duplicates: list[tuple[int, int]]) -> list[Finding]:
    """Run the audits that need no fitted model. `duplicates` has the linked pairs of rows."""
    outcome = study.outcome
    return [
        audit_duplicate_samples(study, duplicates, outcome),
        audit_outliers(study, outcome),
        audit_cohort_confounding(study, outcome),
        audit_cohort_agreement(study, outcome),
        audit_recorded_sex(study),
        audit_confounded_fields(study),
        *audit_sample_size(study.samples, outcome),
    ]


def _format_sample_labels(study: Study) -> list[str]:
    return list(study.samples["sample"] + " (" + study.samples["cohort"] + ")")


def audit_duplicate_samples(
    study: Study, duplicates: list[tuple[int, int]], outcome: OutcomeTrainer
) -> Finding:
    """Report linked samples, IDs that cohorts share, and held-out samples of training patients."""
    audit, samples, names = (
        "Duplicate samples",
        study.samples,
        np.array(_format_sample_labels(study)),
    )
    warnings = [_describe_shared_ids(ids) for ids in study.linkage.shared_ids if ids.is_linked]
    advice = []
    if duplicates:
        strata, components = (
            get_sample_strata(outcome, samples),
            label_components(len(names), duplicates),
        )
        groups = [
            " = ".join(names[mask]) + " with different labels" * (len(set(strata[mask])) > 1)
            for mask in components == np.flatnonzero(np.bincount(components) > 1)[:, None]
        ]
        warnings.append(
            f"{format_count(len(groups), 'group')} of samples may be repeated measurements: "
            f"{'; '.join(groups)}. Each group counts as one patient, and so shares a fold."
        )
        advice.append(
            "If linked samples are from different patients, set `patient_field` (`patients` in "
            "Python)."
        )
    is_training = samples["role"] == "train"
    if (
        is_unscored := ~is_training & samples["patient"].isin(samples["patient"][is_training])
    ).any():
        warnings.append(
            "Left out of the score for having a duplicate or the same patient in training: "
            f"{format_list(names[is_unscored], _MAX_LISTED_COUNT)}."
        )
        advice.append("Report the exclusion.")
    linked_cohorts = {ids.cohorts for ids in study.linkage.shared_ids if ids.is_linked}
    unlinked = [ids for ids in study.linkage.shared_ids if ids.cohorts not in linked_cohorts]
    remarks = list(dict.fromkeys(map(_describe_shared_ids, unlinked)))
    if warnings or not all(ids.has_power for ids in unlinked):
        advice += [_ORIGIN_ADVICE] * bool(study.linkage.shared_ids)
        return Finding(audit, True, " ".join(warnings + remarks), advice=" ".join(advice))
    pass_text = (
        "No undeclared repeat of a sample was found. The test detects repeats that correlate at "
        f"{REFERENCE_CORRELATION} after each gene is standardised. Weaker ones can be missed and "
        "inflate the estimate, so declare any with `patient_field`."
    )
    return Finding.report_no_detection(
        audit,
        " ".join([pass_text, *remarks, *[_ORIGIN_ADVICE] * bool(remarks)]),
        {name: name not in study.linkage.untested_cohorts for name in study.cohort_names},
        f"too few genes or distinct samples to detect repeats that correlate at "
        f"{REFERENCE_CORRELATION}. Declare any with `patient_field`",
    )


def _describe_shared_ids(shared_ids: SharedIds) -> str:
    if shared_ids.is_linked:
        result = "samples with equal IDs are more alike than other pairs, so they were linked"
    elif shared_ids.has_power:
        result = "samples with equal IDs are no more alike than other pairs, so none was linked"
    else:
        result = "there are too few samples or genes to test whether those are the same patients"
    return (
        f"{format_conjunction([*shared_ids.cohorts])} share "
        f"{format_count(shared_ids.id_count, 'ID')}, and {result}."
    )


def audit_outliers(study: Study, outcome: OutcomeTrainer) -> Finding:
    """Report samples whose gene ranks are far from the median of their cohort and stratum."""
    strata, cohorts = get_sample_strata(outcome, study.samples), study.cohorts
    is_outlier, has_power = np.zeros(len(cohorts), bool), {}
    for cohort in study.cohort_names:
        rows = np.flatnonzero(cohorts == cohort)
        ranks = normalise_rows(
            fill_missing_with_zero(
                map_ranks_to_targets(study.X[rows], np.linspace(-1, 1, len(study.genes)))
            )
        )
        distance, upper_quartile = np.zeros(len(rows)), 0.0
        # A shuffled sample correlates with the median by chance, and because it contributes to it.
        gene_count = max(int(np.isfinite(study.X[rows]).any(axis=0).sum()), 1)
        shuffled_distance = np.zeros(len(rows))
        for stratum in np.unique(strata[rows]):
            if (in_stratum := strata[rows] == stratum).sum() >= _MIN_STRATUM_SIZE:
                distance[in_stratum] = (
                    1
                    - ranks[in_stratum]
                    @ normalise_rows(np.median(ranks[in_stratum], axis=0)[None])[0]
                )
                upper_quartile = max(
                    upper_quartile, np.quantile(distance[in_stratum], 0.75, method="lower")
                )
                shuffled_distance[in_stratum] = (
                    1 - ndtri(_OUTLIER_POWER) / gene_count**0.5 - 1 / in_stratum.sum()
                )
        max_distance = max(_OUTLIER_DISTANCE_FACTOR * upper_quartile, _MIN_OUTLIER_DISTANCE)
        is_outlier[rows], has_power[cohort] = (
            distance > max_distance,
            bool(np.median(shuffled_distance) > max_distance),
        )
    if not is_outlier.any():
        return Finding.report_no_detection(
            "Outlying arrays",
            "No expression profile is an outlier in its cohort.",
            has_power,
            "the samples or genes are too few, or the samples too dissimilar, for an array of "
            "shuffled values to stand out",
        )
    names = format_list(np.array(_format_sample_labels(study))[is_outlier], _MAX_LISTED_COUNT)
    text = (
        f"Outlying expression profile in {format_count(is_outlier.sum(), 'sample')}: {names}. "
        "No sample was excluded."
    )
    advice = "Check each named sample's quality, and exclude it if it failed."
    return Finding("Outlying arrays", True, text, advice=advice)


def audit_cohort_confounding(study: Study, outcome: Outcome) -> Finding:
    """Report a class whose fraction of the samples differs greatly between training cohorts."""
    rows = study.get_role_rows("train")
    counts = pd.crosstab(study.cohorts[rows], get_sample_strata(outcome, study.samples.iloc[rows]))
    fractions = counts.div(counts.sum(axis=1), axis=0)
    class_name = (fractions.max() - fractions.min()).round(9)[::-1].idxmax()
    class_fractions = fractions[class_name]
    if len(counts) == 1:
        return Finding.report_not_applied("Class and cohort", "There is one training cohort.")
    if isinstance(outcome, Continuous):
        return Finding.report_not_applied(
            "Class and cohort", "A continuous outcome has no classes."
        )
    text = (
        f"'{class_name}' makes up from {class_fractions.min():.0%} ({class_fractions.idxmin()}) "
        f"to {class_fractions.max():.0%} ({class_fractions.idxmax()}) of a training cohort."
    )
    if _is_confounded(counts):
        text += " Class is confounded with cohort, so removing batch effects removes signal too."
        advice = "Give the most unbalanced cohort `role: validation`, and compare the results."
        return Finding("Class and cohort", True, text, advice=advice)
    # The most confounded study of these cohort sizes that can still be trained on.
    sizes = np.sort(counts.sum(axis=1))[::-1]
    first_counts = np.where(np.arange(len(sizes)) % 2, 1, sizes - 1)
    extreme_counts = pd.DataFrame(np.column_stack([first_counts, sizes - first_counts]))
    if (
        class_fractions.max() - class_fractions.min() > _MAX_CLASS_FRACTION_DIFFERENCE
        or not _is_confounded(extreme_counts)
    ):
        text += " The cohorts are too small to test the difference."
        return Finding.report_not_applied("Class and cohort", text)
    return Finding("Class and cohort", False, text)


def _is_confounded(counts: pd.DataFrame) -> bool:
    """Return whether class fractions differ greatly and significantly between cohorts.

    `counts` has shape (cohorts, classes).
    """
    fractions = counts.div(counts.sum(axis=1), axis=0)
    max_difference = (fractions.max() - fractions.min()).max()
    return (
        max_difference > _MAX_CLASS_FRACTION_DIFFERENCE
        and chi2_contingency(counts).pvalue < _CONFOUNDING_ALPHA
    )


def audit_failing_cohorts(performance: pd.DataFrame, outcome: OutcomeEvaluator) -> Finding:
    """Report unseen cohorts with a metric near chance while the other cohorts' median is good."""
    metric = outcome.primary_metric
    is_unseen = performance["evaluation"].isin(["leave_one_cohort_out", "validation"])
    table = performance[is_unseen & (performance["cohort"] != "all")].dropna(subset=metric)
    if len(table) < 2:
        return Finding.report_not_applied(
            "Failing cohorts", "It requires at least two unseen cohorts."
        )
    failing = [
        f"{row['cohort']} ({row[metric]:.2f}; other cohorts' median {other_median:.2f})"
        for index, row in table.iterrows()
        if row[metric] < _POOR_METRIC
        and row[f"{metric}_high"] < (other_median := table[metric].drop(index).median())
        and other_median > _GOOD_METRIC
    ]
    if not failing:
        return Finding.report_no_detection(
            "Failing cohorts",
            "No unseen cohort has significantly poorer discrimination than the others.",
            _assess_failure_power(table, outcome),
            f"the other cohorts' median is at most {_GOOD_METRIC}, or is within the interval of a "
            "score at chance",
        )
    text = f"Discrimination is poor in {format_conjunction(failing)}."
    advice = "Check the outcome labels, population and tissue there."
    return Finding("Failing cohorts", True, text, advice=advice)


def _assess_failure_power(table: pd.DataFrame, outcome: OutcomeEvaluator) -> dict[str, bool]:
    """Return, for each cohort, whether `audit_failing_cohorts` would report a metric at chance."""
    scores = table[outcome.primary_metric]
    limits = table.filter([f"{outcome.primary_metric}_low", f"{outcome.primary_metric}_high"])
    chance_limits = outcome.chance + limits.sub(scores, axis=0).abs().max(axis=1)
    return {
        cohort: scores.drop(index).median() > np.maximum(_GOOD_METRIC, chance_limits[index])
        for index, cohort in table["cohort"].items()
    }


def audit_flagged_samples(rows: pd.DataFrame) -> Finding:
    """Report held-out predictions in `rows` that are missing or flagged, by cohort and reason."""
    if not (is_held_out := rows["evaluation"] != "training").any():
        return Finding.report_not_applied("Samples with a note", "No sample was held out.")
    rows = rows[is_held_out & (rows["note"] != "")]
    descriptions_by_reason = defaultdict(list)
    for (is_scored, cohort), group in rows.groupby(["scored", "cohort"]):
        sample_count, reason = group["sample"].nunique(), group["note"].mode().iloc[0]
        sample_list = format_list(group["sample"].unique(), _MAX_NAMED_SAMPLE_COUNT)
        descriptions_by_reason[is_scored, reason].append(
            f"{format_count(sample_count, 'sample')} of {cohort} ({sample_list})"
        )
    sentences = [
        f"{'Unreliable' if is_scored else 'Not scored'}: {'; '.join(descriptions)}. {reason}"
        for (is_scored, reason), descriptions in descriptions_by_reason.items()
    ]
    text = " ".join(sentences) or "Every held-out sample was scored, and none has a note."
    advice = "See `note` in predictions.tsv, and correct or exclude each sample." * bool(sentences)
    return Finding("Samples with a note", bool(sentences), text, advice=advice)


def audit_batch_mixing(mixing: dict[str, float], min_mixing: float = 0.0) -> Finding:
    """Report views after which the cohorts remain separated.

    `mixing` has `Embedding.mixing` for the unmerged values, and then for each view. `min_mixing` is
    the value that fully separated cohorts of these sizes would have.
    """
    if not np.isfinite(list(mixing.values())).all():
        return Finding.report_not_applied("Batch mixing", "There is one training cohort.")
    if min_mixing >= _MIN_ADEQUATE_MIXING:
        reason = "The cohorts are so small that most neighbours are always from other cohorts."
        return Finding.report_not_applied("Batch mixing", reason)
    mixing_text = ", ".join(f"{name} {value:.2f}" for name, value in mixing.items())
    text = f"Neighbours from other cohorts, relative to random mixing: {mixing_text}."
    if unmixed_views := [
        name for name, value in list(mixing.items())[1:] if value < _MIN_ADEQUATE_MIXING
    ]:
        return Finding(
            "Batch mixing",
            True,
            f"Cohorts remain separated after {format_conjunction(unmixed_views)}. {text}",
            advice="Inspect the principal components, and consider other `views`.",
        )
    return Finding("Batch mixing", False, text)
