"""Loading of the config from YAML, and its validation before any job starts."""

import reprlib
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, Literal, Self

import yaml
from pydantic import Field, ValidationError, model_validator

from sigmeta.config.base import OneOrMore, Section, format_suggestion
from sigmeta.config.catalogue import load_catalogue
from sigmeta.config.cohort import Sources
from sigmeta.config.simulation import Simulation
from sigmeta.config.study import Fitting, StudyConfig, require_distinct
from sigmeta.utils.errors import InputError
from sigmeta.utils.files import PathLike

_MAX_YAML_DEPTH = 50  # levels; a valid config has under 10, and the parser recurses on each
_MAX_YAML_NODES = 200_000  # a cohort has about 30, and a list of all human genes 45,000


class Config(Sources):
    """The top level of a config file. config/README.md documents each key."""

    seed: int = Field(1, ge=0, lt=2**32)
    studies: list[StudyConfig] = []
    simulation: Simulation | None = None
    papers: OneOrMore[Literal["da_dsl_l2", "group_bridge", "shrunken_centroids", "rsdda"]] = []
    centroid_runs: int = Field(100, ge=1, le=10_000)
    datasets: dict[str, str] = {}

    @model_validator(mode="after")
    def _check_studies(self) -> Self:
        require_distinct((study.name for study in self.studies), "studies", "Rename one.")
        dataset_names = [*load_catalogue().datasets, *self.datasets]
        for entry, _ in (pair for study in self.studies for pair in study.cohort_entries.values()):
            if entry.dataset and entry.dataset not in dataset_names:
                raise ValueError(
                    f"unknown `dataset` '{entry.dataset}'. "
                    f"{format_suggestion(entry.dataset, dataset_names)}"
                )
        if not (self.studies or self.simulation or self.papers):
            raise ValueError("nothing to do. Add `studies`; `sigmeta init DIR` writes a template.")
        return self

    @property
    def sources(self) -> Sources:
        """The settings that locate GEO files."""
        return Sources(mirror=self.mirror, offline=self.offline, geo_url=self.geo_url)

    def format_rerun_config(self, name: str) -> str:
        """Return a YAML config of only the study `name`, with every fitting setting explicit."""
        study = next(study for study in self.studies if study.name == name)
        study_keys = study.model_dump(mode="json", exclude_defaults=True)
        study_keys |= study.model_dump(mode="json", include={*Fitting.model_fields} - {"methods"})
        study_keys["methods"] = [entry.model_dump(exclude_none=True) for entry in study.methods]
        study_keys |= {"assay": study.assay.model_dump()} if study.assay else {}
        global_keys = self.model_dump(
            include={*Sources.model_fields, "datasets"}, exclude_defaults=True
        )
        content = {"seed": self.seed, **global_keys, "studies": [{"name": name} | study_keys]}
        text = yaml.safe_dump(content, sort_keys=False, allow_unicode=True, default_flow_style=None)
        return f"# Reruns this study, from the directory that holds results/.\n{text}"


