"""The rows that wait for a label, with their values as a function is given them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from fewlabels._core.arrays import IntArray
from fewlabels._core.randomness import Stream, row_uniforms
from fewlabels._goals.replicates import MOST_MEASUREMENTS
from fewlabels._labels.labels import PER_REPEAT, LabelStatus
from fewlabels._study.pool.study_pool import StudyPool
from fewlabels._study.state import State
from fewlabels._tables.table import is_vector


@dataclass(frozen=True, eq=False)
class Job:
    """One run: a row, and those of its targets that still lack a label."""

    key: int
    targets: list[str]
    values: dict[str, Any]
    repeat: int = 0


def spent(state: State) -> int:
    """How much of a budget the rows that were asked for, and have come back, have used."""
    asked, pending = (
        _units(state, own) for own in (state.stored.asked_slots, state.labels.pending)
    )
    return len({*asked[~np.isin(asked, pending)].tolist()})


def waiting_jobs(state: State, most: int) -> list[Job]:
    """In a shuffled order, so that any first few stand for their batch."""
    slots, labels = state.labels.pending, state.labels.everything
    draws = row_uniforms(state.record.seed, Stream.TIE, _units(state, slots))
    slots = slots[np.argsort(draws, kind="stable")][: np.isin(draws, np.unique(draws)[:most]).sum()]
    due = {
        target: {*own.keys[own.status == LabelStatus.PENDING].tolist()} for target, own in labels.items()
    }
    rows = slots % PER_REPEAT
    each = zip(
        slots.tolist(), state.stored.keys_at(rows).tolist(), _values(state.pool, rows), strict=True
    )
    return [
        Job(key, [t for t in due if slot in due[t]], values, slot // PER_REPEAT)
        for slot, key, values in each
    ]


def room(state: State) -> int:
    """How much more of a budget can be asked for."""
    labeled, closed = state.labels.for_next_batch
    if state.record.replicates and (len(labeled) or len(closed) < len(state.pool)):
        return MOST_MEASUREMENTS
    groups = state.pool.prepared.groups
    barred = np.setdiff1d(state.ruled_out, closed)
    if groups is None:
        return state.labels.n_open - len(barred)
    return len(np.unique(np.delete(groups, np.append(closed, barred))))


def _units(state: State, slots: IntArray) -> IntArray:
    """What a budget counts for each measurement: its group, or else itself."""
    groups = state.pool.prepared.groups
    return slots if groups is None else groups[slots[slots < len(groups)]]


def _values(pool: StudyPool, rows: IntArray) -> list[dict[str, Any]]:
    """Every visible column but the targets. The features are typed as the study has read them."""
    if not len(rows):
        return []
    frame, table = pool.frame(rows), pool.table.take(rows)
    targets = map(pool.source.find, pool.roles.targets)
    frame = frame.drop([name for name in targets if name])
    columns = {cells.name: list(map(_as_json, cells.to_list())) for cells in frame}
    for name, kind in table.kinds.items():
        own = pool.source.column(name)
        if kind == "text":
            columns[own] = table.texts[name].to_list()
        elif not is_vector(frame[own].dtype):
            pairs = zip(table.numeric([name])[:, 0].tolist(), columns[own], strict=True)
            columns[own] = [_typed(kind, number, cell) for number, cell in pairs]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _typed(kind: str, number: float, cell: Any) -> Any:
    if np.isnan(number):
        return None
    if kind == "date":
        moment = datetime(1970, 1, 1) + timedelta(milliseconds=round(number * 86_400_000))
        return moment.isoformat().removesuffix("T00:00:00")
    if kind == "boolean":
        return bool(number)
    return int(cell) if re.fullmatch(r"-?\d{1,100}", str(cell)) else number


def _as_json(cell: Any) -> Any:
    """As JSON can hold it."""
    if isinstance(cell, list):
        return list(map(_as_json, cell))
    if isinstance(cell, float):
        return cell if np.isfinite(cell) else None
    return cell if isinstance(cell, str | int | None) else str(cell)
