"""The error that users are meant to see, and the helpers that word it and name its rows."""

from __future__ import annotations

import re
import shlex
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from pathlib import Path
from typing import SupportsIndex

SCREENFUL = 20

# Files number the pool's rows from 1, in a column of this name.
POOL_ROW = "pool_row"
_MOST_NAMED = 5

Naming = Callable[[Sequence[int]], str]


class InputError(ValueError):
    """The input cannot be used. The message gives the place, the cause and the remedy."""


class Note(UserWarning):
    """A warning of our own. Commands print these, and no other library's."""


def warn_user(text: str, stacklevel: int = 2) -> None:
    """Issue a ``Note``. ``stacklevel`` counts from the caller, as in ``warnings.warn``."""
    warnings.warn(text, Note, stacklevel=stacklevel + 1)  # noqa: TID251


def check_local(path: Path) -> None:
    """Refuse a URL, of whose two slashes a ``Path`` keeps one. A drive has a single letter."""
    url = re.match(r"([a-zA-Z][a-zA-Z0-9+.-]+):/+(.*)", path.as_posix())
    if url and not Path(f"{url[1]}:").is_dir():
        raise InputError(
            f"{url[1]}://{url[2]} is a URL, and fewlabels reads and writes only files on this "
            "machine. Give a path here: download the file, or mount its storage as a folder."
        )


def counted(count: SupportsIndex, noun: str) -> str:
    """Put a count before its noun.

    >>> counted(1, "row"), counted(1200, "row")
    ('1 row', '1,200 rows')
    """
    return f"{int(count):,} {noun}{'' if count == 1 else 's'}"


def quoted(text: object) -> str:
    """Quote a user's text for a message, short and free of control characters."""
    text = str(text)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(items: Iterable[object], most: int = 8) -> str:
    """List items in a sentence, with text quoted.

    >>> listed(["a", "b", "c"], most=2)
    "'a', 'b' and 1 more"
    """
    shown = [quoted(item) if isinstance(item, str) else str(item) for item in items]
    if len(shown) > most:
        shown = [*shown[:most], f"{len(shown) - most:,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def condensed(notes: Iterable[str], most: int = 3) -> list[str]:
    """Keep a few of the notes that differ only in numbers and quotations, and count the rest.

    >>> condensed(["Row 1 has 'a'.", "Row 2 has 'b'.", "Hm.", "Row 3 has 'c'."], most=1)
    ["Row 1 has 'a'. There are 2 more notes like this.", 'Hm.']
    """
    kinds: dict[str, list[str]] = {}
    for note in notes:
        kinds.setdefault(re.sub(r"'[^']*'|-?\d[\d.,e+-]*", "", note), []).append(note)
    for own in (own for own in kinds.values() if len(own) > most + 1):
        own[most - 1 :] = [f"{own[most - 1]} There are {len(own) - most:,} more notes like this."]
    return [note for own in kinds.values() for note in own]


def bad_cells(table: str, faults: Sequence[str], remedy: str) -> InputError:
    """List a screenful of faults at once, so that one sitting corrects them all."""
    if len(faults) == 1:
        return InputError(f"{faults[0]}. {remedy}")
    lines = [f"  {fault.removeprefix(f'{table}, ')}." for fault in faults[:SCREENFUL]]
    lines += ["  There are more."] if len(faults) > SCREENFUL else []
    return InputError("\n".join([f"{table} cannot be read in several places:", *lines, remedy]))


def unknown_column(name: str, columns: Iterable[str], table: str, purpose: str) -> InputError:
    """Say that a column is absent, and which one may have been meant."""
    by_lower = {column.lower(): column for column in columns}
    close = get_close_matches(name.lower(), by_lower, n=1)
    hint = f"Did you mean {quoted(by_lower[close[0]])}? " if close else ""
    return InputError(
        f"{table} has no column {quoted(name)} ({purpose}). "
        f"{hint}Its columns are {listed(by_lower.values(), most=12)}."
    )


def shell_word(path: object) -> str:
    """A path as it must be typed in a suggested command."""
    text = str(path)
    # It would otherwise be taken for an option.
    text = f"./{text}" if text.startswith("-") and text != "-" else text
    return (f'"{text}"' if " " in text else text) if sys.platform == "win32" else shlex.quote(text)


def by_position(rows: Sequence[int]) -> str:
    return f"position {listed(map(int, rows), _MOST_NAMED)}"


def in_pool(
    rows: Sequence[int], pool_size: float, ids: Callable[[list[int]], list[str]] | None = None
) -> str:
    """Name rows by their ``ids``, or else as sheets number them. Removed rows have no number.

    >>> in_pool([2, 4], 10), in_pool([2, 11], 10), in_pool([2], 10, lambda rows: ["S3"])
    ('pool_row 3 and 5', 'pool_row 3 and 1 removed row', "ID 'S3'")
    """
    if ids:
        named = ids([int(row) for row in rows[:_MOST_NAMED]])
        return f"ID {listed([*named, *rows[_MOST_NAMED:]], _MOST_NAMED)}"
    numbers = [int(row) + 1 for row in rows if row < pool_size]
    parts = [f"{POOL_ROW} {listed(numbers, _MOST_NAMED)}"] * bool(numbers)
    removed = len(rows) - len(numbers)
    return " and ".join(parts + [counted(removed, "removed row")] * bool(removed))


_naming: ContextVar[Naming] = ContextVar("naming", default=by_position)


def row_names(*rows: int) -> str:
    """Name rows of the pool in a message, from their positions."""
    return _naming.get()(rows)


@contextmanager
def naming_rows(naming: Naming) -> Iterator[None]:
    """Have the messages of the parser and the models name rows as a study does."""
    token = _naming.set(naming)
    try:
        yield
    finally:
        _naming.reset(token)
