"""The tasks that go out to another tool and the answers that come back, and both as JSON Lines."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np
import polars as pl
from msgspec import json

from fewlabels._core.errors import POOL_ROW, InputError, listed, quoted
from fewlabels._storage.snapshot import UNKNOWN
from fewlabels._storage.study_record import timestamp
from fewlabels._study.folder import command, shown
from fewlabels._study.labelling.worklist import Slot, Worklist, shown_cells, with_numbers
from fewlabels._study.legacy.formats import key_of_ticket
from fewlabels._tables.source import find_name
from fewlabels._tables.writing import distinct_names

# The study's mark, the row's key, the repeat and the pool_row, so that no label goes astray.
TICKET = "fewlabels_ticket"

_WHO, _WHEN, _REMARK = "labelled_by", "labelled_at", "label_remark"


@dataclass(frozen=True)
class Annotation:
    """One person's answer for one row. ``labels`` holds values by target, as they came.

    ``unread`` names the results that belong to no target.
    """

    place: str
    slot: Slot
    labels: dict[str, list[Any]]
    who: str = ""
    when: str = ""
    remark: str = ""
    is_failed: bool = False
    is_cancelled: bool = False
    is_ground_truth: bool = False
    unread: tuple[str, ...] = ()


def respelt(fields: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """The fields under these ``names``, where they are spelt alike, as a table's columns are."""
    own = {find_name(name, fields): name for name in names if name not in fields}
    return {own.get(key, key): value for key, value in fields.items()}


def pending_tasks(worklist: Worklist) -> tuple[list[dict[str, Any]], pl.DataFrame]:
    """For each row that waits, the fields that name it, and its cells."""
    if not (slots := list(worklist.waiting)):
        raise InputError(
            f"No row of {shown(worklist.state.folder)} waits for a label. Ask for some with: "
            f"{command('more', worklist.state.folder)} --budget N"
        )
    mark = worklist.state.record.mark
    names = [
        {POOL_ROW: s.row + 1, TICKET: f"{mark}-{worklist.key(s)}-{s.repeat}-{s.row + 1}"}
        for s in slots
    ]
    return names, shown_cells(worklist.state.pool, np.array([slot.row for slot in slots]))


def records(cells: pl.DataFrame, n_rows: int) -> list[dict[str, Any]]:
    """The cells by row. A pool of vectors alone shows no column, and such a frame has no rows."""
    return cells.to_dicts() or [{}] * n_rows


def slot_of(worklist: Worklist, fields: Any, place: str) -> Slot:
    """The row that a returned task names. Without a ticket, its number is today's."""
    stored = worklist.state.stored
    if not isinstance(fields, dict) or fields.get(POOL_ROW) is None:
        raise InputError(
            f"{place} has no {POOL_ROW}, which ties a label to the pool. Start from the file that "
            "fewlabels export writes, and keep that field."
        )
    whole = re.fullmatch(r"([1-9]\d{0,11})(\.0)?", str(fields[POOL_ROW]).strip())
    number, repeat = int(whole[1]) if whole else 0, 0
    key = int(stored.keys_at([number - 1])[0]) if number <= stored.record.n_rows else UNKNOWN
    if ticket := str(fields.get(TICKET) or "").strip().lower():
        if not (found := re.fullmatch(r"([0-9a-f]+)-(\d{1,12})-(\d{1,5})(?:-(\d{1,12}))?", ticket)):
            raise InputError(
                f"{place}: the {TICKET} {quoted(ticket)} has been changed. Restore it from the "
                "file that fewlabels export wrote."
            )
        if found[1] != stored.record.mark:
            raise InputError(
                f"{place} was exported from another study, going by its {TICKET}. Import it there."
            )
        key, repeat = int(found[2]) if found[4] == str(number) else UNKNOWN, int(found[3])
        if found[4] is None:
            key = key_of_ticket(worklist.state.folder, int(found[2]), number - 1)
    if stored.takes(key, repeat):
        return Slot(int(stored.rows[key]), repeat)
    raise InputError(
        f"{place}: {POOL_ROW} {quoted(fields[POOL_ROW])} is not a row that was asked for on this "
        "line. Restore the number. Labels for other rows belong in the pool's target column."
    )


def as_values(value: Any) -> list[Any]:
    """A field's values, without blanks."""
    values = value if isinstance(value, list) else [value]
    return [each for each in values if each is not None and str(each).strip()]


def as_time(value: Any, place: str) -> str:
    """A time without a zone is taken for UTC."""
    if not value:
        return ""
    try:
        moment = datetime.fromisoformat(str(value).strip())
        return timestamp(moment if moment.tzinfo else moment.replace(tzinfo=UTC))
    except (ValueError, OverflowError):
        raise InputError(
            f"{place}: {quoted(value)} is not a time. Write it like 2025-03-09T14:30:00Z, or leave "
            "it out."
        ) from None


def json_lines(worklist: Worklist) -> bytes:
    names, cells = pending_tasks(worklist)
    cells = with_numbers(worklist, cells)
    own = [*names[0], *worklist.targets, _WHO, _WHEN, _REMARK]
    cells.columns = distinct_names([*own, *cells.columns])[len(own) :]
    each = zip(names, worklist.waiting.values(), records(cells, len(names)), strict=True)
    lines = [name | dict.fromkeys(targets) | row for name, targets, row in each]
    return json.Encoder().encode_lines(lines)


def line_annotation(worklist: Worklist, line: dict[str, Any], place: str) -> Annotation:
    line = respelt(line, [POOL_ROW, TICKET, *worklist.targets, _WHO, _WHEN, _REMARK])
    slot = slot_of(worklist, line, place)
    if not line.keys() & {*worklist.targets}:
        raise InputError(
            f"{place} has no field for a label. Give it under the target's name: "
            f"{listed(worklist.targets)}."
        )
    labels = {target: as_values(line.get(target)) for target in worklist.targets}
    who, remark = (str(line.get(name) or "").strip() for name in (_WHO, _REMARK))
    return Annotation(place, slot, labels, who, as_time(line.get(_WHEN), place), remark)
