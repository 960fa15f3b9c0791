"""The config of one study: its cohorts, methods and evaluation."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from math import ceil
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, StringConstraints, field_validator, model_validator

from sigmeta.config.base import Name, OneOrMore, Section
from sigmeta.config.cohort import CohortConfig
from sigmeta.config.follow_up import FollowUp, Subgroup
from sigmeta.config.methods import METHODS, MethodConfig, MethodEntry
from sigmeta.config.outcome import DecisionSettings, OutcomeConfig, require_supported_options
from sigmeta.utils.files import strip_compression_suffix

ViewName = Literal["zscore", "combat", "xpn", "mrs", "dwd", "quantile"]
Tuning = Literal["calibrated", "deviance", "accuracy"]
ASSAY_METHOD_KEY = "assay"
_MAX_REFERENCE_COUNT = 20  # reference genes of an assay
_DEFAULT_REPEATED_SPLIT_COUNT = 100
_ASSUMED_SPLIT_COUNT = 16  # for schemes whose split count depends on the patients
_MAX_DEFAULT_JOB_COUNT = 32


def require_distinct(names: Iterable[str], plural_noun: str, fix_hint: str) -> None:
    """Raise a ValueError if `names` has a duplicate.

    The comparison ignores case, because such names collide on some file systems. `plural_noun`
    (such as "cohorts") and `fix_hint` are for the message.
    """
    for name, count in Counter(name.casefold() for name in names).items():
        if count > 1:
            raise ValueError(f"{count} {plural_noun} are named '{name}'. {fix_hint}")


def get_signature_name(path: str) -> str:
    """Return the name that output tables use for the signature file at `path`."""
    return Path(strip_compression_suffix(path)).stem


def require_outcome_support(methods: list[MethodConfig], outcome_kind: str) -> None:
    """Raise a ValueError if one of `methods` has no estimator for `outcome_kind`."""
    for entry in methods:
        if outcome_kind not in entry.method.estimators:
            supported_names = ", ".join(
                name for name, method in METHODS.items() if outcome_kind in method.estimators
            )
            raise ValueError(
                f"'{entry.name}' cannot take {outcome_kind}. Set `methods` from: {supported_names}."
            )


class Fitting(Section):
    """The settings shared by all methods of a study. `SignatureModel` documents each key."""

    views: Annotated[OneOrMore[ViewName], Field(min_length=1)] = ["zscore", "combat", "xpn"]
    alignment: Literal["ranks", "centre"] = "ranks"
    tuning: Tuning = "calibrated"
    tuning_folds: int = Field(5, ge=2)
    cutoff: Literal["held_out", "training", "model"] = "held_out"
    lambda1_count: int = Field(30, ge=2, le=1000)
    max_genes: int | None = Field(200, ge=1)
    methods: Annotated[OneOrMore[MethodEntry], Field(min_length=1)] = [
        MethodConfig(name="da_dsl_l2")
    ]

    @model_validator(mode="after")
    def _check_distinct_names(self) -> Self:
        require_distinct(self.method_keys, "methods", "Give each a `label` that is unique.")
        require_distinct(self.views, "views", "List each once.")
        return self

    @property
    def stops_early(self) -> bool:
        """Whether tuning may skip the end of a path. A study reports its complete tuning curves."""
        return False

    @property
    def method_keys(self) -> list[str]:
        """The name of each method in tables and paths."""
        return [method.key for method in self.methods]

    @property
    def required_views(self) -> list[str]:
        """The views that at least one method requires, in order of first use."""
        views = (
            view
            for entry in self.methods
            for view in entry.method.get_required_views([*self.views])
        )
        return list(dict.fromkeys(views))


class Evaluation(Section):
    """The `evaluation` section: which samples are held out to estimate performance."""

    scheme: Literal["folds", "leave_one_out", "leave_pair_out", "repeated_splits", "none"] = "folds"
    folds: int = Field(5, ge=2, le=1000)
    repeats: int | None = Field(None, ge=1, le=10_000)
    test_fraction: float = Field(1 / 3, gt=0, lt=1)
    leave_one_cohort_out: bool = True
    permutations: int = Field(0, ge=0, le=10_000)
    panel_sizes: OneOrMore[Annotated[int, Field(ge=1)]] = [5, 10, 20, 50, 100]
    jobs: int | None = Field(None, ge=1, le=1000)

    @property
    def splitting(self) -> Evaluation:
        """A copy with only the settings that determine the splits."""
        return self.model_copy(update={"permutations": 0, "panel_sizes": [], "jobs": None})

    @property
    def round_count(self) -> int:
        """`repeats`, or its default for the `scheme`."""
        return self.repeats or (
            _DEFAULT_REPEATED_SPLIT_COUNT if self.scheme == "repeated_splits" else 1
        )


class Assay(Section):
    """The `assay` section: a laboratory test of a small gene panel."""

    genes: int = Field(12, ge=1, le=200)
    references: (
        Annotated[int, Field(ge=1, le=_MAX_REFERENCE_COUNT)]
        | Annotated[OneOrMore[str], Field(min_length=1)]
    ) = 3
    substitute: OneOrMore[str] = []

    @field_validator("references", mode="before")
    @classmethod
    def _parse_reference_count(cls, value: Any) -> Any:
        if not str(value).lstrip("-").isdigit():
            return value
        if not 1 <= int(value) <= _MAX_REFERENCE_COUNT:
            raise ValueError(
                f"found {value}; expected a count from 1 to {_MAX_REFERENCE_COUNT}, "
                "or a list of genes."
            )
        return int(value)


class StudyVariables(Section):
    """The keys that name a study and define its outcome and predictor variables."""

    name: Name
    classes: list[Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]] = []
    collapse: Literal["mean", "none"] = "mean"
    genes: str | None = None
    covariates: OneOrMore[str] = []
    signatures: OneOrMore[str] = []
    times: OneOrMore[Annotated[float, Field(gt=0)]] = []


# Pydantic orders fields from the last base to the first, and written configs follow that order.
class StudyConfig(DecisionSettings, StudyVariables, Fitting):
    """One entry of `studies`. config/README.md documents each key."""

    assay: Assay | None = None
    stand_in_for: str | None = None
    evaluation: Evaluation = Evaluation()
    cohorts: list[CohortConfig] = Field(min_length=1)
    gene_sets: OneOrMore[str] = []
    follow_up: FollowUp = FollowUp()
    subgroup: Subgroup | None = None

    @model_validator(mode="after")
    def _check_key_consistency(self) -> Self:
        if self.name.casefold() in {"papers", "simulation", "synthetic"}:
            raise ValueError(
                f"`name` is '{self.name}', but results/{self.name} is reserved. Rename the study."
            )
        if len(self.classes) == 1:
            raise ValueError(
                f"`classes` has only '{self.classes[0]}'. "
                "List two or more classes, as in [normal, tumour]."
            )
        options = {
            "tuning: accuracy": self.tuning == "accuracy",
            "subgroup": self.subgroup,
            "times": self.times,
            **self.get_decision_fields(),
        }
        require_supported_options(filter(options.get, options), self.outcome.kind)
        if self.evaluation.permutations and self.evaluation.scheme == "none":
            raise ValueError(
                f"`permutations` is {self.evaluation.permutations}, which needs cross-validation, "
                "but `scheme` is none. Choose another `scheme`, or remove `permutations`."
            )
        require_distinct(self.classes, "classes", "List each once.")
        require_distinct((entry.name for entry in self.cohorts), "cohorts", "Rename one.")
        require_distinct(["all", *self.get_cohort_names()], "cohorts or pooled rows", "Rename one.")
        if not self.get_cohort_names("train"):
            raise ValueError("every cohort has `role: validation`. Leave at least one to train on.")
        for entry, outcome in self.cohort_entries.values():
            outcome.check_cohort(entry)
        require_outcome_support(self.methods, self.outcome.kind)
        require_distinct(self.covariates, "covariates", "List each once.")
        for entry in self.cohorts:
            for name in entry.covariates.keys() - set(self.covariates):
                raise ValueError(
                    f"cohort '{entry.name}' has '{name}' under `covariates`, but the study does "
                    "not. Add it to the study's `covariates`."
                )
        combined_keys = [f"{key}_combined" for key in self.method_keys if self.covariates]
        names = [
            *self.scored_method_keys,
            *combined_keys,
            *map(get_signature_name, self.signatures),
        ]
        require_distinct(names, "methods or signatures", "Rename one.")
        return self

    @property
    def outcome(self) -> OutcomeConfig:
        """The outcome that `classes`, `times` and the cohorts' keys describe."""
        outcome = OutcomeConfig.build_from_keys(self.classes, self.cohorts, self.times)
        return replace(outcome, **self.get_decision_fields())

    @property
    def cohort_entries(self) -> dict[str, tuple[CohortConfig, OutcomeConfig]]:
        """Each cohort entry to load and its outcome, by name.

        The keys of follow-up and subgroup cohorts start with an underscore.
        """
        # Loading does not depend on these, so that editing them reloads no cohort.
        outcome = replace(self.outcome, operating_point=None, prevalence=None)
        entries = {entry.name: (entry, outcome) for entry in self.cohorts}
        if survival := self.follow_up.survival:
            entries["_survival"] = survival, OutcomeConfig("survival")
        if grade := self.follow_up.grade:
            entries["_grade"] = grade, OutcomeConfig.build_from_classes(grade.levels)
        if self.subgroup and self.subgroup.validation:
            entries["_subgroup"] = self.subgroup.validation, outcome
        return entries

    @property
    def scored_method_keys(self) -> list[str]:
        """The keys of all methods in the output tables, including the assay."""
        return [*self.method_keys, *[ASSAY_METHOD_KEY] * bool(self.assay)]

    @property
    def follow_up_analyses(self) -> list[str]:
        """The names of the configured follow-up analyses, including the subgroup analysis."""
        return [*self.follow_up.analyses, *["subgroup"] * bool(self.subgroup)]

    def get_cohort_names(self, role: str | None = None) -> list[str]:
        """Return the names of the cohorts with `role`, or of all cohorts if it is None."""
        entries = [entry for entry in self.cohorts if role in {None, entry.role}]
        return [name for entry in entries for name in entry.cohort_names]

    @property
    def fitting(self) -> Fitting:
        """The settings that the fits depend on."""
        return Fitting(**{key: getattr(self, key) for key in Fitting.model_fields})

    def get_fitting_options(self, key: str) -> dict[str, Any]:
        """Return the `Engine` arguments that fit only `key`, one of `scored_method_keys`."""
        methods = [entry for entry in self.methods if entry.key == key]
        return {
            "fitting": self.fitting.model_copy(update={"methods": methods}),
            "panel_sizes": self.panel_sizes if key == self.methods[0].key else None,
            "assay": None if methods else self.assay,
        }

    @property
    def fit_cohorts(self) -> list[CohortConfig]:
        """The entries that fits depend on: the training cohorts, and any that `genes` names."""
        gene_source_entries = [
            entry
            for entry in self.cohorts
            if entry.role != "train" and self.genes in (entry.name, *entry.cohort_names)
        ]
        return [entry for entry in self.cohorts if entry.role == "train"] + gene_source_entries

    @property
    def ordered_cohorts(self) -> list[CohortConfig]:
        """All entries, with `fit_cohorts` first.

        A row index therefore denotes the same sample whether or not the other cohorts are loaded.
        """
        return [
            *self.fit_cohorts,
            *(entry for entry in self.cohorts if entry not in self.fit_cohorts),
        ]

    @property
    def panel_sizes(self) -> list[int]:
        """The `max_genes` values of the first method's refits; none if its penalties are fixed."""
        fixed_penalties = self.methods[0].lambda1 or self.methods[0].threshold
        return [] if fixed_penalties else sorted(set(self.evaluation.panel_sizes))

    @property
    def gene_file(self) -> str | None:
        """The path in `genes`, or None if it is unset or names a cohort."""
        cohort_names = {*self.get_cohort_names(), *(entry.name for entry in self.cohorts)}
        return None if self.genes in cohort_names else self.genes

    @property
    def _cohort_split_count(self) -> int:
        """The maximum number of leave-one-cohort-out splits."""
        cohort_count = len(self.get_cohort_names("train"))
        return cohort_count if self.evaluation.leave_one_cohort_out and cohort_count > 1 else 0

    @property
    def job_count(self) -> int:
        """The number of jobs that share the held-out splits. It affects no result."""
        plan = self.evaluation
        split_counts = {
            "folds": plan.folds * plan.round_count,
            "repeated_splits": plan.round_count,
            "none": 0,
        }
        split_count = split_counts.get(plan.scheme, _ASSUMED_SPLIT_COUNT) + self._cohort_split_count
        # Each job loads and ranks the samples, so the default grows only as the square root of the
        # split count. It is rounded up to an even number, as core counts are even.
        return min(
            plan.jobs or min(2 * ceil(split_count**0.5 / 2), _MAX_DEFAULT_JOB_COUNT), split_count
        )
