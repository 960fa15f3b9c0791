"""Rendering of self-contained HTML pages, with user-supplied text escaped."""

import base64
import re
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from PIL import Image

from sigmeta.utils.text import format_count

_PIXELS_PER_INCH = 120  # CSS pixels for each printed inch, at which 7-point text is 12 pixels


def format_heading(text: str) -> str:
    """Return `text` with an upper-case first letter, and the other letters unchanged."""
    return text[:1].upper() + text[1:]


def _compute_display_width(path: Path) -> int:
    with Image.open(path) as image:
        return round(image.width / image.info["dpi"][0] * _PIXELS_PER_INCH)


def _format_code_spans(text: str) -> Markup:
    """Escape `text`, and then convert its spans in backticks to <code> elements."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _format_cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    if not isinstance(value, float):
        return str(value)
    if abs(value) >= 100 or (abs(value) > 1 and value.is_integer()):
        return f"{value:.0f}"
    return f"{value:.2g}" if 0 < abs(value) < 0.001 else f"{value:.3f}"


def _encode_data_uri(path: Path) -> str:
    return "data:image/png;base64," + base64.b64encode(path.read_bytes()).decode()


def render_template(template: str, **values: Any) -> str:
    """Render the Jinja template named `template` with the context `values`."""
    environment = Environment(
        loader=PackageLoader("sigmeta.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "format_heading": format_heading,
        "compute_display_width": _compute_display_width,
        "encode_data_uri": _encode_data_uri,
        "format_code_spans": _format_code_spans,
        "format_cell": _format_cell,
    }
    environment.globals["format_count"] = format_count
    return environment.get_template(template).render(**values)
