"""Evaluation of a model on a left-out cohort that is batched or transformed in several ways."""

import logging

import numpy as np
import pandas as pd

DRAW_COUNT = 3

logging.getLogger("sigmeta").setLevel(logging.ERROR)


def sample_imbalanced_rows(y, majority, rng):
    """Return random row indices, of which 90% have the class `majority`."""
    majority_rows, minority_rows = (
        rng.permutation(np.flatnonzero(mask)) for mask in (y == majority, y != majority)
    )
    count = int(np.clip(round(len(majority_rows) / 9), 1, len(minority_rows)))
    return np.append(majority_rows[: 9 * count], minority_rows[:count])


def iter_batch_forms(X, classes, signature):
    """Yield each form's name and batches. `classes` is None unless the outcome is categorical."""
    yield "whole", [X]
    yield "one at a time", [X[index : index + 1] for index in range(len(X))]
    yield "z-scored", [(X - X.mean()) / X.std()]
    yield "panel", [X[signature]]
    if classes is not None:
        rng, present = np.random.default_rng(1), np.unique(classes)
        yield "one class", [X[classes == k] for k in present]
        yield (
            "90/10",
            [
                X.iloc[sample_imbalanced_rows(classes, k, rng)]
                for k in present
                for _ in range(DRAW_COUNT)
            ],
        )


def evaluate_batch_forms(predictor, X, truth):
    """Yield one row of metrics per form. Unscored samples count as misclassified."""
    outcome, labels = predictor.outcome, truth.get("label")
    is_known_platform = (
        predictor.tabulate_predictions(predictor.assess_samples(X))["note"] == ""
    ).mean() > 0.5
    for form, batches in iter_batch_forms(X, labels, predictor.signature["gene"]):
        table = pd.concat(
            predictor.tabulate_predictions(predictor.assess_samples(batch)) for batch in batches
        ).join(truth)
        scored = table.dropna(subset=outcome.prediction_columns[0])
        row = {
            "form": form,
            "placed": is_known_platform,
            "noted": (table["note"] != "").sum(),
            "n": len(table),
        }
        if len(scored):
            y, scores = outcome.encode_response(scored), outcome.get_ranking_scores(scored)
            row["score"] = outcome.compute_discrimination(y, scores)
        if labels is not None:
            is_correct, probabilities = (
                table["predicted"] == table["label"],
                table.filter(like="probability"),
            )
            is_confident = (probabilities.max(axis=1) > 0.9) | (
                probabilities.sum(axis=1, min_count=1) < 0.1
            )
            row["balanced"] = is_correct.groupby(table["label"]).mean().mean()
            row |= {
                "confident_correct": (is_confident & is_correct).sum(),
                "confident_wrong": (is_confident & ~is_correct).sum(),
            }
        yield row
