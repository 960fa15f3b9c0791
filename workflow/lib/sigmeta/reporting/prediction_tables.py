"""The report's short form of the outcome tables."""

import pandas as pd

from sigmeta.evaluation.operating_points import MODEL_CUTOFF
from sigmeta.outcomes.survival.tables import RISK_GROUPS


def summarise_outcome_table(name: str, table: pd.DataFrame) -> pd.DataFrame:
    """Return one evaluation's rows of the table `name`, with each estimate's 95% CI in its cell."""
    table = table.drop(columns=["method", "evaluation"])
    if name == "operating_points":
        # Every cohort at the model's cut-off, and the pooled ROC curve.
        table = table[(table["fixed"] == MODEL_CUTOFF) | (table["cohort"] == "all")]
        if table["cohort"].nunique() == 2:
            table = table[table["cohort"] == "all"]
        table = table.drop(columns="target")
    if name == "risk_groups":
        return table[["cohort", "n"]].assign(
            **{
                f"{group} risk (events)": table[f"n_{group}"].astype(str)
                + table[f"events_{group}"].map(" ({})".format).astype(str)
                for group in RISK_GROUPS
            }
        )
    for column in [column for column in table if f"{column}_low" in table]:
        limits = table.pop(f"{column}_low"), table.pop(f"{column}_high")
        table[column] = list(map(_format_estimate, table[column], *limits, strict=True))
    return table


def _format_estimate(estimate: float, low: float, high: float) -> str:
    if pd.isna(estimate):
        return ""
    return f"{estimate:.2f}" + f" ({low:.2f} to {high:.2f})" * bool(low < high)
