"""Scoring and quality control of new samples with a fitted model."""

import logging
from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sigmeta.formats.hgnc import map_gene_symbols
from sigmeta.model.components import ModelComponents
from sigmeta.outcomes import BinaryOutcome
from sigmeta.outcomes.base import OutcomePredictor
from sigmeta.scoring.alignment import AlignedBatch
from sigmeta.scoring.delta_ct import mask_undetected
from sigmeta.scoring.fingerprints import Fingerprints
from sigmeta.scoring.mixture import calibrate_without_shrinkage
from sigmeta.utils.arrays import (
    Floats,
    Ints,
    Mask,
    concatenate_in_sample_order,
    convert_group_names,
)
from sigmeta.utils.display_labels import format_conjunction
from sigmeta.utils.errors import InputError
from sigmeta.utils.threads import limit_blas_threads
from sigmeta.utils.validation import align_argument_rows, format_sample_names, validate_gene_columns

log = logging.getLogger(__name__)

# A measurement failed if a sample has this many genes, and over this fraction share one value.
_MIN_CONSTANT_CHECK_GENE_COUNT, _MAX_CONSTANT_FRACTION = 10, 0.8
_MIN_SIGNATURE_WEIGHT_FRACTION = 0.5  # of the signature's total weight, in a sample's genes
_BATCH_CENTRED_NOTE = (
    "Its cohort could not be placed on training's scale, and was centred on itself. That needs a "
    "case mix like training's, so trust the order more than the values."
)
_UNKNOWN_PLATFORM_NOTE = (
    "Its values are of a kind that training never saw. Give its whole cohort at once."
)
NOT_ANCHORED_NOTE = (
    "The assay is not anchored to this laboratory, so scores order its samples but make no call. "
    "Run `sigmeta anchor` on a batch whose outcomes are known."
)


@dataclass(frozen=True)
class Assessment:
    """The scores and quality control notes of a batch."""

    scores: Floats  # NaN for a sample that cannot be scored
    notes: pd.Series  # by sample: why it is flagged or not scored
    aligned: list[tuple[Mask, AlignedBatch]]  # the samples that were scored, in batches
    is_flagged: Mask | None = None
    called: bool = True  # if not, the scores are in order but their level is unknown
    unshrunk_scores: Floats | None = None  # which an operating point's cut-off applies to

    @property
    def scored(self) -> Mask:
        """Which samples have a score."""
        return np.isfinite(self.scores if self.scores.ndim == 1 else self.scores[:, 0])

    @property
    def mismatch(self) -> float:
        """The largest platform mismatch among the aligned batches."""
        return max((batch.mismatch for _, batch in self.aligned), default=0.0)

    def require_scored_sample(self) -> Self:
        """Return `self`, or raise `InputError` if there are samples and none was scored."""
        if len(self.notes) and not self.scored.any():
            sample_label = f"Sample {self.notes.index[0]}" + " and the others" * (
                len(self.notes) > 1
            )
            raise InputError(f"{sample_label} cannot be scored. {self.notes.iloc[0]}")
        return self

    def log_notes(self) -> None:
        """Log each distinct note with up to five sample names."""
        for note in filter(None, self.notes.unique()):
            names = format_sample_names(self.notes.index[self.notes == note])
            overflow_text = f" and {len(names) - 5} more" * (len(names) > 5)
            log.warning("Sample %s%s: %s", ", ".join(names[:5]), overflow_text, note)


