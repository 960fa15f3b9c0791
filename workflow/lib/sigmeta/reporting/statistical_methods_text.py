"""The sentences of a methods paragraph on how held-out predictions were evaluated."""

from collections.abc import Iterator

from sigmeta.evaluation.summary import Scores
from sigmeta.outcomes import Continuous, MulticlassOutcome, Survival
from sigmeta.stats.meta_analysis import PRIOR_COHORT_COUNT
from sigmeta.utils.display_labels import format_conjunction, format_horizon

_METRIC_DEFINITIONS = {
    "auc": "the area under the ROC curve (AUC), with Newcombe's 95% confidence interval (CI)",
    "concordance": "the concordance index (C-index), with a 95% confidence interval (CI) from each "
    "patient's influence",
    "correlation": "the correlation of predicted and observed values, with Fisher's 95% confidence "
    "interval (CI)",
}


def describe_statistical_methods(scores: Scores) -> Iterator[str]:
    """Yield a sentence for each statistic that `scores` has rows of."""
    if scores.primary_evaluation:
        yield from _describe_discrimination(scores)
    tables = {
        name: rows
        for name, table in (scores.outcome_tables | scores.cox_tables).items()
        if len(rows := scores.select_primary_rows(table))
    }
    is_survival = isinstance(scores.outcome, Survival)
    is_continuous = isinstance(scores.outcome, Continuous)
    if "operating_points" in tables:
        yield (
            "Sensitivity and specificity were estimated with Wilson intervals at the model's "
            "cut-off, and at fixed points of the ROC curve with intervals that add the cut-off's "
            "error. Predictive values followed by Bayes' rule."
        ) + (
            " Pooled rates are unweighted means over cohorts, with MOVER intervals that include "
            "the variance between cohorts." * (tables["operating_points"]["cohort"].nunique() > 2)
        )
    if "cox_model" in tables:
        yield (
            "Hazard ratios per standard deviation of the score were estimated by Cox regression "
            "with Efron's method for ties, stratified by cohort"
            + ", with and without adjustment for the covariates in patients with complete data"
            * bool(tables["cox_model"]["adjusted"].any())
            + ". Proportional hazards were assessed by the Grambsch\N{EN DASH}Therneau test."
        )
    if "risk_groups" in tables:
        yield (
            "Kaplan\N{EN DASH}Meier curves were drawn for a median split of each cohort, compared "
            "by the log-rank test, and for the model's high- and low-risk groups."
        )
        if tables["risk_groups"]["n_indeterminate"].any():
            yield (
                "A patient's group was indeterminate if a shift between cohorts could have "
                "reversed it, or if the score did not predict survival in the tuning folds."
            )
    if "horizons" in tables:
        times = tables["horizons"].drop_duplicates("time")[["time", "unit"]].to_numpy()
        yield (
            "Uno's time-dependent AUC and absolute risks, from the training patients' baseline "
            f"hazard, were evaluated at {format_conjunction([format_horizon(*t) for t in times])}."
        )
    if "calibration" in tables:
        yield (
            "Calibration was assessed within cohorts by its intercept and slope"
            + " and the Brier score" * (not is_continuous)
            + ", weighted by the inverse probability of censoring" * is_survival
            + ", after converting probabilities to each cohort's class prevalence"
            * (not is_survival and not is_continuous)
            + "."
        )
    if "decision_curve" in tables:
        yield "Net benefit was assessed by decision curve analysis."
    if "prediction_intervals" in tables:
        yield (
            f"Each patient's predicted {'risk' if is_survival else 'value'} had a 95% interval "
            "that allows for a shift between cohorts, and its coverage was measured on held-out "
            "samples."
        )


def _describe_discrimination(scores: Scores) -> Iterator[str]:
    outcome, link = scores.outcome, scores.outcome.link
    yield (
        "The primary metric, measured within each cohort, was "
        f"{_METRIC_DEFINITIONS[outcome.primary_metric]}"
        + ", averaged over each class against the rest" * isinstance(outcome, MulticlassOutcome)
        + "."
    )
    if (scores.estimates["cohorts"] > 1).any():
        yield (
            f"Cohorts were pooled by random-effects meta-analysis on the {link.name} scale. The "
            "between-cohort variance was the DerSimonian\N{EN DASH}Laird estimate, shrunk toward "
            f"a prior standard deviation of {link.prior_sd:g} with the weight of "
            f"{PRIOR_COHORT_COUNT} cohorts."
        )
    if scores.estimates["next_low"].notna().any():
        yield (
            "The 95% prediction interval for a new cohort includes this variance and the median "
            "cohort's sampling variance."
        )
