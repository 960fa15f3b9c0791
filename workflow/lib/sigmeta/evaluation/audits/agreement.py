"""The audit for swapped labels, which compares gene effects between cohorts."""

import numpy as np
from scipy.special import ndtri

from sigmeta.cohorts.study import Study
from sigmeta.evaluation.findings import Finding
from sigmeta.outcomes.base import OutcomeEvaluator
from sigmeta.preprocessing.moments import compute_z_scores
from sigmeta.utils.arrays import Array, Floats

_FALSE_POSITIVE_RATE = 0.01  # fraction of unrelated cohorts that are reported as discordant
_TOP_GENE_COUNT = 100  # genes in the score that measures agreement


def audit_cohort_agreement(study: Study, outcome: OutcomeEvaluator) -> Finding:
    """Report cohorts in which the other cohorts' strongest genes have reversed effects."""
    y, cohorts = outcome.encode_response(study.samples), study.cohorts
    if len(set(cohorts)) < 2:
        return Finding.report_not_applied("Agreement of cohorts", "There is one cohort.")
    contrasts, messages = outcome.list_contrasts(y), []
    has_power: dict[str, bool] = {}
    for contrast, (rows, contrast_y) in contrasts.items():
        cohort_data = {
            name: (
                compute_z_scores(study.X[rows & (cohorts == name)]),
                contrast_y[cohorts[rows] == name],
            )
            for name in dict.fromkeys(cohorts[rows])
        }
        z_threshold = ndtri(_FALSE_POSITIVE_RATE / len(contrasts))
        discordant, agreements = _compare_cohorts(cohort_data, outcome, z_threshold)
        for name, z in agreements.items():
            # Swapping the cohort's labels would negate z.
            has_power[name] = has_power.get(name, True) and -z < z_threshold
        if discordant:
            messages.append(f"{' and '.join(discordant)} ({contrast})")
    if not messages:
        return Finding.report_no_detection(
            "Agreement of cohorts",
            "No cohort's gene effects oppose the others'.",
            {name: has_power.get(name, False) for name in study.cohort_names},
            "the other cohorts' strongest genes predict the outcome too weakly to reveal swapped "
            "labels",
        )
    text = (
        f"Gene effects in {'; '.join(messages)} run opposite to the other cohorts', as when "
        "labels are swapped."
    )
    return Finding("Agreement of cohorts", True, text, advice="Check the cohorts' label rules.")


def _compare_cohorts(
    cohort_data: dict[str, tuple[Floats, Array]], outcome: OutcomeEvaluator, z_threshold: float
) -> tuple[list[str], dict[str, float]]:
    """Return the discordant cohorts, and each cohort's z statistic of agreement with the others.

    `cohort_data` has each cohort's (samples, genes) z-scores and response. The cohorts are split
    into two clusters. A cohort of the smaller one (of either, if they are equal) is discordant if
    its agreement with the other cluster is below `z_threshold`.
    """

    def compute_z_statistics(Z: Floats, y: Array) -> Floats:
        effect, variance = outcome.compute_gene_effects(Z, y)
        return np.nan_to_num(effect / np.sqrt(variance))

    z = {
        name: gene_z
        for name, data in cohort_data.items()
        if (gene_z := compute_z_statistics(*data)).any()
    }

    def compute_agreement(name: str, others: list[str]) -> float:
        """Return the z statistic in cohort `name` of a score from the top genes of `others`."""
        (Z, y), pooled = cohort_data[name], np.sum([z[other] for other in others], axis=0)
        top_genes = np.argsort(-abs(pooled * (z[name] != 0)))[:_TOP_GENE_COUNT]
        return float(compute_z_statistics((Z[:, top_genes] @ pooled[top_genes])[:, None], y)[0])

    names = list(z)
    if len(names) < 2:
        return [], dict.fromkeys(names, 0.0)
    pairwise_z = np.array(
        [[compute_agreement(a, [b]) if a != b else 0 for b in names] for a in names]
    )
    cluster_mask = np.linalg.eigh(np.tanh((pairwise_z + pairwise_z.T) / 6))[1][:, -1] > 0
    if cluster_mask.all() or not cluster_mask.any():
        # The eigenvector gives no split if agreement is weak or there are only two cohorts.
        cluster_mask = pairwise_z.sum(axis=1) > 0 if len(names) > 2 else np.arange(2) > 0
    clusters = [
        [
            name
            for name, cluster in zip(names, cluster_mask, strict=True)
            if cluster == cluster_index
        ]
        for cluster_index in (0, 1)
    ]
    minority, majority = sorted(clusters, key=len)
    discordant = [name for name in minority if compute_agreement(name, majority) < z_threshold]
    if len(minority) == len(majority):
        discordant += [name for name in majority if compute_agreement(name, minority) < z_threshold]
    agreements = {name: compute_agreement(name, [b for b in names if b != name]) for name in names}
    return [name for name in names if name in discordant], agreements
