"""The arguments that the commands on saved models share."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, TypedDict

import typer

from sigmeta.config.cohort import ScaleName

Model = Annotated[Path, typer.Argument(help="A file from results/<study>/models.")]
Expression = Annotated[Path, typer.Argument(help="One cohort's table, directory or GEO file.")]
Worksheet = Annotated[
    list[str] | None,
    typer.Option(help="A workbook's sheet: NAME, samples=NAME or annotation=NAME."),
]
Prevalence = Annotated[
    float | None, typer.Option(help="The fraction of cases where the test is used, such as 0.05.")
]
Force = Annotated[bool, typer.Option("--force", help="Replace any file at --output.")]


def _require_positive(value: float | None) -> float | None:
    if value is not None and not value > 0:
        raise typer.BadParameter(f"found {value:g}; expected a positive number.")
    return value


class ReadOptions(TypedDict):
    """The options for reading an expression file, named as a cohort's config keys."""

    annotation: Annotated[Path | None, typer.Option(help="Maps its IDs to gene symbols.")]
    symbol_column: Annotated[str | None, typer.Option(help="In the annotation.")]
    platform: Annotated[str | None, typer.Option(help="One of a family file's.")]
    scale: Annotated[ScaleName | None, typer.Option(help="Instead of deciding it.")]
    floor: Annotated[
        float | None, typer.Option(callback=_require_positive, help="For linear values.")
    ]
    ignore: Annotated[list[str] | None, typer.Option(help="A row or column to leave out.")]
    keep: Annotated[list[str] | None, typer.Option(help="One to read as it stands.")]
    worksheet: Worksheet


def add_read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give `command` an option for each key of `ReadOptions`, passed in its `**read_options`."""
    signature = inspect.signature(command)
    *parameters, _ = signature.parameters.values()
    parameters += [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in ReadOptions.__annotations__.items()
    ]
    command.__dict__["__signature__"] = signature.replace(parameters=parameters)
    return command
