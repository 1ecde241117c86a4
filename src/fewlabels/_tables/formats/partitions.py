"""A Dask dataframe or array as pieces: one for each partition."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import polars as pl

from fewlabels._core.cluster import Remote
from fewlabels._core.errors import InputError
from fewlabels._core.passes import Part, merged
from fewlabels._tables.formats.schemas import cast_to, common_schema
from fewlabels._tables.frames import frame_source
from fewlabels._tables.matrices import as_matrix, is_frame
from fewlabels._tables.pieces import Piece, Pieces, loaded
from fewlabels._tables.source import Reading, Source, check_width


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
