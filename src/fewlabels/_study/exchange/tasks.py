"""What goes out to another tool, and what comes back, whatever the format."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np
import polars as pl

from fewlabels._core.errors import InputError, quoted
from fewlabels._labels.parser import POOL_ROW
from fewlabels._storage.journal import timestamp
from fewlabels._study.labelling.ledger import Ledger, Slot
from fewlabels._study.labelling.rows import shown_cells
from fewlabels._tables.source import find_name

# It names the study, the edition of its pool and the repeat, so that no label reaches another row.
TICKET = "fewlabels_ticket"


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


def pending_tasks(ledger: Ledger) -> tuple[list[dict[str, Any]], pl.DataFrame]:
    """For each row that waits, the fields that name it, and its cells."""
    if not (slots := list(ledger.waiting)):
        raise InputError(
            f"No row of {ledger.state.folder} waits for a label. Ask for some with: "
            f"fewlabels more {ledger.state.folder} --budget N"
        )
    study = f"{ledger.mark}-{ledger.state.record.edition}"
    names = [{POOL_ROW: slot.row + 1, TICKET: f"{study}-{slot.repeat}"} for slot in slots]
    return names, shown_cells(ledger.state.pool, np.array([slot.row for slot in slots]))


def slot_of(ledger: Ledger, fields: Any, place: str) -> Slot:
    """The row that a returned task names. Without a ticket, its number is today's."""
    record = ledger.state.record
    if not isinstance(fields, dict) or fields.get(POOL_ROW) is None:
        raise InputError(
            f"{place} has no {POOL_ROW}, which ties a label to the pool. Start from the file that "
            "fewlabels export writes, and keep that field."
        )
    ticket = str(fields.get(TICKET) or f"{ledger.mark}-{record.edition}-0")
    if not (found := re.fullmatch(r"([0-9a-f]+)-(\d{1,9})-(\d{1,5})", ticket.strip().lower())):
        raise InputError(
            f"{place}: the {TICKET} {quoted(ticket)} has been changed. Restore it from the file "
            "that fewlabels export wrote."
        )
    mark, edition, repeat = found[1], int(found[2]), int(found[3])
    if mark != ledger.mark or edition > record.edition:
        raise InputError(
            f"{place} was exported from another study, going by its {TICKET}. Import it there."
        )
    if number := re.fullmatch(r"([1-9]\d{0,11})(\.0)?", str(fields[POOL_ROW]).strip()):
        slot = Slot(record.position_today(edition, int(number[1]) - 1), repeat)
        if ledger.takes(slot):
            return slot
    raise InputError(
        f"{place}: {POOL_ROW} {quoted(fields[POOL_ROW])} is not a row that was asked for. Restore "
        "the number. Labels for other rows belong in the pool's target column."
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
