"""Without IDs, tell a corrected row from one that was removed while another was added.

A wrong yes would move a label to another row, and a wrong no leaves it with the cells that it
had. So each rule asks for a likeness that chance would hardly give.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fewlabels._core.arrays import BoolArray, IntArray
from fewlabels._pools.pool import Pool
from fewlabels._storage.known_rows import Keys
from fewlabels._study.living.row_keys import COARSE, agreeing, column_keys
from fewlabels._tables.table import Table

# A larger pool is searched only near a row's old place.
_MOST_CELLS = 5_000_000
_SAMPLE_ROWS = 5000

# The chance of a false match that is borne, for one row.
_CHANCE = 0.001


@dataclass(frozen=True, eq=False)
class Anchors:
    """Rows that have been found, with their ``old`` positions ascending and their ``new`` ones."""

    old: IntArray
    new: IntArray
    n_old: int
    n_new: int

    def __contains__(self, row: int) -> bool:
        return self.gap(row) < len(self.old) and self.old[self.gap(row)] == row

    @cached_property
    def are_in_order(self) -> bool:
        return bool((np.diff(self.new) > 0).all())

    def gap(self, row: int) -> int:
        return int(self.old.searchsorted(row))

    def places(self, row: int) -> tuple[int, int]:
        """Where a row is if it moved with the anchor before it, and with the one after it."""
        after = self.gap(row)
        before = after + 1 if row in self else after
        return row + int(self._shifts[before]), row + int(self._shifts[after + 1])

    @cached_property
    def _shifts(self) -> IntArray:
        return np.r_[0, self.new - self.old, self.n_new - self.n_old]


def corrected_places(
    rows: list[int],
    table: Table,
    pool: Pool,
    is_free: BoolArray,
    anchors: Anchors,
    tolerance: float,
    names: Sequence[str],
) -> dict[int, int]:
    """The new positions of some old ``rows``, whose cells in ``table`` the pool has no more."""
    if len(names) < 2 or not is_free.any():
        return {}
    is_small = len(pool) * len(names) <= _MOST_CELLS
    some = pool.take(np.arange(len(pool))[:: 1 if is_small else -(-len(pool) // _SAMPLE_ROWS)])
    keys = np.array([column_keys(some, name, COARSE) for name in names])
    found = _anywhere(rows, table, names, keys, is_free) if is_small else {}
    if anchors.are_in_order:
        near = np.clip([anchors.places(row) for row in rows], 0, len(pool) - 1)
        agree = np.stack([agreeing(table, pool.take(at), names, tolerance) for at in near.T], 1)
        agree &= is_free[near][..., None]
        found = (
            _nearby(rows, near, agree, np.unique(keys, axis=1))
            | _in_place(rows, near, agree, anchors)
            | found
        )
    claims = Counter(found.values())
    return {row: place for row, place in found.items() if claims[place] == 1}


def _anywhere(
    rows: list[int], table: Table, names: Sequence[str], keys: Keys, is_free: BoolArray
) -> dict[int, int]:
    """One cell differs, and the others single the row out."""
    own = np.array([column_keys(table, name, COARSE) for name in names])
    totals, own_totals = keys.sum(axis=0), own.sum(axis=0)
    distinct = np.unique(totals, return_index=True)[1]
    found: dict[int, set[int]] = {}
    for column, own_column in zip(keys, own, strict=True):
        rest, wanted = totals - column, own_totals - own_column
        hits = np.flatnonzero(np.isin(rest, wanted))
        # Where a whole column has changed, the rows bear each other out.
        is_wholesale = is_free.mean() > 0.9 and np.isin(wanted, rest).sum() > max(len(rows) / 2, 3)
        if not is_wholesale and _chance_alike(rest[distinct]) * is_free.sum() > _CHANCE:
            continue
        by_key: dict[int, set[int]] = {}
        for place in hits.tolist():
            by_key.setdefault(int(rest[place]), set()).add(place)
        for row, key in zip(rows, wanted.tolist(), strict=True):
            found.setdefault(row, set()).update(by_key.get(key, ()))
    return {row: min(own) for row, own in found.items() if len(own) == 1 and is_free[min(own)]}


def _in_place(
    rows: list[int], near: IntArray, agree: BoolArray, anchors: Anchors
) -> dict[int, int]:
    """One cell differs, in the row's own place, and so it is for all the rows of its gap."""
    gaps = np.array([anchors.gap(row) for row in rows])
    fits = (~agree[:, 0]).sum(axis=1) == 1
    fits &= np.bincount(gaps, ~fits)[gaps] == 0
    fits &= (near[:, 0] == near[:, 1]) | (np.bincount(gaps)[gaps] >= 3)
    return {rows[at]: int(near[at, 0]) for at in np.flatnonzero(fits)}


def _nearby(rows: list[int], near: IntArray, agree: BoolArray, keys: Keys) -> dict[int, int]:
    """Half of the cells agree, beside the row's old neighbours, and other rows are not so alike."""
    found, chances = {}, dict[bytes, float]()
    for at, side in np.argwhere(agree.mean(axis=2) >= 0.5):
        if (columns := agree[at, side].tobytes()) not in chances:
            chances[columns] = _chance_alike(keys[agree[at, side]].sum(axis=0))
        if chances[columns] < _CHANCE:
            found[rows[at]] = int(near[at, side])
    return found


def _chance_alike(keys: Keys) -> float:
    """The share of the pairs of rows that have the same key."""
    counts = np.unique(keys, return_counts=True)[1]
    return float(counts @ (counts - 1) / max(len(keys) * (len(keys) - 1), 1))
