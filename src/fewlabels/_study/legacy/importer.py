"""Build study.db from a study of format 1 or 2, whose own files stay as they are."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import convert, structs

from fewlabels._core.arrays import FloatArray
from fewlabels._core.errors import InputError
from fewlabels._core.files import (
    JOURNAL,
    MODEL,
    OLD_RECORD,
    OLD_RESULTS,
    RECEIPT,
    RESULTS,
    STORE,
    write_atomically,
)
from fewlabels._features.encoder import Encoder
from fewlabels._features.families.family import Linear
from fewlabels._features.families.naming import as_family
from fewlabels._labels.class_names import find_class
from fewlabels._storage.snapshot import ASK, UNKNOWN, Removal, RowCells, Snapshot
from fewlabels._storage.store import Store, missing_store
from fewlabels._storage.study_record import (
    POOL,
    PYTHON,
    ROUNDED,
    Batch,
    Entry,
    Input,
    Label,
    Mark,
    Record,
)
from fewlabels._study.folder import build_store, locked, pool_path, pool_places
from fewlabels._study.gathering import gather
from fewlabels._study.inputs import import_inputs
from fewlabels._study.legacy.formats import (
    KnownHashes,
    KnownRows,
    OldEntry,
    OldRecord,
    PoolLabels,
    read_journal,
    read_known,
    read_page,
    read_record,
    reading_old,
)
from fewlabels._study.pool.features import OWN_FEATURES
from fewlabels._study.pool.row_hashes import agreeing, row_hashes, tolerance_of, unchanged_start
from fewlabels._study.pool.study_pool import StudyPool
from fewlabels._study.sheets import UNMATCHED, Asked, find_column, match_rows, read_sheet, sheets_in
from fewlabels._tables.column_types import typed_table
from fewlabels._tables.frames import Cell, table_of
from fewlabels._tables.reader import open_table
from fewlabels._tables.source import Reading
from fewlabels._tables.table import Kind

# Without a receipt, a study that lost its store would go back to the day of its upgrade, unseen.
_RECEIPT_TEXT = f"{STORE} now holds this study. {OLD_RECORD} and {JOURNAL} are kept as they were: "

# Those releases did not record who gave these labels, or when.
_unsigned = partial(Entry, who="", when="")

_MEAN_TOLERANCE = 1e-12
Cells = dict[int, dict[str, Cell]]


def upgraded_store(folder: Path, decimal: Mark | None, encoding: str | None) -> Store:
    """The store of a folder that has a study.json. One that cannot be written is held in memory."""
    path, receipt, snapshot = folder / STORE, folder / RECEIPT, None
    if not receipt.exists():
        try:
            with locked(folder):
                text = _receipt(folder)
                if not path.exists():
                    snapshot = _imported(folder, decimal, encoding)
                    build_store(folder, snapshot, _pool_file(folder, snapshot.record))
                write_atomically(receipt, text)
        except OSError:
            if not path.exists():
                return Store(path, snapshot or _imported(folder, decimal, encoding))
    elif not path.exists():
        raise missing_store(path)
    elif receipt.read_bytes().split()[-1:] != _receipt(folder).split()[-1:]:
        raise InputError(
            f"{folder / OLD_RECORD} or {JOURNAL} has changed since the study was upgraded, so an "
            f"older fewlabels may have saved labels that {STORE} lacks. To go on from {STORE}, "
            f"move those two out of the folder. To go on from them, move out {STORE} and "
            f"{RECEIPT}."
        )
    return Store(path)


def _receipt(folder: Path) -> bytes:
    """A digest of the old files, by which a later change to them shows.

    A copy may have changed the ends of their lines, and either may have been deleted.
    """
    files = (folder / name for name in (OLD_RECORD, JOURNAL))
    content = b"".join(path.read_bytes().replace(b"\r", b"") for path in files if path.exists())
    return f"{_RECEIPT_TEXT}{sha256(content).hexdigest()[:16]}\n".encode()


def _pool_file(folder: Path, record: Record) -> Path:
    places = *pool_places(folder, record), folder / OLD_RECORD
    return next(path for path in places if path.exists())


def _imported(folder: Path, decimal: Mark | None, encoding: str | None) -> Snapshot:
    (old, fields), journal = read_record(folder), read_journal(folder)
    with reading_old(folder / OLD_RECORD):
        stored = _skeleton(folder, old, convert(fields | read_page(folder), Record), journal)
    record, prefix = stored.record, f".known-{len(old.moved)}"
    stored = stored.with_settings(
        sheet_decimal=decimal, sheet_encoding=encoding or record.sheet_encoding
    )
    known, hashes = (
        read_known(folder / f"{prefix}.{ending}", kind, record.pool.fingerprint.columns)
        for ending, kind in (("rows", KnownRows), ("keys", KnownHashes))
    )
    stored, pool = with_its_pool(folder, stored)
    labels = known.labels if known else {}
    if known:
        stored = _with_cells(stored, known.by_position())
        stored = stored.changed(new_hashes=hashes and {"cells": hashes.cells, "ids": hashes.ids})
        if max(known.precision, default=0) > 1e-10:
            stored = stored.with_settings(tolerance=ROUNDED)
    elif not pool:
        stored, pool, labels = _recovered(folder, stored)
    stored = _with_pool_labels(stored, old.carried, labels)
    if pool:
        place = structs.replace(stored.record.pool, fingerprint=pool.fingerprint)
        stored = stored.with_settings(pool=place, tolerance=tolerance_of(pool))
        stored = pool.stored_in(stored, stored.positions[stored.positions >= 0])
        stored = stored.changed(new_hashes=row_hashes(pool))
    stored = stored.with_entries(_entries(stored, old, journal))
    try:
        stored = import_inputs(folder, stored, pool)[0]
        digest = gather(stored).digest
    except InputError:
        # The first step will say what is wrong with the sheet, but overruling needs its labels now.
        if any(entry.overrules for entry in journal):
            raise
        digest = ""
        for source in [*(batch.source for batch in stored.batches), *[POOL] * bool(pool)]:
            with suppress(InputError):
                stored = import_inputs(folder, stored, pool, only=source)[0]
    fitted = known.fitted if known and known.fitted else digest * _are_results_newer(folder, stored)
    return _with_overruling(stored, journal).with_settings(fitted=fitted)


def _skeleton(folder: Path, old: OldRecord, record: Record, journal: list[OldEntry]) -> Snapshot:
    """The settings, the batches and the rows that they or the labels name, without cells."""
    targets, size = record.roles.targets, record.n_rows
    _check(record)
    rows = old.named_rows(journal, size)
    if max(rows, default=0) >= size + len(old.removed):
        raise ValueError(
            f"Expected rows of the pool in `batches`, `told` and {JOURNAL}, and not {max(rows)}"
        )
    if {*old.told, *old.retold, *old.carried, *(each.target for each in journal)} - {*targets}:
        raise ValueError(f"Expected the study's targets in `told` and {JOURNAL}")

    keys, batches, asks = {row: key for key, row in enumerate(rows)}, [], []
    corrected = np.zeros(len(rows), np.int64)
    for number, own in enumerate(old.batches, 1):
        if not len(own.rows) == len(own.weights) == len(own.repeats or own.rows):
            raise ValueError(f"Expected a weight for each row, in `batches[{number - 1}].weights`")
        added = sum(old.added[: own.edition])
        how = own.goal, bool(own.check), own.in_hand, own.planned, own.cost, own.diagnostics, added
        batches.append(Batch(number, own.sheet, *how))
        repeats = own.repeats or [0] * len(own.rows)
        lines = zip(own.rows, repeats, own.weights, old.as_printed(own), strict=True)
        asks += [(number, keys[row], n, weight, printed + 1) for row, n, weight, printed in lines]
        corrected[[keys[row] for row in own.corrected]] = number
    first = [old.as_printed(batch) for batch in old.batches[:1]]
    record = structs.replace(
        record,
        # Exported tasks and labels that a browser has yet to send carry this mark.
        mark=sha256(repr((record.seed, targets, first)).encode()).hexdigest()[:8],
        tasks={
            t: old.task or "classification" for t in targets if old.task or t in old.class_targets
        },
        scales=dict.fromkeys(targets if old.scale != "auto" else [], old.scale),
        bounds=dict.fromkeys(targets, old.bounds) if old.bounds else {},
        released=max((n for n, b in enumerate(old.batches, 1) if b.check == "released"), default=0),
        outdated=sum(batch.edition is not None for batch in old.batches),
        rows_added=sum(old.added),
        renames=_unfinished(folder, old, record),
    )
    removals = [Removal.USED if each.is_used else Removal.UNLIKE for each in old.removed]
    positions = np.array([row if row < size else removals[row - size] for row in rows], np.int64)
    cells = {
        keys[row]: _shown(record, old.removed[row - size].cells if row >= size else {})
        for row in rows
    }
    return Snapshot(
        record, positions, corrected, tuple(batches), np.array(asks, ASK), new_cells=cells
    )


def _check(record: Record) -> None:
    """Refuse fields of the right type that cannot be right."""
    names = [*record.roles.targets, *(column.name for column in record.schema)]
    if len({*names}) < len(names):
        raise ValueError("A column is named twice, in `roles.targets` or `schema`")
    hashed = {*names, record.roles.id} - {*record.roles.targets, None}
    if record.pool.fingerprint.columns.keys() != hashed:
        raise ValueError("Expected the columns of `schema` and `roles.id` in `pool.fingerprint`")
    for index, own in enumerate(record.schema):
        needs_text = own.role in ("category", "words") or own.embedding
        counts = {len({*own.levels}), len(own.levels), len(own.shares)}
        is_mistyped = own.role == "value" if own.kind == "text" else needs_text
        if is_mistyped or len(counts) > 1 or (own.role == "category" and min(counts) < 2):
            raise ValueError(f"The kind, the role and the levels disagree, in `schema[{index}]`")
    if record.features.partition(":")[0] not in OWN_FEATURES:
        as_family(record.features)


def _unfinished(folder: Path, old: OldRecord, record: Record) -> dict[str, str | None]:
    """The renames that a killed command had yet to make."""
    names = [*(batch.sheet for batch in old.batches), Path(record.pool.path).name]
    waiting = {f".{name}.waiting.part": name for name in names}
    renames: dict[str, str | None] = {
        own: n for own, n in waiting.items() if (folder / own).exists()
    }
    mark = folder / f".known-{len(old.moved)}.new"
    if mark.exists() and not mark.read_bytes().startswith(b"+"):
        renames |= {name: f"{OLD_RESULTS}/{name}" for name in RESULTS}
    return renames


def _shown(record: Record, cells: dict[str, float | str | None]) -> RowCells:
    return RowCells.of_dict({name: own for name, own in cells.items() if name not in record.hidden})


def _with_cells(stored: Snapshot, cells: Cells) -> Snapshot:
    rows = np.array([row for row in cells if row < stored.record.n_rows], np.int64)
    return stored.with_cells(rows, [_shown(stored.record, cells[row]) for row in rows.tolist()])


def _recovered(folder: Path, stored: Snapshot) -> tuple[Snapshot, StudyPool | None, PoolLabels]:
    """Recover the rows of a study that has no copy of them, and whose pool has changed."""
    in_sheets, is_first = cells_in_sheets(folder, stored), not stored.record.pool.fingerprint.rough
    pool = resaved_start(folder, stored, in_sheets) if is_first else None
    if pool and len(pool) == stored.record.n_rows and len(pool.kinds) == len(stored.record.schema):
        return stored, pool, {}
    fitted, labels = rows_in_model(folder, stored)
    stored = _with_cells(stored, fitted | in_sheets).with_settings(tolerance=ROUNDED)
    if pool:
        stored = pool.stored_in(stored, stored.positions[stored.positions >= 0])
    return stored, None, labels


def _with_pool_labels(stored: Snapshot, carried: PoolLabels, labels: PoolLabels) -> Snapshot:
    """Add the labels of the pool's own column, given as text with a decimal point."""
    entries, kept, name = [], [], Path(stored.record.pool.path).name
    for target in stored.record.roles.targets:
        own = carried.get(target, {}) | labels.get(target, {})
        is_classes = stored.record.tasks.get(target) == "classification"
        for (row, text), key in zip(own.items(), stored.keys_at([*own]).tolist(), strict=True):
            label: Label = text
            with suppress(ValueError):
                if text == repr(float(text)) and not is_classes:
                    label = float(text)
            if key != UNKNOWN:
                entries.append(
                    _unsigned(key=key, target=target, label=label, source=POOL, file=name)
                )
                kept += [entries[-1].id] * (row not in labels.get(target, {}))
    return stored.with_entries(entries).changed(inputs={POOL: Input(kept=tuple(kept))})


