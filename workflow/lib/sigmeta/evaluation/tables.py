"""Aggregation of per-split results into a study's tables."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from sigmeta.cohorts.study import Study
from sigmeta.evaluation.published import (
    collect_published_predictions,
    tabulate_published_performance,
)
from sigmeta.evaluation.splits import FINAL_SPLIT_NAME, Split
from sigmeta.model.predictor import Predictor, get_score_columns
from sigmeta.outcomes import Outcome
from sigmeta.outcomes.base import OutcomeEvaluator
from sigmeta.utils.arrays import Floats

EVALUATIONS = ["training", "cv", "leave_one_cohort_out", "test", "validation"]
EVALUATION_PRIORITY = ["validation", "leave_one_cohort_out", "test", "cv"]  # strongest first
_INTERNAL_COLUMNS = ["patient", "split", "genes", "scored", "called"]


@dataclass(frozen=True)
class SplitResult:
    """The predictions and signature of one method on one split."""

    method: str
    split: str
    predictions: pd.DataFrame  # indexed by the study's rows
    signature: pd.DataFrame | None  # None if the split could not be fitted
    tuning: pd.DataFrame
    predictor: Predictor | None  # of the final split only
    max_genes: int | None = None  # set if the result is a point on the panel size curve
    variant: str = ""  # "clinical" or "combined", if it takes covariates
    random_scores: dict[int, Floats] = field(default_factory=dict)  # by the study's row
    assay: pd.DataFrame | None = None  # genes and weights, if the method is the assay


@dataclass(frozen=True)
class ResultTables:
    """The prediction, performance, signature, selection and tuning tables of a study."""

    rows: pd.DataFrame  # all predictions, including unscored rows and _INTERNAL_COLUMNS
    performance: pd.DataFrame
    signature: pd.DataFrame
    selection: pd.DataFrame
    tuning: pd.DataFrame
    call_columns: list[str]  # the columns that are undefined in a row where `called` is False
    published_rows: pd.DataFrame  # as `rows`, for the published signatures
    published_performance: pd.DataFrame

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """The rows that were scored."""
        return self.rows[self.rows["scored"]]

    @property
    def public_predictions(self) -> pd.DataFrame:
        """The table predictions.tsv: no internal columns, and no calls in uncalled rows."""
        rows = self.rows
        if len(self.published_rows):
            rows = pd.concat([rows, self.published_rows])
            rows["note"] = rows.pop("note")  # after any score columns that were added
        return rows.drop(columns=_INTERNAL_COLUMNS).assign(
            **{name: rows[name].where(rows["called"]) for name in self.call_columns}
        )

    @property
    def public_performance(self) -> pd.DataFrame:
        """The table performance.tsv: the methods, and then the published signatures."""
        if not len(self.published_performance):
            return self.performance
        return pd.concat([self.performance, self.published_performance], ignore_index=True)


def gather_tables(
    results: Sequence[SplitResult],
    study: Study,
    splits: list[Split],
    methods: list[str],
    outcome: Outcome,
) -> ResultTables:
    """Combine `results` into tables, in the order of `methods`."""
    results = sorted(results, key=lambda result: methods.index(result.method))
    final_results = [result for result in results if result.split == FINAL_SPLIT_NAME]
    predictions = collect_predictions(results, study, splits, methods)
    published_rows = collect_published_predictions(
        predictions[predictions["scored"] & (predictions["method"] == methods[0])],
        study.published,
        outcome,
    )
    return ResultTables(
        predictions,
        tabulate_performance(predictions, outcome),
        _concatenate_by_method({result.method: result.signature for result in final_results}),
        _tabulate_selection_frequency(results),
        _concatenate_by_method({result.method: result.tuning for result in final_results}),
        outcome.prediction_columns,
        published_rows,
        tabulate_published_performance(published_rows, outcome),
    )


def collect_models(results: Sequence[SplitResult]) -> dict[str, Predictor]:
    """Return the models to save, by name."""
    return {
        "_".join(filter(None, [result.method, result.variant])): result.predictor
        for result in results
        if result.predictor
    }


def tabulate_performance(predictions: pd.DataFrame, outcome: OutcomeEvaluator) -> pd.DataFrame:
    """Return a row for each method, evaluation and cohort, and a pooled row named `all`.

    `n` counts the samples that were scored.
    """
    rows, interval_columns = (
        [],
        [outcome.primary_metric + suffix for suffix in ("", "_low", "_high")],
    )
    for (method, evaluation), pooled in predictions.groupby(["method", "evaluation"], sort=False):
        for cohort, group in [*pooled.groupby("cohort", sort=False), ("all", pooled)]:
            keys = {"method": method, "evaluation": evaluation, "cohort": cohort}
            gene_count, group = (
                group.groupby("split")["genes"].first().mean(),
                group[group["scored"]],
            )
            metrics = (
                outcome.compute_metrics(group)
                if len(group)
                else dict.fromkeys(interval_columns, np.nan)
            )
            if not group["called"].all():
                metrics = {name: metrics[name] for name in interval_columns}
            rows.append({**keys, "n": group.index.nunique(), **metrics, "genes": gene_count})
    table = pd.DataFrame(rows)
    return table[[*table.columns.drop("genes"), "genes"]]


def select_strongest_evaluation(table: pd.DataFrame) -> pd.DataFrame:
    """Return each cohort's rows of one method's `table`, from its strongest held-out evaluation."""
    ranks = (
        table["evaluation"]
        .map({name: i for i, name in enumerate(EVALUATION_PRIORITY)})
        .astype(float)
    )
    return table[ranks == ranks.groupby(table["cohort"].to_numpy()).transform("min")]


def tabulate_confusion(predictions: pd.DataFrame) -> pd.DataFrame:
    """Count each pair of true and predicted class. The table is empty for survival."""
    keys = ["method", "evaluation", "label", "predicted"]
    return (
        predictions.reindex(columns=keys).groupby(keys, sort=False).size().reset_index(name="count")
    )


def collect_predictions(
    results: Sequence[SplitResult], study: Study, splits: list[Split], methods: list[str]
) -> pd.DataFrame:
    """Return predictions with true outcomes, in an order that does not depend on job assignment."""
    split_indices, outcome = (
        {split.name: index for index, split in enumerate(splits)},
        study.outcome,
    )
    results = sorted(results, key=lambda result: split_indices[result.split])
    table = pd.concat(
        result.predictions.assign(
            method=result.method,
            split=result.split,
            genes=np.nan if result.signature is None else len(result.signature),
        )
        for result in results
    )
    prediction_columns = [
        *outcome.prediction_columns,
        *table.columns.intersection(get_score_columns(outcome)),
        "note",
    ]
    table = table.reindex(columns=table.columns.union(prediction_columns, sort=False))
    called = table["called"].ne(False) if "called" in table else True
    table = table.assign(scored=table[prediction_columns[0]].notna(), called=called).join(
        study.samples
    )
    # A sample whose patient or duplicate was trained on cannot be scored.
    is_training_patient = table["patient"].isin(
        study.samples["patient"].iloc[study.get_role_rows("train")]
    )
    table = table[~(is_training_patient & (table["role"] != "train"))]

    sort_keys = (
        table.index,
        table["evaluation"].map(EVALUATIONS.index),
        table["method"].map(methods.index),
    )
    table = table.iloc[np.lexsort(sort_keys)]
    return table[
        [
            "method",
            "evaluation",
            "cohort",
            "sample",
            *outcome.truth_columns,
            *prediction_columns,
            *_INTERNAL_COLUMNS,
        ]
    ]


def _tabulate_selection_frequency(results: Sequence[SplitResult]) -> pd.DataFrame:
    """Return the fraction of held-out splits that selected each gene."""
    tables = {}
    for method in dict.fromkeys(result.method for result in results):
        signatures = [
            r.signature for r in results if r.method == method and r.split != FINAL_SPLIT_NAME
        ]
        refits = [signature["gene"] for signature in signatures if signature is not None]
        selected_genes = pd.Series(
            [gene for genes in refits for gene in genes], name="gene", dtype=str
        )
        counts = (
            selected_genes.value_counts().sort_index().sort_values(ascending=False, kind="stable")
        )
        tables[method] = (counts / len(refits)).rename("share_of_splits").reset_index()
    return _concatenate_by_method(tables)


def _concatenate_by_method(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Stack `tables` under a leading column `method`."""
    # A table without columns would convert the other tables' integers to floats.
    tables = {method: table for method, table in tables.items() if len(table.columns)}
    if not tables:
        return pd.DataFrame(columns=["method"], dtype=str)
    return pd.concat(tables, names=["method"]).reset_index("method").reset_index(drop=True)
