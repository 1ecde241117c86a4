"""The rates at which rows arrive in a sketch, and so their chances of being chosen."""

from collections.abc import Callable
from functools import partial

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._pools.passes.sketch import Floored, Rate
from fewlabels._tables.table import Table

Score = Callable[[Table], FloatArray]

# A floor under leverage, as a share of its mean, keeps typical rows from weighing too much.
_FLOOR = 1 / 3


def evenly(_block: Table, leverage: FloatArray, _rows: IntArray) -> FloatArray:
    return np.ones(len(leverage))


def balanced_rate(rank: int, score: Score | None) -> Rate:
    return partial(_by_score, score) if score else Floored(_FLOOR * rank)


def discounted(rate: Rate, prices: FloatArray, price_power: float) -> Rate:
    """Divide a rate by this power of the price."""
    # A free row counts as far cheaper than any other, which keeps its rate finite.
    floor = prices[prices > 0].min() / 100
    return partial(
        _scaled, rate, np.maximum((floor / np.maximum(prices, floor)) ** price_power, 1e-100)
    )


def _by_score(score: Score, block: Table, _leverage: FloatArray, _rows: IntArray) -> FloatArray:
    return score(block)


def _scaled(
    rate: Rate, factors: FloatArray, block: Table, leverage: FloatArray, rows: IntArray
) -> FloatArray:
    return rate(block, leverage, rows) * factors[rows]
