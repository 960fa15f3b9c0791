"""Getting a cohort's files: from a mirror, from the cache, or from GEO into the cache."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from pydantic import BaseModel

from sigmeta.config.cohort import NCBI_GEO_URL, CohortConfig, Sources
from sigmeta.formats.platforms import choose_platforms
from sigmeta.sources.local import (
    MATRIX_NAME,
    RNA_SEQ_ADVICE,
    find_file,
    find_platform,
    find_series,
    format_counts_file_name,
    get_supplement_name,
    get_user_files,
    group_matrix_names,
    lacks_counts,
    list_input_files,
    list_mirror_directories,
    list_platforms_to_annotate,
    list_supplementary_files,
    read_header_values,
)
from sigmeta.utils.errors import InputError
from sigmeta.utils.files import compute_sha256, strip_compression_suffix
from sigmeta.utils.text import format_list
lazy from sigmeta.sources.download import (
    DownloadError,
    NotFound,
    NotPublic,
    RequestRejectedError,
    check_any_file,
    check_record_page,
    download_file,
    read_page,
)

_GEO_QUERY_URL = "https://www.ncbi.nlm.nih.gov/geo"


class SourceFile(BaseModel):
    """`url` is where the server keeps the file, wherever this copy came from."""

    path: Path
    url: str | None = None
    sha256: str


class CohortFiles(BaseModel):
    """`series` holds the files of the `geo` accession, `counts` NCBI's counts for it, and
    `platforms` GEO's tables of probes."""

    series: list[SourceFile] = []
    counts: SourceFile | None = None
    platforms: dict[str, SourceFile] = {}
    expression: SourceFile | None = None
    samples: SourceFile | None = None
    annotation: SourceFile | None = None

    @property
    def paths(self) -> list[Path]:
        single_files = self.counts, self.expression, self.samples, self.annotation
        files = filter(None, (*self.series, *self.platforms.values(), *single_files))
        return [path for file in files for path in list_input_files(file.path)]


def fetch_cohort(cohort: CohortConfig, sources: Sources, cache: Path, collapse: str) -> CohortFiles:
    """Locate or download the cohort's files, and return their paths and checksums."""
    files_by_key = {key: _describe_file(path) for key, path in get_user_files(cohort).items()}
    geo = Geo(sources, Path(cache))
    series = geo.fetch_series(cohort.geo, cohort.platform) if cohort.geo else []
    if name := get_supplement_name(cohort):
        files_by_key["expression"] = _describe_file(
            geo.fetch_supplement(name, series), geo.build_url(name)
        )
    elif lacks_counts(cohort, series):
        files_by_key["counts"] = _describe_file(
            geo.fetch_counts(str(cohort.geo), series),
            geo.build_url(format_counts_file_name(cohort.geo)),
        )
    platforms = list_platforms_to_annotate(cohort, series) if collapse != "none" else []
    tables = {platform: geo.fetch_platform(platform, cohort.geo) for platform in platforms}
    return CohortFiles(
        series=[_describe_file(path, geo.build_url(path.name)) for path in series],
        platforms={
            name: _describe_file(path, geo.build_url(path.name)) for name, path in tables.items()
        },
        **files_by_key,
    )


def _describe_file(path: Path, url: str | None = None) -> SourceFile:
    if not path.is_dir():
        return SourceFile(path=path, url=url, sha256=compute_sha256(path))
    manifest = "".join(
        f"{compute_sha256(file)}  {os.path.relpath(file, path)}\n"
        for file in list_input_files(path)
    )
    return SourceFile(path=path, sha256=hashlib.sha256(os.fsencode(manifest)).hexdigest())


class CountsUnavailableError(InputError):
    """NCBI's counts are unavailable for an RNA-seq series."""


def _get_geo_range_directory(accession: str) -> str:
    return f"{accession[:3]}{accession[3:-3]}nnn"


def _describe_supplements(series: Sequence[Path]) -> str:
    names = list_supplementary_files(series)
    return f"The series has {format_list(names, 50)}." if names else "The series lists none."


