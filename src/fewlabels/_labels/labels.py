"""The one type for a target's labels, wherever they came from."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray, difference
from fewlabels._core.errors import counted
from fewlabels._labels.targets import Class, Target

# No pool has this many rows.
PER_REPEAT = 2**44

# By side: 0, 1 and -1.
LIMIT_SIGNS = "", ">", "<"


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
    """Where two sources speak of one row, the higher status holds."""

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
        values, is_measured = kept.values.copy(), kept.status == LabelStatus.MEASURED
        values[is_measured], target = self.target.narrowed(values[is_measured])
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
        exact = np.count_nonzero((self.status == LabelStatus.MEASURED) & (self.sides == 0))
        reason = self.target.shortfall(len(self.measured), rank)
        if not reason and self.sides.any() and exact < 3:
            return f"{counted(exact, 'exact label')} beside the limits, and a fit needs at least 3"
        return reason
