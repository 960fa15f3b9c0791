"""Reading a new cohort's files on the scale of a saved model."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sigmeta.cohorts.cohort import Cohort
from sigmeta.cohorts.labels import label_samples
from sigmeta.cohorts.load import ExpressionBatch, load_cohorts, read_batch
from sigmeta.cohorts.scale import check_log_base
from sigmeta.cohorts.sheets import match_sheet
from sigmeta.config.cohort import CohortConfig, TimeUnit
from sigmeta.formats.read import read_sheet
from sigmeta.model.predictor import Predictor
from sigmeta.outcomes.base import OutcomeReader, OutcomeReporter
from sigmeta.scoring.anchoring import FixedAligner
from sigmeta.scoring.delta_ct import DeltaCtNormaliser
from sigmeta.sources.fetch import CohortFiles
from sigmeta.utils.display_labels import format_conjunction
from sigmeta.utils.errors import InputError
from sigmeta.utils.files import PathLike
from sigmeta.utils.validation import MAX_LOG2_VALUE

log = logging.getLogger(__name__)

_MIN_REFERENCE_LOG2 = 2.5  # a lower reference gene median suggests relative values


def read_batch_for_model(
    model: Predictor, expression: PathLike, annotation: PathLike | None, **reading: Any
) -> ExpressionBatch:
    """Read a new cohort's expression file on the scale that `model` requires."""
    explicit_keys = {key: value for key, value in reading.items() if value}
    batch = read_batch(
        expression,
        annotation,
        collapse=model.collapse,
        known_genes=model.genes,
        # Counts per million are meaningless for a panel, which its references normalise.
        normalise_counts=not model.is_assay,
        **(get_anchor_scale_keys(model) | explicit_keys),
    )
    _check_scale(model, batch, expression, "scale" in explicit_keys)
    for note in batch.notes.values():
        log.info("%s", note)
    return batch


def load_cohort_for_model(
    model: Predictor, entry: CohortConfig, files: CohortFiles, path: PathLike
) -> Cohort:
    """Load a labelled cohort, whose expression file is `path`, on the scale of `model`."""
    explicit_keys = entry.model_dump(include={"scale", "floor"}, exclude_none=True)
    [cohort] = load_cohorts(
        entry.model_copy(update=get_anchor_scale_keys(model) | explicit_keys),
        files,
        model.outcome,
        model.collapse,
        model.genes.tolist(),
        normalise_counts=not model.is_assay,
    )
    _check_scale(model, cohort, path, "scale" in explicit_keys)
    return cohort


def _check_scale(
    model: Predictor, data: ExpressionBatch | Cohort, path: PathLike, is_scale_explicit: bool
) -> None:
    """Raise `InputError` if the scale is inferred or the anchor's, and the values contradict it."""
    X = data.X if isinstance(data, ExpressionBatch) else data.expression
    if not is_scale_explicit:
        check_anchor_scale(model, X, path)
    if data.scale == "log" and not data.scale_stated:
        check_reference_levels(model, X, path)


def check_reference_levels(model: Predictor, X: pd.DataFrame, path: PathLike) -> None:
    """Refuse an assay's log values of unstated scale if they may be delta Ct."""
    if isinstance(model.aligner, DeltaCtNormaliser):
        references = X.reindex(columns=model.genes[model.aligner.references])
        if references.median(axis=None) < _MIN_REFERENCE_LOG2:
            raise InputError(
                f"{path} seems to hold relative values, and nothing shows whether higher "
                "means more, or less as with delta Ct. State --scale log or --scale ct."
            )
        check_log_base(X, path, min_row_count=1)


def check_anchor_scale(model: Predictor, X: pd.DataFrame, path: PathLike) -> None:
    """Refuse log values that were read on the anchor's linear scale, and so logged twice."""
    anchor, aligner = model.anchor, model.aligner
    if not anchor or anchor.scale != "linear":
        return
    if isinstance(aligner, FixedAligner) and aligner.parameters.targets is not None:
        return  # A second logarithm changes no rank.
    anchor_max = 2**anchor.profile.max_value if anchor.profile else np.inf
    file_max = 2 ** np.nanmax(model.select_gene_values(X), initial=-np.inf)
    if 0 < file_max <= MAX_LOG2_VALUE < anchor_max / 2:
        raise InputError(
            f"{path} has no value above {file_max:.3g}, as log values do, and the model was "
            "anchored on linear values. State --scale log, --scale ct or --scale linear."
        )


def get_anchor_scale_keys(model: Predictor) -> dict[str, Any]:
    """Return the anchor's `scale` and `floor`, so neither is inferred from the batch."""
    keys = {"scale": model.anchor.scale, "floor": model.anchor.floor} if model.anchor else {}
    return {key: value for key, value in keys.items() if value}


def get_outcome_keys(outcome: OutcomeReader) -> dict[str, str]:
    """Return the cohort keys for a sheet whose columns are named as in `outcome.truth_columns`."""
    return {f"{column}_field": column for column in outcome.truth_columns if column != "label"}


def read_outcomes(
    samples: pd.Index, path: Path, outcome: OutcomeReporter, time_unit: TimeUnit | None = None
) -> pd.DataFrame:
    """Read the known outcomes of `samples` from the sample sheet at `path`."""
    fields, notes = match_sheet(samples, read_sheet(path, samples), path)
    keys = {"name": "batch", "expression": str(path), **get_outcome_keys(outcome)}
    if time_unit:
        keys["time_unit"] = time_unit
    try:
        outcomes, note = label_samples(fields, CohortConfig.model_validate(keys), outcome)
    except InputError as error:
        raise InputError(
            f"{path} must have {format_conjunction(outcome.truth_columns)} for {outcome.title}, "
            "in the study's spelling. Edit the sheet; the config's keys do not apply here."
            f"\n{error}"
        ) from None
    log.info("%s", " ".join([*notes, note]))
    return outcomes
