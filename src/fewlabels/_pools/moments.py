"""The numeric columns' means, extremes and cross products, taken tile by tile."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewlabels._core.arrays import FloatArray
from fewlabels._features.encoder import MAX_PLAIN_WIDTH

EXTREMES = 4

_ORIGIN_ROWS = 32

# Means within this many standard deviations of 0 cost four digits at most if left in.
_NEAR_ZERO = 100

_TILE_CELLS = 65_536
_LEAST_TILE_ROWS = 1024

# OpenBLAS multiplies matrices this small where they lie, and copies larger ones first.
_BATCH_ROWS = 128
_SMALL_PRODUCT = 1_000_000

# Measured: past this width, using the symmetry of a Gram matrix gains more than that.
_NARROW = 40

# NumPy loops over one row at a time, so short rows are laid end to end in runs of this many.
_RUN = 64


@dataclass(frozen=True, eq=False)
class Moments:
    """The numeric columns' moments and extremes. Each array has an entry for each column.

    Attributes
    ----------
    squares : ndarray
        Sums of squared distances from the mean.
    products : ndarray of shape (n_columns, n_columns), optional
        Sums of products of those distances: NaN for a column with blanks. They spare a pool
        of plain numbers its second pass.
    lows, highs : ndarray of shape (up to EXTREMES, n_columns)
        The most extreme of the tiles' extremes, from the outside in. Each is another cell.
    loss : float
        How many times coarser the products' rounding is than that of centred numbers.
    """

    filled: FloatArray
    mean: FloatArray
    squares: FloatArray
    products: FloatArray | None
    lows: FloatArray
    highs: FloatArray
    loss: float = 1.0

    @classmethod
    def of(cls, numbers: NDArray[Any]) -> Moments:
        width = numbers.shape[1]
        if not width:
            return cls(np.empty(0), np.empty(0), np.empty(0), None, *np.empty((2, 1, 0)))
        # Summing distances from a typical row keeps the digits that a large offset would take.
        origin = _origin(numbers)
        is_centred = numbers.dtype == np.float64 and not origin.any()
        filled, sums, squares = np.zeros((3, width))
        products = np.zeros((width, width)) if width <= MAX_PLAIN_WIDTH else None
        has_blanks = np.zeros(width, dtype=bool)
        lows, highs, centre = [], [], Shift(origin)
        for tile, buffer in tiles(numbers, width):
            centred = tile if is_centred else centre(tile, buffer)
            filled += len(tile)
            total = np.ones(len(tile)) @ centred
            # The extremes that pass over blanks are the slower ones.
            is_full = not np.isnan(total).any()
            lows.append(by_column(np.minimum if is_full else np.fmin, tile))
            highs.append(by_column(np.maximum if is_full else np.fmax, tile))
            if not is_full:
                has_blanks |= np.isnan(total)
                blank = np.isnan(centred)
                filled -= np.count_nonzero(blank, axis=0)
                centred = np.where(blank, 0.0, centred)
                total = np.ones(len(tile)) @ centred
            sums += total
            if products is None:
                squares += np.einsum("ij,ij->j", centred, centred)
            else:
                products += gram(centred)

        shift = sums / np.maximum(filled, 1)
        if products is not None:
            squares = products.diagonal().copy()
            products -= np.outer(sums, shift)
            products[has_blanks] = products[:, has_blanks] = np.nan
        about_mean = np.maximum(squares - sums * shift, 0)
        loss = np.divide(squares, about_mean, out=np.ones(width), where=about_mean > 0).max()
        ends = _outermost(np.array(lows, np.float64), np.array(highs, np.float64))
        return cls(filled, origin + shift, about_mean, products, *ends, float(loss))

    def merged(self, other: Moments) -> Moments:
        filled = self.filled + other.filled
        share = other.filled / np.maximum(filled, 1)
        gap = other.mean - self.mean
        pull = gap * self.filled * share
        products = None
        if self.products is not None and other.products is not None:
            products = self.products + other.products + np.outer(gap, pull)
        return Moments(
            filled,
            self.mean + gap * share,
            self.squares + other.squares + gap * pull,
            products,
            *_outermost(np.vstack([self.lows, other.lows]), np.vstack([self.highs, other.highs])),
            max(self.loss, other.loss),
        )


def _origin(numbers: NDArray[Any]) -> FloatArray:
    """An origin for sums: zero if that will do, or else the mean of a few rows, or any value."""
    some = numbers[:: -(-len(numbers) // _ORIGIN_ROWS)].astype(np.float64)
    if (np.abs(some.mean(axis=0)) <= _NEAR_ZERO * some.std(axis=0)).all():
        return np.zeros(numbers.shape[1])
    counts = np.count_nonzero(~np.isnan(some), axis=0)
    typical = np.nansum(some, axis=0) / np.maximum(counts, 1)
    if not counts.all():
        typical[counts == 0] = np.nan_to_num(np.fmin.reduce(numbers[:, counts == 0]))
    return typical


def _outermost(lows: FloatArray, highs: FloatArray) -> tuple[FloatArray, FloatArray]:
    return np.sort(lows, axis=0)[:EXTREMES], -np.sort(-highs, axis=0)[:EXTREMES]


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
