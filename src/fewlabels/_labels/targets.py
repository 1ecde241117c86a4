"""What a label is: a number, or one of some classes."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from fewlabels._core.arrays import FloatArray
from fewlabels._core.errors import InputError, counted, listed, quoted

Task = Literal["regression", "classification"]
Class = str | int | float | bool

MAX_CLASSES = 100
_LEAST_LABELS = 3


@dataclass(frozen=True)
class NumberTarget:
    """Labels that are measurements. Each is held as itself."""

    task: ClassVar[Task] = "regression"
    noun: ClassVar[str] = "numbers"
    failure_mark: ClassVar[str] = "failed"
    conflict_remedy: ClassVar[str] = (
        "Keep one of them, or, if both were measured, give the row two lines in one sheet."
    )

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

    def quoted(self, value: float) -> str:
        return f"{value:.12g}"

    def narrowed(self, values: FloatArray) -> tuple[FloatArray, Target]:
        return values, self

    def shortfall(self, count: int, rank: int) -> str | None:
        """Why this many labels are too few for a fit with ``rank`` unknowns."""
        return _too_few(count, min(_LEAST_LABELS, rank))


@dataclass(frozen=True)
class ClassTarget:
    """Labels that are classes. Each is held as its index in ``classes``."""

    classes: tuple[Class, ...]

    task: ClassVar[Task] = "classification"
    noun: ClassVar[str] = "classes"
    # Beside "passed", the word "failed" is a class.
    failure_mark: ClassVar[str] = "n/a"
    conflict_remedy: ClassVar[str] = "Keep one of them."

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

    def quoted(self, value: float) -> str:
        return quoted(self.label(value))

    def narrowed(self, values: FloatArray) -> tuple[FloatArray, Target]:
        """The same labels, none of them blank, with only the classes that they show."""
        found, indices = np.unique(values, return_inverse=True)
        return indices.astype(np.float64), ClassTarget(tuple(map(self.label, found)))

    def shortfall(self, count: int, rank: int) -> str | None:
        if count < _LEAST_LABELS or len(self.classes) > 1:
            return _too_few(count, _LEAST_LABELS)
        return f"{count:,} labels so far, all {listed(self.classes)}, and a fit needs two classes"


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


def _too_few(count: int, least: int) -> str | None:
    so_far = counted(count, "label") if count else "no labels"
    return f"{so_far} so far, and a fit needs at least {least}" if count < least else None
