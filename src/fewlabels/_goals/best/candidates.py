"""The most promising rows of a pool of any size, found in one pass.

In a dense pool the best-scoring rows all lie on one peak, and a batch of them would have no
variety. So rows are dealt at random into tiers, each an eighth of the size of the one before, and
every tier keeps its own best. The small tiers reach far from the peak.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.randomness import Stream, row_uniforms
from fewlabels._tables.table import Table

_THINNING = 8


@dataclass(frozen=True, eq=False)
class Candidates:
    """Ascending positions, with their scores and cells."""

    rows: IntArray
    scores: FloatArray
    cells: Table


@dataclass(frozen=True, eq=False)
class Screen:
    """Keeps ``size`` rows of each tier: the same ones however the pool is split."""

    score: Callable[[Table, IntArray], FloatArray]
    size: int
    seed: int

    def __call__(self, block: Table, rows: IntArray) -> Candidates:
        return self._kept(rows, self.score(block, rows), block)

    def merge(self, first: Candidates, second: Candidates) -> Candidates:
        rows, scores = np.append(first.rows, second.rows), np.append(first.scores, second.scores)
        return self._kept(rows, scores, first.cells.stacked_on(second.cells))

    def _kept(self, rows: IntArray, scores: FloatArray, cells: Table) -> Candidates:
        keys = row_uniforms(self.seed, Stream.TIER, rows)
        tiers = np.floor(-np.log(keys) / np.log(_THINNING))
        order = np.lexsort([keys, -scores, tiers])
        places = np.arange(len(rows)) - tiers[order].searchsorted(tiers[order])
        kept = np.sort(order[places < self.size])
        return Candidates(rows[kept], scores[kept], cells.take(kept))
