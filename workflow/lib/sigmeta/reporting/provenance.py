"""The provenance text stored in an assay model: its training data and its performance."""

from dataclasses import replace

from sigmeta.config.study import ASSAY_METHOD_KEY
from sigmeta.evaluation.summary import Summary
from sigmeta.model.predictor import Predictor
from sigmeta.utils import display_labels
from sigmeta.utils.text import format_count


def attach_provenance(
    models: dict[str, Predictor], summary: Summary, synthetic: bool = False
) -> dict[str, Predictor]:
    """Return `models` with `provenance` set on each assay model."""
    text = _describe_provenance(summary, synthetic)
    return {
        name: replace(model, provenance=text) if model.is_assay else model
        for name, model in models.items()
    }


def _describe_provenance(summary: Summary, synthetic: bool) -> str:
    training, metric = (
        summary.samples.query("role == 'train'"),
        display_labels.METRICS[summary.outcome.primary_metric],
    )
    assay_estimates = summary.estimates[summary.estimates["method"] == ASSAY_METHOD_KEY].dropna(
        subset="estimate"
    )
    scores = [
        f"{display_labels.EVALUATIONS[row.evaluation]}: {metric} {row.estimate:.2f} (95% CI "
        f"{row.low:.2f} to {row.high:.2f}"
        + f"; 95% prediction interval {row.next_low:.2f} to {row.next_high:.2f}"
        * (row.next_low >= -1)
        + f"), from {format_count(row.samples, 'sample')} in {format_count(row.cohorts, 'cohort')}."
        for row in assay_estimates.itertuples()
    ]
    sentences = [
        f"Trained on {len(training)} samples from "
        f"{display_labels.format_conjunction([*training['cohort'].unique()])}.",
        "The data are synthetic, and no result is real." * synthetic,
        f"The data stand in for {summary.stand_in_for}." * bool(summary.stand_in_for),
        *(scores or ["No held-out sample was scored."]),
        "These held-out figures are from those cohorts' own values of the assay's genes, and not "
        "from the assay in a laboratory." * bool(scores),
    ]
    return " ".join(filter(None, sentences))
