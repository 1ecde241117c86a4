"""Gather a study's labels from its pool, its sheets and what Python told it."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray
from fewlabels._core.errors import InputError, listed, quoted, unknown_column
from fewlabels._study.label_cells import pool_labels, sheet_labels
from fewlabels._study.matching import UNMATCHED, find_column, match_rows
from fewlabels._study.pool import POOL_ROW, StudyPool
from fewlabels._study.record import Batch, Record
from fewlabels._study.sheets import SHEET_SUFFIXES
from fewlabels._tables.files import read_file
from fewlabels._tables.source import DecimalMark, Reading, Source


@dataclass(eq=False)
class Labels:
    """By target, every row's label (NaN for none) and whether its measurement failed."""

    values: dict[str, FloatArray]
    failed: dict[str, BoolArray]
    asked: BoolArray
    notes: list[str] = field(default_factory=list)
    _origins: dict[tuple[str, int], tuple[Source | None, int]] = field(default_factory=dict)

    def measured(self, target: str) -> IntArray:
        return np.flatnonzero(~np.isnan(self.values[target]))

    def failures(self, target: str) -> IntArray:
        return np.flatnonzero(self.failed[target] & np.isnan(self.values[target]))

    def pending(self, target: str) -> IntArray:
        return np.flatnonzero(self.asked & ~self.failed[target] & np.isnan(self.values[target]))

    def for_next_batch(self) -> tuple[IntArray, IntArray]:
        """The rows that have labels or soon will, and all those not to ask for.

        A row of the pool with only some of the targets may still be asked for the others.
        """
        has = ~np.isnan(list(self.values.values()))
        failed = np.array(list(self.failed.values())) & ~has
        closed = self.asked | (has | failed).all(axis=0)
        return np.flatnonzero(closed & ~failed.all(axis=0)), np.flatnonzero(closed)

    def overruled_failures(self) -> list[str]:
        """Say where a row is marked as failed in one place and has a label in another."""
        return [
            f"{POOL_ROW} {position + 1} is marked as failed, but its label for {quoted(target)} in "
            f"{_origin(*self._origins[target, position])} is used. To drop it, clear it there."
            for target, values in self.values.items()
            for position in np.flatnonzero(self.failed[target] & ~np.isnan(values)).tolist()
        ]

    def add(
        self,
        target: str,
        positions: IntArray,
        values: FloatArray,
        failed: BoolArray,
        source: Source | None,
    ) -> None:
        """Take labels from a source, or from Python. Two for one row must agree."""
        self.failed[target][positions[failed]] = True
        held = self.values[target]
        for row in np.flatnonzero(~np.isnan(values)).tolist():
            position = int(positions[row])
            if np.isnan(held[position]):
                held[position] = values[row]
                self._origins[target, position] = source, row
            elif not np.isclose(held[position], values[row], rtol=1e-9, atol=0):
                raise InputError(
                    f"{POOL_ROW} {position + 1} has two labels for {quoted(target)}: "
                    f"{held[position]:.12g} in {_origin(*self._origins[target, position])} and "
                    f"{values[row]:.12g} in {_origin(source, row)}. Keep one of them, or put "
                    "the mean of repeated measurements in one place."
                )


def gather_labels(
    folder: Path, record: Record, pool: StudyPool, decimal: DecimalMark | None
) -> Labels:
    targets = record.roles.targets
    labels = Labels(
        {target: np.full(len(pool), np.nan) for target in targets},
        {target: np.zeros(len(pool), dtype=bool) for target in targets},
        np.zeros(len(pool), dtype=bool),
    )
    for batch in record.batches:
        labels.asked[batch.rows] = True
    for target in targets:
        if name := pool.source.find(target):
            labels.add(
                target, np.arange(len(pool)), *pool_labels(pool.source, name, decimal), pool.source
            )
    for batch in record.batches:
        for path in sheet_paths(folder, batch):
            _add_sheet(labels, read_file(path, Reading(), POOL_ROW), pool, record, decimal)
    for target, told in record.told.items():
        values = np.array(list(told.values()), dtype=np.float64)
        labels.add(target, np.array(list(told), dtype=np.int64), values, np.isnan(values), None)

    labels.notes += labels.overruled_failures()

    read = {path for batch in record.batches for path in sheet_paths(folder, batch)}
    if copies := sorted(path.name for path in folder.glob("*batch-*") if _is_stray(path, read)):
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


def _add_sheet(
    labels: Labels, sheet: Source, pool: StudyPool, record: Record, decimal: DecimalMark | None
) -> None:
    positions = match_rows(sheet, pool, np.flatnonzero(labels.asked))
    for target in record.roles.targets:
        name = find_column(sheet, target)
        if name is None:
            raise unknown_column(target, sheet.frame.columns, sheet.name, "for the labels")
        values, failed = sheet_labels(sheet, name, record.dialect.decimal, decimal)
        if (orphan := (positions == UNMATCHED) & (failed | ~np.isnan(values))).any():
            raise InputError(
                f"{sheet.place(int(orphan.argmax()), name)}: this label's row has no {POOL_ROW} "
                "number, so its place in the pool is unknown. Restore it, or clear the cell."
            )
        labels.add(target, positions, values, failed, sheet)
    labels.notes += [note for note in sheet.notes if "Windows-1252" not in note]


def _origin(source: Source | None, row: int) -> str:
    return "Study.tell" if source is None else f"{source.name}, {source.row(row)}"
