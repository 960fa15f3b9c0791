"""What a person sees of a run: its progress, and then its result or its error."""

import logging
import os
import re
import sys
import textwrap
from pathlib import Path
from typing import Any, ClassVar

lazy from rich import console, progress
lazy from snakemake.logging import logger as snakemake_logger

from sigmeta.runtime.paths import REPORT_NAME, SUMMARY_TEXT_PATH, get_study_directory
from sigmeta.utils.text import replace_control_characters
lazy from sigmeta.runtime.plan import Plan

_LOG_PATH = Path("logs/snakemake.log")
_LOG_TAIL_LINE_COUNT = 15
_MAX_TEXT_WIDTH = 100


class Console(logging.Handler):
    """Unless `verbose`, it redirects all that Snakemake and the jobs print to a log file."""

    _current: ClassVar[Console | None] = None

    def __init__(self, verbose: bool) -> None:
        super().__init__()
        Console._current = self
        self._verbose, self._has_printed_error = verbose, False
        self._plan: Plan | None = None
        self._workflow: Any = None
        self._started_steps: set[str | None] = set()
        self._progress_bar: Any = None
        self._stdout, self._stderr = (
            os.fdopen(os.dup(descriptor), "w", 1, errors="replace") for descriptor in (1, 2)
        )
        if not verbose:
            self._log_path = _LOG_PATH.absolute()
            _LOG_PATH.parent.mkdir(exist_ok=True)
            with _LOG_PATH.open("a") as file:
                self._log_offset = file.tell()
                for descriptor in (1, 2):
                    os.dup2(file.fileno(), descriptor)
            logging.getLogger("sigmeta").addHandler(self)

    @classmethod
    def attach_workflow(cls, workflow: Any, plan: Plan) -> None:
        """Called from the Snakefile, because Snakemake removes the handlers added before that."""
        if instance := cls._current:
            instance._workflow, instance._plan = workflow, plan
            if not instance._verbose:
                snakemake_logger.addHandler(instance)

    def emit(self, record: logging.LogRecord) -> None:
        event = str(getattr(record, "event", ""))
        if record.name.startswith("sigmeta"):
            self._has_printed_error |= record.levelno >= logging.ERROR
            self._print_message(record.getMessage())
        elif event == "job_info":
            self._show_step(self._workflow.get_rule(vars(record)["rule_name"]).docstring)
        elif event == "progress" and self._progress_bar:
            self._progress_bar.update(
                0, completed=vars(record)["done"], total=vars(record)["total"]
            )

    def finish_run(self, status: int | str | None) -> int:
        """Take Snakemake's exit status or message, and return the command's exit status."""
        if self._progress_bar:
            self._progress_bar.stop()
        if isinstance(status, str):
            self._print_message(status)
        elif status and not (self._has_printed_error or self._verbose):
            self._print_message(self._format_log_tail())
        elif not status and self._plan:
            self._print_results(self._plan)
        return int(bool(status))

    def _show_step(self, description: str | None) -> None:
        if description and self._stderr.isatty():
            self._progress_bar = self._progress_bar or self._start_progress_bar()
            self._progress_bar.update(0, description=description)
        elif description and description not in self._started_steps:
            self._print_message(description)
        self._started_steps.add(description)

    def _start_progress_bar(self) -> Any:
        bar = progress.Progress(
            progress.BarColumn(20),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            "{task.description}",
            console=console.Console(file=self._stderr),
            transient=True,
            refresh_per_second=4,
        )
        bar.add_task("", total=None)
        bar.start()
        return bar

    def _print_message(self, text: str) -> None:
        text = "\n".join(map(replace_control_characters, text.splitlines()))
        if bar := self._progress_bar:
            bar.console.print(text, markup=False, highlight=False, emoji=False, soft_wrap=True)
        else:
            print(text, file=self._stderr)

    def _format_log_tail(self) -> str:
        """Return this run's log from its first error, or else its last lines."""
        sys.stderr.flush()
        lines = (
            self._log_path.read_bytes()[self._log_offset :].decode(errors="replace").splitlines()
        )
        is_error = re.compile("Error|Exception|error:|Terminating").search
        start = next((i for i, line in enumerate(lines) if is_error(line)), -_LOG_TAIL_LINE_COUNT)
        tail = lines[start:][:_LOG_TAIL_LINE_COUNT]
        return "\n".join(["Error: Snakemake stopped.", *tail, f"Log: {_LOG_PATH}"])

    def _print_results(self, plan: Plan) -> None:
        if not (self._started_steps or self._verbose):
            self._print_message("Nothing to be done: the results are up to date.")
        columns = (
            os.get_terminal_size(self._stdout.fileno()).columns if self._stdout.isatty() else 0
        )
        width = min(columns, _MAX_TEXT_WIDTH) or sys.maxsize
        for study in plan.studies:
            report = get_study_directory(study) / REPORT_NAME
            summary = get_study_directory(study) / SUMMARY_TEXT_PATH
            if report.exists() and summary.exists():
                lines = map(replace_control_characters, summary.read_text("utf-8").splitlines())
                text = "\n".join(
                    textwrap.fill(line, width, subsequent_indent="  ") for line in lines
                )
                print(f"\nStudy '{study}'\n{text}\nReport: {report}", file=self._stdout)
        for paper in plan.config.papers:
            for page in Path("results/papers", paper).glob("*.html"):
                print(f"Paper: {page}", file=self._stdout)
