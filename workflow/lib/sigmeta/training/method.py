"""Train one entry of `methods`, from training samples to a predictor."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from sigmeta.config.methods import MethodConfig
from sigmeta.config.study import Fitting
from sigmeta.estimators.gene_clusters import HybridClusters
from sigmeta.model.predictor import Predictor
from sigmeta.preprocessing.merging import ViewMaker
from sigmeta.preprocessing.views import Views
from sigmeta.scoring.fit import Fit
from sigmeta.scoring.level_error import HeldOutScores
from sigmeta.training.alignments import select_alignment
from sigmeta.training.layouts import FitSelector, search_layout
from sigmeta.training.samples import TrainingData
from sigmeta.utils.arrays import Array, Floats
from sigmeta.utils.threads import limit_blas_threads

GeneSets = Mapping[str, Sequence[str]]


@dataclass(frozen=True)
class TrainedModel:
    """A calibrated predictor, with its fit and held-out scores."""

    predictor: Predictor
    fit: Fit
    held_out: HeldOutScores

    @property
    def signature(self) -> pd.DataFrame:
        """The predictor's signature, with the method's per-gene notes."""
        signature = self.predictor.signature
        notes = {name: column[signature.index] for name, column in self.fit.gene_notes.items()}
        return signature.assign(**notes).reset_index(drop=True)


def make_training_views(
    fitting: Fitting, X: Floats, genes: Array, cohorts: Array, seed: int
) -> Views:
    """Return the views that `fitting.methods` need. No outcome is used."""
    maker = ViewMaker(X, genes, cohorts, select_alignment(fitting).features)
    return maker.make_views(
        np.arange(len(X)), np.ones(len(genes), bool), fitting.required_views, seed
    )


@limit_blas_threads()
def train_method(
    data: TrainingData,
    fitting: Fitting,
    entry: MethodConfig,
    seed: int,
    gene_sets: GeneSets,
    panel_sizes: Sequence[int] = (),
) -> list[TrainedModel]:
    """Return the trained model, then one more with each of `panel_sizes` as `max_genes`."""
    views = data.views
    calibrate = select_alignment(fitting).make_calibrator(data.outcome, views, data.y)

    @cache
    def search_candidates(max_genes: int | None) -> FitSelector:
        limited_entry = entry.model_copy(update={"max_genes": max_genes})
        estimator = _build_estimator(data, fitting, limited_entry, seed, gene_sets)
        return search_layout(entry.method, estimator, data, fitting, seed)

    def calibrate_fit(fit: Fit | None) -> TrainedModel:
        assert fit, "a search has a candidate within its `max_genes`"
        aligner, calibrator, held_out = calibrate(fit)
        outcome = data.outcome.fit_to_held_out(data.y, held_out)
        components = aligner, fit.scorer, calibrator
        predictor = Predictor(entry.name, outcome, views.genes, views.cohorts, *components)
        return TrainedModel(predictor, fit, held_out)

    default_limit = entry.max_genes or fitting.max_genes
    fits = [search_candidates(default_limit)(None)]
    for max_genes in panel_sizes:
        search_limit = (
            default_limit
            if default_limit is None or max_genes <= default_limit
            else max(panel_sizes)
        )
        fits.append(
            search_candidates(search_limit)(max_genes) or search_candidates(max_genes)(None)
        )
    return list(map(calibrate_fit, fits))


def _build_estimator(
    data: TrainingData, fitting: Fitting, entry: MethodConfig, seed: int, gene_sets: GeneSets
) -> Any:
    """Build the estimator. Settings are passed by keyword, so an unknown one raises there."""
    method = entry.method
    settings = {"max_genes": fitting.max_genes, **method.fixed_settings, **entry.settings}
    if fitting.tuning == "accuracy":
        settings["scoring"] = "accuracy"
    if "lambda1" in method.settings:
        settings.setdefault("lambda1", settings.pop("lambda1_count", fitting.lambda1_count))
    if method.has_ridge:
        settings.setdefault("lambda2", select_alignment(fitting).get_ridge_penalties(data.outcome))
    if "clusters" in method.settings:
        cluster_settings = {
            key: settings.pop(key) for key in ("screen", "filter", "clusters") if key in settings
        }
        settings["clusters"] = _build_clusters(data.views, gene_sets, **cluster_settings)
    module, name = method.estimators[data.outcome.kind].split(".")
    return getattr(import_module(f"sigmeta.estimators.{module}"), name)(
        random_state=seed, **settings
    )


def _build_clusters(
    views: Views,
    gene_sets: GeneSets,
    screen: int = HybridClusters.size,
    filter: bool = True,
    clusters: str = "hybrid",
) -> HybridClusters:
    gene_indices = {gene: index for index, gene in enumerate(views.genes)}
    pathways = {
        name: np.array([gene_indices[gene] for gene in set(genes) if gene in gene_indices], int)
        for name, genes in gene_sets.items()
    }
    # The filter is for whole arrays, and would leave too few genes of a small panel.
    candidates = (
        views.passes_range_filter if filter and views.passes_range_filter.sum() >= screen else None
    )
    return HybridClusters(pathways, candidates, size=screen, singletons=clusters == "genes")
