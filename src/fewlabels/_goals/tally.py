"""The labelled rows as a mean needs them: their values, held-out errors and weights."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from fewlabels._core.arrays import BoolArray, FloatArray, IntArray, evenly_spaced, sums_by
from fewlabels._labels.labels import Labels
from fewlabels._models.predictors.predictor import Predictor
from fewlabels._pools.excerpt import Excerpt
from fewlabels._selection.balanced.calibration import weights_for_means

_MOST_JOINED, _SAMPLE_ROWS = 1000, 800
# The process is not trusted to more than halve an interval.
_LEAST_EFFECT = 0.25
# How often rows that were drawn fairly are set apart, and how often they are only doubted.
_FALSE_ALARMS, _FALSE_DOUBTS = 0.0005, 0.05


@dataclass(frozen=True, eq=False)
class Tally:
    """One entry for each labelled row, with its replicates averaged.

    Attributes
    ----------
    values, expected : ndarray of shape (n_rows, n_outputs)
        The labels, and what the other labels predict for them. NaN where those cannot, and for
        rows that stand only for themselves.
    gaps : ndarray of shape (n_rows,)
        How far beyond a limit the model puts its value.
    weights : ndarray of shape (n_rows,)
        In proportion to the unlabelled rows that each stands for.
    clusters : ndarray of shape (n_rows,)
        Rows that were drawn together share a number.
    is_drawn : ndarray of shape (n_rows,)
        Whether a row is known to be from a batch that mirrors the pool.
    design_effect : float
        The variance of the mean, over what independent errors would give it.
    """

    rows: IntArray
    values: FloatArray
    expected: FloatArray
    is_limit: BoolArray
    gaps: FloatArray
    weights: FloatArray
    clusters: IntArray
    is_drawn: BoolArray
    design_effect: float

    @classmethod
    def of(
        cls,
        predictor: Predictor,
        weights: FloatArray,
        labelled: Excerpt,
        limits: Labels,
        drawn: IntArray,
        goal: str,
    ) -> Tally:
        """A label that the model left out as a slip counts here: it may be the one big case.

        Where the rows that were not ``drawn`` to mirror the pool have other errors than those that
        were, or far other labels, they stand only for themselves.
        """
        training = predictor.training
        slips = [each for each in predictor.suspects if not each.is_used]
        rows = np.array([*training.rows, *(each.row for each in slips)])
        values = np.vstack([predictor.target.outputs(training.labels), *([s.label] for s in slips)])
        expected = np.vstack([predictor.held_out, *([each.expected] for each in slips)])
        at = labelled.rows.searchsorted(rows)
        values, expected = (_means_by(at, each) for each in (values, expected))
        clusters = labelled.rows if labelled.groups is None else labelled.groups
        is_drawn = np.isin(labelled.rows, drawn)
        is_apart = ~is_drawn
        # Errors of rounding alone show nothing.
        errors = np.where(np.abs(values - expected) < 1e-4 * values.std(), 0.0, values - expected)
        # Batches that are aimed at a boundary are meant to have other classes.
        is_aimed = values.shape[1] > 1 and goal != "mean"
        is_apart &= np.ptp(values) > 0 and (
            _differ(errors, is_apart, clusters)
            or (not is_aimed and _differ(values, is_apart, clusters))
        )
        expected[is_apart] = np.nan
        weights = weights_for_means(labelled, np.where(is_apart, 0.0, weights))
        effect = 1.0 if is_apart.any() else _design_effect(predictor, labelled, weights)
        is_limit, gaps = np.isin(labelled.rows, limits.rows), np.zeros(len(weights))
        gaps[is_limit] = np.abs(values[is_limit, 0] - limits.values_at(labelled.rows[is_limit]))
        drawing = weights, clusters, is_drawn, effect
        return cls(labelled.rows, values, expected, is_limit, gaps, *drawing)

    @cached_property
    def errors(self) -> FloatArray:
        """Zero where the other labels cannot predict a row."""
        return np.nan_to_num(self.values - self.expected)

    @cached_property
    def sorted_errors(self) -> FloatArray:
        return np.sort(self.errors, axis=0)

    @cached_property
    def mean_squared_error(self) -> FloatArray:
        return self.weights @ self.errors**2 / self.weights.sum()

    @cached_property
    def is_judged(self) -> BoolArray:
        return np.asarray(~np.isnan(self.expected).any(axis=1))

    @cached_property
    def shows_errors(self) -> bool:
        """Whether anything says how far the errors vary."""
        return len(np.unique(self.clusters[self.is_judged])) > 1

    @cached_property
    def is_tilted(self) -> bool:
        """Whether the drawn rows' mean error differs from the others', by Welch's test."""
        from scipy.special import stdtrit

        means, variances, counts = [], [], []
        for is_own in self.is_drawn, ~self.is_drawn:
            own = self.take(np.flatnonzero(is_own & self.is_judged & (self.weights > 0)))
            drawn, codes = np.unique(own.clusters, return_inverse=True)
            if (count := len(drawn)) < 2:
                return False
            shares = own.weights / own.weights.sum()
            means.append(shares @ own.errors)
            pulls = sums_by(codes, shares[:, None] * (own.errors - means[-1]), count)
            variances.append(np.sum(pulls**2, axis=0) * count / (count - 1))
            counts.append(count)
        tail = _FALSE_DOUBTS / 2 / max(self.values.shape[1] - 1, 1)
        chance = -stdtrit(min(counts) - 1, tail) * np.sqrt(sum(variances))
        return bool((np.abs(means[0] - means[1]) > chance + 1e-4 * self.values.std()).any())

    def by_drawn_rows(self) -> Tally:
        """With the other rows standing only for themselves."""
        expected = np.where(self.is_drawn[:, None], self.expected, np.nan)
        return replace(self, expected=expected, design_effect=1.0)

    @cached_property
    def concentration(self) -> float:
        """One over the number of errors that matter to their sum of squares."""
        squares = (self.errors / (np.abs(self.errors).max() or 1.0)) ** 2
        return float(np.sum(squares**2) / (squares.sum() ** 2 or 1.0))

    def take(self, at: IntArray) -> Tally:
        arrays = (each.name for each in fields(self) if each.name != "design_effect")
        return replace(self, **{name: getattr(self, name)[at] for name in arrays})


