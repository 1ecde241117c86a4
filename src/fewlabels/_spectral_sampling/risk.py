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
from numpy.typing import DTypeLike, NDArray

from fewlabels._core.arrays import FloatArray, IntArray, Polylines
from fewlabels._core.linalg import matern, squared_norms, weighted_gram
from fewlabels._core.threads import threaded
from fewlabels._pools.sketch import Sketch, SketchRows
from fewlabels._spectral_sampling.picks import chances

# The variance of each part of the residual. Results hardly change near these values.
_GRAM, _BENDS, _BUMPS, _NOISE = 0.5, 0.3, 0.3, 0.45

# Noise is taken to grow with leverage, up to this many times its mean. Even noise would move
# weight to unusual rows, which fails where they are the noisy ones.
_NOISIEST = 20.0

# Past this rank, a swap has too many terms to balance for shapes to repay their cost.
_MOST_RANK = 100

_SAMPLE_ROWS = 1024
_CHUNK_ROWS = 512

# Off the round numbers, so that equal shares never put a level between two rows.
_LEVELS = np.linspace(0.0031, 0.9969, 24)

# Half waves along a column's ranks, then one curve that keeps growing in its tails.
_WAVES = (1.0, 0.8, 0.45, 0.3)
_TAIL = 0.4
_MOST_BENT_COLUMNS = 64

_CENTRES = 128


@dataclass(frozen=True, eq=False)
class Risk:
    """Some rows' basis values, their shapes less what the basis explains, and their noise."""

    vectors: FloatArray
    gram: float
    shapes: NDArray[np.floating]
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
        shapes = Shapes(*pool.sample(_SAMPLE_ROWS))
        values, variances, local = _unexplained(shapes, pool)
        # Where the basis explains nearly all of a kind of shape, the rest is not blown up.
        bends = _BENDS / max(variances[: shapes.n_bends].sum(), 1e-2)
        bumps = _BUMPS / max(variances[shapes.n_bends :].sum() + shares @ local, 1e-2)
        values[:, : shapes.n_bends] *= shapes.precision(np.sqrt(bends))
        values[:, shapes.n_bends :] *= shapes.precision(np.sqrt(bumps))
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
        # The shapes are most of the work, and stay in their own precision.
        pulled += shapes.reshape(count, shapes.shape[2]) @ error[:, rank:].T.astype(shapes.dtype)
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
) -> tuple[NDArray[np.floating], FloatArray, FloatArray]:
    """The shapes less their best fit, their variances, and each row's from more local ones."""
    vectors, shares, dtype = pool.vectors, pool.shares, shapes.precision
    chunks = [slice(at, at + _CHUNK_ROWS) for at in range(0, len(shares), _CHUNK_ROWS)]
    values, local = np.empty((len(shares), shapes.width), dtype), np.empty(len(shares))

    def moments(some: slice) -> FloatArray:
        local[some] = shapes.fill(values[some], pool.points[some])
        return (vectors[some].T * shares[some]) @ values[some].astype(np.float64)

    def left_over(some: slice) -> NDArray[np.floating]:
        values[some] -= vectors[some].astype(dtype) @ best
        return shares[some].astype(dtype) @ np.square(values[some])

    gram, crossed = weighted_gram(vectors, shares), np.sum(list(threaded(moments, chunks)), axis=0)
    best = np.linalg.solve(gram + 1e-9 * np.eye(len(gram)), crossed).astype(dtype)
    return values, np.sum(list(threaded(left_over, chunks)), axis=0, dtype=np.float64), local


def _ranks(points: FloatArray, shares: FloatArray) -> Polylines:
    """Each column's share of the pool below a value, by interpolation between a few values."""
    knots, ranks = [], []
    for column in points.T:
        order = np.argsort(column)
        values, below = column[order], np.append(0.0, shares[order].cumsum())
        knots.append(at := np.unique(values[below.searchsorted(_LEVELS) - 1]))
        ends = below[values.searchsorted(at)], below[values.searchsorted(at, side="right")]
        ranks.append((ends[0] + ends[1]) / 2)
    return Polylines(knots, ranks)


