"""Functions for the rules' `resources`, which grow with a job's input and with each retry."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from sigmeta.sources.fetch import CohortFiles

type SizeFunction = Callable[[Any], float]  # from a job's `input` to megabytes
type ResourceFunction = Callable[[Any, Any, int], int]


def get_input_megabytes(input: Any) -> float:
    """Return the total size of a job's Snakemake `input`, in MB."""
    return input.size_mb


def get_fetched_megabytes(input: Any) -> float:
    """Return the size of the files that `input.sources` lists, which may be downloads."""
    files = CohortFiles.model_validate_json(Path(input.sources).read_bytes())
    return sum(path.stat().st_size for path in files.paths if path.exists()) / 2**20


def estimate_memory(
    per_megabyte: float, base: int = 800, get_size: SizeFunction = get_input_megabytes
) -> ResourceFunction:
    """Megabytes, doubled at each retry."""
    return lambda wildcards, input, attempt: (
        int(base + per_megabyte * get_size(input)) * 2 ** (attempt - 1)
    )


def estimate_runtime(
    per_megabyte: float, base: int = 10, get_size: SizeFunction = get_input_megabytes
) -> ResourceFunction:
    """Minutes, multiplied by the number of the attempt."""
    return lambda wildcards, input, attempt: int(base + per_megabyte * get_size(input)) * attempt
