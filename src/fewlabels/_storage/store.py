"""study.db: the one SQLite file that holds a study. Each commit is one transaction."""

from __future__ import annotations

import errno
import os
import secrets
import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct, convert, json, structs

from fewlabels._core.errors import InputError
from fewlabels._storage.parts import check_not_newer, naming_damage
from fewlabels._storage.snapshot import ASK, Removal, RowCells, Snapshot
from fewlabels._storage.study_record import Batch, Entry, Input, Record

VERSION = 3
# How long to wait for another writer's commit. It bounds a wait, and no result depends on it.
_BUSY_SECONDS = 60
_SCHEMA = f"""
BEGIN;
PRAGMA user_version = {VERSION};
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE commits (token TEXT NOT NULL);
CREATE TABLE columns (number INTEGER PRIMARY KEY, names TEXT NOT NULL UNIQUE);
CREATE TABLE rows (key INTEGER PRIMARY KEY, position INTEGER, removal TEXT, corrected INTEGER);
CREATE TABLE cells (
    key INTEGER PRIMARY KEY REFERENCES rows, columns REFERENCES columns, numbers BLOB, texts TEXT);
CREATE TABLE hashes (kind TEXT PRIMARY KEY, hashes BLOB NOT NULL);
CREATE TABLE batches (
    number INTEGER PRIMARY KEY, sheet TEXT, goal TEXT, is_check, in_hand, planned, cost,
    diagnostics TEXT, rows_added, seed TEXT, drawn_at TEXT, version TEXT, sized_by TEXT);
CREATE TABLE asks (batch REFERENCES batches, key REFERENCES rows, repeat, weight, printed_row);
CREATE TABLE labels (
    id TEXT NOT NULL UNIQUE, key REFERENCES rows, repeat, target TEXT, value TEXT, kind TEXT,
    is_class, source TEXT, file TEXT, who TEXT, at TEXT, remark TEXT, replaces TEXT, first TEXT);
CREATE TABLE inputs (
    stamp TEXT, digest TEXT, reading TEXT, notes TEXT, kept TEXT, source TEXT PRIMARY KEY);
CREATE TRIGGER labels_stay BEFORE DELETE ON labels
    BEGIN SELECT RAISE(ABORT, 'labels are only appended'); END;
CREATE TRIGGER labels_hold BEFORE UPDATE ON labels
    BEGIN SELECT RAISE(ABORT, 'labels are only appended'); END;
INSERT INTO commits VALUES ('');
COMMIT;
"""
# The fields that SQLite has no type for, and that are held as JSON.
_AS_JSON = {"diagnostics", "sized_by", "label", "replaces", "first", "notes", "kept"}
_REMEDY = (
    "It holds the study's labels, so restore it from a backup. Without one, copy the sheets' "
    "labels into the pool's target column, and start a new study from them."
)
_SYSTEM_ERRORS = {
    sqlite3.SQLITE_FULL: errno.ENOSPC,
    sqlite3.SQLITE_IOERR: errno.EIO,
    sqlite3.SQLITE_BUSY: errno.EBUSY,
    sqlite3.SQLITE_READONLY: errno.EACCES,
    sqlite3.SQLITE_CANTOPEN: errno.EACCES,
    sqlite3.SQLITE_PERM: errno.EACCES,
}


