"""Every row's leverage. A pool of plain numbers goes straight from its cells, tile by tile."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._core.linalg import squared_norms
from fewlabels._features.basis import Features
from fewlabels._features.encoder import Encoder
from fewlabels._pools.tiles import Shift, product, tiles
from fewlabels._tables.table import Table

Scorer = Callable[[Table], FloatArray]

# Terms up to this size may cancel within a product, and leave twelve digits.
_LARGEST_TERM = 1e4


def is_plain(encoder: Encoder) -> bool:
    """Whether a row without blanks is encoded just by centring and scaling its numbers."""
    is_scaled = all(c.role == "value" and c.spacing != "log" for c in encoder.used)
    return encoder.projection is None and bool(encoder.used) and is_scaled


def leverage_scorer(features: Features) -> Scorer:
    if features.expansion is None and is_plain(features.encoder):
        return _Plain.of(features)
    return partial(_from_vectors, features)


def _from_vectors(features: Features, block: Table) -> FloatArray:
    return squared_norms(features.vectors(features.encoder.encode(block)))


@dataclass(frozen=True, eq=False)
class _Plain:
    """For a row x, |v|^2 = |(x - centers) root - middle|^2 + constant.

    Where it is safe, ``middle`` takes in the centres, which saves a sweep over the cells.
    """

    features: Features
    centers: Shift | None
    root: FloatArray
    middle: Shift
    constant: float

    @classmethod
    def of(cls, features: Features) -> _Plain:
        used, offset = features.encoder.used, features.transform[0]
        centers, scales = np.array([(column.center, column.scale) for column in used]).T.copy()
        axes, triangle = np.linalg.qr(features.transform[1:].T)
        root, middle = np.ascontiguousarray(triangle.T / scales[:, None]), -offset @ axes
        constant = float(np.sum((offset + axes @ middle) ** 2))
        if (np.abs(centers) @ np.abs(root)).max() < _LARGEST_TERM:
            return cls(features, None, root, Shift(middle + centers @ root), constant)
        return cls(features, Shift(centers), root, Shift(middle), constant)

    def __call__(self, block: Table) -> FloatArray:
        numbers = block.numeric([column.name for column in self.features.encoder.used])
        pieces, ones = [], np.ones(self.root.shape[1])
        for tile, out in tiles(numbers, self.root.shape[1]):
            if self.centers:
                tile = self.centers(tile, np.empty_like(tile, np.float64))
            self.middle(product(tile, self.root, out), out)
            pieces.append(np.square(out, out=out) @ ones)
        leverage = np.concatenate(pieces) + self.constant
        # Blanks give NaN. A basis without a constant may be near 0, where rounding would show.
        if len(rest := np.flatnonzero(~(leverage > 1e-6))):
            leverage[rest] = _from_vectors(self.features, block.take(rest))
        return leverage
