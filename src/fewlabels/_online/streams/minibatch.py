"""A stretch of a file, ready to be learned from, whatever the file's format."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray
from fewlabels._labels.labels import Labels
from fewlabels._labels.targets import Class, ClassTarget
from fewlabels._online.learning.learner import Learner
from fewlabels._online.learning.rows import Rows


@dataclass(frozen=True, eq=False)
class Minibatch:
    """Hashed rows with their labels.

    Attributes
    ----------
    labels
        One for every row, pending where the file has none.
    tags
        Gives each row's tag, or the empty text. Most runs never ask.
    part
        The block of text, or the chunk of a table, that the rows came from.
    """

    rows: Rows
    labels: Labels
    importances: FloatArray
    tags: Callable[[], Sequence[str]] = list
    part: Any = None

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def classes(self) -> tuple[Class, ...]:
        target = self.labels.target
        return target.classes if isinstance(target, ClassTarget) else ()

    @property
    def is_trainable(self) -> BoolArray:
        return ~np.isnan(self.labels.values) & (self.importances > 0)

    def answers(self) -> NDArray[Any]:
        """The labels as numbers, or as the classes themselves."""
        return self._by_class(self.classes, object)

    def codes(self, learner: Learner) -> FloatArray:
        """The labels as the learner's kernels take them. A class it does not know is NaN."""
        return self._by_class(learner.codes(self.classes).tolist(), np.float64)

    def _by_class(self, each: Sequence[Any], dtype: type) -> NDArray[Any]:
        values = self.labels.values
        if not each:
            return values
        positions = np.where(np.isnan(values), -1, values).astype(np.intp)
        return np.array([*each, math.nan], dtype=dtype)[positions]


@dataclass(frozen=True, eq=False)
class QueriedRows:
    """Some ``rows`` of a ``part`` of the file, which has ``before`` rows ahead of it."""

    part: Any
    before: int
    rows: IntArray
    probabilities: FloatArray
    importances: FloatArray
