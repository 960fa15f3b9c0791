"""Display labels and captions for the identifiers in result tables."""

lazy import pandas as pd

EVALUATIONS = {
    "unseen": "All unseen cohorts",
    "validation": "Validation cohorts",
    "leave_one_cohort_out": "Leave-one-cohort-out",
    "test": "Test set",
    "cv": "Cross-validation",
    "training": "Training set (optimistic)",
}
EVALUATION_DESCRIPTIONS = {
    "validation": "Cohorts that had no part in training, scored by the final model.",
    "leave_one_cohort_out": "Each cohort is scored by a model developed on the other cohorts.",
    "test": "Patients held out from the training cohorts, scored by the final model.",
    "cv": "Each fold of patients is scored by a model developed on the other folds. This is "
    "internal validation, and usually overstates performance in a new cohort.",
    "training": "Apparent performance of the final model on its training samples. Do not report "
    "it as an estimate of performance.",
}
VIEWS = {
    "before": "Before merging",
    "zscore": "Z-score",
    "combat": "ComBat",
    "xpn": "XPN",
    "mrs": "Median rank scores",
    "dwd": "DWD",
    "quantile": "Quantile",
}
FOLLOW_UP_CAPTIONS = {
    "enrichment": (
        "Gene set over-representation",
        "Each bar gives the number of a set's measured genes that are in the signature, and the "
        "fold enrichment.",
    ),
    "alterations": (
        "Genomic alterations",
        "Each column is a patient. Percentages count only the patients in whom that gene was "
        "profiled.",
    ),
    "survival": (
        "Survival by gene",
        "Patients are split at each gene's median. A hazard ratio (HR) above 1 means a higher "
        "hazard in the high-expression group.",
    ),
    "grade": ("Association with grade", "A positive tau means that expression rises with grade."),
    "subgroup": (
        "Subgroup analysis",
        "The optimistic error is measured on the samples that selected the genes. Report the "
        "other, which repeats the selection in every split.",
    ),
}
TABLE_CAPTIONS = {
    "hazard_ratios": (
        "Hazard ratios",
        "Cox models of the held-out risk score, with each patient counted once. The rows for all "
        "cohorts are stratified by cohort, and adjusted rows include the study's covariates.",
    ),
    "horizons": (
        "Time-dependent AUC and absolute risk",
        "Predicted is the mean absolute risk by that time, and observed is the Kaplan\N{EN DASH}"
        "Meier estimate. Parentheses hold 95% intervals.",
    ),
    "risk_groups": ("Risk groups", "Held-out patients in the groups that the model assigns."),
    "operating_points": (
        "Sensitivity, specificity and predictive values",
        "At the model's cut-off, and at fixed rates on each cohort's ROC curve, with 95% CIs. "
        "Rows for all cohorts are unweighted means. The positive and negative predictive values "
        "(PPV, NPV) are at the prevalence shown.",
    ),
    "calibration": (
        "Calibration intercept and slope",
        "The ideal intercept is 0 and the ideal slope 1. Parentheses hold 95% CIs, and p tests "
        "the intercept. A cohort whose classes are perfectly separated has no slope, and is left "
        "out of the pooled slope.",
    ),
    "prediction_intervals": (
        "Coverage of patients' 95% intervals",
        "Coverage of the observed values, or for survival of each cohort's Kaplan\N{EN DASH}Meier "
        "risk.",
    ),
}
NOMINAL_P_VALUE_NOTE = (
    "These scores come from several fits that share training samples, so their p-values are "
    "nominal. Set `permutations` for a valid test."
)
METRICS = {"auc": "AUC", "concordance": "C-index", "correlation": "correlation"}


def format_horizon(time: float, unit: str | None) -> str:
    """Format `time` as "5 years", or as "time 5" without a `unit`."""
    return f"{time:g} {unit}" if unit else f"time {time:g}"


def format_conjunction(items: list[str]) -> str:
    """Format `items` as "a, b and c"."""
    return " and ".join([", ".join(items[:-1]), items[-1]]) if len(items) > 1 else "".join(items)


def format_cohort_label(samples: pd.DataFrame, cohort: str) -> str:
    """Return the figure label of `cohort`, with a suffix if it is a validation cohort."""
    roles = samples["role"][samples["cohort"] == cohort]
    return cohort + " (validation)" * bool((roles == "validation").all())
