"""Rows as the page shows them: one at a time, or in the table of all labels."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from fewlabels._labels.labels import ClassTarget, NumberTarget
from fewlabels._report.summary import FitSummary
from fewlabels._study.labelling.worklist import (
    Claim,
    Slot,
    Worklist,
    is_by,
    long_columns,
    shown_cells,
)
from fewlabels._study.pool.study_pool import StudyPool
from fewlabels._tables.formats.pictures import is_picture, picture_path
from fewlabels._tables.text import as_text, cell_text

MOST_COLUMNS = 200

_SUMMARY_LENGTH = 1000

PAGE_ROWS = 500

_Flags = dict[tuple[Slot, str], tuple[str, str]]


class Cards:
    """Keeps the cells that were fetched. Pictures are served only from under ``images``."""

    def __init__(self, images: Path | None) -> None:
        self.images = images and images.resolve()
        self._lock = threading.Lock()
        self._pool: StudyPool | None = None
        self._cells: dict[int, dict[str, str]] = {}
        self._prose: set[str] = set()
        self._width = 0

    def fetch(self, worklist: Worklist, rows: Iterable[int]) -> dict[int, dict[str, str]]:
        """The rows' cells. In a large pool this takes a pass, so ask for many rows at once."""
        with self._lock:
            if (pool := worklist.state.pool) is not self._pool:
                self._pool, self._cells, self._prose = pool, {}, set()
            if missing := sorted(set(rows) - self._cells.keys()):
                frame = shown_cells(pool, np.array(missing))
                self._prose |= {*long_columns(worklist, frame)}
                first = {*frame.columns[:MOST_COLUMNS], *self._prose}
                # A cell that holds a whole vector tells a person nothing.
                kept = (c for c in frame if c.name in first and not c.dtype.is_nested())
                texts = {column.name: as_text(column).fill_null("").to_list() for column in kept}
                self._width = frame.width
                for at, row in enumerate(missing):
                    self._cells[row] = {name: cells[at] for name, cells in texts.items()}
            return self._cells

    def card(self, worklist: Worklist, row: int) -> dict[str, Any]:
        cells = self.fetch(worklist, [row])[row]
        named = [name for name, cell in cells.items() if is_picture(cell)]
        pictures = self.pictures(worklist, row)
        unseen = [cells[name] for name in named if name not in pictures]
        beside = not self.images and any(
            _found(worklist, cell, worklist.pool_folder) for cell in unseen
        )
        prose = [name for name in cells if name in self._prose and name not in named]
        return {
            "name": self.name(worklist, row),
            "pictures": pictures,
            "texts": [(name, cells[name]) for name in prose],
            "cells": [cell for cell in cells.items() if cell[0] not in prose],
            "more": self._width - len(cells),
            "unseen": unseen[:1],
            "images": str(worklist.pool_folder if beside else self.images or ""),
            "offer": beside,
        }

    def name(self, worklist: Worklist, row: int) -> str:
        """What follows the word "row": its ID, or else its number."""
        pool = worklist.state.pool
        if row >= len(pool):
            return str(pool.removed[row - len(pool)].get(pool.roles.id or "") or "(removed)")
        return self.fetch(worklist, [row])[row][pool.ids.column] if pool.ids else str(row + 1)

    def pictures(self, worklist: Worklist, row: int) -> list[str]:
        """The columns whose pictures can be shown."""
        cells = self.fetch(worklist, [row])[row] if row < len(worklist.state.pool) else {}
        return [name for name, cell in cells.items() if _found(worklist, cell, self.images)]

    def summary(self, worklist: Worklist, row: int) -> str:
        if row >= len(worklist.state.pool):
            return "This row has left the pool."
        cells, ids = self.fetch(worklist, [row])[row], worklist.state.pool.ids
        cells = {name: cell for name, cell in cells.items() if not ids or name != ids.column}
        parts = [cell for name, cell in cells.items() if name in self._prose]
        parts += [f"{n} {cell}" for n, cell in cells.items() if cell and n not in self._prose]
        return " · ".join(filter(None, parts))[:_SUMMARY_LENGTH]

    def picture(self, worklist: Worklist, key: int, column: str) -> Path | None:
        """The file that a cell names."""
        positions = worklist.state.stored.positions
        if not 0 <= key < len(positions) or (row := int(positions[key])) < 0:
            return None
        return _found(worklist, self.fetch(worklist, [row])[row].get(column, ""), self.images)


