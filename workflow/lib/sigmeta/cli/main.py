"""The `sigmeta` command."""

import gc
import logging
import shutil
import sys
from importlib import metadata
from pathlib import Path
from typing import Annotated

import typer

from sigmeta.cli.anchor import anchor, export
from sigmeta.cli.evaluate import evaluate
from sigmeta.cli.inspect import inspect
from sigmeta.cli.predict import predict
from sigmeta.cli.run import run
from sigmeta.runtime.job import describe_error
from sigmeta.utils.errors import InputError
from sigmeta.utils.install import ROOT

app = typer.Typer(
    help="Gene signatures that hold on the next cohort.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(run)
app.command()(inspect)
app.command()(predict)
app.command()(evaluate)
app.command()(anchor)
app.command()(export)


@app.callback(invoke_without_command=True)
def options(version: Annotated[bool, typer.Option("--version", help="Show it.")] = False) -> None:
    if version:
        typer.echo(f"sigmeta {metadata.version('sigmeta')}")
        raise typer.Exit


@app.command()
def init(directory: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Write a commented config to start from."""
    target = directory / "config.yaml"
    if target.exists():
        raise InputError(f"{target} exists, and was left as it is. Name another directory.")
    directory.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(ROOT / "config/template.yaml", target)
    typer.echo(f"Wrote {target}. Edit it, then in that directory: sigmeta run")


def main() -> None:
    """Run the command, and print an `InputError` or `OSError` without a traceback."""
    gc.set_threshold(50_000)  # imports make many objects and no garbage
    # A handler on the root logger would print each of Snakemake's lines a second time.
    logging.getLogger("sigmeta").addHandler(logging.StreamHandler())
    logging.getLogger("sigmeta").setLevel(logging.INFO)
    try:
        app()
    except (InputError, OSError) as error:
        sys.exit(f"Error: {describe_error(error)}")
    finally:
        gc.freeze()  # or Python spends its last moments looking for garbage
