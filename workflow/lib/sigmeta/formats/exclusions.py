"""Notes on excluded samples. They are the only record of an exclusion, so none is truncated."""

from collections.abc import Collection

from sigmeta.utils.text import format_count, format_list


def format_all_names(names: Collection[object]) -> str:
    """Return every one of `names`, quoted and separated by commas."""
    return format_list(names, len(names))


def format_exclusion(samples: Collection[object], reason: str) -> str:
    """Return a sentence, with a leading space, that names `samples`; '' if there are none."""
    if not len(samples):
        return ""
    return (
        f" Left out {format_count(len(samples), 'sample')} {reason}: {format_all_names(samples)}."
    )
