"""Import the labels of the sheets and of the pool's own columns, wherever those have changed.

The files are only ever read. A label that differs from what its file said before is appended in
place of that, a cleared cell withdraws its label, and one whose line or file is gone is kept.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from hashlib import sha256
from pathlib import Path
from time import time_ns
from typing import Any

import numpy as np
from msgspec import structs

from fewlabels._core.errors import counted, listed
from fewlabels._labels.labels import Class, LabelStatus, Task
from fewlabels._labels.parser import means_classes, read_cells
from fewlabels._labels.typed import TypedColumn
from fewlabels._storage.snapshot import UNKNOWN, Snapshot
from fewlabels._storage.study_record import POOL, Batch, Entry, Input, Label, timestamp, user_name
from fewlabels._study.folder import pool_path, pool_stamp
from fewlabels._study.gathering import label_entries, stated_task, stored_columns
from fewlabels._study.pool.study_pool import StudyPool
from fewlabels._study.sheets import Asked, read_batch, sheets_in

# Some file systems keep times in steps of two seconds, so a newer file may change unseen.
_SETTLED_NS = 2_000_000_000
_UNREAD = Input()
_KEPT = "Gone from the file, but kept by the study: {}. To drop a label, type failed in its cell."

# A target, a position and a repeat.
_Slot = tuple[str, int, int]


@dataclass(eq=False)
class _Read:
    """One source's files, with a column for each target, and the notes on them.

    ``said`` has, by slot and file, the labels in them. None marks a failure.
    """

    source: str
    columns: list[tuple[str, TypedColumn]]
    notes: Sequence[str]
    paths: dict[str, Path | None]
    said: dict[_Slot, dict[str, list[Class | None]]] = field(default_factory=dict)


def content_digest(files: Iterable[tuple[str, bytes]]) -> str:
    return sha256(repr([(name, sha256(own).digest()) for name, own in files]).encode()).hexdigest()


def import_inputs(
    folder: Path,
    stored: Snapshot,
    pool: StudyPool | None,
    keeps_cleared: bool = False,
    only: str | None = None,
) -> tuple[Snapshot, list[str]]:
    """The snapshot with the files' labels, and notes. Without a ``pool``, only sheets are read.

    ``keeps_cleared`` is for a new pool, whose blank cells withdraw nothing. With ``only``, the
    other sources wait for a later import.
    """
    sheets, notes = sheets_in(folder, stored)
    if missing := [b.sheet for b in stored.batches if not sheets[b.source] and _waits(stored, b)]:
        notes.append(
            f"Missing: {listed(missing)}. The study keeps the labels that it had read. For the "
            "other rows, put the sheet back, or use fewlabels label."
        )
    seen = {source: _seen(stored, source, files) for source, files in sheets.items()}
    if pool:
        seen[POOL] = Input(pool.stamp, pool.labels_digest)
        if pool.stamp != stored.inputs.get(POOL, _UNREAD).stamp:
            # The fingerprint leaves out prices and the like, and the cells' last digits.
            stored = pool.stored_in(stored, stored.positions[stored.positions >= 0])
    seen = {only: seen[only]} if only else seen
    record, asked, inputs = stored.record, Asked(stored), dict(stored.inputs)

    def read(source: str) -> _Read:
        if pool and source == POOL:
            columns = pool.label_columns(record.sheet_decimal)
            return _Read(source, columns, (), {pool.source.name: pool.path})
        paths = list(map(Path, sheets[source]))
        return _Read(source, *read_batch(paths, source, asked), {path.name: path for path in paths})

    changed = {s: read(s) for s, now in seen.items() if now.digest != inputs.get(s, _UNREAD).digest}
    if changed or any(own.reading for own in inputs.values()):
        # The same cells may mean other labels, once a setting or another source's labels change.
        tasks = {target: _task(stored, target, changed) for target in record.roles.targets}
        reading = repr((record.sheet_decimal, record.sheet_encoding, tasks))
        outdated = [s for s in seen if inputs.get(s, _UNREAD).reading not in ("", reading)]
        changed |= {source: read(source) for source in outdated if source not in changed}
    if changed:
        _parse(stored, changed, tasks)
        if pool and POOL in changed:
            rows = np.unique(np.array([row for _, row, _ in changed[POOL].said], np.int64))
            stored = pool.stored_in(stored, rows[stored.keys_at(rows) == UNKNOWN])
        entries, gone = [], []
        for source, earlier in _earlier(stored, changed).items():
            own = changed[source]
            absent = [e for slot, its in earlier.items() if slot not in own.said for e in its]
            cleared = []
            if not (keeps_cleared and source == POOL):
                cleared = _cleared(stored, own, absent)
                gone += _gone(stored, own, earlier)
            entries += [*_revised(stored, own, earlier), *cleared]
            kept = sorted({entry.id for entry in absent}.difference(*(e.replaces for e in cleared)))
            has_content = bool(own.notes) or any(column.filled() for _, column in own.columns)
            digest = seen[source].digest
            inputs[source] = Input("", digest, reading * has_content, (*own.notes,), (*kept,))
        stored = stored.with_entries(entries).changed(inputs={**inputs})
        notes += _notes_on(stored, gone)
    for source, now in seen.items():
        if (before := inputs.get(source, _UNREAD)).stamp != now.stamp:
            inputs[source] = structs.replace(before, stamp=now.stamp)
    return stored if inputs == stored.inputs else stored.changed(inputs=inputs), notes


def has_pool_changed(folder: Path, stored: Snapshot) -> bool:
    """Whether the pool's files have been written since their labels were last imported."""
    stamp = pool_stamp(pool_path(folder, stored.record), folder, stored.record.pool.reading)
    return stamp != stored.inputs.get(POOL, _UNREAD).stamp


