"""A target's labels, whether numbers or classes, wherever they came from."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import IntEnum
from numbers import Real
from typing import Any, ClassVar, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray, difference
from fewlabels._core.errors import InputError, counted, listed, quoted

Task = Literal["regression", "classification"]
Class = str | int | float | bool

MAX_CLASSES = 100
_LEAST_LABELS = 3

# No pool has this many rows.
PER_REPEAT = 2**44

# By side: 0, 1 and -1.
LIMIT_SIGNS = "", ">", "<"


@dataclass(frozen=True)
class NumberTarget:
    """Labels that are measurements. Each is held as itself."""

    task: ClassVar[Task] = "regression"
    noun: ClassVar[str] = "numbers"
    failure_mark: ClassVar[str] = "failed"

    def outputs(self, values: FloatArray) -> FloatArray:
        """What a model is fitted to: one column."""
        return values[:, None]

    def likeliest(self, outputs: FloatArray) -> NDArray[Any]:
        """The labels that a model's outputs stand for."""
        return outputs[:, 0]

    def error(self, values: FloatArray, predicted: NDArray[Any]) -> float:
        return float(np.sqrt(np.mean((predicted - values) ** 2)))

    def label(self, value: float) -> Class:
        return value


@dataclass(frozen=True)
class ClassTarget:
    """Labels that are classes. Each is held as its index in ``classes``."""

    classes: tuple[Class, ...]

    task: ClassVar[Task] = "classification"
    noun: ClassVar[str] = "classes"
    # Beside "passed", the word "failed" is a class.
    failure_mark: ClassVar[str] = "n/a"

    def outputs(self, values: FloatArray) -> FloatArray:
        """What a model is fitted to: an indicator for each class."""
        return np.eye(len(self.classes))[values.astype(np.int64)]

    def likeliest(self, outputs: FloatArray) -> NDArray[Any]:
        return class_array(self.classes)[outputs.argmax(axis=1)]

    def error(self, values: FloatArray, predicted: NDArray[Any]) -> float:
        classes = np.array(self.classes, dtype=object)
        return float(np.mean(classes[values.astype(np.int64)] != predicted))

    def label(self, value: float) -> Class:
        return self.classes[int(value)]


Target = NumberTarget | ClassTarget


def check_task(task: Any) -> None:
    if task is not None and task not in get_args(Task):
        raise InputError(
            f"There is no task {quoted(task)}. The tasks are {listed(get_args(Task))}."
        )


def distinct_classes(labels: Iterable[Any]) -> tuple[Class, ...]:
    """The classes in order, numbers before text.

    One blank turns an array of whole numbers into floats, so those count as whole numbers.

    >>> distinct_classes(["b", 2.0, 1.0, 2]), distinct_classes([1.0, 0.5])
    ((1, 2, 'b'), (0.5, 1.0))
    """
    labels = list(labels)
    if odd := [label for label in labels if not isinstance(label, str | Real | np.bool_)]:
        raise InputError(f"{quoted(odd[0])} cannot be a class. Give text, numbers or booleans.")
    classes = [label.item() if isinstance(label, np.generic) else label for label in set(labels)]
    if all(name.is_integer() and abs(name) < 2**53 for name in classes if isinstance(name, float)):
        classes = [int(name) if isinstance(name, float) else name for name in classes]
    return tuple(ordered_classes(classes, "give plain numbers and the task 'regression'"))


def ordered_classes(classes: Iterable[Class], remedy: str) -> list[Class]:
    """Sort distinct classes, or refuse too many. ``remedy`` says how to have them as numbers."""
    ordered = sorted(classes, key=lambda name: (isinstance(name, str), name))
    if len(ordered) > MAX_CLASSES:
        raise InputError(
            f"The labels make {len(ordered):,} classes, and the limit is {MAX_CLASSES}. If they "
            f"are measurements, {remedy}."
        )
    return ordered


def class_array(classes: Iterable[Class]) -> NDArray[Any]:
    """Classes as scikit-learn gives them. NumPy would turn numbers among text into text."""
    classes = list(classes)
    is_mixed = len({isinstance(name, str) for name in classes}) > 1
    return np.array(classes, dtype=object if is_mixed else None)


def measurement_keys(rows: IntArray, repeats: IntArray) -> IntArray:
    """One number for each asking of a row. That of the first is the row's position."""
    return rows + repeats * PER_REPEAT


def occurrences(rows: IntArray) -> IntArray:
    """How often each row has occurred before.

    >>> occurrences(np.array([7, 3, 7, 7]))
    array([0, 0, 1, 2])
    """
    order, counts = np.argsort(rows, kind="stable"), np.empty(len(rows), dtype=np.int64)
    counts[order] = np.arange(len(rows)) - rows[order].searchsorted(rows[order])
    return counts


class LabelStatus(IntEnum):
    """Whether a label is pending, failed or measured. Among sources, the higher holds."""

    PENDING = 0
    FAILED = 1
    MEASURED = 2


