"""A study's pool: its file, split into features, IDs and prices, and read a piece at a time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.errors import InputError, counted, quoted
from fewlabels._core.passes import Part
from fewlabels._core.progress import progress
from fewlabels._features.encoding.columns import Column, treatments
from fewlabels._features.families.family import Family
from fewlabels._features.families.mapped import Mapped
from fewlabels._labels.parser import POOL_ROW
from fewlabels._labels.typed import TypedColumn
from fewlabels._pools.grouping import AS_GROUPS, Grouping
from fewlabels._pools.inputs import mapped_pool
from fewlabels._pools.passes.profile import profiled
from fewlabels._pools.pool import Pool
from fewlabels._pools.prepared import Prepared, check_not_empty
from fewlabels._pools.row_cache import RowCache
from fewlabels._pools.scan import pool_of_pieces
from fewlabels._storage.pool_cache import keep_pool, open_pool, typed_pool
from fewlabels._storage.study_record import Fingerprint, Record, RemovedRow, Roles, RowsAs
from fewlabels._study.pool.embeddings import keep_embeddings
from fewlabels._study.pool.fingerprint import Sums, change_between
from fewlabels._study.pool.ids import Ids
from fewlabels._study.pool.location import pool_path, update_command
from fewlabels._study.pool.own_features import given_columns, given_rows
from fewlabels._study.pool.pool_labels import filled_cells
from fewlabels._study.pool.roles import resolved
from fewlabels._tables.cells import Cell, table_of
from fewlabels._tables.detection.grid import MAX_CELLS
from fewlabels._tables.parsing.blanks import blanked
from fewlabels._tables.parsing.text import cell_text
from fewlabels._tables.pieces import Pieces
from fewlabels._tables.source import DecimalMark, Source
from fewlabels._tables.table import Kind, Table, is_vector

_NO_ROWS = np.empty(0, dtype=np.int64)


class PoolChanged(InputError):
    """``pool`` is the changed one, if it has the size and the columns that it had."""

    pool: StudyPool | None = None


@dataclass(frozen=True, eq=False)
class StudyPool:
    """The pool's ``cells`` as they were typed, and as a ``table`` of feature columns.

    The positions of the ``removed`` rows follow its last.
    """

    cells: Pieces
    roles: Roles
    table: Pool
    feature_sums: Sums
    family: Family
    rows_as: RowsAs
    schema: tuple[Column, ...] | None = None
    removed: Sequence[RemovedRow] = ()
    embedding: str | None = None
    spectrum: str | None = None
    _filled: dict[str, Source] = field(default_factory=dict)

    @classmethod
    def new(
        cls,
        data: Pieces | Source,
        roles: Roles,
        family: Family,
        rows_as: RowsAs = "polars",
        earlier: Mapping[str, Kind | None] | None = None,
        seed: int | None = None,
    ) -> StudyPool:
        """Work out a pool's columns. Those of an ``earlier`` edition keep their names and kinds."""
        cells = _fit_for(family, data if isinstance(data, Pieces) else Pieces.held(data))
        roles = resolved(cells.head, roles)
        apart = {*roles.targets, roles.id, roles.cost, *roles.ignore}
        had = {cells.head.find(name): (name, kind) for name, kind in (earlier or {}).items()}
        kinds: dict[str, Kind | None] = {}
        for column in (name for name in cells.head.frame.columns if name not in apart):
            name, kind = had.get(column, (column, None))
            kinds[name] = "text" if column in roles.text else kind
        check_not_empty(cells.head.name, len(cells), len(kinds))
        pool = cls(cells, roles, *_examined(cells, kinds, _NO_ROWS, seed), family, rows_as)
        if pool.ids:
            pool.ids.check()
        return pool

    @classmethod
    def reopen(
        cls, folder: Path, record: Record, family: Family, executor: Any, as_padded: bool = False
    ) -> StudyPool:
        """Read a study's pool again, and make sure that it is still the same."""
        path, then = pool_path(folder, record), record.pool.fingerprint
        cells = _fit_for(family, open_pool(folder, path, record.pool.reading, executor))
        head = replace(cells.head, is_padded=cells.head.is_padded or as_padded)
        cells = replace(cells, head=head, executor=executor)
        change, pool = None, None
        if len(cells) != then.n_rows:
            change = f"it has {counted(len(cells), 'row')}, and had {then.n_rows:,}"
        elif gone := [name for name in then.columns if cells.head.find(name) is None]:
            change = f"the column {quoted(gone[0])} is gone"
        else:
            kinds = {column.name: column.kind for column in record.schema}
            try:
                read = _examined(cells, kinds, record.named_rows, record.seed)
            except InputError as error:
                change = f"it no longer reads as it did ({error})"
            else:
                pool = cls(
                    cells,
                    record.roles,
                    *read,
                    family,
                    record.rows_as,
                    record.columns,
                    record.removed,
                )
                if not (change := change_between(then, pool.fingerprint, cells.row)):
                    return pool
                # The first release read the text 1.2340 in Parquet as 1.234, like a workbook's.
                if head.separator is None and not head.is_padded and "text" in kinds.values():
                    return cls.reopen(folder, record, family, executor, as_padded=True)
        changed = PoolChanged(
            f"{cells.head.name} has changed since the study began: {change}. Labels could reach "
            "the wrong rows, so restore the file, or go on with it as it is by running: "
            + update_command(folder, path)
        )
        changed.pool = pool
        raise changed

    def keep_parsed(self, folder: Path) -> None:
        """Spare later commands the parsing and the embedding. The folder must exist."""
        keep_pool(self.cells, self.table)
        keep_embeddings(folder, self.table, self.columns if self.embedding else self.schema or ())

    def __len__(self) -> int:
        return len(self.table)

    @property
    def source(self) -> Source:
        """The pool's name, columns and notes. Its frame may have only the first rows."""
        return self.cells.head

    @cached_property
    def kinds(self) -> dict[str, Kind]:
        return self.table.take(_NO_ROWS).kinds

    @cached_property
    def prepared(self) -> Prepared:
        """Its rows, followed by the removed ones that fits use. Those are never to be chosen."""
        name, family, pool, schema = self.source.name, self.family, self.table, self.schema
        if isinstance(family, Mapped):
            rows = given_rows(self.source, self.table.take(np.arange(len(self))), self.rows_as)
            family, schema = family._ready_for(rows), None
            pool = mapped_pool(family, rows, name)[0].on(self.cells.executor)
        elif self._used:
            tail = Part(len(self), len(self._used), partial(table_of, self._used, self.kinds))
            pool = replace(pool, parts=[*pool.parts, tail], profile=None, cache=RowCache())
        pool = self._with_beside(pool, self._used)
        return Prepared.of(
            pool, name, family, schema, None, self._grouping(pool), self.embedding, self.spectrum
        )

    def _grouping(self, pool: Pool) -> Grouping | None:
        grouping = Grouping.of(pool, self.roles.group, AS_GROUPS) if self.roles.group else None
        if grouping is None or grouping.cells is None or not self._used:
            return grouping
        # A removed row may have had no group that the study knows of.
        gone = grouping.cells[len(self) :].fill_null("(removed)")
        return replace(grouping, cells=pl.concat([grouping.cells[: len(self)], gone]))

    @property
    def present(self) -> Pool:
        """The prepared pool without any removed row, which is what there is to predict."""
        return self._with_beside(self.table, []) if self._used else self.prepared.pool

    @cached_property
    def _used(self) -> list[dict[str, Cell]]:
        return [each.cells for each in self.removed if each.is_used]

    def _with_beside(self, pool: Pool, removed: list[dict[str, Cell]]) -> Pool:
        features = () if isinstance(self.family, Mapped) else {*map(self.source.find, self.kinds)}
        beside = [name for name in self.source.frame.columns if name not in features]
        return replace(pool, beside={n: partial(_texts, self.cells, n, removed) for n in beside})

    def cells_at(self, rows: IntArray) -> Table:
        """The feature columns of any rows, removed or not."""
        gone, order = self._split(rows)
        table = self.table.take(rows[rows < len(self)])
        return table.stacked_on(table_of(gone, self.kinds)).take(order) if gone else table

    def ids_at(self, rows: IntArray) -> pl.Series | None:
        if self.ids is None:
            return None
        (gone, order), name = self._split(rows), self.ids.name
        others = table_of(gone, {name: "text"}).texts[name]
        return pl.concat([self.ids.at(rows[rows < len(self)]), others]).gather(order)

    def _split(self, rows: IntArray) -> tuple[list[dict[str, Cell]], IntArray]:
        """The removed rows' cells, and where each row is once those have been put last."""
        gone = [self.removed[row - len(self)].cells for row in rows[rows >= len(self)]]
        return gone, np.argsort(np.argsort(rows >= len(self), kind="stable"))

    def label_column(self, target: str, decimal: DecimalMark | None) -> TypedColumn | None:
        if (name := self.source.find(target)) is None:
            return None
        if name not in self._filled:
            self._filled[name] = filled_cells(self.cells, name)
        return TypedColumn(self._filled[name], name, self._filled[name].positions, decimal)

    @property
    def columns(self) -> list[Column]:
        """What is done with each feature column."""
        if isinstance(self.family, Mapped):
            return given_columns(self.table.take(_NO_ROWS), self.family)
        return list(self.prepared.features.encoder.columns)

    @cached_property
    def fingerprint(self) -> Fingerprint:
        sums = self.feature_sums.merged(self.ids.sums()) if self.ids else self.feature_sums
        return sums.fingerprint(len(self))

    @property
    def ids(self) -> Ids | None:
        name = self.roles.id
        return None if name is None else Ids(self.cells, self.source.column(name), name)

    @property
    def notes(self) -> list[str]:
        return [*self.source.notes, *self.prepared.notes(self.row_name)]

    @property
    def treatments(self) -> dict[str, str]:
        """What is done with each column, features or not."""
        roles = self.roles
        done = treatments(self.columns)
        done |= dict.fromkeys(roles.ignore, "left out, as asked")
        for name, part in (roles.id, "the ID"), (roles.cost, "the price of a label"):
            done |= {name: part} if name else {}
        return done | dict.fromkeys(roles.targets, "the target")

    def prices(self) -> FloatArray | None:
        """Today's prices. They may change during a study, and removed rows have none."""
        if self.roles.cost is None:
            return None
        name = self.source.column(self.roles.cost, "the prices")
        prices = pool_of_pieces(self.cells, {name: "number"})
        return np.concatenate([*prices.each(_first_column), np.full(len(self._used), np.nan)])

    def frame(self, rows: IntArray) -> pl.DataFrame:
        """These rows' cells. Floats are at hand in the typed rows, which can save a pass."""
        typed, schema = self.table.take(rows), self.source.frame.schema
        columns = {
            name: pl.Series(values, dtype=schema[name])
            for name, values in zip(typed.numeric_names, typed.numbers.T, strict=True)
            if schema.get(name) in (pl.Float32, pl.Float64)
        }
        if others := [name for name in schema if name not in columns]:
            taken = self.cells.take(rows, others)
            columns |= blanked(taken).frame.to_dict()
            columns |= {self.ids.column: taken.frame[self.ids.column]} if self.ids else {}
        return pl.DataFrame({name: columns[name] for name in schema})

    def readable(self, rows: IntArray) -> pl.DataFrame:
        """The same without any vectors or spectrum, which tell a person nothing."""
        frame = self.frame(rows)
        hidden = {cells.name for cells in frame if is_vector(cells.dtype)} - {*self.roles.text}
        hidden |= {
            column.name for column in self.schema or self.columns if column.role == "spectrum"
        }
        return frame[[name for name in frame.columns if name not in hidden]]

    def row_name(self, position: int) -> str:
        """Name a row as sheets do and, for a file, as its spreadsheet program does."""
        ids = self.ids_at(np.array([position]))
        also = [] if ids is None else [f"ID {quoted(ids[0])}"]
        if position >= len(self):
            return " with ".join(["a removed row", *also])
        if any(column.spacing for column in self.schema or ()):
            settings = self.frame(np.array([position])).row(0, named=True)
            also += [f"{name} {cell_text(value)}" for name, value in settings.items()]
        elif self.source.is_file:
            also.append(f"{self.cells.row(position)} of {self.source.name}")
        return f"{POOL_ROW} {position + 1}" + (f" ({', '.join(also)})" if also else "")


