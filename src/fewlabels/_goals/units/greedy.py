"""Choose units one by one, each for the variance that it removes from what the goal asks about.

A unit is a few rows that are measured together. The unknown function is a Gaussian process.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fewlabels._core.arrays import FloatArray, first_largest


@dataclass(eq=False)
class Belief:
    """The units' measurements, scaled so that their noises are independent, with variance 1.

    Attributes
    ----------
    roots : ndarray of shape (n_units, n_measurements, any)
        Their inner products are the covariances of the measurements, without the noise.
    across : ndarray of shape (n_units, n_measurements, n_questions)
        Their covariances with the quantities whose variances are to fall.
    """

    roots: FloatArray
    across: FloatArray

    @property
    def gains(self) -> FloatArray:
        """How far measuring each unit would lower the sum of those variances."""
        own = self.roots @ self.roots.transpose(0, 2, 1) + np.eye(self.roots.shape[1])
        told = self.across @ self.across.transpose(0, 2, 1)
        return np.asarray(np.einsum("uii->u", np.linalg.solve(own, told)))

    def observe(self, unit: int) -> None:
        variances, axes = np.linalg.eigh(self.roots[unit] @ self.roots[unit].T)
        own, sizes = axes.T @ self.roots[unit], np.sqrt(1 + np.maximum(variances, 0))
        shared = self.roots.reshape(-1, own.shape[1]) @ own.T
        told = (shared / sizes**2) @ (axes.T @ self.across[unit])
        self.across = self.across - told.reshape(self.across.shape)
        self.roots = self.roots - ((shared / (sizes + sizes**2)) @ own).reshape(self.roots.shape)


def best_buy(gains: FloatArray, prices: FloatArray, money: float) -> int | None:
    """The unit with the most gain for its price. One with a negative gain is not on offer."""
    is_open = (gains >= 0) & (prices <= money)
    if not is_open.any():
        return None
    worth = np.where(is_open, gains / (prices + (prices.mean() or 1.0) / 100), -1)
    return first_largest(worth)