@dataclass(frozen=True, eq=False)
class Labels:
    """The rows that have a label for one target, or were meant to get one.

    Attributes
    ----------
    rows : ndarray of shape (n_rows,)
        Positions in the pool, ascending. A row with replicates occurs once for each.
    values : ndarray of shape (n_rows,)
        Each label as the target holds it. NaN unless the row is measured.
    status : ndarray of shape (n_rows,)
        Each row's ``LabelStatus``.
    notes : tuple of str
        What reading them did that the user should know of.
    sides : ndarray of shape (n_rows,)
        -1 where the label lies below its value, 1 where above, and 0 where it is that value.
    repeats : ndarray of shape (n_rows,)
        How often each row had been asked for before. Each asking has a status of its own, and a
        row's measured ones come first.
    """

    rows: IntArray
    values: FloatArray
    status: IntArray
    target: Target
    notes: tuple[str, ...] = ()
    sides: IntArray = field(default_factory=lambda: np.empty(0, dtype=np.int64))
    repeats: IntArray = field(default_factory=lambda: np.empty(0, dtype=np.int64))

    def __post_init__(self) -> None:
        for name in "sides", "repeats":
            if not len(getattr(self, name)):
                object.__setattr__(self, name, np.zeros(len(self.rows), dtype=np.int64))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def keys(self) -> IntArray:
        return measurement_keys(self.rows, self.repeats)

    @property
    def measured(self) -> IntArray:
        return np.unique(self.rows[self.status == LabelStatus.MEASURED])

    @property
    def pending(self) -> IntArray:
        return self.rows[self.status == LabelStatus.PENDING]

    @property
    def failed(self) -> IntArray:
        return self.rows[self.status == LabelStatus.FAILED]

    @property
    def lost(self) -> IntArray:
        """The rows that have failed, with no replicate measured or still to come."""
        return difference(self.failed, self.rows[self.status != LabelStatus.FAILED])

    @property
    def inner_values(self) -> FloatArray:
        """The values, each limit moved by a hair to the side where its label lies."""
        return np.nextafter(self.values, np.where(self.sides, self.sides * 1e308, self.values))

    def values_at(self, rows: IntArray) -> FloatArray:
        """The first value of each position, with NaN for those that are not measured."""
        found = np.append(self.values, np.nan)[self.rows.searchsorted(rows)]
        return np.where(np.isin(rows, self.rows), found, np.nan)

    def as_given(self, row: int) -> list[Class]:
        """A row's numbers, limits or class, as they would be typed."""
        at = range(*self.rows.searchsorted([row, row + 1]))
        return [label for label in map(self.as_typed, at) if label is not None]

    def as_typed(self, entry: int) -> Class | None:
        """One entry's number, limit or class, or None where it has none."""
        side, value = self.sides[entry], float(self.values[entry])
        if np.isnan(value):
            return None
        return f"{LIMIT_SIGNS[side]}{value!r}" if side else self.target.label(value)

    def take(self, at: IntArray) -> Labels:
        arrays = {
            name: getattr(self, name)[at]
            for name in ("rows", "values", "status", "sides", "repeats")
        }
        return replace(self, **arrays)

    def only(self, is_kept: BoolArray) -> Labels:
        """These entries, with just the classes that they show."""
        kept = self.take(np.flatnonzero(is_kept))
        if isinstance(self.target, NumberTarget):
            return kept
        values, is_measured = kept.values.copy(), kept.status == LabelStatus.MEASURED
        shown, values[is_measured] = np.unique(values[is_measured], return_inverse=True)
        target = ClassTarget(tuple(map(self.target.label, shown)))
        return replace(kept, values=values, target=target)

    def for_fit(self, rows: IntArray | None = None) -> Labels:
        """Just the measured rows, or those of them that are among ``rows``."""
        is_kept = self.status == LabelStatus.MEASURED
        return self.only(is_kept & (rows is None or np.isin(self.rows, rows)))

    def error_of(self, predicted: NDArray[Any]) -> float:
        """The RMSE or the error rate of a prediction for each row. All must be measured."""
        return self.target.error(self.values, predicted)

    def shortfall(self, rank: int) -> str | None:
        """Why the measured rows are too few for a fit with ``rank`` unknowns."""
        count, target = len(self.measured), self.target
        least = _LEAST_LABELS if isinstance(target, ClassTarget) else min(_LEAST_LABELS, rank)
        if count < least:
            so_far = counted(count, "label") if count else "no labels"
            return f"{so_far} so far, and a fit needs at least {least}"
        if isinstance(target, ClassTarget) and len(classes := target.classes) < 2:
            return f"{count:,} labels so far, all {listed(classes)}, and a fit needs two classes"
        exact = np.count_nonzero((self.status == LabelStatus.MEASURED) & (self.sides == 0))
        if self.sides.any() and exact < 3:
            return f"{counted(exact, 'exact label')} beside the limits, and a fit needs at least 3"
        return None
