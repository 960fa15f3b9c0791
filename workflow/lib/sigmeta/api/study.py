"""Run a study on data frames, with the same engine as the workflow."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from sigmeta.cohorts.cohort import Cohort
from sigmeta.cohorts.non_expression.dataframe import resolve_frame_columns
from sigmeta.cohorts.published import parse_signature_weights
from sigmeta.config.load import validate_section
from sigmeta.config.study import StudyConfig
from sigmeta.evaluation.assembly import assemble_study
from sigmeta.evaluation.audits.study import audit_study
from sigmeta.evaluation.engine import Engine
from sigmeta.evaluation.held_out import score_final_split
from sigmeta.evaluation.permutations import run_permutations
from sigmeta.evaluation.splits import make_splits
from sigmeta.evaluation.summary import Summary, summarise_study
from sigmeta.evaluation.tables import collect_models
from sigmeta.formats.write import select_nonempty_tables
from sigmeta.inference.reading import get_outcome_keys
from sigmeta.model.predictor import Predictor
from sigmeta.outcomes import make_outcome
from sigmeta.outcomes.arguments import infer_outcome
from sigmeta.reporting.figures.estimates import draw_comparison
from sigmeta.reporting.figures.study import draw_figures
from sigmeta.reporting.provenance import attach_provenance
from sigmeta.reporting.study_page import render_study_page
from sigmeta.reporting.style import capture_figures
from sigmeta.utils.arrays import convert_group_names, normalise_patient_ids
from sigmeta.utils.errors import InputError
from sigmeta.utils.files import PathLike, write_text
from sigmeta.utils.text import format_list
from sigmeta.utils.validation import (
    align_argument_rows,
    align_cohort_labels,
    format_sample_names,
    validate_training_frame,
)

_WORKFLOW_ONLY_KEYS = {"collapse", "follow_up", "subgroup", "gene_sets"}


@dataclass(frozen=True, repr=False)
class StudyResults:
    """The result of `evaluate_cohorts`. Each dictionary's keys are the workflow's file names.

    Attributes
    ----------
    models : dict of str to Predictor
        The final models.
    tables : dict of str to DataFrame
        The result tables, such as "estimate". A table that would have no rows is absent.
    figures : dict of str to matplotlib.figure.Figure
        The figures, such as "roc". They are drawn on first access.
    """

    models: dict[str, Predictor]
    _summary: Summary
    _config: StudyConfig
    _seed: int

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The result tables, by file name without its suffix."""
        tables = select_nonempty_tables(self._summary.files)
        return {name: table.reset_index(drop=True) for name, table in tables.items()}

    @cached_property
    def figures(self) -> dict[str, Figure]:
        """The figures, by file name without its suffix."""
        with capture_figures() as figures:
            self._draw_figures(Path())
        return figures

    def write_report(self, path: PathLike) -> None:
        """Write the study's HTML report.

        Parameters
        ----------
        path : str or path-like
            The output file.
        """
        with TemporaryDirectory() as directory:
            self._draw_figures(Path(directory))
            page = render_study_page(self._summary, [Path(directory)], {}, self._config, self._seed)
        write_text(page, path)

    def _draw_figures(self, output_directory: Path) -> None:
        draw_figures(self._summary, output_directory)
        draw_comparison(self._summary, output_directory)

    def __repr__(self) -> str:
        return self._summary.estimates.round(3).to_string(index=False)


