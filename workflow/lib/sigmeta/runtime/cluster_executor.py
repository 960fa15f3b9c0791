"""What Snakemake's generic executor leaves to its user: job IDs, run times and lost jobs."""

import logging
import re
import shlex
import subprocess
import sys
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Thread
from time import monotonic, sleep
from typing import Any

from sigmeta.runtime import job_ids

log = logging.getLogger(__name__)

_HEARTBEAT_INTERVAL_SECONDS = 5  # as in the generic profile's jobscript.sh
_MISSED_HEARTBEAT_COUNT = 3  # added to --latency-wait, before a job counts as lost
_QUEUE_QUERY_TIMEOUT_SECONDS = 60
_HEARTBEAT_PATTERN = ".snakemake/tmp.*/*.jobfailed.alive"
_JOB_ID_PATTERN = f".snakemake/tmp.*/*{job_ids.ID_SUFFIX}"
_EMPTY_LSF_QUEUE = "No unfinished job found"  # some versions of bjobs exit with an error here


@dataclass(frozen=True)
class _Scheduler:
    cancel_program: str
    queue_command: tuple[str, ...]  # prints a line that starts with the ID for each unfinished job
    runtime_option: str | None  # takes minutes


_SCHEDULERS_BY_SUBMIT_PROGRAM = {
    "sbatch": _Scheduler("scancel", ("squeue", "--me", "--all", "-h", "-o", "%i"), "--time"),
    "bsub": _Scheduler("bkill", ("bjobs", "-w"), "-W"),
    "qsub": _Scheduler("qdel", ("qstat",), None),  # the option differs between PBS and Grid Engine
}
_SUBMIT_PROGRAM = re.compile(
    rf"(?:^|[;&|])\s*(?P<directory>\S*/)?(?P<name>{'|'.join(_SCHEDULERS_BY_SUBMIT_PROGRAM)})(?!\S)"
)


def configure_generic_executor(settings: Any, latency_seconds: float) -> None:
    """Complete the commands in the executor's `settings`, and start watching for lost jobs."""
    if not (command := getattr(settings, "submit_cmd", None)):
        return
    queue_command: list[str] = []
    if match := _SUBMIT_PROGRAM.search(command):
        scheduler, directory = (
            _SCHEDULERS_BY_SUBMIT_PROGRAM[match["name"]],
            match["directory"] or "",
        )
        settings.cancel_cmd = settings.cancel_cmd or directory + scheduler.cancel_program
        queue_command = [directory + scheduler.queue_command[0], *scheduler.queue_command[1:]]
        if scheduler.runtime_option:  # the user's own option comes later, and so overrides this
            option = f" {scheduler.runtime_option} {{resources.runtime}}"
            command = command[: match.end()] + option + command[match.end() :]
    elif not settings.status_cmd:
        log.warning(
            "The submit command is not sbatch, bsub or qsub, so a job that is cancelled while "
            "queued cannot be detected. Give --cluster-generic-status-cmd."
        )
    settings.submit_cmd = _wrap_submit_command(command)
    if not settings.status_cmd:
        timeout_seconds = latency_seconds + _MISSED_HEARTBEAT_COUNT * _HEARTBEAT_INTERVAL_SECONDS
        for pattern in (_HEARTBEAT_PATTERN, _JOB_ID_PATTERN):  # a killed run leaves these
            for path in Path().glob(pattern):
                path.unlink(missing_ok=True)
        Thread(target=_fail_lost_jobs, args=[queue_command, timeout_seconds], daemon=True).start()


def _wrap_submit_command(command: str) -> str:
    """Return a command that prints only the job ID. The executor appends the job script's path."""
    parser = (
        shlex.join([sys.executable, "-P", job_ids.__file__]).replace("{", "{{").replace("}", "}}")
    )
    return (
        f'submit() {{{{ output=$({command} "$1") || {{{{ echo "$output"; return 1; }}}}; '
        f'echo "$output" | {parser} "$1"; }}}}; submit'
    )


def _fail_lost_jobs(queue_command: list[str], timeout_seconds: float) -> None:
    """Create the executor's failure marker for each job that shows no change for the timeout."""
    first_seen: dict[tuple[Path, Hashable], float] = {}
    while True:
        sleep(_HEARTBEAT_INTERVAL_SECONDS)
        states = [*_iterate_heartbeats(), *_iterate_unlisted_jobs(queue_command)]
        first_seen = {state: first_seen.get(state, monotonic()) for state in states}
        for marker in {
            key[0] for key, time in first_seen.items() if monotonic() > time + timeout_seconds
        }:
            log.warning("A job ended without a status. The scheduler killed or cancelled it.")
            with suppress(FileNotFoundError):
                Path(f"{marker}.alive").unlink(missing_ok=True)
                marker.touch()


def _iterate_heartbeats() -> Iterator[tuple[Path, int]]:
    """Yield each running job's failure marker and last heartbeat, by its own node's clock."""
    for path in Path().glob(_HEARTBEAT_PATTERN):
        with suppress(FileNotFoundError):
            yield path.with_suffix(""), path.stat().st_mtime_ns


def _iterate_unlisted_jobs(queue_command: list[str]) -> Iterator[tuple[Path, str]]:
    """Yield the failure marker and ID of each job that is neither in the queue nor finished."""
    submitted = []
    for path in Path().glob(_JOB_ID_PATTERN):
        with suppress(FileNotFoundError):  # the executor deletes a finished job's script
            marker = Path(
                re.findall(r"\(touch '(.*\.jobfailed)'", path.with_suffix("").read_text())[-1]
            )
            states = (marker, marker.with_suffix(".jobfinished"), Path(f"{marker}.alive"))
            if not any(map(Path.exists, states)):
                submitted.append((marker, path.read_text().partition(".")[0]))
    if submitted and (queued_ids := _list_queued_ids(queue_command)) is not None:
        yield from (job for job in submitted if job[1].isdecimal() and job[1] not in queued_ids)


def _list_queued_ids(queue_command: list[str]) -> set[str] | None:
    """Return the IDs of unfinished jobs, or None if the scheduler does not answer."""
    if not queue_command:
        return None
    try:
        result = subprocess.run(
            queue_command, capture_output=True, text=True, timeout=_QUEUE_QUERY_TIMEOUT_SECONDS
        )
    except OSError, subprocess.TimeoutExpired:
        return None
    if result.returncode and _EMPTY_LSF_QUEUE not in result.stdout + result.stderr:
        return None
    return set(re.findall(r"^\s*(\d+)", result.stdout, re.MULTILINE))
