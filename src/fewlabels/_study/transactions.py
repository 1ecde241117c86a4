"""A study's steps. Each one locks the folder, and stores its change whole or not at all."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, Self

from fewlabels._core.bar import bar_if_watched
from fewlabels._core.cluster import check_executor
from fewlabels._features.families.mapped import Mapped
from fewlabels._labels.targets import Task, check_task
from fewlabels._models.kinds import Kind
from fewlabels._models.options import Options
from fewlabels._report.answer import Wishes
from fewlabels._selection.constraints import Size
from fewlabels._storage.known_rows import read_known
from fewlabels._storage.study_file import as_stored, read_record
from fewlabels._storage.study_record import Record, StoredDemand
from fewlabels._study import folder as store
from fewlabels._study.aims import aimed
from fewlabels._study.batches import NewBatch, next_batch
from fewlabels._study.checks import released, with_fit_noted
from fewlabels._study.creation import Setup, first_state
from fewlabels._study.living.changes import Changes
from fewlabels._study.living.recovering import reopened
from fewlabels._study.living.remembering import fit_digest, known_files, upgraded
from fewlabels._study.living.update import Revision, update_to
from fewlabels._study.outputs.results import Results, write_results
from fewlabels._study.pool.location import pool_path, pool_stamp
from fewlabels._study.pool.own_features import study_family
from fewlabels._study.pool.study_pool import StudyPool
from fewlabels._study.running.loop import Orders, Outcome, Steps, run_study
from fewlabels._study.running.refining import refined
from fewlabels._study.state import State
from fewlabels._tables.formats.decoding import check_encoding
from fewlabels._tables.source import DecimalMark, Reading


class Transactions:
    """What ``Study`` is built on. The commands and the page call it too, for its full results."""

    def __init__(
        self,
        folder: str | PathLike[str],
        *,
        decimal: DecimalMark | None = None,
        encoding: str | None = None,
        features: Any = None,
        executor: Any = None,
    ) -> None:
        check_executor(executor)
        self.folder = Path(folder).absolute()
        record = read_record(Path(folder))
        self.targets = tuple(record.roles.targets)
        self._family = study_family(Path(folder), record, features)
        self._decimal = Reading(decimal=decimal).decimal
        self._encoding = encoding and check_encoding(encoding)
        self._executor = executor
        self._cached: tuple[object, StudyPool] | None = None

    @staticmethod
    def _begin(folder: Path, pool: Any, setup: Setup, size: Size, executor: Any) -> NewBatch:
        """Create a study and ask for its first batch. If either fails, no folder is made."""
        state, files = first_state(folder, pool, setup, executor)
        new = next_batch(state, size)
        state = state.changed(batches=[new.batch])
        store.create(
            folder, state.record, files | known_files(state) | {new.batch.sheet: new.sheet}
        )
        state.pool.keep_parsed(folder)
        return new

    @classmethod
    def _as_typed(
        cls, folder: Path, decimal: DecimalMark | None, executor: Any, encoding: str | None = None
    ) -> Self:
        """Open it for one command, whose messages name the folder as its user did."""
        study = cls(folder, decimal=decimal, encoding=encoding, executor=executor)
        study.folder = folder
        return study

    def _ask(
        self,
        size: Size,
        task: Task | None = None,
        aim: dict[str, Any] | None = None,
        check: bool = False,
    ) -> NewBatch:
        with self._held(task) as state:
            state = aimed(state, aim or {})
            before = state.record
            state, files = (state, {}) if check else refined(state, size)
            new = next_batch(state, size, check)
            state = state.changed(batches=[*state.record.batches, new.batch])
            # Finer candidates make a new edition of the pool, in which the last fit still holds.
            known = read_known(self.folder, before) if files else None
            fitted = known.fitted if known else None
            self._store(state, files | {new.batch.sheet: new.sheet}, fitted)
        return new

    def _update(self, pool: Any, revision: Revision) -> Changes:
        with bar_if_watched(), store.locked(self.folder) as record:
            update = update_to(
                self.folder, record, pool, revision, self._family, self._executor, self._decimal
            )
            self._store(update.state, update.files)
            update.state.pool.keep_parsed(self.folder)
        return update.changes

    def _run(
        self, function: Any, orders: Orders, task: Task | None, aim: dict[str, Any]
    ) -> Outcome:
        @contextmanager
        def held() -> Iterator[State]:
            # An aim that cannot apply is refused before any run is paid for.
            with self._held(task) as state:
                yield aimed(state, aim)

        steps = Steps(
            self.folder,
            held,
            lambda count: self._ask(Size(count, None, None), task, aim),
            lambda: self._fit("auto", task, None, None, orders.wishes, aim),
        )
        return run_study(steps, function, orders)

    def _fit(
        self,
        model: Any,
        task: Task | None,
        scale: Any,
        bounds: Any,
        wishes: Wishes,
        aim: dict[str, Any],
        release: bool = False,
    ) -> Results:
        kind, options = Kind.of(model), Options.of(scale or "auto", bounds)
        with self._held(task) as state:
            record = state.record
            state = aimed(released(state) if release else state, aim).changed(
                scale=scale or record.scale, bounds=options.bounds or record.bounds
            )
            state = with_fit_noted(state, kind.name)
            implied = state.changed(task=state.record.task or kind.implied_task)
            targets = implied.labels.targets.values()
            if all(labels.target.task != "regression" for labels in targets):
                options.check(next(iter(targets)))
            results = write_results(implied, kind, wishes)
            state = state.changed(
                stored_demands=as_stored(results.demands, dict[str, StoredDemand])
            )
            fitted = fit_digest(state.record, implied.labels)
            if task or self._encoding or state.record != record:
                self._store(state, fitted=fitted)
            else:
                store.keep(self.folder, known_files(state, fitted))
            (self.folder / store.FITTING).unlink(missing_ok=True)
        return results

    def _store(
        self, state: State, files: dict[str, bytes] | None = None, fitted: str | None = None
    ) -> None:
        """Commit the record in the newest format, with the cells of the rows that it names."""
        state = upgraded(state)
        store.commit(self.folder, state.record, known_files(state, fitted) | (files or {}))

    @contextmanager
    def _held(self, task: Task | None = None) -> Iterator[State]:
        """Lock the folder for one step. A task or an encoding lasts if the record is stored."""
        check_task(task)
        with bar_if_watched(), store.locked(self.folder) as record:
            encoding = self._encoding or record.sheet_encoding
            yield self._state(record).changed(task=task or record.task, sheet_encoding=encoding)

    def _state(self, record: Record) -> State:
        files = pool_stamp(pool_path(self.folder, record), self.folder, record.pool.reading)
        # A network may have been trained since the last batch.
        own = self._family._signature() if isinstance(self._family, Mapped) else None
        stamp, cached = (files, record.pool, record.edition, own), self._cached
        if cached is None or cached[0] != stamp:
            pool = reopened(self.folder, record, self._family, self._executor)
            pool.keep_parsed(self.folder)
            self._cached = cached = stamp, pool
        return State(self.folder, record, cached[1], self._decimal, files)
