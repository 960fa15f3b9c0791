"""Baselines for a signature: other methods, published signatures, covariates and random genes."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtr

from sigmeta.cohorts.published import PublishedScores
from sigmeta.evaluation.estimates import Difference, HeldOutSamples, append_all_unseen
from sigmeta.evaluation.tables import SplitResult
from sigmeta.outcomes import Outcome
from sigmeta.outcomes.base import OutcomeEvaluator
from sigmeta.stats.folds import derive_seed
from sigmeta.stats.metrics import Z_95
from sigmeta.utils.arrays import Floats

_GAIN_COLUMNS = ["clinical", "genes", "combined", "gain", "gain_low", "gain_high", "p"]
_SUPPORT_COLUMNS = ["cohorts", "samples", "cohort_names"]  # the data behind a comparison
# Refits use each pair of cohorts or folds twice, as training and test data in turn. With no signal
# this doubles the variance of an estimate, which a bootstrap of fixed scores does not reproduce.
_REFIT_ERROR_FACTOR = np.sqrt(2)


def _align_scores(rows: pd.DataFrame, other: pd.DataFrame, outcome: OutcomeEvaluator) -> Floats:
    """Return the scores in `other` for the samples and splits of `rows`."""
    row_keys = pd.MultiIndex.from_arrays([rows.index, rows["split"]])
    return outcome.get_ranking_scores(other.set_index("split", append=True).reindex(row_keys))


def _select_shared_samples(
    predictions: pd.DataFrame, outcome: Outcome, *score_sets: Floats
) -> tuple[HeldOutSamples, list[Floats], tuple[int, int, str]]:
    """Return the samples, scores and support values of rows measurable in all `score_sets`."""
    mask = HeldOutSamples.build_from_predictions(predictions, outcome).mask_measurable_rows(
        np.sum(score_sets, axis=0)
    )
    shared = predictions[mask]
    names = shared["cohort"].unique()
    support = len(names), shared.index.nunique(), ", ".join(sorted(names))
    return (
        HeldOutSamples.build_from_predictions(shared, outcome),
        [scores[mask] for scores in score_sets],
        support,
    )


def compare_methods(
    predictions: pd.DataFrame,
    primary: str,
    published: Mapping[str, PublishedScores],
    outcome: Outcome,
) -> pd.DataFrame:
    """Return each other method's and published signature's metric minus that of `primary`.

    Each has a row for every held-out evaluation of `predictions` in which both scored a cohort.
    """
    rows, held_out = [], predictions[predictions["evaluation"] != "training"]
    for evaluation, group in held_out.groupby("evaluation", sort=False):
        primary_rows = group[group["method"] == primary]
        baseline_scores = {
            name: _align_scores(primary_rows, method_rows, outcome)
            for name, method_rows in group.groupby("method", sort=False)
            if name != primary
        } | {name: signature.scores[primary_rows.index] for name, signature in published.items()}
        for name, scores in baseline_scores.items() if len(primary_rows) else []:
            samples, pair, support = _select_shared_samples(
                primary_rows, outcome, scores, outcome.get_ranking_scores(primary_rows)
            )
            if len(samples.y):
                keys = name, primary, evaluation, outcome.primary_metric
                estimates = [samples.estimate_metric(values).estimate for values in pair]
                rows.append((*keys, *samples.estimate_difference(*pair)[:3], *estimates, *support))
    columns = ["method", "against", "evaluation", "metric", "difference", "low", "high"]
    return pd.DataFrame(rows, columns=[*columns, "estimate", "against_estimate", *_SUPPORT_COLUMNS])


def estimate_added_value(
    genes: pd.DataFrame, variants: Mapping[str, pd.DataFrame], outcome: Outcome
) -> pd.DataFrame:
    """Compare covariates, genes and their combination on the samples that all three scored."""
    rows, keys = [], ["method", "evaluation"]
    combined = variants.get("combined", genes[:0]).query("evaluation != 'training'")
    for (method, evaluation), group in append_all_unseen(combined).groupby(keys, sort=False):
        clinical, gene_scores = (
            _align_scores(group, table[table["method"] == method], outcome)
            for table in (variants["clinical"], genes)
        )
        samples, score_sets, support = _select_shared_samples(
            group, outcome, clinical, gene_scores, outcome.get_ranking_scores(group)
        )
        if len(samples.y):
            estimates = [samples.estimate_metric(scores).estimate for scores in score_sets]
            gain = _compute_gain(samples, score_sets[2], score_sets[0])
            rows.append((method, evaluation, outcome.primary_metric, *estimates, *gain, *support))
    return pd.DataFrame(rows, columns=[*keys, "measure", *_GAIN_COLUMNS, *_SUPPORT_COLUMNS])


def _compute_gain(samples: HeldOutSamples, combined: Floats, clinical: Floats) -> Difference:
    """Return the gain of `combined` over the better of `clinical` and chance.

    This is an intersection-union test, so covariates that score below chance add nothing to it.
    """
    estimate = samples.estimate_metric(combined)
    gain, lower, upper = np.array(estimate[1:4]) - samples.outcome.chance
    p = ndtr(-Z_95 * gain / max(gain - lower, np.finfo(float).eps))
    differences = np.array(
        [samples.estimate_difference(combined, clinical), (gain, lower, upper, p)]
    )
    return Difference(*differences[:, :3].min(axis=0))._replace(p=differences[:, 3].max())


def compare_random_gene_sets(
    predictions: pd.DataFrame, results: Sequence[SplitResult], outcome: Outcome
) -> pd.DataFrame:
    """Return the reference distribution for one method's estimate in one evaluation.

    Random sets share genes and co-expression, so their `observed_estimate`s can agree closely while
    all differ from the signature's by sampling error. `estimate` adds a bootstrap draw of that
    error, so that the signature's rank in it is seldom extreme if there is no true difference.
    """
    scores_by_key = {
        (row, result.split): scores
        for result in results
        for row, scores in result.random_scores.items()
    }
    columns = [
        "set",
        "evaluation",
        "measure",
        "genes",
        "estimate",
        "observed_estimate",
        *_SUPPORT_COLUMNS,
    ]
    keys = list(zip(predictions.index, predictions["split"], strict=True))
    compared = predictions[[key in scores_by_key for key in keys]]
    if not len(compared):
        return pd.DataFrame(columns=columns)
    random_scores = np.stack([scores_by_key[key] for key in keys if key in scores_by_key], axis=1)
    samples, (reference, *score_sets), support = _select_shared_samples(
        compared, outcome, outcome.get_ranking_scores(compared), *random_scores
    )
    observed = np.array([samples.estimate_metric(scores).estimate for scores in score_sets])
    rng = np.random.default_rng(derive_seed(0, "random set bootstrap"))
    errors = samples.draw_bootstrap_errors(np.array(score_sets), reference, rng)
    if compared["split"].nunique() > 1:
        errors *= _REFIT_ERROR_FACTOR
    resampled = np.clip(observed + errors, 2 * outcome.chance - 1, 1)
    size = compared.groupby("split")["genes"].first().mean()
    rows = [
        (number, compared["evaluation"].iloc[0], outcome.primary_metric, size, *pair, *support)
        for number, pair in enumerate(zip(resampled, observed, strict=True), 1)
    ]
    return pd.DataFrame(rows, columns=columns)
