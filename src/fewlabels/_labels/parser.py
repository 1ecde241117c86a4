"""Parse one target's labels from any number of columns, and reconcile them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property, partial
from typing import TYPE_CHECKING, Protocol

import numpy as np

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray, difference
from fewlabels._core.errors import InputError, listed, quoted, row_names
from fewlabels._labels.labels import (
    LIMIT_SIGNS,
    PER_REPEAT,
    Class,
    ClassTarget,
    Labels,
    LabelStatus,
    NumberTarget,
    Target,
    Task,
    check_task,
    distinct_classes,
)

if TYPE_CHECKING:
    from fewlabels._labels.class_names import ClassNames

# Among numbers, these words mark a measurement that could not be made.
FAILURE_WORDS = ("failed", "fail", "failure", "x")
# A limit is one of these signs and a number.
BELOW, ABOVE = r"^(<=?|≤)\s*", r"^(>=?|≥)\s*"

_OR_REPLICATES = ", or, if both were measured, give the row two lines in one sheet"

_UNDETECTED = re.compile(
    r"n\.?\s?d\.?|not detected|b[dq]l|bl[dq]|(<|below)\s*(l?lo[dq]|m?dl)", re.I
)


class LabelColumn(Protocol):
    """Labels as they came."""

    @property
    def rows(self) -> IntArray:
        """Each label's position in the pool."""

    @property
    def repeats(self) -> IntArray | None:
        """Which asking of its row each label answers, from 0. None stands for the first."""

    @property
    def is_exact(self) -> bool:
        """Whether classes are meant to the letter, as a program's are and a typist's are not."""

    def filled(self) -> Counter[Class]:
        """How often each label occurs."""

    def words(self) -> Counter[Class] | None:
        """Those labels that could only name classes, or None if any label is a number."""

    def numbers(self) -> tuple[FloatArray, BoolArray, IntArray]:
        """Each label's value or NaN, which are failures, and the side of each that is a limit."""

    def classes(self, names: ClassNames) -> tuple[FloatArray, BoolArray]:
        """Each label's index among the classes or NaN, and which are failures."""

    def origin(self, index: int) -> str:
        """Where the user can find this label."""


@dataclass(frozen=True, eq=False)
class Cells:
    """What each cell of some columns says of the target ``name``, before any two are compared.

    ``labels`` has an entry for each cell, in the columns' order.
    """

    columns: Sequence[LabelColumn]
    labels: Labels
    name: str

    @cached_property
    def sources(self) -> IntArray:
        """Each entry's column."""
        return np.repeat(np.arange(len(self.columns)), [len(each.rows) for each in self.columns])

    def origin(self, entry: int) -> str:
        source = self.sources[entry]
        return self.columns[source].origin(int(entry - self.sources.searchsorted(source)))

    def quoted(self, entry: int) -> str:
        label = self.labels.target.label(self.labels.values[entry])
        shown = quoted(label) if self.labels.target.task == "classification" else f"{label:.12g}"
        return f"{LIMIT_SIGNS[self.labels.sides[entry]]}{shown} in {self.origin(entry)}"


def parse_labels(
    columns: Sequence[LabelColumn],
    task: Task | None,
    name: str = "",
    asked: IntArray | None = None,
) -> Labels:
    """Join the columns of the target ``name``. Those ``asked`` for are pending until they come.

    Without a task, words and booleans mean classes, unless there is a number among them.
    """
    conflicts: dict[int, str] = {}
    labels = reconcile(read_cells(columns, task, name), asked, conflicts)
    if conflicts:
        raise InputError(next(iter(conflicts.values())))
    return labels


def read_cells(columns: Sequence[LabelColumn], task: Task | None, name: str) -> Cells:
    check_task(task)
    target: Target
    if task == "classification" or (task is None and means_classes(columns)):
        # It brings polars, which numbers from Python need not wait for.
        from fewlabels._labels.class_names import ClassNames

        typed = sum((each.filled() for each in columns if not each.is_exact), Counter[Class]())
        exact = (label for each in columns if each.is_exact for label in each.filled())
        names = ClassNames.of(typed, distinct_classes(exact))
        target = ClassTarget(names.classes)
        read = [(*each.classes(names), np.zeros(len(each.rows), np.int64)) for each in columns]
        notes = names.notes
    else:
        target, read, notes = NumberTarget(), [each.numbers() for each in columns], []

    values, failed, sides = (np.concatenate(parts) for parts in zip(*read, strict=True))
    status = np.where(np.isnan(values), failed * LabelStatus.FAILED, LabelStatus.MEASURED)
    rows = np.concatenate([each.rows for each in columns])
    repeats = np.concatenate([c.rows * 0 if c.repeats is None else c.repeats for c in columns])
    cells = Cells(columns, Labels(rows, values, status, target, (), sides, repeats), name)
    if isinstance(target, ClassTarget):
        notes += _lone_class_notes(cells)
    notes = [f"Target {quoted(name)}: {note}" if name else note for note in notes]
    return replace(cells, labels=replace(cells.labels, notes=tuple(notes)))


