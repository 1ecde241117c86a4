"""The one type for a target's labels, wherever they came from."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._labels.targets import Class, Target


class Status(IntEnum):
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
        Positions in the pool, ascending.
    values : ndarray of shape (n_rows,)
        Each label as the target holds it. NaN unless the row is measured.
    status : ndarray of shape (n_rows,)
        Each row's ``Status``.
    notes : tuple of str
        What reading them did that the user should know of.
    """

    rows: IntArray
    values: FloatArray
    status: IntArray
    target: Target
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def measured(self) -> IntArray:
        return self.rows[self.status == Status.MEASURED]

    @property
    def pending(self) -> IntArray:
        return self.rows[self.status == Status.PENDING]

    @property
    def failed(self) -> IntArray:
        return self.rows[self.status == Status.FAILED]

    def values_at(self, rows: IntArray) -> FloatArray:
        """The values of any positions, with NaN for those that are not measured."""
        found = np.append(self.values, np.nan)[self.rows.searchsorted(rows)]
        return np.where(np.isin(rows, self.rows), found, np.nan)

    def as_given(self, rows: IntArray) -> list[Class | None]:
        """The numbers or classes themselves, with None for the rows that are not measured."""
        values = self.values_at(rows).tolist()
        return [None if np.isnan(value) else self.target.label(value) for value in values]

    def for_fit(self, rows: IntArray | None = None) -> Labels:
        """Just the measured rows, or those of them that are among ``rows``."""
        kept = self.status == Status.MEASURED
        if rows is not None:
            kept &= np.isin(self.rows, rows)
        values, target = self.target.narrowed(self.values[kept])
        return replace(
            self, rows=self.rows[kept], values=values, status=self.status[kept], target=target
        )

    def error_of(self, predicted: NDArray[Any]) -> float:
        """The RMSE or the error rate of a prediction for each row. All must be measured."""
        return self.target.error(self.values, predicted)

    def shortfall(self, rank: int) -> str | None:
        """Why the measured rows are too few for a fit with ``rank`` unknowns."""
        return self.target.shortfall(len(self.measured), rank)
