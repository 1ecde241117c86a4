"""Read and check a new study's pool, before anything is written."""

from __future__ import annotations

import io
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl

from fewlabels._core.cluster import check_executor
from fewlabels._core.errors import InputError, quoted
from fewlabels._core.randomness import RandomState, as_seed
from fewlabels._features.naming import as_family, family_name
from fewlabels._goals.goal import Aim
from fewlabels._goals.goals import goal_of
from fewlabels._labels.targets import Task, check_task
from fewlabels._pools.inputs import as_rows
from fewlabels._pools.ranges.ranges import Ranges
from fewlabels._pools.scan import Scan
from fewlabels._selection.methods import check_method
from fewlabels._selection.weighting import Method
from fewlabels._storage.study_file import OWN_POOL, as_stored
from fewlabels._storage.study_record import (
    PoolFile,
    Record,
    Roles,
    StoredColumn,
    StoredDialect,
    StoredRanges,
    StoredReading,
)
from fewlabels._study.aims import aimed
from fewlabels._study.folder import check_unused
from fewlabels._study.own_features import form_of
from fewlabels._study.state import State
from fewlabels._study.study_pool import StudyPool
from fewlabels._tables.matrices import is_dask
from fewlabels._tables.reader import open_table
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
    if isinstance(data, Scan) or is_dask(data):
        raise InputError(
            "A study reads its pool again at every step, so it cannot keep a scan or a Dask "
            "collection. Give the path of the file, or of a folder of Parquet files."
        )
    ranges, data = data if isinstance(data, Ranges) else None, as_rows(data, "The pool")
    if ranges:
        _check_roles(ranges, setup.roles)
    cells = open_table(data, setup.reading, name="The pool", executor=executor)
    pool, files = StudyPool.new(cells, setup.roles, family, form_of(data)), {}
    pool = replace(pool, schema=ranges._schema) if ranges else pool
    if isinstance(data, str | os.PathLike):
        path, categorical = Path(data).resolve(), []
    else:
        path, frame = folder.resolve() / OWN_POOL, cells.head.frame
        frame.write_parquet(content := io.BytesIO())
        files[OWN_POOL] = content.getvalue()
        categorical = [each.name for each in frame if each.dtype in (pl.Categorical, pl.Enum)]
    reading = as_stored(setup.reading, StoredReading)
    record = Record(
        pool=PoolFile(_relative(path, folder), str(path), reading, pool.fingerprint),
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
        ranges=StoredRanges(ranges._entries, ranges._count, ranges._seed) if ranges else None,
    )
    return aimed(State(folder, record, pool), setup.aim), files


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
