"""The workbook's sheet Working, which averages replicates and applies the QC of `predict`.

It has a row for each row of the sheet Samples. A step is one column, or a column for each gene,
so that no formula grows with the number of targets: Excel's limit is 8,192 characters.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from openpyxl.utils import get_column_letter
from openpyxl.worksheet.formula import ArrayFormula

from sigmeta.config.cohort import UNDETECTED_CT
from sigmeta.exports.formula import BATCH_MISMATCH_STATUS, SAMPLE_MISMATCH_STATUS, Formula
from sigmeta.formats.numbers import NO_VALUE
from sigmeta.formats.wells import MAX_CT, MAX_REPLICATE_DEVIATION, SINGLE_COPY_CT, UNDETECTED_CODE
from sigmeta.scoring import delta_ct
from sigmeta.scoring.anchor_profile import MAX_RESIDUAL
from sigmeta.scoring.delta_ct import Status

SAMPLE_ROW_COUNT = 96
SAMPLE_ROWS = range(2, SAMPLE_ROW_COUNT + 2)
ROW = "{row}"  # in a formula, stands for the number of its row
_BATCH_ROW = SAMPLE_ROWS[-1] + 2  # holds the mean residuals, and their test
# `UNDETECTED_PATTERN`'s words, without spaces and full stops.
_UNDETECTED_WORDS = "|undet|undetermined|undetected|noct|nocq|noamp|notdetected|nd|"
_INVALID = '"invalid"'

type GeneCells = list[str]  # a cell reference for each gene


class ResultCells(NamedTuple):
    """References to the results, with `ROW` for the row number."""

    differences: str  # the range of levels minus the reference mean, with undetected ones imputed
    is_scored: str
    status: str
    gene_list: str  # the genes that the note names


class CalculationSheet:
    """Writes the steps from left to right."""

    def __init__(self, sheet: Any, formula: Formula, weight_rows: dict[str, int]) -> None:
        """`weight_rows` maps each label in the sheet Weights to its row number."""
        self.headers = ["row"]
        self._sheet, self._formula, self._weight_rows = sheet, formula, weight_rows
        self._gene_count = len(formula.table)
        self._is_reference = formula.normaliser.references.tolist()

    def write_steps(self) -> ResultCells:
        """Write all formulas, and collect the column names in `headers`."""
        for row in SAMPLE_ROWS:
            self._sheet.cell(row, 1, row)
        values = [f"Samples!{get_column_letter(i + 2)}{ROW}" for i in range(self._gene_count)]
        first_row = f"A{ROW}"
        if self._formula.is_ct:
            values, first_row = self._add_replicate_means(values)
        format_log2 = self._formula.format_log2_expression
        levels = self._add_gene_columns(
            "level",
            lambda i: (
                f'IF(ISNUMBER({values[i]}), {format_log2(values[i], "LOG({}, 2)", "MAX")}, "")'
            ),
        )
        undetected = self._add_gene_columns(
            "undetected",
            lambda i: (
                f"IF(ISNUMBER({levels[i]}), IF(OR(AND(-{levels[i]} >= {UNDETECTED_CT}, "
                f"-{levels[i]} <= {MAX_CT}), -{levels[i]} = {UNDETECTED_CODE}), 1, 0), 0)"
            ),
        )
        mean = self._add_column(
            "reference mean", f"IFERROR(AVERAGE({self._list_references(levels)}), 0)"
        )
        status, gene_list = self._add_statuses(levels, undetected, mean)
        passes_qc = f"{status} >= {Status.TARGET_UNDETECTED}"
        differences = self._add_gene_columns(
            "minus references",
            lambda i: (
                f"IF({passes_qc}, IF({undetected[i]} = 1, MAX(-{UNDETECTED_CT} - {mean}, "
                f"{self._get_weight_cell('undetected level', i)}), {levels[i]} - {mean}), 0)"
            ),
        )
        status = self._add_profile_tests(differences, undetected, status, first_row)
        is_scored = self._add_column(
            "scored", f"AND({status} >= {Status.TARGET_UNDETECTED}, {status} <= {Status.PASSED})"
        )
        cells = _format_row_range(differences), is_scored, status, gene_list
        return ResultCells(*(f"Working!{cell}" for cell in cells))

    def _add_replicate_means(self, inputs: GeneCells) -> tuple[GeneCells, str]:
        """Return the mean Ct of the rows with one sample name, and the first of those rows."""
        name, names = f"Samples!A{ROW}", f"Samples!{_format_column_range(f'A{ROW}')}"
        first_row = self._add_column(
            "first row of sample",
            f'IF(TRIM({name}) = "", A{ROW}, MIN(IF(EXACT(TRIM({names}), TRIM({name})), '
            f"{_format_column_range(f'A{ROW}')})))",
            is_array=True,
        )
        in_sample = f"({_format_column_range(first_row)} = {first_row})"
        row_count = self._add_column("replicate count", f"SUMPRODUCT(--{in_sample})")
        wells = self._add_gene_columns("well", lambda i: _format_ct_parser(inputs[i]))
        ranges = list(map(_format_column_range, wells))
        late = [f"({ct} >= {UNDETECTED_CT}) * ({ct} <= {MAX_CT})" for ct in ranges]
        numbers = [f"{in_sample} * ISNUMBER({ct})" for ct in ranges]
        detected = [f"{number} * (1 - {late[i]})" for i, number in enumerate(numbers)]
        medians = self._add_gene_columns(
            "median",
            lambda i: (
                f'IF({row_count} = 1, "", IF(SUM({detected[i]}) = 0, {UNDETECTED_CT}, '
                f"MEDIAN(IF({detected[i]}, {ranges[i]}))))"
            ),
            is_array=True,
        )

        def format_mean(i: int) -> str:
            ct, median, count = ranges[i], medians[i], f"SUM({detected[i]})"
            near = f"IF({detected[i]}, --(ABS({ct} - {median}) <= {MAX_REPLICATE_DEVIATION}), 0)"
            return _format_cases(
                {
                    f"{row_count} = 1": wells[i],
                    f"SUM({in_sample} * ({ct} = {_INVALID})) > 0": _INVALID,
                    f"SUM({numbers[i]}) > 2 * {count}": (
                        f'IF({median} < {SINGLE_COPY_CT}, "", {UNDETECTED_CT})'
                    ),
                    f"SUM({near}) < MAX(MIN({count}, 2), 1)": '""',
                },
                f"AVERAGE(IF({near}, {ct}))",
            )

        return self._add_gene_columns("mean Ct", format_mean, is_array=True), first_row

    def _add_statuses(self, levels: GeneCells, undetected: GeneCells, mean: str) -> tuple[str, str]:
        """Mirror `DeltaCtNormaliser.compute_statuses`. Return the status and its genes' names."""
        excess = self._add_gene_columns(
            "excess deviation",
            lambda i: (
                f"IF(ISNUMBER({levels[i]}), ABS({levels[i]} - {mean} - "
                f"{self._get_weight_cell('median level', i)}) - "
                f"{self._get_weight_cell('max deviation', i)}, 0)"
            ),
        )
        max_excess = self._add_column("reference excess", f"MAX({self._list_references(excess)})")
        is_raw_ct = self._add_column(
            "raw Ct", f"-MIN({self._list_references(levels)}) > {delta_ct.MIN_RAW_REFERENCE_CT}"
        )
        max_count = delta_ct.MAX_UNDETECTED_FRACTION * self._is_reference.count(False)
        is_mostly_undetected = self._add_column(
            "mostly undetected", f"SUM({_format_row_range(undetected)}) > {max_count}"
        )
        row_range, count = _format_row_range(levels), self._gene_count
        is_constant = self._add_column(
            "constant",
            f"IF(COUNT({row_range}) < {max(count, delta_ct.MIN_CONSTANT_GENE_COUNT)}, FALSE, "
            f"SUMPRODUCT(--({row_range} = MEDIAN({row_range}))) / {count} > "
            f"{delta_ct.MAX_CONSTANT_FRACTION})",
        )

        def format_status(i: int) -> str:
            level, is_undetected = levels[i], f"{undetected[i]} = 1"
            is_missing = f"NOT(ISNUMBER({level}))"
            is_invalid = (
                f"IF(OR({is_missing}, {is_undetected}), FALSE, "
                f"OR(AND({is_raw_ct}, -{level} < {delta_ct.MIN_CT}), -{level} > {MAX_CT}))"
            )
            if self._is_reference[i]:
                min_level = self._formula.normaliser.min_reference_level
                is_worst = f"{excess[i]} >= {max_excess} - {delta_ct.TIE_TOLERANCE:.12f}"
                cases = {
                    f"OR({is_missing}, {is_undetected}, {is_invalid})": Status.REFERENCE_FAILED,
                    f"{mean} < {min_level!r}": Status.LOW_INPUT,
                    is_constant: Status.CONSTANT,
                    f"AND({excess[i]} > 0, {is_worst})": Status.REFERENCE_OUTLIER,
                }
            else:
                is_outlier = f"OR({is_invalid}, AND({excess[i]} > 0, {undetected[i]} = 0))"
                cases = {
                    f"AND({is_undetected}, {is_mostly_undetected})": Status.MOSTLY_UNDETECTED,
                    is_outlier: Status.TARGET_OUTLIER,
                    is_missing: Status.TARGET_MISSING,
                    is_undetected: Status.TARGET_UNDETECTED,
                }
            return _format_cases(cases, Status.PASSED)

        statuses = self._add_gene_columns("status", format_status)
        status = self._add_column("lowest status", f"MIN({_format_row_range(statuses)})")
        names = '""'
        for i, gene in enumerate(self._formula.table["gene"]):
            name = self._get_weight_cell("gene", i)
            names = self._add_column(
                f"genes in note, to {gene}",
                f"{names} & IF(AND({statuses[i]} = {status}, {status} < {Status.PASSED}), "
                f'", " & {name}, "")',
            )
        return status, self._add_column("genes in note", f"MID({names}, 3, LEN({names}))")

    def _add_profile_tests(
        self, differences: GeneCells, undetected: GeneCells, status: str, first_row: str
    ) -> str:
        """Mirror `AnchorProfile.describe_mismatches`. Return the final status."""
        if not self._formula.anchor_profile:
            return status
        residuals = self._add_gene_columns(
            "residual",
            lambda i: (
                f"IF({undetected[i]} = 1, 0, MIN(MAX(({differences[i]} - "
                f"{self._get_weight_cell('anchor mean', i)}) * "
                f"{self._get_weight_cell('inverse scale', i)}, -{MAX_RESIDUAL}), {MAX_RESIDUAL}))"
            ),
        )
        row_range = _format_row_range(residuals)
        squares = [f"SUMSQ({row_range})"] + [
            f"SUMPRODUCT({format_weight_range(row, self._gene_count)}, {row_range})^2"
            for label, row in self._weight_rows.items()
            if label.startswith("outcome direction")
        ]
        distance = self._add_column("distance", " - ".join(squares))
        limits = format_weight_range(self._weight_rows["max distance"], SAMPLE_ROW_COUNT)
        passes_qc = f"{status} >= {Status.TARGET_UNDETECTED}"
        is_unlike = f"{distance} > INDEX({limits}, 1, 1)"
        in_batch = self._add_column(
            "in batch", f"IF(AND({passes_qc}, NOT({is_unlike}), {first_row} = A{ROW}), 1, 0)"
        )

        mask = _format_column_range(in_batch)
        batch_size, batch_distance = (
            cell.replace(ROW, str(_BATCH_ROW)) for cell in (in_batch, distance)
        )
        batch_formulas = {in_batch: f"SUM({mask})", distance: " - ".join(squares)} | {
            cell: f"SUMPRODUCT({mask}, {_format_column_range(cell)}) / MAX({batch_size}, 1)"
            for cell in residuals
        }
        self._sheet.cell(_BATCH_ROW, 1, "batch")
        for cell, expression in batch_formulas.items():
            self._write_formula(cell, expression, _BATCH_ROW)
        cases = {
            f"NOT({passes_qc})": status,
            is_unlike: SAMPLE_MISMATCH_STATUS,
            f"{batch_size} < 2": status,
            f"{batch_distance} > INDEX({limits}, 1, {batch_size})": BATCH_MISMATCH_STATUS,
        }
        return self._add_column("status", _format_cases(cases, status))

    def _add_column(self, header: str, expression: str, is_array: bool = False) -> str:
        """Write `expression` to the next column, and return the reference to its cell."""
        self.headers.append(header)
        cell = f"{get_column_letter(len(self.headers))}{ROW}"
        for row in SAMPLE_ROWS:
            self._write_formula(cell, expression, row, is_array)
        return cell

    def _add_gene_columns(
        self, header: str, format_expression: Callable[[int], str], is_array: bool = False
    ) -> GeneCells:
        return [
            self._add_column(f"{gene} {header}", format_expression(index), is_array)
            for index, gene in enumerate(self._formula.table["gene"])
        ]

    def _write_formula(self, cell: str, expression: str, row: int, is_array: bool = False) -> None:
        cell, text = cell.replace(ROW, str(row)), f"={expression}".replace(ROW, str(row))
        self._sheet[cell] = ArrayFormula(cell, text) if is_array else text

    def _get_weight_cell(self, label: str, gene_index: int) -> str:
        return f"Weights!{get_column_letter(gene_index + 2)}{self._weight_rows[label]}"

    def _list_references(self, cells: GeneCells) -> str:
        return ", ".join(cell for i, cell in enumerate(cells) if self._is_reference[i])


