"""Detection of columns that summarise a table's samples."""

from collections import Counter

import numpy as np
import pandas as pd

from sigmeta.utils.arrays import Floats
from sigmeta.utils.validation import MAX_LOG2_VALUE

_EDGE_COLUMN_COUNT = 6  # at each end of the table, which may be summaries
# A summary's relative residual SD is this many times below the samples' median, or below the limit.
_SUMMARY_ERROR_RATIO, _SUMMARY_ERROR_LIMIT = 2.5, 0.005
_BASELINE_COLUMN_COUNT = 9  # samples that are fitted for that median
_MIN_BASELINE_SERIES_SIZE = 4  # names with one pattern, from which they are taken as those samples
_MAX_RARE_PATTERN_COUNT = 2  # names with the pattern of a possible summary, such as mean1 and mean2
# Past these, the regression of one column on the others overfits, or is slow.
_MIN_GENES_PER_PREDICTOR, _MAX_PREDICTOR_COUNT = 3, 200
_MAX_WEIGHT_RATIO = 5  # of the largest regression weight to that of another predictor


def find_summary_columns(columns: dict[str, Floats], pattern_by_name: dict[str, str]) -> list[str]:
    """Return the columns that summarise other columns, such as a mean or a maximum.

    Candidates are near either end of the table and have a rare name pattern. Each of `columns` has
    the shape (n_genes,).
    """
    names, pattern_counts = list(columns), Counter(pattern_by_name[name] for name in columns)
    X = pd.DataFrame(columns).dropna()
    if X.max(axis=None) > MAX_LOG2_VALUE:
        # Normalise each gene, so that highly expressed genes do not dominate the fit.
        X = X.div(X.abs().mean(axis=1) + 1, axis=0)
    max_pattern_count = (
        _MAX_RARE_PATTERN_COUNT if max(pattern_counts.values()) > _MAX_RARE_PATTERN_COUNT else 1
    )
    candidates = [
        name
        for name in dict.fromkeys(names[:_EDGE_COLUMN_COUNT] + names[-_EDGE_COLUMN_COUNT:])
        if pattern_counts[pattern_by_name[name]] <= max_pattern_count
    ]
    basis = [name for name in names if name not in candidates]
    predictor_limit = min(len(X) / _MIN_GENES_PER_PREDICTOR, _MAX_PREDICTOR_COUNT)
    if not candidates or not 2 <= len(names) - 1 < predictor_limit:
        return []

    def fit_column(name: str) -> tuple[float, bool]:
        """Return the relative residual SD, and whether several columns predict `name`.

        A replicate is predicted by one column only.
        """
        others = X[[other for other in (basis if len(basis) > 1 else names) if other != name]]
        weights = np.linalg.lstsq(others, X[name])[0].clip(0)
        relative_error = np.std(X[name] - others @ weights) / (X[name].std() + 1e-300)
        return relative_error, np.sum(weights > weights.max() / _MAX_WEIGHT_RATIO) > 1

    median_error = (
        np.median([fit_column(name)[0] for name in basis[:_BASELINE_COLUMN_COUNT]])
        if max(pattern_counts.values()) >= _MIN_BASELINE_SERIES_SIZE
        else 0.0
    )
    summary_names = []
    for name in candidates:
        relative_error, has_several_predictors = fit_column(name)
        is_extremum = len(basis) > 1 and any(
            X[name].equals(extremum) for extremum in (X[basis].min(axis=1), X[basis].max(axis=1))
        )
        if has_several_predictors and (
            is_extremum
            or relative_error < max(median_error / _SUMMARY_ERROR_RATIO, _SUMMARY_ERROR_LIMIT)
        ):
            summary_names.append(name)
    return summary_names
