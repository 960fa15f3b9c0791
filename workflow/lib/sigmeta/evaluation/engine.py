"""Fitting methods on a study's splits."""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd

from sigmeta.cohorts.covariates import mask_adjustable_samples
from sigmeta.cohorts.study import Study
from sigmeta.config.methods import MethodConfig
from sigmeta.config.study import ASSAY_METHOD_KEY, Assay, Fitting
from sigmeta.evaluation.embedding import Embedding, embed_views
from sigmeta.evaluation.held_out import FailedFit, MethodFit, score_split
from sigmeta.evaluation.random_genes import RandomGeneSets
from sigmeta.evaluation.splits import FINAL_SPLIT_NAME, Split, make_final_split
from sigmeta.evaluation.tables import SplitResult
from sigmeta.model.predictor import Predictor
from sigmeta.preprocessing.merging import ViewMaker
from sigmeta.preprocessing.views import Views
from sigmeta.stats.folds import derive_seed
from sigmeta.training.alignments import select_alignment
from sigmeta.training.assay import train_assay
from sigmeta.training.covariates import fit_combined_model
from sigmeta.training.method import train_method
from sigmeta.training.samples import TrainingData
from sigmeta.utils.arrays import Array, Floats
from sigmeta.utils.errors import InputError


class Engine:
    """Fits each of `fitting.methods`, and the `assay`.

    Unless `panel_sizes` is None, the first method is the study's primary method. On splits with
    `is_compared`, it is also fitted with each size as `max_genes`, and random gene sets are fitted.
    """

    def __init__(
        self,
        study: Study,
        fitting: Fitting,
        seed: int,
        panel_sizes: Sequence[int] | None = (),
        assay: Assay | None = None,
    ):
        self.study, self.fitting, self.seed = study, fitting, seed
        self.panel_sizes, self.assay = panel_sizes, assay
        self._view_maker = ViewMaker(
            study.X, study.genes, study.cohorts, select_alignment(fitting).features
        )

    def replace_outcomes(self, study: Study, seed: int) -> Self:
        """Return a copy for `study`, which has the same expression values and other outcomes."""
        engine = copy(self)
        engine.study, engine.seed = study, seed
        return engine

    def evaluate_splits(self, splits: Iterable[Split]) -> list[SplitResult]:
        """Fit every method on each of `splits`, and score the held-out samples."""
        return [
            result
            for split in splits
            for fitted in self.fit(split, self.make_required_views(split))
            for result in score_split(self.study, split, fitted)
        ]

    def fit_final_split(
        self, embedded: Sequence[str]
    ) -> tuple[list[MethodFit | FailedFit], dict[str, Embedding]]:
        """Return the fits to all training samples, and embeddings of the `embedded` views."""
        views = self.make_views(split := make_final_split(self.study), self.fitting.required_views)
        return self.fit(split, views), embed_views(self.study, views, embedded)

    def make_required_views(self, split: Split) -> Views | None:
        """Return the views that the methods need, or None if `split` has no training sample."""
        return self.make_views(split, self.fitting.required_views) if len(split.train) else None

    def make_views(self, split: Split, names: Sequence[str]) -> Views:
        """Merge the split's training samples. No other sample and no label affects the result."""
        genes = self.study.find_expressed_genes(split.train)
        return self._view_maker.make_views(
            split.train, genes, names, derive_seed(self.seed, split.name)
        )

    def fit(self, split: Split, views: Views | None) -> list[MethodFit | FailedFit]:
        """Fit every method. An InputError gives `FailedFit`, but is raised in the final split."""
        fits: list[MethodFit | FailedFit] = []
        entries: list[MethodConfig | Assay] = [*self.fitting.methods, *filter(None, [self.assay])]
        for entry in entries:
            try:
                if views is None:
                    raise InputError(
                        "No remaining cohort has the outcome values that training requires."
                    )
                data = TrainingData(views, self.study.samples.iloc[split.train], self.study.outcome)
                if isinstance(entry, Assay):
                    fits.append(self._fit_assay(split, data, entry))
                else:
                    fits.append(self._fit_method(split, data, entry))
            except InputError as error:
                if split.name == FINAL_SPLIT_NAME:
                    raise
                fits.append(FailedFit(getattr(entry, "key", ASSAY_METHOD_KEY), str(error)))
        return fits

    def _fit_method(self, split: Split, data: TrainingData, entry: MethodConfig) -> MethodFit:
        study, seed = self.study, derive_seed(self.seed, split.name)
        is_compared = (
            split.is_compared and self.panel_sizes is not None and entry is self.fitting.methods[0]
        )
        panel_sizes = (
            (self.panel_sizes or ()) if is_compared and split.name != FINAL_SPLIT_NAME else ()
        )
        model, *panel_models = train_method(
            data, self.fitting, entry, seed, study.gene_sets, panel_sizes
        )
        predictor, random_gene_sets, variants = (
            self._attach_fingerprints(split, model.predictor),
            None,
            {},
        )
        if is_compared:
            gene_indices = pd.Index(data.views.genes).get_indexer(study.genes)
            size, random_set_seed = len(model.signature), derive_seed(self.seed, "random sets")
            random_gene_sets = RandomGeneSets.fit(data, gene_indices, size, random_set_seed)
        # The covariates alone and with the genes, in the cohorts that have them all.
        rows = mask_adjustable_samples(study)[split.train]
        if rows.any() and not data.outcome.find_missing_strata(data.y[rows]):
            covariates = study.covariates.iloc[split.train]
            for name, scores in {
                "clinical": replace(model.held_out, scores=0 * model.held_out.scores),
                "combined": model.held_out,
            }.items():
                variants[name] = fit_combined_model(predictor, scores, data, covariates, rows)
        predictors_by_max_genes = {
            max_genes: trained.predictor
            for max_genes, trained in zip(panel_sizes, panel_models, strict=True)
        }
        tuning = model.fit.tuning
        return MethodFit(
            entry.key,
            predictor,
            model.signature,
            tuning,
            predictors_by_max_genes,
            variants,
            random_gene_sets,
        )

    def _fit_assay(self, split: Split, data: TrainingData, assay_config: Assay) -> MethodFit:
        X, seed = (
            self._get_training_values(split, data.views.genes),
            derive_seed(self.seed, split.name),
        )
        model = train_assay(data, X, assay_config, self.fitting.tuning_folds, seed)
        predictor = self._attach_fingerprints(split, model.predictor)
        return MethodFit(
            ASSAY_METHOD_KEY,
            predictor,
            predictor.signature.reset_index(drop=True),
            assay=model.table,
        )

    def _get_training_values(self, split: Split, genes: Array) -> Floats:
        return self.study.X[np.ix_(split.train, pd.Index(self.study.genes).get_indexer(genes))]

    def _attach_fingerprints(self, split: Split, predictor: Predictor) -> Predictor:
        """Attach the training samples' fingerprints to the predictor of the final split."""
        if split.name != FINAL_SPLIT_NAME:
            return predictor
        cohort = pd.Index(predictor.cohorts).get_indexer(self.study.cohorts[split.train])
        return predictor.attach_training_fingerprints(
            self._get_training_values(split, predictor.genes), cohort
        )
