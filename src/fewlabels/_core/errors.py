"""The one error that users are meant to see, and helpers for wording it."""

import re
import warnings
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import SupportsIndex

SCREENFUL = 20


class InputError(ValueError):
    """The input cannot be used. The message gives the place, the cause and the remedy."""


class Note(UserWarning):
    """A warning of our own. Commands print these, and no other library's."""


def warn_user(text: str, stacklevel: int = 2) -> None:
    """``stacklevel`` counts from the caller, as it does in ``warnings.warn``."""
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
    """Of notes that differ only in their numbers and quoted texts, keep a few and count the rest.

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
