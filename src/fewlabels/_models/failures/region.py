"""Find the boxes, each of a few conditions on columns, that best tell failed rows from others.

A region's evidence is its log Bayes factor against one rate of failure everywhere, less the
logarithm of how many such regions could have been named. That charge keeps chance clusters out.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import floor, log10
from typing import Any

import numpy as np

from fewlabels._core.arrays import BoolArray, FloatArray
from fewlabels._core.errors import quoted
from fewlabels._features.encoding.columns import Column
from fewlabels._tables.table import Kind, Table, date_text

# Beta priors on the rate of failure: most often near 1 in the region, and near 0 outside it.
INSIDE, OUTSIDE = (2.0, 0.5), (0.5, 1.5)

_MOST_BOXES, _MOST_CONDITIONS, _STARTS = 3, 4, 6
# Edges that lie side by side are much the same region, so each is charged only in part.
_EDGE_CHARGE = 0.8

# The least value inside a box, by the index of its condition.
_Cuts = dict[int, float]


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


def best_region(
    columns: list[Column], table: Table, failed: BoolArray
) -> tuple[tuple[Box, ...], float]:
    """The region and its evidence. Without columns to name, there are no boxes."""
    conditions = [
        replace(each, sign=sign) for each in _conditions(columns, table) for sign in (1, -1)
    ]
    if not conditions:
        return (), -np.inf
    values = np.nan_to_num([each.values(table) for each in conditions], nan=-np.inf).T
    search, boxes, found = _Search.of(values, failed), list[Box](), []
    while len(boxes) < _MOST_BOXES and (cuts := search.best_box()):
        boxes.append(tuple(replace(conditions[at], **search.gap(cuts, at)) for at in cuts))
        search = search.taking(cuts)
        found.append((tuple(boxes), search.evidence({})))
    return max(found, key=lambda each: each[1], default=((), -np.inf))


def _conditions(columns: list[Column], table: Table) -> Iterator[Condition]:
    for column in columns:
        name, kind = column.name, column.kind
        if column.role == "category":
            yield from (
                Condition(name, kind, each, 1) for each in column.levels if each is not None
            )
        if column.role == "value":
            yield Condition(name, kind, None, 1)
        if column.role in ("value", "presence") and np.isnan(table.numeric([name])).any():
            yield Condition(name, kind, "", 1)


@dataclass(frozen=True, eq=False)
class _Search:
    """``taken`` marks the rows of the boxes found so far, for which ``spent`` was charged."""

    values: FloatArray
    order: Any
    charges: FloatArray
    failed: BoolArray
    taken: BoolArray
    spent: float = 0.0

    @classmethod
    def of(cls, values: FloatArray, failed: BoolArray) -> _Search:
        order = np.argsort(-values, axis=0, kind="stable")
        ranked = np.take_along_axis(values, order, axis=0)
        edges = np.maximum((ranked[1:] < ranked[:-1]).sum(axis=0), 1)
        charges = np.log(values.shape[1]) + _EDGE_CHARGE * np.log(edges)
        return cls(values, order, charges, failed, np.zeros(len(failed), dtype=bool))

    def inside(self, cuts: _Cuts, but: int | None = None) -> BoolArray:
        kept = [at for at in cuts if at != but]
        return ~self.taken & (self.values[:, kept] >= [cuts[at] for at in kept]).all(axis=1)

    def taking(self, cuts: _Cuts) -> _Search:
        spent = self.spent + self.charges[list(cuts)].sum()
        return replace(self, taken=self.taken | self.inside(cuts), spent=spent)

    def evidence(self, cuts: _Cuts) -> float:
        inside = self.inside(cuts) & bool(cuts)
        factor = self._factor((inside & self.failed).sum(), inside.sum())
        return float(factor - self.spent - self.charges[list(cuts)].sum())

    def best_box(self) -> _Cuts:
        """Grow a box from each of the best single cuts, moving its edges after every new one."""
        found = []
        for cuts in self._extended({})[:_STARTS]:
            found.append(cuts)
            while len(cuts) < _MOST_CONDITIONS and (longer := self._extended(cuts)):
                cuts = longer[0]
                for at in list(cuts):
                    cuts = cuts | {at: self._best_edges(self.inside(cuts, at), [at])[1][0]}
                if not np.isfinite(list(cuts.values())).all():
                    break
                found.append(cuts)
        return max((each for each in found if self._has_gaps(each)), key=self.evidence, default={})

    def gap(self, cuts: _Cuts, at: int) -> dict[str, Any]:
        """From the nearest success that only this cut keeps out, to the first row inside."""
        values = self.values[:, at]
        below = values[self.inside(cuts, at) & ~self.failed & (values < cuts[at])]
        return {"low": float(below.max(initial=-np.inf)), "high": float(cuts[at])}

    def _has_gaps(self, cuts: _Cuts) -> bool:
        return all(np.isfinite(self.gap(cuts, at)["low"]) for at in cuts)

    def _extended(self, cuts: _Cuts) -> list[_Cuts]:
        """The box with each further condition, the best first."""
        others = [at for at in range(len(self.charges)) if at not in cuts]
        factors, edges = self._best_edges(self.inside(cuts), others)
        ranks = np.argsort(self.charges[others] - factors, kind="stable")[:_STARTS]
        return [cuts | {others[at]: edges[at]} for at in ranks if np.isfinite(factors[at])]

    def _best_edges(self, within: BoolArray, columns: list[int]) -> tuple[FloatArray, FloatArray]:
        """For each column, the best Bayes factor of one cut among these rows, and its edge."""
        order = self.order[:, columns].T
        order = order[within[order]].reshape(len(columns), within.sum()).T
        ranked, failures = self.values[order, columns], self.failed[order].cumsum(axis=0)
        if len(ranked) < 2:
            return np.full((2, len(columns)), -np.inf)  # type: ignore[return-value]
        factors = self._factor(failures[:-1], np.arange(1, len(ranked))[:, None])
        factors[ranked[1:] == ranked[:-1]] = -np.inf
        best = factors.argmax(axis=0), np.arange(len(columns))
        return factors[best], np.where(np.isfinite(factors[best]), ranked[best], -np.inf)

    def _factor(self, failures: Any, count: Any) -> Any:
        """Of the boxes so far, and a new one with this many failures among this many rows."""
        failures, count = failures + self.failed[self.taken].sum(), count + self.taken.sum()
        total, size = self.failed.sum(), len(self.failed)
        factor = _marginal(failures, count, INSIDE) - _marginal(total, size, OUTSIDE)
        factor = factor + _marginal(total - failures, size - count, OUTSIDE)
        return np.where(failures * size > total * count, factor, -np.inf)


def _marginal(failures: Any, count: Any, prior: tuple[float, float]) -> Any:
    from scipy.special import betaln

    return betaln(prior[0] + failures, prior[1] + count - failures) - betaln(*prior)
