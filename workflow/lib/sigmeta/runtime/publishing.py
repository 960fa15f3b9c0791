"""Copying results from their content-addressed work files to the paths that users know.

Users keep their own files among the results. Each result directory therefore lists the files that
sigmeta wrote there, with their SHA-256. Only those are replaced or deleted; any other file at a
result's path is moved to set_aside/ first. The list triggers no job.
"""

import hashlib
import logging
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote
from zipfile import BadZipFile, ZipFile
from zipfile import Path as ArchivePath

from snakemake.iocontainers import Wildcards

from sigmeta.runtime.digests import RuleProxy, hash_file
from sigmeta.runtime.paths import OUTDATED_REPORT_NAME, REPORT_NAME, get_result_directory
from sigmeta.utils.errors import InputError
from sigmeta.utils.files import write_file_atomically, write_text
from sigmeta.utils.overwrite import read_manifest, write_manifest

log = logging.getLogger(__name__)

_MANIFEST_DIRECTORY = "_written"  # not hidden, so that copies keep it
_BACKUP_DIRECTORY = "set_aside"
_OUTDATED_BANNER = (
    '<p class="worries"><b>This report is out of date.</b> A later run of the study started, and '
    "has not finished. The tables and models beside it may be out of date too.</p>"
)


@dataclass(frozen=True)
class Publication:
    """One publishing job.

    A source is a ZIP archive whose members are relative to `directory`, or one file that is copied
    to the output of the same name. An archive may hold more files than `outputs` declares.
    """

    outputs: tuple[Path, ...]
    sources: tuple[Path, ...]

    @property
    def directory(self) -> Path:
        return get_result_directory(self.sources[0])

    @property
    def manifest_path(self) -> Path:
        name = quote(str(self.outputs[0].relative_to(self.directory)), safe="")
        return self.directory / _MANIFEST_DIRECTORY / f"{name}.sha256"

    @property
    def is_report(self) -> bool:
        return self.outputs[0].name == REPORT_NAME

    def iterate_files(self) -> Iterator[tuple[Path, Path | ArchivePath]]:
        """Yield the target path and the source of each file."""
        for source in self.sources:
            if source.suffix == ".zip":
                with ZipFile(source) as archive:
                    for name in archive.namelist():
                        yield self.directory / name, ArchivePath(archive, name)
            else:
                yield next(path for path in self.outputs if path.name == source.name), source

    def hash_files(self) -> dict[Path, str]:
        """Return the SHA-256 that each target should have."""
        try:
            return {
                target: hash_file(source)
                if isinstance(source, Path)
                else hashlib.sha256(source.read_bytes()).hexdigest()
                for target, source in self.iterate_files()
            }
        except BadZipFile:
            raise InputError(
                f"{' or '.join(map(str, self.sources))} is damaged. Delete it, and run again."
            ) from None


def describe_publication(
    rule: RuleProxy, optional_tables: Iterable[str] = (), **wildcards: str
) -> Publication:
    """Return the job of a publishing rule, whose input function `sources` names the work files.

    The paths of `optional_tables`, which it writes only if they have rows, are reserved as well.
    """
    sources = rule.input.sources(Wildcards(fromdict=wildcards))
    source_paths = tuple(map(Path, [sources] if isinstance(sources, str) else sources))
    outputs = [Path(str(pattern).format(**wildcards)) for pattern in rule.output]
    outputs += [get_result_directory(source_paths[0]) / f"{name}.tsv" for name in optional_tables]
    return Publication(tuple(outputs), source_paths)


def require_published_table(path: str, log_path: str) -> None:
    """Raise `InputError` if the publishing job did not write the table at `path`."""
    write_text(f"{path}\n", log_path)
    if not Path(path).is_file():
        raise InputError(
            f"{path} would have no rows with this config, and is not written. Remove it from the "
            "targets."
        )