class Store:
    """A study's database, for any thread. It is read again only after another's write.

    Given a ``snapshot``, it holds that in memory, for a study that cannot be written.
    """

    def __init__(self, path: Path, snapshot: Snapshot | None = None) -> None:
        self.path, self._latest, self._is_in_memory = path, snapshot, snapshot is not None
        self._kept: tuple[int, sqlite3.Connection] | None = None
        self._appending = threading.Lock()

    @classmethod
    def create(cls, path: Path, snapshot: Snapshot) -> None:
        """Fill an empty file, which the caller has made with the right permissions."""
        with cls(path)._connected() as db:
            db.executescript(_SCHEMA)
            db.execute("BEGIN IMMEDIATE")
            _write(db, snapshot, None)
            db.execute("COMMIT")

    def read(self) -> Snapshot:
        if self._latest and self._is_in_memory:
            return self._latest
        with self._connected() as db:
            db.execute("BEGIN")
            return self._caught_up(db)

    def commit(self, snapshot: Snapshot) -> None:
        """Store what it has changed, beside whatever labels others have appended meanwhile.

        It returns once the change is on disk. After an error, none of it is.
        """
        if snapshot.base:
            with self._connected() as db:
                self._transaction(db, lambda _: snapshot)

    def append(self, entries: Callable[[Snapshot], Iterable[Entry]]) -> Sequence[Entry]:
        """Commit labels for known rows, given the latest snapshot. The study need not be locked.

        Somebody waits for each of them, so the file and its journal stay open until ``close``.
        """
        with self._appending, self._translating_errors():
            inode = self.path.stat().st_ino
            if not self._kept or self._kept[0] != inode:
                self._kept = inode, (db := _connect(self.path))
                weakref.finalize(self, db.close)
                db.executescript("PRAGMA journal_mode = PERSIST")
            new = self._transaction(self._kept[1], lambda now: now.with_entries(entries(now)))
        return new.entries[len((new.base or new).entries) :]

    def close(self) -> None:
        with self._appending, suppress(sqlite3.Error):
            if kept := self._kept:
                self._kept = None
                with closing(kept[1]) as db:
                    db.executescript("PRAGMA journal_mode = DELETE")

    def _transaction(
        self, db: sqlite3.Connection, change: Callable[[Snapshot], Snapshot]
    ) -> Snapshot:
        with db:
            db.execute("BEGIN IMMEDIATE")
            new = change(now := self._caught_up(db))
            if new.base:
                token, is_all_new = _write(db, new, new.base)
                db.execute("COMMIT")
                is_next = is_all_new and now.token == new.base.token
                self._latest = self._saved(new, token + self._stamp()) if is_next else None
        return new

    def _caught_up(self, db: sqlite3.Connection) -> Snapshot:
        with naming_damage(f"{self.path} is damaged", _REMEDY):
            # Each commit leaves a random token, and the stamp shows a change that was no commit.
            (version,) = db.execute("PRAGMA user_version").fetchone()
            check_not_newer(version, VERSION, str(self.path))
            token = db.execute("SELECT token FROM commits").fetchone()[0] + self._stamp()
            if (latest := self._latest) is None or latest.token != token:
                self._latest = latest = self._saved(_read(db), token)
        return latest

    def _stamp(self) -> str:
        return repr(((status := self.path.stat()).st_size, status.st_mtime_ns))

    def _saved(self, snapshot: Snapshot, token: str) -> Snapshot:
        readers: dict[str, Any] = {"read_cells": self._cells, "read_hashes": self._hashes}
        return replace(snapshot, new_cells={}, new_hashes=None, token=token, base=None, **readers)

    def _cells(self, keys: list[int]) -> dict[int, RowCells]:
        if not keys:
            return {}
        with self._connected() as db, naming_damage(f"{self.path} is damaged", _REMEDY):
            db.execute("BEGIN")
            columns = {n: tuple(json.decode(own)) for n, own in db.execute("SELECT * FROM columns")}
            found = (db.execute("SELECT * FROM cells WHERE key = ?", [k]).fetchone() for k in keys)
            return {k: RowCells(columns[c], n, json.decode(t)) for k, c, n, t in found}

    def _hashes(self) -> dict[str, bytes]:
        with self._connected() as db:
            return dict(db.execute("SELECT * FROM hashes"))

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        with self._translating_errors(), closing(_connect(self.path)) as db:
            yield db

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        if self._is_in_memory:
            raise OSError(errno.EACCES, os.strerror(errno.EACCES), str(self.path))
        if not self.path.exists():
            raise missing_store(self.path)
        try:
            yield
        except sqlite3.DatabaseError as error:
            if number := _SYSTEM_ERRORS.get(getattr(error, "sqlite_errorcode", 0) & 0xFF):
                raise OSError(number, os.strerror(number), str(self.path)) from error
            raise InputError(f"{self.path} is damaged ({error}). {_REMEDY}") from None


def _connect(path: Path) -> sqlite3.Connection:
    address = f"{path.absolute().as_uri().replace('file://', 'file:', 1)}?mode=rw"
    db = sqlite3.connect(
        address, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True
    )
    try:
        # A rollback journal, since WAL fails on network folders. EXTRA is FULL, and also syncs
        # the journal's removal, without which a power cut could undo a commit.
        db.executescript(
            "PRAGMA synchronous = EXTRA; PRAGMA fullfsync = 1; PRAGMA secure_delete = 1"
        )
    except BaseException:
        db.close()
        raise
    return db


def missing_store(path: Path) -> InputError:
    return InputError(
        f"{path} is missing, and it holds the study's labels. Put it back, or restore it from a "
        "backup."
    )


