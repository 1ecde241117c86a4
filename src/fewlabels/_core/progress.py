"""Log what a long job is doing, and show that as a progress bar."""

from __future__ import annotations

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console

logger = logging.getLogger("fewlabels")

# A bar that is gone sooner than this would only flicker.
_BAR_SECONDS = 0.3

# A log gets a line for each quarter of a long pass.
_LOG_STEPS = 4


def progress(stage: str) -> None:
    logger.info(stage)


@contextmanager
def as_one_stage(stage: str) -> Iterator[None]:
    """Keep quiet about the stages within, where a loop would tell of them again and again."""

    def nothing(_record: logging.LogRecord) -> bool:
        return False

    if stage:
        progress(stage)
    logger.addFilter(nothing)
    try:
        yield
    finally:
        logger.removeFilter(nothing)


def advance(done: int, total: int) -> None:
    """Say how far the current pass has come."""
    if total > 1:
        logger.debug("%d of %d", done, total, extra={"share": done / total})


class _Stages(logging.Handler):
    """A bar on a terminal, and elsewhere plain lines, once the job has proved long."""

    lock: threading.RLock

    def __init__(self, console: Console, quiet_seconds: float) -> None:
        from rich import progress as bars

        super().__init__()
        self.quiet_seconds = quiet_seconds
        self.is_live = console.is_terminal or console.is_jupyter
        stage = bars.TextColumn("{task.description}", markup=False)
        columns = stage, bars.BarColumn(), bars.TaskProgressColumn(), bars.TimeRemainingColumn()
        self.bar = bars.Progress(*columns, console=console, transient=True, redirect_stdout=False)
        self.task = self.bar.add_task("", total=None)
        self.stage, self.share, self.since = "", 0.0, 0.0
        wait = _BAR_SECONDS if self.is_live else quiet_seconds
        self.is_long, self.timer = wait <= 0, threading.Timer(wait, self._speak_up)
        if not self.is_long:
            self.timer.start()

    def emit(self, record: logging.LogRecord) -> None:
        share = getattr(record, "share", None)
        if share is None:
            self.stage = printable(record.getMessage())
        if share is None or share < self.share:
            self.bar.remove_task(self.task)
            self.task = self.bar.add_task(self.stage or "Reading", total=None)
            self.share, self.since = 0.0, record.created
        if share is None:
            self._show()
            return
        self.bar.update(self.task, total=1.0, completed=share)
        is_step = int(share * _LOG_STEPS) > int(self.share * _LOG_STEPS)
        self.share = share
        if self.is_live or (is_step and record.created - self.since >= self.quiet_seconds):
            self._show()

    def pause(self) -> None:
        """Clear the bar, until there is more to tell."""
        self.timer.cancel()
        with self.lock:
            self.stage, self.share = "", 0.0
            if self.is_live:
                self.is_long = True
                self.bar.live.stop()

    def _speak_up(self) -> None:
        with self.lock:
            self.is_long = True
            self._show()

    def _show(self) -> None:
        if not self.is_long or not (self.stage or self.share):
            return
        if self.is_live:
            self.bar.start()
        else:
            done = f" {self.share:.0%}" if self.share else ""
            print(f"{self.stage or 'Reading'} ...{done}", file=sys.stderr, flush=True)


@contextmanager
def showing_progress(quiet_seconds: float = 0.0) -> Iterator[None]:
    """Show progress meanwhile. A log gets nothing for the first ``quiet_seconds``."""
    stages, level = _Stages(_console(), quiet_seconds), logger.level
    propagates = logger.propagate
    logger.addHandler(stages)
    logger.setLevel(logging.DEBUG)
    logger.propagate = False
    try:
        yield
    finally:
        stages.pause()
        logger.removeHandler(stages)
        logger.setLevel(level)
        logger.propagate = propagates


@contextmanager
def bar_if_watched() -> Iterator[None]:
    """Show progress only on a terminal or in a notebook, so that logs get nothing unasked."""
    console = _console()
    if _shown() or not (console.is_terminal or console.is_jupyter):
        yield
        return
    with showing_progress():
        yield


def clear_progress() -> None:
    for stages in _shown():
        stages.pause()


def printable(text: str) -> str:
    """Keep a user's text from steering the terminal."""
    return "".join(sign if sign.isprintable() else repr(sign)[1:-1] for sign in text)


def _console() -> Console:
    # Imported late, because a call on a small array takes less time than the import.
    from rich.console import Console

    return Console(stderr=True)


def _shown() -> list[_Stages]:
    return [handler for handler in logger.handlers if isinstance(handler, _Stages)]