class Publisher:
    """Publishes the results of one config. It never replaces or deletes one of `input_files`."""

    def __init__(
        self,
        publications: Iterable[Publication],
        input_files: Iterable[Path],
        config_files: Iterable[Path],
    ):
        self._config_files = {path.resolve() for path in config_files}
        self._publications = {publication.outputs[0]: publication for publication in publications}
        self._input_files = {path.resolve() for path in input_files}

    def publish_results(self, first_output: str, log_path: str) -> None:
        """Run the publishing job whose first output is `first_output`, and log the copied files."""
        if not (publication := self._publications.get(Path(first_output))):
            raise InputError(f"{first_output} is not a result of this config.")
        write_text("".join(f"{path}\n" for path in self._copy_files(publication)), log_path)

    def restore_results(self) -> None:
        """Before any job runs, make the published files agree with the current work files.

        A deleted or edited copy is restored if its source exists. Otherwise Snakemake will run the
        jobs, and deletes their outputs first, so the user's files there are moved now.
        """
        for publication in self._publications.values():
            if self._is_restorable(publication):
                for path in self._copy_files(publication):
                    log.info("Restored %s.", path)
                continue
            for path in publication.outputs:
                self._clear_target(path, publication.directory)
            if publication.is_report:
                invalidate_report(publication.directory)

    def delete_results(self) -> None:
        """For --delete-all-output: delete sigmeta's files, and move the user's out of its reach."""
        for publication in self._publications.values():
            for path in publication.outputs:
                self._clear_target(path, publication.directory)
        for publication in self._publications.values():
            self._delete_files(publication.directory, read_manifest(publication.manifest_path))

    def _is_restorable(self, publication: Publication) -> bool:
        """A report is never restored here: only Snakemake knows that no upstream job is due."""
        if not all(source.is_file() for source in publication.sources):
            return False
        report = publication.outputs[0]
        return not publication.is_report or _has_digest(report, publication.hash_files()[report])

    def _copy_files(self, publication: Publication) -> list[Path]:
        """Return the targets that did not already have the right content.

        The steps are in an order that leaves no file of sigmeta's unlisted after a kill.
        """
        directory, digests = publication.directory, publication.hash_files()
        copied = [target for target, digest in digests.items() if not _has_digest(target, digest)]
        for target in copied:
            self._clear_target(target, directory)
            target.unlink(missing_ok=True)
        manifest = {str(path.relative_to(directory)): digest for path, digest in digests.items()}
        if manifest != (previous := read_manifest(publication.manifest_path)):
            self._delete_files(directory, previous, keep=manifest)
            write_manifest(manifest, publication.manifest_path)
        for target, source in publication.iterate_files():
            if target in copied:
                with (
                    write_file_atomically(target) as partial,
                    partial.open("wb") as file,
                    source.open("rb") as stream,
                ):
                    shutil.copyfileobj(stream, file)
        if publication.is_report:
            self._delete_dropped_results(directory)
            _backup_user_outdated_report(directory)
            (directory / OUTDATED_REPORT_NAME).unlink(missing_ok=True)
        return copied

    def _clear_target(self, path: Path, directory: Path) -> None:
        if path.is_dir():
            raise InputError(f"{path} is a directory, and a result has that name. Rename it.")
        if path.resolve() in self._input_files:
            raise InputError(
                f"The config names {path} as an input, and a result of that name would replace it. "
                "Move it out of results/."
            )
        if path.resolve() in self._config_files and not _is_written(path, directory):
            raise InputError(
                f"The config {path} has been edited, and a result of that name would replace it. "
                "Move it out of results/."
            )
        _backup_user_file(path, directory)

    def _delete_dropped_results(self, directory: Path) -> None:
        """Delete the results of methods, views and analyses that the config no longer has."""
        current = {publication.manifest_path for publication in self._publications.values()}
        for manifest_path in set(_list_manifests(directory)) - current:
            self._delete_files(directory, read_manifest(manifest_path))
            manifest_path.unlink(missing_ok=True)

    def _delete_files(
        self, directory: Path, digests: dict[str, str], keep: Iterable[str] = ()
    ) -> None:
        for name in digests.keys() - keep:
            path = directory / name
            if _has_digest(path, digests[name]) and path.resolve() not in self._input_files:
                path.unlink(missing_ok=True)


def invalidate_report(directory: Path) -> None:
    """Rename a study's report and add a banner to it, until a run publishes the next one."""
    report = directory / REPORT_NAME
    with suppress(FileNotFoundError):  # there is none, or a parallel job has renamed it
        _backup_user_file(report, directory)
        page = report.read_text("utf-8").replace("<body>", f"<body>{_OUTDATED_BANNER}", 1)
        _backup_user_outdated_report(directory)
        write_text(page, directory / OUTDATED_REPORT_NAME)
        report.unlink()


def _backup_user_outdated_report(directory: Path) -> None:
    path = directory / OUTDATED_REPORT_NAME
    if path.is_file() and _OUTDATED_BANNER.encode() not in path.read_bytes():
        _backup_user_file(path, directory)


def _backup_user_file(path: Path, directory: Path) -> None:
    """Move the file at `path` to set_aside/, unless it is exactly as sigmeta wrote it."""
    if path.is_file() and not _is_written(path, directory):
        backup = directory / _BACKUP_DIRECTORY / f"{hash_file(path)[:8]}-{path.name}"
        backup.parent.mkdir(exist_ok=True)
        path.replace(backup)
        log.warning("%s is not as sigmeta wrote it, and was moved to %s.", path, backup)


def _is_written(path: Path, directory: Path) -> bool:
    """Whether a manifest of `directory` lists the file at `path` with its present content."""
    name, digest = str(path.relative_to(directory)), hash_file(path)
    return any(read_manifest(file).get(name) == digest for file in _list_manifests(directory))


def _has_digest(path: Path, digest: str) -> bool:
    return path.is_file() and hash_file(path) == digest


def _list_manifests(directory: Path) -> list[Path]:
    return sorted((directory / _MANIFEST_DIRECTORY).glob("[!.]*.sha256"))
