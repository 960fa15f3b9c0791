"""Training an assay: selecting its genes, and fitting a linear formula in them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sigmeta.config.study import ASSAY_METHOD_KEY, Assay
from sigmeta.estimators.panel import CentredData, Panel
from sigmeta.formats.hgnc import map_gene_symbols
from sigmeta.model.predictor import Predictor
from sigmeta.preprocessing.moments import Moments, compute_observed_mean
from sigmeta.scoring.alignment import AlignedBatch
from sigmeta.scoring.calibrators import CutoffCalibrator
from sigmeta.scoring.delta_ct import DeltaCtNormaliser
from sigmeta.scoring.level_error import HeldOutScores
from sigmeta.scoring.score_scale import ScoreScale
from sigmeta.scoring.scorers import LinearScorer
from sigmeta.stats.folds import assign_folds, encode_combinations
from sigmeta.training.samples import TrainingData
from sigmeta.utils.arrays import Array, Floats, Ints, Mask
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import format_list
from sigmeta.utils.threads import limit_blas_threads

_MAX_MISSING_FRACTION = 0.02  # of the training samples, for each of an assay's genes
_UNNAMED_LOCUS_PATTERN = r"(LOC|MGC|FLJ)\d|DKFZ"  # loci for which nobody sells primers


@dataclass(frozen=True)
class TrainedAssay:
    """An assay's predictor and its gene table."""

    predictor: Predictor
    table: pd.DataFrame  # the genes to order, with weights and substitutes


@limit_blas_threads()
def train_assay(
    data: TrainingData, X: Floats, config: Assay, folds: int, seed: int
) -> TrainedAssay:
    """Train an assay on `X`, the (samples, view genes) log values with NaN where missing."""
    genes, cohort, outcome = data.views.genes, data.views.cohort, data.outcome
    missing_fraction = np.isnan(X).mean(axis=0)
    allowed = missing_fraction <= max(_MAX_MISSING_FRACTION, np.median(missing_fraction))
    if (named := ~pd.Index(genes).str.match(_UNNAMED_LOCUS_PATTERN)).mean() > 0.5:
        allowed &= named
    means = np.array(
        [compute_observed_mean(X[cohort == index]) for index in range(len(data.views.cohorts))]
    )
    X = np.where(np.isnan(X), np.nan_to_num(means)[cohort], X)
    failed = np.isin(
        np.arange(len(genes)), _find_gene_indices(config.substitute, genes, "substitute")
    )

    def centre_rows(rows: Mask) -> CentredData:
        return CentredData.centre_by_cohort(
            X[rows], cohort[rows], *outcome.compute_null_residuals(data.y[rows])
        )

    full_data = centre_rows(np.ones(len(X), bool))
    references = _select_references(config, full_data, genes, allowed & ~failed)
    if (gene_count := np.sum(np.delete(allowed, references))) < config.genes:
        raise InputError(
            f"`assay: genes` is {config.genes}, but only {gene_count} genes are eligible as "
            f"targets. Set it to {gene_count} or less."
        )
    panel = Panel.select_targets(full_data, references, config.genes, allowed, failed)
    raw = panel.compute_scores(X, references)

    held_out, rng = np.zeros_like(raw), np.random.default_rng(seed)
    fold = assign_folds(data.patients, encode_combinations(data.strata, cohort), folds, rng)
    for rows in fold == np.unique(fold)[:, None]:
        fold_panel = Panel.select_targets(
            centre_rows(~rows), references, config.genes, allowed, failed
        )
        held_out[rows] = fold_panel.compute_scores(full_data.X[rows], references)
    matrix, intercepts, held_out = _calibrate_scores(data, raw, held_out)

    used = np.concatenate([panel.targets, references])
    slopes = np.vstack([panel.weights @ matrix, np.zeros((len(references), len(matrix)))])
    is_reference = np.arange(len(used)) >= len(panel.targets)
    differences = full_data.X - full_data.X[:, references].mean(axis=1, keepdims=True)
    substitutes = panel.substitutes
    substitute_names = [str(genes[index]) if index >= 0 else "" for index in substitutes]
    aligner = DeltaCtNormaliser.create_unanchored(
        genes[used],
        is_reference,
        differences[:, used].std(axis=0),
        (*substitute_names, *[""] * len(references)),
    )
    scorer = LinearScorer(
        _drop_class_axis(np.tile(slopes, (len(intercepts), 1, 1))),
        _drop_class_axis(intercepts),
    )
    parts = genes[used], data.views.cohorts, aligner, scorer, CutoffCalibrator()
    predictor = Predictor(
        ASSAY_METHOD_KEY,
        outcome.fit_to_held_out(data.y, HeldOutScores(held_out, cohort)),
        *parts,
        shrinks_flagged_scores=False,
    )

    table = tabulate_assay_formula(predictor)
    correlations = [
        np.corrcoef(*differences[:, pair].T)[0, 1] for pair in np.c_[panel.targets, substitutes]
    ]
    table["substitute"] = pd.Series(genes[substitutes]).where(substitutes >= 0)
    table["correlation"] = pd.Series(correlations).where(substitutes >= 0)
    return TrainedAssay(predictor, table)


