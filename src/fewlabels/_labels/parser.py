"""Read one target's labels from any number of columns, given from Python or typed in files."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

import numpy as np

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray
from fewlabels._core.errors import InputError, quoted
from fewlabels._labels.labels import Labels, Status
from fewlabels._labels.targets import (
    Class,
    ClassTarget,
    NumberTarget,
    Target,
    Task,
    check_task,
    distinct_classes,
)

if TYPE_CHECKING:
    from fewlabels._labels.class_names import ClassNames

# Files number the pool's rows from 1, in a column of this name.
POOL_ROW = "pool_row"
# Among numbers, these words mark a measurement that could not be made.
FAILURE_WORDS = ("failed", "fail", "failure", "x")


class LabelColumn(Protocol):
    """Labels as they came."""

    @property
    def rows(self) -> IntArray:
        """Each label's position in the pool."""

    @property
    def is_exact(self) -> bool:
        """Whether classes are meant to the letter, as a program's are and a typist's are not."""

    def filled(self) -> Counter[Class]:
        """How often each label occurs."""

    def words(self) -> Counter[Class] | None:
        """Those labels that could only name classes, or None if any label is a number."""

    def numbers(self) -> tuple[FloatArray, BoolArray]:
        """Each label's value or NaN, and which are failures."""

    def classes(self, names: ClassNames) -> tuple[FloatArray, BoolArray]:
        """Each label's index among the classes or NaN, and which are failures."""

    def origin(self, index: int) -> str:
        """Where the user can find this label."""


def parse_labels(
    columns: Sequence[LabelColumn],
    task: Task | None,
    name: str = "",
    asked: IntArray | None = None,
) -> Labels:
    """Join the columns of the target ``name``. Rows in ``asked`` are pending until they get one.

    Without a task, words and booleans mean classes, unless there is a number among them.
    """
    check_task(task)
    target: Target
    if task == "classification" or (task is None and means_classes(columns)):
        # It brings polars, which numbers from Python need not wait for.
        from fewlabels._labels.class_names import ClassNames

        typed = sum((each.filled() for each in columns if not each.is_exact), Counter[Class]())
        exact = (label for each in columns if each.is_exact for label in each.filled())
        names = ClassNames.of(typed, distinct_classes(exact))
        target, read = ClassTarget(names.classes), [each.classes(names) for each in columns]
        notes = [f"Target {quoted(name)}: {note}" for note in names.notes]
    else:
        target, read, notes = NumberTarget(), [each.numbers() for each in columns], []

    values, failed = (np.concatenate(parts) for parts in zip(*read, strict=True))
    rows = np.concatenate([each.rows for each in columns])
    status = np.where(np.isnan(values), failed * Status.FAILED, Status.MEASURED)
    # Each row's entries, with the one that holds in front: the first of the highest status.
    order = np.lexsort([-status, rows])
    order = order[status[order] != Status.PENDING]
    _, firsts, counts = np.unique(rows[order], return_index=True, return_counts=True)
    held = order[firsts]

    def origin(entry: int) -> str:
        starts = np.cumsum([0, *(len(each.rows) for each in columns)])
        column = int(starts.searchsorted(entry, side="right")) - 1
        return columns[column].origin(int(entry - starts[column]))

    ours = held.repeat(counts)
    differ = ~np.isclose(values[order], values[ours], rtol=1e-9, atol=0, equal_nan=True)
    overruled = []
    for first, second in zip(ours[differ], order[differ], strict=True):
        row = f"{POOL_ROW} {rows[first] + 1}"
        if status[second] == Status.MEASURED:
            raise InputError(
                f"{row} has two labels for {quoted(name)}: {target.quoted(values[first])} in "
                f"{origin(first)} and {target.quoted(values[second])} in {origin(second)}. "
                f"{target.conflict_remedy}"
            )
        overruled.append(
            f"{row} is marked as failed, but its label for {quoted(name)} in {origin(first)} is "
            "used. To drop it, clear it there."
        )

    known = rows[held] if asked is None else np.union1d(rows[held], asked)
    all_values, all_status = np.full(len(known), np.nan), np.full(len(known), Status.PENDING)
    at = known.searchsorted(rows[held])
    all_values[at], all_status[at] = values[held], status[held]
    return Labels(known, all_values, all_status, target, (*notes, *dict.fromkeys(overruled)))


def is_failure(label: object) -> bool:
    """Whether a label among numbers marks a measurement that could not be made."""
    return isinstance(label, str) and label.strip().lower() in FAILURE_WORDS


def means_classes(columns: Sequence[LabelColumn]) -> bool:
    words = Counter[Class]()
    for column in columns:
        if (own := column.words()) is None:
            return False
        words += own
    texts = {word: count for word, count in words.items() if isinstance(word, str)}
    return bool(words) and not are_amounts(texts)


def are_amounts(counts: Mapping[str, int]) -> bool:
    """Whether texts are numbers with units or limits, and not names that happen to hold digits.

    >>> are_amounts({"12 kg": 2, "9 kg": 1, "14 kg": 1}), are_amounts({"<=50K": 9, ">50K": 3})
    (True, False)
    """
    if not counts or not all(re.match(r"\W*\d", text) for text in counts):
        return False
    units = Counter(re.sub(r"\d[\d.,]*", "#", text) for text in counts)
    return max(units.values()) >= 3 or max(counts.values()) == 1
