"""A pool's features: its encoder, its family's terms, and the map to an orthonormal basis."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._features.encoder import Encoder
from fewlabels._features.families.family import Expansion, Sample


@dataclass(frozen=True, eq=False)
class Features:
    """A family's functions of the columns, with an intercept, orthonormal over the pool.

    Attributes
    ----------
    transform : ndarray of shape (1 + n_terms, rank)
        Maps a 1 followed by the terms to the basis functions' values.
    rho : float
        The largest departure of the basis's Gram matrix from the identity.
    expansion : Expansion, optional
        From a point to its terms. Without one, the point is its own terms.
    """

    encoder: Encoder
    transform: FloatArray
    rho: float
    expansion: Expansion | None = None

    @property
    def rank(self) -> int:
        return int(self.transform.shape[1])

    @property
    def sizes(self) -> FloatArray:
        """How large each term counts where a penalty compares them."""
        return self.encoder.sizes if self.expansion is None else self.expansion.sizes

    def terms(self, points: FloatArray) -> FloatArray:
        return points if self.expansion is None else self.expansion(points)

    def vectors(self, points: FloatArray) -> FloatArray:
        """The basis functions at each point, of shape (n_rows, rank)."""
        vectors = self.terms(points) @ self.transform[1:]
        vectors += self.transform[0]
        return vectors

    def places(self, points: FloatArray) -> FloatArray:
        """The points in the units in which selectors tell near from far."""
        if not isinstance(self.expansion, PrincipalTerms):
            return points
        sizes = self.encoder.sizes
        return points * (sizes / np.sqrt(np.mean(sizes**2)))


@dataclass(frozen=True, eq=False)
class PrincipalTerms:
    """The principal directions of terms that outnumber the labels."""

    features: Features
    directions: FloatArray

    @classmethod
    def learn(cls, features: Features, sample: Sample, count: int) -> PrincipalTerms:
        terms, shares = features.terms(sample.points) * features.sizes, sample.shares
        weighted = (terms - shares @ terms) * np.sqrt(shares)[:, None]
        # The smaller of the two Gram matrices has the same eigenvalues.
        is_wide = len(weighted) < weighted.shape[1]
        smaller = weighted.T if is_wide else weighted
        variances, axes = np.linalg.eigh(smaller.T @ smaller)
        kept = np.flatnonzero(variances > 1e-12 * variances[-1])[::-1][:count]
        axes, spreads = axes[:, kept], np.sqrt(variances[kept])
        axes = weighted.T @ axes / spreads if is_wide else axes
        return cls(features, features.sizes[:, None] * axes / spreads)

    @property
    def sizes(self) -> FloatArray:
        return np.ones(self.directions.shape[1])

    def __call__(self, points: FloatArray) -> FloatArray:
        return self.features.terms(points) @ self.directions


def with_intercept(points: FloatArray) -> FloatArray:
    return np.hstack([np.ones((len(points), 1)), points])
