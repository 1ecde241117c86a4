"""Settle the numbers and dates that could be read in two ways."""

from __future__ import annotations

from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from fewlabels._core.arrays import BoolArray, first_where
from fewlabels._core.errors import InputError, quoted
from fewlabels._tables.dates import Dates
from fewlabels._tables.numbers import Numbers, is_missing, read_numbers
from fewlabels._tables.source import EVIDENCE_ROWS, DateOrder, DecimalMark, Source
from fewlabels._tables.text import end_to_end

# Each column in doubt asks what the whole table shows.
_SHOWN: WeakKeyDictionary[Source, DecimalMark | None] = WeakKeyDictionary()


def decimal_mark(source: Source) -> DecimalMark | None:
    """The mark that the user stated, or the only one that the table's numbers show."""
    if source.reading.decimal:
        return source.reading.decimal
    if source not in _SHOWN:
        _SHOWN[source] = _shown_in(source.frame if source.top is None else source.top)
    return _SHOWN[source]


def _shown_in(frame: pl.DataFrame) -> DecimalMark | None:
    marks: set[DecimalMark] = set()
    for some, cells in end_to_end([c for c in frame.head(EVIDENCE_ROWS) if c.dtype == pl.String]):
        numbers, shape = read_numbers(cells), (len(some), len(some[0]))
        readable, said = numbers.readable, numbers.readable
        said[~readable] = ~is_missing(cells.filter(~readable))
        is_numeric = readable.reshape(shape).sum(axis=1) >= 0.9 * said.reshape(shape).sum(axis=1)
        marks |= {m for m in numbers.under if numbers.only(m).reshape(shape)[is_numeric].any()}
    return marks.pop() if len(marks) == 1 else None


def settle_mark(source: Source, cells: pl.Series, numbers: Numbers) -> DecimalMark:
    """Choose between 1.234 and 1234 by the column's other cells, or else the table's."""
    check_percentages(source, cells, numbers)
    if not numbers.ambiguous.any():
        return "."
    marks = numbers.shown
    if mark := source.reading.decimal or (min(marks) if len(marks) == 1 else None):
        return mark
    # Points group thousands only where commas are decimal, and such files use semicolons.
    comma, semicolons = has_comma(cells), source.separator == ";"
    doubtful = numbers.ambiguous & (comma | semicolons | ("," in marks))
    mark = None if marks else decimal_mark(source) or source.defaults.decimal
    if mark is None and not doubtful.any():
        return "."

    row = int((doubtful if doubtful.any() else numbers.ambiguous).argmax())
    thousands = first_where(numbers.ambiguous & (comma == (mark == ".")))
    if mark is None or (thousands is not None and semicolons and mark == "."):
        raise ambiguous_number(source, cells, numbers, row)
    if thousands is not None:
        value = numbers.values(mark)[thousands]
        source.note(
            cells.name,
            f"{source.place(thousands, cells.name)}: read {quoted(cells[thousands])} as "
            f"{value:.10g}, since other numbers have the decimal mark {quoted(mark)} "
            "(--decimal chooses the other).",
        )
    return mark


def has_comma(cells: pl.Series) -> BoolArray:
    return cells.str.contains(",", literal=True).fill_null(False).to_numpy()


def ambiguous_number(source: Source, cells: pl.Series, numbers: Numbers, row: int) -> InputError:
    remedy = (
        "Name the decimal mark with --decimal '.' or --decimal ','."
        if source.is_file
        else "Convert the column to numbers first."
    )
    return InputError(
        f"{source.place(row, cells.name)}: {quoted(cells[row])} could be "
        f"{numbers.under['.'][row]:.10g} or {numbers.under[','][row]:.10g}. {remedy}"
    )


def check_percentages(source: Source, cells: pl.Series, numbers: Numbers) -> None:
    """12% is 0.12, so a bare 13 beside it is very likely a hundred times too large."""
    percent = cells.str.ends_with("%").fill_null(False).to_numpy()
    if percent.any():
        row = first_where(~percent & (np.abs(numbers.values(".")) > 1))
        if row is not None:
            raise InputError(
                f"{source.place(row, cells.name)}: {quoted(cells[row])} has no percent sign, but "
                f"{quoted(cells[int(percent.argmax())])} in {source.row(int(percent.argmax()))} "
                "has. Write them all with the sign, or all without."
            )


def settle_order(source: Source, cells: pl.Series, dates: Dates) -> DateOrder:
    """Choose between day and month first by the column's other cells."""
    orders = dates.shown
    order = source.reading.dates or (min(orders) if len(orders) == 1 else None)
    if not order and not orders and source.defaults.dates and dates.ambiguous.any():
        order = source.defaults.dates
        source.notes.append(f"{source.name}: read dates as {order}, like the pool's.")
    if order or not dates.ambiguous.any():
        return order or "dmy"
    row = int(dates.ambiguous.argmax())
    remedy = (
        "Say which with --dates dmy or --dates mdy."
        if source.is_file
        else "Convert the column to dates first."
    )
    raise InputError(
        f"{source.place(row, cells.name)}: the date {quoted(cells[row])} could have the day "
        f"or the month first. {remedy}"
    )
