"""The config of the DA-DSL-L2 paper's simulation."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from sigmeta.config.base import OneOrMore
from sigmeta.config.methods import PAPER_METHOD_NAMES, MethodConfig, MethodEntry
from sigmeta.config.study import Fitting, Tuning, require_outcome_support

_BLOCK_SIZE = 10  # replicates per job; constant, so a larger count reuses finished blocks


class Replicate(Fitting):
    """The settings that one replicate depends on, other than its scenario, rho and labels."""

    alignment: Literal["ranks", "centre"] = "centre"
    tuning: Tuning = "deviance"
    tuning_folds: int = Field(10, ge=2)
    lambda1_count: int = Field(20, ge=2, le=1000)
    max_genes: int | None = Field(None, ge=1)
    methods: Annotated[OneOrMore[MethodEntry], Field(min_length=1)] = [
        MethodConfig(name=name) for name in PAPER_METHOD_NAMES
    ]
    samples: int = Field(100, ge=20, le=10_000)
    genes: int = Field(1000, ge=201, le=100_000)
    early_stopping: bool = True

    @property
    def stops_early(self) -> bool:
        """Whether tuning may skip the end of a path. `tuning: calibrated` uses every point."""
        return self.early_stopping and self.tuning != "calibrated"

    @model_validator(mode="after")
    def _check_methods(self) -> Self:
        require_outcome_support(self.methods, "two classes")
        return self


class Simulation(Replicate):
    """The `simulation` section: the grid of scenarios, rho and labels, and the replicate count."""

    scenarios: Annotated[OneOrMore[Annotated[int, Field(ge=1, le=4)]], Field(min_length=1)] = [
        1,
        2,
        3,
        4,
    ]
    rho: Annotated[OneOrMore[Annotated[float, Field(ge=0, le=1)]], Field(min_length=1)] = [
        0.3,
        0.6,
        0.9,
    ]
    labels: Annotated[OneOrMore[Literal["centred", "literal"]], Field(min_length=1)] = ["centred"]
    replicates: int = Field(800, ge=1, le=100_000)

    @model_validator(mode="after")
    def _check_label_alignment(self) -> Self:
        if "literal" in self.labels and self.alignment != "centre":
            raise ValueError(
                f"`labels: literal` gives cohorts of one class, which "
                f"`alignment: {self.alignment}` does not support. Set `alignment: centre`."
            )
        return self

    @property
    def replicate(self) -> Replicate:
        """The settings that all replicates share."""
        return Replicate(**{key: getattr(self, key) for key in Replicate.model_fields})


def list_replicate_blocks(replicate_count: int, block_size: int = _BLOCK_SIZE) -> list[str]:
    """Split `replicate_count` replicates into jobs, and return names such as 1-10 and 11-15."""
    return [
        f"{first + 1}-{min(first + block_size, replicate_count)}"
        for first in range(0, replicate_count, block_size)
    ]


def parse_replicate_block(block: str) -> range:
    """Return the replicate numbers of a `block` name such as 11-15, both ends included."""
    first, last = map(int, block.split("-"))
    return range(first, last + 1)
