"""A user's table of values, with its samples in rows or in columns."""

from collections.abc import Collection
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from sigmeta.formats.dataset import Dataset, NotExpressionError
from sigmeta.formats.exclusions import format_all_names
from sigmeta.formats.headers import check_repeated_blocks, check_second_id_column, is_id_column_name
from sigmeta.formats.hgnc import get_known_symbols
from sigmeta.formats.numbers import NO_VALUE, is_numeric
from sigmeta.formats.series_matrix import describe_row_count_mismatch
from sigmeta.formats.stacked_tables import check_repeated_ids, find_numeric_headers
from sigmeta.formats.stream import check_limit
from sigmeta.formats.tables import Table, read_table
from sigmeta.formats.values import is_footnote, is_not_expression, read_values
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import format_count, format_list, normalise_field_name, normalise_value

_TYPE_DETECTION_VALUE_COUNT = 11  # leading values whose majority decides if a column is text
# A table is in long form if it has a row for at least 80% of the possible (ID, name) pairs.
_MAX_LONG_FORM_PAIRS_PER_ROW = 1.25
_SAMPLED_NAME_COUNT = 2000  # at most this many names per axis are looked up as gene symbols
# An axis is the gene axis if its fraction of known symbols exceeds the first threshold, and exceeds
# that of the other axis by more than the second.
_MIN_SYMBOL_FRACTION = 0.5
_MIN_SYMBOL_FRACTION_DIFFERENCE = 0.2


def read_expression_table(
    path: Path, samples: Collection[str] = (), genes: Collection[str] = ()
) -> Dataset:
    """Read a table, inferring its orientation from the known `samples` or `genes`."""
    table = read_table(path)
    header, declared = table.header, _parse_gct_sizes(table, path)
    if declared:
        name_index, numeric = 0, list(range(1 + declared.gene_fields, len(header)))
        sample_fields = list(islice(table.rows, declared.sample_fields))
        above, head = table.above + sample_fields, table.head[len(sample_fields) :]
        table = replace(table, above=above, head=head)
    else:
        (name_index, numeric), sample_fields = _classify_columns(table, path), []
    text = sorted(set(range(1, len(header))) - {name_index, *numeric})
    names = [header[i] for i in numeric]
    _check_header(header[name_index], names, path)

    row_names: list[str] = []
    values, extras, skipped = read_values(path, table, name_index, numeric, text, row_names)
    for extra_index, column_index in enumerate(text, 1):
        if numeric[0] < column_index < numeric[-1]:
            check_second_id_column(path, extras.iloc[:, 0], extras.iloc[:, extra_index])
    check_repeated_blocks(path, names, np.searchsorted(numeric, text).tolist())
    if len(names) == 1:
        _check_not_long(extras, path)
    check_repeated_ids(path, values, row_names)
    if not declared and (header_ids := find_numeric_headers(path, values, name_index, numeric)):
        is_data = ~values.index.isin(header_ids)
        values, extras = values[is_data], extras[is_data].reset_index(drop=True)
        row_names = [name for name in row_names if name not in header_ids]
        skipped += [name for name in header_ids if name not in skipped]
    unused = [header[i] for i in text if header[i]] + skipped
    notes = [f"Not read as values: {format_all_names(unused)}."] if unused else []
    if table.above[0][0] in ("#1.2", "#1.3"):
        notes += describe_row_count_mismatch(table.above[1][:1], len(values) + len(skipped))
    if declared or not _has_samples_in_rows(values, extras.columns, samples, genes):
        field_values = {
            row[0]: (row + [""] * len(header))[numeric[0] : len(header)] for row in sample_fields
        }
        return Dataset(
            path,
            values.T,
            pd.DataFrame(field_values, values.columns, dtype=str),
            annotation=extras if text else None,
            notes=notes,
            layout="samples in columns",
            listed=bool(declared),
            gene_axis=row_names,
        )
    check_limit(path, "samples", len(values))
    if (values.index == "").any():
        raise InputError(f"{path} has a row of values with no sample name. Name it or remove it.")
    fields = extras.iloc[:, 1:].set_axis(values.index)
    gene_axis = [name for name in header[1:] if name and name != header[name_index]]
    notes.insert(0, "The samples are in rows.")
    return Dataset(path, values, fields, notes=notes, layout="samples in rows", gene_axis=gene_axis)


class _Gct(NamedTuple):
    gene_fields: int  # columns between the IDs and the values
    sample_fields: int  # rows between the header and the values


def _parse_gct_sizes(table: Table, path: Path) -> _Gct | None:
    """What line 2 of a GCT 1.3 file declares. Version 1.2 reads like any other table."""
    if len(table.above) != 3 or table.above[0][0] != "#1.3":
        return None
    sizes = [int(cell) for cell in table.above[1] if cell.isdecimal()]
    if len(sizes) != 4 or 1 + sizes[1] + sizes[2] != len(table.header):
        raise InputError(
            f"{path}: line 2 has {format_list(table.above[1])}, and the header has "
            f"{format_count(len(table.header), 'column')}. In GCT 1.3, line 2 has the counts of "
            "rows, samples, row fields and sample fields, and the header has 1 + samples + row "
            "fields columns. Correct line 2."
        )
    return _Gct(*sizes[2:])


