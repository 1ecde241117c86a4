"""Every row's leverage, and a shortlist that lets a long file be read only once.

True leverage needs the whole pool's Gram matrix, but a row's distance from its own block's mean
is known at once. Rows that would arrive early at that rate are kept, with each block's farthest.
Afterwards, the blocks' moments bound the true rate of every row that was dropped. If the bound
proves that none of those belongs in the sketch, it is exactly what a second pass would give.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.linalg import squared_norms, triangular_factor
from fewlabels._core.randomness import Stream, row_uniforms
from fewlabels._features.basis import Features
from fewlabels._features.encoder import Encoder
from fewlabels._pools.moments import Moments, Shift, product, tiles
from fewlabels._tables.table import Table

Scorer = Callable[[Table], FloatArray]

# Squares up to this size may cancel, and leave eleven digits.
_LARGEST_SQUARE = 1e5

# About this many rows are kept: eight times the sketch for 500 labels.
KEPT_ROWS = 100_000
_FARTHEST = 16

# The kept rows, and each block's moments, must stay a small part of the pool and of memory.
_LEAST_POOL, _MOST_COLUMNS, _MOST_CELLS = 4, 50, 10**10

# The ridge lets a block have constant or collinear columns. The margin covers rounding.
_RIDGE, _MARGIN = 1e-6, 1.01


def is_plain(encoder: Encoder) -> bool:
    """Whether a row without blanks is encoded just by centring and scaling its numbers."""
    is_scaled = all(c.role == "value" and c.spacing != "log" for c in encoder.used)
    return encoder.projection is None and bool(encoder.used) and is_scaled


def leverage_scorer(features: Features) -> Scorer:
    if features.expansion is None and is_plain(features.encoder):
        return partial(_from_cells, features, SquaredNorm(*affine_basis(features)))
    return partial(_from_vectors, features)


def _from_vectors(features: Features, block: Table) -> FloatArray:
    return squared_norms(features.vectors(features.encoder.encode(block)))


def affine_basis(features: Features) -> tuple[FloatArray, FloatArray, FloatArray]:
    """A plain row x has the basis values ``(x - centers) @ linear + offset``: those three."""
    used = features.encoder.used
    centers, scales = np.array([(column.center, column.scale) for column in used]).T.copy()
    return centers, features.transform[1:] / scales[:, None], features.transform[0]


def _from_cells(features: Features, norm: SquaredNorm, block: Table) -> FloatArray:
    leverage = norm(block.numeric([column.name for column in features.encoder.used]))
    # Blanks give NaN. A basis without a constant may be near 0, where rounding would show.
    if len(rest := np.flatnonzero(~(leverage > 1e-2))):
        leverage[rest] = _from_vectors(features, block.take(rest))
    return leverage


class SquaredNorm:
    """|(x - centers) linear + offset|^2 for each row x, as |x root|^2 + x . slopes + constant.

    Where it is safe, the last two take in the centres, which saves a sweep over the cells.
    """

    def __init__(self, centers: FloatArray, linear: FloatArray, offset: FloatArray) -> None:
        self.root = np.ascontiguousarray(triangular_factor(linear.T).T)
        if is_near := np.sum((np.abs(centers) @ np.abs(self.root)) ** 2) < _LARGEST_SQUARE:
            offset = offset - centers @ linear
        self.centers = None if is_near else Shift(centers)
        self.slopes, self.constant = 2 * linear @ offset, float(offset @ offset)

    def __call__(self, numbers: NDArray[Any]) -> FloatArray:
        pieces, ones = [], np.ones(self.root.shape[1])
        half = self.root.shape[1] // 32 * 16
        for tile, out in tiles(numbers, self.root.shape[1]):
            if self.centers:
                tile = self.centers(tile, np.empty_like(tile, np.float64))
            # The plain sweep goes first, since it brings the tile into cache the faster.
            pieces.append(tile @ self.slopes)
            # The root is triangular, so its later half needs only the later columns.
            if half:
                product(tile, self.root[:, :half], out[:, :half])
            product(tile[:, half:], self.root[half:, half:], out[:, half:])
            is_by_row = out.flags.c_contiguous
            pieces[-1] += np.vecdot(out, out) if is_by_row else np.square(out, out=out) @ ones
        return np.concatenate(pieces) + self.constant


@dataclass(frozen=True, eq=False)
class Shortlist:
    """The rows that the first pass keeps, in case a sketch wants them.

    The kept ``rows`` with their ``cells``. In each block, a row is ``mean + z @ root``.

    Attributes
    ----------
    patience : float
        A dropped row's wait is longer than this times |z|^2 + the number of columns.
    reaches : ndarray of shape (n_blocks,)
        The largest |z|^2 of a dropped row.
    """

    seed: int
    patience: float
    rows: IntArray
    cells: Table
    means: FloatArray
    roots: FloatArray
    reaches: FloatArray

    @classmethod
    def of(
        cls, block: Table, rows: IntArray, moments: Moments, pool_size: int, seed: int
    ) -> Shortlist | None:
        """Shortlist a block, if the pool is long and has only a few columns of plain numbers."""
        width, products = len(moments.mean), moments.products
        is_long = _LEAST_POOL * KEPT_ROWS <= pool_size <= _MOST_CELLS // max(width, 1)
        if not is_long or block.texts or width > _MOST_COLUMNS:
            return None
        if products is None or not np.isfinite(products).all():
            return None
        spreads = np.sqrt(moments.squares / len(rows))
        spreads = np.maximum(spreads, 1e-12 * np.abs(moments.mean) + 1e-140)
        sizes, axes = np.linalg.eigh(products / len(rows) / spreads / spreads[:, None])
        sizes = np.sqrt(np.maximum(sizes, _RIDGE))
        whitening = axes / sizes / spreads[:, None]
        squares = SquaredNorm(moments.mean, whitening, np.zeros(width))(block.numbers)

        patience = KEPT_ROWS / (2 * width * pool_size)
        is_kept = -np.log(row_uniforms(seed, Stream.ARRIVAL, rows)) <= patience * (squares + width)
        reach = np.partition(squares, at := max(len(rows) - _FARTHEST - 1, 0))[at]
        kept = np.flatnonzero(is_kept | (squares > reach))
        shape = moments.mean, (axes * sizes).T * spreads, reach
        return cls(seed, patience, rows[kept], block.take(kept), *(each[None] for each in shape))

    def merged(self, other: Shortlist) -> Shortlist:
        return Shortlist(
            self.seed,
            self.patience,
            np.concatenate([self.rows, other.rows]),
            self.cells.stacked_on(other.cells),
            np.concatenate([self.means, other.means]),
            np.concatenate([self.roots, other.roots]),
            np.concatenate([self.reaches, other.reaches]),
        )

    def bounds(self, features: Features, floor: float) -> tuple[float, float]:
        """A time before which no dropped row arrives, and a leverage that none exceeds.

        Rows arrive at the rate of their leverage plus ``floor``.
        """
        if features.expansion is not None or not is_plain(features.encoder):
            return 0.0, np.inf
        names, width = self.cells.numeric_names, self.means.shape[1]
        used = [names.index(column.name) for column in features.encoder.used]
        centers, linear, offset = affine_basis(features)
        # A row's basis values are middle + z @ turn.
        middles = (self.means[:, used] - centers) @ linear + offset
        turns = self.roots[:, :, used] @ linear
        forms = np.concatenate([middles[:, None] / np.sqrt(width), turns], axis=1)
        forms = forms @ forms.transpose(0, 2, 1)
        forms[:, 0, 0] += floor / width
        # The true rate is this quadratic form in (sqrt(width), z), whose norm was the trial rate.
        fastest = np.linalg.eigvalsh(forms).max()
        crossed = 2 * np.sqrt(width * squared_norms(forms[:, 0, 1:]) * self.reaches)
        spread = np.linalg.eigvalsh(forms[:, 1:, 1:])[:, -1] * self.reaches
        largest = np.max(squared_norms(middles) + crossed + spread)
        return float(self.patience / fastest / _MARGIN), float(largest * _MARGIN)
