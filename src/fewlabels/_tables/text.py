"""Work on cells as text: write any value as text, and blank the codes for missing values."""

from __future__ import annotations

import datetime
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any
from uuid import UUID

import numpy as np
import polars as pl

from fewlabels._core.arrays import FloatArray
from fewlabels._tables.numbers import read_numbers
from fewlabels._tables.source import Source
from fewlabels._tables.table import guarded

_BATCH_CELLS = 250_000


def read_booleans(cells: pl.Series, digits_too: bool = False) -> FloatArray:
    words = {"true": 1.0, "false": 0.0} | ({"1": 1.0, "0": 0.0} if digits_too else {})
    lower = cells.str.to_lowercase()
    return lower.replace_strict(words, default=None, return_dtype=pl.Float64).to_numpy()


def as_text(column: pl.Series) -> pl.Series:
    """Any column as trimmed text, with null for a blank."""
    column = guarded(column)
    if column.dtype.is_integer() or column.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Null):
        text = column.cast(pl.String)
    elif column.dtype.is_float():
        text = column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    else:
        cells = [None if cell is None else cell_text(cell) for cell in column.to_list()]
        text = pl.Series(column.name, cells, pl.String)
    return text.str.strip_chars().replace("", None)


def cell_text(cell: Any) -> str:
    """Write a cell's value as text that reads back to the same value.

    >>> cell_text(7.0), cell_text(1.2e-11), cell_text(datetime.datetime(2024, 2, 1))
    ('7', '1.2e-11', '2024-02-01')
    """
    if isinstance(cell, float | np.floating):
        return repr(float(cell)).removesuffix(".0")
    if isinstance(cell, datetime.datetime):
        return cell.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(cell, bytes):
        text = cell.decode(errors="backslashreplace")
        # Parquet keeps a UUID as its 16 bytes.
        is_uuid = len(cell) == 16 and (text.encode() != cell or not text.isprintable())
        return str(UUID(bytes=cell)) if is_uuid else text
    return str(cell)


def end_to_end(columns: list[pl.Series]) -> Iterator[tuple[list[pl.Series], pl.Series]]:
    """Yield a few of these equally long text columns at a time, and their cells in one series."""
    step = max(_BATCH_CELLS // max(len(columns[0]), 1), 1) if columns else 1
    for start in range(0, len(columns), step):
        some = columns[start : start + step]
        yield some, pl.concat(some, rechunk=len(some) > 1).rename("")


def across(cellwise: Callable[[pl.Series], pl.Series], columns: list[pl.Series]) -> list[pl.Series]:
    """Apply a function to the columns of text, and keep the others as they are.

    >>> [c.to_list() for c in across(lambda c: c + "!", [pl.Series(["a"]), pl.Series([1])])]
    [['a!'], [1]]
    """
    done = []
    for some, cells in end_to_end([column for column in columns if column.dtype == pl.String]):
        cells, length = cellwise(cells), len(some[0])
        done += [cells.slice(at * length, length).alias(c.name) for at, c in enumerate(some)]
    results = iter(done)
    return [next(results) if column.dtype == pl.String else column for column in columns]


def blanked(source: Source) -> Source:
    """The source without the codes that its reading declares. IDs are never put through this."""
    if not source.reading.blank:
        return source
    codes = declared_codes(source)
    columns = {c.name: _without(c.rename(""), list(codes[c.name])) for c in source.frame}
    return replace(source, frame=pl.DataFrame(columns), reading=replace(source.reading, blank=()))


def declared_codes(source: Source) -> dict[str, tuple[str, ...]]:
    options = (option.rpartition("=") for option in source.reading.blank)
    stated = dict.fromkeys((name and source.find(name), code.strip()) for name, _, code in options)
    return {n: tuple(code for at, code in stated if at in ("", n)) for n in source.frame.columns}


def _without(column: pl.Series, codes: list[str]) -> pl.Series:
    """A number matches however it is written, and other text only as it is.

    >>> _without(pl.Series(["-200,0", "nd", "ND", "5"]), ["-200", "nd"]).to_list()
    [None, None, 'ND', '5']
    """
    if not codes or column.dtype.is_nested():
        return column
    numbers = read_numbers(pl.Series(codes)).values(".")
    if column.dtype.is_numeric():
        values = column.cast(pl.Float32 if column.dtype == pl.Float32 else pl.Float64).to_numpy()
        with np.errstate(over="ignore"):
            coded = np.isin(values, numbers.astype(values.dtype))
    else:
        read = read_numbers(texts := as_text(column))
        coded = texts.is_in(codes).fill_null(False).to_numpy()
        coded = coded | (np.isin(read.values("."), numbers) & ~read.ambiguous)
    return pl.select(pl.when(~pl.Series(coded)).then(column)).to_series() if coded.any() else column
