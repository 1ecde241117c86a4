"""A stretch of a file, ready to be learned from, whatever the file's format."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.errors import InputError, quoted
from fewlabels._online.learning.learner import Learner
from fewlabels._online.learning.rows import Rows
from fewlabels._online.streams.hashed_learner import HashedLearner


@dataclass(frozen=True, eq=False)
class Batch:
    """Hashed rows with their labels.

    Attributes
    ----------
    labels
        NaN for none. For classes they are positions in ``classes``.
    tags
        Gives each row's tag, or the empty text. Most runs never ask.
    place
        Names a row for a message.
    """

    rows: Rows
    labels: FloatArray
    importances: FloatArray
    tags: Callable[[], Sequence[str]]
    place: Callable[[int], str]
    classes: list[Any] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def is_trainable(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.labels) & (self.importances > 0)

    def answers(self) -> NDArray[Any]:
        """The labels as numbers, or as the classes themselves."""
        return self._by_class(self.classes, object) if self.classes else self.labels

    def codes(self, learner: Learner) -> FloatArray:
        """The labels as the learner's kernels take them. A class it does not know is NaN."""
        if not self.classes:
            return self.labels
        return self._by_class(learner.codes(self.classes).tolist(), np.float64)

    def _by_class(self, values: list[Any], dtype: type) -> NDArray[Any]:
        positions = np.where(np.isnan(self.labels), -1, self.labels).astype(np.intp)
        return np.array([*values, math.nan], dtype=dtype)[positions]


@dataclass(frozen=True, eq=False)
class Chosen:
    """Some ``rows`` of a ``part`` of the file, which has ``before`` rows ahead of it."""

    part: Any
    before: int
    rows: IntArray
    probabilities: FloatArray
    importances: FloatArray


def class_labels(
    texts: Sequence[str | None], learner: HashedLearner, place: Callable[[int], str]
) -> tuple[FloatArray, list[Any]]:
    """Each text's position among the classes, and those. 1, +1 and 1.0 are one class."""
    classes: dict[Any, int] = {}
    positions: dict[str | None, float] = {}
    for text in dict.fromkeys(texts):
        if not text:
            positions[text] = math.nan
            continue
        try:
            name = _class_named(text)
            positions[text] = classes.setdefault(name, len(classes))
            learner.check_classes(classes)
        except InputError as error:
            cause = str(error)[0].lower() + str(error)[1:]
            raise InputError(f"{place(texts.index(text))}: {cause}") from None
        learner.spellings.setdefault(name, text)
    return np.array([positions[text] for text in texts], dtype=np.float64), list(classes)


def _class_named(text: str) -> Any:
    try:
        number = float(text.replace("\u2212", "-").replace(",", ".").replace("_", "x"))
    except ValueError:
        # Spreadsheet programs change the case of these two.
        return {"true": True, "false": False}.get(text.lower(), text)
    if not number.is_integer():
        raise InputError(
            f"the label {quoted(text)} is not a class. Give whole numbers or words or, "
            "for amounts, learn with --loss squared."
        )
    return int(number)


def check_amounts(labels: FloatArray, loss: str, place: Callable[[int], str]) -> None:
    if loss == "poisson" and (wrong := labels < 0).any():
        raise InputError(
            f"{place(int(wrong.argmax()))}: the label {labels[wrong][0]:g} is not a count. "
            "Give a number from 0, or learn with --loss squared."
        )
