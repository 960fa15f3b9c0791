"""The config of one cohort: the source of its values, and the labelling of its samples."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from sigmeta.config.base import Name, OneOrMore, Section
from sigmeta.utils.errors import InputError

NCBI_GEO_URL = "https://ftp.ncbi.nlm.nih.gov/geo"
UNDETECTED_CT = 40.0  # cycles; assigned to a well that never crossed the threshold

ScaleName = Literal["log", "log2", "log10", "ln", "linear", "ratio", "counts", "ct"]
TimeUnit = Literal["days", "weeks", "months", "years"]
FileKey = Literal["expression", "samples", "annotation"]


def _make_accession_validator(*prefixes: str) -> AfterValidator:
    def normalise_accession(text: str) -> str:
        accession = text.strip().upper()
        if not re.fullmatch(rf"({'|'.join(prefixes)})[0-9]{{1,9}}", accession):
            raise ValueError(
                f"{text!r} is not a GEO accession of the expected type. "
                f"Write {' or '.join(prefixes)} and then digits, as in {prefixes[0]}570."
            )
        return accession

    return AfterValidator(normalise_accession)


def _parse_count_range(value: Any) -> tuple[int, int]:
    text = "-".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    match = re.fullmatch(r"(\d+)(?:\s*(?:-|\u2013|\.\.|to)\s*(\d+))?", text.strip())
    if not match or int(match[1]) > int(match[2] or match[1]):
        raise ValueError(f"{value!r} is not a count. Write one such as 81, or a range: 80-81.")
    return int(match[1]), int(match[2] or match[1])


CountRange = Annotated[tuple[int, int], BeforeValidator(_parse_count_range)]


def parse_worksheets(value: Any) -> dict[FileKey, str]:
    """Return the worksheet name for each file key.

    `value` is such a mapping, or one or more of `KEY=NAME` and `NAME`, which is for `expression`.
    """
    worksheets: dict[Any, str] = {}
    if isinstance(value, Mapping):
        pairs = list(value.items())
    else:
        items = value if isinstance(value, list | tuple) else [] if value is None else [value]
        pattern = rf"(?s)(?:({'|'.join(get_args(FileKey))})=)?(.*)"
        matches = filter(None, (re.fullmatch(pattern, str(item)) for item in items))
        pairs = [(match[1] or "expression", match[2]) for match in matches]
    for file_key, name in pairs:
        if file_key not in get_args(FileKey) or file_key in worksheets or not name:
            raise InputError(
                f"`worksheet` is {value!r}; expected at most one name for each of `expression`, "
                "`samples` and `annotation`. Write NAME, samples=NAME or annotation=NAME."
            )
        worksheets[file_key] = str(name)
    return worksheets


class Sources(Section):
    """The locations that are searched for the files of a GEO accession."""

    mirror: OneOrMore[str] = []
    offline: bool = False
    geo_url: str = NCBI_GEO_URL

    @field_validator("geo_url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        if not re.match(r"https?://[^/\s]", url):
            raise ValueError(f"{url!r} is not a web address. Start it with https:// or http://.")
        return url.rstrip("/")


class CohortSource(Section):
    """The keys that name a cohort and locate its data."""

    name: Name
    geo: Annotated[str, _make_accession_validator("GSE", "GDS")] | None = None
    platform: OneOrMore[Annotated[str, _make_accession_validator("GPL")]] = []
    expression: str | None = None
    samples: str | None = None
    annotation: str | None = None
    dataset: str | None = None
    synthetic: Literal["north", "south", "east", "west"] | None = None

    @model_validator(mode="before")
    @classmethod
    def _set_default_name(cls, raw_entry: Any) -> Any:
        """Use the GEO accession as `name` if the entry has none."""
        if isinstance(raw_entry, dict) and isinstance(raw_entry.get("geo"), str):
            return {"name": raw_entry["geo"].strip().upper()} | raw_entry
        return raw_entry

    @property
    def cohort_names(self) -> list[str]:
        """The cohorts that this entry yields: one, or one for each platform of a list."""
        if len(self.platform) > 1:
            return [f"{self.name}-{platform}" for platform in self.platform]
        return [self.name]


class ExpressionOptions(Section):
    """The keys that control how a cohort's expression values are read."""

    worksheet: Annotated[dict[FileKey, str], BeforeValidator(parse_worksheets)] = {}
    symbol_column: str | None = None
    scale: ScaleName | None = None
    floor: float | None = Field(None, gt=0)
    ignore: OneOrMore[str] = []
    keep: OneOrMore[str] = []


