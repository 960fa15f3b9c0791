"""The components of a model that is anchored (calibrated) to one laboratory."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from sigmeta.config.cohort import ScaleName
from sigmeta.scoring.alignment import AlignedBatch, Aligner, AlignmentParameters
from sigmeta.scoring.anchor_profile import AnchorProfile
from sigmeta.scoring.calibrators import ScoreCalibrator
from sigmeta.scoring.fingerprints import Fingerprints
from sigmeta.scoring.format2 import PairFingerprints
from sigmeta.scoring.sample_qc import SampleQcResult
from sigmeta.utils.arrays import Floats, Mask

_MAX_DISTANCE_RATIO = 3.0  # relative to the anchor samples' median RMS distance
_PLATFORM_MISMATCH_NOTE = (
    "Its values are unlike those that the model was anchored to. Check its platform and scale, or "
    "anchor the model to its own laboratory."
)


@dataclass(frozen=True)
class Anchor:
    """Metadata of a model's calibration to one laboratory."""

    text: str  # describes the anchor's data and uncertainty
    scale: ScaleName | None = None  # of the laboratory's files
    floor: float | None = None
    # Fingerprints whose last cohort is the anchor samples. Since format 3, training's precede it.
    fingerprints: Fingerprints | PairFingerprints | None = None
    profile: AnchorProfile | None = None  # since format 3


@dataclass(frozen=True)
class FixedAligner:
    """Aligns every sample with the parameters that `inner` estimated on the anchor batch."""

    inner: Aligner
    parameters: AlignmentParameters
    distance: float  # the median RMS of that batch's aligned values

    NEEDS_COHORT_NOTE: ClassVar = "It lacks over half of the genes that the anchoring samples had."

    @classmethod
    def fit(cls, inner: Aligner, frame: AlignmentParameters, X: Floats) -> Self:
        """Fix the parameters `frame`, and record the median distance of the anchor batch `X`."""
        return cls(inner, frame, float(np.median(_compute_rms_distances(frame, X))))

    def check_samples(self, X: Floats, scale_stated: bool) -> SampleQcResult:
        """Reject samples that fail QC or are too distant from the anchor batch."""
        # The training profile applies only to samples ranked as in training.
        is_ranked = self.parameters.targets is not None
        qc_result = (
            self.inner.check_samples(X, True)
            if is_ranked
            else SampleQcResult.reject_noted_samples(np.full(len(X), ""))
        )
        is_distant = _compute_rms_distances(self.parameters, X) > _MAX_DISTANCE_RATIO * max(
            self.distance, 1
        )
        return SampleQcResult(
            np.where(is_distant, _PLATFORM_MISMATCH_NOTE, qc_result.notes),
            qc_result.unusable | is_distant,
        )

    def is_self_contained(self, X: Floats, cohort: int | None) -> Mask:
        """Return which rows have at least half of the anchor batch's genes."""
        return np.isfinite(X[:, np.isfinite(self.parameters.centre)]).mean(axis=1) >= 0.5

    def align_samples(self, X: Floats, cohort: int | None) -> AlignedBatch:
        """Apply the fixed alignment parameters to `X`."""
        return AlignedBatch(self.parameters.transform(X), None)


def _compute_rms_distances(frame: AlignmentParameters, X: Floats) -> Floats:
    gene_counts = np.isfinite(X + frame.centre).sum(axis=1)
    return np.sqrt(np.sum(frame.transform(X) ** 2, axis=1) / np.maximum(gene_counts, 1))


@dataclass(frozen=True)
class OffsetCalibrator:
    """Applies `inner` as for a training cohort (per sample), then `offset` and `factor`."""

    inner: ScoreCalibrator
    offset: Floats
    factor: float = 1.0

    def calibrate_scores(self, scores: Floats, aligned: AlignedBatch) -> Floats:
        """Return the calibrated scores."""
        return self.factor * (
            self.inner.calibrate_scores(scores, AlignedBatch(aligned.Z, 0)) + self.offset
        )
