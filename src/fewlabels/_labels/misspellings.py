"""Query classes that only one row has."""

from __future__ import annotations

import re
from collections.abc import Callable
from difflib import get_close_matches

import numpy as np

from fewlabels._core.errors import listed, quoted
from fewlabels._labels.labels import Labels
from fewlabels._labels.targets import Class


def lone_class_notes(
    cells: Labels, origin: Callable[[int], str], is_typed: Callable[[int], bool]
) -> list[str]:
    """``cells`` has an entry for each cell, and the two functions take its index."""
    filled = np.flatnonzero(~np.isnan(cells.values))
    indices = cells.values[filled].astype(np.int64)
    counts = np.bincount(indices)
    commonest = [cells.target.label(int(index)) for index in np.argsort(-counts, kind="stable")]
    notes, others = [], []
    for index in np.flatnonzero(counts).tolist():
        own, name = filled[indices == index], cells.target.label(index)
        if np.ptp(cells.rows[own]):
            continue
        if (meant := _meant(name, commonest[: commonest.index(name)])) is not None:
            notes.append(
                f"Only one label says {quoted(name)} ({origin(own[0])}). It counts as a class of "
                f"its own. If it is a typo for {quoted(meant)}, correct it."
            )
        elif len(counts) > 2 and is_typed(own[0]):
            others.append(name)
    return notes + [f"Only one label says {listed(others)}. Check the spelling."] * bool(others)


def _meant(typed: Class, rivals: list[Class]) -> Class | None:
    """The rival that it is a slip for. Names that differ in their digits are meant to.

    >>> [_meant(typed, ["spam", "type 1"]) for typed in ("spma", "Spam", "ham", "type 2")]
    ['spam', 'spam', None, None]
    """
    digits = re.findall(r"\d", str(typed))
    alike = {
        str(each).casefold(): each for each in rivals if re.findall(r"\d", str(each)) == digits
    }
    close = get_close_matches(str(typed).casefold(), alike, 1, 0.75)
    return alike[close[0]] if close else None
