"""Compiling with Numba, into a cache that cannot go stale and that many jobs can share."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numba
from filelock import FileLock
from numba.core import event
from platformdirs import user_cache_dir

_OPTIONS: dict[str, Any] = {
    "cache": True,
    "nogil": True,
    "forceinline": True,
    "error_model": "numpy",
    # Reordering sums lets loops use vector instructions. NaN and infinity keep their meaning.
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
}

# The cache is the user's and not the install's, which may be read-only.
CACHE = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_dir("sigmeta"))
with suppress(OSError):
    CACHE.mkdir(parents=True, exist_ok=True)
if not os.access(CACHE, os.W_OK):
    _TEMPORARY_CACHE = TemporaryDirectory()
    CACHE = Path(_TEMPORARY_CACHE.name)


class _CacheLockListener(event.Listener):
    """Holds a file lock while this process holds Numba's compiler lock.

    Numba reads, compiles and writes a cache entry under that lock, but does not guard its cache
    index against other processes. With the file lock, one process compiles a kernel and the
    others load the result.
    """

    def on_start(self, _: event.Event) -> None:
        _get_cache_lock(os.getpid()).acquire()

    def on_end(self, _: event.Event) -> None:
        _get_cache_lock(os.getpid()).release()


@cache
def _get_cache_lock(process_id: int) -> FileLock:
    """Return a reentrant lock. It is cached by `process_id`, since a fork cannot reuse one."""
    return FileLock(CACHE / "compiler.lock")


event.register("numba:compiler_lock", _CacheLockListener())


@cache
def _get_cache_directory(package: Path) -> Path:
    # Numba detects edits to a function's own file only, not to the kernels that it calls.
    source = b"".join(path.read_bytes() for path in [Path(__file__), *sorted(package.glob("*.py"))])
    return CACHE / hashlib.sha256(source).hexdigest()[:16]


def compile_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` by `numba.njit`, with this project's options and cache directory."""
    previous_directory = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(_get_cache_directory(Path(function.__code__.co_filename).parent))
    try:
        return numba.njit(**_OPTIONS)(function)
    finally:
        numba.config.CACHE_DIR = previous_directory


def compile_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Inline `function` in Numba's IR, so that it is compiled and cached only in its callers."""
    return numba.njit(inline="always")(function)
