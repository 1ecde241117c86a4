"""Read and check the pool that a study is given, before anything is written."""

from __future__ import annotations

import io
import os
from dataclasses import dataclass, field, replace
from numbers import Integral
from pathlib import Path
from typing import Any

import polars as pl
from msgspec import structs

from fewlabels._core.cluster import check_executor
from fewlabels._core.errors import InputError, quoted
from fewlabels._core.randomness import RandomState, as_seed
from fewlabels._features.encoding.sentences import named_encoder
from fewlabels._features.families.naming import as_family, family_name
from fewlabels._goals.goal import BY, Aim
from fewlabels._goals.goals import goal_of
from fewlabels._labels.targets import Task, check_task
from fewlabels._pools.grouping import AS_GROUPS, as_groups, unused_name
from fewlabels._pools.inputs import as_rows
from fewlabels._pools.ranges.ranges import Ranges
from fewlabels._pools.scan import Scan
from fewlabels._selection.methods import check_method
from fewlabels._selection.weighting import Method
from fewlabels._storage.pool_cache import open_pool
from fewlabels._storage.study_file import OWN_POOL, as_stored
from fewlabels._storage.study_record import (
    PoolFile,
    Record,
    Roles,
    RowsAs,
    StoredColumn,
    StoredDialect,
    StoredRanges,
    StoredReading,
)
from fewlabels._study.aims import aimed
from fewlabels._study.folder import check_unused
from fewlabels._study.pool.location import pool_stamp
from fewlabels._study.pool.own_features import form_of
from fewlabels._study.pool.study_pool import StudyPool
from fewlabels._study.state import State
from fewlabels._tables.matrices import is_dask
from fewlabels._tables.pieces import Pieces
from fewlabels._tables.source import Reading, folded
from fewlabels._tables.writing import Dialect


@dataclass(frozen=True, eq=False)
class Setup:
    """What the user says of a new study, as ``Study.create`` takes it. ``aim`` is by field."""

    roles: Roles
    reading: Reading
    aim: dict[str, Any] = field(default_factory=dict)
    method: Method = "balanced"
    features: Any = None
    task: Task | None = None
    xlsx: bool = False
    random_state: RandomState = None
    embed: Any = False
    spectrum: str | None = None
    # The name under which the study keeps a file that will not last, such as an upload.
    copy_as: str | None = None
    # A value for each row, in place of the name of a column.
    groups: Any = None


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
                "collection. Give the path of the file, or of a folder of Parquet files."
            )
        ranges, data = data if isinstance(data, Ranges) else None, as_rows(data, "The pool")
        if ranges:
            _check_roles(ranges, roles)
        path = Path(data).resolve() if isinstance(data, str | os.PathLike) else None
        stamp = pool_stamp(path, folder, reading) if path and os.access(path, os.F_OK) else ""
        cells = open_pool(folder, data, reading, executor)
        return cls(folder, cells, reading, path, stamp, form_of(data), ranges)

    @property
    def stored_ranges(self) -> StoredRanges | None:
        ranges = self.ranges
        return StoredRanges(ranges._entries, ranges._count, ranges._seed) if ranges else None

    def stored(self, pool: StudyPool, name: str) -> tuple[PoolFile, dict[str, bytes]]:
        """Where the study will find it. A table in memory is copied to a file of this ``name``."""
        path, files = self.path or self.folder.resolve() / name, {}
        if not self.path:
            self.cells.head.frame.write_parquet(content := io.BytesIO())
            files[name] = content.getvalue()
        place, reading = _relative(path, self.folder), as_stored(self.reading, StoredReading)
        return PoolFile(place, str(path), reading, pool.fingerprint, not self.path), files


def first_state(
    folder: Path, data: Any, setup: Setup, executor: Any
) -> tuple[State, dict[str, bytes]]:
    """The new study, and the files that its folder is to start with."""
    family, seed = as_family(setup.features), as_seed(setup.random_state)
    goal_of(Aim(setup.aim.get("goal") or "predict"))
    check_method(setup.method, family)
    check_task(setup.task)
    check_executor(executor)
    check_unused(folder)
    given = GivenPool.of(folder, data, setup.reading, setup.roles, executor)
    given, setup = _with_given_groups(given, setup)
    pool = StudyPool.new(given.cells, setup.roles, family, given.form, seed=seed)
    pool = replace(pool, schema=given.ranges._schema) if given.ranges else pool
    pool = replace(pool, embedding=named_encoder(setup.embed), spectrum=setup.spectrum)
    place, files = given.stored(pool, OWN_POOL)
    if (name := setup.copy_as) and given.path:
        place = structs.replace(place, path=name, absolute_path=str(folder.resolve() / name))
        files[name] = given.path.read_bytes()
    frame = pl.DataFrame() if given.path else given.cells.head.frame
    categorical = [each.name for each in frame if each.dtype in (pl.Categorical, pl.Enum)]
    record = Record(
        pool=place,
        roles=pool.roles,
        schema=[as_stored(column, StoredColumn) for column in pool.columns],
        goal="predict",
        method=setup.method,
        seed=seed,
        stored_dialect=as_stored(Dialect.of(pool.source), StoredDialect),
        xlsx=bool(setup.xlsx),
        features=family_name(family),
        rows_as=pool.rows_as,
        task=setup.task,
        class_targets=[target for target in pool.roles.targets if target in categorical],
        batches=[],
        told={},
        ranges=given.stored_ranges,
    )
    return aimed(State(folder, record, pool, stamp=given.stamp), setup.aim), files


def _with_given_groups(given: GivenPool, setup: Setup) -> tuple[GivenPool, Setup]:
    """Groups that come as a value for each row become a column, which is no feature."""
    for option, values in ("group", setup.groups), ("by", setup.aim.get("by")):
        if values is None or isinstance(values, str | Integral):
            continue
        if given.path or given.ranges:
            raise InputError(
                "Only a table in memory takes its groups as a value for each row. Name one of the "
                f'pool\'s columns instead, as in {option}="site".'
            )
        head, roles, aim = given.cells.head, setup.roles, setup.aim
        name = unused_name("group", [*head.frame.columns, *roles.targets])
        cells = as_groups(values, len(given.cells), BY if option == "by" else AS_GROUPS)
        held = Pieces.held(replace(head, frame=head.frame.with_columns(cells.alias(name))))
        given = replace(given, cells=replace(given.cells, head=held.head, pieces=held.pieces))
        roles = structs.replace(roles, ignore=[*roles.ignore, name])
        if option == "by":
            setup = replace(setup, roles=roles, aim=aim | {"by": name})
        else:
            setup = replace(setup, roles=structs.replace(roles, group=name))
    return given, setup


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
