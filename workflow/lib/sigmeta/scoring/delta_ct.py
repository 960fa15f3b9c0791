"""Delta Ct normalisation (each target minus the mean of the reference genes) and its sample QC.

A level is a log2 value, or a negated Ct. The R and workbook exports implement the same checks.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import ClassVar, Self

import numpy as np

from sigmeta.config.cohort import UNDETECTED_CT
from sigmeta.formats.wells import MAX_CT, SINGLE_COPY_CT, UNDETECTED_CODE
from sigmeta.scoring.alignment import AlignedBatch
from sigmeta.scoring.sample_qc import SampleQcResult
from sigmeta.utils.arrays import Array, Floats, Ints, Mask

MIN_CT = 5.0  # cycles; a lower raw Ct is an error code, or noise in the baseline cycles
# Cycles. With a higher reference Ct the values are raw Ct, to which `MIN_CT` applies.
MIN_RAW_REFERENCE_CT = 10.0
MAX_UNDETECTED_FRACTION = 0.5  # of the targets; above it, most of the score would be imputed
# A sample is constant if over this fraction of at least this many genes have one value.
MAX_CONSTANT_FRACTION, MIN_CONSTANT_GENE_COUNT = 0.8, 10
TIE_TOLERANCE = 1e-9  # log2; two references deviate equally, up to rounding
_NO_LIMIT = 1e3  # log2; disables a limit, and is finite so that the exports can store it


class Status(IntEnum):
    """The QC result of a gene. A sample's status is the lowest of its genes'."""

    REFERENCE_FAILED = 1
    LOW_INPUT = 2
    MOSTLY_UNDETECTED = 3
    CONSTANT = 4
    REFERENCE_OUTLIER = 5
    TARGET_OUTLIER = 6
    TARGET_MISSING = 7
    TARGET_UNDETECTED = 8  # this and higher statuses are scored
    PASSED = 9


GENES_PLACEHOLDER = "{genes}"  # stands for the genes that have the sample's status
STATUS_NOTES = {
    Status.REFERENCE_FAILED: (
        "The reference {genes} failed: it is undetected, empty or no valid Ct, or its replicates "
        "disagree. Check that the sample has RNA, and measure it again."
    ),
    Status.LOW_INPUT: (
        "The mean level of the references {genes} is too low: the sample has too little RNA, or "
        "its values are on another scale than the anchor's. Measure it again."
    ),
    Status.MOSTLY_UNDETECTED: "Over half of the targets are undetected: {genes}. Measure it again.",
    Status.CONSTANT: "Nearly all its values are the same, as when a measurement fails.",
    Status.REFERENCE_OUTLIER: (
        "The reference {genes} deviates from the other references. Measure it again."
    ),
    Status.TARGET_OUTLIER: (
        "The value of {genes} is far from the expected level. Check the well and the scale."
    ),
    Status.TARGET_MISSING: (
        "It has no value for {genes}: the wells are empty, or the replicates disagree. Write "
        "Undetermined for a well that did not amplify."
    ),
    Status.TARGET_UNDETECTED: "{genes} went undetected, and counted as low.",
    Status.PASSED: "",
}


def mask_undetected(X: Floats) -> Mask:
    """Return which levels are the negated Ct of a well that did not amplify."""
    return ((-X >= UNDETECTED_CT) & (-X <= MAX_CT)) | (-X == UNDETECTED_CODE)


@dataclass(frozen=True)
class DeltaCtNormaliser:
    """The aligner of an assay. Fields have shape (genes,), and `X` is (samples, genes) levels."""

    genes: Array
    references: Mask
    standard_deviation: Floats  # in training, of each gene minus the reference mean
    # Anchoring sets the next four. The arrays apply to a level minus the reference mean.
    median_level: Floats
    max_deviation: Floats  # from `median_level`
    undetected_level: Floats  # an undetected target is raised to at least this
    min_reference_level: float = -SINGLE_COPY_CT
    substitutes: tuple[str, ...] = ()  # for each gene, or ''; empty in a model of format 2

    NEEDS_COHORT_NOTE: ClassVar = ""

    @classmethod
    def create_unanchored(
        cls,
        genes: Array,
        references: Mask,
        standard_deviation: Floats,
        substitutes: tuple[str, ...],
    ) -> Self:
        """Create a normaliser without the QC limits that depend on a laboratory."""
        no_limit = np.full(len(genes), _NO_LIMIT)
        limits = np.zeros(len(genes)), no_limit, -no_limit
        return cls(genes, references, standard_deviation, *limits, substitutes=substitutes)

    def remove_anchor_limits(self) -> Self:
        """Return a copy as it was before anchoring."""
        return self.create_unanchored(
            self.genes, self.references, self.standard_deviation, self.substitutes
        )

    def mask_raw_ct(self, X: Floats) -> Mask:
        """Return which samples are negated Ct, and not delta Ct or logs, as (samples, 1)."""
        return np.any(-X[:, self.references] > MIN_RAW_REFERENCE_CT, axis=1, keepdims=True)

    def mask_invalid(self, X: Floats) -> Mask:
        """Return which levels are an error code: a raw Ct below `MIN_CT` or above `MAX_CT`."""
        return (self.mask_raw_ct(X) & (-X < MIN_CT)) | ((-X > MAX_CT) & ~mask_undetected(X))

    def compute_statuses(self, X: Floats) -> Ints:
        """Return the `Status` of each sample and gene, with the shape of `X`."""
        references, is_missing = self.references, np.isnan(X)
        is_undetected, is_invalid = mask_undetected(X), self.mask_invalid(X)
        excess = abs(self.subtract_reference_mean(X) - self.median_level) - self.max_deviation
        is_outlier = is_invalid | ((excess > 0) & ~is_undetected)
        # One failed reference moves the mean, and with it the other references' differences.
        is_worst = excess >= excess[:, references].max(axis=1, keepdims=True) - TIE_TOLERANCE
        is_low_input = self.compute_reference_mean(X) < self.min_reference_level
        undetected_fraction = is_undetected[:, ~references].mean(axis=1, keepdims=True)
        constant_fraction = np.mean(np.median(X, axis=1, keepdims=True) == X, axis=1, keepdims=True)
        conditions = {
            Status.REFERENCE_FAILED: references & (is_missing | is_undetected | is_invalid),
            Status.LOW_INPUT: references & is_low_input,
            Status.MOSTLY_UNDETECTED: is_undetected
            & (undetected_fraction > MAX_UNDETECTED_FRACTION),
            Status.CONSTANT: (constant_fraction > MAX_CONSTANT_FRACTION)
            & (len(self.genes) >= MIN_CONSTANT_GENE_COUNT),
            Status.REFERENCE_OUTLIER: references & is_outlier & is_worst,
            Status.TARGET_OUTLIER: ~references & is_outlier,
            Status.TARGET_MISSING: is_missing,
            Status.TARGET_UNDETECTED: is_undetected,
        }
        return np.select([*conditions.values()], [*conditions], Status.PASSED)

    def describe_statuses(self, statuses: Ints) -> Array:
        """Return each sample's note, from the result of `compute_statuses`."""
        notes = [
            STATUS_NOTES[row.min()].replace(
                GENES_PLACEHOLDER, ", ".join(self.genes[row == row.min()])
            )
            for row in statuses
        ]
        return np.array(notes, object)

    def check_samples(self, X: Floats, scale_stated: bool) -> SampleQcResult:
        """Reject failed samples, and flag those with an undetected target."""
        statuses = self.compute_statuses(X)
        is_failed = statuses.min(axis=1) < Status.TARGET_UNDETECTED
        return SampleQcResult(self.describe_statuses(statuses), is_failed)

    def is_self_contained(self, X: Floats, cohort: int | None) -> Mask:
        """Return all True: normalisation needs no other sample."""
        return np.ones(len(X), bool)

    def align_samples(self, X: Floats, cohort: int | None) -> AlignedBatch:
        """Subtract the reference mean, and impute undetected targets."""
        is_undetected = mask_undetected(X)
        Z = self.subtract_reference_mean(np.where(is_undetected, -UNDETECTED_CT, X))
        imputed = np.maximum(Z, self.undetected_level)
        return AlignedBatch(np.where(is_undetected, imputed, Z), cohort)

    def compute_reference_mean(self, X: Floats) -> Floats:
        """Return each sample's mean reference level, with shape (samples, 1)."""
        return X[:, self.references].mean(axis=1, keepdims=True)

    def subtract_reference_mean(self, X: Floats) -> Floats:
        """Return each level minus its sample's mean reference level."""
        return X - self.compute_reference_mean(X)
