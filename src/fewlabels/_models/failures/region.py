"""A region of the pool in its columns' own terms: some boxes, each of a few conditions."""

from __future__ import annotations

from dataclasses import dataclass
from math import floor, log10

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._core.errors import quoted
from fewlabels._tables.table import Kind, Table, date_text


@dataclass(frozen=True)
class Condition:
    """That ``sign`` times a column's value passes an edge, which lies from ``low`` to ``high``.

    Attributes
    ----------
    level : str, optional
        The value is then 1 where the cell is this text, and 0 elsewhere. "" stands for a blank.
    """

    column: str
    kind: Kind
    level: str | None
    sign: int
    low: float = 0.0
    high: float = 1.0

    def values(self, table: Table) -> FloatArray:
        """NaN where a number is blank, which meets no condition on its size."""
        if self.kind == "text":
            cells = (table.texts[self.column].fill_null("") == self.level).to_numpy()
        else:
            cells = table.numeric([self.column])[:, 0].astype(np.float64)
            cells = cells if self.level is None else np.isnan(cells)
        return self.sign * cells.astype(np.float64)

    def chance(self, table: Table) -> FloatArray:
        """That each row is past the edge."""
        return np.nan_to_num(
            np.clip((self.values(table) - self.low) / (self.high - self.low), 0, 1)
        )

    def __str__(self) -> str:
        name, is_up = quoted(self.column), self.sign > 0
        if self.level is not None:
            value = quoted(self.level) if self.level else "blank"
            return f"{name} is {value}" if is_up else f"{name} is not {value}"
        if self.kind == "boolean":
            return f"{name} is {'true' if is_up else 'false'}"
        edge = self.sign * roundest(self.low, self.high)
        if self.kind == "date":
            return f"{name} is {'after' if is_up else 'before'} {date_text(edge)}"
        return f"{name} is {'above' if is_up else 'below'} {edge + 0:,.12g}"


Box = tuple[Condition, ...]


def chance_inside(boxes: tuple[Box, ...], table: Table) -> FloatArray:
    outside = np.ones(len(table))
    for box in boxes:
        outside *= 1 - np.prod([condition.chance(table) for condition in box], axis=0)
    return 1 - outside


def in_words(boxes: tuple[Box, ...]) -> str:
    return ", and ".join(f"where {' and '.join(map(str, box))}" for box in boxes)


def roundest(low: float, high: float) -> float:
    """A number of few digits in the middle half of a gap.

    >>> roundest(0.6712, 0.7135), roundest(90, 105), roundest(3, 4)
    (0.7, 100.0, 3.5)
    """
    middle, digits = (low + high) / 2, -floor(log10(high - low)) - 1
    near = (round(middle, digits + more) for more in range(3))
    return float(next((n for n in near if abs(n - middle) <= (high - low) / 4), middle))
