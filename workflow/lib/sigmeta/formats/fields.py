"""GEO's free-text sample descriptions as a table of named fields."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import count

import pandas as pd

from sigmeta.formats.dataset import Assay
from sigmeta.utils.text import normalise_field_name

Metadata = Mapping[str, Sequence[str]]
"""A sample's lines under GEO's names for them, such as `characteristics_ch1`."""

FIELD_LINES = re.compile(r"title|description|(source_name|organism|characteristics)(_ch\d)?")

_BRACKETS = re.compile(r"\((?:[^()]|\([^()]*\))*\)|\[[^\[\]]*\]")
# The colon of a web address, a time or a ratio does not end a key.
_KEY_ENDS = [re.compile(r"(?<!\d):(?!//)|:(?![\d/])"), re.compile(r"(?<![<>=])=")]
_PROSE_KEY = re.compile(r"(?=.*[^\W\d_])(?!.*\. ).{1,60}")  # a few words, not a sentence


def parse_sample_fields(samples: Mapping[str, Metadata]) -> pd.DataFrame:
    """Return a table of samples by fields. Cells are matched by key, not by position."""
    spellings: dict[str, str] = {}
    rows = []
    for metadata in samples.values():
        row: dict[str, str] = {}
        for key, value in _iter_field_entries(metadata):
            for repeat in count(1):
                numbered = key if repeat == 1 else f"{key}_{repeat}"
                name = spellings.setdefault(_normalise_name_cached(numbered), numbered)
                if row.setdefault(name, value) == value:
                    break
        rows.append(row)
    return pd.DataFrame(rows, index=pd.Index(list(samples), dtype=str), dtype=str).fillna("")


def infer_assay(sample_types: Sequence[str]) -> Assay | None:
    """Infer the assay from GEO's sample types, or return None if there are none."""
    if not sample_types:
        return None
    return "sequencing" if "SRA" in sample_types else "array"


_normalise_name_cached = lru_cache(4096)(normalise_field_name)


def _iter_field_entries(metadata: Metadata) -> Iterator[tuple[str, str]]:
    lines = {name: cells for name, cells in metadata.items() if FIELD_LINES.fullmatch(name)}
    description = [cell for cell in lines.pop("description", []) if cell]
    for line, cells in lines.items():
        name, _, channel = line.partition("_ch")
        suffix = f"_ch{channel}" if channel not in ("", "1") else ""
        for position, cell in enumerate(cells, 1):
            if name != "characteristics":
                yield name + suffix, cell
            elif cell:
                pairs = _parse_key_values(cell, prose=False)
                yield from ((key + suffix, value) for key, value in pairs)
                if not pairs:
                    yield f"{name}{suffix}_{position}", cell
    if description:
        yield "description", "; ".join(description)
    for position, cell in enumerate(description, 1):
        pairs = _parse_key_values(cell, prose=True)
        yield from pairs
        if not pairs and len(description) > 1:
            yield f"description_{position}", cell


@lru_cache(4096)
def _parse_key_values(cell: str, prose: bool) -> list[tuple[str, str]]:
    """The `key: value` or `key = value` items of a cell, which may list several."""
    masked = _BRACKETS.sub(lambda match: "_" * len(match[0]), cell)
    ends = next(filter(None, ([m.start() for m in k.finditer(masked)] for k in _KEY_ENDS)), [])
    # One comma is more often part of a characteristic's value than the start of another.
    separators = ";," if prose or len(ends) > 2 else ";"
    keys: list[tuple[int, int]] = []
    for previous, end in zip([-1, *ends], ends, strict=False):
        start = 1 + max(masked.rfind(separator, previous + 1, end) for separator in separators)
        if not keys:
            keys.append((start if prose else 0, end))
        elif start:
            keys.append((start, end))
    stops = [start - 1 for start, _ in keys[1:]] + [len(cell)]
    pairs = [
        (cell[start:end].strip(), cell[end + 1 : stop].strip())
        for (start, end), stop in zip(keys, stops, strict=False)
    ]
    return [(key, value) for key, value in pairs if (_PROSE_KEY.fullmatch(key) if prose else key)]
