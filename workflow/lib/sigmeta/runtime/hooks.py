"""What the Snakefile calls before and after the jobs."""

import logging
import re
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from sigmeta.config.load import Config, load_config, read_yaml, validate_section
from sigmeta.runtime.cluster_executor import configure_generic_executor
from sigmeta.runtime.fork_server import start_fork_server
from sigmeta.runtime.invocation import is_read_only_invocation
from sigmeta.runtime.job import collect_errors, describe_error
from sigmeta.runtime.markers import Markers
from sigmeta.runtime.paths import get_study_directory
from sigmeta.runtime.plan import Plan
from sigmeta.runtime.publishing import Publisher, invalidate_report
from sigmeta.runtime.run_lock import acquire_run_lock
from sigmeta.utils.errors import InputError

log = logging.getLogger("sigmeta")


@dataclass(frozen=True)
class Run:
    """The state of one Snakemake invocation."""

    plan: Plan
    markers: Markers
    config_files: list[Path]
    runs_jobs: bool  # false in a dry run, and in the Snakemake process of a submitted job
    deletes_outputs: bool


def initialise_run(workflow: Any, module_config: Mapping[str, Any], default_config: Path) -> Run:
    """Lock the directory and read the config, which is `module_config` if sigmeta is a module."""
    if not log.hasHandlers():
        log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    is_module = not workflow.modifier.is_main_snakefile()
    is_read_only = workflow.output_settings.dryrun or is_read_only_invocation(sys.argv[1:])
    runs_jobs = workflow.is_main_process and not is_read_only
    # The command line's files come last, and so override those of a `configfile:` directive.
    paths = sorted(workflow.configfiles, key=workflow.overwrite_configfiles.__contains__)
    paths = paths or [default_config]
    with _handle_input_errors():
        if re.search(r"\{\s*\d", str(Path.cwd())):
            raise InputError(
                f"Snakemake cannot run in {Path.cwd()}. Remove the braces from its name."
            )
        if runs_jobs and not is_module and "--nolock" not in sys.argv:
            acquire_run_lock()
        if runs_jobs:
            start_fork_server()
        try:
            if is_module:
                config = validate_section(Config, dict(module_config), "the module's `config`")
            else:  # read again, because Snakemake's parser turns 007 and no into 7 and False
                config = load_config(paths, workflow.config_settings.config)
            plan = Plan(config, is_module)
        except InputError:
            if runs_jobs:
                _invalidate_reports([module_config] if is_module else _read_valid_yaml(paths))
            raise
        markers = Markers(plan)
        if workflow.is_main_process:
            markers.update_markers(is_read_only=is_read_only)
    if workflow.is_main_process:
        for message in plan.skip_messages:
            log.warning("%s", message)
    deletes_outputs = "--delete-all-output" in sys.argv and not workflow.output_settings.dryrun
    return Run(plan, markers, list(map(Path, paths)), runs_jobs, deletes_outputs)


def prepare_results(run: Run, get_publisher: Callable[[], Publisher], report_pattern: str) -> None:
    """Called once all rules are defined, before Snakemake looks at any output."""
    if not report_pattern.startswith("results/{study}/"):
        sys.exit(
            "Error: sigmeta writes to results/. Remove the module's `prefix` or `replace_prefix`."
        )
    if run.runs_jobs:
        with _handle_input_errors():
            collect_errors()
            _remove_temporary_outputs(run.plan)
            get_publisher().restore_results()
    elif run.deletes_outputs:
        with _handle_input_errors():
            get_publisher().delete_results()


def _remove_temporary_outputs(plan: Plan) -> None:
    """Snakemake keeps these if their consumer fails, and they describe the files of that time."""
    for study_name in plan.studies:
        for pattern in ("fetch_cohort/*/*/sources.json", "fetch_alterations/*/path.pickle"):
            for path in (get_study_directory(study_name) / "work").glob(pattern):
                path.unlink(missing_ok=True)


def start_jobs(workflow: Any) -> None:
    """Configure the executor. Snakemake calls this from `onstart`."""
    configure_generic_executor(workflow.executor_settings, workflow.execution_settings.latency_wait)
    _move_termination_handler_to_thread()
    # Snakemake imports it after the first job. Here it overlaps the fork server's imports.
    import_module("pandas")


def _move_termination_handler_to_thread() -> None:
    """Snakemake's SIGTERM handler deadlocks if it interrupts the holder of the scheduler's lock."""
    handler = signal.getsignal(signal.SIGTERM)
    if callable(handler) and threading.current_thread() is threading.main_thread():
        signal.signal(
            signal.SIGTERM,
            lambda *arguments: threading.Thread(target=handler, args=arguments).start(),
        )


def finish_jobs() -> None:
    """Let the process exit at once. Snakemake calls this when the last job has ended."""
    # Snakemake's scheduler leaves timers that keep the process alive for another second.
    for thread in threading.enumerate():
        if isinstance(thread, threading.Timer):
            thread.cancel()
    for message in collect_errors():
        log.error("Error: %s", message)


@contextmanager
def _handle_input_errors() -> Iterator[None]:
    """Exit with the message, because Snakemake would add a traceback to an exception."""
    try:
        yield
    except (InputError, OSError) as error:
        sys.exit(f"Error: {describe_error(error)}")


def _read_valid_yaml(paths: Iterable[Path]) -> Iterator[Mapping[str, Any]]:
    for path in paths:
        with suppress(InputError):
            yield read_yaml(path)


def _invalidate_reports(raw_configs: Iterable[Mapping[str, Any]]) -> None:
    """Outdate the report of each study that an invalid config names."""
    for raw_config in raw_configs:
        studies = raw_config.get("studies")
        for study in studies if isinstance(studies, list) else []:
            name = str(study.get("name")) if isinstance(study, Mapping) else ""
            if re.fullmatch(r"\w[\w.-]*", name):
                invalidate_report(get_study_directory(name))
