"""Sum a row's values that share a hash. Otherwise x.x would be wrong, and the step overshoot."""

import numpy as np
from numpy.typing import NDArray

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._online.kernels.compiling import apart
from fewlabels._online.kernels.vectors import are_equal

# Where in the row each hash first comes. Half the usual width keeps more of it in the cache.
Positions = NDArray[np.uint32]


@apart
def merge_repeats(seen: Positions, features: IntArray, values: FloatArray, last: IntArray) -> int:
    """Shorten the row in place, and return its length. ``last`` is the merged row before it."""
    if are_equal(features, last):
        return len(features)
    # Short passes beat one that branches at each repeat. Unsigned positions spare numba's test for
    # counting from the end.
    for i in range(len(features) - 1, -1, -1):
        seen[np.uint64(features[np.uint64(i)])] = i
    count = 0
    for i in range(len(features)):
        count += seen[np.uint64(features[i])] == i
    if count < len(features):
        for i in range(len(features)):
            value, values[i] = values[i], 0.0
            values[seen[np.uint64(features[i])]] += value
        count = 0
        for i in range(len(features)):
            features[np.uint64(count)], values[np.uint64(count)] = features[i], values[i]
            count += seen[np.uint64(features[i])] == i
    return count
