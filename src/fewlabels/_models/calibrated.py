"""The posterior of numbers for every model but least squares: a blend, and its error model."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from fewlabels._core.arrays import FloatArray, IntArray, evenly_spaced
from fewlabels._models.accuracy import LearningCurve, pace_of, pool_error
from fewlabels._models.blend import Blend
from fewlabels._models.error_model import ErrorCovariates, ErrorModel
from fewlabels._models.flags import outlying_scores
from fewlabels._models.gaussian_process.additive import FREEDOM, standardisation
from fewlabels._models.joint import Conditioned, Covariance, Joint
from fewlabels._models.options import (
    LINEAR,
    Scale,
    ScaleName,
    clipped,
    is_usual_value,
    spans_orders,
)
from fewlabels._models.posterior import SAMPLE_ROWS, Marginals, TrainingSet
from fewlabels._models.problem import Candidate, Inputs, Problem, design_effect
from fewlabels._models.regression import Regression
from fewlabels._tables.table import Table

# A row's variance takes time as the square of the labels that it allows for.
_MOST_NEIGHBOURS = 300


@dataclass(frozen=True, eq=False)
class Calibrated(Regression):
    """The posterior of numbers: a blend's means, and its held-out errors' distribution.

    Attributes
    ----------
    main_scale : Scale
        The one that foretells the labels best.
    covariance : Covariance, optional
        The prior of its leading Gaussian process on that scale.
    copies : ndarray of shape (n_labels,)
        Labels that were held out together share a number.
    flagged : tuple of int
        The indices of labels that the others contradict, the worst first.
    """

    blend: Blend
    main_scale: Scale
    covariance: Covariance | None
    copies: IntArray
    errors: ErrorModel
    curve: LearningCurve
    flagged: tuple[int, ...] = ()

    @classmethod
    def of(cls, plain: Regression, problem: Problem, candidates: list[Candidate]) -> Calibrated:
        """Blend and calibrate the candidates. ``plain`` is least squares on the same labels."""
        training, bounds, shares = plain.training, plain.bounds, problem.shares
        blend = Blend.of(problem, candidates, shares)
        leader = max(candidates, key=lambda each: (each.covariance is not None, each.density))
        labels, held_out = training.labels, clipped(blend.held_out[:, 0], bounds)
        # The first scale that suits is the mildest that evens the errors out.
        scale = candidates[0].scale if labels.min() >= 0 else LINEAR
        around = CovariateBuilder(leader.covariance, training, problem.copies)
        labelled = around.of_labelled(scale(held_out))
        effect = design_effect(labels - held_out, problem.groups)
        widening = _for_few_groups(len(labels), effect)
        errors = ErrorModel.of(labels, labelled, shares, scale, effect)
        # They count in the stated error, but would stretch the intervals of all rows like theirs.
        flagged = _contradicted(labels, held_out, errors.scores)
        most = np.abs(np.delete(errors.scores, list(flagged))).max()
        errors = replace(errors, scores=errors.scores.clip(-2 * most, 2 * most) * widening**2)

        others = labelled
        if len(inputs := problem.unlabelled):
            inputs = inputs.take(evenly_spaced(len(inputs), SAMPLE_ROWS))
            means = blend.predict(within_reach(inputs, training.points, leader.covariance))
            others = around.of(inputs, scale(clipped(means[:, 0], bounds)))

        def expected(rows: ErrorCovariates) -> FloatArray:
            ends = errors.quantiles(rows, errors.sizes(rows), np.array([0.1, 0.9]), FREEDOM)
            return np.diff(clipped(ends, bounds))[:, 0] ** 2

        squares = (widening * (labels - held_out)) ** 2
        now, factors = pool_error(squares, expected(labelled), expected(others), problem)
        variance = float(shares @ (labels - shares @ labels) ** 2)
        unknowns = problem.excerpt.plan.rank / len(labels)
        pace = pace_of(around.halving_ratio, unknowns, now / variance if variance else 1.0)
        floor = (plain.measurement_noise or 0.0) ** 2
        curve = LearningCurve(now, floor, factors, len(labels), None, problem.pool_size, pace)
        parts = blend, leader.scale, leader.covariance, problem.copies, errors, curve, flagged
        return cls(training, plain.notes, plain.alpha, bounds, *parts, level=plain.level)

    @property
    def members(self) -> dict[str, float]:
        return self.blend.by_name

    @property
    def scale(self) -> ScaleName:
        return self.main_scale.name

    @property
    def held_out(self) -> FloatArray:
        return clipped(self.blend.held_out, self.bounds)

    @property
    def accuracy(self) -> LearningCurve:
        return self.curve

    def marginals(self, table: Table, inputs: Inputs) -> Marginals:
        def both(some: Inputs) -> FloatArray:
            return np.c_[self.predict(some), self._surroundings.deviations(some)]

        (means, deviations), errors = np.hsplit(inputs.in_chunks(both), 2), self.errors
        rows = ErrorCovariates(errors.scale(means[:, 0]), inputs, deviations[:, 0])
        doubts = self._beyond_the_labels(inputs, rows.centers)
        if self.linear and (blanks := self._of_blanks(table)).any():
            doubts = np.hypot(doubts, errors.scale(means[:, 0] + np.sqrt(blanks)) - rows.centers)
        usual = np.quantile(np.abs(errors.scores), 0.68) or 1.0
        return Marginals(
            means, partial(self._quantiles, rows, np.hypot(errors.sizes(rows), doubts / usual))
        )

    @cached_property
    def held_out_marginals(self) -> Marginals:
        rows = self._surroundings.of_labelled(self.errors.scale(self.held_out[:, 0]))
        return Marginals(self.held_out, partial(self._quantiles, rows, self.errors.sizes(rows)))

    def _quantiles(
        self, rows: ErrorCovariates, sizes: FloatArray, levels: FloatArray
    ) -> FloatArray:
        return clipped(self.errors.quantiles(rows, sizes, levels, FREEDOM), self.bounds)

    def joint(self, inputs: Inputs, on_scale: bool = False) -> Joint | None:
        if self.covariance is None:
            return None
        scale, labels = self.main_scale, self.training.labels
        joint = self._given_labels(self.covariance, inputs)
        spread = standardisation(scale(labels))[1]
        if on_scale:
            return joint.scaled(spread)
        sizes = scale.stretch(scale(self.predict(inputs)[:, 0]), spread / 2) * spread
        if scale.name == "log" and spans_orders(labels):
            # The few largest would take a whole batch.
            sizes = np.sqrt(sizes * sizes.mean())
        return joint.scaled(sizes)

    def _beyond_the_labels(self, inputs: Inputs, centers: FloatArray) -> FloatArray:
        """How far a prediction may be off, since a trend may stop where the labels do, or go on.

        That is its distance from either, times the labelled ranges that its row lies out.
        """
        doubts, scale = np.zeros(len(inputs)), self.errors.scale
        if self.covariance is None:
            return doubts
        columns, points = self.covariance.terms.numbers, inputs.points.copy()
        known = self.training.points[:, columns]
        points[:, columns] = points[:, columns].clip(known.min(axis=0), known.max(axis=0))
        steps = np.abs(inputs.points - points)[:, columns] / np.maximum(np.ptp(known, axis=0), 1e-9)
        distances = np.minimum(steps.max(axis=1, initial=0), 3)
        if len(at := np.flatnonzero(distances > 0.1)):
            stopped = self.blend.predict(replace(inputs, points=points).take(at))
            ends = clipped(
                np.hstack([stopped, self.blend.unbent.predict(inputs.take(at))]), self.bounds
            )
            doubts[at] = distances[at] * np.abs(scale(ends) - centers[at, None]).max(axis=1)
        return doubts

    def _means(self, inputs: Inputs) -> FloatArray:
        return self.blend.predict(within_reach(inputs, self.training.points, self.covariance))

    def _outliers(self) -> list[int]:
        return list(self.flagged)

    def __getstate__(self) -> dict[str, Any]:
        """What is worked out from the fields need not travel, and some of it cannot."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @cached_property
    def _surroundings(self) -> CovariateBuilder:
        return CovariateBuilder(self.covariance, self.training, self.copies)


