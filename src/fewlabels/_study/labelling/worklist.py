"""A study as those who label it see it: each row's cells, what it waits for and who said what."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from fewlabels._core.arrays import IntArray
from fewlabels._labels.class_names import find_class
from fewlabels._labels.labels import PER_REPEAT, LabelStatus
from fewlabels._labels.targets import Class, ClassTarget, Task
from fewlabels._storage.study_record import Entry
from fewlabels._study.gathering import Gathered
from fewlabels._study.pool.study_pool import StudyPool
from fewlabels._study.sheets.files import shuffled_order
from fewlabels._study.state import State

_LONG_TEXT = 60


class Slot(NamedTuple):
    """One measurement of a row. ``repeat`` counts the times that it was asked for before."""

    row: int
    repeat: int = 0

    @classmethod
    def of(cls, key: int) -> Slot:
        return cls(key % PER_REPEAT, key // PER_REPEAT)


class Claim(NamedTuple):
    """A label as the study reads it, or None for a failure, with the entry that it is from."""

    label: Class | None
    entry: Entry


@dataclass(frozen=True, eq=False)
class Worklist:
    """Where each row stands. The labels may conflict.

    ``shown`` has the classes of the worklist before, and ``problem`` says why the sheets or the
    pool could not be read.
    """

    state: State
    shown: dict[str, list[Class]] = field(default_factory=dict)
    problem: str = ""

    @property
    def labels(self) -> Gathered:
        return self.state.gathered

    @property
    def targets(self) -> list[str]:
        return self.state.record.roles.targets

    @cached_property
    def batches(self) -> list[list[Slot]]:
        """Each batch's slots, in the order of its sheet."""
        stored, batches = self.state.stored, []
        for batch in stored.batches:
            slots = map(Slot.of, stored.asked_slots[stored.span(batch)].tolist())
            there = [slot for slot in slots if slot.row < len(self.state.pool)]
            batches.append(self._shuffled(there) if batch.is_check else there)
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
            pending = set(labels.keys[labels.status == LabelStatus.PENDING].tolist())
            for key in pending - self.labels.conflicts[target].keys():
                needs.setdefault(Slot.of(key), []).append(target)
        return {slot: needs[slot] for slot in self.slots if slot in needs}

    @cached_property
    def labelled_rows(self) -> IntArray:
        """The pool's rows for which any source has a label or a failure."""
        each = (cells.labels for cells in self.labels.cells.values())
        rows = np.unique(np.concatenate([own.rows[own.status != LabelStatus.PENDING] for own in each]))
        return rows[rows < len(self.state.pool)]

    def task(self, target: str) -> Task | None:
        """None while neither the user nor a label has said."""
        labels = self.labels.cells[target].labels
        if stated := self.state.record.tasks.get(target):
            return stated
        if (labels.status == LabelStatus.MEASURED).any():
            return labels.target.task
        return "classification" if self.state.record.classes.get(target) else None

    def classes(self, target: str) -> list[Class]:
        """In an order that no new label disturbs, since each class has a key."""
        if self.task(target) != "classification":
            return []
        used, names = self.used_classes(target), []
        listed = *self.state.record.classes.get(target, []), *self.shown.get(target, [])
        for name in *listed, *self._by_first_use[target], *used:
            names.append(name if (at := find_class(name, used)) is None else used[at])
        return list(dict.fromkeys(names))

    def classes_to_keep(self, later: State) -> dict[str, list[Class]]:
        """The next worklist shows these in the same order, unless the user has listed others."""
        now, then = self.state.record.classes, later.record.classes
        return {t: self.classes(t) for t in self.targets if now.get(t) == then.get(t)}

    def used_classes(self, target: str) -> tuple[Class, ...]:
        kind = self.labels.cells[target].labels.target
        return kind.classes if isinstance(kind, ClassTarget) else ()

    def key(self, slot: Slot) -> int:
        return int(self.state.stored.keys_at([slot.row])[0])

    def slot(self, entry: Entry) -> Slot:
        return Slot(int(self.state.stored.rows[entry.key]), entry.repeat)

    def entries(self, slot: Slot, target: str) -> Sequence[Entry]:
        """Those in force, with opinions and notes."""
        return self._entries.get((slot, target), ())

    def claims(self, slot: Slot, target: str) -> list[Claim]:
        labels, behind = self.labels.cells[target].labels, self.labels.behind[target]
        own = np.flatnonzero((labels.rows == slot.row) & (labels.repeats == slot.repeat))
        return [Claim(labels.as_typed(at), behind[at]) for at in own.tolist()]

    def _shuffled(self, slots: list[Slot]) -> list[Slot]:
        rows = np.array([slot.row for slot in slots], dtype=np.int64)
        order = (
            shuffled_order(self.state.pool, self.state.record, rows) if len(rows) > 1 else rows * 0
        )
        return [slots[at] for at in order]

    @property
    def pool_folder(self) -> Path:
        """Where the relative paths in the pool's cells start."""
        return self.state.pool.source.folder or self.state.folder.resolve()

    @cached_property
    def _by_first_use(self) -> dict[str, list[Class]]:
        """Each target's classes in use. The history only grows, so a restart keeps this order."""
        given = dict.fromkeys((e.target, e.cells[0]) for e in self.state.stored.entries)
        found: dict[str, list[Class]] = {target: [] for target in self.targets}
        for target, name in given:
            used = self.used_classes(target)
            if used and name is not None and find_class(name, used) is not None:
                found[target].append(name)
        return found

    @cached_property
    def _entries(self) -> dict[tuple[Slot, str], list[Entry]]:
        found: dict[tuple[Slot, str], list[Entry]] = {}
        for entry in self.state.stored.standing:
            found.setdefault((self.slot(entry), entry.target), []).append(entry)
        return found


def shown_cells(pool: StudyPool, rows: IntArray) -> pl.DataFrame:
    """The ID comes first. The pool's own labels are left out, so that they sway nobody."""
    frame = pool.readable(rows)
    hidden = {pool.source.find(target) for target in pool.roles.targets}
    names = dict.fromkeys([*([pool.ids.column] if pool.ids else []), *frame.columns])
    return frame[[name for name in names if name not in hidden]]


def long_columns(worklist: Worklist, cells: pl.DataFrame) -> list[str]:
    """The columns to read as prose."""
    prose = {c.name for c in worklist.state.record.schema if c.role in ("words", "encoded")}
    texts = (column for column in cells if column.dtype == pl.String)
    return [
        c.name
        for c in texts
        if c.name in prose or (c.rename("").str.len_chars() > _LONG_TEXT).any()
    ]


def with_numbers(worklist: Worklist, cells: pl.DataFrame) -> pl.DataFrame:
    """The waiting rows' cells, with a file's numbers read, whatever its decimal mark."""
    table = worklist.state.pool.table.take(pl.Series([s.row for s in worklist.waiting]).to_numpy())
    texts = {column.name for column in cells if column.dtype == pl.String}
    schema = worklist.state.record.schema
    names = [c.name for c in schema if (c.kind, c.role) == ("number", "value") and c.name in texts]
    numbers = {n: pl.Series(table.numeric([n])[:, 0], nan_to_null=True) for n in names}
    return pl.DataFrame(cells.to_dict() | numbers)
