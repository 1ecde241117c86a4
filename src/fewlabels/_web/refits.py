"""The page's settings, and the refits that another process makes as labels change."""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
import traceback
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from inspect import BoundArguments
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from time import monotonic
from typing import Any, Protocol

from msgspec import structs

from fewlabels._core.errors import InputError
from fewlabels._core.progress import logger
from fewlabels._goals.goal import can_fit
from fewlabels._report.summary import FitSummary, summarise_fit
from fewlabels._storage.study_record import Curve, Record
from fewlabels._study.labelling.worklist import Worklist
from fewlabels._study.results import TooFewLabels
from fewlabels._study.study import Study
from fewlabels._tables.source import DecimalMark

# By option, the words after each use of it: {"bounds": [["0", "100"]]}.
Given = dict[str, list[list[str]]]

_PAUSE_SECONDS = 0.5
_LONGEST_REST_SECONDS = 10.0
_RETRY_SECONDS = 30.0
# The fields of a study's record on which no fit depends.
_BOOKKEEPING = {"classes", "curves", "checked_fits", "fitted", "renames"}

# Text says why no fit was possible, and an empty list that the labels are too few.
Outcome = list[FitSummary] | str


@dataclass(frozen=True)
class Option:
    """An option of a command, from which the page makes a control.

    ``name`` is the flag without its dashes, and ``keyword`` the command's parameter. Each use takes
    ``n_words``, and the word ``unset`` takes back what the study remembers.
    """

    name: str
    keyword: str
    help: str
    group: str
    choices: list[str]
    default: str
    n_words: int
    is_switch: bool
    is_repeated: bool
    unset: str


class Commands(Protocol):
    """The commands ``select``, ``fit``, ``more`` and ``update``, which the page runs."""

    def options(self) -> dict[str, list[Option]]:
        """Each command's options."""

    def remembered(self, record: Record) -> dict[str, Any]:
        """The words that the study remembers for each option of ``fit``, in a list or by target."""

    def parse(self, command: str, words: Sequence[str], given: Given) -> BoundArguments:
        """All the command's arguments. ``words`` come before the options."""

    def run(self, command: str, words: Sequence[str], given: Given, **keywords: Any) -> Any:
        """What the command prints with ``--json``."""


@dataclass(frozen=True)
class PageSettings:
    """What ``fewlabels label`` was told. ``fit_options`` are for the first fit."""

    folder: Path
    commands: Commands
    images: Path | None = None
    second_opinion: float = 0.0
    decimal: DecimalMark | None = None
    fit_options: Given = field(default_factory=dict)

    def open(self) -> Study:
        return Study.open(self.folder, decimal=self.decimal)


def summarize_fit(study: Study, settings: PageSettings, given: Given) -> Outcome:
    """Do what ``fewlabels fit`` does with these options."""
    try:
        if given:
            settings.commands.run("fit", [str(study.folder)], given)
        study.fit()
        assert study.last_fit
        return [summarise_fit(each) for each in study.last_fit.findings]
    except TooFewLabels:
        return []
    except InputError as error:
        return str(error)
    except OSError as error:
        return f"{error.filename or 'The results'} could not be written: {error.strerror}."


class Fitter:
    """A process that keeps the pool open between fits. It ends when the server does."""

    def __init__(self, settings: PageSettings) -> None:
        self.settings = settings
        self._process: BaseProcess | None = None

    def __call__(self, given: Given) -> Outcome:
        if self._process is None or not self._process.is_alive():
            # A fork would copy the locks of the server's threads.
            context = multiprocessing.get_context("spawn")
            self._pipe, theirs = context.Pipe()
            process = context.Process(target=_work, args=(theirs, self.settings), daemon=True)
            process.start()
            self._process = process
            theirs.close()
        try:
            self._pipe.send(given)
            return self._pipe.recv()
        except (EOFError, OSError):
            return "The fit was stopped, perhaps for lack of memory. The labels are safe."

    def close(self) -> None:
        if self._process:
            self._process.terminate()
            self._process.join()


