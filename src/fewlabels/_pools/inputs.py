"""Make a pool from whatever a Python caller passes, or from a file with ``scan``."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fewlabels._core.arrays import LARGEST_VALUE, Sparse, Wide, first_where
from fewlabels._core.errors import InputError, warn_user
from fewlabels._core.passes import Part, check_executor
from fewlabels._features.encoder import Encoder
from fewlabels._features.families.mapped import Mapped
from fewlabels._pools.misreadings import unreadable
from fewlabels._pools.pool import Pool, checked_rows
from fewlabels._pools.ranges import Ranges
from fewlabels._tables.in_memory import as_table
from fewlabels._tables.matrices import (
    as_matrix,
    as_sparse,
    check_count,
    is_dask,
    is_sparse,
    named_as,
    place_in_array,
)
from fewlabels._tables.source import DateOrder, DecimalMark, reading_of
from fewlabels._tables.table import Kind, Table

if TYPE_CHECKING:
    import polars as pl
    from numpy.typing import ArrayLike

    from fewlabels._tables.pieces import Pieces

# A sparse matrix up to this width is treated column by column, just as its dense twin is.
_NARROW = 500
_PART_CELLS = 8_000_000


def as_pool(
    data: Any, name: str, encoder: Encoder | None = None, executor: Any = None
) -> tuple[Pool, list[str]]:
    """Return the pool with notes on how it was read. ``encoder`` says what columns to expect."""
    check_executor(executor)
    data = as_rows(data, name)
    if is_dask(data):
        from fewlabels._tables.reader import open_table

        table = open_table(data, name=name, executor=executor)
        data = Scan(table, dict.fromkeys(table.head.frame.columns))
    if isinstance(data, Scan):
        if encoder is not None and encoder.columns[0].role == "wide":
            raise InputError(
                f"{name} is streamed, but the pool was a wide sparse matrix. "
                "Give its rows as a matrix too, a batch at a time if they are many."
            )
        pool, notes = data._pool(encoder, executor)
    else:
        pool, notes = _in_memory(data, name, encoder)
    if encoder is not None and not isinstance(data, Pool | Table):
        is_listing = isinstance(data, Scan) and data._table.head.is_listing
        faults = [f"{n} They are predicted as blanks." for n in unreadable(pool, encoder.used)[1]]
        for note in notes * is_listing + faults:
            warn_user(note, stacklevel=5)
    return pool.on(executor), notes


def as_rows(data: Any, name: str) -> Any:
    """Ranges and settings as a frame. Settings are a dict of a row's values, or a list of such."""
    if isinstance(data, Ranges):
        return data._frame
    if isinstance(data, Mapping) and all(np.ndim(value) == 0 for value in data.values()):
        data = [data]
    if not isinstance(data, list) or not data or not all(isinstance(r, Mapping) for r in data):
        return data
    import polars as pl

    if (odd := first_where(np.array([row.keys() != data[0].keys() for row in data]))) is not None:
        raise InputError(f"{name}, position {odd}: its keys differ from the first row's. Give all.")
    return pl.DataFrame({str(key): [row[key] for row in data] for key in data[0]}, strict=False)


