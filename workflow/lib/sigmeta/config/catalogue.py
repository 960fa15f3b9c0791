"""The classic data sets and gene sets that a config may name."""

from functools import cache

import yaml
from pydantic import BaseModel

from sigmeta.config.cohort import ScaleName
from sigmeta.utils.install import ROOT


class RemoteFile(BaseModel):
    """A downloadable file and its optional checksum."""

    url: str
    sha256: str | None = None

    @property
    def name(self) -> str:
        return self.url.rsplit("/", 1)[1]


class CatalogueEntry(BaseModel):
    """A data set or gene set collection in the catalogue."""

    credit: str
    licence: str | None = None
    scale: ScaleName | None = None
    files: list[RemoteFile] = []


class Catalogue(BaseModel):
    """The catalogue's entries by name."""

    datasets: dict[str, CatalogueEntry]
    gene_sets: dict[str, CatalogueEntry]


@cache
def load_catalogue() -> Catalogue:
    """Load resources/catalogue.yaml."""
    return Catalogue(**yaml.safe_load((ROOT / "resources/catalogue.yaml").read_bytes()))
