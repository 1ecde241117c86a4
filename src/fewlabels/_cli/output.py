"""Results go to standard output; progress and warnings go to standard error."""

import json
import logging
import math
import shlex
import sys
import textwrap
import threading
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, is_dataclass
from typing import Any

from rich.console import Console
from rich.text import Text

from fewlabels._core.progress import logger

_WIDTH = 96

# In a log file, only a job that takes this long is worth a line for each stage.
_QUIET_SECONDS = 3.0


class _Stages(logging.Handler):
    """A spinner on a terminal. Elsewhere plain lines, once the job has proved long."""

    def __init__(self) -> None:
        super().__init__()
        self.console = Console(stderr=True)
        self.spinner = self.console.status("")
        self.stage = ""
        self.is_long = _QUIET_SECONDS <= 0
        self.timer = threading.Timer(_QUIET_SECONDS, self._speak_up)
        if not self.console.is_terminal and not self.is_long:
            self.timer.start()

    def emit(self, record: logging.LogRecord) -> None:
        self.stage = f"{printable(record.getMessage())} ..."
        if self.console.is_terminal:
            self.spinner.update(Text(self.stage))
            self.spinner.start()
        elif self.is_long:
            self._speak_up()

    def end(self) -> None:
        self.timer.cancel()
        if self.console.is_terminal:
            self.spinner.stop()

    def _speak_up(self) -> None:
        self.is_long = True
        if self.stage:
            print(self.stage, file=sys.stderr, flush=True)


@contextmanager
def reporting() -> Iterator[None]:
    """Show the library's progress, and its warnings as plain notes."""
    stages, level = _Stages(), logger.level
    logger.addHandler(stages)
    logger.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            yield
        warn(dict.fromkeys(str(warning.message) for warning in caught))
    finally:
        _end_progress()
        logger.removeHandler(stages)
        logger.setLevel(level)


def _end_progress() -> None:
    for handler in logger.handlers:
        if isinstance(handler, _Stages):
            handler.end()


def printable(text: str) -> str:
    """Keep a user's text from steering the terminal."""
    return "".join(sign if sign.isprintable() else repr(sign)[1:-1] for sign in text)


def say(text: str = "", indent: int = 0) -> None:
    """Print a line, wrapped only on a terminal, so that logs can be searched."""
    _end_progress()
    line = " " * indent + printable(text)
    if sys.stdout.isatty():
        hanging = " " * (indent + 2 * bool(indent))
        line = textwrap.fill(
            line, _WIDTH, subsequent_indent=hanging, break_long_words=False, break_on_hyphens=False
        )
    print(line)


def heading(text: str) -> None:
    say()
    say(text)


def table(rows: Sequence[Sequence[str]]) -> None:
    """Print aligned columns: the first to the left, and the others to the right."""
    _end_progress()
    rows = [[printable(cell) for cell in row] for row in rows]
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    for name, *cells in rows:
        print(f"  {name:{first}}", *map(str.rjust, cells, others), sep="   ")


def warn(notes: Iterable[str]) -> None:
    _end_progress()
    for note in notes:
        print(f"Note: {printable(note)}", file=sys.stderr)


def shell_word(path: object) -> str:
    """A path as it must be typed in a suggested command."""
    text = str(path)
    return (f'"{text}"' if " " in text else text) if sys.platform == "win32" else shlex.quote(text)


def print_json(summary: dict[str, Any]) -> None:
    _end_progress()
    print(json.dumps(_plain(summary), indent=2, default=str))


def _plain(value: Any) -> Any:
    """JSON has no NaN or infinity, so those become null."""
    if is_dataclass(value) and not isinstance(value, type):
        value = asdict(value)
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
