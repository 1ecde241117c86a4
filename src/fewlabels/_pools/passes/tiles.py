"""Work through a block's numbers in tiles that stay in cache, whatever their type and layout."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewlabels._core.arrays import FloatArray

_TILE_CELLS = 65_536
_LEAST_TILE_ROWS = 1024

# OpenBLAS multiplies matrices this small where they lie, and copies larger ones first.
_BATCH_ROWS = 128
_SMALL_PRODUCT = 1_000_000

# Measured: past this width, using the symmetry of a Gram matrix gains more than that.
_NARROW = 40

# NumPy loops over one row at a time, so short rows are laid end to end in runs of this many.
_RUN = 64


def tiles(numbers: NDArray[Any], width: int) -> Iterator[tuple[NDArray[Any], FloatArray]]:
    """Yield each tile with as many rows of a buffer, laid out alike, that is used again."""
    step = max(_TILE_CELLS // numbers.shape[1] // _BATCH_ROWS * _BATCH_ROWS, _LEAST_TILE_ROWS)
    is_columnar = abs(numbers.strides[0]) < abs(numbers.strides[1])
    buffer = np.empty((min(step, len(numbers)), width), order="F" if is_columnar else "C")
    for start in range(0, len(numbers), step):
        tile = numbers[start : start + step]
        yield tile, buffer[: len(tile)]


class Shift:
    """Subtracts one row from each of a tile's."""

    def __init__(self, origin: FloatArray) -> None:
        self._origin, self._origins = origin, np.tile(origin, _RUN)

    def __call__(self, tile: NDArray[Any], out: FloatArray) -> FloatArray:
        if _runs(tile) is tile or _runs(out) is out:
            np.subtract(tile, self._origin, out=out)
        else:
            np.subtract(_runs(tile), self._origins, out=_runs(out))
        return out


def product(tile: NDArray[Any], matrix: FloatArray, out: FloatArray) -> FloatArray:
    is_small = _BATCH_ROWS * matrix.size <= _SMALL_PRODUCT
    if is_small and not len(tile) % _BATCH_ROWS:
        batches = len(tile) // _BATCH_ROWS, _BATCH_ROWS, -1
        np.matmul(tile.reshape(batches), matrix, out=out.reshape(batches))
    else:
        np.matmul(tile, matrix, out=out)
    return out


def gram(tile: FloatArray) -> FloatArray:
    width = tile.shape[1]
    if not 1 < width <= _NARROW or len(tile) % _BATCH_ROWS:
        return tile.T @ tile
    # Two oblong products cover the lower triangle. A square one would get a slower kernel.
    batches, half = tile.reshape(-1, _BATCH_ROWS, width), width // 2
    across, result = batches.transpose(0, 2, 1), np.empty((width, width))
    result[half:] = (across[:, half:] @ batches).sum(axis=0)
    result[:half, :half] = (across[:, : half + 1] @ batches[..., :half]).sum(axis=0)[:half]
    result[:half, half:] = result[half:, :half].T
    return result


def by_column(extreme: np.ufunc, tile: NDArray[Any]) -> NDArray[Any]:
    """Each column's least or greatest value, by a function such as ``np.fmin``."""
    return extreme.reduce(extreme.reduce(_runs(tile)).reshape(-1, tile.shape[1]))


def _runs(tile: NDArray[Any]) -> NDArray[Any]:
    if len(tile) % _RUN or not tile.flags.c_contiguous:
        return tile
    return tile.reshape(len(tile) // _RUN, -1)