def _in_memory(data: Any, name: str, encoder: Encoder | None) -> tuple[Pool, list[str]]:
    if isinstance(data, Pool):
        return data, []
    if isinstance(data, Table):
        return Pool.of(data), []
    is_wide = encoder is not None and encoder.columns[0].role == "wide"
    if not is_sparse(data) and encoder is None:
        table, notes = as_table(data, name, checked=False)
        place = partial(place_in_array, name, table.numeric_names)
        return replace(Pool.of(table), place=place), notes
    if not is_sparse(data) and not is_wide:
        table, notes = _read(data, name, encoder)
        return Pool.of(table), notes

    matrix = _checked(data if is_sparse(data) else as_matrix(data, name), name)
    n_rows, width = matrix.shape
    if encoder is not None:
        check_count(name, width, _n_columns(encoder))
    if is_wide or (encoder is None and width > _NARROW):
        _refuse(matrix, np.isnan(matrix.data), name)
        return Pool.of(_wide_table(matrix)), []
    step = max(_PART_CELLS // max(width, 1), 1)
    pieces = {start: matrix[start : start + step] for start in range(0, max(n_rows, 1), step)}
    parts = [
        Part(start, piece.shape[0], partial(_densified, piece, name, encoder))
        for start, piece in pieces.items()
    ]
    return Pool(parts), []


def mapped_pool(
    family: Mapped, rows: Any, name: str, encoder: Encoder | None = None
) -> tuple[Pool, list[str]]:
    """The pool that a user's own features make of their rows."""
    matrix = family._matrix(as_rows(rows, name))
    if encoder is not None and matrix.shape[1] != _n_columns(encoder):
        raise InputError(
            f"{family._name} gives {matrix.shape[1]:,} values a row, and gave "
            f"{_n_columns(encoder):,} for the pool. It must give the same functions every time."
        )
    if family._is_sketch:
        return Pool.of(_wide_table(matrix)), []
    return as_pool(matrix, name, encoder)


def _n_columns(encoder: Encoder) -> int:
    first = encoder.columns[0]
    return int(first.extent) if first.role == "wide" else len(encoder.columns)


def _wide_table(matrix: Wide) -> Table:
    return Table({}, np.empty((matrix.shape[0], 0)), np.empty(0), {}, matrix)


def _read(data: Any, name: str, encoder: Encoder | None) -> tuple[Table, list[str]]:
    if encoder is None:
        return as_table(data, name)
    order = [column.name for column in encoder.columns]
    return as_table(data, name, encoder.kinds, order, blank=encoder.blank)


def _densified(piece: Sparse, name: str, encoder: Encoder | None) -> Table:
    return _read(piece.toarray(), name, encoder)[0]


def _checked(data: Any, name: str) -> Sparse:
    if data.ndim != 2 or data.dtype.kind not in "biuf":
        raise InputError(
            f"{name} has shape {data.shape} and cells of type {data.dtype}. "
            "Give rows and columns of real numbers."
        )
    matrix = as_sparse(data)
    _refuse(matrix, np.abs(matrix.data, dtype=np.float64) > LARGEST_VALUE, name)
    return matrix


def _refuse(matrix: Sparse, wrong: np.ndarray, name: str) -> None:
    if wrong.any():
        entry = wrong.argmax()
        row = matrix.indptr.searchsorted(entry, side="right") - 1
        raise InputError(
            f"{name}, position {row}, column {matrix.indices[entry]}: a sparse pool cannot hold "
            f"the value {matrix.data[entry]:g}. Replace it with an ordinary number."
        )


class Scan:
    """What ``scan`` returns. ``len`` gives its rows."""

    def __init__(
        self,
        table: Pieces,
        wanted: dict[str, Kind | None],
        watched: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> None:
        self._table, self._wanted, self._watched = table, wanted, watched

    def __len__(self) -> int:
        return len(self._table)

    def __repr__(self) -> str:
        return f"<Scan of {self._table.head.name}: {len(self):,} rows, {len(self.columns)} columns>"

    @property
    def columns(self) -> list[str]:
        """All the columns' names, the ignored ones too."""
        return self._table.head.frame.columns

    def take(self, rows: ArrayLike) -> pl.DataFrame:
        """The rows at these 0-based positions, with every column as the file has it."""
        with self._watched():
            return self._table.take(checked_rows(rows, len(self))).frame

    def _pool(self, encoder: Encoder | None, executor: Any) -> tuple[Pool, list[str]]:
        head = self._table.head
        head = replace(head, frame=head.frame[list(self._wanted)], notes=list(head.notes))
        if encoder is not None:
            reading = replace(head.reading, blank=head.reading.blank + encoder.blank)
            head = replace(head, reading=reading)
        table = replace(self._table, head=head, executor=executor)
        with self._watched():
            if encoder is None:
                pool = pool_of_pieces(table, self._wanted)
            else:
                table = table.listed_as(encoder.kinds)
                pool = pool_of_pieces(table, encoder.kinds, [c.name for c in encoder.columns])
        return replace(pool, watched=self._watched), head.notes


def scan(
    path: str | PathLike[str],
    *,
    ignore: str | Sequence[str] = (),
    text: str | Sequence[str] = (),
    blank: Any = None,
    progress: bool = True,
    separator: str | None = None,
    decimal: DecimalMark | None = None,
    dates: DateOrder | None = None,
    encoding: str | None = None,
    header_row: int | None = None,
    sheet: str | None = None,
    vectors: str | PathLike[str] | None = None,
) -> Scan:
    """Open a table of any size, to give to ``select`` or ``predict`` in place of a frame.

    It is read a part at a time, and gives the rows that it would give if it were in memory.

    Parameters
    ----------
    path
        A Parquet file, a folder of them, CSV, TSV or JSON Lines (gzipped or not), .npy or xlsx.
        A folder of pictures gives the column "picture", with their paths in order.
    ignore : str or list of str
        Columns that are not features, such as the target and IDs.
    text : str or list of str
        Columns to read as categories, whatever they hold.
    blank : value, list or dict by column, optional
        Codes that stand for a missing value, such as -999 or ``{"temp": -200}``.
    progress : bool, default=True
        Show a bar during long passes, where standard error is a terminal or a notebook.

    The other parameters mean what the options of ``fewlabels select`` mean.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     np.save(f"{folder}/pool.npy", np.arange(12.0).reshape(6, 2))
    ...     scan(f"{folder}/pool.npy").take([4]).rows()
    [(8.0, 9.0)]
    """
    from fewlabels._core.progress import bar_if_watched
    from fewlabels._tables.reader import open_table

    if not isinstance(path, str | PathLike):
        raise InputError(
            f"scan takes the path of a file or folder, not a {type(path).__name__}. "
            "Give a table that is in memory straight to select or predict."
        )
    reading = reading_of(separator, decimal, dates, encoding, header_row, sheet, vectors, blank)
    watched = bar_if_watched if progress else nullcontext
    with watched():
        table = open_table(Path(path).expanduser(), reading)

    def found(names: str | Sequence[str], purpose: str) -> list[str]:
        return [
            table.head.column(n, purpose) for n in ([names] if isinstance(names, str) else names)
        ]

    ignored, texts = found(ignore, "given to be ignored"), found(text, "given to be read as text")
    kept = [name for name in table.head.frame.columns if name not in ignored]
    if ignored and not kept:
        raise InputError(f"Every column of {table.head.name} is ignored. Keep one to choose by.")
    return Scan(table, {name: "text" if name in texts else None for name in kept}, watched)


def pool_of_pieces(
    table: Pieces, wanted: Mapping[str, Kind | None], order: list[str] | None = None
) -> Pool:
    """Type a table's pieces as a pool, with ``as_table``'s arguments. Notes go to the head's."""
    from fewlabels._tables.column_types import typed_table
    from fewlabels._tables.survey import typed_parts
    from fewlabels._tables.text import declared_codes

    source = named_as(table.head, order, table.has_names)
    if table.is_whole:
        pool = Pool.of(typed_table(source, wanted)).on(table.executor)
    else:
        pool = Pool(typed_parts(table, wanted, order), executor=table.executor)
    return replace(pool, blank=declared_codes(source))
