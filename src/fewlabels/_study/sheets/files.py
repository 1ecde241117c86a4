"""Write a batch's label sheet, and find the sheets in a study's folder."""

import os
import re
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl

from fewlabels._core.arrays import IntArray
from fewlabels._core.errors import listed
from fewlabels._core.randomness import Stream, row_uniforms
from fewlabels._core.row_names import POOL_ROW
from fewlabels._labels.labels import Labels
from fewlabels._storage.snapshot import Snapshot
from fewlabels._storage.study_record import Record
from fewlabels._study.pool.roles import WEIGHT
from fewlabels._study.pool.study_pool import StudyPool
from fewlabels._tables.parsing.batching import across
from fewlabels._tables.parsing.text import as_text, cell_text
from fewlabels._tables.parsing.times import are_times
from fewlabels._tables.table import unguarded
from fewlabels._tables.writing import csv_bytes, distinct_names, xlsx_bytes

SHEET_SUFFIXES = (".csv", ".xlsx", ".tsv", ".txt")

_LIKE_A_SHEET = re.compile(r"batch[\W_]*\d", re.IGNORECASE)
_HEAD_BYTES = 65_536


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
    """By source, each sheet with any copy that "Save as" made in another format, and notes."""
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
