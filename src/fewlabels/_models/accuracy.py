"""A fit's error over the whole pool, now and with more labels."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray
from fewlabels._models.gaussian_process.additive import FREEDOM
from fewlabels._models.least_squares import LinearFit
from fewlabels._models.options import LEVEL, tails
from fewlabels._models.problem import Problem

_DRAWS = 2000


@dataclass(frozen=True)
class Estimate:
    """A value with its interval, which is one of 90% unless another level was asked for."""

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
        The ends of its interval. None stands for "no number is enough", so the error is out of
        reach when ``fewest`` is None, and may be when ``most`` is.
    """

    count: int | None
    fewest: int | None
    most: int | None

    @property
    def out_of_reach(self) -> bool:
        return self.fewest is None


def chi_square_factors(freedom: float, level: float = LEVEL) -> tuple[float, float]:
    """What takes an estimated variance to the ends of its interval."""
    from scipy.special import chdtri

    lower, upper = freedom / chdtri(freedom, tails(level))
    return min(float(lower), 1.0), float(upper)


@dataclass(frozen=True)
class Accuracy:
    """Mean squared errors over the pool, and the factors that give their intervals.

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
    def of(cls, fit: LinearFit, pool_size: int, level: float) -> Accuracy:
        """The error of a linear fit over the pool.

        Of the rows that a label stands for, one is itself and the rest are new to the fit.
        """
        count, rank = fit.vectors.shape
        own = np.minimum(1 / (pool_size * fit.shares), 1)
        if count == pool_size:
            exact = float(np.mean(fit.residuals**2))
            return cls(exact, exact, (1.0, 1.0), count, rank, pool_size)
        # Labels that are all the same show nothing of how far another may differ.
        if not fit.informative.any() or not np.ptp(fit.labels):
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
        factors = chi_square_factors(2 * now**2 / spread, level)
        return cls(now, floor, factors, count, rank, pool_size)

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
        assert self.rank is not None
        error, excess = self.now, self.now - self.floor
        if self.n_labels != self.pool_size:
            # The excess of rows drawn by leverage is rank / labels. Any more fades faster.
            start, end = (1 / count - 1 / self.pool_size for count in (self.n_labels, n_labels))
            slow = min(excess, self.floor * self.rank * start)
            error = self.floor + slow * end / start + (excess - slow) * (end / start) ** 2
        return error, error * self.factors[0], error * self.factors[1]


def pure_error(labels: FloatArray, copies: IntArray) -> float | None:
    """The pooled standard deviation among copies of a row, given three degrees of freedom.

    >>> pure_error(np.array([1.0, 3, 5, 7, 7, 9, 4]), np.array([0, 0, 1, 1, 2, 2, 3])) ** 2 // 1
    2.0
    """
    means = np.bincount(copies, labels) / np.bincount(copies)
    freedom = len(labels) - len(means)
    return float(np.sqrt(np.sum((labels - means[copies]) ** 2) / freedom)) if freedom >= 3 else None


def pool_error(
    squares: FloatArray,
    expected: FloatArray,
    in_pool: FloatArray,
    problem: Problem,
) -> tuple[float, tuple[float, float]]:
    """The mean squared error on the unlabelled rows, and the factors that give its interval.

    Labelled rows are more unusual than the others. So their held-out ``squares`` only set the level
    of those that the posterior expects, at them and ``in_pool``. The interval comes from drawing
    whole pools. In each, the labels get new weights, as in the Bayesian bootstrap, and some rows
    have errors from Student's tail beyond the largest that was seen.
    """
    if not (shares := problem.shares) @ squares:
        return 0.0, (1.0, 1.0)
    # A row at a bound may be expected to have no error at all.
    least = max(shares @ expected / 5, 1e-9 * shares @ squares)
    expected, in_pool, random = expected + least, in_pool + least, np.random.default_rng(0)
    groups, n_others = problem.groups, problem.pool_size - len(squares)
    now = float(shares @ squares / (shares @ expected) * in_pool.mean())
    # A label's noise is also in its neighbours' held-out errors, so each counts as half of one.
    units = (np.arange(len(squares)) if groups is None else groups) % _DRAWS
    weights = random.gamma(0.5, size=(_DRAWS, units.max() + 1))
    seen, foreseen = (weights @ np.bincount(units, shares * each) for each in (squares, expected))
    shape = _DRAWS, np.clip(n_others // len(squares), 1, 30)
    beyond = random.choice(in_pool, shape) * random.random(shape) ** (-2 / FREEDOM)
    unseen = random.gamma(0.5, size=_DRAWS) / len(squares) * np.max(squares / expected)
    draws = seen / foreseen * in_pool.mean() + unseen * beyond.mean(axis=1)
    # The expected squares are a model too. It is a little off, and more so from few labels for
    # each unknown. What limits hide, or a search avoids, is known only from the model.
    doubt = min(problem.excerpt.plan.rank, 20) / 5 * np.sum(np.bincount(units, shares) ** 2)
    unknown = problem.hidden**2 + (problem.options.sought / 2) ** 2
    draws *= random.lognormal(0, np.sqrt(0.1**2 + doubt + unknown), _DRAWS)
    lower, upper = np.quantile(draws / now, tails(problem.options.level)).tolist()
    return now, (min(lower, 1.0), max(upper, 1.0))


def pace_of(halving_ratio: float, unknowns_per_label: float, unexplained: float) -> float:
    """What halving the labels would cost, and more where the model may have patterns left to find.

    Those are likeliest with many unknowns, and when it explains some of the labels but not most.
    """
    doublings = np.log2(1.15 if np.isnan(halving_ratio) else max(halving_ratio, 1))
    partly = max(4 * unexplained * (1 - unexplained), 0)
    return float(
        min(0.08 + 0.3 * doublings + 0.3 * np.log1p(min(unknowns_per_label, 2)) + 0.2 * partly, 2)
    )


@dataclass(frozen=True)
class LearningCurve(Accuracy):
    """A learning curve: the squared error falls as labels ** -pace, and the pace slowly eases.

    ``floor`` is the noise of the measurements, where replicates have shown it.
    """

    pace: float

    def _errors(self, n_labels: int) -> tuple[float, float, float]:
        growth = np.log(n_labels / self.n_labels)
        eased = -4.4 * np.expm1(-growth / 4)
        # More labels may uncover a pattern that these gave no sign of, or bring half the gain.
        falls = np.array(
            [self.pace * eased, (1.5 * self.pace + 0.3) * growth, 0.5 * self.pace * eased]
        )
        errors = np.maximum(self.now * np.exp(-falls), min(self.floor, self.now))
        value, lower, upper = (errors * [1, *self.factors]).tolist()
        return value, lower, upper
