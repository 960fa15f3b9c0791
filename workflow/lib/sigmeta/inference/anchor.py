"""Calibrating a model to one laboratory, so that each sample is scored independently."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from sigmeta.config.cohort import ScaleName
from sigmeta.inference import anchor_qc
from sigmeta.inference.anchor_qc import MIN_SAMPLE_COUNT
from sigmeta.inference.known_outcomes import check_value_unit, select_outcomes
from sigmeta.model.predictor import Predictor
from sigmeta.outcomes.base import OutcomeEvaluator
from sigmeta.preprocessing.feature_transforms import pad_scale
from sigmeta.scoring.alignment import Aligner, RankAligner
from sigmeta.scoring.anchor_profile import AnchorProfile
from sigmeta.scoring.anchoring import Anchor, FixedAligner, OffsetCalibrator
from sigmeta.scoring.delta_ct import DeltaCtNormaliser
from sigmeta.scoring.fingerprints import Fingerprints
from sigmeta.scoring.format2 import PairFingerprints
from sigmeta.scoring.level_error import AnchorEstimate
from sigmeta.scoring.score_scale import centre_class_scores
from sigmeta.stats.metrics import Z_95
from sigmeta.utils.arrays import Array, Floats
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import format_count, format_list
from sigmeta.utils.validation import format_sample_names

log = logging.getLogger(__name__)

_MAX_EXCLUDED_FRACTION = 0.25  # of a batch whose stated case mix is applied to the remainder
_NEEDS_OUTCOMES = (
    "The laboratory's offset is confounded with the batch's case mix. Give the batch's "
    "outcomes with --samples SHEET, or state its case mix with --case-mix."
)


@dataclass(frozen=True)
class _AnchorBatch:
    """An anchor batch after QC. The arrays have a row for each sample."""

    aligner: Aligner  # fitted to the samples that passed
    scores: Floats  # from `aligner`, with a zero offset
    notes: Array  # why a sample failed, or ''
    profile: AnchorProfile | None  # None if too few samples passed
    original_scores: Floats | None = None  # from the unanchored model; None for an assay
    requires_outcomes: bool = False  # whether `original_scores` have an unknown offset
    mismatch: float = 0.0  # of the unanchored model's alignment
    scale: ScaleName | None = None  # of the laboratory's files, if the values show it


def anchor(
    model: Predictor,
    X: pd.DataFrame,
    outcomes: pd.DataFrame | pd.Series | None = None,
    case_mix: Sequence[str] = (),
    scale_stated: bool = True,
) -> Predictor:
    """Calibrate a model to one laboratory's platform, from one batch of its samples.

    The batch passes the same quality control as later samples. Those that fail are left out, and
    logged with the reason. An earlier anchor is replaced.

    Parameters
    ----------
    model : Predictor
        A model without covariates, from `load_model` or `evaluate_cohorts`.
    X : DataFrame of shape (samples, genes)
        Log2 values or negated Ct values, as `read_expression` returns them. At least four samples
        must pass quality control, and ten or more are recommended.
    outcomes : DataFrame or Series, optional
        `label`, `time` and `event`, or `value`, for some or all of the sample names in `X`.
        A column `time_unit` states the unit of `time`.
    case_mix : sequence of str, optional
        The alternative to `outcomes`: ``["healthy=4", "case=6"]`` for classes, the mean for a
        continuous outcome, or ``["training"]`` for survival. An assay, log ratios and z-scores
        require one of the two.
    scale_stated : bool, default True
        Whether the scale of `X` is known. If False, samples with inverted signs are rejected.

    Returns
    -------
    Predictor
        A copy of `model` that scores each sample independently. Its `anchor.text` gives the
        uncertainty of the offset. If `X` is negated Ct values, an assay's exports take Ct values.

    Raises
    ------
    InputError
        If too few samples are usable, a gene of an assay was not detected, or the outcomes are
        absent, in another unit, or ordered against the scores.

    See Also
    --------
    predict, export, save_model

    Examples
    --------
    >>> X, _ = read_expression("plate1.csv", scale="ct")  # doctest: +SKIP
    >>> anchored = anchor(load_model("assay.npz"), X, labels)  # doctest: +SKIP
    """
    if model.adjustment:
        raise InputError(
            "A model with covariates cannot be anchored. Use the study's model whose name does "
            "not end in _combined."
        )
    if outcomes is not None and case_mix:
        raise InputError("Both `outcomes` (--samples) and `case_mix` are given. Remove one.")
    model = _remove_anchor(model)
    values = model.select_gene_values(X)
    if isinstance(model.aligner, DeltaCtNormaliser):
        batch = _anchor_normaliser(model, model.aligner, values)
    else:
        batch = _anchor_aligner(model, X, values, scale_stated)
    is_scored = batch.notes == ""
    scores, known = batch.scores[is_scored], np.ones(is_scored.sum(), bool)
    exclusions = _describe_exclusions(X.index, batch.notes)
    if outcomes is not None:
        outcomes = select_outcomes(outcomes, X.index, model.outcome)
        scored_rows = np.flatnonzero(is_scored)
        known = np.isin(scored_rows, outcomes.index)
        outcomes = outcomes.loc[scored_rows[known]]
    if known.sum() < MIN_SAMPLE_COUNT:
        usable = "usable samples" + " whose outcome is known" * (outcomes is not None)
        raise InputError(
            f"Anchoring takes {MIN_SAMPLE_COUNT} {usable}, and the batch has {known.sum()}. "
            f"Ten or more are better. {' '.join(exclusions)}".strip()
        )
    if case_mix and (~is_scored).mean() > _MAX_EXCLUDED_FRACTION:
        raise InputError(
            f"{(~is_scored).sum()} of {len(X)} samples failed QC, so `case_mix` (--case-mix) may "
            "not describe the others. Give the outcomes with --samples, or remove those samples "
            f"and state the case mix of the rest. {' '.join(exclusions)}"
        )

    factor = 1.0
    if batch.original_scores is not None:
        factor = _estimate_scale_factor(scores, batch.original_scores[is_scored])
    if outcomes is not None:
        check_value_unit(outcomes, scores[known], model)
        y = model.outcome.encode_response(outcomes)
        _require_concordant_scores(model.outcome, y, scores[known])
        (offset, error), basis = model.outcome.estimate_offset(scores[known], y), "their outcomes"
    elif case_mix:
        (offset, error), basis = (
            model.outcome.estimate_case_mix_offset(scores, case_mix),
            "their stated case mix",
        )
    elif batch.original_scores is None or batch.requires_outcomes:
        raise InputError(_NEEDS_OUTCOMES)
    else:
        offset, error, basis = (
            np.atleast_1d(np.mean(batch.original_scores[is_scored] / factor - scores, axis=0)),
            np.nan,
            "their values alone",
        )

    text = f"Anchored on {format_count(int(known.sum()), 'sample')}, by {basis}. "
    text += _describe_uncertainty(factor * error, factor * scores)
    if exclusions:
        # The text is saved in the model, which must hold no sample's name.
        text += f" Left out {format_count(int((~is_scored).sum()), 'sample')} that failed QC."
        log.warning("%s", "\n".join(exclusions))
    fingerprints = None
    if outcomes is not None or case_mix:
        fingerprints = _add_fingerprints(model, values[is_scored][known])
    outcome_count = 0 if outcomes is None else len(outcomes)
    estimate = AnchorEstimate(
        factor * (scores + offset), factor * error, batch.mismatch, factor, outcome_count
    )
    return replace(
        model,
        outcome=model.outcome.apply_anchor(estimate),
        aligner=batch.aligner,
        calibrator=OffsetCalibrator(model.calibrator, offset, factor),
        anchor=Anchor(text, batch.scale, fingerprints=fingerprints, profile=batch.profile),
    )


def _anchor_normaliser(
    model: Predictor, normaliser: DeltaCtNormaliser, values: Floats
) -> _AnchorBatch:
    """Fit an assay's QC limits to the rows of `values` that pass QC, and score those rows."""
    weights = _get_gene_effects(model)
    anchor_qc.require_detected_genes(normaliser, values)
    notes = anchor_qc.describe_failed_samples(normaliser, values, weights)
    profile, values = None, values.copy()
    if (is_passed := notes == "").sum() >= MIN_SAMPLE_COUNT:
        anchor_qc.require_detected_genes(normaliser, values[is_passed])
        values[is_passed] = anchor_qc.clip_targets(normaliser, values[is_passed])
        normaliser = anchor_qc.fit_anchor_limits(normaliser, values[is_passed])
        profile = anchor_qc.fit_assay_profile(normaliser, values[is_passed], weights)
    aligned = normaliser.align_samples(values, None)
    scores = OffsetCalibrator(model.calibrator, np.zeros(1)).calibrate_scores(
        model.scorer.compute_scores(aligned.Z, None), aligned
    )
    is_raw_ct = normaliser.mask_raw_ct(values[is_passed]).all()
    return _AnchorBatch(normaliser, scores, notes, profile, scale="ct" if is_raw_ct else None)


