"""The two plain samples that the other methods are measured against."""

import numpy as np

from fewlabels._pools.passes.sketch import Sketch
from fewlabels._selection.picks import Allowance, DrawnRows, Picks, SketchTooShort, independent_draws


def leverage_sample(sketch: Sketch, allowance: Allowance, seed: int) -> Picks:
    """Draw independently by leverage, and weight each draw by its inverse probability."""
    basket = DrawnRows(sketch, allowance)
    mean_rate = sketch.total_rate / sketch.pool_size
    for index in independent_draws(sketch, seed):
        if not basket.add(index, mean_rate / sketch.rates[index]) or basket.is_full:
            break
    return basket.picks(max(basket.draws, 1))


def uniform_sample(sketch: Sketch, allowance: Allowance) -> Picks:
    """Take rows in order of arrival, which is a random order when all rates are equal."""
    spent = allowance.prices_of(sketch.rows).cumsum()
    count = int(spent.searchsorted(allowance.total, side="right"))
    if count == len(spent) and not sketch.is_whole_pool:
        raise SketchTooShort
    return Picks(np.arange(count), np.ones(count) / max(count, 1), count)
