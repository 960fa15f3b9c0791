"""The table of methods, and the settings that a config may give one."""

from dataclasses import dataclass, field
from enum import Enum
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from sigmeta.config.base import Name, OneOrMore, Section, format_suggestion

# With fewer genes, one probe that fails on a new platform degrades the score too much, and tuning
# folds cannot detect that risk.
MIN_GENE_COUNT = 40
# For fits with little per-gene shrinkage or a single cohort, in which more genes add noise.
_MIN_SPARSE_GENE_COUNT = 10
_MIN_PATIENTS_PER_GENE = 4  # with no ridge, a fit interpolates as this ratio approaches 1


class Layout(Enum):
    """The way in which a method combines several cohorts."""

    SEPARATE = "a model for each cohort"
    MERGED = "one model on the merged cohorts"
    GENE_UNITS = "one model on the merged cohorts, in each gene's own units"
    COHORT_BLOCKS = "one model with cohorts as blocks"
    VIEW_BLOCKS = "one model with views as blocks"


@dataclass(frozen=True)
class Method:
    """A row of `METHODS`: a method's estimators, settings and tuning rules."""

    title: str
    source: str  # the citation
    layout: Layout
    estimators: dict[str, str]  # by kind of outcome: module and class within sigmeta.estimators
    settings: tuple[str, ...]  # those that a config may set
    fixed_settings: dict[str, Any] = field(default_factory=dict)  # constant estimator arguments
    has_ridge: bool = False  # whether lambda2 is the weight of a ridge penalty
    # `tuning: calibrated` selects fewer genes only if their held-out cost is significantly lower.
    min_gene_count: int = MIN_GENE_COUNT
    averages_folds: bool = False  # whether `tuning: calibrated` averages the tuning folds' fits

    @property
    def can_interpolate(self) -> bool:
        """Whether it is a lasso-type path without ridge, which can fit training data exactly."""
        return "lambda1" in self.settings and not self.has_ridge

    def get_min_gene_count(self, patient_count: int) -> int:
        """Return `min_gene_count`, lowered where that many genes would overfit the patients."""
        if not self.can_interpolate:
            return self.min_gene_count
        supported_count = max(patient_count // _MIN_PATIENTS_PER_GENE, _MIN_SPARSE_GENE_COUNT)
        return min(self.min_gene_count, supported_count)

    def get_required_views(self, configured_views: list[str]) -> list[str]:
        """Return the views that the method trains on, given the study's `configured_views`."""
        if self.layout is Layout.VIEW_BLOCKS:
            return configured_views
        return ["zscore" if self.layout in {Layout.SEPARATE, Layout.COHORT_BLOCKS} else "combat"]


_ONE_PENALTY_SETTINGS = ("lambda1", "lambda1_count", "max_genes")
_TWO_PENALTY_SETTINGS = (*_ONE_PENALTY_SETTINGS, "lambda2")
_DATA_SHARED_ESTIMATORS = {
    "two classes": "data_shared.DataSharedLogisticCV",
    "several classes": "data_shared.DataSharedMultinomialCV",
    "survival": "data_shared.DataSharedCoxCV",
    "continuous": "data_shared.DataSharedRegressionCV",
}
_HALF_RIDGE_ESTIMATORS = {"two classes": "penalised_logistic.HalfRidgeLogisticCV"}
_LASSO_SOURCE, _ELASTIC_NET_SOURCE, _HLR_SOURCE = (
    "Tibshirani 1996",
    "Zou and Hastie 2005",
    "Huang et al. 2016",
)
_NO_RIDGE = {"lambda2": [0.0]}

METHODS = {
    "lasso": Method(
        "Lasso",
        _LASSO_SOURCE,
        Layout.SEPARATE,
        _DATA_SHARED_ESTIMATORS,
        _ONE_PENALTY_SETTINGS,
        _NO_RIDGE,
        min_gene_count=_MIN_SPARSE_GENE_COUNT,
    ),
    "m_lasso": Method(
        "M-Lasso",
        _LASSO_SOURCE,
        Layout.MERGED,
        _DATA_SHARED_ESTIMATORS,
        _ONE_PENALTY_SETTINGS,
        _NO_RIDGE,
    ),
    "elastic_net": Method(
        "Elastic Net",
        _ELASTIC_NET_SOURCE,
        Layout.SEPARATE,
        _DATA_SHARED_ESTIMATORS,
        _TWO_PENALTY_SETTINGS,
        has_ridge=True,
    ),
    "m_elastic_net": Method(
        "M-Elastic Net",
        _ELASTIC_NET_SOURCE,
        Layout.MERGED,
        _DATA_SHARED_ESTIMATORS,
        _TWO_PENALTY_SETTINGS,
        has_ridge=True,
    ),
    "hlr": Method(
        "HLR",
        _HLR_SOURCE,
        Layout.SEPARATE,
        _HALF_RIDGE_ESTIMATORS,
        _TWO_PENALTY_SETTINGS,
        has_ridge=True,
    ),
    "m_hlr": Method(
        "M-HLR",
        _HLR_SOURCE,
        Layout.MERGED,
        _HALF_RIDGE_ESTIMATORS,
        _TWO_PENALTY_SETTINGS,
        has_ridge=True,
    ),
    "sgl": Method(
        "SGL",
        "Simon et al. 2013",
        Layout.COHORT_BLOCKS,
        {"two classes": "penalised_logistic.SparseGroupLogisticCV"},
        _TWO_PENALTY_SETTINGS,
        min_gene_count=_MIN_SPARSE_GENE_COUNT,
    ),
    "meta_lasso": Method(
        "Meta-Lasso",
        "Li et al. 2014",
        Layout.COHORT_BLOCKS,
        {"two classes": "penalised_logistic.MetaLassoLogisticCV"},
        _TWO_PENALTY_SETTINGS,
        min_gene_count=_MIN_SPARSE_GENE_COUNT,
    ),
    "dsl": Method(
        "DSL",
        "Gross and Tibshirani 2016",
        Layout.COHORT_BLOCKS,
        _DATA_SHARED_ESTIMATORS,
        _ONE_PENALTY_SETTINGS,
        _NO_RIDGE,
    ),
    "da_dsl_l2": Method(
        "DA-DSL-L2",
        "Huang et al. 2022",
        Layout.VIEW_BLOCKS,
        _DATA_SHARED_ESTIMATORS,
        _TWO_PENALTY_SETTINGS,
        has_ridge=True,
    ),
}
PAPER_METHOD_NAMES = list(METHODS)
METHODS |= {
    "stable_da_dsl_l2": Method(
        "Stable DA-DSL-L2",
        "Huang et al. 2022, with stability selection and correlated partners",
        Layout.VIEW_BLOCKS,
        {"two classes": "stable.StableDataSharedLogisticCV"},
        _TWO_PENALTY_SETTINGS,
        has_ridge=True,
    ),
}


def _make_group_method(
    title: str, source: str, class_prefix: str, averages_folds: bool = False, **fixed_settings: str
) -> Method:
    estimators = {
        "two classes": f"groups.{class_prefix}LogisticCV",
        "survival": f"groups.{class_prefix}CoxCV",
    }
    return Method(
        title,
        source,
        Layout.MERGED,
        estimators,
        (*_ONE_PENALTY_SETTINGS, "screen", "filter", "clusters"),
        fixed_settings,
        min_gene_count=_MIN_SPARSE_GENE_COUNT,
        averages_folds=averages_folds,
    )


def _make_centroid_method(title: str, source: str, penalty: str) -> Method:
    estimators = dict.fromkeys(_CLASS_OUTCOME_KINDS, "centroids.ShrunkenCentroids")
    settings = "threshold", "offset", "max_genes"
    return Method(title, source, Layout.GENE_UNITS, estimators, settings, {"penalty": penalty})


def _make_screened_method(title: str, source: str) -> Method:
    estimators = dict.fromkeys(_CLASS_OUTCOME_KINDS, "discriminants.ScreenedDiscriminant")
    return Method(
        title,
        source,
        Layout.GENE_UNITS,
        estimators,
        ("top_genes", "max_genes"),
        {"kind": title.lower()},
    )


_CLASS_OUTCOME_KINDS = "two classes", "several classes"
METHODS |= {
    "group_lasso": _make_group_method("Group lasso", "Yuan and Lin 2006", "GroupLasso"),
    # The bridge penalty barely shrinks nonzero coefficients, so the unshrunk deviance would prefer
    # the empty model to one with informative genes.
    "group_bridge": _make_group_method(
        "Group bridge", "Ma et al.", "GroupBridge", averages_folds=True, scoring="shrunk_deviance"
    ),
    "nsc": _make_centroid_method("NSC", "Tibshirani et al. 2002", "l1"),
    "adaptive_nsc": _make_centroid_method("Adaptive NSC", "Tibshirani et al. 2003", "adaptive"),
    "alp_nsc": _make_centroid_method("ALP-NSC", "Wang and Zhu 2007", "alp"),
    "ahp_nsc": _make_centroid_method("AHP-NSC", "Wang and Zhu 2007", "ahp"),
    "dlda": _make_screened_method("DLDA", "Dudoit et al. 2002"),
    "dqda": _make_screened_method("DQDA", "Dudoit et al. 2002"),
    "sdlda": _make_screened_method("SDLDA", "Pang et al. 2009"),
    "sdqda": _make_screened_method("SDQDA", "Pang et al. 2009"),
    "rsdda": _make_screened_method("RSDDA", "Pang et al. 2009"),
    "svm": _make_screened_method("SVM", "linear, from scikit-learn"),
    "knn": _make_screened_method("KNN", "three neighbours, from scikit-learn"),
}


def get_method_title(name: str) -> str:
    """Return the display title of the method `name`, or `name` if it is not in `METHODS`."""
    return METHODS[name].title if name in METHODS else name


_Penalties = Annotated[
    OneOrMore[Annotated[float, Field(ge=0)]], Field(min_length=1, max_length=1000)
]


class MethodConfig(Section):
    """One entry of `methods`."""

    name: str
    label: Name | None = None
    lambda1: _Penalties | None = None
    lambda1_count: int | None = Field(None, ge=2, le=1000)
    lambda2: _Penalties | None = None
    max_genes: int | None = Field(None, ge=1)
    threshold: _Penalties | None = None
    offset: Annotated[float, Field(ge=0)] | Literal["median"] | None = None
    top_genes: Annotated[OneOrMore[Annotated[int, Field(ge=1)]], Field(min_length=1)] | None = None
    screen: int | None = Field(None, ge=1)
    filter: bool | None = None
    clusters: Literal["hybrid", "genes"] | None = None

    @field_validator("name")
    @classmethod
    def _check_method_name(cls, name: str) -> str:
        if name not in METHODS:
            raise ValueError(f"unknown method '{name}'. {format_suggestion(name, list(METHODS))}")
        return name

    @model_validator(mode="after")
    def _check_settings(self) -> Self:
        for key in self.settings.keys() - self.method.settings:
            valid_settings = ", ".join(self.method.settings)
            raise ValueError(f"'{self.name}' has no setting '{key}'. It takes {valid_settings}.")
        if self.lambda1 and self.lambda1_count:
            raise ValueError("`lambda1` and `lambda1_count` are both set. Keep one.")
        if self.name == "sgl" and max(self.lambda2 or [0]) > 1:
            raise ValueError(
                f"`lambda2` is {self.lambda2}, but for 'sgl' it is the group penalty's fraction. "
                "Use values from 0 to 1."
            )
        return self

    @property
    def key(self) -> str:
        """The method's name in tables and paths."""
        return self.label or self.name

    @property
    def method(self) -> Method:
        """The method's row of `METHODS`."""
        return METHODS[self.name]

    @property
    def settings(self) -> dict[str, Any]:
        """The settings that this entry sets explicitly."""
        return self.model_dump(exclude={"name", "label"}, exclude_none=True)


MethodEntry = Annotated[
    MethodConfig,
    BeforeValidator(lambda value: {"name": value} if isinstance(value, str) else value),
]