def _entries(stored: Snapshot, old: OldRecord, journal: list[OldEntry]) -> list[Entry]:
    """The journal's entries in their order, and then what only study.json has."""
    keys = dict(zip(stored.rows.tolist(), range(len(stored.rows)), strict=True))
    entries = dict[str, Entry]()
    last_told: dict[tuple[str, int, int], Entry] = {}

    def add(entry: Entry) -> None:
        if entry.source == PYTHON:
            before = last_told.get(slot := (entry.target, entry.key, entry.repeat))
            last_told[slot] = entry = structs.replace(
                entry, replaces=(before.id,) if before else ()
            )
        # An entry that was replaced stayed so, even once its replacement was.
        inherited = (
            own for each in entry.replaces if each in entries for own in entries[each].replaces
        )
        others = [
            own for own in inherited if own in entries and entries[own].source != entry.source
        ]
        entries[entry.id] = structs.replace(entry, replaces=(*entry.replaces, *others))

    for own in journal:
        fields = {n: v for n, v in structs.asdict(own).items() if n in Entry.__struct_fields__}
        fields |= {"kind": "label", "source": PYTHON} if own.kind == "told" else {}
        if own.id not in entries:
            add(Entry(key=keys[old.last_position(own.edition, own.row)], **fields))
    told = {(t, keys[row], 0): label for t, own in old.told.items() for row, label in own.items()}
    for target, rows in old.retold.items():
        told |= {
            (target, keys[row], n): label for row, own in rows.items() for n, label in own.items()
        }
    for target, key, repeat in [*told, *(slot for slot in last_told if slot not in told)]:
        # A crash could leave a label in the journal whose call had failed.
        label, slot = told.get((target, key, repeat)), (target, key, repeat)
        if slot not in told or slot not in last_told or last_told[slot].label != label:
            kind: Any = "label" if slot in told else "note"
            add(
                _unsigned(
                    key=key, repeat=repeat, target=target, label=label, kind=kind, source=PYTHON
                )
            )
    return list(entries.values())