def within_reach(inputs: Inputs, labelled: FloatArray, covariance: Covariance | None) -> Inputs:
    """Stop each skewed column half of its labelled range beyond that range.

    Such a column has values hundreds of times the others, and no straight line holds so far.
    """
    # Columns as many as a spectrum's move together, and stopping a few would tear the row apart.
    if covariance is None or not covariance.terms.frequencies.any():
        return inputs
    skewed = covariance.terms.numbers[covariance.terms.warps[:, 0] > 0]
    low, high = labelled[:, skewed].min(axis=0), labelled[:, skewed].max(axis=0)
    points = inputs.points.copy()
    points[:, skewed] = points[:, skewed].clip(low - (high - low) / 2, high + (high - low) / 2)
    return inputs if np.array_equal(points, inputs.points) else replace(inputs, points=points)


class CovariateBuilder:
    """Works out rows' ``ErrorCovariates``, such as their distance from the labelled ones."""

    def __init__(self, covariance: Covariance | None, rows: TrainingSet, copies: IntArray) -> None:
        # A labelled row has its own group beside it, which no row of a new group has.
        covariance = covariance if rows.groups is None else None
        self._labelled, self._copies = Inputs(rows.features, rows.points), copies
        firsts = np.unique(self._copies, return_index=True)[1]
        self._anchors = evenly_spaced(len(firsts), _MOST_NEIGHBOURS)
        self._process = covariance and Conditioned(covariance, rows.points[firsts[self._anchors]])

    def of(self, inputs: Inputs, centers: FloatArray) -> ErrorCovariates:
        return ErrorCovariates(centers, inputs, inputs.in_chunks(self.deviations))

    def of_labelled(self, centers: FloatArray) -> ErrorCovariates:
        """Each as if it had no label."""
        rows = self.of(self._labelled, centers)
        if self._process:
            own = np.isin(self._copies, self._anchors)
            at = self._anchors.searchsorted(self._copies[own])
            rows.deviations[own] = np.sqrt(self._process.held_out_variances)[at]
        return rows

    @property
    def halving_ratio(self) -> float:
        """A label's variance given half of the others, over that given all, if it is known."""
        if not self._process:
            return np.nan
        half = Conditioned(self._process.prior, self._process.points[::2]).held_out_variances
        return float(np.exp(np.log(half / self._process.held_out_variances[::2]).mean()))

    def deviations(self, inputs: Inputs) -> FloatArray:
        if not self._process:
            return np.ones(len(inputs))
        return np.sqrt(self._process.variances(self._process.prior.terms.of(inputs)))


def _for_few_groups(n_labels: int, effect: float) -> float:
    """Student's factor for what grouped labels are worth. It is 1 without groups.

    Their errors' size is too small on average by about so much, and is also as noisy.
    """
    from scipy.special import stdtrit

    few, many = stdtrit(np.maximum([n_labels / effect - 1, n_labels - 1], 2), 0.95)
    return float(few / many)


def _contradicted(labels: FloatArray, held_out: FloatArray, scores: FloatArray) -> tuple[int, ...]:
    """The outlying labels. Where many share a value, the others are compared among themselves."""
    is_missed = np.abs(labels - held_out) > 1e-6 * np.ptp(labels)
    among = np.flatnonzero(~is_usual_value(labels))
    return tuple(int(at) for at in among[outlying_scores(scores[among])] if is_missed[at])
