"""A fit's error over the whole pool, now and with more labels."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._models.linear.linear_fit import LinearFit

LEVEL = 0.9

_SURPRISE = 0.1


@dataclass(frozen=True)
class Estimate:
    """A value with its 90% interval."""

    value: float
    lower: float
    upper: float


@dataclass(frozen=True)
class LabelsNeeded:
    """How many more labels a wanted error takes.

    Attributes
    ----------
    count : int or None
        The best estimate. None: probably no number of labels is enough for this model.
    fewest, most : int or None
        The 90% range. None stands for "no number is enough", so the error is out of
        reach when ``fewest`` is None, and may be when ``most`` is.
    """

    count: int | None
    fewest: int | None
    most: int | None

    @property
    def out_of_reach(self) -> bool:
        return self.fewest is None


def chi_square_factors(freedom: float) -> tuple[float, float]:
    """What takes an estimated variance to the ends of its interval."""
    from scipy.special import chdtri

    lower, upper = freedom / chdtri(freedom, [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    return min(float(lower), 1.0), float(upper)


@dataclass(frozen=True)
class Accuracy:
    """Mean squared errors over the pool, and the factors that give their 90% intervals.

    Attributes
    ----------
    floor : float
        The error left with every row labelled or, without a rank, with endless labels.
    rank : int or None
        None for a model whose learning curve has no formula, and is extrapolated.
    """

    now: float
    floor: float
    factors: tuple[float, float]
    n_labels: int
    rank: int | None
    pool_size: int

    @classmethod
    def of(cls, fit: LinearFit, pool_size: int) -> Accuracy:
        """Of the rows that a label stands for, one is itself and the rest are new to the fit."""
        count, rank = fit.vectors.shape
        own = np.minimum(1 / (pool_size * fit.shares), 1)
        if count == pool_size:
            exact = float(np.mean(fit.residuals**2))
            return cls(exact, exact, (1.0, 1.0), count, rank, pool_size)
        if not fit.informative.any():
            return cls(np.nan, np.nan, (np.nan, np.nan), count, rank, pool_size)

        noise = np.where(fit.informative, fit.noise**2, fit.variance)
        errors = noise * (1 + fit.gain(fit.vectors))
        now = float(fit.shares @ ((1 - own) * errors + own * fit.residuals**2))
        floor = min(now, float(fit.shares @ noise) * (1 - rank / pool_size))
        if not now:
            return cls(0.0, 0.0, (1.0, 1.0), count, rank, pool_size)

        # Residuals are fewer than labels by the rank, and a small sample seldom shows the
        # tails, so the spread is taken to be no less than normal noise would give.
        pull = fit.shares**2 * (1 - own)
        spread = max(pull @ (errors - now) ** 2, 2 * pull.sum() * now**2)
        spread = spread * count / max(fit.freedom, 1) + 2 * (now - floor) ** 2 / rank
        return cls(now, floor, chi_square_factors(2 * now**2 / spread), count, rank, pool_size)

    def rmse(self, n_labels: int) -> Estimate:
        """The projected error with this many labels in all, from the present number up."""
        return Estimate(*(float(np.sqrt(error)) for error in self._errors(n_labels)))

    def labels_needed(self, rmse: float) -> LabelsNeeded:
        totals = range(self.n_labels, self.pool_size + 1)
        counts = []
        for end in range(3):
            more = bisect_left(totals, True, key=lambda total: self._errors(total)[end] <= rmse**2)
            counts.append(more if more < len(totals) else None)
        return LabelsNeeded(*counts)

    def _errors(self, n_labels: int) -> tuple[float, float, float]:
        """The estimate and its two bounds."""
        lower, upper = self.factors
        if self.rank is not None:
            error = self._linear_error(n_labels, self.rank)
            return error, error * lower, error * upper
        left = self.n_labels / n_labels
        error, quickest = (self.floor + (self.now - self.floor) * left**pace for pace in (0.5, 1))
        # More labels may uncover a pattern that these gave no sign of, or bring half the gain.
        return error, quickest * lower * left**_SURPRISE, (error + self.now) / 2 * upper

    def _linear_error(self, n_labels: int, rank: int) -> float:
        """The excess of rows drawn by leverage is rank / labels. Any more fades faster."""
        if self.n_labels == self.pool_size:
            return self.now
        excess = self.now - self.floor
        start, end = (1 / count - 1 / self.pool_size for count in (self.n_labels, n_labels))
        slow = min(excess, self.floor * rank * start)
        return self.floor + slow * end / start + (excess - slow) * (end / start) ** 2


def pure_error(labels: FloatArray, copies: IntArray) -> float | None:
    """The pooled standard deviation among copies of a row, given three degrees of freedom.

    >>> pure_error(np.array([1.0, 3, 5, 7, 7, 9, 4]), np.array([0, 0, 1, 1, 2, 2, 3])) ** 2 // 1
    2.0
    """
    means = np.bincount(copies, labels) / np.bincount(copies)
    freedom = len(labels) - len(means)
    return float(np.sqrt(np.sum((labels - means[copies]) ** 2) / freedom)) if freedom >= 3 else None