def _with_overruling(stored: Snapshot, journal: list[OldEntry]) -> Snapshot:
    """The journal set other sources' labels aside by their values, and the store does by id."""
    values = {entry.id: entry.overrules for entry in journal if entry.overrules}
    by_slot: dict[tuple[int, int, str], list[Entry]] = {}
    for entry in (each for each in stored.current if each.file or each.source == PYTHON):
        by_slot.setdefault(entry.slot, []).append(entry)

    def with_ids(entry: Entry) -> Entry:
        others = by_slot.get(entry.slot, [])
        own = values.get(entry.id, ())
        gone = (
            e.id
            for e in others
            if own and all(c is not None and find_class(c, own) is not None for c in e.cells)
        )
        return structs.replace(entry, replaces=(*entry.replaces, *gone))

    return stored.changed(entries=tuple(map(with_ids, stored.entries)))


def _are_results_newer(folder: Path, stored: Snapshot) -> bool:
    """Whether the results are newer than the labels, by the files' times."""
    sources = {e.file or (OLD_RECORD if e.source == PYTHON else JOURNAL) for e in stored.entries}
    results, labels = (
        [(folder / name).stat().st_mtime_ns for name in names if (folder / name).exists()]
        for names in (RESULTS, sources)
    )
    return max(results, default=0) >= max(labels, default=0)