def reconcile(cells: Cells, asked: IntArray | None, conflicts: dict[int, str]) -> Labels:
    """Rows whose labels differ are left without one, and put in ``conflicts``.

    ``asked`` and the keys of ``conflicts`` are ``measurement_keys``: positions, but for repeats.
    """
    held, overruled = _reconciled(cells, conflicts)
    found = cells.labels.take(held)
    waiting = difference(np.empty(0, np.int64) if asked is None else asked, found.keys)
    labels = Labels(
        np.append(found.rows, waiting % PER_REPEAT),
        np.append(found.values, np.full(len(waiting), np.nan)),
        np.append(found.status, np.full(len(waiting), LabelStatus.PENDING)),
        found.target,
        (*found.notes, *overruled),
        np.append(found.sides, 0 * waiting),
        np.append(found.repeats, waiting // PER_REPEAT),
    )
    return labels.take(np.lexsort([labels.repeats, -labels.status, labels.rows]))


def _reconciled(cells: Cells, conflicts: dict[int, str]) -> tuple[IntArray, list[str]]:
    """The entries that hold, and notes on the failures that they overrule.

    Several numbers for a row in one column are replicates. Another column may only repeat them,
    unless it answers another asking of the row.
    """
    entries, sources, name = cells.labels, cells.sources, cells.name
    values, sides, target = entries.values, entries.sides, entries.target

    def repeats(entry: int, others: IntArray) -> bool:
        alike = np.isclose(values[others], values[entry], rtol=1e-9, atol=0)
        return bool((alike & (sides[others] == sides[entry])).any())

    order = np.lexsort([-entries.status, keys := entries.keys])
    order = order[entries.status[order] != LabelStatus.PENDING]
    _, firsts, counts = np.unique(keys[order], return_index=True, return_counts=True)
    held, notes = [order[firsts[counts == 1]]], []
    for first, count in zip(firsts[counts > 1], counts[counts > 1], strict=True):
        own = order[first : first + count]
        measured, row = own[~np.isnan(values[own])], partial(row_names, entries.rows[own[0]])
        if not len(measured):
            held.append(own[:1])
            continue
        fullest = measured[sources[measured] == np.bincount(sources[measured]).argmax()]
        # The same value again is a copied line, and adds nothing.
        if target.task != "regression" or all(repeats(entry, fullest[:1]) for entry in fullest):
            fullest = fullest[:1]
        if other := [entry for entry in measured if not repeats(entry, fullest)]:
            conflicts[int(keys[own[0]])] = (
                f"{row()} has two labels{name and f' for {quoted(name)}'}: "
                f"{cells.quoted(fullest[0])} and {cells.quoted(other[0])}. Keep one of them"
                f"{_OR_REPLICATES if target.task == 'regression' else ''}."
            )
            continue
        if (sources[own[len(measured) :]] != sources[fullest[0]]).any():
            notes.append(
                f"{row()} is marked as failed, but its label for {quoted(name)} in "
                f"{cells.origin(fullest[0])} is used. To drop it, clear it there."
            )
        held.append(fullest)
    return np.concatenate(held), notes


def is_failure(label: object) -> bool:
    """Whether a label among numbers marks a measurement that could not be made."""
    return isinstance(label, str) and label.strip().lower() in FAILURE_WORDS


def check_detected(label: object, place: str) -> None:
    if isinstance(label, str) and _UNDETECTED.fullmatch(label.strip()):
        raise InputError(
            f"{place}: {quoted(label)} does not say how small the value is. Type the limit of "
            "detection after a < sign, such as <0.1."
        )


def means_classes(columns: Sequence[LabelColumn]) -> bool:
    words = Counter[Class]()
    for column in columns:
        if (own := column.words()) is None:
            return False
        words += own
    texts = {word: count for word, count in words.items() if isinstance(word, str)}
    # One limit alone, such as <0.1 throughout, is a batch in which nothing was detected.
    is_one_limit = len(words) == 1 and any(
        re.match(rf"({BELOW}|{ABOVE})[\d.,]+$", t) for t in texts
    )
    return bool(words) and not are_amounts(texts) and not is_one_limit


def are_amounts(counts: Mapping[str, int]) -> bool:
    """Whether texts are numbers with units or limits, and not names that happen to hold digits.

    >>> are_amounts({"12 kg": 2, "9 kg": 1, "14 kg": 1}), are_amounts({"<=50K": 9, ">50K": 3})
    (True, False)
    """
    if not counts or not all(re.match(r"\W*\d", text) for text in counts):
        return False
    units = Counter(re.sub(r"\d[\d.,]*", "#", text) for text in counts)
    return max(units.values()) >= 3 or max(counts.values()) == 1


def _lone_class_notes(cells: Cells) -> list[str]:
    """Notes on classes that only one row has."""
    labels = cells.labels
    filled = np.flatnonzero(~np.isnan(labels.values))
    indices = labels.values[filled].astype(np.int64)
    counts = np.bincount(indices)
    commonest = [labels.target.label(int(index)) for index in np.argsort(-counts, kind="stable")]
    notes, others = [], []
    for index in np.flatnonzero(counts).tolist():
        own, name = filled[indices == index], labels.target.label(index)
        if np.ptp(labels.rows[own]):
            continue
        if (meant := _meant(name, commonest[: commonest.index(name)])) is not None:
            # Python's labels have no target's name, and their place in the call says which it is.
            row = f", {row_names(labels.rows[own[0]])}" if cells.name else ""
            notes.append(
                f"Only one label says {quoted(name)} ({cells.origin(own[0])}{row}). It counts as a "
                f"class of its own. If it is a typo for {quoted(meant)}, correct it."
            )
        elif len(counts) > 2 and not cells.columns[cells.sources[own[0]]].is_exact:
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
