"""Query classes that only one row has."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from fewlabels._core.errors import listed, quoted
from fewlabels._labels.labels import Labels
from fewlabels._labels.targets import Class

# Shorter names, such as the grades A and B, are all one letter apart.
_LEAST_LETTERS = 3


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
        rivals = commonest[: commonest.index(name)]
        if meant := [other for other in rivals if is_one_letter_away(name, other)]:
            notes.append(
                f"Only one label says {quoted(name)} ({origin(own[0])}). It counts as a class of "
                f"its own. If it is a typo for {quoted(meant[0])}, correct it."
            )
        elif len(counts) > 2 and is_typed(own[0]):
            others.append(name)
    return notes + [f"Only one label says {listed(others)}. Check the spelling."] * bool(others)


def is_one_letter_away(first: Class, second: Class) -> bool:
    """Whether a letter is added, lost, changed, or swapped with the next. Case is ignored.

    >>> [is_one_letter_away(typed, "spam") for typed in ("spma", "spa", "Spam", "span", "ham")]
    [True, True, True, True, False]
    >>> is_one_letter_away("type 1", "type 2")
    False
    """
    if not isinstance(first, str) or not isinstance(second, str):
        return False
    first, second = first.casefold(), second.casefold()
    if max(len(first), len(second)) < _LEAST_LETTERS:
        return False
    for _ in "from the start", "from the end":
        while first and second and first[0] == second[0]:
            first, second = first[1:], second[1:]
        first, second = first[::-1], second[::-1]
    is_swap = len(first) == 2 and first == second[::-1]
    return (max(len(first), len(second)) <= 1 or is_swap) and not (first + second).isdigit()
