"""Pass three: score every row and keep the candidates that selectors work on.

Each row arrives after an exponential wait, keyed by (seed, row), at a rate such as its
leverage. The first arrivals are a sample without replacement in proportion to the rates.
They do not depend on how the pool is split, and a longer sketch starts with a shorter one.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.linalg import squared_norms
from fewlabels._core.randomness import Stream, row_uniforms
from fewlabels._features.basis import Features
from fewlabels._pools.leverage import Scorer, leverage_scorer
from fewlabels._pools.pool import Pool
from fewlabels._tables.table import Table

_CHUNK_ROWS = 8192


@dataclass(frozen=True, eq=False)
class Rate:
    """How fast rows arrive: at their leverage plus a ``floor``, or else at their ``score``.

    ``factors`` multiply the rates, by position in the pool.
    """

    floor: float = 0.0
    score: Scorer | None = None
    factors: FloatArray | None = None

    def __call__(self, block: Table, leverage: FloatArray, rows: IntArray) -> FloatArray:
        rates = self.score(block) if self.score else leverage + self.floor
        return rates if self.factors is None else rates * self.factors[rows]


def _ones(block: Table) -> FloatArray:
    return np.ones(len(block))


by_leverage, evenly = Rate(), Rate(score=_ones)


@dataclass(frozen=True, eq=False)
class SketchRows:
    """Some of a pool's rows as selectors see them: positions, points, basis values, rates."""

    rows: IntArray
    points: FloatArray
    vectors: FloatArray
    rates: FloatArray

    @classmethod
    def of(cls, pool: Pool, features: Features, rate: Rate, rows: IntArray) -> SketchRows:
        table = pool.take(rows)
        points = features.encoder.encode(table)
        vectors = features.vectors(points)
        return cls(
            rows, features.places(points), vectors, rate(table, squared_norms(vectors), rows)
        )


@dataclass(frozen=True, eq=False)
class Sketch(SketchRows):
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

    @property
    def shares(self) -> FloatArray:
        """The share of the pool that each row stands for."""
        counts = 1 / self.chances
        return counts / counts.sum()


@dataclass(frozen=True, eq=False)
class _Arrivals:
    """The rows that have arrived. ``cells`` come along if taking them would cost another pass."""

    times: FloatArray
    rows: IntArray
    rates: FloatArray
    cells: Table | None
    total_rate: float
    largest_leverage: float

    def at(self, kept: IntArray) -> _Arrivals:
        cells = None if self.cells is None else self.cells.take(kept)
        arrays = self.times[kept], self.rows[kept], self.rates[kept]
        return _Arrivals(*arrays, cells, self.total_rate, self.largest_leverage)


@dataclass(eq=False)
class _Race:
    """The pass's two steps.

    Attributes
    ----------
    deadline : float
        A time by which ``size`` rows are known to arrive. Blocks share it to drop later rows
        at once. Any such time gives the same sketch, so threads need no lock.
    """

    score: Scorer
    rate: Rate
    size: int
    seed: int
    keeps_cells: bool
    deadline: float = np.inf

    def run(self, block: Table, rows: IntArray) -> _Arrivals:
        leverage = self.score(block)
        rates = self.rate(block, leverage, rows)
        times = -np.log(row_uniforms(self.seed, Stream.ARRIVAL, rows)) / rates
        cells = block if self.keeps_cells else None
        return self._first(_Arrivals(times, rows, rates, cells, rates.sum(), leverage.max()))

    def merge(self, first: _Arrivals, second: _Arrivals) -> _Arrivals:
        cells = first.cells
        both = _Arrivals(
            np.concatenate([first.times, second.times]),
            np.concatenate([first.rows, second.rows]),
            np.concatenate([first.rates, second.rates]),
            None if cells is None or second.cells is None else cells.stacked_on(second.cells),
            first.total_rate + second.total_rate,
            max(first.largest_leverage, second.largest_leverage),
        )
        return self._first(both)

    def _first(self, arrivals: _Arrivals) -> _Arrivals:
        kept = np.flatnonzero(arrivals.times <= self.deadline)
        if len(kept) > self.size:
            times = arrivals.times[kept]
            kept = np.sort(kept[np.argpartition(times, self.size)[: self.size]])
            self.deadline = min(self.deadline, arrivals.times[kept].max())
        return arrivals.at(kept)


def _shortlisted(pool: Pool, features: Features, race: _Race) -> _Arrivals | None:
    """The race's result from the rows that the first pass kept, where they are sure to give it."""
    shortlist = pool.profile.shortlist if pool.profile else None
    if not shortlist or shortlist.seed != race.seed or pool.profile.n_rows != len(pool):
        return None
    if race.rate.score or race.rate.factors is not None or len(shortlist.rows) <= race.size:
        return None
    earliest, largest = shortlist.bounds(features, race.rate.floor)
    if not earliest:
        return None
    arrivals = replace(race).run(shortlist.cells, shortlist.rows)
    if arrivals.times.max() > earliest or arrivals.largest_leverage < largest:
        return None
    # Each function of a basis has a mean square of 1 over the pool.
    return replace(arrivals, total_rate=len(pool) * (features.rank + race.rate.floor))


def sketch_pool(pool: Pool, features: Features, rate: Rate, size: int, seed: int) -> Sketch:
    """Keep the first ``size`` rows to arrive, or all the rows of a smaller pool."""
    race = _Race(leverage_scorer(features), rate, size + 1, seed, not pool.is_held)
    pool = pool.widened(len(features.transform) - 1)
    arrivals = _shortlisted(pool, features, race) or pool.summarise(race.run, race.merge)
    order = np.argsort(arrivals.times)
    kept = arrivals.at(order[:size])
    if kept.cells is not None:
        pool.cache.keep(kept.rows, kept.cells)
    # A few at a time, since the cells of a wide pool take far more room than its points.
    chunks = np.array_split(kept.rows, -(-len(kept.rows) // _CHUNK_ROWS))
    points = np.concatenate([features.encoder.encode(pool.take(chunk)) for chunk in chunks])
    return Sketch(
        rows=kept.rows,
        points=features.places(points),
        vectors=features.vectors(points),
        rates=kept.rates,
        horizon=float(arrivals.times[order[size]]) if len(order) > size else np.inf,
        pool_size=len(pool),
        total_rate=kept.total_rate,
        largest_leverage=kept.largest_leverage,
    )
