"""Checking a Python caller's frame of samples, and pairing other arguments with its rows."""

from typing import Any

import numpy as np
import pandas as pd

from sigmeta.utils.errors import InputError
from sigmeta.utils.text import format_list

MAX_LOG2_VALUE = 35  # log2; no instrument spans 2**35
_UPPER_QUANTILE = 0.999  # of a sample's values; compared with MAX_LOG2_VALUE


def align_cohort_labels(cohorts: Any, X: pd.DataFrame) -> Any:
    """Return `cohorts` in the order of the rows of `X`. Every sample must have one."""
    cohorts = align_argument_rows("cohorts", cohorts, X)
    if cohorts is None:
        raise InputError(f"`cohorts` is None. Pass a cohort name for each of X's {len(X)} samples.")
    if missing_count := np.count_nonzero(pd.isna(np.asarray(cohorts, object))):
        raise InputError(
            f"`cohorts` is missing for {missing_count} of {len(X)} samples. "
            "Pass a cohort name for each sample."
        )
    return cohorts


def align_argument_rows(name: str, values: Any, X: pd.DataFrame) -> Any:
    """Return `values`, the argument called `name`, in the order of the rows of `X`.

    A series or frame is paired by its index. Any other sequence is paired by position, as is one
    whose index shares no label with that of `X` if either is the default index, 0 to n - 1.
    """
    if values is None:
        return None
    if isinstance(values, str | dict) or len(values) != len(X):
        description = (
            f"is a {type(values).__name__}"
            if isinstance(values, str | dict)
            else f"has length {len(values)}"
        )
        raise InputError(
            f"`{name}` {description}, but must have a row for each of X's {len(X)} samples. "
            "Pass an array or series of that length, and check that X has samples as rows."
        )
    if not isinstance(values, pd.Series | pd.DataFrame) or values.index.equals(X.index):
        return values
    expected, actual = format_sample_names(X.index), format_sample_names(values.index)
    if actual.equals(expected):
        return values
    is_present = expected.isin(actual)
    if not is_present.any() and _is_positional(X.index, values.index):
        return values
    if not is_present.all():
        failure_reason = f"lacks X's rows {format_list(expected[~is_present])}"
    elif not expected.is_unique or values.index.equals(pd.RangeIndex(len(X))):
        failure_reason = "numbers its rows in another order than X"
    else:
        return values.iloc[actual.get_indexer(expected)]
    raise InputError(
        f"`{name}` {failure_reason}. Give it X's index, or pass an array in X's order."
    )


def _is_positional(first: pd.Index, second: pd.Index) -> bool:
    """Return whether an index only counts rows, and the other is not its numbers reordered."""
    # A slice or fold of a default index is still row numbers beside names that are not numbers.
    has_text_names = pd.isna(pd.to_numeric(format_sample_names(first), errors="coerce")).all()
    if has_text_names and pd.api.types.is_integer_dtype(second):
        return True
    default = pd.RangeIndex(len(first))
    if not first.equals(default) and not second.equals(default):
        return False
    names = format_sample_names(second if first.equals(default) else first)
    numbers = pd.Index(pd.to_numeric(names, errors="coerce"))
    return numbers.is_monotonic_increasing or not default.isin(numbers).all()


def format_sample_names(index: pd.Index) -> pd.Index:
    """Return `index` as text. The levels of a MultiIndex are joined by '/'."""
    if isinstance(index, pd.MultiIndex):
        return pd.Index(["/".join(map(str, levels)) for levels in index], dtype=str)
    return index.astype(str)


def validate_training_frame(X: pd.DataFrame) -> pd.DataFrame:
    """Return `validate_gene_columns(X)`, whose values must be numbers on a log scale."""
    X = validate_gene_columns(X).infer_objects()
    if len(text_columns := X.select_dtypes(exclude="number").columns):
        raise InputError(
            f"X has text in {format_list(text_columns)}, but every column must hold a gene's "
            "numeric values. Drop those columns, or move sample names to the index."
        )
    require_log_scale(X, "X")
    return X


def require_log_scale(X: pd.DataFrame, subject: str) -> None:
    """Raise InputError, naming `subject`, if `X` (samples, genes) is too high to be in log2."""
    if not (X.to_numpy(float, na_value=np.nan) > MAX_LOG2_VALUE).any():
        return  # the quantiles are slow
    if (upper_value := X.quantile(_UPPER_QUANTILE, axis=1).median()) > MAX_LOG2_VALUE:
        raise InputError(
            f"{subject} has values too high to be logs: the median sample's {_UPPER_QUANTILE} "
            f"quantile is {upper_value:g}, and at most {MAX_LOG2_VALUE} is expected. Take log2, or "
            "use `read_expression`."
        )


def validate_gene_columns(X: pd.DataFrame) -> pd.DataFrame:
    """Return `X` with its column names as text, which must be unique and have one level."""
    if X.columns.nlevels > 1:
        raise InputError(
            f"X's columns have {X.columns.nlevels} levels, and one level of gene names is "
            "expected. Remove the others with `X.droplevel(level, axis=1)`."
        )
    if X.columns.inferred_type != "string":
        X = X.rename(columns=str)
    if X.columns.has_duplicates:
        repeated_gene = X.columns[X.columns.duplicated()][0]
        raise InputError(
            f"Gene {repeated_gene} is in two columns or more of X, but column names must be "
            "unique. Average those columns."
        )
    return X
