"""Write a batch's sheet, and match its lines to the pool's rows when it comes back."""

from __future__ import annotations

import os
import re
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import get_args

import numpy as np
import polars as pl

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray, first_where
from fewlabels._core.errors import POOL_ROW, InputError, counted, listed, quoted, unknown_column
from fewlabels._core.randomness import Stream, row_uniforms
from fewlabels._labels.labels import Labels, occurrences
from fewlabels._labels.typed import TypedColumn
from fewlabels._storage.snapshot import Snapshot
from fewlabels._storage.study_record import Batch, Record
from fewlabels._study.pool.roles import WEIGHT
from fewlabels._study.pool.study_pool import StudyPool
from fewlabels._tables.dates import MICROSECONDS_PER_DAY, are_times, read_dates, read_times
from fewlabels._tables.frames import Cell, table_of
from fewlabels._tables.numbers import cast_numbers, is_missing, read_numbers
from fewlabels._tables.reader import read_table
from fewlabels._tables.source import DecimalMark, Reading, Source
from fewlabels._tables.table import Table, unguarded
from fewlabels._tables.text import across, as_text, cell_text, read_booleans
from fewlabels._tables.writing import csv_bytes, distinct_names, xlsx_bytes

SHEET_SUFFIXES = (".csv", ".xlsx", ".tsv", ".txt")

_LIKE_A_SHEET = re.compile(r"batch[\W_]*\d", re.IGNORECASE)
_HEAD_BYTES = 65_536

UNMATCHED = -1

_WITNESSES = 8
_MOST_INQUIRIES = 50

# Summed over the witnesses. Rounding on saving stays well inside the first.
_NEAR = 0.05
_FAR = 0.75

_Gauge = Callable[[slice, Table], FloatArray]

_MOST_COLUMNS = 5

# A number that is shown rounded is no edit, unless it moved by this many standard deviations.
_ROUNDING = 0.05
_MINUTE = 1 / 1440


def sheet_bytes(pool: StudyPool, stored: Snapshot, known: dict[str, Labels]) -> bytes:
    """The last batch's sheet. With several targets, one that a row already has is filled in."""
    record, batch = stored.record, stored.batches[-1]
    rows, asks = stored.asked[stored.span(batch)], stored.asks[stored.span(batch)]
    roles, cells = record.roles, pool.readable(rows)
    columns = [pl.Series(POOL_ROW, rows + 1)]
    columns += [as_text(cells[pool.ids.column]).rename(pool.ids.name)] if pool.ids else []
    firsts = np.where(asks["repeat"] == 0, rows, -1)
    columns += [_label_cells(target, known[target], firsts) for target in roles.targets]
    columns.append(pl.Series(WEIGHT, [float(f"{weight:.6g}") for weight in asks["weight"]]))

    shown = {pool.source.find(name) for name in [*roles.targets, roles.id] if name}
    chosen = pool.table.take(rows)
    numeric = {c.name for c in record.schema if c.kind == "number" and c.role == "value"}
    for column in across(as_text, cells.get_columns()):
        if record.xlsx and column.name in numeric and not are_times(as_text(column).drop_nulls()):
            columns.append(pl.Series(column.name, chosen.numeric([column.name])[:, 0]))
        elif column.name not in shown:
            columns.append(column if column.dtype == pl.String else as_text(column))

    names = sheet_names([column.name for column in columns], roles.targets)
    frame = pl.DataFrame(dict(zip(names, columns, strict=True)))
    if batch.is_check:
        # Pools are often sorted, and the lines that are filled in first must be random rows too.
        frame = frame[shuffled_order(pool, record, rows)]
    return xlsx_bytes(frame, roles.targets) if record.xlsx else csv_bytes(frame, record.dialect)


def shuffled_order(pool: StudyPool, record: Record, rows: IntArray) -> IntArray:
    """A random order for some rows, in which those of a group stay together."""
    groups = pool.prepared.groups if record.roles.group else None
    units = rows if groups is None else groups[rows]
    return row_uniforms(record.seed, Stream.CHECK, units).argsort(kind="stable")


def sheets_in(
    folder: Path, stored: Snapshot
) -> tuple[dict[str, list[os.DirEntry[str]]], list[str]]:
    """Each batch's sheet with any copy that "Save as" made in another format, and notes."""
    sheets, strays = {batch.source: list[os.DirEntry[str]]() for batch in stored.batches}, []
    for file in sorted(os.scandir(folder), key=lambda file: file.name) if folder.is_dir() else ():
        stem, dot, suffix = file.name.lower().rpartition(".")
        if stem in sheets and dot + suffix in SHEET_SUFFIXES:
            sheets[stem].append(file)
        elif not file.name.startswith((".", "~")):
            strays += [file.name] * bool(
                _LIKE_A_SHEET.search(file.name) or _has_weights(Path(file))
            )
    notes = [
        f"Not read: {listed(strays)}. Labels count only in a sheet under its own name, "
        "such as batch-1.csv or batch-1.xlsx."
    ]
    return sheets, notes * bool(strays)


