"""Replicates of the DA-DSL-L2 paper's simulation, and their summary."""

import logging
from collections.abc import Iterable, Sequence
from time import process_time
from typing import Any

import numpy as np
import pandas as pd

from sigmeta.config.methods import Layout, MethodConfig
from sigmeta.config.simulation import Replicate
from sigmeta.outcomes import BinaryOutcome
from sigmeta.preprocessing.views import Views
from sigmeta.reproduction.simulations.scenarios import SimulatedDataset, simulate_scenario
from sigmeta.scoring.scorers import LinearScorer
from sigmeta.stats.folds import derive_seed
from sigmeta.training import method
from sigmeta.training.samples import TrainingData
from sigmeta.utils.arrays import Array, Floats, Ints, Mask, concatenate_in_sample_order

log = logging.getLogger(__name__)

CELL_COLUMNS = ["labels", "scenario", "rho"]
METRIC_NAMES = ["cv_accuracy", "test_accuracy", "youden", "false_discovery", "genes"]
_OUTCOME = BinaryOutcome(("0", "1"))


def run_replicates(
    label_forms: Sequence[str],
    scenario: int,
    rho: float,
    replicate_numbers: Iterable[int],
    config: Replicate,
    seed: int,
) -> pd.DataFrame:
    """Run replicates at one scenario and rho; return a row per replicate, label form and method.

    `label_forms` holds "literal", "centred" or both. Each also has a row with the method "views",
    which holds the time to build the merged views. Shared work is timed where it is first needed.
    """
    rows = []
    for replicate_number in replicate_numbers:
        log.info("Scenario %d at rho %g, replicate %d", scenario, rho, replicate_number)
        replicate_seed = derive_seed(seed, "simulation", scenario, rho, replicate_number)
        rng = np.random.default_rng(replicate_seed)
        train, test = (
            simulate_scenario(scenario, rho, rng, config.samples, config.genes) for _ in range(2)
        )
        trainer = _CachingTrainer(train, config, replicate_seed)
        for labels in label_forms:
            keys = {
                "labels": labels,
                "scenario": scenario,
                "rho": rho,
                "replicate": replicate_number,
            }
            rows += [keys | row for row in _Trial(trainer, test, labels).evaluate_methods()]
    return pd.DataFrame(
        rows, columns=[*CELL_COLUMNS, "replicate", "method", *METRIC_NAMES, "majority", "seconds"]
    )


class _CachingTrainer:
    """Trains on one dataset, and caches the work that methods and label forms have in common.

    Views depend on neither. The first cohort's mean is 0, so its labels, and the models of that
    cohort alone, are the same in both forms.
    """

    def __init__(self, dataset: SimulatedDataset, config: Replicate, seed: int):
        self.dataset, self.config, self.seed = dataset, config, seed
        self._views: dict[bytes, Views] = {}
        self._models: dict[tuple[str, bytes, bytes], method.TrainedModel] = {}

    def get_views(self, rows: Mask) -> Views:
        """Return the views of the samples in the mask `rows`."""
        if (key := rows.tobytes()) not in self._views:
            genes, cohorts = np.arange(self.config.genes), self.dataset.cohorts[rows]
            self._views[key] = method.make_training_views(
                self.config, self.dataset.X[rows], genes.astype(str), cohorts.astype(str), self.seed
            )
        return self._views[key]

    def train_model(self, entry: MethodConfig, rows: Mask, y: Ints) -> method.TrainedModel:
        """Return the model of `entry` on the samples in `rows`. `y` has every sample's class."""
        if (
            key := (entry.model_dump_json(), rows.tobytes(), y[rows].tobytes())
        ) not in self._models:
            samples = pd.DataFrame({"label": y[rows], "cohort": self.dataset.cohorts[rows]})
            data = TrainingData(
                self.get_views(rows), samples.astype(str).assign(patient=samples.index), _OUTCOME
            )
            [self._models[key]] = method.train_method(data, self.config, entry, self.seed, {})
        return self._models[key]