def _found(worklist: Worklist, cell: str, images: Path | None) -> Path | None:
    """A picture's file, from the images' folder or the pool's. No link leads out of the first."""
    for start in (images, worklist.pool_folder) if images and is_picture(cell) else ():
        with suppress(OSError, ValueError, RuntimeError):
            # Merely resolving a Windows share would call the machine that it names.
            if not cell.replace("\\", "/").startswith("//"):
                path = picture_path(cell, start).resolve()
                is_inside = images is not None and path.is_relative_to(images)
                if is_inside and is_picture(path.name) and path.is_file():
                    return path
    return None


def label_table(
    worklist: Worklist,
    cards: Cards,
    summaries: list[FitSummary],
    hidden: set[Slot],
    who: str,
    start: int,
    by_sheet: bool,
) -> dict[str, Any]:
    """The table of all labels. In ``hidden`` slots, this person sees no label but their own."""
    flags = {key: flag for key, flag in _flags(worklist, summaries).items() if key[0] not in hidden}
    first = [] if by_sheet else [slot for slot, _ in flags]
    asked = [slot for batch in worklist.batches for slot in batch]
    in_order = dict.fromkeys([*asked, *map(Slot, worklist.labelled_rows.tolist())])
    places = {slot: place for place, slot in enumerate(in_order)}
    slots = list(dict.fromkeys([*first, *in_order]))
    shown = slots[start : start + PAGE_ROWS]
    cards.fetch(worklist, [slot.row for slot in shown if slot.row < len(worklist.state.pool)])
    rows = [
        {
            "pool_row": slot.row + 1,
            "repeat": slot.repeat,
            "key": worklist.key(slot),
            "place": places.get(slot),
            "name": cards.name(worklist, slot.row),
            "summary": cards.summary(worklist, slot.row),
            "pictures": cards.pictures(worklist, slot.row),
            "labels": [
                _cell(worklist, slot, target, flags, who if slot in hidden else None)
                for target in worklist.targets
            ],
        }
        for slot in shown
    ]
    return {"rows": rows, "start": start, "count": len(slots), "step": PAGE_ROWS}


def _flags(worklist: Worklist, summaries: list[FitSummary]) -> _Flags:
    """Each flag's name and reason, the most pressing first."""
    flags: _Flags = {}
    for target, keys in worklist.labels.conflicts.items():
        flags |= {(Slot.of(key), target): ("conflict", "Choose the label to keep.") for key in keys}
    for each in summaries:
        for row, reason in each.suspects.items():
            for slot in Slot(row), *(s for s in worklist.slots if s.row == row):
                flags.setdefault((slot, each.target), ("suspect", reason))
    for entry in (each for each in worklist.state.stored.standing if each.kind == "opinion"):
        slot, target = worklist.slot(entry), entry.target
        is_compared = worklist.used_classes(target)
        if is_compared and all(entry.label != c.label for c in worklist.claims(slot, target)):
            flags.setdefault((slot, target), ("disputed", ""))
    n_rows = len(worklist.state.pool)
    # A row that has left the pool is listed only for a conflict, which would stop every fit.
    return {
        key: flag for key, flag in flags.items() if key[0].row < n_rows or flag[0] == "conflict"
    }


def _cell(
    worklist: Worklist, slot: Slot, target: str, flags: _Flags, second: str | None
) -> dict[str, Any]:
    """A label typed over it replaces its claims. A ``second`` person sees only their own."""
    entries = [e for e in worklist.entries(slot, target) if second is None or is_by(e, second)]
    opinions = [Claim(cell, e) for e in entries if e.kind == "opinion" for cell in e.cells]
    claims = _claims(
        worklist, target, worklist.claims(slot, target) if second is None else opinions
    )
    flag, reason = flags.get((slot, target), ("", ""))
    # Sources that agree may differ in how many of the replicates they have.
    fullest = max(claims, key=lambda claim: len(claim["labels"]), default={"text": ""})
    return {
        "text": "" if flag == "conflict" else fullest["text"],
        "flag": flag,
        "reason": reason,
        "claims": claims,
        "opinions": _claims(worklist, target, opinions) if second is None else [],
        "remarks": list(dict.fromkeys(entry.remark for entry in entries if entry.remark)),
        "second": second is not None,
    }


def _claims(worklist: Worklist, target: str, claims: list[Claim]) -> list[dict[str, Any]]:
    """One for each entry, with its replicates together."""
    kind = ClassTarget if worklist.task(target) == "classification" else NumberTarget
    found = []
    for entry in {claim.entry.id: claim.entry for claim in claims}.values():
        labels = [c.label for c in claims if c.entry is entry and c.label is not None]
        found.append(
            {
                "id": entry.id,
                "labels": labels,
                "text": "; ".join(map(cell_text, labels)) or kind.failure_mark,
                "source": entry.file or entry.source,
                "who": entry.who,
                "when": entry.when,
                "remark": entry.remark,
            }
        )
    return found
