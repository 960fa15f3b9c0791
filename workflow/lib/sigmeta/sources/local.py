"""GEO file names and local file lookup. Dry runs import it, so its imports must be fast."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import dropwhile, islice
from pathlib import Path
from urllib.parse import unquote

from sigmeta.config.cohort import CohortConfig, Sources
from sigmeta.formats.directories import find_adjacent_gdc_sheets, list_table_files
from sigmeta.formats.platforms import choose_platforms
from sigmeta.formats.stream import detect_file_format, is_geo, open_bytes
from sigmeta.utils.errors import InputError
from sigmeta.utils.files import COMPRESSION_SUFFIXES, strip_compression_suffix
from sigmeta.utils.text import decode_utf8

GEO_CACHE = Path("resources/geo")
MATRIX_NAME = re.compile(
    r"(?P<series>GSE\d+)(?:-(?P<platform>GPL\d+))?_series_matrix(?:-(?P<part>\d+))?\.txt"
    rf"(?:{'|'.join(map(re.escape, COMPRESSION_SUFFIXES))})?"
)
RNA_SEQ_ADVICE = (
    "With `geo` set, `expression` may name one of the series' supplementary files to download, "
    "or a table of your own."
)
_SOFT_SUFFIXES = ["_family.soft", ".soft", "_family.soft.txt", "_full.soft"]
_PLATFORM_SUFFIXES = [".annot", ".txt", ".soft", "_family.soft"]


def list_local_files(cohort: CohortConfig, sources: Sources) -> list[str]:
    """Return the user's files and the mirror files that `cohort` would use."""
    user_files = get_user_files(cohort)
    mirrors = list_mirror_directories(sources)
    mirror_paths: list[Path] = []
    # The job that reads a GEO file reports its errors.
    with suppress(InputError):
        mirror_paths += find_series(cohort.geo, cohort.platform, mirrors) if cohort.geo else []
        name = get_supplement_name(cohort) or (
            lacks_counts(cohort, mirror_paths) and format_counts_file_name(cohort.geo)
        )
        tables = [
            find_platform(platform, mirrors, cohort.geo)
            for platform in list_platforms_to_annotate(cohort, mirror_paths)
        ]
        mirror_paths += filter(None, [*tables, find_file(name, mirrors) if name else None])
    files = (file for path in user_files.values() for file in list_input_files(path))
    return [str(path) for path in dict.fromkeys([*files, *mirror_paths])]


def list_input_files(path: Path) -> list[Path]:
    """Return every file that reading `path` depends on, including a GDC cart's sample sheets."""
    gdc_sheets = find_adjacent_gdc_sheets(path)
    if path.is_dir():
        return list_table_files(path) + gdc_sheets
    with suppress(InputError):  # the job that reads the file reports the error
        if gdc_sheets and detect_file_format(path) == "tar":
            return [path, *gdc_sheets]
    return [path]


def get_supplement_name(cohort: CohortConfig) -> str | None:
    """Return `expression` if it names a supplementary file and no local path, else None."""
    name = cohort.expression or ""
    return (
        name
        if cohort.geo and re.fullmatch(r"GSE\d+_[^/\\]+", name) and not Path(name).exists()
        else None
    )


def format_counts_file_name(accession: str | None) -> str:
    """Return the name of NCBI's raw counts file for `accession`."""
    return f"{accession}_raw_counts_GRCh38.p13_NCBI.tsv.gz"


def lacks_counts(cohort: CohortConfig, series: Sequence[Path]) -> bool:
    """Return whether `expression` is unset and an RNA-seq series file has no values."""
    return not cohort.expression and any(map(is_empty_rna_seq, series))


def is_empty_rna_seq(path: Path) -> bool:
    """Return whether `path` is a GEO file of SRA samples without table rows."""
    if not is_geo(path) or read_header_values(path, b"sample_type")[:1] != ["SRA"]:
        return False
    with open_bytes(path) as stream:
        table = dropwhile(
            lambda line: not re.match(rb"!(sample|series_matrix)_table_begin", line), stream
        )
        return b"_table_end" in next(islice(table, 2, None), b"_table_end")


def list_supplementary_files(series: Sequence[Path]) -> list[str]:
    """Return the supplementary file names listed in the `series` files."""
    urls = (
        url for path in series for url in read_header_values(path, b"series_supplementary_file")
    )
    return list(dict.fromkeys(unquote(url.rpartition("/")[2]) for url in urls if "/" in url))


