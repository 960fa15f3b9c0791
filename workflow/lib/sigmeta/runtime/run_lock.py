"""Telling a killed run's lock from a running one's. Snakemake's own locks name no owner."""

import shlex
import shutil
import socket
import sys
from functools import cache
from pathlib import Path

from filelock import FileLock, Timeout

from sigmeta.runtime.paths import STATE_DIRECTORY
from sigmeta.utils.errors import InputError
from sigmeta.utils.files import write_text

_SNAKEMAKE_LOCK_DIRECTORY = Path(".snakemake/locks")
_HOST_PATH = STATE_DIRECTORY / "host"  # of the latest run


@cache  # keeps the lock alive; the operating system releases it when the process ends
def acquire_run_lock() -> FileLock:
    """Lock the working directory, and delete the Snakemake locks of a killed run on this host.

    Jobs that outlive a killed run are harmless: they write atomically, and only to paths that name
    their content.
    """
    lock = FileLock(STATE_DIRECTORY / "run.lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"Another run is using the directory {Path.cwd()}. Wait for it, or stop it."
        ) from None
    host = socket.gethostname()
    if any(_SNAKEMAKE_LOCK_DIRECTORY.glob("*.lock")):
        # A file lock may not reach across hosts, so another host's run may still be running.
        previous_host = _HOST_PATH.read_text() if _HOST_PATH.exists() else "an unknown host"
        if previous_host != host:
            raise InputError(
                f"This directory is locked by a run on {previous_host}. If that run has ended, "
                f"clear the lock with:\n  sigmeta run --unlock {shlex.join(_get_config_option())}"
            )
        shutil.rmtree(_SNAKEMAKE_LOCK_DIRECTORY)
        _SNAKEMAKE_LOCK_DIRECTORY.mkdir()
    write_text(host, _HOST_PATH)
    return lock


def _get_config_option() -> list[str]:
    """Return the command line's --configfile option with its value, if it has one."""
    for index, argument in enumerate(sys.argv):
        if argument.startswith("--configfile"):
            return sys.argv[index : index + (1 if "=" in argument else 2)]
    return []
