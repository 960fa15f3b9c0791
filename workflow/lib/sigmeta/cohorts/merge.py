"""Merging of cohorts into a study: its common genes and its patient IDs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from sigmeta.cohorts.cohort import Cohort
from sigmeta.cohorts.gene_sets import GeneSets, match_gene_sets, read_gene_list
from sigmeta.cohorts.genes import detect_id_kind
from sigmeta.cohorts.sex import infer_sex
from sigmeta.cohorts.study import PatientLinkage, Study
from sigmeta.cohorts.tcga import list_barcode_prefixes
from sigmeta.config.cohort import CohortConfig
from sigmeta.outcomes import Outcome
from sigmeta.utils.arrays import Mask, mask_known_names
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import format_count, format_list, normalise_value

# A targeted panel is below both limits. The fraction is of the largest cohort's gene count.
_MAX_PANEL_GENE_COUNT, _MAX_PANEL_GENE_FRACTION = 2000, 1 / 3
_MAX_MISSING_FRACTION = 0.5  # of a cohort's samples, for a gene to count as measured
# Of the smallest cohort's genes. IDs of different types can coincide, as a few probe numbers and
# Entrez IDs do.
_MIN_COMMON_GENE_FRACTION = 0.01


def merge_cohorts(
    cohorts: Sequence[Cohort],
    entries: list[CohortConfig],
    outcome: Outcome,
    gene_sets: GeneSets | None = None,
    genes: list[str] | None = None,
    *,
    has_global_patient_ids: bool = False,
) -> Study:
    """Merge `cohorts` on `genes`, or on the common genes of the non-panel training cohorts.

    `resolve_allowed_genes` restricts the genes later, after duplicate detection has used all of
    them. A patient ID is local to its cohort's origin, unless it is a TCGA barcode or
    `has_global_patient_ids` is set.
    """
    training = _select_training_cohorts(cohorts, entries)
    panels = _find_panel_cohorts(training)
    genes = genes or _find_common_genes([c for c in training if c.name not in panels])
    gene_sets = match_gene_sets(gene_sets or {}, genes)
    if gene_sets and not set(genes) & {gene for members in gene_sets.values() for gene in members}:
        raise InputError(
            "No gene of the study's `gene_sets` is among its genes, such as "
            f"{format_list(genes[:3])}. Give the cohorts an `annotation` with gene symbols, or "
            "remove `gene_sets`."
        )
    columns = pd.Index(genes)
    training_names = {cohort.name for cohort in training}
    sheets = [
        cohort.samples.drop(columns="split").assign(
            cohort=cohort.name,
            origin=cohort.origin,
            patient_source=cohort.samples.get("patient_source", ""),
            sample=cohort.samples.index,
            patient=("" if has_global_patient_ids else f"{cohort.origin}/")
            + cohort.samples["patient"],
            role=cohort.samples["split"] if cohort.name in training_names else "validation",
        )
        for cohort in cohorts
    ]
    samples = outcome.harmonise_samples(pd.concat(sheets, ignore_index=True))
    for name in ("origin", "patient"):
        samples[name] = samples[name].groupby(samples[name].map(normalise_value)).transform("first")
    local_ids = [name for cohort in cohorts for name in cohort.samples["patient"]]
    samples["patient"] = _merge_tcga_patients(samples, local_ids)
    # Python's `patients` are one namespace, and each origin's `patient_field` is another.
    scopes = pd.Series("global", samples.index) if has_global_patient_ids else samples["origin"]
    is_declared = samples.pop("patient_source") != ""
    return Study(
        X=np.vstack([c.expression.reindex(columns=columns).to_numpy(float) for c in cohorts]),
        genes=np.array(genes),
        samples=samples,
        fields=pd.concat([cohort.fields for cohort in cohorts], ignore_index=True).fillna(""),
        outcome=outcome,
        linkage=PatientLinkage(scopes.where(is_declared, "")),
        gene_sets=gene_sets,
        notes={cohort.name: cohort.notes for cohort in cohorts},
        exclusion_counts={cohort.name: cohort.exclusion_counts for cohort in cohorts},
        low_count_masks={
            c.name: ~c.expressed.reindex(columns=genes, fill_value=True).to_numpy(bool)
            for c in training
            if c.expressed is not None
        },
        stated_scales=frozenset(cohort.name for cohort in cohorts if cohort.scale_stated),
        outcome_fields={
            name: entry.outcome_fields for entry in entries for name in entry.cohort_names
        },
        sex=pd.concat([infer_sex(cohort.expression) for cohort in cohorts], ignore_index=True),
    )


def _merge_tcga_patients(samples: pd.DataFrame, local_ids: list[str]) -> pd.Series:
    """Return `patient`, replaced by the TCGA patient where a sample or local ID is a barcode."""
    patients = samples["patient"]
    barcodes = pd.Series(
        [
            next(reversed(list_barcode_prefixes(sample) + list_barcode_prefixes(local_id)), None)
            for sample, local_id in zip(samples["sample"], local_ids, strict=True)
        ],
        dtype=str,
    )
    # Only training rows rename a training patient, since the names determine the folds.
    is_training = samples["role"] == "train"
    barcodes = barcodes.where(is_training | ~patients.isin(patients[is_training]))
    return barcodes.groupby(patients).transform("first").fillna(patients)


def resolve_allowed_genes(
    study: Study, cohorts: Sequence[Cohort], entries: list[CohortConfig], gene_source: str | None
) -> Mask:
    """Return a mask of the study's genes that are in every training cohort and in `gene_source`.

    `gene_source` is the study's `genes` key: a cohort name, the path of a gene list, or None.
    """
    training = _select_training_cohorts(cohorts, entries)
    if (panels := _find_panel_cohorts(training)) and not gene_source:
        name, gene_count = next(iter(panels.items()))
        raise InputError(
            f"Training cohort '{name}' has only {format_count(gene_count, 'gene')}, so the "
            "signature could use no others. If they were picked for this outcome, every estimate "
            f"would be too high. Give it `role: validation`, or set `genes: {name}` on the study."
        )
    allowed = mask_known_names(study.genes, _find_common_genes(training))
    if not gene_source:
        return allowed
    names = {name for e in entries if e.name == gene_source for name in e.cohort_names} | {
        gene_source
    }
    gene_lists = [_find_measured_genes(cohort) for cohort in cohorts if cohort.name in names]
    for gene_list in gene_lists or [
        pd.Index(read_gene_list(Path(gene_source).expanduser(), study.genes))
    ]:
        allowed &= mask_known_names(study.genes, gene_list)
        if not allowed.any():
            raise InputError(
                f"`genes`: {gene_source} has names such as {format_list(gene_list[:3])}, and none "
                "is among the training cohorts' common genes, such as "
                f"{format_list(study.genes[:3])}. Use the same type of gene ID in both."
            )
    return allowed


def find_overlapping_genes(cohorts: Sequence[Cohort]) -> list[str]:
    """Return the genes on which to merge `cohorts` that need no gene in common to all.

    These are the non-panel cohorts' common genes or, failing that, the widest cohort's genes.
    Raise an InputError if a cohort shares too few genes with the widest.
    """
    panels = _find_panel_cohorts(cohorts)
    widest = max(cohorts, key=lambda cohort: cohort.expression.shape[1])
    try:
        genes = _find_common_genes([cohort for cohort in cohorts if cohort.name not in panels])
        unchecked = [cohort for cohort in cohorts if cohort.name in panels]
    except InputError:
        genes, unchecked = sorted(widest.expression.columns), list(cohorts)
    for cohort in unchecked:
        _find_common_genes([widest, cohort])
    return genes


def _select_training_cohorts(
    cohorts: Sequence[Cohort], entries: list[CohortConfig]
) -> list[Cohort]:
    names = {name for entry in entries if entry.role == "train" for name in entry.cohort_names}
    return [cohort for cohort in cohorts if cohort.name in names]


def _find_measured_genes(cohort: Cohort) -> pd.Index:
    """Return the genes with values in at least half the samples; a table may list many more."""
    return cohort.expression.columns[
        np.isnan(cohort.expression.to_numpy()).mean(axis=0) <= _MAX_MISSING_FRACTION
    ]


def _find_panel_cohorts(training: Sequence[Cohort]) -> dict[str, int]:
    """Return the gene count of each cohort that is a targeted panel, by cohort name."""
    gene_counts = {cohort.name: len(_find_measured_genes(cohort)) for cohort in training}
    limit = min(
        _MAX_PANEL_GENE_COUNT, _MAX_PANEL_GENE_FRACTION * max(gene_counts.values(), default=0)
    )
    return {name: gene_count for name, gene_count in gene_counts.items() if gene_count < limit}


def _find_common_genes(cohorts: Sequence[Cohort]) -> list[str]:
    common = set.intersection(*(set(cohort.expression.columns.tolist()) for cohort in cohorts))
    if len(common) > _MIN_COMMON_GENE_FRACTION * min(
        cohort.expression.shape[1] for cohort in cohorts
    ):
        return sorted(common)
    examples = "".join(
        f"\n  {cohort.name}: {detect_id_kind(cohort.expression.columns) or 'names'} such as "
        f"{format_list(cohort.expression.columns[:3])}"
        for cohort in cohorts
    )
    raise InputError(
        f"The training cohorts have {f'only {len(common)}' if common else 'no'} genes in common. "
        f"Their rows have:{examples}\n"
        "Give each cohort that lacks gene symbols an `annotation` that maps its IDs to them."
    )