def _read(db: sqlite3.Connection) -> Snapshot:
    settings = {name: json.decode(value) for name, value in db.execute("SELECT * FROM settings")}
    rows = db.execute("SELECT position, removal, corrected FROM rows ORDER BY key").fetchall()
    inputs = db.execute("SELECT * FROM inputs").fetchall()
    snapshot = Snapshot(
        convert(settings, Record),
        np.array([Removal[why.upper()] if why else at for at, why, _ in rows], np.int64),
        np.array([corrected for _, _, corrected in rows], np.int64),
        _decoded(Batch, db.execute("SELECT * FROM batches ORDER BY number")),
        np.array(db.execute("SELECT * FROM asks ORDER BY rowid").fetchall(), ASK),
        _decoded(Entry, db.execute("SELECT * FROM labels ORDER BY rowid")),
        dict(zip([i[-1] for i in inputs], _decoded(Input, (i[:-1] for i in inputs)), strict=True)),
    )
    if max([-1, *snapshot.asks["key"].tolist(), *(e.key for e in snapshot.entries)]) >= len(rows):
        raise ValueError("it has lost some of its rows")
    return snapshot


def _write(db: sqlite3.Connection, new: Snapshot, base: Snapshot | None) -> tuple[str, bool]:
    """The commit's token, and whether no entry was there already."""

    def insert(verb: str, table: str, rows: list[Any]) -> int:
        marks = ", ".join("?" * len(rows[0])) if rows else ""
        return db.executemany(f"{verb} INTO {table} VALUES ({marks})", rows).rowcount if rows else 0

    old, token = base or Snapshot(new.record), secrets.token_hex(8)
    db.execute("UPDATE commits SET token = ?", [token])
    if new.record is not old.record or not base:
        values = structs.astuple(new.record), structs.astuple(old.record)
        each = zip(Record.__struct_encode_fields__, *values, strict=True)
        changed = [(name, _json(own)) for name, own, was in each if own is not was or not base]
        insert("REPLACE", "settings", changed)
    if new.positions is not old.positions or new.corrected is not old.corrected:
        rows, before = (
            np.c_[np.arange(len(s.positions)), s.positions, s.corrected] for s in (new, old)
        )
        known, added = np.split(rows, [len(before)])
        rows = np.r_[known[(known != before).any(axis=1)], added]
        insert("REPLACE", "rows", [(key, *_place(at), n) for key, at, n in rows.tolist()])

    numbers = {}
    for columns in {cells.columns for cells in new.new_cells.values()}:
        db.execute("INSERT OR IGNORE INTO columns VALUES (NULL, ?)", text := [_json(columns)])
        (numbers[columns],) = db.execute(
            "SELECT number FROM columns WHERE names = ?", text
        ).fetchone()
    cells = [(k, numbers[c.columns], c.numbers, _json(c.texts)) for k, c in new.new_cells.items()]
    insert("REPLACE", "cells", cells)
    if new.new_hashes is not None:
        db.execute("DELETE FROM hashes")
        insert("INSERT", "hashes", [*new.new_hashes.items()])

    insert("INSERT", "batches", list(map(_encoded, new.batches[len(old.batches) :])))
    insert("INSERT", "asks", new.asks[len(old.asks) :].tolist())
    inputs = new.inputs.items() if new.inputs is not old.inputs else ()
    insert(
        "REPLACE", "inputs", [(*_encoded(i), s) for s, i in inputs if i is not old.inputs.get(s)]
    )
    # A label that is sent again has the id that it had.
    entries = list(map(_encoded, new.entries[len(old.entries) :]))
    return token, insert("INSERT OR IGNORE", "labels", entries) == len(entries)


def _place(position: int) -> tuple[int | None, str | None]:
    return (position, None) if position >= 0 else (None, Removal(position).name.lower())


def _encoded(record: Struct) -> list[Any]:
    return [_json(own) if name in _AS_JSON else own for name, own in structs.asdict(record).items()]


def _decoded(kind: Any, rows: Iterable[tuple[Any, ...]]) -> tuple[Any, ...]:
    columns = [
        json.decode(f"[{','.join(column)}]") if name in _AS_JSON else column
        for name, column in zip(kind.__struct_fields__, zip(*rows, strict=True), strict=False)
    ]
    # SQLite has no booleans, which is what the lax mode is for.
    return convert([*zip(*columns, strict=True)], tuple[kind, ...], strict=False)


def _json(value: Any) -> str:
    return json.encode(value).decode()
