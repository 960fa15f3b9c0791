"""Quality control of an assay's anchor batch, and the QC limits that are estimated from it.

`X` is always the batch's (samples, genes) levels.
"""

from dataclasses import replace

import numpy as np

from sigmeta.config.cohort import UNDETECTED_CT
from sigmeta.preprocessing.moments import compute_observed_moments
from sigmeta.scoring.anchor_profile import MAX_RESIDUAL, AnchorProfile
from sigmeta.scoring.delta_ct import DeltaCtNormaliser, Status, mask_undetected
from sigmeta.utils.arrays import Array, Floats
from sigmeta.utils.errors import InputError

MIN_SAMPLE_COUNT = 4  # the fewest from which a gene's median and scale tolerate one outlier
# A reference is an outlier beyond both limits: in log2, and in standard deviations.
_MAX_REFERENCE_LOG2, _MAX_REFERENCE_SD = 2.5, 5.0
_MAX_TARGET_DEVIATION = 8.0  # the limit for a target, in both units
# A sample has too little RNA if its reference mean is below the anchor's median by both limits.
_MAX_INPUT_LOSS_LOG2, _MAX_INPUT_LOSS_SD = 6.0, 4.0  # six cycles are a 64-fold dilution
_MIN_RAW_INPUT_SD = 0.01  # log2; a reference mean that varies less was subtracted by the user
_UNDETECTED_OFFSET_SD = 3.0  # standard deviations below the median, for an undetected target
_MIN_DETECTED_FRACTION = 0.25  # of the samples; a target may be undetected in one whole class
_MAD_TO_SD = 1.4826  # for a normal distribution
_UNLIKE_OTHERS_NOTE = "Its values are unlike the other anchor samples'."


def require_detected_genes(normaliser: DeltaCtNormaliser, X: Floats) -> None:
    """Raise `InputError` for genes whose primers or probes failed in nearly all samples."""
    is_detected = np.isfinite(X) & ~mask_undetected(X) & ~normaliser.mask_invalid(X)
    has_signal = is_detected[:, normaliser.references].any(axis=1)
    if (sample_count := has_signal.sum()) < MIN_SAMPLE_COUNT:
        return  # The samples failed, rather than a gene.
    X, is_detected = X[has_signal], is_detected[has_signal]
    # Counts have no code for undetected: such a target stays at the floor.
    is_constant = (X[0] == X).all(axis=0) & ~normaliser.references
    detected_counts = np.where(is_constant, 0, is_detected.sum(axis=0))
    min_count = max(2, int(np.ceil(_MIN_DETECTED_FRACTION * sample_count)))
    if not len(indices := np.flatnonzero(detected_counts < min_count)):
        return
    sentences = []
    for index in indices:
        role = "reference" if normaliser.references[index] else "target"
        substitute = normaliser.substitutes[index] if normaliser.substitutes else ""
        sentences.append(
            f"The {role} {normaliser.genes[index]} was detected in {detected_counts[index]} of "
            f"{sample_count} anchor samples, and at least {min_count} are required."
            + f" Its substitute is {substitute}."
            * bool(substitute)
        )
    fixes = []
    if len(targets := normaliser.genes[indices[~normaliser.references[indices]]]):
        fixes.append(f"add `substitute: [{', '.join(targets)}]`")
    if normaliser.references[indices].any():
        fixes.append("name other `references`")
    raise InputError(
        f"{' '.join(sentences)} Check the gene's name, primers and wells, or {' and '.join(fixes)} "
        "under the study's `assay`, rerun it, and measure the genes in the new assay.tsv."
    )


def describe_failed_samples(normaliser: DeltaCtNormaliser, X: Floats, weights: Floats) -> Array:
    """Return for each sample why it must not anchor the assay, or an empty string.

    The checks are a patient's, with limits that failed wells cannot widen. `normaliser` is not
    anchored, and `weights` is the assay's (genes, scores) coefficients.
    """
    qc_result = normaliser.check_samples(X, True)
    notes = np.where(qc_result.unusable, qc_result.notes, "")
    if len(rows := np.flatnonzero(notes == "")) < MIN_SAMPLE_COUNT:
        return notes
    require_detected_genes(normaliser, X[rows])
    robust = _set_limits(normaliser, X[rows], _estimate_robust_scale(normaliser, X[rows]))
    statuses = robust.compute_statuses(X[rows])
    # An undetected target whose median is far above the detection limit is a failed well. It
    # would be imputed as low, and so move the offset of every later sample.
    deviation = robust.median_level - (-UNDETECTED_CT - robust.compute_reference_mean(X[rows]))
    is_failed_well = (statuses == Status.TARGET_UNDETECTED) & (deviation > robust.max_deviation)
    statuses[is_failed_well] = Status.TARGET_OUTLIER
    is_failed = statuses.min(axis=1) < Status.TARGET_UNDETECTED
    notes[rows[is_failed]] = robust.describe_statuses(statuses[is_failed])

    if len(rows := rows[~is_failed]) > MIN_SAMPLE_COUNT:
        for row in rows:
            profile = fit_assay_profile(normaliser, X[rows[rows != row]], weights)
            Z = np.where(
                mask_undetected(X[[row]]), profile.mean, _compute_differences(robust, X[[row]])
            )
            notes[row] = _UNLIKE_OTHERS_NOTE * any(profile.describe_mismatches(Z))
    return notes


