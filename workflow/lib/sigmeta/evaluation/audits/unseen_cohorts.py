"""The audit "Failing cohorts": discrimination and class calls in each unseen cohort."""

import pandas as pd
from scipy.special import bdtr

from sigmeta.evaluation.audits.study import audit_failing_cohorts
from sigmeta.evaluation.estimates import UNSEEN
from sigmeta.evaluation.findings import Finding
from sigmeta.evaluation.operating_points import has_operating_point
from sigmeta.evaluation.tables import ResultTables
from sigmeta.outcomes import Outcome
from sigmeta.outcomes.classes import ClassOutcome
from sigmeta.utils import display_labels
from sigmeta.utils.text import format_count

_AUDIT = "Failing cohorts"
_MIN_RECALL = 0.5  # fraction of a class's samples; below it, most calls are wrong
_ADEQUATE_RECALL = 0.7  # the null hypothesis of the one-sided binomial test
_ALPHA = 0.05  # the test's false positive rate, for each class of each cohort
_MIN_SKILL = 0.2  # fraction of the distance from chance to 1, which is an AUC of 0.6


def audit_unseen_cohorts(tables: ResultTables, method: str, outcome: Outcome) -> Finding:
    """Warn of unseen cohorts in which `method` fails, and pass only if it works in all of them.

    A poor result that is not statistically significant makes the audit not applied.
    """
    performance, predictions = (
        table[(table["method"] == method) & table["evaluation"].isin(UNSEEN)]
        for table in (tables.performance, tables.predictions)
    )
    discrimination = audit_failing_cohorts(performance, outcome)
    recalls = _count_correct_calls(predictions, outcome)
    low_recalls = recalls[recalls["correct"] < _MIN_RECALL * recalls["total"]]
    p_values = bdtr(low_recalls["correct"], low_recalls["total"], _ADEQUATE_RECALL)
    warnings = [discrimination.text] if discrimination.is_warning else []
    advice = [discrimination.advice] if discrimination.is_warning else []
    if len(failed := low_recalls[p_values < _ALPHA]):
        warnings.append(f"Correctly classified: only {_format_recalls(failed)}.")
        advice.append("The cut-off may not transfer: recalibrate it with `sigmeta anchor`.")
    if warnings:
        return Finding(_AUDIT, True, " ".join(warnings), advice=" ".join(advice))

    metric, metric_name = outcome.primary_metric, display_labels.METRICS[outcome.primary_metric]
    cohorts = performance.query("cohort != 'all'").set_index("cohort").dropna(subset=metric)
    poor_metrics = cohorts[metric][
        cohorts[metric] < outcome.chance + _MIN_SKILL * (1 - outcome.chance)
    ]
    poor_results = [f"{metric_name} {value:.2f} in {name}" for name, value in poor_metrics.items()]
    if len(low_recalls):
        poor_results.append(f"correct classification of {_format_recalls(low_recalls)}")
    if poor_results:
        return Finding.report_not_applied(
            _AUDIT,
            "These results are poor, but the cohorts are too small, or the signature is too weak "
            f"elsewhere, to show that one cohort fails: {'; '.join(poor_results)}.",
        )
    if not discrimination.is_applied:
        return discrimination
    text = (
        f"In {len(cohorts)} unseen cohorts ({format_count(cohorts['n'].sum(), 'sample')}), the "
        f"lowest {metric_name} is {cohorts[metric].min():.2f} ({cohorts[metric].idxmin()})."
    )
    if len(recalls):
        lowest = recalls.iloc[[(recalls["correct"] / recalls["total"]).argmin()]]
        text += f" The lowest rate of correct classification is {_format_recalls(lowest)}."
    return Finding(_AUDIT, False, f"{text} {discrimination.text}")


def _count_correct_calls(predictions: pd.DataFrame, outcome: Outcome) -> pd.DataFrame:
    """Return the counts `correct` and `total` by cohort and label; empty without classes.

    It is also empty under an operating point, which trades one class's recall for the other's.
    `audit_operating_point` tests the stated rate.
    """
    if not isinstance(outcome, ClassOutcome) or has_operating_point(outcome):
        return pd.DataFrame(columns=["correct", "total"], dtype=int)
    calls = predictions[predictions["called"]]
    is_correct = calls["predicted"] == calls["label"]
    return is_correct.groupby([calls["cohort"], calls["label"]]).agg(correct="sum", total="size")


def _format_recalls(recalls: pd.DataFrame) -> str:
    return "; ".join(
        f"{correct} of {format_count(total, f"'{label}' sample")} in {cohort} "
        f"({correct / total:.2f})"
        for (cohort, label), correct, total in recalls.itertuples()
    )
