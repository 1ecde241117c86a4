"""Intervals for a mean, a root mean square and a share, from a simple random sample."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray
from fewlabels._models.accuracy import Estimate
from fewlabels._models.options import LEVEL, tails


@dataclass(frozen=True, eq=False)
class CheckSample:
    """Labels with their ``weights``, and the ``units`` that were drawn, numbered from 0."""

    weights: FloatArray
    units: IntArray
    level: float = LEVEL

    @classmethod
    def of(cls, rows: IntArray, groups: IntArray | None = None, level: float = LEVEL) -> CheckSample:
        """Each row counts once, however many replicates it has. Groups were drawn whole."""
        at = np.unique(rows, return_inverse=True)[1]
        units = at if groups is None else np.unique(groups, return_inverse=True)[1]
        return cls(1 / np.bincount(at)[at], units, level)

    @property
    def size(self) -> int:
        return int(self.units.max(initial=-1)) + 1

    def among(self, is_kept: BoolArray) -> CheckSample:
        units = np.unique(self.units[is_kept], return_inverse=True)[1]
        return CheckSample(self.weights[is_kept], units, self.level)

    def mean(self, values: FloatArray) -> Estimate:
        """Student's interval, with Johnson's (1978) term added on the side of any skew."""
        from scipy.special import stdtrit

        mean, each = self._by_unit(values)
        if self.size < 2:
            return Estimate(mean, -np.inf, np.inf)
        t, spread = stdtrit(self.size - 1, tails(self.level)[1]), each.std(ddof=1)
        skew = np.mean(((each - mean) / (spread or 1)) ** 3)
        half, lean = t * spread / self.size**0.5, skew * spread * (2 * t**2 + 1) / (6 * self.size)
        return Estimate(mean, float(mean - half + min(lean, 0)), float(mean + half + max(lean, 0)))

    def root_mean_square(self, values: FloatArray) -> Estimate:
        """Satterthwaite's chi-square interval, with tails no lighter than a normal's.

        A small sample seldom shows the largest errors. So the upper end counts one more as large
        as any seen, as Fay and Feuer (1997) do for rates, or larger where the tails are heavy.
        """
        from scipy.special import gammaincinv

        scale, count = float(np.abs(values).max()), self.size
        mean, each = self._by_unit((values / (scale or 1)) ** 2)
        if count < 2 or not scale:
            return Estimate(scale * mean**0.5, 0.0, np.inf if count < 2 else 0.0)
        normal = 2 * mean**2 / len(values)
        variance = max(each.var(ddof=1) / count, normal)
        unseen = each.max() * min(variance / normal, 2)
        means = np.array([(each.sum() + unseen) / (count + 1), mean])
        shapes = means**2 / [variance + (unseen / count) ** 2, variance]
        upper, lower = scale * np.sqrt(means * shapes / gammaincinv(shapes, tails(self.level)))
        return Estimate(scale * mean**0.5, float(lower), float(upper))

    def share(self, is_counted: BoolArray) -> Estimate:
        """Jeffreys' interval, for as many independent rows as the groups are worth."""
        from scipy.special import betaincinv

        if not self.size:
            return Estimate(np.nan, 0.0, 1.0)
        share, each = self._by_unit(is_counted.astype(np.float64))
        worth = share * (1 - share) / each.var() if each.var() > 1e-12 else 1
        count = np.clip(self.size * worth, self.size, max(self.weights.sum(), self.size))
        lower, upper = betaincinv(
            share * count + 0.5, (1 - share) * count + 0.5, tails(self.level)
        ).tolist()
        # With none or all counted, Jeffreys' bound is too near, and the exact one is simple.
        exact = float(tails(self.level)[0] ** (1 / count))
        lower, upper = min(lower, exact), max(upper, 1 - exact)
        return Estimate(share, min(lower, share), max(upper, share))

    def _by_unit(self, values: FloatArray) -> tuple[float, FloatArray]:
        """The mean, and one value for each unit whose plain mean varies as that mean does."""
        mean = float(np.average(values, weights=self.weights))
        sums = np.bincount(self.units, self.weights * (values - mean))
        return mean, mean + sums * self.size / self.weights.sum()
