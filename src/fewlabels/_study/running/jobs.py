"""The rows that wait for a label, with their values as a function is given them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from fewlabels._core.arrays import IntArray
from fewlabels._core.randomness import Stream, row_uniforms
from fewlabels._study.state import State
from fewlabels._study.study_pool import StudyPool


@dataclass(frozen=True, eq=False)
class Job:
    """One run: a row, and those of its targets that still lack a label."""

    row: int
    targets: list[str]
    values: dict[str, Any]


def spent(state: State) -> int:
    """How much of a budget the rows that were asked for, and have come back, have used."""
    return len(state.record.asked) - len(_pending(state))


def waiting_jobs(state: State, most: int) -> list[Job]:
    """In a shuffled order, so that any first few stand for their batch."""
    rows, labels = _pending(state), state.labels.everything
    rows = rows[np.argsort(row_uniforms(state.record.seed, Stream.TIE, rows))][:most]
    return [
        Job(row, [target for target, own in labels.items() if row in own.pending], values)
        for row, values in zip(rows.tolist(), _values(state.pool, rows), strict=True)
    ]


def _pending(state: State) -> IntArray:
    return np.unique(np.concatenate([own.pending for own in state.labels.everything.values()]))


def _values(pool: StudyPool, rows: IntArray) -> list[dict[str, Any]]:
    """Every column but the targets. The features are typed as the study has read them."""
    if not len(rows):
        return []
    frame, table = pool.frame(rows), pool.table.take(rows)
    targets = map(pool.source.find, pool.roles.targets)
    frame = frame.drop([name for name in targets if name])
    columns = {cells.name: list(map(_plain, cells.to_list())) for cells in frame}
    for name, kind in table.kinds.items():
        own = pool.source.column(name)
        if kind == "text":
            columns[own] = table.texts[name].to_list()
        elif name in table.numeric_names:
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


def _plain(cell: Any) -> Any:
    """As JSON can hold it."""
    if isinstance(cell, list):
        return list(map(_plain, cell))
    if isinstance(cell, float):
        return cell if np.isfinite(cell) else None
    return cell if isinstance(cell, str | int | None) else str(cell)
