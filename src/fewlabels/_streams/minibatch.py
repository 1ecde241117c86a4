"""A stretch of a file as hashed rows, and the learner that takes them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray
from fewlabels._importance_updates.inputs import LearnerSettings, Rows
from fewlabels._importance_updates.learner import Learner
from fewlabels._importance_updates.querying import QueryStrategy
from fewlabels._labels.labels import Class, ClassTarget, Labels
from fewlabels._streams.crosses import Crosses

if TYPE_CHECKING:
    from fewlabels._streams.feature_hashing import Columns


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


class HashedLearner(Learner):
    """The model of ``fewlabels learn``.

    Attributes
    ----------
    spellings : dict
        How a file wrote a class, such as +1 for 1.
    columns : Columns, optional
        How a table's columns are hashed. Vowpal Wabbit text has none.
    crosses : Crosses
        The features that are added to rows of text.
    replay : QueryStrategy, optional
        What chose the labels, if a file was replayed at a label rate.
    """

    def __init__(self, settings: LearnerSettings, n_features: int, may_tune: bool = True) -> None:
        super().__init__(settings, n_features, may_tune)
        self.spellings: dict[Any, str] = {}
        self.columns: Columns | None = None
        self.crosses = Crosses()
        self.replay: QueryStrategy | None = None

    def class_names(self) -> list[str]:
        """The classes as they were typed."""
        return [self.spellings.get(name, str(name)) for name in self.classes]


@dataclass(frozen=True)
class StreamRoles:
    """What the user says of a table's columns."""

    target: str | None = None
    importance: str | None = None
    id: str | None = None
    ignore: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
