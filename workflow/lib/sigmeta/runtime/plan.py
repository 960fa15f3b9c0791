"""What the rules need to know of a config before any job runs. Light to import."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from sigmeta.config.base import format_suggestion
from sigmeta.config.catalogue import load_catalogue
from sigmeta.config.cohort import CohortConfig
from sigmeta.config.load import Config
from sigmeta.config.outcome import OutcomeConfig
from sigmeta.config.papers import list_buildable_artifacts
from sigmeta.config.study import StudyConfig
from sigmeta.runtime.digests import hash_files
from sigmeta.runtime.paths import DATASET_PATTERNS, DOWNLOAD_DIRECTORY, SYNTHETIC_PATTERNS
from sigmeta.sources.local import (
    GEO_CACHE,
    get_supplement_name,
    list_local_files,
    list_mirror_directories,
)
from sigmeta.utils.errors import InputError

_FILE_KEYS = ("expression", "samples", "annotation")


@dataclass(frozen=True)
class PlannedCohort:
    """A cohort entry with all that its download and loading jobs depend on."""

    entry: CohortConfig  # a synthetic or catalogued cohort has the paths of its files here
    outcome: OutcomeConfig
    collapse: str
    user_files: list[Path]  # named in the config, or in a mirror
    generated_files: list[str]  # outputs of write_synthetic_cohort or unpack_dataset


class Plan:
    """The studies that can run, and the files that each of their jobs reads.

    If `is_module`, a rule of the parent workflow may write any file that the config names, so such
    a file need not exist yet, and its content cannot be part of a path.
    """

    def __init__(self, config: Config, is_module: bool = False):
        self.config, self.is_module = config, is_module
        self.skip_messages: list[str] = []
        self.studies: dict[str, StudyConfig] = {}
        for study in config.studies:
            if dataset := self._find_unavailable_dataset(study):
                self.skip_messages.append(
                    f"Skipping study '{study.name}': {dataset} has no download. "
                    f"To run it, give its directory as `datasets: {{{dataset}: DIRECTORY}}`."
                )
            else:
                self.studies[study.name] = study
        self.cohorts = {
            (study.name, key): self._plan_cohort(entry, outcome, study.collapse)
            for study in self.studies.values()
            for key, (entry, outcome) in study.cohort_entries.items()
        }
        self.user_files = [path for cohort in self.cohorts.values() for path in cohort.user_files]
        for name, study in self.studies.items():
            self.user_files += [
                *self.list_gene_set_files([*study.gene_sets, *study.follow_up.gene_sets]),
                *self.list_alteration_files(name),
                *self.list_gene_files(name, with_signatures=True),
            ]

    def hash_user_files(self, paths: Iterable[Path]) -> dict[str, str]:
        """Return the digests that become part of a job's path."""
        return {} if self.is_module else hash_files(paths)

    def list_rule_inputs(self, paths: Iterable[Path]) -> list[str]:
        """Return the files that Snakemake must know as inputs, so that it can have them made."""
        return list(map(str, paths)) if self.is_module else []

    def hash_cohort_files(self, study_name: str, key: str) -> dict[str, str]:
        """Return the digests of the cohort's files that exist now, downloads included."""
        sources = self.config.sources
        with_cache = sources.model_copy(update={"mirror": [*sources.mirror, str(GEO_CACHE)]})
        try:
            return hash_files(list_local_files(self.cohorts[study_name, key].entry, with_cache))
        except InputError:  # an upstream job has yet to write a file
            return {}

    def hash_alteration_files(self, study_name: str) -> dict[str, str]:
        """Return the digests of the cBioPortal files that exist now, downloads included."""
        paths = self.list_alteration_files(study_name)
        alterations = self.studies[study_name].follow_up.alterations
        if alterations and (identifier := alterations.cbioportal):
            for directory in [*list_mirror_directories(self.config.sources), DOWNLOAD_DIRECTORY]:
                paths += [directory / identifier, directory / f"{identifier}.tar.gz"]
        return hash_files(_expand_directories(paths))

    def list_gene_files(self, study_name: str, with_signatures: bool) -> list[Path]:
        study = self.studies[study_name]
        fix = f"Give a file of genes, or a cohort's name: {', '.join(study.get_cohort_names())}."
        paths = [self._resolve_path(study.gene_file, "genes", fix)] if study.gene_file else []
        signatures = study.signatures if with_signatures else []
        return paths + [self._resolve_path(name, "signatures") for name in signatures]

    def list_gene_set_files(self, names: list[str]) -> list[Path]:
        known = list(load_catalogue().gene_sets)
        return [
            self._resolve_path(
                name,
                "gene_sets",
                f"Give a GMT file, or a catalogue name. {format_suggestion(name, known)}",
            )
            for name in names
            if name not in known
        ]

    def list_alteration_files(self, study_name: str) -> list[Path]:
        alterations = self.studies[study_name].follow_up.alterations
        names = filter(None, [alterations.study, *alterations.panels]) if alterations else []
        paths = [self._resolve_path(name, "alterations") for name in names]
        return paths if self.is_module else _expand_directories(paths)

    def list_paper_artifacts(self, paper: str) -> list[str]:
        """Return the tables and figures of `paper` whose inputs the config provides."""
        available = ["centroid_runs", *(["simulation"] if self.config.simulation else [])]
        for name, study in self.studies.items():
            analyses = ["study", "leave_one_out", *study.follow_up_analyses]
            available += [name, *(f"{name}.{analysis}" for analysis in analyses)]
        return list_buildable_artifacts(paper, available)

    def _find_unavailable_dataset(self, study: StudyConfig) -> str | None:
        names = {entry.dataset for entry, _ in study.cohort_entries.values() if entry.dataset}
        downloaded = sorted(names - self.config.datasets.keys())
        return next(
            (name for name in downloaded if not load_catalogue().datasets[name].files), None
        )

    def _plan_cohort(
        self, entry: CohortConfig, outcome: OutcomeConfig, collapse: str
    ) -> PlannedCohort:
        if entry.dataset in self.config.datasets:
            tables = _find_dataset_tables(self.config.datasets[entry.dataset])
            entry = entry.model_copy(update=tables)
        if self.is_module:
            names = {getattr(entry, key) for key in _FILE_KEYS} - {None, get_supplement_name(entry)}
            user_files = [Path(name).expanduser() for name in sorted(names)]
        else:
            user_files = list(map(Path, list_local_files(entry, self.config.sources)))
        generated = {}
        if not entry.expression and (name := entry.synthetic or entry.dataset):
            patterns = SYNTHETIC_PATTERNS if entry.synthetic else DATASET_PATTERNS
            generated = {
                key: pattern.format(name=name)
                for key, pattern in patterns.items()
                if not getattr(entry, key)
            }
            scale = entry.scale or (
                load_catalogue().datasets[name].scale if entry.dataset else None
            )
            entry = entry.model_copy(update={**generated, "scale": scale})
        return PlannedCohort(entry, outcome, collapse, user_files, list(generated.values()))

    def _resolve_path(self, name: str, key: str, fix: str = "Check the path.") -> Path:
        path = Path(name).expanduser()
        if not (self.is_module or path.exists()):
            raise InputError(f"`{key}`: {path} does not exist. {fix}")
        return path


def _expand_directories(paths: Iterable[Path]) -> list[Path]:
    """Replace each directory in `paths` by the files under it, which its meta files may name."""
    groups = (sorted(path.rglob("[!.]*.*")) if path.is_dir() else [path] for path in paths)
    return [path for group in groups for path in group]


def _find_dataset_tables(directory: str) -> dict[str, str]:
    tables = {
        key: str(min(matches))
        for key in _FILE_KEYS
        if (matches := list(Path(directory).expanduser().glob(f"{key}.*")))
    }
    if not {"expression", "samples"} <= tables.keys():
        raise InputError(
            f"`datasets`: {directory} must hold tables named expression and samples, such as "
            "expression.tsv."
        )
    return tables
