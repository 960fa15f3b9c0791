"""Random-effects meta-analysis: pooled estimates over cohorts, and prediction intervals."""

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
from scipy.special import expit, logit, stdtr, stdtrit

from sigmeta.stats.metrics import Z_95
from sigmeta.utils.arrays import Floats

PRIOR_COHORT_COUNT = 4  # the weight of the prior on tau squared, in cohorts (degrees of freedom)
_MIN_SQUARED_HALF_WIDTH = 1e-4  # of a metric's CI; keeps its effective sample size finite
_FISHER_VARIANCE_OFFSET = 1e-6  # keeps the variance of Fisher's z positive
_MAX_CORRELATION = 0.9999  # in magnitude; keeps Fisher's z finite


def estimate_heterogeneity(effect: Floats, variance: Floats) -> tuple[float, float]:
    """Return DerSimonian and Laird's tau squared, and I squared.

    `effect` and its sampling `variance` have shape (cohorts,).
    """
    weight, degrees_of_freedom = 1 / variance, len(effect) - 1
    q = float(weight @ (effect - np.average(effect, weights=weight)) ** 2)
    excess = max(q - degrees_of_freedom, 0.0) if degrees_of_freedom else 0.0
    if not excess:
        return 0.0, 0.0
    return excess / float(weight.sum() - weight @ weight / weight.sum()), excess / q


@dataclass(frozen=True)
class RandomEffectsModel:
    """A random-effects model whose tau is shrunk toward a prior, as few cohorts estimate it poorly.

    `effect` and its sampling `variance` have shape (cohorts,).
    """

    effect: Floats
    variance: Floats
    tau_squared: float

    @classmethod
    def fit_with_prior(cls, effect: Floats, variance: Floats, prior_sd: float) -> Self:
        """Fit the model, shrinking tau toward `prior_sd`. With one cohort, tau is 0."""
        degrees_of_freedom = len(effect) - 1
        weighted_estimate = degrees_of_freedom * estimate_heterogeneity(effect, variance)[0]
        tau_squared = (weighted_estimate + PRIOR_COHORT_COUNT * prior_sd**2) / (
            degrees_of_freedom + PRIOR_COHORT_COUNT
        )
        return cls(effect, variance, tau_squared if degrees_of_freedom else 0.0)

    @property
    def weights(self) -> Floats:
        """The normalised inverse-variance weights, (cohorts,)."""
        weight = 1 / (self.variance + self.tau_squared)
        return weight / weight.sum()

    @property
    def mean(self) -> float:
        """The pooled effect."""
        return float(self.weights @ self.effect)

    def compute_standard_error(self, weights: Floats | None = None) -> float:
        """Return the standard error of the mean under `weights`, by default `self.weights`."""
        weights = self.weights if weights is None else weights
        return float(np.sqrt(weights**2 @ (self.variance + self.tau_squared)))

    def compute_confidence_interval(self, centre: float, standard_error: float) -> Floats:
        """Return the lower and upper 95% confidence limits about `centre`, from Student's t."""
        return _compute_t_interval(centre, standard_error, self._degrees_of_freedom)

    def compute_prediction_interval(self) -> Floats:
        """Return the 95% limits for the effect observed in a new cohort of median variance."""
        variance = self.compute_standard_error() ** 2 + self.tau_squared + np.median(self.variance)
        # Satterthwaite's approximation: only the component due to tau squared is estimated.
        estimated_variance = self.tau_squared * (1 + self.weights @ self.weights)
        degrees_of_freedom = self._degrees_of_freedom * float(variance / estimated_variance) ** 2
        return _compute_t_interval(self.mean, np.sqrt(variance), degrees_of_freedom)

    def compute_one_sided_p_value(self, centre: float, standard_error: float) -> float:
        """Return the p-value of a one-sided t test whose alternative is a mean above 0."""
        return float(stdtr(self._degrees_of_freedom, -centre / standard_error))

    @property
    def _degrees_of_freedom(self) -> float:
        return len(self.effect) - 1 + PRIOR_COHORT_COUNT if len(self.effect) > 1 else np.inf


def _compute_t_interval(centre: float, standard_error: float, degrees_of_freedom: float) -> Floats:
    return centre + stdtrit(degrees_of_freedom, 0.975) * standard_error * np.array([-1, 1])


