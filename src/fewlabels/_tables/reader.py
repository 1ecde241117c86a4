"""Open any file or folder as pieces. Content decides the format, whatever the file is called."""

from __future__ import annotations

import shutil
import tempfile
import weakref
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fewlabels._core.errors import InputError
from fewlabels._core.progress import advance, progress
from fewlabels._tables.chunks import read_chunks as read_chunks
from fewlabels._tables.files import OLD_EXCEL, PARQUET, XLSX, read_file
from fewlabels._tables.formats.bytestream import opened
from fewlabels._tables.formats.frames import frame_source
from fewlabels._tables.formats.parquet import folder_pieces, parquet_pieces
from fewlabels._tables.formats.partitions import dask_pieces
from fewlabels._tables.formats.stamp import Stamp
from fewlabels._tables.matrices import as_matrix, is_dask, is_frame
from fewlabels._tables.pieces import HEAD_ROWS, Piece, Pieces, piece_rows
from fewlabels._tables.source import Reading, Source, check_width

# A file up to this size is read once and held, which is quicker than reading it for each pass.
WHOLE_BYTES = 16_000_000
TEXT_BYTES = 8_000_000

_NPY = b"\x93NUMPY"
_LINE = "\0line"


_UNSTATED = Reading()


def open_table(
    data: Any,
    reading: Reading = _UNSTATED,
    *,
    name: str = "The table",
    landmark: str | None = None,
    executor: Any = None,
) -> Pieces:
    """Open a path, a frame, an array or a Dask collection. A small table is one piece."""
    if isinstance(data, str | PathLike):
        table = _open_path(Path(data), reading, landmark)
    elif is_dask(data):
        table = dask_pieces(data, name, executor)
    else:
        table = Pieces.held(read_table(data, reading, name=name))
    return replace(table, executor=executor)


def read_table(
    data: Any, reading: Reading = _UNSTATED, *, name: str = "The table", landmark: str | None = None
) -> Source:
    """Read all of a file, a frame or an array into memory."""
    if isinstance(data, str | PathLike):
        return read_file(Path(data), reading, landmark)
    source = frame_source(data if is_frame(data) else as_matrix(data, name), name)
    return replace(source, reading=reading)


def _open_path(path: Path, reading: Reading, landmark: str | None) -> Pieces:
    """Open CSV, TSV, xlsx, Parquet, a folder of Parquet files or .npy."""
    if path.is_dir():
        return folder_pieces(path, reading)
    if not path.is_file():
        return Pieces.held(read_file(path, reading, landmark))
    with opened(path) as stream:
        head, is_packed = stream.head, stream.path is None
    if head.startswith(_NPY):
        if is_packed:
            raise InputError(f"{path.name} is gzipped, so it cannot be mapped. Unpack it first.")
        return _npy_pieces(Stamp.of(path, path.name))
    if head.startswith(PARQUET) and not is_packed:
        # Packed columns can be a thousand times their size on disk, so their cells decide.
        return parquet_pieces(path, reading)
    if path.stat().st_size <= WHOLE_BYTES / (10 if is_packed else 1) or head.startswith(
        (PARQUET, XLSX, OLD_EXCEL)
    ):
        return Pieces.held(read_file(path, reading, landmark))
    return _text_pieces(path, reading)


def _npy_pieces(file: Stamp) -> Pieces:
    matrix = as_matrix(_mapped(file), file.name)
    check_width(file.name, matrix.shape[1])
    step = piece_rows(matrix.shape[1])
    pieces = [
        Piece(start, min(step, len(matrix) - start), partial(_npy_rows, file, start, step))
        for start in range(0, max(len(matrix), 1), step)
    ]
    return Pieces(frame_source(np.array(matrix[:HEAD_ROWS]), file.name), pieces, has_names=False)


def _mapped(file: Stamp) -> np.ndarray:
    file.check()
    try:
        return np.asarray(np.load(file.path, mmap_mode="r", allow_pickle=False))
    except (ValueError, EOFError, OSError) as error:
        if "Python objects" in str(error):
            raise InputError(
                f"{file.name} holds Python objects, which are not safe to load. "
                "Save an array of numbers, or a Parquet file."
            ) from None
        raise file.damaged() from None


def _npy_rows(file: Stamp, start: int, count: int, _columns: list[str]) -> np.ndarray:
    """Each piece has a mapping of its own, so its pages are let go with it."""
    return _mapped(file)[start : start + count]


@dataclass(frozen=True)
class _Spool:
    """A folder of cells already split. It lasts as long as any piece that refers to it."""

    folder: Path

    @classmethod
    def new(cls) -> _Spool:
        spool = cls(Path(tempfile.mkdtemp(prefix="fewlabels-")))
        weakref.finalize(spool, shutil.rmtree, spool.folder, ignore_errors=True)
        return spool


def _text_pieces(path: Path, reading: Reading) -> Pieces:
    """Split the text once. Later passes, in any order, read the cells from a scratch folder."""
    progress(f"Reading {path.name}")
    spool, offset, size = _Spool.new(), 0, path.stat().st_size
    pieces: list[Piece] = []
    with opened(path) as stream:
        raw = stream.file if stream.path else stream.file.fileobj.file
        for chunk in read_chunks(stream, reading, block_bytes=TEXT_BYTES):
            cells = chunk.frame.with_columns(pl.Series(_LINE, chunk.lines))
            try:
                cells.write_parquet(spool.folder / str(offset), compression="lz4", statistics=False)
            except (OSError, pl.exceptions.PolarsError):
                raise InputError(
                    f"The cells of {path.name} could not be kept in {spool.folder.parent}. Free "
                    "as much space there as the text takes, or set TMPDIR to another folder."
                ) from None
            shape = replace(chunk, frame=chunk.frame.clear(), lines=None, notes=[])
            if cells.height or not pieces:
                pieces.append(Piece(offset, cells.height, partial(_spooled, spool, offset, shape)))
            offset += cells.height
            advance(raw.tell(), size)
    table = Pieces(replace(chunk, frame=chunk.frame.clear()), pieces)
    head = table.take(np.arange(min(offset, HEAD_ROWS)))
    return replace(table, head=replace(head, notes=chunk.notes))


def _spooled(spool: _Spool, offset: int, shape: Source, columns: list[str]) -> Source:
    # By number, since polars takes a name such as * or ^a$ for a pattern.
    places = pl.nth([*map(shape.frame.get_column_index, columns), shape.frame.width])
    try:
        cells = pl.scan_parquet(spool.folder / str(offset), glob=False).select(places).collect()
    except FileNotFoundError:
        raise InputError(
            f"The cells of {shape.name} are kept in {spool.folder}, which cannot be read. On a "
            "cluster, set TMPDIR to a folder that the workers share, or save the table as Parquet."
        ) from None
    return replace(shape, frame=cells[columns], lines=cells[_LINE].to_numpy()).starting_at(offset)
