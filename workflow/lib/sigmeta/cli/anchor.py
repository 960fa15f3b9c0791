"""`sigmeta anchor` and `sigmeta export`: from a saved model to a laboratory's test."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Unpack

import typer

from sigmeta.cli import options
from sigmeta.config.cohort import TimeUnit, parse_worksheets
from sigmeta.utils.errors import InputError
from sigmeta.utils.overwrite import require_replaceable
lazy from sigmeta.exports.write import export as export_model
lazy from sigmeta.formats.workbooks import select_worksheet
lazy from sigmeta.inference import anchor as anchoring
lazy from sigmeta.inference.reading import read_batch_for_model, read_outcomes
lazy from sigmeta.model.serialisation import load_model, save_model


@options.add_read_options
def anchor(
    model: options.Model,
    expression: options.Expression,
    output: Annotated[Path, typer.Option(help="The model to write, as .npz.")],
    samples: Annotated[Path | None, typer.Option(help="A sheet of the batch's outcomes.")] = None,
    case_mix: Annotated[
        list[str] | None,
        typer.Option(
            help="Else CLASS=COUNT for each class, its mean value, or for survival: training."
        ),
    ] = None,
    time_unit: Annotated[TimeUnit | None, typer.Option(help="If the sheet does not say.")] = None,
    force: options.Force = False,
    **read_options: Unpack[options.ReadOptions],
) -> None:
    """Fix a model to one laboratory, from one batch. Samples are then scored one by one."""
    if output.suffix.lower() != ".npz":
        raise InputError(f"--output {output} is to be a model. End its name in .npz.")
    require_replaceable(output, [model, expression, samples, read_options["annotation"]], force)
    loaded_model = load_model(model)
    if time_unit and not (samples and "time" in loaded_model.outcome.truth_columns):
        raise InputError(
            f"--time-unit {time_unit} applies to the --samples of a survival model. Remove it."
        )
    batch = read_batch_for_model(replace(loaded_model, anchor=None), expression, **read_options)
    worksheets = parse_worksheets(read_options["worksheet"])
    samples = samples and select_worksheet(samples, "samples", worksheets)
    outcomes = (
        read_outcomes(batch.X.index, samples, loaded_model.outcome, time_unit) if samples else None
    )
    anchored_model = anchoring.anchor(
        loaded_model, batch.X, outcomes, case_mix or [], batch.scale_stated
    )
    assert anchored_model.anchor
    metadata = replace(anchored_model.anchor, scale=batch.scale, floor=read_options["floor"])
    save_model(replace(anchored_model, anchor=metadata), output)
    typer.echo(f"{anchored_model.anchor.text}\nWrote {output}.")


def export(
    model: options.Model,
    output: Annotated[Path, typer.Option(help="The file to write: .xlsx, .R or .csv.")],
    prevalence: options.Prevalence = None,
    force: options.Force = False,
) -> None:
    """Write an assay as a workbook, an R function or a table of weights."""
    require_replaceable(output, [model], force)
    export_model(model, output, prevalence)
    typer.echo(f"Wrote {output}.", err=True)