class Shapes:
    """Bends along single columns, and Matérn bumps that let columns act together.

    Distances go half by value and half by rank, so that a long tail neither squeezes the
    other rows together nor passes for ordinary.
    """

    def __init__(self, points: FloatArray, shares: FloatArray) -> None:
        """Learn the shapes from a sample in random order."""
        self.ranks = _ranks(points, shares)
        ranked = self.ranks(points.T).T
        spreads = [np.sqrt(shares @ (each - shares @ each) ** 2) for each in (points, ranked)]
        self.rank_scales = spreads[0] / np.maximum(spreads[1], 0.01)
        bent = np.flatnonzero([len(values) > 2 for values in self.ranks.knots])
        self.bent = bent[: 0 if len(bent) > _MOST_BENT_COLUMNS else None]
        # Neighbours along a single column are so alike that rounding would choose among them.
        self.precision: type[np.floating] = np.float64 if len(bent) == 1 else np.float32
        self.centres = ((points + ranked * self.rank_scales) / 2)[:_CENTRES]
        among = _bumps(self.centres, self.centres) + 1e-3 * np.eye(len(self.centres))
        self.mixing = np.linalg.inv(np.linalg.cholesky(among)).T
        self.n_bends = (len(_WAVES) + 1) * len(self.bent)
        self.width = self.n_bends + len(self.centres)

    def fill(self, values: NDArray[np.floating], points: FloatArray) -> FloatArray:
        """Write the bends then the bumps. Returns the variance of bumps too local to be listed."""
        ranked = self.ranks(points.T).T
        places = (points + ranked * self.rank_scales) / 2
        bumps = _bumps(places, self.centres, self.precision) @ self.mixing.astype(self.precision)
        angles = np.ascontiguousarray(np.pi * ranked[:, self.bent], self.precision)
        waves = [np.ones(1, self.precision), np.cos(angles)]
        while len(waves) <= len(_WAVES):
            waves.append(2 * waves[1] * waves[-1] - waves[-2])
        bends = [wave * size for size, wave in zip(_WAVES, waves[1:], strict=True)]
        tails = np.sqrt(1 + points.take(self.bent, axis=1) ** 2) * _TAIL
        np.concatenate([*bends, tails, bumps], axis=1, out=values)
        return np.maximum(1 - squared_norms(bumps), 0)


def _bumps(places: FloatArray, centres: FloatArray, dtype: DTypeLike = np.float64) -> FloatArray:
    """Matérn 3/2, with a length of one spread in each column."""
    scale = np.sqrt(3 / places.shape[1])
    return matern(places * scale, centres * scale, dtype)


@dataclass(frozen=True, eq=False)
class WeightedSketch(SketchRows):
    """Rows that stand for the pool: the ``known`` ones in hand, then a sketch's in order.

    Attributes
    ----------
    counts : ndarray
        How many of the pool's ``size`` rows each stands for.
    in_sketch : ndarray
        Where each of the others is in the sketch.
    """

    counts: FloatArray
    size: int
    known: int
    in_sketch: IntArray

    @classmethod
    def joining(cls, sketch: Sketch, in_hand: SketchRows) -> WeightedSketch:
        known, size = len(in_hand.rows), sketch.pool_size
        others = np.flatnonzero(~np.isin(sketch.rows, in_hand.rows))
        if not known:
            arrays = sketch.rows, sketch.points, sketch.vectors, sketch.rates
            return cls(*arrays, 1 / sketch.chances, size, known, others)
        return cls(
            rows=np.concatenate([in_hand.rows, sketch.rows[others]]),
            points=np.concatenate([in_hand.points, sketch.points[others]]),
            vectors=np.concatenate([in_hand.vectors, sketch.vectors[others]]),
            rates=np.concatenate([in_hand.rates, sketch.rates[others]]),
            counts=np.append(np.ones(known), 1 / sketch.chances[others]),
            size=size,
            known=known,
            in_sketch=others,
        )

    @property
    def shares(self) -> FloatArray:
        return self.counts / self.counts.sum()

    def sample(self, count: int) -> tuple[FloatArray, FloatArray]:
        """The points of the earliest arrivals, and the share of the pool that each stands for."""
        if len(self.rows) <= self.known + count:
            order = np.roll(np.arange(len(self.rows)), -self.known)
            return self.points[order], self.shares[order]
        some = slice(self.known, self.known + count)
        counts = 1 / chances(self.rates, self.counts, count)[some]
        return self.points[some], counts / counts.sum()
