"""A column whose cells are lists of numbers, typed as a column of numbers for each entry."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from fewlabels._core.arrays import first_where
from fewlabels._core.errors import InputError, counted, quoted
from fewlabels._tables.table import MAX_COLUMNS, Kind, entry_names, entry_of, is_vector

if TYPE_CHECKING:
    from fewlabels._tables.source import Source

_REMEDY = "Give every row a vector of one length or a blank, or leave the column out with --ignore."


def with_entries(source: Source, kinds: Mapping[str, Kind | None]) -> dict[str, Kind | None]:
    """Put all of a vector's entries in the place of its name, or of any one of them."""
    found: dict[str, Kind | None] = {}
    for name, kind in kinds.items():
        if name in found:
            continue
        cells = source.frame[source.column(name)]
        if kind == "text" or not is_vector(cells.dtype):
            found[name] = kind
            continue
        vector, width = entry_of(name) or (name, _usual_length(cells))
        if not 0 < width <= MAX_COLUMNS:
            raise InputError(
                f"{source.name}, column {quoted(vector)}: its first vectors have {width:,} "
                f"numbers, and must have 1 to {MAX_COLUMNS:,}. {_REMEDY}"
            )
        found |= dict.fromkeys(entry_names(vector, width), "number")
    return found


def unpacked(source: Source, kinds: Mapping[str, Kind | None]) -> Source:
    """The source with a column for each of the entries among ``kinds``."""
    columns: dict[str, np.ndarray] = {}
    for name in kinds:
        if name not in columns and (entry := entry_of(name)):
            cells = source.frame[source.column(name)]
            if is_vector(cells.dtype):
                matrix = np.ascontiguousarray(_matrix(source, cells, *entry).T)
                columns |= dict(zip(entry_names(*entry), matrix, strict=True))
    if not columns:
        return source
    return replace(source, frame=pl.DataFrame(source.frame.to_dict() | columns))


def cells_per_row(frame: pl.DataFrame) -> int:
    """The width of a row, with each number of a vector counted."""
    return sum(max(_usual_length(each), 1) if is_vector(each.dtype) else 1 for each in frame)


def _lengths(cells: pl.Series) -> np.ndarray:
    lengths = cells.list.len() if cells.dtype == pl.List else cells.arr.len()
    return lengths.fill_null(0).to_numpy()


def _usual_length(cells: pl.Series) -> int:
    lengths = _lengths(cells)
    lengths, counts = np.unique(lengths[lengths > 0], return_counts=True)
    return int(lengths[counts.argmax()]) if len(lengths) else 0


def _matrix(source: Source, cells: pl.Series, vector: str, width: int) -> np.ndarray:
    """A blank, or an empty list, is a row of NaN."""
    lengths = _lengths(cells)
    if (row := first_where((lengths > 0) & (lengths != width))) is not None:
        raise InputError(
            f"{source.place(row, vector)}: this vector has {counted(lengths[row], 'number')}, "
            f"where the pool's have {width:,}. {_REMEDY}"
        )
    is_single = getattr(cells.dtype, "inner", None) == pl.Float32
    matrix = np.full((len(cells), width), np.nan, np.float32 if is_single else np.float64)
    if (filled := lengths > 0).any():
        kind = pl.Array(pl.Float32 if is_single else pl.Float64, width)
        matrix[filled] = cells.filter(filled).cast(kind).to_numpy()
    return matrix
