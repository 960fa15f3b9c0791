"""GenePattern's and GSEA's class files, which name no samples and go by their order."""

from pathlib import Path

import pandas as pd

from sigmeta.formats.stream import read_lines
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import format_count, format_list


def read_cls(path: Path, samples: pd.Index) -> pd.DataFrame:
    """Return a sheet of `sample` and `label`, or of a numeric CLS file's variables."""
    first, *lines = (line.strip() for line in read_lines(path) if line.strip())
    if first.lower() == "#numeric":
        pairs = zip(lines[::2], lines[1::2], strict=False)
        columns = {name.lstrip("# "): values.split() for name, values in pairs}
    else:
        names, *rest = lines
        columns = {
            "label": _resolve_class_names(names.lstrip("#").split(), " ".join(rest).split(), path)
        }
    for values in list(columns.values()) or [[]]:
        if len(values) != len(samples):
            raise InputError(
                f"{path} has {format_count(len(values), 'value')} for "
                f"{format_count(len(samples), 'sample')}. Give one value per sample, in the sample "
                "order of the expression file."
            )
    return pd.DataFrame({"sample": samples} | columns, dtype=str)


def _resolve_class_names(names: list[str], labels: list[str], path: Path) -> list[str]:
    unique_labels = list(dict.fromkeys(labels))
    if set(unique_labels) <= set(names):
        return labels
    # GSEA names the classes as they first appear, and GenePattern by their numbers.
    numberings = [[str(start + index) for index in range(len(names))] for start in (0, 1)]
    if unique_labels not in numberings:
        raise InputError(
            f"{path} names the classes {format_list(names)}, but its labels, in order of first "
            f"appearance, are {format_list(unique_labels)}. Programs disagree on how such labels "
            "map to classes. Write each sample's class name on line 3."
        )
    return [names[unique_labels.index(label)] for label in labels]
