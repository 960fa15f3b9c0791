"""Atomic file writes, checksums and compression suffixes."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

PathLike = str | os.PathLike[str]
COMPRESSION_SUFFIXES = (".gz", ".zst", ".xz", ".bz2")


def strip_compression_suffix(file_name: str) -> str:
    """Return `file_name` without a final suffix from `COMPRESSION_SUFFIXES`, in any case."""
    is_compressed = file_name.lower().endswith(COMPRESSION_SUFFIXES)
    return file_name.rpartition(".")[0] if is_compressed else file_name


@contextmanager
def write_file_atomically(path: PathLike) -> Iterator[Path]:
    """Yield a path to write to, which replaces `path` only if the block succeeds."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    # The name keeps its suffix, from which NumPy, pandas and Matplotlib take the format.
    temporary_path = target.with_name(f".partial-{os.urandom(4).hex()}-{target.name}")
    try:
        yield temporary_path
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_text(text: str, path: PathLike) -> None:
    """Write `text` to `path` atomically, as UTF-8."""
    with write_file_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def compute_sha256(path: Path) -> str:
    """Return the file's SHA-256 hex digest, cached by inode, size and ctime."""
    stat_result = path.stat()
    return _hash_file(
        path.resolve(), stat_result.st_ino, stat_result.st_size, stat_result.st_ctime_ns
    )


@lru_cache(64)
def _hash_file(path: Path, *_stat_key: int) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
