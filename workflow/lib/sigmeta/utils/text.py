"""Text normalisation for comparisons, and list formatting for messages."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Any
from unicodedata import normalize

MISSING_VALUE_TOKENS = frozenset(
    {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "-", "--", "---", ".", "?"}
    | {"'--", "[not available]", "[not applicable]", "[not evaluated]", "[unknown]"}  # TCGA's
    | {"[discrepancy]", "not reported"}
)
"""How files say that a cell has no value, in lower case."""


def decode_utf8(raw: bytes) -> str:
    """Decode UTF-8, with backslash escapes for invalid bytes."""
    return raw.decode("utf-8", "backslashreplace")


def format_encoding_advice(text: str) -> str:
    """Return a hint about file encodings if `text` has escaped bytes, else ''."""
    advice = (
        " Codes such as \\xfc are letters in a file that is not UTF-8, but probably Windows-1252: "
    )
    if advice in text or not re.search(r"\\x[89a-f][0-9a-f]", text):
        return ""
    return advice + 'save it as "CSV UTF-8".'


def unquote_cell(cell: str) -> str:
    """Strip whitespace and one pair of enclosing double quotes."""
    cell = cell.strip()
    return cell[1:-1].strip() if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell


def replace_control_characters(text: str) -> str:
    """Replace control characters with spaces, to prevent terminal escape sequences."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def normalise_text(text: str) -> str:
    """Apply NFKC normalisation and case folding, and collapse whitespace."""
    if text.isascii() and text.isalnum():
        return text.lower()
    return " ".join(normalize("NFKC", text).casefold().split())


def normalise_value(value: str) -> str:
    """Normalise `value` for comparison. '1.0' becomes '1': columns with NaN are saved as floats."""
    text = normalise_text(value)
    return re.sub(r"^(-?\d+)\.0+$", r"\1", text) if ".0" in text else text


def normalise_field_name(name: str) -> str:
    """Normalise a field or column name, removing case and word separators."""
    return re.sub(r"[\s_.:-]+", "", normalise_text(name))


def matches_any_pattern(value: str, patterns: Sequence[str]) -> bool:
    """Return whether `value` fully matches one of `patterns`. The only wildcard is *."""
    globs = (re.sub(r"[\[?]", r"[\g<0>]", normalise_value(pattern)) for pattern in patterns)
    return any(fnmatchcase(normalise_value(value), glob) for glob in globs)


def format_list(names: Iterable[Any], max_count: int = 8) -> str:
    """Format the first names, quoted, followed by the count of the remainder."""
    formatted = [f"'{name}'" for name in names]
    rest = f" and {len(formatted) - max_count:,} more" if len(formatted) > max_count else ""
    return ", ".join(formatted[:max_count]) + rest


def format_value_counts(values: Iterable[str], max_count: int | None = None) -> str:
    """Format each value with its count, in descending order of count."""
    counts = Counter(values)
    formatted = ", ".join(f"'{value}' ({n})" for value, n in counts.most_common(max_count))
    return formatted + (
        f" and {len(counts) - max_count:,} more" if max_count and len(counts) > max_count else ""
    )


def format_count(number: int, noun: str) -> str:
    """Format `number` with the singular or plural of `noun`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
