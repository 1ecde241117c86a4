"""Read and check the pool that a study is given, before anything is written."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl
from msgspec import structs

from fewlabels._core.errors import InputError, quoted
from fewlabels._features.families.naming import family_name
from fewlabels._features.pretrained import Pictures
from fewlabels._goals.goal import Aim
from fewlabels._pools.grouping import as_groups, unused_name
from fewlabels._pools.inputs import Scan, as_rows
from fewlabels._pools.ranges import Ranges
from fewlabels._storage.pool_cache import open_pool
from fewlabels._storage.snapshot import Snapshot
from fewlabels._storage.study_record import (
    PoolFile,
    Record,
    Roles,
    RowsAs,
    StoredColumn,
    StoredDialect,
    StoredRanges,
    StoredReading,
    as_stored,
)
from fewlabels._study.folder import pool_stamp
from fewlabels._study.pool.features import form_of
from fewlabels._study.pool.row_hashes import row_hashes, tolerance_of
from fewlabels._study.pool.study_pool import StudyPool
from fewlabels._study.settings import aimed, tasks_with
from fewlabels._study.state import State
from fewlabels._tables.matrices import is_dask
from fewlabels._tables.pieces import Pieces
from fewlabels._tables.source import Reading, folded
from fewlabels._tables.writing import Dialect

OWN_POOL = "pool.parquet"


@dataclass(frozen=True, eq=False)
class GivenPool:
    """A file with its ``path`` and its ``stamp`` from before it was read, or a table in memory."""

    folder: Path
    cells: Pieces
    reading: Reading
    path: Path | None
    stamp: str
    form: RowsAs
    ranges: Ranges | None

    @classmethod
    def of(
        cls, folder: Path, data: Any, reading: Reading, roles: Roles, executor: Any
    ) -> GivenPool:
        if isinstance(data, Scan) or is_dask(data):
            raise InputError(
                "A study reads its pool again at every step, so it cannot keep a scan or a Dask "
                "collection. Give the path of the file or of the folder."
            )
        if isinstance(data, str | os.PathLike) and Path(data).suffix.lower() == ".toml":
            data = Ranges(data)
        ranges, data = data if isinstance(data, Ranges) else None, as_rows(data, "The pool")
        if ranges:
            _check_roles(ranges, roles)
        path = Path(data).resolve() if isinstance(data, str | os.PathLike) else None
        stamp = pool_stamp(path, folder, reading) if path and os.access(path, os.F_OK) else ""
        cells = open_pool(folder, data, reading, executor)
        return cls(folder, cells, reading, path, stamp, form_of(data), ranges)

    @property
    def stored_ranges(self) -> StoredRanges | None:
        own = self.ranges
        return StoredRanges(own._entries, own._count, own._seed, own._texts) if own else None

    def stored(self, pool: StudyPool, name: str, aim: Aim) -> tuple[PoolFile, dict[str, bytes]]:
        """The pool's record, and a copy without hidden columns if the table is in memory."""
        path, files = self.path or self.folder.resolve() / name, {}
        if not self.path:
            files[name] = pool.as_parquet(aim)
        place, reading = _relative(path, self.folder), as_stored(self.reading, StoredReading)
        file = PoolFile(place, str(path), reading, pool.fingerprint, not self.path)
        return file if self.path else _with_folder(file, pool), files

    def with_column(self, values: Any, purpose: str, roles: Roles) -> tuple[GivenPool, Roles, str]:
        """Groups that come as a value for each row become a column, which is no feature."""
        if self.path or self.ranges:
            raise InputError(
                "Only a table in memory takes its groups as a value for each row. Name one of the "
                'pool\'s columns instead, as in group="site" or by="site".'
            )
        head, cells = self.cells.head, as_groups(values, len(self.cells), purpose)
        name = unused_name("group", [*head.frame.columns, *roles.targets])
        held = Pieces.held(replace(head, frame=head.frame.with_columns(cells.alias(name))))
        given = replace(self, cells=replace(self.cells, head=held.head, pieces=held.pieces))
        roles = structs.replace(roles, ignore=[*roles.ignore, name], show=[*roles.show, name])
        return given, roles, name


def first_state(
    given: GivenPool, pool: StudyPool, task: Any, aim: dict[str, Any], **settings: Any
) -> tuple[State, dict[str, bytes]]:
    """The new study with the labels in its pool, and the files that its folder is to start with."""
    pool = replace(pool, schema=given.ranges._schema) if given.ranges else pool
    by = pool.source.find(aim["by"]) if isinstance(aim["by"], str) else None
    pool = replace(pool, path=given.path, stamp=given.stamp, hidden=pool.roles.hidden(by))
    frame = pl.DataFrame() if given.path else given.cells.head.frame
    categorical = [each.name for each in frame if each.dtype in (pl.Categorical, pl.Enum)]
    record = Record(
        pool=PoolFile(
            OWN_POOL, OWN_POOL, as_stored(given.reading, StoredReading), pool.fingerprint
        ),
        roles=pool.roles,
        schema=[as_stored(column, StoredColumn) for column in pool.columns],
        stored_dialect=as_stored(Dialect.of(pool.source), StoredDialect),
        features=family_name(pool.family),
        rows_as=pool.rows_as,
        ranges=given.stored_ranges,
        tolerance=tolerance_of(pool),
        tasks={target: "classification" for target in pool.roles.targets if target in categorical},
        **settings,
    )
    stored = Snapshot(record, new_hashes=row_hashes(pool)).with_settings(
        tasks=tasks_with(record, task)
    )
    state = aimed(State(given.folder, stored, pool).with_inputs(), aim)
    place, files = given.stored(pool, OWN_POOL, state.record.aim)
    return state.changed(pool=place), files


def with_copy(state: State) -> tuple[State, dict[str, bytes]]:
    """The study with its own copy of a file that will not last, such as an upload."""
    if not (path := state.pool.path) or not path.is_file() or state.record.pool.reading.vectors:
        raise InputError("Only a pool that is one file can be copied. Leave out copy=True.")
    name = f"pool{''.join(path.suffixes[-2:]).lower()}"
    place = structs.replace(
        state.record.pool, path=name, absolute_path=str(state.folder.resolve() / name)
    )
    return state.changed(pool=_with_folder(place, state.pool)), {name: path.read_bytes()}


def _with_folder(copy: PoolFile, pool: StudyPool) -> PoolFile:
    """The pictures stay where they are."""
    folder = str(pool.source.folder or Path.cwd())
    return structs.replace(copy, folder=folder) if Pictures in pool.encoders.sources else copy


def _check_roles(ranges: Ranges, roles: Roles) -> None:
    if roles != Roles(roles.targets):
        raise InputError(
            "Every input of the ranges is a feature, so none can be an ID, a price, ignored or "
            "read as text. Leave those options out."
        )
    for target in roles.targets:
        if folded(target) in map(folded, ranges.columns):
            raise InputError(f"The target {quoted(target)} is also an input. Rename one of them.")


def _relative(path: Path, folder: Path) -> str:
    try:
        return Path(os.path.relpath(path, folder.resolve())).as_posix()
    except ValueError:  # On Windows, no relative path leads to another drive.
        return path.as_posix()
