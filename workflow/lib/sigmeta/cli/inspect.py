"""`sigmeta inspect`: all one needs to write a cohort's entry."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from sigmeta.cli import options
from sigmeta.config.cohort import NCBI_GEO_URL, Sources, parse_worksheets
from sigmeta.sources.local import GEO_CACHE, is_empty_rna_seq, list_supplementary_files
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import replace_control_characters
lazy from sigmeta.cohorts.describe import describe_files
lazy from sigmeta.formats.workbooks import select_worksheet
lazy from sigmeta.sources.fetch import CountsUnavailableError, Geo

_ACCESSION = r"(GSE|GDS|GPL)[0-9]{1,9}"


def inspect(
    target: Annotated[
        str,
        typer.Argument(
            metavar="ACCESSION|FILE", help="A GSE, GDS or GPL accession, a file or a directory."
        ),
    ],
    platform: Annotated[
        str | None, typer.Option(help="One platform of a series with several.")
    ] = None,
    mirror: Annotated[
        list[str] | None, typer.Option(help="A directory to search before downloading.")
    ] = None,
    offline: Annotated[bool, typer.Option("--offline", help="Never download.")] = False,
    geo_url: Annotated[str, typer.Option(help="The server to download from.")] = NCBI_GEO_URL,
    worksheet: options.Worksheet = None,
) -> None:
    """Show a data set's platform, size, scale and sample fields, and an entry for the config."""
    try:
        sources = Sources(mirror=mirror or [], offline=offline, geo_url=geo_url)
    except ValidationError as error:
        raise InputError(f"--geo-url: {error.errors()[0]['ctx']['error']}") from None
    for line in _describe_target(
        target, [platform.upper()] if platform else [], sources, worksheet
    ):
        typer.echo(replace_control_characters(line))


def _describe_target(
    target: str, platforms: list[str], sources: Sources, worksheet: list[str] | None
) -> Iterator[str]:
    path, accession = Path(target), target.strip().upper()
    if not all(re.fullmatch(r"GPL[0-9]+", platform) for platform in platforms):
        raise InputError(
            f"--platform takes a GEO platform's accession, such as GPL570, not '{platforms[0]}'."
        )
    if (
        path.exists()
        and target.strip()
        and not (path.is_dir() and re.fullmatch(_ACCESSION, accession))
    ):
        name = re.sub(r"[^\w-]+", "_", re.split(r"\.|_series_matrix|_family", path.name)[0])
        source = {"name": name.strip("_-")[:60] or "cohort", "expression": target}
        if names := [*parse_worksheets(worksheet).values()]:
            source["worksheet"] = names[0]
        path = select_worksheet(path, "expression", {"expression": names[0]} if names else {})
        return describe_files([path], platforms, source)
    if not re.fullmatch(_ACCESSION, accession):
        raise InputError(
            f"{target} is neither a file nor the accession of a GEO series, data set or platform "
            "(such as GSE33126, GDS507 or GPL96). Check the spelling."
        )
    geo = Geo(sources, GEO_CACHE)
    paths = (
        [geo.fetch_platform(accession)]
        if "GPL" in accession
        else geo.fetch_series(accession, platforms)
    )
    source = {"name": accession, "geo": accession}
    try:
        counts = geo.fetch_counts(accession, paths) if any(map(is_empty_rna_seq, paths)) else None
    except CountsUnavailableError as error:
        source["expression"] = next(iter(list_supplementary_files(paths)), "counts.tsv.gz")
        return describe_files(paths, platforms, source, no_values_reason=str(error))
    return describe_files(paths, platforms, source, counts)
