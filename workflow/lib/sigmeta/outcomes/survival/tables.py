"""Hazard ratios, risk groups and metrics at fixed times, from one row for each patient."""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from sigmeta.stats.absolute_risk import compute_censoring_weights, estimate_risk_interval
from sigmeta.stats.cox import MAX_STANDARD_ERROR
from sigmeta.stats.metrics import Z_95, compute_auc_interval
from sigmeta.stats.survival import compute_dynamic_auc, fit_cox_model, mask_above_median
from sigmeta.utils.arrays import Floats, Mask

RISK_GROUPS = ("low", "indeterminate", "high")
# Values of the column `risk` in hazard_ratios.tsv.
MEDIAN_TERM, RISK_GROUP_TERM = "above the median", "high against low risk group"
_INTERVAL_SUFFIXES = ("", "_low", "_high")


def tabulate_hazard_ratios(
    patients: pd.DataFrame, y: Floats, adjusters: pd.DataFrame
) -> pd.DataFrame:
    """Tabulate hazard ratios by cohort, and for `all` stratified by cohort.

    `adjusters` is NaN where a cohort has no covariates.
    """
    terms = {
        "each standard deviation": standardise_risks(patients),
        MEDIAN_TERM: mask_above_median(y, patients["risk"].to_numpy()) * 1.0,
        RISK_GROUP_TERM: patients["risk_group"].map({"low": 0, "high": 1}).to_numpy(float),
    }
    covariate_sets = {False: np.empty((len(y), 0))}
    if adjusters.shape[1]:
        covariate_sets[True] = adjusters.to_numpy(float)
    rows = []
    for cohort, cohort_mask in get_cohort_masks(patients).items():
        for term, values in terms.items():
            for adjusted, columns in covariate_sets.items():
                mask = cohort_mask & np.isfinite(values) & np.isfinite(columns).all(axis=1)
                if y[mask, 1].any():
                    effect, error = _fit_first_coefficient(
                        np.column_stack([values, columns])[mask], y[mask]
                    )
                    ratios = np.exp(effect + Z_95 * error * np.array([0, -1, 1]))
                    counts = mask.sum(), int(y[mask, 1].sum())
                    p = 2 * ndtr(-abs(effect / error))
                    rows.append((cohort, term, adjusted, *counts, *ratios, p))
    names = ["cohort", "risk", "adjusted", "n", "events", "hazard_ratio", "low", "high", "p"]
    return pd.DataFrame(rows, columns=names)


def _fit_first_coefficient(X: Floats, y: Floats) -> tuple[float, float]:
    effect, error = fit_cox_model(X - X.mean(axis=0), y)
    return (effect[0], error[0]) if 0 < error[0] < MAX_STANDARD_ERROR else (np.nan, np.nan)


def tabulate_risk_groups(patients: pd.DataFrame, y: Floats) -> pd.DataFrame:
    """Count the patients and events in each `risk_group`, by cohort and for `all`."""
    members = {name: (patients["risk_group"] == name).to_numpy() for name in RISK_GROUPS}
    return pd.DataFrame(
        {"cohort": cohort, "n": mask.sum()}
        | {f"n_{name}": (mask & member).sum() for name, member in members.items()}
        | {f"events_{name}": int(y[mask & member, 1].sum()) for name, member in members.items()}
        for cohort, mask in get_cohort_masks(patients).items()
    )


def tabulate_horizons(
    patients: pd.DataFrame, y: Floats, columns: dict[float, str], unit: str | None
) -> pd.DataFrame:
    """Tabulate the time-dependent AUC and predicted and observed risk, by cohort and time.

    The limits of `predicted` are the means of the patients' own limits.
    """
    rows, risk = [], patients["risk"].to_numpy()
    for cohort, mask in get_cohort_masks(patients).items():
        for time, column in columns.items() if cohort != "all" else []:
            area = _estimate_dynamic_auc(y[mask], risk[mask], time)
            predicted = [patients[column + end][mask].mean() for end in _INTERVAL_SUFFIXES]
            keys = cohort, time, unit or "", (y[mask, 0] > time).sum()
            rows.append((*keys, *area, *predicted, *estimate_risk_interval(y[mask], time)))
    names = [name + end for name in ("auc", "predicted", "observed") for end in _INTERVAL_SUFFIXES]
    return pd.DataFrame(rows, columns=["cohort", "time", "unit", "at_risk", *names])


def _estimate_dynamic_auc(y: Floats, risk: Floats, time: float) -> tuple[float, float, float]:
    """Return Uno's AUC, and Newcombe's 95% limits for the effective number of weighted cases."""
    if np.isnan(area := compute_dynamic_auc(y, risk, time)):
        return np.nan, np.nan, np.nan
    weights = compute_censoring_weights(y, time)[(y[:, 0] <= time) & (y[:, 1] == 1)]
    case_count = round(weights.sum() ** 2 / (weights @ weights))
    return area, *compute_auc_interval(area, case_count, int(np.sum(y[:, 0] > time)))


def standardise_risks(patients: pd.DataFrame) -> Floats:
    """Return `risk` as z-scores within each cohort, and 0 in a cohort where it is constant."""
    risk = patients["risk"].groupby(patients["cohort"])
    deviations = (patients["risk"] - risk.transform("mean")) / risk.transform("std")
    return deviations.where(risk.transform("nunique") > 1, 0).to_numpy()


def get_cohort_masks(patients: pd.DataFrame) -> dict[str, Mask]:
    """Return each cohort's row mask, and under `all` one that has each patient's first row."""
    names, is_first = patients["cohort"].to_numpy(), ~patients["patient"].duplicated().to_numpy()
    return {name: names == name for name in dict.fromkeys(names)} | {"all": is_first}
