"""Weights for any set of labelled rows, however they came to be labelled."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._features.basis import Features
from fewlabels._pools.passes.sketch import Rate, SketchRows, Sketch, by_leverage, sketch_pool
from fewlabels._pools.pool import Pool
from fewlabels._selection.balanced.calibration import (
    calibrated_weights,
    follow_the_columns,
    raked_to_prices,
)
from fewlabels._selection.balanced.sampling import candidates_per_cell
from fewlabels._selection.balanced.weighted_sketch import WeightedSketch
from fewlabels._selection.rates import balanced_rate, evenly
from fewlabels._tables.table import Table

Method = Literal["balanced", "bss", "leverage", "uniform"]

# Twice as many gave the same excess error on six tables, and half as many did too.
_LEAST_SKETCH = 4096


def usual_rate(method: Method, rank: int) -> Rate:
    """The rate at which a method draws rows where there are no prices and no labels."""
    if method == "balanced":
        return balanced_rate(rank, None)
    return evenly if method == "uniform" else by_leverage


def sketch_size(method: Method, rank: int, count: int) -> int:
    """How many rows stand for the pool when ``count`` are to be labelled."""
    return max(_LEAST_SKETCH, (candidates_per_cell(rank) if method == "balanced" else 3) * count)


@dataclass(frozen=True, eq=False)
class Weighting:
    """Calibrates weights against a ``reference`` sketch, so that it needs the pool no more.

    ``prices`` are given only where they differ.
    """

    basis: Features
    method: Method
    reference: Sketch
    prices: FloatArray | None

    @classmethod
    def of(
        cls,
        pool: Pool,
        basis: Features,
        method: Method,
        count: int,
        prices: FloatArray | None,
        seed: int,
    ) -> Weighting:
        rate, size = usual_rate(method, basis.rank), sketch_size(method, basis.rank, count)
        return cls(basis, method, sketch_pool(pool, basis, rate, size, seed), prices)

    def __call__(self, rows: IntArray, table: Table) -> FloatArray:
        """``table`` holds the cells of ``rows``, which are ascending."""
        if self.method == "uniform" or not len(rows):
            return np.ones(len(rows)) / max(len(rows), 1)
        rate = usual_rate(self.method, self.basis.rank)
        labelled = SketchRows.of(Pool.of(table), self.basis, rate, np.arange(len(rows)))
        return self.raked(rows, calibrated_weights(self.reference, replace(labelled, rows=rows)))

    def raked(self, rows: IntArray, weights: FloatArray) -> FloatArray:
        """Undo the preference for cheap rows."""
        if self.prices is None or not self._is_tilted:
            return weights
        return raked_to_prices(weights, rows, self.prices)

    @cached_property
    def _is_tilted(self) -> bool:
        pool = WeightedSketch.alone(self.reference)
        return self.method == "balanced" and follow_the_columns(self.prices, pool)