def clip_targets(normaliser: DeltaCtNormaliser, X: Floats) -> Floats:
    """Return `X` with each target within `MAX_RESIDUAL` standard deviations of its median.

    This bounds the influence of a bad well that is within the QC limits.
    """
    differences, targets = _compute_differences(normaliser, X), ~normaliser.references
    # qPCR has a wider range than arrays, and the MAD overlooks a class with few samples.
    ratios = np.nanstd(differences, axis=0) / np.maximum(normaliser.standard_deviation, 1e-12)
    scale = np.maximum(
        _estimate_robust_scale(normaliser, X),
        np.median(ratios[targets]) * normaliser.standard_deviation,
    )
    deviations = differences - np.nanmedian(differences, axis=0)
    excess = deviations - deviations.clip(-MAX_RESIDUAL * scale, MAX_RESIDUAL * scale)
    return X - np.nan_to_num(excess) * targets


def fit_anchor_limits(normaliser: DeltaCtNormaliser, X: Floats) -> DeltaCtNormaliser:
    """Return `normaliser` with QC limits from `X`, whose samples have passed QC."""
    scale = np.nanstd(_compute_differences(normaliser, X), axis=0)
    return _set_limits(normaliser, X, np.maximum(scale, normaliser.standard_deviation))


def fit_assay_profile(normaliser: DeltaCtNormaliser, X: Floats, weights: Floats) -> AnchorProfile:
    """Return the profile of the detected values of `X`. `weights` is (genes, scores)."""
    Z, training_sd = _compute_differences(normaliser, X), normaliser.standard_deviation
    scale = np.maximum(compute_observed_moments(Z)[1] * _compute_t_sd(len(X)), training_sd)
    profile = AnchorProfile.fit(Z, scale, weights * training_sd[:, None], X)
    return replace(profile, dimension=profile.estimate_dimension(Z))


def _compute_t_sd(sample_count: int) -> float:
    """Return the SD of a new value in units of the SD of `sample_count` others (Student's t)."""
    return float(np.sqrt((sample_count - 1) / (sample_count - 3)))


def _set_limits(normaliser: DeltaCtNormaliser, X: Floats, scale: Floats) -> DeltaCtNormaliser:
    median_level = np.nanmedian(_compute_differences(normaliser, X), axis=0)
    max_deviation = np.where(
        normaliser.references,
        np.maximum(_MAX_REFERENCE_LOG2, _MAX_REFERENCE_SD * _compute_t_sd(len(X)) * scale),
        _MAX_TARGET_DEVIATION * np.maximum(scale, 1),
    )
    reference_means = normaliser.compute_reference_mean(X)
    min_reference_level = normaliser.min_reference_level
    if reference_means.std() >= _MIN_RAW_INPUT_SD:
        input_scale = _estimate_sd_from_mad(reference_means).item()
        max_loss = max(_MAX_INPUT_LOSS_LOG2, _MAX_INPUT_LOSS_SD * input_scale)
        min_reference_level = max(min_reference_level, float(np.median(reference_means)) - max_loss)
    return replace(
        normaliser,
        median_level=median_level,
        max_deviation=max_deviation,
        undetected_level=median_level - _UNDETECTED_OFFSET_SD * scale,
        min_reference_level=min_reference_level,
    )


def _compute_differences(normaliser: DeltaCtNormaliser, X: Floats) -> Floats:
    """Return each level minus the reference mean, with NaN where it is undetected."""
    return np.where(mask_undetected(X), np.nan, normaliser.subtract_reference_mean(X))


def _estimate_robust_scale(normaliser: DeltaCtNormaliser, X: Floats) -> Floats:
    scale = _estimate_sd_from_mad(_compute_differences(normaliser, X))
    return np.maximum(scale, normaliser.standard_deviation)


def _estimate_sd_from_mad(values: Floats) -> Floats:
    return _MAD_TO_SD * np.nanmedian(abs(values - np.nanmedian(values, axis=0)), axis=0)
