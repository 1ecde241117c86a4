"""The rows in hand and a sketch's other rows, which together stand for the pool."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._pools.passes.sketch import SketchRows, Sketch
from fewlabels._selection.balanced.inclusion import chances


@dataclass(frozen=True, eq=False)
class WeightedSketch(SketchRows):
    """The first ``known`` rows are in hand. The others follow in their order of arrival.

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
    def alone(cls, sketch: Sketch) -> WeightedSketch:
        arrays = sketch.rows, sketch.points, sketch.vectors, sketch.rates
        return cls(*arrays, 1 / sketch.chances, sketch.pool_size, 0, np.arange(len(sketch.rows)))

    @classmethod
    def joining(cls, sketch: Sketch, in_hand: SketchRows) -> WeightedSketch:
        known, size = len(in_hand.rows), sketch.pool_size
        if not known:
            return cls.alone(sketch)
        others = np.flatnonzero(~np.isin(sketch.rows, in_hand.rows))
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
