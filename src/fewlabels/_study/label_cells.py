"""Read a column of labels: numbers, blanks, and words that mark a failed measurement."""

import numpy as np
import polars as pl

from fewlabels._core.arrays import LARGEST_VALUE, BoolArray, FloatArray
from fewlabels._core.errors import InputError, quoted
from fewlabels._study.pool import WEIGHT
from fewlabels._tables.cells import (
    ambiguous_number,
    as_text,
    check_percentages,
    first_where,
    has_comma,
    settle_numbers,
)
from fewlabels._tables.numbers import is_missing, read_numbers
from fewlabels._tables.source import DecimalMark, Source

_FAILED = ("failed", "fail", "failure", "x")

# In a sheet these were typed on purpose. In a pool they are how programs export a blank.
_FAILED_IN_SHEETS = (*_FAILED, "na", "n/a", "n.a.", "#n/a", "nan")


def pool_labels(source: Source, name: str) -> tuple[FloatArray, BoolArray]:
    """The labels that came with the pool, and which of its rows failed."""
    column = source.frame[name]
    cells = as_text(column.cast(pl.Float64) if column.dtype.is_float() else column)
    values = settle_numbers(source, cells, read_numbers(cells))
    failed = _says(cells, _FAILED)
    _check(source, cells, values, failed | is_missing(cells))
    return values, failed


def sheet_labels(
    sheet: Source, name: str, written_with: DecimalMark
) -> tuple[FloatArray, BoolArray]:
    """The labels typed into a sheet, and which of its rows failed.

    A label such as 1,234 is never taken for thousands unless the user says so: whoever
    typed it may use another decimal mark than the program that saved the sheet.
    """
    cells = as_text(sheet.frame[name])
    numbers = read_numbers(cells)
    check_percentages(sheet, cells, numbers)
    if sheet.reading.decimal:
        values = numbers.values(sheet.reading.decimal)
    else:
        weights = sheet.find(WEIGHT)
        decimals = read_numbers(as_text(sheet.frame[weights])).marks if weights else set()
        decimals = decimals or {written_with}
        if len(numbers.marks) == 1:
            decimals |= numbers.marks
        comma = has_comma(cells)
        trusted = np.where(comma, "," in decimals, "." in decimals)
        if (row := first_where(numbers.ambiguous & ~trusted)) is not None:
            raise ambiguous_number(sheet, cells, numbers, row)
        values = np.where(comma, numbers.values(","), numbers.values("."))
    failed = _says(cells, _FAILED_IN_SHEETS)
    _check(sheet, cells, values, failed | cells.is_null().to_numpy())
    return values, failed


def _says(cells: pl.Series, words: tuple[str, ...]) -> BoolArray:
    return cells.str.to_lowercase().is_in(words).fill_null(False).to_numpy()


def _check(source: Source, cells: pl.Series, values: FloatArray, excused: BoolArray) -> None:
    if (row := first_where(~(np.abs(values) <= LARGEST_VALUE) & ~excused)) is not None:
        problem = "not a number" if np.isnan(values[row]) else "infinite or too large"
        raise InputError(
            f"{source.place(row, cells.name)}: the label {quoted(cells[row])} is {problem}. "
            "Enter a plain number such as 12.5, leave the cell empty if the row is not measured "
            "yet, or type failed if it cannot be."
        )
