"""Assembly of a study's HTML report and terminal summary."""

from pathlib import Path

import pandas as pd

from sigmeta.config.study import ASSAY_METHOD_KEY, StudyConfig
from sigmeta.evaluation.summary import Summary
from sigmeta.follow_up.result import FollowUpResult
from sigmeta.reporting.comparison_text import describe_comparisons, describe_support
from sigmeta.reporting.journal_tables import build_comparator_table
from sigmeta.reporting.meta_analysis_section import build_meta_analysis_context
from sigmeta.reporting.methods_text import (
    build_methods_paragraph,
    describe_sample_requirements,
    get_feature_unit,
)
from sigmeta.reporting.page_context import build_template_context
from sigmeta.reporting.page_tables import build_overview_table, format_display_table
from sigmeta.reporting.pages import render_template
from sigmeta.reporting.summary_text import (
    describe_data_origin,
    describe_primary_result,
    format_gene_count,
)
from sigmeta.reporting.warning_findings import collect_checks, format_warning

_MAX_DISPLAYED_ROWS = 50
_COVARIATE_MODEL_LABELS = {"clinical": "Covariates only", "combined": "Signature + covariates"}


def render_study_page(
    summary: Summary,
    figure_directories: list[Path],
    follow_ups: dict[str, tuple[FollowUpResult, Path]],
    config: StudyConfig,
    seed: int,
) -> str:
    """Render the study report as HTML. `follow_ups` maps names to (result, figure path)."""
    unit = get_feature_unit(config)
    return render_template(
        "study.html",
        **build_template_context(summary, _describe_model(summary, config), figure_directories),
        config=config,
        unit=unit,
        data_notices=describe_data_origin(config),
        overview_table=build_overview_table(summary, _collect_estimates(summary, config)),
        comparison_sentences=describe_comparisons(summary),
        comparison_support=describe_support(summary) if summary.primary_evaluation else "",
        comparison_table=_build_comparison_table(summary),
        comparator_table=build_comparator_table(summary),
        added_value_table=format_display_table(
            summary.select_primary_rows(summary.added_value)
            .drop(columns=["method", "measure", "cohort_names"])
            .rename(columns=_COVARIATE_MODEL_LABELS | {"genes": "Signature only"})
        ),
        permutation_table=format_display_table(summary.permutations),
        signature=_build_signature_table(summary),
        meta_analysis=build_meta_analysis_context(summary, unit),
        assay=format_display_table(summary.assay),
        follow_ups={
            name: (result, path, _format_follow_up_tables(result, summary.primary_method))
            for name, (result, path) in follow_ups.items()
        },
        methods_paragraph=build_methods_paragraph(summary, config, seed),
        sample_requirements=describe_sample_requirements(summary.model, config),
    )


def format_terminal_summary(summary: Summary, config: StudyConfig) -> str:
    """Return the report's notices, opening sentence and warnings, one on each line."""
    lines = [
        *(f"{title}. {text}" for title, text in describe_data_origin(config).items()),
        describe_primary_result(summary, _describe_model(summary, config)),
        *(f"Warning: {format_warning(f)}" for f in collect_checks(summary) if f.is_warning),
    ]
    return "\n".join(lines)


def _describe_model(summary: Summary, config: StudyConfig) -> str:
    gene_count = len(summary.select_primary_rows(summary.tables.signature))
    genes = format_gene_count(gene_count, get_feature_unit(config))
    return f"The signature ({config.methods[0].method.title}, {genes})"


def _collect_estimates(summary: Summary, config: StudyConfig) -> list[tuple[str, pd.DataFrame]]:
    """Return the label and the rows of `estimates` of each method and comparator."""
    labels = {entry.key: entry.label or entry.method.title for entry in config.methods}
    labels |= {ASSAY_METHOD_KEY: "Assay"} if config.assay else {}
    labels |= {name: f"{name} (published)" for name in summary.published}
    estimates = summary.estimates
    return [(label, estimates[estimates["method"] == key]) for key, label in labels.items()] + [
        (_COVARIATE_MODEL_LABELS[name], rows) for name, rows in summary.covariate_estimates.items()
    ]


def _build_comparison_table(summary: Summary) -> pd.DataFrame:
    names = {"method": "comparator", "against_estimate": "signature's estimate"}
    columns = ["method", "cohorts", "samples", "estimate", "against_estimate"]
    table = summary.comparison[[*columns, "difference", "low", "high"]]
    return format_display_table(table.rename(columns=names))


def _build_signature_table(summary: Summary) -> pd.DataFrame:
    signature = summary.select_primary_rows(summary.tables.signature)
    signature = summary.meta_analysis.append_fdr(signature.drop(columns=["method", "weight"]))
    selection = summary.select_primary_rows(summary.tables.selection).drop(columns="method")
    if len(selection):
        signature = signature.merge(selection, how="left").fillna({"share_of_splits": 0.0})
    return format_display_table(signature.dropna(axis=1, how="all"))


def _format_follow_up_tables(result: FollowUpResult, primary: str) -> dict[str, pd.DataFrame]:
    """Return a follow-up result's display tables, truncated to `_MAX_DISPLAYED_ROWS` rows."""
    primary_table = (
        result.table[result.table["method"] == primary].drop(columns="method")
        if "method" in result.table
        else result.table
    )
    tables = {
        name: table.query("overlap > 0") if "overlap" in table else table
        for name, table in ({"": primary_table} | result.extra_tables).items()
    }
    return {
        name: format_display_table(table.head(_MAX_DISPLAYED_ROWS))
        for name, table in tables.items()
        if len(table)
    }
