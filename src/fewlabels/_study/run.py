"""Ask for a batch, run it and store its labels, until the budget or the wanted error is reached."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from numbers import Real
from time import monotonic
from typing import Any

import numpy as np

from fewlabels._core.errors import InputError, counted, quoted
from fewlabels._core.files import RUNS, Busy, holding_lock
from fewlabels._core.progress import advance, as_one_stage, bar_if_watched, progress
from fewlabels._core.threads import awaited
from fewlabels._features.families.family import check_whole
from fewlabels._goals.goal import can_fit
from fewlabels._report.answer import FitRequest
from fewlabels._spectral_sampling.constraints import Size
from fewlabels._storage.snapshot import Snapshot
from fewlabels._storage.study_record import Entry
from fewlabels._study.batches import ask_batch
from fewlabels._study.folder import shown
from fewlabels._study.results import Results, fit_study
from fewlabels._study.session import Session
from fewlabels._study.simulator import (
    LEAST_ALIKE,
    Abandoned,
    Command,
    Failure,
    Job,
    Recorder,
    Terminated,
    entries_of_runs,
    reopen,
    room,
    spent,
    waiting_jobs,
    write_runs,
)
from fewlabels._study.state import State

_MOST_JOBS = 256
# So many failures in a row mean a broken simulator. One that has worked is given twice as many.
_STREAK = 10
# A scheduler signals every process at about the same time, and programs may then end in any way.
_SAME_SIGNAL_SECONDS = 2.0


@dataclass(frozen=True)
class RunOptions:
    """What ``Study.run`` was told."""

    budget: int
    batch: int
    jobs: int
    timeout: float | None
    request: FitRequest
    retry_failed: bool
    keep_going: bool

    def __post_init__(self) -> None:
        check_whole(self.budget, "budget", 1, 10**6)
        check_whole(self.batch, "batch", 1, 10**6)
        check_whole(self.jobs, "number of jobs", 1, _MOST_JOBS)
        if (value := self.timeout) is not None and not (
            isinstance(value, Real) and 0 < float(value) < np.inf
        ):
            raise InputError(f"A timeout of {value!r} cannot be used. Give a number above 0.")


@dataclass(eq=False)
class Outcome:
    """What a run did.

    ``spent`` counts earlier sittings too. There are no ``results`` from too few labels.

    The rows of the ``failures`` are in ``stored``.
    """

    stored: Snapshot
    spent: int = 0
    runs: int = 0
    failures: list[Entry] = field(default_factory=list)
    stopped_by: str = "budget"
    results: Results | None = None

    @property
    def notes(self) -> list[str]:
        notes = [] if self.results else ["The labels are still too few to fit. Raise the budget."]
        if self.stopped_by == "budget" and not self.runs:
            notes.append(
                f"Nothing was run. The budget counts all the study's runs, and {self.spent:,} are "
                "done. Give a larger one."
            )
        if self.failures:
            notes.append(
                f"{counted(len(self.failures), 'run')} failed, and {RUNS} has the messages. "
                f"The first was {_described(self.stored, self.failures[0])}"
            )
        return notes


def as_function(function: Any, options: RunOptions) -> Any:
    """Refuse what cannot be run."""
    if isinstance(function, list | tuple):
        function = Command(function, options.timeout)
    elif not callable(function):
        raise InputError(
            f"{quoted(function)} cannot be run. Give a function of one row's values, or a command "
            'as a list of words, such as ["python", "simulate.py"].'
        )
    elif options.timeout:
        raise InputError(
            "Python cannot stop a function, so only a command can have a timeout. Leave it out, "
            'or give a command, such as ["python", "simulate.py"].'
        )
    return function


def run_study(session: Session, function: Callable[[Any], Any], options: RunOptions) -> Outcome:
    with bar_if_watched(), ExitStack() as stack:
        # Two runs would take the same rows. Other commands may go on meanwhile.
        try:
            stack.enter_context(holding_lock(session.folder / ".run.lock", session.folder, 0))
        except Busy:
            raise InputError(
                f"Another run is working on {shown(session.folder)}. Let it end, or stop it and "
                "give more jobs."
            ) from None
        return _Run(session, function, options).finish()


class _Run:
    """One sitting of ``Study.run``."""

    def __init__(
        self, session: Session, function: Callable[[Any], Any], options: RunOptions
    ) -> None:
        self.session, self.function, self.options = session, function, options
        self.outcome = Outcome(session.store.read())
        self.stopped = function.stopped if isinstance(function, Command) else threading.Event()
        self.lock, self.streak = threading.Lock(), list[list[Entry]]()
        self.cause: Exception | None = None
        self.failed_at: list[tuple[float, Entry]] = []
        self.has_groups = bool(self.outcome.stored.record.roles.group)

    def finish(self) -> Outcome:
        session, options, outcome = self.session, self.options, self.outcome
        state = self._look("Reading the study")
        if options.retry_failed:
            reopen(
                session.store, [entry for entry in entries_of_runs(state) if entry.label is None]
            )
            state = self._look()
        while True:
            outcome.stored, outcome.spent = state.stored, spent(state)
            left = max(options.budget - outcome.spent, 0)
            if jobs := waiting_jobs(state, left) if len(state.labels.pending) else []:
                self._run_all(jobs, Recorder(state, session.store))
                state = self._look()
                continue
            space, request = room(state), options.request
            is_last = not left or not space
            if is_last and not all(len(own.measured) for own in state.labels.everything.values()):
                self._give_up()
            if (is_last or request != FitRequest()) and _can_fit(state):
                with as_one_stage("Fitting"), session.step() as latest:
                    outcome.results = fit_study(session, latest, request)
            is_met = outcome.results and _are_met(request, outcome.results)
            if is_met or is_last:
                outcome.stopped_by = "wanted error" if is_met else "pool" if left else "budget"
                write_runs(state)
                return outcome
            with as_one_stage("Choosing the next rows"):
                size = Size(min(options.batch, left, space))
                state = ask_batch(session, size, is_hurried=True).after

    def _look(self, stage: str = "") -> State:
        with as_one_stage(stage), self.session.step(is_hurried=True) as state:
            return state

    def _run_all(self, jobs: list[Job], recorder: Recorder) -> None:
        done = self.outcome.spent
        if self.has_groups:
            progress(
                f"{counted(len(jobs), 'run')}, after {done:,} of {self.options.budget:,} groups"
            )
        else:
            progress(f"Runs {done + 1:,} to {done + len(jobs):,} of {self.options.budget:,}")
        threads = ThreadPoolExecutor(self.options.jobs)
        try:
            # A function that runs alone stays in this thread, where Ctrl-C can reach it.
            if self.options.jobs == 1 and not isinstance(self.function, Command):
                for job in jobs:
                    self._run_one(job, recorder)
            else:
                for future in [threads.submit(self._run_one, job, recorder) for job in jobs]:
                    awaited(future)
        except BaseException as error:
            self.stopped.set()
            since = monotonic() - _SAME_SIGNAL_SECONDS
            threads.shutdown()
            if isinstance(error, KeyboardInterrupt) and isinstance(self.function, Command):
                reopen(self.session.store, [entry for at, entry in self.failed_at if at > since])
            raise
        threads.shutdown()
        if self.stopped.is_set():
            self._give_up()

    def _run_one(self, job: Job, recorder: Recorder) -> None:
        if self.stopped.is_set():
            return
        try:
            result = self.function(dict(job.values))
        except Abandoned as reason:
            self.stopped.set()
            if str(reason):
                raise InputError(str(reason)) from None
            return
        except Failure as failure:
            result = failure
            if isinstance(failure, Terminated) and not self.options.keep_going:
                self.stopped.set()
                raise InputError(
                    f"The program was told to stop. {failure} Its row waits again, so run again. "
                    "To count such runs as failures, give --keep-going (keep_going=True in Python)."
                ) from None
        except Exception as error:
            result, self.cause = Failure(f"{type(error).__name__}: {error}"), error
        try:
            entries = recorder.keep(job, result)
        except BaseException:
            self.stopped.set()
            raise
        with self.lock:
            self._count(entries, recorder.unanswered)
        if isinstance(self.function, Command) and not self.options.keep_going:
            least = max(min(_STREAK, self.options.batch, self.options.budget), LEAST_ALIKE)
            self._check_last_line(self.function.outputs, recorder.only_word(least))

    def _check_last_line(self, outputs: list[str], word: str | None) -> None:
        """Stop a program whose output varies only before its last line, which is no label then."""
        if word and len(outputs) > 1:
            self.stopped.set()
            raise InputError(
                f"Every run so far has ended in {quoted(word)}, and the last line counts as the "
                f"label. One printed: {outputs[0][-300:]!r}. Print the label last, and run again: "
                "those rows are then repeated, and use none of the budget. If the word is a class, "
                "give --keep-going (keep_going=True in Python)."
            )

    def _count(self, entries: list[Entry], unanswered: set[str]) -> None:
        outcome, failed = self.outcome, [entry for entry in entries if entry.label is None]
        outcome.runs, outcome.spent = outcome.runs + 1, outcome.spent + (not self.has_groups)
        outcome.failures += failed[:1]
        self.failed_at += [(monotonic(), entry) for entry in failed]
        if failed:
            progress(f"Failed: {_described(outcome.stored, failed[0])}")
        advance(min(outcome.spent, self.options.budget), self.options.budget)
        is_void = len(failed) == len(entries) or any(e.target in unanswered for e in failed)
        if is_void or self.stopped.is_set():
            self.streak += [failed] if failed else []
        else:
            self.streak.clear()
        has_worked = outcome.runs > len(self.streak)
        if len(self.streak) >= _STREAK * (1 + has_worked) and not self.options.keep_going:
            self.stopped.set()

    def _give_up(self) -> None:
        """Failures that are the simulator's own say nothing of their rows, and cost no budget."""
        if not self.streak or self.options.keep_going:
            return
        reopen(self.session.store, [entry for entries in self.streak for entry in entries])
        raise InputError(
            f"The last {counted(len(self.streak), 'run')} all failed, so the simulator seems to be "
            "broken. Those rows wait again, and have used none of the budget. Mend it and run "
            "again or, if such failures are real, give --keep-going (keep_going=True in Python). "
            f"The last was {_described(self.outcome.stored, self.streak[-1][0])}"
        ) from self.cause


def _can_fit(state: State) -> bool:
    rank = state.pool.prepared.features.rank
    return can_fit(state.labels.targets.values(), state.record.aim, rank)


def _are_met(request: FitRequest, results: Results) -> bool:
    """Whether the wanted errors are met by their upper ends, since a lucky estimate is too low."""
    models = results.models
    reached = [
        t in models and models[t].rmse.upper <= most for t, most in request.rmse.items() if most
    ]
    for target, most in (each for each in request.margin.items() if each[1]):
        found = models[target].mean() if target in models else {}
        means = list(found.values()) if isinstance(found, dict) else [found]
        reached.append(bool(means) and all(each.margin <= most for each in means))
    return bool(reached) and all(reached)


def _described(stored: Snapshot, failure: Entry) -> str:
    """A traceback's last line is the one that says what happened."""
    first, *rest = failure.remark.splitlines()
    last = f" ... {rest[-1].strip()[-200:]}" if rest else ""
    return f"{stored.row_names([stored.rows[failure.key]])}. {first[:200]}{last}"