def _has_weights(path: Path) -> bool:
    parts = "xl/sharedStrings.xml", "xl/worksheets/sheet1.xml", "content.xml"
    head = b""
    with suppress(OSError, zipfile.BadZipFile):
        if path.suffix.lower() in (".xlsx", ".xlsm", ".ods"):
            with zipfile.ZipFile(path) as book:
                found = (name for name in parts if name in book.namelist())
                head = b"".join(book.open(name).read(_HEAD_BYTES) for name in found)
        elif path.suffix.lower() in (*SHEET_SUFFIXES, ".xls", "") and path.is_file():
            with path.open("rb") as file:
                head = file.read(_HEAD_BYTES).replace(b"\0", b"")
    return WEIGHT.encode() in head and POOL_ROW.encode() in head


def _label_cells(name: str, labels: Labels, rows: IntArray) -> pl.Series:
    cells = [next(iter(labels.as_given(row)), None) for row in rows.tolist()]
    if labels.target.task == "regression" and not any(isinstance(cell, str) for cell in cells):
        return pl.Series(name, cells, pl.Float64)
    return pl.Series(name, [None if cell is None else cell_text(cell) for cell in cells], pl.String)


def sheet_names(names: list[str], targets: list[str]) -> list[str]:
    """Rename the pool's columns where they clash with the sheet's own, which come first."""
    names, own = list(map(unguarded, names)), [POOL_ROW, WEIGHT, *targets]
    places = [names.index(name) for name in own]
    places += [place for place in range(len(names)) if place not in places]
    renamed = dict(zip(places, distinct_names(names[place] for place in places), strict=True))
    return [renamed[place] for place in range(len(names))]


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


@dataclass(frozen=True, eq=False)
class Asked:
    """The rows that a sheet may hold, with the cells that the store has of them."""

    stored: Snapshot

    @cached_property
    def rows(self) -> IntArray:
        return np.unique(self.stored.asked)

    @cached_property
    def table(self) -> Table:
        kinds = {column.name: column.kind for column in self.stored.record.schema}
        return table_of(self._cells, kinds)

    @cached_property
    def printed(self) -> dict[float, set[int]]:
        """The rows that sheets show at each position. After an update there may be several."""
        rows: dict[float, set[int]] = {}
        for number, row in np.c_[self.stored.asks["printed_row"], self.stored.asked].tolist():
            rows.setdefault(number - 1, set()).add(row)
        return rows

    def today(self, positions: FloatArray, batch: Batch) -> IntArray:
        """The rows at a sheet's positions: its batch's, or else those pasted from another."""
        span = self.stored.span(batch)
        own = dict(
            np.c_[self.stored.asks["printed_row"][span] - 1, self.stored.asked[span]].tolist()
        )
        only = {p: min(rows) for p in positions if len(rows := self.printed.get(p, ())) == 1}
        return np.array([own.get(p, only.get(p, UNMATCHED)) for p in positions], np.int64)

    def comparable(self, rows: IntArray, batch: Batch) -> IntArray:
        """Unmatch the rows that the pool has corrected since, whose lines are bound to differ."""
        corrected = self.stored.rows[self.stored.corrected >= batch.number]
        return np.where(np.isin(rows, corrected), UNMATCHED, rows)

    def number_of(self, row: int) -> int:
        """A row's number in its sheet."""
        return int(self.stored.asks["printed_row"][self.stored.asked == row][0])

    @cached_property
    def by_id(self) -> dict[str, int]:
        name, positions = self.stored.record.roles.id or "", dict[str, int]()
        keys = text_keys(table_of(self._cells, {name: "text"}).texts[name])
        for position, key in zip(self.rows.tolist(), keys, strict=True):
            positions[key] = UNMATCHED if key in positions or not key else position
        return positions

    @cached_property
    def _cells(self) -> list[dict[str, Cell]]:
        return self.stored.cells_at(self.rows)

    def spread(self, name: str) -> float:
        """The standard deviation of a column of numbers."""
        values = self.table.numeric([name])[:, 0].astype(np.float64)
        return float(np.nanstd(values)) if not np.isnan(values).all() else 0.0


def shared_columns(sheet: Source, asked: Asked) -> list[tuple[str, str]]:
    """The pool's feature columns that the sheet still has, each with its name there."""
    names = (name for name in asked.table.kinds if name.casefold() not in (POOL_ROW, WEIGHT))
    return [(name, found) for name in names if (found := find_column(sheet, name))]


