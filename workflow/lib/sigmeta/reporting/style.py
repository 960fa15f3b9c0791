"""The Matplotlib style and layout helpers shared by all figures."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from cycler import cycler
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import LogLocator
from PIL import Image

from sigmeta.reporting.fonts import (
    FONT_SIZE,
    TITLE_FONT_SIZE,
    collect_missing_characters,
    fit_text,
    select_font_families,
)
from sigmeta.utils.files import PathLike, write_file_atomically

# Inches: a journal's column widths, and the height of its page less a caption.
SINGLE_COLUMN_WIDTH, DOUBLE_COLUMN_WIDTH, MAX_HEIGHT = 85 / 25.4, 175 / 25.4, 225 / 25.4
DPI = 300
_FOOTER_LINE_HEIGHT = 0.15  # inches
_PNG_COLOUR_COUNT = 256

# Okabe and Ito's colours, then some of Tol's. All stay distinct for colour-blind readers.
COLOURS = [
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
    "#332288",
    "#882255",
    "#999933",
    "#777777",
]
MARKERS = "o^sDvP*X<>"
_LINE_STYLES = ("-", (0, (4, 1.5)), (0, (1, 1)), (0, (5, 1.2, 1, 1.2)))
FOREGROUND_COLOUR, MUTED_COLOUR = "#222222", "#BBBBBB"

_RC_PARAMS: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=COLOURS * 2, linestyle=_LINE_STYLES * 5),
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": TITLE_FONT_SIZE,
    "axes.titlepad": 4,
    "axes.titley": 1.0,  # automatic placement measures the axes' decorations at every draw
    "figure.labelsize": FONT_SIZE,
    "figure.titlesize": TITLE_FONT_SIZE,
    "font.size": FONT_SIZE,
    "legend.borderaxespad": 0.2,
    "legend.columnspacing": 1.0,
    "legend.frameon": False,
    "legend.handlelength": 2.8,
    "legend.handletextpad": 0.5,
    "legend.labelspacing": 0.3,
    "lines.linewidth": 1.1,
    "lines.markeredgewidth": 0.6,
    "pdf.fonttype": 42,  # journals reject Type 3 fonts
    "text.hinting": "no_hinting",  # text has the same width in PNG and PDF
    "xtick.major.size": 2.5,
    "xtick.major.width": 0.6,
    "ytick.major.size": 2.5,
    "ytick.major.width": 0.6,
    "text.parse_math": False,  # do not parse dollar signs in labels as mathtext
    "axes.formatter.use_mathtext": False,
}


_CAPTURED_FIGURES: ContextVar[dict[str, Figure] | None] = ContextVar("captured", default=None)


@contextmanager
def capture_figures() -> Iterator[dict[str, Figure]]:
    """Collect figures by file name in the yielded dictionary instead of saving them."""
    captured_figures: dict[str, Figure] = {}
    token = _CAPTURED_FIGURES.set(captured_figures)
    try:
        yield captured_figures
    finally:
        _CAPTURED_FIGURES.reset(token)


def get_colour(index: int) -> str:
    """Return the palette colour at `index`, cycling through `COLOURS`."""
    return COLOURS[index % len(COLOURS)]


def get_marker_style(index: int) -> dict[str, Any]:
    """Return `plot` arguments for series `index`. The first 20 differ without their colours."""
    cycle, shape = divmod(index, len(MARKERS))
    colour = get_colour(index)
    return {"color": colour, "marker": MARKERS[shape], "mfc": "white" if cycle % 2 else colour}


def get_line_style(index: int) -> dict[str, Any]:
    """Return the arguments of `get_marker_style`, with a dash pattern and a marker size."""
    return get_marker_style(index) | {"ls": _LINE_STYLES[index % len(_LINE_STYLES)], "ms": 3.5}


@contextmanager
def open_figure(
    path: PathLike, width: float, height: float, stand_in_for: str | None = None, note: str = ""
) -> Iterator[Any]:
    """Yield a figure, then save it as PNG and PDF.

    `width` in inches is rounded to the nearer column width, and `height` is capped at a page.
    `note` is a footer, as is `stand_in_for`, the dataset that surrogate data replace.
    """
    width = min(SINGLE_COLUMN_WIDTH, DOUBLE_COLUMN_WIDTH, key=lambda option: abs(option - width))
    if stand_in_for:
        note = f"Stand-in data, in place of {stand_in_for}. {note}"
    # A captured figure keeps the whole font family, so that its user can make text bold.
    captured_figures = _CAPTURED_FIGURES.get()
    fonts: dict[Any, Any] = (
        {"font.family": select_font_families()} if captured_figures is None else {}
    )
    with mpl.rc_context(_RC_PARAMS | fonts), collect_missing_characters():
        note = fit_text(note, width - 0.15, 4)
        footer_height = _FOOTER_LINE_HEIGHT * len(note.splitlines())
        height = min(height, MAX_HEIGHT - footer_height)
        figure = Figure(figsize=(width, height + footer_height), dpi=DPI)
        agg_canvas = FigureCanvasAgg(figure)
        figure.set_layout_engine(layout := ConstrainedLayoutEngine())
        if note:
            rows = figure.add_gridspec(2, height_ratios=[height, footer_height])
            figure.add_subfigure(rows[1]).text(0.08 / width, 0.5, note, va="center")
            yield figure.add_subfigure(rows[0])
            # The caller may have made the figure taller, for a legend or labels.
            rows.set_height_ratios([figure.get_figheight() - footer_height, footer_height])
        else:
            yield figure
        # Compute the layout once, not at every draw.
        if any(axes.get_subplotspec() for axes in figure.axes):
            layout.execute(figure)
        figure.set_layout_engine(None)
        if captured_figures is not None:
            figure.draw_without_rendering()  # while the rc_context is active
            captured_figures[Path(path).name] = figure
            return
        with write_file_atomically(Path(path).with_suffix(".png")) as partial:
            _write_png(agg_canvas, partial)
        with write_file_atomically(Path(path).with_suffix(".pdf")) as partial:
            figure.savefig(partial, metadata={"CreationDate": None})


def _write_png(canvas: Any, path: Path) -> None:
    """Write `canvas` with a palette, which is smaller and faster to compress than RGBA."""
    canvas.draw()
    pixels = canvas.buffer_rgba()
    image = Image.frombuffer("RGBA", pixels.shape[1::-1], pixels, "raw", "RGBA", 0, 1)
    image = image.quantize(_PNG_COLOUR_COUNT, Image.Quantize.FASTOCTREE)
    # Quantisation averages the white background with nearly white pixels.
    palette, background = image.getpalette() or [], 3 * int(np.asarray(image)[0, 0])
    palette[background : background + 3] = 255, 255, 255
    image.putpalette(palette)
    image.save(path, dpi=(DPI, DPI))


def create_axes_grid(canvas: Figure, count: int, columns: int, **sharing: Any) -> list[Any]:
    """Create `count` axes in a grid with at most `columns` columns."""
    grid = canvas.subplots(
        count_grid_rows(count, columns), min(count, columns), squeeze=False, **sharing
    )
    for unused_axes in grid.flat[count:]:
        unused_axes.set_visible(False)
    return list(grid.flat[:count])


def count_grid_rows(count: int, columns: int) -> int:
    """Return the number of rows that `count` axes need in a grid of `columns` columns."""
    return -(-count // columns)


def format_log_axis(axis: Any) -> None:
    """Label a logarithmic axis with decimal numbers at 1, 2 and 5 times each power of ten."""
    axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter("")
