"""Sum a row's values that share a hash. Otherwise x.x would be wrong, and the step overshoot."""

import numpy as np
from numpy.typing import NDArray

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._online.kernels.compiling import apart
from fewlabels._online.kernels.machine import lowest_bit
from fewlabels._online.kernels.vectors import are_equal

# Where in the row each hash last comes. Half the usual width keeps more of it in the cache.
Positions = NDArray[np.uint32]

# A mask of this many bits stays positive.
_BITS = 62


@apart
def merge_repeats(seen: Positions, features: IntArray, values: FloatArray, last: IntArray) -> int:
    """Shorten the row in place, and return its length. ``last`` is the merged row before it."""
    if are_equal(features, last):
        return len(features)
    # Unsigned positions spare numba's test for counting from the end.
    for i in range(len(features)):
        seen[np.uint64(features[i])] = i
    count = 0
    for start in range(0, len(features), _BITS):
        # A branch at each feature would be mispredicted, so a mask says which come again.
        own, again = features[start : start + _BITS], 0
        for i in range(len(own)):
            again |= int(seen[np.uint64(own[i])] != start + i) << i
        kept = again ^ (1 << len(own)) - 1
        while again:
            at, again = np.uint64(start + lowest_bit(again)), again & again - 1
            values[seen[np.uint64(features[at])]] += values[at]
        while kept:
            at, kept = np.uint64(start + lowest_bit(kept)), kept & kept - 1
            features[np.uint64(count)], values[np.uint64(count)] = features[at], values[at]
            count += 1
    return count
