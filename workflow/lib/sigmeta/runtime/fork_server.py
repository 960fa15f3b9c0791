"""Running local jobs as forks of one process that has done the imports, most of a small job."""

import multiprocessing
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from multiprocessing import connection, forkserver
from threading import Lock

from sigmeta.runtime.job import Job, execute_job
lazy from sigmeta.utils.threads import set_blas_thread_count

_CONTEXT = multiprocessing.get_context("forkserver")
_POLLING_LOCK = Lock()  # two threads that poll one process may lose its exit code
# By default glibc returns NumPy's temporary arrays to the kernel, and a job spends a tenth of its
# time on the page faults of the next ones. This keeps those under 32 MB in the heap, in huge pages.
# Larger ones would fragment the heap, and raise a large study's peak memory by a fifth.
_MALLOC_TUNABLES = ":".join(
    [
        f"glibc.malloc.mmap_threshold={32 * 2**20}",
        f"glibc.malloc.trim_threshold={128 * 2**20}",
        f"glibc.malloc.top_pad={16 * 2**20}",
        "glibc.malloc.hugetlb=1",
    ]
)


def start_fork_server() -> None:
    """Start the server unless it is running. It imports while Snakemake plans."""
    _CONTEXT.set_forkserver_preload(["sigmeta.runtime.preload"])
    is_user_set = "GLIBC_TUNABLES" in os.environ
    os.environ.setdefault("GLIBC_TUNABLES", _MALLOC_TUNABLES)
    try:
        forkserver.ensure_running()
    finally:
        if not is_user_set:  # a parent workflow's jobs must not inherit it
            del os.environ["GLIBC_TUNABLES"]


def run_forked_job(job: Job, temporary_directory: str) -> int:
    """Run `job` in a new process from the server, and return its exit code."""
    process = _CONTEXT.Process(target=_execute_in_child, args=(job, temporary_directory))
    with _POLLING_LOCK, _disable_main_import():
        process.start()
    connection.wait([process.sentinel])
    with _POLLING_LOCK:
        process.join()
    return process.exitcode or 0


@contextmanager
def _disable_main_import() -> Iterator[None]:
    """Keep a new child from importing the main script, and with it Snakemake. No job needs them.

    `multiprocessing` does not import a main module whose spec is named `__main__`.
    """
    main_module = sys.modules["__main__"]
    spec, main_module.__spec__ = main_module.__spec__, ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main_module.__spec__ = spec


def _execute_in_child(job: Job, temporary_directory: str) -> None:
    set_blas_thread_count(job.threads)
    os.environ["TMPDIR"] = temporary_directory
    execute_job(job)
