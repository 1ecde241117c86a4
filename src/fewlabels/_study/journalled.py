"""A study's journal, as columns for the parser of labels."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from msgspec import structs

from fewlabels._core.errors import InputError, counted, quoted
from fewlabels._labels.given import GivenColumn
from fewlabels._labels.labels import Status
from fewlabels._labels.parser import POOL_ROW, Cells
from fewlabels._storage.journal import JOURNAL, Entry, append, read_journal
from fewlabels._storage.study_record import Record


@dataclass(frozen=True, eq=False)
class JournalColumn(GivenColumn):
    """``entries`` has the entry behind each cell."""

    entries: list[Entry] = field(default_factory=list)


def journal_of(folder: Path, record: Record) -> list[Entry]:
    """Every entry, with its row's position in today's pool."""
    entries = [
        structs.replace(each, row=record.position_today(each.edition, each.row))
        for each in read_journal(folder)
    ]
    n_known = record.pool.fingerprint.n_rows + len(record.removed)
    for entry in entries:
        # An update may have come between reading the record and the journal.
        if entry.edition > record.edition:
            raise InputError(f"{folder} has just been updated, or {JOURNAL} is another study's.")
        if entry.target not in record.roles.targets or entry.row >= n_known:
            raise InputError(
                f"{folder / JOURNAL} has a label for {quoted(entry.target)} at position "
                f"{entry.row}, which this study does not have. If the file is another study's, "
                "move it out of the folder."
            )
    return entries


def note_down(folder: Path, record: Record, entries: Sequence[Entry]) -> None:
    """Save entries whose rows are positions in the pool of this ``record``."""
    append(folder, [structs.replace(entry, edition=record.edition) for entry in entries])


def journal_columns(entries: list[Entry]) -> list[JournalColumn]:
    """The labels among one target's standing entries.

    Within a column, a row's numbers would pass for replicates, so its rivals go in further ones.
    """
    seen, ranks = Counter[tuple[int, int]](), dict[int, list[Entry]]()
    for entry in entries:
        if entry.kind == "label":
            ranks.setdefault(seen[entry.row, entry.repeat], []).append(entry)
            seen[entry.row, entry.repeat] += 1
    return [_column(own) for own in ranks.values()]


def _column(entries: list[Entry]) -> JournalColumn:
    behind = [entry for entry in entries for _ in entry.cells]
    rows = np.array([entry.row for entry in behind], dtype=np.int64)
    cells = [cell for entry in entries for cell in entry.cells]
    repeats = np.array([entry.repeat for entry in behind], dtype=np.int64)
    return JournalColumn(
        rows, cells, lambda at: f"{JOURNAL}, {_given(behind[at])}", True, behind, repeats=repeats
    )


def _given(entry: Entry) -> str:
    return f"from {entry.who or 'somebody'} ({entry.source}, {entry.when})"


def without_overruled(cells: Cells, entries: list[Entry]) -> Cells:
    """Blank the labels from other sources that these entries set aside, and say so."""
    labels, gone = cells.labels, dict[int, Entry]()
    for entry in (each for each in entries if each.overrules):
        for at in np.flatnonzero(
            (labels.rows == entry.row) & (labels.repeats == entry.repeat)
        ).tolist():
            is_other = not isinstance(cells.column(at)[0], JournalColumn)
            if (
                is_other
                and (label := cells.labels.as_typed(at)) is not None
                and label in entry.overrules
            ):
                gone[at] = entry
    if not gone:
        return cells
    first, is_gone = min(gone), np.isin(np.arange(len(labels)), list(gone))
    note = (
        f"Target {quoted(cells.name)}: {counted(len(gone), 'label')} overruled in {JOURNAL}. "
        f"For {POOL_ROW} {labels.rows[first] + 1}, {cells.quoted(first)} gives way to the entry "
        f"{_given(gone[first])}."
    )
    blanked = replace(
        labels,
        values=np.where(is_gone, np.nan, labels.values),
        status=np.where(is_gone, Status.PENDING, labels.status),
        notes=(*labels.notes, note),
    )
    return replace(cells, labels=blanked.only(np.ones(len(labels), dtype=bool)))
