"""Observed risks by a fixed time. `y` has the columns time and event, for one cohort."""

import numpy as np

from sigmeta.stats.diagnostic_accuracy import Interval, compute_wilson_interval
from sigmeta.stats.survival import (
    compute_kaplan_meier_band,
    estimate_kaplan_meier,
    evaluate_step_function,
)
from sigmeta.utils.arrays import Floats


def estimate_risk_interval(y: Floats, time: float) -> Interval:
    """Return the Kaplan-Meier risk by `time`, or NaN if follow-up ends earlier.

    The limits are Greenwood's on the log(-log) scale, or Wilson's for a risk of 0 or 1.
    """
    times, curve = estimate_kaplan_meier(y)
    index = np.searchsorted(times, time, "right") - 1
    survival = curve[index] if index >= 0 else 1.0
    if survival and times[-1] < time:
        return Interval()
    if survival in (0, 1):
        return compute_wilson_interval(1 - survival, np.sum((y[:, 0] >= time) | (y[:, 1] == 1)))
    return Interval(survival, *compute_kaplan_meier_band(y)[:, index]).complement


def compute_censoring_weights(y: Floats, time: float) -> Floats:
    """Return inverse probability of censoring weights, (patients,), which sum to 1.

    A patient censored before `time` has weight 0. Follow-up must reach `time`.
    """
    times, curve = estimate_kaplan_meier(y)
    time_index = np.searchsorted(times, y[:, 0])
    has_event = (y[:, 1] == 1) & (y[:, 0] <= time)
    is_event_free = ~has_event & (y[:, 0] >= time)
    event_weights = -np.diff(curve, prepend=1) / np.bincount(time_index, y[:, 1]).clip(1)
    survival = evaluate_step_function(times, curve, np.array([time]))[0]
    return has_event * event_weights[time_index] + is_event_free * survival / max(
        is_event_free.sum(), 1
    )
