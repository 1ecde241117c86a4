"""Check a caller's labels, and tell numbers from classes."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal, get_args

import numpy as np

from fewlabels._api.arguments import as_cells, as_numbers, is_blank
from fewlabels._core.arrays import FloatArray
from fewlabels._core.errors import InputError, listed, quoted

Task = Literal["regression", "classification"]
Class = str | int | float | bool

MAX_CLASSES = 100


@dataclass(frozen=True, eq=False)
class Target:
    """Labels as numbers, with NaN for none. For classes, each is a place in ``classes``."""

    values: FloatArray
    classes: tuple[Class, ...] | None = None

    @property
    def outputs(self) -> FloatArray:
        """One column of numbers, or an indicator for each class."""
        if self.classes:
            return np.eye(len(self.classes))[self.values.astype(np.int64)]
        return self.values[:, None]

    def at(self, indices: Any) -> Target:
        return Target(self.values[indices], self.classes)

    def as_given(self) -> list[Class | None]:
        return [
            None if np.isnan(value) else self.classes[int(value)] if self.classes else value
            for value in self.values.tolist()
        ]


def check_task(task: Any) -> None:
    if task is not None and task not in get_args(Task):
        raise InputError(
            f"There is no task {quoted(task)}. The tasks are {listed(get_args(Task))}."
        )


def as_target(task: Task | None, *given: tuple[Any, str, int, str]) -> Target:
    """Join sets of labels, each given with the arguments that ``as_numbers`` takes."""
    check_task(task)
    cells = [cell for each in given for cell in as_cells(*each).tolist()]
    filled = [cell for cell in cells if not is_blank(cell)]
    if task is None:
        typed = any(_is_categorical(each[0]) for each in given)
        task = "classification" if typed or means_classes(filled) else "regression"
    if task == "regression":
        return Target(np.concatenate([as_numbers(*each) for each in given]))
    classes = distinct_classes(filled)
    places = {name: place for place, name in enumerate(classes)}
    return Target(np.array([np.nan if is_blank(c) else places[c] for c in cells], float), classes)


def means_classes(labels: list[Any]) -> bool:
    """Words and booleans do, unless there is a number among them."""
    if any(not isinstance(label, str | bool | np.bool_) for label in labels):
        return False
    texts = [label for label in labels if isinstance(label, str)]
    return (
        bool(labels) and not any(map(_reads_as_number, texts)) and not are_amounts(Counter(texts))
    )


def are_amounts(counts: Mapping[str, int]) -> bool:
    """Whether texts are numbers with units or limits, and not names that happen to hold digits.

    >>> are_amounts({"12 kg": 2, "9 kg": 1, "14 kg": 1}), are_amounts({"<=50K": 9, ">50K": 3})
    (True, False)
    """
    if not counts or not all(re.match(r"\W*\d", text) for text in counts):
        return False
    units = Counter(re.sub(r"\d[\d.,]*", "#", text) for text in counts)
    return max(units.values()) >= 3 or max(counts.values()) == 1


def distinct_classes(labels: list[Any]) -> tuple[Class, ...]:
    if odd := [label for label in labels if not isinstance(label, str | Real | np.bool_)]:
        raise InputError(f"{quoted(odd[0])} cannot be a class. Give text, numbers or booleans.")
    classes = [label.item() if isinstance(label, np.generic) else label for label in set(labels)]
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"The labels make {len(classes):,} classes, and the limit is {MAX_CLASSES}. If they "
            "are measurements, give plain numbers and the task 'regression'."
        )
    return tuple(sorted(classes, key=lambda name: (isinstance(name, str), name)))


def _is_categorical(labels: Any) -> bool:
    return str(getattr(labels, "dtype", "")).lower().startswith(("categor", "enum"))


def _reads_as_number(text: str) -> bool:
    try:
        return bool(np.isfinite(float(text)))
    except ValueError:
        return False
