"""The one reader of tables. Content decides a file's format, whatever the file is called."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from fewlabels._core.errors import InputError
from fewlabels._core.progress import progress
from fewlabels._tables.formats.bytestream import NPY, OLD_EXCEL, PARQUET, XLSX, ByteStream, opened
from fewlabels._tables.formats.delimited import delimited_chunks
from fewlabels._tables.formats.json_lines import is_json, json_chunks
from fewlabels._tables.formats.npy import npy_pieces, with_vectors
from fewlabels._tables.formats.parquet import folder_pieces, parquet_pieces
from fewlabels._tables.formats.partitions import dask_pieces
from fewlabels._tables.formats.pictures import picture_folder
from fewlabels._tables.formats.spool import spooled
from fewlabels._tables.formats.workbook import read_workbook
from fewlabels._tables.frames import frame_source
from fewlabels._tables.matrices import as_matrix, is_dask, is_frame
from fewlabels._tables.pieces import Pieces, loaded, row_ranges
from fewlabels._tables.source import Reading, Source
from fewlabels._tables.table import is_vector
from fewlabels._tables.vectors import cells_per_row

# A file up to this size is read once and held, which is quicker than reading it for each pass.
WHOLE_BYTES = 16_000_000

# The text in a piece of a larger file, and in a chunk of a stream.
TEXT_BYTES = 8_000_000
BLOCK_BYTES = 4_000_000

# About what a cell takes in a text file, to give chunks of like size in other formats.
_CELL_BYTES = 8

_UNSTATED = Reading()


def open_table(
    data: Any, reading: Reading = _UNSTATED, *, name: str = "The table", executor: Any = None
) -> Pieces:
    """Open a table of any size for repeated passes. A small table is one piece.

    Parameters
    ----------
    data
        A frame, an array, a Dask collection, or the path of a file or of a folder.
    name
        What messages call a table that has no path.
    """
    if isinstance(data, str | PathLike):
        table = _open_path(Path(data), reading)
        table = table.under(table.head.folder or Path(data).resolve().parent)
        table = with_vectors(table, Path(data), reading.vectors) if reading.vectors else table
    elif reading.vectors:
        raise InputError(f"{name} is no file, so give it the vectors as a column of its own.")
    elif is_dask(data):
        table = dask_pieces(data, name, reading, executor)
    else:
        table = Pieces.held(read_table(data, reading, name=name))
    table.head.checked()
    return replace(table, executor=executor)


def read_table(
    data: Any, reading: Reading = _UNSTATED, *, name: str = "The table", landmark: str | None = None
) -> Source:
    """Read all of a file, a frame or an array at once.

    ``landmark`` is a folded name that the table is known to have, which marks a file's header row.
    """
    if not isinstance(data, str | PathLike):
        source = frame_source(data if is_frame(data) else as_matrix(data, name), name)
        return replace(source, reading=reading).checked()
    with opened(Path(data), allow_stdin=False) as stream:
        progress(f"Reading {stream.name}")
        return next(read_chunks(stream, reading, landmark, None))


def read_chunks(
    stream: ByteStream,
    reading: Reading,
    landmark: str | None = None,
    block_bytes: int | None = BLOCK_BYTES,
) -> Iterator[Source]:
    """Yield the rows of an ``opened`` file in order: in one chunk, if ``block_bytes`` is None.

    All chunks have the same columns and share one list of notes. Text and Parquet files take
    constant memory. Workbooks, and Parquet that is gzipped or piped, have to be read whole.
    """
    n_cells = block_bytes // _CELL_BYTES if block_bytes else math.inf
    chunks: Iterator[Source]
    if stream.head.startswith(PARQUET):
        table = parquet_pieces(stream, reading, n_cells)
        chunks = map(loaded, table.parts(table.head.frame.columns, lambda source: source))
    elif stream.head.startswith(XLSX):
        source = read_workbook(stream.read_all(), stream.name, reading, landmark)
        ranges = row_ranges(*source.frame.shape, n_cells)
        chunks = (source.take(slice(rows.start, rows.stop)) for rows in ranges)
    elif stream.head.startswith(OLD_EXCEL):
        raise InputError(
            f"{stream.name} is an old or password-protected Excel file. "
            "Save it as plain xlsx or CSV."
        )
    elif is_json(stream.head):
        chunks = json_chunks(stream, reading, block_bytes)
    else:
        chunks = delimited_chunks(stream, reading, landmark, block_bytes)
    return map(Source.checked, chunks)


def _open_path(path: Path, reading: Reading) -> Pieces:
    if path.is_dir():
        progress(f"Reading {path.resolve().name}")
        if pictures := picture_folder(path, reading):
            return Pieces.held(pictures)
        return _whole_if_small(folder_pieces(path, reading))
    with opened(path, allow_stdin=False) as stream:
        progress(f"Reading {stream.name}")
        if stream.head.startswith(NPY):
            return npy_pieces(stream, reading)
        if stream.head.startswith(PARQUET) and stream.path:
            return _whole_if_small(parquet_pieces(stream, reading))
        size = path.stat().st_size
        is_small = size <= WHOLE_BYTES / (10 if stream.packed else 1)
        if is_small or stream.head.startswith((PARQUET, XLSX)):
            return Pieces.held(next(read_chunks(stream, reading, None, None)))
        return spooled(read_chunks(stream, reading, None, TEXT_BYTES), stream, size)


def _whole_if_small(table: Pieces) -> Pieces:
    """Packed columns can be a thousand times their size on disk, so their cells decide."""
    has_vectors = any(map(is_vector, table.head.frame.dtypes))
    width = cells_per_row((table.with_head() if has_vectors else table).head.frame)
    is_small = len(row_ranges(len(table), width)) == 1
    return table.with_head(len(table)) if is_small else table.with_head()
