"""Gather a study's labels from its pool, its sheets, its journal and what Python told it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from pathlib import Path

import numpy as np

from fewlabels._core.arrays import IntArray, first_where
from fewlabels._core.errors import InputError, listed, unknown_column
from fewlabels._labels.given import GivenColumn
from fewlabels._labels.labels import PER_REPEAT, Labels
from fewlabels._labels.parser import POOL_ROW, Cells, LabelColumn, read_cells, reconcile
from fewlabels._labels.typed import TypedColumn
from fewlabels._storage.journal import JOURNAL, Entry, standing
from fewlabels._storage.study_record import Batch, Record
from fewlabels._study.journalled import journal_columns, journal_of, without_overruled
from fewlabels._study.pool.pool_labels import kept_column
from fewlabels._study.pool.roles import WEIGHT
from fewlabels._study.repeats import sheet_repeats
from fewlabels._study.sheets.edited_cells import edited_cells
from fewlabels._study.sheets.files import SHEET_SUFFIXES, read_sheet, stray_sheets
from fewlabels._study.sheets.matching import (
    UNMATCHED,
    Asked,
    LabelledPool,
    comparable,
    find_column,
    match_rows,
)
from fewlabels._tables.parsing.numbers import is_missing, read_numbers
from fewlabels._tables.parsing.text import as_text
from fewlabels._tables.source import DecimalMark, Source


@dataclass(frozen=True, eq=False)
class Gathered:
    """Each target's labels, and all that reading them gave cause to say.

    Attributes
    ----------
    held_out : ndarray
        The rows of the checks. Their labels are in ``everything``, and not in ``targets``.
    removed, set_aside : ndarray
        The rows that have left the pool, and those of them that are only in ``everything``.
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
    removed: IntArray
    set_aside: IntArray
    journal: list[Entry]
    cells: dict[str, Cells]
    conflicts: dict[str, dict[int, str]]

    @cached_property
    def targets(self) -> dict[str, Labels]:
        """The labels that fits and selections may use."""
        apart = np.union1d(self.held_out, self.set_aside)
        return self._part(apart, is_kept=False) if len(apart) else self.everything

    @cached_property
    def checks(self) -> dict[str, Labels]:
        return self._part(np.setdiff1d(self.held_out, self.removed), is_kept=True)

    def for_next_batch(self, asked: IntArray) -> tuple[IntArray, IntArray]:
        """The rows that have labels or soon will, and all those not to ask for.

        A row of the pool with only some of the targets may still be asked for the others.
        """
        each = self.targets.values()
        settled = reduce(np.intersect1d, (np.setdiff1d(own.rows, own.pending) for own in each))
        lost = reduce(np.intersect1d, (own.lost for own in each))
        closed = np.union1d(np.setdiff1d(asked, self.removed), settled)
        labeled = np.setdiff1d(closed, np.union1d(lost, self.held_out))
        return labeled, np.union1d(closed, np.setdiff1d(self.removed, self.set_aside))

    def _part(self, rows: IntArray, is_kept: bool) -> dict[str, Labels]:
        each = self.everything.items()
        return {name: own.only(np.isin(own.rows, rows) == is_kept) for name, own in each}


@dataclass(frozen=True, eq=False)
class Sources:
    """Each target's columns in the pool, the sheets and the record, which are slow to read."""

    columns: dict[str, list[LabelColumn]]
    notes: list[str]


def gather_labels(
    folder: Path, record: Record, pool: LabelledPool, decimal: DecimalMark | None
) -> Gathered:
    sources = read_sources(folder, record, pool, decimal)
    gathered = joined(sources, record, journal_of(folder, record))
    for message in (each for own in gathered.conflicts.values() for each in own.values()):
        choice = f" To choose between them, run: fewlabels label {folder}"
        raise InputError(message + choice * (JOURNAL in message))
    return gathered


def joined(sources: Sources, record: Record, journal: list[Entry]) -> Gathered:
    journal, targets, cells = standing(journal), {}, {}
    awaited = record.asked_keys[record.asked_keys % PER_REPEAT < record.pool.fingerprint.n_rows]
    conflicts: dict[str, dict[int, str]] = {target: {} for target in sources.columns}
    for target, columns in sources.columns.items():
        own = [entry for entry in journal if entry.target == target]
        has_classes = any(entry.is_class and entry.kind == "label" for entry in own)
        task = record.task_of(target) or ("classification" if has_classes else None)
        read = read_cells([*columns, *journal_columns(own)], task, target)
        cells[target] = without_overruled(read, own)
        targets[target] = reconcile(cells[target], awaited, conflicts[target])
    notes = [*(note for labels in targets.values() for note in labels.notes), *sources.notes]
    apart = record.held_out, record.removed_rows, record.set_aside
    return Gathered(targets, notes, *apart, journal, cells, conflicts)


def read_sources(
    folder: Path, record: Record, pool: LabelledPool, decimal: DecimalMark | None
) -> Sources:
    asked = Asked(pool, record)
    paths = {path: batch for batch in record.batches for path in sheet_paths(folder, batch)}
    sheets = [read_sheet(path, record) for path in paths]
    matched = [(s, match_rows(s, b, asked)) for s, b in zip(sheets, paths.values(), strict=True)]
    targets: dict[str, list[LabelColumn]] = {}
    for target in record.roles.targets:
        typed = [own] if (own := pool.label_column(target, decimal)) else []
        typed += [
            replace(
                _sheet_column(sheet, rows, target, record, decimal),
                repeats=sheet_repeats(rows, batch),
            )
            for (sheet, rows), batch in zip(matched, paths.values(), strict=True)
        ]
        targets[target] = [*typed, *_carried(record, target, typed), _told_column(record, target)]

    notes = [note for sheet in sheets for note in sheet.notes]
    for (sheet, rows), batch in zip(matched, paths.values(), strict=True):
        notes += edited_cells(sheet, comparable(rows, batch), asked)
    if copies := stray_sheets(folder, paths):
        notes.append(
            f"Not read: {listed(copies)}. Labels count only in a sheet under its own name, "
            "such as batch-1.csv or batch-1.xlsx."
        )
    return Sources(targets, notes)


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


def _carried(record: Record, target: str, typed: list[TypedColumn]) -> list[TypedColumn]:
    """Labels from an earlier pool cannot be edited any more, so they give way to any other."""
    labels = dict(record.carried.get(target, {}))
    for own in typed if labels else []:
        for row in own.rows[~is_missing(as_text(own.source.frame[own.name]))].tolist():
            labels.pop(row, None)
    labels = {row: each for row, each in labels.items() if row not in record.told.get(target, ())}
    return [kept_column("the earlier pool", target, labels)] if labels else []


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
    told = [(row, 0, own) for row, own in record.told.get(target, {}).items()]
    told += [
        (row, *each) for row, own in record.retold.get(target, {}).items() for each in own.items()
    ]
    cells = [
        (r, n, each) for r, n, own in told for each in (own if isinstance(own, list) else [own])
    ]
    rows, repeats = np.array([each[:2] for each in cells], dtype=np.int64).reshape(-1, 2).T
    return GivenColumn(
        rows,
        [each[2] for each in cells],
        lambda at: f"Study.tell, position {rows[at]}",
        repeats=repeats,
    )
