"""Rows in the one form that the kernels take, so that each is compiled once."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._online.kernels.layout import RowArrays

# Rows of the workspace lie this far apart. Vector loops step aside for arrays that lie close, and
# a row's rounding would then depend on the longest of its batch.
_APART = 64


def read_only(array: Any, dtype: DTypeLike = np.float64) -> Any:
    """A contiguous read-only view. numba would compile again for each other kind of array."""
    view = np.require(array, dtype, ["C", "A", "E"]).view()
    view.flags.writeable = False
    return view


class WritableState:
    """For an object whose arrays the kernels change. joblib hands its workers read-only ones."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, part in state.items():
            is_array = isinstance(part, np.ndarray)
            setattr(self, name, np.require(part, None, ["C", "W", "E"]) if is_array else part)


class Buffers:
    """Room for features and values that is used again, since fresh memory is slow to touch."""

    def __init__(self) -> None:
        self.features, self.values = np.empty(0, np.int64), np.empty(0)

    def take(self, size: int) -> tuple[IntArray, FloatArray]:
        """What was taken before is overwritten."""
        if size > len(self.values):
            self.features, self.values = np.empty(2 * size, np.int64), np.empty(2 * size)
        return self.features[:size], self.values[:size]


@dataclass(frozen=True, eq=False)
class Rows:
    """Row i is ``values[starts[i]:starts[i + 1]]``, with no feature twice.

    Attributes
    ----------
    features
        The feature of each value. Empty for dense rows, which have them all in order.
    offsets
        What is added to each row's score.
    longest
        No row has more values than this.
    is_checked
        Whether the values are known to be finite and not too large.
    """

    starts: IntArray
    features: IntArray
    values: FloatArray
    offsets: FloatArray
    longest: int
    is_checked: bool = True

    @classmethod
    def sparse(cls, starts: Any, features: Any, values: Any, offsets: Any = None) -> Rows:
        starts = read_only(starts, np.int64)
        offsets = np.zeros(len(starts) - 1) if offsets is None else offsets
        longest = int((starts[1:] - starts[:-1]).max(initial=0))
        return cls(
            starts, read_only(features, np.int64), read_only(values), read_only(offsets), longest
        )

    @classmethod
    def dense(cls, matrix: np.ndarray) -> Rows:
        starts = np.arange(len(matrix) + 1) * matrix.shape[1]
        return cls.sparse(starts, (), read_only(matrix).reshape(-1))

    def __len__(self) -> int:
        return len(self.offsets)

    def span(self, start: int, stop: int) -> Rows:
        """Consecutive rows, uncopied."""
        return replace(self, starts=self.starts[start : stop + 1], offsets=self.offsets[start:stop])

    def take(self, rows: IntArray) -> Rows:
        """A copy of some rows, which does not keep the others alive."""
        lengths = self.starts[rows + 1] - self.starts[rows]
        starts = np.concatenate([[0], np.cumsum(lengths)])
        entries = np.arange(starts[-1]) + np.repeat(self.starts[rows] - starts[:-1], lengths)
        features = self.features[entries] if len(self.features) else ()
        return Rows.sparse(starts, features, self.values[entries], self.offsets[rows])

    def arrays(self) -> RowArrays:
        """For a kernel, with room to hold one row with its intercept, and to work on it."""
        # Unsigned positions spare numba's test for counting from the end.
        where, scratch = (
            np.empty(self.longest + 1, np.uint32),
            np.empty((4, self.longest + 1 + _APART)),
        )
        return self.starts, self.features, self.values, self.offsets, where, scratch
