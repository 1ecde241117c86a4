"""Results go to standard output; progress and warnings go to standard error."""

import json
import math
import sys
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, is_dataclass
from typing import Any

from fewlabels._core.errors import Note
from fewlabels._core.progress import clear_progress, printable, showing_progress

_WIDTH = 96

# In a log file, only a job that takes this long is worth a line for each stage.
_QUIET_SECONDS = 3.0
# The library warns of notes that a command may already have printed in their place.
_printed: set[str] = set()


@contextmanager
def reporting() -> Iterator[None]:
    """Show the library's progress, and its own warnings as plain notes.

    Users cannot act on other libraries' warnings, which PYTHONWARNINGS=default brings back.
    """
    _printed.clear()
    with showing_progress(_QUIET_SECONDS):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            yield
        notes = dict.fromkeys(str(each.message) for each in caught if each.category is Note)
        warn([note for note in notes if note not in _printed])
        for each in caught if sys.warnoptions else ():
            if each.category is not Note:
                warnings.showwarning(each.message, each.category, each.filename, each.lineno)


def say(text: str = "", indent: int = 0) -> None:
    """Print a line, wrapped only on a terminal, so that logs can be searched."""
    clear_progress()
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
    clear_progress()
    rows = [[printable(cell) for cell in row] for row in rows]
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    for name, *cells in rows:
        print(f"  {name:{first}}", *map(str.rjust, cells, others), sep="   ")


def warn(notes: Iterable[str], prefix: str = "") -> None:
    clear_progress()
    for note in notes:
        _printed.add(note)
        print(f"Note: {printable(prefix + note)}", file=sys.stderr)


def print_json(summary: dict[str, Any]) -> None:
    clear_progress()
    print(json.dumps(_plain(summary), indent=2, default=str))


def _plain(value: Any) -> Any:
    """JSON has no NaN or infinity, so those become null. A class as a key is spelt as in sheets."""
    if is_dataclass(value) and not isinstance(value, type):
        value = asdict(value)
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
