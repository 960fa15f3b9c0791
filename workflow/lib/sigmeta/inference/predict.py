"""Scoring the samples of a file with a saved model."""

import logging
from pathlib import Path
from typing import Any

import pandas as pd

from sigmeta.cohorts.covariates import read_new_covariates
from sigmeta.cohorts.sheets import match_sheet
from sigmeta.config.cohort import CohortConfig, parse_worksheets
from sigmeta.formats.read import read_sheet
from sigmeta.formats.workbooks import select_worksheet
from sigmeta.inference.reading import read_batch_for_model
from sigmeta.model.predictor import Predictor
from sigmeta.model.prevalence import apply_prevalence
from sigmeta.model.serialisation import load_model
from sigmeta.utils.arrays import mask_known_names
from sigmeta.utils.errors import InputError
from sigmeta.utils.files import PathLike
from sigmeta.utils.text import format_list

log = logging.getLogger(__name__)


def predict(
    model: Predictor | PathLike,
    expression: PathLike,
    annotation: PathLike | None = None,
    *,
    samples: PathLike | None = None,
    prevalence: float | None = None,
    **reading: Any,
) -> pd.DataFrame:
    """Score the samples of a file with a trained model. Nothing is refitted.

    Parameters
    ----------
    model : Predictor or path
        The model, or the file in which it is saved.
    expression : path
        The new cohort's values, in any format that `read_expression` reads.
    annotation : path, optional
        A table that maps the file's probe IDs to gene symbols.
    samples : path, optional
        A sample sheet with the covariates, for a model that has covariates.
    prevalence : float, optional
        For two classes, the fraction of positive cases where the test is used. It replaces the
        study's, and changes the probabilities but not the calls.
    **reading
        The options `scale`, `floor`, `symbol_column`, `platform`, `ignore`, `keep` and `worksheet`
        of `read_expression`. An anchored model supplies the defaults of `scale` and `floor`.

    Returns
    -------
    DataFrame
        A row for each sample, with the columns of predictions.tsv from `sample` on. The columns
        of the true outcome are empty. A sample that fails quality control has empty predictions,
        and the reason in `note`.

    Raises
    ------
    InputError
        If a file is invalid, its scale is ambiguous, or it has none of the model's genes; or if
        no sample can be scored by a model that is neither anchored nor an assay.

    See Also
    --------
    anchor, load_model, read_expression

    Examples
    --------
    >>> predict("our_lab.npz", "patients.csv")[["sample", "predicted", "note"]]  # doctest: +SKIP
    """
    model = model if isinstance(model, Predictor) else load_model(model)
    model = apply_prevalence(model, prevalence)
    batch = read_batch_for_model(model, expression, annotation, **reading)
    X = batch.X
    worksheets = parse_worksheets(reading.get("worksheet"))
    sheet_path = select_worksheet(Path(samples), "samples", worksheets) if samples else None
    covariates = _read_covariates(model, X.index, sheet_path) if sheet_path else None
    assessment = model.validate_assessment(
        model.assess_samples(X, None, batch.scale_stated, covariates)
    )
    assessment.log_notes()
    for caveat in [
        *([model.anchor.text] if model.anchor else []),
        *model.outcome.list_caveats(model.cohorts),
    ]:
        log.info("%s", caveat)
    predictions = model.tabulate_predictions(assessment)

    signature = model.signature
    absent = signature[~mask_known_names(signature["gene"], X.dropna(axis=1, how="all").columns)]
    if len(absent) and not model.is_assay:
        log.warning(
            "%d of the signature's %d genes are absent, with %.0f%% of its weight, and do not "
            "contribute to the scores: %s.",
            len(absent),
            len(signature),
            100 * absent["weight"].sum(),
            format_list(absent["gene"], len(absent)),
        )
    table = predictions.reindex(columns=[*model.outcome.truth_columns, *predictions.columns])
    return table.rename_axis("sample").reset_index()


def _read_covariates(model: Predictor, samples: pd.Index, path: Path) -> pd.DataFrame:
    if not model.adjustment:
        raise InputError(
            f"`samples` (--samples) is {path}, but this model takes genes alone. Remove it, or use "
            "the study's model whose name ends in _combined."
        )
    fields, notes = match_sheet(samples, read_sheet(path, samples), path, include_normals=True)
    for note in notes:
        log.warning("Covariates: %s", note)
    entry = CohortConfig.model_construct(name=path.name)
    return read_new_covariates(fields, model.adjustment.encoder, entry).reindex(samples)
