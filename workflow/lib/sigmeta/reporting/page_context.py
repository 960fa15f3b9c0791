"""The template context that the study report and the cohort report share."""

from pathlib import Path
from typing import Any

from sigmeta.evaluation.summary import Scores
from sigmeta.reporting.figures.selection import select_outcome_figures
from sigmeta.reporting.journal_tables import build_cohort_table, build_cox_table
from sigmeta.reporting.page_tables import build_outcome_tables, build_performance_tables
from sigmeta.reporting.summary_text import describe_performance, describe_primary_result
from sigmeta.reporting.warning_findings import collect_checks
from sigmeta.utils import display_labels

# Characters of all warnings' texts on the first screen, and the limits for one text.
_TOTAL_WARNING_LENGTH, _MIN_WARNING_LENGTH, _MAX_WARNING_LENGTH = 1200, 130, 330


def build_template_context(
    scores: Scores, subject: str, figure_directories: list[Path], may_overlap: bool = False
) -> dict[str, Any]:
    """Return the context of sections.html, except `overview_table` and `methods_paragraph`.

    `subject` names the model. If `may_overlap`, the samples are not known to be independent of
    training, and the page does not claim that they are.
    """
    checks = collect_checks(scores)
    warnings = [finding for finding in checks if finding.is_warning]
    descriptions = display_labels.EVALUATION_DESCRIPTIONS
    if may_overlap:
        descriptions = descriptions | {"validation": "A cohort scored by the saved model."}
    length = _TOTAL_WARNING_LENGTH // max(len(warnings), 1)
    return {
        "summary": scores,
        "labels": display_labels,
        "evaluation_descriptions": descriptions,
        "metric": display_labels.METRICS[scores.outcome.primary_metric],
        "primary_result": describe_primary_result(scores, subject, may_overlap),
        "checks": checks,
        "warnings": warnings,
        "max_warning_length": min(max(length, _MIN_WARNING_LENGTH), _MAX_WARNING_LENGTH),
        "performance_text": describe_performance(scores),
        "performance_tables": build_performance_tables(scores),
        "outcome_tables": build_outcome_tables(scores),
        "cohort_table": build_cohort_table(scores),
        "cox_table": build_cox_table(scores),
        "figures": {
            path.stem: path for directory in figure_directories for path in directory.glob("*.png")
        },
        "figure_specs": select_outcome_figures(scores.outcome),
    }