def _fit_for(family: Family, cells: Pieces) -> Pieces:
    """A user's own features are given all the rows at once."""
    if not isinstance(family, Mapped) or cells.is_whole:
        return cells
    if len(cells) * cells.head.frame.width > MAX_CELLS:
        raise InputError(
            f"{cells.head.name} has over {MAX_CELLS:,} cells, which is the limit for features of "
            "your own. Save their values as a Parquet file, and make that the pool."
        )
    whole = replace(cells.take(np.arange(len(cells))), notes=cells.head.notes)
    return replace(Pieces.held(whole), executor=cells.executor)


def _examined(
    cells: Pieces, kinds: Mapping[str, Kind | None], rows: IntArray, seed: int | None = None
) -> tuple[Pool, Sums]:
    """One pass gives the profile and the fingerprint, and brings ``rows`` for later."""
    progress(f"Examining {counted(len(cells), 'row')}")
    pool = typed_pool(cells, kinds)
    pool, (sums, table) = profiled(pool, partial(_of_block, len(cells), rows), _merged, seed)
    pool.cache.keep(rows, table)
    return pool, sums


def _of_block(size: int, wanted: IntArray, block: Table, rows: IntArray) -> tuple[Sums, Table]:
    start, end = wanted.searchsorted([rows[0], rows[-1] + 1])
    return Sums.of(block, rows, size), block.take(wanted[start:end] - rows[0])


def _merged(first: tuple[Sums, Table], second: tuple[Sums, Table]) -> tuple[Sums, Table]:
    return first[0].merged(second[0]), first[1].stacked_on(second[1])


def _texts(cells: Pieces, column: str, removed: list[dict[str, Cell]]) -> pl.Series:
    others = table_of(removed, {column: "text"}).texts[column]
    return pl.concat([*Ids(cells, column, column).in_order(), others])


def _first_column(block: Table, _rows: IntArray) -> FloatArray:
    return block.numbers[:, 0].astype(np.float64)
