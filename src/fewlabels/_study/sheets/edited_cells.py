"""Notice feature cells that were changed in a sheet, whatever saving did to their spelling."""

from __future__ import annotations

from decimal import Decimal
from functools import partial
from typing import get_args

import numpy as np
import polars as pl

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray
from fewlabels._core.errors import counted, quoted
from fewlabels._study.sheets.matching import UNMATCHED, Asked, shared_columns, text_keys
from fewlabels._tables.parsing.batching import across
from fewlabels._tables.parsing.dates import MICROSECONDS_PER_DAY, read_dates
from fewlabels._tables.parsing.numbers import cast_numbers, is_missing, read_numbers
from fewlabels._tables.parsing.text import as_text, cell_text, read_booleans
from fewlabels._tables.parsing.times import read_times
from fewlabels._tables.source import DecimalMark, Source
from fewlabels._tables.table import Table

_MOST_COLUMNS = 5

# A number that is shown rounded is no edit, unless it moved by this many standard deviations.
_ROUNDING = 0.05
_MINUTE = 1 / 1440


def edited_cells(sheet: Source, rows: IntArray, asked: Asked) -> list[str]:
    """A note for each column with edits. ``rows`` are the sheet's positions in the pool."""
    known = np.flatnonzero(rows != UNMATCHED)
    sheet, table = sheet.take(known), asked.table.take(asked.rows.searchsorted(rows[known]))
    notes = []
    shared = shared_columns(sheet, asked) if len(known) else []
    for name, in_sheet in _not_plainly_equal(sheet, table, shared):
        cells = as_text(sheet.frame[in_sheet])
        edited = np.flatnonzero(_differ(cells, table, name, asked) & ~is_missing(cells)).tolist()
        if edited:
            others = f" The column differs in {counted(len(edited), 'cell')} in all."
            notes.append(
                f"{sheet.place(edited[0], in_sheet)}: the sheet has {quoted(cells[edited[0]])}, "
                f"which differs from the pool's {shown(table, name, edited[0])}."
                f"{others if len(edited) > 1 else ''} The pool's value is used. If the row was "
                "measured at the sheet's value, type failed as its label."
            )
    hidden = len(notes) - _MOST_COLUMNS
    more = [f"{sheet.name} differs from the pool in {counted(hidden, 'more column')}."]
    return notes[:_MOST_COLUMNS] + (more if hidden > 0 else [])


def _not_plainly_equal(
    sheet: Source, table: Table, shared: list[tuple[str, str]]
) -> list[tuple[str, str]]:
    """One cast clears most columns of numbers, which is far quicker where they are many."""
    numbers = dict(zip(table.numeric_names, table.numbers.T, strict=True))
    for mark in get_args(DecimalMark):
        cast = across(partial(cast_numbers, mark=mark), [sheet.frame[own] for _, own in shared])
        shared = [
            (name, own)
            for (name, own), cells in zip(shared, cast, strict=True)
            if table.kinds[name] != "number" or not np.array_equal(cells.to_numpy(), numbers[name])
        ]
    return shared


def _differ(cells: pl.Series, table: Table, name: str, asked: Asked) -> BoolArray:
    kind = table.kinds[name]
    if kind == "text":
        theirs = table.texts[name]
        differ = cells.ne_missing(theirs).to_numpy(writable=True)
        if differ.any():
            ours, pools = (text_keys(each.filter(differ)) for each in (cells, theirs))
            differ[differ] = np.not_equal(ours, pools)
        return differ
    pool = table.numeric([name])[:, 0].astype(np.float64)
    if kind == "boolean":
        readings = [read_booleans(cells, digits_too=True)]
        agree = readings[0] == pool
    elif kind == "date":
        dates = read_dates(cells)
        readings = [dates.values("dmy"), dates.values("mdy")]
        agree = np.any([(abs(d - pool) <= _MINUTE) | (d == np.floor(pool)) for d in readings], 0)
    else:
        numbers, reach = read_numbers(cells), _ROUNDING * asked.spread(name)
        times = read_times(cells)
        readings = [np.fmin(numbers.values(mark), times) for mark in get_args(DecimalMark)]
        agree = np.any([_rounds(pool, each, reach) for each in readings], 0)
    # A whole column may have been saved in a spelling that is not read, such as WAHR for true.
    is_read = ~np.isnan(readings).all(axis=0) | (agree.mean() > 0.5)
    return ~agree & is_read


def _rounds(exact: FloatArray, shown: FloatArray, reach: float) -> BoolArray:
    gaps = np.abs(shown - exact)
    close = gaps <= 1e-5 * np.abs(exact)
    for at in np.flatnonzero(~close & (gaps <= reach)):
        last_digit = Decimal(repr(float(shown[at]))).normalize().as_tuple().exponent
        close[at] = gaps[at] <= 0.5000001 * 10.0 ** int(last_digit)
    return close


def shown(table: Table, name: str, row: int) -> str:
    if table.kinds[name] == "text":
        return quoted(text) if (text := table.texts[name][row]) else "blank"
    if np.isnan(value := float(table.numeric([name])[row, 0])):
        return "blank"
    if table.kinds[name] == "date":
        return quoted(cell_text(np.datetime64(round(value * MICROSECONDS_PER_DAY), "us").item()))
    return quoted(bool(value) if table.kinds[name] == "boolean" else f"{value:.7g}")
