"""Testing whether a column at a table's boundary predicts the outcome too well to be a gene.

Under the null hypothesis a gene's position in its file is independent of its association with the
outcome, so its p-value is the fraction of the other genes that are associated as strongly.
"""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.special import ndtr

from sigmeta.cohorts.non_expression.positions import (
    CLINICAL_COLUMN_ADVICE,
    WINDOW_SIZE,
    BoundaryColumn,
)
from sigmeta.cohorts.study import Study
from sigmeta.utils.arrays import Floats, Ints, Mask
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import format_list

_FAMILYWISE_ERROR_RATE = 0.01  # per study, shared among the columns in proportion to 1 / distance
_OUT_OF_ORDER_ERROR_RATE = 0.05  # per column that breaks an alphabetical order
_TAIL_GENE_COUNT = 10  # the strongest other genes, to which an exponential tail is fitted
_MIN_REFERENCE_GENE_COUNT = 2 * _TAIL_GENE_COUNT
# A table is ordered by association if this many columns of one window have a p-value under 0.2,
# and the columns past the window are also stronger than the other genes.
_MIN_ORDERED_COUNT, _MAX_ORDERED_P_VALUE = WINDOW_SIZE - 2, 0.2
_CONTINUATION_ERROR_RATE = 0.01  # per boundary, of finding an order past its window by chance
_MAX_CORRELATION = 0.999  # keeps Fisher's z finite


def check_boundary_columns(
    study: Study, boundary_columns: Mapping[str, Mapping[str, BoundaryColumn]]
) -> None:
    """Raise if a boundary column is among the strongest genes in the training samples.

    `boundary_columns` is keyed by cohort name, and then by gene.
    """
    training_rows = study.get_role_rows("train")
    gene_indices = {gene: index for index, gene in enumerate(study.genes.tolist())}
    columns: dict[int, dict[str, BoundaryColumn]] = defaultdict(dict)
    context_indices: dict[tuple[str, str, str], list[int]] = defaultdict(list)
    for cohort_name, by_gene in boundary_columns.items():
        if cohort_name in study.cohorts[training_rows]:
            for gene in sorted(by_gene.keys() & gene_indices.keys()):
                column, index = by_gene[gene], gene_indices[gene]
                if column.distance <= WINDOW_SIZE:
                    columns[index][cohort_name] = column
                else:
                    context_indices[cohort_name, column.source, column.boundary].append(index)
    is_reference = ~np.isin(np.arange(len(study.genes)), list(columns))
    if not columns or is_reference.sum() < _MIN_REFERENCE_GENE_COUNT:
        return

    scores = {
        name: _compute_scores(study, training_rows[study.cohorts[training_rows] == name])
        for name in set().union(*columns.values())
    }
    records = []
    for gene_index, by_cohort in columns.items():
        pooled = np.linalg.norm(sum(scores[name] for name in by_cohort), axis=1)
        column = min(by_cohort.values(), key=lambda c: (not c.is_out_of_order, c.distance))
        p_value = _compute_tail_probability(pooled[gene_index], pooled[is_reference])
        context = [
            index
            for name, column_in_cohort in by_cohort.items()
            for index in context_indices[name, column_in_cohort.source, column_in_cohort.boundary]
        ]
        is_continued = _is_order_continued(pooled, context, is_reference)
        records.append((*column, study.genes[gene_index], tuple(by_cohort), p_value, is_continued))
    tests = pd.DataFrame(
        records, columns=[*BoundaryColumn._fields, "gene", "cohorts", "p_value", "is_continued"]
    )

    weights = 1 / tests["distance"]
    levels = _FAMILYWISE_ERROR_RATE * weights / weights.sum()
    is_strong = tests["p_value"] < _MAX_ORDERED_P_VALUE
    strong_distance_count = (
        tests["distance"]
        .where(is_strong)
        .groupby([tests["cohorts"], tests["source"]])
        .transform("nunique")
    )
    levels = levels.mask((strong_distance_count >= _MIN_ORDERED_COUNT) & tests["is_continued"], 0)
    levels = levels.mask(tests["is_out_of_order"], _OUT_OF_ORDER_ERROR_RATE)
    if len(rejected := tests[tests["p_value"] < levels]):
        cohort_names = [name for name in rejected["cohorts"].explode().unique() if name]
        location = f"the cohorts {format_list(cohort_names)}" if cohort_names else "X"
        is_renamed = (rejected["name"] != rejected["gene"]).any()
        symbols = f" (read as {format_list(rejected['gene'], 20)})" if is_renamed else ""
        raise InputError(
            f"In {location}, it is ambiguous whether {format_list(rejected['name'], 20)}{symbols} "
            "are genes or clinical variables: they are next to the sample fields or an end of the "
            f"table, and among the strongest predictors of the outcome. {CLINICAL_COLUMN_ADVICE}"
        )


def _is_order_continued(scores: Floats, context_indices: list[int], is_reference: Mask) -> bool:
    """Return whether the context's `scores` exceed the other reference genes', by rank sum."""
    is_context = np.isin(np.flatnonzero(is_reference), context_indices)
    context_count, other_count = is_context.sum(), (~is_context).sum()
    if not context_count or not other_count:
        return False
    ranks = pd.Series(scores[is_reference]).rank().to_numpy()
    variance = context_count * other_count * (len(ranks) + 1) / 12
    z_score = np.sum(ranks[is_context] - ranks.mean()) / np.sqrt(variance)
    return bool(ndtr(-z_score) < _CONTINUATION_ERROR_RATE)


def _compute_scores(study: Study, rows: Ints) -> Floats:
    """Return each gene's Fisher z with each outcome residual, times the number of `rows`."""
    y = study.outcome.encode_response(study.samples.iloc[rows])
    residuals = study.outcome.compute_null_residuals(y)[0].reshape(len(rows), -1)
    correlations = _normalise_columns(study.X[rows]).T @ _normalise_columns(residuals)
    return len(rows) * np.arctanh(correlations.clip(-_MAX_CORRELATION, _MAX_CORRELATION))


def _normalise_columns(values: Floats) -> Floats:
    """Return columns with mean 0 and norm 1. Missing values and constant columns become 0."""
    is_present = np.isfinite(values)
    means = values.sum(axis=0, where=is_present) / is_present.sum(axis=0).clip(min=1)
    centred = np.where(is_present, values - means, 0)
    return np.asarray(centred / np.linalg.norm(centred, axis=0).clip(min=1e-6))


def _compute_tail_probability(score: float, reference_scores: Floats) -> float:
    """Return the fraction of `reference_scores` above `score`, extrapolated in the upper tail."""
    threshold, *tail = np.sort(reference_scores)[-_TAIL_GENE_COUNT - 1 :]
    mean_excess = np.mean(tail) - threshold
    if score <= threshold or mean_excess <= 0:
        return float(np.mean(reference_scores >= score))
    # The Lomax tail is the exponential tail averaged over the uncertainty of `mean_excess`.
    survival = (1 + (score - threshold) / (len(tail) * mean_excess)) ** -len(tail)
    return float(len(tail) / len(reference_scores) * survival)
