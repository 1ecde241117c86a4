"""A fitted two-layer network: all that predicting and storing need."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fewlabels._core.arrays import FloatArray
from fewlabels._features.families.activations import Activation

_CHUNK_CELLS = 500_000


@dataclass(frozen=True, eq=False)
class TwoLayerNetwork:
    """``level + gain * sum_r signs_r activation(weights_r . x + biases_r) / sqrt(width)``.

    Here ``x = (row - center) * shrink``, which puts every training row in the unit ball.
    Without biases, ``center``, ``biases`` and ``level`` are zero.

    Attributes
    ----------
    center, shrink : ndarray of shape (n_features,)
    weights : ndarray of shape (n_features, width)
    biases, signs : ndarray of shape (width,)
    alpha : float
        The penalty that it was trained with.
    """

    activation: Activation
    center: FloatArray
    shrink: FloatArray
    weights: FloatArray
    biases: FloatArray
    signs: FloatArray
    level: float
    gain: float
    alpha: float

    def predict(self, X: FloatArray) -> FloatArray:
        """One value for each row of ``X``, which has shape (n_rows, n_features)."""
        sums = np.empty(len(X))
        step = max(_CHUNK_CELLS // max(self.weights.shape), 1)
        for start in range(0, len(X), step):
            inputs = (X[start : start + step] - self.center) * self.shrink
            units = self.activation(inputs @ self.weights + self.biases)
            sums[start : start + step] = units @ self.signs
        return self.level + self.gain / np.sqrt(len(self.signs)) * sums
