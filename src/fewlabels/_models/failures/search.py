"""Find the boxes that best tell failed rows from the others.

A region's evidence is its log Bayes factor against one rate of failure everywhere, less the
logarithm of how many such regions could have been named. That charge keeps chance clusters out.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fewlabels._core.arrays import BoolArray, FloatArray
from fewlabels._features.encoding.columns import Column
from fewlabels._models.failures.region import Box, Condition
from fewlabels._tables.table import Table

# Beta priors on the rate of failure: most often near 1 in the region, and near 0 outside it.
INSIDE, OUTSIDE = (2.0, 0.5), (0.5, 1.5)

_MOST_BOXES, _MOST_CONDITIONS, _STARTS = 3, 4, 6
# Edges that lie side by side are much the same region, so each is charged only in part.
_EDGE_CHARGE = 0.8

# The least value inside a box, by the index of its condition.
_Cuts = dict[int, float]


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
