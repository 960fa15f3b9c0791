"""Parametric ComBat (Johnson, Li and Rabinovic 2007) without covariates, fitted by pycombat."""

import numpy as np
from pycombat import Combat

from sigmeta.preprocessing.normalisers.base import Normaliser
from sigmeta.utils.arrays import Floats, Ints, select_masked_columns


class ComBat(Normaliser):
    """Removes each cohort's shift and scale, estimated by empirical Bayes across genes.

    It follows `sva::ComBat`: a gene that is constant in any cohort passes through unchanged, and
    if a cohort has one sample, only shifts are removed.
    """

    def _fit_parameters(self, X: Floats, cohort: Ints) -> None:
        moments = self.moments_
        # One constant gene would make all of pycombat's estimates NaN.
        has_variance = (moments.scatter > 0) | (moments.sizes == 1)[:, None]
        is_adjusted = has_variance.all(axis=0) & (moments.pooled_scale > 0)
        mean = moments.overall_mean[is_adjusted]
        scale = np.sqrt(moments.scatter.sum(axis=0)[is_adjusted] / len(X))
        raw_shift = (moments.mean[:, is_adjusted] - mean) / scale
        shift, batch_scale = _estimate_batch_effects(
            select_masked_columns(X, is_adjusted), cohort, raw_shift
        )

        # pycombat's `transform` requires every fitted batch, so store its affine map instead.
        self.slope_, self.offset_ = np.ones_like(moments.mean), np.zeros_like(moments.mean)
        self.slope_[:, is_adjusted] = 1 / batch_scale
        self.offset_[:, is_adjusted] = mean - (mean + scale * shift) / batch_scale

    def _transform_cohort(self, X: Floats, cohort: int) -> Floats:
        return X * self.slope_[cohort] + self.offset_[cohort]


def _estimate_batch_effects(X: Floats, cohort: Ints, raw_shift: Floats) -> tuple[Floats, Floats]:
    """Return the posterior shift and scale of each cohort and gene, in standardised units.

    `raw_shift` (cohorts, genes) is the estimate without shrinkage. It serves in the cases that
    pycombat refuses or gives NaN for.
    """
    unit_scale = np.ones_like(raw_shift)
    if X.shape[1] < 2:  # the priors are estimated across genes
        return raw_shift, unit_scale
    if np.bincount(cohort).min() == 1:  # sva's `mean.only` model, which pycombat lacks
        prior_mean = raw_shift.mean(axis=1, keepdims=True)
        prior_variance = raw_shift.var(axis=1, ddof=1, keepdims=True)
        return (prior_variance * raw_shift + prior_mean) / (prior_variance + 1), unit_scale

    with np.errstate(divide="ignore", invalid="ignore"):
        model = Combat().fit(X, cohort)
    # Cohorts that are already standardised have priors of zero variance, which give NaN.
    is_finite = np.isfinite(model.gamma_ + model.delta_sq_)
    return (
        np.where(is_finite, model.gamma_, raw_shift),
        np.where(is_finite, np.sqrt(model.delta_sq_), unit_scale),
    )