class _Trial:
    """One replicate's training and test datasets, under one label form.

    Lists of metrics are in the order of `METRIC_NAMES`.
    """

    def __init__(self, trainer: _CachingTrainer, test: SimulatedDataset, labels: str):
        self.trainer, self.train, self.test = trainer, trainer.dataset, test
        self.train_y, self.test_y = self.train.y[labels], test.y[labels]
        self.all_rows = np.ones(len(self.train_y), bool)

    def evaluate_methods(self) -> list[dict[str, Any]]:
        """Return the views' processor time, and then each method's metrics and processor time."""
        start = process_time()
        self.trainer.get_views(self.all_rows)
        rows = [{"method": "views", "seconds": process_time() - start}]
        majority = max(self.train_y.mean(), 1 - self.train_y.mean())
        for entry in self.trainer.config.methods:
            start = process_time()
            if entry.method.layout is Layout.SEPARATE:
                cohorts = np.unique(self.train.cohorts)
                by_cohort = [self._evaluate_cohort(entry, cohort) for cohort in cohorts]
                values = np.mean(by_cohort, axis=0).tolist()
            else:
                values = self._evaluate_merged_cohorts(entry)
            rows.append(
                {
                    "method": entry.key,
                    **dict(zip(METRIC_NAMES, values, strict=True)),
                    "majority": majority,
                    "seconds": process_time() - start,
                }
            )
        return rows

    def _evaluate_merged_cohorts(self, entry: MethodConfig) -> list[float]:
        model = self.trainer.train_model(entry, self.all_rows, self.train_y)
        cohorts = self.test.cohorts
        test_predictions = [
            _predict_classes(model, self.test.X[cohorts == index], index)
            for index in np.unique(cohorts)
        ]
        return self._compute_metrics(
            model.fit.held_out > 0,
            concatenate_in_sample_order(test_predictions, cohorts),
            _get_selected_mask(model),
        )

    def _evaluate_cohort(self, entry: MethodConfig, cohort: int) -> list[float]:
        """Train on one cohort and, as in the paper, score all three without merging them."""
        in_cohort = self.train.cohorts == cohort
        class_counts = np.bincount(self.train_y[in_cohort], minlength=2)
        if class_counts.min() < 2:  # too few to tune: predict the majority class, with no genes
            majority = np.full(len(in_cohort), class_counts.argmax())
            is_selected = np.zeros(len(self.train.effects), bool)
            return self._compute_metrics(majority, majority, is_selected)
        model = self.trainer.train_model(entry, in_cohort, self.train_y)
        predictions, test_predictions = (
            _predict_classes(model, dataset.X, 0) for dataset in (self.train, self.test)
        )
        predictions[in_cohort] = model.fit.held_out > 0
        return self._compute_metrics(predictions, test_predictions, _get_selected_mask(model))

    def _compute_metrics(
        self, held_out_predictions: Array, test_predictions: Array, is_selected: Mask
    ) -> list[float]:
        return [
            float(np.mean(held_out_predictions == self.train_y)),
            float(np.mean(test_predictions == self.test_y)),
            *compute_selection_metrics(is_selected, self.train.effects != 0),
        ]


def _predict_classes(model: method.TrainedModel, X: Floats, cohort_index: int) -> Mask:
    """Classify `X` (samples, genes) as samples of the model's training cohort `cohort_index`.

    Sample quality control is skipped: simulated values are complete, and all must be classified.
    """
    predictor = model.predictor
    aligned = predictor.aligner.align_samples(X, cohort_index)
    scores = predictor.scorer.compute_scores(aligned.Z, aligned.cohort)
    return predictor.calibrator.calibrate_scores(scores, aligned) > 0


def _get_selected_mask(model: method.TrainedModel) -> Mask:
    scorer = model.predictor.scorer
    slopes = scorer.slopes if isinstance(scorer, LinearScorer) else scorer.importance[None]
    return np.count_nonzero(slopes[: max(len(slopes) - 1, 1)], axis=0) > 0


def compute_selection_metrics(is_selected: Mask, is_causal: Mask) -> tuple[float, float, float]:
    """Return Youden's index, the false discovery rate and the size of a gene selection."""
    selected_count = int(is_selected.sum())
    return (
        is_selected[is_causal].mean() - is_selected[~is_causal].mean(),
        is_selected[~is_causal].sum() / max(selected_count, 1),
        selected_count,
    )


def compute_mean_and_standard_error(
    table: pd.DataFrame, by: list[str], metrics: list[str]
) -> pd.DataFrame:
    """Return the replicate count, and the mean and standard error of `metrics`, per `by` group."""
    groups = table.groupby(by, sort=False)
    columns = {"replicates": groups[metrics[0]].count()}
    for metric in metrics:
        columns |= {metric: groups[metric].mean(), f"{metric}_se": groups[metric].sem()}
    return pd.DataFrame(columns).reset_index()


def summarise_simulation(blocks: Iterable[pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Return the summary, per-replicate and timing tables of the replicate `blocks`."""
    replicates = pd.concat(blocks)
    replicates = pd.concat(table for _, table in replicates.groupby("labels", sort=False))
    cells, fits = [*CELL_COLUMNS, "method"], replicates[replicates["method"] != "views"]
    return {
        "summary": compute_mean_and_standard_error(fits, cells, [*METRIC_NAMES, "majority"]),
        "replicates": fits.drop(columns="seconds"),
        "timings": compute_mean_and_standard_error(replicates, cells, ["seconds"]),
    }
