"""A table as pieces that are read one at a time, by this machine or by a cluster's workers."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fewlabels._core.arrays import IntArray
from fewlabels._core.passes import Part, Remote, Result, merged, within
from fewlabels._tables.frames import frame_source
from fewlabels._tables.source import EVIDENCE_ROWS, Source

# About this many cells are read at a time. It sets the memory that each thread takes.
# As floats they pass 32 MiB, so glibc gives their memory back and does not fragment it.
PIECE_CELLS = 5_000_000


@dataclass(frozen=True, eq=False)
class Piece:
    """Some consecutive rows.

    Attributes
    ----------
    read : callable
        From the names of some columns, and the value of any ``remote``, to their frame and
        the ``Source.lines`` of its rows. An array gives all its columns instead, as they are.
    file : str, optional
        In a folder, the file that holds these rows.
    remote : Dask delayed object, optional
    deliver : callable, optional
        For cells that only this machine may have: from a Dask client to a ``remote``, or to
        None if the workers can read them.
    """

    n_rows: int
    read: Callable[..., tuple[Any, IntArray | None]]
    file: str | None = None
    remote: Any = None
    deliver: Callable[[Any], Any] | None = None


@dataclass(frozen=True, eq=False)
class Pieces:
    """A table whose ``head`` holds its first rows, or all where it was small enough.

    Attributes
    ----------
    head : Source
        Every piece is read with its name, its notes and its ``Reading``.
    has_names : bool
        False for an array, whose columns go by position.
    """

    head: Source
    pieces: Sequence[Piece]
    has_names: bool = True
    executor: Any = None

    @classmethod
    def held(cls, source: Source) -> Pieces:
        return cls(source, [Piece(source.frame.height, partial(_read_held, source))])

    def with_head(self, n_rows: int = EVIDENCE_ROWS) -> Pieces:
        """Read the first rows, where the head has only the columns so far."""
        if not (pieces := [piece for piece in self.pieces if piece.n_rows]):
            return replace(self.held(self.head), has_names=self.has_names)
        table = replace(self, pieces=pieces)
        head = table.take(np.arange(min(len(table), n_rows)))
        # A cluster sends back a copy of the notes.
        return replace(table, head=replace(head, notes=self.head.notes))

    def under(self, folder: Path | str | None) -> Pieces:
        """The same table, with its relative paths starting at this folder, if one is given."""
        return replace(self, head=replace(self.head, folder=Path(folder))) if folder else self

    def listed_as(self, names: Collection[str]) -> Pieces:
        """A folder of pictures may stand for a table of one column, whatever that is called."""
        if not self.head.is_listing or len(names) != 1:
            return self
        frame = self.head.frame.rename(dict(zip(self.head.frame.columns, names, strict=True)))
        return Pieces.held(replace(self.head, frame=frame))

    def __len__(self) -> int:
        return sum(piece.n_rows for piece in self.pieces)

    @property
    def is_whole(self) -> bool:
        return self.head.frame.height == len(self)

    def row(self, position: int) -> str:
        """Name a row as the user's program would."""
        return self.take(np.array([position]), self.head.frame.columns[:1]).row(0)

    def parts(self, columns: list[str], finish: Callable[[Source], Result]) -> list[Part[Result]]:
        """Parts that load as ``finish(source)``."""
        return self.parts_by(partial(_load_source, self.head.emptied(), columns, finish))

    def parts_by(self, load_piece: Callable[..., Result]) -> list[Part[Result]]:
        """Parts that load as ``load_piece(piece, offset)``, with the value of any ``remote``."""
        parts, offset = [], 0
        for piece in self.pieces:
            # A worker gets the value of ``remote``, and must not be sent its graph too.
            load = partial(load_piece, replace(piece, remote=None, deliver=None), offset)
            source = piece.remote
            if piece.deliver and self.executor is not None:
                source = piece.deliver(self.executor)
            remote = None if source is None else Remote(source, load)
            parts.append(Part(offset, piece.n_rows, remote or load))
            offset += piece.n_rows
        return parts

    def summarise(
        self,
        columns: list[str],
        summary: Callable[[Source], Result],
        merge: Callable[[Result, Result], Result],
    ) -> Result:
        """Make one pass over some columns."""
        if self.is_whole:
            return summary(replace(self.head, frame=self.head.frame[columns]))
        return merged(loaded, merge, self.parts(columns, summary), self.executor)

    def take(self, rows: IntArray, columns: list[str] | None = None) -> Source:
        """The rows at these positions, in this order. Pieces without any are not read."""
        columns = columns or self.head.frame.columns
        if rows.max(initial=-1) < self.head.frame.height:
            return replace(self.head, frame=self.head.frame[columns]).take(rows)
        ascending, places = np.unique(rows, return_inverse=True)
        parts = self.parts(columns, partial(_rows_of, ascending))
        parts = [part for part in parts if len(within(ascending, part))]
        return merged(loaded, Source.stacked_on, parts, self.executor).take(places)


def loaded(part: Part[Result]) -> Result:
    return part.load()


def row_ranges(n_rows: int, n_columns: int, n_cells: float | None = None) -> list[range]:
    """Cut a table into one or more runs of about ``n_cells``: by default, those of a piece.

    >>> row_ranges(5, 2, 6)
    [range(0, 3), range(3, 5)]
    """
    step = max(int(min((n_cells or PIECE_CELLS) / max(n_columns, 1), n_rows)), 1)
    return [range(start, min(start + step, n_rows)) for start in range(0, max(n_rows, 1), step)]


def _read_held(source: Source, columns: list[str]) -> tuple[Any, IntArray | None]:
    return source.frame[columns], source.lines


def _load_source(
    table: Source,
    columns: list[str],
    finish: Callable[[Source], Result],
    piece: Piece,
    offset: int,
    *remote: Any,
) -> Result:
    cells, lines = piece.read(columns, *remote)
    if isinstance(cells, np.ndarray):
        cells = frame_source(cells, table.name).frame[columns]
    files = np.broadcast_to(np.array(piece.file, object), cells.height) if piece.file else None
    positions = np.arange(offset, offset + cells.height)
    return finish(replace(table, frame=cells, lines=lines, positions=positions, files=files))


def _rows_of(ascending: IntArray, source: Source) -> Source:
    return source.take(np.flatnonzero(np.isin(source.positions, ascending)))
