"""Gene signatures that generalise to new cohorts."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sigmeta.api import *  # noqa: F403


def __getattr__(name: str) -> Any:
    # Numba and scikit-learn take seconds to import, and most commands and jobs need neither.
    if (name.startswith("_") and name != "__all__") or find_spec(f"sigmeta.{name}"):
        raise AttributeError(f"module 'sigmeta' has no attribute '{name}'")
    return getattr(import_module("sigmeta.api"), name)


def __dir__() -> list[str]:
    return import_module("sigmeta.api").__all__
