"""A table as pieces that are read one at a time, by this machine or by a cluster's workers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fewlabels._core.arrays import IntArray
from fewlabels._core.cluster import Remote
from fewlabels._core.passes import Part, Result, merged, within
from fewlabels._tables.formats.frames import frame_source
from fewlabels._tables.source import Source

# About this many cells are read at a time. It sets the memory that each thread takes.
# As floats they pass 32 MiB, so glibc gives their memory back and does not fragment it.
PIECE_CELLS = 5_000_000

# As many as the whole-file reader looks at for a table's decimal mark.
HEAD_ROWS = 2000


@dataclass(frozen=True, eq=False)
class Piece:
    """Consecutive rows, from position ``offset``.

    Attributes
    ----------
    read : callable
        From the names of some columns, and the value of any ``remote``, to a ``Source``.
        An array gives all its columns instead, as they are.
    remote : Dask delayed object, optional
    """

    offset: int
    n_rows: int
    read: Callable[..., Any]
    remote: Any = None


@dataclass(frozen=True, eq=False)
class Pieces:
    """A table whose ``head`` holds its first rows, or all where it was small enough.

    Attributes
    ----------
    has_names : bool
        False for an array, whose columns go by position.
    """

    head: Source
    pieces: Sequence[Piece]
    has_names: bool = True
    executor: Any = None

    @classmethod
    def held(cls, source: Source) -> Pieces:
        return cls(source, [Piece(0, source.frame.height, partial(_columns_of, source))])

    def __len__(self) -> int:
        return self.pieces[-1].offset + self.pieces[-1].n_rows

    @property
    def is_whole(self) -> bool:
        return self.head.frame.height == len(self)

    def row(self, position: int) -> str:
        """Name a row as the user's program would."""
        return self.take(np.array([position]), self.head.frame.columns[:1]).row(0)

    def parts(
        self, columns: list[str], finish: Callable[[Any], Result], arrays_too: bool = False
    ) -> list[Part[Result]]:
        """Parts that load as ``finish(excerpt)``, or where allowed ``finish((offset, array))``."""
        parts = []
        for piece in self.pieces:
            read = partial(piece.read, columns)
            if not self.has_names:
                convert = _with_offset if arrays_too else partial(_excerpt, self.head.name, columns)
                read = partial(_then, read, partial(convert, piece.offset))
            load = partial(_then, read, finish)
            remote = None if piece.remote is None else Remote(piece.remote, load)
            parts.append(Part(piece.offset, piece.n_rows, remote or load))
        return parts

    def summarise(
        self,
        columns: list[str],
        summary: Callable[[Source], Result],
        merge: Callable[[Result, Result], Result],
    ) -> Result:
        """Make one pass over some columns."""
        if self.is_whole:
            return summary(_columns_of(self.head, columns))
        return merged(loaded, merge, self.parts(columns, summary), self.executor)

    def take(self, rows: IntArray, columns: list[str] | None = None) -> Source:
        """The rows at these positions, in this order. Pieces without any are not read."""
        columns = columns or self.head.frame.columns
        if rows.max(initial=-1) < self.head.frame.height:
            return _columns_of(self.head, columns).take(rows)
        ascending, places = np.unique(rows, return_inverse=True)
        parts = self.parts(columns, partial(_rows_of, ascending))
        parts = [part for part in parts if len(within(ascending, part))]
        return merged(loaded, Source.stacked_on, parts, self.executor).take(places)


def loaded(part: Part[Result]) -> Result:
    return part.load()


def piece_rows(n_columns: int) -> int:
    return max(PIECE_CELLS // max(n_columns, 1), 1)


def _then(first: Callable[..., Any], second: Callable[[Any], Result], *arguments: Any) -> Result:
    return second(first(*arguments))


def _columns_of(source: Source, columns: list[str]) -> Source:
    return replace(source, frame=source.frame[columns])


def _with_offset(offset: int, matrix: np.ndarray) -> tuple[int, np.ndarray]:
    return offset, matrix


def _excerpt(name: str, columns: list[str], offset: int, matrix: np.ndarray) -> Source:
    return _columns_of(frame_source(matrix, name).starting_at(offset), columns)


def _rows_of(ascending: IntArray, excerpt: Source) -> Source:
    return excerpt.take(np.flatnonzero(np.isin(excerpt.positions, ascending)))
