"""Non-GEO files: from a mirror, from the cache, or from their upstream URL."""

from pathlib import Path

from sigmeta.config.catalogue import RemoteFile
from sigmeta.config.cohort import NCBI_GEO_URL, Sources
from sigmeta.sources.local import find_file, list_mirror_directories
from sigmeta.utils.errors import InputError
from sigmeta.utils.files import compute_sha256
lazy from sigmeta.sources.download import DownloadError, check_any_file, download_file


def fetch_file(file: RemoteFile, sources: Sources, cache: Path) -> Path:
    """Return a local copy of `file`. A custom `geo_url` serves these files under /files."""

    def matches_checksum(path: Path) -> bool:
        return file.sha256 is None or file.sha256 == compute_sha256(path)

    directories = [*list_mirror_directories(sources), cache]
    # A checksum is of the upstream bytes, so only a file without one may be recompressed.
    if file.sha256 is None and (local_path := find_file(file.name, directories)):
        return local_path
    for path in (directory / file.name for directory in directories):
        if path.is_file():
            if not matches_checksum(path):
                raise InputError(
                    f"{path} does not have the catalogue's checksum. Delete it, or replace it "
                    f"with {file.url}."
                )
            return path

    manual_hint = f"To fetch it by hand, put {file.url} in {cache} or in a `mirror` directory."
    if sources.offline:
        raise InputError(
            f"{file.name} is in no mirror, and `offline` forbids downloading it. {manual_hint}"
        )

    def check_download(path: Path) -> None:
        if not matches_checksum(path):
            raise DownloadError("what arrived does not have the catalogue's checksum")
        if not file.sha256:
            check_any_file(path)

    url = file.url if sources.geo_url == NCBI_GEO_URL else f"{sources.geo_url}/files/{file.name}"
    try:
        return download_file(url, cache / file.name, check_download)
    except DownloadError as error:
        raise InputError(f"{file.name} could not be downloaded: {error}. {manual_hint}") from None