class Link(Protocol):
    """A transformation to a scale on which a metric is approximately normal."""

    @property
    def name(self) -> str:
        """The scale's name, as the report shows it."""

    @property
    def prior_sd(self) -> float:
        """The prior standard deviation between cohorts, on this scale."""

    def compute_effects(
        self, value: Floats, ci_lower: Floats, ci_upper: Floats
    ) -> tuple[Floats, Floats]:
        """Return effects and variances, (cohorts,), from each cohort's metric and its 95% CI."""

    def apply_inverse(self, effect: Floats) -> Floats:
        """Convert `effect` from this scale to that of the metric."""

    def convert_prediction_limits(self, limits: Floats, metrics: Floats) -> Floats:
        """Convert `limits` on this scale to limits on the metric that a cohort would measure.

        `metrics` has shape (cohorts, 3): each cohort's metric and that metric's 95% CI.
        """


@dataclass(frozen=True)
class LogitLink:
    """The `Link` for a metric between 0 and 1, such as an AUC or a concordance."""

    prior_sd: float
    name = "logit"

    def compute_effects(
        self, value: Floats, ci_lower: Floats, ci_upper: Floats
    ) -> tuple[Floats, Floats]:
        """Return continuity-corrected logits and their variances, (cohorts,)."""
        # The metric is treated as a binomial proportion whose Wilson interval is its CI. Adding
        # half a success and half a failure keeps the logit of a perfect score finite.
        trials = _count_effective_trials(value, ci_lower, ci_upper)
        proportion = (value * trials + 0.5) / (trials + 1)
        # A variance at each cohort's proportion would give the best cohorts the least weight.
        mean_variance = np.mean(proportion * (1 - proportion))
        return logit(proportion), 1 / ((trials + 1) * mean_variance)

    def apply_inverse(self, effect: Floats) -> Floats:
        """Return the inverse logit of `effect`."""
        return expit(effect)

    def convert_prediction_limits(self, limits: Floats, metrics: Floats) -> Floats:
        """Convert `limits` to the metric's scale, undoing the continuity correction."""
        # `compute_effects` maps a metric of 1 to a finite logit, so `apply_inverse` never returns
        # 1. Invert the continuity correction at the median cohort size, where that widens the
        # interval.
        corrected, trials = expit(limits), _count_effective_trials(*metrics.T)
        uncorrected = corrected + (corrected - 0.5) / np.median(trials)
        lower, upper = min(corrected[0], uncorrected[0]), max(corrected[1], uncorrected[1])
        # A limit is 0 or 1 if `limits` contain that metric as the smallest cohort would measure it.
        correction = 0.5 / (trials.min() + 1)
        return np.array(
            [
                0 if corrected[0] <= correction else lower,
                1 if corrected[1] >= 1 - correction else upper,
            ]
        )


def _count_effective_trials(value: Floats, ci_lower: Floats, ci_upper: Floats) -> Floats:
    """Return the binomial sample size at which the CI is Wilson's interval of `value`."""
    inner_limit = np.where(value > 0.5, ci_lower, ci_upper)
    return (
        Z_95**2
        * inner_limit
        * (1 - inner_limit)
        / np.maximum((value - inner_limit) ** 2, _MIN_SQUARED_HALF_WIDTH)
    )


@dataclass(frozen=True)
class FisherZLink:
    """The `Link` for a correlation."""

    prior_sd: float
    name = "Fisher's z"

    def compute_effects(
        self, value: Floats, ci_lower: Floats, ci_upper: Floats
    ) -> tuple[Floats, Floats]:
        """Return Fisher's z and its variance, (cohorts,), which is derived from the CI's width."""
        standard_error = (compute_fisher_z(ci_upper) - compute_fisher_z(ci_lower)) / (2 * Z_95)
        return compute_fisher_z(value), standard_error**2 + _FISHER_VARIANCE_OFFSET

    def apply_inverse(self, effect: Floats) -> Floats:
        """Return the correlation whose Fisher's z is `effect`."""
        return np.tanh(effect)

    def convert_prediction_limits(self, limits: Floats, metrics: Floats) -> Floats:
        """Convert `limits` to correlations. `metrics` is not used."""
        return self.apply_inverse(limits)


def compute_fisher_z(correlation: Floats | float) -> Floats:
    """Return Fisher's z of `correlation`, which is clipped so that the result is finite."""
    return np.arctanh(np.clip(correlation, -_MAX_CORRELATION, _MAX_CORRELATION))
