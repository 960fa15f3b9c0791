"""`sigmeta predict`: apply a saved model to a file, without overwriting the user's data."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Unpack

import typer

from sigmeta.cli import options
from sigmeta.utils.errors import InputError
from sigmeta.utils.overwrite import require_replaceable
from sigmeta.utils.text import format_count
lazy from sigmeta.formats.stream import detect_file_format
lazy from sigmeta.formats.tables import iter_table_rows
lazy from sigmeta.formats.workbooks import count_worksheets
lazy from sigmeta.formats.write import infer_output_format, is_stream, write_table
lazy from sigmeta.inference.predict import predict as predict_file
lazy from sigmeta.outcomes import is_prediction_table


@options.add_read_options
def predict(
    model: options.Model,
    expression: options.Expression,
    output: Annotated[
        Path, typer.Option(help="The table to write: .tsv, .csv, .xlsx or .parquet.")
    ],
    samples: Annotated[Path | None, typer.Option(help="Covariates, for a combined model.")] = None,
    prevalence: options.Prevalence = None,
    force: options.Force = False,
    **read_options: Unpack[options.ReadOptions],
) -> None:
    """Score new samples with a saved model. It takes no labels and refits nothing."""
    infer_output_format(output)
    if not is_stream(output):
        inputs = [model, expression, read_options["annotation"], samples]
        require_replaceable(output, inputs, force, _holds_only_predictions)
    table = predict_file(model, expression, samples=samples, prevalence=prevalence, **read_options)
    write_table(table, output)
    note_count = int((table["note"] != "").sum())
    suffix = f" {note_count:,} of them with a note." if note_count else ""
    typer.echo(f"Wrote {format_count(len(table), 'prediction')} to {output}.{suffix}", err=True)


def _holds_only_predictions(path: Path) -> bool:
    """Whether `path` is an earlier output to which the user has added no column or outcome."""
    with suppress(InputError):
        rows = iter_table_rows(path)
        if not (header := next(rows, None)):
            return detect_file_format(path) == "text"
        return is_prediction_table(header, rows) and count_worksheets(path) == 1
    return False
