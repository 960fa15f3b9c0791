"""What a workflow script sees of its job, and how the script is run. It does not need Snakemake."""

import errno
import gc
import hashlib
import logging
import pickle
import runpy
import sys
from collections.abc import Iterable
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any
from zipfile import ZipFile

from sigmeta.runtime.paths import STATE_DIRECTORY, get_result_directory
from sigmeta.utils.errors import InputError
from sigmeta.utils.files import PathLike, write_file_atomically, write_text
from sigmeta.utils.install import ROOT

log = logging.getLogger("sigmeta")

_ERROR_DIRECTORY = STATE_DIRECTORY / "errors"


@dataclass
class Job:
    """A script's name, and the values of its rule's directives."""

    script: str
    input: SimpleNamespace
    output: SimpleNamespace
    params: SimpleNamespace
    wildcards: SimpleNamespace
    threads: int
    log: str
    scratch_directory: Path = Path()  # set while the script runs, and deleted afterwards

    @property
    def result_directory(self) -> Path:
        """Files written here form the output `archive`, and are published under the same names."""
        return self.scratch_directory / "results"

    @property
    def labels(self) -> list[str]:
        return [value for name, value in vars(self.wildcards).items() if name != "digest"]

    @property
    def latest_log(self) -> Path:
        """A copy of `log` at a path without the digest."""
        return Path(f"{Path('logs', self.script, *self.labels)}.log")

    def extract_archives(self, paths: Iterable[PathLike]) -> Path:
        """Return a temporary directory with the files of upstream jobs' `archive` outputs."""
        directory = self.scratch_directory / "inputs"
        for path in paths:
            with ZipFile(path) as archive:
                archive.extractall(directory)
        return directory


_CURRENT_JOB: ContextVar[Job] = ContextVar("current_job")


def get_current_job() -> Job:
    """Return the job whose script is running."""
    return _CURRENT_JOB.get()


def execute_job(job: Job) -> None:
    """Run the job's script in this process. Invalid input exits with status 1 and no traceback."""
    gc.set_threshold(50_000)  # imports and unpickling allocate many objects and no garbage
    _CURRENT_JOB.set(job)
    terminal = _make_terminal_handler(job)
    log.setLevel(logging.INFO)
    log.addHandler(terminal)
    logging.raiseExceptions = False  # on a full disk, logging fails too
    try:
        for path in (Path(job.log), job.latest_log):
            path.parent.mkdir(parents=True, exist_ok=True)
            log.addHandler(logging.FileHandler(path, "w", encoding="utf-8"))
        with TemporaryDirectory(prefix=".scratch-", dir=Path(job.log).parent) as directory:
            job.scratch_directory = Path(directory)
            runpy.run_path(str(ROOT / "scripts" / f"{job.script}.py"))
            if hasattr(job.output, "archive"):
                _write_archive(job.result_directory, job.output.archive)
    except (InputError, OSError) as error:
        log.removeHandler(terminal)
        message = describe_error(error)
        log.error("%s", message)
        record_error(job, message)
        sys.exit(1)
    except Exception as error:
        log.removeHandler(terminal)
        log.exception("Unexpected error")
        record_error(job, f"{job.script} failed with an unexpected {error!r}")
        sys.exit(1)


def _make_terminal_handler(job: Job) -> logging.Handler:
    handler = logging.StreamHandler()
    # Notes on loading a cohort go to the log and the report only. Other messages show progress.
    handler.addFilter(
        lambda record: record.levelno > logging.INFO or record.name != "sigmeta.cohorts.load"
    )
    prefix = " ".join([job.script, *job.labels])
    handler.setFormatter(
        logging.Formatter("  %(prefix)s: %(message)s", defaults={"prefix": prefix})
    )
    return handler


def _write_archive(directory: Path, path: PathLike) -> None:
    with (
        write_file_atomically(path) as partial,
        ZipFile(partial, "w", strict_timestamps=False) as archive,
    ):
        for file in sorted(filter(Path.is_file, directory.rglob("*"))):
            archive.write(file, file.relative_to(directory))


def describe_error(error: InputError | OSError) -> str:
    """Return the message for the user, with the fix for an operating system error."""
    if not isinstance(error, OSError):
        return str(error)
    location = f": {error.filename2 or error.filename}" if error.filename else ""
    is_disk_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    fix = (
        "Free some space, and run again." if is_disk_full else "Check the path and its permissions."
    )
    if error.errno in (errno.EEXIST, errno.ENOTDIR):
        fix = "The path needs a directory there. Change the path, or move that file."
    return f"{error.strerror or error}{location}. {fix}"


def record_error(job: Job, message: str) -> None:
    """Leave `message` for the main process. Jobs that fail with equal messages leave one."""
    if study := getattr(job.wildcards, "study", None):
        message = f"Study '{study}': {message}"
    name = hashlib.sha256(message.encode(errors="replace")).hexdigest()
    try:
        write_text(f"{message}\nLog: {job.latest_log}", _ERROR_DIRECTORY / name)
    except OSError:
        print(f"Error: {message}", file=sys.stderr)


def collect_errors() -> list[str]:
    """Return and delete the messages that failed jobs have recorded."""
    paths = sorted(_ERROR_DIRECTORY.glob("[!.]*"))
    messages = [path.read_text("utf-8") for path in paths]
    for path in paths:
        path.unlink(missing_ok=True)
    return messages


def save_pickle(value: Any, path: PathLike) -> None:
    """Pass `value` to a later job. Nothing that users keep is pickled."""
    with write_file_atomically(path) as partial, partial.open("wb") as stream:
        pickle.dump(value, stream, protocol=5)


def load_pickle(path: PathLike) -> Any:
    """Load a work file. Raise `InputError` if it is damaged."""
    with Path(path).open("rb") as stream:
        try:
            return pickle.load(stream)
        except pickle.UnpicklingError, EOFError:
            work_directory = get_result_directory(Path(path)) / "work"
            raise InputError(
                f"{path} is damaged. Delete {work_directory}, and run again."
            ) from None


def load_pickled_lists(paths: Iterable[PathLike]) -> list[Any]:
    """Return the concatenation of the lists in these files."""
    return [item for path in paths for item in load_pickle(path)]


def load_summary_inputs(inputs: SimpleNamespace) -> dict[str, Any]:
    """Return the arguments of `summarise_study` that a rule's inputs of the same names hold."""
    return {
        "study": load_pickle(inputs.study),
        "splits": load_pickle(inputs.splits),
        "findings": load_pickle(inputs.findings),
        "results": load_pickled_lists(inputs.results),
        "nulls": [load_pickle(path) for path in getattr(inputs, "nulls", [])],
        "embeddings": dict(map(load_pickle, inputs.embeddings)),
    }
