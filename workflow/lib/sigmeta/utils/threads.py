"""Thread parallelism whose results do not depend on the thread count."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from threading import Lock
from typing import Any

import scipy.linalg  # noqa: F401  (threadpoolctl finds only a BLAS that is loaded)
from threadpoolctl import ThreadpoolController

_MIN_PARALLEL_ENTRY_COUNT = 2**20  # in smaller matrices, threads mostly wait for the GIL
_CHUNK_ENTRY_COUNT = 2**17  # entries that stay in the cache from one NumPy call to the next
_in_pool = ContextVar("in_pool", default=False)


class _BlasThreadLimiter:
    """Limits BLAS to one thread. The limit is process-wide, so entries are reference-counted."""

    def __init__(self) -> None:
        self.lock, self.holders, self.threads = Lock(), 0, 1

    def __enter__(self) -> None:
        with self.lock:
            if not self.holders:
                self.threads = min(
                    (library.num_threads for library in _get_blas_controller().lib_controllers),
                    default=1,
                )
                self.limit = _get_blas_controller().limit(limits=1)
            self.holders += 1

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.holders -= 1
            if not self.holders:
                self.limit.restore_original_limits()


@cache
def _get_blas_controller() -> Any:
    return ThreadpoolController().select(user_api="blas")


_BLAS_LIMITER = _BlasThreadLimiter()


def set_blas_thread_count(count: int) -> None:
    """Set the BLAS thread count, in a process that has already loaded BLAS."""
    _get_blas_controller().limit(limits=count)


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread, since its rounding depends on the thread count.

    `map_parallel` uses the previous limit (OMP_NUM_THREADS from Snakemake, or threadpoolctl).
    """
    with _BLAS_LIMITER:
        yield


@limit_blas_threads()
def map_parallel[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], size: int
) -> list[Result]:
    """Map `function` over `items`, in threads if `size` (matrix entries) is large enough."""
    if _BLAS_LIMITER.threads == 1 or _in_pool.get() or size < _MIN_PARALLEL_ENTRY_COUNT:
        return list(map(function, items))
    with ThreadPoolExecutor(
        _BLAS_LIMITER.threads, initializer=_in_pool.set, initargs=(True,)
    ) as pool:
        return list(pool.map(function, items))


def make_row_chunks(
    row_count: int, column_count: int, entries: int = _CHUNK_ENTRY_COUNT
) -> list[slice]:
    """Return row slices of about `entries` matrix entries each, and at least 4 rows."""
    step = max(entries // max(column_count, 1), 4)
    return [slice(start, start + step) for start in range(0, row_count, step)]
