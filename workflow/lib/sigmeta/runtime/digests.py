"""Content-addressed paths for work files.

A job's outputs are in a directory named by a digest of the job's parameters and input paths. The
input paths contain the digests of the upstream jobs, and the parameters contain those of the code
and of the user's files. After any change the requested path does not exist, so Snakemake runs the
job whatever the timestamps are, and with or without its metadata.
"""

import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from snakemake.iocontainers import Wildcards

from sigmeta.runtime.paths import STATE_DIRECTORY
from sigmeta.utils.files import PathLike, compute_sha256, write_text

_DIGEST_LENGTH = 16  # hexadecimal digits
DIGEST_PATTERN = f"[0-9a-f]{{{_DIGEST_LENGTH}}}"
_MIN_CACHED_FILE_BYTES = 2**20  # smaller files are hashed faster than a cache entry is written

type RuleProxy = Any  # an attribute of the Snakefile's `rules`
type WildcardValues = Mapping[str, Any]


def get_output_path(
    rule: RuleProxy, name: str, wildcards: WildcardValues, **extra_wildcards: Any
) -> str:
    """Return the path of the output `name` of `rule`, with its current digest filled in.

    `extra_wildcards` adds to `wildcards`. Wildcards that `rule` does not have are ignored.
    """
    pattern, values = str(rule.output[name]), {**wildcards, **extra_wildcards}
    names = sorted(set(re.findall(r"\{(\w+)\}", pattern)) - {"digest"})
    job_wildcards = {key: str(values[key]) for key in names}
    return pattern.format(**job_wildcards, digest=compute_job_digest(rule, **job_wildcards))


def list_output_paths(
    rule: RuleProxy, name: str, wildcards: WildcardValues, **choices: Iterable[Any]
) -> list[str]:
    """Return `get_output_path` for each combination of the wildcard values in `choices`."""
    return [
        get_output_path(rule, name, wildcards, **dict(zip(choices, values, strict=True)))
        for values in product(*choices.values())
    ]


def link_output(
    rule: RuleProxy, name: str, **extra_wildcards: Any
) -> Callable[[WildcardValues], str]:
    """Return an input function that requests the output `name` of `rule`."""
    return lambda wildcards: get_output_path(rule, name, wildcards, **extra_wildcards)


@cache
def compute_job_digest(rule: RuleProxy, /, **wildcards: str) -> str:
    """Return a digest of the inputs and parameters that `rule` declares for these wildcards."""
    arguments = Wildcards(fromdict=wildcards)
    description = [
        (name, value(arguments) if callable(value) else value)
        for declared in (rule.input, rule.params)
        for name, value in declared.items()
    ]
    return hashlib.sha256(repr(description).encode()).hexdigest()[:_DIGEST_LENGTH]


def remove_superseded_outputs(job_directory: Path) -> None:
    """Delete the directories that the same job wrote under other digests."""
    for path in job_directory.parent.iterdir():
        if path != job_directory and re.fullmatch(DIGEST_PATTERN, path.name):
            shutil.rmtree(path, ignore_errors=True)


def hash_files(paths: Iterable[PathLike]) -> dict[str, str]:
    """Return the SHA-256 of each existing file in `paths`, by path."""
    return {str(path): hash_file(Path(path)) for path in paths if Path(path).is_file()}


def hash_file(path: Path) -> str:
    """Return the SHA-256 of a file. A large file is read again only if its inode has changed."""
    status = path.stat()
    if status.st_size < _MIN_CACHED_FILE_BYTES:
        return hashlib.sha256(path.read_bytes()).hexdigest()
    cache_entry = STATE_DIRECTORY / "sha256" / hashlib.sha256(os.fsencode(path)).hexdigest()
    stat_key = f"{status.st_size} {status.st_ino} {status.st_mtime_ns} {status.st_ctime_ns}"
    with suppress(OSError):
        cached_key, _, digest = cache_entry.read_text().rpartition(" ")
        if cached_key == stat_key:
            return digest
    digest = compute_sha256(path)
    with suppress(OSError):
        write_text(f"{stat_key} {digest}", cache_entry)
    return digest
