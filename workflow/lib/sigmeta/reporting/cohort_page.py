"""The report of a saved model on one cohort, and its output directory."""

import re
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sigmeta.config.cohort import CohortConfig, Sources
from sigmeta.config.load import validate_section
from sigmeta.config.outcome import OutcomeConfig
from sigmeta.evaluation.external_validation import TRAINING_SAMPLES_AUDIT, score_cohort
from sigmeta.evaluation.summary import Scores
from sigmeta.formats.write import write_result_tables
from sigmeta.inference.reading import get_outcome_keys, load_cohort_for_model
from sigmeta.model.serialisation import load_model
from sigmeta.outcomes import Outcome
from sigmeta.reporting.figures.selection import select_outcome_figures
from sigmeta.reporting.fonts import collect_missing_characters
from sigmeta.reporting.methods_text import build_cohort_methods_paragraph
from sigmeta.reporting.page_context import build_template_context
from sigmeta.reporting.page_tables import build_overview_table
from sigmeta.reporting.pages import render_template
from sigmeta.reporting.summary_text import format_gene_count
from sigmeta.reporting.warning_findings import format_warning
from sigmeta.sources.fetch import fetch_cohort
from sigmeta.utils.errors import InputError
from sigmeta.utils.files import compute_sha256, write_file_atomically, write_text
from sigmeta.utils.overwrite import read_manifest, require_replaceable, write_manifest

# The options that apply only to an outcome with this column.
_COLUMN_BY_KEY = {
    "time_field": "time",
    "time_unit": "time",
    "event_field": "event",
    "value_field": "value",
}
_MANIFEST_NAME = ".sigmeta-files"  # the digest and name of each file that an evaluation wrote


def write_evaluation(
    path: Path, keys: dict[str, Any], output_directory: Path, force: bool
) -> list[str]:
    """Score the model at `path` on the cohort configured by `keys`, and write the report.

    Return the summary sentence and warnings. `force` allows overwriting unrelated files.
    """
    if output_directory.exists() and not output_directory.is_dir():
        raise InputError(f"--output {output_directory} is a file. Name a directory.")
    model = load_model(path)
    entry = _build_cohort_config(keys, model.outcome)
    files = fetch_cohort(entry, Sources(offline=True), output_directory, model.collapse)
    cohort = load_cohort_for_model(model, entry, files, keys["expression"])
    scores = score_cohort(model, path.stem, cohort, entry)
    with TemporaryDirectory() as staging_directory:
        summary_lines = _write_report_files(scores, path, Path(staging_directory))
        _replace_generated_files(
            Path(staging_directory), output_directory, [path, *files.paths], force
        )
    return summary_lines


def _build_cohort_config(keys: dict[str, Any], outcome: Outcome) -> CohortConfig:
    for key, column in _COLUMN_BY_KEY.items():
        if key in keys and column not in outcome.truth_columns:
            option = "--" + key.replace("_", "-")
            raise InputError(f"The model is for {outcome.title}. Remove {option}.")
    stem = re.sub(r"(\.[a-z]+)+$", "", Path(keys["expression"]).name)
    name = re.sub(r"[^\w.-]+", "_", stem).lstrip("._-")[:80]
    raw_config = {
        **get_outcome_keys(outcome),
        **keys,
        "name": "cohort" if name in ("", "all") else name,
    }
    entry = validate_section(CohortConfig, raw_config | {"role": "validation"}, "the options")
    try:
        OutcomeConfig(outcome.kind, outcome.stratum_names).check_cohort(entry)
    except ValueError as error:
        raise InputError(f"The model is for {outcome.title}, and {error}") from None
    return entry


@collect_missing_characters()
def _write_report_files(scores: Scores, path: Path, output_directory: Path) -> list[str]:
    write_result_tables(scores.files, output_directory)
    for name, figure_spec in select_outcome_figures(scores.outcome).items():
        if scores.primary_evaluation and scores.has_calls and figure_spec.section != "signature":
            figure_spec.draw(scores, output_directory / "figures" / name)
    audit = next(finding for finding in scores.findings if finding.audit == TRAINING_SAMPLES_AUDIT)
    may_overlap = not audit.is_applied
    if may_overlap:  # a warning in the report, although audits.tsv has it as not applied
        warning = replace(audit, is_warning=True)
        scores = replace(scores, findings=[warning if f is audit else f for f in scores.findings])
    subject = f"The model ({format_gene_count(len(scores.model.signature))})"
    overview = build_overview_table(scores, [(scores.primary_method, scores.estimates)])
    context = build_template_context(scores, subject, [output_directory / "figures"], may_overlap)
    page = render_template(
        "cohort.html",
        **context,
        title=f"{scores.primary_method} on {scores.samples['cohort'].iloc[0]}: "
        f"{scores.outcome.title}",
        overview_table=overview.drop(columns="Evaluation") if may_overlap else overview,
        methods_paragraph=build_cohort_methods_paragraph(scores, may_overlap),
        provenance=f"sigmeta {version('sigmeta')} applied {path.name} (SHA-256 "
        f"{compute_sha256(path)}), "
        f"which was trained on {', '.join(scores.model.cohorts)}. Nothing was refitted.",
    )
    write_text(page, output_directory / "report.html")
    return [context["primary_result"], *map(format_warning, context["warnings"])]


def _replace_generated_files(
    staging_directory: Path, output_directory: Path, inputs: list[Path], force: bool
) -> None:
    """Copy staged files to `output_directory`, and delete stale outputs.

    Without `force`, only unmodified files from an earlier evaluation are replaced.
    """
    manifest_path = output_directory / _MANIFEST_NAME
    previous_digests = read_manifest(manifest_path)
    sources = {
        str(source.relative_to(staging_directory)): source
        for source in sorted(staging_directory.rglob("*.*"))
    }

    def is_previous_output(path: Path) -> bool:
        digest = previous_digests.get(str(path.relative_to(output_directory)))
        return path.is_file() and compute_sha256(path) == digest

    for name in sources:
        require_replaceable(output_directory / name, inputs, force, is_previous_output)
    for name in previous_digests.keys() - sources.keys():
        if is_previous_output(output_directory / name):
            (output_directory / name).unlink()
    for name, source in sources.items():
        with write_file_atomically(output_directory / name) as partial:
            partial.write_bytes(source.read_bytes())
    write_manifest({name: compute_sha256(path) for name, path in sources.items()}, manifest_path)
