"""Where the installed workflow is, and which code it runs."""

import hashlib
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).parents[1]
# A wheel carries the workflow inside the package. In a checkout the package is inside the workflow.
ROOT = PACKAGE / "bundle" if (PACKAGE / "bundle").is_dir() else PACKAGE.parents[2]
EXAMPLE = ROOT / "config/config.yaml"
_DATA_FILES = ("catalogue.yaml", "genes.tsv.gz", "published.tsv")
_SOURCE_SUFFIXES = {".py", ".html", ".yaml", ".gz", ".tsv"}


@cache
def compute_code_digest(*packages: str) -> str:
    """Return a digest of `packages`, and of the modules, scripts and data that all jobs share."""
    if missing := [name for name in packages if not (PACKAGE / name).is_dir()]:
        raise ValueError(f"{PACKAGE} has no package {missing[0]!r}.")
    paths = [
        *sorted(PACKAGE.glob("utils/*.py")),
        *sorted(ROOT.glob("scripts/*.py")),
        *(ROOT / "resources" / name for name in _DATA_FILES),
        *(path for name in packages for path in sorted((PACKAGE / name).rglob("*.*"))),
    ]
    content = b"".join(path.read_bytes() for path in paths if path.suffix in _SOURCE_SUFFIXES)
    return hashlib.sha256(content).hexdigest()[:12]
