"""Work through a block's numbers in tiles that stay in cache, whatever their type and layout."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewlabels._core.arrays import FloatArray

_TILE_CELLS = 65_536
_LEAST_TILE_ROWS = 1024

# NumPy loops over one row at a time, so short rows are laid end to end in runs of this many.
_RUN = 64


def centred_tiles(
    numbers: NDArray[Any], origin: FloatArray
) -> Iterator[tuple[NDArray[Any], FloatArray]]:
    """Yield each tile, and its distances from ``origin`` in a buffer that is used again."""
    step = max(_TILE_CELLS // numbers.shape[1] // _RUN * _RUN, _LEAST_TILE_ROWS)
    is_columnar = abs(numbers.strides[0]) < abs(numbers.strides[1])
    buffer = np.empty((min(step, len(numbers)), len(origin)), order="F" if is_columnar else "C")
    origins = np.tile(origin, _RUN)
    for start in range(0, len(numbers), step):
        tile = numbers[start : start + step]
        centred = buffer[: len(tile)]
        if _runs(tile) is tile:
            np.subtract(tile, origin, out=centred)
        else:
            np.subtract(_runs(tile), origins, out=centred.reshape(-1, len(origins)))
        yield tile, centred


def by_column(extreme: np.ufunc, tile: NDArray[Any]) -> NDArray[Any]:
    """Each column's ``np.fmin`` or ``np.fmax``."""
    return extreme.reduce(extreme.reduce(_runs(tile)).reshape(-1, tile.shape[1]))


def _runs(tile: NDArray[Any]) -> NDArray[Any]:
    if len(tile) % _RUN or not tile.flags.c_contiguous:
        return tile
    return tile.reshape(len(tile) // _RUN, -1)
