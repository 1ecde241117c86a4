"""Run a function or a program on a row, and check and store what it gives back."""

from __future__ import annotations

import json
import locale
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np
import polars as pl

from fewlabels._core.arrays import IntArray
from fewlabels._core.errors import POOL_ROW, InputError, listed, quoted
from fewlabels._core.files import RUNS, write_atomically
from fewlabels._core.randomness import Stream, row_uniforms
from fewlabels._goals.groups_and_repeats import MOST_MEASUREMENTS
from fewlabels._labels.given import as_limit, given_column
from fewlabels._labels.labels import PER_REPEAT, Task
from fewlabels._labels.parser import parse_labels
from fewlabels._storage.store import Store
from fewlabels._storage.study_record import RUN, Entry
from fewlabels._study.pool.study_pool import StudyPool
from fewlabels._study.state import State
from fewlabels._tables.table import is_vector
from fewlabels._tables.text import as_text, cell_text
from fewlabels._tables.writing import csv_bytes, distinct_frame

# Only the end of what a program prints is read, and only the end of that is kept.
_TAIL_BYTES, _KEPT_SIGNS = 1_000_000, 2000
_POLL_SECONDS, _GRACE_SECONDS = 0.1, 2.0
# The statuses after SIGHUP, Ctrl-C or SIGTERM: directly, through a shell, and on Windows.
_TOLD_TO_STOP = -1, -2, -15, 129, 130, 143, 0xC000013A

# Fewer runs may well agree by chance.
LEAST_ALIKE = 3


class Failure(Exception):
    """One run gave no label. The message says why."""


class Terminated(Failure):
    """Something else told the program to stop, as a scheduler does."""


class Abandoned(Exception):
    """A run was cut short, or never began, through no fault of its row."""


class Command:
    """A program to run on rows, several at once. Setting ``stopped`` abandons those under way.

    ``outputs`` has the first two different things that it has printed.
    """

    def __init__(self, words: Sequence[Any], timeout: float | None) -> None:
        self._words, self._timeout = [str(word) for word in words], timeout
        self.stopped, self.outputs = threading.Event(), list[str]()
        if not words:
            raise InputError("There is no command to run. Give the program, then its arguments.")
        if not shutil.which(self._words[0]):
            raise InputError(self._cannot_start("no such program was found"))

    def __call__(self, row: dict[str, Any]) -> Any:
        # A pipe would stay open for as long as any process that the program started.
        with TemporaryFile() as given, TemporaryFile() as out, TemporaryFile() as errors:
            given.write(json.dumps(row).encode() + b"\n")
            given.seek(0)
            try:
                # In a session of its own, Ctrl-C does not reach it and pass for a crash.
                process = subprocess.Popen(
                    self._words,
                    stdin=given,
                    stdout=out,
                    stderr=errors,
                    start_new_session=True,
                    creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
                )
            except OSError as error:
                raise Abandoned(self._cannot_start(error.strerror)) from None
            try:
                ending, is_over = self._ending(process), process.returncode is not None
            finally:
                if process.returncode != 0:
                    _stop(process)
            printed = _tail(out)
            if ending or not printed:
                said = (_tail(errors) or printed)[-_KEPT_SIGNS:]
                kind = Terminated if process.poll() in _TOLD_TO_STOP and is_over else Failure
                raise kind((ending or "It printed no label.") + (said and f" It said: {said}"))
        if len(self.outputs) < 2 and printed not in self.outputs:
            self.outputs.append(printed)
        if "\ufffd" in str(label := _label_in(printed)):
            raise Failure(f"It printed {quoted(label)}, which is not UTF-8. Have it print that.")
        return label

    def _ending(self, process: subprocess.Popen[bytes]) -> str:
        """Wait for it, and say what went wrong, if anything did."""
        start = time.monotonic()
        while process.poll() is None:
            if self.stopped.is_set():
                raise Abandoned
            if self._timeout and time.monotonic() - start > self._timeout:
                return f"It timed out after {self._timeout:g} seconds."
            with suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_SECONDS)
        if (status := process.returncode) < 0:
            return f"It was ended by signal {-status} ({signal.strsignal(-status)})."
        return f"It exited with status {status}." if status else ""

    def _cannot_start(self, cause: object) -> str:
        return (
            f"The command {quoted(self._words[0])} cannot be started: {cause}. No shell is used, "
            "so give the program and each argument as separate words. For a script, name its "
            "interpreter first, or make it executable and give its path, such as ./simulate."
        )


def _stop(process: subprocess.Popen[bytes]) -> None:
    """End it and all that it started, with a moment to tidy up first."""
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGTERM)
            with suppress(subprocess.TimeoutExpired):
                process.wait(_GRACE_SECONDS)
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _tail(file: IO[bytes]) -> str:
    file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
    data = file.read()
    for encoding in "utf-8-sig", locale.getencoding():
        with suppress(UnicodeError):
            return data.decode(encoding).strip()
    return data.decode("utf-8-sig", "replace").strip()


def _label_in(printed: str) -> Any:
    """All of it if that is JSON, and otherwise its last line, so that a program may chatter.

    >>> _label_in("step 1\\nstep 2\\n3.5"), _label_in('{\\n"y": 1\\n}'), _label_in("stable")
    (3.5, {'y': 1}, 'stable')
    """
    last = printed.splitlines()[-1].strip()
    for text in printed, last:
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return last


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
    """The waiting runs, shuffled so that any first few stand for their batch."""
    slots, due = state.labels.pending, state.labels.due
    draws = row_uniforms(state.record.seed, Stream.TIE, _units(state, slots))
    slots = slots[np.argsort(draws, kind="stable")][: np.isin(draws, np.unique(draws)[:most]).sum()]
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
    """The cell as JSON can hold it."""
    if isinstance(cell, list):
        return list(map(_as_json, cell))
    if isinstance(cell, float):
        return cell if np.isfinite(cell) else None
    return cell if isinstance(cell, str | int | None) else str(cell)


class Recorder:
    """Checks and stores runs' results from any thread. Nothing stored can stop a later fit."""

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
        """Store a run's ``result``, which may be a ``Failure``."""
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
