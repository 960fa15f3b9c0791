"""Detection of the scale of expression values, and their per-sample conversion to log2."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sigmeta.cohorts.genes import aggregate_by_gene, detect_id_kind
from sigmeta.config.cohort import ScaleName
from sigmeta.formats.dataset import Dataset
from sigmeta.utils.arrays import Floats
from sigmeta.utils.errors import InputError
from sigmeta.utils.files import PathLike
from sigmeta.utils.text import format_list
from sigmeta.utils.validation import MAX_LOG2_VALUE

EXPRESSION_THRESHOLD = 1.0
"""One count per million, as log2(CPM + 1)."""

_MAX_CT_VALUE = 50
_MAX_SAMPLED_VALUE_COUNT = 500_000
# Bounds on the median sample's 99.9th percentile of log abundances. In the benchmark's cohorts it
# is 9.8 to 17 in log2, which is 2.9 to 5.1 in log10 and 6.8 to 11.8 in natural logs.
_MIN_LOG10_PERCENTILE, _MAX_LOG10_PERCENTILE, _MIN_LOG2_PERCENTILE = 2.5, 6.5, 9.5
# A smaller panel may lack highly expressed genes, so its percentile does not show the base.
_MIN_ROWS_FOR_LOG10, _MIN_ROWS_FOR_LN = 50, 2000
_MAX_RATIO_MEDIAN_FRACTION = 0.1  # of that percentile; log ratios and z-scores centre on 0
FLOOR_BY_SCALE = {"linear": 1.0, "ratio": 2.0**-10}
LOG2_FACTOR_BY_SCALE = {
    "log": 1.0,
    "log2": 1.0,
    "log10": np.log2(10),
    "ln": np.log2(np.e),
    "ct": -1.0,
}
_NOTE_BY_FACTOR = {1.0: " They were left as they are.", -1.0: " Their sign was changed."}
_SCALE_LABELS = {"ratio": "linear ratios", "counts": "linear RNA-seq counts", "ct": "qPCR cycles"}
# Ct values: bounds on the 2nd percentile and on the median, in cycles.
_MIN_CT_LOW_PERCENTILE, _MIN_CT_MEDIAN, _MAX_CT_MEDIAN = 8, 17, 41
_MIN_COUNT_INTEGER_FRACTION = 0.6  # of the positive values, in a table that has zeros
# Linear ratios have almost no zeros, a median near 1, and a high 99.9th percentile.
_MAX_RATIO_ZERO_FRACTION, _MIN_RATIO_MEDIAN, _MAX_RATIO_MEDIAN = 0.001, 0.8, 1.25
_MIN_RATIO_UPPER_PERCENTILE = 5
# A sample is on another scale if its 99.9th percentile is this many times lower than the median
# sample's (in a linear table), or higher than MAX_LOG2_VALUE (in any other).
_LINEAR_OUTLIER_RATIO, _LOG_OUTLIER_RATIO = 10, 5


@dataclass(frozen=True)
class DetectedScale:
    """A detected scale, with the `evidence` for it as a clause.

    `upper_percentiles` has each sample's 99.9th percentile, which is robust to outliers.
    """

    kind: ScaleName
    evidence: str
    upper_percentiles: pd.Series

    def __str__(self) -> str:
        return f"{_SCALE_LABELS.get(self.kind, self.kind)}, because {self.evidence}"


def detect_scale(dataset: Dataset) -> DetectedScale:
    """Infer whether the values are Ct values, counts, linear intensities, ratios or logs.

    Negative values do not imply logs: background-corrected intensities have them too.
    """
    values = dataset.values.to_numpy()
    upper_percentiles = pd.Series(map(_compute_upper_percentile, values), dataset.values.index)
    upper_percentile = upper_percentiles.median()
    sampled_rows = np.flatnonzero(upper_percentiles.notna())[
        :: 1 + values.size // _MAX_SAMPLED_VALUE_COUNT
    ]
    finite = values[sampled_rows][np.isfinite(values[sampled_rows])]
    minimum, median, maximum = np.quantile(finite, [0, 0.5, 1])
    zero_fraction, positive = np.mean(finite == 0), finite[finite > 0]
    integer_fraction = np.mean(positive == np.round(positive)) if positive.size else 0
    percentile_evidence = f"a typical sample's top values are near {upper_percentile:,.5g}"

    if (
        np.quantile(finite, 0.02) >= _MIN_CT_LOW_PERCENTILE
        and _MIN_CT_MEDIAN < median < _MAX_CT_MEDIAN
        and maximum <= _MAX_CT_VALUE
    ):
        return DetectedScale(
            "ct", f"they lie between {minimum:.3g} and {maximum:.3g}", upper_percentiles
        )
    # Estimated counts have fractions where reads are shared between genes.
    if (
        minimum >= 0
        and maximum > MAX_LOG2_VALUE
        and not _is_array(dataset)
        and integer_fraction >= (_MIN_COUNT_INTEGER_FRACTION if zero_fraction else 1)
    ):
        return DetectedScale(
            "counts",
            f"none is negative and {integer_fraction:.0%} are whole numbers",
            upper_percentiles,
        )
    if upper_percentile > MAX_LOG2_VALUE:
        return DetectedScale(
            "linear",
            f"{percentile_evidence}, and logs stay under {MAX_LOG2_VALUE}",
            upper_percentiles,
        )
    if (
        minimum >= 0
        and zero_fraction < _MAX_RATIO_ZERO_FRACTION
        and _MIN_RATIO_MEDIAN < median < _MAX_RATIO_MEDIAN
        and upper_percentile > _MIN_RATIO_UPPER_PERCENTILE
    ):
        return DetectedScale(
            "ratio",
            f"none is negative, their median is {median:.3g} and {percentile_evidence}",
            upper_percentiles,
        )
    return DetectedScale(
        "log",
        f"{percentile_evidence}, and intensities or counts would pass {MAX_LOG2_VALUE}",
        upper_percentiles,
    )


def convert_to_log2(
    dataset: Dataset,
    samples: pd.Index,
    genes: Sequence[str | None],
    explicit_scale: ScaleName | None = None,
    floor: float | None = None,
) -> tuple[pd.DataFrame, ScaleName, str]:
    """Return the log2 values of `samples` by gene, the original scale, and a note.

    `genes` has a gene or None per column of `dataset.values`. Linear values below `floor` are
    raised to it. The scale is detected from the whole file, so a sample's values do not depend on
    which others are selected. Each probe measures its whole gene, so probes are averaged after the
    log. RNA-seq rows partition a gene's reads, so they are summed before it.
    """
    detected = detect_scale(dataset)
    kind = explicit_scale or detected.kind
    note = f"The values are {detected}."
    if explicit_scale:
        note = (
            f"`scale: {explicit_scale}` is set; without it the values would be read as {detected}."
        )
    rows = dataset.values.to_numpy()
    values = np.array([rows[row_index] for row_index in dataset.values.index.get_indexer(samples)])
    values[np.isinf(values)] = np.nan
    if not explicit_scale and kind == "ct":
        raise InputError(
            f"{dataset.path}: the values look like {detected}. A higher Ct value means lower "
            "expression, so set `scale: ct` if they are Ct values, and otherwise `scale: log` "
            "(--scale on the command line)."
        )
    if not explicit_scale and kind == "log":
        check_log_base(dataset.values, dataset.path)
    if not explicit_scale and kind != "counts":
        _check_one_scale(detected, samples, dataset)

    table, is_sequencing = (
        pd.DataFrame(values, samples, copy=False),
        _is_sequencing_data(dataset, kind, values),
    )
    if kind == "counts":
        if (values < 0).any():
            raise InputError(
                f"{dataset.path} has negative values, so they are not counts. Set another `scale`."
            )
        library_sizes = np.nansum(values, axis=1, keepdims=True).clip(min=1)
        table = np.log2(aggregate_by_gene(table, genes, "sum") * (1e6 / library_sizes) + 1)
        note += " They became log2(counts per million + 1)."
    elif kind in FLOOR_BY_SCALE:
        floor, table = (
            floor or FLOOR_BY_SCALE[kind],
            aggregate_by_gene(table, genes, "sum") if is_sequencing else table,
        )
        floored_fraction = np.mean(table.to_numpy() < floor)
        table = np.log2(np.maximum(table, floor))
        note += (
            f" Those under {floor:g} ({floored_fraction:.2%}) were raised to it, and then log2 was "
            "taken."
        )
    else:
        table = table * LOG2_FACTOR_BY_SCALE[kind] if LOG2_FACTOR_BY_SCALE[kind] != 1 else table
        table = _sum_in_linear_space(table, genes) if is_sequencing else table
        note += _NOTE_BY_FACTOR.get(LOG2_FACTOR_BY_SCALE[kind], " They became log2.")
    if len(set(mapped_genes := list(filter(None, genes)))) < len(mapped_genes):
        aggregation = (
            "summed before the log, as reads" if is_sequencing else "averaged after the log"
        )
        note += f" A gene's rows were {aggregation}."
    return table if is_sequencing else aggregate_by_gene(table, genes, "mean"), kind, note


def check_log_base(
    values: pd.DataFrame, path: PathLike, min_row_count: int = _MIN_ROWS_FOR_LOG10
) -> None:
    """Raise if log abundances are too low for log2. The base of log ratios is not detectable.

    `min_row_count` is the number of genes or probes from which log10 is suspected.
    """
    subset = values.iloc[:: 1 + values.size // _MAX_SAMPLED_VALUE_COUNT].to_numpy()
    finite = subset[np.isfinite(subset)]
    if not finite.size or (row_count := np.isfinite(subset).any(axis=0).sum()) < min_row_count:
        return
    upper_percentile = np.nanmedian([_compute_upper_percentile(sample) for sample in subset])
    is_abundance = (
        finite.min() >= 0 or np.median(finite) > _MAX_RATIO_MEDIAN_FRACTION * upper_percentile
    )
    max_percentile = (
        _MIN_LOG2_PERCENTILE if row_count >= _MIN_ROWS_FOR_LN else _MAX_LOG10_PERCENTILE
    )
    if is_abundance and _MIN_LOG10_PERCENTILE < upper_percentile < max_percentile:
        raise InputError(
            f"{path}: the log base is ambiguous. A sample's highest values are near "
            f"{upper_percentile:.3g}; expected {_MIN_LOG2_PERCENTILE:g} or more in log2. Set "
            "`scale: log10`, `scale: ln` or `scale: log2` (--scale on the command line): fold "
            "changes, assays and anchored models depend on it."
        )


def _is_array(dataset: Dataset) -> bool:
    return dataset.assay == "array" or "probe" in (detect_id_kind(dataset.values.columns) or "")


def _is_sequencing_data(dataset: Dataset, kind: ScaleName, values: Floats) -> bool:
    if kind in ("counts", "ct", "ratio") or _is_array(dataset):
        return kind == "counts"
    if dataset.assay == "sequencing" or "Ensembl" in (detect_id_kind(dataset.values.columns) or ""):
        return True
    # Genes with no reads share a sample's lowest value: zero, or the log of a pseudo-count.
    sampled_values = values[:: 1 + values.size // _MAX_SAMPLED_VALUE_COUNT]
    minima = np.fmin.reduce(sampled_values, axis=1, keepdims=True)
    tie_counts = np.sum((sampled_values == minima) & (minima <= 0), axis=1)
    has_tied_minima = np.median(tie_counts) > max(1, values.shape[1] / 200)
    return bool(
        has_tied_minima
        or (len(sampled_values) > 1 and np.all(minima == minima[0]) and minima[0] <= 0)
    )


def _sum_in_linear_space(table: pd.DataFrame, genes: Sequence[str | None]) -> pd.DataFrame:
    """Return log2 of each gene's summed reads, counting the pseudo-count only once."""
    result, names = aggregate_by_gene(table, genes, "mean"), pd.Index(genes, dtype=str)
    if (is_repeated := names.duplicated(keep=False) & names.notna()).any():
        minima = table.min(axis=1)
        pseudo_counts = np.exp2(minima).where(minima <= 0, 0)
        reads = aggregate_by_gene(
            np.exp2(table.loc[:, is_repeated]).sub(pseudo_counts, axis=0), names[is_repeated], "sum"
        )
        result[reads.columns] = np.log2(reads.add(pseudo_counts, axis=0))
    return result


def _compute_upper_percentile(sample: NDArray[np.float64]) -> float:
    values = np.ascontiguousarray(sample)
    finite = values[np.isfinite(values)]
    return float(np.quantile(finite, 0.999)) if finite.size else np.nan


def _check_one_scale(scale: DetectedScale, samples: pd.Index, dataset: Dataset) -> None:
    upper_percentiles = scale.upper_percentiles[samples]
    if scale.kind == "linear":
        is_outlier = (upper_percentiles < MAX_LOG2_VALUE) & (
            _LINEAR_OUTLIER_RATIO * upper_percentiles < scale.upper_percentiles.median()
        )
    else:
        is_outlier = upper_percentiles > _LOG_OUTLIER_RATIO * MAX_LOG2_VALUE
    if is_outlier.any():
        raise InputError(
            f"{dataset.path} mixes scales. Its values are {scale}, but those of "
            f"{format_list(samples[is_outlier])} are near "
            f"{upper_percentiles[is_outlier].iloc[0]:,.5g}. Put all samples on one scale, leave "
            "these out with `ignore`, or set `scale` if they do share one."
        )