def evaluate_cohorts(
    X: pd.DataFrame,
    y: ArrayLike,
    cohorts: ArrayLike,
    *,
    classes: Sequence[Any] | None = None,
    patients: ArrayLike | None = None,
    validation: Sequence[str] | str | None = None,
    covariates: pd.DataFrame | None = None,
    signatures: Mapping[str, pd.DataFrame] | None = None,
    seed: int = 1,
    ignore: Sequence[str] | str = (),
    keep: Sequence[str] | str = (),
    **settings: Any,
) -> StudyResults:
    """Train a signature, and estimate its performance on a new cohort.

    A series or data frame passed as `y`, `cohorts`, `patients` or `covariates` is aligned with `X`
    by index, and an array by position.

    Parameters
    ----------
    X : DataFrame of shape (n_samples, n_genes)
        log2 expression values, with gene names as columns.
    y : array-like of shape (n_samples,) or (n_samples, 2)
        Class labels, numbers, or the columns time and event, as for `SignatureModel.fit`.
    cohorts : array-like of shape (n_samples,)
        Each sample's cohort.
    classes : sequence or None, default=None
        The classes in order; of two, the last is the positive one. None sorts the labels.
    patients : array-like of shape (n_samples,) or None, default=None
        Each sample's patient ID. An ID denotes the same patient in every cohort.
    validation : str, sequence of str or None, default=None
        The cohorts to exclude from training.
    covariates : DataFrame of shape (n_samples, n_covariates) or None, default=None
        Clinical variables, to model alone and together with the genes.
    signatures : mapping of str to DataFrame or None, default=None
        Published signatures to compare with, by name. Each has the columns of a signature file,
        such as `gene` and `weight`.
    seed : int, default=1
        The random seed.
    ignore : str or sequence of str, default=()
        Columns of `X` to drop, as under a cohort's `ignore` key.
    keep : str or sequence of str, default=()
        Columns of `X` that are genes, but would be rejected as possible clinical variables.
    **settings
        A study's config keys, such as `methods`, `max_genes`, `times` and `evaluation`.
        `collapse`, `follow_up`, `subgroup` and `gene_sets` require the workflow.

    Returns
    -------
    StudyResults
        Has the dictionaries `tables`, `figures` and `models`, and the method `write_report`.

    Raises
    ------
    InputError
        If the data or a setting is invalid.
    """
    X, boundary_columns = resolve_frame_columns(X, ignore, keep)
    X = validate_training_frame(X)
    signatures = {} if signatures is None else signatures
    if not isinstance(signatures, Mapping) or {*map(type, signatures.values())} - {pd.DataFrame}:
        raise InputError(
            "`signatures` must be a mapping from each name to a data frame with the columns `gene` "
            "and `weight`, such as {'published': table}."
        )
    row_arguments = {"y": y, "patients": patients, "covariates": covariates}
    y, patients, covariates = (align_argument_rows(*pair, X) for pair in row_arguments.items())
    cohorts = align_cohort_labels(cohorts, X)
    outcome, truth, class_labels = infer_outcome(y, classes)
    cohort_names, fields = (
        convert_group_names(cohorts, len(X)),
        pd.DataFrame(covariates, X.index if covariates is None else None),
    )
    validation_names = [] if validation is None else list(map(str, np.atleast_1d(validation)))
    if unknown := [name for name in validation_names if name not in cohort_names]:
        raise InputError(
            f"`validation` has {format_list(unknown)}, which `cohorts` does not. Choose from "
            f"{format_list(np.unique(cohort_names).tolist())}."
        )
    if unknown := sorted(_WORKFLOW_ONLY_KEYS & settings.keys()):
        raise InputError(
            f"`evaluate_cohorts` does not support {format_list(unknown)}, which only the workflow "
            "reads. Omit it, or use `sigmeta run`."
        )
    outcome_keys = get_outcome_keys(outcome)
    cohort_entries = [
        {
            "name": name,
            "expression": "X",
            "role": "validation" if name in validation_names else "train",
        }
        | outcome_keys
        for name in dict.fromkeys(cohort_names.tolist())
    ]
    raw_config = {
        "name": "study",
        "classes": class_labels.astype(str).tolist(),
        "cohorts": cohort_entries,
        "covariates": list(map(str, fields.columns)),
        "signatures": [f"{name}.tsv" for name in signatures],
    }
    config = validate_section(StudyConfig, raw_config | settings, "evaluate_cohorts")
    weights = {
        name: parse_signature_weights(table, outcome.coefficient_columns, name)
        for name, table in signatures.items()
    }
    default_ids = cohort_names + "/" + np.array(list(map(str, X.index)))
    patient_ids = normalise_patient_ids(patients, default_ids)
    is_declared = normalise_patient_ids(patients, np.full(len(X), "")) != ""
    samples = truth.assign(
        patient=patient_ids, patient_source=np.where(is_declared, "patients", "")
    )
    cohort_data = _split_cohorts(X, samples, fields, cohort_names)
    cohort_data = [replace(cohort, boundary_columns=boundary_columns) for cohort in cohort_data]
    return _run_study(cohort_data, config, weights, seed)


def _split_cohorts(
    X: pd.DataFrame, samples: pd.DataFrame, fields: pd.DataFrame, cohort_names: Any
) -> list[Cohort]:
    """Split the rows of `X`, `samples` and `fields` by cohort, in order of first appearance."""
    field_text = fields.astype(object).where(fields.notna(), "").astype(str).rename(columns=str)
    tables = [
        table.set_axis(format_sample_names(X.index))
        for table in (X, samples.assign(split="train"), field_text)
    ]
    cohorts = []
    for name in dict.fromkeys(cohort_names.tolist()):
        values, cohort_samples, cohort_fields = (table[cohort_names == name] for table in tables)
        if values.index.has_duplicates:
            repeated_names = values.index[values.index.duplicated()].unique().tolist()
            raise InputError(
                f"The index of `X` repeats {format_list(repeated_names)} in cohort '{name}'. "
                "Give each sample of a cohort a unique name."
            )
        values = values.astype(float).where(np.isfinite).dropna(axis=1, how="all")
        cohorts.append(Cohort(name, values, cohort_samples, cohort_fields, {}, name))
    return cohorts


def _run_study(
    cohorts: list[Cohort], config: StudyConfig, signatures: dict[str, pd.DataFrame], seed: int
) -> StudyResults:
    study, duplicates = assemble_study(
        cohorts,
        config.cohorts,
        make_outcome(config.outcome),
        config.genes,
        None,
        seed,
        config.covariates,
        signatures,
        has_global_patient_ids=True,
    )
    plan, engine = config.evaluation, Engine(study, config, seed, config.panel_sizes, config.assay)
    splits = make_splits(study, plan, seed)
    fits, embeddings = engine.fit_final_split(["before", *config.required_views])
    results = score_final_split(study, fits) + engine.evaluate_splits(splits[1:])
    permutation_numbers = range(1, plan.permutations + 1)
    null_tables = (
        [run_permutations(study, permutation_numbers, config, plan, seed)]
        if permutation_numbers
        else []
    )
    findings = audit_study(study, duplicates)
    summary = summarise_study(
        study,
        splits,
        results,
        null_tables,
        embeddings,
        findings,
        config.scored_method_keys,
        config.stand_in_for,
    )
    return StudyResults(attach_provenance(collect_models(results), summary), summary, config, seed)
