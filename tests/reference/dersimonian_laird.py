"""DerSimonian and Laird's pooling, which the baselines use."""

import numpy as np

from sigmeta.stats.meta_analysis import estimate_heterogeneity


def pool_random_effects(effect, variance):
    """Return the pooled effect, its variance and I squared. The arguments have shape (cohorts,)."""
    tau_squared, i_squared = estimate_heterogeneity(effect, variance)
    weight = 1 / (variance + tau_squared)
    return float(np.average(effect, weights=weight)), 1 / weight.sum(), i_squared