def with_its_pool(folder: Path, stored: Snapshot) -> tuple[Snapshot, StudyPool | None]:
    """The pool, if it is as it was. Format 1 read the text 1.2340 in Parquet as 1.234."""
    for is_padded in False, True:
        own = stored.with_settings(pool=structs.replace(stored.record.pool, is_padded=is_padded))
        with suppress(InputError):
            return own, StudyPool.reopen(folder, own, Linear(), None)
    return stored, None


def resaved_start(folder: Path, stored: Snapshot, in_sheets: Cells) -> StudyPool | None:
    """The pool's file, if its first rows are the old ones but for their numbers' last digits.

    Format 1 had only exact digests, so the columns' means must tell.
    """
    record = stored.record
    kinds: dict[str, Kind | None] = {column.name: column.kind for column in record.schema}
    try:
        cells = open_table(pool_path(folder, record), record.pool.reading)
        pool = StudyPool.new(cells, record.roles, Linear(), earlier=kinds)
    except InputError:
        return None
    if len(pool) < record.n_rows or not kinds.items() <= pool.kinds.items():
        return None
    (unchanged, now), then = unchanged_start(pool, record), record.pool.fingerprint
    changed = [name for name, digest in then.columns.items() if now.columns.get(name) != digest]
    start, by_name = pool.table.take(np.arange(record.n_rows)), {c.name: c for c in record.schema}
    for name in changed:
        if not (column := by_name.get(name)) or column.kind == "text":
            return None
        gap = abs(np.nanmean(start.numeric([name]), dtype=np.float64) - column.center)
        is_resaved = gap <= _MEAN_TOLERANCE * (abs(column.center) + column.scale)
        is_sorted = now.sorted_columns[name] == then.sorted_columns[name]
        if column.role != "unused" and (is_sorted or not is_resaved):
            return None
    # Saving touches rows throughout, and an edit that keeps a mean touches a few.
    if changed and unchanged.mean() > 0.75:
        return None
    if not in_sheets:
        has_witness = any(c.role == "value" and c.name not in changed for c in record.schema)
        return pool if has_witness or pool.ids or not len(stored.positions) else None
    ours = table_of([*in_sheets.values()], {name: pool.kinds[name] for name in changed})
    return (
        pool if agreeing(ours, start.take(np.array([*in_sheets])), changed, ROUNDED).all() else None
    )