def _seen(stored: Snapshot, source: str, files: list[os.DirEntry[str]]) -> Input:
    """The stamp and the digest of a batch's sheet, with any copy in another format."""
    stamp, newest = "files", 0
    for file in files:
        newest = max(newest, (status := file.stat()).st_mtime_ns, status.st_ctime_ns)
        stamp += f" {file.name} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    if (before := stored.inputs.get(source, _UNREAD)).stamp == stamp:
        return before
    is_settled = time_ns() - newest > _SETTLED_NS
    digest = content_digest((file.name, Path(file).read_bytes()) for file in files)
    return Input(stamp * is_settled, digest)


def _waits(stored: Snapshot, batch: Batch) -> bool:
    """Whether a sheet has a row that is still in the pool, and has no label yet."""
    keys = stored.asks["key"][stored.span(batch)]
    return not stored.labelled_keys.issuperset(keys[stored.positions[keys] >= 0].tolist())


def _task(stored: Snapshot, target: str, changed: dict[str, _Read]) -> Task:
    if stated := stated_task(stored, target):
        return stated
    others = [entry for entry in label_entries(stored, target) if entry.source not in changed]
    fresh = [column for own in changed.values() for name, column in own.columns if name == target]
    is_classes = means_classes([*fresh, *stored_columns(stored, others)[0]])
    return "classification" if is_classes else "regression"


def _parse(stored: Snapshot, changed: dict[str, _Read], tasks: dict[str, Task]) -> None:
    """Fill in what each source said. Classes stay as typed, since others' spellings name them."""
    for target, task in tasks.items():
        fresh = [(own, c) for own in changed.values() for name, c in own.columns if name == target]
        others = [e for e in label_entries(stored, target) if e.source not in changed]
        beside = stored_columns(stored, others if task == "classification" else [])[0]
        labels = read_cells([*(column for _, column in fresh), *beside], task, target).labels
        cells = (
            (own, c.source.name, cell) for own, c in fresh for cell in c.cells_as_typed.to_list()
        )
        slots = np.c_[labels.rows, labels.repeats, labels.status].tolist()
        for at, ((own, file, cell), (row, repeat, status)) in enumerate(
            zip(cells, slots, strict=False)
        ):
            if status != LabelStatus.PENDING:
                label = cell if task == "classification" else labels.as_typed(at)
                own.said.setdefault((target, row, repeat), {}).setdefault(file, []).append(label)


