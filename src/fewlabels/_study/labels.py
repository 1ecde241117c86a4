"""The labels of a study, with where each came from."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from math import isclose

import numpy as np
import polars as pl

from fewlabels._api.labels import Class, Target
from fewlabels._core.arrays import BoolArray, FloatArray, IntArray
from fewlabels._core.errors import InputError, quoted
from fewlabels._study.pool import POOL_ROW
from fewlabels._tables.source import Source


@dataclass(eq=False)
class Labels:
    """By target, the labels by position, and the positions whose measurement failed.

    For a target in ``classes``, a label is a place among those.
    """

    values: dict[str, dict[int, float]]
    failed: dict[str, set[int]]
    asked: set[int]
    classes: dict[str, tuple[Class, ...]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    _origins: dict[tuple[str, int], tuple[Source | None, int]] = field(default_factory=dict)

    def measured(self, target: str) -> IntArray:
        return _ascending(self.values[target])

    def of(self, target: str) -> tuple[IntArray, Target]:
        """The rows that have this target, and their labels."""
        rows = self.measured(target)
        return rows, Target(self._at(target, rows), self.classes.get(target))

    def cells(self, target: str, rows: IntArray) -> pl.Series:
        """These rows' labels, as a sheet shows them."""
        values = pl.Series(target, self._at(target, rows))
        if target not in self.classes:
            return values
        names = pl.Series(target, [str(name) for name in self.classes[target]], pl.String)
        return names.gather(values.fill_nan(None).cast(pl.Int64))

    def failures(self, target: str) -> IntArray:
        return _ascending(self.failed[target].difference(self.values[target]))

    def pending(self, target: str) -> IntArray:
        return _ascending(self.asked.difference(self.failed[target], self.values[target]))

    def for_next_batch(self) -> tuple[IntArray, IntArray]:
        """The rows that have labels or soon will, and all those not to ask for.

        A row of the pool with only some of the targets may still be asked for the others.
        """
        pairs = [(self.failed[target], values) for target, values in self.values.items()]
        closed = self.asked | set.intersection(*(failed.union(has) for failed, has in pairs))
        lost = set.intersection(*(failed.difference(has) for failed, has in pairs))
        return _ascending(closed - lost), _ascending(closed)

    def overruled_failures(self) -> list[str]:
        """Say where a row is marked as failed in one place and has a label in another."""
        return [
            f"{POOL_ROW} {position + 1} is marked as failed, but its label for {quoted(target)} in "
            f"{_origin(*self._origins[target, position])} is used. To drop it, clear it there."
            for target, values in self.values.items()
            for position in sorted(self.failed[target] & values.keys())
        ]

    def add(
        self,
        target: str,
        positions: IntArray,
        values: FloatArray,
        failed: BoolArray,
        source: Source | None,
    ) -> None:
        """Take labels from a source, or from Python. Two for one row must agree."""
        self.failed[target].update(positions[failed].tolist())
        held = self.values[target]
        for row in np.flatnonzero(~np.isnan(values)).tolist():
            position = int(positions[row])
            if position not in held:
                held[position] = values[row]
                self._origins[target, position] = source, row
            elif not isclose(held[position], values[row], rel_tol=1e-9):
                names = self.classes.get(target)
                first, second = (
                    quoted(names[int(value)]) if names else f"{value:.12g}"
                    for value in (held[position], values[row])
                )
                mean = "" if names else ", or put the mean of repeated measurements in one place"
                raise InputError(
                    f"{POOL_ROW} {position + 1} has two labels for {quoted(target)}: "
                    f"{first} in {_origin(*self._origins[target, position])} and "
                    f"{second} in {_origin(source, row)}. Keep one of them{mean}."
                )

    def _at(self, target: str, rows: IntArray) -> FloatArray:
        return np.array([self.values[target].get(row, np.nan) for row in rows.tolist()], float)


def _ascending(positions: Iterable[int]) -> IntArray:
    return np.sort(np.fromiter(positions, np.int64))


def _origin(source: Source | None, row: int) -> str:
    return "Study.tell" if source is None else f"{source.name}, {source.row(row)}"
