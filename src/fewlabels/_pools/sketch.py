"""Pass three: score every row and keep the candidates that selectors work on.

Each row arrives after an exponential wait, keyed by (seed, row), at a rate such as its
leverage. The first arrivals are a sample without replacement in proportion to the rates.
They do not depend on how the pool is split, and a longer sketch starts with a shorter one.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.linalg import squared_norms
from fewlabels._core.randomness import Stream, row_uniforms
from fewlabels._features.basis import Features
from fewlabels._pools.pool import Pool
from fewlabels._tables.table import Table

# From rows' cells, leverages and positions to their rates.
Rate = Callable[[Table, FloatArray, IntArray], FloatArray]


def by_leverage(_block: Table, leverage: FloatArray, _rows: IntArray) -> FloatArray:
    return leverage


@dataclass(frozen=True, eq=False)
class Rows:
    """Some of a pool's rows as selectors see them: positions, points, basis values, rates."""

    rows: IntArray
    points: FloatArray
    vectors: FloatArray
    rates: FloatArray

    @classmethod
    def of(cls, pool: Pool, features: Features, rate: Rate, rows: IntArray) -> Rows:
        table = pool.take(rows)
        points = features.encoder.encode(table)
        vectors = features.vectors(points)
        return cls(
            rows, features.places(points), vectors, rate(table, squared_norms(vectors), rows)
        )


@dataclass(frozen=True, eq=False)
class Sketch(Rows):
    """The first rows to arrive, in order, with totals over the whole pool.

    Attributes
    ----------
    horizon : float
        When the first row outside the sketch arrives: infinite if there is none.
    """

    horizon: float
    pool_size: int
    total_rate: float
    largest_leverage: float

    @property
    def is_whole_pool(self) -> bool:
        return len(self.rows) == self.pool_size

    @property
    def chances(self) -> FloatArray:
        """The probability with which each row is here. It stands for the inverse as many."""
        return -np.expm1(-self.rates * self.horizon)

    def joined(self, known: Rows) -> tuple[Rows, FloatArray, IntArray]:
        """Put known rows in front of the others, to stand for themselves alone.

        Returns those rows, how many of the pool's each stands for, and where the others
        are in the sketch.
        """
        others = np.flatnonzero(~np.isin(self.rows, known.rows))
        rows = Rows(
            np.concatenate([known.rows, self.rows[others]]),
            np.concatenate([known.points, self.points[others]]),
            np.concatenate([known.vectors, self.vectors[others]]),
            np.concatenate([known.rates, self.rates[others]]),
        )
        return rows, np.append(np.ones(len(known.rows)), 1 / self.chances[others]), others


@dataclass(frozen=True, eq=False)
class _Arrivals:
    times: FloatArray
    rows: IntArray
    rates: FloatArray
    points: FloatArray
    total_rate: float
    largest_leverage: float

    def first(self, count: int) -> _Arrivals:
        if len(self.times) <= count:
            return self
        return self.at(np.argpartition(self.times, count)[:count])

    def at(self, kept: IntArray) -> _Arrivals:
        arrays = self.times[kept], self.rows[kept], self.rates[kept], self.points[kept]
        return _Arrivals(*arrays, self.total_rate, self.largest_leverage)


def sketch_pool(pool: Pool, features: Features, rate: Rate, size: int, seed: int) -> Sketch:
    """Keep the first ``size`` rows to arrive, or all the rows of a smaller pool."""
    arrivals = pool.widened(len(features.transform)).summarise(
        partial(_block_arrivals, features, rate, size + 1, seed), partial(_merge, size + 1)
    )
    order = np.argsort(arrivals.times)
    kept = arrivals.at(order[:size])
    return Sketch(
        rows=kept.rows,
        points=features.places(kept.points),
        vectors=features.vectors(kept.points),
        rates=kept.rates,
        horizon=float(arrivals.times[order[size]]) if len(order) > size else np.inf,
        pool_size=len(pool),
        total_rate=kept.total_rate,
        largest_leverage=kept.largest_leverage,
    )


def _block_arrivals(
    features: Features, rate: Rate, size: int, seed: int, block: Table, rows: IntArray
) -> _Arrivals:
    points = features.encoder.encode(block)
    leverage = squared_norms(features.vectors(points))
    rates = rate(block, leverage, rows)
    times = -np.log(row_uniforms(seed, Stream.ARRIVAL, rows)) / rates
    return _Arrivals(times, rows, rates, points, rates.sum(), leverage.max()).first(size)


def _merge(size: int, first: _Arrivals, second: _Arrivals) -> _Arrivals:
    if len(first.times) == size:
        second = second.at(np.flatnonzero(second.times < first.times.max()))
    return _Arrivals(
        np.concatenate([first.times, second.times]),
        np.concatenate([first.rows, second.rows]),
        np.concatenate([first.rates, second.rates]),
        np.concatenate([first.points, second.points]),
        first.total_rate + second.total_rate,
        max(first.largest_leverage, second.largest_leverage),
    ).first(size)
