"""Give each column of a source its kind: by its type, by its cells, or as the pool had it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from fewlabels._core.arrays import EPSILON, FloatArray, first_where
from fewlabels._core.errors import InputError, counted, listed, quoted
from fewlabels._tables.inference.guessing import kind_of_cells
from fewlabels._tables.parsing.ambiguity import decimal_mark, settle_mark, settle_order
from fewlabels._tables.parsing.booleans import read_booleans
from fewlabels._tables.parsing.dates import MICROSECONDS_PER_DAY, read_dates
from fewlabels._tables.parsing.numbers import is_missing, read_numbers, unpadded
from fewlabels._tables.parsing.text import as_text
from fewlabels._tables.source import Reading, Source
from fewlabels._tables.table import Kind, Table, check_values

TOP_ROWS = 20

_EXPECTED = {"number": "a number", "date": "a date", "boolean": "true or false"}


def typed_table(
    source: Source, kinds: Mapping[str, Kind | None], settled: Mapping[str, Reading] | None = None
) -> Table:
    """Read the named columns as the given kinds. None leaves a kind to be worked out.

    ``settled`` says how to read the columns whose every cell is known to be readable.
    """
    found: dict[str, Kind] = {}
    texts = {}
    precision: list[float] = []
    # Filled a column at a time, so that the numbers are never held twice.
    numbers = np.empty((len(kinds), source.frame.height))
    for name, stated in kinds.items():
        column = source.frame[source.column(name)]
        own = own_kind(source, column)
        is_settled = settled is not None and name in settled
        if (own in (None, "text") or stated == "text") and not is_settled:
            column = as_text(column)
        kind = found[name] = stated or own or kind_of_cells(column)
        if kind == "text":
            is_workbook = source.is_file and source.separator is None and own is None
            texts[name] = (unpadded(column) if is_workbook else column).str.normalize("NFC")
            continue
        values = numbers[len(precision)]
        if own == kind or (own, kind) == ("boolean", "number"):
            # Chunk by chunk, since joining them first would be another copy.
            np.concatenate([_own_values(chunk) for chunk in column.get_chunks()], out=values)
        elif settled and is_settled:
            values[:] = _settled_values(column, kind, settled[name])
        else:
            values[:] = read_values(source, as_text(column), kind, guessed=not stated)[0]
        precision.append(float(np.finfo(np.float32).eps) if column.dtype == pl.Float32 else EPSILON)
    table = Table(found, numbers[: len(precision)].T, np.array(precision), texts)
    check_values(table, source.place)
    return table


def own_kind(source: Source, column: pl.Series) -> Kind | None:
    if column.dtype.is_nested():
        raise InputError(
            f"{source.name}, column {quoted(column.name)}: its cells are not plain values. "
            "Split it into plain columns, or leave it out with --ignore."
        )
    return kind_of_type(column.dtype)


def kind_of_type(dtype: pl.DataType) -> Kind | None:
    """None where only the cells can tell."""
    if dtype == pl.Boolean:
        return "boolean"
    if dtype in (pl.Date, pl.Datetime):
        return "date"
    if dtype.is_numeric() or dtype in (pl.Duration, pl.Time):
        return "number"
    return "text" if dtype in (pl.Categorical, pl.Enum) else None


def _own_values(column: pl.Series) -> FloatArray:
    if column.dtype in (pl.Date, pl.Datetime):
        return column.dt.epoch("us").to_numpy() / MICROSECONDS_PER_DAY
    if column.dtype in (pl.Duration, pl.Time):
        return column.cast(pl.Duration("us")).dt.total_microseconds().to_numpy() / 1e6
    return (column if column.dtype.is_float() else column.cast(pl.Float64)).to_numpy()


def read_values(
    source: Source, cells: pl.Series, kind: Kind, guessed: bool
) -> tuple[FloatArray, Reading]:
    """The values of trimmed text, and how any doubt about them was settled."""
    if kind == "number":
        numbers = read_numbers(cells)
        mark = settle_mark(source, cells, numbers)
        values, reading = numbers.values(mark), Reading(decimal=mark)
    elif kind == "date":
        dates = read_dates(cells)
        order = settle_order(source, cells, dates)
        values, reading = dates.values(order), Reading(dates=order)
    else:
        values, reading = read_booleans(cells, digits_too=True), Reading()
    unread = np.isnan(values) & cells.is_not_null().to_numpy()
    if unread.any():
        if (row := first_where(unread & ~is_missing(cells))) is not None:
            raise _unreadable(source, cells, row, kind, guessed)
        words = cells.filter(unread).unique(maintain_order=True)
        source.notes.append(blanks_note(source, cells.name, int(unread.sum()), words))
    return values, reading


def blanks_note(source: Source, column: str, count: int, words: Iterable[str]) -> str:
    return (
        f"{source.name}, column {quoted(column)}: {counted(count, 'cell')} saying "
        f"{listed(words, most=3)} taken as blank."
    )


def _settled_values(column: pl.Series, kind: Kind, reading: Reading) -> FloatArray:
    if reading.decimal == "." and column.dtype == pl.String:
        plain = column.cast(pl.Float64, strict=False)
        if plain.null_count() == column.null_count():
            return plain.to_numpy()
    if kind == "number":
        return read_numbers(as_text(column)).values(reading.decimal or ".")
    if kind == "date":
        return read_dates(as_text(column)).values(reading.dates or "dmy")
    return read_booleans(as_text(column), digits_too=True)


def _unreadable(
    source: Source, cells: pl.Series, row: int, kind: Kind, guessed: bool
) -> InputError:
    others = "most of the column is" if guessed else "it has to be"
    remedy = "Correct the cell or leave it empty."
    if kind == "date" and read_numbers(cells[row : row + 1]).readable.all():
        remedy = "Format the column as dates, and save again."
    if guessed and source.is_file:
        remedy += (
            f" If the column holds categories or codes, give --text {quoted(cells.name)};"
            " --id or --ignore leaves it out."
        )
    elif guessed:
        remedy += " If the column holds categories or codes, give it a categorical type."
    if source.is_file and row < TOP_ROWS:
        remedy += " If this row holds units, delete it; if column names, give --header-row."
    return InputError(
        f"{source.place(row, cells.name)}: {quoted(cells[row])} is not {_EXPECTED[kind]}, "
        f"but {others}. {remedy}"
    )


@dataclass
class ColumnTypes:
    """The columns to read, and what is known of them so far.

    Attributes
    ----------
    kinds
        None stands until the first chunk in which the column has a filled cell.
    habits
        The decimal mark and the order of dates, once some cell has shown them.
    """

    kinds: dict[str, Kind | None]
    habits: Reading = field(default_factory=Reading)

    def table(self, source: Source) -> Table:
        """Type the next chunk. Its notes are added to the source's, once for each column."""
        own = replace(source, frame=self._with_plain_numbers(source), notes=[], habits=self.habits)
        table = typed_table(own, self.kinds)
        for name, kind in table.kinds.items():
            if kind != "text" or table.texts[name].null_count() < len(table):
                self.kinds[name] = kind
        said = {_subject(note) for note in source.notes}
        source.notes.extend(note for note in own.notes if _subject(note) not in said)
        if not self.habits.decimal:
            self.habits = replace(self.habits, decimal=decimal_mark(source))
        if not self.habits.dates:
            self._learn_date_order(source)
        return table

    def _with_plain_numbers(self, source: Source) -> pl.DataFrame:
        """Once the decimal mark is known to be a point, one cast reads most columns."""
        frame = source.frame
        if self.habits.decimal != "." or source.reading.decimal == "," or source.separator == ";":
            return frame
        names = [source.column(name) for name, kind in self.kinds.items() if kind == "number"]
        cells = frame[names].select(pl.col(pl.String))
        numbers = cells.cast(pl.Float64, strict=False).fill_nan(None)
        pairs = zip(numbers, cells, strict=True)
        return frame.with_columns(new for new, old in pairs if new.null_count() == old.null_count())

    def _learn_date_order(self, source: Source) -> None:
        columns = (source.frame[source.column(n)] for n, k in self.kinds.items() if k == "date")
        shown = [read_dates(as_text(c)).orders for c in columns if c.dtype == pl.String]
        orders = {source.reading.dates} if source.reading.dates else set().union(*shown)
        if len(orders) == 1:
            self.habits = replace(self.habits, dates=orders.pop())


def _subject(note: str) -> str:
    """What a note is about, without the row or the counts that differ between chunks."""
    _, column, rest = note.partition(", column ")
    return rest.partition(": ")[0] if column else note
