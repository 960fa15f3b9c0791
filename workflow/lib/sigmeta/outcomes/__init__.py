"""The outcome types. Each implements its own parsing, strata, calibration and metrics."""

import re
from collections.abc import Iterable, Sequence

from sigmeta.config.outcome import OutcomeConfig
from sigmeta.outcomes.base import (
    Outcome,
    get_interval_arguments,
    get_sample_strata,
    require_trainable,
)
from sigmeta.outcomes.binary import BinaryOutcome
from sigmeta.outcomes.continuous import Continuous
from sigmeta.outcomes.multiclass import MulticlassOutcome
from sigmeta.outcomes.survival import Survival

__all__ = [
    "BinaryOutcome",
    "Continuous",
    "MulticlassOutcome",
    "Outcome",
    "Survival",
    "get_interval_arguments",
    "get_sample_strata",
    "is_prediction_table",
    "make_class_outcome",
    "make_outcome",
    "require_trainable",
]


def make_outcome(config: OutcomeConfig) -> Outcome:
    """Return the outcome that a study's keys describe."""
    if config.kind == BinaryOutcome.kind:
        return BinaryOutcome(
            config.classes, operating_point=config.operating_point, prevalence=config.prevalence
        )
    if config.classes:
        return make_class_outcome(config.classes)
    return Continuous() if config.kind == Continuous.kind else Survival(config.times)


def make_class_outcome(classes: Sequence[str]) -> Outcome:
    """Return the binary or multiclass outcome of `classes`."""
    return BinaryOutcome(tuple(classes)) if len(classes) <= 2 else MulticlassOutcome(tuple(classes))


def is_prediction_table(header: list[str], rows: Iterable[list[str]]) -> bool:
    """Return whether a table has only columns that `sigmeta predict` writes, and no outcome."""
    classes = [name.removeprefix("probability_") for name in header if "probability_" in name]
    header = [
        name for name in header if not re.fullmatch(r"risk_by_[\d.]+(_[a-z]+)*|score(_.+)?", name)
    ]
    for outcome in (Survival(), Continuous(), make_class_outcome(classes or ["", ""])):
        leading_columns = ["sample", *outcome.truth_columns, outcome.prediction_columns[0]]
        if header[: len(leading_columns)] == leading_columns and set(header) <= {
            *leading_columns,
            *outcome.prediction_columns,
            "note",
        }:
            return not any(any(row[1 : 1 + len(outcome.truth_columns)]) for row in rows)
    return False