def tabulate_assay_formula(assay: Predictor) -> pd.DataFrame:
    """Return `gene`, `role` and the `weight` of each log2 value minus the references' mean."""
    names = [name.replace("coefficient", "weight", 1) for name in assay.outcome.coefficient_columns]
    assert isinstance(assay.aligner, DeltaCtNormaliser) and isinstance(assay.scorer, LinearScorer)
    table = pd.DataFrame(assay.scorer.coefficients, columns=names)
    table.insert(0, "role", np.where(assay.aligner.references, "reference", "target"))
    table.insert(0, "gene", assay.genes)
    return table


def _select_references(config: Assay, data: CentredData, genes: Array, allowed: Mask) -> Ints:
    if isinstance(config.references, int):
        return data.select_reference_genes(config.references, allowed)
    return _find_gene_indices(config.references, genes, "references")


def _find_gene_indices(names: list[str], genes: Array, key: str) -> Ints:
    gene_indices = {gene.upper(): index for index, gene in enumerate(genes)}
    keys = map_gene_symbols((name.strip().upper() for name in names), gene_indices)
    if absent := [name for name, key in zip(names, keys, strict=True) if key not in gene_indices]:
        raise InputError(
            f"`assay: {key}` has {format_list(absent)}, which the training cohorts do not all "
            "measure. Check the symbol, or name another gene."
        )
    return np.array([*dict.fromkeys(gene_indices[key] for key in keys)], int)


def _calibrate_scores(
    data: TrainingData, raw: Floats, held_out: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return the linear calibration's matrix and intercepts, and the calibrated `held_out`.

    The intercepts have a row for each cohort, and then their mean.
    """
    cohort, score_count = data.views.cohort, raw.shape[1]
    cohort_means = Moments.compute_moments(raw, cohort).mean
    held_out = held_out - Moments.compute_moments(held_out, cohort).mean[cohort]
    scale = ScoreScale(
        cohort,
        _drop_class_axis(held_out),
        _drop_class_axis(cohort_means),
        _drop_class_axis(cohort_means),
        np.zeros((score_count, score_count)),
    )
    calibrator, unit_scores = (
        data.outcome.calibrate_ranked(scale, data.y),
        _drop_class_axis(np.eye(score_count + 1, score_count)),
    )
    lines = np.array(
        [
            calibrator.calibrate_scores(unit_scores, AlignedBatch(raw, index)).reshape(
                -1, score_count
            )
            for index in range(len(cohort_means))
        ]
    )
    matrix, intercepts = lines[0, :-1] - lines[0, -1], lines[:, -1]
    calibrated = (held_out + cohort_means[cohort]) @ matrix + intercepts[cohort]
    return matrix, np.vstack([intercepts, intercepts.mean(axis=0)]), _drop_class_axis(calibrated)


def _drop_class_axis(scores: Floats) -> Floats:
    """Drop the last axis of `scores` unless the outcome is multiclass."""
    return scores[..., 0] if scores.shape[-1] == 1 else scores
