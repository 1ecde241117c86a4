"""A NumPy array on disk, as pieces."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fewlabels._core.arrays import IntArray
from fewlabels._core.errors import InputError, counted, quoted
from fewlabels._tables.formats.bytestream import ByteStream, Stamp, damaged, opened
from fewlabels._tables.frames import frame_source
from fewlabels._tables.matrices import as_matrix
from fewlabels._tables.pieces import Piece, Pieces, row_ranges
from fewlabels._tables.source import EVIDENCE_ROWS, Reading, check_width

VECTORS = "vectors"

# A file's header spells out its type, as ``dtype.descr`` does.
_OBJECT_TYPE = b"'|O'"


def npy_pieces(stream: ByteStream, reading: Reading) -> Pieces:
    if not stream.path:
        how = "gzipped" if stream.packed else "piped"
        raise InputError(f"{stream.name} is {how}, so it cannot be mapped. Unpack it first.")
    file = Stamp.of(stream.path, stream.name)
    matrix = as_matrix(_mapped(file), file.name)
    check_width(file.name, matrix.shape[1])
    pieces = [Piece(len(rows), partial(_read, file, rows)) for rows in row_ranges(*matrix.shape)]
    head = frame_source(np.array(matrix[:EVIDENCE_ROWS]), file.name)
    return Pieces(replace(head, reading=reading), pieces, has_names=False)


def with_vectors(table: Pieces, beside: Path, name: str) -> Pieces:
    """The table with one more column, which holds the rows of an array in the same folder."""
    path, head = beside.parent / Path(name).name, table.head
    if not path.is_file() or (Path(name).name != name and Path(name).resolve() != path.resolve()):
        raise InputError(f"{name} is not a file beside {head.name}. Put both in one folder.")
    matrix = _mapped(file := Stamp.of(path, path.name))
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf" or not matrix.size:
        raise InputError(
            f"{file.name} has shape {matrix.shape} and cells of type {matrix.dtype}. Save a row of "
            f"real numbers for each row of {head.name}."
        )
    if len(matrix) != len(table):
        raise InputError(
            f"{file.name} has {counted(len(matrix), 'row')}, and {head.name} has {len(table):,}. "
            "Save a vector for each of the table's rows, in the same order."
        )
    if head.find(VECTORS) or not table.has_names:
        raise InputError(
            f"{head.name} cannot take vectors from {file.name}. It must have named columns, and "
            f"none called {quoted(VECTORS)}."
        )
    check_width(file.name, matrix.shape[1])
    pieces, offset, first = [], 0, head.frame.columns[0]
    for piece in table.pieces:
        for rows in row_ranges(piece.n_rows, head.frame.width + matrix.shape[1]):
            read = partial(
                _read_both, piece.read, first, file, offset, slice(rows.start, rows.stop)
            )
            pieces.append(replace(piece, n_rows=len(rows), read=read))
        offset += piece.n_rows
    head = head if len(pieces) == 1 else head.take(slice(EVIDENCE_ROWS))
    frame = head.frame.hstack([_vectors(matrix[: head.frame.height])])
    return replace(table, head=replace(head, frame=frame), pieces=pieces)


def _read_both(
    read: Callable[..., Any],
    first: str,
    file: Stamp,
    offset: int,
    rows: slice,
    columns: list[str],
    *remote: Any,
) -> tuple[pl.DataFrame, IntArray | None]:
    frame, lines = read([name for name in columns if name != VECTORS] or [first], *remote)
    vectors = [_vectors(_mapped(file)[offset:][rows])] if VECTORS in columns else []
    return frame[rows].hstack(vectors)[columns], None if lines is None else lines[rows]


def _vectors(matrix: np.ndarray) -> pl.Series:
    return pl.Series(
        VECTORS, np.array(matrix, "f4" if matrix.dtype.itemsize <= 4 else "f8", order="C")
    )


def _mapped(file: Stamp) -> np.ndarray:
    file.check()
    try:
        return np.asarray(np.load(file.path, mmap_mode="r", allow_pickle=False))
    except (ValueError, EOFError, OSError):
        with opened(file.path) as stream:
            if _OBJECT_TYPE in stream.head:
                raise InputError(
                    f"{file.name} holds Python objects, which are not safe to load. "
                    "Save an array of numbers, or a Parquet file."
                ) from None
        raise damaged(file.name) from None


def _read(file: Stamp, rows: range, _columns: list[str]) -> tuple[np.ndarray, None]:
    """Read some rows. Each piece has a mapping of its own, so its pages are let go with it."""
    return _mapped(file)[rows.start : rows.stop], None
