"""Gather a study's labels from its pool, its sheets, its journal and what Python told it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, reduce
from pathlib import Path

import numpy as np

from fewlabels._core.arrays import IntArray, first_where
from fewlabels._core.errors import InputError, listed, unknown_column
from fewlabels._labels.given import GivenColumn
from fewlabels._labels.labels import Labels
from fewlabels._labels.parser import POOL_ROW, Cells, LabelColumn, read_cells, reconcile
from fewlabels._labels.typed import TypedColumn
from fewlabels._storage.journal import JOURNAL, Entry, standing
from fewlabels._storage.study_record import Batch, Record
from fewlabels._study.edited_cells import edited_cells
from fewlabels._study.journalled import journal_columns, journal_of, without_overruled
from fewlabels._study.matching import UNMATCHED, Asked, find_column, match_rows
from fewlabels._study.pool_labels import filled_cells
from fewlabels._study.sheets import SHEET_SUFFIXES
from fewlabels._study.study_pool import WEIGHT, StudyPool
from fewlabels._tables.parsing.numbers import read_numbers
from fewlabels._tables.parsing.text import as_text
from fewlabels._tables.reader import read_table
from fewlabels._tables.source import DecimalMark, Source


@dataclass(frozen=True, eq=False)
class Gathered:
    """Each target's labels, and all that reading them gave cause to say.

    Attributes
    ----------
    held_out : ndarray
        The rows of the checks. Their labels are in ``everything``, and not in ``targets``.
    journal : list of Entry
        The entries that are in force.
    cells : dict
        By target, what every source says, for those who show where labels came from.
    conflicts : dict
        By target and position, a message for each row whose labels differ. It then has none.
    """

    everything: dict[str, Labels]
    notes: list[str]
    held_out: IntArray
    journal: list[Entry]
    cells: dict[str, Cells]
    conflicts: dict[str, dict[int, str]]

    @cached_property
    def targets(self) -> dict[str, Labels]:
        """The labels that fits and selections may use."""
        return self._part(held=False) if len(self.held_out) else self.everything

    @cached_property
    def checks(self) -> dict[str, Labels]:
        return self._part(held=True)

    def for_next_batch(self, asked: IntArray) -> tuple[IntArray, IntArray]:
        """The rows that have labels or soon will, and all those not to ask for.

        A row of the pool with only some of the targets may still be asked for the others.
        """
        each = self.targets.values()
        settled = reduce(np.intersect1d, (np.setdiff1d(own.rows, own.pending) for own in each))
        lost = reduce(np.intersect1d, (own.failed for own in each))
        closed = np.union1d(asked, settled)
        return np.setdiff1d(closed, np.union1d(lost, self.held_out)), closed

    def _part(self, held: bool) -> dict[str, Labels]:
        each = self.everything.items()
        return {name: own.only(np.isin(own.rows, self.held_out) == held) for name, own in each}


@dataclass(frozen=True, eq=False)
class Sources:
    """Each target's columns in the pool, the sheets and the record, which are slow to read."""

    columns: dict[str, list[LabelColumn]]
    notes: list[str]


def gather_labels(
    folder: Path, record: Record, pool: StudyPool, decimal: DecimalMark | None
) -> Gathered:
    sources = read_sources(folder, record, pool, decimal)
    gathered = joined(sources, record, journal_of(folder, record))
    for message in (each for own in gathered.conflicts.values() for each in own.values()):
        choice = f" To choose between them, run: fewlabels label {folder}"
        raise InputError(message + choice * (JOURNAL in message))
    return gathered


def joined(sources: Sources, record: Record, journal: list[Entry]) -> Gathered:
    journal, targets, cells = standing(journal), {}, {}
    conflicts: dict[str, dict[int, str]] = {target: {} for target in sources.columns}
    for target, columns in sources.columns.items():
        own = [entry for entry in journal if entry.target == target]
        has_classes = any(entry.is_class and entry.kind == "label" for entry in own)
        task = record.task_of(target) or ("classification" if has_classes else None)
        read = read_cells([*columns, *journal_columns(own)], task, target)
        cells[target] = without_overruled(read, own)
        targets[target] = reconcile(cells[target], record.asked, conflicts[target])
    notes = [*(note for labels in targets.values() for note in labels.notes), *sources.notes]
    return Gathered(targets, notes, record.held_out, journal, cells, conflicts)


def read_sources(
    folder: Path, record: Record, pool: StudyPool, decimal: DecimalMark | None
) -> Sources:
    asked = Asked(pool, record.asked)
    paths = [path for batch in record.batches for path in _sheet_paths(folder, batch)]
    sheets = [read_table(path, landmark=POOL_ROW) for path in paths]
    matched = [(sheet, match_rows(sheet, asked)) for sheet in sheets]
    targets = {}
    for target in record.roles.targets:
        columns: list[LabelColumn] = []
        if name := pool.source.find(target):
            cells = filled_cells(pool.cells, name)
            columns.append(TypedColumn(cells, name, cells.positions, decimal))
        columns += [_sheet_column(*each, target, record, decimal) for each in matched]
        targets[target] = [*columns, _told_column(record, target)]

    notes = [note for sheet in sheets for note in sheet.notes if "Windows-1252" not in note]
    notes += [note for sheet, rows in matched for note in edited_cells(sheet, rows, asked)]
    if copies := sorted(path.name for path in folder.glob("*batch-*") if _is_stray(path, {*paths})):
        notes.append(
            f"Not read: {listed(copies)}. Labels count only in a sheet under its own name, "
            "such as batch-1.csv or batch-1.xlsx."
        )
    return Sources(targets, notes)


def _sheet_paths(folder: Path, batch: Batch) -> list[Path]:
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


def _sheet_column(
    sheet: Source, rows: IntArray, target: str, record: Record, decimal: DecimalMark | None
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
    return TypedColumn(sheet, name, rows, decimal, marks or {record.dialect.decimal})


def _told_column(record: Record, target: str) -> GivenColumn:
    told = record.told.get(target, {}).items()
    pairs = [(row, each) for row, own in told for each in (own if isinstance(own, list) else [own])]
    rows = np.array([row for row, _ in pairs], dtype=np.int64)
    return GivenColumn(
        rows, [label for _, label in pairs], lambda at: f"Study.tell, position {rows[at]}"
    )