@dataclass(frozen=True)
class Predictor(ModelComponents):
    """A fitted model, which scores new samples and cannot be refitted.

    Attributes
    ----------
    signature : DataFrame
        The `rank`, `gene`, coefficients and `weight` of each selected gene.
    genes : ndarray of shape (genes,)
        All genes that the model reads, including those that it only ranks among.
    cohorts : ndarray of shape (cohorts,)
        The names of the training cohorts.
    """

    def attach_training_fingerprints(self, X: Floats, cohort: Ints) -> Self:
        """Return a copy with fingerprints of `X`, the training samples' values of `genes`."""
        in_signature = (self.scorer.importance > 0) | self.is_assay
        return replace(self, training_fingerprints=Fingerprints.fit(X, cohort, in_signature))

    def predict(
        self,
        X: pd.DataFrame,
        cohort: str | None = None,
        scale_stated: bool = True,
        covariates: pd.DataFrame | None = None,
    ) -> pd.DataFrame:
        """Predict the outcome of one cohort's samples.

        Parameters
        ----------
        X : DataFrame of shape (samples, genes)
            Log2 values, with genes by name.
        cohort : str, optional
            The name of a training cohort, only for further samples of that cohort.
        scale_stated : bool
            Whether higher values are known to mean more expression, unlike Ct values.
        covariates : DataFrame of shape (samples, covariates), optional
            Required by a combined model, with the index of `X`.

        Returns
        -------
        DataFrame
            The outcome's prediction columns and `note`, with the index of `X`. A sample that
            cannot be scored has only a note.

        Raises
        ------
        InputError
            If no sample of a batch can be scored.
        """
        return self.tabulate_predictions(
            self.validate_assessment(self.assess_samples(X, cohort, scale_stated, covariates))
        )

    def validate_assessment(self, assessment: Assessment) -> Assessment:
        """Require a scored sample, unless the model scores each sample independently."""
        return assessment if self.anchor or self.is_assay else assessment.require_scored_sample()

    def compute_scores(
        self, X: pd.DataFrame, cohort: str | None = None, for_calls: bool = False
    ) -> Floats:
        """Return the calibrated scores, with NaN for an unscored sample, and log the notes.

        With `for_calls`, they are the scores that an operating point's cut-off applies to.
        """
        assessment = self.assess_samples(X, cohort).require_scored_sample()
        assessment.log_notes()
        if for_calls and assessment.unshrunk_scores is not None:
            return assessment.unshrunk_scores
        return assessment.scores

    def compute_scores_by_cohort(
        self, X: pd.DataFrame, cohorts: ArrayLike, for_calls: bool = False
    ) -> Floats:
        """Score each cohort of `X` separately, and return the scores in row order."""
        cohorts = align_argument_rows("cohorts", cohorts, X)
        names, cohort = np.unique(convert_group_names(cohorts, len(X)), return_inverse=True)
        return concatenate_in_sample_order(
            [
                self.compute_scores(X[cohort == cohort_index], name, for_calls)
                for cohort_index, name in enumerate(names)
            ],
            cohort,
        )

    def tabulate_predictions(self, assessment: Assessment) -> pd.DataFrame:
        """Return the prediction columns and `note`, with a row for each sample."""
        scored = np.flatnonzero(assessment.scored)
        table = self.outcome.make_prediction_columns(assessment.scores[scored], assessment.mismatch)
        if assessment.unshrunk_scores is not None:
            calls = self.outcome.make_prediction_columns(assessment.unshrunk_scores[scored])
            table["predicted"] = calls["predicted"]
        table = table.set_axis(scored)
        if self.is_assay:
            table = table if assessment.called else table[:0].reindex(scored)
            table[get_score_columns(self.outcome)] = assessment.scores[scored].reshape(
                -1, len(self.outcome.coefficient_columns)
            )
        return (
            table.reindex(range(len(assessment.notes)))
            .set_axis(assessment.notes.index)
            .assign(note=assessment.notes.to_numpy(str))
        )

    def select_gene_values(self, X: pd.DataFrame) -> Floats:
        """Select the model's genes from `X` under any alias, with NaN for missing ones."""
        X = validate_gene_columns(X)
        genes, names = self.genes.tolist(), X.columns.tolist()
        gene_columns = X if genes == names else X.reindex(columns=map_gene_symbols(genes, names))
        values = gene_columns.to_numpy(float)
        return np.ascontiguousarray(np.where(np.isfinite(values), values, np.nan))

    @limit_blas_threads()
    def assess_samples(
        self,
        X: pd.DataFrame,
        cohort: str | None = None,
        scale_stated: bool = True,
        covariates: pd.DataFrame | None = None,
    ) -> Assessment:
        """Score the usable samples. Unusable ones do not affect the others."""
        values = self.select_gene_values(X)
        if self.anchor and len(X):
            assessment = self._assess_anchored(values)
        else:
            known = list(self.cohorts)
            assessment = self._assess_batch(
                values, known.index(cohort) if cohort in known else None, scale_stated
            )
        return self.adjust_for_covariates(
            replace(assessment, notes=assessment.notes.set_axis(X.index)), covariates
        )

    @property
    def _has_operating_cutoff(self) -> bool:
        return isinstance(self.outcome, BinaryOutcome) and bool(self.outcome.operating_cutoff)

    def _assess_anchored(self, values: Floats) -> Assessment:
        """Score each sample alone, and reject those that are unlike the anchor's samples."""
        assessments = [self._assess_batch(row[None], None, True) for row in values]
        scores = np.concatenate([sample.scores for sample in assessments])
        notes = np.array([sample.notes.item() for sample in assessments], object)
        rows = np.flatnonzero([sample.scored.item() for sample in assessments])
        if self.anchor and (profile := self.anchor.profile) and len(rows):
            Z = np.vstack([assessments[row].aligned[0][1].Z for row in rows])
            Z[np.isnan(values[rows])] = np.nan
            # An undetected target has its own note, and is no evidence of another platform.
            Z = np.where(self.is_assay & mask_undetected(values[rows]), profile.mean, Z)
            for row, note in zip(rows, profile.describe_mismatches(Z), strict=True):
                if note:
                    scores[row], notes[row] = np.nan, note
        unshrunk = None
        if self._has_operating_cutoff:
            unshrunk = np.hstack([cast(Floats, sample.unshrunk_scores) for sample in assessments])
            unshrunk[np.isnan(scores)] = np.nan
        return Assessment(scores, pd.Series(notes, dtype=str), [], unshrunk_scores=unshrunk)

    def _assess_batch(
        self, values: Floats, cohort_index: int | None, scale_stated: bool
    ) -> Assessment:
        weight = self.scorer.importance
        notes = np.array(
            [self._describe_insufficient_values(row, weight) for row in values], object
        )
        usable = notes == ""
        if usable.any():
            qc_result = self.aligner.check_samples(values[usable], scale_stated)
            notes[usable], usable[usable.copy()] = qc_result.notes, ~qc_result.unusable
        is_flagged = usable & (notes != "")

        single_sample_mask = usable & self.aligner.is_self_contained(values, cohort_index)
        batch_mask = usable & ~single_sample_mask
        if batch_mask.any() and batch_mask.sum() < max(2, single_sample_mask.sum()):
            notes[batch_mask], batch_mask[:] = self.aligner.NEEDS_COHORT_NOTE, False
        batches = [
            (rows, self.aligner.align_samples(values[rows], cohort_index))
            for rows in filter(np.any, (single_sample_mask, batch_mask))
        ]
        for rows, aligned in batches:
            if aligned.is_batch_centred:
                notes[rows & ~is_flagged] = (
                    _BATCH_CENTRED_NOTE if rows.sum() > 1 else _UNKNOWN_PLATFORM_NOTE
                )
                is_flagged |= rows & (rows.sum() == 1)
        called = not self.is_assay or bool(self.anchor) or cohort_index is not None
        if not called:
            notes[usable] = [f"{NOT_ANCHORED_NOTE} {note}".strip() for note in notes[usable]]
        unscored = Assessment(np.empty(0), pd.Series(notes, dtype=str), batches, is_flagged, called)
        return self.score_aligned_samples(unscored)

    def score_aligned_samples(self, unscored: Assessment) -> Assessment:
        """Add scores to samples aligned by this aligner, possibly for another scorer."""
        shape = self.scorer.compute_scores(np.zeros((1, len(self.genes)))).shape[1:]
        scores = np.full((len(unscored.notes), *shape), np.nan)
        unshrunk = scores.copy() if self._has_operating_cutoff else None
        for rows, aligned in unscored.aligned:
            raw_scores = self.scorer.compute_scores(aligned.Z, aligned.cohort)
            scores[rows] = self.calibrator.calibrate_scores(raw_scores, aligned)
            if unshrunk is not None:
                unshrunk[rows] = calibrate_without_shrinkage(self.calibrator, raw_scores, aligned)
        if (
            self.shrinks_flagged_scores
            and (is_flagged := unscored.is_flagged) is not None
            and is_flagged.any()
        ):
            scores[is_flagged] = self.outcome.shrink_scores(scores[is_flagged])
        return replace(unscored, scores=scores, unshrunk_scores=unshrunk)

    def adjust_for_covariates(
        self, assessment: Assessment, covariates: pd.DataFrame | None
    ) -> Assessment:
        """Combine the gene scores with `covariates`, if the model has covariates."""
        if not self.adjustment:
            return assessment
        if covariates is None:
            raise InputError(
                f"This model also needs each sample's "
                f"{format_conjunction([*self.adjustment.encoder.known_levels])}. "
                "Give a sheet of them as --samples, or use the model of genes alone."
            )
        sample_covariates = covariates.reindex(assessment.notes.index)
        notes = (
            assessment.notes + " " + self.adjustment.encoder.describe_anomalies(sample_covariates)
        )
        scores = self.adjustment.combine_scores(assessment.scores, sample_covariates)
        if (unshrunk := assessment.unshrunk_scores) is not None:
            unshrunk = self.adjustment.combine_scores(unshrunk, sample_covariates)
        return replace(assessment, scores=scores, notes=notes.str.strip(), unshrunk_scores=unshrunk)

    def _describe_insufficient_values(self, values: Floats, weight: Floats) -> str:
        """Return why one sample's `values` cannot be scored, or an empty string."""
        if self.is_assay:
            return ""  # Its aligner checks them, as the exports do.
        present = np.isfinite(values)
        if not present.any():
            return "It has no values for the model's genes. Check the sample, and the annotation."
        present_values = values[present]
        # A value that most genes share is the median of the subsample.
        subsample = np.sort(present_values[:: 1 + len(present_values) // 200])
        if len(present_values) >= _MIN_CONSTANT_CHECK_GENE_COUNT and np.count_nonzero(
            present_values == subsample[len(subsample) // 2]
        ) > _MAX_CONSTANT_FRACTION * len(present_values):
            return "Nearly all its values are the same, as when a measurement fails."
        if (
            len(present_values) == len(values)
            or (fraction := present @ weight / (weight.sum() or 1))
            >= _MIN_SIGNATURE_WEIGHT_FRACTION
            or not weight.any()
        ):
            return ""
        signature = self.signature
        absent = signature["gene"][~present[signature.index]]
        return (
            f"It has only {fraction:.0%} of the signature's weight, and prediction needs half. It "
            f"lacks {len(absent)} of the {len(signature)} genes, such as {', '.join(absent[:5])}. "
            "Check the annotation, or train again with the study's `genes` set to its own."
        )


def get_score_columns(outcome: OutcomePredictor) -> list[str]:
    """Return the names of the score columns in an assay's predictions."""
    return [name.replace("coefficient", "score", 1) for name in outcome.coefficient_columns]