def _anchor_aligner(
    model: Predictor, X: pd.DataFrame, values: Floats, scale_stated: bool
) -> _AnchorBatch:
    """Fix the alignment parameters of the batch `X`, and score each sample with them."""
    original = model.assess_samples(X, None, scale_stated).require_scored_sample()
    rows, aligned = max(original.aligned, key=lambda pair: pair[0].sum())
    assert aligned.parameters, "a new cohort has alignment parameters"
    aligner = FixedAligner.fit(model.aligner, aligned.parameters, values[rows])
    calibrator = OffsetCalibrator(model.calibrator, np.zeros(1))
    fixed = replace(
        model, aligner=aligner, calibrator=calibrator, anchor=Anchor("")
    ).assess_samples(X)
    notes = np.select([~original.scored, ~fixed.scored], [original.notes, fixed.notes], "")
    profile = None
    if (is_passed := notes == "").sum() >= MIN_SAMPLE_COUNT:
        effects = _get_gene_effects(model)
        profile = _fit_profile(aligner, values[is_passed], effects, aligned.is_batch_centred)
    requires_outcomes = any(group.is_batch_centred for _, group in original.aligned)
    return _AnchorBatch(
        aligner, fixed.scores, notes, profile, original.scores, requires_outcomes, original.mismatch
    )


