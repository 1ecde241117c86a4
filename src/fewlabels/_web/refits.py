"""Refit a study as its labels change, in another process so that saving never waits."""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
import traceback
import warnings
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from time import monotonic
from typing import Any

from fewlabels._core.errors import InputError
from fewlabels._core.progress import logger
from fewlabels._goals.goal import can_fit
from fewlabels._report.glance import Glance, glance
from fewlabels._storage.study_record import Curve
from fewlabels._study.labelling.worklist import Worklist
from fewlabels._study.study import Study
from fewlabels._web.settings import Settings

_PAUSE_SECONDS = 0.5
_LONGEST_REST_SECONDS = 10.0
_RETRY_SECONDS = 30.0


def fit_at_a_glance(study: Study, settings: Settings) -> list[Glance] | str:
    """Do what ``fewlabels fit`` does. Text says why that was not possible."""
    try:
        study.fit(settings.model, **settings.wanted)
        assert study.last_fit
        return [glance(each) for each in study.last_fit.findings]
    except InputError as error:
        return str(error)
    except OSError as error:
        return f"{error.filename or 'The results'} could not be written: {error.strerror}."


class Fitter:
    """A process that keeps the pool open between fits. It ends when the server does."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._process: BaseProcess | None = None

    def __call__(self) -> list[Glance] | str:
        if self._process is None or not self._process.is_alive():
            # A fork would copy the locks of the server's threads.
            context = multiprocessing.get_context("spawn")
            self._pipe, theirs = context.Pipe()
            process = context.Process(target=_work, args=(theirs, self.settings), daemon=True)
            process.start()
            self._process = process
            theirs.close()
        try:
            self._pipe.send(None)
            return self._pipe.recv()
        except (EOFError, OSError):
            return "The fit was stopped, perhaps for lack of memory. The labels are safe."

    def close(self) -> None:
        if self._process:
            self._process.terminate()
            self._process.join()


def _work(pipe: Connection[Any, Any], settings: Settings) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if hasattr(os, "nice"):
        os.nice(5)
    # What a fit has to say is in its findings.
    logger.disabled = True
    warnings.simplefilter("ignore")
    study = settings.open()
    with suppress(EOFError, OSError):
        while pipe.recv() is None:
            try:
                outcome = fit_at_a_glance(study, settings)
            except Exception as error:
                traceback.print_exc()
                outcome = f"The fit failed ({error!r}). The labels are safe."
            pipe.send(outcome)


class Refits:
    """``glances`` are from the last fit that worked, and ``problem`` from one that did not."""

    def __init__(self, study: Study, settings: Settings) -> None:
        self.glances: list[Glance] = []
        self.problem = ""
        self.curves = study.worklist().state.record.curves
        self._study, self._fitted = study, ""
        self._fitter = Fitter(settings)
        self._stop = threading.Event()
        threading.Thread(target=self._keep_up, daemon=True).start()

    def is_behind(self, worklist: Worklist) -> bool:
        return _digest(worklist) != self._fitted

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
                self._refit(worklist)
                tried = monotonic()
            # Resting gives commands their turn with the study.
            rest = min(max(monotonic() - start, _PAUSE_SECONDS), _LONGEST_REST_SECONDS)

    def _refit(self, worklist: Worklist) -> None:
        # Three labels do for any rank, which would be slow to work out here.
        is_early = not can_fit(worklist.labels.targets.values(), worklist.state.record.aim, 3)
        outcome = [] if is_early else self._fitter()
        if isinstance(outcome, str):
            self.problem = outcome
        else:
            self.curves = self.curves | {each.target: self._curve(each) for each in outcome}
            self.glances, self.problem = outcome, ""
            with suppress(OSError, InputError):  # The curve is saved again after the next fit.
                if outcome:
                    self._study.remember(curves=self.curves)
        self._fitted = _digest(worklist)

    def _curve(self, latest: Glance) -> Curve:
        curve = self.curves.get(latest.target)
        points = curve.points if curve and curve.measure == latest.measure else []
        earlier = [point for point in points if point[0] < latest.n_labels]
        return Curve(latest.measure, [*earlier, *filter(None, [latest.now])])


def _digest(worklist: Worklist) -> str:
    """Of all that a glance depends on."""
    stored, record = worklist.state.stored, worklist.state.record
    opinions = [entry.id for entry in stored.standing if entry.kind == "opinion"]
    options = record.scales, record.bounds, len(stored.batches), len(stored.held_out)
    return repr((worklist.labels.digest, record.pool.fingerprint.columns, options, opinions))
