"""A study's store as it is at one moment, with any changes that a step has yet to commit.

The store knows a row by a key that never changes. Everything above it works with positions: a
row's place in today's pool or, for a row that has left it, a number past the pool's end.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from fewlabels._core.arrays import BoolArray, IntArray
from fewlabels._core.errors import in_pool
from fewlabels._labels.labels import measurement_keys
from fewlabels._storage.study_record import Batch, Entry, Input, Record
from fewlabels._tables.frames import Cell
from fewlabels._tables.table import Table

ASK = np.dtype(
    [("batch", "i8"), ("key", "i8"), ("repeat", "i8"), ("weight", "f8"), ("printed_row", "i8")]
)
UNKNOWN = -1


class Removal(IntEnum):
    """What fits do with a removed row. An outdated one has cells in a unit that the pool left."""

    USED = -1
    UNLIKE = -2
    OUTDATED = -3


class RowCells(NamedTuple):
    """One row's cells. The ``columns`` name its numbers and then its texts."""

    columns: tuple[str, ...]
    numbers: bytes
    texts: Sequence[str | None]

    @classmethod
    def of_table(cls, table: Table) -> list[RowCells]:
        columns, numbers = (*table.numeric_names, *table.texts), table.numbers.astype("<f8", "C")
        texts = [own.to_list() for own in table.texts.values()]
        return [cls(columns, n.tobytes(), own) for n, *own in zip(numbers, *texts, strict=True)]

    @classmethod
    def of_dict(cls, cells: Mapping[str, Cell]) -> RowCells:
        numbers = {name: cell for name, cell in cells.items() if isinstance(cell, int | float)}
        texts = {name: cell for name, cell in cells.items() if isinstance(cell, str | None)}
        packed = np.array([*numbers.values()], "<f8").tobytes()
        return cls((*numbers, *texts), packed, [*texts.values()])

    def as_dict(self) -> dict[str, Cell]:
        numbers = (n if n == n else None for n in np.frombuffer(self.numbers, "<f8").tolist())
        return dict(zip(self.columns, [*numbers, *self.texts], strict=True))


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A store's content at one moment. ``Store.commit`` compares it with its ``base``.

    Attributes
    ----------
    positions : ndarray of shape (n_keys,)
        Of the rows that were asked for or labelled, or a ``Removal``.
    corrected : ndarray of shape (n_keys,)
        The number of batches when a row's cells last changed. Their sheets show other cells.
    asks : ndarray of dtype ``ASK``
        The rows of all the batches, in order.
    inputs : dict
        By source.
    new_cells, new_hashes
        Those that are not in the store yet: cells by key, and every row's hashes by kind.
    read_cells, read_hashes : callable
        Fetch those that are, since few steps need them.
    """

    record: Record
    positions: IntArray = field(default_factory=lambda: np.empty(0, np.int64))
    corrected: IntArray = field(default_factory=lambda: np.empty(0, np.int64))
    batches: tuple[Batch, ...] = ()
    asks: NDArray[Any] = field(default_factory=lambda: np.empty(0, ASK))
    entries: tuple[Entry, ...] = ()
    inputs: Mapping[str, Input] = field(default_factory=dict)
    new_cells: Mapping[int, RowCells] = field(default_factory=dict)
    new_hashes: Mapping[str, bytes] | None = None
    read_cells: Callable[[list[int]], Mapping[int, RowCells]] = lambda _: {}
    read_hashes: Callable[[], Mapping[str, bytes]] = dict
    token: str = ""
    base: Snapshot | None = None

    def changed(self, **fields: Any) -> Snapshot:
        return replace(self, **fields, base=self.base or self)

    def with_settings(self, **settings: Any) -> Snapshot:
        if all(getattr(self.record, name) == value for name, value in settings.items()):
            return self
        return self.changed(record=structs.replace(self.record, **settings))

    def with_entries(self, entries: Iterable[Entry]) -> Snapshot:
        return self.changed(entries=self.entries + new) if (new := tuple(entries)) else self

    def with_cells(self, rows: IntArray, cells: Sequence[RowCells]) -> Snapshot:
        """Keep the cells of these distinct rows. Those that are new get their keys."""
        new = rows[self.keys_at(rows) == UNKNOWN]
        grown = self.changed(
            positions=np.append(self.positions, new), corrected=np.append(self.corrected, 0 * new)
        )
        by_key = dict(zip(grown.keys_at(rows).tolist(), cells, strict=True))
        return grown.changed(new_cells={**self.new_cells, **by_key})

    @cached_property
    def rows(self) -> IntArray:
        """Each key's position. The removed rows that fits use come first after the pool's."""
        rows, gone = self.positions.copy(), np.flatnonzero(self.positions < 0)
        rows[gone[np.argsort(-rows[gone], kind="stable")]] = self.removed
        return rows

    @cached_property
    def removed(self) -> IntArray:
        return self.record.n_rows + np.arange(np.count_nonzero(self.positions < 0))

    @property
    def n_used(self) -> int:
        return int(np.count_nonzero(self.positions == Removal.USED))

    @property
    def set_aside(self) -> IntArray:
        """The removed rows whose labels no fit uses."""
        return self.removed[self.n_used :]

    def keys_at(self, rows: IntArray | Sequence[int]) -> IntArray:
        """The keys of the rows at these positions, or ``UNKNOWN``."""
        ascending, keys = self._by_position
        return np.where(
            ascending[at := ascending[:-1].searchsorted(rows)] == rows, keys[at], UNKNOWN
        )

    def arrivals(self, rows: IntArray) -> IntArray:
        """The number of the update that brought each row, or 0 for those of the first pool."""
        gone = sorted((int(self.rows[key]), number) for key, number in self.record.removed_arrivals)
        runs = [(0, 0), *self.record.arrivals, (self.record.n_rows, 0)]
        starts, numbers = np.array(runs + [run for r, n in gone for run in ((r, n), (r + 1, 0))]).T
        return np.asarray(numbers[starts.searchsorted(rows, "right") - 1])

    def cells_at(self, rows: IntArray | Sequence[int]) -> list[dict[str, Cell]]:
        """The stored cells of known rows."""
        keys = self.keys_at(rows).tolist()
        stored = self.read_cells([key for key in keys if key not in self.new_cells])
        return [(self.new_cells.get(key) or stored[key]).as_dict() for key in keys]

    def row_names(self, rows: Sequence[int]) -> str:
        """Name known rows in a message, without the pool."""

        def ids(some: list[int]) -> list[str]:
            return [str(cells.get(name or "") or "unknown") for cells in self.cells_at(some)]

        return in_pool(rows, self.record.n_rows, ids if (name := self.record.roles.id) else None)

    @cached_property
    def asked(self) -> IntArray:
        """The position of each of the ``asks``."""
        return self.rows[self.asks["key"]]

    @cached_property
    def asked_slots(self) -> IntArray:
        """The same as ``measurement_keys``, which tell a row's repeats apart."""
        return measurement_keys(self.asked, self.asks["repeat"])

    def takes(self, key: int, repeat: int) -> bool:
        """Whether a label may be given for this: the row is known, and any repeat was asked for."""
        is_asked = not repeat or ((self.asks["key"] == key) & (self.asks["repeat"] == repeat)).any()
        return 0 <= key < len(self.positions) and bool(is_asked)

    def span(self, batch: Batch) -> slice:
        """Where a batch's rows are among the ``asks``."""
        return slice(*self.asks["batch"].searchsorted([batch.number, batch.number + 1]))

    def asked_in(self, is_wanted: BoolArray | list[bool]) -> IntArray:
        """The rows of some batches, given a flag for each batch."""
        return self.asked[np.array(is_wanted, bool)[self.asks["batch"] - 1]]

    def is_held(self, batch: Batch) -> bool:
        return batch.is_check and batch.number > self.record.released

    @cached_property
    def held_out(self) -> IntArray:
        """The rows of the checks that have not been released."""
        return self.asked_in([self.is_held(batch) for batch in self.batches])

    @cached_property
    def current(self) -> Sequence[Entry]:
        """What each source says now: the entries that it has not replaced itself."""
        replaced = {(own, e.source) for e in self.entries if e.replaces for own in e.replaces}
        if not replaced:
            return self.entries
        return [entry for entry in self.entries if (entry.id, entry.source) not in replaced]

    @cached_property
    def overruled(self) -> dict[str, Entry]:
        """The entry that sets each current one aside, by id. The same label again stays aside."""

        def claim(entry: Entry) -> tuple[Any, ...]:
            return entry.source, entry.key, entry.repeat, entry.target, entry.kind, *entry.cells

        if not (by := {own: e for e in self.current if e.replaces for own in e.replaces}):
            return {}
        claims = {
            claim(e): by[e.id] for e in self.entries if e.id in by and by[e.id].source != e.source
        }
        return {e.id: claims[claim(e)] for e in self.current if claims and claim(e) in claims}

    @cached_property
    def kept(self) -> set[str]:
        """The ids of the labels that their files no longer have."""
        return {each for own in self.inputs.values() for each in own.kept}

    @cached_property
    def standing(self) -> Sequence[Entry]:
        """The entries in force, oldest first."""
        overruled, kept = self.overruled, self.kept
        entries = [e for e in self.current if e.id not in overruled] if overruled else self.current
        if not kept:
            return entries
        live = {e.slot for e in entries if e.kind == "label" and e.id not in kept}
        return [e for e in entries if e.id not in kept or e.slot not in live]

    @cached_property
    def labelled_keys(self) -> set[int]:
        return {entry.key for entry in self.standing if entry.kind == "label"}

    @cached_property
    def _by_position(self) -> tuple[IntArray, IntArray]:
        keys = np.argsort(self.rows)
        return np.append(self.rows[keys], UNKNOWN), np.append(keys, UNKNOWN)
