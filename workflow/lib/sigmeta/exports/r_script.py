"""Export of an assay as a base R function."""

from collections.abc import Iterable
from importlib.resources import files
from textwrap import wrap

import numpy as np
lazy import jinja2

from sigmeta.exports.formula import BATCH_MISMATCH_STATUS, SAMPLE_MISMATCH_STATUS, Formula
from sigmeta.formats import wells
from sigmeta.formats.instruments.well_labels import CONTROL_NAME
from sigmeta.formats.numbers import NO_VALUE
from sigmeta.outcomes.base import FormulaDialect
from sigmeta.scoring import anchor_profile, delta_ct
from sigmeta.utils.arrays import Floats

_COMMENT_WIDTH = 96  # characters


def render_r_script(formula: Formula) -> str:
    """Return the R source code that defines `predict_assay(values)`. It is ASCII."""
    scores = [f"score[, {index}]" for index in range(1, len(formula.score_names) + 1)]
    dialect = FormulaDialect("ifelse", "exp", "pmax", _format_r_literal)
    environment = jinja2.Environment(
        trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {
        "literal": _format_r_literal,
        "vector": _format_r_vector,
        "matrix": _format_r_matrix,
    }
    template = files("sigmeta.exports").joinpath("predict_assay.R.jinja").read_text()
    return environment.from_string(template).render(
        header_lines=[
            line.encode("ascii", "backslashreplace").decode()
            for topic, text in formula.documentation.items()
            for line in wrap(f"{topic}: {text}", _COMMENT_WIDTH)
        ],
        columns=formula.build_call_expressions(scores, dialect)
        | dict(zip(formula.score_names, scores, strict=True)),
        formula=formula,
        normaliser=formula.normaliser,
        anchor_profile=formula.anchor_profile,
        profile=formula.profile_arrays,
        undetected_pattern=f"^({wells.UNDETECTED_PATTERN.pattern})$",
        control_pattern=f"^({CONTROL_NAME.pattern})$",
        missing_tokens=sorted(NO_VALUE),
        sample_mismatch_status=SAMPLE_MISMATCH_STATUS,
        batch_mismatch_status=BATCH_MISMATCH_STATUS,
        # The template takes its thresholds from the modules that `predict` uses.
        wells=wells,
        qc=delta_ct,
        profile_qc=anchor_profile,
    )


def _format_r_literal(value: str | float | np.bool_) -> str:
    """Return a locale-independent R literal. Quotes and non-ASCII characters are escaped."""
    if isinstance(value, np.bool_):
        return str(value).upper()
    if not isinstance(value, str):
        return repr(float(value))
    escaped = (c if " " <= c <= "~" and c not in '"\\' else f"\\U{{{ord(c):x}}}" for c in value)
    return f'"{"".join(escaped)}"'


def _format_r_vector(values: Iterable[str | float]) -> str:
    return f"c({', '.join(map(_format_r_literal, values))})"


def _format_r_matrix(values: Floats) -> str:
    return f"matrix({_format_r_vector(values.ravel('F').tolist())}, nrow = {len(values)})"
