"""Choosing among the platforms of a series."""

from collections.abc import Sequence

from sigmeta.utils.errors import InputError
from sigmeta.utils.text import format_list


def choose_platforms(
    series: str, available: Sequence[str], requested: Sequence[str]
) -> Sequence[str]:
    """Return `requested` after validation, or else the only available platform."""
    if missing := [platform for platform in requested if platform not in available]:
        fix = (
            f"Set `platform` to one of {format_list(available, 20)}."
            if available
            else "Remove `platform`."
        )
        raise InputError(f"{series} has no samples on {format_list(missing)}. {fix}")
    if not requested and len(available) > 1:
        raise InputError(
            f"{series} has samples on several platforms: {format_list(available, 20)}. "
            "Set `platform` to one of them, or to a list for a cohort on each."
        )
    return requested or available
