"""A pool as a list of loadable parts, over which passes are made."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import starmap
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from fewlabels._core.arrays import IntArray
from fewlabels._core.errors import InputError
from fewlabels._core.passes import Part, in_pairs, mapped, merged, shipped, within
from fewlabels._core.threads import stop_if_asked
from fewlabels._tables.table import Table

Summary = TypeVar("Summary")

# Blocks bound the memory that encoded rows take, whatever the size of a part.
_BLOCK_CELLS = 2_000_000
_LEAST_BLOCK_ROWS = 2048
# A pass holds several numbers for each row, however few its columns are.
_LEAST_WIDTH = 16

_MOST_KEPT = 6


class RowCache:
    """The last few sets of rows that passes brought: samples, candidates and labelled rows."""

    def __init__(self) -> None:
        self._kept: list[tuple[IntArray, Table]] = []

    def keep(self, rows: IntArray, table: Table) -> None:
        self._kept = [(rows, table), *self._kept[: _MOST_KEPT - 1]]

    def take(self, rows: IntArray, fetch: Callable[[IntArray], Table]) -> Table:
        """The rows in this order. ``fetch`` gets the ascending positions that are not here."""
        missing, positions, tables = np.unique(rows), [], []
        for kept, table in self._kept:
            found = np.flatnonzero(np.isin(kept, missing))
            positions.append(kept[found])
            tables.append(table.take(found))
            missing = np.setdiff1d(missing, kept[found], assume_unique=True)
        if len(missing) or not tables:
            positions.append(missing)
            tables.append(fetch(missing))
            self.keep(missing, tables[-1])
        here = np.concatenate(positions)
        order = np.argsort(here)
        return reduce(Table.stacked_on, tables).take(order[here.searchsorted(rows, sorter=order)])


@dataclass(frozen=True, eq=False)
class Pool:
    """Parts with the same columns. Passes leave out the positions in ``skipped``.

    Attributes
    ----------
    width : int
        How many numbers a pass makes of each row, where that is more than its columns.
    is_held : bool
        Whether the parts are in this process's memory, so that loading them is free.
    executor : Dask client, optional
    place : callable, optional
        Names a position and a column. Given only where the numbers are still to be checked.
    watched : callable
        Gives a context for each pass, such as a progress bar.
    profile : Profile, optional
        The first pass's result, where it has been made already.
    beside : mapping
        Loads each column that is no feature, by name, for rows to be grouped by.
    blank : mapping
        By column, the codes that were read as blanks.
    """

    parts: Sequence[Part[Table]]
    skipped: IntArray = field(default_factory=lambda: np.empty(0, dtype=np.int64))
    width: int = 1
    is_held: bool = False
    executor: Any = None
    place: Callable[[int, str], str] | None = None
    watched: Callable[[], AbstractContextManager[None]] = nullcontext
    cache: RowCache = field(default_factory=RowCache)
    profile: Any = None
    beside: Mapping[str, Callable[[], Any]] = field(default_factory=dict)
    blank: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    @classmethod
    def of(cls, *tables: Table) -> Pool:
        """A pool held in memory, with one part for each table."""
        starts = np.cumsum([0, *map(len, tables[:-1])]).tolist()
        pairs = zip(starts, tables, strict=True)
        parts = [Part(start, len(table), partial(_held, table)) for start, table in pairs]
        return cls(parts, is_held=True)

    def __len__(self) -> int:
        return sum(part.n_rows for part in self.parts) - len(self.skipped)

    def without(self, rows: IntArray) -> Pool:
        """The same pool less some rows. The others keep their positions."""
        return replace(self, skipped=np.union1d(self.skipped, rows), profile=None)

    def widened(self, width: int) -> Pool:
        """The same pool, in blocks that are small enough to become this wide."""
        return replace(self, width=max(self.width, width))

    def on(self, executor: Any) -> Pool:
        """The same pool, with its passes run by a Dask client if one is given."""
        if executor is None or executor is self.executor:
            return self
        parts = self._jobs()
        if self.is_held:
            parts = [replace(part, load=shipped(part.load, executor)) for part in parts]
        return replace(self, parts=parts, is_held=False, executor=executor)

    def summarise(
        self,
        summary: Callable[[Table, IntArray], Summary],
        merge: Callable[[Summary, Summary], Summary],
    ) -> Summary:
        """Make one pass: ``summary(block, positions)`` for every block, merged in order.

        Both may be called from several threads at once, or in other processes.
        """
        work = partial(_of_part, self.skipped, self.width, summary, partial(in_pairs, merge))
        with self.watched():
            return merged(work, merge, self._jobs(), self.executor, self.is_held)

    def each(self, work: Callable[[Table, IntArray], Summary]) -> Generator[Summary, None, None]:
        """Make one pass, and yield every block's result in order."""
        of_part = partial(_of_part, self.skipped, self.width, work, list)
        with self.watched():
            for results in mapped(of_part, self._jobs(), self.executor, self.is_held):
                yield from results

    def take(self, rows: IntArray) -> Table:
        """The rows at these positions, in this order. Parts without any are not loaded."""
        if not self.is_held:
            return self.cache.take(rows, self._fetch)
        if len(self.parts) == 1:
            return self.parts[0].load().take(rows)
        ascending, places = np.unique(rows, return_inverse=True)
        return self._fetch(ascending).take(places)

    def _fetch(self, ascending: IntArray) -> Table:
        parts = [part for part in self.parts if len(within(ascending, part))] or self.parts[:1]
        with self.watched():
            return merged(partial(_rows_of, ascending), Table.stacked_on, parts, self.executor)

    def _jobs(self) -> list[Part[Table]]:
        """The parts that have rows. Those in memory are cut up, to share them among cores."""
        parts = list(self.parts)
        if self.is_held:
            parts = [
                Part(part.offset + start, len(block), partial(_held, block))
                for part in parts
                for start, block in _slices(part.load(), self.width)
            ]
        kept = [part for part in parts if len(within(self.skipped, part)) < part.n_rows]
        return kept or list(self.parts[:1])


