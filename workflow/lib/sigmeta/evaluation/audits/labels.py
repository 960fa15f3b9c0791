"""The audit "Mislabelled samples": held-out calls that are confidently against their labels."""

from itertools import combinations, permutations

import numpy as np
import pandas as pd
from scipy.special import bdtrc, ndtri, softmax, stdtr

from sigmeta.evaluation.findings import Finding
from sigmeta.evaluation.forecasts import convert_class_probabilities
from sigmeta.outcomes import Outcome
from sigmeta.utils.arrays import Floats, Ints
from sigmeta.utils.text import format_count

_AUDIT = "Mislabelled samples"
_SAMPLE_ALPHA = 0.01  # fraction of correct labels that are flagged, if scores are normal in a class
_STUDY_ALPHA = 0.05  # fraction of studies with correct labels that get a warning, likewise
_MIN_ODDS = 4.0  # of the called class against the label, for a call to count as confident
_MIN_POWER = 0.5  # fraction of simulated label errors that must be flagged in a checked cohort
_MIN_CLASS_SIZE = 3  # samples; with fewer, one wrong label moves the class median
_TRIM_LIMIT = 3.5  # standard deviations, from the MAD; 0.05% of normal scores lie beyond
_MIN_PROBABILITY = 1e-15  # keeps the log-odds finite
_MIN_SCALE = 1e-6  # in log-odds; avoids division by zero for tied scores


def audit_labels(predictions: pd.DataFrame, outcome: Outcome) -> Finding:
    """Name the samples that may be mislabelled, from one method's scored `predictions`."""
    if "label" not in outcome.truth_columns:
        return Finding.report_not_applied(_AUDIT, "The outcome has no classes.")
    if not len(samples := score_labels(predictions, outcome)):
        return Finding.report_not_applied(_AUDIT, "No held-out sample has a predicted class.")
    power = samples.groupby("cohort", sort=False)["power"].mean()
    if power.max() < _MIN_POWER:
        return Finding.report_not_applied(
            _AUDIT,
            "The held-out predictions separate the classes too weakly: at most "
            f"{power.max():.0%} of wrong labels would be detected in any of "
            f"{format_count(len(power), 'cohort')} ({format_count(len(samples), 'sample')}).",
        )
    flagged, pairs = samples[samples["flagged"]].sort_values("p"), _describe_swapped_pairs(samples)
    # The two tests share _STUDY_ALPHA: one extreme sample (Bonferroni), or too many flagged ones.
    p_values = (
        samples["p"].min() * len(samples),
        bdtrc(len(flagged) - 1, len(samples), _SAMPLE_ALPHA),
    )
    is_warning = bool(pairs or min(p_values) < _STUDY_ALPHA / len(p_values))
    descriptions = "; ".join(_describe_sample(row) for _, row in flagged.iterrows())
    sentences = [
        *pairs,
        f"Held-out predictions contradict the label in {len(flagged)} of "
        f"{format_count(len(samples), 'sample')} in {format_count(len(power), 'cohort')}"
        + (f": {descriptions}." if descriptions else "."),
    ]
    if len(flagged):
        sentences.append(
            f"About {_SAMPLE_ALPHA:.0%} of correct labels are flagged by chance"
            + (". " if is_warning else ", which can explain this result. ")
            + "No label was changed and no sample was excluded."
        )
    if len(unchecked := power.index[power < _MIN_POWER]):
        sentences.append(f"Most wrong labels would go undetected in {', '.join(unchecked)}.")
    advice = "Check each named sample's label against the source records." * bool(len(flagged))
    return Finding(_AUDIT, is_warning, " ".join(sentences), advice=advice)


