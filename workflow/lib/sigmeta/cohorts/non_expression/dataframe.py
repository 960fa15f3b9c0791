"""The checks for clinical columns, for a data frame that is passed in Python."""

from collections.abc import Sequence
from typing import Any, Self

import pandas as pd

from sigmeta.cohorts.non_expression.names import match_name_patterns
from sigmeta.cohorts.non_expression.positions import (
    CLINICAL_COLUMN_ADVICE,
    BoundaryColumn,
    find_boundary_columns,
    find_columns_among_fields,
)
from sigmeta.formats.values import is_not_expression
from sigmeta.utils.arrays import mask_known_names
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import format_list, matches_any_pattern
from sigmeta.utils.validation import validate_gene_columns

_ATTRS_KEY = "boundary_columns"


class ExpressionFrame(pd.DataFrame):
    """A frame whose boundary columns survive `pd.concat`, which drops `attrs` that differ."""

    @property
    def _constructor(self) -> type[ExpressionFrame]:
        return ExpressionFrame

    def __finalize__(self, other: Any, method: str | None = None, **kwargs: Any) -> Self:
        super().__finalize__(other, method=method, **kwargs)
        if method in ("concat", "merge"):
            records = [frame.attrs.get(_ATTRS_KEY, {}) for frame in other.input_objs]
            columns = [
                (gene, BoundaryColumn(*c)) for record in records for gene, c in record.items()
            ]
            # `dict` keeps a gene's last record, which is the one most likely to be clinical.
            columns.sort(key=lambda item: (item[1].is_out_of_order, -item[1].distance))
            self.attrs[_ATTRS_KEY] = dict(columns)
        return self


def attach_boundary_columns(
    X: pd.DataFrame, columns: dict[str, BoundaryColumn], source: str
) -> pd.DataFrame:
    """Return `X` with the positions that its `columns` had in the file `source`."""
    frame = ExpressionFrame(X)
    frame.attrs[_ATTRS_KEY] = {gene: c._replace(source=source) for gene, c in columns.items()}
    return frame


def resolve_frame_columns(
    X: pd.DataFrame, ignore: Sequence[str] | str, keep: Sequence[str] | str
) -> tuple[pd.DataFrame, dict[str, BoundaryColumn]]:
    """Return `X` without the columns that match `ignore`, and its boundary columns by gene.

    Raises if a column is named like a sample field, or is adjacent to one, unless `keep` has it.
    """
    ignore, keep = ([names] if isinstance(names, str) else names for names in (ignore, keep))
    # `read_expression` sorts the genes, and records their positions in the file.
    recorded = getattr(X, "attrs", {}).get(_ATTRS_KEY, {})
    X = validate_gene_columns(pd.DataFrame(X))
    file_columns = {gene: BoundaryColumn(*column) for gene, column in recorded.items()}
    file_names = X.rename(columns={gene: c.name for gene, c in file_columns.items()}).columns
    X = X.loc[:, ~match_name_patterns(X.columns, ignore) & ~match_name_patterns(file_names, ignore)]

    names = X.select_dtypes("number").columns.astype(str)
    is_kept = match_name_patterns(names, keep)
    genes = names[~is_not_expression(names) | is_kept]
    certain_genes = genes[~find_columns_among_fields(names, genes)]
    is_ambiguous = ~mask_known_names(names, certain_genes) & ~is_kept
    if is_ambiguous.any():
        raise InputError(
            f"X has the columns {format_list(names[is_ambiguous], 20)}, which are named like "
            f"sample fields or are adjacent to such columns. {CLINICAL_COLUMN_ADVICE}"
        )
    columns = {column.name: column for column in find_boundary_columns(names, genes)} | file_columns
    return X, {
        gene: column
        for gene, column in columns.items()
        if not (matches_any_pattern(gene, keep) or matches_any_pattern(column.name, keep))
    }