class Geo:
    """Resolves GEO accessions to files. Network libraries are imported only for a download."""

    def __init__(self, sources: Sources, cache: Path) -> None:
        self.sources, self.cache = sources, cache
        self.search_directories = [*list_mirror_directories(sources), cache]

    def fetch_series(self, accession: str, platforms: Sequence[str]) -> list[Path]:
        """Return the files of a series or data set on `platforms`, downloading them if needed."""
        if local_paths := find_series(accession, platforms, self.search_directories):
            return local_paths
        if accession.startswith("GDS"):
            names = [f"{accession}.soft.gz"]
        else:
            names = [f"{accession}-{platform}_series_matrix.txt.gz" for platform in platforms]
            names = [*names, f"{accession}_series_matrix.txt.gz"]
        manual_hint = self._format_manual_download_hint(
            f"open {self.build_url(names[0])} in a browser", names
        )
        with self._handle_fetch_errors(accession, manual_hint):
            return self._download_series(accession, platforms, names)

    def fetch_platform(self, accession: str, series: str | None = None) -> Path:
        """Return the platform's probe table, downloading it if needed."""
        if local_path := find_platform(accession, self.search_directories, series):
            return local_path
        step = f'open {self._query_url}?acc={accession} in a browser, choose "Download full table",'
        manual_hint = self._format_manual_download_hint(
            step, [f"{accession}-NUMBER.txt, the name that GEO gives it"]
        )
        with self._handle_fetch_errors(
            accession, f"{manual_hint} Or set `annotation` to a table of probes and symbols."
        ):
            # Many platforms have no curated table. A transient error must not select another
            # table, since the two differ in their gene symbols.
            with suppress(NotFound, RequestRejectedError):
                return self._fetch_file(f"{accession}.annot.gz")
            return self._download_submitter_table(accession, series)

    def _download_submitter_table(self, platform: str, series: str | None) -> Path:
        """Download the table from acc.cgi, or else the family file of `series`, which has it."""
        try:
            return self._fetch_file(f"{platform}.txt.gz")
        except DownloadError as query_error:
            if isinstance(query_error, NotPublic) or not (series or "").startswith("GSE"):
                raise
            family_name = f"{series}_family.soft.gz"
            try:
                return self._fetch_file(family_name)
            except DownloadError as family_error:
                raise DownloadError(
                    f"from acc.cgi, {query_error}; as {family_name}, {family_error}"
                ) from None

    def fetch_counts(self, accession: str, series: Sequence[Path]) -> Path:
        """Return NCBI's read counts for the series, downloading them if needed."""
        if local_path := find_file(
            name := format_counts_file_name(accession), self.search_directories
        ):
            return local_path
        advice = f"{RNA_SEQ_ADVICE} {_describe_supplements(series)}"
        organisms = {
            organism
            for path in series
            for organism in read_header_values(path, b"sample_organism_ch1")
        }
        if organisms and "Homo sapiens" not in organisms:
            raise CountsUnavailableError(
                f"NCBI has counts for human series only, and {accession} is of "
                f"{format_list(sorted(organisms))}. {advice}"
            )
        manual_hint = self._format_manual_download_hint(
            f"open {self.build_url(name)} in a browser", [name]
        )
        with self._handle_fetch_errors(name, f"{manual_hint} {advice}", CountsUnavailableError):
            try:
                return self._fetch_file(name, is_geo_format=False)
            except NotFound:
                raise CountsUnavailableError(
                    f"NCBI has no counts for {accession}. {advice}"
                ) from None

    def fetch_supplement(self, name: str, series: Sequence[Path]) -> Path:
        """Return the supplementary file `name`, downloading it if needed."""
        if local_path := find_file(name, self.search_directories):
            return local_path
        if name not in list_supplementary_files(series):
            raise InputError(
                f"`expression`: {name} is no file in {Path.cwd()}, and none of the series'. "
                + _describe_supplements(series)
            )
        with self._handle_fetch_errors(
            name,
            self._format_manual_download_hint(f"open {self.build_url(name)} in a browser", [name]),
        ):
            return self._fetch_file(name, is_geo_format=False)

    def build_url(self, name: str) -> str:
        """Return the download URL of the GEO file `name`."""
        accession = re.split(r"[-_.]", name)[0]
        if strip_compression_suffix(name) == strip_compression_suffix(
            format_counts_file_name(accession)
        ):
            return (
                f"{self.sources.geo_url}/rnaseq_counts/"
                f"{_get_geo_range_directory(accession)}/"
                f"{format_counts_file_name(accession)}"
            )
        if MATRIX_NAME.fullmatch(name):
            subdirectory = "matrix"
        elif accession.startswith("GSE") and not re.match(r"GSE\d+(_family)?\.soft", name):
            return f"{self._build_directory_url(accession)}/suppl/{quote(name)}"
        elif ".annot" in name:
            subdirectory = "annot"
        elif accession.startswith("GPL") and "_family" not in name:
            return self._build_record_url(accession, "full")
        else:
            subdirectory = "soft"
        return (
            f"{self._build_directory_url(accession)}/{subdirectory}/"
            f"{strip_compression_suffix(name)}.gz"
        )

    @property
    def _query_url(self) -> str:
        return (
            f"{_GEO_QUERY_URL if self.sources.geo_url == NCBI_GEO_URL else self.sources.geo_url}"
            "/query/acc.cgi"
        )

    def _build_directory_url(self, accession: str) -> str:
        kind = {"GSE": "series", "GPL": "platforms", "GDS": "datasets"}[accession[:3]]
        return f"{self.sources.geo_url}/{kind}/{_get_geo_range_directory(accession)}/{accession}"

    def _build_record_url(self, accession: str, view: str) -> str:
        return f"{self._query_url}?targ=self&acc={accession}&form=text&view={view}"

    def _fetch_file(self, name: str, is_geo_format: bool = True) -> Path:
        return find_file(name, self.search_directories) or download_file(
            self.build_url(name), self.cache / name, None if is_geo_format else check_any_file
        )

    def _download_series(
        self, accession: str, platforms: Sequence[str], default_names: list[str]
    ) -> list[Path]:
        groups: dict[str, list[str]] = {}
        if accession.startswith("GSE"):
            with suppress(NotFound, RequestRejectedError):
                index = read_page(f"{self._build_directory_url(accession)}/matrix/", self.cache)
                groups = group_matrix_names(accession, (m[0] for m in MATRIX_NAME.finditer(index)))
        if groups:
            chosen = [""] if "" in groups else choose_platforms(accession, list(groups), platforms)
            names = [name for platform in chosen for name in groups[platform]]
            # Download part 1 last, so that an interrupted set does not appear complete.
            return [self._fetch_file(name) for name in reversed(names)][::-1]

        # Without a directory index, request the default file names.
        *by_platform, series_name = default_names
        try:
            with suppress(NotFound):
                if by_platform:
                    return [self._fetch_file(name) for name in by_platform]
            return [self._fetch_file(series_name)]
        except NotFound, RequestRejectedError:
            # The accession's record page may give a more specific error.
            page = ""
            with suppress(DownloadError):
                page = read_page(self._build_record_url(accession, "brief"), self.cache)
            check_record_page(page)
            if listed_platforms := re.findall(r"!Series_platform_id = (GPL\d+)", page):
                choose_platforms(accession, listed_platforms, platforms)
            raise

    def _format_manual_download_hint(self, step: str, names: list[str]) -> str:
        return (
            f"To fetch it by hand, {step} and put the file in {self.cache} or in a `mirror` "
            f"directory, as {' or '.join(names)}."
        )

    @contextmanager
    def _handle_fetch_errors(
        self, accession: str, manual_hint: str, error_type: type[InputError] = InputError
    ) -> Iterator[None]:
        if self.sources.offline:
            searched = [
                f"{path}{'' if path.is_dir() else ' (no such directory)'}"
                for path in self.search_directories[:-1]
            ]
            raise error_type(
                f"{accession} is in no mirror ({', '.join(searched) or 'none is set'}), and "
                f"`offline` forbids downloading it. {manual_hint}"
            )

        try:
            yield
        except DownloadError as error:
            raise error_type(
                f"{accession} could not be downloaded: {error}. {manual_hint}"
            ) from None
        except OSError as error:
            raise InputError(
                f"{accession} could not be saved in {self.cache}: {error.strerror}. "
                "Free some space, or run in a directory that you can write to."
            ) from None