def checked_rows(rows: ArrayLike, n_rows: int) -> IntArray:
    """Check the positions that a user gives to ``take``."""
    positions = np.asarray(rows)
    is_valid = positions.dtype.kind in "iu" and ((positions >= 0) & (positions < n_rows)).all()
    if positions.ndim != 1 or (positions.size and not is_valid):
        raise InputError(
            f"rows must list whole-number positions from 0 to {n_rows - 1:,}, "
            "such as a selection's rows."
        )
    return positions.astype(np.int64)


def _slices(table: Table, width: int) -> Iterator[tuple[int, Table]]:
    width = max(width, _LEAST_WIDTH, len(table.kinds) + 30 * len(table.texts))
    step = max(_BLOCK_CELLS // width // _LEAST_BLOCK_ROWS, 1) * _LEAST_BLOCK_ROWS
    if len(table) <= step:
        return iter([(0, table)])
    return ((at, table.take(slice(at, at + step))) for at in range(0, len(table), step))


def _of_part(
    skipped: IntArray,
    width: int,
    work: Callable[[Table, IntArray], Summary],
    collect: Callable[[Iterator[Summary]], Any],
    part: Part[Table],
) -> Any:
    """Load a part, and ``collect`` the results of its blocks as they come."""
    table, rows = part.load(), np.arange(part.offset, part.offset + part.n_rows)
    if len(gone := within(skipped, part)):
        rows = np.delete(rows, gone)
        table = table.take(rows - part.offset)

    def of_block(start: int, block: Table) -> Summary:
        stop_if_asked()
        return work(block, rows[start : start + len(block)])

    return collect(starmap(of_block, _slices(table, width)))


def _rows_of(ascending: IntArray, part: Part[Table]) -> Table:
    return part.load().take(within(ascending, part))


def _held(table: Table) -> Table:
    return table
