"""Read each target's labels from the entries that stand in a study's store."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from hashlib import sha256
from pathlib import Path
from types import NoneType

import numpy as np
import polars as pl

from fewlabels._core.arrays import IntArray
from fewlabels._core.errors import POOL_ROW, InputError, counted, naming_rows, quoted
from fewlabels._labels.given import GivenColumn
from fewlabels._labels.labels import Class, Labels, LabelStatus, Task, measurement_keys, occurrences
from fewlabels._labels.parser import Cells, LabelColumn, read_cells, reconcile
from fewlabels._labels.typed import TypedColumn
from fewlabels._storage.snapshot import Snapshot
from fewlabels._storage.study_record import Entry
from fewlabels._study.folder import command
from fewlabels._tables.source import Source


@dataclass(frozen=True, eq=False)
class Gathered:
    """Each target's labels, and all that reading them gave cause to say.

    Attributes
    ----------
    everything : dict
        With the labels of held checks and of removed rows that are set aside.
    cells, behind : dict
        By target, what every entry says before any two are compared, and the entry of each cell.
    conflicts : dict
        By target and ``measurement_keys``, a message wherever labels differ. The row then has none.
    """

    stored: Snapshot
    everything: dict[str, Labels]
    cells: dict[str, Cells]
    behind: dict[str, list[Entry]]
    conflicts: dict[str, dict[int, str]]
    notes: list[str]

    def agreed(self, folder: Path) -> Gathered:
        """These labels, unless two of them conflict."""
        for message in (each for own in self.conflicts.values() for each in own.values()):
            raise InputError(f"{message} To choose on the page, run: {command('label', folder)}")
        return self

    @cached_property
    def targets(self) -> dict[str, Labels]:
        """The labels that fits and selections may use."""
        apart = np.union1d(self.stored.held_out, self.stored.set_aside)
        return self._part(apart, is_kept=False) if len(apart) else self.everything

    @cached_property
    def checks(self) -> dict[str, Labels]:
        return self._part(np.setdiff1d(self.stored.held_out, self.stored.removed), is_kept=True)

    @cached_property
    def measured(self) -> IntArray:
        """The rows that have a label for any of the targets."""
        return np.unique(np.concatenate([own.measured for own in self.everything.values()]))

    @cached_property
    def due(self) -> dict[str, set[int]]:
        """By target, the ``measurement_keys`` that await a label."""
        each = self.everything.items()
        return {t: set(own.keys[own.status == LabelStatus.PENDING].tolist()) for t, own in each}

    @cached_property
    def pending(self) -> IntArray:
        """Those that await a label for any of the targets."""
        return np.array(sorted(set().union(*self.due.values())), np.int64)

    @cached_property
    def for_next_batch(self) -> tuple[IntArray, IntArray]:
        """The rows that have labels or soon will, and all those not to ask for.

        A row of the pool with only some of the targets may still be asked for the others.
        """
        stored, each = self.stored, self.targets.values()
        size = stored.record.n_rows
        settled = reduce(
            np.intersect1d, (own.rows[~np.isin(own.rows, own.pending)] for own in each)
        )
        lost = reduce(np.intersect1d, (own.lost for own in each))
        closed = np.union1d(stored.asked[stored.asked < size], settled)
        labeled = closed[~np.isin(closed, np.r_[lost, stored.held_out])]
        return labeled, np.r_[closed[closed < size], stored.removed[: stored.n_used]]

    @property
    def n_open(self) -> int:
        """How many of the pool's rows could still be asked for, for the first time."""
        size = self.stored.record.n_rows
        return size - int(np.count_nonzero(self.for_next_batch[1] < size))

    @cached_property
    def digest(self) -> str:
        """A digest of the goal and the labels. An update puts away the results that it outdates."""
        digest = sha256(repr(self.stored.record.aim).encode())
        for labels in *self.targets.values(), *self.checks.values():
            settled = labels.status > 0
            digest.update(repr(labels.target if settled.any() else None).encode())
            for values in labels.rows, labels.status, labels.sides, np.nan_to_num(labels.values):
                digest.update(values[settled].astype("<f8").tobytes())
        return digest.hexdigest()[:32]

    def _part(self, rows: IntArray, is_kept: bool) -> dict[str, Labels]:
        each = self.everything.items()
        return {name: own.only(np.isin(own.rows, rows) == is_kept) for name, own in each}


def gather(stored: Snapshot, notes: Iterable[str] = ()) -> Gathered:
    gathered = Gathered(stored, {}, {}, {}, {}, [])
    awaited = stored.asked_slots[stored.asked < stored.record.n_rows]
    with naming_rows(stored.row_names):
        for target in stored.record.roles.targets:
            entries = label_entries(stored, target)
            columns, gathered.behind[target] = stored_columns(stored, entries)
            cells = read_cells(columns, stated_task(stored, target), target)
            conflicts = gathered.conflicts[target] = {}
            gathered.cells[target] = cells
            gathered.everything[target] = labels = reconcile(cells, awaited, conflicts)
            gathered.notes.extend([*labels.notes, *_overruled_notes(stored, target)])
    gathered.notes.extend(note for own in stored.inputs.values() if own.notes for note in own.notes)
    gathered.notes.extend(notes)
    return gathered