def find_column(sheet: Source, name: str) -> str | None:
    """Find a column, also behind the apostrophe that kept its name from being a formula."""
    return sheet.find(name) or sheet.find(f"'{name}")


def match_rows(sheet: Source, batch: Batch, asked: Asked) -> IntArray:
    """Today's position in the pool of each of the sheet's rows, or UNMATCHED."""
    by_id = _by_id(sheet, asked)
    name = sheet.find(POOL_ROW)
    if name is None:
        if by_id is None:
            raise InputError(
                f"{sheet.name} has lost its {POOL_ROW} column, which ties labels to the pool. "
                "Put it back."
            )
        return by_id

    cells = as_text(sheet.frame[name])
    numbers = read_numbers(cells)
    # Of 1.234 and 1234, only one is a row's number.
    point = numbers.values(".")
    positions = np.where(point % 1 == 0, point, numbers.values(",")) - 1
    matched = asked.today(positions, batch)
    known = matched != UNMATCHED
    if (strange := ~known & ~np.isnan(positions)).any():
        row = int(strange.argmax())
        raise InputError(
            f"{sheet.place(row, name)}: {quoted(cells[row])} is not a row that was asked for. "
            "Restore the number. Labels for other rows belong in the pool's target column."
        )

    for other in by_id, _by_values(sheet, positions, asked.comparable(matched, batch), asked):
        if other is not None and (torn := known & (other != UNMATCHED) & (other != matched)).any():
            row = int(torn.argmax())
            raise InputError(
                f"{sheet.name}, {sheet.row(row)}: {POOL_ROW} is {positions[row] + 1:.0f}, but the "
                f"other cells are those of {POOL_ROW} {asked.number_of(other[row])}. Some columns "
                "were probably sorted without the rest. Undo that, and sort whole rows only. If "
                "you changed those cells on purpose, rename their columns."
            )
    return matched if by_id is None else np.where(known, matched, by_id)


def _by_id(sheet: Source, asked: Asked) -> IntArray | None:
    if (own := asked.stored.record.roles.id) is None:
        return None
    name = find_column(sheet, f"{own} (pool)" if own.casefold() in (POOL_ROW, WEIGHT) else own)
    if name is None:
        return None
    keys = text_keys(as_text(sheet.frame[name]))
    return np.array([asked.by_id.get(key, UNMATCHED) for key in keys], dtype=np.int64)


def text_keys(texts: pl.Series) -> list[str]:
    """What is left of texts after a spreadsheet program has taken 007 for 7 and 1E5 for 100000.

    It keeps 15 digits at best, so those that agree in their first 14 are not told apart.
    """
    texts = texts.rename("").fill_null("").str.strip_prefix("'").str.normalize("NFC")
    numbers = read_numbers(texts).values(".").tolist()
    return [
        text.casefold() if np.isnan(number) else f"{number:.13e}"
        for text, number in zip(texts, numbers, strict=True)
    ]


def _by_values(sheet: Source, positions: FloatArray, matched: IntArray, asked: Asked) -> IntArray:
    """Match the lines whose cells are far from their own row's to the asked row that is close."""
    found = np.full(len(matched), UNMATCHED)
    each = (_gauge(sheet, *names, asked) for names in shared_columns(sheet, asked))
    gauges = list(islice(filter(None, each), _WITNESSES))
    if not gauges:
        return found

    own_rows = asked.table.take(asked.rows.searchsorted(matched))
    own = np.sum([gauge(slice(None), own_rows) for gauge in gauges], axis=0)
    foreign = (matched != UNMATCHED) & (own > _FAR)
    displaced, candidates = set(matched[foreign].tolist()), asked.table
    for row in np.flatnonzero(foreign)[:_MOST_INQUIRIES].tolist():
        distances = np.sum([gauge(slice(row, row + 1), candidates) for gauge in gauges], axis=0)
        # One lookalike can be an edit. A sort displaces rows in pairs at least.
        # A line from a sheet of another edition may have the number of one of this sheet's.
        owners = displaced | asked.printed[positions[row]]
        for owner in owners.intersection(asked.rows[distances < _NEAR].tolist()):
            found[row] = owner
    return found


def _gauge(sheet: Source, name: str, in_sheet: str, asked: Asked) -> _Gauge | None:
    """Measure sheet cells against pool cells: in standard deviations, or 1 for another text."""
    cells, kind = as_text(sheet.frame[in_sheet]), asked.table.kinds[name]
    if kind == "text":
        known = cells.is_in(asked.table.texts[name].implode()).fill_null(False).to_numpy()
        texts = cells.to_numpy()
        return lambda rows, table: (
            1.0 * (known[rows] & (texts[rows] != table.texts[name].to_numpy()))
        )
    if kind != "number" or not (scale := asked.spread(name)):
        return None
    numbers = read_numbers(cells)

    def distance(rows: slice, table: Table) -> FloatArray:
        theirs = table.numeric([name])[:, 0]
        gaps = np.fmin(
            abs(numbers.under["."][rows] - theirs), abs(numbers.under[","][rows] - theirs)
        )
        return np.nan_to_num(gaps / scale, posinf=1.0)

    return distance


