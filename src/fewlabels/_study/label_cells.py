"""Read a column of labels: numbers, blanks, and words that mark a failed measurement."""

import numpy as np
import polars as pl

from fewlabels._core.arrays import LARGEST_VALUE, BoolArray, FloatArray, first_where
from fewlabels._core.errors import InputError, quoted
from fewlabels._study.pool import WEIGHT
from fewlabels._tables.parsing.ambiguity import (
    ambiguous_number,
    check_percentages,
    decimal_mark,
    has_comma,
)
from fewlabels._tables.parsing.numbers import Numbers, is_missing, read_numbers
from fewlabels._tables.parsing.text import as_text
from fewlabels._tables.source import DecimalMark, Source

FAILED = ("failed", "fail", "failure", "x")

# In a sheet these were typed on purpose. In a pool they are how programs export a blank.
_FAILED_IN_SHEETS = (*FAILED, "na", "n/a", "n.a.", "#n/a", "nan")


def pool_labels(
    source: Source, name: str, stated: DecimalMark | None = None
) -> tuple[FloatArray, BoolArray]:
    """The labels that came with the pool, and which of its rows failed."""
    column = source.frame[name]
    cells = as_text(column.cast(pl.Float64) if column.dtype.is_float() else column)
    numbers = read_numbers(cells)
    if source.reading.decimal or column.dtype.is_numeric():
        check_percentages(source, cells, numbers)
        values = numbers.values("." if column.dtype.is_numeric() else source.reading.decimal or ".")
    else:
        # With semicolons and no other decimals in sight, neither mark can be assumed.
        usual = decimal_mark(source) or (None if source.separator == ";" else ".")
        values = _values(source, cells, numbers, {usual} if usual else set(), stated)
    failed = _says(cells, FAILED)
    _check(source, cells, values, failed | is_missing(cells))
    return values, failed


def sheet_labels(
    sheet: Source, name: str, written_with: DecimalMark, stated: DecimalMark | None
) -> tuple[FloatArray, BoolArray]:
    """The labels typed into a sheet, and which of its rows failed."""
    cells = as_text(sheet.frame[name])
    weights = sheet.find(WEIGHT)
    saved_with = read_numbers(as_text(sheet.frame[weights])).shown if weights else set()
    values = _values(sheet, cells, read_numbers(cells), saved_with or {written_with}, stated)
    failed = _says(cells, _FAILED_IN_SHEETS)
    _check(sheet, cells, values, failed | cells.is_null().to_numpy())
    return values, failed


def _values(
    source: Source,
    cells: pl.Series,
    numbers: Numbers,
    decimals: set[DecimalMark],
    stated: DecimalMark | None,
) -> FloatArray:
    """Read labels such as 1,234 as decimals where their mark is one that the file uses so.

    Others are never taken for thousands unless the user has ``stated`` the mark, since
    whoever typed them may use another than the program that saved the file. The stated
    mark settles only those, so it cannot spoil another sheet.
    """
    check_percentages(source, cells, numbers)
    if len(numbers.shown) == 1:
        decimals = decimals | numbers.shown
    comma = has_comma(cells)
    doubtful = numbers.ambiguous & ~np.where(comma, "," in decimals, "." in decimals)
    if not stated and (row := first_where(doubtful)) is not None:
        raise ambiguous_number(source, cells, numbers, row)
    as_decimals = np.where(comma, numbers.values(","), numbers.values("."))
    return np.where(doubtful, numbers.values(stated or "."), as_decimals)


def _says(cells: pl.Series, words: tuple[str, ...]) -> BoolArray:
    return cells.str.to_lowercase().is_in(words).fill_null(False).to_numpy()


def _check(source: Source, cells: pl.Series, values: FloatArray, excused: BoolArray) -> None:
    if (row := first_where(~(np.abs(values) <= LARGEST_VALUE) & ~excused)) is not None:
        problem = "not a number" if np.isnan(values[row]) else "infinite or too large"
        raise InputError(
            f"{source.place(row, cells.name)}: the label {quoted(cells[row])} is {problem}. "
            "Enter a plain number such as 12.5, leave the cell empty if the row is not measured "
            "yet, or type failed if it cannot be. If the labels are classes, give "
            "--task classification."
        )
