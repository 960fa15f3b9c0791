"""Published signatures' scores and performance, on the samples that the primary method held out."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from sigmeta.cohorts.published import PublishedScores
from sigmeta.model.predictor import get_score_columns
from sigmeta.outcomes import Outcome
from sigmeta.outcomes.base import OutcomePredictor
from sigmeta.utils.arrays import Floats

_UNSCORED_NOTE = "The cohort's genes have under half of the signature's total absolute weight."


def collect_published_predictions(
    predictions: pd.DataFrame, published: Mapping[str, PublishedScores], outcome: OutcomePredictor
) -> pd.DataFrame:
    """Return the held-out rows of one method's `predictions` once for each published signature.

    They have the signature's name, score columns and count of measured `genes`, and no calls.
    """
    held_out = predictions[predictions["evaluation"] != "training"]
    held_out = held_out.assign(**dict.fromkeys(outcome.prediction_columns, np.nan), called=False)
    score_columns, parts = get_score_columns(outcome), []
    for name, signature in published.items():
        scores = signature.scores[held_out.index].reshape(len(held_out), len(score_columns))
        is_scored = np.isfinite(scores[:, 0])
        parts.append(
            held_out.assign(
                **dict(zip(score_columns, scores.T, strict=True)),
                method=name,
                note=np.where(is_scored, "", _UNSCORED_NOTE),
                genes=held_out["cohort"].map(signature.gene_counts),
                scored=is_scored,
            )
        )
    return pd.concat(parts) if parts else held_out[:0]


def get_published_scores(rows: pd.DataFrame, outcome: OutcomePredictor) -> Floats:
    """Return the scores of published `rows`, in the shape of `outcome.get_ranking_scores`."""
    scores = rows[get_score_columns(outcome)].to_numpy(float)
    return scores[:, 0] if scores.shape[1] == 1 else scores


def tabulate_published_performance(rows: pd.DataFrame, outcome: Outcome) -> pd.DataFrame:
    """Return rows of performance.tsv for published `rows`: the primary metric and its 95% CI."""
    records = []
    for keys, pooled in rows.groupby(["method", "evaluation"], sort=False):
        for cohort, group in [*pooled.groupby("cohort", sort=False), ("all", pooled)]:
            scored, interval = group[group["scored"]], (np.nan, np.nan, np.nan)
            if len(scored):
                interval = outcome.compute_metric_interval(
                    outcome.encode_response(scored),
                    get_published_scores(scored, outcome),
                    pd.factorize(scored["patient"])[0],
                )
            gene_count = (
                (scored if len(scored) else group).groupby("cohort")["genes"].first().mean()
            )
            records.append((*keys, cohort, scored.index.nunique(), *interval, gene_count))
    metrics = [outcome.primary_metric + suffix for suffix in ("", "_low", "_high")]
    return pd.DataFrame(records, columns=["method", "evaluation", "cohort", "n", *metrics, "genes"])
