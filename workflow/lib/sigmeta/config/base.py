"""The base class and types shared by all config sections."""

from difflib import get_close_matches
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, model_validator

_MAX_NAME_LENGTH = 80  # characters


def format_suggestion(word: str, known: list[str]) -> str:
    """Return a hint for an unknown `word`: the closest match in `known`, or else all of `known`."""
    anagrams = [name for name in known if sorted(name) == sorted(word.lower())]
    nearest = anagrams or get_close_matches(word.lower(), known, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(known)}."


def _check_name(name: str) -> str:
    has_valid_characters = name[:1].isalnum() and all(c.isalnum() or c in "._-" for c in name)
    if not has_valid_characters or len(name) > _MAX_NAME_LENGTH:
        raise ValueError(
            f"{name!r} cannot name a file. Use up to {_MAX_NAME_LENGTH} letters, digits, '.', '_' "
            "and '-', starting with a letter or digit."
        )
    return name


Name = Annotated[str, AfterValidator(_check_name)]
"""A name that is safe as a path component under results/."""

type OneOrMore[T] = Annotated[
    list[T], BeforeValidator(lambda v: v if isinstance(v, list | tuple) else [v])
]
"""A list. A single value is accepted as a list of one."""


class Section(BaseModel):
    """An immutable config mapping that rejects unknown keys."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, raw_section: Any) -> Any:
        if not isinstance(raw_section, dict):
            return raw_section
        known = list(cls.model_fields)
        for key in raw_section:
            if key not in known:
                raise ValueError(f"unknown key '{key}'. {format_suggestion(str(key), known)}")
        # A key with a null value takes its default.
        return {key: value for key, value in raw_section.items() if value is not None}
