"""Check what each run gives back, store it at once, and list the runs in runs.csv."""

from __future__ import annotations

import re
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from fewlabels._core.atomic import write_atomically
from fewlabels._core.errors import InputError, listed, quoted
from fewlabels._core.row_names import POOL_ROW
from fewlabels._core.study_files import RUNS
from fewlabels._labels.given import as_limit, given_column
from fewlabels._labels.parser import parse_labels
from fewlabels._labels.targets import Task
from fewlabels._storage.store import Store
from fewlabels._storage.study_record import RUN, Entry
from fewlabels._study.running.command import Failure
from fewlabels._study.running.jobs import Job
from fewlabels._study.state import State
from fewlabels._tables.parsing.text import as_text, cell_text
from fewlabels._tables.writing import csv_bytes, distinct_frame

# Fewer runs may well agree by chance.
LEAST_ALIKE = 3


class Recorder:
    """It may be called from several threads. Nothing that it stores can stop a later fit."""

    def __init__(self, state: State, store: Store) -> None:
        self._store, self._record, self._lock = store, state.record, threading.Lock()
        self._tasks: dict[str, Task | None] = {}
        # Words are classes, unless a number turns up and shows them to have been complaints.
        self._words: dict[str, list[Entry]] = {}
        # The targets that have no label yet.
        self.unanswered = {t for t, own in state.labels.everything.items() if not len(own.measured)}
        for target, labels in state.labels.everything.items():
            own = entries_of_runs(state) if labels.target.task != "regression" else []
            words = [e for e in own if e.target == target and isinstance(e.label, str | bool)]
            n_measured = len(labels.measured)
            known = labels.target.task if n_measured and n_measured != len(words) else None
            self._tasks[target] = state.record.tasks.get(target) or known
            self._words[target] = words

    def keep(self, job: Job, result: Any) -> list[Entry]:
        """``result`` may be a ``Failure``."""
        with self._lock:
            entries = []
            for target in job.targets:
                try:
                    label, remark = self._label(self._part(result, target), target), ""
                except Failure as failure:
                    label, remark = None, str(failure).encode(errors="replace").decode()
                is_class = self._tasks[target] == "classification"
                fields = {"label": label, "remark": remark, "is_class": is_class, "source": RUN}
                entries.append(Entry(key=job.key, repeat=job.repeat, target=target, **fields))
            self.unanswered -= {entry.target for entry in entries if entry.label is not None}
            complaints = self._complaints(entries)
            self._store.append(lambda _: [*entries, *complaints])
        return entries

    def only_word(self, least: int) -> str | None:
        """The word that ``least`` runs or more have all given, where it may not be a class."""
        with self._lock:
            for target, words in self._words.items():
                is_same = len(words) >= least and len({each.label for each in words}) == 1
                if is_same and not self._tasks[target] and isinstance(words[0].label, str):
                    return words[0].label
        return None

    def _part(self, result: Any, target: str) -> Any:
        targets = self._record.roles.targets
        if isinstance(result, Failure):
            raise result
        if isinstance(result, Mapping):
            if target not in result:
                raise Failure(f"It gave {listed(result) or 'nothing'}, and no {quoted(target)}.")
            result = result[target]
        elif len(targets) > 1:
            if not isinstance(_plain(result), list | tuple) or len(result) != len(targets):
                raise Failure(
                    f"It gave {quoted(result)}, and the targets are {listed(targets)}. Give their "
                    "labels by name, in a dict or a JSON object."
                )
            result = _plain(result)[targets.index(target)]
        return _plain(result)

    def _label(self, value: Any, target: str) -> Any:
        task = self._tasks[target]
        if isinstance(value, str) and task != "classification":
            if as_limit(value)[0] or _is_number(value):
                task = "regression"
            elif re.search(r"(?<!\w)\d", value):
                raise Failure(
                    f"It gave {quoted(value)}, which is not just a number. Give the label alone, "
                    "on the last line. If it is a class, give the task 'classification'."
                )
        try:
            column = given_column(np.zeros(1, np.int64), [value], "Its label", "run")
            labels = parse_labels([column], task).as_given(0)
        except (InputError, TypeError, ValueError):
            labels = []
        if not labels:
            raise Failure(f"It gave {quoted(value)}, which cannot be a label of {quoted(target)}.")
        return labels if len(labels) > 1 else labels[0]

    def _complaints(self, entries: list[Entry]) -> list[Entry]:
        """Failures to replace the words so far, for any target that gets its first number."""
        found = []
        for entry in entries:
            if entry.label is None or self._tasks[entry.target]:
                continue
            words, label = self._words[entry.target], entry.cells[0]
            if isinstance(label, bool) or (isinstance(label, str) and not as_limit(label)[0]):
                words.append(entry)
            else:
                self._tasks[entry.target] = "regression"
                remark = "It gave {}, where other runs give numbers.".format
                # One word from the start was the program's fault, so its rows are run again.
                is_mended = len(words) >= LEAST_ALIKE and len({each.label for each in words}) == 1
                kind = "note" if is_mended else "label"
                found += [e.withdrawn(kind=kind, remark=remark(quoted(e.label))) for e in words]
        return found


def entries_of_runs(state: State) -> list[Entry]:
    """The labels and failures that runs have given, and that still stand."""
    return [e for e in state.stored.standing if e.source == RUN and e.kind == "label"]


def reopen(store: Store, failures: list[Entry]) -> None:
    """Let these rows wait for a label again. Their messages stay in the history."""
    store.append(lambda _: [entry.withdrawn(kind="note") for entry in failures])


def _plain(value: Any) -> Any:
    """NumPy's and torch's numbers as Python's."""
    return value.tolist() if hasattr(value, "tolist") else value


def _is_number(text: str) -> bool:
    with suppress(ValueError):
        return float(text) is not None
    return False


def write_runs(state: State) -> None:
    """Oldest first, with a line for each measurement of a row in the pool. It is never read."""
    pool, targets = state.pool, state.record.roles.targets
    runs: dict[tuple[int, int], list[Entry]] = {}
    for entry in entries_of_runs(state):
        if (row := int(state.stored.positions[entry.key])) >= 0:
            runs.setdefault((row, entry.repeat), []).append(entry)
    if not runs:
        return
    rows, own = np.array([row for row, _ in runs]), set(map(pool.source.find, targets))
    columns = [pl.Series(POOL_ROW, rows + 1)]
    columns += [_labels(target, list(runs.values())) for target in targets]
    columns += [as_text(cells) for cells in pool.readable(rows) if cells.name not in own]
    remarks = (dict.fromkeys(entry.remark for entry in run) for run in runs.values())
    columns.append(
        pl.Series("failure", [" ".join(each).strip() or None for each in remarks], pl.String)
    )
    write_atomically(state.folder / RUNS, csv_bytes(distinct_frame(columns), state.record.dialect))


def _labels(target: str, runs: list[list[Entry]]) -> pl.Series:
    labels = [next((each.label for each in run if each.target == target), None) for run in runs]
    if all(label is None or type(label) is float for label in labels):
        return pl.Series(target, labels, pl.Float64)
    return pl.Series(
        target, [None if each is None else cell_text(each) for each in labels], pl.String
    )
