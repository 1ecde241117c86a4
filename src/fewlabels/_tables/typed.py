"""Give each column of a source its kind: by its type, by its cells, or as the pool had it."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import polars as pl

from fewlabels._core.arrays import EPSILON, FloatArray
from fewlabels._core.errors import InputError, counted, listed, quoted
from fewlabels._tables.cells import (
    as_text,
    first_where,
    read_booleans,
    settle_dates,
    settle_numbers,
)
from fewlabels._tables.dates import MICROSECONDS_PER_DAY, read_dates
from fewlabels._tables.numbers import is_missing, read_numbers, unpadded
from fewlabels._tables.source import Source
from fewlabels._tables.table import Kind, Table, check_values

_GUESS_CELLS = 1000
_TOP_ROWS = 20

# A few numbers among other text, as in "1", "2", "3+", are categories and no mistake.
_FEW_NUMBERS = 10

_EXPECTED = {"number": "a number", "date": "a date", "boolean": "true or false"}


def typed_table(source: Source, kinds: Mapping[str, Kind | None]) -> Table:
    """Read the named columns as the given kinds. None leaves a kind to be worked out."""
    found: dict[str, Kind] = {}
    texts = {}
    numeric = []
    precision = []
    for name, stated in kinds.items():
        column = source.frame[source.column(name)]
        own = _own_kind(source, column)
        if own in (None, "text") or stated == "text":
            column = as_text(column)
        kind = found[name] = stated or own or _guess_kind(column)
        if kind == "text":
            is_workbook = source.is_file and source.separator is None and own is None
            texts[name] = (unpadded(column) if is_workbook else column).str.normalize("NFC")
            continue
        if own == kind or (own, kind) == ("boolean", "number"):
            numeric.append(_own_values(column))
        else:
            numeric.append(_read_values(source, as_text(column), kind, guessed=not stated))
        precision.append(float(np.finfo(np.float32).eps) if column.dtype == pl.Float32 else EPSILON)
    numbers = np.array(numeric).T if numeric else np.empty((source.frame.height, 0))
    table = Table(found, numbers, np.array(precision), texts)
    check_values(table, source.place)
    return table


def _own_kind(source: Source, column: pl.Series) -> Kind | None:
    dtype = column.dtype
    if dtype.is_nested():
        raise InputError(
            f"{source.name}, column {quoted(column.name)}: its cells are not plain values. "
            "Split it into plain columns, or leave it out with --ignore."
        )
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
    return column.cast(pl.Float64).to_numpy()


def _guess_kind(cells: pl.Series) -> Kind:
    cells = cells.drop_nulls()
    some = _spread_sample(cells)
    if is_missing(some).any() or some.n_unique() <= _FEW_NUMBERS:
        cells = cells.filter(~is_missing(cells))
        some = _spread_sample(cells)
    if not len(cells):
        return "text"
    if not np.isnan(read_booleans(some)).any() and not np.isnan(read_booleans(cells)).any():
        return "boolean"
    is_number = read_numbers(some).readable
    if is_number.mean() >= 0.5:
        # Leading zeros mark codes, such as postcodes and sample numbers.
        if not some.str.contains("[.,]").any() and cells.str.contains("^0[0-9]+$").any():
            return "text"
        if some.filter(is_number).n_unique() > _FEW_NUMBERS:
            return "number"
        distinct = cells.unique()
        words = distinct.filter(~read_numbers(distinct).readable)
        # A word that comes once is a slip, and one that recurs is a category.
        return "text" if cells.is_in(words.to_list()).sum() > len(words) else "number"
    return "date" if read_dates(some).readable.mean() >= 0.5 else "text"


def _spread_sample(cells: pl.Series) -> pl.Series:
    return cells.gather(np.linspace(0, len(cells) - 1, min(len(cells), _GUESS_CELLS)).astype(int))


def _read_values(source: Source, cells: pl.Series, kind: Kind, guessed: bool) -> FloatArray:
    if kind == "number":
        values = settle_numbers(source, cells, read_numbers(cells))
    elif kind == "date":
        values = settle_dates(source, cells)
    else:
        values = read_booleans(cells, digits_too=True)
    unread = np.isnan(values) & cells.is_not_null().to_numpy()
    if not unread.any():
        return values
    if (row := first_where(unread & ~is_missing(cells))) is not None:
        raise _unreadable(source, cells, row, kind, guessed)
    source.notes.append(
        f"{source.name}, column {quoted(cells.name)}: {counted(unread.sum(), 'cell')} saying "
        f"{listed(cells.filter(unread).unique(maintain_order=True), most=3)} taken as blank."
    )
    return values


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
    if source.is_file and row < _TOP_ROWS:
        remedy += " If this row holds units, delete it; if column names, give --header-row."
    return InputError(
        f"{source.place(row, cells.name)}: {quoted(cells[row])} is not {_EXPECTED[kind]}, "
        f"but {others}. {remedy}"
    )