def format_weight_range(row: int, column_count: int) -> str:
    """Return the range of the first `column_count` values in `row` of the sheet Weights."""
    return f"Weights!B{row}:{get_column_letter(column_count + 1)}{row}"


def _format_row_range(cells: GeneCells) -> str:
    return f"{cells[0]}:{cells[-1]}"


def _format_column_range(cell: str) -> str:
    return ":".join(cell.replace(ROW, str(row)) for row in (SAMPLE_ROWS[0], SAMPLE_ROWS[-1]))


def _format_cases(results_by_condition: dict[str, Any], default: str | int) -> str:
    """Return nested IF calls that give the result of the first true condition."""
    calls = "".join(f"IF({test}, {result}, " for test, result in results_by_condition.items())
    return f"{calls}{default}{')' * len(results_by_condition)}"


def _format_ct_parser(cell: str) -> str:
    """Return an expression for the Ct in `cell`: '' if it is empty, 'invalid' if other text."""
    text = f"LOWER(TRIM({cell}))"
    word = f'SUBSTITUTE(SUBSTITUTE({text}, " ", ""), ".", "")'
    cases = {
        f"ISERROR({cell})": '""',
        f"ISNUMBER({cell})": f"IF({cell} = {UNDETECTED_CODE}, {UNDETECTED_CT}, {cell})",
        f'ISNUMBER(FIND("|" & {text} & "|", "|{"|".join(sorted(NO_VALUE))}|"))': '""',
        f'ISNUMBER(FIND("|" & {word} & "|", "{_UNDETECTED_WORDS}"))': UNDETECTED_CT,
        f'AND(LEFT({word}, 1) = ">", LEN({word}) = 3)': UNDETECTED_CT,
    }
    return _format_cases(cases, _INVALID)