def score_labels(predictions: pd.DataFrame, outcome: Outcome) -> pd.DataFrame:
    """Test the label of each held-out sample, from its mean log-probabilities over all splits.

    Returns a row per sample with `predicted` and its `probability`; `p`, which is 1 unless the call
    is confidently against the label; `flagged`; and `power`, the fraction of the other labels under
    which the sample would be flagged.
    """
    calls = predictions[(predictions["evaluation"] != "training") & predictions["called"]]
    samples = calls.groupby(level=0)[["cohort", "sample", "patient", "label", "evaluation"]].last()
    if not len(samples):
        return samples
    # The test is for equally likely classes, whatever the prevalence and the operating point.
    scores = convert_class_probabilities(calls, outcome, np.ones(len(outcome.stratum_names)))
    log_probabilities = (
        pd.DataFrame(np.log(scores.clip(_MIN_PROBABILITY)), calls.index)
        .groupby(level=0)
        .mean()
        .to_numpy()
    )
    y, p_values = outcome.encode_response(samples), np.ones_like(log_probabilities)
    # Test samples are scored by another fit than the rest of their cohort, on another scale.
    for rows in samples.groupby(["cohort", samples["evaluation"] == "test"]).indices.values():
        p_values[rows] = _compute_label_p_values(log_probabilities[rows], y[rows])
    p = p_values[np.arange(len(y)), y]
    is_flagged = p < _SAMPLE_ALPHA
    return samples.assign(
        predicted=outcome.assign_strata(log_probabilities.argmax(axis=1)),
        probability=softmax(log_probabilities, axis=1).max(axis=1),
        p=p,
        flagged=is_flagged,
        power=((p_values < _SAMPLE_ALPHA).sum(axis=1) - is_flagged)
        / (len(outcome.stratum_names) - 1),
    )


def _compute_label_p_values(log_probabilities: Floats, y: Ints) -> Floats:
    """Return the p-value (samples, classes) of each possible label, within one cohort.

    A sample's log-odds of its called class against a label are compared with those of the samples
    that have this label, by a one-sided t-test without their outliers. The test therefore does not
    depend on calibration or a cohort's shift, and tolerates a minority of wrong labels.
    """
    p_values, called = np.ones_like(log_probabilities), log_probabilities.argmax(axis=1)
    class_count = log_probabilities.shape[1]
    class_sizes = np.bincount(y, minlength=class_count)
    for label, other in permutations(range(class_count), 2):
        if class_sizes[label] < _MIN_CLASS_SIZE:
            continue
        log_odds = log_probabilities[:, other] - log_probabilities[:, label]
        label_scores, other_scores = (
            _trim_outliers(log_odds[y == index]) for index in (label, other)
        )
        variance, degrees_of_freedom = label_scores.var(ddof=1), len(label_scores) - 1
        if len(other_scores) >= _MIN_CLASS_SIZE:
            # The pooled variance is more precise, but understates that of a heterogeneous class.
            squares = variance * degrees_of_freedom + other_scores.var() * len(other_scores)
            degrees_of_freedom += len(other_scores) - 1
            variance = max(variance, squares / degrees_of_freedom)
        error = max(np.sqrt(variance * (1 + 1 / len(label_scores))), _MIN_SCALE)
        p = stdtr(degrees_of_freedom, (label_scores.mean() - log_odds) / error)
        rows = (called == other) & (log_odds >= np.log(_MIN_ODDS))
        p_values[rows, label] = np.minimum(p[rows] * (class_count - 1), 1)
    return p_values


def _trim_outliers(values: Floats) -> Floats:
    """Drop the values beyond _TRIM_LIMIT robust standard deviations, so that they mask no other."""
    if len(values) < _MIN_CLASS_SIZE:
        return values
    deviations = abs(values - np.median(values))
    return values[deviations <= _TRIM_LIMIT * np.median(deviations) / ndtri(0.75)]


def _describe_swapped_pairs(samples: pd.DataFrame) -> list[str]:
    """Describe pairs of one patient, at least one flagged, each called as the other's label."""
    suspects = samples[samples["patient"].isin(samples["patient"][samples["flagged"]])]
    return [
        f"Samples '{first.sample}' and '{second.sample}' of patient '{patient}' look swapped."
        for patient, group in suspects.groupby("patient", sort=False)
        for first, second in combinations(group.itertuples(), 2)
        if (first.flagged or second.flagged)
        and (first.predicted, second.predicted) == (second.label, first.label)
    ]


def _describe_sample(row: pd.Series) -> str:
    return (
        f"'{row['sample']}' ({row['cohort']}; labelled '{row['label']}', predicted "
        f"'{row['predicted']}' at {row['probability']:.2f})"
    )
