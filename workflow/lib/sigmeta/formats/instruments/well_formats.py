"""The qPCR formats with a row for each well: the markers and the conventions of each."""

from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from sigmeta.utils.text import normalise_field_name, normalise_value

type ColumnGetter = Callable[..., pd.Series]
"""Returns the cells under the first of the given headings that the table has, else ''."""

_NO_CT_TOKENS = ("nan", "n/a")


@dataclass(frozen=True)
class WellFormat:
    """A header is in this format if it has every heading of one of the sets in `markers`.

    `convert_wells` applies the format's conventions to the columns of `average_wells`.
    """

    name: str
    markers: tuple[set[str], ...]
    convert_wells: Callable[[pd.DataFrame, ColumnGetter], pd.DataFrame]


def _mark_undetected(wells: pd.DataFrame, is_undetected: pd.Series) -> pd.DataFrame:
    return wells.assign(ct=wells["ct"].mask(is_undetected, "undetermined"))


def _apply_amplification_status(wells: pd.DataFrame, get_column: ColumnGetter) -> pd.DataFrame:
    """A well whose Amp Status is No Amp is undetected: any Cq is noise crossing the threshold."""
    is_undetected = get_column("ampstatus").map(normalise_field_name) == "noamp"
    return _mark_undetected(wells, is_undetected & (wells["sample"] != "") & (wells["gene"] != ""))


def _convert_cfx_wells(wells: pd.DataFrame, get_column: ColumnGetter) -> pd.DataFrame:
    """Without amplification, Cq is NaN or N/A in text and empty in a workbook; Cq Mean is 0.

    An empty Cq beside a positive Cq Mean was deleted by the user, and is missing.
    """
    cells = wells["ct"].map(normalise_value)
    is_named = (wells["sample"] != "") & (wells["gene"] != "")
    has_mean = get_column("cqmean").str.contains("[1-9]")
    is_empty = cells.str.fullmatch(r"(0([.,]0+)?)?")
    return _mark_undetected(wells, cells.isin(_NO_CT_TOKENS) | (is_empty & is_named & ~has_mean))


def _convert_lightcycler_wells(wells: pd.DataFrame, get_column: ColumnGetter) -> pd.DataFrame:
    """Without amplification, Cq is '-'. An unnamed gene is 'None'."""
    calls = get_column("call").map(normalise_value)
    is_undetected = (calls == "negative") | ((calls == "") & (wells["ct"] == "-"))
    is_unnamed = wells["gene"].isin(["None", ""])
    return _mark_undetected(wells, is_undetected).assign(
        gene=wells["gene"] if is_unnamed.all() else wells["gene"].mask(is_unnamed, ""),
        exclusion=wells["exclusion"].mask(calls == "invalid", "whose call is Invalid"),
    )


_WELL_FORMATS = (
    WellFormat(
        "Bio-Rad CFX",
        ({"fluor", "content"}, {"content", "startingquantity(sq)"}),
        _convert_cfx_wells,
    ),
    WellFormat(
        "LightCycler 96",
        ({"position", "genename", "call"}, {"position", "genename", "excluded"}),
        _convert_lightcycler_wells,
    ),
    WellFormat(
        "Applied Biosystems",
        ({"task", "reporter"}, {"task", "detector"}, {"well", "samplename", "targetname"}),
        _apply_amplification_status,
    ),
    WellFormat("plain", (set(),), _apply_amplification_status),
)


def detect_well_format(headings: list[str]) -> WellFormat:
    """Return the format of a header that names a sample, a target and a Ct column."""
    return next(
        well_format
        for well_format in _WELL_FORMATS
        if any(markers.issubset(headings) for markers in well_format.markers)
    )
