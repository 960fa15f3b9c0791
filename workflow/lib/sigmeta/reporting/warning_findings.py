"""The warnings of a report: those about the primary estimate, and those from the audits."""

from collections.abc import Iterator

from sigmeta.evaluation.estimates import UNSEEN
from sigmeta.evaluation.findings import Finding
from sigmeta.evaluation.operating_points import has_operating_point
from sigmeta.evaluation.summary import Scores
from sigmeta.outcomes import get_sample_strata
from sigmeta.reporting.journal_tables import build_cox_table
from sigmeta.utils.display_labels import METRICS, format_conjunction
from sigmeta.utils.text import format_count

_MIN_PATIENTS_PER_STRATUM = 10
_MAX_ACCURACY_DEFICIT = 0.2  # the AUC minus the balanced accuracy
_PROPORTIONAL_HAZARDS_ALPHA = 0.01  # of one test: the global one of the report's Cox model


def collect_checks(scores: Scores) -> list[Finding]:
    """Return the warnings about the primary estimate, followed by every audit's finding."""
    warnings = [
        *(_check_estimate(scores, evaluation) if (evaluation := scores.primary_evaluation) else []),
        *_check_unseen_cohorts(scores),
        *_check_proportional_hazards(scores),
    ]
    return warnings + scores.findings


def format_warning(finding: Finding) -> str:
    """Return the unabbreviated warning on one line."""
    return f"{finding.audit}. {finding.message}"


def _check_estimate(scores: Scores, evaluation: str) -> Iterator[Finding]:
    chance, estimate = scores.outcome.chance, scores.get_estimate(evaluation)
    pooled = scores.select_primary_rows(scores.tables.performance, evaluation).iloc[-1]
    scored = scores.select_primary_rows(scores.tables.predictions, evaluation)
    cohorts = format_conjunction([*scored["cohort"].unique()])
    accuracy = pooled.get("balanced_accuracy", 1)
    if estimate["high"] < chance:
        text = f"The signature is worse than chance in {cohorts}: it ranks samples in reverse."
        advice = "Check each cohort's label rules, and the direction of its expression values."
        yield Finding("Discrimination", True, text, advice=advice)
    elif estimate["low"] <= chance:
        text = (
            f"The 95% CI includes {chance:g}, so the signature may be no better than chance in "
            f"{cohorts}."
        )
        advice = "Do not report it as predictive without more samples."
        yield Finding("Discrimination", True, text, advice=advice)
    elif accuracy < estimate["estimate"] - _MAX_ACCURACY_DEFICIT and not has_operating_point(
        scores.outcome
    ):
        text = f"Balanced accuracy is only {accuracy:.2f}, far below the AUC, in {cohorts}."
        advice = "Use the scores to rank samples, or recalibrate with `sigmeta anchor`."
        yield Finding("Classification", True, text, advice=advice)
    if len(names := scored["cohort"][scored["genes"] == 0].unique()):
        text = (
            f"A fit that scored {format_conjunction([*names])} selected no genes, so all its "
            "samples have one score."
        )
        advice = "Add training samples, or lower any fixed penalty."
        yield Finding("Empty signature", True, text, advice=advice)
    counts = scored["patient"].groupby(get_sample_strata(scores.outcome, scored)).nunique()
    counts = counts[counts.index.isin(scores.outcome.required_strata)]
    if counts.min() < _MIN_PATIENTS_PER_STRATUM:
        text = (
            f"The estimate includes only {format_count(counts.min(), 'patient')} in the group "
            f"'{counts.idxmin()}', from {cohorts}."
        )
        yield Finding("Few held-out patients", True, text, advice="Validate on a larger cohort.")


def _check_unseen_cohorts(scores: Scores) -> Iterator[Finding]:
    metric = scores.outcome.primary_metric
    rows = scores.select_primary_rows(scores.tables.performance)
    rows = rows[rows["evaluation"].isin(UNSEEN) & (rows["n"] > 0) & (rows["cohort"] != "all")]
    if names := [*rows["cohort"][rows[metric].isna()]]:
        text = (
            f"The estimate excludes {format_conjunction(names)}, where the outcome varies too "
            f"little to measure the {METRICS[metric]}."
        )
        advice = "Check the outcome there, and report the exclusion."
        yield Finding("Undefined metric", True, text, advice=advice)
    elif scores.primary_evaluation not in UNSEEN:
        text = "No unseen cohort was scored, and performance in a new cohort is usually lower."
        advice = "Add a cohort with `role: validation`, or run `sigmeta evaluate` on one."
        yield Finding("No external validation", True, text, advice=advice)


def _check_proportional_hazards(scores: Scores) -> Iterator[Finding]:
    model = build_cox_table(scores).attrs
    if model and model["global_p"] < _PROPORTIONAL_HAZARDS_ALPHA:
        scored = scores.select_primary_rows(scores.tables.predictions, model["evaluation"])
        text = (
            f"The Cox model's global test rejects proportional hazards (p = {model['global_p']:.1g}"
            f", at a level of {_PROPORTIONAL_HAZARDS_ALPHA}) in "
            f"{format_conjunction([*scored['cohort'].unique()])}."
        )
        advice = "Report hazard ratios as averages over follow-up, with the time-dependent AUC."
        yield Finding("Proportional hazards", True, text, advice=advice)
