"""Export of an assay as an Excel workbook whose formulas score pasted values."""

from collections.abc import Iterable
from typing import Any

from openpyxl import Workbook
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.utils import get_column_letter

from sigmeta.exports.calculation_sheet import (
    ROW,
    SAMPLE_ROW_COUNT,
    SAMPLE_ROWS,
    CalculationSheet,
    ResultCells,
    format_weight_range,
)
from sigmeta.exports.formula import Formula
from sigmeta.outcomes.base import FormulaDialect
from sigmeta.scoring.delta_ct import GENES_PLACEHOLDER

_BOLD, _CENTRED = Font("Calibri", 11, bold=True), Alignment(horizontal="center")
_INPUT_FILL, _HEADER_FILL = (
    PatternFill("solid", fgColor=colour) for colour in ("FFF9E5", "DDE8F0")
)


def build_workbook(formula: Formula) -> Workbook:
    """Build the workbook, with the sheets Samples, About, Weights and Working."""
    book = Workbook()
    book.active.title = "Samples"
    _write_about_sheet(book.create_sheet("About"), formula)
    weight_rows = _write_weights_sheet(book.create_sheet("Weights"), formula)
    calculations = CalculationSheet(book.create_sheet("Working"), formula, weight_rows)
    cells = calculations.write_steps()
    _write_row(book["Working"], 1, calculations.headers, is_header=True)
    _write_samples_sheet(book["Samples"], formula, weight_rows, cells)
    book["Weights"].protection.sheet = book["Working"].protection.sheet = True
    return book


def _format_excel_string(text: str) -> str:
    return '"' + ILLEGAL_CHARACTERS_RE.sub(" ", text).replace('"', '""') + '"'


def _write_row(sheet: Any, row: int, values: Iterable[Any], is_header: bool = False) -> None:
    """Write `values` to `row`. Strings are stored as text, never as formulas."""
    for column, value in enumerate(values, 1):
        is_text = isinstance(value, str)
        cell = sheet.cell(row, column, ILLEGAL_CHARACTERS_RE.sub(" ", value) if is_text else value)
        if is_text:
            cell.data_type, cell.number_format = "s", "@"
        if is_header:
            cell.font, cell.fill, cell.alignment = _BOLD, _HEADER_FILL, _CENTRED
            sheet.column_dimensions[get_column_letter(column)].width = max(len(value) + 3, 14)


def _write_samples_sheet(
    sheet: Any, formula: Formula, weight_rows: dict[str, int], result_cells: ResultCells
) -> None:
    genes = formula.table["gene"].tolist()
    dialect = FormulaDialect("IF", "EXP", "MAX", _format_excel_string)
    call_names = list(formula.build_call_expressions(formula.score_names, dialect))
    headers = ["sample", *genes, *call_names, *formula.score_names, "note"]
    _write_row(sheet, 1, headers, is_header=True)
    first_result_column = len(genes) + 2
    score_columns = range(first_result_column + len(call_names), len(headers))
    notes = format_weight_range(weight_rows["notes"], len(formula.notes))
    for row in SAMPLE_ROWS:
        cells = ResultCells(*(cell.replace(ROW, str(row)) for cell in result_cells))
        scores = [
            f"Weights!{get_column_letter(len(genes) + 2)}{weight_rows[name]} + "
            f"SUMPRODUCT({format_weight_range(weight_rows[name], len(genes))}, {cells.differences})"
            for name in formula.table.columns[2:]
        ]
        score_cells = [f"{get_column_letter(column)}{row}" for column in score_columns]
        results = [*formula.build_call_expressions(score_cells, dialect).values(), *scores]
        for column in range(1, first_result_column):
            sheet.cell(row, column).fill = _INPUT_FILL
        sheet.cell(row, 1).number_format = "@"
        for column, result in enumerate(results, first_result_column):
            sheet.cell(row, column, f'=IF({cells.is_scored}, {result}, "")').number_format = "0.000"
        for column in range(1, len(headers)):
            sheet.cell(row, column).alignment = _CENTRED
        is_empty = f"COUNTA(A{row}:{get_column_letter(len(genes) + 1)}{row}) = 0"
        note = f'INDEX({notes}, 1, {cells.status}) & "", "{GENES_PLACEHOLDER}", {cells.gene_list}'
        sheet.cell(row, len(headers), f'=IF({is_empty}, "", SUBSTITUTE({note}))')
    sheet.column_dimensions["A"].width = 16
    sheet.column_dimensions[get_column_letter(len(headers))].width = 130
    sheet.freeze_panes = "B2"


def _write_weights_sheet(sheet: Any, formula: Formula) -> dict[str, int]:
    """Write the assay's constants, and return the row number of each label."""
    table, normaliser, arrays = formula.table, formula.normaliser, formula.profile_arrays
    rows: dict[str, Iterable[Any]] = {"gene": [*table["gene"], "intercept"], "role": table["role"]}
    for name, intercept in zip(table.columns[2:], formula.intercepts.tolist(), strict=True):
        rows[name] = [*table[name], intercept]
    rows |= {
        "median level": normaliser.median_level,
        "max deviation": normaliser.max_deviation,
        "undetected level": normaliser.undetected_level,
    }
    if profile := formula.anchor_profile:
        rows |= {"anchor mean": arrays.mean, "inverse scale": arrays.inverse_scale}
        for number, direction in enumerate(arrays.outcome_basis.T, 1):
            rows[f"outcome direction {number}"] = direction
        rows["max distance"] = [  # by batch size
            profile.compute_limit(size) * profile.degrees_of_freedom
            for size in range(1, SAMPLE_ROW_COUNT + 1)
        ]
    rows["notes"] = formula.notes
    for row, (label, values) in enumerate(rows.items(), 1):
        _write_row(sheet, row, [label, *values], is_header=row == 1)
    sheet.column_dimensions["A"].width = 22
    return {label: row for row, label in enumerate(rows, 1)}


def _write_about_sheet(sheet: Any, formula: Formula) -> None:
    instructions = (
        f"Paste {formula.value_description} into the yellow cells of the sheet Samples, a row for "
        "each sample and in the order of its genes. The results appear to their right. "
    ) + (
        "For replicates, repeat the sample's name: each of its rows shows the result of their mean."
        if formula.is_ct
        else "Average replicates first."
    )
    topics = {"How to use it": instructions} | formula.documentation
    for row, (topic, text) in enumerate(topics.items(), 1):
        _write_row(sheet, row, [topic, text])
        sheet.cell(row, 1).font = _BOLD
        for cell in sheet[row]:
            cell.alignment = Alignment(wrap_text=True, vertical="top")
        sheet.row_dimensions[row].height = 8 + 15 * (1 + len(text) // 85)
    sheet.column_dimensions["A"].width, sheet.column_dimensions["B"].width = 26, 90
