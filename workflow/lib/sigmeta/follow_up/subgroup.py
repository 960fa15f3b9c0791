"""Which genes separate the classes in a small subgroup, and whether they do so elsewhere.

It follows Pang et al. (2010). Where that paper scores genes on the samples that chose them, the
result is marked optimistic, and is reported with one that repeats the selection in every split.
"""

from dataclasses import dataclass
from typing import get_args

import numpy as np
import pandas as pd

from sigmeta.cohorts.cohort import Cohort
from sigmeta.cohorts.study import Study
from sigmeta.config.follow_up import Subgroup
from sigmeta.estimators.discriminants import ClassifierKind, find_top_indices
from sigmeta.follow_up.enrichment import compute_over_representation
from sigmeta.follow_up.result import FollowUpResult
from sigmeta.follow_up.small_samples import (
    compute_leave_pair_out_error,
    compute_permutation_errors,
    compute_split_error,
    generate_pair_splits,
)
from sigmeta.solvers.moments import compute_separation_ratios
from sigmeta.stats.folds import derive_seed, sample_patients
from sigmeta.stats.metrics import compute_permutation_p_value
from sigmeta.utils.arrays import Floats, Ints, Mask
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import (
    MISSING_VALUE_TOKENS,
    format_list,
    format_value_counts,
    matches_any_pattern,
    normalise_field_name,
    normalise_value,
)

_MIN_CLASS_SIZE = 5  # of each class, so that two nested pairs leave three
_REFIT_GENE_COUNT = 100  # the paper's count when it refits on the pooled genes
_WEAKEST_GENE_COUNT = 2  # of the pooled genes in each draw from the reference group
_REFERENCE_TEST_FRACTION = 0.3  # of the reference patients, held out in each draw
_MAX_INNER_PAIR_COUNT = 50  # left-out pairs that reselect the genes within each outer split
_PLOTTED_GENE_COUNT = 30


@dataclass(frozen=True)
class _Group:
    X: Floats
    y: Ints

    def select_genes(self, genes: Ints) -> Floats:
        """Return the columns of `X` at the indices `genes`."""
        return self.X.take(genes, axis=1)


def analyse_subgroup(
    study: Study, config: Subgroup, validation: list[Cohort], seed: int
) -> FollowUpResult:
    """Select genes in the subgroup, and estimate their error there and in the other groups."""
    rng, top = np.random.default_rng(derive_seed(seed, "subgroup")), config.top_genes
    rows = study.get_role_rows("train")
    field = _find_field(study.fields.iloc[rows], config.field)
    small, large = _split_groups(study, field, config)
    chosen = _compute_selection_frequency(small, np.arange(len(small.y)), top)
    pooled, reference = np.flatnonzero(chosen), np.arange(len(large.y))
    in_draws = _count_top_ranks(large, np.bincount(small.y), [top, len(pooled)], config.draws, rng)
    test_masks = np.array(
        [
            sample_patients(reference, large.y, _REFERENCE_TEST_FRACTION, rng)
            for _ in range(config.draws)
        ]
    )
    strengths = np.array(
        [compute_separation_ratios(large.X, large.y, reference[~test], 2) for test in test_masks]
    )
    particular = _select_weakest_genes(pooled, strengths)
    shared = np.setdiff1d(_select_weakest_genes(pooled, -strengths), particular)

    kinds = [np.isin(pooled, particular), np.isin(pooled, shared)]
    genes = pd.DataFrame(
        {
            "gene": study.genes[pooled],
            "share_of_splits": chosen[pooled],
            "draws_in_top": in_draws[0, pooled],
            "draws_in_top_as_many": in_draws[1, pooled],
            "kind": np.select(kinds, ["particular", "shared"], ""),
        }
    ).sort_values("share_of_splits", ascending=False, kind="stable")

    def compute_optimistic_error(genes: Ints, count: int) -> float:
        return compute_leave_pair_out_error(small.select_genes(genes), small.y, count)

    errors = [
        ("subgroup", "pooled", "optimistic", compute_optimistic_error(pooled, _REFIT_GENE_COUNT)),
        (
            "subgroup",
            "pooled",
            "honest",
            _compute_nested_error(small, top, _REFIT_GENE_COUNT, None),
        ),
        ("subgroup", "particular", "optimistic", compute_optimistic_error(particular, top)),
        ("subgroup", "particular", "honest", _compute_nested_error(small, top, top, strengths)),
        ("reference", "pooled", "honest", _compute_mean_split_error(large, pooled, test_masks)),
        (
            "reference",
            "particular",
            "pessimistic",
            _compute_mean_split_error(large, particular, test_masks),
        ),
        *_compute_validation_errors(
            validation, study.genes[pooled].tolist(), list(study.outcome.stratum_names), top
        ),
    ]
    text = (
        f"The subgroup ({', '.join(config.values)}) has {len(small.y)} patients and the reference "
        f"group {len(large.y)}. Leaving out pairs put {len(pooled)} genes among the top {top} at "
        f"least once; {len(particular)} of those are among the weakest in the reference group "
        f"(particular), and {len(shared)} among the strongest (shared)."
    )
    labels = study.samples["label"].iloc[rows]
    extra_tables = {
        "counts": pd.crosstab(field.rename(config.field), labels).reset_index(),
        "methods": _compute_method_errors(small, config, rng),
        "errors": pd.DataFrame(errors, columns=["samples", "genes", "estimate", "error"]),
        "pathways": compute_over_representation(genes["gene"], study.genes, study.gene_sets),
    }
    return FollowUpResult(
        genes, text, detail=genes.head(_PLOTTED_GENE_COUNT), extra_tables=extra_tables
    )


