"""The group bridge paper's leave-one-out comparison, following the paper's procedure."""

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sigmeta.cohorts.study import Study
from sigmeta.config import methods
from sigmeta.estimators import groups
from sigmeta.estimators.gene_clusters import HybridClusters
from sigmeta.preprocessing.moments import Moments
from sigmeta.stats.folds import derive_seed
from sigmeta.utils.arrays import Array, Floats, Ints, Mask, mask_known_names

log = logging.getLogger(__name__)

METHODS = ["lasso", "group_lasso", "group_bridge"]
SCREENED_ONCE, SCREENED_PER_FOLD = "once, on all samples (optimistic)", "in each fold"
_MAX_MISSING_FRACTION = 0.3
# Smallest lambda divided by the largest. Below it the Cox bridge overfits, and takes seconds to
# converge.
_COX_MIN_LAMBDA_RATIO = 0.2


@dataclass(frozen=True)
class LeaveOneOutComparison:
    """The leave-one-out scores and full-data signatures of each method on one study."""

    y: Floats
    held_out: Mapping[tuple[str, str], Floats]  # linear predictors, by screening and method
    signature: pd.DataFrame  # of the fits to all samples
    stand_in_for: str | None


@dataclass(frozen=True)
class ScreenedProbes:
    """The probes that passed screening on the training rows, and their clusters.

    `Z` holds the standardised values of all samples, with shape (n_samples, n_probes). `clusters`
    maps each cluster name to column indices of `Z`.
    """

    Z: Floats
    probes: Array
    clusters: Mapping[str, Ints]

    def fit_method(self, method: str, y: Floats, train_mask: Mask, **settings: Any) -> Any:
        """Fit `method` to the rows in `train_mask`, with `settings` as estimator parameters."""
        singletons = list(np.arange(len(self.probes))[:, None])
        estimator = _build_estimator(method, y).set_params(**settings)
        estimator.clusters = singletons if method == "lasso" else self.clusters
        return estimator.fit(self.Z[train_mask], y[train_mask])


class Screener:
    """The training samples of a study, with its pathways as probe indices."""

    def __init__(self, study: Study):
        rows, outcome = study.get_role_rows("train"), study.outcome
        self.X, self.probes = study.X[rows], study.genes
        self.y = outcome.make_target(outcome.encode_response(study.samples.iloc[rows]))
        # A gene's additional probes are named GENE.1, GENE.2 and so on.
        symbols = [re.sub(r"\.\d+$", "", name) for name in study.genes]
        self.pathways = {
            name: np.flatnonzero(mask_known_names(symbols, genes))
            for name, genes in study.gene_sets.items()
        }

    def screen_probes(self, train_mask: Mask, seed: int) -> ScreenedProbes:
        """Filter probes by missing fraction, impute medians, standardise, screen and cluster."""
        is_missing = np.isnan(self.X)
        is_usable, X = (
            is_missing[train_mask].mean(axis=0) <= _MAX_MISSING_FRACTION,
            np.nan_to_num(self.X),
        )
        needs_imputation = is_usable & is_missing.any(axis=0)
        medians = np.nanmedian(self.X[np.ix_(train_mask, needs_imputation)], axis=0)
        X[:, needs_imputation] = np.where(
            is_missing[:, needs_imputation], medians, X[:, needs_imputation]
        )
        Z = Moments.compute_moments(X[train_mask]).standardise_group(X)
        association_scores = _build_estimator("lasso", self.y).compute_correlations(
            Z[train_mask], self.y[train_mask]
        )
        build_clusters = HybridClusters(self.pathways, is_usable)
        clusters = build_clusters(Z[train_mask], association_scores, np.random.default_rng(seed))
        kept_columns = np.unique(np.concatenate(list(clusters.values())))
        renumbered = {
            name: kept_columns.searchsorted(indices) for name, indices in clusters.items()
        }
        return ScreenedProbes(Z[:, kept_columns], self.probes[kept_columns], renumbered)


def compare_bridge_methods(
    study: Study, seed: int, stand_in_for: str | None = None
) -> LeaveOneOutComparison:
    """Run leave-one-out for each method, with screening done once and in each fold."""
    screener = Screener(study)
    y, all_rows = screener.y, np.ones(len(screener.y), bool)
    screened_once = screener.screen_probes(all_rows, seed)
    held_out = {
        (screening, method): np.empty(len(y))
        for screening in (SCREENED_ONCE, SCREENED_PER_FOLD)
        for method in METHODS
    }
    for test_index, train_mask in enumerate(~np.eye(len(y), dtype=bool)):
        log.info("Leaving out sample %d of %d", test_index + 1, len(y))
        fold_seed = derive_seed(seed, "leave one out", test_index)
        screened = {
            SCREENED_ONCE: screened_once,
            SCREENED_PER_FOLD: screener.screen_probes(train_mask, fold_seed),
        }
        for (screening, method), scores in held_out.items():
            model = screened[screening].fit_method(method, y, train_mask, random_state=fold_seed)
            [scores[test_index]] = model.compute_linear_predictor(
                screened[screening].Z[[test_index]]
            )

    def fit_signature(method: str) -> pd.DataFrame:
        model = screened_once.fit_method(method, y, all_rows, random_state=seed)
        columns = {
            "gene": screened_once.probes,
            "cluster": model.cluster_,
            "coefficient": model.coef_,
        }
        return pd.DataFrame(columns).assign(method=method)[model.coef_ != 0]

    return LeaveOneOutComparison(y, held_out, pd.concat(map(fit_signature, METHODS)), stand_in_for)


def _build_estimator(method: str, y: Floats) -> Any:
    """Return the unfitted Cox or logistic estimator of `method`, according to the shape of `y`.

    The lasso is a group lasso with one gene per group.
    """
    if method != "group_bridge":
        return groups.GroupLassoCoxCV() if y.ndim > 1 else groups.GroupLassoLogisticCV()
    fixed = methods.METHODS[method].fixed_settings
    if y.ndim > 1:
        return groups.GroupBridgeCoxCV(depth=_COX_MIN_LAMBDA_RATIO, **fixed)
    return groups.GroupBridgeLogisticCV(**fixed)
