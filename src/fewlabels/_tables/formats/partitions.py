"""Read a Dask collection as pieces, and give the parts of a table one schema."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from fewlabels._core.errors import InputError, listed, quoted
from fewlabels._core.passes import Part, Remote, merged
from fewlabels._tables.frames import frame_source
from fewlabels._tables.matrices import as_matrix, is_frame
from fewlabels._tables.pieces import Piece, Pieces, loaded
from fewlabels._tables.source import Reading, Source, check_width
from fewlabels._tables.table import guarded


def dask_pieces(data: Any, name: str, reading: Reading, executor: Any) -> Pieces:
    """Count the partitions' rows, with a pass unless an array's chunks say."""
    if getattr(data, "ndim", None) != 2:
        raise InputError(
            f"{name} is a Dask {type(data).__name__} without rows and columns. "
            "Give a Dask dataframe or a 2-D Dask array."
        )
    has_names = is_frame(data)
    if has_names:
        if len(set(map(str, data.columns))) < len(data.columns):
            raise InputError(f"{name} has two columns of one name. Give each a name of its own.")
        partitions = data.to_delayed()
    else:
        as_matrix(np.empty((1, 1), data.dtype), name)
        check_width(name, data.shape[1])
        partitions = list(data.rechunk({1: -1}).to_delayed()[:, 0])

    if has_names or np.isnan(data.shape[0]):
        parts = [Part(0, 0, Remote(each, partial(_shape, name))) for each in partitions]
        counts, schemas = zip(*merged(loaded, list.__add__, parts, executor), strict=True)
    else:
        counts = data.chunks[0]
        schemas = (frame_source(np.empty((0, data.shape[1]), data.dtype), name).frame.schema,)
    filled = {f"partition {at}": schema for at, schema in enumerate(schemas) if counts[at]}
    schema = common_schema(name, filled) if filled else schemas[0]

    pieces = [
        Piece(count, partial(_read, name, number, schema if has_names else None, count), None, each)
        for number, (each, count) in enumerate(zip(partitions, counts, strict=True))
    ]
    shape = Source(name, pl.DataFrame(schema=schema), reading=reading)
    return Pieces(shape, pieces, has_names, executor).with_head()


def _shape(name: str, partition: Any) -> list[tuple[int, pl.Schema]]:
    """A column that is all blank here says nothing of its type."""
    frame = frame_source(partition, name).frame
    types = {c.name: pl.Null() if c.null_count() == len(c) > 0 else c.dtype for c in frame}
    return [(frame.height, pl.Schema(types))]


def _read(
    name: str, number: int, schema: pl.Schema | None, count: int, columns: list[str], partition: Any
) -> tuple[Any, None]:
    if len(partition) != count:
        raise InputError(
            f"{name}: partition {number} has {len(partition):,} rows, and had {count:,}. Rows "
            "must keep their positions from pass to pass, so persist it or save it as Parquet."
        )
    if schema is None:
        return as_matrix(partition, name), None
    labels = {str(label): label for label in partition.columns}
    frame = frame_source(partition[[labels[column] for column in columns]], name).frame
    return cast_to(schema, frame), None


def common_schema(name: str, schemas: Mapping[str, pl.Schema]) -> pl.Schema:
    """The first part's columns, in types that hold every part's cells.

    Their order may differ, and so may types of one kind, such as whole and other numbers.
    """
    (first, schema), *others = schemas.items()
    origins = dict.fromkeys(schema, first)
    for part, theirs in others:
        if theirs == schema:
            continue
        faults = [
            f"{verb} {listed(names)}"
            for verb, names in (
                ("lacks", [column for column in schema if column not in theirs]),
                ("adds", [column for column in theirs if column not in schema]),
            )
            if names
        ]
        if faults:
            raise InputError(
                f"{name}: {part} has other columns than {first}. It {' and '.join(faults)}. "
                "Give every part the same columns, or take that one out."
            )
        schema = pl.Schema(schema)
        for column, ours in schema.items():
            if (both := _holding_both(ours, theirs[column])) is None:
                raise InputError(
                    f"{name}: column {quoted(column)} holds {_holds(theirs[column])} in {part}, "
                    f"and {_holds(ours)} in {origins[column]}. Give it one type in every part."
                )
            schema[column], origins[column] = both, part if ours == pl.Null else origins[column]
    return schema


def cast_to(schema: pl.Schema, part: pl.DataFrame) -> pl.DataFrame:
    """Some of a part's columns, in the common types."""
    return pl.DataFrame({c.name: guarded(c).cast(schema[c.name]) for c in part})


def _holding_both(ours: pl.DataType, theirs: pl.DataType) -> pl.DataType | None:
    if ours == theirs or pl.Null in (ours, theirs):
        return theirs if ours == pl.Null else ours
    if _holds(ours) != _holds(theirs):
        return None
    if _holds(ours) == "text":
        return pl.String()
    try:
        empty = [pl.DataFrame(schema={"": dtype}) for dtype in (ours, theirs)]
        return pl.concat(empty, how="vertical_relaxed").dtypes[0]
    except pl.exceptions.PolarsError:
        return None


def _holds(dtype: pl.DataType) -> str:
    if dtype.is_numeric():
        return "numbers"
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        return "text"
    if dtype == pl.Date or (isinstance(dtype, pl.Datetime) and not dtype.time_zone):
        return "dates"
    return "booleans" if dtype == pl.Boolean else f"values of type {dtype}"
