"""The array types used throughout, and their limits."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]
IntArray = NDArray[np.int64]
BoolArray = NDArray[np.bool_]

# A SciPy csr_array. SciPy has no annotations, and is imported only where it is needed.
Sparse: TypeAlias = Any

# A block of very many columns, dense or sparse.
Wide: TypeAlias = Any

EPSILON = float(np.finfo(np.float64).eps)

# Squares of larger values, summed over a pool, would overflow.
LARGEST_VALUE = 1e140


def first_where(wrong: BoolArray) -> int | None:
    return int(np.argmax(wrong)) if wrong.any() else None
