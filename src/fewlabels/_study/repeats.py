"""Which asking of a row a label answers, in a study that allows replicates."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from fewlabels._core.arrays import IntArray
from fewlabels._labels.labels import Labels, Status, occurrences
from fewlabels._storage.study_record import Batch


def pending_keys(targets: Iterable[Labels]) -> IntArray:
    """The ``measurement_keys`` that await a label for any of the targets."""
    return np.unique(np.concatenate([own.keys[own.status == Status.PENDING] for own in targets]))


def batch_repeats(rows: IntArray, in_hand: IntArray, targets: dict[str, Labels]) -> list[int]:
    """As a new ``Batch`` keeps them. A row in hand goes on from its latest asking."""
    repeats = occurrences(rows)
    for at in np.flatnonzero(np.isin(rows, in_hand)):
        repeats[at] += 1 + max(
            own.repeats[own.rows == rows[at]].max(initial=0) for own in targets.values()
        )
    return list(repeats.tolist()) if repeats.any() else []


def sheet_repeats(rows: IntArray, batch: Batch) -> IntArray | None:
    """For the lines of a batch's sheet, which hold these rows."""
    if not batch.repeats:
        return None
    asked: dict[int, list[int]] = {}
    for row, repeat in zip(batch.rows, batch.repeats, strict=True):
        asked.setdefault(row, []).append(repeat)
    return _in_turn(rows, asked)


def told_repeats(rows: IntArray, labels: Labels) -> IntArray:
    """Labels from Python answer what is pending or, where nothing is, correct the latest."""
    due = {}
    for row in np.intersect1d(rows, labels.rows[labels.repeats > 0]).tolist():
        own = labels.take(np.flatnonzero(labels.rows == row))
        latest = sorted(set(own.repeats.tolist()))[-np.count_nonzero(rows == row) :]
        due[row] = own.repeats[own.status == Status.PENDING].tolist() or latest
    return _in_turn(rows, due)


def _in_turn(rows: IntArray, repeats: dict[int, list[int]]) -> IntArray:
    """A row's labels take its repeats in order. Any further ones are replicates of the last."""
    pairs = zip(rows.tolist(), occurrences(rows).tolist(), strict=True)
    return np.array([repeats.get(row, [0])[: turn + 1][-1] for row, turn in pairs], np.int64)
