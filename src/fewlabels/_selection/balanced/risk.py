"""The excess error to expect from weighted rows, before any of them is labelled.

A fit's excess error is about |sum u v r|^2, where r is what the best fit leaves over.
Take r as a random mix of shapes s, plus independent noise. Its mean is then

    |sum u v s' - pool mean of v s'|^2  +  sum (u - 1/n)^2 |v|^2 noise.

The basis itself is among the shapes, which holds the weighted Gram matrix near the
identity. Choosing rows and weighting them both lower this one quantity.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._core.linalg import squared_norms, weighted_gram
from fewlabels._core.threads import threaded
from fewlabels._selection.balanced.shapes import Shapes
from fewlabels._selection.balanced.weighted_sketch import WeightedSketch

# The variance of each part of the residual. Results hardly change near these values.
_GRAM, _BENDS, _BUMPS, _NOISE = 0.5, 0.3, 0.3, 0.45

# Noise is taken to grow with leverage, up to this many times its mean. Even noise would move
# weight to unusual rows, which fails where they are the noisy ones.
_NOISIEST = 20.0

# Past this rank, a swap has too many terms to balance for shapes to repay their cost.
_MOST_RANK = 100

_SAMPLE_ROWS = 1024
_CHUNK_ROWS = 512


@dataclass(frozen=True, eq=False)
class Risk:
    """Some rows' basis values, their shapes less what the basis explains, and their noise."""

    vectors: FloatArray
    gram: float
    shapes: NDArray[np.float32]
    noise: FloatArray
    pool_size: int

    @classmethod
    def of(cls, pool: WeightedSketch, spread: FloatArray | float = 1.0) -> Risk:
        vectors, shares, rank = pool.vectors, pool.shares, pool.vectors.shape[1]
        gram = _GRAM / rank
        noise = np.clip(squared_norms(vectors) / rank, 1e-3, _NOISIEST) * spread**2
        noise *= _NOISE / (shares @ noise)
        if rank > _MOST_RANK:
            none = np.empty((len(noise), 0), np.float32)
            return cls(vectors, gram, none, noise + _BENDS, pool.size)
        shapes = Shapes.learn(*pool.sample(_SAMPLE_ROWS))
        values, variances, local = _unexplained(shapes, pool)
        # Where the basis explains nearly all of a kind of shape, the rest is not blown up.
        bends = _BENDS / max(variances[: shapes.n_bends].sum(), 1e-2)
        bumps = _BUMPS / max(variances[shapes.n_bends :].sum() + shares @ local, 1e-2)
        values[:, : shapes.n_bends] *= np.float32(np.sqrt(bends))
        values[:, shapes.n_bends :] *= np.float32(np.sqrt(bumps))
        noise += bumps * local
        return cls(vectors, gram, values, noise, pool.size)

    @cached_property
    def leverage(self) -> FloatArray:
        return squared_norms(self.vectors)

    @cached_property
    def curvature(self) -> FloatArray:
        """What a row's squared weight adds to the risk."""
        shaped = np.einsum("ij,ij->i", self.shapes, self.shapes)
        return self.leverage * (self.gram * self.leverage + shaped + self.noise)

    def slopes(
        self, cells: IntArray, error: FloatArray, held: IntArray, weights: FloatArray
    ) -> FloatArray:
        """v' E s for each cell's rows, less the noise that the row has in the best fit too.

        E is ``error`` without the term of the cell's ``held`` row, which has that weight.
        """
        vectors, shapes = self.vectors.take(cells, axis=0), self.shapes.take(cells, axis=0)
        rank = len(error)
        at, count = (np.arange(len(cells)), held), cells.size
        pulled = vectors.reshape(count, rank) @ (error[:, :rank].T * np.sqrt(self.gram))
        # The shapes are most of the work, and stay in single precision.
        pulled += shapes.reshape(count, shapes.shape[2]) @ error[:, rank:].T.astype(np.float32)
        inner = (vectors @ vectors[at][..., None])[..., 0]
        alike = self.gram * inner + (shapes @ shapes[at][..., None])[..., 0]
        slopes = np.einsum("ijk,ijk->ij", pulled.reshape(vectors.shape), vectors)
        return slopes - weights[:, None] * inner * alike - self._own_noise[cells]

    @cached_property
    def _own_noise(self) -> FloatArray:
        return self.leverage * self.noise / self.pool_size

    @property
    def target(self) -> FloatArray:
        """The pool mean of v s'."""
        rank = self.vectors.shape[1]
        return np.eye(rank, rank + self.shapes.shape[1]) * np.sqrt(self.gram)

    def factors(self, indices: IntArray) -> tuple[FloatArray, FloatArray]:
        """v and s for an array of rows."""
        vectors = self.vectors[indices]
        return vectors, np.concatenate([vectors * np.sqrt(self.gram), self.shapes[indices]], -1)

    def total(self, indices: IntArray, weights: FloatArray) -> FloatArray:
        """The sum of u v s'."""
        vectors, shapes = self.factors(indices)
        return (vectors.T * weights) @ shapes

    def filling(self, indices: IntArray, extras: FloatArray, taken: float = 0.0) -> float:
        """The factor on weights beyond 1/n at which the rows carry the pool's leverage."""
        leverage = self.leverage[indices]
        wanted = self.vectors.shape[1] - taken - leverage.sum() / self.pool_size
        carried = extras @ leverage
        return float(wanted / carried) if wanted > 0 and carried > 0 else 1.0


def _unexplained(
    shapes: Shapes, pool: WeightedSketch
) -> tuple[NDArray[np.float32], FloatArray, FloatArray]:
    """The shapes less their best fit, their variances, and each row's from more local ones."""
    vectors, shares = pool.vectors, pool.shares
    chunks = [slice(at, at + _CHUNK_ROWS) for at in range(0, len(shares), _CHUNK_ROWS)]
    values, local = np.empty((len(shares), shapes.width), np.float32), np.empty(len(shares))

    def moments(some: slice) -> FloatArray:
        local[some] = shapes.fill(values[some], pool.points[some])
        return (vectors[some].T * shares[some]) @ values[some].astype(np.float64)

    def left_over(some: slice) -> NDArray[np.float32]:
        values[some] -= vectors[some].astype(np.float32) @ best
        return shares[some].astype(np.float32) @ np.square(values[some])

    gram, crossed = weighted_gram(vectors, shares), np.sum(list(threaded(moments, chunks)), axis=0)
    best = np.linalg.solve(gram + 1e-9 * np.eye(len(gram)), crossed).astype(np.float32)
    return values, np.sum(list(threaded(left_over, chunks)), axis=0, dtype=np.float64), local
