"""Read a batch's returned sheet into a column of labels for each target."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from fewlabels._core.arrays import IntArray, first_where
from fewlabels._core.errors import InputError, unknown_column
from fewlabels._core.row_names import POOL_ROW
from fewlabels._labels.labels import occurrences
from fewlabels._labels.typed import TypedColumn
from fewlabels._storage.study_record import Record
from fewlabels._study.pool.roles import WEIGHT
from fewlabels._study.sheets.matching import UNMATCHED, Asked, edited_cells, find_column, match_rows
from fewlabels._tables.parsing.numbers import read_numbers
from fewlabels._tables.parsing.text import as_text
from fewlabels._tables.reader import read_table
from fewlabels._tables.source import Reading, Source


def read_batch(
    paths: list[Path], source: str, asked: Asked
) -> tuple[list[tuple[str, TypedColumn]], list[str]]:
    """Each target's column in each copy of the sheet, and the notes on them."""
    stored, columns, notes = asked.stored, [], list[str]()
    batch = next(each for each in stored.batches if each.source == source)
    span, due = stored.span(batch), dict[int, list[int]]()
    for row, repeat in zip(
        stored.asked[span].tolist(), stored.asks["repeat"][span].tolist(), strict=True
    ):
        due.setdefault(row, []).append(repeat)
    for sheet in (read_sheet(path, stored.record) for path in paths):
        rows = match_rows(sheet, batch, asked)
        for target in stored.record.roles.targets:
            columns.append(
                (target, _column(sheet, rows, in_turn(rows, due), target, stored.record))
            )
        notes += [*sheet.notes, *edited_cells(sheet, asked.comparable(rows, batch), asked)]
    return columns, notes


def read_sheet(path: Path, record: Record) -> Source:
    """The study's encoding is for sheets that need it: the next one may come back in UTF-8."""
    encoding = None
    if record.sheet_encoding:
        try:
            path.read_bytes().decode()
        except UnicodeError:
            encoding = record.sheet_encoding
    return read_table(path, Reading(encoding=encoding), landmark=POOL_ROW)


def in_turn(rows: IntArray, repeats: dict[int, list[int]]) -> IntArray:
    """A row's labels take its repeats in order. Any further ones are replicates of the last."""
    pairs = zip(rows.tolist(), occurrences(rows).tolist(), strict=True)
    return np.array([repeats.get(row, [0])[: turn + 1][-1] for row, turn in pairs], np.int64)


def _column(
    sheet: Source, rows: IntArray, repeats: IntArray, target: str, record: Record
) -> TypedColumn:
    if (name := find_column(sheet, target)) is None:
        raise unknown_column(target, sheet.frame.columns, sheet.name, "for the labels")
    filled = as_text(sheet.frame[name]).is_not_null().to_numpy()
    if (orphan := first_where(filled & (rows == UNMATCHED))) is not None:
        raise InputError(
            f"{sheet.place(orphan, name)}: this label's row has no {POOL_ROW} number, so its "
            "place in the pool is unknown. Restore it, or clear the cell."
        )
    # The weights show which decimal mark the sheet was saved with.
    weights = sheet.find(WEIGHT)
    marks = read_numbers(as_text(sheet.frame[weights])).shown if weights else set()
    marks = marks or {record.dialect.decimal}
    return TypedColumn(sheet, name, rows, record.sheet_decimal, marks, repeats)
