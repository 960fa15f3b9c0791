"""Array types, and identifiers as arrays."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sigmeta.utils.text import normalise_value

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Array = NDArray[Any]


def normalise_patient_ids(patients: ArrayLike | None, default_ids: Array) -> Array:
    """Return patient IDs as text, with `default_ids` where one is missing.

    IDs that differ only in case or spacing take the first spelling.
    """
    ids = convert_group_names(patients, len(default_ids))
    spellings: dict[str, str] = {}
    unified = [spellings.setdefault(normalise_value(name), name) for name in ids.tolist()]
    return np.where(np.isin(ids, ["", "nan", "None", "<NA>"]), default_ids, unified)


def convert_group_names(names: ArrayLike | None, row_count: int) -> Array:
    """Return each row's cohort, block or patient as text. If `names` is None, all are ''."""
    text = np.full(row_count, "") if names is None else np.asarray(names).astype(str)
    if text.shape != (row_count,):
        raise ValueError(
            f"The cohort, block or patient names have shape {text.shape}, but ({row_count},) is "
            "expected. Pass one name for each row."
        )
    return text


def encode_groups(names: ArrayLike | None, row_count: int) -> tuple[Array, Ints]:
    """Return the sorted unique names (numbers by value), and each row's index into them."""
    text, raw_names = convert_group_names(names, row_count), np.asarray(names)
    return np.unique(raw_names if raw_names.dtype.kind in "iuf" else text, return_inverse=True)


def mask_known_names(names: ArrayLike, known: ArrayLike) -> Mask:
    """Return a mask of the `names` in `known`. `Index.isin` takes microseconds per known name."""
    known_set = set(np.asarray(known, object))
    return np.array([name in known_set for name in np.asarray(names, object)], bool)


def concatenate_in_sample_order(parts: list[Array], group: Ints) -> Array:
    """Concatenate per-group results, and restore the original row order."""
    return np.concatenate(parts)[np.argsort(np.argsort(group, kind="stable"))]


def select_masked_columns(X: Array, keep: Mask) -> Array:
    """Return X[:, keep] with contiguous rows, without a copy if all columns are kept."""
    return X if keep.all() else X.compress(keep, axis=1)


def select_rows(X: Array, rows: Ints | Mask) -> Array:
    """Return X[rows], without a copy if the rows are consecutive, as a cohort's usually are."""
    indices = np.arange(len(X))[rows]
    is_consecutive = len(indices) and (np.diff(indices) == 1).all()
    return X[indices[0] : indices[-1] + 1] if is_consecutive else X[indices]
