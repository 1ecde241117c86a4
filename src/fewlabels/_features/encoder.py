"""Turn a typed table into standardised numbers, the same way for every table."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._features.blanks import BlankFiller
from fewlabels._features.columns import Column
from fewlabels._tables.table import Kind, Table

if TYPE_CHECKING:
    import polars as pl

_AVERAGE = -1


@dataclass(frozen=True, eq=False)
class Encoder:
    """A pool's columns with their parts decided. An encoded row is called a point."""

    columns: tuple[Column, ...]
    filler: BlankFiller

    @classmethod
    def learn(cls, columns: tuple[Column, ...], sample: Table) -> Encoder:
        values = [column for column in columns if column.role == "value"]
        return cls(columns, BlankFiller.learn(_standardised(sample, values)))

    @cached_property
    def used(self) -> list[Column]:
        """The columns that the model uses, in the order of their features: values first."""
        used = [column for column in self.columns if column.role != "unused"]
        return sorted(used, key=lambda column: column.role != "value")

    @cached_property
    def spans(self) -> dict[str, slice]:
        """Where each used column's features lie in a point."""
        ends = np.cumsum([column.width for column in self.used]).tolist()
        return {c.name: slice(end - c.width, end) for c, end in zip(self.used, ends, strict=True)}

    @property
    def width(self) -> int:
        return sum(column.width for column in self.used)

    @property
    def kinds(self) -> dict[str, Kind]:
        return {column.name: column.kind for column in self.used}

    @property
    def rounding(self) -> FloatArray:
        return np.array([column.rounding for column in self.used for _ in range(column.width)])

    def encode(self, table: Table) -> FloatArray:
        """Return the points, of shape (n_rows, width), with no blanks left."""
        values = [column for column in self.used if column.role == "value"]
        blocks = [self.filler.filled(_standardised(table, values))]
        for column in self.used[len(values) :]:
            if column.role == "category":
                blocks.append(_by_level(column)[_codes(table.texts[column.name], column.levels)])
            else:
                filled = ~np.isnan(table.numeric([column.name]))
                blocks.append((filled - column.center) / column.scale)
        return np.hstack(blocks) if len(blocks) > 1 else blocks[0]

    def doubt(self, table: Table, slopes: FloatArray) -> FloatArray:
        """The variance that blanks and unseen categories leave in ``point @ slopes``."""
        values = [column for column in self.used if column.role == "value"]
        variances = self.filler.doubt(_standardised(table, values), slopes[: len(values)])
        for column in self.used:
            if column.role == "category":
                effects = _by_level(column) @ slopes[self.spans[column.name]]
                averaged = _codes(table.texts[column.name], column.levels) == _AVERAGE
                variances[averaged] += effects[:-1] ** 2 @ column.shares
        return variances

    def unseen(self, table: Table) -> dict[str, list[str]]:
        """The categories, by column, that the pool never had."""
        found = {
            column.name: sorted(set(table.texts[column.name].unique()) - {None, *column.levels})
            for column in self.used
            if column.role == "category" and None not in column.levels
        }
        return {name: values for name, values in found.items() if values}


def _standardised(table: Table, columns: list[Column]) -> FloatArray:
    centers = np.array([column.center for column in columns])
    values: FloatArray = table.numeric([column.name for column in columns]) - centers
    values /= np.array([column.scale for column in columns])
    return values


def _by_level(column: Column) -> FloatArray:
    """Each level's standardised indicators, and last those of the average."""
    shares = np.array(column.shares[1:])
    by_level = (np.eye(len(column.levels))[:, 1:] - shares) / np.sqrt(shares * (1 - shares))
    return np.vstack([by_level, np.zeros_like(shares)])


def _codes(cells: pl.Series, levels: tuple[str | None, ...]) -> IntArray:
    if not len(cells):
        return np.empty(0, dtype=np.int64)
    codes = {level: code for code, level in enumerate(levels)}
    otherwise = codes.pop(None, _AVERAGE)
    codes.setdefault("", _AVERAGE)
    return cells.fill_null("").replace_strict(codes, default=otherwise).to_numpy()
