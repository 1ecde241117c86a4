"""The difference estimator of survey sampling, for the pool and for its groups.

A total is the labelled rows' sum, plus the other rows' predictions, plus the held-out errors of
the labelled rows times the number of rows that each stands for. The last term takes out whatever
bias the model has (Särndal, Swensson and Wretman, 1992, chapter 6).
"""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray, evenly_spaced, sums_by
from fewlabels._goals.pool_predictions import GroupSums
from fewlabels._labels.labels import Labels
from fewlabels._models.posterior import SAMPLE_ROWS, Posterior
from fewlabels._models.regression import Regression
from fewlabels._pools.prepared import Excerpt
from fewlabels._spectral_sampling.weighting import weights_for_means

# Fewer drawn rows cannot correct a model, and the others are then taken as if they were drawn.
LEAST_DRAWN = 5

# Beside a group's own errors, the model's view of their size counts as this many labels.
_PRIOR_LABELS = 3
# As in Jeffreys' interval for a share, each end allows for half a case that was not seen.
_UNSEEN = 0.5


@dataclass(frozen=True, eq=False)
class DifferenceEstimator:
    """The estimator's terms: one for each labelled row, with its replicates averaged.

    Attributes
    ----------
    values, expected : ndarray of shape (n_rows, n_outputs)
        The labels, and what the other labels predict for them. NaN where those cannot, and for
        rows that were not drawn, which stand only for themselves.
    gaps : ndarray of shape (n_rows,)
        How far beyond a limit the model puts its value.
    weights : ndarray of shape (n_rows,)
        In proportion to the unlabelled rows that each stands for.
    clusters : ndarray of shape (n_rows,)
        Rows that were drawn together share a number.
    design_effect : float
        The variance of the mean, over what independent errors would give it.
    rare_case : pair of float
        Where most labels follow a rule exactly, how far down and up one that does not may lie.
    is_sized : bool
        Whether rows were drawn in proportion to a size. The weights are then exact, and count the
        rows that each stands for.
    """

    rows: IntArray
    values: FloatArray
    expected: FloatArray
    is_limit: BoolArray
    gaps: FloatArray
    weights: FloatArray
    clusters: IntArray
    design_effect: float
    rare_case: tuple[float, float] = (0.0, 0.0)
    is_sized: bool = False

    @classmethod
    def of(
        cls,
        posterior: Posterior,
        weights: FloatArray,
        labelled: Excerpt,
        limits: Labels,
        is_drawn: BoolArray,
        is_sized: bool = False,
    ) -> DifferenceEstimator:
        training = posterior.training
        at, values = labelled.rows.searchsorted(training.rows), training.labels
        values, expected = (
            sums_by(at, each, len(weights)) / np.bincount(at)[:, None]
            for each in (posterior.target.outputs(values), posterior.held_out)
        )
        if is_sized:
            expected[~is_drawn], effect = np.nan, 1.0
        elif LEAST_DRAWN <= is_drawn.sum() < len(weights):
            expected[~is_drawn] = np.nan
            weights, effect = weights_for_means(labelled, is_drawn.astype(np.float64)), 1.0
        else:
            weights = weights_for_means(labelled, weights)
            effect = _design_effect(posterior, labelled, weights)
        is_limit, gaps = np.isin(labelled.rows, limits.rows), np.zeros(len(weights))
        gaps[is_limit] = np.abs(values[is_limit, 0] - limits.values_at(labelled.rows[is_limit]))
        clusters = labelled.rows if labelled.groups is None else labelled.groups
        estimator = cls(labelled.rows, values, expected, is_limit, gaps, weights, clusters, effect)
        if not isinstance(posterior, Regression):
            return replace(estimator, is_sized=is_sized)
        if is_sized:
            # However well the model fits, the small rows are hardly drawn, and may differ wholly.
            own = weights[is_drawn]
            case = float(np.abs(values[is_drawn, 0]) @ own / (np.sqrt(len(own) * own @ own) or 1))
            return replace(estimator, is_sized=True, rare_case=(case, case))
        # Balance cancels the usual misses, and not the rare large ones.
        usual = estimator._bulk / (np.sqrt(np.mean(estimator.errors**2)) or 1)
        effect = 1 - (1 - effect) * min(usual, 1)
        rare_case = _rare_case(posterior, labelled, values[:, 0])
        return replace(estimator, design_effect=float(effect), rare_case=rare_case)

    @cached_property
    def errors(self) -> FloatArray:
        """The held-out errors, with zero where the other labels cannot predict a row."""
        return np.nan_to_num(self.values - self.expected)

    @cached_property
    def sorted_errors(self) -> FloatArray:
        """The errors in ascending order. In a draw by size, each counts by its weight."""
        if not self.is_sized:
            return np.sort(self.errors, axis=0)
        pulls = self.errors * self.weights[:, None]
        return np.sort(pulls, axis=0) / (np.sqrt(np.mean(self.weights**2)) or 1.0)

    @cached_property
    def mean_squared_error(self) -> FloatArray:
        return self.weights @ self.errors**2 / (self.weights.sum() or 1.0)

    @cached_property
    def is_judged(self) -> BoolArray:
        return np.asarray(~np.isnan(self.expected).any(axis=1))

    @cached_property
    def shows_errors(self) -> bool:
        """Whether anything says how far the errors vary."""
        return len(np.unique(self.clusters[self.is_judged])) > 1

    @cached_property
    def concentration(self) -> float:
        """One over the number of errors that matter to their sum of squares."""
        squares = (self.sorted_errors / (np.abs(self.sorted_errors).max(initial=0) or 1.0)) ** 2
        return float(np.sum(squares**2) / (squares.sum() ** 2 or 1.0))

    def totals(
        self,
        groups: GroupSums,
        bounds: tuple[float, float],
        level: float,
        whole: FloatArray | None = None,
    ) -> Totals:
        """Estimate the groups' totals, which keep to ``bounds`` and add up to the ``whole``."""
        parts = [_GroupTotal(self, groups, group, bounds) for group in range(len(groups.names))]
        values = np.array([part.value for part in parts])
        if whole is not None:
            doubts = np.array([part.variance for part in parts])
            values += (whole - values.sum(axis=0)) * doubts / np.maximum(doubts.sum(axis=0), 1e-300)
        lower, upper = (np.array([part.arm(sign, level) for part in parts]) for sign in (-1, 1))
        least, most = np.transpose([part.range for part in parts], (1, 0, 2))
        values = values.clip(least, most)
        lower, upper = np.maximum(values - lower, least), np.minimum(values + upper, most)
        return Totals(values, lower, upper)

    def unseen(self, mean: FloatArray, count: int, bounds: tuple[float, float]) -> FloatArray:
        """How large an error ``count`` labels may well have missed, down and up.

        That is as large as the extreme of so many, and larger where a few errors rule the rest.
        What normal errors would reach is left out, since their variance allows for it.
        """
        from scipy.special import ndtri

        values, errors = self.values, self.sorted_errors
        if values.shape[1] > 1 or np.isin(values, bounds).all() or not np.ptp(values):
            # Under sizes, a few labels with weights far above the usual stand for most rows.
            usual = np.sqrt(np.mean(self.weights**2)) * self.weights.sum() if self.is_sized else 0
            heavier = self.weights @ self.weights / usual if usual else 1.0
            return np.abs([mean - bounds[0], bounds[1] - mean]) * heavier
        usual, largest = (
            np.array([-errors[at], errors[-1 - at]])
            - self._bulk * ndtri(1 - (at + 1) / (len(errors) + 1))
            for at in (max(len(errors) // max(count, 2) - 1, 0), 0)
        )
        found = usual.clip(0) + 4 * self.concentration * largest.clip(0)
        return np.maximum(found, np.array(self.rare_case)[:, None])

    @cached_property
    def _bulk(self) -> float:
        """The standard deviation of normal errors with the median size of these.

        It is 0 for groups, since a few of them say little of what the others hold.
        """
        if not self.shows_errors or len(np.unique(self.clusters)) < len(self.clusters):
            return 0.0
        errors = self.sorted_errors if self.is_sized else self.errors[self.is_judged]
        return float(np.median(np.abs(errors)) / 0.675)

    def take(self, at: IntArray) -> Self:
        own = {each.name: getattr(self, each.name) for each in fields(self)}
        taken: dict[str, Any] = {n: v[at] for n, v in own.items() if type(v) is np.ndarray}
        return replace(self, **taken)


def _rare_case(posterior: Regression, labelled: Excerpt, labels: FloatArray) -> tuple[float, float]:
    """How far down and up an unseen row may lie, where most labels are zero or a book value.

    A row that differs may then be wrong by its whole size. Beside zeros, it may be as large a share
    of a skewed column as any that was seen, unless the cases show that they do not grow with it.
    """
    cells, pool = np.nan_to_num(labelled.table.numbers * 1.0), labelled.sample.numbers * 1.0
    sizes = np.sqrt(np.mean(np.nan_to_num(pool) ** 2, axis=0))
    is_book = (
        np.isclose(cells, labels[:, None], rtol=1e-6, atol=0)[labels != 0].sum(axis=0)
        > np.count_nonzero(labels) / 2
    )
    cases = labels - np.median(labels)
    if is_book.any():
        return (float(sizes[is_book].max()),) * 2
    if np.mean(cases == 0) <= 0.5:
        is_exact = posterior.linear is not None and posterior.linear.is_exact
        return (is_exact * float(np.sqrt(np.mean(labels**2))),) * 2
    cells, cases, found = cells[cases != 0], cases[cases != 0], np.zeros(2)
    is_skewed = sizes > 1.2 * np.nanmean(pool, axis=0)
    # The ratio of variances at which lognormal cases are 20 times as likely as lognormal shares.
    convincing = 20 ** (2 / max(len(cases) - 1, 1))
    for column in np.flatnonzero((cells > 0).all(axis=0) & is_skewed & bool(len(cases))):
        shares = cases / cells[:, column]
        if np.log(np.abs(shares)).var() <= convincing * np.log(np.abs(cases)).var():
            largest = np.array([-shares.min(initial=0), shares.max(initial=0)])
            found = np.maximum(found, largest * sizes[column])
    return float(found[0]), float(found[1])


def _design_effect(posterior: Posterior, labelled: Excerpt, weights: FloatArray) -> float:
    """A held-out error is noise plus a miss of the model, and a balanced sample cancels misses.

    A Gaussian process says how far: its variance of the mean, over that of held-out errors.
    """
    count, n_others = len(weights), labelled.pool_size - len(weights)
    is_plain = isinstance(posterior, Regression) and labelled.groups is None
    if count > SAMPLE_ROWS or n_others <= 0 or not is_plain:
        return 1.0
    sample = labelled.sample.take(evenly_spaced(len(labelled.sample), SAMPLE_ROWS))
    if (joint := posterior.joint(posterior.inputs(labelled.table.stacked_on(sample)))) is None:
        return 1.0
    noises, shares, size = joint.noises, weights / weights.sum(), len(sample)
    unexplained = np.maximum(1 - joint.variances[:count] / noises[:count], 1e-6)
    independent = (shares**2 + shares / n_others) @ (noises[:count] / unexplained)
    pairs = joint.covariance(slice(count, None), slice(count, None))
    # Each sampled row is its own twin, which the pool's rows are not.
    shared = (pairs.sum() - pairs.trace()) / max(size * (size - 1), 1)
    own = np.mean(pairs.diagonal() + noises[count:]) / n_others
    # The process is not trusted to more than halve an interval.
    return max(float((max(shared, 0) + own) / independent), 0.25)


@dataclass(frozen=True, eq=False)
class Totals:
    """Totals with their intervals. Each array has the shape (n_groups, n_outputs)."""

    values: FloatArray
    lower: FloatArray
    upper: FloatArray


class _GroupTotal:
    """One group's total, with the variance and the third cumulant of its error.

    Attributes
    ----------
    unseen : ndarray of shape (2, n_outputs)
        How far one more extreme label could move the total, down and up.
    range : ndarray of shape (2, n_outputs)
        The totals that the bounds allow.
    """

    def __init__(
        self,
        estimator: DifferenceEstimator,
        groups: GroupSums,
        group: int,
        bounds: tuple[float, float],
    ) -> None:
        own = estimator.take(np.flatnonzero(groups.of_labelled == group))
        others = groups.counts[group]
        measured, errors = own.values.sum(axis=0), own.values - own.expected
        is_judged = own.is_judged
        errors, weights = errors[is_judged], own.weights[is_judged]
        drawn, clusters = np.unique(own.clusters[is_judged], return_inverse=True)
        count = len(drawn)
        # A group's few errors are drawn toward zero, as if by one more that is zero.
        is_group = len(groups.names) > 1
        bias = weights @ errors / (weights.sum() or 1.0) * (not estimator.is_sized)
        weights = weights if estimator.is_sized else weights / (weights.sum() or 1.0) * others
        correction = weights @ errors * count / max(count + is_group, 1)

        # A row that stands for w others is off by w times its error, and they have errors too.
        pulls = np.sqrt(weights * (weights + 1))[:, None] * (errors - bias)
        pulls = sums_by(clusters, pulls, count)
        reach = weights @ (weights + 1) if count else others * (others + 1)
        seen = np.sum(pulls**2, axis=0) * count * estimator.design_effect
        # The variance of one row's error is the model's, unless that is far below the average.
        expected = groups.variances[group] / max(others, 1)
        usual = np.maximum(expected, estimator.mean_squared_error / 4)
        prior = _PRIOR_LABELS * is_group
        self.freedom = max(count - 1, 0) + prior
        variance = (seen + prior * reach * usual) / max(self.freedom, 1)
        # A correction within its own noise mostly adds noise. It shrinks by a quarter of a
        # standard error at most, and a large one is taken in full.
        size = correction @ correction
        correction *= size / (size + variance.sum() / 4) if size else 0.0
        self.value = measured + groups.values[group] + correction
        limits = own.is_limit.sum()
        # No label checks how far beyond their limits the values lie, so all may be off together.
        beyond = weights @ own.gaps[is_judged] + own.gaps.sum()
        self.variance = variance + limits * usual + (beyond / 2) ** 2
        self.skew = 2 * np.sum(pulls**3, axis=0)

        exact, n_open = own.values[~own.is_limit].sum(axis=0), others + limits
        self.range = np.array([exact + (n_open * end if n_open else 0.0) for end in bounds])
        self.unseen = np.zeros((2, len(self.value)))
        if others and self.freedom and estimator.shows_errors:
            mean = groups.values[group] / others
            self.unseen = estimator.unseen(mean, count, bounds) * np.sqrt(reach / max(count, 1))
        elif others:
            self.unseen[:] = np.inf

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
