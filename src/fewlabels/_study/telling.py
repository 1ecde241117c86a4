"""Turn labels that are given from Python into entries."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fewlabels._core.arrays import IntArray
from fewlabels._core.errors import InputError, listed, quoted
from fewlabels._core.row_names import row_names
from fewlabels._labels.given import as_limit, declared_task, given_column
from fewlabels._labels.labels import LabelStatus
from fewlabels._labels.parser import parse_labels
from fewlabels._labels.targets import Class
from fewlabels._selection.constraints import as_positions
from fewlabels._storage.snapshot import UNKNOWN
from fewlabels._storage.study_record import PYTHON, Entry, timestamp, user_name
from fewlabels._study.sheets.reading import in_turn
from fewlabels._study.state import State
from fewlabels._tables.matrices import is_frame


def told(state: State, rows: Any, labels: Any) -> tuple[State, list[str]]:
    """The study with these labels, and the earlier ones that are now failed."""
    record, positions = state.record, as_positions(rows, "rows", len(state.pool), repeats=True)
    unknown = np.unique(positions[state.stored.keys_at(positions) == UNKNOWN])
    stored, tasks, entries, withdrawn = state.pool.stored_in(state.stored, unknown), {}, [], []
    earlier = {e.slot: e for e in stored.current if e.source == PYTHON}
    stamp = partial(Entry, source=PYTHON, who=user_name(), when=timestamp())
    for target, given in _by_target(labels, record.roles.targets).items():
        column = given_column(positions, given, "labels", "of the rows")
        repeats = _repeats(state, target, column.rows)
        task = record.tasks.get(target) or declared_task(given)
        parsed = parse_labels([replace(column, repeats=repeats)], task)
        said: dict[tuple[int, int], list[Class]] = {}
        for at, slot in enumerate(np.c_[stored.keys_at(parsed.rows), parsed.repeats].tolist()):
            said.setdefault(tuple(slot), []).extend({parsed.as_typed(at)} - {None})  # type: ignore[arg-type]
        for (key, repeat), values in said.items():
            before = earlier.get((key, repeat, target))
            if before and before.label is not None and not values:
                withdrawn.append(
                    f"{before.label!r} ({quoted(target)}, {row_names(stored.rows[key])})"
                )
            label = values if len(values) > 1 else next(iter(values), None)
            replaces = (before.id,) if before else ()
            entries.append(
                stamp(key=key, repeat=repeat, target=target, label=label, replaces=replaces)
            )
            # Stored plainly, these could later pass for numbers.
            if declared_task(given) or any(map(_passes_for_an_amount, values)):
                tasks[target] = "classification"
    stored = stored.with_entries(entries).with_settings(tasks=tasks | record.tasks)
    return state.holding(stored), withdrawn


def _repeats(state: State, target: str, rows: IntArray) -> IntArray:
    """Labels answer what is pending or, where nothing is, correct the latest."""
    due = {}
    for row in np.intersect1d(rows, state.stored.asked[state.stored.asks["repeat"] > 0]).tolist():
        # Labels that conflict are no obstacle, since this may be the call that corrects them.
        labels = state.gathered.everything[target]
        own = labels.take(np.flatnonzero(labels.rows == row))
        latest = sorted(set(own.repeats.tolist()))[-np.count_nonzero(rows == row) :]
        due[row] = own.repeats[own.status == LabelStatus.PENDING].tolist() or latest
    return in_turn(rows, due)


def _passes_for_an_amount(label: Any) -> bool:
    return isinstance(label, str) and any(map(str.isdigit, label)) and not as_limit(label)[0]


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
