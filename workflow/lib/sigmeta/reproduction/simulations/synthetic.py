"""The example's synthetic cohorts, written as GEO files so that they are read like real ones."""

import gzip
from dataclasses import dataclass

import numpy as np
import pandas as pd

from sigmeta.stats.folds import derive_seed
from sigmeta.utils.arrays import Floats, Ints
from sigmeta.utils.files import PathLike, write_file_atomically

GENES = np.array([f"SYN{number:04}" for number in range(1, 3001)])
CAUSAL_GENES = GENES[:20]  # in disease, odd numbers are upregulated and even ones downregulated
_LATENT_FACTOR_COUNT = 12


@dataclass(frozen=True)
class _CohortSpec:
    healthy_count: int
    diseased_count: int
    label_field: str
    class_labels: tuple[str, str]
    is_linear: bool = False
    is_paired: bool = False


_COHORT_SPECS = {
    "north": _CohortSpec(30, 30, "disease state", ("healthy", "disease"), is_linear=True),
    "south": _CohortSpec(24, 24, "tissue", ("adjacent normal", "lesion"), is_paired=True),
    "east": _CohortSpec(20, 32, "diagnosis", ("Control", "Case")),
    "west": _CohortSpec(32, 12, "disease state", ("healthy", "disease")),
}


def write_cohort(name: str, matrix: PathLike, annotation: PathLike) -> None:
    """Write the synthetic cohort `name` as a GEO series matrix and annotation file."""
    spec, rng = _COHORT_SPECS[name], np.random.default_rng(derive_seed(0, name))
    y = np.repeat([0, 1], [spec.healthy_count, spec.diseased_count])
    patient_indices = (
        np.tile(np.arange(spec.healthy_count), 2) if spec.is_paired else np.arange(len(y))
    )

    # Each platform misses some genes, measures others twice, and has probes for no gene.
    measured_genes = np.flatnonzero((rng.random(len(GENES)) < 0.93) | np.isin(GENES, CAUSAL_GENES))
    probe_genes = rng.permutation(np.append(measured_genes, rng.choice(measured_genes, 700)))
    symbols = np.where(
        (rng.random(len(probe_genes)) < 0.02) & (probe_genes >= len(CAUSAL_GENES)),
        "",
        GENES[probe_genes],
    )
    probes = [f"{name}_{number}_at" for number in range(len(probe_genes))]

    baseline_levels, variation = _simulate_expression(y, patient_indices, rng)
    shift, scale = rng.normal(0.5, 0.4, len(probe_genes)), rng.lognormal(0, 0.2, len(probe_genes))
    values = (
        baseline_levels[probe_genes]
        + shift
        + scale * variation[:, probe_genes]
        + rng.normal(0, 0.15, (len(y), len(probe_genes)))
    )
    samples = [f"{name}{number + 1:02}" for number in range(len(y))]
    table = pd.DataFrame((2**values if spec.is_linear else values).T, probes, samples)

    def format_line(key: str, cells: list[str]) -> str:
        return "\t".join([f"!{key}", *(f'"{cell}"' for cell in cells)]) + "\n"

    _write_gzip(
        matrix,
        format_line("Series_title", [f"Synthetic cohort {name}"])
        + format_line("Sample_title", [f"synthetic sample {sample}" for sample in samples])
        + format_line("Sample_geo_accession", samples)
        + format_line(
            "Sample_characteristics_ch1", [f"{spec.label_field}: {spec.class_labels[k]}" for k in y]
        )
        + format_line(
            "Sample_characteristics_ch1", [f"patient: {number + 1}" for number in patient_indices]
        )
        + "!series_matrix_table_begin\n"
        + table.to_csv(sep="\t", index_label="ID_REF", float_format="%.5g", lineterminator="\n")
        + "!series_matrix_table_end\n",
    )
    rows = "".join(f"{probe}\t{symbol}\n" for probe, symbol in zip(probes, symbols, strict=True))
    _write_gzip(
        annotation,
        f"^Annotation\n!Annotation_platform_title = Synthetic platform {name}\n"
        f"!platform_table_begin\nID\tGene symbol\n{rows}!platform_table_end\n",
    )


def _simulate_expression(
    y: Ints, patient_indices: Ints, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return the baseline gene levels, shared by all cohorts, and per-sample deviations."""
    shared_rng = np.random.default_rng(0)
    baseline_levels, loadings = (
        shared_rng.normal(8, 1.8, len(GENES)),
        shared_rng.normal(0, 0.08, (_LATENT_FACTOR_COUNT, len(GENES))),
    )
    effect = np.zeros(len(GENES))
    effect[: len(CAUSAL_GENES)] = np.resize([1, -1], len(CAUSAL_GENES)) * np.linspace(
        0.75, 0.35, len(CAUSAL_GENES)
    )
    severity = y + rng.normal(0, 0.25, len(y))
    patient_effects = rng.normal(0, 0.2, (len(y), len(GENES)))[patient_indices]
    noise = rng.normal(size=(len(y), _LATENT_FACTOR_COUNT)) @ loadings + rng.normal(
        0, 0.35, patient_effects.shape
    )
    return baseline_levels, np.outer(severity, effect) + patient_effects + noise


def _write_gzip(path: PathLike, text: str) -> None:
    with write_file_atomically(path) as temporary_path:
        temporary_path.write_bytes(gzip.compress(text.encode(), compresslevel=1, mtime=0))
