"""A study's pool: its file, read and split into features, IDs, prices and labels in hand."""

from __future__ import annotations

from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from fewlabels._api.prepared import Prepared, check_not_empty
from fewlabels._core.arrays import FloatArray
from fewlabels._core.errors import InputError, counted, quoted
from fewlabels._core.progress import progress
from fewlabels._features.columns import Column
from fewlabels._features.family import Family
from fewlabels._features.mapped import Mapped
from fewlabels._pools.inputs import mapped_pool
from fewlabels._pools.pool import Pool
from fewlabels._study.fingerprint import Fingerprint
from fewlabels._study.own_features import given_columns, given_rows
from fewlabels._study.record import Record, Roles, RowsAs
from fewlabels._tables.cells import as_text
from fewlabels._tables.files import read_file
from fewlabels._tables.source import Source
from fewlabels._tables.table import Kind, Table
from fewlabels._tables.typed import typed_table

POOL_ROW = "pool_row"
WEIGHT = "sampling_weight"


@dataclass(frozen=True, eq=False)
class StudyPool:
    """The pool's cells as typed, and its feature columns with their kinds."""

    source: Source
    roles: Roles
    table: Table
    family: Family
    rows_as: RowsAs
    schema: tuple[Column, ...] | None = None

    @classmethod
    def new(
        cls, source: Source, roles: Roles, family: Family, rows_as: RowsAs = "polars"
    ) -> StudyPool:
        """Work out the columns of a pool that is seen for the first time."""
        roles = _resolved(source, roles)
        apart = {*roles.targets, roles.id, roles.cost, *roles.ignore}
        kinds: dict[str, Kind | None] = {
            name: "text" if name in roles.text else None
            for name in source.frame.columns
            if name not in apart
        }
        check_not_empty(source.name, source.frame.height, len(kinds))
        pool = cls(source, roles, typed_table(source, kinds), family, rows_as)
        pool._check_ids()
        return pool

    @classmethod
    def reopen(cls, folder: Path, record: Record, family: Family) -> StudyPool:
        """Read a study's pool again, and make sure that it is still the same."""
        source = read_file(pool_path(folder, record), record.pool.reading)
        then = record.pool.fingerprint
        change = None
        if source.frame.height != then.n_rows:
            change = f"it has {counted(source.frame.height, 'row')}, and had {then.n_rows:,}"
        elif gone := [name for name in then.columns if source.find(name) is None]:
            change = f"the column {quoted(gone[0])} is gone"
        else:
            try:
                table = typed_table(source, {column.name: column.kind for column in record.schema})
            except InputError as error:
                change = f"it no longer reads as it did ({error})"
            else:
                pool = cls(
                    source, record.roles, table, family, record.rows_as, tuple(record.schema)
                )
                if not (change := then.change_to(pool.fingerprint, source)):
                    return pool
        raise InputError(
            f"{source.name} has changed since the study began: {change}. Labels could reach the "
            "wrong rows, so restore the file. To go on with a changed pool, copy the labels "
            "into its target column and start a new study."
        )

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def prepared(self) -> Prepared:
        progress(f"Examining {counted(len(self), 'row')}")
        name = self.source.name
        if not isinstance(self.family, Mapped):
            return Prepared.of(Pool.of(self.table), name, self.family, self.schema)
        rows = given_rows(self.source, self.table, self.rows_as)
        family = self.family._ready_for(rows)
        return Prepared.of(mapped_pool(family, rows, name)[0], name, family)

    @property
    def columns(self) -> list[Column]:
        """What is done with each feature column."""
        if isinstance(self.family, Mapped):
            return given_columns(self.table, self.family)
        return list(self.prepared.features.encoder.columns)

    @cached_property
    def fingerprint(self) -> Fingerprint:
        return Fingerprint.of(self.table, {} if self.ids is None else {self.ids.name: self.ids})

    @cached_property
    def ids(self) -> pl.Series | None:
        name = self.roles.id
        return (
            None
            if name is None
            else as_text(self.source.frame[self.source.column(name)]).rename(name)
        )

    @property
    def notes(self) -> list[str]:
        return [*self.source.notes, *self.prepared.notes(self.row_name)]

    @property
    def treatments(self) -> dict[str, str]:
        """What is done with each column, features or not."""
        roles = self.roles
        done = {column.name: column.treatment for column in self.columns}
        done |= dict.fromkeys(roles.ignore, "left out, as asked")
        for name, part in (roles.id, "the ID"), (roles.cost, "the price of a label"):
            done |= {name: part} if name else {}
        return done | dict.fromkeys(roles.targets, "the target")

    def prices(self) -> FloatArray | None:
        """Today's prices. Unlike the features, they may change during a study."""
        if self.roles.cost is None:
            return None
        name = self.source.column(self.roles.cost, "the prices")
        return typed_table(self.source, {name: "number"}).numbers[:, 0]

    def row_name(self, position: int) -> str:
        """Name a row as sheets do and, for a file, as its spreadsheet program does."""
        also = [] if self.ids is None else [f"ID {quoted(self.ids[int(position)])}"]
        also += [f"{self.source.row(position)} of {self.source.name}"] * self.source.is_file
        return f"{POOL_ROW} {position + 1}" + (f" ({', '.join(also)})" if also else "")

    def _check_ids(self) -> None:
        if self.ids is None:
            return
        if self.ids.has_nulls():
            place = self.source.place(self.ids.is_null().arg_true()[0], self.ids.name)
            raise InputError(f"{place}: the ID is blank. Give every row one, or do without --id.")
        if len(again := (~self.ids.is_first_distinct()).arg_true()):
            first, second = np.flatnonzero((self.ids == self.ids[again[0]]).to_numpy())[:2]
            raise InputError(
                f"{self.source.name}: the ID {quoted(self.ids[again[0]])} is in both "
                f"{self.source.row(first)} and {self.source.row(second)}. "
                "Give every row an ID of its own, or delete the repeated row."
            )


