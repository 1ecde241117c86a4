"""A pool is a list of loadable parts. A pass maps over their blocks and merges the results."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import TypeVar

import numpy as np

from fewlabels._core.arrays import IntArray
from fewlabels._tables.table import Table

Summary = TypeVar("Summary")

# Blocks bound the memory that encoded rows take, whatever the size of a part.
_BLOCK_CELLS = 1_000_000
_LEAST_BLOCK_ROWS = 4096


@dataclass(frozen=True)
class Part:
    """Consecutive rows of a pool, from position ``offset``, that are loaded together."""

    offset: int
    n_rows: int
    load: Callable[[], Table]


@dataclass(frozen=True, eq=False)
class Pool:
    """Parts with the same columns. Passes leave out the positions in ``skipped``.

    Attributes
    ----------
    width : int
        How many numbers a pass makes of each row, where that is more than its columns.
    """

    parts: Sequence[Part]
    skipped: IntArray = field(default_factory=lambda: np.empty(0, dtype=np.int64))
    width: int = 1

    @classmethod
    def of(cls, *tables: Table) -> Pool:
        """A pool held in memory, with one part for each table."""
        starts = np.cumsum([0, *map(len, tables[:-1])]).tolist()
        pairs = zip(starts, tables, strict=True)
        return cls([Part(start, len(table), partial(_held, table)) for start, table in pairs])

    def __len__(self) -> int:
        return sum(part.n_rows for part in self.parts) - len(self.skipped)

    def without(self, rows: IntArray) -> Pool:
        """The same pool less some rows. The others keep their positions."""
        return replace(self, skipped=np.union1d(self.skipped, rows))

    def widened(self, width: int) -> Pool:
        """The same pool, in blocks that are small enough to become this wide."""
        return replace(self, width=max(self.width, width))

    def summarise(
        self,
        summary: Callable[[Table, IntArray], Summary],
        merge: Callable[[Summary, Summary], Summary],
    ) -> Summary:
        """Make one pass: ``summary(block, positions)`` for every block, merged in order."""
        of_blocks = (summary(*block) for part in self.parts for block in self._blocks(part))
        return reduce(merge, of_blocks)

    def take(self, rows: IntArray) -> Table:
        """The rows at these positions, in this order. Parts without any are not loaded."""
        order = np.argsort(rows)
        ascending = rows[order]
        pieces: list[Table] = []
        for part in self.parts:
            start, end = np.searchsorted(ascending, [part.offset, part.offset + part.n_rows])
            if end > start or (not len(rows) and not pieces):
                pieces.append(part.load().take(ascending[start:end] - part.offset))
        return reduce(Table.stacked_on, pieces).take(np.argsort(order))

    def _blocks(self, part: Part) -> Iterator[tuple[Table, IntArray]]:
        table = part.load()
        width = max(self.width, len(table.kinds) + 30 * len(table.texts))
        step = max(_LEAST_BLOCK_ROWS, _BLOCK_CELLS // width)
        for start in range(0, part.n_rows, step):
            block = table.take(slice(start, start + step))
            rows = np.arange(len(block)) + part.offset + start
            if len(self.skipped):
                kept = np.flatnonzero(~np.isin(rows, self.skipped))
                block, rows = block.take(kept), rows[kept]
            if len(rows):
                yield block, rows


def _held(table: Table) -> Table:
    return table
