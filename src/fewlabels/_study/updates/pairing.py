"""Find the rows that a study knows in its new pool: by ID, or else by their cells.

Without an ID, a label follows its row to other cells only if the user calls those corrected.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Literal

import numpy as np
import polars as pl

from fewlabels._core.arrays import BoolArray, IntArray
from fewlabels._study.pool.row_hashes import (
    COARSE,
    FINE,
    Hashes,
    Lookup,
    agreeing,
    cell_hashes,
    column_hashes,
    id_hashes,
    pool_hashes,
)
from fewlabels._study.pool.study_pool import StudyPool
from fewlabels._study.sheets import text_keys
from fewlabels._tables.frames import Cell, holds, table_of
from fewlabels._tables.table import Table

Changed = Literal["corrected", "new"]


@dataclass(frozen=True, eq=False)
class OldPool:
    """All that is left of the pool that is to be replaced.

    Attributes
    ----------
    cells : dict
        By position, those of the known rows, the removed ones too. A row may have none.
    columns : list of str
        The features that the new pool has too.
    hashes, ids : ndarray
        Of every row. Each is empty unless the new pool has the same columns to hash.
    unchanged : ndarray of shape (n_rows,)
        The rows that digests show to be in their old place.
    tolerance : float
        The relative difference up to which two numbers are the same.
    """

    n_rows: int
    cells: dict[int, dict[str, Cell]]
    columns: list[str]
    hashes: Hashes
    ids: Hashes
    unchanged: BoolArray
    tolerance: float


@dataclass(frozen=True, eq=False)
class Anchors:
    """Rows that have been found, with their ``old`` positions ascending and their ``new`` ones."""

    old: IntArray
    new: IntArray
    growth: int

    def __contains__(self, row: int) -> bool:
        return row in self.old[self.old.searchsorted(row) :][:1]

    @cached_property
    def are_in_order(self) -> bool:
        return bool((np.diff(self.new) > 0).all())

    def places(self, row: int) -> tuple[int, int]:
        """Where a row is if it moved with the anchor before it, and with the one after it."""
        after = int(self.old.searchsorted(row))
        return row + int(self._shifts[after + (row in self)]), row + int(self._shifts[after + 1])

    @cached_property
    def _shifts(self) -> IntArray:
        return np.r_[0, self.new - self.old, self.growth]


@dataclass(eq=False)
class Pairing:
    """Each known row's new position in ``places``, unless it is gone or in doubt.

    Attributes
    ----------
    is_guessing : bool
        Settles a doubt between rows that are alike, by their order or by the ID.
    changed : {"corrected", "new"}, optional
        What the user says of rows that are as an old one but for a cell.
    preferred : dict
        For some rows, the positions that have the labels that they had in the pool.
    differing : dict
        The rows that were found with other cells, and the columns of those.
    twins, strangers, lookalikes : dict
        The rows in doubt, each with the positions that have its cells, or all of them but one.
        A stranger's ID is somewhere else.
    unplaced : list of int
        The rows in doubt whose cells are not known.
    """

    old: OldPool
    pool: StudyPool
    is_guessing: bool
    changed: Changed | None
    preferred: dict[int, set[int]]
    places: dict[int, int] = field(default_factory=dict)
    differing: dict[int, list[str]] = field(default_factory=dict)
    twins: dict[int, list[int]] = field(default_factory=dict)
    strangers: dict[int, list[int]] = field(default_factory=dict)
    lookalikes: dict[int, list[int]] = field(default_factory=dict)
    unplaced: list[int] = field(default_factory=list)
    _lookups: dict[tuple[str, ...], Lookup] = field(default_factory=dict)

    def find(self) -> None:
        old, name = self.old, self.pool.roles.id or ""
        self.places |= {row: row for row in old.cells if row < old.n_rows and old.unchanged[row]}
        left = [row for row in old.cells if row not in self.places]
        named = [row for row in left if isinstance(old.cells[row].get(name), str)]
        self._by_id(named, name)
        left = sorted({*left} - {*named})
        lost = self._by_cells([row for row in left if row < old.n_rows and self.columns_of(row)])
        self._by_order([row for row in left if row < old.n_rows and not self.columns_of(row)])
        self._returning([row for row in left if row >= old.n_rows])
        if lost and self.changed != "new":
            self._by_likeness(lost)
        self.differing = self._differing()

    @cached_property
    def whole(self) -> IntArray | None:
        """Every old row's position or -1, by the hashes alone. Twins pair in their order."""
        if len(self.old.ids):
            return Lookup(id_hashes(self.pool)).paired(Lookup(self.old.ids))
        return self.new_hashes.paired(self._old_hashes) if len(self.old.hashes) else None

    @property
    def new_hashes(self) -> Lookup:
        """The new rows', of the columns that the old pool had too."""
        return self._lookup(tuple(self.old.columns))

    def columns_of(self, row: int) -> tuple[str, ...]:
        """The feature columns in which an old row can be compared with the new ones."""
        cells, kinds = self.old.cells[row], self.pool.kinds
        return tuple(name for name in self.old.columns if holds(cells, name, kinds[name]))

    def _differing(self) -> dict[int, list[str]]:
        found = {}
        for rows, names, table in self._groups(list(self.places)):
            now = self.pool.table.take(np.array([self.places[row] for row in rows]))
            differs = ~agreeing(table, now, names, self.old.tolerance)
            for at in np.flatnonzero(differs.any(axis=1)):
                found[rows[at]] = [names[index] for index in np.flatnonzero(differs[at])]
        return found

    def _by_id(self, rows: list[int], name: str) -> None:
        wanted, start = {str(self.old.cells[row][name]): row for row in reversed(rows)}, 0
        for ids in self.pool.ids.in_order() if self.pool.ids and rows else []:
            hits = ids.is_in(list(wanted)).arg_true()
            self.places |= {wanted[ids[at]]: start + at for at in hits}
            start += len(ids)
        taken, differing = {*self.places.values()}, self._differing()
        for row, places in self._alike([r for r in rows if r not in self.places or r in differing]):
            if row in self.places:
                if not self.is_guessing and self._is_stranger(row, differing[row], places):
                    self.strangers[row] = places
            elif self.pool.ids and (places := [each for each in places if each not in taken]):
                # A spreadsheet program takes 007 for 7.
                (key,) = text_keys(pl.Series([self.old.cells[row][name]]))
                spelt = text_keys(self.pool.ids.at(np.array(places)))
                if spelt.count(key) == 1:
                    self.places[row] = places[spelt.index(key)]
                    taken.add(self.places[row])

    def _is_stranger(self, row: int, differing: list[str], places: list[int]) -> bool:
        """Whether its cells went to another ID, as when rows are sorted and numbered anew."""
        places = [place for place in places if place != self.places[row]]
        if self.whole is None or not len(self.old.ids):
            return bool(places) and 2 * len(differing) > len(self.columns_of(row))
        owners = np.flatnonzero(np.isin(self.whole, places))
        return bool((self.old.hashes[owners] != self.new_hashes.hashes[self.whole[owners]]).any())

    def _by_cells(self, rows: list[int]) -> list[int]:
        """Returns those whose cells the pool no longer has."""
        alike = dict(self._alike(rows))
        claims = Counter(own[0] for own in alike.values() if own)
        for row, places in alike.items():
            if len(places) == 1 == (self._copies[row] if len(self._copies) else claims[places[0]]):
                self.places[row] = places[0]
        anchors, taken = self._anchors(), {*self.places.values()}
        for row in sorted(row for row in alike if alike[row] and row not in self.places):
            free = [place for place in alike[row] if place not in taken]
            if free and (place := self._among_twins(row, free, anchors)) is not None:
                self.places[row] = place
                taken.add(place)
            elif not self.is_guessing:
                self.twins[row] = alike[row]
        return [row for row in rows if not alike[row]]

    def _among_twins(self, row: int, free: list[int], anchors: Anchors) -> int | None:
        expected = [place for place in anchors.places(row) if place in free]
        is_sure = len({*anchors.places(row)}) == 1 and (not len(self._copies) or row in anchors)
        if anchors.are_in_order and expected and (is_sure or self.is_guessing):
            return expected[0]
        if labelled := [place for place in free if place in self.preferred.get(row, ())]:
            return labelled[0]
        if self.is_guessing and not anchors.are_in_order:
            return min(free, key=lambda place: abs(place - anchors.places(row)[0]))
        return None

    def _by_order(self, rows: list[int]) -> None:
        anchors, taken = self._anchors(), {*self.places.values()}
        for row in rows:
            place, other = anchors.places(row)
            is_likely = place == other and 0 <= place < len(self.pool) and place not in taken
            is_sure = row in anchors and (self._copies[row] == 1 or self.pool.ids)
            if is_likely and (is_sure or (self.is_guessing and anchors.are_in_order)):
                self.places[row] = place
            elif not self.is_guessing:
                self.unplaced.append(row)

    def _returning(self, rows: list[int]) -> None:
        is_free = self._free()
        for row, places in self._alike(rows):
            free = [place for place in places if is_free[place]]
            if len(free) == 1 or (free and self.is_guessing):
                self.places[row], is_free[free[0]] = free[0], False
            elif free:
                self.twins[row] = free

    def _by_likeness(self, rows: list[int]) -> None:
        """A new row that differs in one cell may be a correction, or a condition nobody has run."""
        is_free, anchors, found = self._free(), self._anchors(), dict[int, list[int]]()
        for own, names, table in self._groups(rows if is_free.any() else []):
            wanted = _without_each(names, table)
            hits: dict[tuple[int, int], list[int]] = {}
            for block in (
                self.pool.table.each(partial(_hits, names, wanted)) if len(names) > 1 else ()
            ):
                for column, value, place in block:
                    hits.setdefault((column, value), []).extend([place] * bool(is_free[place]))
            for row, values in zip(own, wanted.T.tolist(), strict=True):
                found[row] = sorted({p for each in enumerate(values) for p in hits.get(each, ())})
        if self.changed is None:
            self.lookalikes = {row: places for row, places in found.items() if places}
            return
        for row, places in found.items():
            place, other = anchors.places(row)
            is_in_place = anchors.are_in_order and place == other and 0 <= place < len(is_free)
            if is_in_place and is_free[place] and (place in places or not places):
                found[row] = [place]
        claims = Counter(own[0] for own in found.values() if len(own) == 1)
        self.places |= {r: own[0] for r, own in found.items() if len(own) == 1 == claims[own[0]]}

    def _groups(self, rows: list[int]) -> Iterator[tuple[list[int], tuple[str, ...], Table]]:
        """Old rows that have the same columns, with their cells."""
        groups: dict[tuple[str, ...], list[int]] = {}
        for row in rows:
            groups.setdefault(self.columns_of(row), []).append(row)
        for names, own in groups.items():
            kinds = {name: self.pool.kinds[name] for name in names}
            if names:
                yield own, names, table_of([self.old.cells[row] for row in own], kinds)

    def _alike(self, rows: list[int]) -> Iterator[tuple[int, list[int]]]:
        """Each old row, with the new rows that have its cells."""
        for own, names, table in self._groups(rows):
            lookup, hashes = self._lookup(names), cell_hashes(table, names, self._dropped)
            yield from ((row, lookup[each].tolist()) for row, each in zip(own, hashes, strict=True))

    def _anchors(self) -> Anchors:
        """The rows whose places are beyond doubt, or would be if the order were kept."""
        growth = len(self.pool) - self.old.n_rows
        if (whole := self.whole) is not None:
            is_even = (
                len(self.old.ids) > 0 or self.new_hashes.counts(self.old.hashes) == self._copies
            )
            rows = np.flatnonzero((whole >= 0) & is_even)
            return Anchors(rows, whole[rows], growth)
        rows = np.array(sorted(row for row in self.places if row < self.old.n_rows), np.int64)
        return Anchors(
            rows, np.array([self.places[row] for row in rows.tolist()], np.int64), growth
        )

    def _free(self) -> BoolArray:
        """The new rows that no old row is known to be."""
        is_free = np.ones(len(self.pool), dtype=bool)
        is_free[: self.old.n_rows] = ~self.old.unchanged[: len(is_free)]
        is_free[list(self.places.values())] = False
        if self.whole is not None:
            is_free[self.whole[self.whole >= 0]] = False
        return is_free

    def _lookup(self, names: tuple[str, ...]) -> Lookup:
        if names not in self._lookups:
            self._lookups[names] = Lookup(pool_hashes(self.pool, names, self._dropped))
        return self._lookups[names]

    @property
    def _dropped(self) -> int:
        return FINE if self.old.tolerance < 1e-9 or len(self.old.hashes) else COARSE

    @cached_property
    def _old_hashes(self) -> Lookup:
        return Lookup(self.old.hashes)

    @cached_property
    def _copies(self) -> IntArray:
        """How many old rows had each one's cells."""
        return self._old_hashes.counts(self.old.hashes)


def _without_each(names: tuple[str, ...], table: Table) -> Hashes:
    """For each column and row, a hash of the row's other cells."""
    hashes = np.array([column_hashes(table, name, COARSE) for name in names])
    return hashes.sum(axis=0) - hashes


def _hits(
    names: tuple[str, ...], wanted: Hashes, block: Table, rows: IntArray
) -> list[tuple[int, int, int]]:
    """The column, the hash and the position wherever a block has one of the ``wanted`` hashes."""
    hashes = _without_each(names, block)
    found = (np.flatnonzero(np.isin(own, some)) for own, some in zip(hashes, wanted, strict=True))
    return [(c, int(hashes[c, at]), int(rows[at])) for c, own in enumerate(found) for at in own]
