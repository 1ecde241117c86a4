"""Rows of a streamed pool that are already here. Fetching any again could cost a whole pass."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce

import numpy as np

from fewlabels._core.arrays import IntArray
from fewlabels._tables.table import Table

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
