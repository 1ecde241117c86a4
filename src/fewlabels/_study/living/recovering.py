"""Do without the known rows, which the first release did not keep, by sheets, model and digests."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray
from fewlabels._core.errors import InputError
from fewlabels._features.encoding.encoder import Encoder
from fewlabels._features.families.family import Family
from fewlabels._storage.known_rows import PoolLabels
from fewlabels._storage.study_file import OWN_FEATURES
from fewlabels._storage.study_record import Record
from fewlabels._study.folder import MODEL
from fewlabels._study.gathering import sheet_paths
from fewlabels._study.living.remembering import Remembered, named_rows
from fewlabels._study.living.row_keys import agreeing
from fewlabels._study.pool.fingerprint import Sums, block_bounds
from fewlabels._study.pool.study_pool import PoolChanged, StudyPool
from fewlabels._study.sheets.files import read_sheet
from fewlabels._study.sheets.matching import UNMATCHED, Asked, find_column, match_rows
from fewlabels._tables.cells import Cell, only, row_cells, table_of, with_texts
from fewlabels._tables.inference.column_types import typed_table
from fewlabels._tables.source import Reading
from fewlabels._tables.table import Kind, Table

# A spreadsheet program may have saved a sheet with as few as seven digits.
SHEET_TOLERANCE = 1e-6

_MEAN_TOLERANCE = 1e-12


def reopened(folder: Path, record: Record, family: Family, executor: Any) -> StudyPool:
    """The study's pool, which must be the same but for the last digits of its numbers."""
    try:
        return StudyPool.reopen(folder, record, family, executor)
    except PoolChanged as changed:
        if changed.pool and is_only_resaved(folder, record, changed.pool):
            return changed.pool
        raise


def cells_in_sheets(folder: Path, record: Record) -> dict[int, dict[str, Cell]]:
    """Each asked row's cells, in the columns that its sheet still has in a form that is read."""
    kinds: dict[str, Kind] = {column.name: column.kind for column in record.schema}
    kinds |= {record.roles.id: "text"} if record.roles.id else {}
    defaults = Reading(decimal=record.dialect.decimal, dates=record.pool.reading.dates)
    asked, found = Asked(Remembered(record, None), record), dict[int, dict[str, Cell]]()
    for batch in record.batches:
        for path in sheet_paths(folder, batch):
            sheet = replace(read_sheet(path, record), defaults=defaults)
            rows = match_rows(sheet, batch, asked).tolist()
            lines: list[dict[str, Cell]] = [{} for _ in rows]
            for name, kind in kinds.items():
                if own := find_column(sheet, name):
                    with suppress(InputError):
                        column = typed_table(sheet, {own: kind})
                        for at, line in enumerate(lines):
                            line[name] = _undefused(row_cells(column, at)[own])
            for row, line in zip(rows, lines, strict=True):
                is_filled = any(cell is not None for cell in line.values())
                if row != UNMATCHED and row not in batch.corrected and is_filled:
                    found.setdefault(row, line)
    return found


def rows_in_model(folder: Path, record: Record) -> tuple[dict[int, dict[str, Cell]], PoolLabels]:
    """The cells of the rows that were last fitted, and those labels that only the pool had."""
    # It brings every model, which status must not wait for.
    from fewlabels._api.save_load import load

    if record.features.partition(":")[0] in OWN_FEATURES or not (folder / MODEL).is_file():
        return {}, {}
    stored, named = load(folder / MODEL), {*named_rows(folder, record).tolist()}
    models = stored if isinstance(stored, dict) else {record.roles.targets[0]: stored}
    cells: dict[int, dict[str, Cell]] = {}
    labels: PoolLabels = {}
    for target, model in models.items():
        training, label = model._predictor.training, model._predictor.target.label
        rows = training.rows.tolist()
        cells |= zip(rows, _decoded(training.features.encoder, training.points), strict=True)
        own = zip(rows, map(label, training.labels.tolist()), strict=True)
        labels[target] = {r: v if isinstance(v, bool) else str(v) for r, v in own if r not in named}
    # Later releases fit limits as numbers, so only the first one's labels are as they were typed.
    return cells, {} if record.pool.fingerprint.rough else labels


