"""Conversion of a model's probabilities to another population."""

from dataclasses import replace

from sigmeta.model.predictor import Predictor
from sigmeta.outcomes import BinaryOutcome
from sigmeta.utils.errors import InputError


def apply_prevalence(model: Predictor, prevalence: float | None) -> Predictor:
    """Return `model` with probabilities for `prevalence`, or unchanged if that is None.

    Its calls do not change.
    """
    if prevalence is None:
        return model
    if not isinstance(model.outcome, BinaryOutcome):
        raise InputError(
            f"`prevalence` (--prevalence) applies to two classes, and the model's outcome is "
            f"'{model.outcome.kind}'. Remove it."
        )
    if not 0 < prevalence < 1:
        raise InputError(
            f"`prevalence` (--prevalence) is {prevalence:g}, but must be a fraction between 0 and "
            "1. For 5%, give 0.05."
        )
    return replace(model, outcome=replace(model.outcome, prevalence=float(prevalence)))