def _get_leading_values(rows: list[list[str]], index: int) -> list[str]:
    """A column's first few values, which are enough to tell what it holds."""
    cells = (row[index] for row in rows if index < len(row))
    return list(
        islice(
            (cell for cell in cells if cell.lower() not in NO_VALUE), _TYPE_DETECTION_VALUE_COUNT
        )
    )


def _is_text_column(name: str, rows: list[list[str]], index: int) -> bool:
    if len(rows) > 1 and all(
        index < len(row) and _is_decimal_number(row[index]) for row in (rows[0], rows[-1])
    ):
        return False
    if not (cells := _get_leading_values(rows, index)):
        return not name or is_id_column_name(name)
    # The majority decides: text cells in a numeric column are reported later.
    return 2 * sum(map(is_numeric, cells)) < len(cells)


def _is_decimal_number(cell: str) -> bool:
    return "." in cell and cell.replace(".", "", 1).isdecimal()


def _classify_columns(table: Table, path: Path) -> tuple[int, list[int]]:
    """The positions of the rows' names, and of the values."""
    header, rows = table.header, [row for row in table.head if not is_footnote(row)]
    first = _get_leading_values(rows, 0)
    named = is_not_expression(pd.Index(header, dtype=str)) & (len(header) > 2)
    named[1:] |= [bool(name) and name == header[0] for name in header[1:]]  # a second ID column
    text = [i for i in range(1, len(header)) if named[i] or _is_text_column(header[i], rows, i)]
    numeric = sorted(set(range(1, len(header))) - set(text))
    if [normalise_field_name(name) for name in header[:2]] == ["studyid", "sampleid"]:
        return 1, numeric  # as cBioPortal's downloads start
    if (first and is_id_column_name(header[0])) or not all(map(is_numeric, first)):
        return 0, numeric
    # The first column holds numbers: IDs, R's or pandas' row numbers, or a sample's values.
    is_integer = bool(first) and all(cell.removesuffix(".0").isdecimal() for cell in first)
    for index in text:
        names = _get_leading_values(rows, index)
        if is_id_column_name(header[index]) or (not header[0] and 2 * len(set(names)) > len(names)):
            return index, numeric if not first or (is_integer and index == 1) else [0, *numeric]
    if not is_integer:
        raise InputError(
            f"{path} has no column of IDs: its first has {format_list(first[:3]) or 'nothing'}. "
            "Start each row with the name of its gene, probe or sample."
        )
    return 0, numeric


def _check_header(corner: str, names: list[str], path: Path) -> None:
    if not names:
        raise NotExpressionError(
            f"{path} has no column of numbers. An expression table has one for each sample or "
            "gene; give a sample sheet as `samples`, and a table of symbols as `annotation`."
        )
    if corner and not is_id_column_name(corner) and all(map(is_numeric, names)):
        raise InputError(
            f"{path} seems to have no header: its first row is '{corner}' and "
            f"{format_count(len(names), 'number')}. Start it with a row of names, the first being "
            "'gene' or 'sample'."
        )
    if "" in names:
        raise InputError(f"{path} has a column of values with no name. Name it or remove it.")


def _check_not_long(extras: pd.DataFrame, path: Path) -> None:
    """A row for each pair of gene and sample would read as one sample with repeated genes."""
    names, *others = extras.nunique()
    if names > 1 and any(
        n > 1 and _MAX_LONG_FORM_PAIRS_PER_ROW * len(extras) >= names * n for n in others
    ):
        raise InputError(
            f"{path} is in long form, with a row for each gene of each sample. "
            "Pivot it to one row for each gene and one column for each sample."
        )


def _has_samples_in_rows(
    values: pd.DataFrame, headings: pd.Index, samples: Collection[str], genes: Collection[str]
) -> bool:
    def compute_row_evidence(known: Collection[str]) -> float:
        if not len(known):
            return 0
        # Compare fractions, because numeric sample names can also match numeric gene IDs.
        names = set(map(normalise_value, known))
        rows, columns = (set(map(normalise_value, axis.tolist())) for axis in values.axes)
        return len(names & rows) / len(rows) - len(names & columns) / len(columns)

    if evidence := compute_row_evidence(samples) or -compute_row_evidence(genes):
        return evidence > 0
    heading = normalise_field_name(headings[0])
    if heading.startswith(("sample", "patient")) and len(headings) > 1:
        return True  # alone, 'sample' may also head the columns of samples beside it
    if heading.startswith(("gene", "probe", "idref", "symbol", "hugo", "ensembl", "entrez")):
        return False
    in_rows, in_columns = (
        np.mean(
            [
                name.upper() in get_known_symbols()
                for name in axis[:: 1 + len(axis) // _SAMPLED_NAME_COUNT]
            ]
        )
        for axis in values.axes
    )
    if (
        abs(in_columns - in_rows) > _MIN_SYMBOL_FRACTION_DIFFERENCE
        and max(in_rows, in_columns) > _MIN_SYMBOL_FRACTION
    ):
        return bool(in_columns > in_rows)
    return len(values) < values.shape[1]