def pool_path(folder: Path, record: Record) -> Path:
    """Find the pool, whether the study has moved with it or without it."""
    for path in folder.resolve() / record.pool.path, Path(record.pool.absolute_path):
        if path.is_file():
            return path
    raise InputError(
        f"The study's pool is no longer at {record.pool.absolute_path}. Put it back, or write "
        f'its new place as the pool\'s "path" in {folder / "study.json"}.'
    )


def _resolved(source: Source, roles: Roles) -> Roles:
    """Check the names that the user gave, and spell them as the pool does."""
    targets = [source.find(name) or name.strip() for name in roles.targets]
    if not targets or not all(targets):
        raise InputError("The target has no name. Name what will be measured, such as 'yield'.")
    roles = replace(
        roles,
        targets=targets,
        id=roles.id and source.column(roles.id, "given as the ID"),
        cost=roles.cost and source.column(roles.cost, "given as the price"),
        ignore=[source.column(name, "given to be ignored") for name in roles.ignore],
        text=[source.column(name, "given to be read as text") for name in roles.text],
    )
    taken = {POOL_ROW, WEIGHT, *(name.casefold() for name in (roles.id, roles.cost) if name)}
    for target in targets:
        if target.casefold() in taken:
            raise InputError(
                f"The target cannot be called {quoted(target)}: another column of the sheet "
                "has that name. Give each target a name of its own."
            )
        taken.add(target.casefold())
        others = [name for name in source.frame.columns if name not in (*targets, *roles.ignore)]
        if source.find(target) is None and (close := get_close_matches(target, others, 1, 0.8)):
            source.notes.append(
                f"{source.name} has no column {quoted(target)}, so it is a new target. If "
                f"{quoted(close[0])} was meant, start again: it is now being used as a feature."
            )
    return roles
