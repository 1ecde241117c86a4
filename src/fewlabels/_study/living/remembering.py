"""Keep the known rows of a study's pool, and read its labels from them in the pool's place."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
from msgspec import structs

from fewlabels._core.arrays import IntArray
from fewlabels._labels.typed import TypedColumn
from fewlabels._storage.known_rows import (
    KnownRows,
    PoolLabels,
    keys_file,
    known_names,
    read_known,
    rows_file,
)
from fewlabels._storage.study_record import Record, Roles
from fewlabels._study.gathering import Gathered
from fewlabels._study.journalled import journal_of
from fewlabels._study.living.row_keys import row_keys
from fewlabels._study.pool.pool_labels import kept_column, plain_labels
from fewlabels._study.pool.study_pool import StudyPool
from fewlabels._study.state import State
from fewlabels._tables.cells import row_cells, table_of, with_texts
from fewlabels._tables.parsing.text import as_text
from fewlabels._tables.source import DecimalMark
from fewlabels._tables.table import Kind, Table

# Of a larger pool only the known rows are kept, since hashing the others would take a pass.
MAX_KEYED_CELLS = 5_000_000


def named_rows(folder: Path, record: Record) -> IntArray:
    """Every position that the record or the journal holds, ascending."""
    journalled = np.array([entry.row for entry in journal_of(folder, record)], np.int64)
    return np.union1d(record.named_rows, journalled)


def known_rows(state: State, before: KnownRows | None = None) -> KnownRows:
    """What is there ``before`` is not read again, unless the pool's files have changed."""
    pool, record = state.pool, state.record
    current = before if before and state.stamp and before.stamp == state.stamp else None
    labels = current.labels if current else pool_labels(pool, record, state.decimal)
    rows = named_rows(state.folder, record)
    filled = np.array([row for own in labels.values() for row in own], np.int64)
    rows = np.union1d(rows[rows < len(pool)], filled)
    if current and np.isin(rows, current.rows).all():
        return current

    source, apart = pool.source, {*map(pool.source.find, [*pool.kinds, *record.roles.targets])}
    others = [c.name for c in source.frame if c.name not in apart and not c.dtype.is_nested()]
    cells = pool.cells.take(rows, others).frame if others else pl.DataFrame()
    # The ID goes by the name that the study knows, however the file spells it now.
    names = {pool.ids.column: pool.ids.name} if pool.ids else {}
    texts = {names.get(column.name, column.name): as_text(column) for column in cells}
    table = with_texts(pool.table.take(rows), texts)
    return KnownRows(rows, table, labels, state.stamp, before.fitted if before else "")


def pool_labels(pool: StudyPool, record: Record, decimal: DecimalMark | None) -> PoolLabels:
    columns = {target: pool.label_column(target, decimal) for target in record.roles.targets}
    return {t: plain_labels(own, record.task_of(t)) for t, own in columns.items() if own}


def is_keyed(pool: StudyPool) -> bool:
    return len(pool) * len(pool.kinds) <= MAX_KEYED_CELLS


def known_files(state: State, fitted: str | None = None) -> dict[str, bytes]:
    """The files that are due, to be stored with the record. ``fitted`` is a ``fit_digest``."""
    record, pool, files = state.record, state.pool, dict[str, bytes]()
    before = read_known(state.folder, record)
    has_keys = before and (state.folder / known_names(record)[1]).exists()
    if not has_keys and is_keyed(pool):
        files |= keys_file(record, row_keys(pool))
    known = known_rows(state, before)
    if fitted not in (None, known.fitted):
        known = replace(known, fitted=fitted)
    return files if known is before else files | rows_file(record, known)


def upgraded(state: State) -> State:
    """The first release's fingerprints lack the rough digests."""
    pool = state.record.pool
    if pool.fingerprint.rough:
        return state
    return state.changed(pool=structs.replace(pool, fingerprint=state.pool.fingerprint))


def fit_digest(record: Record, gathered: Gathered) -> str:
    """Changes with the goal and the labels. An update puts away the results that it outdates."""
    digest = hashlib.sha256(repr(record.aim).encode())
    for labels in *gathered.targets.values(), *gathered.checks.values():
        settled = labels.status > 0
        digest.update(repr(labels.target if settled.any() else None).encode())
        for values in labels.rows, labels.status, labels.sides, np.nan_to_num(labels.values):
            digest.update(values[settled].astype("<f8").tobytes())
    return digest.hexdigest()[:32]


@dataclass(frozen=True, eq=False)
class Remembered:
    """A ``LabelledPool`` that needs no file. Without ``known`` rows, sheets go by number alone."""

    record: Record
    known: KnownRows | None

    @property
    def roles(self) -> Roles:
        return self.record.roles

    def cells_at(self, rows: IntArray) -> Table:
        schema = self.record.schema if self.known else []
        return self._taken(rows, {column.name: column.kind for column in schema})

    def ids_at(self, rows: IntArray) -> pl.Series | None:
        name = self.roles.id
        return self._taken(rows, {name: "text"}).texts[name] if name and self.known else None

    def label_column(self, target: str, decimal: DecimalMark | None) -> TypedColumn | None:
        labels = self.known.labels.get(target) if self.known else None
        return kept_column(Path(self.record.pool.path).name, target, labels) if labels else None

    def _taken(self, rows: IntArray, kinds: dict[str, Kind]) -> Table:
        known, n_rows = self.known, self.record.pool.fingerprint.n_rows
        places = {row: at for at, row in enumerate(known.rows.tolist())} if known else {}
        cells = [
            self.record.removed[row - n_rows].cells
            if row >= n_rows
            else row_cells(known.table, places[row])
            if known and row in places
            else {}
            for row in rows.tolist()
        ]
        return table_of(cells, kinds)