class _TextLoader(yaml.SafeLoader):
    """A loader that keeps scalars as strings, so that class `no` or patient `007` is unchanged."""

    yaml_implicit_resolvers = {
        first: [pair for pair in resolvers if pair[0].endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def __init__(self, stream: Any) -> None:
        super().__init__(stream)
        self._depth = 0
        self._extents: dict[yaml.Node, tuple[int, int]] = {}  # height and size, aliases expanded

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        """Compose a node, and raise if it is past a limit once its aliases are expanded."""
        is_alias = self.check_event(yaml.AliasEvent)
        self._depth += 1
        self._check_limit(self._depth, _MAX_YAML_DEPTH, "levels of nesting")
        node = super().compose_node(parent, index)
        self._depth -= 1
        if is_alias:
            return node
        children = node.value if isinstance(node, yaml.CollectionNode) else []
        children = chain.from_iterable(children) if isinstance(node, yaml.MappingNode) else children
        # A child without an extent is an alias of its own ancestor.
        extents = [self._extents.get(child, (_MAX_YAML_DEPTH, 0)) for child in children]
        height = 1 + max((height for height, _ in extents), default=0)
        size = 1 + sum(size for _, size in extents)
        self._check_limit(height, _MAX_YAML_DEPTH, "levels of nesting")
        self._check_limit(size, _MAX_YAML_NODES, "values")
        self._extents[node] = height, size
        return node

    def _check_limit(self, count: int, limit: int, unit: str) -> None:
        if count > limit:
            raise InputError(
                f"{self.name}, line {self.line + 1}: the config is past the limit of {limit:,} "
                f"{unit}, with aliases expanded. Remove the nested lists or aliases."
            )

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Construct a mapping, and raise if a key is repeated."""
        first_keys: dict[str, yaml.Node] = {}
        for key, _ in node.value:
            if first_keys.setdefault(str(key.value), key) is not key:
                raise yaml.MarkedYAMLError(
                    problem=f"the key '{key.value}' is repeated. Keep one",
                    problem_mark=key.start_mark,
                )
        return super().construct_mapping(node, deep)


def read_yaml(path: PathLike) -> dict[str, Any]:
    """Return the top-level mapping of the YAML file at `path`, with scalars as strings."""
    try:
        with Path(path).open("rb") as stream:
            content = yaml.load(stream, _TextLoader)
    except OSError as error:
        raise InputError(
            f"Cannot read the config {path}: {error.strerror}. Check the path."
        ) from None
    except yaml.YAMLError as error:
        raise InputError(
            f"{path} is not valid YAML: {error}\nSave it as UTF-8, indent with spaces, and put "
            "quotes around values that start with * or hold a colon."
        ) from None
    if not isinstance(content, dict):
        raise InputError(f"{path} holds no settings. `sigmeta init DIR` writes a template.")
    return content


def load_config(paths: Sequence[PathLike], overrides: Mapping[str, Any] | None = None) -> Config:
    """Read, merge and validate the config files at `paths`.

    Later files, and then `overrides`, replace earlier top-level keys. If both values of a key are
    mappings, they are merged one level deep.
    """
    raw_config: dict[str, Any] = {}
    for layer in [*map(read_yaml, paths), overrides or {}]:
        for key, value in layer.items():
            are_mappings = isinstance(value, dict) and isinstance(raw_config.get(key), dict)
            raw_config[key] = raw_config[key] | value if are_mappings else value
    return validate_section(Config, raw_config, " and ".join(map(str, paths)))


def validate_section[S: Section](section: type[S], raw_config: dict[str, Any], source: str) -> S:
    """Validate `raw_config` as a `section`, or raise an InputError that names `source`."""
    try:
        return section.model_validate(raw_config)
    except ValidationError as error:
        messages = dict.fromkeys(
            _describe_validation_error(details, raw_config) for details in error.errors()
        )
        raise InputError(f"In {source}:\n  " + "\n  ".join(messages)) from None


def _describe_validation_error(details: Mapping[str, Any], raw_value: Any) -> str:
    """Format a pydantic error with its key path, in which list entries appear by `name` if set."""
    location = []
    for step in details["loc"]:
        if isinstance(raw_value, list) and isinstance(step, int):
            raw_value = raw_value[step]
            name = raw_value.get("name") if isinstance(raw_value, dict) else None
            location.append(str(name or f"entry {step + 1}"))
        elif isinstance(raw_value, dict) and isinstance(step, str):
            raw_value = raw_value.get(step)
            location.append(step)
    input_text = reprlib.Repr(maxlevel=2, maxstring=200).repr(details["input"])
    message = {
        "value_error": details["msg"].removeprefix("Value error, "),
        "missing": "this key is required. Add it.",
        "model_type": f"expected keys with values, but found {input_text}. Check the indentation.",
        "list_type": "expected a list. Write [a, b], or start each entry's line with '- '.",
    }.get(details["type"], f"{details['msg']}, but found {input_text}.")
    return f"{' > '.join(location)}: {message}" if location else message
