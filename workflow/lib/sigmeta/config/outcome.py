"""The outcome that a study's keys describe, and the cohort keys that each kind requires."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from pydantic import field_validator, model_validator

from sigmeta.config.base import Section, format_suggestion
from sigmeta.config.cohort import CohortConfig

SURVIVAL_GROUPS = ("censored", "event")
_OPTIONS_BY_KIND = {
    "two classes": {"tuning: accuracy", "subgroup", "operating_point", "prevalence"},
    "several classes": {"tuning: accuracy"},
    "survival": {"times"},
    "continuous": set[str](),
}


@dataclass(frozen=True)
class OperatingPoint:
    """The sensitivity or specificity that the cut-off between two classes is chosen for."""

    metric: str  # "sensitivity" or "specificity"
    rate: float


def _require_fraction(value: float | None) -> float | None:
    if value is not None and not 0 < value < 1:
        raise ValueError(
            f"found {value:g}; expected a fraction between 0 and 1. For 90%, give 0.9."
        )
    return value


class OperatingPointSection(Section):
    """The `operating_point` section."""

    sensitivity: float | None = None
    specificity: float | None = None

    _check_fractions = field_validator("sensitivity", "specificity")(_require_fraction)

    @model_validator(mode="after")
    def _require_one_rate(self) -> Self:
        if (self.sensitivity is None) == (self.specificity is None):
            raise ValueError(
                "one cut-off fixes one rate. Give either `sensitivity` or `specificity`, as in "
                "{sensitivity: 0.9}."
            )
        return self


class DecisionSettings(Section):
    """The keys that turn a two-class score into a call and a probability."""

    operating_point: OperatingPointSection | None = None
    prevalence: float | None = None

    _check_fraction = field_validator("prevalence")(_require_fraction)

    def get_decision_fields(self) -> dict[str, Any]:
        """Return the keys that are set, as fields of `OutcomeConfig` and `BinaryOutcome`."""
        fields: dict[str, Any] = {"prevalence": self.prevalence}
        if self.operating_point:
            [(metric, rate)] = self.operating_point.model_dump(exclude_none=True).items()
            fields["operating_point"] = OperatingPoint(metric, rate)
        return {name: value for name, value in fields.items() if value}


@dataclass(frozen=True)
class OutcomeConfig:
    """The description from which `sigmeta.outcomes.make_outcome` builds an outcome.

    `kind` is a key of `_OPTIONS_BY_KIND`.
    """

    kind: str
    classes: tuple[str, ...] = ()
    times: tuple[float, ...] = ()
    operating_point: OperatingPoint | None = None
    prevalence: float | None = None

    @classmethod
    def build_from_classes(cls, classes: Sequence[str]) -> Self:
        """Return the binary or multiclass outcome with `classes`."""
        return cls("two classes" if len(classes) <= 2 else "several classes", tuple(classes))

    @classmethod
    def build_from_keys(
        cls, classes: Sequence[str], cohorts: Sequence[CohortConfig], times: Sequence[float] = ()
    ) -> Self:
        """Infer the outcome from a study's keys. With no `classes` or `value_field`: survival."""
        if classes:
            return cls.build_from_classes(classes)
        if any(cohort.value_field for cohort in cohorts):
            return cls("continuous")
        return cls("survival", times=tuple(times))

    def check_cohort(self, cohort: CohortConfig) -> None:
        """Raise a ValueError if the keys of `cohort` describe another kind of outcome."""
        if self.kind == "continuous":
            if not cohort.value_field:
                raise ValueError(
                    f"cohort '{cohort.name}' has no `value_field`, as others do. Add it."
                )
        elif self.kind == "survival":
            if not cohort.time_field:
                raise ValueError(
                    f"cohort '{cohort.name}' has no outcome. Give the study `classes`, as in "
                    "[normal, tumour]. Or give every cohort a `time_field` and an `event_field` "
                    "for survival, or a `value_field` for a continuous outcome."
                )
            _check_class_names(cohort, SURVIVAL_GROUPS)
        else:
            other_kinds = {"time_field": "survival", "value_field": "a continuous outcome"}
            for key, kind in other_kinds.items():
                if getattr(cohort, key):
                    raise ValueError(
                        f"cohort '{cohort.name}' has a `{key}`. For {kind}, remove `classes`."
                    )
            _check_class_names(cohort, self.classes)


def require_supported_options(options: Iterable[str], kind: str) -> None:
    """Raise ValueError if one of the outcome-specific `options` does not apply to `kind`."""
    for option in sorted(set(options) - _OPTIONS_BY_KIND[kind]):
        raise ValueError(f"`{option}` does not apply to the outcome '{kind}'. Remove it.")


def _check_class_names(cohort: CohortConfig, classes: tuple[str, ...]) -> None:
    for name in (cohort.labels.keys() | cohort.expect.keys()) - set(classes):
        raise ValueError(
            f"cohort '{cohort.name}' names the unknown class '{name}'. "
            f"{format_suggestion(name, [*classes])}"
        )