def label_entries(stored: Snapshot, target: str) -> list[Entry]:
    return [entry for entry in stored.standing if entry.kind == "label" and entry.target == target]


def stated_task(stored: Snapshot, target: str) -> Task | None:
    """The task that the user has stated, or None to leave it to the labels."""
    if task := stored.record.tasks.get(target):
        return task
    classes = (e for e in stored.standing if e.is_class and e.kind == "label")
    return "classification" if any(entry.target == target for entry in classes) else None


def stored_columns(stored: Snapshot, entries: list[Entry]) -> tuple[list[LabelColumn], list[Entry]]:
    """One target's entries as columns for the parser, and the entry behind each of their cells.

    Within a column, a row's numbers would pass for replicates, so its rivals go in further ones.
    """
    columns, behind = list[LabelColumn](), list[Entry]()
    for own in [e for e in entries if e.file], [e for e in entries if not e.file]:
        rows = stored.rows[np.array([entry.key for entry in own], np.int64)]
        repeats = np.array([entry.repeat for entry in own], np.int64)
        ranks = occurrences(measurement_keys(rows, repeats))
        for rank in range(ranks.max(initial=-1) + 1):
            at = np.flatnonzero(ranks == rank)
            some = [own[index] for index in at.tolist()]
            cells: list[Class | None] = [entry.label for entry in some]  # type: ignore[misc]
            if list in map(type, cells):
                at = np.repeat(at, [len(entry.cells) for entry in some])
                cells, some = [c for e in some for c in e.cells], [own[i] for i in at.tolist()]
            columns.append(_column(stored, some, cells, rows[at], repeats[at]))
            behind += some
    return columns or [GivenColumn(np.empty(0, np.int64), [], str)], behind


def _column(
    stored: Snapshot,
    entries: list[Entry],
    cells: list[Class | None],
    rows: IntArray,
    repeats: IntArray,
) -> LabelColumn:
    def place(at: int) -> str:
        return origin(stored, entries[at])

    # A file's cells were read as numbers when they were imported, or else kept as they were typed.
    if not entries[0].file or {*map(type, cells)} <= {float, NoneType}:
        return GivenColumn(rows, cells, place, repeats=repeats)
    is_boolean = all(isinstance(cell, bool) for cell in cells)
    texts = cells if is_boolean else ["n/a" if cell is None else str(cell) for cell in cells]
    return replace(typed_column(entries[0].target, texts, rows, place, "."), repeats=repeats)


@dataclass(frozen=True, eq=False)
class _Placed(Source):
    """A column of labels that can say where each came from."""

    places: Callable[[int], str] = str

    def origin(self, position: int) -> str:
        return self.places(position)


def typed_column(
    target: str,
    cells: Sequence[Class | None],
    rows: IntArray,
    place: Callable[[int], str],
    mark: str,
) -> TypedColumn:
    """Text that is read as a sheet's cells are. ``place`` names the cell at an index."""
    source = _Placed("The labels", pl.DataFrame({target: cells}), rows, places=place)
    return TypedColumn(source, target, rows, sheet_marks={mark})  # type: ignore[arg-type]


def origin(stored: Snapshot, entry: Entry) -> str:
    """Where the user can find an entry. A sheet may be older than today's numbers of the rows."""
    if not entry.file:
        return f"the entry from {entry.who or 'somebody'} ({entry.source}, {entry.when})"
    asks, row = stored.asks[stored.asks["key"] == entry.key], stored.rows[entry.key]
    printed = [
        a["printed_row"] for a in asks if stored.batches[a["batch"] - 1].source == entry.source
    ]
    if printed and printed[0] != row + 1 and not stored.record.roles.id:
        return f"{entry.file}, which has it as {POOL_ROW} {printed[0]}"
    return entry.file


def _overruled_notes(stored: Snapshot, target: str) -> list[str]:
    """Notes on the labels that files still show, but that no longer count."""
    own = (e for e in stored.current if e.id in stored.overruled) if stored.overruled else ()
    own = (e for e in own if e.file and e.target == target and e.label is not None)
    if not (gone := [e for e in own if str(e.label) != str(stored.overruled[e.id].label)]):
        return []
    first = gone[0]
    return [
        f"Target {quoted(target)}: {counted(len(gone), 'label')} overruled. For "
        f"{stored.row_names([stored.rows[first.key]])}, {quoted(first.label)} in {first.file} "
        f"gives way to {origin(stored, stored.overruled[first.id])}."
    ]
