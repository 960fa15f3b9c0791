"""`sigmeta evaluate`: a saved model against a cohort whose outcomes are known."""

from pathlib import Path
from typing import Annotated, Any, Unpack

import typer

from sigmeta.cli import options
from sigmeta.config.cohort import TimeUnit
from sigmeta.utils.errors import InputError
lazy from sigmeta.reporting.cohort_page import write_evaluation


def _make_rule_option(text: str, metavar: str | None = None) -> Any:
    return typer.Option(
        help=text, metavar=metavar, rich_help_panel="The cohort's rules, as in a config"
    )


@options.add_read_options
def evaluate(
    model: options.Model,
    expression: options.Expression,
    output: Annotated[Path, typer.Option(help="The directory for the report and its tables.")],
    samples: Annotated[Path | None, typer.Option(help="A sheet with the outcomes.")] = None,
    label_field: Annotated[str | None, _make_rule_option("By default, label.")] = None,
    labels: Annotated[
        list[str] | None, _make_rule_option("A value that means a class.", "CLASS=VALUE")
    ] = None,
    exclude: Annotated[list[str] | None, _make_rule_option("A value to leave out.")] = None,
    where: Annotated[
        list[str] | None, _make_rule_option("Keep only such samples.", "FIELD=VALUE")
    ] = None,
    time_field: Annotated[list[str] | None, _make_rule_option("By default, time.")] = None,
    time_unit: Annotated[TimeUnit | None, _make_rule_option("If the sheet does not say.")] = None,
    event_field: Annotated[str | None, _make_rule_option("By default, event.")] = None,
    value_field: Annotated[str | None, _make_rule_option("By default, value.")] = None,
    patient_field: Annotated[
        str | None, _make_rule_option("If patients have several samples.")
    ] = None,
    patient_pattern: Annotated[
        str | None, _make_rule_option("Finds the patient in that field.")
    ] = None,
    covariates: Annotated[
        list[str] | None, _make_rule_option("For a combined model.", "NAME=FIELD")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace any files in --output.")] = False,
    **read_options: Unpack[options.ReadOptions],
) -> None:
    """Score a saved model against known outcomes. It refits nothing."""
    keys: dict[str, Any] = {
        name: value
        for name, value in (locals() | read_options).items()
        if value and name not in ("model", "output", "force", "read_options")
    }

    for name in keys.keys() & {"labels", "where", "covariates"}:
        keys[name] = _parse_pairs(name, keys[name])
    keys["covariates"] = {name: fields[-1] for name, fields in keys.get("covariates", {}).items()}
    keys = {name: str(value) if isinstance(value, Path) else value for name, value in keys.items()}
    typer.echo("\n".join(write_evaluation(model, keys, output, force)))
    typer.echo(f"Wrote {output / 'report.html'} and its tables.", err=True)


def _parse_pairs(option: str, arguments: list[str]) -> dict[str, list[str]]:
    pairs: dict[str, list[str]] = {}
    for text in arguments:
        name, separator, value = text.partition("=")
        if not separator:
            raise InputError(
                f"--{option} {text} has no '='. Write --{option} NAME=VALUE, once for each."
            )
        pairs.setdefault(name.strip(), []).append(value)
    return pairs
