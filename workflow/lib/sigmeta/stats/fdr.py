"""The Benjamini-Hochberg procedure. scipy.stats has it, but takes a second to import."""

import numpy as np
from numpy.typing import ArrayLike

from sigmeta.utils.arrays import Floats


def compute_fdr_threshold(p_values: ArrayLike, false_discovery_rate: float) -> float:
    """Return the threshold at or below which a p value is a discovery; 0 if none is."""
    ordered = np.sort(p_values)
    limits = false_discovery_rate * np.arange(1, len(ordered) + 1) / max(len(ordered), 1)
    return float(limits[ordered <= limits].max(initial=0))


def adjust_p_values(p_values: ArrayLike) -> Floats:
    """Return the adjusted `p_values`. NaN stays NaN, and does not count as a test."""
    adjusted = np.array(p_values, float)
    order = np.argsort(adjusted)[: np.count_nonzero(~np.isnan(adjusted))][::-1]
    ratios = adjusted[order] * len(order) / np.arange(len(order), 0, -1)
    adjusted[order] = np.minimum.accumulate(ratios)
    return adjusted