def get_user_files(cohort: CohortConfig) -> dict[str, Path]:
    """Return the cohort's local paths by config key. Raise if one is invalid."""
    named = {key: getattr(cohort, key) for key in ("expression", "samples", "annotation")}
    paths = {key: Path(name).expanduser() for key, name in named.items() if name}
    if get_supplement_name(cohort):
        del paths["expression"]
    for key, path in paths.items():
        if not (path.is_file() or (key == "expression" and path.is_dir())):
            raise InputError(
                f"Cohort '{cohort.name}': the `{key}` file {path} "
                f"{'is a directory' if path.is_dir() else 'does not exist'}. "
                f"Check the path; a relative one starts at {Path.cwd()}."
            )
    return paths


def list_mirror_directories(sources: Sources) -> list[Path]:
    """Return the `mirror` directories, with ~ expanded."""
    return [Path(directory).expanduser() for directory in sources.mirror]


def group_matrix_names(accession: str, names: Iterable[str]) -> dict[str, list[str]]:
    """Group matrix file names by platform ('' if none), with parts in order."""
    parts: dict[str, dict[int, str]] = {}
    for match in map(MATRIX_NAME.fullmatch, sorted(names)):
        if match and match["series"] == accession:
            parts.setdefault(match["platform"] or "", {})[int(match["part"] or 0)] = match[0]
    return {
        platform: [files[0]] if 0 in files else [files[part] for part in sorted(files)]
        for platform, files in parts.items()
        if 0 in files or max(files) == len(files)
    }


def find_series(
    accession: str, platforms: Sequence[str], directories: Sequence[Path]
) -> list[Path]:
    """Return the series files for `platforms`, or [] unless all of them are present."""
    # Keys omit the compression suffix, so that the first directory's copy takes precedence.
    paths = {
        strip_compression_suffix(path.name): path
        for directory in reversed(directories)
        for path in sorted(directory.glob(f"{accession}*"))
    }
    groups = group_matrix_names(accession, paths)
    if groups and "" not in groups and not platforms:
        # The directory may contain only one platform's file, whose header lists them all.
        listed = read_header_values(paths[min(groups.values())[0]], b"series_platform_id")
        platforms = choose_platforms(accession, sorted({*groups, *listed}), [])
    for chosen in (platforms, [""]):
        if chosen and groups.keys() >= set(chosen):
            return [paths[name] for platform in chosen for name in groups[platform]]
    return list(filter(None, [_find_by_suffix(accession, _SOFT_SUFFIXES, directories)]))


def find_platform(
    platform: str, directories: Sequence[Path], series: str | None = None
) -> Path | None:
    """Find the platform file, a browser download (GPL570-55999.txt) or a family file."""
    saved = (
        path
        for directory in directories
        for path in sorted(directory.glob(f"{platform}[-_]*"), reverse=True)
        if re.fullmatch(r"GPL\d+[-_]\d+\.txt", strip_compression_suffix(path.name))
    )
    family = _find_by_suffix(series, _SOFT_SUFFIXES[:1], directories) if series else None
    return _find_by_suffix(platform, _PLATFORM_SUFFIXES, directories) or next(saved, family)


def find_file(name: str, directories: Sequence[Path]) -> Path | None:
    """Return the first copy of `name` in `directories`, with any compression or none."""
    for directory in directories:
        if (directory / name).is_file():
            return directory / name
        if path := _find_by_suffix(strip_compression_suffix(name), [""], [directory]):
            return path
    return None


def list_platforms_to_annotate(cohort: CohortConfig, series: Sequence[Path]) -> list[str]:
    """Return the array platforms that need a probe table. Family files include theirs."""
    if cohort.annotation:
        return []
    paths = [*series, *filter(None, [get_user_files(cohort).get("expression")])]
    geo_files = [path for path in paths if is_geo(path)]
    if not geo_files:
        return list(cohort.platform)
    platforms = (
        platform
        for path in geo_files
        if read_header_values(path, b"sample_type")[:1] != ["SRA"]
        for platform in read_header_values(path, b"sample_platform_id|dataset_platform")
    )
    return list(dict.fromkeys(name for name in platforms if re.fullmatch(r"GPL\d+", name)))


def _find_by_suffix(accession: str, endings: list[str], directories: Sequence[Path]) -> Path | None:
    suffixes = (*COMPRESSION_SUFFIXES, "")
    names = [f"{accession}{ending}{suffix}" for ending in endings for suffix in suffixes]
    paths = (directory / name for directory in directories for name in names)
    return next(filter(Path.is_file, paths), None)


def read_header_values(path: Path, name: bytes) -> list[str]:
    """Return the first value of each `name` line before a GEO file's first table."""
    pattern = re.compile(rb'!(?:%s)["\s=]+([^"\t\r\n]+)' % name, re.I)
    values = []
    with open_bytes(path) as stream:
        for line in stream:
            if re.match(rb"!(?!series_table)\w+_table_begin", line[:40], re.I):
                break
            if match := pattern.search(line[:1000]):
                values.append(decode_utf8(match[1]).strip())
    return values
