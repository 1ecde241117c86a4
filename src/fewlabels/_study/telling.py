"""Add labels that are given from Python to a study's record."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fewlabels._core.arrays import IntArray
from fewlabels._core.errors import InputError, listed, quoted
from fewlabels._labels.given import as_limit, declared_task, given_column
from fewlabels._labels.parser import parse_labels
from fewlabels._selection.constraints import as_positions
from fewlabels._storage.journal import Entry, timestamp, user_name
from fewlabels._storage.study_file import is_text_with_digits
from fewlabels._study.gathering import joined, read_sources
from fewlabels._study.journalled import journal_of
from fewlabels._study.repeats import told_repeats
from fewlabels._study.state import State
from fewlabels._tables.matrices import is_frame


def told(state: State, rows: Any, labels: Any) -> tuple[State, list[Entry], list[str]]:
    """The study with these labels, who gave them and when, and the earlier ones now failed."""
    record, positions = state.record, as_positions(rows, "rows", len(state.pool), repeats=True)
    stored = {target: dict(own) for target, own in record.told.items()}
    again = {t: {row: dict(each) for row, each in own.items()} for t, own in record.retold.items()}
    class_targets, entries, withdrawn = set(record.class_targets), [], []
    stamp = partial(Entry, kind="told", source="Python", who=user_name(), when=timestamp())
    for target, given in _by_target(labels, record.roles.targets).items():
        column = given_column(positions, given, "labels", "of the rows")
        task = record.task_of(target) or declared_task(given)
        repeats = _repeats(state, target, column.rows)
        parsed = parse_labels([replace(column, repeats=repeats)], task)
        by_repeat = {
            n: parsed.take(np.flatnonzero(parsed.repeats == n)) for n in set(repeats.tolist())
        }
        for row, repeat in dict.fromkeys(zip(column.rows.tolist(), repeats.tolist(), strict=True)):
            values, held, key = by_repeat[repeat].as_given(row), stored.setdefault(target, {}), row
            if repeat:
                held, key = again.setdefault(target, {}).setdefault(row, {}), repeat
            if not values and held.get(key) is not None:
                withdrawn.append(f"{held[key]!r} ({quoted(target)}, position {row})")
            held[key] = values if len(values) > 1 else next(iter(values), None)
            entries.append(stamp(row=row, repeat=repeat, target=target, label=held[key]))
            # Stored plainly, these could later pass for numbers.
            if declared_task(given) or any(map(_passes_for_an_amount, values)):
                class_targets.add(target)
    state = state.changed(told=stored, retold=again, class_targets=sorted(class_targets))
    return state, entries, withdrawn


def _repeats(state: State, target: str, rows: IntArray) -> IntArray:
    record = state.record
    if not any(batch.repeats for batch in record.batches):
        return np.zeros(len(rows), dtype=np.int64)
    # Labels that conflict are no obstacle, since this may be the call that corrects them.
    sources = read_sources(state.folder, record, state.pool, state.decimal)
    labels = joined(sources, record, journal_of(state.folder, record)).everything[target]
    return told_repeats(rows, labels)


def _passes_for_an_amount(label: Any) -> bool:
    return is_text_with_digits(label) and not as_limit(label)[0]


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