def _describe_exclusions(samples: pd.Index, notes: Array) -> list[str]:
    """Return a sentence for each distinct note, with the names of its samples."""
    return [
        f"Left out {format_list(format_sample_names(samples[notes == note]), len(samples))}: {note}"
        for note in dict.fromkeys(notes)
        if note
    ]


def _add_fingerprints(model: Predictor, values: Floats) -> Fingerprints | PairFingerprints | None:
    """Return fingerprints whose last cohort is `values`. Training's add power to its test."""
    if isinstance(model.training_fingerprints, Fingerprints):
        return model.training_fingerprints.add_cohort(values)
    return model.attach_training_fingerprints(
        values, np.zeros(len(values), int)
    ).training_fingerprints


def _get_gene_effects(model: Predictor) -> Floats:
    """Return the (genes, scores) coefficients, or the importances of a nonlinear model."""
    coefficients = model.scorer.coefficients
    effects = model.scorer.importance if coefficients is None else coefficients
    return effects.reshape(len(model.genes), -1)


def _fit_profile(
    aligner: FixedAligner, values: Floats, effects: Floats, is_batch_centred: bool
) -> AnchorProfile:
    """Return the profile of the anchor samples' `values`, as `aligner` aligns them."""
    Z = np.where(np.isnan(values), np.nan, aligner.align_samples(values, None).Z)
    Z[:, ~np.isfinite(aligner.parameters.centre + aligner.parameters.scale)] = np.nan
    # Standardised by the anchor's moments, a new value has the variance of Student's t.
    variance = (len(Z) - 1) / (len(Z) - 3) if is_batch_centred else 1.0
    if isinstance(aligner.inner, RankAligner):
        effects = (aligner.inner.contrast / pad_scale(aligner.inner.scale.mean(axis=0))).T
    return AnchorProfile.fit(Z, np.full(Z.shape[1], np.sqrt(variance)), effects, values)


def _remove_anchor(model: Predictor) -> Predictor:
    """Return `model` as it was before any anchoring."""
    aligner, decision = model.aligner, model.calibrator
    if isinstance(aligner, DeltaCtNormaliser):
        aligner = aligner.remove_anchor_limits()
    aligner = aligner.inner if isinstance(aligner, FixedAligner) else aligner
    decision = decision.inner if isinstance(decision, OffsetCalibrator) else decision
    return replace(model, aligner=aligner, calibrator=decision, anchor=None)


def _estimate_scale_factor(scores: Floats, fitted: Floats) -> float:
    """Return the slope of `fitted` on `scores`: the shrinkage for this platform.

    It is 1 for constant scores, as from a model with no genes.
    """
    if not np.ptp(scores, axis=0).any():
        return 1.0
    centred_scores, centred_fitted = (
        centre_class_scores(values - values.mean(axis=0)) for values in (scores, fitted)
    )
    return float(
        np.clip(np.sum(centred_scores * centred_fitted) / (np.sum(centred_scores**2) or 1), 0.05, 2)
    )


def _require_concordant_scores(outcome: OutcomeEvaluator, y: Array, scores: Floats) -> None:
    value, _, high = outcome.compute_metric_interval(y, scores, np.arange(len(y)))
    if high < outcome.chance:
        raise InputError(
            f"The model orders the batch the wrong way round ({outcome.primary_metric} "
            f"{value:.2f}). "
            "Check the sheet, and --scale: with Ct values, higher means less."
        )


def _describe_uncertainty(error: float, scores: Floats) -> str:
    if np.isnan(error):
        return "The platform's shift is as `predict` would estimate it. Outcomes would check it."
    score_sd = float(np.sqrt(np.mean(centre_class_scores(scores).var(axis=0, ddof=1))))
    return (
        f"Every score may be off by the same amount, of up to {Z_95 * error:.2g} (95%), where the "
        f"batch's scores have a standard deviation of {score_sd:.2g}. Four times the samples would "
        "halve this error."
    )
