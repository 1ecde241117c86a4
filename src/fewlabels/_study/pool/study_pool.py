"""A study's pool: its file, split into features, IDs and prices, and read a piece at a time."""

from __future__ import annotations

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.errors import InputError, condensed, counted, in_pool, quoted
from fewlabels._core.passes import Part
from fewlabels._core.progress import progress
from fewlabels._features.column_encoders import Encoders
from fewlabels._features.columns import Column, treatments
from fewlabels._features.families.family import Family
from fewlabels._features.families.mapped import Mapped
from fewlabels._goals.goal import Aim
from fewlabels._goals.objectives import parts_of
from fewlabels._labels.typed import TypedColumn
from fewlabels._pools.grouping import AS_GROUPS, Grouping
from fewlabels._pools.inputs import mapped_pool, pool_of_pieces
from fewlabels._pools.pool import Pool, RowCache
from fewlabels._pools.prepared import Prepared, check_not_empty
from fewlabels._pools.profile import profiled
from fewlabels._storage.pool_cache import keep_pool, open_pool, typed_pool, with_hidden
from fewlabels._storage.snapshot import RowCells, Snapshot
from fewlabels._storage.study_record import Fingerprint, Roles, RowsAs
from fewlabels._study.folder import command, pool_path, pool_stamp
from fewlabels._study.pool.features import given_columns, given_rows, keep_embeddings
from fewlabels._study.pool.fingerprint import Sums, change_between
from fewlabels._study.pool.roles import Ids, filled_cells, resolved
from fewlabels._tables.formats.header import MAX_CELLS
from fewlabels._tables.frames import Cell, table_of, with_texts
from fewlabels._tables.pieces import Pieces
from fewlabels._tables.source import DecimalMark, Source
from fewlabels._tables.table import Kind, Table, is_vector
from fewlabels._tables.text import as_text, blanked, cell_text

_NO_ROWS = np.empty(0, dtype=np.int64)
_NO_ENCODERS = Encoders()


