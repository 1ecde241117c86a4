"""Every row's leverage. A pool of plain numbers goes straight from its cells, tile by tile."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._core.linalg import squared_norms, triangular_factor
from fewlabels._features.basis import Features
from fewlabels._features.encoder import Encoder
from fewlabels._pools.tiles import centred_tiles
from fewlabels._tables.table import Table

Scorer = Callable[[Table], FloatArray]


def is_plain(encoder: Encoder) -> bool:
    """Whether a row without blanks is encoded just by centring and scaling its numbers."""
    return encoder.projection is None and {column.role for column in encoder.used} == {"value"}


def leverage_scorer(features: Features) -> Scorer:
    if features.expansion is None and is_plain(features.encoder):
        return _Plain.of(features)
    return partial(_from_vectors, features)


def _from_vectors(features: Features, block: Table) -> FloatArray:
    return squared_norms(features.vectors(features.encoder.encode(block)))


@dataclass(frozen=True, eq=False)
class _Plain:
    """With c a row's distances from the centres, |v|^2 = |c root|^2 + c.cross + constant."""

    features: Features
    centers: FloatArray
    root: FloatArray
    cross: FloatArray
    constant: float

    @classmethod
    def of(cls, features: Features) -> _Plain:
        used, offset = features.encoder.used, features.transform[0]
        centers, scales = np.array([(column.center, column.scale) for column in used]).T.copy()
        root = triangular_factor(features.transform[1:].T).T / scales[:, None]
        cross = 2 * features.transform[1:] @ offset / scales
        return cls(features, centers, root, cross, float(offset @ offset))

    def __call__(self, block: Table) -> FloatArray:
        numbers = block.numeric([column.name for column in self.features.encoder.used])
        pieces = [
            squared_norms(centred @ self.root) + centred @ self.cross
            for _, centred in centred_tiles(numbers, self.centers)
        ]
        leverage = np.concatenate(pieces) + self.constant
        # Blanks give NaN. A basis without a constant may be near 0, where the sum cancels.
        if len(rest := np.flatnonzero(~(leverage > 1e-3 * self.constant))):
            leverage[rest] = _from_vectors(self.features, block.take(rest))
        return leverage