def _work(pipe: Connection[Any, Any], settings: PageSettings) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if hasattr(os, "nice"):
        os.nice(5)
    # What a fit has to say is in its findings.
    logger.disabled = True
    warnings.simplefilter("ignore")
    study = settings.open()
    with suppress(EOFError, OSError):
        while True:
            given = pipe.recv()
            try:
                outcome = summarize_fit(study, settings, given)
            except Exception as error:
                traceback.print_exc()
                outcome = f"The fit failed ({error!r}). The labels are safe."
            pipe.send(outcome)


class Refits:
    """Refits as labels change. ``summaries`` are the last good fit's, ``problem`` a bad one's.

    Options that came before enough labels did are given again at the first fit.
    """

    def __init__(self, study: Study, settings: PageSettings) -> None:
        self.summaries: list[FitSummary] = []
        self.problem, self.count = "", 0
        self._waiting, self._fitting = settings.fit_options, threading.Lock()
        self.curves = study.worklist().state.record.curves
        self._study, self._fitted = study, ""
        self._fitter = Fitter(settings)
        self._stop = threading.Event()
        threading.Thread(target=self._keep_up, daemon=True).start()

    def is_behind(self, worklist: Worklist) -> bool:
        return _digest(worklist) != self._fitted

    def configure(self, given: Given) -> None:
        """Fit with these options, which the study then remembers."""
        with self._fitting:
            self._waiting = {name: own for name, own in self._waiting.items() if name not in given}
            if isinstance(outcome := self._fitter(given), str):
                raise InputError(outcome)
            self._waiting |= {} if outcome else given
            self._take(outcome)

    def close(self) -> None:
        self._stop.set()
        self._fitter.close()

    def _keep_up(self) -> None:
        rest = tried = 0.0
        while not self._stop.wait(rest):
            try:
                worklist, start = self._study.worklist(tolerant=True), monotonic()
            except (InputError, OSError):  # The page says what is wrong with the store.
                rest = _PAUSE_SECONDS
                continue
            # What stopped a fit, such as a full disk, may pass.
            is_due = self.is_behind(worklist) or (self.problem and start > tried + _RETRY_SECONDS)
            if is_due and not worklist.problem and not any(worklist.labels.conflicts.values()):
                with self._fitting:
                    self._refit(worklist)
                tried = monotonic()
            # Resting gives commands their turn with the study.
            rest = min(max(monotonic() - start, _PAUSE_SECONDS), _LONGEST_REST_SECONDS)

    def _refit(self, worklist: Worklist) -> None:
        # Three labels do for any rank, which would be slow to work out here.
        is_early = not can_fit(worklist.labels.targets.values(), worklist.state.record.aim, 3)
        outcome = [] if is_early else self._fitter(self._waiting)
        self._waiting = {} if outcome else self._waiting
        self._take(outcome)
        self._fitted = _digest(worklist)

    def _take(self, outcome: Outcome) -> None:
        if isinstance(outcome, str):
            self.problem = outcome
        else:
            self.curves = self.curves | {each.target: self._curve(each) for each in outcome}
            self.summaries, self.problem, self.count = outcome, "", self.count + 1
            with suppress(OSError, InputError):  # The curve is saved again after the next fit.
                if outcome:
                    self._study.remember(curves=self.curves)

    def _curve(self, latest: FitSummary) -> Curve:
        curve = self.curves.get(latest.target)
        points = curve.points if curve and curve.measure == latest.measure else []
        earlier = [point for point in points if point[0] < latest.n_labels]
        return Curve(latest.measure, [*earlier, *filter(None, [latest.now])])


def _digest(worklist: Worklist) -> str:
    """A digest of all that a fit's summary depends on."""
    stored, record = worklist.state.stored, worklist.state.record
    opinions = [entry.id for entry in stored.standing if entry.kind == "opinion"]
    settings = [own for name, own in structs.asdict(record).items() if name not in _BOOKKEEPING]
    return repr((worklist.labels.digest, settings, len(stored.batches), opinions))
