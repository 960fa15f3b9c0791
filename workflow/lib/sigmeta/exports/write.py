"""Export of an assay in the format given by the file extension."""

from pathlib import Path

import numpy as np
import pandas as pd

from sigmeta.exports.formula import Formula
from sigmeta.exports.r_script import render_r_script
from sigmeta.formats.write import write_table
from sigmeta.model.predictor import Predictor
from sigmeta.model.prevalence import apply_prevalence
from sigmeta.model.serialisation import load_model
from sigmeta.utils.errors import InputError
from sigmeta.utils.files import PathLike, write_file_atomically, write_text
lazy from sigmeta.exports.workbook import build_workbook


def export(model: Predictor | PathLike, path: PathLike, prevalence: float | None = None) -> None:
    """Write an assay as a workbook (.xlsx), a base R function (.R) or its weights (.csv).

    The workbook and the R function average replicate Ct values, and apply the quality control of
    `predict`. An assay that is not anchored gives scores from Ct values, and no calls.

    Parameters
    ----------
    model : Predictor or path
        An assay model, or the file in which it is saved.
    path : path
        The output file. Its extension selects the format. An existing file is replaced.
    prevalence : float, optional
        For two classes, the fraction of positive cases where the test is used. It replaces the
        study's, and changes the probabilities but not the calls.

    Raises
    ------
    InputError
        If the extension is unsupported, or `model` is not an assay.

    See Also
    --------
    anchor, predict

    Examples
    --------
    >>> export("our_lab.npz", "test.xlsx")  # doctest: +SKIP
    """
    suffix = Path(path).suffix.lower()
    if suffix not in (".xlsx", ".r", ".csv"):
        raise InputError(f"{path} has the extension '{suffix}'. End the name in .xlsx, .R or .csv.")
    model = model if isinstance(model, Predictor) else load_model(model)
    formula = Formula.build_from_model(apply_prevalence(model, prevalence))
    if suffix == ".csv":
        write_table(_build_weights_table(formula), path, digits=15)
    elif suffix == ".r":
        write_text(render_r_script(formula), path)
    else:
        with write_file_atomically(path) as temporary_path:
            build_workbook(formula).save(temporary_path)


def _build_weights_table(formula: Formula) -> pd.DataFrame:
    """Return one table with rows for the genes, the constants and the documentation."""
    names, outcome = formula.table.columns[2:], formula.model.outcome
    constants = {"intercept": formula.intercepts}
    if formula.model.anchor:
        constants |= {name: np.full(len(names), value) for name, value in outcome.constants.items()}
    rows = [{"role": role, **dict(zip(names, row, strict=True))} for role, row in constants.items()]
    rows += [
        {"role": "about", "note": f"{topic}: {text}"}
        for topic, text in formula.documentation.items()
    ]
    return pd.concat([formula.table, pd.DataFrame(rows)], ignore_index=True)
