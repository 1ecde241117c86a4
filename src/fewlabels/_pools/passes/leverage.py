"""Every row's leverage. A pool of plain numbers goes straight from its cells, tile by tile."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fewlabels._core.arrays import FloatArray
from fewlabels._core.linalg import squared_norms, triangular_factor
from fewlabels._features.basis import Features
from fewlabels._features.encoding.encoder import Encoder
from fewlabels._pools.passes.tiles import Shift, product, tiles
from fewlabels._tables.table import Table

Scorer = Callable[[Table], FloatArray]

# Squares up to this size may cancel, and leave eleven digits.
_LARGEST_SQUARE = 1e5


def is_plain(encoder: Encoder) -> bool:
    """Whether a row without blanks is encoded just by centring and scaling its numbers."""
    is_scaled = all(c.role == "value" and c.spacing != "log" for c in encoder.used)
    return encoder.projection is None and bool(encoder.used) and is_scaled


def leverage_scorer(features: Features) -> Scorer:
    if features.expansion is None and is_plain(features.encoder):
        return partial(_from_cells, features, SquaredNorm.of(*affine_basis(features)))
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


@dataclass(frozen=True, eq=False)
class SquaredNorm:
    """|(x - centers) linear + offset|^2 for each row x, as |x root|^2 + x . slopes + constant.

    Where it is safe, the last two take in the centres, which saves a sweep over the cells.
    """

    centers: Shift | None
    root: FloatArray
    slopes: FloatArray
    constant: float

    @classmethod
    def of(cls, centers: FloatArray, linear: FloatArray, offset: FloatArray) -> SquaredNorm:
        root = np.ascontiguousarray(triangular_factor(linear.T).T)
        if is_near := np.sum((np.abs(centers) @ np.abs(root)) ** 2) < _LARGEST_SQUARE:
            offset = offset - centers @ linear
        shift = None if is_near else Shift(centers)
        return cls(shift, root, 2 * linear @ offset, float(offset @ offset))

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
