"""The labels that a later batch may go by."""

from __future__ import annotations

from typing import Any

import numpy as np

from fewlabels._api.labels import Target, Task, as_target, check_task
from fewlabels._core.arrays import FloatArray, IntArray

# For each target, its measured rows and their labels.
InHand = list[tuple[IntArray, Target]]


def labels_in_hand(labeled: IntArray, labels: Any, task: Task | None) -> InHand:
    """Check the labels given to ``select``."""
    check_task(task)
    if labels is None:
        return []
    target = as_target(task, (labels, "known_labels", len(labeled), "of labeled"))
    measured = np.flatnonzero(~np.isnan(target.values))
    return [(labeled[measured], target.at(measured))]


def numbers_in_hand(labeled: IntArray, in_hand: InHand) -> FloatArray:
    """A row for each numeric target, in the order of ``labeled``, with NaN for no label."""
    by_row = [
        dict(zip(rows.tolist(), target.values.tolist(), strict=True))
        for rows, target in in_hand
        if target.classes is None
    ]
    return np.array([[labels.get(row, np.nan) for row in labeled.tolist()] for labels in by_row])