def cells_in_sheets(folder: Path, stored: Snapshot) -> Cells:
    """Each asked row's cells, in the columns that its sheet still has in a form that is read."""
    record, asked, found = stored.record, Asked(stored), Cells()
    kinds: dict[str, Kind] = {column.name: column.kind for column in record.schema}
    kinds |= {record.roles.id: "text"} if record.roles.id else {}
    defaults = Reading(decimal=record.dialect.decimal, dates=record.pool.reading.dates)
    sheets = sheets_in(folder, stored)[0]
    for batch, file in [(own, file) for own in stored.batches for file in sheets[own.source]]:
        sheet = replace(read_sheet(Path(file), record), defaults=defaults)
        rows = asked.comparable(match_rows(sheet, batch, asked), batch).tolist()
        lines: list[dict[str, Cell]] = [{} for _ in rows]
        for name, kind in kinds.items():
            if own := find_column(sheet, name):
                with suppress(InputError):
                    column = RowCells.of_table(typed_table(sheet, {own: kind}))
                    for line, cells in zip(lines, column, strict=True):
                        line[name] = _undefused(cells.as_dict()[own])
        for row, line in zip(rows, lines, strict=True):
            if row != UNMATCHED and any(cell is not None for cell in line.values()):
                found.setdefault(row, line)
    return found


def rows_in_model(folder: Path, stored: Snapshot) -> tuple[Cells, PoolLabels]:
    """The cells of the rows that were last fitted, and those labels that only the pool had."""
    # It brings every model, which few imports need.
    from fewlabels._api.save_load import load

    record, cells, labels = stored.record, Cells(), PoolLabels()
    if record.features.partition(":")[0] in OWN_FEATURES or not (folder / MODEL).is_file():
        return cells, labels
    loaded, named = load(folder / MODEL), {*stored.rows.tolist()}
    for target, model in (
        loaded if isinstance(loaded, dict) else {record.roles.targets[0]: loaded}
    ).items():
        training, label = model._posterior.training, model._posterior.target.label
        rows = training.rows.tolist()
        cells |= zip(rows, _decoded(training.features.encoder, training.points), strict=True)
        own = zip(rows, map(label, training.labels.tolist()), strict=True)
        labels[target] = {r: v if isinstance(v, bool) else str(v) for r, v in own if r not in named}
    return cells, labels


def _decoded(encoder: Encoder, points: FloatArray) -> list[dict[str, Cell]]:
    """Undo the encoding of numbers and categories. A blank comes back as its estimate."""
    rows: list[dict[str, Cell]] = [{} for _ in points]
    for column in encoder.used if encoder.plain_width else []:
        name, own = column.name, points[:, encoder.spans[column.name]]
        if column.role == "value" and column.spacing != "log":
            digits = 12 - int(np.log10(abs(column.center) + column.scale))
            values = (own[:, 0] * column.scale + column.center).round(digits)
            for row, value in zip(rows, values.tolist(), strict=True):
                row[name] = value
        elif column.role == "category":
            levels: list[dict[str, Cell]] = [{name: level} for level in column.levels if level]
            codes = encoder.encode(table_of(levels, encoder.kinds))[:, encoder.spans[name]]
            for at, level in np.argwhere(np.isclose(own[:, None], codes).all(axis=2)):
                rows[at] |= levels[level]
    return rows


def _undefused(cell: Cell) -> Cell:
    is_defused = isinstance(cell, str) and cell.startswith(("'=", "'@", "'+", "'-"))
    return str(cell)[1:] if is_defused else cell
