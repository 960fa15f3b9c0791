"""An assay's scoring formula, on the scale of a laboratory's input values."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from sigmeta.cohorts.scale import FLOOR_BY_SCALE, LOG2_FACTOR_BY_SCALE
from sigmeta.config.cohort import UNDETECTED_CT
from sigmeta.model.predictor import NOT_ANCHORED_NOTE, Predictor, get_score_columns
from sigmeta.outcomes.base import FormulaDialect
from sigmeta.scoring.anchor_profile import BATCH_MISMATCH_NOTE, SAMPLE_MISMATCH_NOTE, AnchorProfile
from sigmeta.scoring.anchoring import OffsetCalibrator
from sigmeta.scoring.delta_ct import STATUS_NOTES, DeltaCtNormaliser, Status
from sigmeta.scoring.scorers import LinearScorer
from sigmeta.training.assay import tabulate_assay_formula
from sigmeta.utils.arrays import Floats
from sigmeta.utils.errors import InputError

# The results of `AnchorProfile`'s tests, which follow the values of `Status`.
SAMPLE_MISMATCH_STATUS, BATCH_MISMATCH_STATUS = Status.PASSED + 1, Status.PASSED + 2
_SCALE_DESCRIPTIONS = {
    "ct": "Ct values",
    "log": "log2 values",
    "linear": "counts or other linear values",
}


class ProfileArrays(NamedTuple):
    """`AnchorProfile`'s arrays without NaN: an untested gene has a zero residual."""

    mean: Floats
    inverse_scale: Floats
    outcome_basis: Floats  # (genes, directions)


@dataclass(frozen=True)
class Formula:
    """The weights, QC parameters and input scale that every export format needs."""

    model: Predictor
    normaliser: DeltaCtNormaliser
    table: pd.DataFrame  # `gene`, `role` and the weights
    intercepts: Floats
    scale: str
    floor: float | None  # lower clipping bound of linear values

    @classmethod
    def build_from_model(cls, model: Predictor) -> Self:
        """Build the formula of an assay model. Raise `InputError` for any other model."""
        if not isinstance(model.aligner, DeltaCtNormaliser) or not isinstance(
            model.scorer, LinearScorer
        ):
            raise InputError(
                f"The model's method is '{model.method}', and only an assay can be exported. Add "
                "`assay: {genes: 12}` to the study, rerun it, and export models/assay.npz."
            )
        offset = model.calibrator.offset if isinstance(model.calibrator, OffsetCalibrator) else 0
        intercepts = np.atleast_1d(model.scorer.intercepts[-1] + offset)
        scale = (model.anchor.scale or "log") if model.anchor else "ct"
        floor = (model.anchor and model.anchor.floor) or FLOOR_BY_SCALE.get(scale)
        return cls(model, model.aligner, tabulate_assay_formula(model), intercepts, scale, floor)

    @property
    def is_ct(self) -> bool:
        return self.scale == "ct"

    @property
    def anchor_profile(self) -> AnchorProfile | None:
        return self.model.anchor.profile if self.model.anchor else None

    @property
    def profile_arrays(self) -> ProfileArrays:
        zeros = np.zeros((len(self.table), 1))
        if not (profile := self.anchor_profile):
            return ProfileArrays(zeros[:, 0], zeros[:, 0], zeros)
        return ProfileArrays(
            np.nan_to_num(profile.mean),
            np.isfinite(profile.mean) / profile.scale,
            profile.outcome_basis if profile.outcome_basis.size else zeros,
        )

    @property
    def notes(self) -> list[str]:
        """The note of each status, from status 1."""
        notes = dict(STATUS_NOTES)
        if not self.model.anchor:
            for status in (Status.TARGET_UNDETECTED, Status.PASSED):
                notes[status] = f"{NOT_ANCHORED_NOTE} {notes[status]}".strip()
        return [*(notes[status] for status in Status), SAMPLE_MISMATCH_NOTE, BATCH_MISMATCH_NOTE]

    @property
    def weights(self) -> Floats:
        return self.table.iloc[:, 2:].to_numpy()

    @property
    def score_names(self) -> list[str]:
        return get_score_columns(self.model.outcome)

    @property
    def value_description(self) -> str:
        return _SCALE_DESCRIPTIONS.get(self.scale, f"{self.scale} values")

    def format_log2_expression(self, value: str, log2: str, max_function: str) -> str:
        """Return the expression for log2 of `value`. `log2` is a template with one `{}`."""
        if self.floor:
            return log2.format(f"{max_function}({value}, {self.floor!r})")
        return f"{float(LOG2_FACTOR_BY_SCALE[self.scale])!r} * {value}"

    def build_call_expressions(self, scores: list[str], dialect: FormulaDialect) -> dict[str, str]:
        """Return the call expressions by output column, or none for an unanchored model."""
        return self.model.outcome.make_formulas(scores, dialect) if self.model.anchor else {}

    @property
    def documentation(self) -> dict[str, str]:
        model, by_role = self.model, self.table.groupby("role")["gene"].agg(", ".join)
        log2 = "minus its Ct" if self.is_ct else "its value in log2"
        undetected = f" Undetermined is Ct {UNDETECTED_CT:g}." * self.is_ct
        caveats = model.outcome.list_caveats(model.cohorts) if model.anchor else []
        return {
            "Outcome": model.outcome.title,
            "Targets": by_role["target"],
            "References": by_role["reference"],
            "Scale": f"{self.value_description}, with replicates averaged.{undetected}",
            "Score": "The intercept, plus each target's weight times its level minus the mean of "
            f"the references' levels. A gene's level is {log2}. A higher score raises "
            f"{model.outcome.positive_effect_label}.",
            **({"Results": " ".join(caveats)} if caveats else {}),
            "Training and performance": model.provenance,
            "Anchor": model.anchor.text if model.anchor else NOT_ANCHORED_NOTE,
            "Use": "For research. It has not been validated as a diagnostic test.",
        }
