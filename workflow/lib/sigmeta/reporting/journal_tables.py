"""Tables in a journal's layout: cohort characteristics, comparators by cohort and Cox models."""

import pandas as pd

from sigmeta.evaluation.cox_tables import GLOBAL_TERM
from sigmeta.evaluation.summary import Scores
from sigmeta.utils import display_labels

_COUNT_LABELS = {
    "role": "Role",
    "samples_in_file": "Samples in the file",
    "not_in_sheet": "Excluded: not in the sample sheet",
    "no_values": "Excluded: no expression values",
    "excluded": "Excluded: by the study's criteria",
    "no_outcome": "Excluded: no outcome",
    "training_patient": "Excluded: patient in training",
    "not_scored": "Excluded: not scored",
    "samples": "Samples analysed",
    "test_samples": "Test samples among them",
    "patients": "Patients",
}
_MIN_DISPLAYED_P = 0.001


def build_cohort_table(scores: Scores) -> pd.DataFrame:
    """Return the cohort summary with a column per cohort. Rows of zero counts are omitted."""
    summary = scores.cohort_summary
    summary = summary[:1] if len(summary) == 2 else summary  # one cohort needs no total
    counts, rows = summary["count"], {}
    for name, label in _COUNT_LABELS.items():
        if counts[name].any():
            rows[label] = counts[name].astype(str)

    def format_counts(values: pd.Series, total: str = "samples") -> pd.Series:
        percentages = (100 * values / counts[total]).map(" ({:.0f})".format, na_action="ignore")
        return values.astype(str) + percentages.fillna("").astype(str)

    for section, name, statistic in summary.columns.drop("count", level=0).tolist():
        values = summary[section, name, statistic]
        if (section, name) == ("outcome", "follow_up"):
            if statistic == "median":
                unit = summary[section, name, "unit"].iloc[0]
                label = "Median follow-up" + f", {unit}" * bool(unit)
                rows[label] = values.map(_format_number).replace("", "not reached")
        elif values.dtype.kind == "f":
            if statistic == "median":
                lower, upper = (summary[section, name, q].map(_format_number) for q in ("q1", "q3"))
                text = values.map(_format_number) + " (" + lower + " to " + upper + ")"
                rows[f"{name}, median (IQR)"] = text.where(values.notna(), "")
        elif (section, name) == ("outcome", "events"):
            rows["Patients with an event, n (%)"] = format_counts(values, "patients")
        elif section == "outcome":
            rows[f"{statistic}, n (%)"] = format_counts(values)
        elif statistic != "missing" or values.any():
            rows[f"{name}: {statistic}, n (%)"] = format_counts(values)
    table = pd.DataFrame(rows).set_axis(counts["cohort"].replace("all", "All cohorts")).T
    return table.reset_index(names="")


def build_comparator_table(scores: Scores) -> pd.DataFrame:
    """Return the primary metric and 95% CI of the primary method and each published signature.

    It has a row for each held-out evaluation and cohort, and none without published signatures.
    """
    published, metric = scores.tables.published_performance, scores.outcome.primary_metric
    if not len(published):
        return pd.DataFrame()
    table = pd.concat([scores.select_primary_rows(scores.tables.performance), published])
    table = table[table["evaluation"].isin(scores.scored_evaluations) & (table["cohort"] != "all")]
    text = _format_estimates(*(table[metric + suffix] for suffix in ("", "_low", "_high")))
    keys = ["evaluation", "cohort"]
    wide = table.assign(text=text).pivot(index=keys, columns="method", values="text")
    rows = scores.select_primary_rows(table).sort_values(
        "evaluation", key=lambda names: names.map(scores.scored_evaluations.index), kind="stable"
    )
    wide = wide.reindex(pd.MultiIndex.from_frame(rows[keys]), columns=table["method"].unique())
    labels = {
        "Evaluation": rows["evaluation"].map(display_labels.EVALUATIONS),
        "Cohort": rows["cohort"],
        "Samples": rows["n"],
    }
    parts = [pd.DataFrame(labels), wide]
    return pd.concat([part.reset_index(drop=True) for part in parts], axis=1)


def build_cox_table(scores: Scores) -> pd.DataFrame:
    """Return the primary method's Cox model over all cohorts, adjusted if any evaluation is.

    It is from the strongest such evaluation, and has each term's test of proportional hazards.
    Its `attrs` describe the model.
    """
    if not scores.cox_tables:
        return pd.DataFrame()
    coefficients, tests = (
        scores.select_primary_rows(scores.cox_tables[name]).query("cohort == 'all'")
        for name in ("cox_model", "proportional_hazards")
    )
    tests = tests[tests["evaluation"].isin(scores.scored_evaluations)]
    if not len(tests):
        return pd.DataFrame()
    tests = tests[tests["adjusted"] == tests["adjusted"].any()]
    evaluation = min(tests["evaluation"], key=scores.scored_evaluations.index)
    tests = tests[tests["evaluation"] == evaluation].rename(columns={"p": "test_p"})
    rows = tests.merge(coefficients, how="left")
    has_level = rows["level"].fillna("") != rows["reference"].fillna("")
    terms = rows["term"].where(
        ~has_level, rows["term"] + ": " + rows["level"] + " vs " + rows["reference"]
    )
    ratios = _format_estimates(rows["hazard_ratio"], rows["low"], rows["high"])
    is_global = rows["term"] == GLOBAL_TERM
    table = pd.DataFrame(
        {
            "Term": terms.mask(is_global, "Global"),
            "Hazard ratio (95% CI)": ratios.replace("", "not estimable").mask(is_global, ""),
            "p": rows["p"].map(_format_p_value),
            "Proportional hazards p": rows["test_p"]
            .map(_format_p_value)
            .mask(rows["term"].duplicated(), ""),
        }
    )
    table.attrs = {
        "evaluation": evaluation,
        "global_p": rows["test_p"][is_global].min(),
        **rows.loc[0, ["n", "events", "adjusted"]].to_dict(),
    }
    return table


def _format_estimates(estimates: pd.Series, lower: pd.Series, upper: pd.Series) -> pd.Series:
    texts = [
        "" if pd.isna(estimate) else f"{estimate:.2f} ({low:.2f} to {high:.2f})"
        for estimate, low, high in zip(estimates, lower, upper, strict=True)
    ]
    return pd.Series(texts, estimates.index)


def _format_number(value: float) -> str:
    if pd.isna(value):
        return ""
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _format_p_value(p: float) -> str:
    if pd.isna(p):
        return ""
    return f"<{_MIN_DISPLAYED_P}" if p < _MIN_DISPLAYED_P else f"{p:.3f}"