def edited_cells(sheet: Source, rows: IntArray, asked: Asked) -> list[str]:
    """A note for each column with edits. ``rows`` are the sheet's positions in the pool."""
    known = np.flatnonzero(rows != UNMATCHED)
    sheet, table = sheet.take(known), asked.table.take(asked.rows.searchsorted(rows[known]))
    notes = []
    shared = shared_columns(sheet, asked) if len(known) else []
    for name, in_sheet in _not_plainly_equal(sheet, table, shared):
        cells = as_text(sheet.frame[in_sheet])
        edited = np.flatnonzero(_differ(cells, table, name, asked) & ~is_missing(cells)).tolist()
        if edited:
            others = f" The column differs in {counted(len(edited), 'cell')} in all."
            notes.append(
                f"{sheet.place(edited[0], in_sheet)}: the sheet has {quoted(cells[edited[0]])}, "
                f"which differs from the pool's {shown(table, name, edited[0])}."
                f"{others if len(edited) > 1 else ''} The pool's value is used. If the row was "
                "measured at the sheet's value, type failed as its label."
            )
    hidden = len(notes) - _MOST_COLUMNS
    more = [f"{sheet.name} differs from the pool in {counted(hidden, 'more column')}."]
    return notes[:_MOST_COLUMNS] + (more if hidden > 0 else [])


def _not_plainly_equal(
    sheet: Source, table: Table, shared: list[tuple[str, str]]
) -> list[tuple[str, str]]:
    """One cast clears most columns of numbers, which is far quicker where they are many."""
    numbers = dict(zip(table.numeric_names, table.numbers.T, strict=True))
    for mark in get_args(DecimalMark):
        cast = across(partial(cast_numbers, mark=mark), [sheet.frame[own] for _, own in shared])
        shared = [
            (name, own)
            for (name, own), cells in zip(shared, cast, strict=True)
            if table.kinds[name] != "number" or not np.array_equal(cells.to_numpy(), numbers[name])
        ]
    return shared


def _differ(cells: pl.Series, table: Table, name: str, asked: Asked) -> BoolArray:
    kind = table.kinds[name]
    if kind == "text":
        theirs = table.texts[name]
        differ = cells.ne_missing(theirs).to_numpy(writable=True)
        if differ.any():
            ours, pools = (text_keys(each.filter(differ)) for each in (cells, theirs))
            differ[differ] = np.not_equal(ours, pools)
        return differ
    pool = table.numeric([name])[:, 0].astype(np.float64)
    if kind == "boolean":
        readings = [read_booleans(cells, digits_too=True)]
        agree = readings[0] == pool
    elif kind == "date":
        dates = read_dates(cells)
        readings = [dates.values("dmy"), dates.values("mdy")]
        agree = np.any([(abs(d - pool) <= _MINUTE) | (d == np.floor(pool)) for d in readings], 0)
    else:
        numbers, reach = read_numbers(cells), _ROUNDING * asked.spread(name)
        times = read_times(cells)
        readings = [np.fmin(numbers.values(mark), times) for mark in get_args(DecimalMark)]
        agree = np.any([_rounds(pool, each, reach) for each in readings], 0)
    # A whole column may have been saved in a spelling that is not read, such as WAHR for true.
    is_read = ~np.isnan(readings).all(axis=0) | (agree.mean() > 0.5)
    return ~agree & is_read


def _rounds(exact: FloatArray, shown: FloatArray, reach: float) -> BoolArray:
    gaps = np.abs(shown - exact)
    close = gaps <= 1e-5 * np.abs(exact)
    for at in np.flatnonzero(~close & (gaps <= reach)):
        last_digit = Decimal(repr(float(shown[at]))).normalize().as_tuple().exponent
        close[at] = gaps[at] <= 0.5000001 * 10.0 ** int(last_digit)
    return close


def shown(table: Table, name: str, row: int) -> str:
    if table.kinds[name] == "text":
        return quoted(text) if (text := table.texts[name][row]) else "blank"
    if np.isnan(value := float(table.numeric([name])[row, 0])):
        return "blank"
    if table.kinds[name] == "date":
        return quoted(cell_text(np.datetime64(round(value * MICROSECONDS_PER_DAY), "us").item()))
    return quoted(bool(value) if table.kinds[name] == "boolean" else f"{value:.7g}")
