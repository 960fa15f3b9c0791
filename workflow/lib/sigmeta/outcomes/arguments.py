"""Inference of the outcome type from the `y` of the Python API."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from sigmeta.outcomes import Continuous, Outcome, Survival, make_class_outcome
from sigmeta.stats.survival import parse_survival_target
from sigmeta.utils.arrays import Array
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import format_list

_MAX_CLASS_COUNT = 12  # with more distinct integers, `y` is continuous


def infer_outcome(
    y: Any, classes: Sequence[Any] | None = None
) -> tuple[Outcome, pd.DataFrame, Array]:
    """Return the outcome, its `truth_columns`, and the class labels as the caller gave them."""
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    table = pd.DataFrame(y if isinstance(y, pd.DataFrame | pd.Series) else np.asarray(y))
    if table.shape[1] > 1:
        time, event, *_ = parse_survival_target(table).T
        return Survival(), pd.DataFrame({"time": time, "event": event.astype(int)}), np.empty(0)
    values = table.iloc[:, 0].infer_objects().reset_index(drop=True)
    # NumPy converts NaN to "nan" in a list of strings.
    if (is_missing := values.isna() | values.isin([np.inf, -np.inf, "", "nan"])).any():
        raise InputError(
            f"y has NaN, infinity or nothing in row {is_missing.idxmax()}. Leave out the samples "
            "whose outcome is not known."
        )
    is_continuous = values.dtype.kind in "iuf" and (
        values.name == "value" or (values % 1).any() or values.nunique() > _MAX_CLASS_COUNT
    )
    if classes is None and is_continuous:
        return Continuous(), values.astype(float).to_frame("value"), np.empty(0)
    names = np.unique(np.asarray(values.tolist())) if classes is None else np.asarray(classes)
    if len(unknown := values[~values.isin(names)].unique()):
        raise InputError(f"y has {format_list(unknown)}, which `classes` does not list.")
    if len(set(names)) < max(2, len(names)):
        raise InputError("y has one class, or `classes` repeats one. Give two or more.")
    labels = names.astype(str)[pd.Index(names).get_indexer(values)]
    return make_class_outcome(names.astype(str).tolist()), pd.DataFrame({"label": labels}), names
