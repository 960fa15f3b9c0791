"""Dye-swap correction of two-colour log ratios."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from sigmeta.formats.fields import Metadata
from sigmeta.utils.arrays import Mask
from sigmeta.utils.errors import InputError
from sigmeta.utils.text import format_list, matches_any_pattern, normalise_text

CHANNEL_LINES = ("source_name_ch1", "source_name_ch2", "label_ch1", "label_ch2", "data_processing")

_REFERENCES = r"referen|pool|universal", r"normal|control|untreated|adjacent|vehicle|mock"
_RATIO = re.compile(r"\b(cy ?[35]|ch(?:annel)? ?[12])\w* ?/ ?(?:cy|ch)")
# Absolute correlation between two groups' mean log ratios, above which its sign is trusted.
_MIN_DIRECTION_CORRELATION = 0.2


def extract_channel_metadata(samples: Mapping[str, Metadata]) -> pd.DataFrame | None:
    """Return samples by `CHANNEL_LINES`, or None unless every sample has a second channel."""
    rows = [
        [normalise_text(" ".join(metadata.get(k, []))) for k in CHANNEL_LINES]
        for metadata in samples.values()
    ]
    table = pd.DataFrame(rows, list(samples), CHANNEL_LINES, dtype=str)
    return table if (table["source_name_ch2"] != "").all() else None


def correct_dye_swaps(
    values: pd.DataFrame, channels: pd.DataFrame | None, keep: Sequence[str], path: Path
) -> tuple[pd.DataFrame, str]:
    """Return log ratios with the reference as denominator, and a note if any were negated.

    Many submitters correct swaps already, so the values decide whether to negate, and
    the metadata decides which samples.
    """
    if channels is None:
        return values, ""
    reference_channel = _infer_reference_channel(channels).loc[values.index]
    channels = channels.loc[values.index]
    dye = (
        channels["label_ch1"]
        .where(reference_channel == 1, channels["label_ch2"])
        .str.replace(" ", "")
    )
    orientation = next((group for group in (reference_channel, dye) if group.nunique() == 2), None)
    if orientation is None:
        return values, ""
    minority_ids = orientation.index[orientation != orientation.mode().iloc[-1]]
    means = [
        values.loc[group].mean()
        for group in (minority_ids, orientation.index.difference(minority_ids))
    ]
    agreement = means[0].corr(means[1])
    if agreement > _MIN_DIRECTION_CORRELATION or all(
        matches_any_pattern(name, keep) for name in minority_ids
    ):
        return values, ""

    numerator = (
        channels["data_processing"].str.extract(_RATIO)[0].str.replace(r" |annel", "", regex=True)
    )
    by_dye = numerator.str.startswith("cy") & dye.str.fullmatch("cy[35]")
    known = (by_dye | numerator.str.startswith("ch")).all()
    is_inverted: Mask = (
        (numerator == dye) | (numerator == "ch" + reference_channel.astype(str))
    ).to_numpy()
    inverted_fraction = pd.Series(is_inverted, values.index).groupby(orientation).mean()
    if not (
        agreement < -_MIN_DIRECTION_CORRELATION and known and sorted(inverted_fraction) == [0, 1]
    ):
        raise InputError(
            f"{path}: {format_list(minority_ids, 20)} have the reference in the other colour or "
            "channel, as in a dye swap, and the file does not show which log ratios have an "
            "inverted sign. Exclude them with `ignore`, or list them under `keep` if their sign "
            "is already corrected (--ignore and --keep on the command line)."
        )
    note = (
        f" Dye swaps, whose log ratios were negated: {format_list(values.index[is_inverted], 30)}."
    )
    return values.mul(np.where(is_inverted, -1, 1), axis=0), note


def _infer_reference_channel(channels: pd.DataFrame) -> pd.Series:
    """Return the reference channel (1 or 2) per sample. The conventional default is 2."""
    sources = channels[["source_name_ch1", "source_name_ch2"]]
    common = set.intersection(*map(set, sources.to_numpy()))
    criteria = [
        sources.isin(common),
        *(
            sources.map(lambda name, criterion=criterion: bool(re.search(criterion, name)))
            for criterion in _REFERENCES
        ),
        sources.isin(common & {sources["source_name_ch2"].mode().iloc[0]}),
    ]
    is_reference = next(
        (criterion for criterion in criteria if (criterion.sum(axis=1) == 1).all()), None
    )
    return pd.Series(2 if is_reference is None else is_reference.to_numpy() @ [1, 2], sources.index)