def _decoded(encoder: Encoder, points: FloatArray) -> list[dict[str, Cell]]:
    """Undo the encoding of numbers and categories. A blank comes back as its estimate."""
    rows: list[dict[str, Cell]] = [{} for _ in points]
    for column in encoder.used if encoder.plain_width else []:
        name, own = column.name, points[:, encoder.spans[column.name]]
        if column.role == "value" and column.spacing != "log":
            digits = 12 - int(np.log10(abs(column.center) + column.scale))
            values = (own[:, 0] * column.scale + column.center).round(digits)
            for row, value in zip(rows, values.tolist(), strict=True):
                row[name] = value
        elif column.role == "category":
            levels: list[dict[str, Cell]] = [{name: level} for level in column.levels if level]
            codes = encoder.encode(table_of(levels, encoder.kinds))[:, encoder.spans[name]]
            for at, level in np.argwhere(np.isclose(own[:, None], codes).all(axis=2)):
                rows[at] |= levels[level]
    return rows


def _undefused(cell: Cell) -> Cell:
    is_defused = isinstance(cell, str) and cell.startswith(("'=", "'@", "'+", "'-"))
    return str(cell)[1:] if is_defused else cell


@dataclass(frozen=True, eq=False)
class Start:
    """How a pool's first rows compare with the recorded digests.

    Attributes
    ----------
    unchanged : ndarray of shape (n_recorded_rows,)
        The rows whose block is exactly as it was.
    exact : set of str
        The columns that are.
    resaved : set of str
        Columns of numbers that differ, and yet have the mean that they had.
    """

    unchanged: BoolArray
    exact: set[str]
    resaved: set[str]

    @classmethod
    def of(cls, pool: StudyPool, record: Record) -> Start:
        then = record.pool.fingerprint
        blocks = [*filter(None, pool.table.each(partial(_of_block, record)))]
        now = reduce(Sums.merged, [*(sums for sums, _ in blocks), *_id_sums(pool, record)])
        digests = now.fingerprint(then.n_rows)
        exact = {name for name, old in then.columns.items() if digests.columns.get(name) == old}
        totals, counts = sum(block[1] for block in blocks) + np.zeros((2, len(record.schema)))
        resaved = {
            column.name
            for column, mean in zip(record.schema, totals / np.maximum(counts, 1), strict=True)
            if column.role == "value"
            and digests.sorted_columns.get(column.name) != then.sorted_columns.get(column.name)
            and abs(mean - column.center) <= _MEAN_TOLERANCE * (abs(column.center) + column.scale)
        }
        sizes = np.diff(block_bounds(then.n_rows))
        is_same = [old == new for old, new in zip(then.blocks, digests.blocks, strict=False)]
        unchanged = np.repeat(np.resize(is_same, len(sizes)).astype(bool), sizes)
        return cls(unchanged, exact, resaved)


def _of_block(record: Record, block: Table, rows: IntArray) -> tuple[Sums, FloatArray] | None:
    size = record.pool.fingerprint.n_rows
    if rows[0] >= size:
        return None
    block, rows = block.take(slice(size - rows[0])), rows[: size - rows[0]]
    kinds = {c.name: c.kind for c in record.schema if block.kinds.get(c.name) == c.kind}
    moments = np.zeros((2, len(record.schema)))
    for index, column in enumerate(record.schema):
        if kinds.get(column.name, "text") != "text":
            values = block.numeric([column.name]).astype(np.float64)
            moments[:, index] = np.nansum(values), np.count_nonzero(~np.isnan(values))
    return Sums.of(only(block, kinds), rows, size), moments


def _id_sums(pool: StudyPool, record: Record) -> Iterator[Sums]:
    size, start = record.pool.fingerprint.n_rows, 0
    for ids in pool.ids.in_order() if pool.ids and pool.ids.name == record.roles.id else []:
        if len(ids := ids[: size - start]):
            table = with_texts(table_of([{}] * len(ids), {}), {str(record.roles.id): ids})
            yield Sums.of(table, np.arange(start, start + len(ids)), size)
        start += len(ids)


def is_only_resaved(folder: Path, record: Record, pool: StudyPool) -> bool:
    """Whether a pool differs from digests that are exact only as if its numbers lost digits."""
    if (then := record.pool.fingerprint).rough:
        return False
    start = Start.of(pool, record)
    idle = {c.name for c in record.schema if c.role == "unused" and c.kind == "number"}
    # Saving touches rows throughout, and an edit that keeps a mean touches a few.
    if then.columns.keys() - start.exact - start.resaved - idle or start.unchanged.mean() > 0.75:
        return False
    cells = cells_in_sheets(folder, record)
    if not cells:
        has_witness = any(c.role == "value" and c.name in start.exact for c in record.schema)
        return has_witness or bool(pool.ids) or not len(named_rows(folder, record))
    changed = {n: kind for n, kind in pool.kinds.items() if n not in start.exact}
    ours, theirs = table_of([*cells.values()], changed), pool.table.take(np.array([*cells]))
    return bool(agreeing(ours, theirs, [*changed], SHEET_TOLERANCE).all())
