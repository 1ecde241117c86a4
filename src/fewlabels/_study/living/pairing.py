"""Find the rows that a study knows in a new edition of its pool: by ID, or else by their cells."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from fewlabels._core.arrays import BoolArray, IntArray
from fewlabels._storage.known_rows import Keys, RowKeys
from fewlabels._study.living.corrections import Anchors, corrected_places
from fewlabels._study.living.row_keys import (
    COARSE,
    FINE,
    Lookup,
    agreeing,
    cell_keys,
    id_keys,
    pool_keys,
)
from fewlabels._study.pool.study_pool import StudyPool
from fewlabels._study.sheets.matching import text_keys
from fewlabels._tables.cells import Cell, holds, table_of
from fewlabels._tables.table import Table


@dataclass(frozen=True, eq=False)
class OldPool:
    """All that is left of the pool that is to be replaced.

    Attributes
    ----------
    cells : dict
        By position, those of the known rows, the removed ones too. A row may have none.
    keys : RowKeys, optional
        Given only if the new pool has the same columns to hash. So are its ``ids``.
    unchanged : ndarray of shape (n_rows,)
        The rows that digests show to be in their old place.
    is_in_order : bool
        Whether digests suggest that they all are.
    tolerance : float
        The relative difference up to which two numbers are the same.
    """

    n_rows: int
    cells: dict[int, dict[str, Cell]]
    columns: list[str]
    keys: RowKeys | None
    unchanged: BoolArray
    is_in_order: bool
    tolerance: float


@dataclass(eq=False)
class Pairing:
    """Each known row's new position in ``places``, unless it is gone or in doubt.

    Attributes
    ----------
    is_guessing : bool
        Settles every doubt, by the order of the rows or by the ID.
    preferred : dict
        For some rows, the positions that have the labels that they had in the pool.
    twins, strangers : dict
        The rows in doubt, each with the positions that have its cells. A stranger's ID is
        somewhere else.
    unplaced : list of int
        The rows in doubt whose cells are not known.
    """

    old: OldPool
    pool: StudyPool
    is_guessing: bool
    may_correct: bool
    preferred: dict[int, set[int]]
    places: dict[int, int] = field(default_factory=dict)
    twins: dict[int, list[int]] = field(default_factory=dict)
    strangers: dict[int, list[int]] = field(default_factory=dict)
    unplaced: list[int] = field(default_factory=list)
    _lookups: dict[tuple[str, ...], Lookup] = field(default_factory=dict)

    def find(self) -> None:
        old, name = self.old, self.pool.roles.id or ""
        present = [row for row in old.cells if row < old.n_rows]
        self.places |= {row: row for row in present if old.unchanged[row]}
        left = [row for row in old.cells if row not in self.places]
        named = [row for row in left if isinstance(old.cells[row].get(name), str)]
        self._by_id(named, name)
        left = sorted({*left} - {*named})
        self._by_cells([row for row in left if row < old.n_rows and self.columns_of(row)])
        self._by_order([row for row in left if row < old.n_rows and not self.columns_of(row)])
        self._returning([row for row in left if row >= old.n_rows])

    @cached_property
    def whole(self) -> IntArray | None:
        """Every old row's position or -1, by the keys alone. Twins pair in their order."""
        keys = self.old.keys
        if keys and len(keys.ids):
            return Lookup(id_keys(self.pool)).paired(Lookup(keys.ids))
        return self._lookup(tuple(self.old.columns)).paired(self._old_keys) if keys else None

    @property
    def keys(self) -> Keys:
        """The new rows', of the columns that the old pool had too."""
        return self._lookup(tuple(self.old.columns)).keys

    def columns_of(self, row: int) -> tuple[str, ...]:
        """The feature columns in which an old row can be compared with the new ones."""
        cells, kinds = self.old.cells[row], self.pool.kinds
        return tuple(name for name in self.old.columns if holds(cells, name, kinds[name]))

    def groups(self, rows: list[int]) -> Iterator[tuple[list[int], tuple[str, ...], Table]]:
        """Old rows that have the same columns, with their cells."""
        groups: dict[tuple[str, ...], list[int]] = {}
        for row in rows:
            groups.setdefault(self.columns_of(row), []).append(row)
        for names, own in groups.items():
            kinds = {name: self.pool.kinds[name] for name in names}
            if names:
                yield own, names, table_of([self.old.cells[row] for row in own], kinds)

    def differing(self) -> dict[int, list[str]]:
        """The rows that were found, and whose cells differ in some columns."""
        found = {}
        for rows, names, table in self.groups(list(self.places)):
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

        taken, differing = {*self.places.values()}, self.differing()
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
        if self.whole is None or not self.old.keys or not len(self.old.keys.ids):
            return bool(places) and 2 * len(differing) > len(self.columns_of(row))
        owners = np.flatnonzero(np.isin(self.whole, places))
        return bool((self.old.keys.cells[owners] != self.keys[self.whole[owners]]).any())

    def _by_cells(self, rows: list[int]) -> None:
        alike = dict(self._alike(rows))
        claims = np.bincount([own[0] for own in alike.values() if own], minlength=1)
        for row, places in alike.items():
            rivals = self._copies[row] if self.old.keys else claims[places[0]] if places else 0
            if len(places) == 1 == rivals:
                self.places[row] = places[0]

        anchors, lost, taken = self._anchors(), [], {*self.places.values()}
        for row in sorted(alike.keys() - self.places.keys()):
            free = [place for place in alike[row] if place not in taken]
            place = self._among_twins(row, free, anchors) if free else None
            if place is not None:
                self.places[row] = place
                taken.add(place)
            elif alike[row] and not self.is_guessing:
                self.twins[row] = alike[row]
            else:
                lost.append(row)
        for own, names, table in self.groups(lost if self.may_correct else []):
            is_free = self._free(anchors)
            self.places |= corrected_places(
                own, table, self.pool.table, is_free, anchors, self.old.tolerance, names
            )

    def _among_twins(self, row: int, free: list[int], anchors: Anchors) -> int | None:
        expected = [place for place in anchors.places(row) if place in free]
        is_sure = len({*anchors.places(row)}) == 1 and (not self.old.keys or row in anchors)
        if anchors.are_in_order and expected and (is_sure or self.is_guessing):
            return expected[0]
        if labelled := [place for place in free if place in self.preferred.get(row, ())]:
            return labelled[0]
        if self.is_guessing and not anchors.are_in_order:
            return min(free, key=lambda place: abs(place - anchors.places(row)[0]))
        return None

    def _by_order(self, rows: list[int]) -> None:
        anchors, taken = self._anchors(), {*self.places.values()}
        is_still = self.old.is_in_order and all(r == place for r, place in self.places.items())
        for row in rows:
            place, other = (row, row) if is_still else anchors.places(row)
            is_likely = place == other and place < len(self.pool) and place not in taken
            is_sure = is_still or (row in anchors and (self._copies[row] == 1 or self.pool.ids))
            if is_likely and (is_sure or (self.is_guessing and anchors.are_in_order)):
                self.places[row] = place
            elif not self.is_guessing:
                self.unplaced.append(row)

    def _returning(self, rows: list[int]) -> None:
        is_free = self._free(self._anchors())
        for row, places in self._alike(rows):
            free = [place for place in places if is_free[place]]
            if self.whole is not None:
                free = [place for place in free if place not in self.whole]
            if len(free) == 1 or (free and self.is_guessing):
                self.places[row], is_free[free[0]] = free[0], False
            elif free:
                self.twins[row] = free

    def _alike(self, rows: list[int]) -> Iterator[tuple[int, list[int]]]:
        """Each old row, with the new rows that have its cells."""
        for own, names, table in self.groups(rows):
            lookup, keys = self._lookup(names), cell_keys(table, names, self._dropped)
            yield from ((row, lookup[key].tolist()) for row, key in zip(own, keys, strict=True))

    def _anchors(self) -> Anchors:
        """The rows whose places are beyond doubt, or would be if the order were kept."""
        keys, whole = self.old.keys, self.whole
        if keys and whole is not None:
            is_even = len(keys.ids) > 0 or Lookup(self.keys).counts(keys.cells) == self._copies
            rows = np.flatnonzero((whole >= 0) & is_even)
            return Anchors(rows, whole[rows], self.old.n_rows, len(self.pool))
        rows = np.array(sorted(row for row in self.places if row < self.old.n_rows), np.int64)
        places = np.array([self.places[row] for row in rows.tolist()], np.int64)
        return Anchors(rows, places, self.old.n_rows, len(self.pool))

    def _free(self, anchors: Anchors) -> BoolArray:
        is_free = np.ones(len(self.pool), dtype=bool)
        is_free[anchors.new] = is_free[list(self.places.values())] = False
        return is_free

    def _lookup(self, names: tuple[str, ...]) -> Lookup:
        if names not in self._lookups:
            self._lookups[names] = Lookup(pool_keys(self.pool, names, self._dropped))
        return self._lookups[names]

    @property
    def _dropped(self) -> int:
        return FINE if self.old.tolerance < 1e-9 else COARSE

    @cached_property
    def _old_keys(self) -> Lookup:
        return Lookup(self.old.keys.cells if self.old.keys else np.arange(0, dtype=np.uint64))

    @cached_property
    def _copies(self) -> IntArray:
        """How many old rows had each one's cells."""
        return self._old_keys.counts(self._old_keys.keys)
