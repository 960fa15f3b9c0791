"""File access with transparent decompression and size limits."""

import bz2
import io
import lzma
import re
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from isal import igzip, isal_zlib

from sigmeta.utils.errors import InputError

GZIP_MAGIC = b"\x1f\x8b"
_DECOMPRESSORS_BY_MAGIC: dict[bytes, Callable[[io.BufferedReader], Any]] = {
    GZIP_MAGIC: igzip.open,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": zstd.open,  # a data frame or a skippable frame
    rb"\xfd7zXZ\x00": lzma.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
}

LIMITS = {
    "bytes": 32 * 2**30,
    "unpacked bytes": 128 * 2**30,
    "bytes in one line": 64 * 2**20,
    "columns": 2_000_000,  # an exon array has 1.4 million probe sets
    "samples": 200_000,
    "rows": 10_000_000,
}
# Expression tables compress 2- to 20-fold. Above that, the file is scanned before parsing.
_TYPICAL_COMPRESSION_RATIO, _MAX_COMPRESSION_RATIO, _MIN_UNPACKED_LIMIT_BYTES = 20, 300, 256 * 2**20

# Files with more rows than this are counted through at once, long before reading gets there.
_PRESCAN_ROW_COUNT = 250_000
_MIN_PRESCAN_BYTES = 2**22  # decompressed bytes read before a high ratio can start a scan
_LINE_COUNT_BLOCK_BYTES = 2**20
_READ_BUFFER_BYTES = 2**18
_SIGNATURE_BYTES = 1024  # leading bytes that are matched against `_SIGNATURES`

Form = Literal[
    "series matrix", "SOFT", "GEO table", "CLS", "Excel", "Parquet", "tar", "web page", "binary",
    "text",
]  # fmt: skip
_SIGNATURES: dict[Form, bytes] = {
    "Excel": rb"PK\x03\x04|\xd0\xcf\x11\xe0",
    "Parquet": rb"PAR1[\x00-\x1f]",
    "tar": rb".{250,257}ustar[\x00 ]",
    "binary": rb".*\x00",
    "GEO table": rb"#ID ?=[^\t]*[\r\n]#",
    "CLS": rb"\d+[ \t]+\d+[ \t]+1\s*[\r\n]\s*#|#numeric\s*[\r\n]\s*#",
    "SOFT": rb"\^(database|series|platform|sample|dataset|annotation)\b",
    "series matrix": rb'"?!(series|sample)_',
    "web page": rb"<(!doctype|html|head\b|body|\?xml|!--|script|meta)",
}


class SizeLimitError(InputError):
    """A file is too large to read."""


def check_limit(path: Path, limit_name: str, count: int, limit: int | None = None) -> None:
    """Raise `SizeLimitError` if `count` exceeds `limit` (default: `LIMITS[limit_name]`)."""
    limit = limit or LIMITS[limit_name]
    if count > limit:
        raise SizeLimitError(
            f"{path} is past the limit of {limit:,} {limit_name}. Check that it is the right file, "
            "or reduce it to the samples and rows that you need."
        )


def check_rows(path: Path, row_count: int) -> None:
    """Check the row limit. Above `_PRESCAN_ROW_COUNT`, check the entire file's line count."""
    check_limit(path, "rows", row_count)
    if row_count > _PRESCAN_ROW_COUNT:
        check_limit(path, "rows", _count_lines(path, path.stat().st_mtime_ns))


@lru_cache(8)
def _count_lines(path: Path, _modified: int) -> int:
    """It stops past the limit on rows, unless the file is SOFT, whose tables each count alone."""
    count, is_soft = 0, detect_file_format(path) == "SOFT"
    with open_bytes(path, looks_ahead=False) as stream:
        while (is_soft or count <= LIMITS["rows"]) and (
            block := stream.read(_LINE_COUNT_BLOCK_BYTES)
        ):
            count += 0 if is_soft else block.count(b"\n") or block.count(b"\r")
    return count


def check_unpacked(path: Path, count: int) -> None:
    """Check `count` decompressed bytes against the size and compression ratio limits."""
    plausible = max(_MIN_UNPACKED_LIMIT_BYTES, _MAX_COMPRESSION_RATIO * path.stat().st_size)
    check_limit(path, "unpacked bytes", count, min(plausible, LIMITS["unpacked bytes"]))


class _SizeLimitedReader(io.RawIOBase):
    """A stream that stops at the limits before anything holds that much in memory."""

    def __init__(self, source: Any, path: Path, looks_ahead: bool) -> None:
        self.source, self.path, self.looks_ahead = source, path, looks_ahead
        self.size = path.stat().st_size
        self.total = self.line = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        chunk = self.source.read(len(buffer))
        self.total += len(chunk)
        self.line = 0 if b"\n" in chunk or b"\r" in chunk else self.line + len(chunk)
        check_unpacked(self.path, self.total)
        check_limit(self.path, "bytes in one line", self.line)
        if self.looks_ahead and self.total > max(
            _MIN_PRESCAN_BYTES, _TYPICAL_COMPRESSION_RATIO * self.size
        ):
            self.looks_ahead = False
            _count_lines(self.path, self.path.stat().st_mtime_ns)
        buffer[: len(chunk)] = chunk
        return len(chunk)


@contextmanager
def open_bytes(path: Path, looks_ahead: bool = True) -> Iterator[io.BufferedReader]:
    """The file's content. Reading it to the end verifies a compressed file's checksum."""
    try:
        check_limit(path, "bytes", path.stat().st_size)
        with path.open("rb") as file:
            yield io.BufferedReader(
                _SizeLimitedReader(_decompress_file(file), path, looks_ahead), _READ_BUFFER_BYTES
            )
    except (OSError, EOFError, isal_zlib.error, lzma.LZMAError, zstd.ZstdError) as error:  # type: ignore[misc]
        # gzip and bz2 report corrupt data as an OSError without an errno.
        if isinstance(error, OSError) and error.errno:
            raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
        raise InputError(
            f"{path} is truncated or damaged: decompression failed ({error}). Delete it, then "
            "download or copy it again."
        ) from None


def _decompress_file(file: io.BufferedReader) -> Any:
    """Return a decompressing reader if `file` starts with a known magic number, else `file`."""
    for magic_pattern, open_compressed in _DECOMPRESSORS_BY_MAGIC.items():
        if re.match(magic_pattern, file.peek()):
            return open_compressed(file)
    return file


def read_lines(path: Path) -> list[str]:
    """Return the decoded lines of a possibly compressed file."""
    with open_bytes(path) as stream:
        return stream.read().decode("utf-8-sig", "backslashreplace").splitlines()


def detect_file_format(path: Path) -> Form:
    """Detect the file format from the content, never from the name."""
    with open_bytes(path) as stream:
        start = stream.read(_SIGNATURE_BYTES).lstrip(b"\xef\xbb\xbf \t\r\n")
    matches = (
        form for form, pattern in _SIGNATURES.items() if re.match(pattern, start, re.I | re.S)
    )
    return next(matches, "text")


def is_geo(path: Path) -> bool:
    """Return whether `path` is a series matrix or SOFT file."""
    return not path.is_dir() and detect_file_format(path) in ("series matrix", "SOFT")


def make_truncation_error(path: Path, missing_part: str) -> InputError:
    """Return the error for a file that ends without `missing_part`."""
    return InputError(
        f"{path} is truncated: it ends without {missing_part}. "
        "Delete it, then download or copy it again."
    )
