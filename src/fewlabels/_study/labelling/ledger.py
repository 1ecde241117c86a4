"""Where each row of a study stands: what it waits for, and who said what of it."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fewlabels._core.arrays import IntArray
from fewlabels._labels.class_names import find_class
from fewlabels._labels.labels import PER_REPEAT, Status
from fewlabels._labels.targets import Class, ClassTarget, Task
from fewlabels._labels.typed import TypedColumn
from fewlabels._storage.journal import Entry, timestamp
from fewlabels._study.gathering import Gathered
from fewlabels._study.journalled import JournalColumn
from fewlabels._study.pool.location import pool_path
from fewlabels._study.sheets.files import shuffled_order
from fewlabels._study.state import State


class Slot(NamedTuple):
    """One measurement of a row. ``repeat`` counts the times that it was asked for before."""

    row: int
    repeat: int = 0

    @classmethod
    def of(cls, key: int) -> Slot:
        return cls(key % PER_REPEAT, key // PER_REPEAT)

    @property
    def key(self) -> int:
        return self.row + self.repeat * PER_REPEAT


class Claim(NamedTuple):
    """A label, or None for a failure, with its origin. Only the journal's have an ``entry``."""

    label: Class | None
    source: str
    who: str
    when: str
    entry: Entry | None = None


@dataclass(frozen=True, eq=False)
class Ledger:
    """``labels`` may have conflicts. Classes were ``listed`` by the user, or ``shown`` before."""

    state: State
    labels: Gathered
    listed: dict[str, list[Class]]
    shown: dict[str, list[Class]]

    @property
    def targets(self) -> list[str]:
        return self.state.record.roles.targets

    @cached_property
    def mark(self) -> str:
        """Tells this study from others, wherever its folder is."""
        record = self.state.record
        first = [record.as_printed(batch) for batch in record.batches[:1]]
        return sha256(repr((record.seed, self.targets, first)).encode()).hexdigest()[:8]

    @cached_property
    def batches(self) -> list[list[Slot]]:
        """Each batch's slots, in the order of its sheet."""
        batches = []
        for batch in self.state.record.batches:
            slots = [s for s in map(Slot.of, batch.keys.tolist()) if s.row < len(self.state.pool)]
            batches.append(self._shuffled(slots) if batch.check else slots)
        return batches

    @cached_property
    def slots(self) -> dict[Slot, int]:
        """Each slot's batch, from 1, in the order to label them.

        Pools are often sorted, so only a shuffled batch can be fitted while it is half done.
        """
        each = enumerate(self.batches, 1)
        return {slot: number for number, slots in each for slot in self._shuffled(slots)}

    @cached_property
    def waiting(self) -> dict[Slot, list[str]]:
        """The targets that each slot still needs, in the order of ``slots``."""
        needs: dict[Slot, list[str]] = {}
        for target, labels in self.labels.everything.items():
            pending = set(labels.keys[labels.status == Status.PENDING].tolist())
            for key in pending - self.labels.conflicts[target].keys():
                needs.setdefault(Slot.of(key), []).append(target)
        return {slot: needs[slot] for slot in self.slots if slot in needs}

    @cached_property
    def labelled_rows(self) -> IntArray:
        """The pool's rows for which any source has a label or a failure."""
        each = (cells.labels for cells in self.labels.cells.values())
        rows = np.unique(np.concatenate([own.rows[own.status != Status.PENDING] for own in each]))
        return rows[rows < len(self.state.pool)]

    def takes(self, slot: Slot) -> bool:
        """Whether it was asked for or has a label, even if its row has left the pool since."""
        if slot in self.slots or any(self.claims(slot, target) for target in self.targets):
            return True
        return slot.key in self.state.record.asked_keys

    def task(self, target: str) -> Task | None:
        """None while neither the user nor a label has said."""
        labels = self.labels.cells[target].labels
        if stated := self.state.record.task_of(target):
            return stated
        if (labels.status == Status.MEASURED).any():
            return labels.target.task
        return "classification" if self.listed.get(target) else None

    def classes(self, target: str) -> list[Class]:
        """In an order that no new label disturbs, since each class has a key."""
        if self.task(target) != "classification":
            return []
        used, names = self.used_classes(target), []
        for name in *self.listed.get(target, []), *self.shown.get(target, []), *used:
            names.append(name if (at := find_class(name, used)) is None else used[at])
        return list(dict.fromkeys(names))

    def used_classes(self, target: str) -> tuple[Class, ...]:
        kind = self.labels.cells[target].labels.target
        return kind.classes if isinstance(kind, ClassTarget) else ()

    def entries(self, slot: Slot, target: str) -> list[Entry]:
        return self._entries.get((slot, target), [])

    def claims(self, slot: Slot, target: str) -> list[Claim]:
        cells, (keys, order) = self.labels.cells[target], self._by_key[target]
        claims = []
        for at in order[slice(*keys.searchsorted([slot.key, slot.key + 1]))].tolist():
            (column, index), label = cells.column(at), cells.labels.as_typed(at)
            if isinstance(column, JournalColumn):
                entry = column.entries[index]
                claims.append(Claim(label, entry.source, entry.who, entry.when, entry))
            elif isinstance(column, TypedColumn):
                claims.append(Claim(label, cells.origin(at), *self._saved(column.source.name)))
            else:
                told = [(e.who, e.when) for e in self.entries(slot, target) if e.kind == "told"]
                claims.append(Claim(label, "Python", *(told[-1] if told else ("", ""))))
        return claims

    def _shuffled(self, slots: list[Slot]) -> list[Slot]:
        rows = np.array([slot.row for slot in slots], dtype=np.int64)
        return [slots[at] for at in shuffled_order(self.state.pool, self.state.record, rows)]

    def _saved(self, name: str) -> tuple[str, str]:
        """All that a file tells of who typed in it and when: its owner, and its last saving."""
        path: Path = self.state.folder / name
        who = when = ""
        with suppress(OSError, KeyError, NotImplementedError):
            path = path if path.exists() else pool_path(self.state.folder, self.state.record)
            when = timestamp(datetime.fromtimestamp(path.stat().st_mtime, UTC))
            who = path.owner()
        return who, when

    @cached_property
    def _by_key(self) -> dict[str, tuple[IntArray, IntArray]]:
        """For each target, the keys of its filled cells in ascending order, and those cells."""
        found = {}
        for target, cells in self.labels.cells.items():
            filled = np.flatnonzero(cells.labels.status != Status.PENDING)
            order = filled[cells.labels.keys[filled].argsort(kind="stable")]
            found[target] = cells.labels.keys[order], order
        return found

    @cached_property
    def _entries(self) -> dict[tuple[Slot, str], list[Entry]]:
        found: dict[tuple[Slot, str], list[Entry]] = {}
        for entry in self.labels.journal:
            found.setdefault((Slot(entry.row, entry.repeat), entry.target), []).append(entry)
        return found
