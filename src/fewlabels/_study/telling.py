"""Add labels that are given from Python to a study's record."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from fewlabels._core.errors import InputError, listed, quoted
from fewlabels._labels.given import declared_task, given_column
from fewlabels._labels.parser import parse_labels
from fewlabels._selection.constraints import as_positions
from fewlabels._storage.study_file import is_text_with_digits
from fewlabels._study.state import State
from fewlabels._tables.matrices import is_frame


def told(state: State, rows: Any, labels: Any) -> tuple[State, list[str]]:
    """The study with these labels, and the earlier ones that are now marked as failed."""
    record, positions = state.record, as_positions(rows, "rows", len(state.pool))
    stored = {target: dict(own) for target, own in record.told.items()}
    class_targets, withdrawn = set(record.class_targets), []
    for target, given in _by_target(labels, record.roles.targets).items():
        column = given_column(positions, given, "labels", "of the rows")
        task = record.task_of(target) or declared_task(given)
        values = parse_labels([column], task).as_given(positions)
        # Stored plainly, these could later pass for numbers.
        if declared_task(given) or any(map(is_text_with_digits, values)):
            class_targets.add(target)
        held = stored.setdefault(target, {})
        for row, label in zip(positions.tolist(), values, strict=True):
            if label is None and held.get(row) is not None:
                withdrawn.append(f"{held[row]!r} ({quoted(target)}, position {row})")
            held[row] = label
    return state.changed(told=stored, class_targets=sorted(class_targets)), withdrawn


def _by_target(labels: Any, targets: list[str]) -> dict[str, Any]:
    if isinstance(labels, Mapping) or is_frame(labels):
        names = list(labels if isinstance(labels, Mapping) else labels.columns)
        columns = {name: labels[name] for name in names}
    elif len(targets) == 1:
        columns = {targets[0]: labels}
    elif np.ndim(labels) == 2 and np.shape(labels)[1] == len(targets):
        columns = dict(zip(targets, np.asarray(labels).T, strict=True))
    else:
        columns = {}
    if not columns or not columns.keys() <= {*targets}:
        raise InputError(
            f"The labels do not match the targets, {listed(targets)}. "
            "Give them by those names, or as one column for each in that order."
        )
    return columns
