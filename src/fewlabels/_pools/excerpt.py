"""All that a fit needs of a pool, so that the pool itself can be let go."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fewlabels._core.arrays import IntArray
from fewlabels._features.family import Family
from fewlabels._pools.outliers import Outlier
from fewlabels._pools.plan import Plan
from fewlabels._tables.table import Table


@dataclass(frozen=True, eq=False)
class Excerpt:
    """Some ``rows`` in ascending order with their ``table`` of cells, and a random ``sample``."""

    plan: Plan
    family: Family
    outliers: list[Outlier]
    rows: IntArray
    table: Table
    sample: Table
    pool_size: int
    seed: int

    def at(self, rows: IntArray) -> Excerpt:
        return replace(self, rows=rows, table=self.table.take(self.rows.searchsorted(rows)))

    def joined(self, other: Excerpt) -> Excerpt:
        rows, firsts = np.unique(np.append(self.rows, other.rows), return_index=True)
        return replace(self, rows=rows, table=self.table.stacked_on(other.table).take(firsts))
