"""Search an estimator's candidates with cohorts and views arranged by the method's `Layout`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from sigmeta.config.methods import MIN_GENE_COUNT, Layout, Method
from sigmeta.config.study import Fitting
from sigmeta.estimators.path_cv import PathCV
from sigmeta.scoring.fit import Fit
from sigmeta.scoring.scorers import LinearScorer, RescaledScorer, Scorer
from sigmeta.stats.folds import assign_folds, encode_combinations
from sigmeta.training.samples import TrainingData
from sigmeta.training.tuning import (
    compute_calibrated_costs,
    exclude_overfitted,
    select_smallest_adequate,
)
from sigmeta.utils.arrays import Floats, Ints, concatenate_in_sample_order, select_rows
from sigmeta.utils.errors import InputError

FitSelector = Callable[[int | None], Fit | None]
"""Maps `max_genes` to a fit, or to None if no searched candidate suits that limit."""


def search_layout(
    method: Method, estimator: Any, data: TrainingData, fitting: Fitting, seed: int
) -> FitSelector:
    """Search the estimator's candidates once, and return a function that selects among them."""
    layout, view_names = method.layout, method.get_required_views([*fitting.views])
    cohort, views = data.views.cohort, [data.views.values[name] for name in view_names]
    if layout is Layout.SEPARATE and np.ptp(cohort):
        cohort_data = [data.select_cohort(index) for index in np.unique(cohort)]
        selectors = [
            search_layout(method, estimator, subset, fitting, seed) for subset in cohort_data
        ]
        return lambda max_genes: _combine_cohort_fits(
            [selector(max_genes) for selector in selectors], cohort
        )

    patient_counts = [
        len(set(data.patients[data.strata == name])) for name in data.outcome.required_strata
    ]
    if (fold_count := min(fitting.tuning_folds, *patient_counts)) < 2:
        raise InputError(
            f"Too few samples to tune {layout.value}: a training set has {min(patient_counts)} "
            "patient(s) of one class, and needs at least 2 of each. "
            "Add samples, hold out fewer, or use a method that merges cohorts."
        )
    rng = np.random.default_rng(seed)
    fold_index = assign_folds(
        data.patients, encode_combinations(data.strata, cohort), fold_count, rng
    )
    # All views of a sample share its fold.
    sample_index = np.tile(np.arange(len(fold_index)), len(views))
    cv = [
        (
            np.flatnonzero(fold_index[sample_index] != k),
            np.flatnonzero(fold_index[sample_index] == k),
        )
        for k in range(fold_count)
    ]
    view_index = np.repeat(np.arange(len(views)), len(fold_index))
    model = clone(estimator).set_params(cv=cv)
    X = data.views.stack_views(view_names)
    search = model.search_candidates(
        X * data.views.unit if layout is Layout.GENE_UNITS else X,
        data.outcome.make_target(data.y)[sample_index],
        blocks=cohort if layout is Layout.COHORT_BLOCKS else view_index,
        groups=data.patients[sample_index],
        **({"early_stopping": True} if fitting.stops_early and isinstance(model, PathCV) else {}),
    )

    held_out = np.mean(np.split(search.held_out, len(views), axis=1), axis=0)
    table, gene_counts = search.table, search.table["genes"].to_numpy(int)
    if is_calibrated := fitting.tuning == "calibrated":
        costs = compute_calibrated_costs(
            held_out, *data.outcome.compute_null_residuals(data.y), cohort
        )
        table = table.assign(cost=costs.mean(axis=1))

    def select_fit(max_genes: int | None) -> Fit | None:
        allowed = gene_counts <= (max_genes or gene_counts.max())
        if max_genes and not (gene_counts[allowed] > max_genes / 2).any() and not allowed.all():
            return None
        if is_calibrated:
            patient_index = pd.factorize(data.patients)[0]
            min_gene_count = method.get_min_gene_count(int(patient_index.max()) + 1)
            if method.can_interpolate:
                allowed = exclude_overfitted(search.table, allowed, min_gene_count)
            selected_index = select_smallest_adequate(
                costs, gene_counts, allowed, patient_index, min_gene_count
            )
        else:
            selected_index = search.select_minimum_cost(allowed)
        model.set_params(max_genes=max_genes or estimator.max_genes)
        search.apply_candidate(selected_index)
        tuning = table.assign(chosen=np.arange(len(table)) == selected_index)
        if is_calibrated and method.averages_folds:
            model.average_folds(MIN_GENE_COUNT)
            tuning.loc[tuning["chosen"], "genes"] = np.count_nonzero(model.coef_)
        scorer = model.scorer_
        if layout is Layout.VIEW_BLOCKS:
            scorer = LinearScorer(model.block_coef_.mean(axis=0)[None], scorer.intercepts[-1:])
        elif layout is Layout.GENE_UNITS:
            scorer = RescaledScorer(scorer, data.views.unit)
        return Fit(
            scorer,
            held_out[selected_index],
            training_scores=np.mean(
                [_compute_training_scores(scorer, Z, cohort) for Z in views], axis=0
            ),
            tuning=tuning,
            gene_notes=getattr(model, "gene_notes_", {}),
        )

    return select_fit


def _compute_training_scores(scorer: Scorer, Z: Floats, cohort: Ints) -> Floats:
    indices = np.unique(cohort)
    cohort_scores = [
        scorer.compute_scores(select_rows(Z, cohort == index), index if len(indices) > 1 else None)
        for index in indices
    ]
    return concatenate_in_sample_order(cohort_scores, cohort)


def _combine_cohort_fits(cohort_fits: list[Fit | None], cohort: Ints) -> Fit | None:
    """Combine the fits: each cohort keeps its model, and a new cohort gets their mean."""
    if len(fits := list(filter(None, cohort_fits))) < len(cohort_fits):
        return None
    scorers = [fit.scorer for fit in fits if isinstance(fit.scorer, LinearScorer)]
    slopes = np.array([scorer.slopes[-1] for scorer in scorers])
    intercepts = np.array([scorer.intercepts[-1] for scorer in scorers])
    tuning = [
        fit.tuning.assign(curve=f"cohort {index + 1}, " + fit.tuning["curve"])
        for index, fit in enumerate(fits)
    ]
    return Fit(
        LinearScorer(
            *(
                np.concatenate([parameters, [parameters.mean(axis=0)]])
                for parameters in (slopes, intercepts)
            )
        ),
        held_out=concatenate_in_sample_order([fit.held_out for fit in fits], cohort),
        training_scores=concatenate_in_sample_order([fit.training_scores for fit in fits], cohort),
        tuning=pd.concat(tuning),
        gene_notes={},
    )