class OutcomeLabels(Section):
    """The keys that select a cohort's samples and read their outcomes."""

    label_field: str | None = None
    labels: dict[str, OneOrMore[str]] = {}
    exclude: OneOrMore[str] = []
    where: dict[str, OneOrMore[str]] = {}
    expect: dict[str, CountRange] = {}
    time_field: OneOrMore[str] = []
    time_unit: TimeUnit | None = None
    event_field: str | None = None
    value_field: str | None = None

    @property
    def outcome_fields(self) -> list[str]:
        """The names of the sample fields that the outcome is read from."""
        field_names = [self.label_field, *self.time_field, self.event_field, self.value_field]
        return list(filter(None, field_names))


# Pydantic orders fields from the last base to the first, and written configs follow that order.
class CohortConfig(OutcomeLabels, ExpressionOptions, CohortSource):
    """One entry of a study's `cohorts`. docs/inputs.md documents each key."""

    patient_field: str | None = None
    patient_pattern: str | None = None
    origin: Name | None = None
    covariates: dict[str, str] = {}

    role: Literal["train", "validation"] = "train"
    test_fraction: float | None = Field(None, gt=0, lt=1)
    split_field: str | None = None

    @field_validator("patient_pattern")
    @classmethod
    def _check_pattern(cls, pattern: str) -> str:
        try:
            re.compile(pattern)
        except re.error as error:
            raise ValueError(
                f"{pattern!r} is not a regular expression ({error}). "
                r"To take the number in 'patient 12', write 'patient (\d+)'."
            ) from None
        return pattern

    @model_validator(mode="after")
    def _check_key_consistency(self) -> Self:
        file_source = self.geo or self.expression
        violations = {
            "has no values. Set `geo` to an accession or `expression` to a file.": (
                not (file_source or self.synthetic or self.dataset)
            ),
            "sets both `synthetic` and `geo` or `expression`. Keep one.": file_source
            and self.synthetic,
            "sets both `dataset` and `geo`, `expression` or `synthetic`. Keep one.": self.dataset
            and (file_source or self.synthetic),
            "needs both `time_field` and `event_field`, or neither.": bool(self.time_field)
            != bool(self.event_field),
            "sets `value_field` together with `time_field`, `label_field`, `labels` or `expect`. "
            "Keep one kind of outcome.": self.value_field
            and (self.time_field or self.label_field or self.labels or self.expect),
            "lists a platform twice. List each once.": len(set(self.platform)) < len(self.platform),
            "sets `patient_pattern` alone. Name the field to search in `patient_field`.": (
                self.patient_pattern and not self.patient_field
            ),
            "sets both `test_fraction` and `split_field`. Keep one.": (
                self.test_fraction and self.split_field
            ),
            "has `role: validation`, so it is held out whole. "
            "Remove `test_fraction` or `split_field`.": (
                self.role == "validation" and (self.test_fraction or self.split_field)
            ),
            f"sets `floor`, which `scale: {self.scale}` does not use. Remove one of them.": (
                self.floor and self.scale not in (None, "linear", "ratio")
            ),
            "has an empty list under `labels` or `where`. Give it a value or remove it.": (
                not all([*self.labels.values(), *self.where.values()])
            ),
        }
        for message, is_violated in violations.items():
            if is_violated:
                raise ValueError(f"cohort '{self.name}' {message}")
        return self
