"""The leading directions of a block of features that is too wide to factor."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray, Wide

DIRECTIONS = 64

_ANCHORS = 1500
_FAINT = 1e-10


def dense(matrix: Wide) -> FloatArray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def inner_products(first: Wide, second: Wide) -> FloatArray:
    """Of each pair of rows. A sparse product is slow on filled columns, such as an embedding's."""
    if isinstance(second, np.ndarray):
        return dense(first @ second.T)
    columns, counts = np.unique(second.indices, return_counts=True)
    filled, rest = (columns[(2 * counts > second.shape[0]) == side] for side in (True, False))
    products = dense(first[:, rest] @ second[:, rest].T)
    return products + dense(first[:, filled]) @ dense(second[:, filled]).T


def wide_distances(first: Wide, second: Wide) -> FloatArray:
    """The squared distance between each pair of rows."""
    ours, theirs = (np.ravel((each * each).sum(axis=1)) for each in (first, second))
    return np.maximum(ours[:, None] + theirs - 2 * inner_products(first, second), 0)


def occupied(matrix: Wide) -> IntArray:
    """The columns that may hold anything but zeros."""
    if isinstance(matrix, np.ndarray):
        return np.arange(matrix.shape[1])
    return np.unique(matrix.indices).astype(np.int64)


@dataclass(frozen=True, eq=False)
class Projection:
    """Principal components, kept as mixtures of sampled rows, which may be sparse.

    Attributes
    ----------
    anchors : matrix of shape (n_anchors, n_wide)
    mixtures : ndarray of shape (n_anchors, width)
    rank : int
        The block's rank, as far as the sample shows it.
    gain : float
        The factor that gives the whole block the variance that the components have.
    """

    anchors: Wide
    mixtures: FloatArray
    center: FloatArray
    rank: int
    gain: float

    @classmethod
    def learn(cls, sample: Wide, variance: float) -> Projection:
        """The components' variances keep their proportions, and add up to ``variance``."""
        if isinstance(sample, np.ndarray) and sample.shape[1] <= min(len(sample), _ANCHORS):
            return cls._of_columns(sample, variance)
        count = min(sample.shape[0], _ANCHORS)
        anchors = sample[np.linspace(0, sample.shape[0] - 1, count).astype(int)]
        inner = inner_products(anchors, anchors)
        centred = inner - inner.mean(axis=0)
        centred -= centred.mean(axis=1, keepdims=True)
        sizes, mixtures = np.linalg.eigh(centred)
        present = np.flatnonzero(sizes > _FAINT * inner.trace())
        kept, rank = present[::-1][:DIRECTIONS], len(present)
        mixtures = mixtures[:, kept] / np.sqrt(sizes[kept] * sizes[kept].sum() / count / variance)
        gain = float(np.sqrt(variance * count / centred.trace())) if len(kept) else 0.0
        if isinstance(anchors, np.ndarray):
            # Dense rows take more room than the directions themselves.
            directions = mixtures.T @ anchors
            return cls(directions, np.eye(len(kept)), directions @ anchors.mean(axis=0), rank, gain)
        return cls(anchors, mixtures, inner.mean(axis=0) @ mixtures, rank, gain)

    @classmethod
    def _of_columns(cls, sample: FloatArray, variance: float) -> Projection:
        """The same from the covariance, which is then the smaller matrix."""
        mean = sample.mean(axis=0)
        centred = sample - mean
        sizes, axes = np.linalg.eigh(centred.T @ centred / len(sample))
        present = np.flatnonzero(sizes > _FAINT * (sizes.sum() + mean @ mean))
        kept = present[::-1][:DIRECTIONS]
        scale, gain = np.sqrt(variance / np.maximum([sizes[kept].sum(), sizes.sum()], 1e-300))
        directions = axes[:, kept].T * scale
        return cls(directions, np.eye(len(kept)), directions @ mean, len(present), float(gain))

    @property
    def width(self) -> int:
        return len(self.center)

    def __call__(self, rows: Wide) -> FloatArray:
        columns, directions = self._directions
        return (
            rows if len(columns) == rows.shape[1] else rows[:, columns]
        ) @ directions - self.center

    @cached_property
    def _directions(self) -> tuple[IntArray, FloatArray]:
        columns = occupied(self.anchors)
        return columns, self.anchors[:, columns].T @ self.mixtures
