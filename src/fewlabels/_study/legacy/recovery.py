"""Find an old study's pool, or do without it: format 1 kept no copy of its rows."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from msgspec import structs

from fewlabels._core.arrays import FloatArray
from fewlabels._core.errors import InputError
from fewlabels._core.study_files import MODEL
from fewlabels._features.encoding.encoder import Encoder
from fewlabels._features.families.family import Linear
from fewlabels._storage.snapshot import Snapshot
from fewlabels._storage.study_record import ROUNDED
from fewlabels._study.folder import pool_path
from fewlabels._study.legacy.formats import PoolLabels
from fewlabels._study.pool.own_features import OWN_FEATURES
from fewlabels._study.pool.row_hashes import agreeing, unchanged_start
from fewlabels._study.pool.study_pool import StudyPool
from fewlabels._study.sheets.files import sheets_in
from fewlabels._study.sheets.matching import UNMATCHED, Asked, find_column, match_rows
from fewlabels._study.sheets.reading import read_sheet
from fewlabels._tables.cells import Cell, row_cells, table_of
from fewlabels._tables.inference.column_types import typed_table
from fewlabels._tables.reader import open_table
from fewlabels._tables.source import Reading
from fewlabels._tables.table import Kind

_MEAN_TOLERANCE = 1e-12
Cells = dict[int, dict[str, Cell]]


def with_its_pool(folder: Path, stored: Snapshot) -> tuple[Snapshot, StudyPool | None]:
    """The pool, if it is as it was. Format 1 read the text 1.2340 in Parquet as 1.234."""
    for is_padded in False, True:
        own = stored.with_settings(pool=structs.replace(stored.record.pool, is_padded=is_padded))
        with suppress(InputError):
            return own, StudyPool.reopen(folder, own, Linear(), None)
    return stored, None


def resaved_start(folder: Path, stored: Snapshot, in_sheets: Cells) -> StudyPool | None:
    """The pool's file, if its first rows are the old ones but for their numbers' last digits.

    Format 1 had only exact digests, so the columns' means must tell.
    """
    record = stored.record
    kinds: dict[str, Kind | None] = {column.name: column.kind for column in record.schema}
    try:
        cells = open_table(pool_path(folder, record), record.pool.reading)
        pool = StudyPool.new(cells, record.roles, Linear(), earlier=kinds)
    except InputError:
        return None
    if len(pool) < record.n_rows or not kinds.items() <= pool.kinds.items():
        return None
    (unchanged, now), then = unchanged_start(pool, record), record.pool.fingerprint
    changed = [name for name, digest in then.columns.items() if now.columns.get(name) != digest]
    start, by_name = pool.table.take(np.arange(record.n_rows)), {c.name: c for c in record.schema}
    for name in changed:
        if not (column := by_name.get(name)) or column.kind == "text":
            return None
        gap = abs(np.nanmean(start.numeric([name]), dtype=np.float64) - column.center)
        is_resaved = gap <= _MEAN_TOLERANCE * (abs(column.center) + column.scale)
        is_sorted = now.sorted_columns[name] == then.sorted_columns[name]
        if column.role != "unused" and (is_sorted or not is_resaved):
            return None
    # Saving touches rows throughout, and an edit that keeps a mean touches a few.
    if changed and unchanged.mean() > 0.75:
        return None
    if not in_sheets:
        has_witness = any(c.role == "value" and c.name not in changed for c in record.schema)
        return pool if has_witness or pool.ids or not len(stored.positions) else None
    ours = table_of([*in_sheets.values()], {name: pool.kinds[name] for name in changed})
    return (
        pool if agreeing(ours, start.take(np.array([*in_sheets])), changed, ROUNDED).all() else None
    )


def cells_in_sheets(folder: Path, stored: Snapshot) -> Cells:
    """Each asked row's cells, in the columns that its sheet still has in a form that is read."""
    record, asked, found = stored.record, Asked(stored), Cells()
    kinds: dict[str, Kind] = {column.name: column.kind for column in record.schema}
    kinds |= {record.roles.id: "text"} if record.roles.id else {}
    defaults = Reading(decimal=record.dialect.decimal, dates=record.pool.reading.dates)
    sheets = sheets_in(folder, stored)[0]
    for batch, file in [(own, file) for own in stored.batches for file in sheets[own.source]]:
        sheet = replace(read_sheet(Path(file), record), defaults=defaults)
        rows = asked.comparable(match_rows(sheet, batch, asked), batch).tolist()
        lines: list[dict[str, Cell]] = [{} for _ in rows]
        for name, kind in kinds.items():
            if own := find_column(sheet, name):
                with suppress(InputError):
                    column = typed_table(sheet, {own: kind})
                    for at, line in enumerate(lines):
                        line[name] = _undefused(row_cells(column, at)[own])
        for row, line in zip(rows, lines, strict=True):
            if row != UNMATCHED and any(cell is not None for cell in line.values()):
                found.setdefault(row, line)
    return found


def rows_in_model(folder: Path, stored: Snapshot) -> tuple[Cells, PoolLabels]:
    """The cells of the rows that were last fitted, and those labels that only the pool had."""
    # It brings every model, which few imports need.
    from fewlabels._api.save_load import load

    record, cells, labels = stored.record, Cells(), PoolLabels()
    if record.features.partition(":")[0] in OWN_FEATURES or not (folder / MODEL).is_file():
        return cells, labels
    loaded, named = load(folder / MODEL), {*stored.rows.tolist()}
    for target, model in (
        loaded if isinstance(loaded, dict) else {record.roles.targets[0]: loaded}
    ).items():
        training, label = model._posterior.training, model._posterior.target.label
        rows = training.rows.tolist()
        cells |= zip(rows, _decoded(training.features.encoder, training.points), strict=True)
        own = zip(rows, map(label, training.labels.tolist()), strict=True)
        labels[target] = {r: v if isinstance(v, bool) else str(v) for r, v in own if r not in named}
    return cells, labels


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
