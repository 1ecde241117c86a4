"""The difference estimator of survey sampling, for the pool and for its groups.

A total is the labelled rows' sum, plus the other rows' predictions, plus the held-out errors of
the labelled rows times the number of rows that each stands for. The last term takes out whatever
bias the model has (Särndal, Swensson and Wretman, 1992, chapter 6).
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fewlabels._core.arrays import FloatArray, sums_by
from fewlabels._goals.census import GroupSums
from fewlabels._goals.tally import Tally

# Beside a group's own errors, the model's view of their size counts as this many labels.
_PRIOR_LABELS = 3
# As in Jeffreys' interval for a share, each end allows for half a case that was not seen.
_UNSEEN = 0.5
# Where one error rules all the others, such a case may be this many times larger again.
_LONG_TAIL = 4.0


@dataclass(frozen=True, eq=False)
class Totals:
    """Each array has the shape (n_groups, n_outputs)."""

    values: FloatArray
    lower: FloatArray
    upper: FloatArray


def estimate_totals(
    tally: Tally,
    groups: GroupSums,
    bounds: tuple[float, float],
    level: float,
    whole: FloatArray | None = None,
) -> Totals:
    """No label lies outside the ``bounds``. Groups' totals are made to add up to the ``whole``."""
    parts = [_Part.of(tally, groups, group, bounds) for group in range(len(groups.names))]
    values = np.array([part.value for part in parts])
    if whole is not None:
        doubts = np.array([part.variance for part in parts])
        values += (whole - values.sum(axis=0)) * doubts / np.maximum(doubts.sum(axis=0), 1e-300)
    lower, upper = (np.array([part.arm(sign, level) for part in parts]) for sign in (-1, 1))
    least, most = np.transpose([part.range for part in parts], (1, 0, 2))
    values = values.clip(least, most)
    lower, upper = np.maximum(values - lower, least), np.minimum(values + upper, most)
    if tally.is_tilted:
        # Chance may be the cause, so the value stays, and the interval allows for either.
        safe = estimate_totals(tally.by_drawn_rows(), groups, bounds, level)
        lower, upper = np.minimum(lower, safe.lower), np.maximum(upper, safe.upper)
    return Totals(values, lower, upper)


@dataclass(frozen=True, eq=False)
class _Part:
    """One group's total, with the variance and the third cumulant of its error.

    Attributes
    ----------
    unseen : ndarray of shape (2, n_outputs)
        How far one more extreme label could move the total, down and up.
    range : ndarray of shape (2, n_outputs)
        The totals that the bounds allow.
    """

    value: FloatArray
    variance: FloatArray
    skew: FloatArray
    freedom: float
    unseen: FloatArray
    range: FloatArray

    @classmethod
    def of(cls, tally: Tally, groups: GroupSums, group: int, bounds: tuple[float, float]) -> _Part:
        own, others = tally.take(np.flatnonzero(groups.of_labelled == group)), groups.counts[group]
        measured, errors = own.values.sum(axis=0), own.values - own.expected
        is_judged = own.is_judged
        errors, weights = errors[is_judged], own.weights[is_judged]
        drawn, clusters = np.unique(own.clusters[is_judged], return_inverse=True)
        count = len(drawn)
        # A group's few errors are drawn toward zero, as if by one more that is zero.
        is_group = len(groups.names) > 1
        bias = weights @ errors / (weights.sum() or 1.0)
        weights = weights / (weights.sum() or 1.0) * others
        correction = others * bias * count / max(count + is_group, 1)

        # A row that stands for w others is off by w times its error, and they have errors too.
        pulls = np.sqrt(weights * (weights + 1))[:, None] * (errors - bias)
        pulls = sums_by(clusters, pulls, count)
        reach = weights @ (weights + 1) if count else others * (others + 1)
        seen = np.sum(pulls**2, axis=0) * count * tally.design_effect
        usual = _usual_variance(tally, groups, group)
        prior = _PRIOR_LABELS * is_group
        freedom = max(count - 1, 0) + prior
        variance = (seen + prior * reach * usual) / max(freedom, 1)
        # A correction within its own noise mostly adds noise. It shrinks by a quarter of a
        # standard error at most, and a large one is taken in full.
        size = correction @ correction
        correction *= size / (size + variance.sum() / 4) if size else 0.0
        value = measured + groups.values[group] + correction
        limits = own.is_limit.sum()
        # No label checks how far beyond their limits the values lie, so all may be off together.
        beyond = weights @ own.gaps[is_judged] + own.gaps.sum()
        variance += limits * usual + (beyond / 2) ** 2

        exact, n_open = own.values[~own.is_limit].sum(axis=0), others + limits
        ends = [exact + (n_open * end if n_open else 0.0) for end in bounds]
        unseen = np.zeros((2, len(value)))
        if others:
            mean = groups.values[group] / others
            unseen = _unseen(tally, mean, count, bounds) * np.sqrt(reach / max(count, 1))
        if others and not (freedom and tally.shows_errors):
            unseen = np.full(unseen.shape, np.inf)
        return cls(value, variance, 2 * np.sum(pulls**3, axis=0), freedom, unseen, np.array(ends))

    def arm(self, sign: int, level: float) -> FloatArray:
        """The distance to one end of the interval.

        In a Bayesian bootstrap each label's pull gets a gamma-distributed weight. Their sum is
        taken as the shifted gamma distribution with the same three cumulants, so that a few large
        errors make a long arm. For a rare class, that is Jeffreys' interval.
        """
        from scipy.special import gammaincinv, ndtri, stdtrit

        unseen, tail = self.unseen[int(sign > 0)], (1 + level) / 2
        finite = np.where(np.isinf(unseen), 0.0, unseen)
        spread = np.sqrt(self.variance + _UNSEEN * finite**2)
        skew = (sign * self.skew + 2 * _UNSEEN * finite**3) / np.maximum(spread**3, 1e-300)
        side = np.where(skew < 0, -1, 1)
        shape = 4 / np.clip(np.abs(skew), 1e-3, 3) ** 2
        score = side * (gammaincinv(shape, 0.5 + side * level / 2) - shape) / np.sqrt(shape)
        widening = stdtrit(max(self.freedom, 1), tail) / ndtri(tail)
        arm = _UNSEEN * finite + spread * np.maximum(score, 0) * widening
        return np.where(np.isinf(unseen), np.inf, arm)


def _usual_variance(tally: Tally, groups: GroupSums, group: int) -> FloatArray:
    """Of one row's error: what the model expects here, unless that is far below the average."""
    expected = groups.variances[group] / max(groups.counts[group], 1)
    return np.maximum(expected, tally.mean_squared_error / 4)


def _unseen(tally: Tally, mean: FloatArray, count: int, bounds: tuple[float, float]) -> FloatArray:
    """How large an error ``count`` labels may well have missed, down and up.

    That is as large as the extreme of so many, and larger where a few errors rule the rest.
    """
    if tally.values.shape[1] > 1 or not np.ptp(tally.values):
        return np.abs([mean - bounds[0], bounds[1] - mean])
    errors, tail = tally.sorted_errors, len(tally.rows) // max(count, 2) - 1
    usual, largest = (np.array([-errors[at], errors[-1 - at]]).clip(0) for at in (max(tail, 0), 0))
    return usual + _LONG_TAIL * tally.concentration * largest
