"""Paths that the workflow uses, relative to the working directory."""

from pathlib import Path

DOWNLOAD_DIRECTORY = Path("resources/downloads")
STATE_DIRECTORY = Path(".snakemake/sigmeta")  # lost together with Snakemake's own metadata
REPORT_NAME = "report.html"
OUTDATED_REPORT_NAME = "outdated_report.html"
SUMMARY_TEXT_PATH = "work/summary.txt"  # relative to a study's result directory
SYNTHETIC_PATTERNS = {
    "expression": "results/synthetic/{name}_series_matrix.txt.gz",
    "annotation": "results/synthetic/{name}.annot.gz",
}
DATASET_PATTERNS = {
    "expression": "resources/datasets/{name}/expression.tsv",
    "samples": "resources/datasets/{name}/samples.tsv",
}


def get_study_directory(study_name: str) -> Path:
    """Return the directory of a study's published results."""
    return Path("results", study_name)


def get_result_directory(work_file: Path) -> Path:
    """Return the directory whose `work` subdirectory contains `work_file`."""
    return Path(*work_file.parts[: work_file.parts.index("work", 2)])
