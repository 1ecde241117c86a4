"""Smooth functions of the columns that real residuals tend to resemble."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fewlabels._core.arrays import FloatArray, IntArray, Polylines
from fewlabels._core.linalg import matern, squared_norms

# Off the round numbers, so that equal shares never put a level between two rows.
_LEVELS = np.linspace(0.0031, 0.9969, 24)

# Half waves along a column's ranks, then one curve that keeps growing in its tails.
_WAVES = (1.0, 0.8, 0.45, 0.3)
_TAIL = 0.4
_MOST_BENT_COLUMNS = 64

_CENTRES = 128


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


@dataclass(frozen=True, eq=False)
class Shapes:
    """Bends along single columns, and Matérn bumps that let columns act together.

    Distances go half by value and half by rank, so that a long tail neither squeezes the
    other rows together nor passes for ordinary.
    """

    ranks: Polylines
    rank_scales: FloatArray
    bent: IntArray
    centres: FloatArray
    mixing: FloatArray

    @classmethod
    def learn(cls, points: FloatArray, shares: FloatArray) -> Shapes:
        """From a sample in random order."""
        ranks = _ranks(points, shares)
        ranked = ranks(points.T).T
        spreads = [np.sqrt(shares @ (each - shares @ each) ** 2) for each in (points, ranked)]
        rank_scales = spreads[0] / np.maximum(spreads[1], 0.01)
        bent = np.flatnonzero([len(values) > 2 for values in ranks.knots])
        bent = bent[: 0 if len(bent) > _MOST_BENT_COLUMNS else None]
        centres = ((points + ranked * rank_scales) / 2)[:_CENTRES]
        among = _bumps(centres, centres) + 1e-3 * np.eye(len(centres))
        mixing = np.linalg.inv(np.linalg.cholesky(among)).T
        return cls(ranks, rank_scales, bent, centres, mixing)

    @property
    def n_bends(self) -> int:
        return (len(_WAVES) + 1) * len(self.bent)

    @property
    def width(self) -> int:
        return self.n_bends + len(self.centres)

    def fill(self, values: NDArray[np.float32], points: FloatArray) -> FloatArray:
        """Write the bends then the bumps. Returns the variance of bumps too local to be listed."""
        ranked = self.ranks(points.T).T
        places = (points + ranked * self.rank_scales) / 2
        bumps = _bumps(places, self.centres, np.float32) @ self.mixing.astype(np.float32)
        angles = np.ascontiguousarray(np.pi * ranked[:, self.bent], np.float32)
        waves = [np.ones(1, np.float32), np.cos(angles)]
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
