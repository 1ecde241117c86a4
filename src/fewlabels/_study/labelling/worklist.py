"""The rows that wait for a label, and their leases to the people at work."""

from __future__ import annotations

import threading
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from time import monotonic
from typing import NamedTuple

import numpy as np
import polars as pl

from fewlabels._core.arrays import IntArray
from fewlabels._core.randomness import Stream, row_uniforms
from fewlabels._labels.class_names import find_class
from fewlabels._labels.labels import PER_REPEAT, Class, ClassTarget, LabelStatus, Task
from fewlabels._storage.study_record import PAGE, Entry
from fewlabels._study.gathering import Gathered
from fewlabels._study.pool.study_pool import StudyPool
from fewlabels._study.sheets import shuffled_order
from fewlabels._study.state import State
from fewlabels._tables.source import folded

_LONG_TEXT = 60

# Browsers let a hidden tab call only once a minute.
_LEASE_SECONDS = 90.0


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
        for target, due in self.labels.due.items():
            for key in due - self.labels.conflicts[target].keys():
                needs.setdefault(Slot.of(key), []).append(target)
        return {slot: needs[slot] for slot in self.slots if slot in needs}

    @cached_property
    def labelled_rows(self) -> IntArray:
        """The pool's rows for which any source has a label or a failure."""
        each = (cells.labels for cells in self.labels.cells.values())
        rows = np.unique(
            np.concatenate([own.rows[own.status != LabelStatus.PENDING] for own in each])
        )
        return rows[rows < len(self.state.pool)]

    def task(self, target: str) -> Task | None:
        """The target's task, or None while neither the user nor a label has said."""
        labels = self.labels.cells[target].labels
        if stated := self.state.record.tasks.get(target):
            return stated
        if (labels.status == LabelStatus.MEASURED).any():
            return labels.target.task
        return "classification" if self.state.record.classes.get(target) else None

    def classes(self, target: str) -> list[Class]:
        """The target's classes, in an order that no new label disturbs, since each has a key."""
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
        """The entries in force, with opinions and notes."""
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
    return frame[:, [name for name in names if name not in hidden]]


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


def is_by(entry: Entry, who: str) -> bool:
    """Names that differ only in case or spaces are one person's."""
    return folded(entry.who) == folded(who)


class Assignment(NamedTuple):
    """The targets to ask for, and whether somebody else has already labelled them."""

    targets: list[str]
    is_second: bool


class Leases:
    """Hands out rows to tabs. A ``share`` of those labelled go to a second person too."""

    def __init__(self, share: float = 0.0) -> None:
        self.share = share
        self._leases: dict[str, tuple[float, list[Slot]]] = {}
        self._lock = threading.Lock()

    def jobs(self, worklist: Worklist, who: str) -> dict[Slot, Assignment]:
        """All that this person could do, in order."""
        jobs = {slot: Assignment(targets, False) for slot, targets in worklist.waiting.items()}
        for slot, (people, targets) in self.awaiting_second(worklist).items():
            if folded(who) not in people:
                jobs[slot] = Assignment(targets, True)
        return {slot: jobs[slot] for slot in worklist.slots if slot in jobs}

    def lease(
        self,
        tab: str,
        free: Collection[Slot],
        held: Sequence[Slot],
        unsaved: Collection[Slot],
        most: int,
    ) -> list[Slot]:
        """The next of the ``free`` slots for one tab, which keeps those that it ``held``.

        Nobody else gets those whose labels it has yet to save.
        """
        with self._lock:
            now = monotonic()
            self._leases = {t: own for t, own in self._leases.items() if own[0] > now and t != tab}
            taken = {slot for _, slots in self._leases.values() for slot in slots}
            slots = [s for s in dict.fromkeys([*held, *free]) if s in free and s not in taken]
            # Near the end of a batch, others must still find work.
            slots = slots[: min(most, max(len(slots) // 3, 1 + (len(slots) > 2)))]
            self._leases[tab] = now + _LEASE_SECONDS, [*slots, *unsaved]
            return slots

    def awaiting_second(self, worklist: Worklist) -> dict[Slot, tuple[set[str], list[str]]]:
        """The chosen slots that have a first label and no second: whose, and for which targets."""
        rows = np.array([slot.row for slot in worklist.slots], dtype=np.int64)
        chosen = row_uniforms(worklist.state.record.seed, Stream.OPINION, rows) < self.share
        found: dict[Slot, tuple[set[str], list[str]]] = {}
        for slot in (slot for slot, own in zip(worklist.slots, chosen, strict=True) if own):
            for target in worklist.targets:
                entries = worklist.entries(slot, target)
                given = (e for e in entries if e.kind == "label" and e.label is not None)
                people = {folded(entry.who) for entry in given if entry.source == PAGE}
                if people and not any(entry.kind == "opinion" for entry in entries):
                    found.setdefault(slot, (set(), []))[0].update(people)
                    found[slot][1].append(target)
        return found

    def is_blinded(self, worklist: Worklist, who: str) -> bool:
        """Whether this person may yet be asked for a second opinion."""
        waiting = self.awaiting_second(worklist).values()
        return any(folded(who) not in people for people, _ in waiting)

    def hidden_from(self, worklist: Worklist, who: str) -> set[Slot]:
        """The slots whose first label this person must not see."""
        waiting = self.awaiting_second(worklist).items()
        own = (e for e in worklist.state.stored.standing if e.kind == "opinion" and is_by(e, who))
        hidden = {slot for slot, (people, _) in waiting if folded(who) not in people}
        return hidden | {worklist.slot(entry) for entry in own if entry.source == PAGE}