def _split_groups(study: Study, field: pd.Series, config: Subgroup) -> tuple[_Group, _Group]:
    """The subgroup and the reference group, among the training samples that `field` describes."""
    samples = study.samples.loc[field.index]
    inside = field.map(lambda value: matches_any_pattern(value, config.values))
    outside = ~inside & field.map(
        lambda value: (
            matches_any_pattern(value, config.reference)
            if config.reference
            else normalise_value(value) not in MISSING_VALUE_TOKENS
        )
    )
    values = pd.DataFrame(study.X[field.index], field.index, study.genes)
    values = _standardise_values(values, samples["cohort"])
    small, large = (
        _build_group(values[mask], samples[mask], list(study.outcome.stratum_names))
        for mask in (inside, outside)
    )
    sizes = np.bincount(small.y, minlength=2)
    reference_sizes = np.bincount(large.y, minlength=2)
    if sizes.min() < _MIN_CLASS_SIZE or (reference_sizes < sizes).any():
        raise InputError(
            f"The subgroup has {sizes[0]} and {sizes[1]} patients in the two classes, and the "
            f"reference group {reference_sizes[0]} and {reference_sizes[1]}. The subgroup needs "
            f"{_MIN_CLASS_SIZE} in each class, and the reference group at least as many as the "
            "subgroup. Check `subgroup.values` and `subgroup.reference`. The field "
            f"'{config.field}' has {format_value_counts(field, 20)}."
        )
    return small, large


def _count_top_ranks(
    group: _Group, sizes: Ints, tops: list[int], draws: int, rng: np.random.Generator
) -> Ints:
    """For each of `tops` and each gene, how many draws of `sizes` patients put it there."""
    times = np.zeros((len(tops), group.X.shape[1]), int)
    classes = [np.flatnonzero(group.y == k) for k in (0, 1)]
    for _ in range(draws):
        drawn = [rng.choice(classes[k], sizes[k], replace=False) for k in (0, 1)]
        ratio = compute_separation_ratios(group.X, group.y, np.concatenate(drawn), 2)
        for rank_counts, top in zip(times, tops, strict=True):
            rank_counts[find_top_indices(ratio, top)] += 1
    return times