@dataclass(frozen=True, eq=False)
class StudyPool:
    """The pool's ``cells`` as they were typed, and as a ``table`` of feature columns.

    Attributes
    ----------
    removed : list of dict
        The cells of the rows that have left it. Fits use the first ``n_used``.
    hidden : list of str
        The ignored columns that nothing may show or copy.
    path, stamp
        Its file, and the ``pool_stamp`` from before that was read.
    """

    cells: Pieces
    roles: Roles
    table: Pool
    feature_sums: Sums
    family: Family
    rows_as: RowsAs
    schema: tuple[Column, ...] | None = None
    removed: Sequence[dict[str, Cell]] = ()
    n_used: int = 0
    hidden: Sequence[str] = ()
    path: Path | None = None
    stamp: str = ""
    encoders: Encoders = _NO_ENCODERS
    spectrum: str | None = None

    @classmethod
    def new(
        cls,
        cells: Pieces,
        roles: Roles,
        family: Family,
        rows_as: RowsAs = "polars",
        earlier: Mapping[str, Kind | None] | None = None,
        seed: int | None = None,
        encoders: Encoders = _NO_ENCODERS,
    ) -> StudyPool:
        """Work out a pool's columns. Those of an ``earlier`` pool keep their names and kinds."""
        cells = _fit_for(family, cells)
        roles = resolved(cells.head, roles)
        apart = {*roles.targets, roles.cost, *roles.ignore}
        # A picture's path or a molecule's SMILES both names a row and describes it.
        apart |= {roles.id} if roles.id and not encoders.claims(cells.head, roles.id) else set()
        had = {cells.head.find(name): (name, kind) for name, kind in (earlier or {}).items()}
        kinds: dict[str, Kind | None] = {}
        for column in (name for name in cells.head.frame.columns if name not in apart):
            name, kind = had.get(column, (column, None))
            kinds[name] = "text" if column in roles.text else kind
        check_not_empty(cells.head.name, len(cells), len(kinds))
        pool = cls(cells, roles, *_examined(cells, kinds, _NO_ROWS, seed), family, rows_as)
        if pool.ids:
            pool.ids.check()
        return replace(pool, encoders=encoders)

    def encode_into(self, folder: Path, like: Path | None = None) -> None:
        """Do the encoders' long work first, and keep it in the folder so that it can be resumed."""
        if self.encoders != _NO_ENCODERS and not isinstance(self.family, Mapped):
            profile, group = self.table.profile, self.roles.group
            columns = self.encoders.applied(profile.columns(), profile.sample, len(self), group)
            keep_embeddings(folder, self.table, columns, like)

    @classmethod
    def reopen(cls, folder: Path, stored: Snapshot, family: Family, executor: Any) -> StudyPool:
        """Read a study's pool again, and make sure that it is still the same."""
        record = stored.record
        path, then = pool_path(folder, record), record.pool.fingerprint
        stamp = pool_stamp(path, folder, record.pool.reading)
        cells = open_pool(folder, path, record.pool.reading, executor, record.hidden)
        cells = _fit_for(family, cells.under(record.pool.folder))
        head = replace(cells.head, is_padded=cells.head.is_padded or record.pool.is_padded)
        cells, change = replace(cells, head=head, executor=executor), None
        if len(cells) != then.n_rows:
            change = f"it has {counted(len(cells), 'row')}, and had {then.n_rows:,}"
        elif gone := [name for name in then.columns if cells.head.find(name) is None]:
            change = f"the column {quoted(gone[0])} is gone"
        else:
            kinds = {column.name: column.kind for column in record.schema}
            known = np.sort(stored.positions[stored.positions >= 0])
            try:
                read = _examined(cells, kinds, known, record.seed)
            except InputError as error:
                change = f"it no longer reads as it did ({error})"
            else:
                pool = cls(
                    cells, record.roles, *read, family, record.rows_as, path=path, stamp=stamp
                )
                if not (change := change_between(then, pool.fingerprint, cells.row)):
                    return pool.as_in(stored)
        raise InputError(
            f"{cells.head.name} has changed since the study began: {change}. Labels could reach "
            "the wrong rows, so any that were typed in it since are not stored. Either restore "
            "the file, or go on with it as it is by running: "
            + command("update", folder, path.resolve())
        )

    def as_in(self, stored: Snapshot) -> StudyPool:
        """The pool with a study's columns and its removed rows."""
        pool = replace(self, schema=stored.record.columns, hidden=stored.record.hidden)
        return replace(pool, removed=stored.cells_at(stored.removed), n_used=stored.n_used)

    def stored_in(self, stored: Snapshot, rows: IntArray) -> Snapshot:
        """The snapshot with these rows: their features and, as text, the other visible columns."""
        if not len(rows):
            return stored
        apart = {*map(self.source.find, [*self.kinds, *self.roles.targets, *self.hidden])}
        others = [
            c.name for c in self.source.frame if c.name not in apart and not c.dtype.is_nested()
        ]
        cells = self.cells.take(rows, others).frame if others else pl.DataFrame()
        # The ID goes by the name that the study knows, however the file spells it now.
        names = {self.ids.column: self.ids.name} if self.ids else {}
        texts = {names.get(column.name, column.name): as_text(column) for column in cells}
        return stored.with_cells(rows, RowCells.of_table(with_texts(self.table.take(rows), texts)))

    def as_parquet(self, aim: Aim) -> bytes:
        """A copy of a table in memory, without the hidden columns that the aim does not name."""
        frame = self.source.frame
        hidden = self._hidden_columns - columns_in(aim, frame.columns)
        frame[:, [name for name in frame.columns if name not in hidden]].write_parquet(
            file := io.BytesIO()
        )
        return file.getvalue()

    def keep_parsed(self, folder: Path) -> None:
        """Spare later commands the parsing and the embedding. The folder must exist."""
        keep_pool(self.cells, self.table, list(self.hidden))
        keep_embeddings(folder, self.table, self.schema or self.columns)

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
        """The pool's rows, then the removed ones that fits use. Those are never to be chosen."""
        name, family, pool, schema = self.source.name, self.family, self.table, self.schema
        if isinstance(family, Mapped):
            rows = given_rows(self.source, self.table.take(np.arange(len(self))), self.rows_as)
            family, schema = family._ready_for(rows), None
            pool = mapped_pool(family, rows, name)[0].on(self.cells.executor)
        elif self._used:
            load = partial(table_of, self._used, self.kinds, self.source.folder)
            tail = Part(len(self), len(self._used), load)
            pool = replace(pool, parts=[*pool.parts, tail], profile=None, cache=RowCache())
        pool = self._with_beside(pool, self._used)
        return Prepared.of(
            pool, name, family, schema, None, self._grouping(pool), self.encoders, self.spectrum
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

    @property
    def _hidden_columns(self) -> set[str | None]:
        """The hidden columns, as the file spells them today."""
        return {*map(self.source.find, self.hidden)}

    @property
    def _used(self) -> Sequence[dict[str, Cell]]:
        return self.removed[: self.n_used]

    def _with_beside(self, pool: Pool, removed: Sequence[dict[str, Cell]]) -> Pool:
        features = () if isinstance(self.family, Mapped) else {*map(self.source.find, self.kinds)}
        hidden = self._hidden_columns
        beside = (name for name in self.source.frame.columns if name not in features)
        loaders = {n: partial(_texts, self.cells, n, n in hidden, removed) for n in beside}
        return replace(pool, beside=loaders)

    def label_columns(self, decimal: DecimalMark | None) -> list[tuple[str, TypedColumn]]:
        """The filled cells of each target that the pool has a column for."""
        return [
            (target, TypedColumn(own, own.frame.columns[0], own.positions, decimal))
            for target, own in self._filled.items()
        ]

    @cached_property
    def labels_digest(self) -> str:
        """Changes with any cell of the ``label_columns``."""
        filled = [(t, own.positions.tolist(), own.frame.rows()) for t, own in self._filled.items()]
        return sha256(repr((self.source.name, filled)).encode()).hexdigest()

    @cached_property
    def _filled(self) -> dict[str, Source]:
        names = {target: self.source.find(target) for target in self.roles.targets}
        return {target: filled_cells(self.cells, name) for target, name in names.items() if name}

    @property
    def columns(self) -> list[Column]:
        """What is done with each feature column."""
        if isinstance(self.family, Mapped):
            return given_columns(self.table.take(_NO_ROWS), self.family)
        return list(self.prepared.features.encoder.columns)

    @cached_property
    def fingerprint(self) -> Fingerprint:
        sums = self.feature_sums.merged(self.ids.sums(len(self))) if self.ids else self.feature_sums
        return sums.fingerprint(len(self))

    @property
    def ids(self) -> Ids | None:
        name = self.roles.id
        return None if name is None else Ids(self.cells, self.source.column(name), name)

    @property
    def notes(self) -> list[str]:
        return [*condensed(self.source.notes), *self.prepared.notes(self.row_name)]

    @property
    def treatments(self) -> dict[str, str]:
        """What is done with each column, features or not."""
        roles = self.roles
        done = treatments(self.columns)
        also = f", and {done[roles.id]}" if roles.id in done else ""
        done |= dict.fromkeys(roles.ignore, "left out, as asked")
        for name, part in (roles.id, f"the ID{also}"), (roles.cost, "the price of a label"):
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
        """These rows' visible cells. Floats are at hand in the typed rows, which saves a pass."""
        typed, hidden = self.table.take(rows), self._hidden_columns
        schema = {name: own for name, own in self.source.frame.schema.items() if name not in hidden}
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
        return frame[:, [name for name in frame.columns if name not in hidden]]

    def row_names(self, rows: Sequence[int]) -> str:
        def ids(some: list[int]) -> list[str]:
            assert self.ids
            there = iter(self.ids.at(np.array([row for row in some if row < len(self)], np.int64)))
            gone = (self.removed[row - len(self)] for row in some if row >= len(self))
            return [
                next(there) if r < len(self) else str(next(gone).get(self.ids.name)) for r in some
            ]

        return in_pool(rows, len(self), ids if self.ids else None)

    def row_name(self, row: int) -> str:
        """A row's name. One of ranges is in no table of the user's, so its settings follow."""
        if row >= len(self) or not any(column.spacing for column in self.schema or ()):
            return self.row_names([row])
        settings = self.frame(np.array([row])).row(0, named=True).items()
        return f"{self.row_names([row])} ({', '.join(f'{n} {cell_text(v)}' for n, v in settings)})"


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


def columns_in(aim: Aim, names: Sequence[str]) -> set[str | None]:
    """The names that an aim bounds, compares or draws by."""
    bounded = {parts_of(text, names)[0] for text in aim.require}
    return bounded | {name for name in (*aim.compare, *aim.sized_by) if name in names}


def _texts(
    cells: Pieces, column: str, is_hidden: bool, removed: Sequence[dict[str, Cell]]
) -> pl.Series:
    cells = with_hidden(cells) if is_hidden else cells
    others = table_of(removed, {column: "text"}).texts[column]
    return pl.concat([*Ids(cells, column, column).in_order(), others])


def _first_column(block: Table, _rows: IntArray) -> FloatArray:
    return block.numbers[:, 0].astype(np.float64)