def _earlier(stored: Snapshot, sources: Iterable[str]) -> dict[str, dict[_Slot, list[Entry]]]:
    """What each of these sources said before."""
    earlier: dict[str, dict[_Slot, list[Entry]]] = {source: {} for source in sources}
    for entry in (e for e in stored.current if e.source in earlier and e.kind == "label"):
        slot = entry.target, int(stored.rows[entry.key]), entry.repeat
        earlier[entry.source].setdefault(slot, []).append(entry)
    return earlier


def _revised(stored: Snapshot, read: _Read, earlier: dict[_Slot, list[Entry]]) -> list[Entry]:
    """An entry for each label that its source did not have before."""
    entries, savers = [], {name: _saver(path) for name, path in read.paths.items()}
    keys = stored.keys_at([row for _, row, _ in read.said]).tolist()
    for (slot, by_file), key in zip(read.said.items(), keys, strict=True):
        labels: dict[str, Label] = {}
        for file, cells in by_file.items():
            measured = [cell for cell in cells if cell is not None]
            labels[file] = measured if len(measured) > 1 else next(iter(measured), None)
        if {entry.file: entry.label for entry in earlier.get(slot, ())} != labels:
            replaces = tuple(entry.id for entry in earlier.get(slot, ()))
            entry = partial(Entry, key=key, target=slot[0], repeat=slot[2], replaces=replaces)
            entries += [
                entry(label=own, source=read.source, file=f, **savers[f])
                for f, own in labels.items()
            ]
    return entries


def _cleared(stored: Snapshot, read: _Read, absent: list[Entry]) -> list[Entry]:
    """Withdraw those ``absent`` labels whose cells have been cleared. The others are kept."""
    if not (gone := [entry for entry in absent if entry.id not in stored.kept]):
        return []
    lines = {(c.source.name, row) for _, c in read.columns for row in c.rows.tolist()}
    # A file that has lost all of a target's labels at once is a blank copy, and withdraws none.
    filled = {target for target, _, _ in read.said}
    filled |= {each.target for each in gone if len(gone) == 1}
    # A copy that was kept from some other file could not be cleared anywhere, so it goes too.
    copies: dict[tuple[int, int, str], list[str]] = {}
    for entry in (each for each in stored.current if each.id in stored.kept):
        copies.setdefault(entry.slot, []).append(entry.id)
    return [
        e.withdrawn(*copies.get(e.slot, ()), kind="note", **_saver(read.paths.get(e.file)))
        for e in gone
        if e.target in filled and (read.source == POOL or (e.file, stored.rows[e.key]) in lines)
    ]


def _gone(stored: Snapshot, read: _Read, earlier: dict[_Slot, list[Entry]]) -> list[Entry]:
    """The labels that a file had until now, unless a copy in another format has taken its place."""
    return [
        entry
        for slot, own in earlier.items()
        for entry in own
        if entry.id not in stored.kept and entry.file not in read.said.get(slot, ())
        if entry.file in read.paths or slot not in read.said
    ]


def _notes_on(stored: Snapshot, gone: list[Entry]) -> list[str]:
    """Say what has become of the labels that are gone from their files."""
    standing = {e.slot: e for e in stored.standing if e.kind == "label"} if gone else {}
    fates: dict[str, list[Entry]] = {}
    for entry in gone:
        if (other := standing.get(entry.slot)) is None:
            fate = "No longer used, since the cells were cleared: {}."
        elif other.id in stored.kept:
            fate = _KEPT
        else:
            fate = f"Gone from the file: {{}}. That of {other.file or other.source} still counts."
        fates.setdefault(fate, []).append(entry)
    return [fate.replace("{}", _some(stored, own), 1) for fate, own in fates.items()]


def _some(stored: Snapshot, entries: list[Entry]) -> str:
    rows = stored.row_names(sorted({stored.rows[entry.key] for entry in entries}))
    return f"{counted(len(entries), 'label')} of {entries[0].file} ({rows})"


def _saver(path: Path | None) -> dict[str, Any]:
    """All that a file tells of who typed in it and when: its owner, and its last saving."""
    found = {"who": user_name(), "when": timestamp()}
    with suppress(OSError, KeyError, NotImplementedError):
        if path:
            found["when"] = timestamp(datetime.fromtimestamp(path.stat().st_mtime, UTC))
            found["who"] = path.owner()
    return found