def _compute_mean_split_error(group: _Group, genes: Ints, test_masks: Mask) -> float:
    X, splits = (
        group.select_genes(genes),
        ((np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in test_masks),
    )
    return float(
        np.mean([compute_split_error("rsdda", X, group.y, *split, len(genes)) for split in splits])
    )


def _find_field(fields: pd.DataFrame, name: str) -> pd.Series:
    columns = fields.loc[:, fields.columns.map(normalise_field_name) == normalise_field_name(name)]
    if columns.columns.empty:
        raise InputError(
            f"No cohort has the subgroup's `field` '{name}'. Choose from "
            f"{format_list(fields.columns, 40)}."
        )
    return columns.max(
        axis=1
    )  # cohorts may spell the name differently, and are blank in the others'


def _standardise_values(values: pd.DataFrame, cohort: pd.Series) -> pd.DataFrame:
    """Z-score each array, centre each gene within its cohort, and fill NaN with 0."""
    values = values.sub(values.mean(axis=1), axis=0).div(values.std(axis=1), axis=0)
    return (values - values.groupby(cohort).transform("mean")).fillna(0)


def _build_group(values: pd.DataFrame, samples: pd.DataFrame, classes: list[str]) -> _Group:
    """Keep one sample per patient, so that no held-out patient is also in training."""
    is_first = ~samples["patient"].duplicated().to_numpy()
    return _Group(
        np.ascontiguousarray(values[is_first], float),
        pd.Index(classes).get_indexer(samples["label"][is_first]),
    )


def _compute_selection_frequency(
    group: _Group, rows: Ints, top: int, max_pairs: int = 200
) -> Floats:
    """Return the fraction of leave-pair-out splits of `rows` that rank each gene in `top`."""
    selections = [
        find_top_indices(compute_separation_ratios(group.X, group.y, rows[train], 2), top)
        for train, _ in generate_pair_splits(group.y[rows], max_pairs)
    ]
    return np.bincount(np.concatenate(selections), minlength=group.X.shape[1]) / len(selections)


def _select_weakest_genes(genes: Ints, strengths: Floats) -> Ints:
    return np.unique(genes[np.argsort(strengths[:, genes], axis=1)[:, :_WEAKEST_GENE_COUNT]])


def _compute_nested_error(group: _Group, top: int, count: int, strengths: Floats | None) -> float:
    """Return the error with the pooled or particular genes reselected inside each split."""
    errors = []
    for train, test in generate_pair_splits(group.y):
        pooled = np.flatnonzero(
            _compute_selection_frequency(group, train, top, max_pairs=_MAX_INNER_PAIR_COUNT)
        )
        genes = pooled if strengths is None else _select_weakest_genes(pooled, strengths)
        errors.append(
            compute_split_error("rsdda", group.select_genes(genes), group.y, train, test, count)
        )
    return float(np.mean(errors))


def _compute_method_errors(
    group: _Group, config: Subgroup, rng: np.random.Generator
) -> pd.DataFrame:
    rows = [
        {
            "method": kind,
            "top_genes": count,
            "error": compute_leave_pair_out_error(group.X, group.y, count, kind),
        }
        for count in (config.top_genes, 2 * config.top_genes)
        for kind in get_args(ClassifierKind)
    ]
    for row in rows:
        if (row["method"], row["top_genes"]) == ("rsdda", config.top_genes) and config.permutations:
            null = compute_permutation_errors(
                group.X, group.y, config.permutations, rng, config.top_genes
            )
            row |= {
                "permuted_error": null.mean(),
                "permutation_p": compute_permutation_p_value(-row["error"], -null),
            }
    return pd.DataFrame(rows)


def _compute_validation_errors(
    cohorts: list[Cohort], genes: list[str], classes: list[str], top: int
) -> list[tuple[str, str, str, float]]:
    if not cohorts:
        return []
    samples = pd.concat([cohort.samples.assign(cohort=cohort.name) for cohort in cohorts])
    values = _standardise_values(
        pd.concat([cohort.expression for cohort in cohorts], join="inner"), samples["cohort"]
    )
    group = _build_group(values[values.columns.intersection(genes)], samples, classes)
    if not group.X.shape[1] or np.bincount(group.y, minlength=2).min() < _MIN_CLASS_SIZE - 1:
        raise InputError(
            f"The subgroup's validation cohort has {group.X.shape[1]} of the selected genes, and "
            f"the labels {format_value_counts(samples['label'])}. It needs at least one of the "
            f"genes, and {_MIN_CLASS_SIZE - 1} patients in each class. Check the `annotation`, "
            "`labels` and `where` of `subgroup.validation`."
        )
    best = find_top_indices(
        compute_separation_ratios(group.X, group.y, np.arange(len(group.y)), 2), top
    )
    return [
        (
            "validation",
            "pooled",
            "optimistic",
            compute_leave_pair_out_error(group.select_genes(best), group.y, top),
        ),
        ("validation", "pooled", "honest", compute_leave_pair_out_error(group.X, group.y, top)),
    ]
