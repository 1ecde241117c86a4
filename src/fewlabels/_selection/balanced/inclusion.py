"""Turn rates into probabilities of inclusion."""

import numpy as np

from fewlabels._core.arrays import FloatArray

# A probability that rounding could put on either side of 1 counts as 1.
_CERTAIN = 1 - 1e-5


def chances(rates: FloatArray, counts: FloatArray, total: float) -> FloatArray:
    """``min(1, c * rate)``, with the c at which that sums to ``total`` over the pool.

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
