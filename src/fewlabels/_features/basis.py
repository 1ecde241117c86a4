"""A pool's features: its encoder and the map to an orthonormal basis."""

from dataclasses import dataclass

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._features.encoder import Encoder


@dataclass(frozen=True, eq=False)
class Features:
    """Linear functions of the columns, with an intercept, orthonormal over the pool.

    Attributes
    ----------
    transform : ndarray of shape (1 + encoder.width, rank)
        Maps a 1 followed by a point to the basis functions' values there.
    rho : float
        The largest departure of the basis's Gram matrix from the identity.
    """

    encoder: Encoder
    transform: FloatArray
    rho: float

    @property
    def rank(self) -> int:
        return int(self.transform.shape[1])

    def vectors(self, points: FloatArray) -> FloatArray:
        """The basis functions at each point, of shape (n_rows, rank)."""
        vectors = points @ self.transform[1:]
        vectors += self.transform[0]
        return vectors


def with_intercept(points: FloatArray) -> FloatArray:
    return np.hstack([np.ones((len(points), 1)), points])
