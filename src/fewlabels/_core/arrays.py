"""The array types used throughout, and their limits."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]
IntArray = NDArray[np.int64]
BoolArray = NDArray[np.bool_]

# A SciPy csr_array. SciPy has no annotations, and is imported only where it is needed.
Sparse: TypeAlias = Any

# A block of very many columns, dense or sparse.
Wide: TypeAlias = Any

EPSILON = float(np.finfo(np.float64).eps)

# Squares of larger values, summed over a pool, would overflow.
LARGEST_VALUE = 1e140
# Steps of the golden ratio cover the range from 0 to 1 evenly, however many are taken.
GOLDEN = (5**0.5 - 1) / 2


def first_where(wrong: BoolArray) -> int | None:
    return int(np.argmax(wrong)) if wrong.any() else None


def difference(rows: IntArray, others: IntArray) -> IntArray:
    """The rows that are not among ``others``. ``np.setdiff1d`` would first sort those."""
    return np.unique(rows[~np.isin(rows, others)])


def evenly_spaced(count: int, most: int) -> IntArray:
    """At most ``most`` positions, spread evenly over ``count``.

    >>> evenly_spaced(7, 3), evenly_spaced(2, 3)
    (array([0, 3, 6]), array([0, 1]))
    """
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)


def first_largest(gains: FloatArray) -> int:
    """The first of those that rounding could put in either order. The largest is not negative.

    >>> first_largest(np.array([1.0, 2.99999, 3.0]))
    1
    """
    return int(np.argmax(gains >= gains.max() * (1 - 1e-4)))


def sums_by(codes: IntArray, values: FloatArray, count: int) -> FloatArray:
    """Add up the rows that share a code, for each code below ``count``."""
    return np.transpose([np.bincount(codes, column, count) for column in values.T])


class Polylines:
    """Linear interpolation for each row of an array, quicker than ``np.interp`` on few knots.

    >>> Polylines([np.array([0.0, 2.0])], [np.array([0.0, 1.0])])(np.array([[-1.0, 0.5, 3.0]]))
    array([[0.  , 0.25, 1.  ]])
    """

    def __init__(self, knots: list[FloatArray], heights: list[FloatArray]) -> None:
        # Each segment's first value, height and slope. Flat ones lie before and after the knots.
        firsts = np.arange(-1, max(map(len, knots), default=0))
        self.knots, self._segments = knots, np.zeros((3, len(knots), len(firsts)))
        for row, (at, own) in enumerate(zip(knots, heights, strict=True)):
            self._segments[:2, row] = at.take(firsts, mode="clip"), own.take(firsts, mode="clip")
            self._segments[2, row, 1 : len(at)] = np.diff(own) / np.diff(at)

    def __call__(self, values: FloatArray) -> FloatArray:
        (knots, starts, slopes), values = self._segments, np.ascontiguousarray(values)
        passed = np.zeros(values.shape, np.uint8)
        for knot in knots.T[1:, :, None]:
            passed += (values >= knot).view(np.uint8)
        at = passed + np.arange(0, knots.size, knots.shape[1])[:, None]
        return starts.take(at) + slopes.take(at) * (values - knots.take(at))
