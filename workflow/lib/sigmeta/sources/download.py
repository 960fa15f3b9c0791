"""HTTP downloads with retries and content validation."""

import gzip
import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from itertools import chain, cycle
from pathlib import Path
from time import monotonic, sleep
from typing import cast

import requests
from filelock import FileLock, Timeout
from tenacity import RetryCallState, Retrying, retry_if_exception_type, wait_exponential

from sigmeta.formats.stream import GZIP_MAGIC, SizeLimitError, check_limit, is_geo, open_bytes
from sigmeta.utils.errors import InputError
from sigmeta.utils.files import write_file_atomically

log = logging.getLogger(__name__)

MAX_RETRY_COUNT = 4
"""The delay before a retry starts at 1 s, and doubles each time."""
TIMEOUT_SECONDS = 30.0
"""Seconds of silence that count as a stall."""

_MAX_CONNECTION_COUNT = 2
_MAX_RETRY_DELAY_SECONDS = 120.0
_PROGRESS_SECONDS = 5.0
_CHUNK_BYTES = 2**16
_MAX_PAGE_BYTES = 2**22


class DownloadError(Exception):
    """A failed download. The message is a clause, and `retries` limits the retry count."""

    retries = MAX_RETRY_COUNT
    retry_after_seconds = 0.0  # from the server's Retry-After header


class NotFound(DownloadError):
    """The server has no such file or accession."""

    retries = 2  # NCBI's 404 responses can be transient


class RequestRejectedError(DownloadError):
    """The server rejected the request, or TLS failed."""

    retries = 1


class Forbidden(RequestRejectedError):
    """The server returned HTTP 403."""

    retries = 3  # NCBI's 403 responses can be transient


class NotPublic(DownloadError):
    """The GEO record is private, unapproved or deleted."""

    retries = 0


def download_file(url: str, target: Path, check: Callable[[Path], None] | None = None) -> Path:
    """Download `url` to `target` under a file lock, unless `target` exists.

    If `check` is None, the file is validated as a GEO file and stored compressed.
    """

    def save_response(response: requests.Response) -> None:
        with write_file_atomically(target) as temporary_path:
            _write_response(response, temporary_path, target, should_compress=check is None)
            (check or _check_content)(temporary_path)

    with _create_lock(target.parent, target.name):
        if not target.exists():
            for stale_path in target.parent.glob(f".partial-*-{target.name}"):
                stale_path.unlink()
            log.info("Downloading %s", url)
            _request_with_retries(url, target.parent, save_response)
    return target


