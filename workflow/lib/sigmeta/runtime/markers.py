"""Marker files: inputs by which Snakemake detects changes that no path shows.

A download, or the output of a parent workflow's rule, has no digest when the run is planned. The
job that reads it takes a marker as an input, which holds the current digests and is rewritten only
when they change.

Snakemake also takes an output without metadata for finished. Markers are stored beside that
metadata, so they are new when it is lost, and their jobs run again. An empty marker does only this.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from uuid import uuid4

from sigmeta.formats.stream import is_geo
from sigmeta.runtime.digests import hash_files
from sigmeta.runtime.paths import STATE_DIRECTORY, get_study_directory
from sigmeta.runtime.plan import Plan, PlannedCohort
from sigmeta.utils.errors import InputError
from sigmeta.utils.files import write_text

_SHARED = "_shared"  # no study's name


class Markers:
    """The markers of one config, by study and name."""

    def __init__(self, plan: Plan) -> None:
        self._hash_functions: dict[str, Callable[[], dict[str, str]]] = {}
        self._add_marker(_SHARED, "results", dict)
        for (name, key), cohort in plan.cohorts.items():
            if plan.is_module or _may_download(cohort):
                self._add_marker(name, f"cohort-{key}", partial(plan.hash_cohort_files, name, key))
        for name, study in plan.studies.items():
            self._add_marker(name, "results", dict)
            if study.follow_up.alterations:
                self._add_marker(name, "alterations", partial(plan.hash_alteration_files, name))
            if plan.is_module:
                for marker, paths in {
                    "genes-training": plan.list_gene_files(name, with_signatures=False),
                    "genes-all": plan.list_gene_files(name, with_signatures=True),
                    "gene_sets-study": plan.list_gene_set_files(study.gene_sets),
                    "gene_sets-follow_up": plan.list_gene_set_files(study.follow_up.gene_sets),
                }.items():
                    self._add_marker(name, marker, partial(hash_files, paths))

    def list_inputs(self, name: str, study_name: str = _SHARED) -> list[str]:
        """Return the path of that marker in a list, which is empty if the job needs none."""
        path = _get_marker_path(study_name, name)
        return [path] if path in self._hash_functions else []

    def update_markers(self, paths: list[str] | None = None, is_read_only: bool = False) -> None:
        """Rewrite those of `paths` whose digests have changed. By default, check all markers."""
        for name in self._hash_functions if paths is None else paths:
            path, digests = Path(name), json.dumps(self._hash_functions[name]())
            content = path.read_text() if path.exists() else ""
            # A copy among the work files differs if those were restored from an earlier run.
            copy = get_study_directory(path.parent.name) / "work/markers" / path.name
            is_restored = copy.exists() and copy.read_text() != content
            if is_restored or content.partition("\n")[0] != digests:
                # The UUID changes the checksum that Snakemake compares.
                write_text(content := f"{digests}\n{uuid4()}\n", path)
            if digests != "{}" and not is_read_only:
                write_text(content, copy)
            elif not is_read_only:
                copy.unlink(missing_ok=True)

    def _add_marker(
        self, study_name: str, name: str, hash_function: Callable[[], dict[str, str]]
    ) -> None:
        self._hash_functions[_get_marker_path(study_name, name)] = hash_function


def _get_marker_path(study_name: str, name: str) -> str:
    return str(STATE_DIRECTORY / "markers" / study_name / f"{name}.txt")


def _may_download(cohort: PlannedCohort) -> bool:
    """A GEO file of the user's own may need its platform's annotation."""
    with suppress(InputError):  # the job reports a damaged file
        return bool(
            cohort.entry.geo or cohort.entry.platform or any(map(is_geo, cohort.user_files[:1]))
        )
    return False
