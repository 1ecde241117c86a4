"""What a method may spend, what it returns, and probabilities of inclusion."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.randomness import Stream, generator
from fewlabels._pools.sketch import Sketch

# A probability that rounding could put on either side of 1 counts as 1.
_CERTAIN = 1 - 1e-5


class SketchTooShort(Exception):
    """The method needs more candidates. A longer sketch continues the same draws."""


@dataclass(frozen=True)
class Conditions:
    """What the paper's theorem asks of a run of its Algorithm 2."""

    epsilon: float
    noise_controlling: bool


@dataclass(frozen=True, eq=False)
class Picks:
    """Distinct indices into a sketch, with their sampling weights."""

    indices: IntArray
    weights: FloatArray
    draws: int
    conditions: Conditions | None = None


@dataclass(frozen=True, eq=False)
class Allowance:
    """The most that may be spent: money where there are prices, and otherwise rows.

    Attributes
    ----------
    prices : ndarray of shape (n_rows,), optional
        By position in the pool.
    """

    total: float
    prices: FloatArray | None = None

    def prices_of(self, rows: IntArray) -> FloatArray:
        return np.ones(len(rows)) if self.prices is None else self.prices[rows]

    def covers(self, pool_size: int, closed: IntArray) -> bool:
        """Whether it buys every open row, which leaves nothing to choose."""
        if self.prices is None:
            return pool_size - len(closed) <= self.total
        return bool(np.delete(self.prices, closed).sum() <= self.total)

    def expected_rows(self, sketch: Sketch) -> float:
        """How many rows it buys when they are drawn at the sketch's rates."""
        mass = sketch.rates / sketch.chances
        return float(self.total / np.average(self.prices_of(sketch.rows), weights=mass))


class DrawnRows:
    """Rows drawn so far. A row drawn again is free, and its weights add up."""

    def __init__(self, sketch: Sketch, allowance: Allowance) -> None:
        self._weights: dict[int, float] = {}
        self._prices = allowance.prices_of(sketch.rows)
        self._left = allowance.total
        self._cheapest = self._prices.min()
        self.draws = 0

    @property
    def is_full(self) -> bool:
        return bool(self._left < self._cheapest)

    def add(self, index: int, weight: float) -> bool:
        """Take a draw, unless it is a new row that costs more than is left."""
        if index not in self._weights:
            if self._prices[index] > self._left:
                return False
            self._left -= self._prices[index]
        self._weights[index] = self._weights.get(index, 0.0) + weight
        self.draws += 1
        return True

    def picks(self, divisor: float, conditions: Conditions | None = None) -> Picks:
        indices = np.array(list(self._weights), dtype=np.int64)
        weights = np.array(list(self._weights.values())) / divisor
        return Picks(indices, weights, self.draws, conditions)


def independent_draws(sketch: Sketch, seed: int) -> Iterator[int]:
    """Draw from the whole pool with replacement, in proportion to the sketch's rates.

    A draw either repeats a row that has been seen, or is new. New rows are a sample
    without replacement, which is the order that the sketch already holds.
    """
    random = generator(seed, Stream.REPEAT)
    reach = np.append(0.0, sketch.rates.cumsum())
    total = reach[-1] if sketch.is_whole_pool else sketch.total_rate
    seen = 0
    while True:
        for point in (random.random(256) * total).tolist():
            if point < reach[seen]:
                yield int(reach.searchsorted(point, side="right")) - 1
            elif seen == len(sketch.rows):
                raise SketchTooShort
            else:
                seen += 1
                yield seen - 1


def chances(rates: FloatArray, counts: FloatArray, total: float) -> FloatArray:
    """Inclusion probabilities ``min(1, c * rate)``, which sum to ``total`` over the pool.

    Each row stands for ``counts`` of the pool's. One that reaches 1 stands only for itself.

    >>> chances(np.array([100.0, 1.0, 2.0]), counts=np.array([1.0, 2.0, 1.0]), total=2)
    array([1.  , 0.25, 0.5 ])
    """
    descending = np.sort(rates)[::-1]
    remaining = np.maximum(rates @ counts - descending.cumsum() + descending, descending)
    scales = (total - np.arange(len(rates))) / remaining
    uncapped = scales * descending < _CERTAIN
    scaled = rates * (scales[uncapped.argmax()] if uncapped.any() else np.inf)
    return np.where(scaled < _CERTAIN, scaled, 1.0)
