"""Gather a study's labels from its pool, its sheets and what Python told it."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fewlabels._api.labels import Class
from fewlabels._core.arrays import BoolArray, FloatArray, IntArray
from fewlabels._core.errors import InputError, listed, quoted, unknown_column
from fewlabels._study.class_cells import ClassNames, are_classes, typed_cells
from fewlabels._study.in_hand import filled_cells
from fewlabels._study.label_cells import pool_labels, sheet_labels
from fewlabels._study.labels import Labels
from fewlabels._study.matching import UNMATCHED, Asked, find_column, match_rows
from fewlabels._study.pool import POOL_ROW, StudyPool
from fewlabels._study.record import Batch, Record
from fewlabels._study.sheets import SHEET_SUFFIXES
from fewlabels._tables.reader import read_table
from fewlabels._tables.source import DecimalMark, Source


@dataclass(frozen=True, eq=False)
class _Column:
    """A target's column in the pool or in a sheet, with each cell's position in the pool."""

    source: Source
    name: str
    positions: IntArray
    is_sheet: bool

    def read(
        self, names: ClassNames | None, record: Record, decimal: DecimalMark | None
    ) -> tuple[FloatArray, BoolArray]:
        if names:
            values, failed = names.read(self.source.frame[self.name], self.is_sheet)
        elif self.is_sheet:
            values, failed = sheet_labels(self.source, self.name, record.dialect.decimal, decimal)
        else:
            values, failed = pool_labels(self.source, self.name, decimal)
        if (orphan := (self.positions == UNMATCHED) & (failed | ~np.isnan(values))).any():
            raise InputError(
                f"{self.source.place(int(orphan.argmax()), self.name)}: this label's row has no "
                f"{POOL_ROW} number, so its place in the pool is unknown. Restore it, or clear "
                "the cell."
            )
        return values, failed


def gather_labels(
    folder: Path, record: Record, pool: StudyPool, decimal: DecimalMark | None
) -> Labels:
    targets, asked = record.roles.targets, Asked(pool, record.asked)
    labels = Labels({t: {} for t in targets}, {t: set() for t in targets}, {*asked.rows.tolist()})
    paths = [path for batch in record.batches for path in sheet_paths(folder, batch)]
    sheets = [read_table(path, landmark=POOL_ROW) for path in paths]
    matched = [(sheet, match_rows(sheet, asked)) for sheet in sheets]
    for target in targets:
        columns = [_Column(sheet, _label_column(sheet, target), at, True) for sheet, at in matched]
        if name := pool.source.find(target):
            cells = filled_cells(pool.cells, name)
            columns.insert(0, _Column(cells, name, cells.positions, False))
        _add_target(labels, target, columns, record, decimal)

    labels.notes += [note for sheet in sheets for note in sheet.notes if "Windows-1252" not in note]
    labels.notes += labels.overruled_failures()
    if copies := sorted(path.name for path in folder.glob("*batch-*") if _is_stray(path, {*paths})):
        labels.notes.append(
            f"Not read: {listed(copies)}. Labels count only in a sheet under its own name, "
            "such as batch-1.csv or batch-1.xlsx."
        )
    return labels


def sheet_paths(folder: Path, batch: Batch) -> list[Path]:
    """The batch's sheet, and any copy that "Save as" made in another format."""
    stem = Path(batch.sheet).stem
    paths = [
        path
        for path in sorted(folder.iterdir())
        if path.stem.lower() == stem and path.suffix.lower() in SHEET_SUFFIXES
    ]
    if not paths:
        raise InputError(
            f"{folder / batch.sheet} is missing, and it may hold labels. Put it back under that "
            f"name. If it is lost, a file with just the header {POOL_ROW},TARGET can stand in."
        )
    return paths


def _is_stray(path: Path, read: set[Path]) -> bool:
    return path not in read and not path.name.startswith((".", "~"))


def _label_column(sheet: Source, target: str) -> str:
    if (name := find_column(sheet, target)) is None:
        raise unknown_column(target, sheet.frame.columns, sheet.name, "for the labels")
    return name


def _add_target(
    labels: Labels, target: str, columns: list[_Column], record: Record, decimal: DecimalMark | None
) -> None:
    told = record.told.get(target, {})
    given = [label for label in told.values() if label is not None]
    names = None
    if record.task != "regression":
        cells: Counter[Class] = Counter()
        for column in columns:
            cells += typed_cells(column.source.frame[column.name])
        if record.task or are_classes(cells, given):
            names = ClassNames.of(target, cells, given)
            labels.classes[target] = names.classes
            labels.notes += names.notes
    for column in columns:
        labels.add(target, column.positions, *column.read(names, record, decimal), column.source)

    if not names and (words := [label for label in given if isinstance(label, str)]):
        raise InputError(
            f"The label {quoted(words[0])} is not a number, as the others for {quoted(target)} "
            "are. Give a number or, if all are classes, the task 'classification'."
        )
    places = {name: place for place, name in enumerate(names.classes if names else ())}
    values = np.array([places.get(label, label) for label in told.values()], dtype=np.float64)  # type: ignore[arg-type]
    labels.add(target, np.array(list(told), dtype=np.int64), values, np.isnan(values), None)
