"""The figures' font: its subset, text widths, and the warning about missing characters."""

import logging
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import matplotlib as mpl
from fontTools import subset
from matplotlib.font_manager import FontEntry, FontProperties, findfont, fontManager, get_font
from matplotlib.ft2font import LoadFlags

from sigmeta.utils.files import write_file_atomically

log = logging.getLogger(__name__)

FONT_SIZE, TITLE_FONT_SIZE = 7, 8  # points; journals require at least 7
_GLYPH_WARNING = re.compile(r"Glyph (\d+) .*missing from")
_MAX_LISTED_CHARACTER_COUNT = 20
_SUBSET_FAMILY = "sigmeta subset"
# Latin-1, Greek, dashes, the ellipsis, the minus sign and inequality signs.
_SUBSET_CODE_POINTS = "20-7E,A0-FF,391-3C9,2013-2026,2212,2264-2265"


def select_font_families() -> list[str]:
    """Return Matplotlib's `font.family`, preceded by a small subset if it is the default font.

    Each PDF embeds its glyphs, and extracting them from the whole font takes longer than drawing.
    """
    families = list(mpl.rcParams["font.family"])
    source = Path(findfont(FontProperties()))
    if source.name != "DejaVuSans.ttf":
        return families
    path = Path(mpl.get_cachedir(), f"sigmeta-{mpl.__version__}-{_SUBSET_CODE_POINTS}.ttf")
    if not path.exists():
        options = subset.Options(hinting=False, layout_features=[], notdef_outline=True)
        options.drop_tables += ["FFTM", "GDEF", "GPOS", "GSUB", "MATH"]
        subsetter = subset.Subsetter(options)
        subsetter.populate(unicodes=subset.parse_unicodes(_SUBSET_CODE_POINTS))
        try:
            with subset.load_font(source, options) as font, write_file_atomically(path) as partial:
                subsetter.subset(font)
                font.save(partial)
        except OSError:  # the cache directory is read-only or full
            return families
    if _SUBSET_FAMILY not in fontManager.get_font_names():
        fontManager.ttflist.append(
            FontEntry(str(path), name=_SUBSET_FAMILY, weight=400, size="scalable")
        )
    return [_SUBSET_FAMILY, *families]


@cache
def _measure_character(character: str) -> float:
    """Return the advance width of `character` in em."""
    font = get_font(findfont(FontProperties(family=["sans-serif"])))
    if not (glyph_index := font.get_char_index(ord(character))):
        return 1.15  # the width of Matplotlib's placeholder glyph
    font.set_size(100, 72)
    return float(font.load_glyph(glyph_index, LoadFlags.NO_HINTING).linearHoriAdvance) / 65536 / 100


def measure_text(text: str, size: float = FONT_SIZE) -> float:
    """Return the width in inches of the longest line of `text` at `size` points."""
    return max(sum(map(_measure_character, line)) for line in text.split("\n")) * size / 72


def _count_fitting_characters(text: str, width: float, size: float) -> int:
    for index, character in enumerate(text):
        if (width := width - _measure_character(character) * size / 72) < -1e-9:
            return index
    return len(text)


def fit_text(text: str, width: float, line_count: int = 1, size: float = FONT_SIZE) -> str:
    """Wrap `text` to at most `line_count` lines of `width` inches.

    Text that is still too long loses the middle of its last line: names often differ at the end.
    """
    lines, remainder = list[str](), " ".join(text.split())
    while (end := _count_fitting_characters(remainder, width, size)) < len(remainder):
        if len(lines) == line_count - 1:
            half_width = (width - measure_text("…", size)) / 2
            head = _count_fitting_characters(remainder, half_width, size)
            tail = _count_fitting_characters(remainder[::-1], half_width, size)
            remainder = f"{remainder[:head]}…{remainder[len(remainder) - tail :]}"
            break
        separator = max(remainder.rfind(" ", 0, end + 1), remainder.rfind("_", 0, end))
        end = separator + 1 if separator > end // 3 else max(end, 1)
        lines.append(remainder[:end].rstrip())
        remainder = remainder[end:].lstrip()
    return "\n".join([*lines, remainder])


def fit_labels(names: Iterable[object], width: float, line_count: int = 1) -> list[str]:
    """Apply `fit_text` to `names`. If distinct names become equal, prefix each with its number."""
    texts = list(map(str, names))
    labels = {text: fit_text(text, width, line_count) for text in texts}
    if len(set(labels.values())) < len(labels):
        labels = {
            text: fit_text(f"{number}. {text}", width, line_count)
            for number, text in enumerate(labels, 1)
        }
    return [labels[text] for text in texts]


_collectors: list[set[str]] = []


def record_missing_characters(characters: Iterable[str]) -> None:
    """Add `characters` to those of the innermost `collect_missing_characters` block."""
    _collectors[-1].update(characters)


@contextmanager
def collect_missing_characters(warn: bool = True) -> Iterator[set[str]]:
    """Replace Matplotlib's warning for each missing glyph with one log message for the block.

    The yielded set is complete when the block ends. Only the outermost block logs, if `warn`.
    """
    _collectors.append(characters := set[str]())
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.filterwarnings("always", _GLYPH_WARNING.pattern)
            yield characters
    finally:
        _collectors.pop()
    for warning in caught:
        if match := _GLYPH_WARNING.match(str(warning.message)):
            characters.add(chr(int(match[1])))
        else:
            warnings.warn_explicit(
                warning.message, warning.category, warning.filename, warning.lineno
            )
    if _collectors:
        record_missing_characters(characters)
    elif characters and warn:
        log.warning(
            "The figures' font lacks %d of the characters in the names (%r), which are drawn as "
            "boxes. Tables are not affected. For the figures, use names in Latin, Greek or "
            "Cyrillic letters.",
            len(characters),
            "".join(sorted(characters)[:_MAX_LISTED_CHARACTER_COUNT]),
        )
