"""The config of follow-up analyses, none of which affects the signature."""

from typing import Literal, Self

from pydantic import Field, model_validator

from sigmeta.config.base import OneOrMore, Section
from sigmeta.config.cohort import CohortConfig

FOLLOW_UP_ANALYSES = ("enrichment", "alterations", "survival", "grade")
SUBGROUP_TABLES = {name: f"subgroup_{name}" for name in ("counts", "methods", "errors", "pathways")}


class GradeCohort(CohortConfig):
    """A cohort whose classes are `levels`, from the lowest to the highest."""

    levels: list[str] = Field(min_length=2)


class Alterations(Section):
    """A cBioPortal study: a directory or archive in `study`, or an identifier to download."""

    study: str | None = None
    cbioportal: str | None = Field(None, pattern=r"^\w+$")
    panels: OneOrMore[str] = []

    @model_validator(mode="after")
    def _require_one_source(self) -> Self:
        if bool(self.study) == bool(self.cbioportal):
            raise ValueError(
                "set exactly one of `study` (a directory or archive) and `cbioportal` "
                "(an identifier)."
            )
        return self


class FollowUp(Section):
    """The `follow_up` section: analyses of the signature's top genes."""

    top_genes: int = Field(10, ge=1, le=50)
    stand_in_for: dict[Literal["alterations", "survival", "grade"], str] = {}
    gene_sets: OneOrMore[str] = []
    alterations: Alterations | None = None
    survival: CohortConfig | None = None
    grade: GradeCohort | None = None

    @property
    def analyses(self) -> list[str]:
        """The names of the configured analyses."""
        sections = self.gene_sets, self.alterations, self.survival, self.grade
        return [name for name, section in zip(FOLLOW_UP_ANALYSES, sections, strict=True) if section]


class Subgroup(Section):
    """The `subgroup` section: a small group of training samples, compared with a larger one."""

    field: str
    values: OneOrMore[str] = Field(min_length=1)
    reference: OneOrMore[str] = []  # by default, all others that have a value
    top_genes: int = Field(10, ge=1)
    draws: int = Field(100, ge=1, le=10_000)
    permutations: int = Field(100, ge=0, le=10_000)
    validation: CohortConfig | None = None
