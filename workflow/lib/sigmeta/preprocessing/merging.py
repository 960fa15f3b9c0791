"""The first step of a fit: from training cohorts to views. It takes no labels."""

from collections.abc import Sequence

import numpy as np

from sigmeta.preprocessing.feature_transforms import Features
from sigmeta.preprocessing.moments import Moments, compute_observed_mean
from sigmeta.preprocessing.normalisers.base import Normaliser
from sigmeta.preprocessing.normalisers.combat import ComBat
from sigmeta.preprocessing.normalisers.dwd import DWD
from sigmeta.preprocessing.normalisers.quantile import MedianRankScores, Quantile
from sigmeta.preprocessing.normalisers.xpn import XPN
from sigmeta.preprocessing.normalisers.zscore import ZScore
from sigmeta.preprocessing.views import Views
from sigmeta.utils.arrays import Array, Floats, Ints, Mask, select_masked_columns, select_rows
from sigmeta.utils.errors import InputError
from sigmeta.utils.threads import limit_blas_threads, make_row_chunks, map_parallel

NORMALISERS: dict[str, type[Normaliser]] = {
    "zscore": ZScore,
    "combat": ComBat,
    "xpn": XPN,
    "mrs": MedianRankScores,
    "dwd": DWD,
    "quantile": Quantile,
}
_MIN_RELATIVE_SCALE = 3e-7  # a standard deviation below this fraction of the mean is rounding
_MAX_MISSING_FRACTION = 0.5  # of a gene's values, in each training cohort


class ViewMaker:
    """Makes the views of any of these samples, from those samples alone.

    For a fixed gene set, ranks depend only on the sample, so they are cached across splits.
    """

    def __init__(self, X: Floats, genes: Array, cohorts: Array, kind: Features):
        self.X, self.genes, self.cohorts, self.kind = X, genes, cohorts, kind
        self._cached_gene_mask = np.zeros(len(genes), bool)
        self._row_cache: dict[int, Floats] = {}

    @limit_blas_threads()
    def make_views(self, rows: Ints, allowed: Mask, names: Sequence[str], seed: int) -> Views:
        """Normalise `rows` with each normaliser in `names`, on the usable `allowed` genes."""
        cohorts, cohort = np.unique(self.cohorts[rows], return_inverse=True)
        gene_mask, fill_values, passes_range_filter = filter_genes(self.X, rows, cohort, allowed)
        features = self._compute_features(rows, cohort, gene_mask, fill_values)
        moments = Moments.compute_moments(features, cohort)
        scale = moments.pooled_scale
        unit = self.kind.compute_divisor(scale)
        damping = np.divide(scale, unit, out=np.ones_like(scale), where=unit > 0)

        # Fitting ComBat takes the most memory, so it precedes the allocation of the views.
        normalisers = [
            _build_normaliser(name, seed).fit_cohorts(features, cohort, moments) for name in names
        ]
        merged = np.empty((len(names), *features.shape), np.float32)
        for normaliser, view in zip(normalisers, merged, strict=True):
            normaliser.transform_cohorts(features, cohort, out=view)
            view_moments = Moments.compute_moments(view)
            view -= view_moments.mean.astype(np.float32)
            view *= (
                damping
                / np.where(
                    view_moments.scale > _MIN_RELATIVE_SCALE * abs(view_moments.mean),
                    view_moments.scale,
                    np.inf,
                )
            ).astype(np.float32)
        parts = features, moments, list(names), merged, unit, passes_range_filter
        return Views(self.genes[gene_mask], cohorts, cohort, *parts)

    def _compute_features(
        self, rows: Ints, cohort: Ints, gene_mask: Mask, fill_values: Floats
    ) -> Floats:
        """Transform `rows`, imputing missing values by cohort means, which depend on the split."""
        if not np.array_equal(gene_mask, self._cached_gene_mask):
            self._cached_gene_mask, self._row_cache = gene_mask, {}
        new = np.flatnonzero([row not in self._row_cache for row in rows])

        def transform_chunk(chunk: slice) -> dict[int, Floats]:
            chunk_indices = new[chunk]
            values = select_masked_columns(self.X[rows[chunk_indices]], gene_mask)
            missing_mask = ~np.isfinite(values)
            if missing_mask.any():
                values = np.where(missing_mask, fill_values[cohort[chunk_indices]], values)
            features_by_row = dict(
                zip(rows[chunk_indices], self.kind.transform(values), strict=True)
            )
            self._row_cache |= {
                row: features_by_row[row] for row in rows[chunk_indices][~missing_mask.any(axis=1)]
            }
            return features_by_row

        parts = map_parallel(
            transform_chunk, make_row_chunks(len(new), len(gene_mask)), len(new) * len(gene_mask)
        )
        features_by_row = self._row_cache | {
            row: vector for part in parts for row, vector in part.items()
        }
        return np.array([features_by_row[row] for row in rows])


def _build_normaliser(name: str, seed: int) -> Normaliser:
    normaliser = NORMALISERS[name]()
    if "random_state" in normaliser.get_params():
        normaliser.set_params(random_state=seed)
    return normaliser


def filter_genes(X: Floats, rows: Ints, cohort: Ints, allowed: Mask) -> tuple[Mask, Floats, Mask]:
    """Return the gene mask, the kept genes' cohort means, and their range filter mask.

    `cohort` has the cohort index of each of the `rows` of `X`. No other row is read.
    """

    def summarise_cohort(index: int) -> Floats:
        cohort_values = select_rows(X, rows[cohort == index])
        missing_mask = ~np.isfinite(cohort_values)
        missing, mean = np.zeros((2, X.shape[1]))
        if missing_mask.any():
            cohort_values = np.where(missing_mask, np.nan, cohort_values)
            missing[:], mean[:] = missing_mask.mean(axis=0), compute_observed_mean(cohort_values)
        highest, lowest = np.fmax.reduce(cohort_values), np.fmin.reduce(cohort_values)
        # Clipped, so that rounding cannot make a constant gene vary.
        return np.stack([highest, highest - lowest, missing, mean.clip(lowest, highest)])

    summaries = map_parallel(summarise_cohort, range(cohort.max() + 1), X.size)
    highest, span, missing, mean = np.stack(summaries, axis=1)
    gene_mask = allowed & (missing <= _MAX_MISSING_FRACTION).all(axis=0) & (span > 0).any(axis=0)
    if not gene_mask.any():
        raise InputError(
            f"0 of {len(gene_mask)} genes pass the gene filter, which requires a missing fraction "
            f"<= {_MAX_MISSING_FRACTION} in every training cohort and nonzero variance in at least "
            "one. Check each cohort's `expression` file for empty or constant rows."
        )
    extremes = np.stack([highest, span])[..., gene_mask].mean(axis=1)
    passes_range_filter = (extremes >= np.median(extremes, axis=1, keepdims=True)).all(axis=0)
    return gene_mask, select_masked_columns(mean, gene_mask), passes_range_filter
