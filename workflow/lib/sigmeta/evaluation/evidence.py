"""The permutation test's summary."""

import pandas as pd

from sigmeta.outcomes.base import OutcomeEvaluator
from sigmeta.stats.metrics import compute_permutation_p_value


def summarise_permutation_test(
    observed: pd.DataFrame, nulls: list[pd.DataFrame], outcome: OutcomeEvaluator
) -> pd.DataFrame:
    """Return p values of the `observed` cross-validated metrics against the `nulls`."""
    rows = []
    actual = observed.query("evaluation == 'cv' and cohort == 'all'").set_index("method")
    for method, null in pd.concat(nulls).groupby("method", sort=False) if nulls else []:
        for metric in outcome.permutation_metrics:
            value, null_values = (
                actual.loc[method].get(metric),
                null.get(metric, pd.Series()).dropna(),
            )
            if pd.isna(value) or null_values.empty:
                continue
            rows.append(
                (
                    method,
                    metric,
                    value,
                    len(null_values),
                    null_values.mean(),
                    compute_permutation_p_value(value, null_values),
                )
            )
    return pd.DataFrame(
        rows, columns=["method", "metric", "observed", "permutations", "permuted_mean", "p"]
    )
