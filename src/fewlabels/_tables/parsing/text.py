"""Write cells of any type as text, and read true and false."""

import datetime
from typing import Any
from uuid import UUID

import numpy as np
import polars as pl

from fewlabels._core.arrays import FloatArray
from fewlabels._tables.table import guarded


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
