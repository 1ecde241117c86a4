"""All that a fit needs of a pool, so that the pool itself can be let go."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fewlabels._core.arrays import IntArray
from fewlabels._features.families.family import Family
from fewlabels._pools.passes.outliers import Outlier
from fewlabels._pools.plan import Plan
from fewlabels._tables.table import Table


@dataclass(frozen=True, eq=False)
class Excerpt:
    """Some ``rows`` in ascending order with their ``table`` of cells, and a random ``sample``.

    ``groups`` has a number for each row's group, where groups are labelled whole.
    """

    plan: Plan
    family: Family
    outliers: list[Outlier]
    rows: IntArray
    table: Table
    sample: Table
    pool_size: int
    seed: int
    groups: IntArray | None = None

    def at(self, rows: IntArray) -> Excerpt:
        return self._taken(self.rows.searchsorted(rows))

    def joined(self, other: Excerpt) -> Excerpt:
        rows, table = np.append(self.rows, other.rows), self.table.stacked_on(other.table)
        groups = None if other.groups is None else np.r_[self.groups, other.groups]
        both = replace(self, rows=rows, table=table, groups=groups)
        return both._taken(np.unique(rows, return_index=True)[1])

    def _taken(self, at: IntArray) -> Excerpt:
        groups = None if self.groups is None else self.groups[at]
        return replace(self, rows=self.rows[at], table=self.table.take(at), groups=groups)