def read_page(url: str, cache: Path) -> str:
    """Return the text of a small page, such as a directory index."""

    def read_body(response: requests.Response) -> str:
        chunks = zip(
            range(_MAX_PAGE_BYTES // _CHUNK_BYTES),
            response.iter_content(_CHUNK_BYTES),
            strict=False,
        )
        return b"".join(chunk for _, chunk in chunks).decode(errors="replace")

    return _request_with_retries(url, cache, read_body)


def check_record_page(page: str) -> None:
    """Raise if GEO's page reports that the accession is unknown or not public."""
    if match := re.search(
        r"(is currently private|is not yet approved|was deleted by the GEO staff)[^.<]*", page
    ):
        raise NotPublic(f"the record is not public (GEO says that it {' '.join(match[0].split())})")
    if "Could not find a public or private accession" in page:
        raise NotFound("it was not found: GEO has no such accession")


def _create_lock(cache: Path, name: str) -> FileLock:
    (cache / ".locks").mkdir(parents=True, exist_ok=True)
    return FileLock(cache / ".locks" / name)


@contextmanager
def _acquire_connection_slot(cache: Path) -> Iterator[None]:
    """Acquire one of the connection slots shared by all jobs that use `cache`."""
    for slot in cycle(range(_MAX_CONNECTION_COUNT)):
        with suppress(Timeout), _create_lock(cache, f"connection-{slot}").acquire(timeout=0.1):
            yield
            return


def _request_with_retries[T](url: str, cache: Path, consume: Callable[[requests.Response], T]) -> T:
    for attempt in Retrying(
        retry=retry_if_exception_type(DownloadError),
        stop=lambda state: state.attempt_number > min(_get_error(state).retries, MAX_RETRY_COUNT),
        wait=lambda state: min(
            max(wait_exponential()(state), _get_error(state).retry_after_seconds),
            _MAX_RETRY_DELAY_SECONDS,
        ),
        before_sleep=lambda state: log.info(
            "%s: %s. Trying again in %g s.", url, _get_error(state), state.upcoming_sleep
        ),
        sleep=sleep,
        reraise=True,
    ):
        with attempt, _acquire_connection_slot(cache):
            result = _send_request(url, consume)
    return result


def _get_error(state: RetryCallState) -> DownloadError:
    return cast(DownloadError, state.outcome and state.outcome.exception())


def _send_request[T](url: str, consume: Callable[[requests.Response], T]) -> T:
    try:
        response = requests.get(
            url, stream=True, timeout=TIMEOUT_SECONDS, headers={"User-Agent": "sigmeta"}
        )
    except requests.ReadTimeout:
        raise DownloadError(
            f"the server stalled: it sent nothing for {TIMEOUT_SECONDS:g} s"
        ) from None
    except requests.exceptions.SSLError:
        raise RequestRejectedError(
            "the secure connection failed; check your proxy's certificate"
        ) from None
    except requests.RequestException:
        raise DownloadError("there is no network connection to the server") from None
    with response:
        status = response.status_code
        if status in (404, 410):
            raise NotFound(f"it was not found on the server (HTTP {status})")
        if status == 429 or status >= 500:
            server_error = DownloadError(
                f"the server refused it, being busy or down (HTTP {status})"
            )
            retry_after = response.headers.get("Retry-After", "")
            server_error.retry_after_seconds = float(retry_after) if retry_after.isdecimal() else 0
            raise server_error
        if status != 200:
            raise (Forbidden if status == 403 else RequestRejectedError)(
                f"the server refused it (HTTP {status})"
            )
        try:
            return consume(response)
        except requests.RequestException:
            raise DownloadError("the connection was cut or stalled, leaving it truncated") from None


def _write_response(
    response: requests.Response, temporary_path: Path, target: Path, should_compress: bool
) -> None:
    length = response.headers.get("Content-Length", "")
    total_bytes = int(length) if length.isdecimal() else 0
    check_limit(target, "bytes", total_bytes)
    chunks = response.iter_content(_CHUNK_BYTES)
    first_chunk = next(chunks, b"")
    received_bytes, last_report_time = 0, monotonic()
    with (
        temporary_path.open("wb") as file,
        # Without a name or mtime, the gzip file's checksum depends only on its content.
        nullcontext(file)
        if GZIP_MAGIC.startswith(first_chunk[:2]) or not should_compress
        else gzip.GzipFile("", "wb", 6, file, 0) as out,
    ):
        for chunk in chain([first_chunk], chunks):
            received_bytes += out.write(chunk)
            check_limit(target, "bytes", received_bytes)
            if monotonic() > last_report_time + _PROGRESS_SECONDS:
                last_report_time = monotonic()
                total_text = f" of {total_bytes / 1e6:.1f}" if total_bytes >= received_bytes else ""
                log.info("%s: %.1f%s MB", target.name, received_bytes / 1e6, total_text)


def read_head_and_tail(path: Path) -> tuple[bytes, bytes]:
    """Decompress the entire file, and return its first and last bytes."""
    try:
        with open_bytes(path) as stream:
            start = end = stream.read(_CHUNK_BYTES)
            while chunk := stream.read(_CHUNK_BYTES):
                end = end[-256:] + chunk
    except SizeLimitError:
        raise
    except InputError:
        raise DownloadError("it arrived truncated or damaged (it does not decompress)") from None
    return start, end


def check_any_file(path: Path) -> None:
    """Raise `DownloadError` if the file is corrupt, empty or HTML."""
    start, _ = read_head_and_tail(path)
    if not start:
        raise DownloadError("it arrived empty")
    if start.lstrip().startswith(b"<"):
        raise RequestRejectedError(
            "the server refused it, sending a web page (HTML) in place of the file"
        )


def _check_content(path: Path) -> None:
    start, end = read_head_and_tail(path)
    if start and not is_geo(path):
        check_record_page(start.decode(errors="replace"))
        raise RequestRejectedError(
            "the server refused it, sending a web page (HTML) in place of the file"
        )
    if not re.search(rb"(_table_end|_data_row_count = 0)\s*$", end[-256:]):
        raise DownloadError("it arrived truncated (its end marker is missing)")