def _means_by(codes: IntArray, values: FloatArray) -> FloatArray:
    counts = np.bincount(codes)
    return sums_by(codes, values, len(counts)) / counts[:, None]


def _differ(values: FloatArray, is_apart: BoolArray, clusters: IntArray) -> bool:
    """Whether two sets' means differ by Student's test, and by a standard deviation."""
    from scipy.special import stdtr

    sets = []
    for is_own in is_apart, ~is_apart:
        at = is_own & ~np.isnan(values).any(axis=1)
        drawn, codes = np.unique(clusters[at], return_inverse=True)
        if len(drawn) < 2:
            return False
        sets.append(_means_by(codes, values[at]))
    first, second = sets
    freedom = len(first) + len(second) - 2
    deviation = np.sqrt(sum(len(each) * each.var(axis=0) for each in sets) / freedom)
    gaps = np.abs(first.mean(axis=0) - second.mean(axis=0))
    gap = np.max(gaps / np.maximum(deviation, 1e-9 * np.nanmax(np.abs(values)) or 1.0))
    score = gap / np.sqrt(1 / len(first) + 1 / len(second))
    return bool(gap > 1 and 2 * stdtr(freedom, -score) < _FALSE_ALARMS)


def _design_effect(predictor: Predictor, labelled: Excerpt, weights: FloatArray) -> float:
    """A held-out error is noise plus a miss of the model, and a balanced sample cancels misses.

    A Gaussian process says how far: its variance of the mean, over that of held-out errors.
    """
    count, n_others = len(weights), labelled.pool_size - len(weights)
    if count > _MOST_JOINED or n_others <= 0 or labelled.groups is not None:
        return 1.0
    sample = labelled.sample.take(evenly_spaced(len(labelled.sample), _SAMPLE_ROWS))
    if (joint := predictor.joint(predictor.inputs(labelled.table.stacked_on(sample)))) is None:
        return 1.0
    noises, posterior = joint.noises, joint.covariance
    unexplained = np.maximum(1 - posterior.diagonal()[:count] / noises[:count], 1e-6)
    shares = weights / weights.sum()
    independent = (shares**2 + shares / n_others) @ (noises[:count] / unexplained)
    pairs, size = posterior[count:, count:], len(sample)
    # Each sampled row is its own twin, which the pool's rows are not.
    shared = (pairs.sum() - pairs.trace()) / max(size * (size - 1), 1)
    own = np.mean(pairs.diagonal() + noises[count:]) / n_others
    return max(float((max(shared, 0) + own) / independent), _LEAST_EFFECT)
