"""Turn rates into probabilities of inclusion."""

import numpy as np

from fewlabels._core.arrays import FloatArray

# A probability that rounding could put on either side of 1 counts as 1.
_CERTAIN = 1 - 1e-5


def inclusion_scale(rates: FloatArray, total_rate: float, count: float) -> float:
    """Find c for which ``min(1, c * rate)`` sums to ``count`` over the pool.

    ``rates`` need only hold the rows that reach 1. The rest count through ``total_rate``.

    >>> inclusion_scale(np.array([100.0, 1.0, 1.0, 2.0]), total_rate=104.0, count=2)
    0.25
    """
    descending = np.sort(rates)[::-1]
    taken = np.arange(len(rates))
    remaining = np.maximum(total_rate - descending.cumsum() + descending, descending)
    scales = (count - taken) / remaining
    uncapped = scales * descending < _CERTAIN
    return float(scales[uncapped.argmax()]) if uncapped.any() else np.inf


def inclusion(rates: FloatArray, scale: float) -> FloatArray:
    """Each row's probability, at most 1."""
    return np.where(rates * scale < _CERTAIN, rates * scale, 1.0)
