"""An open study: its store, its pool as last read, and the two ways to come by its state.

A step holds the folder's lock, and commits once. A look waits for nobody, and commits only the
labels that it finds in the sheets and the pool.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from time import monotonic
from typing import Any

from fewlabels._core.errors import InputError, check_local, naming_rows
from fewlabels._core.files import OLD_RECORD, STORE, Busy
from fewlabels._core.passes import check_executor
from fewlabels._core.progress import bar_if_watched
from fewlabels._features.families.family import Family, Linear
from fewlabels._features.families.mapped import Mapped
from fewlabels._storage.snapshot import Snapshot
from fewlabels._storage.store import Store, missing_store
from fewlabels._study import folder as files
from fewlabels._study.folder import pool_path, pool_stamp
from fewlabels._study.gathering import Gathered, gather
from fewlabels._study.inputs import has_pool_changed, import_inputs
from fewlabels._study.pool.features import study_family
from fewlabels._study.pool.study_pool import StudyPool
from fewlabels._study.settings import aimed, tasks_with
from fewlabels._study.state import State
from fewlabels._tables.formats.bytestream import check_encoding
from fewlabels._tables.pieces import Pieces
from fewlabels._tables.source import DecimalMark, Reading

# A run may take many steps a second, and need not look at every sheet for each.
_HURRIED_SECONDS = 1.0


class Session:
    """An open study. Any thread may look, and steps take turns with those of any process."""

    def __init__(
        self,
        folder: Path,
        decimal: DecimalMark | None,
        encoding: str | None,
        features: Any,
        executor: Any,
    ) -> None:
        check_executor(executor)
        check_local(folder)
        self.folder, self.executor, self._features = folder.absolute(), executor, features
        given = {
            "sheet_decimal": Reading(decimal=decimal).decimal,
            "sheet_encoding": encoding and check_encoding(encoding),
        }
        self._given = {name: value for name, value in given.items() if value}
        self.store = _open_store(self.folder, decimal, encoding)
        self._pool: tuple[object, StudyPool] | None = None
        self._state: State | None = None
        self._tables: dict[str, Pieces] = {}
        self._imported_at, self._looking = -_HURRIED_SECONDS, threading.Lock()

    @cached_property
    def family(self) -> Family:
        return study_family(files.shown(self.folder), self.store.read().record, self._features)

    @contextmanager
    def locked(self) -> Iterator[Snapshot]:
        self.store.read()  # A folder that has lost its store must not get a lock file.
        with bar_if_watched(), files.locked(self.folder):
            yield files.finish(self.store).with_settings(**self._given)

    @contextmanager
    def step(
        self, task: Any = None, aim: dict[str, Any] | None = None, is_hurried: bool = False
    ) -> Iterator[State]:
        """The study with these settings, and with what has been typed since the last step."""
        with self.locked() as stored:
            stored = stored.with_settings(tasks=tasks_with(stored.record, task))
            state = self._state_of(stored)
            if not is_hurried or monotonic() > self._imported_at + _HURRIED_SECONDS:
                state, self._imported_at = state.with_inputs(), monotonic()
                if is_hurried:
                    _ = state.labels
                    self.commit(state)
                    state = self._state_of(self.store.read())
            state = aimed(state, aim or {})
            if state.record.hidden != stored.record.hidden:
                state = replace(state, pool=self._pool_of(state.stored))
            with naming_rows(state.pool.row_names):
                yield state

    def commit(self, state: State, made: Mapping[str, bytes] | None = None) -> None:
        """End a step, with the files that it has made."""
        record, made = state.record, {**(made or {})}
        old = self.store.read().record if record.pool.path in self._tables else record
        if (record.hidden, record.aim) != (old.hidden, old.aim):
            made[record.pool.path] = state.pool.as_parquet(record.aim)
        files.commit(self.store, state.stored, made)

    def reopened(self, stored: Snapshot) -> StudyPool:
        return StudyPool.reopen(self.folder, stored, self.family, self.executor)

    def hold(self, state: State) -> None:
        """Keep a table that was given in memory, since its copy lacks the hidden columns."""
        if state.record.pool.is_copy and state.record.hidden and not state.pool.path:
            self._tables = {state.record.pool.path: state.pool.cells}

    def look(self, is_eager: bool = False) -> State:
        """The committed study. While another holds the lock, new labels in files are left to it.

        If ``is_eager``, they are read all the same, but stay uncommitted.
        """
        with self._looking:
            found = self._state_of(self._latest()).with_inputs()
            # Labels that cannot be gathered must not be committed.
            stored, notes = self._offered(found.gathered.stored), found.notes
            if stored.base and not is_eager:
                stored = self.store.read().with_settings(**self._given)
            state = self._state_of(stored)
            self._state = state = state if state.notes == notes else replace(state, notes=notes)
            return state

    def labels(self) -> tuple[Gathered, InputError | None]:
        """The labels, and any problem with the pool, which is opened only if it has changed."""
        stored, pool, problem = self._latest(), None, None
        try:
            if has_pool_changed(self.folder, stored):
                pool = StudyPool.reopen(self.folder, stored, Linear(), None)
        except InputError as error:
            problem = error
        gathered = gather(*import_inputs(self.folder, stored, pool))
        self._offered(gathered.stored)
        return gathered, problem

    def _latest(self) -> Snapshot:
        """The committed study, with a killed step's renames made unless the study is busy."""
        stored = self.store.read()
        if any((self.folder / name).exists() for name in stored.record.renames):
            with suppress(Busy, OSError), files.locked(self.folder, may_wait=False):
                files.finish(self.store)
            stored = self.store.read()
        return stored.with_settings(**self._given)

    def _offered(self, found: Snapshot) -> Snapshot:
        """Commit what a look has imported, unless the study is busy or cannot be written."""
        if found.base:
            with suppress(Busy, OSError), files.locked(self.folder, may_wait=False):
                if self.store.read().token == found.token:
                    self.store.commit(found)
                    return self.store.read()
        return found

    def _state_of(self, stored: Snapshot) -> State:
        """The last state serves again, with all that it has worked out, if nothing has changed."""
        pool, last = self._pool_of(stored), self._state
        if last is None or last.stored is not stored or last.pool is not pool:
            self._state = last = State(self.folder, stored, pool)
        return last

    def _pool_of(self, stored: Snapshot) -> StudyPool:
        record, path = stored.record, pool_path(self.folder, stored.record)
        # A network may have been trained since the last batch.
        own = self.family._signature() if isinstance(self.family, Mapped) else None
        removed = stored.positions[stored.positions < 0].tobytes()
        on_disk = pool_stamp(path, self.folder, record.pool.reading)
        stamp = on_disk, record.pool, record.roles, record.hidden, removed, own
        if (cached := self._pool) is None or cached[0] != stamp:
            pool = self.reopened(stored)
            pool = replace(pool, cells=self._tables.get(record.pool.path, pool.cells))
            files.restrict(self.folder, path)
            pool.keep_parsed(self.folder)
            self._pool = cached = stamp, pool
        return cached[1]


def _open_store(folder: Path, decimal: DecimalMark | None, encoding: str | None) -> Store:
    if (folder / OLD_RECORD).exists():
        from fewlabels._study.legacy.importer import upgraded_store

        return upgraded_store(folder, decimal, encoding)
    if (folder / STORE).exists():
        return Store(folder / STORE)
    if folder.suffix == ".npz":
        raise InputError(
            f"{files.shown(folder)} is a model, and no study's folder. For a model from learn, "
            "use learn --load with --predictions. For any other, use fewlabels.load in Python."
        )
    if any(folder.glob("batch-1.*")):
        raise missing_store(files.shown(folder / STORE))
    raise InputError(
        f"{files.shown(folder)} is not a study: it has no {STORE}. "
        "Give the folder that was made by fewlabels select."
    )
