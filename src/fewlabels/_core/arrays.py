"""Names for the array types used throughout."""

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]
IntArray = NDArray[np.int64]
BoolArray = NDArray[np.bool_]

EPSILON = float(np.finfo(np.float64).eps)

# Squares of larger values, summed over a pool, would overflow.
LARGEST_VALUE = 1e140
